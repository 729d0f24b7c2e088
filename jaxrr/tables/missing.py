"""Codes for no answer: those that the user declares, and those that look like one."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jaxrr.errors import InputError
from jaxrr.tables.columns import find_column
from jaxrr.tables.spelling import code_of, distinct, for_rows, plain, value_key, with_code

Codes = str | float | Iterable[Any] | None
Missing = Codes | Mapping[str, Codes]

_NO_ANSWER = re.compile(
    r"(?i)[-\d\W]*(refus(?!e )|do(n.?t| not) know|no answer|not (applicable|stated|in universe)"
    r"|missing(?! \w)|missing (data|value)|inapplicable|(dk|niu|n/a)\b)"
)
_HIGH_CODE = re.compile(r"77+|88+|9+[6-9]|99+\.9+")
_LONGEST_SCALE = 20


def declared_codes(missing: Missing, header: Sequence[Any], what: str) -> list[set[Hashable]]:
    """The keys of the missing codes of each column in the header."""
    if not isinstance(missing, Mapping):
        return [_keys(missing)] * len(header)
    by_place = {find_column(header, name, what): _keys(codes) for name, codes in missing.items()}
    return [by_place.get(place, set()) for place in range(len(header))]


def missing_but_for(counts: str | None, missing: Missing, columns: Iterable[str]) -> Missing:
    """Codes for all columns do not hold in a column of counts, where 99 is 99 answers."""
    if counts is None or isinstance(missing, Mapping):
        return missing
    return {name: missing for name in columns if name != counts}


def plain_codes(missing: Missing) -> Missing:
    """The same codes as lists of text and numbers, which can be saved."""
    if isinstance(missing, Mapping):
        return {name: sorted(_keys(codes), key=str) for name, codes in missing.items()}
    return sorted(_keys(missing), key=str)


def declared_among(values: Sequence[Any], keys: set[Hashable], name: object) -> list[Any]:
    """The values that are declared missing, by label or by code."""
    by_label = {key: one for one in values if (key := value_key(one)) in keys}
    for value in values:
        if code_of(other := by_label.get(code_of(value), value)) != code_of(value):
            raise InputError(
                f"In column {name!r} the missing code {other} could be the label or the code of a "
                f"value. Write it as {with_code(other)!r} or as {with_code(value)!r}."
            )
    return [
        one for one in values if {value_key(one), code_of(one), value_key(with_code(one))} & keys
    ]


def without_codes(column: pd.Series, keys: set[Hashable], labels: Sequence[Any] = ()) -> pd.Series:
    """The column with the values that have these keys, or `labels` that have them, missing."""
    if not keys:
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        gone = declared_among(list(column.cat.categories), keys, column.name)
        return column.cat.remove_categories(gone) if gone else column
    keys = keys | set(map(code_of, declared_among(labels, keys, column.name)))
    if pd.api.types.is_numeric_dtype(column):
        hit = column.isin([key for key in keys if not isinstance(key, str)]).to_numpy()
    else:
        places, values = distinct(column)
        hit = for_rows((value_key(value) in keys for value in values), places, False, bool)
    return column.mask(hit).infer_objects() if hit.any() else column


def says_no_answer(label: Any) -> bool:
    """Say whether a label's wording stands for no answer."""
    return bool(_NO_ANSWER.match(str(label)))


def is_high_code(code: Any) -> bool:
    """Whether it is 77, 88, 99, 998 or their like."""
    return bool(_HIGH_CODE.fullmatch(str(code)))


def odd_codes(values: Collection[Any]) -> set[int]:
    """The codes that stand apart from a scale, as those for no answer do.

    These are negative codes, unless the scale runs from -k to k; 99 and its like on a short scale;
    and 7, 8 or 9 after a gap, on a scale that has no other.
    """
    codes = {code for code in map(code_of, values) if isinstance(code, int)}
    high = set(filter(is_high_code, codes))
    positive = {code for code in codes - high if code > 0}
    highest, gap = max(positive, default=0), min({*range(1, 12)} - positive, default=12)
    mirrored = {code for code in codes if -highest <= code < 0}
    symmetric = -highest in mirrored and 2 * len(mirrored) > len(positive)
    odd = {code for code in codes if code < 0} - (mirrored if symmetric else set())
    beyond = {code for code in positive if code > gap}
    odd |= beyond if gap > 1 and beyond <= {7, 8, 9} else set()
    return odd | (high if highest <= _LONGEST_SCALE else set())


def _keys(codes: Codes) -> set[Hashable]:
    several = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    return {value_key(plain(code)) for code in several if code is not None}
