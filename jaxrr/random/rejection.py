"""The loop that rejection samplers share."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrr.random.uniform import uniform_page

MOST_ROUNDS = 128


def until_accepted(seed: Array, propose: Callable[[Array, Array], Array], values: Array) -> Array:
    """Replace each +inf in `values` by `propose(uniform, uniform)`, which is +inf to reject.

    No round runs if nothing is pending, even under `vmap`. What is never accepted becomes NaN.
    Page 0 of the seed is left for the caller.
    """

    def pending(carry: tuple[Array, Array]) -> Array:
        return jnp.any(carry[1] == jnp.inf) & (carry[0] < MOST_ROUNDS)

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rounds, values = carry
        proposal = propose(*(page_like(seed, 2 * rounds + page, values) for page in (1, 2)))
        return rounds + 1, jnp.where(values == jnp.inf, proposal, values)

    _, values = lax.while_loop(pending, attempt, (jnp.int32(0), values))
    return jnp.where(values == jnp.inf, jnp.nan, values)


def page_like(seed: Array, page: int | Array, like: Array) -> Array:
    return uniform_page(seed, page, like.size, like.dtype).reshape(like.shape)


def as_floats(*arrays: jax.typing.ArrayLike) -> list[Array]:
    """The arrays in one shape and one floating type."""
    dtype = jnp.result_type(float, *arrays)
    return jnp.broadcast_arrays(*(jnp.asarray(array, dtype) for array in arrays))
