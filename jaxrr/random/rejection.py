"""The loop that rejection samplers share."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrr.random.fused import TURNS, uniform_pair


def until_accepted(
    key: Array, stream: int, propose: Callable[[Array, Array], Array], values: Array
) -> Array:
    """Replace each +inf in `values` by `propose(uniform, uniform)`, which is +inf to reject.

    No round runs if nothing is pending, even under `vmap`. What is never accepted becomes NaN.
    Turn 0 of the stream is left for the caller.
    """

    def pending(carry: tuple[Array, Array]) -> Array:
        return jnp.any(carry[1] == jnp.inf) & (carry[0] < TURNS)

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rounds, values = carry
        proposal = propose(*uniform_pair(key, stream, rounds, values))
        return rounds + 1, jnp.where(values == jnp.inf, proposal, values)

    _, values = lax.while_loop(pending, attempt, (jnp.int32(1), values))
    return jnp.where(values == jnp.inf, jnp.nan, values)


def as_floats(*arrays: jax.typing.ArrayLike) -> list[Array]:
    """The arrays in one shape and one floating type."""
    dtype = jnp.result_type(float, *arrays)
    return jnp.broadcast_arrays(*(jnp.asarray(array, dtype) for array in arrays))
