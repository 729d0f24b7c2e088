import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from jaxrr.embedding import PolyaGamma


@jax.jit
def log_density(x, h, z):
    return PolyaGamma(h, z).log_prob(x)


@jax.jit
def moments(h, z):
    return PolyaGamma(h, z).mean, PolyaGamma(h, z).variance


@given(st.floats(-3, 4), st.floats(-50, 50))
def test_the_density_has_mass_one_and_the_stated_moments(log_h, z):
    with jax.enable_x64():
        h = 10**log_h
        mean, variance = map(float, moments(h, z))
        low = max(mean - 12 * variance**0.5, min(h**2, mean) / 400)
        x = np.geomspace(low, mean + 12 * variance**0.5 + 60 / (10 + z**2), 2000)
        weights = x * np.exp(log_density(x, h, z))
    found = [integrate.simpson(f * weights, x=np.log(x)) for f in (1, x, (x - mean) ** 2)]
    np.testing.assert_allclose(found, [1, mean, variance], rtol=1e-5)


@pytest.mark.parametrize("h", [1e-4, 0.3, 1.0, 7.5])
def test_float32_matches_the_alternating_series(h):
    x, n = np.geomspace(h**2 / 200, 2, 50), np.arange(60)[:, None]
    logs = special.gammaln(n + h) - special.gammaln(n + 1) - (2 * n + h) ** 2 / (8 * x)
    exact = special.logsumexp(logs, axis=0, b=(-1) ** n * (2 * n + h))
    exact += (h - 1) * np.log(2) - special.gammaln(h) - np.log(2 * np.pi * x**3) / 2
    np.testing.assert_allclose(log_density(x, h, 0.0), exact, atol=2e-4)


def test_the_far_tail_where_the_series_fails():
    x = np.geomspace(2, 100, 50)
    np.testing.assert_allclose(log_density(x, 1.0, 0.0), np.log(2 * np.pi) - np.pi**2 * x / 2, 1e-5)


def test_derivatives_match_differences():
    def of(at):
        return log_density(*at)

    with jax.enable_x64():
        for at in np.array([[0.2, 0.1, 1.0], [4.0, 20.0, -2.0]]):
            differences = [(of(at + step) - of(at - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
            np.testing.assert_allclose(jax.jit(jax.grad(of))(at), differences, rtol=1e-5)


def test_draws_follow_the_density():
    draws = PolyaGamma(np.array([0.4, 30.0]), 1.5).sample(jax.random.key(0), (20_000,))
    x = np.geomspace(1e-3, 15, 2000)
    for h, own in zip([0.4, 30.0], draws.T, strict=True):
        below = integrate.cumulative_trapezoid(np.exp(log_density(x, h, 1.5)), x, initial=0)
        assert stats.kstest(np.interp(own, x, below), "uniform").pvalue > 1e-3


def test_importing_after_arviz_leaves_numpyro_whole():
    code = "import arviz; from jaxrr.embedding import PolyaGamma; import numpyro"
    subprocess.run([sys.executable, "-c", code + "; numpyro.factor('a', 0.0)"], check=True)
