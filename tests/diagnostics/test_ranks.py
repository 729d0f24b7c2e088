import tracemalloc

import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from jaxrr import InputError, diagnostics


def chains(count, length, seed=0):
    """Parameters that are independent, sticky, antithetic, discrete, and apart in mean or SD."""
    noise = np.random.default_rng(seed).normal(size=(6, count, length))
    apart = np.arange(count)[:, None]
    sticky, antithetic = lfilter([1], [1, -0.9], noise[1]), lfilter([1], [1, 0.6], noise[2])
    parts = noise[0], sticky, antithetic, noise[3].round(), noise[4] + apart, noise[5] * (1 + apart)
    return np.stack(parts, axis=-1)


@pytest.mark.parametrize(("count", "length"), [(4, 1000), (1, 500), (2, 250)])
def test_summary_agrees_with_arviz(count, length):
    draws = chains(count, length)
    summary = diagnostics.summarise(draws, 0.9)
    for index, one in enumerate(np.moveaxis(draws, -1, 0)):
        tail = arviz.ess(one, method="tail", prob=(0.05, 0.95))
        least = min(arviz.ess(one, method="bulk"), tail)
        assert summary["ess"][index] == pytest.approx(least, rel=2e-3)
        ends = summary["hpd_low"][index], summary["hpd_high"][index]
        assert ends == pytest.approx(arviz.hdi(one.ravel(), 0.9))
        if count > 1:
            assert summary["r_hat"][index] == pytest.approx(arviz.rhat(one), rel=1e-5)
    np.testing.assert_array_equal(summary["ess"], diagnostics.effective_size(draws))
    np.testing.assert_array_equal(summary["r_hat"], diagnostics.r_hat(draws))
    np.testing.assert_allclose(summary["sd"], draws.std((0, 1), ddof=1))


def test_one_drifting_chain_has_a_high_r_hat():
    assert diagnostics.r_hat(chains(1, 400)[..., 0] + np.linspace(0, 3, 400)) > 1.1


def test_constant_and_broken_parameters_get_nan_and_spare_their_neighbours():
    draws = chains(2, 100)
    draws[..., 0], draws[0, 5, 1] = 0.1, np.inf
    summary = diagnostics.summarise(draws)
    assert np.isnan(summary["ess"][:2]).all() and np.isnan(summary["r_hat"][:2]).all()
    np.testing.assert_allclose(summary["ess"][2:], diagnostics.effective_size(draws[..., 2:]), 1e-5)


@given(st.integers(1, 3), st.integers(4, 40), st.lists(st.integers(0, 3), max_size=2))
def test_any_shape_and_any_increasing_transform(count, length, rest):
    draws = np.random.default_rng(length).normal(size=(count, length, *rest))
    sizes = diagnostics.effective_size(draws)
    assert sizes.shape == tuple(rest) and np.all(sizes > 0)
    np.testing.assert_array_equal(sizes, diagnostics.effective_size(np.exp(draws)))
    assert diagnostics.hpd(draws).shape == (2, *rest)


def test_memory_does_not_grow_with_the_parameters():
    draws = np.random.default_rng(0).random((2, 50, 40_000), np.float32)
    tracemalloc.start()
    diagnostics.summarise(draws)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws.nbytes


def test_bad_input():
    with pytest.raises(InputError, match=r"draws\[None\]"):
        diagnostics.r_hat(np.zeros(100))
    with pytest.raises(InputError, match="level"):
        diagnostics.hpd(np.zeros((1, 100)), 95)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_that_nearly_tie_once_folded_are_not_ranked_by_their_order(dtype):
    draws = np.random.default_rng(0).choice([0.1, 0.2, 0.3], (4, 1000)).astype(dtype)
    assert diagnostics.r_hat(draws) < 1.01
