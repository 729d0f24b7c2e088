"""Finding a density's mode, and axes in which it is nearly standard normal."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float

from jaxrr.linalg.solver import Vector

Density = Callable[[Vector], tuple[Array, Vector]]  # the log density and its gradient
Axes = Float[Array, "axis coordinate"]

MOST_EVALUATIONS = 100
LEAST_GAIN = 1e-3  # in the log density: a twentieth of a standard deviation from the mode
STEEP = 0.1
WIDEST_SD = 2.0  # of a logit whose density is flat; a uniform prior alone gives 1.8


class Peak(NamedTuple):
    """The highest point found so far, with the log density and its gradient there."""

    point: Vector
    value: Array
    gradient: Vector


def maximise(density: Density, start: Vector) -> Peak:
    """L-BFGS with backtracking. Both share one loop, so that the density is compiled once."""
    lbfgs = optax.scale_by_lbfgs()
    empty = lbfgs.init(start)

    def where(condition: Array, first: tuple, second: tuple) -> tuple:
        return jax.tree.map(lambda a, b: jnp.where(condition, a, b).astype(b.dtype), first, second)

    def attempt(carry: tuple) -> tuple:
        count, best, move, memory = carry
        tried = Peak(best.point + move, *density(best.point + move))
        descent, learnt = lbfgs.update(-tried.gradient, memory, tried.point)
        # Where the density is not concave, what was learnt points downhill.
        uphill = tried.gradient / jnp.maximum(optax.tree.norm(tried.gradient), 1)
        onward = where(jnp.sum(descent * tried.gradient) < 0, (-descent, learnt), (uphill, empty))
        better = (tried.value > best.value) & jnp.isfinite(tried.value + tried.gradient.sum())
        return count + 1, *where(better, (tried, *onward), (best, move / 4, memory))

    def promising(carry: tuple) -> Array:
        count, best, move, _ = carry
        gain = jnp.sum(move * best.gradient)
        # A narrow direction keeps the first moves along a wide one short, however far its peak is.
        least = jnp.where(jnp.abs(best.gradient).max() > STEEP, LEAST_GAIN**2, LEAST_GAIN)
        return (count == 0) | (count < MOST_EVALUATIONS) & (gain > least)

    nothing = jnp.zeros_like(start)
    first = Peak(start, jnp.full((), -jnp.inf, start.dtype), nothing)
    return lax.while_loop(promising, attempt, (0, first, nothing, empty))[1]


def first_axes(count: int, size: int, dtype: jnp.dtype) -> Axes:
    """Short axes along the last `count` of `size` coordinates."""
    return 0.1 * jnp.eye(count, size, size - count, dtype)


def refine_axes(density: Density, centre: Vector, axes: Axes) -> Axes:
    """Axes that are nearer one standard deviation long.

    They come from the gradients at the two ends of each axis, as those of the nearest Gaussian
    would. The axes span the last coordinates. Earlier ones must be standard normal given those,
    and the axes lean so as to follow their conditional mean.
    """
    count, size = axes.shape
    if not count:
        return axes
    ends = lax.map(lambda end: density(centre + end)[1], jnp.concatenate([axes, -axes]))
    sound = jnp.isfinite(ends).reshape(2, count, -1).all(axis=(0, 2))[:, None]
    ahead, behind = jnp.split(jnp.nan_to_num(ends), 2)
    change = jnp.where(sound, (ahead - behind) / 2, 0)
    with jax.default_matmul_precision("highest"):
        # An axis that ends where the density fails is cut to a quarter.
        curvature = -axes @ change.T + jnp.diag(jnp.where(sound[:, 0], 0, 16).astype(axes.dtype))
        values, vectors = jnp.linalg.eigh(curvature)
        own = axes[:, size - count :] @ axes[:, size - count :].T
        least = jnp.einsum("ia,ij,ja->a", vectors, own, vectors) / WIDEST_SD**2
        root = (vectors / jnp.sqrt(jnp.maximum(jnp.abs(values), least))[None]) @ vectors.T
        return root @ axes.at[:, : size - count].add(change[:, : size - count])
