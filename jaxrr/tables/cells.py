"""A column of text cells becomes numbers, truth values, dates or labels."""

from collections.abc import Hashable
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxrr.errors import InputError
from jaxrr.tables.dates import parse_days
from jaxrr.tables.spelling import INERT_MARK, value_key

_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
_NO_NUMBER = ["na", "n/a", "nan", "null", ".", "-", "\u2013", "\u2014", *_SPREADSHEET_ERRORS]
_GROUPING = " '\u2019"
_OTHER_MARK = {".": ",", ",": "."}
_EXACT_IN_FLOAT = 2**53


def typed_column(
    cells: pa.ChunkedArray,
    name: str,
    missing: set[Hashable],
    decimal: str | None,
    points_may_group: bool,
) -> pd.Series:
    """Codes with a leading zero stay text. Declared words such as "refused" are dropped first."""
    cells = _without(pc.utf8_trim_whitespace(cells), [""])
    words = [key for key in missing if isinstance(key, str)]
    cells = _without(cells, words)
    numbers = _plain_numbers(cells)
    if numbers is not None and (
        pa.types.is_integer(numbers.type) or _point(decimal, points_may_group)
    ):
        return to_series(numbers)
    encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
    values = _typed_values(encoded.dictionary, name, missing, decimal, points_may_group)
    return to_series(values.take(encoded.indices))


def to_series(values: pa.Array) -> pd.Series:
    # Arrow lends its own memory where it can, which pandas could not write to.
    return values.to_pandas(date_as_object=False).copy()


def _typed_values(
    values: pa.Array, name: str, missing: set[Hashable], decimal: str | None, points_may_group: bool
) -> pa.Array:
    filled = _without(values, _NO_NUMBER)
    if filled.null_count < len(filled):
        if (numbers := _written_numbers(filled, name, decimal, points_may_group)) is not None:
            return numbers
        if _all_match(filled, "(?i)true|false"):
            return pc.equal(pc.utf8_lower(filled), "true")
        if (dates := _dates(filled, missing)) is not None:
            return dates
        if _all_match(filled, r"-?\d+"):
            return filled
    # NA is R's missing value, but among two-letter codes it is Namibia or North America.
    if "NA" in values.to_pandas().array and not _are_letter_codes(values):
        values = pc.if_else(pc.equal(values, "NA"), None, values)
    values = _without(values, _SPREADSHEET_ERRORS)
    return pc.replace_substring_regex(values, INERT_MARK, r"\1")


def _are_letter_codes(values: pa.Array) -> bool:
    return len(values.drop_null()) > 1 and _all_match(values, "[A-Z]{2}")


def _point(decimal: str | None, points_may_group: bool) -> bool:
    """Whether 1.234 is surely a fraction."""
    return decimal == "." or (decimal is None and not points_may_group)


def _without(cells: pa.Array, words: list[str]) -> pa.Array:
    if not words:
        return cells
    folded = cells if words == [""] else pc.utf8_lower(cells)
    hit = pc.is_in(folded, pa.array(words))
    return pc.if_else(hit, None, cells) if pc.any(hit).as_py() else cells


def _all_match(values: pa.Array, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py()
        for part in (values[:100], values)
    )


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        pc.cast(cells[:100], kind)  # a failing cast is slow, so fail on few
        return pc.cast(cells, kind)
    return None


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    """None if a cell is no number, or is a code that a number would spoil."""
    numbers = _cast(cells, pa.int64())
    if numbers is None:
        numbers = _cast(cells, pa.float64())
    if numbers is None or _has_leading_zero(cells):
        return None
    if pa.types.is_integer(numbers.type) and not numbers.null_count:
        return numbers
    too_long = (pc.max(pc.abs(numbers)).as_py() or 0) >= _EXACT_IN_FLOAT
    return None if too_long and _all_match(cells, r"-?\d+") else numbers


def _has_leading_zero(cells: pa.Array) -> bool:
    candidates = cells.filter(pc.and_(pc.starts_with(cells, "0"), pc.not_equal(cells, "0")))
    return bool(pc.any(pc.match_substring_regex(candidates, r"^0[\dxX]")).as_py())


def _written_numbers(
    values: pa.Array, name: str, decimal: str | None, points_may_group: bool
) -> pa.Array | None:
    """Numbers with a decimal comma, grouped thousands or a minus as accountants write it."""
    values = pc.replace_substring(pc.utf8_normalize(values, "NFKC"), "\u2212", "-")
    if not _all_match(values, r"\(.*\)|.*-"):
        values = pc.replace_substring_regex(values, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    readings = [one for mark in decimal or ".," if (one := _numbers_with(mark, values)) is not None]
    if len(readings) == 2 and not readings[0].equals(readings[1]):
        if _point(decimal, points_may_group) and _all_match(values, "[^,]*"):
            return readings[0]
        at = pc.index(pc.not_equal(*readings), True).as_py()
        raise InputError(
            f"Column {name!r} has {values[at].as_py()!r}, which could be {readings[0][at]} or "
            f"{readings[1][at]}. Save the file without thousands separators and with commas "
            "between columns, or name its decimal mark, as in jaxrr.read_table(path, decimal=',') "
            "or --decimal ','."
        )
    return readings[0] if readings else None


def _numbers_with(mark: str, values: pa.Array) -> pa.Array | None:
    group = f"[{_OTHER_MARK[mark]}{_GROUPING}]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if not _all_match(values, rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?|(?i:inf))"):
        return None
    ungrouped = pc.replace_substring_regex(values, group, "")
    return _plain_numbers(pc.replace_substring(ungrouped, mark, "."))


def _dates(values: pa.Array, missing: set[Hashable]) -> pa.Array | None:
    """Dates with a four-digit year. Ambiguous ones stay text until they are used as waves."""
    if (dates := _cast(values, pa.timestamp("us"))) is not None:
        return dates
    if not _all_match(values, r"-?\d+|\d{4}\W.*|.*\W\d{4}\b.*"):
        return None
    texts = values.drop_null().to_pylist()
    texts = [text for text in texts if value_key(text) not in missing]
    with suppress(InputError):
        if texts and (days := parse_days(texts, None)) is not None:
            return pa.array(days.as_unit("us")).take(pc.index_in(values, pa.array(texts)))
    return None
