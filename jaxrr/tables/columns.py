"""Finding columns by name."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables.spelling import tidy


def require_columns(
    frame: pd.DataFrame, names: Iterable[str], what: str = "the data"
) -> pd.DataFrame:
    """The frame with these columns spelled as in `names`, or an error that suggests near names.

    Use the frame that is returned: a header in another letter case or with stray spaces counts
    as the column, and is renamed there.
    """
    header = list(frame.columns)
    found = {name: find_column(header, name, what) for name in names}
    renamed = dict(enumerate(header)) | {place: name for name, place in found.items()}
    frame = frame.set_axis(list(renamed.values()), axis="columns")
    twice = {name: frame.iloc[:, place] for name, place in found.items() if name not in frame}
    return frame.assign(**twice)


def column_names(option: str, names: str | Iterable[str] | None) -> list[str]:
    """Read an option that names one column, several or none."""
    names = [] if names is None else [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"`{option}` must list names of columns, each once, not {listed(names)}.")
    return names


def matching_columns(header: Sequence[Any], name: Any) -> list[int]:
    """Find the columns with exactly this name or, if there are none, with a like spelling."""
    exact = [place for place, column in enumerate(header) if column == name]
    key = _key(name)
    return exact or [place for place, column in enumerate(header) if _key(column) == key]


def find_column(header: Sequence[Any], name: Any, what: str) -> int:
    """Return the position of the one column that matches a name, and refuse none or several."""
    places = matching_columns(header, name)
    if len(places) > 1:
        raise InputError(
            f"{len(places)} columns of {what} could be {name!r}: "
            f"{listed(header[place] for place in places)}. Give them different names."
        )
    if not places:
        by_key = {_key(column): column for column in header}
        near = [by_key[key] for key in difflib.get_close_matches(_key(name), by_key)]
        hint = f"Did you mean {listed(near)}?" if near else f"Its columns: {listed(header, 20)}."
        raise InputError(f"There is no column {name!r} in {what}. {hint}")
    return places[0]


def _key(name: Any) -> str:
    return tidy(str(name)).casefold()
