"""Slice sampling (Neal, 2003) of the shares of several categories, from randomized answers."""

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
    """The current shares of the true categories, which sum to 1."""

    position: Float[Array, " truth"]


def shares_slice(
    counts: Float[Array, "arm answer"],
    matrix: Float[Array, "arm answer truth"],
    prior: Float[Array, " truth"],
    directions: Float[Array, "direction truth"],
) -> SamplingAlgorithm:
    """Build a slice sampler of the true categories' shares under a Dirichlet prior.

    A step makes one slice-sampling update along each direction in turn.

    Args:
        counts: how many gave each answer in each arm. They may be fractional.
        matrix: P(answer | truth) in each arm.
        prior: the shapes of the Dirichlet prior.
        directions: the directions to move along, each of which sums to zero. Those that whiten the
            posterior give nearly independent draws.

    Returns:
        A `blackjax.SamplingAlgorithm` whose position is the vector of shares. Start it from
        positive shares that sum to 1.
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
