"""The levels of an area column or of a `(1 | group)` term."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.models.data.records import combinations
from jaxrr.tables.labels import UNSEEN, Levels


def factor_name(columns: Sequence[str], area: str | None) -> str:
    """Name the model's factor whose levels are the combinations of these columns."""
    return "area" if tuple(columns) == (area,) else f"group {':'.join(columns)}"


@dataclass(frozen=True, eq=False)
class Grouping:
    """The combinations that occur of the labels in one column or several."""

    levels: dict[str, Levels]
    keys: np.ndarray  # [group, column] codes

    @classmethod
    def learn(cls, frame: pd.DataFrame, columns: Sequence[str]) -> Self:
        """Find the combinations that occur in these columns of a table."""
        levels = {name: Levels.of(frame[name]) for name in columns}
        codes = [one.codes(frame[name]) for name, one in levels.items()]
        example = combinations(codes)[1]
        return cls(levels, np.stack([column[example] for column in codes], axis=1))

    @classmethod
    def stated(cls, column: str, levels: Levels) -> Self:
        """Make a grouping of one column whose levels are given, and need not all occur."""
        return cls({column: levels}, np.arange(len(levels))[:, None])

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def name(self) -> str:
        """The columns' names, joined as in a formula."""
        return ":".join(self.levels)

    @property
    def labels(self) -> list[Any]:
        """Each group's label, with those of several columns joined by colons."""
        named = zip(self.levels.values(), self.keys.T, strict=True)
        columns = [levels.labels[codes] for levels, codes in named]
        rows = zip(*columns, strict=True)
        return list(columns[0]) if len(columns) == 1 else [":".join(map(str, row)) for row in rows]

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """Find each row's group. Those that the fit never saw are numbered after the rest."""
        columns = []
        for known, (name, levels) in zip(self.keys.T, self.levels.items(), strict=True):
            codes = levels.codes(frame[name], unseen="mark")
            if (new := codes == UNSEEN).any():
                codes[new] = len(levels) + Levels.of(frame[name][new]).codes(frame[name][new])
            columns.append(np.concatenate([known, codes]))
        return pd.factorize(combinations(columns)[0])[0][len(self) :].astype(np.int32)
