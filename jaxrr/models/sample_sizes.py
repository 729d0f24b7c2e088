"""How many answers fall in a domain, from a table that holds no answer and no weight."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jaxrr.models.groups import Grouping
from jaxrr.models.records import combinations
from jaxrr.models.survey import Survey

MOST_NUMBERS = 20  # a numeric covariate with more values would single out respondents
WAVE = " wave"


@dataclass(frozen=True, eq=False)
class SampleSizes:
    """Counts by wave, area, group and categorical covariate."""

    grouping: Grouping
    counts: np.ndarray

    @classmethod
    def of(cls, survey: Survey) -> Self:
        frame, records, encoding = survey.frame, survey.records, survey.encoding
        grouped = {name for grouping in encoding.groups.values() for name in grouping.levels}
        names = [name for name in encoding.columns if name in grouped or _is_coarse(frame[name])]
        waves = np.zeros(len(frame), np.int32)
        waves[records.rows] = records.index["wave"]
        table = frame[names].assign(**{WAVE: waves})
        grouping = Grouping.learn(table, list(table))
        trials = records.trials * (records.weights > 0)
        counts = np.bincount(grouping.codes(table)[records.rows], trials, len(grouping))
        return cls(grouping, counts.round().astype(np.int64))

    def by_domain(self, cells: pd.DataFrame, waves: np.ndarray, domains: np.ndarray) -> pd.Series:
        """Missing where domains are told apart by a column that the table lacks."""
        groups = self.grouping.codes(cells.assign(**{WAVE: waves}))
        example = combinations([domains, groups])[1]
        groups, domains = groups[example], domains[example]
        counts = np.append(self.counts, 0)[np.minimum(groups, len(self.counts))]
        unknown = np.bincount(domains, (np.bincount(groups)[groups] > 1) * counts) > 0
        sizes = pd.Series(np.bincount(domains, counts).astype(np.int64))
        return sizes.astype("Int64").mask(unknown) if unknown.any() else sizes


def _is_coarse(column: pd.Series) -> bool:
    if column.dtype.kind not in "iufmM":
        return True
    return column.head(1000).nunique() <= MOST_NUMBERS and column.nunique() <= MOST_NUMBERS
