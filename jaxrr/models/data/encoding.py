"""What a fit learns from its table, so that other tables can be read in the same way."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from jaxrr.designs.base import Randomization
from jaxrr.errors import InputError, listed
from jaxrr.formulas import Covariates
from jaxrr.models.data.families import Family
from jaxrr.models.data.groups import Grouping
from jaxrr.models.data.table_terms import TableTerm, with_bases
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
    """What a fit has learnt from its survey: the family, and the labels and scales of columns."""

    family: Family
    covariates: Covariates
    categories: Levels  # in the user's order; none for a numeric answer
    time: str | None
    waves: Waves | None
    groups: dict[str, Grouping]  # by the name of their factor, which is "area" for the areas
    edges: np.ndarray | None  # pairs of area codes, if there is an adjacency
    randomization: Randomization | None = None  # None for a direct question
    design: str | None = None  # as text
    nuisance: str | None = None  # the name of the design's second unknown
    terms: tuple[TableTerm, ...] = ()  # the user's own
    bases: dict[str, list[str]] = field(default_factory=dict)  # those terms' labels, by their name

    @property
    def outcomes(self) -> int:
        """How many estimates a domain has: a share for each category, or one mean."""
        return len(self.categories) or 1

    @property
    def basis_terms(self) -> list[TableTerm]:
        """The user's terms whose columns follow the formula's among the covariates' values."""
        return [term for term in self.terms if term.has_basis]

    @property
    def variables(self) -> list[str]:
        """The columns that the covariates' values are computed from."""
        own = [name for term in self.basis_terms for name in term.columns]
        return list(dict.fromkeys([*self.covariates.formula.variables, *own]))

    @property
    def response(self) -> str:
        """The name of the response's column."""
        return self.covariates.formula.response

    @property
    def area(self) -> str | None:
        """The name of the areas' column, if there is one."""
        return self.groups["area"].name if "area" in self.groups else None

    @property
    def times(self) -> np.ndarray:
        """Each wave's time, in median gaps after the first."""
        return np.zeros(1) if self.waves is None else self.waves.position(self.waves.labels)

    @property
    def grouped(self) -> list[str]:
        """The columns of the area and of the groups."""
        return [name for grouping in self.groups.values() for name in grouping.levels]

    @property
    def columns(self) -> list[str]:
        """The columns that a table needs for predictions, apart from the wave."""
        return list(dict.fromkeys([*self.variables, *self.grouped]))

    def without_groups(self, factors: Collection[str]) -> "Encoding":
        """Make the encoding of tables that need not have the groups of these factors."""
        return replace(self, groups={k: v for k, v in self.groups.items() if k not in factors})

    def locate(self, frame: pd.DataFrame, what: str) -> Located:
        """Code a table whose waves, groups and areas may be new. Messages call it `what`."""
        needed = self.columns + ([] if self.time is None else [self.time])
        frame = require_columns(frame, needed, what)
        if gaps := [name for name in needed if blank_rows(frame[name]).any()]:
            raise InputError(f"{listed(gaps)} is missing in some of {what}. Drop or fill those.")
        pattern, values = with_bases(self.basis_terms, frame, *self.covariates.encode(frame))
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
