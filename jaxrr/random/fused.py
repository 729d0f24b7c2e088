"""Threefry as plain arithmetic, for the few variates that one step of a tiny chain needs.

On a CPU jax runs the same cipher as a loop, which XLA cannot fuse with what uses its output. Under
`vmap` that costs several times more than everything else in such a step.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
TURNS = 128


def threefry(key: Array, first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
    """The Threefry-2x32 block of a two-word counter (Salmon et al., 2011)."""
    words = jax.random.key_data(key)
    if words.shape != (2,):
        words = jax.random.bits(key, (2,), jnp.uint32)
    schedule = words[0], words[1], words[0] ^ words[1] ^ jnp.uint32(0x1BD11BDA)
    left, right = jnp.uint32(first) + schedule[0], jnp.uint32(second) + schedule[1]
    for group in range(1, 6):
        for bits in ROTATIONS[(group - 1) % 2]:
            left += right
            right = ((right << bits) | (right >> (32 - bits))) ^ left
        left, right = left + schedule[group % 3], right + schedule[(group + 1) % 3] + group
    return left, right


def uniform_pair(key: Array, stream: int, turn: ArrayLike, like: Array) -> tuple[Array, Array]:
    """Two arrays of 32-bit uniforms on (0, 1), shaped `like`.

    Every `stream` of a key, and every `turn` in it, is independent of the others. That saves
    splitting the key, which costs more than a draw.
    """
    places = jnp.arange(math.prod(like.shape), dtype=jnp.uint32).reshape(like.shape)
    top = 1 - float(jnp.finfo(like.dtype).epsneg)
    first, second = (
        jnp.minimum((word.astype(like.dtype) + 0.5) * 2.0**-32, top)
        for word in threefry(key, stream * TURNS + turn, places)
    )
    return first, second
