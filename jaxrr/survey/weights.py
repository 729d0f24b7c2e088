"""Checking survey weights, and what they leave of the sample size."""

import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.tables import as_numbers, require_columns


def checked_weights(
    frame: pd.DataFrame, column: str | None, *, allow_negative: bool = False
) -> np.ndarray:
    """Read and check a column of weights as float64, or return ones if `column` is None.

    Some weights may be zero, but not all.
    """
    if column is None:
        return np.ones(len(frame))
    if not isinstance(column, str):
        raise InputError(f"Give weights as the name of a column, not a {type(column).__name__}.")
    values = require_columns(frame, [column])[column]
    if values.dtype.kind in "mMc":
        raise InputError(f"The weights in column {column!r} are {values.dtype}, not numbers.")
    weights = as_numbers(values).copy()
    _refuse(values, values.isna().to_numpy(), "missing")
    _refuse(values, np.isnan(weights), "not a number")
    _refuse(values, np.isinf(weights), "infinite")
    if not allow_negative:
        _refuse(values, weights < 0, "negative")
    if len(weights) and not weights.any():
        raise InputError(
            f"Every weight in column {column!r} is zero, from row 1 on. Name another column."
        )
    return weights


def checked_frequencies(frame: pd.DataFrame, column: str | None) -> np.ndarray:
    """Read and check how many answers each row stands for, or return ones if `column` is None."""
    if column is None:
        return np.ones(len(frame))
    if not isinstance(column, str):
        raise InputError(f"Give frequencies as a column's name, not a {type(column).__name__}.")
    values = require_columns(frame, [column])[column]
    counts = as_numbers(values)
    if (bad := ~((counts >= 0) & (counts < 2**53) & (counts == counts.round()))).any():
        raise InputError(
            f"Row {row_number(values.index, bad.argmax())} of column {column!r} has "
            f"{values.iloc[bad.argmax()]}, but a frequency is a whole number of answers, 0 or "
            "more. Correct it or, if these are survey weights, give them as `weights`."
        )
    if len(counts) and not counts.any():
        raise InputError(f"Every frequency in column {column!r} is zero. Name another column.")
    return counts


def effective_size(
    weights: np.ndarray,
    groups: np.ndarray,
    n_groups: int = 0,
    frequencies: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Compute Kish's effective size, (sum of weights)² / (sum of squared weights), by group code.

    Each row counts as `frequencies` answers of its weight. Rows with a negative code are in no
    group, and a group with no weight has size 0.
    """
    bins, mass = np.maximum(np.asarray(groups, np.intp), -1) + 1, weights * frequencies
    totals, squares = (np.bincount(bins, one, n_groups + 1)[1:] for one in (mass, mass * weights))
    return np.divide(totals**2, squares, out=np.zeros(len(totals)), where=squares > 0)


def row_number(index: pd.Index, at: int | np.integer) -> int:
    """Return the number, counted from 1, by which a message names the row at this position.

    Rows keep the numbers that they had in the file after others are dropped.
    """
    return int(index[at] if index.dtype.kind in "iu" else at) + 1


def _refuse(values: pd.Series, bad: np.ndarray, fault: str) -> None:
    if not bad.any():
        return
    at, others = int(bad.argmax()), int(bad.sum()) - 1
    row = row_number(values.index, at)
    value = "" if fault == "missing" else f" ({values.iloc[at]})"
    raise InputError(
        f"The weight in row {row} of column {values.name!r} is {fault}{value}"
        + (f", as in {others:,} more rows" if others else "")
        + ". Correct the weights or drop those rows."
    )
