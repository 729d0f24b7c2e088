"""Slice sampling (Neal, 2003) of the shares of several categories seen through a device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jax import lax
from jax.scipy.special import xlog1py
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrr.random.uniform import uniforms

MOST_SHRINKS = 200


class SharesState(NamedTuple):
    position: Float[Array, " truth"]


def shares_slice(
    counts: Float[Array, "arm answer"],
    matrix: Float[Array, "arm answer truth"],
    prior: Float[Array, " truth"],
    directions: Float[Array, "direction truth"],
) -> SamplingAlgorithm:
    """A slice step along each direction, under a Dirichlet prior. Counts may be fractional.

    Each direction sums to zero. Those that whiten the posterior give nearly independent draws.
    """
    chances = matrix.reshape(counts.size, -1)

    def along(shares: Array, inputs: tuple[PRNGKeyArray, Array]) -> tuple[Array, None]:
        key, direction = inputs
        of_answers = (chances * direction).sum(1) / (chances * shares).sum(1)
        of_shares = direction / shares

        def log_ratio(distance: Array) -> Array:
            likelihood = xlog1py(counts.ravel(), distance * of_answers).sum()
            return likelihood + xlog1py(prior - 1, distance * of_shares).sum()

        log_height = jnp.log(uniforms(key, (), shares.dtype))

        def shrink(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            tries, low, high, _, _ = carry
            uniform = uniforms(jax.random.fold_in(key, tries), (), shares.dtype)
            distance = low + (high - low) * uniform
            inside = (log_ratio(distance) > log_height) & jnp.all(shares + distance * direction > 0)
            low, high = (
                jnp.where(distance < 0, distance, low),
                jnp.where(distance < 0, high, distance),
            )
            return tries + 1, low, high, jnp.where(inside, distance, 0), inside

        low, high = -1 / of_shares.max(), -1 / of_shares.min()
        start: tuple[Array, ...] = jnp.int32(1), low, high, jnp.zeros_like(low), jnp.array(False)
        end = lax.while_loop(lambda carry: ~carry[4] & (carry[0] < MOST_SHRINKS), shrink, start)
        return shares + end[3] * direction, None

    def init(position: Array, rng_key: PRNGKeyArray | None = None) -> SharesState:
        return SharesState(jnp.asarray(position, counts.dtype))

    def step(key: PRNGKeyArray, state: SharesState) -> tuple[SharesState, None]:
        keys = jax.random.split(key, len(directions))
        shares, _ = lax.scan(along, state.position, (keys, directions))
        return SharesState(shares / shares.sum()), None

    return SamplingAlgorithm(init, step)
