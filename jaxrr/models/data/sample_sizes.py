"""How many answers fall in a domain, from tables that hold no answer and no weight."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jaxrr.models.data.groups import Grouping
from jaxrr.models.data.records import combinations
from jaxrr.models.data.survey import Survey

MOST_NUMBERS = 20  # a covariate with more values is continuous
WAVE = " wave"
WHOLE = 0.95  # cells that have the labels of so many of the answers are not picked by that column


@dataclass(frozen=True, eq=False)
class CountTable:
    """The number of answers in each combination of some columns that occurs."""

    grouping: Grouping
    counts: np.ndarray

    @property
    def codes(self) -> dict[str, np.ndarray]:
        """Each combination's level of each column."""
        return dict(zip(self.grouping.levels, self.grouping.keys.T, strict=True))

    def margin(self, columns: Collection[str]) -> "CountTable":
        """Sum the table over all but these columns."""
        levels = {name: one for name, one in self.grouping.levels.items() if name in columns}
        codes = [self.codes[name] for name in levels]
        cell, example = combinations(codes)
        grouping = Grouping(levels, np.stack(codes, axis=1)[example])
        return CountTable(grouping, np.bincount(cell, self.counts).astype(np.int64))

    def by_domain(
        self, cells: pd.DataFrame, domains: np.ndarray, keep: Collection[str]
    ) -> np.ndarray:
        """Count each domain's answers, or give NaN where the table lacks a column for that.

        An answer counts only where the cells have its labels in the columns to `keep`.
        """
        groups = self.grouping.codes(cells)
        example = combinations([domains, groups])[1]
        sizes = self._sums(groups[example], domains[example])
        if np.isin(np.arange(len(self.counts)), groups).all():
            return sizes
        # A census may have no row for a respondent's covariates. They still count, in the margin
        # without each column that neither picks the cells nor sets the domains apart.
        table, cells, domains = self, cells[list(self.codes)].take(example), domains[example]
        for name, levels in self.grouping.levels.items():
            present = np.isin(self.codes[name], levels.codes(cells[name], unseen="mark"))
            if (
                name in keep
                or len(table.codes) == 1
                or present @ self.counts < WHOLE * self.counts.sum()
            ):
                continue
            margin = table.margin(table.codes.keys() - {name})
            groups = margin.grouping.codes(cells)
            example = combinations([domains, groups])[1]
            wider = margin._sums(groups[example], domains[example])
            if np.isnan(wider).sum() <= np.isnan(sizes).sum():
                table, sizes = margin, np.fmax(wider, sizes)
        return sizes

    def _sums(self, groups: np.ndarray, domains: np.ndarray) -> np.ndarray:
        """From the distinct pairs of a combination in this table and a domain."""
        counts = np.append(self.counts, 0)[np.minimum(groups, len(self.counts))]
        unknown = np.bincount(domains, (np.bincount(groups)[groups] > 1) * counts) > 0
        return np.where(unknown, np.nan, np.bincount(domains, counts))


@dataclass(frozen=True, eq=False)
class SampleSizes:
    """The counts of answers: in one table, or in those margins of it that a file may hold."""

    tables: tuple[CountTable, ...]

    @classmethod
    def of(cls, survey: Survey) -> Self:
        """Count a survey's answers by wave, area, group and categorical covariate."""
        frame, records, encoding = survey.frame, survey.records, survey.encoding
        grouped = {name for grouping in encoding.groups.values() for name in grouping.levels}
        names = [name for name in encoding.columns if name in grouped or _is_coarse(frame[name])]
        waves = np.zeros(len(frame), np.int32)
        waves[records.rows] = records.index["wave"]
        table = frame[names].assign(**{WAVE: waves})
        grouping = Grouping.learn(table, list(table))
        trials = records.trials * (records.weights > 0)
        counts = np.bincount(grouping.codes(table)[records.rows], trials, len(grouping))
        return cls((CountTable(grouping, counts.round().astype(np.int64)),))

    def by_domain(
        self,
        cells: pd.DataFrame,
        waves: np.ndarray,
        domains: np.ndarray,
        keep: Collection[str | None],
    ) -> pd.Series:
        """Count each domain's answers. The count is missing where no table sets it apart.

        Args:
            cells, waves, domains: the cells, and the wave and the domain of each.
            keep: the columns that make the domains, and the area.
        """
        cells, sizes = cells.assign(**{WAVE: waves}), np.full(domains.max() + 1, np.nan)
        for table in self._summed_to(cells.columns)._tables_for(cells):
            sizes = np.fmin(sizes, table.by_domain(cells, domains, {WAVE, *filter(None, keep)}))
        return pd.Series(sizes).astype("Int64" if np.isnan(sizes).any() else np.int64)

    def _summed_to(self, columns: Collection[str]) -> "SampleSizes":
        """Cells lack the columns of groups that are averaged over."""
        tables = []
        for table in self.tables:
            if shared := [name for name in table.codes if name in columns]:
                tables.append(table if len(shared) == len(table.codes) else table.margin(shared))
        return SampleSizes(tuple(tables))

    def _tables_for(self, cells: pd.DataFrame) -> list[CountTable]:
        """If the cells are of women alone, a margin that sums over sex would count too many."""
        if len(self.tables) == 1:
            return list(self.tables)
        columns = {k: one for table in self.tables for k, one in table.grouping.levels.items()}
        partial = {
            name
            for name, levels in columns.items()
            if not np.isin(range(len(levels)), levels.codes(cells[name], unseen="mark")).all()
        }
        return [table for table in self.tables if partial <= table.grouping.levels.keys()]


def _is_coarse(column: pd.Series) -> bool:
    if column.dtype.kind not in "iufmM":
        return True
    return column.head(1000).nunique() <= MOST_NUMBERS and column.nunique() <= MOST_NUMBERS
