import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from jaxrr.random.binomials import binomial
from jaxrr.random.fused import threefry
from jaxrr.random.gammas import beta, gamma

SIZE = 200_000
KEY = jax.random.key(1)


def draw(sampler, *parameters):
    arrays = (jnp.full(SIZE, one, jnp.float32) for one in parameters)
    return np.asarray(jax.jit(sampler)(KEY, *arrays), float)


def assert_follows(draws, distribution):
    """Kolmogorov's distance at the 0.1% level, and the variance, which sees the tails."""
    points = np.unique(np.quantile(draws, np.linspace(0.001, 0.999, 400), method="lower"))
    below = np.searchsorted(np.sort(draws), points, side="right") / len(draws)
    assert np.abs(below - distribution.cdf(points)).max() < 1.95 / len(draws) ** 0.5
    squares = (draws - distribution.mean()) ** 2
    assert abs(squares.mean() - distribution.var()) < 4 * stats.sem(squares)


def test_threefry_is_jaxs():
    expected = threefry_2x32(jax.random.key_data(KEY), jnp.array([5, 9], jnp.uint32))
    np.testing.assert_array_equal(threefry(KEY, 5, 9), expected)


@pytest.mark.parametrize("shape", [0.2, 0.9, 1, 2.5, 40, 1e7])
def test_gamma(shape):
    assert_follows(draw(gamma, shape), stats.gamma(shape))


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.5, 0.7), (18, 34), (1, 1e9), (3e8, 7e8)])
def test_beta(a, b):
    assert_follows(draw(beta, a, b), stats.beta(a, b))


@pytest.mark.parametrize(
    ("trials", "chance"),
    [(1, 0.3), (20, 0.7), (47, 0.5), (48, 0.34), (500, 0.9), (10**9, 1.5e-8), (10**8, 0.125)],
)
def test_binomial(trials, chance):
    assert_follows(draw(binomial, trials, chance), stats.binom(trials, chance))


def test_edges_and_invalid_parameters_end():
    for trials, chance, expected in (0, 0.4, 0), (900, 0, 0), (900, 1, 900):
        assert np.all(draw(binomial, trials, chance) == expected)
    assert np.isnan(draw(gamma, -1)).all()
    assert np.isnan(draw(binomial, 10, 1.5)).all()
    assert np.mean(draw(beta, 1e-3, 1e-3)) == pytest.approx(0.5, abs=0.005)


def test_other_kinds_of_key():
    assert_follows(np.asarray(gamma(jax.random.key(0, impl="rbg"), jnp.ones(5000))), stats.expon())
