"""A fit's survey as a part of the population: its totals, and its mean residuals in each area."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import jax
import numpy as np
import pandas as pd

from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.integration import integrated_factors
from jaxrr.models.estimates.poststratification import MOST_DRAWS, Request, Sample, domain_parts
from jaxrr.models.estimates.sampled import mean_residuals
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.posterior import Posterior, thinned

AnyFit = TypeVar("AnyFit", bound=Fitted)
MOST_PREDICTIONS, LEAST_DRAWS = 5e7, 128  # a large survey's residuals are found from fewer draws
_ROW = " row of the totals"


def with_survey(fit: AnyFit, survey: Survey) -> AnyFit:
    """Give a fit its respondents' rows, and the counts and totals that follow from them."""
    fit, records = replace(fit, survey=survey, sample_sizes=SampleSizes.of(survey)), survey.records
    # The published estimator predicts everyone, and a randomized answer is not the truth.
    if fit.settings.get("preset") or fit.encoding.design:
        return fit
    if survey.encoding is not fit.encoding:
        index = fit.encoding.locate(survey.frame, "the data").index
        records = replace(records, index={k: codes[records.rows] for k, codes in index.items()})
    return replace(fit, totals=SampleTotals.of(records)[0], residuals={})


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
    row = SampleTotals.of(records)[1]
    frame = fit.survey.frame.take(records.rows).reset_index(drop=True).assign(**{_ROW: row})
    if with_previous:
        codes = records.index["previous"] - 1
        frame["previous"] = pd.Categorical.from_codes(codes, categories.labels)
    if len(records) * MOST_DRAWS > MOST_PREDICTIONS:
        some = thinned(posterior.draws, max(int(MOST_PREDICTIONS / len(records)), LEAST_DRAWS))
        fewer = replace(posterior, draws=jax.tree.map(lambda leaf: leaf[None], some))
        vars(fewer)["usual_summary"], posterior = posterior.usual_summary, fewer
    mass = records.weights * records.trials
    parts = domain_parts(
        posterior, fit.sample_sizes, Request(frame, mass, [_ROW], integrated), False, 0
    )
    predicted = np.concatenate([part.estimates for part in parts])
    residuals = mean_residuals(records, row, predicted, len(categories))
    fit.residuals[with_previous] = residuals.astype(np.float32)
    return fit.residuals[with_previous]


def _usually_integrated(fit: Fitted) -> list[str]:
    """The groups of people and clusters, whose own effects a population's cells cannot use."""
    sampled = fit.settings.get("unit"), fit.settings.get("cluster")
    cells = pd.DataFrame(columns=[name for name in fit.encoding.columns if name not in sampled])
    return integrated_factors(fit.encoding, cells, (), sampled, "the cells")
