"""A fit's survey as a part of the population: its totals, and its mean residuals in each area."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import jax
import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.cells import Request
from jaxrr.models.estimates.census import Sample
from jaxrr.models.estimates.integration import integrated_factors
from jaxrr.models.estimates.poststratification import MOST_DRAWS, domain_parts
from jaxrr.models.estimates.sampled import counts_own_answers, mean_residuals
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.posterior import Posterior, thinned

AnyFit = TypeVar("AnyFit", bound=Fitted)
MOST_PREDICTIONS, LEAST_DRAWS = 5e7, 128  # a large survey's residuals are found from fewer draws
SAME_RESIDUAL = 0.1  # of the largest; the effects of withheld groups are drawn anew
_ROW = " row of the totals"


def with_survey(fit: AnyFit, survey: Survey) -> AnyFit:
    """Give a fit its respondents' rows, and the counts and totals that follow from them."""
    counted = counts_own_answers(fit.encoding, bool(fit.settings.get("preset")))
    totals = SampleTotals.of(survey.records)[0] if counted else None
    sizes = SampleSizes.of(survey)
    return replace(fit, survey=survey, sample_sizes=sizes, totals=totals, residuals={})


def with_survey_again(fit: AnyFit, survey: Survey) -> AnyFit:
    """Restore what a file withheld, from the survey read again. Refuse any other survey."""
    if fit.totals is None:
        return fit
    records, located = survey.records, fit.encoding.locate(survey.frame, "the data").index
    own = {name: located[name][records.rows] for name in located.keys() & {"area", "wave"}}
    whole = with_survey(fit, survey._replace(records=replace(records, index=records.index | own)))
    assert whole.totals is not None
    same = all(map(np.array_equal, whole.totals[:3], fit.totals[:3]))
    for posterior in map(fit.estimating, (True, False)):
        saved = residuals_of_sample(fit, posterior)
        if (
            same
            and saved is not None
            and (found := residuals_of_sample(whole, posterior)) is not None
        ):
            same = not (np.abs(found - saved) > SAME_RESIDUAL * np.abs(found).max()).any()
    if not same:
        raise InputError(
            "`data` is not the survey that was fitted: its answers differ in some area or wave. "
            "Give that survey whole, or leave `data` out."
        )
    return whole


def sample_of(fit: Fitted, posterior: Posterior, integrated: Sequence[str]) -> Sample | None:
    """The sample, for predictions from this posterior that average over these groups."""
    if fit.totals is None:
        return None
    usual = list(integrated) == _usually_integrated(fit)
    return Sample(fit.totals, lambda: residuals_of_sample(fit, posterior) if usual else None)


def residuals_of_sample(fit: Fitted, posterior: Posterior) -> np.ndarray | None:
    """[row of the totals, category]: the weighted mean of answer less prediction. It is kept."""
    with_previous, integrated = posterior.structure.has_previous, _usually_integrated(fit)
    if with_previous in fit.residuals or fit.survey is None or (with_previous and integrated):
        return fit.residuals.get(with_previous)
    records, categories = fit.survey.records, fit.encoding.categories
    frame = fit.survey.frame.take(records.rows).reset_index(drop=True)
    if with_previous:
        codes = records.index["previous"] - 1
        frame["previous"] = pd.Categorical.from_codes(codes, categories.labels)
    if len(records) * MOST_DRAWS > MOST_PREDICTIONS:
        some = thinned(posterior.draws, max(int(MOST_PREDICTIONS / len(records)), LEAST_DRAWS))
        fewer = replace(posterior, draws=jax.tree.map(lambda leaf: leaf[None], some))
        vars(fewer)["usual_summary"], posterior = posterior.usual_summary, fewer

    def predict(counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        request = Request(frame.assign(**{_ROW: rows}), counts, [_ROW], integrated)
        parts = domain_parts(posterior, fit.sample_sizes, request, False, 0)
        return np.concatenate([part.estimates for part in parts])

    residuals = mean_residuals(records, len(categories), predict)
    fit.residuals[with_previous] = residuals.astype(np.float32)
    return fit.residuals[with_previous]


def _usually_integrated(fit: Fitted) -> list[str]:
    """The groups of people and clusters, whose own effects a population's cells cannot use."""
    sampled = fit.settings.get("unit"), fit.settings.get("cluster")
    cells = pd.DataFrame(columns=[name for name in fit.encoding.columns if name not in sampled])
    return integrated_factors(fit.encoding, cells, (), sampled, "the cells")
