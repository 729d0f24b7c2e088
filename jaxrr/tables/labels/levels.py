"""The labels of a column, in order."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.spelling import (
    distinct,
    for_rows,
    is_blank,
    plain,
    sorting_key,
    spelling_key,
    tidy,
    value_key,
)

MISSING = -1
UNSEEN = -2
Unseen = Literal["error", "mark"]


def _tidy_key(value: Any) -> Hashable:
    return tidy(value) if isinstance(value, str) else value


_STRICT_TO_LOOSE: list[Callable[[Any], Hashable]] = [plain, _tidy_key, spelling_key, value_key]


@dataclass(frozen=True)
class Levels:
    """Labels in order. A value finds its level by label, never by position."""

    values: tuple[Any, ...]

    @classmethod
    def of(cls, column: Any) -> Self:
        """The labels that occur: in a categorical's order, or else sorted.

        Spellings of one label ("Yes", "yes ") are one level under the commonest of them, except
        in an ordered categorical, whose levels were declared.
        """
        column = as_column(column)
        places, values = distinct(column)
        counts = np.bincount(places[places >= 0], minlength=len(values))
        used = [(v, n) for v, n in zip(values, counts, strict=True) if n and not is_blank(v)]
        if is_ordered(column):
            return cls(tuple(value for value, _ in used))
        labels = _commonest_spellings(used)
        if not isinstance(column.dtype, pd.CategoricalDtype):
            labels.sort(key=sorting_key)
        return cls(tuple(labels))

    @classmethod
    def stated(cls, labels: Iterable[Any]) -> Self:
        """Exactly these labels, in this order."""
        if isinstance(labels, str | set | frozenset):
            raise InputError(f"Give the labels as a list, in order, not as {labels!r}.")
        values = tuple(map(plain, labels))
        if any(map(is_blank, values)):
            raise InputError(f"One of the labels {listed(values)} is empty. Remove it.")
        if twice := [key for key, n in Counter(map(_tidy_key, values)).items() if n > 1]:
            raise InputError(f"The labels list {listed(twice)} twice. Give each once.")
        return cls(values)

    @cached_property
    def labels(self) -> pd.Index:
        return pd.Index(list(self.values), tupleize_cols=False)

    def __len__(self) -> int:
        return len(self.values)

    def codes(self, column: Any, *, unseen: Unseen = "error") -> np.ndarray:
        """Each row's level, as int32: -1 where missing, and -2 where unseen if that is "mark"."""
        column = as_column(column)
        places, values = distinct(column)
        codes = for_rows(map(self.find, values), places, MISSING, np.int32)
        if unseen != "mark":
            refuse_unseen(column, codes == UNSEEN, self.values)
        return codes

    def find(self, value: Any) -> int:
        """The level of one value, under the strictest comparison that singles one out."""
        if is_blank(value):
            return MISSING
        for key, lookup in zip(_STRICT_TO_LOOSE, self._lookups, strict=True):
            if (code := lookup.get(key(value))) is not None:
                return code
        return UNSEEN

    @cached_property
    def _lookups(self) -> list[dict[Hashable, int]]:
        lookups: list[dict[Hashable, int]] = []
        for key in _STRICT_TO_LOOSE:
            lookups.append(lookup := {})
            for code, label in enumerate(map(key, self.values)):
                lookup[label] = UNSEEN if label in lookup else code
        return lookups

    def to_json(self) -> dict[str, Any]:
        return {"labels": [_encoded(value) for value in self.values]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(tuple(_decoded(value) for value in saved["labels"]))


def as_column(values: Any) -> pd.Series:
    return values if isinstance(values, pd.Series) else pd.Series(values)


def is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.cat.ordered)


def named(column: pd.Series) -> str:
    return "The column" if column.name is None else f"Column {column.name!r}"


def refuse_unseen(column: pd.Series, unseen: np.ndarray, known: Iterable[Any]) -> None:
    if unseen.any():
        raise InputError(
            f"{named(column)} has {listed(distinct(column[unseen].astype(object))[1])}, not among "
            f"the known labels ({listed(known, 12)}). Recode or drop those rows."
        )


def _commonest_spellings(used: list[tuple[Any, int]]) -> list[Any]:
    spellings: dict[Hashable, Counter[Any]] = {}
    for value, count in used:
        spellings.setdefault(spelling_key(value), Counter())[_tidy_key(value)] += count
    # Ties go by the spelling, so that the order of the rows changes nothing.
    return [
        min(counts.items(), key=lambda pair: (-pair[1], repr(pair[0])))[0]
        for counts in spellings.values()
    ]


def _encoded(value: Any) -> Any:
    if isinstance(value, pd.Timestamp):
        return {"date": value.isoformat(), "zone": value.tz and str(value.tz)}
    if isinstance(value, pd.Period):
        return {"period": value.ordinal, "frequency": value.freqstr}
    if isinstance(value, pd.Interval):
        ends = [value.left, value.right]
        ends = [end.item() if isinstance(end, np.generic) else end for end in ends]
        return {"interval": [_encoded(end) for end in ends], "closed": value.closed}
    if isinstance(value, float) and np.isinf(value):
        return {"number": str(value)}
    return value if isinstance(value, str | int | float) else str(value)


def _decoded(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    if "date" in saved:
        date = pd.Timestamp(saved["date"])
        return date.tz_convert(saved["zone"]) if saved["zone"] else date
    if "period" in saved:
        return pd.Period(ordinal=saved["period"], freq=saved["frequency"])
    if "interval" in saved:
        return pd.Interval(*map(_decoded, saved["interval"]), closed=saved["closed"])
    return float(saved["number"])
