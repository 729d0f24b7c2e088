"""Where the data of a text file or a spreadsheet begin and end."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from jaxrr.errors import InputError, listed
from jaxrr.tables.cells import NO_NUMBER
from jaxrr.tables.columns import matching_columns
from jaxrr.tables.missing import says_no_answer
from jaxrr.tables.request import Request, TableFile

SAMPLE_ROWS = 200
_QUESTION = re.compile(r".+ .+\?|(Open-Ended )?Response")  # the latter are SurveyMonkey's
_NUMBER_OR_DATE = re.compile(r"\s*[-+\u2212]?[.,]?\d[-+\d.,:/'eE\s]*")
_NOTE = re.compile(r"(?i)(sources?|notes?) ?:|\*+ ?\w")

Rows = Sequence[Sequence[str]]


def find_header(rows: Rows, file: TableFile, request: Request) -> tuple[int, int]:
    """The place of the row of names among a file's first rows, and that of the first row of data.

    Unless the user states it, the header is the first row that has all the wanted columns, or else
    the first that is about as full as the fullest, which a title is not.
    """
    if (stated := file.header_rows) is not None:
        if stated and (max(stated) > len(rows) or not filled(rows[stated[0] - 1])):
            raise InputError(f"{file.path} has no header in row {listed(stated)}.")
        return (stated[0] - 1, max(stated)) if stated else (-1, 0)
    width, wanted = usual_width(rows), request.columns or request.named
    wide = [at for at, row in enumerate(rows) if filled(row) >= min(max(width - 1, 1), 2)]
    named = (at for at in wide if wanted and all(matching_columns(rows[at], n) for n in wanted))
    at = next(named, first_full_row(rows))
    while filled(rows[at]) > 1 and rows[at] in rows[at + 1 : at + 2]:  # names merged downwards
        at += 1
    for below, row in enumerate(rows[at + 1 : at + 3], at + 2):
        if any(cell.startswith('{"ImportId"') for cell in row):  # ends a Qualtrics header
            return at, below
    _refuse_second_header(rows, at, file.path)
    return at, at + 1


def first_full_row(rows: Rows) -> int:
    """The first row with names for over two thirds of the columns, or the names above numbers."""
    width = usual_width(rows)
    fullest = max((filled(row) for row in rows if len(row) == width), default=0)
    for at, row in enumerate(rows):
        unnamed_first = len(row) > 1 and not row[0].strip() and bool(row[1].strip())
        fits = len(row) >= width or len(row) == width - 1 > 1
        if fits and filled(row) and 3 * (filled(row) + unnamed_first) > 2 * fullest:
            above = rows[at - 1] if at else []
            sparse = len(above) == width and filled(above) > 1 and not _numbers(above)
            return at - 1 if sparse and _numbers(row) else at
    return 0


def refuse_footer(last_row: Sequence[str], after_gap: bool, path: Path) -> None:
    """A row of totals, or a note, would be counted as a respondent."""
    first = next((cell.strip() for cell in last_row if cell.strip()), "")
    if first.casefold().rstrip(":") in ("total", "totals", "grand total", "sum"):
        raise InputError(f"{path} ends with a row of totals ({first!r}). Remove that row.")
    if filled(last_row) == 1 < len(last_row) and (_NOTE.match(first) or after_gap and " " in first):
        raise InputError(f"{path} ends with a note ({first[:80]!r}). Remove that row.")


def filled(row: Sequence[str]) -> int:
    """Count the cells of a row that are not blank."""
    return sum(bool(cell.strip()) for cell in row)


def usual_width(rows: Rows) -> int:
    """Return the row length that accounts for the most cells, ignoring blank rows."""
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths, key=lambda width: (widths[width] * width, width), default=0)


def _numbers(cells: Sequence[str]) -> int:
    return sum(bool(_NUMBER_OR_DATE.fullmatch(cell)) for cell in cells)


def _refuse_second_header(rows: Rows, at: int, path: Path) -> None:
    """A row is no respondent's if its words never recur, and ask a question or top numbers."""
    body = [(number, row) for number, row in enumerate(rows[at + 1 :], at + 2) if filled(row)]
    if not body or _numbers(body[0][1]):
        return
    number, first = body[0]
    columns = zip_longest(*(map(str.strip, row) for _, row in body), fillvalue="")
    answers = [[c for c in one if _is_answer(c)] for one in columns if _is_answer(one[0])]
    if not any(top in below for top, *below in answers) and any(
        _QUESTION.fullmatch(top) or 2 * _numbers(below) > len(below) for top, *below in answers
    ):
        raise InputError(
            f"The header of {path} seems to be row {at + 1} ({listed(rows[at])}), but row "
            f"{number} looks like one too ({listed(first)}). Give the header's rows, that of "
            f"the names first: jaxrr.read_table(path, header=[{at + 1}, {number}]) or --header "
            f"{at + 1},{number} skips row {number}, header={number} takes the names from it, "
            f"and header={at + 1} reads it as data."
        )


def _is_answer(cell: str) -> bool:
    return cell.casefold() not in ("", *NO_NUMBER) and not says_no_answer(cell)
