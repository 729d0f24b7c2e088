"""The waves of a survey, and where each lies in time."""

import re
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.dates import parse_days, parse_periods
from jaxrr.tables.labels.levels import MISSING, UNSEEN, Levels, Unseen, as_column, is_ordered, named
from jaxrr.tables.spelling import Labelled, code_of, distinct, for_rows, is_blank, plain, value_key

_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(\d\d)?")
_FIX = (
    "Use numbers that count the waves, dates as year-month-day, or an ordered categorical: "
    "pd.Categorical(column, categories=[first, second, ...], ordered=True)."
)


@dataclass(frozen=True)
class Waves:
    """The observed waves in time order. `scale` is every category of an ordered categorical."""

    observed: Levels
    scale: Levels | None = None

    @classmethod
    def of(cls, column: Any) -> Self:
        """From numbers, dates, date text, periods or an ordered categorical."""
        column = as_column(column)
        if not len(levels := Levels.of(column)):
            raise InputError(f"{named(column)} has no waves: all its values are missing.")
        scale = Levels.stated(column.cat.categories) if is_ordered(column) else None
        if scale and not _runs_forward(levels.values):
            return cls(levels, scale)
        labels = _parsed(levels.values, column.name)
        if (moments := _moments(labels)).hasnans:
            odd = listed(levels.labels[moments.isna()])
            raise InputError(f"{named(column)} has {odd}, so its waves have no order. {_FIX}")
        _refuse_year_and_period(moments, named(column))
        _, first = np.unique(moments, return_index=True)
        labelled = any(isinstance(one, Labelled) for one in levels.values)
        return cls(Levels(tuple(labels[at] for at in first)), scale if labelled else None)

    @property
    def labels(self) -> pd.Index:
        return self.observed.labels

    def __len__(self) -> int:
        return len(self.observed)

    def codes(self, column: Any, *, unseen: Unseen = "error") -> np.ndarray:
        """Each row's wave, as int32: -1 where missing, and -2 where unseen if that is "mark"."""
        places, times = self._distinct_times(column := as_column(column))
        found = pd.Index(self._observed_times).get_indexer(times)
        found = np.where(np.isnan(times), MISSING, np.where(found < 0, UNSEEN, found))
        codes = for_rows(found, places, MISSING, np.int32)
        if unseen != "mark":
            self.observed.refuse_unseen(column, codes == UNSEEN)
        return codes

    def position(self, values: Any) -> np.ndarray:
        """The time of any wave, seen or not, in median gaps after the first; NaN where missing."""
        places, times = self._distinct_times(column := as_column(values))
        observed = self._observed_times
        gap = statistics.median_low(np.diff(observed)) if len(observed) > 1 else 1.0
        positions = for_rows((times - observed[0]) / gap, places, np.nan, float)
        (self.scale or self.observed).refuse_unseen(column, np.isinf(positions))
        if self._observed_moments.dtype.kind == "f" and not np.isin(times, observed).all():
            _refuse_year_and_period(pd.Index(np.union1d(times, observed)), named(column))
        return positions.round(9)

    def to_json(self) -> dict[str, Any]:
        """Return the waves and their scale in a form that JSON can hold."""
        return self.observed.to_json() | {"scale": self.scale and self.scale.to_json()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild the waves from the result of `to_json`."""
        return cls(Levels.from_json(saved), saved["scale"] and Levels.from_json(saved["scale"]))

    @cached_property
    def _observed_moments(self) -> pd.Index:
        return _moments(self._as_times(self.observed.values, None))

    @cached_property
    def _observed_times(self) -> np.ndarray:
        return self._distinct_times(pd.Series(self.observed.values, dtype=object))[1]

    def _as_times(self, values: Sequence[Any], name: object) -> list[Any]:
        """Ordered categories count as their labels or codes, if those are times, or as ranks."""
        if self.scale is None:
            return _parsed(values, name)
        places, codes = self.scale.find_all(values, f"Column {name!r}"), self.scale.values
        if not _runs_forward(self.observed.values):
            codes = tuple(map(code_of, codes))
            if not _runs_forward(codes):
                return [None if at < 0 else at for at in places]
        times = [one if at < 0 else codes[at] for one, at in zip(values, places, strict=True)]
        return _parsed(times, name)

    def _distinct_times(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """In the survey's own unit; infinite for a value that is no time of that kind."""
        places, values = distinct(column)
        observed = self._observed_moments
        dated = isinstance(observed, pd.DatetimeIndex)
        moments = (_dates if dated else _numbers)(self._as_times(values, column.name))
        times = _calendar_times(moments, observed) if dated else moments.to_numpy()
        blank = np.array([is_blank(value) for value in values], bool)
        return places, np.where(blank, np.nan, np.where(np.isnan(times), np.inf, times))


def _runs_forward(values: Sequence[Any]) -> bool:
    """Whether ordered categories are themselves increasing times, whose gaps then count."""
    with suppress(InputError):
        _refuse_year_and_period(moments := _moments(_parsed(values, None)), "")
        return not moments.hasnans and moments.is_monotonic_increasing and moments.is_unique
    return False


def _refuse_year_and_period(moments: pd.Index, what: str) -> None:
    """As numbers, the weeks 202052 and 202101 or the quarters 2020.4 and 2021.1 lie far apart."""
    if moments.dtype.kind != "f" or len(numbers := moments.dropna()) < 2:
        return
    part, year = np.modf(numbers / 10 ** max(len(str(int(numbers.max()))) - 4, 0))
    packed = ((year >= 1900) & (year < 2100) & (part > 0) & (part < 0.535)).all()
    # Of waves that are months apart, a fraction is more likely a fraction of the year.
    gaps = np.diff(np.sort(numbers))
    often = numbers.min() > 2100 or gaps.min() < 0.11
    # Even gaps, as of the school years 201920, 202021 and 202122, are right as they stand.
    if not numbers.is_unique or (packed and often and len(set(year)) > 1 and np.ptp(gaps) > 1e-6):
        shown = listed(map(plain, numbers))
        raise InputError(f"{what} has {shown}, like a year and a period in it. {_FIX}")


def _parsed(values: Sequence[Any], name: object) -> list[Any]:
    """The values, with date text as dates or periods."""
    texts = [one for one in values if isinstance(one, str) and isinstance(value_key(one), str)]
    texts = [one for one in texts if any(map(str.isdigit, one))]
    dates = parse_days(texts, name) if texts else []
    dates = parse_periods(texts, name) if dates is None else dates
    by_text = {} if dates is None else dict(zip(texts, dates, strict=True))
    return [by_text.get(value, value) for value in values]


def _moments(values: Sequence[Any]) -> pd.Index:
    """As dates or as numbers, whichever more of the values are."""
    return min(_dates(values), _numbers(values), key=lambda moments: moments.isna().sum())


def _numbers(values: Sequence[Any]) -> pd.Index:
    keys = pd.Index([np.nan if isinstance(k, str) else k for k in map(value_key, values)], float)
    return keys.where(np.isfinite(keys))


def _dates(values: Sequence[Any]) -> pd.DatetimeIndex:
    def date(value: Any) -> Any:
        if isinstance(value, pd.Period | pd.Timestamp):
            return value.start_time if isinstance(value, pd.Period) else value.tz_localize(None)
        # As numbers, 202012 and 202101 would lie 89 waves apart.
        packed = f"{value}01"[:8] if _PACKED_DATE.fullmatch(str(value)) else ""
        return pd.to_datetime(packed, format="%Y%m%d", errors="coerce") if packed else None

    return pd.DatetimeIndex(list(map(date, values))).as_unit("us")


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
