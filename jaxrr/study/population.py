"""The population of a study, its domains, and their true shares or means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sparse

from jaxrr.errors import InputError, listed
from jaxrr.models.data.records import Records, combinations, domain_sums
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.survey import Survey, column_roles, read_survey
from jaxrr.models.estimates.domains import RESULT_COLUMNS
from jaxrr.study.randomization import check_device, randomize_answers
from jaxrr.survey.sampling import Sample
from jaxrr.tables import as_frame, require_columns
from jaxrr.tables.labels import group_rows

MAIN = "main"
MEASURES = ("mse", "coverage", "interval_score")
OWN_COLUMNS = ("estimator", "population", "truth", "bias", *MEASURES, "replicates")


class Level(NamedTuple):
    """One way of cutting the population into domains."""

    keys: pd.DataFrame
    of_finest: np.ndarray  # the domain that holds each of the finest ones
    place: slice  # where its domains stand among those of all levels


@dataclass(frozen=True, eq=False)
class Population:
    """The table that samples are drawn from, with its domains and their true values."""

    table: pd.DataFrame
    roles: Roles
    survey: Survey
    finest: np.ndarray  # each record's domain, when cut by the columns of all levels at once
    levels: dict[str, Level]
    average: sparse.csr_array  # [domain of any level, finest domain] shares of the population
    counts: np.ndarray  # [domain]
    truth: np.ndarray  # [domain, category], with one column for a mean

    @classmethod
    def of(cls, table: Any, roles: Roles, cuts: Mapping[str, Sequence[str]]) -> Self:
        """Read a table, and find the truth in each set of domains that `cuts` names by columns."""
        columns = list(dict.fromkeys(name for names in cuts.values() for name in names))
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
        records, categories = survey.records, len(survey.encoding.categories)
        finest, finest_keys = group_rows(table, columns)
        if (finest < 0).any():
            raise InputError(
                f"Some of the population lack a label in {listed(columns)}. Drop them."
            )
        finest = finest[records.rows]
        levels, start = {}, 0
        for name, names in cuts.items():
            codes, keys = group_rows(finest_keys, list(names))
            levels[name] = Level(keys, codes, slice(start, start + len(keys)))
            start += len(keys)
        answers = domain_sums(records, records.trials, finest, len(finest_keys), categories)
        rows = np.concatenate([one.of_finest + one.place.start for one in levels.values()])
        parts = np.tile(np.arange(len(answers)), len(levels))
        sizes = np.bincount(finest, records.trials, len(finest_keys))
        counts = np.bincount(rows, sizes[parts])
        average = sparse.csr_array((sizes[parts] / counts[rows], (rows, parts)))
        truth = average @ (answers / sizes[:, None])
        return cls(table, roles, survey, finest, levels, average, counts, truth)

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
        domain_columns = [name for level in self.levels.values() for name in level.keys]
        names = dict.fromkeys([*encoding.columns, *filter(None, [encoding.time]), *domain_columns])
        index = [codes for name, codes in records.index.items() if name != "previous"]
        cell, example = combinations([self.finest, *index])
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
