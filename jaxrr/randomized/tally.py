"""Counts of each answer by group and arm, from numbers or from a table."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrr.designs import Design, Randomization
from jaxrr.errors import InputError, listed
from jaxrr.survey.weights import checked_frequencies, checked_weights, effective_size, row_number
from jaxrr.tables import Missing, as_frame, as_numbers, empty_rows, require_columns
from jaxrr.tables.labels import group_rows

MOST_ANSWERS = 1e10
MOST_COUNTS = 10**8
TOTAL = re.compile(r"(?i)\b(totals?|sum|all|overall)\b")


class Tally(NamedTuple):
    """The counts of each answer by group and arm, and the counts of respondents left out.

    `answered` and `missing` count each group's respondents who were used and left out, and
    `ungrouped` counts those who have no group.
    """

    counts: np.ndarray  # [group, arm, answer]; with weights they sum to the effective size
    randomization: Randomization
    groups: pd.DataFrame  # a row of labels for each group, with no columns if there is just one
    answered: np.ndarray
    missing: np.ndarray
    ungrouped: int = 0


def yes_and_no(yes: Any, n: Any) -> np.ndarray:
    """Check the counts `yes` and `n`, and return counts with a last axis of (no, yes)."""
    if isinstance(yes, pd.Series) and isinstance(n, pd.Series) and not yes.index.equals(n.index):
        if not (n.index.is_unique and set(yes.index) == set(n.index)):
            raise InputError("yes and n must have the same labels.")
        n = n.reindex(yes.index)
    yes, n = _whole("yes", yes), _whole("n", n)
    if n.ndim and yes.shape != n.shape:
        raise InputError(f"yes has the shape {yes.shape} and n has {n.shape}: they must match.")
    yes, n = np.broadcast_arrays(yes, n)
    if (over := yes > n).any():
        raise InputError(
            f"yes = {yes[over][0]:.0f} is more than n = {n[over][0]:.0f}."
            " n counts everyone who answered, yes or no."
        )
    return np.stack([n - yes, yes], -1)


def from_totals(yes: Any, n: Any, design: Design) -> Tally:
    """Tally the numbers who said yes and who answered. A Series gives its labels to the groups."""
    _check_yes_or_no(design)
    _check_arms_unlabelled(yes, design)
    return _from_array(yes_and_no(yes, n), design.randomization, getattr(yes, "index", None))


def from_counts(counts: Any, design: Design, missing: Missing) -> Tally:
    """Tally counts of each answer, which are labelled or else in the design's order."""
    if not isinstance(counts, Mapping | pd.Series | pd.DataFrame):
        return _from_array(_whole("counts", counts), design.randomization, None)
    _check_arms_unlabelled(counts, design)
    groups = counts.index if isinstance(counts, pd.DataFrame) else None
    values = list(counts.values()) if isinstance(counts, Mapping) else counts
    labelled = as_frame(
        pd.DataFrame({"counts": list(counts.keys())}, dtype=object), missing=missing
    )
    places, each = design.answers(labelled["counts"]), _whole("counts", values)
    answered = each @ (places[:, None] == np.arange(design.randomization.base.shape[1]))
    tally = _from_array(answered, design.randomization, groups)
    return tally._replace(missing=np.atleast_1d(each @ (places < 0)).astype(int))


def from_answers(
    frame: pd.DataFrame,
    answer: str,
    design: Design,
    by: Sequence[str],
    weights: str | None,
    frequencies: str | None,
    coding: Mapping[Any, Any] | None,
) -> Tally:
    """Tally a table with a row for each respondent, or for `frequencies` of them.

    Weights are scaled to sum to Kish's effective size in each group, and in each arm of a design
    with a nuisance parameter.
    """
    frame = require_columns(frame, [answer])
    answers = design.answers(frame[answer], coding)
    rows = _Rows(frame, design, by)
    people = checked_frequencies(frame, frequencies)
    valid = (answers >= 0) & (rows.sample >= 0) & (people > 0)
    if not valid.any():
        raise InputError(f"No row has an answer in column {answer!r} and the labels that it needs.")
    weight, sample = checked_weights(frame[valid], weights), rows.sample[valid]
    weight = weight / weight.max()
    samples, choices = rows.shape[0] * rows.shape[1], rows.shape[2]
    counts = np.bincount(
        sample * choices + answers[valid], weight * people[valid], samples * choices
    )
    # The arms of a two-group design are samples of their own. Other arms are parts of one sample,
    # and scaling each alone would undo the weighting between them.
    together = 1 if design.nuisance else rows.shape[1]
    counts = counts.reshape(samples // together, -1)
    totals = np.maximum(counts.sum(1), 1e-300)
    sizes = effective_size(weight, sample // together, len(counts), people[valid])
    counts *= (sizes / totals)[:, None]
    tally, empty = rows.tally(counts, valid, people), empty_rows(frame)
    if by:
        return tally._replace(ungrouped=tally.ungrouped + empty)
    return tally._replace(missing=tally.missing + empty)


def from_count_columns(
    frame: pd.DataFrame, yes: str, n: str, design: Design, by: Sequence[str]
) -> Tally:
    """Tally a table with columns of counts, adding the rows in the same group and arm."""
    frame = require_columns(frame, [yes, n])
    rows = _Rows(frame, design, by)
    _check_yes_or_no(design)
    _check_filled(frame[[yes, n]])
    each, valid = yes_and_no(frame[yes], frame[n]), rows.sample >= 0
    counts = np.zeros((rows.shape[0] * rows.shape[1], 2))
    np.add.at(counts, rows.sample[valid], each[valid])
    _check_no_totals(frame, valid & each.any(1) & (2 * each == counts[rows.sample]).all(1))
    return rows.tally(counts, valid, each.sum(1))


class _Rows:
    """Which group and arm each row of a table is in."""

    def __init__(self, frame: pd.DataFrame, design: Design, by: Sequence[str]) -> None:
        self.randomization, arm = design.arms(frame)
        self.group, self.labels = group_rows(frame, by)
        self.shape = len(self.labels), *self.randomization.base.shape[:2]
        if not len(frame):
            raise InputError("The table has no rows to count.")
        if not len(self.labels):
            raise InputError(f"No row has a group: each lacks a label in {listed(by)}.")
        if np.prod(self.shape, dtype=float) > MOST_COUNTS:
            raise InputError(
                f"Groups × arms × answers is past the limit of {MOST_COUNTS:,}. Use fewer groups."
            )
        placed = (self.group >= 0) & (arm >= 0)
        self.sample = np.where(placed, self.group.astype(int) * self.shape[1] + arm, -1)

    def tally(self, counts: np.ndarray, valid: np.ndarray, people: np.ndarray) -> Tally:
        answered, missing = (
            np.bincount(self.group + 1, people * kept, len(self.labels) + 1).astype(int)
            for kept in (valid, ~valid)
        )
        counts = _within_limit(counts.reshape(self.shape))
        return Tally(counts, self.randomization, self.labels, answered[1:], missing[1:], missing[0])


def _from_array(counts: np.ndarray, randomization: Randomization, index: Any) -> Tally:
    arms, choices = randomization.base.shape[:2]
    one_group = (choices,) if arms == 1 else (arms, choices)
    many = counts.shape[1:] == one_group and len(counts) > 0
    if not many and counts.shape != one_group:
        each_arm = f" in each of {arms} arms" if arms > 1 else ""
        raise InputError(
            f"The design needs counts of {choices} answers{each_arm}, for one group or a list of"
            f" groups, but the counts given have the shape {counts.shape}."
        )
    counts = _within_limit(counts.reshape(-1, arms, choices))
    groups = pd.DataFrame(index=range(1))
    if many:
        index = index if isinstance(index, pd.Index) else pd.RangeIndex(len(counts))
        if not index.is_unique:
            raise InputError(f"Group labels repeat: {listed(index[index.duplicated()].unique())}.")
        names = [name or f"group{level or ''}" for level, name in enumerate(index.names)]
        groups = index.set_names(names).to_frame(index=False)
    answered = counts.sum((1, 2)).astype(int)
    return Tally(counts, randomization, groups, answered, np.zeros_like(answered))


def _check_yes_or_no(design: Design) -> None:
    if design.truths != (0, 1):
        raise InputError(
            f"This design's answers are {listed(design.truths)}: give `counts` of each."
        )


def _check_filled(counts: pd.DataFrame) -> None:
    if len(blanks := np.argwhere(counts.isna())):
        row, column = blanks[0]
        raise InputError(
            f"The count in row {row_number(counts.index, row)} of column {counts.columns[column]!r}"
            " is blank or a `missing` code. Fill it in, or remove that row."
        )


def _check_no_totals(frame: pd.DataFrame, equals_the_rest: np.ndarray) -> None:
    """A row of totals, added to the rows that it sums, would count everyone twice."""
    suspects = frame[equals_the_rest]
    for at, row in enumerate(suspects.to_numpy(object)):
        if labels := [cell for cell in row if isinstance(cell, str) and TOTAL.search(cell)]:
            raise InputError(
                f"Row {row_number(suspects.index, at)} ({labels[0]!r}) is the total of the other"
                " rows, so adding it would count everyone twice. Remove that row."
            )


def _check_arms_unlabelled(counts: Any, design: Design) -> None:
    if isinstance(counts, pd.Series | pd.DataFrame) and len(design.randomization.base) > 1:
        raise InputError(
            "Give counts by arm as lists in the design's order, or as columns of a table that also"
            " has the arm: prevalence(table, yes='yes', n='n', ...)."
        )


def _within_limit(counts: np.ndarray) -> np.ndarray:
    if counts.sum((1, 2)).max() > MOST_ANSWERS:
        raise InputError(f"A group may have at most {MOST_ANSWERS:,.0f} answers.")
    return counts


def _whole(name: str, values: Any) -> np.ndarray:
    try:
        labelled = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
        numbers = as_numbers(values) if labelled else np.asarray(values, float)
    except (TypeError, ValueError, OverflowError):
        given = listed(np.ravel(np.array(values, object)))
        raise InputError(f"{name} must hold only plain numbers, not {given}.") from None
    with np.errstate(invalid="ignore"):
        bad = ~((numbers >= 0) & (numbers % 1 == 0))
    if bad.any():
        raise InputError(
            f"{name} must count people, in whole numbers from 0 up, not {listed(numbers[bad])}."
        )
    return numbers
