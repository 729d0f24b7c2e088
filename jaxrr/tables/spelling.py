"""When two spellings are the same label."""

import datetime
import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

INERT_MARK = r"^'([-=+@])"  # the apostrophe that keeps text from being a spreadsheet formula

_WHOLE = re.compile(r"([+-]?[0-9]{1,100})(\.0*)?")
_FRACTION = re.compile(r"[+-]?[0-9]*\.[0-9]+")
_DAY = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})[ t]00:00(:00)?")
_FULL_WIDTH = {0xFEE0 + code: code for code in range(ord("!"), ord("~") + 1)}
_TRUTH = {"true": 1, "false": 0}


class Labelled(str):
    """A value of a Stata, SPSS or SAS file: the text of its label, which carries its `code`.

    As a category it keeps that code when its table is filtered, renamed, merged or grouped.
    """

    code: Any

    def __new__(cls, label: str, code: Any = None) -> "Labelled":
        value = super().__new__(cls, label)
        value.code = code
        return value


def code_of(value: Any) -> Hashable:
    """The code of a labelled value, or what any other value spells, as a `value_key`."""
    return value_key(value.code if isinstance(value, Labelled) else value)


def with_code(value: Any) -> Any:
    """A labelled value as "Refused (-9)", which messages show and `missing` accepts."""
    return f"{value} ({value.code})" if isinstance(value, Labelled) else value


def tidy(text: str) -> str:
    """Text without stray spaces, in one Unicode normal form."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def plain(value: Any) -> Any:
    """A label as a Python or pandas scalar, with whole numbers as integers."""
    if isinstance(value, datetime.date | np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.float32 | Decimal):
        value = int(value) if value % 1 == 0 else float(str(value))
    if isinstance(value, np.generic):
        value = value.item()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def spelling_key(value: Any) -> Hashable:
    """Equal for "Yes" and "yes. ", and for "01" and 1. Codes "1.1" and "1.10" stay apart."""
    if isinstance(value, int | float):
        return value
    text = tidy(str(value)).casefold()
    text = text if text.isascii() else text.translate(_FULL_WIDTH)
    text = text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if day := _DAY.fullmatch(text):
        return day[1]
    return _TRUTH.get(text, text)


def value_key(value: Any) -> Hashable:
    """As `spelling_key`, and also equal for "1.10" and 1.1."""
    key = spelling_key(value)
    return float(key) if isinstance(key, str) and _FRACTION.fullmatch(key) else key


def sorting_key(value: Any) -> tuple[int, Any]:
    """Numbers numerically, then dates and intervals, then text whatever its letter case."""
    if isinstance(value, pd.Timestamp | pd.Period | pd.Interval):
        return 1, value
    key = value_key(value)
    return (2, key) if isinstance(key, str) else (0, key)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's place (-1 where missing) in a list of the column's distinct values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        places, values = column.array.codes, column.cat.categories
    else:
        places, values = pd.factorize(column)
    return places, [plain(value) for value in values.to_numpy()]


def is_blank(value: Any) -> bool:
    """Say whether a value is missing, or is text with nothing but white space."""
    return not value.strip() if isinstance(value, str) else bool(pd.isna(value))


def blank_rows(column: pd.Series) -> np.ndarray:
    """Where a column is missing, or holds text of nothing but spaces."""
    if column.dtype.kind != "O":
        return column.isna().to_numpy()
    places, values = distinct(column)
    return for_rows(map(is_blank, values), places, True, bool)


def for_rows(by_value: Any, places: np.ndarray, missing: Any, dtype: Any) -> np.ndarray:
    """Spread a result for each distinct value over the rows."""
    return np.array([*by_value, missing], dtype)[places]
