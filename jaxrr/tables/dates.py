"""Dates written as text."""

import re
from collections.abc import Sequence

import pandas as pd

from jaxrr.errors import InputError

_CLOCK = r"(?:[ T]+(\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[AaPp][Mm])?) ?(?:Z|UTC|[+-][\d:]+)?)?"
_DATE = re.compile(r"(\w{1,9})[-/., ]+(\w{1,9})[-/., ]+(\d{1,4})" + _CLOCK)
_QUARTER = re.compile(r"(\d{4})[-/ ]?Q([1-4])|Q([1-4])[-/ ]?(\d{4})", re.IGNORECASE)
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_DAY_FORMATS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d"]
_SHORT_YEAR_FORMATS = ["%d %m %y", "%m %d %y", "%d %b %y", "%b %d %y"]
_MONTH_FORMATS = ["%Y %m", "%m %Y", "%b %Y", "%Y %b", "%YM%m"]


def parse_days(texts: Sequence[str], name: object) -> pd.DatetimeIndex | None:
    """The dates, or None if the texts are not all dates. Day and month are never guessed."""
    days, clocks = [], []
    for text in texts:
        if not (match := _DATE.fullmatch(_ORDINAL.sub("", text.strip()))):
            return None
        days.append(_fields(" ".join(match.groups()[:3])))
        clocks.append(match[4] or "00:00")
    dates = _only_reading(days, _DAY_FORMATS + _SHORT_YEAR_FORMATS, texts, name)
    if dates is None:
        return None
    times = pd.to_datetime([f"2000-01-01 {one}" for one in clocks], format="mixed", errors="coerce")
    return None if times.hasnans else dates + (times - times.normalize())


def parse_periods(texts: Sequence[str], name: object) -> pd.PeriodIndex | None:
    """Quarters such as 2020Q1, or months such as 2020-01 and Jan 2020; else None."""
    quarters = [match for text in texts if (match := _QUARTER.fullmatch(text.strip()))]
    if len(quarters) == len(texts):
        return pd.PeriodIndex([f"{q[1] or q[4]}Q{q[2] or q[3]}" for q in quarters], freq="Q")
    months = _only_reading([_fields(text) for text in texts], _MONTH_FORMATS, texts, name)
    return None if months is None else months.to_period("M")


def _fields(text: str) -> str:
    """Fields set apart by one space, with month names cut to three letters."""
    return re.sub(r"([A-Za-z]{3})[A-Za-z]+", r"\1", re.sub(r"[-/., ]+", " ", text.strip()))


def _only_reading(
    fields: list[str], formats: list[str], texts: Sequence[str], name: object
) -> pd.DatetimeIndex | None:
    """By the formats that fit every date, or else by any, if each date has just one reading."""
    tried = (pd.to_datetime(fields, format=form, errors="coerce").as_unit("us") for form in formats)
    readings = pd.DataFrame(dict(enumerate(tried)))
    whole = readings.dropna(axis="columns")
    earliest, latest = ((readings if whole.empty else whole).agg(end, 1) for end in ("min", "max"))
    if earliest.hasnans:
        return None
    for at in earliest.index[earliest != latest]:
        raise InputError(
            f"Column {name!r} has the date {texts[at]!r}, which could be {latest[at]:%Y-%m-%d} or "
            f"{earliest[at]:%Y-%m-%d}. Write dates as year-month-day."
        )
    return pd.DatetimeIndex(earliest)
