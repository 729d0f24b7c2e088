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
    """The distinct covariate patterns. While learning, `counts` says how many rows each has."""

    def __init__(self, patterns: pd.DataFrame, counts: np.ndarray | None, memory: list) -> None:
        self.patterns, self.memory = patterns, memory
        self._counts, self._used = counts, 0

    def remember(self, learn: Callable[[], Any]) -> Any:
        """What `learn` gave on the data of the fit. It must be fit for JSON."""
        if self._counts is not None:
            self.memory.append(learn())
        self._used += 1
        return self.memory[self._used - 1]

    def on_all_rows(self, values: Any) -> np.ndarray:
        assert self._counts is not None
        if self._counts.sum() > _MOST_ROWS:
            raise InputError(
                f"it takes up to {_MOST_ROWS:,} answers. Compute it as a column first."
            )
        return np.repeat(finite(values), self._counts)


def is_categorical(value: Any) -> bool:
    return isinstance(value, pd.Series) and value.dtype.kind not in "biuf"


def has_codes(value: Any) -> bool:
    """Whether it is a column of labelled values from Stata, SPSS or SAS."""
    categories = getattr(getattr(value, "dtype", None), "categories", ())
    return any(isinstance(one, Labelled) for one in categories)


def numbers(value: Any) -> np.ndarray:
    """In float64, so that arithmetic on small integer types cannot overflow."""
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
    values = numbers(value)
    if not np.isfinite(values).all():
        raise InputError(
            f"it comes to {listed(np.unique(values[~np.isfinite(values)]))} in some rows, as the "
            "log of 0 or a division by 0 does. Change the expression, or drop those rows."
        )
    return values


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    if np.ndim(value) or value not in range(least, most + 1):
        raise InputError(f"{name} must be a whole number from {least} to {most}.")
    return int(value)


def as_list(value: Any) -> list:
    """The constants of c(...), or a single one."""
    if isinstance(value, list):
        return value
    if np.ndim(value):
        raise InputError("a column stands where constants should, as in c(1, 2).")
    return [value if isinstance(value, str) else float(value)]
