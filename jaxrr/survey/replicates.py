"""Replicate weights: their columns, the scale of each in the variance, and degrees of freedom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from jaxrr.errors import InputError, listed
from jaxrr.survey.jackknife import jackknife_scales
from jaxrr.survey.weights import checked_weights
from jaxrr.tables.columns import column_names

METHODS = ("brr", "fay", "jackknife", "sdr", "bootstrap")
_RANK_TOLERANCE = 1e-5  # that of `degf` in R's survey
_BLOCK_ROWS = 8192


@dataclass
class ReplicateColumns:
    """The replicate weights, checked and converted one column at a time to spare memory."""

    frame: pd.DataFrame
    names: Sequence[str]
    weights: np.ndarray

    def __iter__(self) -> Iterator[np.ndarray]:
        total = self.weights.sum()
        for name in self.names:
            # Calibration can make a replicate weight negative.
            replicate = checked_weights(self.frame, name, allow_negative=True)
            if not 0.1 < (ratio := replicate.sum() / total) < 10:
                raise InputError(
                    f"The replicate weights in {name!r} add up to {ratio:.3g} times the weights. "
                    "Give whole weights on one scale: multiply replicate factors by the weight."
                )
            yield replicate

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Gather the replicate weights of some rows, as [replicate, row]."""
        # Single precision halves the memory, and is far finer than the tolerances that follow.
        replicates = np.empty((len(self.names), len(rows)), np.float32)
        for at, column in enumerate(self):
            replicates[at] = column[rows]
        return replicates


class Replication(NamedTuple):
    """The columns of replicate weights, and what multiplies each one's squared deviation."""

    names: list[str]
    scales: np.ndarray | None  # None for a jackknife, whose scales are read from its weights


def stated_replication(
    names: Sequence[str] | None,
    method: str | None,
    scale: float | Sequence[float] | None,
    fay: float | None,
    weights: str | None,
    strata: str | None,
    cluster: str | None,
) -> Replication | None:
    """Check the settings of replicate weights, which `jaxrr.direct` describes, if any is given."""
    if all(setting is None for setting in (names, method, scale, fay)):
        return None
    columns = column_names("replicate_weights", names)
    scales = stated_scales(len(columns), method, fay, scale)
    if strata is not None or cluster is not None or weights is None:
        raise InputError(
            "Replicate weights go with `weights`, and take the place of `strata` and `cluster`."
        )
    return Replication(columns, scales)


def relative_deviations(columns: ReplicateColumns, scales: np.ndarray | None) -> np.ndarray:
    """Compute √scale · (replicate weight ÷ weight − 1) as [row, replicate], 0 for no weight.

    The design variance of a total Σ w·u is then the sum over replicates of (Σ deviation·w·u)².
    If `scales` is None, they are read from the weights, which are taken to be a jackknife's.
    """
    weights, rows = columns.weights, np.flatnonzero(columns.weights)
    if scales is None:
        scales = jackknife_scales(columns.at(rows), weights[rows])
    deviations = np.zeros((len(weights), len(scales)), np.float32)
    for at, column in enumerate(columns):
        deviations[rows, at] = np.sqrt(scales[at]) * (column[rows] / weights[rows] - 1)
    return deviations


def stated_scales(
    count: int, method: str | None, fay: float | None, scale: float | Sequence[float] | None
) -> np.ndarray | None:
    """Return what multiplies each replicate's squared deviation, from a method or a given scale.

    The result is None for a jackknife, whose scales must be read from its weights.
    """
    if count < 2:
        raise InputError("replicate_weights needs a list of two columns or more.")
    if (method is None) == (scale is None):
        raise InputError(
            f"Replicate weights need either replicate_method ({listed(METHODS)}) or "
            "replicate_scale, as the survey's documentation gives it, and not both."
        )
    if (method == "fay") != (fay is not None) or not 0 <= (fay or 0) < 1:
        raise InputError(
            "replicate_method='fay' and Fay's coefficient go together. Give the coefficient from "
            "the survey's documentation, at least 0 and below 1, as in fay=0.5."
        )
    if method == "jackknife":
        return None
    if method is not None:
        return np.full(count, _method_scale(count, method, fay or 0))
    scales = np.asarray(scale, float)
    usable = np.isfinite(scales).all() and (scales >= 0).all() and scales.any()
    if scales.shape not in ((), (count,)) or not usable:
        raise InputError(
            f"replicate_scale must be one positive number, or one for each of {count} replicates."
        )
    return np.broadcast_to(scales, count)


def scales_and_degrees(
    columns: ReplicateColumns, scales: np.ndarray | None, domains: np.ndarray, n_domains: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the replicates' scales, and each domain's degrees of freedom.

    If `scales` is None, they are read from the weights, which are taken to be a jackknife's.
    """
    rows = np.flatnonzero(columns.weights)
    rows = rows[np.argsort(domains[rows], kind="stable")]
    replicates = columns.at(rows)
    if scales is None:
        scales = jackknife_scales(replicates, columns.weights[rows])
    starts = np.searchsorted(domains[rows], np.arange(n_domains))
    return scales, np.array([_degrees(one) for one in np.split(replicates, starts, axis=1)[1:]])


def _degrees(replicates: np.ndarray) -> int:
    """The rank of one domain's replicates[replicate, row], less 1."""
    kept = np.count_nonzero(replicates, axis=1)
    # Rows that are always dropped together are one cluster, whatever rank calibration gave them.
    if kept.min() == 0 and (kept[kept > 0] == replicates.shape[1]).all():
        return 0
    return numerical_rank(replicates) - 1


def numerical_rank(replicates: np.ndarray) -> int:
    """Find the rank of replicates[replicate, row], to the tolerance of R's survey package."""
    if not replicates.any():
        return 0
    tall = replicates.T if replicates.shape[1] > len(replicates) else replicates
    blocks = (tall[at : at + _BLOCK_ROWS].astype(float) for at in range(0, len(tall), _BLOCK_ROWS))
    products = np.asarray(sum(block.T @ block for block in blocks))
    _, _, rank, _ = lapack.dpstrf(products, tol=_RANK_TOLERANCE**2 * products.max())
    return rank


def _method_scale(count: int, method: str, fay: float) -> float:
    scales = {
        "brr": 1 / count,
        "fay": 1 / (count * (1 - fay) ** 2),
        "sdr": 4 / count,
        "bootstrap": 1 / (count - 1),
    }
    if method not in scales:
        raise InputError(f"replicate_method must be one of {listed(METHODS)}, not {method!r}.")
    return scales[method]
