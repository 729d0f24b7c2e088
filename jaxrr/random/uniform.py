"""Uniform and normal variates that run and compile faster than `jax.random`'s.

A key gives a 64-bit seed, and the word at each position is a keyed hash of that position. Page p
of a seed is the positions from p·size up to (p + 1)·size; a seed has 2³² positions in all.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike


def uniforms(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Draw an array of independent uniforms on (0, 1) from a JAX key.

    The values are spaced most finely near 0, so test for a rare event by `uniform < chance`.

    Args:
        key: A JAX random key of any kind.
        shape: The shape of the result.
        dtype: The type of the result, float32 or float64.

    Returns:
        An array of that shape, with no element equal to 0 or 1.
    """
    return uniform(seeds(key), 0, math.prod(shape), dtype).reshape(shape)


def seeds(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Derive independent seeds from a JAX key.

    Calls with the same key begin with the same seeds whatever their shapes, so use a key once.

    Args:
        key: A single JAX random key of any kind, typed or raw.
        shape: The shape of the array of seeds. The default gives one seed.

    Returns:
        A uint32 array of shape `(*shape, 2)`.
    """
    words = jax.random.key_data(key)
    if words.shape != (2,):
        words = jax.random.bits(key, (2,), jnp.uint32)
    # Hashed twice, since keys such as key(0) and key(1) differ in one bit. Threefry would do, but
    # on a CPU each use of it compiles to a dozen kernels.
    return seeds_from(word_page(words, 0, 2), *shape)


def as_key(seed: Array) -> Array:
    """Make a JAX key of a seed, for code that takes keys.

    Args:
        seed: Two uint32 words, which must have no other use.

    Returns:
        A typed Threefry key.
    """
    return jax.random.wrap_key_data(seed, impl="threefry2x32")


def seeds_from(seed: Array, *shape: int) -> Array:
    """Derive independent seeds from one seed, as `jax.random.split` does for keys.

    Args:
        seed: Two uint32 words. The new seeds are its first words, so it must have no other use.
        *shape: The length of each axis of the array of seeds.

    Returns:
        A uint32 array of shape `(*shape, 2)`.
    """
    return word_page(seed, 0, 2 * math.prod(shape)).reshape(*shape, 2)


def word_page(seed: Array, page: int | Array, size: int) -> Array:
    """Hash one page of a seed's positions into random 32-bit words.

    The hash is Wellons's triple32 mixer, with a seed word in each of its first two rounds. The page
    holds the positions from `page * size` up to `(page + 1) * size`, which wrap round at 2³².

    Args:
        seed: Two uint32 words, from `seeds` or `seeds_from`. Seeds made by arithmetic on another
            seed can give related words.
        page: The number of the page, which may be traced.
        size: The number of values in a page. Pages of one seed are disjoint only if they have the
            same size.

    Returns:
        A uint32 vector of length `size`.
    """
    position = jnp.uint32(page) * np.uint32(size) + jnp.arange(size, dtype=jnp.uint32)
    word = position + seed[0]
    word = ((word ^ (word >> 17)) * np.uint32(0xED5AD4BB)) ^ seed[1]
    word = (word ^ (word >> 11)) * np.uint32(0xAC4C1B51)
    word = (word ^ (word >> 15)) * np.uint32(0x31848BAB)
    # The mixer alone is a permutation, which would sample without replacement.
    return (word ^ (word >> 14)) + position


def uniform(seed: Array, page: int | Array, size: int, dtype: DTypeLike) -> Array:
    """Draw one page of independent uniforms on (0, 1).

    Near 0 the values come in steps of 2⁻³¹ in float32 and 2⁻⁶³ in float64, where the low bits come
    from the same page of the seed `~seed`.

    Args:
        seed: Two uint32 words, from `seeds` or `seeds_from`.
        page: The number of the page, which may be traced.
        size: The number of values in a page. Pages of one seed are disjoint only if they have the
            same size.
        dtype: The type of the result, float32 or float64.

    Returns:
        A vector of length `size`, with no element equal to 0 or 1.
    """
    magnitude = jnp.abs(_signed_page(seed, page, size, dtype))
    return jnp.minimum(magnitude, 1 - float(jnp.finfo(dtype).epsneg))


def normal_page(seed: Array, page: int | Array, size: int, dtype: DTypeLike) -> Array:
    """Draw independent standard normals by Box and Muller's method.

    Args:
        seed: Two uint32 words, from `seeds` or `seeds_from`.
        page: The first of the two pages that are used. The next free page is `page + 2`.
        size: The number of values in a page. Pages of one seed are disjoint only if they have the
            same size.
        dtype: The type of the result, float32 or float64.

    Returns:
        A vector of length `size`.
    """
    radius = jnp.sqrt(-2 * jnp.log(uniform(seed, page, size, dtype)))
    return radius * _sine(math.pi / 2 * _signed_page(seed, page + 1, size, dtype))


def _signed_page(seed: Array, page: int | Array, size: int, dtype: DTypeLike) -> Array:
    """Uniform on [−1, 1] and never 0. A CPU converts signed integers faster than unsigned."""
    whole = lax.bitcast_convert_type(word_page(seed, page, size), jnp.int32).astype(dtype)
    if jnp.finfo(dtype).bits == 32:
        return (whole + 0.5) * 2.0**-31
    fraction = (word_page(~seed, page, size).astype(dtype) + 0.5) * 2.0**-32
    return (whole + fraction) * 2.0**-31


def _sine(angle: Array) -> Array:
    """Taylor's series, to rounding error within ±π/2. XLA does not vectorise its own sine."""
    terms = 6 if angle.dtype == jnp.float32 else 11
    total = jnp.zeros_like(angle)
    for term in reversed(range(terms)):
        total = 1 / math.factorial(2 * term + 1) - angle**2 * total
    return angle * total
