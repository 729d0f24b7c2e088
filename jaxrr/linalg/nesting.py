"""Finding, on the host, which of a model's factors are nested in which."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from jaxrr.core.factors import Nesting
from jaxrr.core.model import Model

MOST_PADDING = 8  # times the levels; past it, a factor's levels are too unevenly spread to tabulate


def with_nesting(model: Model, index: Mapping[str, np.ndarray] | None = None) -> Model:
    """The same model, with each factor's `within` filled in, so that the solver can follow it.

    Args:
        model: any model.
        index: each factor's level in the rows that show the nesting. By default they are the
            model's own cells, which must then not be traced. Rows that are fitted later may be any
            of these.
    """
    if index is None:
        used = np.asarray(model.cells.counts).any(axis=0)
        index = {name: np.asarray(codes)[used] for name, codes in model.cells.index.items()}
    factors = dict(model.factors)
    grouping = {term.factor for term in model.terms if term.columns is None} & index.keys()
    finest_first = sorted(grouping, key=lambda name: (-factors[name].levels, name))
    for fine, coarse in combinations(finest_first, 2):
        sizes = factors[fine].levels, factors[coarse].levels
        if nesting := _nesting(index[fine], index[coarse], *sizes):
            factors[fine] = replace(factors[fine], within=factors[fine].within | {coarse: nesting})
    return replace(model, factors=factors)


def _nesting(fine: np.ndarray, coarse: np.ndarray, levels: int, count: int) -> Nesting | None:
    # A level with no rows is tied to nothing, so any parent will do.
    parents = np.arange(levels, dtype=np.int32) % count
    parents[fine] = coarse
    if count < 2 or not np.array_equal(parents[fine], coarse):
        return None
    order, sizes = np.argsort(parents, kind="stable"), np.bincount(parents, minlength=count)
    slots = np.empty(levels, np.int32)
    slots[order] = np.arange(levels) - (sizes.cumsum() - sizes)[parents[order]]
    if count * sizes.max() > MOST_PADDING * levels:
        return Nesting(parents, None, None)
    members = np.full((count, sizes.max()), -1, np.int32)
    members[parents, slots] = np.arange(levels)
    return Nesting(parents, members, slots)
