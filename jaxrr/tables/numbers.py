"""A column as numbers: weights, counts and covariates."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.labelled import value_labels
from jaxrr.tables.missing import is_high_code, odd_codes, says_no_answer
from jaxrr.tables.spelling import Labelled, code_of, distinct, for_rows, value_key, with_code


def as_numbers(column: pd.Series) -> np.ndarray:
    """The numbers that a column holds, spells or codes, as float64, and NaN for anything else.

    A labelled value that seems to stand for no answer, such as an income of 9999999, is an error.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        places, values = distinct(column)
        _refuse_no_answer(column, values, np.isin(range(len(values)), places))
        return for_rows(counted_as(values), places, np.nan, float)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    labels = value_labels(column)
    _refuse_no_answer(column, labels, [(numbers == one.code).any() for one in labels])
    return numbers


def counted_as(labels: Sequence[Any]) -> list[Any]:
    """The numbers that these labels spell, if they all spell one, and otherwise their codes."""
    keys = [code_of(one) if says_no_answer(one) else value_key(one) for one in labels]
    keys = list(map(code_of, labels)) if any(isinstance(key, str) for key in keys) else keys
    return [np.nan if isinstance(key, str) else key for key in keys]


def _refuse_no_answer(column: pd.Series, values: Sequence[Any], used: Any) -> None:
    odd = odd_codes(values)
    suspects = [
        one
        for one in compress(values, used)
        if isinstance(one, Labelled)
        # "99 or older" is an age.
        if says_no_answer(one)
        or ((is_high_code(one.code) or one.code in odd) and not any(map(str.isdigit, one)))
    ]
    if suspects:
        raise InputError(
            f"The number {column.name!r} has {listed(map(with_code, suspects))}, "
            f"which may stand for no answer. If so, declare missing={{{column.name!r}: "
            f"{[one.code for one in suspects]}}}; if not, recode it."
        )
