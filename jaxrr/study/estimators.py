"""The estimators of a study, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from jaxrr.errors import InputError, listed
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.survey import Survey, read_survey
from jaxrr.models.spec.settings import split_settings
from jaxrr.runner.chains import program_bytes
from jaxrr.runner.limits import check_memory
from jaxrr.study.modelled import Modelled
from jaxrr.study.outcomes import Direct, Estimator, Plain
from jaxrr.study.population import Population
from jaxrr.survey.sampling import Sample

DIRECT = "direct"
WITHOUT = "_without_previous"
MODELS: dict[str, dict[str, Any]] = {
    "cross_sectional": {"preset": "published", "longitudinal": False},
    "longitudinal": {"preset": "published"},
    "longitudinal" + WITHOUT: {"preset": "published", "previous": False},
    "default": {},
    "default" + WITHOUT: {"previous": False},
}
FROM_THE_DESIGN = ("weights", "strata", "cluster")
REPLICATION = ("replicate_weights", "replicate_method", "replicate_scale", "fay")
PREDICTION_PROGRAM_BYTES = 100e6  # of each model's calibration and prediction, as measured


def build_estimators(
    wanted: Any,
    population: Population,
    settings: Mapping[str, Any],
    pilots: Sequence[Sample],
    level: float,
) -> dict[str, Estimator]:
    """Make the estimators by name, with the direct one first.

    Args:
        wanted: the argument `estimators` of `jaxrr.simulate`.
        population: what the samples are drawn from.
        settings: those of `jaxrr.fit` that all models share.
        pilots: some samples, which decide each model's padding.
        level: that of the intervals.
    """
    estimators: dict[str, Estimator] = {DIRECT: Direct(population, level)}
    for name, given in _named(wanted, population).items():
        if callable(given):
            estimators[name] = Plain(given, population, level)
            continue
        check_design_is_unsaid(given, allow_none=True)
        if "design" in given:
            raise InputError(f"Give `design` to the whole study, and not to {name!r} alone.")
        roles, options = split_settings({"chains": 1, **settings, **given})
        same = not given.keys() & {field.name for field in fields(Roles)} - {*FROM_THE_DESIGN}
        survey = population.survey if same else _read_again(name, population, roles)
        ignored = {role for role in FROM_THE_DESIGN if role in given}
        estimators[name] = Modelled(population, survey, options, ignored, pilots, level)
    if models := [one.model for one in estimators.values() if isinstance(one, Modelled)]:
        programs = sum(PREDICTION_PROGRAM_BYTES + program_bytes(model) for model in models)
        check_memory(programs, "Compiling this study's models", "Use fewer estimators.")
    return estimators


def check_design_is_unsaid(settings: Mapping[str, Any], allow_none: bool) -> None:
    """Refuse a sampling design among the settings, since the study's sampling gives it."""
    if given := [name for name in REPLICATION if settings.get(name) is not None]:
        raise InputError(
            "A study draws its own samples, and those have no replicate weights. Leave out "
            f"{listed(given)}, and give the strata and clusters in `sampling`."
        )
    for role in FROM_THE_DESIGN:
        if role in settings and not (allow_none and settings[role] is None):
            raise InputError(
                f"In a study, {role} comes from `sampling`. To see what ignoring it does, give an "
                f"estimator the setting {role}=None."
            )


def _named(wanted: Any, population: Population) -> dict[str, Any]:
    if wanted is None:
        panel = "previous" in population.survey.records.index
        waves = len(population.survey.encoding.times) > 1
        wanted = [name for name in MODELS if panel or not name.endswith(WITHOUT)]
        wanted = [name for name in wanted if waves or name != "longitudinal"]
        encoding = population.survey.encoding
        if encoding.covariates.slopes or encoding.family.numeric:  # which no published model has
            wanted = [name for name in wanted if "preset" not in MODELS[name]]
    named: dict[str, Any] = {}
    for entry in [wanted] if isinstance(wanted, str | Mapping) or callable(wanted) else wanted:
        if callable(entry):
            entry = {getattr(entry, "__name__", "function"): entry}
        for name, given in entry.items() if isinstance(entry, Mapping) else [(entry, entry)]:
            if name in named or (name == DIRECT and given != DIRECT):
                raise InputError(f"Two estimators are named {name!r}. Rename one.")
            if name != DIRECT:
                named[str(name)] = _resolved(given)
    return named


def _resolved(given: Any) -> Any:
    if callable(given) or isinstance(given, Mapping):
        return given
    if not isinstance(given, str) or given not in MODELS:
        raise InputError(
            f"There is no estimator {given!r}. Give one of {listed([DIRECT, *MODELS], 10)}, or "
            "{name: settings of jaxrr.fit}, or {name: function(sample, cells)}."
        )
    return MODELS[given]


def _read_again(name: str, population: Population, roles: Roles) -> Survey:
    survey, ours = read_survey(population.table, roles, truths=True), population.survey.encoding
    if survey.dropped:
        raise InputError(
            f"Estimator {name!r} needs {listed(survey.dropped)}, which some of the population "
            "lack. Drop those rows, so that all estimators see the same population."
        )
    if (survey.encoding.response, survey.encoding.categories) != (ours.response, ours.categories):
        raise InputError(f"Estimator {name!r} must model the study's response, in the same order.")
    return survey
