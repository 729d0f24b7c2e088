"""Pólya-Gamma draws for any shape h >= 0 and tilt z, under jit, vmap and scan.

With scale λ = √(π² + z²), a row whose jump rate M·h/2λ is at most 6 is drawn exactly, as an
inverse Gaussian plus a Poisson number of thinned jumps. Any other row is the first term of the
gamma series plus a shifted inverse Gaussian that matches three cumulants of the rest, which is
within a Kolmogorov distance of 1.4e-5 before rounding.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax
from scipy.special import zeta

from jaxrr.random.uniform import uniforms as _uniforms

ENVELOPE = 6.33  # M, above the maximum of g, 6.3124
MAX_RATE = 6.0
MAX_JUMPS = {"float32": 27, "float64": 36}  # Poisson(6) passes these with chance 6e-11 and 1e-17
BLOCK = 32768  # rows drawn together: they stay in cache, and their counts are exact in float32
LANES = 16  # sizes are multiples of this: a pad fused into a loop stops XLA from vectorising it
PI2 = math.pi**2
DROP = {"mode": "drop", "wrap_negative_indices": False}


def polya_gamma(key, h, z=0.0, shape=None, dtype=None):
    """Draw PG(h, z), in the default float type unless dtype says otherwise.

    h = 0 gives 0; a negative h or a non-finite argument gives NaN in that element alone.
    """
    dtype = jax.dtypes.canonicalize_dtype(float if dtype is None else dtype)
    if dtype.name not in MAX_JUMPS:
        raise ValueError(f"dtype must be float32 or float64, not {dtype.name}")
    h, z = jnp.asarray(h, dtype), jnp.asarray(z, dtype)
    shape = jnp.broadcast_shapes(h.shape, z.shape) if shape is None else shape
    return _draw(key, jnp.broadcast_to(h, shape), jnp.broadcast_to(z, shape))


@jax.jit
def _draw(key, h, z):
    if h.size == 0:
        return h
    blocks = math.ceil(h.size / BLOCK)
    padding = blocks * _round_up(math.ceil(h.size / blocks)) - h.size
    rows = [jnp.pad(values.ravel(), (0, padding)).reshape(blocks, -1) for values in (h, z)]
    seeds = jax.random.bits(key, (blocks, 2), jnp.uint32)
    draws = lax.map(lambda block: _draw_block(*block), (seeds, *rows))
    return draws.ravel()[: h.size].reshape(h.shape)


def _round_up(size):
    return size if size <= LANES else size + -size % LANES


def _draw_block(seed, h, z):
    # Threefry whatever the caller's key is: philox does not compile when sharded in jax 0.10.2.
    row_key, jump_key = jax.random.split(jax.random.wrap_key_data(seed, impl="threefry2x32"))
    valid = (h >= 0) & jnp.isfinite(h) & jnp.isfinite(z)
    h, z = jnp.where(valid, h, 0), jnp.where(valid, jnp.abs(z), 0)
    scale = jnp.hypot(math.pi, z)
    rate = ENVELOPE / 2 * (h / scale)
    large = rate > MAX_RATE
    # A row takes one path only, so the two paths share its three uniforms.
    first, root, side = _uniforms(row_key, (3, h.size), h.dtype)

    def exact():
        counts = _poisson(first, jnp.where(large, 0, rate))
        ratio, _ = _inverse_gaussian(root, side, h * scale / 2)
        return h / scale / 2 * ratio + _sum_jumps(jump_key, counts, scale)

    def series():
        # The exact mean plus two centred terms, so that a huge h loses only the last roundings.
        second, third = _tail_sums(z, scale)
        _, deviation = _inverse_gaussian(root, side, 2.25 * h * scale * second**3 / third**2)
        tail = 1.5 * (h / scale) * second**2 / third * deviation
        head = 2 * _centred_gamma(first, h) / scale / scale
        mean = h * jnp.where(z < 1e-2, 1 / 4 - z**2 / 48 + z**4 / 480, jnp.tanh(z / 2) / z / 2)
        return mean + (head + tail)

    def skip():
        return first * rate  # unused, but under shard_map it must vary with key, h and z

    # Besides skipping work, the conds keep each loop small enough for XLA to vectorise.
    large_draws = lax.cond(large.any(), series, skip)
    draws = jnp.where(large, large_draws, lax.cond(large.all(), skip, exact))
    return jnp.where(valid, jnp.where(h > 0, draws, 0), jnp.nan)


def _inverse_gaussian(root, side, concentration):
    """A draw X of mean 1 and variance 1/concentration, and X − 1, neither by subtraction."""
    w = jnp.minimum(lax.erf_inv(root) ** 2 / concentration, float(jnp.finfo(root.dtype).max) / 4)
    excess = w + jnp.sqrt(w) * jnp.sqrt(w + 2)
    upper = side * (2 + excess) < 1
    ratio = jnp.where(upper, 1 + excess, 1 / (1 + excess))
    return ratio, excess * jnp.where(upper, 1, -ratio)


def _poisson(uniform, rate):
    """Invert the survival function, summed from the far end so that tiny rates stay accurate."""
    masses = [jnp.exp(-rate)]
    for count in range(1, MAX_JUMPS[rate.dtype.name] + 1):
        masses.append(masses[-1] * (rate * (1 / count)))
    survival, counts = 0, 0
    for mass in reversed(masses[1:]):
        survival += mass
        counts += (uniform < survival).astype(jnp.float32)
    return counts


def _sum_jumps(key, counts, scale):
    """Lay all rows' jumps end to end and work through them in chunks, dropping none."""
    ends = _cumsum(counts).astype(jnp.int32)
    chunk = _round_up(3 * counts.size // 8 + 1)  # three chunks at h = 1, two for survey weights

    def uniforms(start):
        return _uniforms(jax.random.fold_in(key, start), (2, chunk), scale.dtype)

    def add_chunk(carry):
        # The uniforms ride in the carry; made here, they fuse into a loop that is not vectorised.
        start, totals, (root, keep) = carry
        edges = jnp.zeros(chunk, jnp.float32).at[ends - start].add(1, **DROP)
        # Once the jumps run out this is one past the last row, and the scatter drops it.
        rows = jnp.sum(ends < start, dtype=jnp.int32) + _cumsum(edges).astype(jnp.int32)
        size = 2 * (lax.erf_inv(root) / scale.at[rows].get(**DROP | {"mode": "clip"})) ** 2
        kept = jnp.where(keep * ENVELOPE * size < _x_times_g(size), size, 0)
        return start + chunk, totals.at[rows].add(kept, **DROP), uniforms(start + chunk)

    initial = (jnp.int32(0), jnp.zeros_like(counts, scale.dtype), uniforms(0))
    return lax.while_loop(lambda carry: carry[0] < ends[-1], add_chunk, initial)[1]


def _x_times_g(x):
    """θ(x)·exp(π²x/2) − 1, from whichever series for θ converges fast at x."""
    growth, decay = jnp.expm1(PI2 / 2 * x), jnp.exp(-0.5 / x)
    near = growth - 2 * (1 + growth) * (decay - decay**4)
    far = 2 * jnp.sqrt(2 * math.pi * x) * (1 + jnp.exp(-4 * PI2 * x)) - 1
    return jnp.where(x < 0.2, near, far)


def _cumsum(values):
    """Running totals by small matrix products, several times faster than cumsum on a CPU."""
    if values.size <= LANES:
        return jnp.cumsum(values)
    table = jnp.pad(values, (0, -values.size % LANES)).reshape(-1, LANES)
    within = jnp.matmul(table, jnp.tri(LANES, dtype=values.dtype).T, precision="highest")
    before = _cumsum(within[:, -1]) - within[:, -1]
    return (within + before[:, None]).ravel()[: values.size]


def _tail_sums(z, scale):
    """λ³·Σ d⁻² and λ⁵·Σ d⁻³ over d = 2π²(k − ½)² + z²/2, k >= 2; the powers prevent underflow."""

    def taylor(power):
        total = 0
        for n in reversed(range(12)):
            moment = float(zeta(2 * (power + n), 1.5)) / (2 * PI2) ** (power + n)
            total = math.comb(power + n - 1, n) * moment - total * (z**2 / 2)
        return total * scale ** (2 * power - 1)

    decay = jnp.exp(-z)
    tanh, z_sech2, stretch = (1 - decay) / (1 + decay), 4 * decay * z / (1 + decay) ** 2, scale / z
    second = (tanh / 2 - z_sech2 / 4) * stretch**3 - 4 / scale
    third = (6 * tanh - 3 * z_sech2 - z_sech2 * z * tanh) / 8 * stretch**5 - 8 / scale
    return jnp.where(z < 3, taylor(2), second), jnp.where(z < 3, taylor(3), third)


def _centred_gamma(uniform, h):
    """Gamma(h) − h by its Cornish-Fisher expansion: within 3e-6 (Kolmogorov) from h = 6 up."""
    lowest = float(jnp.finfo(h.dtype).epsneg) - 1
    normal = math.sqrt(2) * lax.erf_inv(jnp.maximum(2 * uniform - 1, lowest))
    square, step = normal**2, lax.rsqrt(h)
    terms = [
        (square - 1) / 3,
        normal * (square - 7) / 36,
        (16 - square * (7 + 3 * square)) / 810,
        normal * (square * (256 + 9 * square) - 433) / 38880,
        (1472 - square * (923 + square * (243 - 12 * square))) / 204120,
        normal * (289717 + square * (289517 - square * (4353 + 3753 * square))) / 146966400,
    ]
    correction = functools.reduce(lambda total, term: term + step * total, reversed(terms))
    return jnp.maximum(normal / step + correction, -h)


def polya_gamma_sampler(h, *, large=True):
    """`draw(key, z)`, which gives PG(h, z) for this fixed vector h, in its float type."""
    h = jnp.asarray(h)
    return lambda key, z: polya_gamma(key, h, z, dtype=jnp.result_type(h, float))
