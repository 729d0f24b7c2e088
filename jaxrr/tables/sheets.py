"""Delimited text and spreadsheets, read as columns of text cells under their header."""

import csv
import io
import re
from collections.abc import Container, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from jaxrr.errors import InputError, listed
from jaxrr.tables.cells import typed_column
from jaxrr.tables.header import (
    SAMPLE_ROWS,
    filled,
    find_header,
    first_full_row,
    refuse_footer,
    usual_width,
)
from jaxrr.tables.request import Request, TableFile
from jaxrr.tables.spelling import INERT_MARK, plain, tidy

_NOTE_ROWS = 4  # so many rows after the last gap may be notes
_SEPARATORS = "\t;,|"
_EMPTY_ROWS = "jaxrr_empty_rows"


def empty_rows(frame: pd.DataFrame) -> int:
    """How many rows of empty cells lay among these in their file. 0 for a part of the file."""
    skipped, kept = frame.attrs.get(_EMPTY_ROWS, (0, 0))
    return skipped if kept == len(frame) else 0


def read_delimited(file: TableFile, request: Request) -> pd.DataFrame:
    """Read a CSV or other delimited text file, detecting its separator and header."""
    encoding, titles = file.encoding or "utf-8", min(file.header_rows or [1]) - 1
    with io.TextIOWrapper(pa.input_stream(file.path), encoding, newline="") as stream:
        lines = [line.removeprefix("\ufeff") for line in islice(stream, titles + SAMPLE_ROWS)]
    separator = _separator(lines[titles:], "\t" if ".tsv" in file.path.suffixes else ",")
    reader = csv.reader(lines, delimiter=separator)
    read = [(row, reader.line_num) for row in reader]
    rows, ends = [row for row, _ in read], [0, *(end for _, end in read)]
    if not any(map(filled, rows)):
        raise InputError(f"{file.path} is empty.")
    at, start = find_header(rows, file, request)
    header = _names_of_cells(rows[at] if start else [], rows[start:])
    names = list(map(str, range(len(header))))
    ragged: list[Any] = []

    def skip_if_empty(row: Any) -> str:
        ragged.extend([row] if row.text.strip(separator + ' \t"') else [])
        return "error" if ragged else "skip"

    reading = pa.csv.ReadOptions(
        use_threads=False, column_names=names, skip_rows=ends[start], encoding=encoding
    )
    parsing = pa.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=len(names) > 1,
        invalid_row_handler=skip_if_empty,
    )
    # R quotes text, so where codes such as "NO" are quoted, a bare NA is not one of them.
    quoted_codes = any(re.search('"[A-Z]{2}"', line) for line in lines)
    converting = pa.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""] * (len(names) == 1) + ["NA"] * quoted_codes,
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    try:
        batches = pa.csv.open_csv(file.path, reading, parsing, converting) if rows[start:] else []
        grouping = range(len(header) if separator == ";" else 0)
        return _typed_frame(header, batches, grouping, file, request)
    except pa.ArrowInvalid as error:
        for row in ragged:
            raise InputError(
                f"Row {row.number} of {file.path} does not have the header's {len(names)} cells, "
                f"but {row.actual_columns}: {row.text[:80]!r}. Mend or remove that row."
            ) from None
        raise UnicodeError() if "UTF8" in str(error) else error from None


def _separator(lines: list[str], otherwise: str) -> str:
    """The one that splits most rows into the same number of cells."""

    def regular_rows(separator: str) -> int:
        rows = [row for row in csv.reader(lines, delimiter=separator) if row]
        width = usual_width(rows)
        count = sum(len(row) == width for row in rows)
        return count if width > 1 and 3 * count >= len(rows) else 0

    best = max(_SEPARATORS, key=regular_rows)
    return best if regular_rows(best) else otherwise


def _names_of_cells(row: list[str], body: list[list[str]]) -> list[str]:
    """A name for each cell of a row of data: "" for R's row names, or after a last separator."""
    header, width = [re.sub(INERT_MARK, r"\1", tidy(name)) for name in row], usual_width(body)
    while len(header) > width > 0 and not header[-1]:
        header.pop()
    if not row or width != len(header) + 1:
        return header or [f"column {at + 1}" for at in range(width)]
    return ["", *header] if any(filled(one[width - 1 :]) for one in body) else [*header, ""]


def read_spreadsheet(file: TableFile, request: Request) -> pd.DataFrame:
    """Read one sheet of a workbook, filling its merged cells and finding its header."""
    rows, merges = _chosen_sheet(file)
    for (top, left), (bottom, _) in merges:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    at, start = find_header(_texts(rows[:SAMPLE_ROWS]), file, request)
    for (top, left), (bottom, right) in merges:
        # A title or a note that is merged across the columns stays one cell.
        for row in rows[max(top, start) : bottom + 1]:
            if row.count("") < len(row) - 1:
                row[left : right + 1] = row[left : left + 1] * len(row[left : right + 1])
    columns = list(zip(*rows[start:], strict=True))
    cells = {str(n): pa.array(one, pa.string()) for n, one in enumerate(_texts(columns))}
    typed_as_text = {n for n, column in enumerate(columns) if float not in map(type, column)}
    header = _names_of_cells(_texts([rows[at]])[0] if start else [], _texts(rows[start:][:1]))
    return _typed_frame(header, pa.table(cells).to_batches(), typed_as_text, file, request)


def _chosen_sheet(file: TableFile) -> tuple[list[list[Any]], list[Any]]:
    """The rows and merged ranges of the sheet named, or else of the largest that is visible."""
    merged = file.path.suffix.lower() != ".ods"  # the library cannot list these
    with CalamineWorkbook.from_path(file.path) as book:
        if file.sheet not in (None, *book.sheet_names):
            raise InputError(
                f"{file.path} has no sheet {file.sheet!r}, only {listed(book.sheet_names)}."
            )
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = shown if file.sheet is None else [file.sheet]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=merged) for name in names]
    if not (sheets := [sheet for sheet in sheets if sheet.start is not None]):
        raise InputError(f"{file.path} is empty.")
    tops = {sheet.name: _texts(sheet.to_python(nrows=SAMPLE_ROWS)) for sheet in sheets}
    headers = {name: rows[first_full_row(rows)] for name, rows in tops.items()}
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if len(alike := [name for name in headers if headers[name] == headers[largest.name]]) > 1:
        raise InputError(
            f"The sheets {listed(alike)} of {file.path} have the same columns. Put the data on one "
            "sheet, or choose with jaxrr.read_table(path, sheet=...) or --sheet."
        )
    return largest.to_python(skip_empty_area=False), largest.merged_cell_ranges if merged else []


def _texts(rows: Iterable[Iterable[Any]]) -> list[list[str]]:
    return [[cell if isinstance(cell, str) else str(plain(cell)) for cell in row] for row in rows]


def _typed_frame(
    header: list[str],
    batches: Iterable[pa.RecordBatch],
    points_may_group: Container[int],
    file: TableFile,
    request: Request,
) -> pd.DataFrame:
    """`points_may_group` has the places of the columns in which 1.234 may be over a thousand."""
    wanted, columns = request.resolve(header), {}
    cells, skipped = _data_rows(batches, [one.place for one in wanted], file.path)
    again = (pc.any(pc.equal(cells[at], header[one.place])) for at, one in enumerate(wanted))
    if wanted and all(found.as_py() for found in again):
        raise InputError(f"{file.path} repeats its header among the data. Remove those rows.")
    for one in wanted:
        grouped = one.place in points_may_group
        columns[one.name] = typed_column(cells.pop(0), one, file.decimal, grouped)
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = {_EMPTY_ROWS: (skipped, len(frame))} if skipped else {}
    return frame


def _data_rows(
    batches: Iterable[pa.RecordBatch], places: list[int], path: Path
) -> tuple[list[pa.ChunkedArray], int]:
    """The columns at these places, and how many rows of empty cells were left out among them.

    With one column, such rows are blank answers and stay. Those at the end are padding.
    """
    parts, masks, last_row = [], [np.zeros(0, bool)], []
    for batch in batches:
        parts.append(batch.select(places))
        masks.append(kept := ~_is_empty(batch))
        if kept.any():
            last_row = [column[np.flatnonzero(kept)[-1]].as_py() or "" for column in batch.columns]
    kept = np.trim_zeros(np.concatenate(masks), "b")
    refuse_footer(last_row, not kept[-_NOTE_ROWS - 1 :].all(), path)
    columns = [pa.chunked_array([p[at] for p in parts], pa.string()) for at in range(len(places))]
    if len(last_row) <= 1 or kept.all():
        return [column[: len(kept)] for column in columns], 0
    return [column[: len(kept)].filter(kept) for column in columns], int((~kept).sum())


def _is_empty(batch: pa.RecordBatch) -> np.ndarray:
    if batch.num_columns == 1:
        return np.asarray(batch[0].is_null())  # an empty line, as opposed to ""
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        if empty.any():
            empty &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(False))
    return empty
