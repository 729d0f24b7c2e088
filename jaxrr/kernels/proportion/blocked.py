"""Blocked Gibbs sampling, with π integrated out of the latent counts: section 3.3 of the paper."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrr.kernels.proportion.latent import draw_proportion
from jaxrr.kernels.proportion.posterior import (
    Counts,
    LatentCounts,
    Matrix,
    Prior,
    chance_of_trait,
    from_totals,
)
from jaxrr.random.uniform import seeds, uniform

Ratio = Callable[[Array], tuple[Array, Array]]


class BlockedState(NamedTuple):
    """The current π, and the latent number with the trait in each arm and answer."""

    position: Float[Array, ""]
    carriers: Counts


def proportion_blocked(counts: Counts, matrix: Matrix, prior: Prior) -> SamplingAlgorithm:
    """Build a blocked Gibbs sampler of π, which is integrated out of the latent counts' updates.

    A step draws each latent count given the others, and then π given them all.
    """
    sizes, chances = counts.ravel(), matrix.reshape(-1, 2)

    def init(position: Array, rng_key: PRNGKeyArray | None = None) -> BlockedState:
        position = jnp.asarray(position, counts.dtype)
        return BlockedState(position, jnp.round(counts * chance_of_trait(position, matrix)))

    def step(key: PRNGKeyArray, state: BlockedState) -> tuple[BlockedState, LatentCounts]:
        seed = seeds(key, (3,))
        uniforms = uniform(seed[2], 0, len(sizes), sizes.dtype)

        def update(cell: Array, carriers: Array) -> Array:
            size, (without, with_trait) = sizes[cell], chances[cell]
            elsewhere = carriers.sum() - carriers[cell]
            a, b = prior[0] + elsewhere, prior[1] + (sizes.sum() - size - elsewhere)

            def ratio(k: Array) -> tuple[Array, Array]:
                """P(k + 1) : P(k), for P(k) ∝ C(size, k)·odds^k·Γ(a + k)·Γ(b + size − k)."""
                return with_trait * (size - k) * (a + k), without * (k + 1) * (b + (size - k - 1))

            return carriers.at[cell].set(_draw_count(uniforms[cell], ratio, size))

        carriers = lax.fori_loop(0, len(sizes), update, state.carriers.ravel())
        carriers = carriers.reshape(counts.shape)
        latent = LatentCounts(carriers[:, 1].sum(), (counts - carriers)[:, 0].sum())
        return BlockedState(draw_proportion(seed[:2], counts, latent, prior), carriers), latent

    return SamplingAlgorithm(init, step)


def _draw_count(share: Array, ratio: Ratio, size: Array) -> Array:
    """Inversion on 0..size, outward from the mode: nothing overflows, and it costs a few SDs."""
    mode = _mode(ratio, size)
    negligible = jnp.finfo(size.dtype).eps ** 0.75 * 1e-3

    def walk(target: Array) -> tuple[Array, Array]:
        """Add up masses until they reach `target`. Returns their total and the last count."""

        def unfinished(carry: tuple[Array, ...]) -> Array:
            _, upper, lower, total = carry
            return (total < target) & (upper + lower > negligible)

        def widen(carry: tuple[Array, ...]) -> tuple[Array, Array, Array, Array]:
            reach, upper, lower, total = carry
            rise, fall = ratio(mode + reach), ratio(mode - reach - 1)
            upper *= jnp.where(mode + reach < size, rise[0] / rise[1], 0)
            lower *= jnp.where(reach < mode, fall[1] / fall[0], 0)
            return reach + 1, upper, lower, total + upper + lower

        one = jnp.ones_like(mode)
        reach, _, lower, total = lax.while_loop(unfinished, widen, (0 * one, one, one, one))
        return total, jnp.where(total - lower < target, mode - reach, mode + reach)

    total, _ = walk(jnp.inf * jnp.ones_like(mode))
    return jnp.clip(walk(share * total)[1], 0, size)


def _mode(ratio: Ratio, size: Array) -> Array:
    def unfinished(ends: tuple[Array, Array]) -> Array:
        return ends[1] - ends[0] > size * jnp.finfo(size.dtype).eps

    def halve(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.floor((ends[0] + ends[1]) / 2)
        rising = jnp.greater(*ratio(middle))
        return jnp.where(rising, middle + 1, ends[0]), jnp.where(rising, ends[1], middle)

    return lax.while_loop(unfinished, halve, (jnp.zeros_like(size), size))[1]


warner_blocked = from_totals(proportion_blocked, whole=True)
