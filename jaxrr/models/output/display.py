"""A fit as text and as HTML."""

import textwrap
from html import escape

import jax
import numpy as np
import pandas as pd

from jaxrr.models.data.families import Response
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.labelling import COEFFICIENTS
from jaxrr.models.inference.posterior import Posterior
from jaxrr.models.spec.structure import Structure
from jaxrr.models.spec.term_roles import Role
from jaxrr.models.spec.varying import effects_of

MOST_ROWS = 60
WIDTH = 96


def as_text(fit: Fitted) -> str:
    """Describe the fit and its main parameters for a terminal."""
    table, rest = _main_parameters(fit)
    facts = [
        textwrap.fill(text, WIDTH, initial_indent=f"{name:<10}", subsequent_indent=" " * 10)
        for name, text in _facts(fit).items()
    ]
    closing = [textwrap.fill(text, WIDTH) for text in rest + _cautions(fit)]
    shown = table.to_string() if len(table) else ""
    return "\n\n".join(filter(None, ["\n".join(facts), shown, "\n".join(closing)]))


def as_html(fit: Fitted) -> str:
    """Describe the fit and its main parameters for a notebook."""
    table, rest = _main_parameters(fit)
    facts = [f"<b>{name}:</b> {escape(text)}" for name, text in _facts(fit).items()]
    parts = [f"<p>{'<br>'.join(facts)}</p>"]
    if len(table):
        parts.append(table.to_html(border=0))
    parts += [f"<p>{escape(text)}</p>" for text in rest]
    parts += [f"<p><b>{escape(text)}</b></p>" for text in _cautions(fit)]
    # The classes keep a notebook from reading users' dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _facts(fit: Fitted) -> dict[str, str]:
    return {
        "Formula": fit.encoding.covariates.formula.text,
        "Model": _model(fit),
        **({"Estimates": others} if (others := _other_models(fit)) else {}),
        **({"Design": fit.encoding.design} if fit.encoding.design else {}),
        "Data": _data(fit),
        "Draws": _draws(fit.posterior),
    }


def _model(fit: Fitted) -> str:
    encoding, structure = fit.encoding, fit.posterior.structure
    names = list(map(str, encoding.categories.values))
    match encoding.family.response:
        case Response.NUMBER:
            outcome = f"the mean of {encoding.response}"
        case Response.BINARY:
            outcome = f"{names[-1]} against {names[0]}"
        case Response.SUCCESSES:
            outcome = f"successes in {fit.settings.get('trials')}"
        case Response.NOMINAL:
            outcome = ", ".join(names)
        case Response.ORDINAL:
            outcome = " < ".join(names)
    effects = [
        f"{len(one):,} levels of {one.name}" if len(one) else f"{one.name} (SD alone)"
        for one in encoding.groups.values()
    ]
    if encoding.area is not None:
        spatial = "" if encoding.edges is None else " with their neighbours"
        effects[0] = f"{len(encoding.groups['area']):,} areas ({encoding.area}){spatial}"
    if len(encoding.times) > 1:
        effects.append(f"{len(encoding.times):,} waves ({encoding.time})")
    if structure.has_previous:
        effects.append("the previous answer")
    effects += [term.name for term in encoding.basis_terms]
    text = f"{encoding.family.name} ({outcome})"
    if fit.settings.get("preset"):
        text += ", as published"
    return f"{text}; effects of {', '.join(effects)}" if effects else text


def _other_models(fit: Fitted) -> str:
    parts = []
    if fit.stand_in is not None:
        parts.append(
            "come from a second, ordinal model, which does not assume proportional odds, and whose "
            f"parameters are not shown (draws: {_draws(fit.stand_in)})"
        )
    if fit.without_previous is not None:
        parts.append(
            "for cells with no `previous` column, such as a census, come from a "
            f"{'third' if parts else 'second'} model without the previous answer, whose parameters "
            f"are not shown (draws: {_draws(fit.without_previous)})"
        )
    return "; those ".join(parts)


def _data(fit: Fitted) -> str:
    parts = [f"{fit.rows:,} rows used, {sum(fit.dropped.values()):,} dropped"]
    roles = ("weights", "frequencies", "unit", "strata", "cluster")
    parts += [f"{role}: {fit.settings[role]}" for role in roles if fit.settings.get(role)]
    if fit.settings.get("single_cluster") == "certainty":
        parts.append("single clusters taken with certainty")
    if replicates := fit.settings.get("replicate_weights"):
        method = fit.settings["replicate_method"] or "scale as given"
        fay = "" if fit.settings["fay"] is None else f" {fit.settings['fay']:g}"
        parts.append(f"{len(replicates):,} replicate weights ({method}{fay})")
    return "; ".join(parts)


def _draws(posterior: Posterior) -> str:
    chains, kept = jax.tree.leaves(posterior.draws)[0].shape[:2]
    if "passes" in posterior.statistics:
        passes = posterior.statistics["passes"].max()
        return f"{kept:,} from a variational fit, which took {passes} passes"
    diverged = "" if posterior.divergences is None else f"; {posterior.divergences} divergences"
    thinned = f" (kept from {posterior.iterations:,})" if posterior.iterations > kept else ""
    return (
        f"{chains} × {kept:,}{thinned} by {posterior.method}; least effective size "
        f"{posterior.mixing.ess:,.0f}, greatest R-hat {posterior.mixing.r_hat:.3f}{diverged}"
    )


def _cautions(fit: Fitted) -> list[str]:
    notes = [f"Note: {note}" for note in fit.notes]
    return [*notes, f"Warning: {fit.warning}"] if fit.warning else notes


def _minor_effects(structure: Structure) -> set[str]:
    """The names of the effects of areas, groups, waves, shrunk levels, smooths and departures."""
    roles = Role.INTERCEPT, Role.CUTPOINTS, Role.COEFFICIENTS
    main = {term.name for term in structure.terms_in(*roles)}
    minor = [t for t in structure.model.terms if t.prior.hyperpriors and t.name not in main]
    return {effect.name for term in minor for effect in effects_of(structure.encoding, term)}


def _main_parameters(fit: Fitted) -> tuple[pd.DataFrame, list[str]]:
    """Whole variables, the formula's first, while they fit; and a line on what is left out."""
    posterior = fit.posterior
    minor = _minor_effects(posterior.structure)
    for term in posterior.structure.terms_in(Role.CUTPOINTS):
        if len(posterior.variables[term.name].labels) > 1:
            minor.add(term.name)  # by previous answer or wave, they would crowd out the rest
    rows = {name: np.ones(one.draws.shape[2:], bool) for name, one in posterior.variables.items()}
    if COEFFICIENTS in rows:
        _leave_out_long_factors(posterior, rows[COEFFICIENTS])
    room = MOST_ROWS
    for name in sorted(rows, key=lambda name: name != COEFFICIENTS):
        rows[name] &= name not in minor and rows[name].sum() <= room
        room -= rows[name].sum()
    table = posterior.usual_summary[np.concatenate([one.ravel() for one in rows.values()])]
    rest = ", ".join(f"{name} ({(~one).sum():,})" for name, one in rows.items() if not one.all())
    return _formatted(table), [f"Also in summary(): {rest}."] if rest else []


def _leave_out_long_factors(posterior: Posterior, shown: np.ndarray) -> None:
    """Clear the longest shrunk factors in shown[..., coefficient], until the others have room."""
    covariates = posterior.structure.encoding.covariates
    factors = [covariates.terms[label] for label in posterior.structure.baselines]
    for columns in sorted(factors, key=len, reverse=True):
        if shown.sum() > MOST_ROWS:
            shown[..., columns] = False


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
