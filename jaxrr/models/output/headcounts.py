"""How many respondents stand behind each level of some columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jaxrr.models.data.records import combinations
from jaxrr.models.data.sample_sizes import WAVE, CountTable
from jaxrr.models.data.survey import Survey

FEWEST_RESPONDENTS = 5  # a level with fewer is small
MOST_SINGLES = 0.9  # the share of areas or waves that may have one respondent


@dataclass(frozen=True, eq=False)
class Headcounts:
    """Rows of codes, each of which stands for some answers."""

    codes: dict[str, np.ndarray]  # by column, and for the wave
    answers: np.ndarray
    unit: str | None  # the name of the column that follows a respondent
    units: np.ndarray | None = None  # each row's respondent, where that is known

    @classmethod
    def of_survey(cls, survey: Survey, unit: str | None) -> Self:
        """Count from the respondents' own rows."""
        records, columns = survey.records, survey.encoding.columns
        codes = {name: pd.factorize(survey.frame[name])[0][records.rows] for name in columns}
        return cls(codes | {WAVE: records.index["wave"]}, records.trials, unit, records.units)

    @classmethod
    def of_table(cls, table: CountTable, unit: str | None) -> Self:
        """Count from a table of sample sizes, which is all that a loaded fit has."""
        return cls(table.codes, table.counts, unit)

    def by(self, columns: Iterable[str]) -> np.ndarray:
        """The respondents in each combination of these columns that occurs.

        Where units return but cannot be told apart, only those of one wave are surely distinct.
        """
        level = combinations([self.codes[name] for name in columns])[0]
        answers = np.bincount(level, self.answers)
        if self.units is not None:
            example = combinations([level, self.units])[1]
            return np.minimum(answers, np.bincount(level[example]))
        return answers if self.unit is None else self._in_fullest_wave(level)

    def are_few(self, columns: Iterable[str]) -> bool:
        """Whether most combinations of these columns are small, or one column is the unit.

        Counting levels and not answers keeps one large level from hiding many single people.
        """
        columns = list(columns)
        return self.unit in columns or bool(np.mean(self.by(columns) < FEWEST_RESPONDENTS) > 0.5)

    def are_single(self, column: str) -> bool:
        """Whether nearly every level is one respondent, or the column is the unit."""
        return column == self.unit or bool(np.mean(self.by([column]) <= 1) > MOST_SINGLES)

    def follows_people(self, column: str) -> bool:
        """Whether most levels answer just once a wave, as with a unit that was not declared."""
        level = combinations([self.codes[column]])[0]
        return self.unit is None and bool(np.mean(self._in_fullest_wave(level) <= 1) > 0.5)

    def _in_fullest_wave(self, level: np.ndarray) -> np.ndarray:
        cell, example = combinations([level, self.codes[WAVE]])
        return pd.Series(np.bincount(cell, self.answers)).groupby(level[example]).max().to_numpy()
