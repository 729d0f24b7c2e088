"""Inverse Gaussian and large-shape gamma variates as functions of a normal, with no rejection."""

import functools

import jax.numpy as jnp
from jax import Array, lax


def inverse_gaussian(normal: Array, uniform: Array, concentration: Array) -> tuple[Array, Array]:
    """A draw X of mean 1 and variance 1/concentration, and X − 1.

    This is Michael, Schucany and Haas's method without its subtraction, which cancels in float32.
    """
    half = jnp.minimum(normal**2 / (2 * concentration), float(jnp.finfo(normal.dtype).max) ** 0.49)
    excess = half + jnp.sqrt(half * (half + 2))
    upper = uniform * (2 + excess) < 1
    ratio = jnp.where(upper, 1 + excess, 1 / (1 + excess))
    return ratio, excess * jnp.where(upper, 1, -ratio)


def centred_gamma(normal: Array, shape: Array) -> Array:
    """Gamma(shape) − shape by its Cornish-Fisher expansion.

    The Kolmogorov distance is 3e-6 at a shape of 6, and falls as shape^−3.5.
    """
    square, step = normal**2, lax.rsqrt(shape)
    terms = [
        (square - 1) / 3,
        normal * (square - 7) / 36,
        (16 - square * (7 + 3 * square)) / 810,
        normal * (square * (256 + 9 * square) - 433) / 38880,
        (1472 - square * (923 + square * (243 - 12 * square))) / 204120,
        normal * (289717 + square * (289517 - square * (4353 + 3753 * square))) / 146966400,
    ]
    correction = functools.reduce(lambda total, term: term + step * total, reversed(terms))
    return jnp.maximum(normal / step + correction, -shape)
