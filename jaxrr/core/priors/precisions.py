"""The forms that the precision of a term's effects may take, given its hyperparameters.

Effects have the axes [wave, step, column]. `Markov` ties them over waves, `Dense` over the varying
slopes that take the waves' place, and `Field` over the columns, which are then areas.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrr.core.priors.graph import Graph
from jaxrr.core.pytree import Leaf

Effects = Float[Array, "wave step column"]  # an axis that the term does not vary on has length 1
Hyper = dict[str, Float[Array, "#wave #step 1"]]
Gaps = Float[Leaf, "wave 1 1"]  # time since the wave before; 0 for the first


def lagged(effects: Effects) -> Effects:
    """Each wave's values in the wave before, and zeros in the first."""
    return jnp.concatenate([jnp.zeros_like(effects[:1]), effects[:-1]])


class PriorPrecision:
    """What the solver needs of a Gaussian prior."""

    def log_density(self, deviations: Effects) -> Array:
        """Of effects that lie so far from their mean, up to a constant."""
        raise NotImplementedError

    def bands(self, shape: tuple[int, ...]) -> tuple[Effects, Effects] | None:
        """The diagonal, and each effect's entry with its own value in the wave before."""
        return None

    def across_slopes(self) -> Float[Array, "slope slope #step 1"] | None:
        """The precision of each level's effects, where it is dense."""
        return None


@dataclass(frozen=True)
class Markov(PriorPrecision):
    """effects[t] | effects[t − 1] ~ N(slope[t] · effects[t − 1], variance[t]).

    Args:
        variance: it broadcasts against the effects.
        slope: likewise, and 0 in the first wave. It is None where the waves are independent.
    """

    variance: Array
    slope: Array | None = None

    def innovations(self, deviations: Effects) -> Effects:
        """What is left of each deviation from the mean, beyond what the wave before predicts."""
        return deviations - (0 if self.slope is None else self.slope * lagged(deviations))

    def widened(self, added: Array | None) -> "Markov":
        """The same, with this added to the innovations' variances."""
        return self if added is None else Markov(self.variance + added, self.slope)

    def log_density(self, deviations: Effects) -> Array:
        fresh = self.innovations(deviations)
        return -jnp.sum(fresh**2 / self.variance + jnp.log(self.variance)) / 2

    def bands(self, shape: tuple[int, ...]) -> tuple[Effects, Effects]:
        inverse = jnp.broadcast_to(1 / self.variance, shape)
        if self.slope is None:
            return inverse, jnp.zeros_like(inverse)
        return inverse + lagged((self.slope**2 * inverse)[::-1])[::-1], -self.slope * inverse


@dataclass(frozen=True)
class Dense(PriorPrecision):
    """Each level's intercept and slopes are jointly Gaussian, and the levels are independent.

    Args:
        root: the lower Cholesky factor of their covariance.
    """

    root: Float[Array, "slope slope #step 1"]

    @property
    def inverse_root(self) -> Float[Array, "slope slope #step 1"]:
        rows: list[Array] = []
        size = len(self.root)
        for at, unit in enumerate(jnp.eye(size, dtype=self.root.dtype)[:, :, None, None]):
            earlier = (self.root[at, before][None] * rows[before] for before in range(at))
            rows.append((unit - sum(earlier)) / self.root[at, at][None])
        return jnp.stack(rows)

    def log_density(self, deviations: Effects) -> Array:
        white = (self.inverse_root * deviations[None]).sum(axis=1)
        sds = jnp.stack([self.root[at, at] for at in range(len(self.root))])
        return -jnp.sum(white**2 / 2 + jnp.log(sds))

    def across_slopes(self) -> Float[Array, "slope slope #step 1"]:
        inverse = self.inverse_root
        return (inverse[:, :, None] * inverse[:, None]).sum(axis=0)


@dataclass(frozen=True)
class Field(PriorPrecision):
    """A field over areas whose precision is the graph's over a variance.

    Args:
        graph: the areas' neighbours. The field sums to zero over each of its connected parts.
        variance: the field's, in a typical area.
    """

    graph: Graph
    variance: Float[Array, "1 #step 1"]

    def log_density(self, deviations: Effects) -> Array:
        roughness = self.graph.quadratic_form(deviations)[..., None]
        return -jnp.sum(roughness / self.variance + self.graph.rank * jnp.log(self.variance)) / 2
