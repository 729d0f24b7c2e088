"""Any table or file becomes a pandas frame."""

import csv
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyreadstat import PyreadstatError, ReadstatError
from python_calamine import CalamineError

from jaxrr.errors import InputError
from jaxrr.tables import labelled, sheets
from jaxrr.tables.cells import to_series, typed_column
from jaxrr.tables.columns import choose_columns, matching_columns
from jaxrr.tables.missing import Missing, declared_codes, record_value_codes, without_codes

_TEXT = {".csv", ".tsv", ".tab", ".txt", ".gz", ".bz2"}
_EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_EMPTY_ROWS = "jaxrr_empty_rows"


@dataclass(frozen=True)
class TableFile:
    """A path with `read_table`'s options, to be read once the wanted columns are known."""

    path: str | os.PathLike[str]
    sheet: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"

    def __fspath__(self) -> str:
        return os.fspath(self.path)


@dataclass(frozen=True)
class _Request:
    columns: Iterable[str] | None
    optional: Sequence[str]
    missing: Missing
    what: str

    def resolve(self, header: Sequence[Any]) -> tuple[dict[Any, int], dict[Any, set[Hashable]]]:
        """Each wanted column's place in the header, and its missing codes."""
        names = self.columns
        if names is None:
            # An optional column is known by the caller's spelling alone.
            respelled = {at for name in self.optional for at in matching_columns(header, name)}
            names = [name for at, name in enumerate(header) if name != "" and at not in respelled]
        chosen = choose_columns(header, names, self.optional, self.what)
        return chosen, declared_codes(self.missing, header, chosen, self.what)


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    missing: Missing = (),
    optional: Sequence[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel, Stata, SPSS or SAS file.

    Only `columns`, and those of `optional` that exist, are kept, under the names as given here.
    `missing` holds codes or labels that mean no answer, for all columns or by column in a mapping.
    `sheet` names an Excel sheet; `decimal` and `encoding` describe a text file.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    request = _Request(columns, optional, missing, str(path))
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir() and suffix not in _PARQUET:
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        "text".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try 'cp1252' or 'utf-16'.") from None
    with _naming_failures(path, encoding):
        if suffix in _TEXT:
            return _from_sheet(sheets.delimited_sheet(path, encoding), request, decimal)
        if suffix in _EXCEL:
            return _from_sheet(sheets.excel_sheet(path, sheet), request, decimal)
        if suffix in _PARQUET:
            return _from_parquet(path, request)
        if suffix in labelled.READERS:
            return _from_labelled(path, request)
    raise InputError(
        f"Cannot tell the format of {path} from its name. It should end in .csv, .tsv, .parquet, "
        ".xlsx, .xls, .dta, .sav, .sas7bdat or .xpt."
    )


def as_frame(
    table: Any,
    *,
    columns: Iterable[str] | None = None,
    missing: Missing = (),
    optional: Sequence[str] = (),
    what: str = "the data",
) -> pd.DataFrame:
    """A pandas, polars or Arrow table, or a path, as a new frame. Options are `read_table`'s."""
    if isinstance(table, str | os.PathLike):
        file = table if isinstance(table, TableFile) else TableFile(table)
        return read_table(**vars(file), columns=columns, missing=missing, optional=optional)
    request = _Request(columns, optional, missing, what)
    if not isinstance(table, pd.DataFrame):
        return _from_other_library(table, request)
    if levels := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(levels)
    chosen, codes = request.resolve(list(table.columns))
    return _finished(table.iloc[:, list(chosen.values())], codes)


def empty_rows(frame: pd.DataFrame) -> int:
    """How many rows of empty cells lay among these in their file. 0 for a part of the file."""
    skipped, kept = frame.attrs.get(_EMPTY_ROWS, (0, 0))
    return skipped if kept == len(frame) else 0


def _finished(frame: pd.DataFrame, codes: Mapping[Any, set[Hashable]]) -> pd.DataFrame:
    frame = frame.set_axis(list(codes), axis="columns")
    for name, keys in codes.items():
        if keys:
            frame[name] = without_codes(frame[name], keys)
    return frame


def _from_other_library(table: Any, request: _Request) -> pd.DataFrame:
    import narwhals as nw

    if isinstance(table, pa.RecordBatch):
        table = pa.Table.from_batches([table])
    try:
        other = nw.from_native(table)
    except TypeError:
        raise InputError(
            f"Expected a pandas, polars or Arrow table or a path for {request.what}, "
            f"not a {type(table).__name__}."
        ) from None
    schema = other.collect_schema()
    chosen, codes = request.resolve(schema.names())
    names = [schema.names()[place] for place in chosen.values()]
    other = other.lazy().select(list(dict.fromkeys(names)))
    if other.implementation.is_polars():
        # The order of a polars Categorical is an accident of the rows; an Enum's is meant.
        unordered = [name for name in set(names) if schema[name] == nw.Categorical]
        other = other.with_columns(nw.col(name).cast(nw.String) for name in unordered)
    return _finished(other.collect().to_pandas()[names].copy(), codes)


def _from_parquet(path: Path, request: _Request) -> pd.DataFrame:
    import pyarrow.parquet

    dataset = pyarrow.parquet.ParquetDataset(path)
    header = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    chosen, codes = request.resolve(header)
    # One column at a time, so that Arrow's copy of the table never stands whole beside pandas'.
    columns = {
        name: to_series(dataset.read([header[place]]).column(0)) for name, place in chosen.items()
    }
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = (dataset.schema.pandas_metadata or {}).get("attributes", {})
    return _finished(frame, codes)


def _from_sheet(sheet: sheets.Sheet, request: _Request, decimal: str | None) -> pd.DataFrame:
    chosen, codes = request.resolve(sheet.header)
    cells, skipped = sheet.cells(list(chosen.values()))
    columns = {
        name: typed_column(cells.pop(0), name, codes[name], decimal, at in sheet.points_may_group)
        for name, at in chosen.items()
    }
    frame = _finished(pd.DataFrame(columns, copy=False), codes)
    if skipped:
        frame.attrs[_EMPTY_ROWS] = skipped, len(frame)
    return frame


def _from_labelled(path: Path, request: _Request) -> pd.DataFrame:
    header = labelled.column_names(path)
    chosen, codes = request.resolve(header)
    raw, value_labels = labelled.read_codes(path, [header[place] for place in chosen.values()])
    columns, behind_labels = {}, {}
    for name, place in chosen.items():
        labels = value_labels.get(header[place], {})
        columns[name], behind = labelled.with_labels(raw[header[place]], labels, codes[name])
        if behind:
            behind_labels[name] = behind
    frame = pd.DataFrame(columns, copy=False)
    record_value_codes(frame, behind_labels)
    return frame


@contextmanager
def _naming_failures(path: Path, encoding: str) -> Iterator[None]:
    unreadable = (pa.ArrowInvalid, csv.Error, CalamineError, PyreadstatError, ReadstatError)
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8 ('CSV UTF-8' in Excel), or name its "
            "encoding, as in jaxrr.read_table(path, encoding='cp1252') or --encoding cp1252."
        ) from None
    except (OSError, *unreadable) as error:
        raise InputError(f"Cannot read {path} as a {path.suffix} file: {error}") from None
