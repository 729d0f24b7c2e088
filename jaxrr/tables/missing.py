"""Declared missing codes, and the codes behind value labels."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jaxrr.tables.columns import find_column, matching_columns
from jaxrr.tables.spelling import distinct, for_rows, plain, value_key

Codes = str | float | Iterable[Any] | None
Missing = Codes | Mapping[str, Codes]

_ATTRIBUTE = "jaxrr_value_codes"


def declared_codes(
    missing: Missing, header: Sequence[Any], chosen: Mapping[Any, int], what: str
) -> dict[Any, set[Hashable]]:
    """The keys of the missing codes of each chosen column."""
    if not isinstance(missing, Mapping):
        return dict.fromkeys(chosen, _keys(missing))
    by_place = {find_column(header, name, what): _keys(codes) for name, codes in missing.items()}
    return {name: by_place.get(place, set()) for name, place in chosen.items()}


def plain_codes(missing: Missing) -> Missing:
    """The same codes as lists of text and numbers, which can be saved."""
    if isinstance(missing, Mapping):
        return {name: sorted(_keys(codes), key=str) for name, codes in missing.items()}
    return sorted(_keys(missing), key=str)


def without_codes(column: pd.Series, keys: set[Hashable]) -> pd.Series:
    """The column with these codes missing. A labelled value goes by its label or its code."""
    if not keys:
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = value_codes(column)
        gone = [
            label
            for label in column.cat.categories
            if value_key(plain(label)) in keys or codes.get(label) in keys
        ]
        return column.cat.remove_categories(gone) if gone else column
    if pd.api.types.is_numeric_dtype(column):
        hit = column.isin([key for key in keys if not isinstance(key, str)]).to_numpy()
    else:
        places, values = distinct(column)
        hit = for_rows((value_key(value) in keys for value in values), places, False, bool)
    return column.mask(hit).infer_objects() if hit.any() else column


def record_value_codes(frame: pd.DataFrame, codes: Mapping[str, Mapping[str, Any]]) -> None:
    # As one string, because pandas deep-copies `attrs` in every operation.
    if codes:
        frame.attrs[_ATTRIBUTE] = json.dumps(codes)


def value_codes(column: pd.Series) -> dict[str, Any]:
    """The code that each label had in a Stata, SPSS or SAS file."""
    codes = json.loads(column.attrs.get(_ATTRIBUTE, "{}"))
    places = matching_columns(list(codes), column.name)
    return list(codes.values())[places[0]] if places else {}


def _keys(codes: Codes) -> set[Hashable]:
    if codes is None:
        return set()
    several = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    return {value_key(plain(code)) for code in several}
