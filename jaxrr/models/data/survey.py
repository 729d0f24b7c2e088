"""Reading a survey table into records."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.formulas import Covariates, Formula, parse
from jaxrr.models.data.adjacency import read_adjacency
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.families import Family, Response
from jaxrr.models.data.groups import Grouping, factor_name
from jaxrr.models.data.randomization import bind_design, decoded, true_categories
from jaxrr.models.data.records import Records, combinations, previous_answers, previous_records
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.table_terms import basis_labels, with_bases
from jaxrr.survey.replicates import ReplicateColumns, relative_deviations
from jaxrr.survey.responses import response_levels
from jaxrr.survey.weights import checked_frequencies, checked_weights, row_number
from jaxrr.tables import as_frame, as_numbers, empty_rows
from jaxrr.tables.labels import Levels, Waves, identifier_codes
from jaxrr.tables.missing import missing_but_for
from jaxrr.tables.spelling import blank_rows

MOST_CATEGORIES = 30
MOST_WAVES = 500


class Survey(NamedTuple):
    """A table as a model reads it: its records, and the encoding that made them."""

    encoding: Encoding
    records: Records
    values: np.ndarray  # [covariate pattern, column]
    frame: pd.DataFrame  # the rows that were kept
    dropped: dict[str, int]  # rows left out, by the first column that they lack

    def expanded(self) -> "Survey":
        """Repeat each row for each of the answers that its frequency stands for."""
        records = self.records.take(
            np.arange(len(self.records)).repeat(self.records.trials.astype(int))
        )
        single = replace(records, rows=np.arange(len(records)), trials=np.ones(len(records)))
        return self._replace(records=single, frame=self.frame.take(records.rows))


def column_roles(roles: Roles) -> dict[str, Any]:
    """List the columns that are read as `labels` and those that are read as `numbers`."""
    formula = parse(roles.formula)
    labels = [roles.area, roles.time, roles.unit, roles.strata, roles.cluster]
    labels += [
        *formula.used_as("label"),
        *(name for group in _group_columns(formula, roles) for name in group),
    ]
    numbers = [roles.weights, roles.frequencies, roles.trials, *formula.used_as("number")]
    numbers += roles.replicate_weights or ()
    (numbers if roles.numeric or roles.trials is not None else labels).append(formula.response)
    return {"labels": labels, "numbers": numbers}


def read_survey(data: Any, roles: Roles, truths: bool = False) -> Survey:
    """Read a table into records, dropping and counting the rows that lack a needed value.

    Args:
        data: a table, or the path of a file.
        roles: what its columns are.
        truths: whether the answers have yet to pass through the design, as a study's have.
    """
    formula = parse(roles.formula)
    named = [formula.response, roles.trials, *formula.variables, roles.area, roles.time]
    named += [name for group in formula.groups for name in group]
    named += [name for term in roles.terms for name in term.columns]
    named += () if roles.design is None else roles.design.columns
    needed = [name for name in dict.fromkeys(named) if name is not None]
    design = roles.weights, roles.frequencies, roles.unit, roles.strata, roles.cluster
    columns = dict.fromkeys([*needed, *filter(None, design), *(roles.replicate_weights or ())])
    missing = missing_but_for(roles.frequencies, roles.missing, columns)
    table = as_frame(data, columns=columns, missing=missing, **column_roles(roles))
    table = table.reset_index(drop=True)
    if roles.frequencies is not None:
        table = table[checked_frequencies(table, roles.frequencies) > 0]
    if roles.design is not None and roles.trials is None and not truths:
        table[formula.response] = decoded(table[formula.response], roles.design, roles)
    frame, dropped = _complete_rows(table, needed)

    frequencies = None if roles.frequencies is None else as_numbers(frame[roles.frequencies])
    covariates, pattern, values = Covariates.learn_and_encode(formula, frame, frequencies)
    with_basis = [term for term in roles.terms if term.has_basis]
    bases = {term.name: basis_labels(term, frame) for term in with_basis}
    pattern, values = with_bases(with_basis, frame, pattern, values)
    groups, edges = _groups(frame, formula, roles)
    waves = None if roles.time is None else Waves.of(frame[roles.time])
    index = {name: grouping.codes(frame) for name, grouping in groups.items()}
    index |= {"covariates": pattern, "wave": np.zeros(len(frame), np.int32)}
    if waves is not None:
        _check_size(roles.time, len(waves), MOST_WAVES, "waves", "Round it to weeks or months.")
        index["wave"] = waves.codes(frame[roles.time])
    family, categories = _response(frame[formula.response], roles, truths)
    if formula.offsets and family.response is Response.NOMINAL:
        raise InputError(
            f"{listed(formula.offsets)} has no meaning for a nominal answer, where it would favour "
            "whichever category each step takes first. Enter it as a covariate, or for two "
            "categories use family='binary'."
        )
    encoding = Encoding(family, covariates, categories, roles.time, waves, groups, edges)
    encoding = replace(encoding, terms=tuple(roles.terms), bases=bases)
    if roles.design is not None:
        randomization, index["arm"] = bind_design(roles.design, frame)
        text, nuisance = str(roles.design), roles.design.nuisance
        encoding = replace(encoding, randomization=randomization, design=text, nuisance=nuisance)

    units = None if roles.unit is None else _units(table[roles.unit])
    if units is not None:
        previous = _previous(table, units, encoding, roles)[frame.index]
        # A previous randomized answer is not the previous truth, and so is no covariate.
        index |= {"previous": previous} if previous.any() and roles.design is None else {}
        units = units[frame.index]
    strata, clusters = (_design_codes(frame, name) for name in (roles.strata, roles.cluster))
    if strata is not None and clusters is not None:
        clusters = combinations([strata, clusters])[0]
    rows, answers, trials = _answers(frame, encoding, roles)
    ones, weights = np.ones(len(frame), np.float32), checked_weights(frame, roles.weights)
    whole = Records(np.arange(len(frame)), ones, weights, ones, index, units, clusters, strata)
    replicates = _replicates(table, frame.index, roles)
    whole = replace(whole, replicates=replicates, single_cluster=roles.single_cluster)
    trials = trials if frequencies is None else frequencies
    records = replace(whole if rows is None else whole.take(rows), answers=answers, trials=trials)
    return Survey(encoding, records, values, frame, dropped)


def _complete_rows(table: pd.DataFrame, names: list[str]) -> tuple[pd.DataFrame, dict[str, int]]:
    kept, dropped = np.ones(len(table), bool), {names[0]: n} if (n := empty_rows(table)) else {}
    for name in names:
        lacking = kept & blank_rows(table[name])
        if lacking.any():
            dropped[name], kept = dropped.get(name, 0) + int(lacking.sum()), kept & ~lacking
    if not kept.any():
        cause = f"each lacks one of {listed(dropped)}" if dropped else "the table is empty"
        raise InputError(f"No row can be used: {cause}.")
    return table if kept.all() else table[kept], dropped


def _group_columns(formula: Formula, roles: Roles) -> list[tuple[str, ...]]:
    own = [tuple(term.columns) for term in roles.terms if not term.has_basis]
    return [*formula.groups, *own]


def _groups(
    frame: pd.DataFrame, formula: Formula, roles: Roles
) -> tuple[dict[str, Grouping], np.ndarray | None]:
    groups, edges = {}, None
    if roles.adjacency is not None:
        areas, edges = read_adjacency(roles.adjacency, frame[roles.area])
        groups["area"] = Grouping.stated(str(roles.area), areas)
    elif roles.area is not None:
        groups["area"] = Grouping.learn(frame, [roles.area])
    for columns in _group_columns(formula, roles):
        if (factor := factor_name(columns, roles.area)) not in groups:
            groups[factor] = Grouping.learn(frame, columns)
    return groups, edges


def _response(column: pd.Series, roles: Roles, truths: bool) -> tuple[Family, Levels]:
    """The family, and the response's categories."""
    if roles.numeric:
        return roles.family_for(0), Levels(())
    designed = None if roles.design is None else true_categories(roles.design, roles)
    stated = roles.order if designed is None else designed.values
    family = roles.family_for(column.nunique() if stated is None else len(stated))
    if family.response is Response.SUCCESSES:
        return family, Levels(("failure", "success"))
    binary = family.response is Response.BINARY
    if designed is None or (truths and binary and designed.values == (0, 1)):
        categories = response_levels(column, family.response.value, roles.order)
    else:
        categories = designed
    _check_size(column.name, len(categories), MOST_CATEGORIES, "categories", "Merge some.")
    return family, categories


def _numbers(column: pd.Series) -> np.ndarray:
    numbers = as_numbers(column)
    if not (finite := np.isfinite(numbers)).all():
        raise InputError(
            f"Row {row_number(column.index, finite.argmin())} has {column.name} "
            f"{listed(column[~finite].head(1))}, but this family's answers are finite numbers. "
            "Correct it, or declare it missing."
        )
    if numbers.min() == numbers.max():
        raise InputError(f"{column.name!r} is {numbers[0]:g} in every row. A response must vary.")
    return numbers


def _check_size(column: object, size: int, most: int, what: str, fix: str) -> None:
    if size > most:
        raise InputError(f"Column {column!r} has {size:,} {what}, and the limit is {most}. {fix}")


def _answers(
    frame: pd.DataFrame, encoding: Encoding, roles: Roles
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Each record's row (None if they are the same), answer and number of trials."""
    if roles.trials is None:
        read = _numbers if encoding.family.numeric else encoding.categories.codes
        answers = read(frame[encoding.response])
        return None, answers, np.ones(len(frame), np.float32)
    successes, trials = (as_numbers(frame[name]) for name in (encoding.response, roles.trials))
    counts = np.stack([trials - successes, successes], axis=1)
    with np.errstate(invalid="ignore"):
        valid = ((counts >= 0) & (counts % 1 == 0)).all(axis=1)
    if not valid.all():
        at = valid.argmin()
        raise InputError(
            f"Row {row_number(frame.index, at)} has {frame[encoding.response].iloc[at]} successes "
            f"in {frame[roles.trials].iloc[at]} trials. {encoding.response!r} must be a whole "
            f"number from 0 to {roles.trials!r}."
        )
    if roles.design is None and not counts.any(axis=0).all():
        raise InputError(f"{encoding.response!r} has a single category: no success or no failure.")
    rows, answers = np.nonzero(counts)
    return rows, answers.astype(np.int32), counts[rows, answers]


def _units(column: pd.Series) -> np.ndarray:
    """A row with no identifier is a unit of its own."""
    units = identifier_codes(column)
    return np.where(units < 0, units.max() + np.cumsum(units < 0), units)


def _previous(
    table: pd.DataFrame, units: np.ndarray, encoding: Encoding, roles: Roles
) -> np.ndarray:
    """Each row's last valid answer, which may be in a row that lacks a covariate."""
    valid = ~blank_rows(table[encoding.response])
    waves = np.zeros(len(table), np.int32)
    if encoding.waves is not None:
        waves = encoding.waves.codes(table[roles.time], unseen="mark")
    rows = np.flatnonzero(valid & (waves >= 0))
    before = previous_records(units[rows], waves[rows])
    if (twice := (before >= 0) & (waves[rows][before] == waves[rows])).any():
        row = table.iloc[[rows[twice.argmax()]]]
        when = (
            f"in {roles.time} {row[roles.time].item()}" if roles.time else "and there is no `time`"
        )
        raise InputError(
            f"{roles.unit} {listed(row[roles.unit])} answers twice {when}. Keep one row for each "
            "unit and wave, or give a column that joins several people as `cluster`."
        )
    previous = np.zeros(len(table), np.int32)
    if roles.trials is None and not encoding.family.numeric:
        answers = encoding.categories.codes(table[encoding.response].iloc[rows], unseen="mark")
        previous[rows] = np.maximum(previous_answers(answers, before), 0)
    return previous


def _replicates(table: pd.DataFrame, kept: pd.Index, roles: Roles) -> np.ndarray | None:
    """Dropped rows stay in while the scales are found, since a jackknife's depend on them."""
    if (replication := roles.replication) is None:
        return None
    weighted = table[list(dict.fromkeys([roles.weights, *replication.names]))]
    weighted = weighted[weighted.notna().all(axis=1) | weighted.index.isin(kept)]
    weights = checked_weights(weighted, roles.weights)
    columns = ReplicateColumns(weighted, replication.names, weights)
    return relative_deviations(columns, replication.scales)[weighted.index.get_indexer(kept)]


def _design_codes(frame: pd.DataFrame, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    codes = identifier_codes(frame[name])
    if (codes < 0).any():
        row = row_number(frame.index, codes.argmin())
        raise InputError(f"Column {name!r} is missing in row {row}. Fill it, or drop such rows.")
    return codes
