"""The Gram matrix D'·diag(weights)·D, as small tables from which its entries are read.

Each table sums the weights by step, wave, block and the columns of two factors. Within a block, a
nested factor needs only as many columns as it has levels there, so no table has the levels of two
large factors.
"""

import itertools
import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrr.core.factors import WAVE
from jaxrr.core.model import take
from jaxrr.core.terms import INTERCEPT, Multiplier, Term
from jaxrr.linalg.cholesky import product, total
from jaxrr.linalg.design_matrix import STEP, DesignMatrix, Rows, add_up
from jaxrr.linalg.plan import Plan
from jaxrr.linalg.systems import systems
from jaxrr.platforms import Tuning, tuned

Gram = Float[Array, " entry"]  # of one system: a zero, and then every piece, end to end
TABLE_CELLS_PER_ROW = 16  # past this, summing each row's values beats a table by level


class Side(NamedTuple):
    """Some columns of D: a factor's values, or the indicators of its levels times a multiplier."""

    factor: str
    valued: bool
    home: str  # the factor whose blocks hold its effects, or "" in the border or in waves
    slope: Multiplier

    @property
    def axis(self) -> Hashable:
        """The design matrix's axis that tells its levels apart within a block."""
        if self.home == self.factor:
            return None
        return (self.factor, self.home) if self.home else self.factor


class Piece(NamedTuple):
    """The table [step, wave, block, first, second] that has the products of two sides."""

    first: Side
    second: Side
    by_wave: bool
    by_step: bool

    @classmethod
    def of(cls, *parts: tuple[Term, Side]) -> "Piece":
        """Find the piece that holds the product of two terms' columns."""
        terms, sides = zip(*parts, strict=True)
        first, second = sorted(sides)
        return cls(first, second, any(t.by_wave for t in terms), any(t.by_step for t in terms))

    @property
    def diagonal(self) -> bool:
        """Whether both sides are indicators of one factor, which meet only at the same level."""
        return self.first[:3] == self.second[:3] and not self.first.valued

    def is_margin_of(self, other: "Piece") -> bool:
        """Say whether summing the other piece over waves or steps gives this one."""
        finer = other.by_wave >= self.by_wave and other.by_step >= self.by_step
        return finer and self[:2] == other[:2]


def parts(plan: Plan) -> Iterator[tuple[Term, Side]]:
    """Each term, once with each of its slopes."""
    homes = {name: one.along for one in plan.stages for name in one.terms if one.along != WAVE}
    for term in plan.model.terms:
        for slope in term.slopes:
            yield term, Side(term.factor, term.columns is not None, homes.get(term.name, ""), slope)


def _block(plan: Plan, piece: Piece) -> str | None:
    """The finer of the two sides' homes."""
    homes = {side.home for side in piece[:2]}
    return next((stage.along for stage in plan.stages if stage.along in homes), None)


def pieces(plan: Plan) -> dict[Piece, tuple[int, int, int, int, int]]:
    """The shape of each piece, in the order that `gram` stores them."""
    model = plan.model

    def width(side: Side) -> int:
        factor, home = model.factors[side.factor], side.home
        if side.valued and factor.values is not None:
            return factor.values.shape[1]
        return factor.levels if not home else plan.slots(side.factor, home) or 0

    pairs = itertools.combinations_with_replacement(parts(plan), 2)
    return {
        piece: (
            model.steps // systems(model) if piece.by_step else 1,
            model.waves if piece.by_wave else 1,
            1 if (block := _block(plan, piece)) is None else model.factors[block].levels,
            width(piece.first),
            1 if piece.diagonal else width(piece.second),
        )
        for piece in sorted({Piece.of(*pair) for pair in pairs}, reverse=True)
    }


def gram(plan: Plan, design: DesignMatrix, weights: Rows) -> Float[Array, "system entry"]:
    """Every piece of D'·diag(weights)·D, for each of the model's systems."""
    wanted, tables, products = pieces(plan), {}, {}
    plain = _Tables(plan, design, weights)
    # A product is summed from a finer one, unless it is quicker to make than that sum.
    finest = {
        piece: piece if plain.is_elementwise(piece) else max(filter(piece.is_margin_of, wanted))
        for piece in wanted
    }
    # The tables with most axes come first, so that the others can be their margins.
    for piece in sorted(sorted(set(finest.values())), key=lambda piece: -len(plain.axes(piece))):
        slopes = tuple(sorted(side.slope for side in piece[:2]))
        if slopes not in tables:
            by_row = (
                plan.model.multiplier(one, design.index) for one in slopes if one != INTERCEPT
            )
            tables[slopes] = _Tables(plan, design, math.prod(by_row, start=weights))
        products[piece] = tables[slopes].product(piece)
    count = systems(plan.model)
    flat = [jnp.zeros((count, 1), weights.dtype)]
    for piece in wanted:
        own = products[finest[piece]]
        if count == 1 and not piece.by_step:
            own = total(own, 0)[None]
        flat.append((own if piece.by_wave else total(own, 1)).reshape(count, -1))
    return jnp.concatenate(flat, axis=1)


def _weighted_squares(tuning: Tuning, weights: Array, values: Array) -> Array:
    """values'·diag(weights)·values for each step and wave, some levels at a time."""
    size = tuning.gram_entries // (weights[..., 0].size * values.shape[1])
    chunks = math.ceil(len(values) / max(1, size))
    size = math.ceil(len(values) / chunks)

    def add(chunk: Array, before: Array) -> Array:
        start = jnp.minimum(chunk * size, len(values) - size)
        part = lax.dynamic_slice_in_dim(values, start, size)
        fresh = (start + jnp.arange(size, dtype=start.dtype) >= chunk * size)[None, None]
        table = jnp.where(fresh, lax.dynamic_slice_in_dim(weights, start, size, axis=2), 0)
        return before + product("swla,lb->swab", table[..., None] * part[None, None], part)

    nothing = jnp.zeros((*weights.shape[:2], values.shape[1], values.shape[1]), weights.dtype)
    return lax.fori_loop(0, chunks, add, nothing) if chunks > 1 else add(jnp.int32(0), nothing)


def _over_levels(table: Array, values: Array | None, axis: int) -> Array:
    """Turn an axis of levels into one of columns."""
    summed = jnp.tensordot(table, jnp.asarray(values), (axis, 0), precision="highest")
    return jnp.moveaxis(summed, -1, axis)


class _Tables:
    """Sums of one set of weights. A table that is a margin of an earlier one costs no pass."""

    def __init__(self, plan: Plan, design: DesignMatrix, weights: Rows) -> None:
        self.plan, self.design, self.weights = plan, design, weights
        self.factors = plan.model.factors
        self.made: dict[tuple[str | None, tuple[Hashable, ...]], Array] = {}

    def _lead(self, piece: Piece) -> tuple[str | None, ...]:
        by_step = piece.by_step or self.plan.model.family.separate
        return STEP if by_step else None, WAVE if piece.by_wave else None, _block(self.plan, piece)

    def axes(self, piece: Piece) -> set[Hashable]:
        named = {*self._lead(piece), *(side.axis for side in piece[:2])}
        return {axis for axis in named if self.design.sizes[axis] > 1}

    def by(self, piece: Piece, *sides: Side, times: str | None = None) -> Array:
        """[step, wave, block, *sides], and last the columns of the factor `times`, if given."""
        named = (*self._lead(piece), *(side.axis for side in sides))
        shape = [self.design.sizes[axis] for axis in named]
        axes = tuple(axis for axis, size in zip(named, shape, strict=True) if size > 1)
        table = self._sums(axes, times)
        return table.reshape(*shape, *table.shape[len(axes) :])

    def _finer(self, axes: set[Hashable], times: str | None) -> list[tuple]:
        return [key for key in self.made if key[0] == times and axes <= set(key[1])]

    def _sums(self, axes: tuple[Hashable, ...], times: str | None) -> Array:
        if finer := self._finer(set(axes), times):
            key = min(finer, key=lambda key: self.made[key].size)
            table, left = self.made[key], list(key[1])
            for axis in (axis for axis in key[1] if axis not in axes):
                table = total(table, left.index(axis))
                left.remove(axis)
            table = jnp.moveaxis(table, [left.index(axis) for axis in axes], range(len(axes)))
        else:
            weights, shape = self.weights, [self.design.sizes[axis] for axis in axes]
            if times is not None:
                values = jnp.asarray(self.factors[times].values)[self.design.flat_index((times,))]
                weights = weights[:, None] * values
            table = add_up(weights, self.design.flat_index(axes), shape)
        self.made[times, axes] = table
        return table

    def is_elementwise(self, piece: Piece) -> bool:
        """Whether one side has values, and the levels of the other decide them."""
        indicators, valued = sorted(piece[:2], key=lambda side: side.valued)
        decided = valued.factor in (indicators.factor, *self.factors[indicators.factor].within)
        return valued.valued and not indicators.valued and decided

    def _values_by_level(self, side: Side, valued: str) -> Float[Array, "block level column"]:
        """A factor's values at each level of a side that decides them."""
        factor, home = self.factors[side.factor], side.home
        values = jnp.asarray(self.factors[valued].values)
        if valued != side.factor:
            values = take(values, factor.within[valued].parents)
        if not home or home == side.factor:
            return values[None] if not home else values[:, None]
        return values[factor.within[home].members]

    def product(self, piece: Piece) -> Float[Array, "step wave block column column"]:
        first, second = piece.first, piece.second
        if piece.diagonal:
            return self.by(piece, first)[..., None]
        if first == second:
            values = jnp.asarray(self.factors[first.factor].values)
            return tuned(_weighted_squares, self.by(piece, first)[:, :, 0], values)[:, :, None]
        small, large = sorted(piece[:2], key=lambda s: self.factors[s.factor].levels * s.valued)
        if not large.valued:
            return self.by(piece, first, second)
        size = math.prod(self.design.sizes[axis] for axis in self.axes(piece))
        summed = self._finer(self.axes(piece) - {large.factor}, large.factor)
        if self.is_elementwise(piece):
            known = self._values_by_level(small, large.factor)
            table = self.by(piece, small)[..., None] * known[None, None]
        elif summed or size > TABLE_CELLS_PER_ROW * self.design.rows:
            table = self.by(piece, small, times=large.factor)
        else:
            table = _over_levels(self.by(piece, small, large), self.factors[large.factor].values, 4)
        if small.valued:
            table = _over_levels(table, self.factors[small.factor].values, 3)
        return table if small == first else table.swapaxes(3, 4)
