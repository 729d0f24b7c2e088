"""Columns that are probably not what the analyst takes them for."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.formulas.tokens import quoted
from jaxrr.tables import as_numbers

MOST_LEVELS = 1_000
_FEW_VALUES = 12
_WRITTEN_NUMBER = re.compile(r"\s*[-+−]?[$€£]?\s*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?[%$€£]?\s*")
_MISSING_CODES = (-9999, -999, -99, -98, -88, -77, -9, -8)


def refuse_many_levels(column: pd.Series) -> None:
    """Refuse a column that names respondents rather than groups of them.

    Args:
        column: A column that is to enter as categories.
    """
    if column.nunique() > MOST_LEVELS:
        raise identifier_error(column, f"more than {MOST_LEVELS:,} levels")


def identifier_error(column: pd.Series, found: str) -> InputError:
    """Return the error for a column that looks like an identifier.

    Args:
        column: The column.
        found: What gives it away, such as "another level in every row".
    """
    name = column.name or "group"
    return InputError(
        f"{name!r} has {found} ({listed(column.unique()[:3])}, ...), like an identifier. Leave it "
        f"out, merge its levels, or enter it as (1 | {quoted(name)})."
    )


def refuse_numbers_as_text(column: pd.Series) -> None:
    """Refuse to take text for categories if it is all numbers, or many and a few words.

    Args:
        column: A column of text.
    """
    labels = pd.Series(column.unique()[: 10 * MOST_LEVELS], dtype=object)
    numeric = np.array([bool(_WRITTEN_NUMBER.fullmatch(str(one))) for one in labels])
    as_factor = f"factor({quoted(column.name)})"
    if numeric.all():
        raise InputError(
            f"column {column.name!r} holds numbers as text ({listed(labels)}). For one slope, "
            f"write as.numeric({quoted(column.name)}); for categories, write {as_factor}."
        )
    if numeric.sum() > max(_FEW_VALUES, 4 * int((~numeric).sum())):
        raise InputError(
            f"column {column.name!r} holds numbers as text, because of {listed(labels[~numeric])}. "
            f"Declare those missing or recode them; for categories, write {as_factor}."
        )


def notes_on_numbers(name: str, values: np.ndarray, smoothed: bool) -> list[str]:
    """Return notes on whatever suggests that a column's numbers are codes.

    Args:
        name: The name of a column that enters as it is.
        values: Its value in each pattern.
        smoothed: Whether it has a smooth, and so more than one slope.
    """
    notes = []
    if not smoothed and len(pd.unique(values[:1000])) <= _FEW_VALUES:
        found = np.unique(values)
        if 2 < len(found) <= _FEW_VALUES and np.all(found == found.round()):
            notes.append(
                f"{name!r} takes only {len(found)} whole values ({found[0]:.0f} to "
                f"{found[-1]:.0f}) and enters as one slope. If they are codes for categories, "
                f"write factor({quoted(name)})."
            )
    return notes + notes_on_missing_codes(name, values)


def notes_on_missing_codes(name: str, values: np.ndarray) -> list[str]:
    """Return a note if the only negative values are like -99.

    Args:
        name: The name of a column that enters as it is.
        values: Its value in each pattern.
    """
    if values.min() not in _MISSING_CODES:
        return []
    negative = np.unique(values[values < 0])
    if not np.isin(negative, _MISSING_CODES).all():
        return []
    return [
        f"{name!r} has {listed(negative.astype(int))}, used here as a number. If it stands for no "
        "answer, declare it missing."
    ]


def rounded_ranges(table: pd.DataFrame, names: Iterable[str]) -> dict[str, list[float]]:
    """Return the `rounded_range` of each named column that holds numbers.

    Args:
        table: The patterns of the fit.
        names: The columns to look at.
    """
    ranges = {}
    for name in dict.fromkeys(names):
        if np.isfinite(values := as_numbers(table[name])).all():
            ranges[name] = rounded_range(values)
    return ranges


def rounded_range(values: np.ndarray) -> list[float]:
    """Return the least and the greatest value, rounded outwards by up to 1% of the range.

    They are rounded because they are saved with the fit, and the very highest income is one
    respondent's.

    Args:
        values: Finite numbers.
    """
    low, high = values.min(), values.max()
    step = 10 ** (np.floor(np.log10(high - low or abs(high) or 1)) - 2)
    ends = np.floor(low / step + 1e-6) * step, np.ceil(high / step - 1e-6) * step
    return [float(f"{end:.15g}") for end in ends]
