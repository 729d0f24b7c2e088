"""The grid method for a sensitive proportion: section 3.1 of the paper."""

import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jax import lax
from jax.scipy.special import xlog1py
from jaxtyping import Array, PRNGKeyArray

from jaxrr.kernels.proportion.posterior import Counts, Matrix, Prior, ProportionState, from_totals
from jaxrr.random.uniform import uniforms

ZOOMS = 8
NEGLIGIBLE = 20  # fall in the log density


def proportion_grid(
    counts: Counts, matrix: Matrix, prior: Prior, cells: int = 1000, zoom: bool = True
) -> SamplingAlgorithm:
    """Build a sampler that draws π independently from a grid approximation to its posterior.

    A step picks one of `cells` cells by the density at its middle, and then a uniform point in it.
    With `zoom` the grid first closes in on the mass. `cells=100, zoom=False` is the paper's fixed
    grid.
    """
    a, b = (jnp.asarray(shape, counts.dtype) for shape in prior)
    left, right = jnp.minimum(a, 1), jnp.minimum(b, 1)
    middles = (jnp.arange(cells, dtype=counts.dtype) + 0.5) / cells

    def logit(place: Array) -> Array:
        """A place on the grid is π itself, unless the prior has a pole, which this flattens."""
        return jnp.log(place) / left - jnp.log1p(-place) / right

    def log_density(low: Array, high: Array) -> Array:
        place = jnp.clip(low + (high - low) * middles, max=1 - jnp.finfo(low.dtype).epsneg)
        logits = logit(place)
        log_prior = a * jax.nn.log_sigmoid(logits) + b * jax.nn.log_sigmoid(-logits)
        log_stretch = jnp.log(1 / (left * place) + 1 / (right * (1 - place)))
        return _log_likelihood(jax.nn.sigmoid(logits), counts, matrix) + log_prior + log_stretch

    def close_in(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        heights = log_density(*ends)
        kept = heights >= heights.max() - NEGLIGIBLE
        first = jnp.maximum(jnp.where(kept, middles, 1).min() - 1 / cells, 0)
        last = jnp.minimum(jnp.where(kept, middles, 0).max() + 1 / cells, 1)
        return ends[0] + (ends[1] - ends[0]) * first, ends[0] + (ends[1] - ends[0]) * last

    whole = jnp.zeros_like(a), jnp.ones_like(a)
    low, high = lax.fori_loop(0, ZOOMS if zoom else 0, close_in, whole)
    cumulative = jnp.cumsum(jax.nn.softmax(log_density(low, high)))

    def init(position: Array, rng_key: PRNGKeyArray | None = None) -> ProportionState:
        return ProportionState(jnp.asarray(position, counts.dtype))

    def step(key: PRNGKeyArray, state: ProportionState) -> tuple[ProportionState, None]:
        which, where = uniforms(key, (2,), counts.dtype)
        cell = jnp.searchsorted(cumulative, which * cumulative[-1]).astype(counts.dtype)
        place = jnp.minimum(low + (high - low) * (cell + where) / cells, 1)
        return ProportionState(jax.nn.sigmoid(logit(place))), None

    return SamplingAlgorithm(init, step)


def _log_likelihood(shares: Array, counts: Counts, matrix: Matrix) -> Array:
    """Relative to a share in the middle, so that float32 holds it for any number of answers."""
    anchor = jnp.clip(shares[len(shares) // 2], 1e-30, 1 - jnp.finfo(shares.dtype).epsneg)
    chance = matrix[..., 0] * (1 - anchor) + matrix[..., 1] * anchor
    slope = (matrix[..., 1] - matrix[..., 0]) / chance
    change = jnp.maximum(slope[..., None] * (shares - anchor), -1)
    return xlog1py(counts[..., None], change).sum((0, 1))


warner_grid = from_totals(proportion_grid, whole=False)
