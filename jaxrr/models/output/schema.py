"""Format 2: a fit as a description, which is plain data, and back again.

Every key is spelled out here and in docs/saving.md, so renaming a class or a field changes no file.
The description holds the model itself and not the recipe for it, so a file keeps its meaning when
defaults change.
"""

from typing import Any

import numpy as np

from jaxrr.core.factors import Cells, Factor
from jaxrr.core.model import LIKELIHOOD, Model, Position
from jaxrr.core.terms import INTERCEPT, Multiplier, Term
from jaxrr.designs.base import Randomization
from jaxrr.errors import InputError
from jaxrr.formulas import Covariates
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.families import FAMILIES, Family, Response
from jaxrr.models.data.groups import Grouping
from jaxrr.models.data.sample_sizes import CountTable, SampleSizes
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.posterior import Posterior
from jaxrr.models.output.distributions import (
    Classes,
    check_classes,
    read_distribution,
    read_hyperparameters,
    write_distribution,
    write_hyperparameters,
)
from jaxrr.models.spec.checks import register_parts
from jaxrr.models.spec.structure import Structure, likelihood_of
from jaxrr.tables.labels import Levels, Waves

Description = dict[str, Any]


def write_fit(fit: Fitted) -> Description:
    """Describe everything in the fit but the survey's rows."""
    other = fit.without_previous
    return {
        "settings": fit.settings,
        "rows_used": fit.rows,
        "rows_dropped": fit.dropped,
        "screened": fit.screened,
        "encoding": _write_encoding(fit.encoding),
        "sample_sizes": [
            _write_grouping(table.grouping) | {"counts": table.counts}
            for table in fit.sample_sizes.tables
        ],
        **({"sample_totals": _write_totals(fit.totals, fit.residuals)} if fit.totals else {}),
        "posterior": _write_posterior(fit.posterior),
        "posterior_without_previous": other and _write_posterior(other),
        **({"posterior_for_estimates": _write_posterior(fit.stand_in)} if fit.stand_in else {}),
    }


def read_fit(saved: Description, classes: Classes) -> Fitted:
    """Invert `write_fit`, with the user's own `classes` by name."""
    check_classes(saved, classes)
    encoding, other = (
        _read_encoding(saved["encoding"], classes),
        saved["posterior_without_previous"],
    )
    stand_in = saved.get("posterior_for_estimates")
    tables = [CountTable(_read_grouping(one), one["counts"]) for one in saved["sample_sizes"]]
    return Fitted(
        posterior=_read_posterior(saved["posterior"], encoding, classes),
        without_previous=other and _read_posterior(other, encoding, classes),
        stand_in=stand_in and _read_posterior(stand_in, encoding, classes),
        sample_sizes=SampleSizes(tuple(tables)),
        settings=saved["settings"],
        rows=saved["rows_used"],
        dropped=saved["rows_dropped"],
        screened=saved["screened"],
        **(_read_totals(saved["sample_totals"]) if "sample_totals" in saved else {}),
    )


def _write_totals(totals: SampleTotals, residuals: dict[bool, np.ndarray]) -> Description:
    return {
        "area": totals.areas,
        "wave": totals.waves,
        "answers": totals.answers,
        "effective_size": totals.effective,
        "weight": totals.weights,
        "residuals": residuals.get(False),
        "residuals_given_previous": residuals.get(True),
    }


def _read_totals(saved: Description) -> dict[str, Any]:
    columns = (saved[key] for key in ("area", "wave", "answers", "effective_size", "weight"))
    residuals = {False: saved["residuals"], True: saved["residuals_given_previous"]}
    known = {key: one for key, one in residuals.items() if one is not None}
    return {"totals": SampleTotals(*columns), "residuals": known}


def _write_encoding(encoding: Encoding) -> Description:
    waves, family = encoding.waves, encoding.family
    described: Description = {
        "family": family.name,
        "covariates": encoding.covariates.to_json(),
        "categories": encoding.categories.to_json(),
        "time": encoding.time,
        "waves": None if waves is None else waves.to_json(),
        "groups": [{"factor": k, **_write_grouping(one)} for k, one in encoding.groups.items()],
        "adjacency": encoding.edges,
        "randomization": _write_randomization(encoding),
    }
    if not family.named:
        described["likelihood"] = write_distribution(family.likelihood)
        described["response"] = family.response.value
    if encoding.terms:
        described["terms"] = list(map(write_distribution, encoding.terms))
        described["bases"] = encoding.bases
    return described


def _read_encoding(saved: Description, classes: Classes) -> Encoding:
    design = saved["randomization"]
    return Encoding(
        family=_read_family(saved, classes),
        covariates=Covariates.from_json(saved["covariates"]),
        categories=Levels.from_json(saved["categories"]),
        time=saved["time"],
        waves=saved["waves"] and Waves.from_json(saved["waves"]),
        groups={one["factor"]: _read_grouping(one) for one in saved["groups"]},
        edges=saved["adjacency"],
        randomization=design and Randomization(design["base"], design["slope"]),
        design=design and design["design"],
        nuisance=design and design["nuisance"],
        terms=tuple(read_distribution(one, classes) for one in saved.get("terms", ())),
        bases=saved.get("bases", {}),
    )


def _read_family(saved: Description, classes: Classes) -> Family:
    if "likelihood" in saved:
        likelihood = read_distribution(saved["likelihood"], classes)
        return Family(saved["family"], likelihood, Response(saved["response"]))
    if saved["family"] not in FAMILIES:
        raise InputError(
            f"The saved fit has the family {saved['family']!r}, which this release does not know. "
            "Upgrade jaxrr."
        )
    return FAMILIES[saved["family"]]


def _write_randomization(encoding: Encoding) -> Description | None:
    if encoding.randomization is None:
        return None
    base, slope = encoding.randomization
    return {"design": encoding.design, "nuisance": encoding.nuisance, "base": base, "slope": slope}


def _write_grouping(grouping: Grouping) -> Description:
    columns = [{"name": name, "levels": one.to_json()} for name, one in grouping.levels.items()]
    return {"columns": columns, "codes": grouping.keys}


def _read_grouping(saved: Description) -> Grouping:
    levels = {one["name"]: Levels.from_json(one["levels"]) for one in saved["columns"]}
    return Grouping(levels=levels, keys=saved["codes"])


def _write_posterior(posterior: Posterior) -> Description:
    structure, model, draws = posterior.structure, posterior.structure.model, posterior.draws
    nuisance = structure.encoding.nuisance
    own = {
        name: _array(draws.hypers[LIKELIHOOD][name]) for name in structure.likelihood.hyperpriors
    }
    effects = {"clustering": posterior.clustering, "persistence": posterior.persistence}
    return {
        "likelihood": write_distribution(structure.likelihood),
        "category_order": list(structure.order),
        "times": model.times,
        "centred": structure.centred,
        **{key: effect for key, effect in effects.items() if effect != 1},
        "shrunk_factors": list(structure.baselines),
        **({"against_baselines": True} if structure.against_baselines else {}),
        **({"about_mean_wave": True} if structure.about_mean_wave else {}),
        **({"fields": list(structure.fields)} if structure.fields else {}),
        "factors": [
            {"name": name, "levels": factor.levels, "basis": factor.values}
            for name, factor in model.factors.items()
        ],
        "terms": [_write_term(term, draws) for term in model.terms],
        **({"hyperparameters": own} if own else {}),
        "nuisance": _array(draws.hypers[LIKELIHOOD]["nuisance"]) if nuisance else None,
        "sampler": {
            "method": posterior.method,
            "iterations": posterior.iterations,
            "target_ess": posterior.wanted_ess,
            "statistics": {name: _array(one) for name, one in posterior.statistics.items()},
        },
    }


def _read_posterior(saved: Description, encoding: Encoding, classes: Classes) -> Posterior:
    order, sampler = tuple(saved["category_order"]), saved["sampler"]
    likelihood = read_distribution(saved["likelihood"], classes)
    terms = tuple(_read_term(one, classes) for one in saved["terms"])
    register_parts((terms, likelihood))
    model = Model(
        cells=Cells(counts=np.zeros((len(order), 0)), index={}),
        factors={
            one["name"]: Factor(levels=one["levels"], values=one["basis"])
            for one in saved["factors"]
        },
        terms=terms,
        family=likelihood_of(likelihood, encoding, order),
        times=saved["times"],
    )
    structure = Structure(
        encoding=encoding,
        model=model,
        likelihood=likelihood,
        order=order,
        baselines=tuple(saved["shrunk_factors"]),
        centred=saved["centred"],
        fields=tuple(saved.get("fields", ())),
        against_baselines=saved.get("against_baselines", False),
        about_mean_wave=saved.get("about_mean_wave", False),
    )
    return Posterior(
        structure=structure,
        draws=_read_draws(saved, model),
        statistics=sampler["statistics"],
        method=sampler["method"],
        iterations=sampler["iterations"],
        wanted_ess=sampler["target_ess"],
        clustering=saved.get("clustering", 1.0),
        persistence=saved.get("persistence", 1.0),
    )


def _write_term(term: Term, draws: Position) -> Description:
    slopes = [None if one == INTERCEPT else one.column for one in term.slopes]
    return {
        "name": term.name,
        "factor": term.factor,
        "columns": None if term.columns is None else list(term.columns),
        "by_wave": term.by_wave,
        "by_step": term.by_step,
        **({} if slopes == [None] else {"slopes": slopes}),
        "prior": write_distribution(term.prior),
        "effects": _array(draws.effects.get(term.name)),
        "hyperparameters": write_hyperparameters(term.prior, draws.hypers[term.name]),
    }


def _read_term(saved: Description, classes: Classes) -> Term:
    return Term(
        name=saved["name"],
        factor=saved["factor"],
        columns=None if saved["columns"] is None else tuple(saved["columns"]),
        by_wave=saved["by_wave"],
        by_step=saved["by_step"],
        slopes=tuple(
            INTERCEPT if column is None else Multiplier("covariates", column)
            for column in saved.get("slopes", [None])
        ),
        prior=read_distribution(saved["prior"], classes),
    )


def _read_draws(saved: Description, model: Model) -> Position:
    effects, hypers = {}, {}
    for term, described in zip(model.terms, saved["terms"], strict=True):
        if described["effects"] is not None:
            effects[term.name] = described["effects"]
        hypers[term.name] = read_hyperparameters(term.prior, described["hyperparameters"])
    if "hyperparameters" in saved:
        hypers[LIKELIHOOD] = saved["hyperparameters"]
    if saved["nuisance"] is not None:
        hypers[LIKELIHOOD] = {"nuisance": saved["nuisance"]}
    return Position(effects=effects, hypers=hypers)


def _array(draws: Any) -> np.ndarray | None:
    return None if draws is None else np.asarray(draws)
