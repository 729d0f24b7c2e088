"""The categories of a response."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.labels.levels import UNSEEN, Levels, as_column, is_ordered, named
from jaxrr.tables.missing import value_codes
from jaxrr.tables.spelling import sorting_key, value_key

_SUCCESSES = {1, "yes", "y", "ja", "oui", "si", "sí", "sì", "sim"}
_HIGH_MISSING_CODES = {77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 9998, 9999}
_LONGEST_SCALE = 20
_NO_ANSWER = re.compile(r"(?i)^(refus|don.?t know|do not know|no answer|not applicable|missing)")


def response_levels(column: Any, family: str, order: Iterable[Any] | None = None) -> Levels:
    """The categories of a binary, nominal or ordinal response; a binary success comes last.

    A stated `order` is taken as it is, and may list categories that nobody chose.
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
        return Levels(tuple(sorted(seen.values, key=lambda one: value_key(one) in _SUCCESSES)))
    return seen if is_ordered(column) else _in_numerical_order(column, seen)


def _stated(column: pd.Series, seen: Levels, order: Iterable[Any]) -> Levels:
    # The order of a labelled column may be given by its codes.
    behind = {value_key(code): label for label, code in value_codes(column).items()}
    levels = Levels.stated(order)
    if all(seen.find(one) == UNSEEN and value_key(one) in behind for one in levels.values):
        levels = Levels(tuple(behind[value_key(one)] for one in levels.values))
    if left_out := [value for value in seen.values if levels.find(value) == UNSEEN]:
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
    behind = value_codes(column)
    keys = {label: behind.get(label, value_key(label)) for label in seen.values}
    codes = {label: key for label, key in keys.items() if isinstance(key, int)}
    odd = _odd_codes(set(codes.values()))
    # With a label, 99 may be a nominal "Other"; on a scale, "Don't know" is no top category.
    suspects = {
        label: code
        for label, code in codes.items()
        if (code in odd and (code < 0 or label not in behind or family != "nominal"))
        or (family == "ordinal" and _NO_ANSWER.search(str(label)))
    }
    if suspects and len(suspects) < len(seen):
        shown = [f"{code} ({one})" if one in behind else code for one, code in suspects.items()]
        raise InputError(
            f"{named(column)} has {listed(shown)}, which may stand for no answer. If so, declare "
            f"missing={list(suspects.values())}; if not, list every category in `order`."
        )


def _odd_codes(codes: set[int]) -> set[int]:
    """Negative codes, unless the scale runs from -k to k, and 99 and its like on a short scale."""
    positive = {code for code in codes - _HIGH_MISSING_CODES if code > 0}
    highest = max(positive, default=0)
    mirrored = {code for code in codes if -highest <= code < 0}
    symmetric = -highest in mirrored and 2 * len(mirrored) > len(positive)
    negative = {code for code in codes if code < 0} - (mirrored if symmetric else set())
    return negative | (codes & _HIGH_MISSING_CODES if highest <= _LONGEST_SCALE else set())
