"""What the counts in a table of cells are, and whether the sample is among them."""

from typing import NamedTuple

import numpy as np

from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.estimates.sampled import MISCOUNT

UNITS = 1e3, 1e6  # in which censuses are published
NEAR_UNIT = 1.5  # the factor by which the weights may miss the counts times such a unit
LEAST_WEIGHT = 1.05  # weights with a lower mean are not numbers of people
MOST_EXCESS = 0.05  # of the respondents, who may be in pieces that count fewer people than them
MOST_SAMPLED = 0.9


class Census(NamedTuple):
    """The meaning of some counts."""

    unit: float  # people to a count
    holds_sample: np.ndarray  # for each piece


def census_of(
    counts: np.ndarray, answers: np.ndarray, rows: np.ndarray, totals: SampleTotals, stated: bool
) -> Census:
    """Tell what the counts are from the survey's weights, where those are numbers of people.

    Args:
        counts, answers: those of each piece of the domains, which lies in one area and wave.
            Answers are NaN where the fit cannot count them.
        rows: each piece's row in the totals, or −1.
        totals: those of the survey.
        stated: whether the user says that the counts are of the people who were sampled.
    """
    sampled, seen = np.nansum(answers), rows >= 0
    weighted = totals.weights.sum() > LEAST_WEIGHT * totals.answers.sum()
    if np.isnan(answers).any():
        weight = totals.weights[np.unique(rows[seen])].sum()
    else:
        weight = answers[seen] @ (totals.weights / totals.answers.clip(1))[rows[seen]]
    # The weights may stand for the sampled areas alone, or for the others too.
    ratios = weight / np.array([counts[seen].sum(), counts.sum()]).clip(1e-300)
    near = (x for x in UNITS if ((x / NEAR_UNIT < ratios) & (ratios < x * NEAR_UNIT)).any())
    unit = next(near, 1.0) if weighted else 1.0
    people = counts * unit
    fits = answers[(answers > MISCOUNT * people) & (people > 0)].sum() <= MOST_EXCESS * sampled
    if stated:
        holds = np.True_
    elif weighted:
        # Far fewer people than the weights stand for are only some of those who were sampled.
        holds = ratios.min() / unit < 2 + 8 / np.sqrt(max(sampled, 1))
    else:
        # Nothing tells people from per cent or thousands, unless a count is the sample's own. But
        # cells that were all counted from the survey stand for a population like it.
        own = sampled > MOST_SAMPLED * max(totals.answers.sum(), people.sum())
        holds = (answers == counts) & (counts != 100) & (not own)
    return Census(unit, np.broadcast_to(fits & holds, counts.shape))
