"""Reading which areas are neighbours."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from jaxrr.datasets.geography import state_adjacency, states
from jaxrr.errors import InputError, listed
from jaxrr.tables import TableFile, as_frame
from jaxrr.tables.labels import UNSEEN, Levels
from jaxrr.tables.spelling import Labelled, code_of

US_STATES = "us-states"
_STATE_SPELLINGS = ["name", "abbreviation", "fips"]


def read_adjacency(adjacency: Any, column: pd.Series) -> tuple[Levels, np.ndarray]:
    """Read all the areas, spelled as in the data where they occur there, and the edges' codes.

    A pair whose second label is missing, or equals its first, lists an area with no neighbour.
    Where the adjacency names its areas in several ways, the way that fits the data is taken.
    """
    sampled = Levels.of(column)
    of_states = isinstance(adjacency, str) and adjacency == US_STATES
    ways = _state_pairs() if of_states else _pairs(adjacency)
    readings = [(pairs, Levels.of(pd.concat(pairs))) for pairs in ways]
    matches = [np.array(areas.find_all(sampled.values, "The area")) for _, areas in readings]
    best = np.argmin([(places == UNSEEN).sum() for places in matches])
    (pairs, areas), places = readings[best], matches[best]
    if (places == UNSEEN).any():
        raise InputError(
            f"The adjacency does not list {column.name} {listed(sampled.labels[places < 0])}; its "
            f"areas are {listed(areas.values)}. Use the same labels in both, and give an "
            "area with no neighbours a row with an empty second label."
        )
    if len(set(places)) < len(places):
        twins = sampled.labels[pd.Index(places).duplicated(keep=False)]
        raise InputError(f"{listed(twins)} in {column.name!r} spell one area. Use one spelling.")
    labels = _state_labels(areas, sampled, places) if of_states else list(areas.values)
    for place, label in zip(places, sampled.values, strict=True):
        labels[place] = label
    edges = np.stack([areas.codes(end) for end in pairs], axis=1)
    edges = edges[(edges.min(axis=1) >= 0) & (edges[:, 0] != edges[:, 1])]
    _refuse_names_beside_codes(edges, places, pairs)
    return Levels(tuple(labels)), np.unique(np.sort(edges, axis=1), axis=0)


def _state_pairs() -> list[list[pd.Series]]:
    """Names come first, since a labelled column's codes need not be FIPS codes."""
    borders, table = state_adjacency(contiguous=False), states().set_index("fips", drop=False)
    spellings = (table[name].astype(object) for name in _STATE_SPELLINGS)
    return [[borders[end].astype(object).map(one) for end in borders] for one in spellings]


def _state_labels(areas: Levels, sampled: Levels, places: np.ndarray) -> list[Any]:
    """Where the sampled states are labelled FIPS codes, the others too have a label and a code."""
    by_spelling = {
        spelling: Labelled(spelling if isinstance(spelling, str) else name, fips)
        for name, abbreviation, fips in states()[_STATE_SPELLINGS].to_numpy(object).tolist()
        for spelling in (name, abbreviation, fips)
    }
    labelled = [by_spelling[area] for area in areas.values]
    pairs = zip(sampled.values, places, strict=True)
    coded = all(code_of(one) == labelled[at].code for one, at in pairs)
    has_labels = any(isinstance(one, Labelled) for one in sampled.values)
    return list(labelled if coded and has_labels else areas.values)


def _pairs(adjacency: Any) -> list[list[pd.Series]]:
    """The two columns of pairs, for each way in which the adjacency names its areas."""
    table = _table(adjacency)
    square = table.shape[1] > 2 and table.shape[1] - len(table) in (0, 1)
    if table.shape[1] < 2 or (square and table.iloc[:, 1:].isin([0, 1]).all(axis=None)):
        raise InputError("The adjacency must be pairs of area labels, in its first two columns.")
    first, second, *rest = (column.astype(object) for _, column in table.items())
    if len(rest) >= 2 and _share_labels(first, rest[0]) and not _share_labels(first, second):
        # The Census Bureau's layout: a name and a code, and then the neighbour's. Its file of 2010
        # gives each county's own only on the first of its rows.
        return [[second.ffill(), rest[1]], [first.ffill(), rest[0]]]
    return [[first, second]]


def _table(adjacency: Any) -> pd.DataFrame:
    if isinstance(adjacency, dict):
        lists = {a: list(near) if is_list_like(near) else [near] for a, near in adjacency.items()}
        adjacency = [(a, b) for a, near in lists.items() for b in near or [None]]
    if not isinstance(adjacency, str | PathLike):
        if hasattr(adjacency, "columns"):
            return as_frame(adjacency, what="the adjacency")
        return pd.DataFrame(list(adjacency), dtype=object)
    file = adjacency if isinstance(adjacency, TableFile) else TableFile(Path(adjacency))
    with suppress(InputError):
        # A first row whose labels come again is a pair, and no header.
        rows = _as_labels(replace(file, header=[]))
        if _share_labels(rows.iloc[0, :2], rows.iloc[1:, :4].stack()):
            return rows
    return _as_labels(file)


def _as_labels(file: TableFile) -> pd.DataFrame:
    return as_frame(file, labels=list(as_frame(file).columns))


def _share_labels(one: pd.Series, other: pd.Series) -> bool:
    return bool((Levels.of(one).codes(other, unseen="mark") >= 0).any())


def _refuse_names_beside_codes(
    edges: np.ndarray, sampled: np.ndarray, pairs: list[pd.Series]
) -> None:
    """No map joins each sampled area to one unsampled area that has no other neighbour."""
    edges = np.unique(edges, axis=0)
    apart = len(np.unique(edges)) == edges.size > 4
    if apart and (np.isin(edges, sampled).sum(axis=1) <= 1).all():
        raise InputError(
            f"The adjacency joins each area to just one other, as in {pairs[0].iloc[0]!r} and "
            f"{pairs[1].iloc[0]!r}, so its first two columns look like a name and a code. Put an "
            "area in the first and its neighbour in the second."
        )
