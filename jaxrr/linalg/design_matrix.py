"""Products with the design matrix D, which is never formed.

Its rows are the steps that cells reach. Weights are summed into small tables by wave, step and
the levels of two factors, and D'·diag(weights)·D is read from those tables.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrr.core.model import Model, Term
from jaxrr.core.priors.over_waves import Effects

Rows = Float[Array, " row"]
TABLE_CELLS_PER_ROW = 16  # past this, summing each row's values beats a table by level
FEW_ROWS = 2000  # too few to repay the compiling of a faster sum
CHUNK_ENTRIES = {"cpu": 2**16, "default": 2**26}  # in cache, and in few trips round a loop


class Side(NamedTuple):
    """A factor's columns: its values, or the indicators of its levels."""

    factor: str
    valued: bool

    @classmethod
    def of(cls, term: Term) -> "Side":
        return cls(term.factor, term.columns is not None)


class Piece(NamedTuple):
    """The table from which the products of two terms are read."""

    first: Side
    second: Side
    by_wave: bool
    by_step: bool

    @classmethod
    def of(cls, *terms: Term) -> "Piece":
        first, second = sorted(map(Side.of, terms))
        return cls(first, second, any(t.by_wave for t in terms), any(t.by_step for t in terms))

    @property
    def diagonal(self) -> bool:
        return self.first == self.second and not self.first.valued

    def is_margin_of(self, other: "Piece") -> bool:
        finer = other.by_wave >= self.by_wave and other.by_step >= self.by_step
        return finer and self[:2] == other[:2]


def pieces(model: Model) -> dict[Piece, tuple[int, int, int, int]]:
    """Each piece's waves, steps and two sets of columns, in the order that `gram` stores them."""

    def width(side: Side) -> int:
        factor = model.factors[side.factor]
        return (
            factor.values.shape[1] if side.valued and factor.values is not None else factor.levels
        )

    pairs = itertools.combinations_with_replacement(model.terms, 2)
    return {
        piece: (
            model.waves if piece.by_wave else 1,
            model.steps // systems(model) if piece.by_step else 1,
            width(piece.first),
            1 if piece.diagonal else width(piece.second),
        )
        for piece in sorted({Piece.of(*pair) for pair in pairs}, reverse=True)
    }


def systems(model: Model) -> int:
    """Sets of effects that share nothing, and so are solved apart: the steps, or just one."""
    return model.steps if model.family.separate else 1


class DesignMatrix:
    """D for the given steps of the given cells."""

    def __init__(self, model: Model, step: Int[Array, " row"], cell: Int[Array, " row"]) -> None:
        self.model = model
        self.sizes = {name: factor.levels for name, factor in model.factors.items()}
        self.sizes |= {"wave": model.waves, "step": model.steps}
        self.index = {
            name: jnp.asarray(index, jnp.int32)[cell] for name, index in model.cells.index.items()
        }
        self.index["step"] = step.astype(jnp.int32)
        self.rows = len(step)

    def flat_index(self, axes: tuple[str, ...]) -> Int[Array, " row"]:
        """Each row's place in a table with these axes."""
        flat = jnp.zeros(self.rows, jnp.int32)
        for axis in axes:
            if self.sizes[axis] > 1:
                flat = flat * self.sizes[axis] + self.index[axis]
        return flat

    def _places(self, factor: str, shape: tuple[int, ...]) -> Int[Array, " row"]:
        named = zip(("wave", "step", factor), shape, strict=True)
        return self.flat_index(tuple(axis for axis, size in named if size > 1))

    def spread(self, table: Float[Array, "#wave #step level"], factor: str) -> Rows:
        """Each row's entry in a table by the factor's levels."""
        return take(table.ravel(), self._places(factor, table.shape))

    def totals(self, weights: Rows, factor: str, shape: tuple[int, ...]) -> Array:
        """The transpose of `spread`."""
        return _add_up(weights, self._places(factor, shape), shape)

    def logits(self, effects: dict[str, Effects]) -> Rows:
        parts = (self.spread(table, name) for name, table in self.model.by_level(effects).items())
        return sum(parts, jnp.zeros(self.rows, self.model.dtype))

    def project(self, weights: Rows) -> dict[str, Effects]:
        """D'·weights, shaped like the effects."""
        return jax.vjp(self.logits, self.model.initial_position().effects)[1](weights)[0]

    def gram(self, weights: Rows) -> Float[Array, "system entry"]:
        """A zero and then every piece of D'·diag(weights)·D, end to end."""
        tables, wanted = _Tables(self, weights), pieces(self.model)
        finest = {piece: max(filter(piece.is_margin_of, wanted)) for piece in wanted}
        # The tables with most axes come first, so that the others can be their margins.
        order = sorted(sorted(set(finest.values())), key=lambda piece: -len(tables.axes(piece)))
        products = {piece: tables.product(piece) for piece in order}
        count = systems(self.model)
        parts = [jnp.zeros((count, 1), weights.dtype)]
        for piece in wanted:
            summed = (0,) * (count == 1 and not piece.by_step) + (1,) * (not piece.by_wave)
            parts.append(products[finest[piece]].sum(summed).reshape(count, -1))
        return jnp.concatenate(parts, axis=1)


def take(values: Array, index: np.ndarray | Array) -> Array:
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _add_up(weights: Array, places: Int[Array, " row"], shape: Sequence[int]) -> Array:
    # Rows in turn add to different copies of a small table, so that none waits for the last.
    size, columns = math.prod(shape), weights.shape[1:]
    copies = 8 if len(places) > 64 * size + FEW_ROWS and not columns else 1
    places += size * (jnp.arange(len(places), dtype=places.dtype) & (copies - 1))
    table = jnp.zeros((copies * size, *columns), weights.dtype)
    table = table.at[places].add(weights, mode="promise_in_bounds", wrap_negative_indices=False)
    return table.reshape((copies, *shape, *columns)).sum(axis=0)


def _weighted_squares(weights: Array, values: Array, entries: int) -> Array:
    """values'·diag(weights)·values for each step and wave, about so many entries at a time."""
    size = min(len(values), max(1, entries // (weights[..., 0].size * values.shape[1])))

    def add(chunk: Array, total: Array) -> Array:
        start = jnp.minimum(chunk * size, len(values) - size)
        part = lax.dynamic_slice_in_dim(values, start, size)
        fresh = (start + jnp.arange(size) >= chunk * size)[None, None]
        table = jnp.where(fresh, lax.dynamic_slice_in_dim(weights, start, size, axis=2), 0)
        return total + _over_levels(table[..., None] * part[None, None], part, 2)

    nothing = jnp.zeros((*weights.shape[:2], values.shape[1], values.shape[1]), weights.dtype)
    return lax.fori_loop(0, math.ceil(len(values) / size), add, nothing)


def _over_levels(table: Array, values: Array | None, axis: int) -> Array:
    """Turn an axis of levels into one of columns."""
    product = jnp.tensordot(table, jnp.asarray(values), (axis, 0), precision="highest")
    return jnp.moveaxis(product, -1, axis)


class _Tables:
    """Sums of one set of weights. A table that is a margin of an earlier one costs no pass."""

    def __init__(self, design: DesignMatrix, weights: Rows) -> None:
        self.design, self.weights, self.factors = design, weights, design.model.factors
        self.made: dict[tuple[str | None, tuple[str, ...]], Array] = {}

    def _lead(self, by_wave: bool, by_step: bool) -> tuple[str, ...]:
        return ("step",) * (by_step or self.design.model.family.separate) + ("wave",) * by_wave

    def axes(self, piece: Piece) -> set[str]:
        named = {*self._lead(*piece[2:]), piece.first.factor, piece.second.factor}
        return {axis for axis in named if self.design.sizes[axis] > 1}

    def by(self, by_wave: bool, by_step: bool, *factors: str, times: str | None = None) -> Array:
        """[step, wave, *factors], and last the columns of the factor `times`, if there is one."""
        sizes, lead = self.design.sizes, self._lead(by_wave, by_step)
        axes = tuple(axis for axis in (*lead, *factors) if sizes[axis] > 1)
        table = self._sums(axes, times)
        shape = [sizes[axis] if axis in axes else 1 for axis in ("step", "wave", *factors)]
        return table.reshape(*shape, *table.shape[len(axes) :])

    def _finer(self, axes: set[str], times: str | None) -> list[tuple]:
        return [key for key in self.made if key[0] == times and axes <= set(key[1])]

    def _sums(self, axes: tuple[str, ...], times: str | None) -> Array:
        if finer := self._finer(set(axes), times):
            key = min(finer, key=lambda key: self.made[key].size)
            kept = [key[1].index(axis) for axis in axes]
            table = jnp.einsum(self.made[key], [*range(len(key[1])), ...], [*kept, ...])
        else:
            weights, shape = self.weights, [self.design.sizes[axis] for axis in axes]
            if times is not None:
                values = jnp.asarray(self.factors[times].values)[self.design.flat_index((times,))]
                weights = weights[:, None] * values
            table = _add_up(weights, self.design.flat_index(axes), shape)
        self.made[times, axes] = table
        return table

    def product(self, piece: Piece) -> Float[Array, "step wave column column"]:
        first, second = piece.first, piece.second
        if first.factor == second.factor:
            table = self.by(piece.by_wave, piece.by_step, first.factor)
            if not second.valued:
                return table[..., None]
            values = jnp.asarray(self.factors[first.factor].values)
            if not first.valued:
                return table[..., None] * values[None, None]
            ways = {
                platform: functools.partial(_weighted_squares, entries=entries)
                for platform, entries in CHUNK_ENTRIES.items()
            }
            return lax.platform_dependent(table, values, **ways)
        small, large = sorted(
            (first, second), key=lambda s: self.factors[s.factor].levels * s.valued
        )
        size = math.prod(self.design.sizes[axis] for axis in self.axes(piece))
        summed = self._finer(self.axes(piece) - {large.factor}, large.factor)
        if large.valued and (summed or size > TABLE_CELLS_PER_ROW * self.design.rows):
            table = self.by(piece.by_wave, piece.by_step, small.factor, times=large.factor)
        else:
            table = self.by(piece.by_wave, piece.by_step, small.factor, large.factor)
            if large.valued:
                table = _over_levels(table, self.factors[large.factor].values, 3)
        if small.valued:
            table = _over_levels(table, self.factors[small.factor].values, 2)
        return table if small == first else table.swapaxes(2, 3)
