"""Delimited text and Excel sheets, as columns of text cells under their header."""

import csv
import functools
import io
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxrr.errors import InputError
from jaxrr.tables.spelling import plain, tidy

_SAMPLE_CHARACTERS = 2**18
_SAMPLE_ROWS = 200
_SEPARATORS = "\t;,|"


@dataclass(frozen=True)
class Sheet:
    header: list[str]  # "" where a column has no name
    cells: Callable[[list[int]], list[pa.ChunkedArray]]  # the columns at these places
    separator: str = ""


def delimited_sheet(path: Path, encoding: str) -> Sheet:
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as file:
        sample = file.read(_SAMPLE_CHARACTERS).removeprefix("\ufeff")
    if "\0" in sample:
        raise UnicodeError
    lines = list(io.StringIO(sample, newline=""))
    if len(sample) >= _SAMPLE_CHARACTERS - 1 and len(lines) > 1:
        lines.pop()
    separator = max(_SEPARATORS, key=lambda one: _regularity(_split(lines, one)[0]))
    if _regularity(_split(lines, separator)[0]) == 0:
        separator = "\t" if ".tsv" in path.suffixes else ","
    rows, ends = _split(lines, separator)
    at = _header_row(rows, path)
    width = _usual_width(rows[at + 1 :]) or len(rows[at])
    header = [tidy(name) for name in rows[at]]
    while len(header) > width and not header[-1]:
        header.pop()
    if width == len(header) + 1:
        # A separator that ends each row, or R's row names, which have no header.
        ends_empty = not any(row[-1].strip() for row in rows[at + 1 :] if len(row) == width)
        header = [*header, ""] if ends_empty else ["", *header]
    read = functools.partial(_read_cells, path, encoding, separator, ends[at], len(header))
    return Sheet(header, read, separator)


def excel_sheet(path: Path, sheet: str | None) -> Sheet:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
        if sheet is not None and sheet not in filled:
            raise InputError(f"{path} has no sheet {sheet!r} with data. It has {filled}.")
        rows = book.get_sheet_by_name(sheet or filled[0]).to_python() if filled else []
    at = _header_row([[_text(cell) for cell in row] for row in rows[:_SAMPLE_ROWS]], path)
    columns = list(zip(*rows[at:], strict=True))

    def cells(places: list[int]) -> list[pa.ChunkedArray]:
        texts = [list(map(_text, column[1:])) for column in columns]
        table = pa.table({str(at): pa.array(one, pa.string()) for at, one in enumerate(texts)})
        return _data_rows(table).select(places).columns

    return Sheet([tidy(_text(column[0])) for column in columns], cells)


def _text(cell: Any) -> str:
    return cell if isinstance(cell, str) else str(plain(cell))


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    reader = csv.reader(lines[:_SAMPLE_ROWS], delimiter=separator)
    pairs = [(row, reader.line_num) for row in reader]
    return [row for row, _ in pairs], [end for _, end in pairs]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if _filled(row))
    return max(widths, key=lambda width: (widths[width] * width, width), default=0)


def _regularity(rows: list[list[str]]) -> int:
    """How many rows a separator splits into the same number of cells, if that is most of them."""
    width = _usual_width(rows)
    regular = sum(len(row) == width for row in rows)
    return regular if width > 1 and 3 * regular >= sum(map(bool, rows)) else 0


def _header_row(rows: list[list[str]], path: Path) -> int:
    """The first row about as full as the fullest, which a title is not."""
    if not any(map(_filled, rows)):
        raise InputError(f"{path} is empty.")
    width = _usual_width(rows)
    fullest = max((_filled(row) for row in rows if len(row) == width), default=0)
    for at, row in enumerate(rows):
        unnamed_first = len(row) > 1 and not row[0].strip() and bool(row[1].strip())
        fits = len(row) >= width or len(row) == width - 1 > 1
        if fits and _filled(row) and 3 * (_filled(row) + unnamed_first) > 2 * fullest:
            return at
    return 0


def _read_cells(
    path: Path, encoding: str, separator: str, skip: int, width: int, places: list[int]
) -> list[pa.ChunkedArray]:
    names = [str(place) for place in range(width)]
    ragged: list[Any] = []

    def skip_if_empty(row: Any) -> str:
        if not row.text.strip(separator + ' \t"'):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        batches = pa.csv.open_csv(
            path,
            pa.csv.ReadOptions(
                column_names=names, skip_rows=skip, encoding=encoding, use_threads=False
            ),
            pa.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_empty
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        kept = [_data_rows(batch).select(places) for batch in batches]
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise InputError(
                f"Row {row.number} of {path} has {row.actual_columns} cells, but the header has "
                f"{width}: {row.text[:80]!r}. Mend or remove that row."
            ) from None
        if "UTF8" in str(error):
            raise UnicodeError from error
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise
        kept = []
    return [
        pa.chunked_array([batch[at] for batch in kept], pa.string()) for at in range(len(places))
    ]


def _data_rows(table: Any) -> Any:
    """Without the rows in which every cell is empty."""
    empty = None
    for column in table.columns:
        blank = pc.equal(pc.utf8_trim_whitespace(column), "")
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty))
