"""The jumps that PG(h, z) has beyond an inverse Gaussian, drawn for many rows at once.

The rows lie end to end on a line, each on a whole number of equal slots. One Poisson process along
the line proposes every row's jumps, a chunk at a time, and thinning makes them exact.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxrr.random.transforms import centred_gamma
from jaxrr.random.uniform import normal_page, uniform, word_page

DECAY = math.pi**2 / 2
ENVELOPE = 0.983  # proposals for each unit of h; `jump` needs at least 0.98273
SLOTS_PER_ROW = 6  # more waste fewer proposals, but take longer to lay out
PAGES_PER_CHUNK = 3
LANES = 32
MOST_UNROLLED = 6  # passes
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Line(NamedTuple):
    """All rows' shapes laid end to end in slots, along which jumps are proposed."""

    owners: Array  # the row that has each slot
    fill: Array  # the share of each row's slots that its h fills
    slots: Array  # the number in use
    slot_rate: Array  # expected proposals in one slot


def lay_out(h: Array) -> Line:
    """Lay the rows end to end on a line of equal slots, in proportion to their shapes.

    Args:
        h: The vector of shape parameters, finite and 0 or more. A row with h = 0 gets no slot.

    Returns:
        The line that `add_jumps` needs. It does not depend on the tilts, so it serves many draws.
    """
    return lax.cond(h.sum() > 0, _occupied_line, _empty_line, h)


def _empty_line(h: Array) -> Line:
    parts = jax.eval_shape(_occupied_line, h)
    return jax.tree.map(lambda part: jnp.zeros_like(h, part.dtype, part.shape), parts)


def _occupied_line(h: Array) -> Line:
    # Rounding up adds under one slot to a row; the margin covers the rounding of the sum.
    width = jnp.maximum(h.sum() * (1.0001 / ((SLOTS_PER_ROW - 1) * h.size)), 1e-20)
    counts = jnp.ceil(h / width)
    ends = _running_total(counts.astype(jnp.float32)).astype(jnp.int32)
    edges = jnp.zeros(SLOTS_PER_ROW * h.size, jnp.float32).at[ends].add(1, mode="drop")
    owners = jnp.minimum(_running_total(edges), h.size - 1)
    owners = owners.astype(np.min_scalar_type(h.size))
    return Line(owners, h / (width * jnp.maximum(counts, 1)), ends[-1], ENVELOPE * width)


def add_jumps(
    seed: Array, line: Line, z: Array, totals: Array, chunk: int, passes: int | None = None
) -> Array:
    """Draw each row's jumps by thinning one Poisson process, and add them to its total.

    Args:
        seed: Two seeds, in an array of shape (2, 2). The first gives the places, sizes and
            acceptance tests of the proposals, and the second gives the waiting times.
        line: The rows' slots, from `lay_out`.
        z: The tilt of each row.
        totals: The value of each row before its jumps.
        chunk: The number of proposals in each pass of the loop.
        passes: A fixed number of passes. By default the loop runs until the line ends.

    Returns:
        `totals` plus the sum of each row's accepted jumps, or NaN if the passes were too few.
    """
    # Places are whole numbers of ticks, since a float32 would favour some slots over others.
    tick_bits = 31 - line.owners.size.bit_length()
    end = line.slots.astype(jnp.uint32) << tick_bits
    last = jnp.arange(chunk) == chunk - 1

    def words(step: Array) -> Array:
        # The last arrival of a chunk ends its stretch of the line; the others are uniform in it.
        return jnp.where(last, ~np.uint32(0), word_page(seed[0], PAGES_PER_CHUNK * step, chunk))

    def add_chunk(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        step, start, places, totals = carry
        stretch = _waiting_time(seed[1], step, chunk, z.dtype) / line.slot_rate * 2.0**tick_bits
        left = (end - start).astype(z.dtype)
        span = jnp.where(stretch < left, jnp.round(stretch).astype(jnp.uint32), end - start)
        # Where the line ends first, only a share of the uniform arrivals falls on it.
        inside = jnp.where(stretch < left, 1, jnp.where(last, 0, left / stretch))
        slots = (start + _high_word(places, span)) >> tick_bits
        rows = line.owners.at[slots].get(**UNCHECKED).astype(jnp.int32)
        size, chance = jump(uniform(seed[0], PAGES_PER_CHUNK * step + 1, chunk, z.dtype))
        tilt = jnp.exp(-0.5 * size * z.at[rows].get(**UNCHECKED) ** 2)
        chance *= inside * line.fill.at[rows].get(**UNCHECKED) * tilt
        kept = uniform(seed[0], PAGES_PER_CHUNK * step + 2, chunk, z.dtype) < chance
        totals = totals.at[rows].add(jnp.where(kept, size, 0), **UNCHECKED)
        # Carried over, the words stay out of the gather's loop, which XLA does not vectorise.
        # Their idle dependence on the rows lets XLA write over the old words without a copy.
        step += jnp.uint32(rows[0] >= 0)
        return step, start + span, words(step), totals

    zero = jnp.zeros_like(totals, jnp.uint32, shape=())  # under shard_map it varies as totals do
    initial: tuple[Array, ...] = (zero, zero, words(zero), totals)
    if passes is None:
        return lax.while_loop(lambda carry: carry[1] < end, add_chunk, initial)[-1]
    unroll = min(passes, MOST_UNROLLED)
    _, reached, _, totals = lax.fori_loop(
        0, passes, lambda _, x: add_chunk(x), initial, unroll=unroll
    )
    return jnp.where(reached < end, jnp.nan, totals)


def jump(uniform: Array) -> tuple[Array, Array]:
    """Propose the size of a jump, and compute the probability of accepting it at z = 0.

    The size is x = −log(1 − u²)/(π²/2). The jumps have intensity (θ(x) −
    exp(−π²x/2))/(2√(2π)·x^1.5) for each unit of h. With this proposal exp(−π²x/2) is 1 − u², so the
    series for θ needs only products.

    Args:
        uniform: One uniform u on (0, 1) for each proposal.

    Returns:
        The sizes and their acceptance probabilities.
    """
    single = uniform.dtype == jnp.float32
    square = uniform**2
    decay = 1 - square
    size = _minus_log1m(square) / DECAY
    root = jnp.sqrt(size)
    nome, theta = decay**8, jnp.ones_like(size)
    for power in range(5 if single else 11, 0, -1):
        theta = 1 + nome**power * theta
    # Below this size θ is 1 to rounding error, and above it the terms left out are as small.
    flat = size < (0.027 if single else 0.0125)
    excess = jnp.where(flat, square, (2 * math.sqrt(2 * math.pi) * root * theta - 1) * decay)
    bound = ENVELOPE * DECAY * math.sqrt(2 * math.pi) * decay * size * root
    return size, uniform * excess / bound


def _minus_log1m(value: Array) -> Array:
    """−log1p(−value), which XLA computes slowly."""
    terms = 4 if value.dtype == jnp.float32 else 9
    total = jnp.zeros_like(value)
    for term in range(terms, 0, -1):
        total = value * (1 / term + total)
    return jnp.where(value < 1 / 48, total, -jnp.log(1 - value))


def _waiting_time(seed: Array, step: Array, arrivals: int, dtype: DTypeLike) -> Array:
    """Gamma(arrivals): the time that so many arrivals take at unit rate."""
    if arrivals < 512:
        return -jnp.log(uniform(seed, step, arrivals, dtype)).sum()
    shape = jnp.asarray(arrivals, dtype)
    return shape + centred_gamma(normal_page(seed, 2 * step, 1, dtype)[0], shape)


def _running_total(values: Array) -> Array:
    """`cumsum` by small matrix products, several times faster on a CPU; exact up to 2²⁴."""
    if values.size <= 4 * LANES:
        return jnp.matmul(np.tri(values.size, dtype=values.dtype), values, precision="highest")
    table = jnp.pad(values, (0, -values.size % LANES)).reshape(-1, LANES)
    within = jnp.matmul(table, np.tri(LANES, dtype=values.dtype).T, precision="highest")
    before = _running_total(within[:, -1]) - within[:, -1]
    return (within + before[:, None]).ravel()[: values.size]


def _high_word(first: Array, second: Array) -> Array:
    """Of the 64-bit product. `lax.mulhi` does not compile for several devices in jax 0.10.2."""
    (a, b), (c, d) = ((word >> 16, word & 0xFFFF) for word in (first, second))
    middle = a * d + (b * d >> 16)
    return a * c + (middle >> 16) + ((middle & 0xFFFF) + b * c >> 16)
