"""A study as plain values: what was asked for, and the models that this jaxrr makes of that.

The names here are those of the folder format. They stay as they are when the code's names change.
"""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.core.terms import INTERCEPT, Term
from jaxrr.models.data.survey import Survey
from jaxrr.models.output.distributions import write_distribution
from jaxrr.study.dependencies import dependencies
from jaxrr.study.digests import digest, order_digest, values_digest
from jaxrr.study.modelled import Modelled
from jaxrr.study.outcomes import Estimator, Plain
from jaxrr.study.running import Setup
from jaxrr.survey.sampling import PPS, Clustered, Custom, SamplingDesign, Stratified
from jaxrr.tables import require_columns

# Raise it with any change to an estimator's results, such as to a sampler, the calibration or the
# default model. Folders of earlier revisions then open for reading, and are not extended.
REVISION = 4


def request(setup: Setup) -> dict[str, Any]:
    """Describe what the user asked for. A folder that differs in it is another study's."""
    population, estimators = setup.population, setup.estimators
    columns = [(name, one.stated) for name, one in population.sets.items()]
    asked = {
        "seed": setup.seed,
        "level": setup.level,
        "data": _data(population.survey),
        "domains": {"columns": columns, "rows": _digest(population.crossed(population.sets))},
        "sampling": _sampling(setup),
        "estimators": {
            "names": list(estimators),
            "settings": {name: _settings(one) for name, one in estimators.items()},
        },
    }
    return asked | {"table": _table(population.table) if _functions(setup) else None}


def column_orders(setup: Setup) -> dict[str, str]:
    """Digest the order of each categorical column, where a function sees the table."""
    columns = setup.population.table.items() if _functions(setup) else ()
    return {str(name): order for name, one in columns if (order := order_digest(one))}


def function_dependencies(setup: Setup) -> dict[str, str]:
    """Digest each thing that the user's functions and classes can reach, by its path."""
    parts = [dependencies(name, function) for name, function in _functions(setup).items()]
    parts += [dependencies(name, one, own_class=True) for name, one in _objects(setup).items()]
    return {path: one for part in parts for path, one in part.items()}


def models(setup: Setup) -> dict[str, Any]:
    """Describe what this jaxrr makes of the request. A folder that differs is not extended."""
    chosen = setup.estimators.items()
    made = {name: describe_model(one) for name, one in chosen if isinstance(one, Modelled)}
    return {"revision": REVISION, "estimators": made}


def describe_model(estimator: Modelled) -> dict[str, Any]:
    """Describe a model's sampler, its treatment of the design, and its terms and priors."""
    model, options, engine = estimator.model, estimator.options, estimator.engine
    return {
        "method": engine.name,
        "chains": options.chains,
        "draws": engine.block,
        "warmup": engine.warmup,
        "precision": "float64" if estimator.prepared.double else "float32",
        "scaling": options.weight_scaling,
        "calibrated": options.calibrated,
        "family": _described(estimator.structure.likelihood)["kind"],
        "order": estimator.structure.order,
        "terms": [_term(term) for term in model.terms],
    }


def _term(term: Term) -> dict[str, Any]:
    prior = _described(term.prior)
    prior.pop("graph", None)  # the estimator's settings have a digest of the map
    described = {
        "name": term.name,
        "factor": term.factor,
        "prior": prior,
        "columns": term.columns,
        "by_wave": term.by_wave,
        "by_step": term.by_step,
    }
    return described if term.slopes == (INTERCEPT,) else described | {"slopes": term.slopes}


def _settings(estimator: Estimator) -> dict[str, Any]:
    """Only those that differ from their defaults, so that a new setting leaves folders valid."""
    if not isinstance(estimator, Modelled):
        return {"kind": "function" if isinstance(estimator, Plain) else "direct"}
    asked, encoding = estimator.asked, estimator.survey.encoding
    changed = [one.name for one in fields(asked) if getattr(asked, one.name) != one.default]
    stated = {name: getattr(asked, name) for name in changed}
    if asked.priors:
        priors = asked.priors.items()
        stated["priors"] = {k: v if isinstance(v, str) else _described(v) for k, v in priors}
    if encoding.terms:
        stated["terms"] = [term.name for term in encoding.terms]
    return {
        "kind": "model",
        "formula": encoding.covariates.formula.text,
        "family": encoding.family.name,
        **stated,
        "ignored": sorted(estimator.ignored),
        "adjacency": _digest(encoding.edges),
        "data": _data(estimator.survey),
    }


def _data(survey: Survey) -> dict[str, str]:
    """As a model sees them: codes and numbers, whatever their labels."""
    records, encoding = survey.records, survey.encoding
    covariates, design = encoding.covariates, encoding.randomization
    groups = sorted(encoding.groups.items(), key=lambda pair: (pair[0] != "area", pair[1].name))
    scales = np.round(covariates.centre / covariates.scale, 6) + 0.0, covariates.scale
    return {
        "answers": _digest(records.answers, records.trials.astype(int)),
        "covariates": _digest(records.index["covariates"], survey.values, *scales),
        "groups": _digest(*(records.index[factor] for factor, _ in groups)),
        "waves": _digest(records.index["wave"], encoding.times.astype(float)),
        "units": _digest(records.units, records.index.get("previous")),
        "design": _digest(records.index.get("arm"), None if design is None else design.base),
    }


def _sampling(setup: Setup) -> dict[str, str]:
    """The pilot samples show how rows are drawn, and the rest covers the rows that they miss."""
    names: list[str] = []
    for role in ("strata", "cluster") if _is_builtin(setup.design) else ():
        given = getattr(setup.design, role, None) or []
        names += [given] if isinstance(given, str) else given
    table = require_columns(setup.population.table, names, "the population")
    parts = [(one.rows, one.weights, one.strata, one.clusters) for one in setup.pilots]
    return {
        "pilots": _digest(*(part for pilot in parts for part in pilot)),
        "inclusion": _digest(setup.plan.inclusion),
        "groups": _digest(*(pd.factorize(table[name])[0] for name in names)),
    }


def _table(table: pd.DataFrame) -> dict[str, Any]:
    values = {str(name): values_digest(column) for name, column in table.items()}
    return {"columns": list(values), "values": values}


def _functions(setup: Setup) -> dict[str, Any]:
    """The user's own code, by what a message calls it."""
    chosen, design = setup.estimators.items(), setup.design
    found = {f"estimator {name}": one.function for name, one in chosen if isinstance(one, Plain)}
    if isinstance(design, Custom):
        columns = {"sampling's columns": [design.weight, design.strata, design.cluster]}
        return found | {"sampling": design.function} | columns
    return found if _is_builtin(design) else found | {"sampling": design}


def _objects(setup: Setup) -> dict[str, Any]:
    """The user's own likelihoods, priors and terms, by what a message calls them."""
    found: dict[str, Any] = {}
    for name, estimator in setup.estimators.items():
        if isinstance(estimator, Modelled):
            encoding, priors = estimator.survey.encoding, estimator.asked.priors or {}
            own = {f"prior {key}": one for key, one in priors.items() if not isinstance(one, str)}
            own |= {f"term {term.name}": term for term in encoding.terms}
            if not encoding.family.named:
                own["family"] = encoding.family.likelihood
            found |= {f"estimator {name}'s {what}": one for what, one in own.items()}
    return found


def _described(part: Any) -> dict[str, Any]:
    """A user's class goes by its name, since `function_dependencies` covers the rest."""
    return write_distribution(part, attributes=False)


def _is_builtin(design: SamplingDesign) -> bool:
    return type(design) in (PPS, Stratified, Clustered)


def _digest(*arrays: np.ndarray | None) -> str:
    """Whatever the width of their integers."""
    return digest(*(x if x is None or x.dtype.kind == "f" else x.astype(np.int64) for x in arrays))
