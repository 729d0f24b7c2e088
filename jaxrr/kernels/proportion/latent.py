"""Gibbs sampling of a sensitive proportion with latent counts: section 3.2 of the paper."""

import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jaxtyping import Array, PRNGKeyArray

from jaxrr.kernels.proportion.posterior import (
    Counts,
    LatentCounts,
    Matrix,
    Prior,
    ProportionState,
    chance_of_trait,
    from_totals,
)
from jaxrr.random.binomials import binomial
from jaxrr.random.gammas import beta
from jaxrr.random.uniform import seeds


def proportion_gibbs(counts: Counts, matrix: Matrix, prior: Prior) -> SamplingAlgorithm:
    """Build a Gibbs sampler that alternates between the latent counts and π.

    A step draws how many of those who gave each answer have the trait, and then π given those
    counts.
    """
    no, yes = counts.T

    def init(position: Array, rng_key: PRNGKeyArray | None = None) -> ProportionState:
        return ProportionState(jnp.asarray(position, counts.dtype))

    def step(key: PRNGKeyArray, state: ProportionState) -> tuple[ProportionState, LatentCounts]:
        seed = seeds(key, (4,))
        # A draw for each answer, since XLA does not vectorise over an inner axis of two.
        z = binomial(seed[2], yes, chance_of_trait(state.position, matrix[:, 1])).sum()
        w = (no - binomial(seed[3], no, chance_of_trait(state.position, matrix[:, 0]))).sum()
        latent = LatentCounts(z, w)
        return ProportionState(draw_proportion(seed[:2], counts, latent, prior)), latent

    return SamplingAlgorithm(init, step)


def draw_proportion(seed: Array, counts: Counts, latent: LatentCounts, prior: Prior) -> Array:
    """Draw π from its Beta full conditional given the latent counts, using two seeds."""
    no, yes = counts.sum(0)
    return beta(seed, prior[0] + latent.z + (no - latent.w), prior[1] + latent.w + (yes - latent.z))


warner_gibbs = from_totals(proportion_gibbs, whole=True)
