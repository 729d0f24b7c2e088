"""Whether a table of cells, or of new rows, speaks of the same things as the survey."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.formulas.codebooks import recoded
from jaxrr.models.data.encoding import Encoding
from jaxrr.tables import as_numbers
from jaxrr.tables.labels import UNSEEN, Levels

Extrapolate = bool | str | Sequence[str]


def freed_columns(encoding: Encoding, extrapolate: Extrapolate) -> list[str]:
    """List the columns in which the user allows what the survey never showed."""
    if isinstance(extrapolate, bool):
        return list(encoding.covariates.ranges) if extrapolate else []
    names = [extrapolate] if isinstance(extrapolate, str) else list(extrapolate)
    if strangers := [name for name in names if name not in encoding.columns]:
        raise InputError(
            f"`extrapolate` has {listed(strangers)}, but must name columns of the model: "
            f"{listed(encoding.columns, 20)}."
        )
    return names


def check_agreement(
    encoding: Encoding, frame: pd.DataFrame, what: str, free: Collection[str | None]
) -> None:
    """Refuse a label that is only spelled otherwise, and a number that is on another scale.

    Args:
        encoding: what the fit learnt from the survey.
        frame: a table that has the model's columns.
        what: its name, for messages.
        free: columns that may hold new labels or far values.
    """
    for grouping in encoding.groups.values():
        for name, known in grouping.levels.items():
            if name == encoding.area and encoding.edges is not None:
                _refuse_unlisted_areas(known, frame[name], what)
            elif name not in free and name != encoding.time:
                _refuse_respelled(known, frame[name], what)
    frame = recoded(frame, encoding.covariates.codebooks)
    for name, (low, high) in encoding.covariates.ranges.items():
        if name not in free and name != encoding.time:
            _refuse_far_values(low, high, frame[name], what)


def _refuse_unlisted_areas(known: Levels, column: pd.Series, what: str) -> None:
    if (new := known.codes(column, unseen="mark") == UNSEEN).any():
        raise InputError(
            f"{column.name} {listed(column[new].unique())} in {what} is not in the fit's adjacency "
            f"({listed(known.values)}). Use the same labels, or list it in the adjacency and fit "
            "again."
        )


def _refuse_respelled(known: Levels, column: pd.Series, what: str) -> None:
    """A new label beside the lack of a known one is how a change of spelling looks."""
    codes, name = known.codes(column, unseen="mark"), column.name
    absent = np.delete(known.labels, np.unique(codes[codes >= 0]))
    if (new := codes == UNSEEN).any() and len(absent):
        raise InputError(
            f"{name} {listed(column[new].unique())} in {what} is not in the survey, while the "
            f"survey's {listed(absent)} is not in {what}. If these are the same, spell them alike. "
            f"If not, give extrapolate={name!r} or --extrapolate {name}."
        )


def _refuse_far_values(low: float, high: float, column: pd.Series, what: str) -> None:
    values, width, name = as_numbers(column), high - low, column.name
    if (far := np.isfinite(values) & ((values < low - width) | (values > high + width))).any():
        raise InputError(
            f"{name} is {values[far][0]:g} in {what}, far outside the survey's range of about "
            f"{low:g} to {high:g}. Give it in the same units, or to predict so far out, give "
            f"extrapolate={name!r} or --extrapolate {name}."
        )
