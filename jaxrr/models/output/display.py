"""A fit as text and as HTML."""

import textwrap
from html import escape
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd

from jaxrr.errors import listed
from jaxrr.models.spec.structure import Structure
from jaxrr.models.spec.varying import effects_of

if TYPE_CHECKING:
    from jaxrr.models.result import Fit

MOST_ROWS = 60
WIDTH = 96


def as_text(fit: "Fit") -> str:
    table, rest = _main_parameters(fit)
    facts = [
        textwrap.fill(text, WIDTH, initial_indent=f"{name:<10}", subsequent_indent=" " * 10)
        for name, text in _facts(fit).items()
    ]
    closing = [textwrap.fill(text, WIDTH) for text in rest + _cautions(fit)]
    shown = [table.to_string()] * bool(len(table))
    return "\n\n".join(filter(None, ["\n".join(facts), *shown, "\n".join(closing)]))


def as_html(fit: "Fit") -> str:
    table, rest = _main_parameters(fit)
    facts = [f"<b>{name}:</b> {escape(text)}" for name, text in _facts(fit).items()]
    parts = [f"<p>{'<br>'.join(facts)}</p>", *[table.to_html(border=0)] * bool(len(table))]
    parts += [f"<p>{escape(text)}</p>" for text in rest]
    parts += [f"<p><b>{escape(text)}</b></p>" for text in _cautions(fit)]
    # The classes keep a notebook from reading users' dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def withheld_note(fit: "Fit") -> str:
    """What to tell the user of a loaded fit that has groups with no effects."""
    return (
        f"The file held only the SD of the effects of {listed(fit.withheld)}, to protect "
        "respondents. Predictions and checks draw those effects from that SD."
    )


def _facts(fit: "Fit") -> dict[str, str]:
    return {
        "Formula": fit.encoding.covariates.formula.text,
        "Model": _model(fit),
        **({"Design": randomizer.text} if (randomizer := fit.encoding.randomizer) else {}),
        "Data": _data(fit),
        "Draws": _draws(fit),
    }


def _model(fit: "Fit") -> str:
    encoding, structure = fit.encoding, fit.posterior.structure
    names = list(map(str, encoding.categories.values))
    outcome = {
        "binary": f"{names[-1]} against {names[0]}",
        "binomial": f"successes in {fit.settings.get('trials')}",
        "nominal": ", ".join(names),
    }.get(encoding.family, " < ".join(names))
    effects = [
        f"{len(one):,} levels of {one.name}" if len(one) else f"{one.name} (SD alone)"
        for one in encoding.groups.values()
    ]
    if encoding.area is not None:
        spatial = " with their neighbours" * (encoding.edges is not None)
        effects[0] = f"{len(encoding.groups['area']):,} areas ({encoding.area}){spatial}"
    if len(encoding.times) > 1:
        effects.append(f"{len(encoding.times):,} waves ({encoding.time})")
    effects += ["the previous answer"] * structure.has_previous
    text = f"{encoding.family} ({outcome})" + ", as published" * bool(fit.settings.get("preset"))
    return f"{text}; effects of {', '.join(effects)}" if effects else text


def _data(fit: "Fit") -> str:
    parts = [f"{fit.rows:,} rows used, {sum(fit.dropped.values()):,} dropped"]
    roles = ("weights", "frequencies", "unit", "strata", "cluster")
    parts += [f"{role}: {fit.settings[role]}" for role in roles if fit.settings.get(role)]
    return "; ".join(parts)


def _draws(fit: "Fit") -> str:
    posterior = fit.posterior
    chains, kept = jax.tree.leaves(posterior.draws)[0].shape[:2]
    if posterior.method == "variational":
        passes = posterior.statistics["passes"].max()
        return f"{kept:,} from a variational fit, which took {passes} passes"
    diverged = f"; {posterior.divergences} divergences" * (posterior.divergences is not None)
    thinned = f" (kept from {posterior.iterations:,})" * (posterior.iterations > kept)
    return (
        f"{chains} × {kept:,}{thinned} by {posterior.method}; least effective size "
        f"{posterior.mixing.ess:,.0f}, greatest R-hat {posterior.mixing.r_hat:.3f}{diverged}"
    )


def _cautions(fit: "Fit") -> list[str]:
    return [f"Note: {note}" for note in fit.notes] + [f"Warning: {fit.warning}"] * bool(fit.warning)


def _minor_effects(structure: Structure) -> set[str]:
    """The names of the effects of areas, groups, waves, smooths and departures."""
    main = {term.name for term in structure.coefficient_terms}
    minor = [t for t in structure.model.terms if t.prior.hyperpriors and t.name not in main]
    return {effect.name for term in minor for effect in effects_of(structure.encoding, term)}


def _main_parameters(fit: "Fit") -> tuple[pd.DataFrame, list[str]]:
    """Whole variables, the formula's first, while they fit; and a line on what is left out."""
    posterior = fit.posterior
    minor = _minor_effects(posterior.structure)
    if "cutpoints" in posterior.variables and len(posterior.variables["cutpoints"].labels) > 1:
        minor.add("cutpoints")  # by previous answer or wave, they would crowd out the rest
    sizes = {name: one.draws[0, 0].size for name, one in posterior.variables.items()}
    shown: list[str] = []
    for name in sorted(sizes, key=lambda name: name != "coefficients"):
        if name not in minor and sum(sizes[one] for one in [*shown, name]) <= MOST_ROWS:
            shown.append(name)
    table = posterior.usual_summary[np.repeat([name in shown for name in sizes], [*sizes.values()])]
    rest = ", ".join(f"{name} ({size:,})" for name, size in sizes.items() if name not in shown)
    return _formatted(table), [f"Also in summary(): {rest}."] * bool(rest)


def _formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Each row has the decimals that show two digits of its SD, since covariates' scales differ."""
    with np.errstate(all="ignore"):
        decimals = np.nan_to_num(1 - np.floor(np.log10(table["sd"].to_numpy()))).clip(2, 12)
    text = pd.DataFrame(index=table.index.rename(None))
    for name in ("mean", "sd", "hpd_low", "hpd_high"):
        text[name] = [f"{x:.{int(n)}f}" for x, n in zip(table[name], decimals, strict=True)]
    text["ess"], text["r_hat"] = (
        table["ess"].map("{:,.0f}".format),
        table["r_hat"].map("{:.3f}".format),
    )
    return text
