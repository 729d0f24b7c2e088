"""The data of a model: cells of like answers, and the factors in which cells differ."""

from dataclasses import field

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrr.core.pytree import Leaf, pytree, static

WAVE = "wave"  # the index of each cell's wave
ARM = "arm"  # and of its arm, in a randomized-response design that has several


@pytree
class Cells:
    """Groups of answers that share their linear predictor.

    Args:
        counts: the likelihood's weighted statistics. For a categorical response they are the
            summed weights of each answer. Cells whose counts are all zero are padding.
        index: each cell's level of each factor, and its "wave" if there are several.
    """

    counts: Float[Leaf, "statistic cell"]
    index: dict[str, Int[Leaf, " cell"]]


@pytree
class Nesting:
    """How the levels of one factor lie within those of a coarser one, as clusters do in areas.

    Args:
        parents: each level's level of the coarser factor.
        members: the levels within each level of the coarser factor, padded with −1. It is None, as
            `slots` is, where a few of the coarser levels hold most of them.
        slots: each level's column in `members`.
    """

    parents: Int[Leaf, " level"]
    members: Int[Leaf, "parent slot"]
    slots: Int[Leaf, " level"]


@pytree
class Factor:
    """A way in which cells differ, such as their area or their pattern of covariates.

    Args:
        levels: how many there are. A factor of one level needs no index in the cells.
        values: columns by level, such as covariates or a spatial basis, for terms with `columns`.
        multipliers: columns by level that other factors' varying slopes multiply.
        offset: what each level adds to the linear predictor, with no coefficient.
        within: the coarser factors that this one is nested in, by name. They change no result,
            and let the solver take thousands of levels of each.
    """

    levels: int = static()
    values: Float[Leaf, "level column"] | None = None
    multipliers: Float[Leaf, "level slope"] | None = None
    offset: Float[Leaf, " level"] | None = None
    within: dict[str, Nesting] = field(default_factory=dict)

    def times(self, effects: Float[Array, "*lead column"]) -> Float[Array, "*lead level"]:
        """What these effects of its values add at each level."""
        return jnp.einsum("...c,lc->...l", effects, self.values, precision="highest")


@pytree
class TransposedFactor(Factor):
    """A factor with a transposed copy of its values, which a CPU multiplies twice as fast."""

    transposed: Float[Leaf, "column level"] = None

    def times(self, effects: Float[Array, "*lead column"]) -> Float[Array, "*lead level"]:
        return jnp.matmul(effects, self.transposed, precision="highest")
