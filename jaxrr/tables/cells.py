"""A column of text cells becomes numbers, truth values, dates or labels."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxrr.errors import InputError
from jaxrr.tables.dates import parse_days
from jaxrr.tables.missing import without_codes
from jaxrr.tables.request import Role, Wanted
from jaxrr.tables.spelling import INERT_MARK, value_key

_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
NO_NUMBER = ["na", "n/a", "nan", "null", ".", "-", "\u2013", "\u2014", *_SPREADSHEET_ERRORS]
_GROUPING = {".": "[, '\u2019]", ",": "[. '\u2019]"}  # of thousands, by the decimal mark
_EXACT_IN_FLOAT = 2**53


def typed_column(
    cells: pa.ChunkedArray, wanted: Wanted, decimal: str | None, points_may_group: bool
) -> pd.Series:
    """The cells as numbers, unless that would spoil a code, or else as dates or text."""
    cells = pc.utf8_trim_whitespace(cells)
    cells = _masked(cells, pc.equal(cells, ""))
    cells = _without(cells, [key for key in wanted.missing if isinstance(key, str)])
    point = decimal == "." or (decimal is None and not points_may_group)
    values = _plain_numbers(cells, wanted.role)
    if values is None or not (point or pa.types.is_integer(values.type)):
        encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
        values = _typed_values(encoded.dictionary, wanted, decimal, point).take(encoded.indices)
    return without_codes(to_series(values).rename(wanted.name), wanted.missing)


def to_series(values: pa.Array) -> pd.Series:
    """Convert an Arrow array to a writable pandas Series."""
    # Arrow lends its own memory where it can, which pandas could not write to.
    return values.to_pandas(date_as_object=False).copy()


def _typed_values(values: pa.Array, wanted: Wanted, decimal: str | None, point: bool) -> pa.Array:
    filled = _without(values, NO_NUMBER)
    if filled.null_count < len(filled):
        if (numbers := _written_numbers(filled, wanted, decimal, point)) is not None:
            return numbers
        if _all_match(filled, "(?i)true|false"):
            return pc.equal(pc.utf8_lower(filled), "true")
        if (dates := _dates(filled, wanted)) is not None:
            return dates
    # NA is R's missing value, but among two-letter codes it is Namibia or North America.
    if len(values.drop_null()) == 1 or not _all_match(values, "[A-Z]{2}"):
        values = _masked(values, pc.equal(values, "NA"))
    return pc.replace_substring_regex(_without(values, _SPREADSHEET_ERRORS), INERT_MARK, r"\1")


def _without(cells: pa.Array, words: list[str]) -> pa.Array:
    return _masked(cells, pc.is_in(pc.utf8_lower(cells), pa.array(words))) if words else cells


def _masked(cells: pa.Array, hit: pa.Array) -> pa.Array:
    return pc.if_else(hit, None, cells) if pc.any(hit).as_py() else cells


def _all_match(values: pa.Array, pattern: str) -> bool:
    parts = (pc.match_substring_regex(part, f"^(?:{pattern})$") for part in (values[:100], values))
    return all(pc.all(part, min_count=0).as_py() for part in parts)


def _matching(cells: pa.Array, quick_test: pa.Array, pattern: str) -> pa.Array:
    candidates = cells.filter(quick_test).unique()
    return candidates.filter(pc.match_substring_regex(candidates, pattern))


def _cast(cells: pa.Array, *kinds: pa.DataType) -> pa.Array | None:
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            pc.cast(cells[:100], kind)  # a failing cast is slow, so fail on few
            return pc.cast(cells, kind)
    return None


def _plain_numbers(cells: pa.Array, role: Role) -> pa.Array | None:
    """None if a cell is no number, or is a code that a number would spoil, such as 01 or 1.10."""
    if (numbers := _cast(cells, pa.int64(), pa.float64())) is None:
        return None
    zero_first = pc.and_not(pc.starts_with(cells, "0"), pc.starts_with(cells, "0."))
    if len(_matching(cells, zero_first, r"^0[xX]" if role == "number" else r"^0[\dxX]")):
        return None
    whole = pa.types.is_integer(numbers.type)
    if role == "number" or (whole and not numbers.null_count):
        return numbers
    if (pc.max(pc.abs(numbers)).as_py() or 0) >= _EXACT_IN_FLOAT and _all_match(cells, r"-?\d+"):
        return None
    padded = [] if whole else _matching(cells, pc.ends_with(cells, "0"), r"\.\d*[1-9]0+$")
    if role == "label":
        spoilt = len(padded) or pc.any(pc.match_substring_regex(cells, r"[eE]\d")).as_py()
    else:
        spoilt = len(padded) and pc.any(pc.is_in(cells, pc.utf8_rtrim(padded, "0"))).as_py()
    return None if spoilt else numbers


def _written_numbers(
    values: pa.Array, wanted: Wanted, decimal: str | None, point: bool
) -> pa.Array | None:
    """Numbers with a decimal comma or grouped thousands, if they can be read in just one way.

    Those that are codes stay text, with a decimal point.
    """
    if not _all_match(values, r"(?i)[^a-df-z]*|.?inf"):
        return None
    values, readings = pc.replace_substring(pc.utf8_normalize(values, "NFKC"), "\u2212", "-"), []
    if not _all_match(values, r"\(.*\)|.*-"):  # accountants write -5 as (5) or 5-
        values = pc.replace_substring_regex(values, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    for mark in "." if point and _all_match(values, "[^,]*") else decimal or ".,":
        whole = rf"\d*|[1-9]\d{{0,2}}(?:{_GROUPING[mark]}\d{{3}})+"
        if _all_match(values, rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?|(?i:inf))"):
            ungrouped = pc.replace_substring_regex(values, _GROUPING[mark], "")
            readings.append(pc.replace_substring(ungrouped, mark, "."))
    if len(readings) == 2 and not readings[0].equals(readings[1]):
        at = pc.index(pc.not_equal(*readings), True).as_py()
        raise InputError(
            f"Column {wanted.name!r} has {values[at].as_py()!r}, which could be {readings[0][at]} "
            f"or {readings[1][at]}. Save the file without thousands separators and with commas "
            "between columns, or name its decimal mark, as in jaxrr.read_table(path, decimal=',') "
            "or --decimal ','."
        )
    if not readings or _cast(readings[0], pa.float64()) is None:
        return None
    return _plain_numbers(readings[0], wanted.role) or readings[0]


def _dates(values: pa.Array, wanted: Wanted) -> pa.Array | None:
    """Dates with a four-digit year. Ambiguous ones stay text until they are used as waves."""
    dates = _cast(values, pa.timestamp("us"))
    if dates is None and _all_match(values, r"-?\d+|\d{4}\W.*|.*\W\d{4}\b.*"):
        texts = [t for t in values.drop_null().to_pylist() if value_key(t) not in wanted.missing]
        with suppress(InputError):
            if texts and (days := parse_days(texts, None)) is not None:
                return pa.array(days.as_unit("us")).take(pc.index_in(values, pa.array(texts)))
    return dates
