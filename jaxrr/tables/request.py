"""Which file to read, and what is wanted from it."""

import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxrr.errors import InputError
from jaxrr.tables.columns import find_column, matching_columns
from jaxrr.tables.missing import Missing, declared_codes

Role = Literal["label", "number"] | None


@dataclass(frozen=True)
class TableFile:
    """A path with `read_table`'s options, to be read once the wanted columns are known."""

    path: Path
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | Sequence[int] | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    @property
    def header_rows(self) -> list[int] | None:
        """The rows that the user gave as the header, or None if it is to be found."""
        rows = None if self.header is None else np.ravel(self.header).tolist()
        if not all(isinstance(n, int) and n > 0 for n in rows or ()):
            raise InputError(f"header must be row numbers, counted from 1, not {self.header!r}.")
        return rows


class Wanted(NamedTuple):
    """A column to read: the caller's name for it, its place, its use and its missing codes."""

    name: Any
    place: int
    role: Role
    missing: set[Hashable]


class Request(NamedTuple):
    """The arguments of `as_frame`."""

    columns: Sequence[str] | None
    missing: Missing
    labels: Collection[str | None]
    numbers: Collection[str | None]
    what: str

    @property
    def named(self) -> list[str]:
        return [name for name in (*self.numbers, *self.labels) if isinstance(name, str)]

    def resolve(self, header: Sequence[Any]) -> list[Wanted]:
        """Find each requested column in the header, with its role and its missing codes."""
        names = [name for name in header if name != ""] if self.columns is None else self.columns
        places = {name: find_column(header, name, self.what) for name in names}
        roles: dict[int, Role] = {
            at: "label" if name in self.labels else "number"
            for name in self.named
            for at in matching_columns(header, name)
        }
        codes = declared_codes(self.missing, header, self.what)
        return [Wanted(name, at, roles.get(at), codes[at]) for name, at in places.items()]
