"""The population of a study, its domains, and their true shares or means."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.models.data.records import Records, combinations, domain_sums
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.survey import Survey, column_roles, read_survey
from jaxrr.models.estimates.domains import RESULT_COLUMNS
from jaxrr.study.domains import Cut, Definition, Family, Level, all_columns, divide, families_of
from jaxrr.study.randomization import check_device, randomize_answers
from jaxrr.survey.sampling import Sample
from jaxrr.tables import as_frame, require_columns
from jaxrr.tables.labels import group_rows

SET = "domain_set"
MEASURES = ("mse", "coverage", "interval_score")
OWN_COLUMNS = (SET, "estimator", "population", "truth", "bias", *MEASURES, "replicates")


@dataclass(frozen=True, eq=False)
class Population:
    """The table that samples are drawn from, with its domains and their true values."""

    table: pd.DataFrame
    roles: Roles
    survey: Survey
    levels: dict[str, Level]
    cuts: list[Cut]
    families: list[Family]
    counts: np.ndarray  # [domain]
    truth: np.ndarray  # [domain, category], with one column for a mean

    @classmethod
    def of(cls, table: Any, roles: Roles, sets: Mapping[str, Definition]) -> Self:
        """Read a table, and find the truth in each set of domains."""
        columns = all_columns(sets)
        if taken := set(columns) & {*RESULT_COLUMNS, *OWN_COLUMNS}:
            raise InputError(f"{listed(taken)} is a column of the results. Rename it.")
        if roles.frequencies is not None:
            raise InputError(
                "A study samples its population's rows, so each must be one answer. In place of "
                f"`frequencies`, give table.loc[table.index.repeat(table[{roles.frequencies!r}])]."
            )
        read_as = column_roles(roles)
        read_as["labels"] += columns
        table = as_frame(table, missing=roles.missing, what="the population", **read_as)
        check_device(roles)
        survey = read_survey(table, roles, truths=True)
        table = require_columns(table, [*survey.frame, *columns], "the population")
        table = table.take(survey.frame.index).reset_index(drop=True)
        return cls.divided(table, roles, survey, sets)

    @classmethod
    def divided(
        cls, table: pd.DataFrame, roles: Roles, survey: Survey, sets: Mapping[str, Definition]
    ) -> Self:
        """Find the truth in each set of domains, for a table that has been read as `survey`."""
        records, categories = survey.records, len(survey.encoding.categories)
        levels, cuts = divide(table, records, sets, roles.time)
        truths = []
        for cut in cuts:
            sums = domain_sums(records, records.trials, cut.of_record, cut.size, categories)
            truths.append(cut.reported(sums / np.bincount(cut.of_record, records.trials)[:, None]))
        counts = np.concatenate([cut.counts(records) for cut in cuts])
        families = families_of(cuts, records)
        return cls(table, roles, survey, levels, cuts, families, counts, np.concatenate(truths))

    @property
    def sets(self) -> dict[str, Definition]:
        """The definition of each set of domains."""
        return {name: level.definition for name, level in self.levels.items()}

    def crossed(self, sets: Mapping[str, Definition]) -> np.ndarray:
        """Find each record's domain, when cut by the columns of all these sets at once."""
        return group_rows(self.table, all_columns(sets))[0][self.survey.records.rows]

    def sample_sizes(self, sample: Sample) -> np.ndarray:
        """Count the sample's answers in each domain."""
        records = self.survey.records
        which = positions(records, sample)[0]
        return np.concatenate([cut.counts(records, which) for cut in self.cuts]).astype(np.int64)

    @property
    def unit_codes(self) -> np.ndarray | None:
        """Each row's unit, or None if rows are not followed over waves."""
        records = self.survey.records
        if records.units is None:
            return None
        units = np.zeros(len(self.table), records.units.dtype)
        units[records.rows] = records.units
        return units

    def randomize_answers(self, records: Records, key: np.ndarray) -> Records:
        """Pass a sample's answers through the study's design, if it has one."""
        return randomize_answers(records, self.survey.encoding.randomization, key)

    def cells(self) -> pd.DataFrame:
        """Count the population by covariate, area, wave and domain, as an analyst could know it."""
        encoding, records = self.survey.encoding, self.survey.records
        domain_columns = all_columns(self.sets)
        names = dict.fromkeys([*encoding.columns, *filter(None, [encoding.time]), *domain_columns])
        index = [codes for name, codes in records.index.items() if name != "previous"]
        cell, example = combinations([self.crossed(self.sets), *index])
        cells = self.table[list(names)].take(records.rows[example]).reset_index(drop=True)
        return cells.assign(count=np.bincount(cell, records.trials))


def positions(records: Records, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Find the records of the sampled rows, and the place of each one's row in the sample."""
    first, last = (np.searchsorted(records.rows, sample.rows, side) for side in ("left", "right"))
    place = np.repeat(np.arange(len(first)), last - first)
    return first[place] + np.arange(len(place)) - np.searchsorted(place, place), place


def sampled(records: Records, sample: Sample) -> Records:
    """Take the sample's records, with its weights, strata and clusters."""
    which, place = positions(records, sample)
    design = {"weights": sample.weights, "strata": sample.strata, "clusters": sample.clusters}
    parts: dict[str, Any] = {
        name: None if values is None else values[place] for name, values in design.items()
    }
    return replace(records.take(which), **parts)
