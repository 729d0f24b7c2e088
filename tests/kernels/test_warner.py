import blackjax
import jax
import numpy as np
import pytest
from scipy import stats

from jaxrr import InputError, kernels

CHAINS = 4000
# yes, n, c, d, a, b: the paper's cases, then other designs, edges and priors.
CASES = [
    (20, 50, 0.6, 0.2, 1, 1),
    (29, 50, -0.4, 0.7, 1, 1),
    (7, 21, 5 / 21, 8 / 21, 1, 1),
    (0, 0, 0.6, 0.2, 2, 5),
    (0, 40, 0.6, 0.2, 1, 1),
    (40, 40, 0.6, 0.2, 1, 1),
    (12, 30, 1, 0, 1, 1),
    (12, 30, -1, 1, 1, 1),
    (18, 30, 0.75, 0.25, 3, 2),
    (14, 40, 0.7, 0.1, 0.5, 0.5),
    (130, 400, 0.8, 0.1, 1, 1),
]


def posterior_cdf(yes, n, slope, intercept, a, b):
    shares = stats.beta(a, b).ppf((np.arange(20_000) + 0.5) / 20_000)
    masses = stats.binom.pmf(yes, n, slope * shares + intercept)
    return lambda x: np.interp(x, shares, np.cumsum(masses) / masses.sum())


@pytest.mark.parametrize(("name", "steps"), [("grid", 1), ("gibbs", 200), ("blocked", 50)])
def test_chains_reach_the_posterior_under_jit_and_vmap(name, steps):
    def last(key, yes, n, slope, intercept, a, b):
        algorithm = getattr(kernels, f"warner_{name}")(
            yes, n, line=(slope, intercept), prior=(a, b)
        )
        return kernels.run_chain(key, algorithm, algorithm.init(0.5), 1, steps)[1][0]

    run = jax.jit(jax.vmap(last, (0, *[None] * 6)))
    keys = jax.random.split(jax.random.key(0), CHAINS)
    for case in CASES:
        draws = np.asarray(run(keys, *map(float, case)))
        assert stats.kstest(draws, posterior_cdf(*case)).pvalue > 1e-3, case


def test_the_grid_zooms_in_float32_unless_told_to_be_the_papers():
    def draws(**options):
        algorithm = kernels.warner_grid(400_000_000, 10**9, 0.8, **options)
        assert isinstance(algorithm, blackjax.SamplingAlgorithm)
        return np.asarray(
            kernels.run_chain(jax.random.key(0), algorithm, algorithm.init(0.5), 4000)[1]
        )

    exact = stats.norm(1 / 3, (0.24 / 1e9) ** 0.5 / 0.6)
    assert stats.kstest(draws(), exact.cdf).pvalue > 1e-3
    assert stats.kstest(draws(cells=100, zoom=False), stats.uniform(0.33, 0.01).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((51, 50, 0.8), "0 to n"), ((5, 50, 0.5), "different"), ((5.5, 50, 0.8), "whole")],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        kernels.warner_gibbs(*arguments)
