"""How far estimates fall from the truth, over domains and replicates, with Monte Carlo errors."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrr.study.population import MEASURES
from jaxrr.study.store import Stored

METRICS = ("mse", "mse_ratio", "abs_bias", "coverage", "interval_score", "seconds")
ROUNDING = 1e-6  # of a share that was averaged in float32, such as a bound of 0 or 1


class Scored(NamedTuple):
    """One replicate. Arrays are [estimator, domain, category], and NaN where nothing is judged."""

    error: np.ndarray
    measures: np.ndarray  # with a first axis of the MEASURES
    stored: Stored


def scored(stored: Stored, truth: np.ndarray, chosen: np.ndarray, level: float) -> Scored:
    """Score each estimator on all the chosen domains that it estimated, sampled or not."""
    estimate, lower, upper = np.stack([one.figures[:, chosen] for one in stored.outcomes], axis=1)
    # Rounded as the figures were, so that an interval which ends on the truth covers it.
    truth = truth[chosen].astype(np.float32)
    error = (estimate - truth).astype(float)
    miss = np.maximum(np.maximum(lower - truth, truth - upper), 0)
    slack = ROUNDING if truth.shape[1] > 1 else 0  # a mean may be in units of any size
    covered = np.where(np.isnan(miss), np.nan, miss <= slack)
    score = upper - lower + 2 / (1 - level) * miss
    return Scored(error, np.stack([error**2, covered, score]), stored)


def mean(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    """Average what is not NaN. The result is NaN, without a warning, if nothing is."""
    return _divide(np.nansum(values, axis), np.isfinite(values).sum(axis))


def _divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(bottom > 0, top / bottom, np.nan)


def _standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean over the first axis."""
    count = np.isfinite(values).sum(axis=0)
    return np.sqrt(_divide(mean((values - mean(values, 0)) ** 2, 0), count - 1))


class Totals(NamedTuple):
    """Sums over replicates of the error and then the MEASURES, and how many there were."""

    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, replicates: Iterable[Scored]) -> "Totals":
        """Add up these replicates, reading each once."""
        sums, counts = np.zeros(()), np.zeros((), int)
        for one in replicates:
            values = np.concatenate([one.error[None], one.measures])
            sums, counts = sums + np.nan_to_num(values), counts + np.isfinite(values)
        return cls(sums, counts)

    @property
    def means(self) -> np.ndarray:
        """The mean of each measure over the replicates that have it."""
        return _divide(self.sums, self.counts)


def summarised(replicates: Callable[[], Iterator[Scored]], names: list[str]) -> pd.DataFrame:
    """Make a row for each estimator, of which the first is the direct one, in two passes.

    The last column, `scored`, is the share of the domains that an estimator gave estimates for.
    """
    totals, by_replicate, failures = Totals.of(replicates()), [], np.zeros(len(names), int)
    for one in replicates():
        failed = np.array([bool(outcome.error) for outcome in one.stored.outcomes])
        others = _divide(
            totals.sums[0] - np.nan_to_num(one.error), totals.counts[0] - np.isfinite(one.error)
        )
        seconds = [outcome.seconds for outcome in one.stored.outcomes]
        # The ratio sets an estimator beside the direct one on the domains that both estimated.
        squares, given = one.measures[0], ~np.isnan(one.error)
        paired = [np.where(given & given[0], own, np.nan) for own in (squares, squares[0])]
        averaged = [*one.measures, *paired, np.abs(others), given]
        figures = np.array([*(mean(values, (1, 2)) for values in averaged), seconds])
        by_replicate.append(np.where(failed, np.nan, figures))
        failures += failed
    *measures, mse, direct, left_out, share, seconds = np.stack(by_replicate, axis=1)
    means = dict(zip(MEASURES, measures, strict=True)) | {"seconds": seconds}
    table = {name: (mean(values, 0), _standard_error(values)) for name, values in means.items()}

    ratio = _divide(mean(mse, 0), mean(direct, 0))
    table["mse_ratio"] = ratio, _divide(_standard_error(mse - ratio * direct), mean(direct, 0))
    jackknife = _standard_error(left_out) * (np.isfinite(left_out).sum(axis=0) - 1)
    table["abs_bias"] = mean(np.abs(totals.means[0]), (1, 2)), jackknife
    columns = {name: table[name][0] for name in METRICS}
    columns |= {f"{name}_mcse": table[name][1] for name in METRICS}
    columns |= {"failures": failures, "scored": mean(share, 0)}
    return pd.DataFrame(columns, index=pd.Index(names, name="estimator"))
