import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxrr.random.binomials import binomial
from jaxrr.random.gammas import beta
from jaxrr.random.uniform import seeds

SIZE = 200_000
KEY = jax.random.key(1)


def draw(sampler, *parameters):
    arrays = (jnp.full(SIZE, one, jnp.float32) for one in parameters)
    seed = seeds(KEY, (2,) if sampler is beta else ())
    return np.asarray(jax.jit(sampler)(seed, *arrays), float)


def assert_follows(draws, distribution):
    """Kolmogorov's distance at the 0.1% level, and the variance, which sees the tails."""
    points = np.unique(np.quantile(draws, np.linspace(0.001, 0.999, 400), method="lower"))
    below = np.searchsorted(np.sort(draws), points, side="right") / len(draws)
    assert np.abs(below - distribution.cdf(points)).max() < 1.95 / len(draws) ** 0.5
    squares = (draws - distribution.mean()) ** 2
    assert abs(squares.mean() - distribution.var()) < 4 * stats.sem(squares)


@pytest.mark.parametrize(
    ("a", "b"), [(1, 1), (0.2, 2.5), (0.5, 0.7), (18, 34), (1, 1e9), (3e8, 7e8)]
)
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
    assert np.isnan(draw(beta, -1, 1)).all()
    assert np.isnan(draw(binomial, 10, 1.5)).all()
    assert np.mean(draw(beta, 1e-3, 1e-3)) == pytest.approx(0.5, abs=0.005)


def test_other_kinds_of_key():
    seed = seeds(jax.random.key(0, impl="rbg"), (2,))
    assert_follows(np.asarray(beta(seed, jnp.ones(5000), 3)), stats.beta(1, 3))


def test_lone_draws_from_neighbouring_keys_are_independent():
    def pair(number):
        seed = seeds(jax.random.key(number), (3,))
        return beta(seed[:2], 0.7, 3), binomial(seed[2], 500, 0.3)

    shares, counts = np.asarray(jax.jit(jax.vmap(pair))(jnp.arange(SIZE)), float)
    assert_follows(shares, stats.beta(0.7, 3))
    assert_follows(counts, stats.binom(500, 0.3))
    correlations = np.corrcoef([shares[1:], shares[:-1], counts[1:], counts[:-1]])
    assert np.abs(correlations - np.eye(4)).max() < 4 / SIZE**0.5
