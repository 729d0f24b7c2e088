"""`jaxrr.fit`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxrr.designs import Design
from jaxrr.errors import DataWarning, MixingWarning
from jaxrr.models.data.randomization import check_answers
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.survey import read_survey
from jaxrr.models.inference.posterior import sample_posterior
from jaxrr.models.result import Fit
from jaxrr.models.spec.settings import check_count, split_settings
from jaxrr.tables.missing import Missing, plain_codes


def fit(
    formula: str,
    data: Any,
    family: str = "binary",
    *,
    weights: str | None = None,
    area: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    trials: str | None = None,
    frequencies: str | None = None,
    adjacency: Any = None,
    order: Sequence[Any] | None = None,
    missing: Missing = (),
    design: Design | str | None = None,
    coding: Mapping[Any, Any] | None = None,
    preset: str | None = None,
    longitudinal: bool = True,
    previous: bool = True,
    scaling: str | None = None,
    calibrate: bool | None = None,
    priors: Mapping[str, str] | None = None,
    method: str = "auto",
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    ess: int = 400,
    max_draws: int = 16_000,
    seed: int = 0,
    progress: bool | None = None,
) -> Fit:
    """Fit a unit-level model to a survey.

    Args:
        formula: as in R, such as "anxiety ~ sex * age + log(income) + (1 | school)".
        data: a pandas, polars or Arrow table, or the path of a file.
        family: "binary", "binomial" (with `trials`), "nominal", "ordinal" (sequential steps) or
            "cumulative" (proportional odds).
        weights, area, time, unit, strata, cluster, trials: names of columns. With `unit` and
            `time`, each answer depends on that unit's previous one.
        frequencies: a column that says how many like answers each row stands for.
        adjacency: pairs of neighbouring areas' labels, or "us-states", which add a spatial term.
        order: the response's categories, from lowest to highest.
        missing: codes that stand for no answer, such as [-99], or a mapping of them by column.
        design: the randomized-response design that the answers came through. The model, and
            every prediction, is then of the truth.
        coding: what the column's codes mean to the design, as in {1: "yes", 2: "no", 9: None}.
        preset: "published" for the priors, effects and weight scaling of Vedensky, Parker and
            Holan, and with `longitudinal=False` for their separate fit of each wave.
        previous: False leaves the previous answer out.
        scaling: whether weights sum to the "effective" size (the default) or the "sample" size.
        calibrate: whether draws get the covariance that the design implies (they do by default).
        priors: by parameter, on your own scale, as in {"age": "normal(0, 0.1)"}.
        method: "gibbs", "nuts" or "variational". "auto" takes Gibbs, or NUTS where Gibbs cannot
            fit the model or would crawl.
        chains, warmup: how many chains, and the iterations that each drops.
        draws: a fixed number for each chain. Without it, chains run until every parameter has
            R-hat 1.01 or less and an effective size of `ess`, or for `max_draws` each.
        progress: whether to show a bar; by default, only in a terminal.
    """
    settings = {k: v for k, v in locals().items() if k not in ("data", "seed", "progress")}
    roles, options = split_settings(settings)
    check_count("seed", seed, 0)
    survey = read_survey(data, roles)
    if roles.design is not None and survey.encoding.randomizer is not None:
        check_answers(roles.design, survey.encoding.randomizer, survey.records)
    posterior, without = sample_posterior(survey, options, seed, "Sampling", progress), None
    if posterior.structure.has_previous:
        priors = {key: prior for key, prior in (priors or {}).items() if key != "previous"}
        simpler = replace(options, previous=False, priors=priors)
        without = sample_posterior(survey, simpler, seed + 1, "Without previous answers", progress)
    plain: dict[str, Any] = {
        k: v for k, v in settings.items() if isinstance(v, str | int | None) and k != "adjacency"
    }
    plain |= {"seed": int(seed), "priors": {k: str(v) for k, v in (options.priors or {}).items()}}
    plain |= {"missing": plain_codes(missing), "scaling": options.weight_scaling}
    if roles.design is not None:
        plain["design"] = repr(roles.design)
        plain["coding"] = coding and {
            str(k): None if v is None else str(v) for k, v in coding.items()
        }
    sizes = SampleSizes.of(survey)
    result = Fit(posterior, without, sizes, plain, len(survey.frame), survey.dropped, survey)
    for note in result.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    if result.warning is not None:
        warnings.warn(result.warning, MixingWarning, stacklevel=2)
    return result
