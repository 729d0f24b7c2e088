"""Priors under which each effect is a Markov chain over the waves."""

import jax.numpy as jnp
import numpy as np

from jaxrr.core.priors.base import Prior, Root
from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.priors.precisions import Gaps, Hyper, Markov
from jaxrr.core.pytree import pytree


@pytree
class RandomWalk(Prior):
    """Steps of variance σ² for each unit of time, from 0 one unit before the first wave.

    Args:
        sd: the prior of σ.
    """

    sd: Hyperprior

    def precision(self, hyper: Hyper, gaps: Gaps) -> Markov:
        variance = hyper["sd"] ** 2 * jnp.where(gaps > 0, gaps, 1)
        return Markov(variance, jnp.where(gaps > 0, jnp.ones_like(variance), 0))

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
    """AR(1) in continuous time: standard deviation σ in every wave, and correlation φ^gap.

    Args:
        sd: the prior of σ.
        phi: that of φ, between 0 and 1.
    """

    sd: Hyperprior
    phi: Hyperprior

    def precision(self, hyper: Hyper, gaps: Gaps) -> Markov:
        slope = jnp.where(gaps > 0, hyper["phi"] ** gaps, 0)
        return Markov(hyper["sd"] ** 2 * (1 - slope**2), slope)


@pytree
class AutoRegressive(Prior):
    """η_t ~ N(φ·η_{t−1}, σ²) for each unit of time, with a variance of its own for η₁.

    Args:
        sd: the prior of σ.
        phi: that of φ, between −1 and 1.
        first_sd: that of the standard deviation of η₁.
    """

    sd: Hyperprior
    phi: Hyperprior
    first_sd: Hyperprior

    def precision(self, hyper: Hyper, gaps: Gaps) -> Markov:
        log_size = jnp.log(jnp.clip(jnp.abs(hyper["phi"]), 1e-12, 1 - 1e-6))
        sign = jnp.where(jnp.round(gaps) % 2 == 1, jnp.sign(hyper["phi"]), 1)
        innovations = jnp.expm1(2 * gaps * log_size) / jnp.expm1(2 * log_size)
        return Markov(
            jnp.where(gaps > 0, hyper["sd"] ** 2 * innovations, hyper["first_sd"] ** 2),
            jnp.where(gaps > 0, sign * jnp.exp(gaps * log_size), 0),
        )
