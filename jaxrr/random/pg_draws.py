"""Pólya-Gamma draws for any shape h >= 0 and tilt z, under jit, vmap and scan.

A draw is an inverse Gaussian plus a Poisson number of jumps, about one for each unit of h, which
is exact. Rows of large h use a series instead, where their jumps would take longer.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxrr.errors import InputError
from jaxrr.platforms import Tuning, by_tuning, map_one, tuned
from jaxrr.random.pg_jumps import Line, add_jumps, lay_out
from jaxrr.random.pg_series import LEAST_SHAPE, series
from jaxrr.random.transforms import inverse_gaussian
from jaxrr.random.uniform import normal_page, seeds, uniform

MOST_EXACT_SHAPE = 500.0  # a float32 total of many more jumps than this loses the small ones
SHORT_CHUNK = 512  # of jumps; below this, going round the loop costs more than they do


class Block(NamedTuple):
    """What a block of rows needs that does not depend on z."""

    h: Array  # NaN where it is not a valid shape
    use_series: Array
    line: Line


def polya_gamma(
    key: Array,
    h: ArrayLike,
    z: ArrayLike = 0.0,
    shape: tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Draw a Pólya-Gamma variate PG(h, z) for each element.

    Draws with h ≤ 12 are exact up to rounding. Larger shapes may use an approximation whose
    Kolmogorov distance is at most 1.6e-5. The draws have no derivative in h or z.

    Args:
        key: A JAX random key.
        h: The shape parameters, which are 0 or more and need not be whole numbers.
        z: The tilts, of either sign.
        shape: The shape of the result, to which h and z must broadcast. The default is their common
            shape.
        dtype: The type of the result, float32 or float64. The default is JAX's default float type.

    Returns:
        The draws. h = 0 gives 0, and a negative h or a non-finite argument gives NaN in that
        element alone.

    Raises:
        InputError: If `dtype` is neither float32 nor float64.
    """
    dtype = _float_type(float if dtype is None else dtype)
    h, z = jnp.asarray(h, dtype), jnp.asarray(z, dtype)
    shape = jnp.broadcast_shapes(h.shape, z.shape) if shape is None else shape
    h, z = jnp.broadcast_to(h, shape), jnp.broadcast_to(z, shape)
    return polya_gamma_sampler(h.ravel())(key, z.ravel()).reshape(h.shape)


def polya_gamma_sampler(
    h: ArrayLike, most_jumps: int | None = None
) -> Callable[[Array, ArrayLike], Array]:
    """Build a function that draws PG(h, z) many times for one fixed vector h.

    The work that depends only on h is done here, so call this outside any loop over sweeps.

    Args:
        h: The vector of shape parameters, which may be traced. Its float type is that of the draws.
        most_jumps: A bound from `jumps_bound`. An accelerator then has no loop whose length depends
            on the draws, and so never waits for its host. A bound that is too low gives NaN there.

    Returns:
        A function `draw(key, z)` that gives `polya_gamma(key, h, z)` for a JAX random key and tilts
        z that broadcast to the shape of h.

    Raises:
        InputError: If h is not a vector, or has a float type other than float32 or float64.
    """
    h = jnp.asarray(h)
    h = h.astype(_float_type(jnp.result_type(h, float)))
    if h.ndim != 1:
        raise InputError(f"h has shape {h.shape}, but a sampler needs a vector: pass h.ravel()")
    if h.size == 0:
        return lambda key, z: h
    blocks = _prepare(h)

    def draw(key: Array, z: ArrayLike) -> Array:
        return _draw(key, blocks, jnp.broadcast_to(jnp.asarray(z, h.dtype), h.shape), most_jumps)

    return draw


def jumps_bound(h: np.ndarray) -> int:
    """Bound the jumps that one draw proposes, so that the chance of more is below 10⁻¹⁵.

    Args:
        h: The shape parameters, as a NumPy array.

    Returns:
        The bound, as `polya_gamma_sampler` takes it.
    """
    # Rounding the rows up to whole slots lengthens the line by a fifth at most.
    mean = 1.2 * (h[h <= LEAST_SHAPE].sum() + min(h[h > LEAST_SHAPE].sum(), h.size))
    return math.ceil(mean + 8 * math.sqrt(mean) + 32)


def _float_type(dtype: DTypeLike) -> DTypeLike:
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    if dtype not in (jnp.float32, jnp.float64):
        raise InputError(f"Pólya-Gamma draws are float32 or float64, not {dtype}")
    return dtype


def _in_blocks(tuning: Tuning, values: Array) -> Array:
    count = math.ceil(values.size / tuning.polya_gamma_rows)
    return jnp.pad(values, (0, -values.size % count)).reshape(count, -1)


def _each_block(function: Callable[..., Any], *arguments: Any) -> Any:
    if len(jax.tree.leaves(arguments)[0]) == 1:  # which a loop would only copy
        return map_one(function, *arguments)
    return lax.map(lambda block: function(*block), arguments)


@jax.jit
def _prepare(h: Array) -> dict[Tuning, Block]:
    return by_tuning(_prepare_blocks, _without_derivative(h))


@functools.partial(jax.jit, static_argnums=0)
def _prepare_blocks(tuning: Tuning, h: Array) -> Block:
    return _each_block(_prepare_block, _in_blocks(tuning, h))


def _prepare_block(h: Array) -> Block:
    h = jnp.where((h >= 0) & (h < jnp.inf), h, jnp.nan)
    large = jnp.where(h > LEAST_SHAPE, h, 0)
    # The series runs on every row of the block or on none, and costs one or two jumps a row.
    use_series = (large.sum() > h.size) | (large.max() > MOST_EXACT_SHAPE)
    exact = (h > 0) & ~(use_series & (h > LEAST_SHAPE))
    return Block(h, use_series, lay_out(jnp.where(exact, h, 0)))


@functools.partial(jax.jit, static_argnums=3)
def _draw(key: Array, prepared: dict[Tuning, Block], z: Array, most_jumps: int | None) -> Array:
    draw = functools.partial(_draw_blocks, most_jumps=most_jumps)
    return tuned(draw, key, *_without_derivative((prepared, z)))


def _draw_blocks(
    tuning: Tuning, key: Array, prepared: dict[Tuning, Block], z: Array, most_jumps: int | None
) -> Array:
    blocks = prepared[tuning]
    count, rows = blocks.h.shape
    chunk = max(rows / tuning.polya_gamma_chunks, min(rows / 2, SHORT_CHUNK))
    chunk = 16 * math.ceil(chunk / 16)
    passes = math.ceil(most_jumps / chunk) if most_jumps and tuning.fixed_loops else None
    draw = functools.partial(_draw_block, chunk=chunk, passes=passes)
    draws = _each_block(draw, seeds(key, (count, 3)), blocks, _in_blocks(tuning, z))
    return draws.ravel()[: z.size]


def _draw_block(seed: Array, block: Block, z: Array, chunk: int, passes: int | None) -> Array:
    h, row_seed = block.h, seed[2]

    def variates(dtype: DTypeLike) -> tuple[Array, Array]:
        return normal_page(row_seed, 0, h.size, dtype), uniform(row_seed, 2, h.size, dtype)

    def exact() -> Array:
        ratio, _ = inverse_gaussian(*variates(h.dtype), h * _scale(z) / 2)
        return jnp.where(jnp.isfinite(z), h / _scale(z) / 2 * ratio, jnp.nan)

    def with_series(draws: Array) -> Array:
        # The approximation is far coarser than float32, whose variates are several times quicker.
        single = normal_page(row_seed, 3, h.size, jnp.float32), *variates(jnp.float32)
        large = series(h, jnp.abs(z), _scale(z), *(one.astype(h.dtype) for one in single))
        return jnp.where((h > LEAST_SHAPE) & jnp.isfinite(z), large, draws)

    # A block with no exact rows starts from 0, or from NaN where h or z is bad. Under `shard_map`
    # that must vary with the seed, as the exact draws do.
    nothing = 0 * row_seed[0].astype(h.dtype)
    draws = lax.cond(block.line.slots > 0, exact, lambda: jnp.abs(nothing * h * z))
    draws = lax.cond(block.use_series, with_series, lambda draws: draws, draws)
    return add_jumps(seed[:2], block.line, z, draws, chunk, passes)


def _scale(z: Array) -> Array:
    """√(π² + z²), without overflow."""
    return jnp.where(jnp.abs(z) < 1e9, jnp.sqrt(math.pi**2 + z**2), jnp.abs(z))


@jax.custom_jvp
def _without_derivative(values: Any) -> Any:
    return values


@_without_derivative.defjvp
def _refuse_derivative(*_: object) -> NoReturn:
    raise TypeError("A Pólya-Gamma draw has no derivative: wrap h and z in jax.lax.stop_gradient")
