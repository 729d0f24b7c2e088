"""PG(h, z) for large h, from its series Σ Gamma(h)/d_k with d_k = 2π²(k − ½)² + z²/2.

The first term is kept, and a shifted inverse Gaussian matches three cumulants of the rest. At large
z the whole sum is nearer to an inverse Gaussian than the rest is, so there no term is kept.
"""

import math

import jax.numpy as jnp
from jax import Array
from scipy.special import zeta

from jaxrr.random.transforms import centred_gamma, inverse_gaussian

LEAST_SHAPE = 12.0  # from here up the Kolmogorov distance is under 2e-5, whatever z is
HEADLESS_TILT = 10.5  # about where the two approximations are equally close


def series(h: Array, z: Array, scale: Array, head: Array, root: Array, side: Array) -> Array:
    """Turn two normals and a uniform into an approximate PG(h, z) draw for a large shape.

    Args:
        h: The shape parameters. The approximation is meant for those above `LEAST_SHAPE`.
        z: The absolute values of the tilts.
        scale: The values of √(π² + z²).
        head: Standard normals for the gamma variate in the first term of the series.
        root: Standard normals for the inverse Gaussian that stands for the other terms.
        side: Uniforms that choose between the two roots of that inverse Gaussian.

    Returns:
        One draw for each element.
    """
    second, third = _tail_sums(z, scale)
    spread = second**2 / third
    _, deviation = inverse_gaussian(root, side, 2.25 * h * scale * (spread * second / third))
    # The exact mean plus two centred terms, so that a huge h loses only the last roundings.
    tail = 1.5 * (h / scale) * spread * deviation
    first = jnp.where(z < HEADLESS_TILT, 2 * centred_gamma(head, h) / scale**2, 0)
    mean = h * jnp.where(z < 1e-2, 1 / 4 - z**2 / 48 + z**4 / 480, jnp.tanh(z / 2) / z / 2)
    return mean + (first + tail)


def _tail_sums(z: Array, scale: Array) -> tuple[Array, Array]:
    """scale³·Σ d⁻² and scale⁵·Σ d⁻³ over the terms not kept; the powers prevent underflow."""

    def taylor(power: int) -> Array:
        total = jnp.zeros_like(z)
        for n in reversed(range(12)):
            moment = float(zeta(2 * (power + n), 1.5)) / (2 * math.pi**2) ** (power + n)
            total = math.comb(power + n - 1, n) * moment - total * (z**2 / 2)
        return total * scale ** (2 * power - 1)

    decay = jnp.exp(-z)
    tanh, z_sech2, stretch = (1 - decay) / (1 + decay), 4 * decay * z / (1 + decay) ** 2, scale / z
    kept = jnp.where(z < HEADLESS_TILT, 4 / scale, 0)
    second = (tanh / 2 - z_sech2 / 4) * stretch**3 - kept
    third = (6 * tanh - 3 * z_sech2 - z_sech2 * z * tanh) / 8 * stretch**5 - 2 * kept
    return jnp.where(z < 3, taylor(2), second), jnp.where(z < 3, taylor(3), third)
