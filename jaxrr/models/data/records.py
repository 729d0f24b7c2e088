"""A survey's rows as integer codes, and their collapse into cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jaxrr.core.factors import Cells


@dataclass(frozen=True)
class Records:
    """A record is `trials` like answers. A binomial row is two: its successes and its failures."""

    rows: np.ndarray  # the position of each record's row in the table
    answers: np.ndarray
    weights: np.ndarray
    trials: np.ndarray
    index: dict[str, np.ndarray]  # the "wave", and the level of each factor
    units: np.ndarray | None = None
    clusters: np.ndarray | None = None
    strata: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.answers)

    def take(self, which: np.ndarray) -> "Records":
        arrays = {k: v[which] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, index={k: v[which] for k, v in self.index.items()}, **arrays)


def previous_records(units: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """The position of each unit's record before this one in time, or −1."""
    order = np.argsort(units.astype(np.int64) * (int(waves.max()) + 1) + waves, kind="stable")
    before = np.full(len(units), -1, np.int32)
    again = units[order[1:]] == units[order[:-1]]
    before[order[1:][again]] = order[:-1][again]
    return before


def previous_answers(answers: np.ndarray, before: np.ndarray) -> np.ndarray:
    """0 for none, and else the answer plus 1."""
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


def collapse(records: Records, names: Sequence[str], answers: int) -> tuple[Cells, np.ndarray]:
    """Sum the weights of records that agree on these indexes. Also gives each record's cell."""
    cell, example = combinations([records.index[name] for name in names])
    counts = np.bincount(
        records.answers * np.int64(len(example)) + cell,
        records.weights * records.trials,
        answers * len(example),
    )
    index = {name: records.index[name][example].astype(np.int32) for name in names}
    return Cells(counts.reshape(answers, -1), index), cell


def bucket_size(size: int, least: int = 1024) -> int:
    """A size with few significant bits, so that similar inputs share one compiled program."""
    if size <= 4 * least:
        return max(least, 1 << (size - 1).bit_length())
    step = 1 << (size.bit_length() - 3)
    return -(-size // step) * step


def padded(array: np.ndarray, size: int, axis: int = 0) -> np.ndarray:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return np.pad(array, widths)


def padded_index(index: Mapping[str, np.ndarray], size: int) -> dict[str, np.ndarray]:
    return {name: padded(codes, size) for name, codes in index.items()}
