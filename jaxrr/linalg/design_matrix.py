"""Products with the design matrix D, which is never formed. Its rows are steps of cells."""

import math
from collections.abc import Hashable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrr.core.factors import WAVE
from jaxrr.core.model import Model, take
from jaxrr.core.priors.precisions import Effects
from jaxrr.core.terms import Multiplier

Rows = Float[Array, " row"]
STEP = "step"
FEW_ROWS = 2000  # too few to repay the compiling of a faster sum


class DesignMatrix:
    """The matrix that turns a model's effects into the linear predictors of some rows.

    Args:
        model: whose terms are its columns.
        step, cell: those of each row. By default the rows are every step of every cell.

    Attributes:
        sizes, index: by the name of an axis, its length and each row's place on it. The axes are
            the wave, the step, each factor, and for a factor within another, the pair of their
            names, which numbers its levels within each of the other's.
    """

    def __init__(
        self, model: Model, step: Int[Array, " row"] | None = None, cell: Array | None = None
    ) -> None:
        self._given = step, cell
        if step is None:
            step = jnp.indices((model.steps, model.cells.counts.shape[1]))[0].ravel()
        self.model, self.rows = model, len(step)
        self.sizes: dict[Hashable, int] = {name: one.levels for name, one in model.factors.items()}
        self.sizes |= {WAVE: model.waves, STEP: model.steps, None: 1}
        by_cell = {name: jnp.asarray(one, jnp.int32) for name, one in model.cells.index.items()}
        self.index: dict = {
            name: jnp.tile(one, model.steps) if cell is None else take(one, cell)
            for name, one in by_cell.items()
        }
        self.index[STEP] = step.astype(jnp.int32)
        for name, factor in model.factors.items():
            for other, nesting in factor.within.items():
                if nesting.members is not None:
                    self.sizes[name, other] = nesting.members.shape[1]
                    self.index[name, other] = take(jnp.asarray(nesting.slots), self.index[name])

    def for_model(self, model: Model) -> "DesignMatrix":
        """The same rows, with the columns of another model of the same cells."""
        return DesignMatrix(model, *self._given)

    def flat_index(self, axes: Sequence[Hashable]) -> Int[Array, " row"]:
        """Each row's place in a table with these axes."""
        flat = jnp.zeros(self.rows, jnp.int32)
        for axis in axes:
            if self.sizes[axis] > 1:
                flat = flat * self.sizes[axis] + self.index[axis]
        return flat

    def _places(self, factor: str | None, shape: tuple[int, ...]) -> Int[Array, " row"]:
        named = zip((WAVE, STEP, factor), shape, strict=True)
        return self.flat_index([axis for axis, size in named if size > 1])

    def spread(self, table: Float[Array, "#wave #step level"], factor: str | None) -> Rows:
        """Each row's entry in a table by the factor's levels."""
        return take(table.ravel(), self._places(factor, table.shape))

    def totals(self, weights: Rows, factor: str | None, shape: tuple[int, ...]) -> Array:
        """The transpose of `spread`."""
        return add_up(weights, self._places(factor, shape), shape)

    def times(self, effects: dict[str, Effects]) -> Rows:
        """D·effects."""
        parts = (
            self.spread(table, name) * self.model.multiplier(slope, self.index)
            for (name, slope), table in self.model.tables(effects).items()
        )
        return sum(parts, jnp.zeros(self.rows, self.model.dtype))

    def predictor(self, effects: dict[str, Effects]) -> Rows:
        """D·effects, plus any offset."""
        offset = self.model.offset(self.index)
        return self.times(effects) + (0 if offset is None else offset)

    def project(self, weights: Rows) -> dict[str, Effects]:
        """D'·weights, shaped like the effects."""
        tables, back = jax.vjp(self.model.tables, self.model.initial_position().effects)

        def summed(name: str, slope: Multiplier) -> Array:
            rows = weights * self.model.multiplier(slope, self.index)
            return self.totals(rows, name, tables[name, slope].shape)

        return back({key: summed(*key) for key in tables})[0]


def add_up(weights: Array, places: Int[Array, " row"], shape: Sequence[int]) -> Array:
    """The sums of the rows' weights, or rows of weights, at their places in a table."""
    # Rows in turn add to different copies of a small table, so that none waits for the last.
    size, columns = math.prod(shape), weights.shape[1:]
    copies = 8 if len(places) > 64 * size + FEW_ROWS and not columns else 1
    places += size * (jnp.arange(len(places), dtype=places.dtype) & (copies - 1))
    table = jnp.zeros((copies * size, *columns), weights.dtype)
    table = table.at[places].add(weights, mode="promise_in_bounds", wrap_negative_indices=False)
    return table.reshape((copies, *shape, *columns)).sum(axis=0)
