"""The accuracy that sampling is too coarse to show, by quadrature."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log1p

from jaxrr.random.pg_jumps import ENVELOPE, jump
from jaxrr.random.pg_series import LEAST_SHAPE, series


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-11)])
def test_kept_jumps_have_the_levy_density_less_the_inverse_gaussians(dtype, tolerance):
    uniform = np.r_[np.geomspace(2e-10, 0.01, 200), np.linspace(0.01, 0.999, 20_000)].astype(dtype)
    with jax.enable_x64():
        size, chance = map(np.asarray, jax.jit(jump)(uniform))
    u = uniform.astype(float)
    x = -np.log1p(-(u**2)) * 2 / np.pi**2
    n = np.arange(1, 30)[:, None]
    gap = 2 * np.sum((-1) ** n * np.exp(-(n**2) / (2 * x)), 0) - np.expm1(-(np.pi**2) * x / 2)
    proposed = ENVELOPE * np.pi**2 / 4 * (1 - u**2) / u
    np.testing.assert_allclose(size, x, rtol=tolerance)
    np.testing.assert_allclose(
        chance * proposed, gap / (2 * np.sqrt(2 * np.pi) * x**1.5), rtol=tolerance
    )
    assert chance.max() < 1


def kolmogorov_distance(h, z):
    """Of `series` from PG(h, z), by inverting the gap between their characteristic functions."""
    normal = np.linspace(-7.5, 7.5, 1000)
    weights = np.exp(-(normal**2) / 2) / np.exp(-(normal**2) / 2).sum()
    zero, one = np.zeros_like(normal), np.ones_like(normal)
    # The draw is a function of one normal plus a centred function of the other, which has two
    # values for the uniform to choose between.
    heads, roots, sides = np.array(
        [(normal, zero, one), (zero, zero, one), (zero, normal, zero), (zero, normal, one)]
    ).swapaxes(0, 1)
    with jax.enable_x64():
        arguments = map(jnp.asarray, (h, z, np.hypot(np.pi, z), heads, roots, sides))
        first, middle, upper, lower = np.asarray(jax.jit(series)(*arguments))
    upper, lower, mean = upper - middle, lower - middle, weights @ first
    upper_chance = lower / (lower - upper)
    sd = np.sqrt(weights @ ((first - mean) ** 2 - upper * lower))
    step = 0.2
    t = np.arange(step / 2, 20, step) / sd

    def transform(values, chances):
        return np.exp(1j * np.outer(t, values)) @ chances

    tail = transform(upper, weights * upper_chance) + transform(lower, weights * (1 - upper_chance))
    root = np.sqrt(z**2 / 4 - 0.5j * t)
    log_exact = log1p(np.exp(-z)) - log1p(np.exp(-2 * root)) + 0.5j * t / (root + z / 2)
    gap = transform(first - mean, weights) * tail - np.exp(h * log_exact - 1j * t * mean)
    points = sd * np.linspace(-6, 8, 400)
    return np.abs((np.exp(-1j * np.outer(points, t)) @ (gap / (t * sd))).imag).max() * step / np.pi


@pytest.mark.parametrize("h", [LEAST_SHAPE, 15.0, 30.0, 1e3, 1e7])
def test_series_is_within_the_kolmogorov_bound(h):
    tilts = [0.0, 0.009, 1.0, 2.0, 2.99, 3.0, 4.0, 6.0, 8.0, 10.499, 10.5, 12.0, 20.0, 100.0, 1e4]
    assert max(kolmogorov_distance(h, z) for z in tilts) < 2e-5


def test_series_would_break_the_bound_at_a_smaller_shape():
    assert kolmogorov_distance(LEAST_SHAPE / 2, 10.0) > 2e-5
