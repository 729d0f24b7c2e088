"""A survey's rows as integer codes, and their collapse into cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jaxrr.core.factors import Cells
from jaxrr.core.likelihoods.base import Likelihood


@dataclass(frozen=True)
class Records:
    """A record is `trials` like answers. A binomial row is two: its successes and its failures."""

    rows: np.ndarray  # the position of each record's row in the table
    answers: np.ndarray  # codes of categories, or numbers
    weights: np.ndarray
    trials: np.ndarray
    index: dict[str, np.ndarray]  # the "wave", and the level of each factor
    units: np.ndarray | None = None
    clusters: np.ndarray | None = None
    strata: np.ndarray | None = None
    # [record, replicate] √scale · (replicate weight ÷ weight − 1), so that the design variance of
    # a total Σ w·u is the sum over replicates of (Σ replicates·w·u)².
    replicates: np.ndarray | None = None
    single_cluster: str = "adjust"  # or "certainty", if a stratum with one cluster adds no variance

    def __len__(self) -> int:
        return len(self.answers)

    @property
    def areas(self) -> np.ndarray:
        """Each record's area. A survey without areas is all one."""
        return self.index["area"] if "area" in self.index else np.zeros(len(self), np.int32)

    @property
    def has_design(self) -> bool:
        """Whether there is anything to correct for: uneven weights, or a place in a design."""
        places = self.units, self.clusters, self.strata, self.replicates
        weights = self.weights[self.weights > 0]
        return any(one is not None for one in places) or np.ptp(weights) > 1e-5 * weights.max()

    def take(self, which: np.ndarray) -> "Records":
        """Select some records by their positions."""
        arrays = {k: v[which] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, index={k: v[which] for k, v in self.index.items()}, **arrays)


def previous_records(units: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """Find the position of each unit's record before this one in time, or −1."""
    order = np.argsort(units.astype(np.int64) * (int(waves.max()) + 1) + waves, kind="stable")
    before = np.full(len(units), -1, np.int32)
    again = units[order[1:]] == units[order[:-1]]
    before[order[1:][again]] = order[:-1][again]
    return before


def previous_answers(answers: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Code each record's previous answer as 0 for none, and else as the answer plus 1."""
    return np.where(before < 0, 0, answers[before] + 1).astype(np.int32)


def combinations(codes: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of some columns of codes in order, and give a row of each."""
    flat, size = np.zeros(len(codes[0]), np.int64), 1
    for column in codes:
        levels = int(column.max(initial=0)) + 1
        if size * levels > 2**62:
            flat, size = pd.factorize(flat, sort=True)[0], len(flat)
        flat, size = flat * levels + column, size * levels
    numbers, found = pd.factorize(flat, sort=True)
    example = np.empty(len(found), np.intp)
    example[numbers] = np.arange(len(numbers))
    return numbers, example


def collapse(
    records: Records, names: Sequence[str], likelihood: Likelihood, categories: int
) -> tuple[Cells, np.ndarray]:
    """Sum the records that agree on some indexes into cells, and give each record's cell.

    Args:
        records: with their scaled weights.
        names: those of the indexes.
        likelihood: whose statistics the cells hold.
        categories: how many the response has, or 0 if it is numeric.
    """
    codes = [records.index[name] for name in names]
    if not likelihood.sufficient:
        codes.append(pd.factorize(records.answers, sort=True)[0])
    cell, example = combinations(codes)
    weights, shape = records.weights * records.trials, (categories, len(example))
    index = {name: records.index[name][example].astype(np.int32) for name in names}
    return Cells(likelihood.collapse(records.answers, weights, cell, shape), index), cell


def domain_sums(
    records: Records, weights: np.ndarray, domains: np.ndarray, count: int, categories: int
) -> np.ndarray:
    """Sum the weights of each category in each of `count` domains, as [domain, category].

    With no categories, the one column is the weighted sum of the numeric answers.
    """
    if not categories:
        return np.bincount(domains, weights * records.answers, count)[:, None]
    places = domains * categories + records.answers
    return np.bincount(places, weights, count * categories).reshape(count, categories)


def bucket_size(size: int, least: int = 1024) -> int:
    """Round a size up to few significant bits, so that similar inputs share a program."""
    if size <= 4 * least:
        return max(least, 1 << (size - 1).bit_length())
    step = 1 << (size.bit_length() - 3)
    return -(-size // step) * step


def padded(array: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    """Lengthen an axis of the array to `size` with zeros."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return np.pad(array, widths)


def padded_index(index: Mapping[str, np.ndarray], size: int) -> dict[str, np.ndarray]:
    """Lengthen each array of codes to `size` with zeros."""
    return {name: padded(codes, size) for name, codes in index.items()}
