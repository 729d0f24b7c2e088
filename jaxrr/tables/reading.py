"""Any table or file becomes a pandas frame."""

import csv
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyreadstat import PyreadstatError, ReadstatError
from python_calamine import CalamineError

from jaxrr.errors import InputError
from jaxrr.tables.cells import to_series
from jaxrr.tables.labelled import READERS, read_labelled, value_labels
from jaxrr.tables.missing import Missing, without_codes
from jaxrr.tables.request import Request, TableFile, Wanted
from jaxrr.tables.sheets import read_delimited, read_spreadsheet

_UNREADABLE = (OSError, pa.ArrowInvalid, csv.Error, CalamineError, PyreadstatError, ReadstatError)


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    missing: Missing = (),
    sheet: str | None = None,
    header: int | Sequence[int] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel, Stata, SPSS or SAS file as a pandas frame.

    Args:
        path: the file, whose suffix gives its format.
        columns: the only columns to keep. They take the spelling that they have here.
        missing: codes or labels that mean no answer, for all columns or in a mapping by column.
        sheet: the sheet of a workbook. By default it is the largest that is visible.
        header: the number of the row of names, from 1; or a list of that and any rows under it
            that are not data; or [] if there is none. By default it is found.
        decimal: "." or ",", for numbers that could be read in two ways.
        encoding: of the text. By default it is the one that the file states, or else UTF-8.
    """
    file = TableFile(Path(path), sheet, decimal, encoding, header)
    return as_frame(file, columns=columns, missing=missing)


def as_frame(
    table: Any,
    *,
    columns: Iterable[str] | None = None,
    missing: Missing = (),
    labels: Collection[str | None] = (),
    numbers: Collection[str | None] = (),
    what: str = "the data",
) -> pd.DataFrame:
    """A pandas, polars or Arrow table, or a path, as a new frame.

    `columns` and `missing` are as for `read_table`. `labels` and `numbers` name the columns that
    will be used as such, which decides whether the text 1.10 is a code or 1.1. `what` names the
    table in messages.
    """
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    request = Request(names, missing, labels, numbers, what)
    if isinstance(table, str | os.PathLike):
        file = table if isinstance(table, TableFile) else TableFile(Path(table))
        path = Path(file.path).expanduser()
        return _read_file(replace(file, path=path), request._replace(what=str(path)))
    if not isinstance(table, pd.DataFrame):
        return _from_other_library(table, request)
    if levels := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(levels)
    wanted = request.resolve(list(table.columns))
    return _finished(table.iloc[:, [one.place for one in wanted]], wanted)


def _finished(frame: pd.DataFrame, wanted: list[Wanted]) -> pd.DataFrame:
    frame = frame.set_axis([one.name for one in wanted], axis="columns")
    for name, _, _, keys in wanted:
        if keys:
            frame[name] = without_codes(frame[name], keys, value_labels(frame[name]))
    return frame


def _from_other_library(table: Any, request: Request) -> pd.DataFrame:
    import narwhals as nw

    try:
        other = nw.from_native(pa.table(table) if isinstance(table, pa.RecordBatch) else table)
    except TypeError:
        raise InputError(
            f"Expected a pandas, polars or Arrow table or a path for {request.what}, "
            f"not a {type(table).__name__}."
        ) from None
    schema = other.collect_schema()
    wanted = request.resolve(schema.names())
    names = [schema.names()[one.place] for one in wanted]
    other = other.lazy().select(list(dict.fromkeys(names)))
    if other.implementation.is_polars():
        # The order of a polars Categorical is an accident of the rows; an Enum's is meant.
        unordered = [name for name in set(names) if schema[name] == nw.Categorical]
        other = other.with_columns(nw.col(name).cast(nw.String) for name in unordered)
    return _finished(other.collect().to_pandas()[names].copy(), wanted)


def _read_parquet(file: TableFile, request: Request) -> pd.DataFrame:
    import pyarrow.parquet

    dataset = pyarrow.parquet.ParquetDataset(file.path)
    header = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    wanted = request.resolve(header)
    # One column at a time, so that Arrow's copy of the table never stands whole beside pandas'.
    columns = {one.name: to_series(dataset.read([header[one.place]])[0]) for one in wanted}
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = (dataset.schema.pandas_metadata or {}).get("attributes", {})
    return _finished(frame, wanted)


_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".gz", ".bz2"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_spreadsheet),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys(READERS, read_labelled),
}


def _read_file(file: TableFile, request: Request) -> pd.DataFrame:
    path, read = file.path, _FORMATS.get(file.path.suffix.lower())
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir() and read is not _read_parquet:
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if read is None:
        raise InputError(f"Cannot tell the format of {path}. Name it {', '.join(_FORMATS)}.")
    if file.decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {file.decimal!r}.")
    try:
        "text".encode(file.encoding or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding {file.encoding!r}. Try 'cp1252'.") from None
    try:
        return read(file, request)
    except OverflowError:
        raise InputError(
            f"{path} has a date outside the years 1 to 9999. Correct it, or leave its column out "
            "with jaxrr.read_table(path, columns=[...])."
        ) from None
    except (UnicodeError, *_UNREADABLE) as error:
        if not isinstance(error, UnicodeError) and "encoding" not in str(error):
            raise InputError(f"Cannot read {path} as a {path.suffix} file: {error}") from None
        raise InputError(
            f"{path} is not {file.encoding or 'utf-8'} text. Save it as UTF-8 ('CSV UTF-8' in "
            "Excel), or name its encoding, as in jaxrr.read_table(path, encoding='cp1252') or "
            "--encoding cp1252."
        ) from None
