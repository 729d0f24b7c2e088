"""Priors of effects. All are Markov chains over waves, independent across steps and columns:

effects[t] | effects[t − 1] ~ N(mean + slope[t] · effects[t − 1], variance[t])
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.pytree import Leaf, pytree, static

Effects = Float[Array, "wave step column"]  # an axis that the term does not vary on has length 1
Hyper = dict[str, Float[Array, "#wave #step 1"]]
Gaps = Float[Leaf, "wave 1 1"]  # time since the wave before; 0 for the first


def lagged(effects: Effects) -> Effects:
    return jnp.concatenate([jnp.zeros_like(effects[:1]), effects[:-1]])


class Transition(NamedTuple):
    variance: Array
    slope: Array | None = None  # None where waves are independent

    def precision(self, shape: tuple[int, ...]) -> tuple[Effects, Effects]:
        """The diagonal, and each effect's entry with its own value in the wave before."""
        inverse = jnp.broadcast_to(1 / self.variance, shape)
        if self.slope is None:
            return inverse, jnp.zeros_like(inverse)
        return inverse + lagged((self.slope**2 * inverse)[::-1])[::-1], -self.slope * inverse


class Root(NamedTuple):
    """effects = matrix·white, in which the likelihood of `white` is nearly diagonal."""

    matrix: Float[Leaf, "wave wave"]
    inverse: Float[Leaf, "wave wave"]


class Prior:
    """A new prior is a pytree whose `Hyperprior` fields name its hyperparameters."""

    each_wave = False  # whether every wave has hyperparameters of its own

    @property
    def centre(self) -> ArrayLike:
        return 0.0

    @property
    def hyperpriors(self) -> dict[str, Hyperprior]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {
            field.name: getattr(self, field.name) for field in fields if field.type is Hyperprior
        }

    def transition(self, hyper: Hyper, gaps: Gaps) -> Transition:
        raise NotImplementedError

    def root(self, gaps: Gaps) -> Root | None:
        """Where the covariance over waves is known up to one "sd", its root at an sd of 1."""
        return None


@pytree
class Normal(Prior):
    """Known means and standard deviations, which may differ by column."""

    mean: ArrayLike
    sd: ArrayLike

    @property
    def centre(self) -> ArrayLike:
        return self.mean

    def transition(self, hyper: Hyper, gaps: Gaps) -> Transition:
        return Transition(jnp.square(self.sd))


@pytree
class Exchangeable(Prior):
    """N(0, σ²), with σ unknown."""

    sd: Hyperprior
    each_wave: bool = static(default=False)

    def transition(self, hyper: Hyper, gaps: Gaps) -> Transition:
        return Transition(hyper["sd"] ** 2)

    def root(self, gaps: Gaps) -> Root | None:
        identity = np.eye(len(gaps), dtype=gaps.dtype)
        return None if self.each_wave else Root(identity, identity)


@pytree
class RandomWalk(Prior):
    """Steps of variance σ² for each unit of time, from 0 one unit before the first wave."""

    sd: Hyperprior

    def transition(self, hyper: Hyper, gaps: Gaps) -> Transition:
        variance = hyper["sd"] ** 2 * jnp.where(gaps > 0, gaps, 1)
        return Transition(variance, jnp.where(gaps > 0, jnp.ones_like(variance), 0))

    def root(self, gaps: Gaps) -> Root | None:
        # The walk's steps are written in cosines, its principal components at equal gaps.
        waves, at = len(gaps), np.arange(len(gaps))
        angles = np.outer(at + 0.5, 2 * at + 1) * np.pi / (2 * waves + 1)
        cosines = (2 * np.cos(angles) / np.sqrt(2 * waves + 1)).astype(gaps.dtype)
        sds = jnp.sqrt(jnp.where(gaps > 0, gaps, 1))[:, 0]
        return Root(
            jnp.matmul(np.tri(waves, dtype=gaps.dtype), sds * cosines, precision="highest"),
            -jnp.diff(cosines / sds, axis=0, append=0).T,
        )


@pytree
class Stationary(Prior):
    """AR(1) in continuous time: standard deviation σ in every wave, and correlation φ^gap."""

    sd: Hyperprior
    phi: Hyperprior

    def transition(self, hyper: Hyper, gaps: Gaps) -> Transition:
        slope = jnp.where(gaps > 0, hyper["phi"] ** gaps, 0)
        return Transition(hyper["sd"] ** 2 * (1 - slope**2), slope)


@pytree
class AutoRegressive(Prior):
    """η_t ~ N(φ·η_{t−1}, σ²) for each unit of time, with a variance of its own for η₁."""

    sd: Hyperprior
    phi: Hyperprior
    first_sd: Hyperprior

    def transition(self, hyper: Hyper, gaps: Gaps) -> Transition:
        log_size = jnp.log(jnp.clip(jnp.abs(hyper["phi"]), 1e-12, 1 - 1e-6))
        sign = jnp.where(jnp.round(gaps) % 2 == 1, jnp.sign(hyper["phi"]), 1)
        innovations = jnp.expm1(2 * gaps * log_size) / jnp.expm1(2 * log_size)
        return Transition(
            jnp.where(gaps > 0, hyper["sd"] ** 2 * innovations, hyper["first_sd"] ** 2),
            jnp.where(gaps > 0, sign * jnp.exp(gaps * log_size), 0),
        )
