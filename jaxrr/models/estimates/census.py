"""What the counts in a table of cells are, and whether the sample is among them."""

from typing import NamedTuple

import numpy as np

from jaxrr.models.data.sample_totals import SampleTotals

UNITS = 1e3, 1e6  # in which censuses are published
NEAR_UNIT = 1.5  # the factor by which the weights may miss the counts times such a unit
LEAST_WEIGHT = 1.05  # weights with a lower mean are not numbers of people
MOST_EXCESS = 0.05  # of the respondents, who may be in pieces that count fewer people than them
MOST_SAMPLED = 0.9


class Census(NamedTuple):
    """The meaning of some counts."""

    unit: float  # people to a count
    holds_sample: bool


def census_of(
    counts: np.ndarray, answers: np.ndarray, rows: np.ndarray, totals: SampleTotals
) -> Census:
    """Tell what the counts are from the survey's weights, or else from its numbers of answers.

    Args:
        counts, answers: those of each piece of the domains, which lies in one area and wave.
            Answers are NaN where the fit cannot count them.
        rows: each piece's row in the totals, or −1.
        totals: those of the survey.
    """
    weights = np.where(rows < 0, 0, answers * totals.weights[rows] / totals.answers[rows].clip(1))
    told, sampled = ~np.isnan(weights), np.nansum(answers)
    if sampled == 0:
        return Census(1.0, False)
    ratio = weights[told].sum() / max(counts[told].sum(), 1e-300)
    weighted = totals.weights.sum() > LEAST_WEIGHT * totals.answers.sum()
    unit = next((x for x in UNITS if weighted and 1 / NEAR_UNIT < ratio / x < NEAR_UNIT), 1.0)
    people = counts * unit
    fits = answers[answers > people].sum() <= MOST_EXCESS * sampled
    if weighted:
        # Far fewer people than the weights stand for are only some of those who were sampled.
        holds = ratio / unit < 2 + 8 / np.sqrt(sampled)
    else:
        # Cells that were counted from the survey itself stand for a population like it.
        own = sampled > MOST_SAMPLED * max(totals.answers.sum(), people[told].sum())
        holds = not own and np.allclose(counts, counts.round(), rtol=1e-9)
    return Census(unit, bool(fits and holds))
