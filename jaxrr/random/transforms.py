"""Inverse Gaussian and large-shape gamma variates as functions of a normal, with no rejection."""

import functools

import jax.numpy as jnp
from jax import Array, lax


def inverse_gaussian(normal: Array, uniform: Array, concentration: Array) -> tuple[Array, Array]:
    """Turn a normal and a uniform into an inverse Gaussian variate X of mean 1.

    This is Michael, Schucany and Haas's method without its subtraction, which cancels in float32.

    Args:
        normal: Standard normals, each of which fixes a pair of roots.
        uniform: Uniforms on (0, 1), which choose between the roots.
        concentration: The shape parameters. The variance of X is 1 / concentration.

    Returns:
        X and X − 1. The second stays accurate where X is close to 1.
    """
    half = jnp.minimum(normal**2 / (2 * concentration), float(jnp.finfo(normal.dtype).max) ** 0.49)
    excess = half + jnp.sqrt(half * (half + 2))
    upper = uniform * (2 + excess) < 1
    ratio = jnp.where(upper, 1 + excess, 1 / (1 + excess))
    return ratio, excess * jnp.where(upper, 1, -ratio)


def centred_gamma(normal: Array, shape: Array) -> Array:
    """Turn a normal into a gamma variate less its mean, by the Cornish-Fisher expansion.

    The Kolmogorov distance is 3e-6 at a shape of 6, and falls as shape^−3.5.

    Args:
        normal: Standard normals.
        shape: The shape parameters of the gamma distributions, whose scale is 1.

    Returns:
        Approximate draws of Gamma(shape) − shape, which are never below −shape.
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
