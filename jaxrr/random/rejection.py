"""The loop that rejection samplers share."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrr.random.uniform import uniform

MOST_ROUNDS = 128


def until_accepted(seed: Array, propose: Callable[[Array, Array], Array], values: Array) -> Array:
    """Run a rejection sampler on a whole array until every element has been accepted.

    No round runs if nothing is pending, even under `vmap`.

    Args:
        seed: Two uint32 words. Each round takes two pages, and page 0 is left for the caller.
        propose: A function from two arrays of uniforms, shaped like `values`, to the proposals. It
            rejects an element by returning +inf there.
        values: The starting values, with +inf in each element that needs a draw.

    Returns:
        `values` with each +inf replaced by its first accepted proposal, or by NaN if there was none
        in `MOST_ROUNDS` rounds.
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
    """Draw one page of uniforms on (0, 1) with the shape and type of another array.

    Args:
        seed: Two uint32 words, from `seeds` or `seeds_from`.
        page: The number of the page, which may be traced.
        like: The float array whose shape and type the result takes. Its values are not read.

    Returns:
        One independent uniform for each element of `like`.
    """
    return uniform(seed, page, like.size, like.dtype).reshape(like.shape)


def as_floats(*arrays: jax.typing.ArrayLike) -> list[Array]:
    """Broadcast arrays to one shape and convert them to one float type.

    Args:
        *arrays: Arrays or scalars whose shapes broadcast together.

    Returns:
        The arrays in the order given, in the type to which JAX promotes them with a Python float.
    """
    dtype = jnp.result_type(float, *arrays)
    return list(jnp.broadcast_arrays(*(jnp.asarray(array, dtype) for array in arrays)))
