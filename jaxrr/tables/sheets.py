"""Delimited text and Excel sheets, as columns of text cells under their header."""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineWorkbook

from jaxrr.errors import InputError, listed
from jaxrr.tables.spelling import INERT_MARK, plain, tidy, value_key

_SAMPLE_CHARACTERS = 2**18
_SAMPLE_ROWS = 200
_SEPARATORS = "\t;,|"

Cells = tuple[list[pa.ChunkedArray], int]  # columns, and the empty rows skipped among their rows


@dataclass(frozen=True)
class Sheet:
    header: list[str]  # "" where a column has no name
    cells: Callable[[list[int]], Cells]  # the columns at these places
    points_may_group: Container[int]  # places where 1.234 may be a thousand and more


def delimited_sheet(path: Path, encoding: str) -> Sheet:
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as file:
        sample = file.read(_SAMPLE_CHARACTERS).removeprefix("\ufeff")
    lines = list(io.StringIO(sample, newline=""))
    if len(sample) >= _SAMPLE_CHARACTERS - 1 and len(lines) > 1:
        lines.pop()
    separator = max(_SEPARATORS, key=lambda one: _regularity(_split(lines, one)[0]))
    if _regularity(_split(lines, separator)[0]) == 0:
        separator = "\t" if ".tsv" in path.suffixes else ","
    rows, ends = _split(lines, separator)
    if not any(map(_filled, rows)):
        raise InputError(f"{path} is empty.")
    at = _header_row(rows)
    width = _usual_width(rows[at + 1 :]) or len(rows[at])
    header = [re.sub(INERT_MARK, r"\1", tidy(name)) for name in rows[at]]
    while len(header) > width and not header[-1]:
        header.pop()
    if width == len(header) + 1:
        # A separator that ends each row, or R's row names, which have no header.
        ends_empty = not any(row[-1].strip() for row in rows[at + 1 :] if len(row) == width)
        header = [*header, ""] if ends_empty else ["", *header]
    read = functools.partial(_read_cells, path, encoding, separator, ends[at], len(header))
    return Sheet(header, read, range(len(header) if separator == ";" else 0))


def excel_sheet(path: Path, name: str | None) -> Sheet:
    with CalamineWorkbook.from_path(path) as book:
        if name is not None and name not in book.sheet_names:
            raise InputError(f"{path} has no sheet {name!r}, only {listed(book.sheet_names)}.")
        names = book.sheet_names if name is None else [name]
        sheets = {one: book.get_sheet_by_name(one, load_merged_cells=False) for one in names}
    header, *body = _main_rows({one: sheet.to_python() for one, sheet in sheets.items()}, path)
    columns = list(zip(*body, strict=True)) or [()] * len(header)

    def cells(places: list[int]) -> Cells:
        texts = [pa.array(map(_text, column), pa.string()) for column in columns]
        table = pa.table(texts, names=list(map(str, range(len(texts)))))
        return _data_rows(table.to_batches(), places, path)

    typed_in = {at for at, column in enumerate(columns) if float not in map(type, column)}
    return Sheet([tidy(_text(cell)) for cell in header], cells, typed_in)


def _main_rows(sheets: dict[str, list[list[Any]]], path: Path) -> list[list[Any]]:
    """The largest sheet, from its header down: the others hold notes or a codebook."""
    tables = {
        name: rows[_header_row([list(map(_text, row)) for row in rows[:_SAMPLE_ROWS]]) :]
        for name, rows in sheets.items()
        if rows
    }
    if not tables:
        raise InputError(f"{path} is empty.")
    largest = max(tables.values(), key=lambda rows: len(rows) * len(rows[0]))
    if len(alike := [name for name, rows in tables.items() if rows[0] == largest[0]]) > 1:
        raise InputError(
            f"The sheets {listed(alike)} of {path} have the same columns. Put the data on one "
            "sheet, or choose with jaxrr.read_table(path, sheet=...) or --sheet."
        )
    return largest


def _refuse_footer(last_row: Any, path: Path) -> None:
    cells = [cell.strip() for column in last_row.columns for cell in column.to_pylist()]
    first = next(filter(None, cells), "")
    if first.casefold().rstrip(":") in ("total", "totals", "grand total", "sum"):
        raise InputError(f"{path} ends with a row of totals ({first!r}). Remove that row.")
    if _filled(cells) == 1 < len(cells) and re.match(r"(?i)(sources?|notes?) ?:", first):
        raise InputError(f"{path} ends with a note ({first[:80]!r}). Remove that row.")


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


def _header_row(rows: list[list[str]]) -> int:
    """The first row about as full as the fullest, which a title is not."""
    width = _usual_width(rows)
    fullest = max((_filled(row) for row in rows if len(row) == width), default=0)
    for at, row in enumerate(rows):
        unnamed_first = len(row) > 1 and not row[0].strip() and bool(row[1].strip())
        fits = len(row) >= width or len(row) == width - 1 > 1
        if fits and _filled(row) and 3 * (_filled(row) + unnamed_first) > 2 * fullest:
            # Numbers are data, so the header is above them, with names left out.
            above = rows[at - 1] if at else []
            sparse_header = len(above) == width and _filled(above) > 1 and not _has_number(above)
            return at - 1 if sparse_header and _has_number(row) else at
    return 0


def _has_number(row: Sequence[str]) -> bool:
    return any(not isinstance(value_key(cell), str) for cell in row)


def _read_cells(
    path: Path, encoding: str, separator: str, skip: int, width: int, places: list[int]
) -> Cells:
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
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=skip_if_empty,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=width == 1,
                quoted_strings_can_be_null=False,
            ),
        )
        return _data_rows(batches, places, path)
    except pa.ArrowInvalid as error:
        if ragged:
            row = ragged[0]
            raise InputError(
                f"Row {row.number} of {path} does not have the header's {width} cells, but "
                f"{row.actual_columns}: {row.text[:80]!r}. Mend or remove that row."
            ) from None
        if "UTF8" in str(error):
            raise UnicodeError from error
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise
    return _data_rows([], places, path)


def _data_rows(batches: Iterable[pa.RecordBatch], places: list[int], path: Path) -> Cells:
    """Rows of empty cells are left out, unless there is one column: then they are blank answers.

    Those after the last filled row are padding, and are neither kept nor counted.
    """
    parts, masks, last_row = [], [np.zeros(0, bool)], None
    for batch in batches:
        parts.append(batch.select(places))
        masks.append(filled := ~_is_empty(batch))
        if filled.any():
            last_row = batch.slice(np.flatnonzero(filled)[-1], 1)
    columns = [
        pa.chunked_array([part[at] for part in parts], pa.string()) for at in range(len(places))
    ]
    filled = np.trim_zeros(np.concatenate(masks), "b")
    columns = [column[: len(filled)] for column in columns]
    if last_row is not None:
        _refuse_footer(last_row, path)
    if last_row is None or last_row.num_columns == 1 or filled.all():
        return columns, 0
    return [column.filter(filled) for column in columns], int((~filled).sum())


def _is_empty(batch: pa.RecordBatch) -> np.ndarray:
    if batch.num_columns == 1:
        return np.asarray(batch[0].is_null())  # an empty line, as opposed to ""
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        if empty.any():
            empty &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
    return empty
