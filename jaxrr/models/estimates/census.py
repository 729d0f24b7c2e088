"""What the counts in a table of cells are, and whether the sample is among them."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxrr.errors import DataWarning
from jaxrr.models.data.encoding import Located
from jaxrr.models.data.records import combinations
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.estimates.cells import Request
from jaxrr.models.estimates.sampled import MISCOUNT, Sampled, sampled_parts

UNITS = 1e3, 1e6  # in which censuses are published
NEAR_UNIT = 1.5  # the factor by which the weights may miss the counts times such a unit
LEAST_WEIGHT = 1.05  # weights with a lower mean are not numbers of people
MOST_EXCESS = 0.05  # of the respondents, who may be in pieces that count fewer people than them
MOST_SAMPLED = 0.9
WITHHELD = (
    "The saved fit withheld the answers of areas with very few respondents, who are a real part of "
    "some of these domains. They are predicted as if unseen. To count them, give the survey again, "
    "as `data`."
)


class Sample(NamedTuple):
    """A survey as a part of the population."""

    totals: SampleTotals
    # [row of the totals, category], with NaN where a file withheld them. None if they do not apply.
    residuals: Callable[[], np.ndarray | None]


class Census(NamedTuple):
    """The meaning of some counts."""

    unit: float  # people to a count
    holds_sample: np.ndarray  # for each piece


def sample_in_cells(
    sample: Sample,
    sizes: SampleSizes,
    request: Request,
    cells: Located,
    domains: np.ndarray,
    area: str | None,
    stated: bool,
) -> tuple[float, tuple[Sampled, np.ndarray] | None]:
    """Find the people to a count, and the sampled parts with their residuals if they matter."""
    totals, waves = sample.totals, cells.index["wave"]
    areas = cells.index.get("area", np.zeros_like(waves))
    piece, example = combinations([domains, areas, waves])
    rows = totals.rows_of(areas[example], waves[example])
    counts = np.bincount(piece, request.counts) * request.repeats
    answers = sizes.by_domain(request.cells, waves, piece, [*request.by, area]).to_numpy(
        float, na_value=np.nan
    )
    unit, holds_sample = census_of(counts, answers, rows, totals, stated)
    sampled = sampled_parts(
        domains[example], counts * unit, np.nan_to_num(answers) * holds_sample, rows, totals
    )
    if not sampled.fraction.any() or (residuals := sample.residuals()) is None:
        return unit, None
    if sampled.material(withheld := np.isnan(residuals[rows, 0])).any():
        warnings.warn(WITHHELD, DataWarning, stacklevel=6)
    return unit, (sampled._replace(fraction=sampled.fraction * ~withheld), np.nan_to_num(residuals))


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
