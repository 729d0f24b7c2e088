"""What a fit learns from its table, so that other tables can be read in the same way."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.formulas import Covariates
from jaxrr.models.data.groups import Grouping
from jaxrr.models.data.randomization import Randomizer
from jaxrr.tables import require_columns
from jaxrr.tables.labels import UNSEEN, Levels, Waves
from jaxrr.tables.spelling import blank_rows


@dataclass(frozen=True)
class Located:
    """Where a table's rows stand in a model."""

    index: dict[str, np.ndarray]
    values: np.ndarray  # [covariate pattern, column]
    times: np.ndarray  # of the fit's waves, and then of any others that the rows name


@dataclass(frozen=True, eq=False)
class Encoding:
    family: str
    covariates: Covariates
    categories: Levels  # in the user's order
    time: str | None
    waves: Waves | None
    groups: dict[str, Grouping]  # by the name of their factor, which is "area" for the areas
    edges: np.ndarray | None  # pairs of area codes, if there is an adjacency
    randomizer: Randomizer | None = None  # None for a direct question

    @property
    def response(self) -> str:
        return self.covariates.formula.response

    @property
    def area(self) -> str | None:
        return self.groups["area"].name if "area" in self.groups else None

    @property
    def times(self) -> np.ndarray:
        return np.zeros(1) if self.waves is None else self.waves.position(self.waves.labels)

    @property
    def grouped(self) -> list[str]:
        """The columns of the area and of the groups."""
        return [name for grouping in self.groups.values() for name in grouping.levels]

    @property
    def columns(self) -> list[str]:
        """Those that a table needs for predictions, apart from the wave."""
        return list(dict.fromkeys([*self.covariates.formula.variables, *self.grouped]))

    def without_groups(self, factors: Collection[str]) -> "Encoding":
        """The encoding of tables that need not have the groups of these factors."""
        return replace(self, groups={k: v for k, v in self.groups.items() if k not in factors})

    def locate(self, frame: pd.DataFrame, what: str) -> Located:
        """Codes for a table whose waves, groups and areas may be new to the fit."""
        needed = self.columns + ([] if self.time is None else [self.time])
        frame = require_columns(frame, needed, what)
        if gaps := [name for name in needed if blank_rows(frame[name]).any()]:
            raise InputError(f"{listed(gaps)} is missing in some of {what}. Drop or fill those.")
        pattern, values = self.covariates.encode(frame)
        index = {name: grouping.codes(frame) for name, grouping in self.groups.items()}
        index |= {"covariates": pattern, "wave": np.zeros(len(frame), np.int32)}
        times = self.times
        if self.waves is not None:
            index["wave"] = self.waves.codes(frame[self.time], unseen="mark")
            new = index["wave"] == UNSEEN
            if new.any() and len(times) == 1:
                raise InputError(
                    f"The survey's only {self.time} is {listed(self.waves.labels)}, which cannot "
                    f"show how far {listed(frame[self.time][new].unique())} in {what} may differ. "
                    "Ask for that wave alone, or fit two or more."
                )
            others, codes = np.unique(
                self.waves.position(frame[self.time][new]), return_inverse=True
            )
            index["wave"][new] = len(times) + codes
            times = np.concatenate([times, others])
        return Located(index, values, times)
