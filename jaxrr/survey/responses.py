"""The categories of a response."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.labelled import value_labels
from jaxrr.tables.labels.levels import UNSEEN, Levels, as_column, is_ordered, named
from jaxrr.tables.missing import odd_codes, says_no_answer
from jaxrr.tables.spelling import Labelled, code_of, sorting_key, value_key, with_code

_YES = {"yes", "y", "ja", "oui", "si", "sí", "sì", "sim"}
_NO = {"no", "n", "nein", "nee", "non", "não"}
# The number and the word of an answer such as "1. Yes" or "(2) No, never".
_OPENING = re.compile(r"\W?(?:(\d+)\W+)?([^\W\d]+)(?:\s*[,.:;(-]|$)|\W?(\d+)[.):\]]\s")


def response_levels(column: Any, family: str, order: Iterable[Any] | None = None) -> Levels:
    """Find and check the categories of a binary, nominal or ordinal response.

    A binary success comes last. A stated `order` is taken as it is, and may list categories that
    nobody chose.
    """
    if family not in ("binary", "nominal", "ordinal"):
        raise InputError(f"family must be 'binary', 'nominal' or 'ordinal', not {family!r}.")
    column = as_column(column)
    seen = Levels.of(column)
    if order is None:
        _refuse_missing_codes(column, seen, family)
    levels = seen if order is None else _stated(column, seen, order)
    if len(seen) < 2:
        found = f"the single category {listed(seen.values)}" if len(seen) else "no answers"
        raise InputError(f"{named(column)} has {found}. A response needs two categories or more.")
    if family == "binary" and len(levels) != 2:
        raise InputError(
            f"{named(column)} has {len(levels):,} categories ({listed(levels.values)}), but a "
            "binary response has two. Declare the others missing, or use a nominal or ordinal "
            "family."
        )
    if order is not None or family == "nominal":
        return levels
    if family == "binary":
        return Levels(tuple(sorted(seen.values, key=_likeness_to_success)))
    return seen if is_ordered(column) else _in_numerical_order(column, seen)


def _likeness_to_success(label: Any) -> tuple[bool, bool, bool]:
    """A yes is the success and a no is not, whatever their codes. Otherwise the code 1 is."""
    opening = _OPENING.match(str(value_key(label)))
    number, word = (opening[1] or opening[3], opening[2]) if opening else (None, None)
    code = int(number) if number and not isinstance(label, Labelled) else code_of(label)
    return word in _YES, word not in _NO, code == 1


def _scale(column: pd.Series, seen: Levels) -> Levels:
    """With the categories that nobody chose, where the column declares them."""
    return Levels.stated(column.cat.categories) if is_ordered(column) else seen


def _stated(column: pd.Series, seen: Levels, order: Iterable[Any]) -> Levels:
    """An order may be given in codes, and is then reported in their labels."""
    stated, scale = Levels.stated(order).values, _scale(column, seen)
    meant = [scale.values[at] if at >= 0 else None for at in scale.find_all(stated, "The order")]
    levels = Levels.stated(
        label if isinstance(label, Labelled) and value_key(label) != value_key(one) else one
        for one, label in zip(stated, meant, strict=True)
    )
    places = zip(seen.values, levels.find_all(seen.values, named(column)), strict=True)
    if left_out := [value for value, at in places if at == UNSEEN]:
        raise InputError(
            f"{named(column)} has {listed(left_out)}, which the order "
            f"({listed(levels.values, 12)}) leaves out. Add them to it, or declare them missing."
        )
    return levels


def _in_numerical_order(column: pd.Series, seen: Levels) -> Levels:
    if any(isinstance(value_key(value), str) for value in seen.values):
        raise InputError(
            f"{named(column)} is text with no stated order ({listed(seen.values, 12)}). List its "
            "categories from lowest to highest in `order`, or make it an ordered categorical."
        )
    return Levels(tuple(sorted(seen.values, key=sorting_key)))


def _refuse_missing_codes(column: pd.Series, seen: Levels, family: str) -> None:
    labels = {code_of(one): one for one in value_labels(column)}
    values = [labels.get(code_of(one), one) for one in seen.values]
    odd = odd_codes(_scale(column, seen).values)

    def is_suspect(value: Any) -> bool:
        code: Any = code_of(value)
        if family == "nominal" and isinstance(value, Labelled):
            return code in odd and code < 0  # with a label, 99 may be "Other"
        return code in odd or value == "NA" or (family == "ordinal" and says_no_answer(value))

    if 0 < len(suspects := list(filter(is_suspect, values))) < len(seen):
        codes = [one if isinstance(code_of(one), str) else code_of(one) for one in suspects]
        raise InputError(
            f"{named(column)} has {listed(map(with_code, suspects))}, which may stand for no "
            f"answer. If so, declare missing={codes}; if not, list every category in `order`."
        )
