"""Checking survey weights, and what they leave of the sample size."""

from typing import overload

import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.tables import require_columns


def checked_weights(
    frame: pd.DataFrame, column: str | None, *, allow_negative: bool = False
) -> np.ndarray:
    """A column of weights as float64, or ones for None. Single weights may be zero."""
    if column is None:
        return np.ones(len(frame))
    if not isinstance(column, str):
        raise InputError(f"Give weights as the name of a column, not a {type(column).__name__}.")
    values = require_columns(frame, [column])[column]
    if values.dtype.kind in "mMc":
        raise InputError(f"The weights in column {column!r} are {values.dtype}, not numbers.")
    weights = pd.to_numeric(values, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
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


@overload
def effective_size(weights: np.ndarray, groups: None = None) -> float: ...
@overload
def effective_size(weights: np.ndarray, groups: np.ndarray, n_groups: int = 0) -> np.ndarray: ...
def effective_size(
    weights: np.ndarray, groups: np.ndarray | None = None, n_groups: int = 0
) -> float | np.ndarray:
    """Kish's (sum of weights)² / (sum of squared weights): in all, or for each group code.

    Rows with a negative code are in no group, and a group with no weight has size 0.
    """
    weights = np.asarray(weights, float)
    if groups is None:
        squares = weights @ weights
        return float(weights.sum() ** 2 / squares) if squares else 0.0
    bins = np.maximum(np.asarray(groups, np.intp), -1) + 1
    totals, squares = (np.bincount(bins, one, n_groups + 1)[1:] for one in (weights, weights**2))
    return np.divide(totals**2, squares, out=np.zeros(len(totals)), where=squares > 0)


def row_number(index: pd.Index, at: int | np.integer) -> int:
    """Counted from 1. Rows keep the numbers that they had in the file after others are dropped."""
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
