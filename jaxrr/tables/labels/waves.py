"""The waves of a survey, and where each lies in time."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.dates import parse_days, parse_periods
from jaxrr.tables.labels.levels import (
    MISSING,
    UNSEEN,
    Levels,
    Unseen,
    as_column,
    is_ordered,
    named,
    refuse_unseen,
)
from jaxrr.tables.spelling import distinct, for_rows, is_blank, value_key

_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(\d\d)?")


@dataclass(frozen=True)
class Waves:
    """The observed waves in time order. `scale` is every category, if time is only an order."""

    observed: Levels
    scale: Levels | None = None

    @classmethod
    def of(cls, column: Any) -> Self:
        """From numbers, dates, date text, periods or an ordered categorical."""
        column = as_column(column)
        levels = Levels.of(column)
        if not len(levels):
            raise InputError(f"{named(column)} has no waves: all its values are missing.")
        if is_ordered(column) and not _runs_forward(levels.values):
            return cls(levels, Levels.stated(column.cat.categories))
        if (moments := _moments(levels.values, column.name)) is None:
            odd = [one for one in levels.values if _moments([one], column.name) is None]
            raise InputError(
                f"{named(column)} has {listed(odd or levels.values)}, so its waves have no order "
                "in time. Use numbers, dates as year-month-day, or an ordered categorical: "
                "pd.Categorical(column, categories=[first, second, ...], ordered=True)."
            )
        _, first = np.unique(moments, return_index=True)
        labels = _parsed(levels.values, column.name)
        return cls(Levels(tuple(labels[at] for at in first)))

    @property
    def labels(self) -> pd.Index:
        return self.observed.labels

    def __len__(self) -> int:
        return len(self.observed)

    def codes(self, column: Any, *, unseen: Unseen = "error") -> np.ndarray:
        """Each row's wave, as int32: -1 where missing, and -2 where unseen if that is "mark"."""
        if self.scale is not None:
            return self.observed.codes(column, unseen=unseen)
        column = as_column(column)
        places, times = self._distinct_times(column)
        found = pd.Index(self._observed_times).get_indexer(times)
        found = np.where(np.isnan(times), MISSING, np.where(found < 0, UNSEEN, found))
        codes = for_rows(found, places, MISSING, np.int32)
        if unseen != "mark":
            refuse_unseen(column, codes == UNSEEN, self.observed.values)
        return codes

    def position(self, values: Any) -> np.ndarray:
        """The time of any wave, seen or not, in median gaps after the first; NaN where missing."""
        column = as_column(values)
        places, times = self._distinct_times(column)
        observed = self._observed_times
        gap = statistics.median_low(np.diff(observed)) if len(observed) > 1 else 1.0
        positions = for_rows((times - observed[0]) / gap, places, np.nan, float)
        refuse_unseen(column, np.isinf(positions), (self.scale or self.observed).values)
        return positions.round(9)

    def to_json(self) -> dict[str, Any]:
        return self.observed.to_json() | {"scale": self.scale and self.scale.to_json()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(Levels.from_json(saved), saved["scale"] and Levels.from_json(saved["scale"]))

    @cached_property
    def _observed_times(self) -> np.ndarray:
        return self._times(self.observed.values, None)

    @cached_property
    def _observed_moments(self) -> pd.Index:
        return _moments(self.observed.values, None)

    def _distinct_times(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        places, values = distinct(column)
        filled = [at for at, value in enumerate(values) if not is_blank(value)]
        times = np.full(len(values), np.nan)
        if filled:
            times[filled] = self._times([values[at] for at in filled], column.name)
        return places, times

    def _times(self, values: Sequence[Any], name: object) -> np.ndarray:
        """Times in the survey's own unit; infinite for a value that is no time of that kind."""
        if self.scale is not None:
            ranks = np.array([self.scale.find(value) for value in values])
            return np.where(ranks < 0, np.inf, ranks)
        observed = self._observed_moments
        dated = isinstance(observed, pd.DatetimeIndex)
        moments = _dates(_parsed(values, name)) if dated else _numbers(values)
        if moments is not None:
            return _calendar_times(moments, observed) if dated else moments.to_numpy()
        if len(values) == 1:
            return np.array([np.inf])
        return np.concatenate([self._times([value], name) for value in values])


def _runs_forward(values: Sequence[Any]) -> bool:
    """Whether ordered categories are themselves increasing times, whose gaps then count."""
    try:
        moments = _moments(values, None)
    except InputError:
        return False
    return moments is not None and moments.is_monotonic_increasing and moments.is_unique


def _parsed(values: Sequence[Any], name: object) -> list[Any]:
    """The values, with date text as dates or periods."""
    texts = [value for value in values if isinstance(value, str)]
    if not texts or _numbers(texts) is not None:
        return list(values)
    dates = parse_days(texts, name)
    if dates is None:
        dates = parse_periods(texts, name)
    by_text = {} if dates is None else dict(zip(texts, dates, strict=True))
    return [by_text.get(value, value) for value in values]


def _moments(values: Sequence[Any], name: object) -> pd.Index | None:
    dates = _dates(_parsed(values, name))
    return _numbers(values) if dates is None else dates


def _numbers(values: Sequence[Any]) -> pd.Index | None:
    keys = [value_key(value) for value in values]
    finite = all(isinstance(key, int | float) and np.isfinite(float(key)) for key in keys)
    return pd.Index(keys, dtype=float) if finite else None


def _dates(values: Sequence[Any]) -> pd.DatetimeIndex | None:
    dates = []
    for value in values:
        if isinstance(value, pd.Period):
            dates.append(value.start_time)
        elif isinstance(value, pd.Timestamp):
            dates.append(value.tz_localize(None))
        elif _PACKED_DATE.fullmatch(str(value)):
            # As numbers, 202012 and 202101 would lie 89 waves apart.
            dates.append(pd.to_datetime(f"{value}01"[:8], format="%Y%m%d", errors="coerce"))
        else:
            return None
    index = pd.DatetimeIndex(dates).as_unit("us")
    return None if index.hasnans else index


def _calendar_times(dates: pd.DatetimeIndex, observed: pd.DatetimeIndex) -> np.ndarray:
    """In months if the observed waves keep to one day of the month, and else in days."""
    day = pd.Timedelta(days=1)
    days = ((dates - observed[0]) / day).to_numpy()
    anchor = 31 if observed.is_month_end.all() else observed.day.max()
    on_anchor = observed.day == np.minimum(anchor, observed.days_in_month)
    if not on_anchor.all() or not observed.to_period("M").is_unique:
        return days
    past_anchor = (dates - dates.normalize()) / day + dates.day
    past_anchor -= np.minimum(anchor, dates.days_in_month)
    return (12 * dates.year + dates.month + past_anchor / 31).to_numpy(float)
