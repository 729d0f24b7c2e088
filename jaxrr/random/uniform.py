"""Uniform variates that are cheaper than `jax.random.uniform` and finer near 0."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike


def uniforms(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Uniform on (0, 1), using every bit near 0, which is where rare events should be put."""
    info = jnp.finfo(dtype)
    count = math.prod(shape) * info.bits // 32
    # Threefry whatever the caller's key is: philox does not compile when sharded in jax 0.10.2.
    key = jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")
    # split keeps both words of each threefry block, so it costs half as much as bits.
    words = jax.random.key_data(jax.random.split(key, (count + 1) // 2)).ravel()[:count]
    words = words.reshape(info.bits // 32, *shape).astype(dtype)
    values = words[0] * 2.0**-32 + (words[1] * 2.0**-64 if info.bits == 64 else 0)
    return jnp.clip(values, 2.0 ** -(info.bits + 1), 1 - float(info.epsneg))
