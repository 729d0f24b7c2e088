"""Writing a table."""

import csv
import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from jaxrr.errors import InputError
from jaxrr.files import replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_MIXED = ("mixed", "mixed-integer")
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+\.?[0-9]*")


def check_table_suffix(path: str | os.PathLike[str]) -> None:
    """Refuse a name that `write_table` would refuse, before any work is done."""
    if Path(path).suffix.lower() not in (*_SEPARATORS, ".parquet"):
        raise InputError(f"Cannot write {path}: its name should end in .csv, .tsv or .parquet.")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV or Parquet, whole or not at all. A named index is written as columns."""
    check_table_suffix(path)
    path = Path(path)
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    with replacing(path) as partial:
        if separator := _SEPARATORS.get(path.suffix.lower()):
            # Quoted, so that a spreadsheet that splits at semicolons starts no cell inside a text.
            _inert_table(frame).to_csv(
                partial, sep=separator, index=False, quoting=csv.QUOTE_NONNUMERIC
            )
        else:
            _storable(frame).to_parquet(partial, index=False)


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """Parquet holds no column of numbers and text together, and no categorical of intervals."""
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            if column.cat.categories.inferred_type in (*_MIXED, "interval", "period"):
                frame[name] = column.cat.rename_categories(str)
        elif pd.api.types.infer_dtype(column) in _MIXED:
            frame[name] = column.astype("str")
    return frame


def _inert_table(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.rename(columns=_inert)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            labels = frame.iloc[:, place].astype("category")
            frame.isetitem(place, labels.map(_inert, na_action="ignore"))
    return frame


def _inert(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value
