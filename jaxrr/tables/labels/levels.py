"""The labels of a column, in order."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.spelling import (
    Labelled,
    code_of,
    distinct,
    for_rows,
    is_blank,
    plain,
    sorting_key,
    spelling_key,
    tidy,
    value_key,
    with_code,
)

MISSING = -1
UNSEEN = -2
Unseen = Literal["error", "mark"]


def _tidy_key(value: Any) -> Hashable:
    return tidy(value) if type(value) is str else value


_STRICT_TO_LOOSE: list[Callable[[Any], Hashable]] = [plain, _tidy_key, spelling_key, value_key]


@dataclass(frozen=True)
class Levels:
    """Labels in order. A value finds its level by label or by code, never by position."""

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
        used = [
            (v, n) for v, n in zip(values, counts.tolist(), strict=True) if n and not is_blank(v)
        ]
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
        codes = for_rows(self.find_all(values, named(column)), places, MISSING, np.int32)
        if unseen != "mark":
            self.refuse_unseen(column, codes == UNSEEN)
        return codes

    def refuse_unseen(self, column: pd.Series, unseen: np.ndarray) -> None:
        """Raise an error that lists the values in the rows marked `unseen`, if there are any."""
        if unseen.any():
            raise InputError(
                f"{named(column)} has {listed(map(plain, column[unseen].unique()))}, not among the "
                f"known labels ({listed(self.values, 12)}). Recode or drop those rows."
            )

    def find(self, value: Any) -> int:
        """The level of one value."""
        return self.find_all([value], "The list of labels")[0]

    def find_all(self, values: Sequence[Any], what: str) -> list[int]:
        """The levels of a column's distinct values, by label or, if one side has labels, by code.

        Where labels such as "1" and "2" are also other values' codes, the column is read in the
        way that matches all of it.
        """
        by_label = [self._by_label(value) for value in values]
        if len(set(by_label)) < len(by_label):
            # The district "1.10" may be the number 1.1, but not in a column that also has "1.1".
            present = set(keys := [spelling_key(str(value)) for value in values])
            for place, at in enumerate(by_label):
                if at >= 0 and keys[place] != (own := spelling_key(str(self.values[at]))):
                    by_label[place] = UNSEEN if own in present else at
        if not any(isinstance(one, Labelled) for one in values) and not self._codes[False]:
            return by_label
        by_code = [self._codes[isinstance(v, Labelled)].get(code_of(v), UNSEEN) for v in values]
        pairs = zip(values, by_label, by_code, strict=True)
        if not (torn := [one for one, label, code in pairs if 0 <= label != code >= 0]):
            return list(map(max, by_label, by_code))
        whole = [reading for reading in (by_label, by_code) if UNSEEN not in reading]
        if len(whole) == 1 or (whole and all(one in self.values for one in values)):
            return whole[0]
        raise InputError(
            f"{what} has {listed(map(with_code, torn))}, which could be the labels or the codes of "
            f"{listed(map(with_code, self.values))}. Give the labels as text, in both tables."
        )

    def _by_label(self, value: Any) -> int:
        """Under the strictest comparison that singles a level out."""
        if is_blank(value):
            return MISSING
        found = (lookup.get(key(value)) for key, lookup in self._lookups.items())
        return next((at for at in found if at is not None), UNSEEN)

    @cached_property
    def _lookups(self) -> dict[Callable[[Any], Hashable], dict[Hashable, int]]:
        lookups: dict[Any, dict[Hashable, int]] = {key: {} for key in _STRICT_TO_LOOSE}
        for key, lookup in lookups.items():
            for at, label in enumerate(map(key, self.values)):
                lookup[label] = UNSEEN if label in lookup else at
        return lookups

    @cached_property
    def _codes(self) -> dict[bool, dict[Hashable, int]]:
        """For labelled and for bare values, the levels of the other kind. Two files' labels may
        number their values differently, so labelled values meet each other by label alone."""
        codes: dict[bool, dict[Hashable, int]] = {True: {}, False: {}}
        for at, value in enumerate(self.values):
            codes[not isinstance(value, Labelled)][code_of(value)] = at
        return codes

    def to_json(self) -> dict[str, Any]:
        """Return the labels in a form that JSON can hold."""
        return {"labels": [_encoded(value) for value in self.values]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild the levels from the result of `to_json`."""
        return cls(tuple(_decoded(value) for value in saved["labels"]))


def as_column(values: Any) -> pd.Series:
    """Return the values as a pandas Series."""
    return values if isinstance(values, pd.Series) else pd.Series(values)


def is_ordered(column: pd.Series) -> bool:
    """Say whether a column is an ordered categorical."""
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.cat.ordered)


def named(column: pd.Series) -> str:
    """Name a column for the start of a message."""
    return "The column" if column.name is None else f"Column {column.name!r}"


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
    if isinstance(value, Labelled):
        return {"label": str(value), "code": value.code}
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
    if "label" in saved:
        return Labelled(saved["label"], saved["code"])
    if "date" in saved:
        date = pd.Timestamp(saved["date"])
        return date.tz_convert(saved["zone"]) if saved["zone"] else date
    if "period" in saved:
        return pd.Period(ordinal=saved["period"], freq=saved["frequency"])
    if "interval" in saved:
        return pd.Interval(*map(_decoded, saved["interval"]), closed=saved["closed"])
    return float(saved["number"])
