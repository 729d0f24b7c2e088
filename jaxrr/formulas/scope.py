"""What the functions of a formula work on, and what they remember from the fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables import as_numbers
from jaxrr.tables.spelling import Labelled

_MOST_ROWS = 10**8


class Scope:
    """The patterns that a formula's functions work on, and what they remember from the fit.

    Args:
        patterns: The distinct rows of the covariates.
        counts: The number of rows that each pattern has while learning, and None afterwards.
        memory: What the functions learnt. It is filled while learning, and read afterwards.
    """

    def __init__(self, patterns: pd.DataFrame, counts: np.ndarray | None, memory: list) -> None:
        self.patterns, self.memory = patterns, memory
        self._counts, self._used = counts, 0

    def remember(self, learn: Callable[[], Any]) -> Any:
        """Return what `learn` gave on the data of the fit.

        Args:
            learn: A function that is called only while learning. Its result must be fit for JSON.
        """
        if self._counts is not None:
            self.memory.append(learn())
        self._used += 1
        return self.memory[self._used - 1]

    def on_all_rows(self, values: Any) -> np.ndarray:
        """Repeat each pattern's value for each of its rows, which is possible only while learning.

        Args:
            values: A number for each pattern.
        """
        assert self._counts is not None
        if self._counts.sum() > _MOST_ROWS:
            raise InputError(
                f"it takes up to {_MOST_ROWS:,} answers. Compute it as a column first."
            )
        return np.repeat(finite(values), self._counts)


def is_categorical(value: Any) -> bool:
    """Say whether a value is a column of anything but numbers or truth values.

    Args:
        value: A column, or what an expression gave.
    """
    return isinstance(value, pd.Series) and value.dtype.kind not in "biuf"


def has_codes(value: Any) -> bool:
    """Say whether a value is a column of labelled values from Stata, SPSS or SAS.

    Args:
        value: A column, or what an expression gave.
    """
    categories = getattr(getattr(value, "dtype", None), "categories", ())
    return any(isinstance(one, Labelled) for one in categories)


def numbers(value: Any) -> np.ndarray:
    """Convert a value to float64, so that arithmetic on small integer types cannot overflow.

    Args:
        value: A column, or what an expression gave.
    """
    if is_categorical(value) and not has_codes(value):
        found = pd.Series(value.head(1000).unique(), dtype=object)
        words = found[pd.to_numeric(found, errors="coerce").isna()]
        raise InputError(
            f"column {value.name!r} must hold numbers, but has the labels "
            f"{listed(words if len(words) else found)}. Convert it to numbers."
        )
    if isinstance(value, str | list):
        raise InputError(f"{value!r} stands where a number or a column should.")
    return as_numbers(value) if isinstance(value, pd.Series) else np.asarray(value, float)


def finite(value: Any) -> np.ndarray:
    """Convert a value to float64, and refuse it unless it is finite throughout.

    Args:
        value: A column, or what an expression gave.
    """
    values = numbers(value)
    if not np.isfinite(values).all():
        raise InputError(
            f"it comes to {listed(np.unique(values[~np.isfinite(values)]))} in some rows, as the "
            "log of 0 or a division by 0 does. Change the expression, or drop those rows."
        )
    return values


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    """Return a setting as an integer, and refuse one that is not whole or out of bounds.

    Args:
        value: What the formula gave.
        name: The setting's name, for the message.
        least: The lowest value allowed.
        most: The highest value allowed.
    """
    if np.ndim(value) or value not in range(least, most + 1):
        raise InputError(f"{name} must be a whole number from {least} to {most}.")
    return int(value)


def as_list(value: Any) -> list:
    """Return the constants of c(...), or a single constant, as a list.

    Args:
        value: What an expression gave. A column is refused.
    """
    if isinstance(value, list):
        return value
    if np.ndim(value):
        raise InputError("a column stands where constants should, as in c(1, 2).")
    return [value if isinstance(value, str) else float(value)]
