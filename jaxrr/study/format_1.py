"""All that jaxrr knows of study folders in format 1, which version 0.2.0 wrote.

Their digests are of that version's arrays and of the `repr` of its classes. Both are rebuilt here
from today's values, so the dtypes and the names in this file must never follow the code's.
"""

import functools
import inspect
from typing import Any, NamedTuple

import numpy as np

from jaxrr.models.data.survey import Survey
from jaxrr.study import identity
from jaxrr.study.digests import digest
from jaxrr.study.domains import Definition
from jaxrr.study.estimators import DIRECT
from jaxrr.study.modelled import Modelled
from jaxrr.study.outcomes import Estimator, Outcome, Plain
from jaxrr.study.population import Population
from jaxrr.study.running import Setup, run_one
from jaxrr.study.store import Store

REVISION = 1  # of the estimators that wrote every such folder
RERUN_SECONDS = 30  # of a function's stored times, within which its replicates are run again
CLASSES = {"stationary_ar1": "Stationary", "ar1": "AutoRegressive"}
UNKNOWN = "as jaxrr 0.2.0 ran it, with settings that the folder does not record"


class Comparison(NamedTuple):
    """How a study compares with a folder of format 1."""

    differences: list[str]  # any of which makes it another study
    unknown: list[str]  # the estimators that cannot be shown to be the same, or to differ
    revised: bool  # whether jaxrr's estimators have changed since


def compare(setup: Setup, found: dict[str, Any], store: Store) -> Comparison:
    """Compare a study with the folder whose `study.json` holds `found`."""
    differences = [name for name, one in _digests(setup).items() if found.get(name) != one]
    stored, unknown = dict(found.get("estimators") or ()), []
    revised, own_sampling = identity.REVISION != REVISION, setup.plan.inclusion is None
    if list(stored) != list(setup.estimators):
        return Comparison([*differences, "estimators"], [], revised)
    for name, estimator in setup.estimators.items():
        # The direct estimator shows whether a sampling function still draws the same samples.
        rerun = isinstance(estimator, Plain) or name == DIRECT and own_sampling and not revised
        same: bool | None = stored[name] == _estimator(estimator, setup.population.survey)
        if isinstance(estimator, Modelled) and revised:
            same = same or None  # one digest covers both the user's settings and jaxrr's model
        elif rerun and same and not differences:
            same = _gives_stored_outcomes(setup, name, store)
        if same is None:
            unknown.append(name)
        elif not same:
            differences.append(f"estimators/{name}")
    return Comparison(differences, unknown, revised)


def as_stored(population: Population, found: dict[str, Any] | None) -> Population:
    """Leave out the last sets of domains, if a folder of format 1 holds just the others.

    The standard study has more sets than it had in 0.2.0, and its folders must still open.
    """
    if found is None or found.get("format") != 1:
        return population
    sets = population.sets
    while len(sets) > 1:
        sets.popitem()
        if _domains(population, sets) == found.get("domains"):
            return Population.divided(population.table, population.roles, population.survey, sets)
    return population


def _gives_stored_outcomes(setup: Setup, name: str, store: Store) -> bool | None:
    """The folder has no digest of what a function reads. None if the function is random."""
    at, seconds = list(setup.estimators).index(name), 0.0
    for number in store.finished():
        stored, again = store.read(number).outcomes[at], run_one(setup, name, number)
        if not _agree(stored, again):
            return False if _agree(again, run_one(setup, name, number)) else None
        if (seconds := seconds + stored.seconds) > RERUN_SECONDS:
            break
    return True


def _agree(one: Outcome, other: Outcome) -> bool:
    return np.allclose(one.figures, other.figures, rtol=1e-6, atol=1e-9, equal_nan=True)


def _digests(setup: Setup) -> dict[str, Any]:
    population = setup.population
    pilots: list[np.ndarray | None] = []
    for one in setup.pilots:
        design = [None if x is None else x.astype(np.int32) for x in (one.strata, one.clusters)]
        pilots += [one.rows.astype(np.int64), one.weights, *design]
    return {
        "seed": setup.seed,
        "level": setup.level,
        "data": digest(*_codes(population.survey)),
        "domains": _domains(population, population.sets),
        "sampling": digest(*pilots),
    }


def _domains(population: Population, sets: dict[str, Definition]) -> str:
    cuts = {name: one.stated for name, one in sets.items()}
    counts = np.concatenate([population.counts[population.levels[name].place] for name in sets])
    return digest(population.crossed(sets).astype(np.int32), counts, repr(cuts))


def _codes(survey: Survey) -> list[np.ndarray]:
    records = survey.records
    names = [*survey.encoding.groups, "covariates", "wave", "arm", "previous"]
    index = [records.index[name].astype(np.int32) for name in names if name in records.index]
    return [records.answers.astype(np.int32), records.trials.astype(float), survey.values, *index]


def _estimator(estimator: Estimator, common: Survey) -> str:
    if isinstance(estimator, Plain):
        return digest(_function(estimator.function))
    if isinstance(estimator, Modelled):
        own = [] if estimator.survey is common else _codes(estimator.survey)
        return digest(_model(estimator), *own)
    design = common.encoding.design
    kind = f"moment estimates for {design}" if design else "Hájek shares"
    return digest(f"{kind}, with Wald intervals")


def _function(function: Any) -> str:
    name, bound = getattr(function, "__name__", type(function).__name__), ""
    if isinstance(function, functools.partial):
        values = [*enumerate(function.args), *function.keywords.items()]
        function, bound = function.func, repr([one for one in values if np.isscalar(one[1])])
    try:
        return inspect.getsource(function) + bound
    except (OSError, TypeError):
        return f"the function {name}{bound}"


def _model(estimator: Modelled) -> str:
    model, encoding = identity.describe_model(estimator), estimator.survey.encoding
    calibrated = ", draws calibrated to the design" if model["calibrated"] else ""
    description = (
        f"{model['method']}, {model['chains']} × {model['draws']:,} draws after "
        f"{model['warmup']:,}; weights scaled to the {model['scaling']} size"
        f"{calibrated}; "
        f"terms: {', '.join(term['name'] for term in model['terms'])}"
    )
    terms = [_as_repr({"kind": "term", **term}) for term in model["terms"]]
    parts = [
        repr(encoding.covariates.formula.text),
        repr(description),
        _as_repr({"kind": model["family"]}),
        f"({', '.join(terms)}{',' if len(terms) == 1 else ''})",
        repr(sorted(estimator.ignored)),
        repr(model["order"]),
        repr(None if encoding.edges is None else encoding.edges.tolist()),
    ]
    return f"({', '.join(parts)})"


def _as_repr(value: Any) -> str:
    """Classes had format 2's fields and, but for `CLASSES`, its `kind` in capitals as a name."""
    if not isinstance(value, dict):
        return repr(value)
    name = CLASSES.get(value["kind"], value["kind"].title().replace("_", ""))
    fields = [f"{key}={_as_repr(one)}" for key, one in value.items() if key != "kind"]
    return f"{name}({', '.join(fields)})"
