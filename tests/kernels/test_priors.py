import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxrr import kernels

SD, PHI = kernels.HalfNormal(1.0), kernels.Uniform(-1.0, 1.0)
sds = st.floats(0.05, 5)
gaps = st.lists(st.integers(1, 4), min_size=4, max_size=4)


def precision(prior, times, **hyper):
    with jax.enable_x64(True):
        hyper = {name: np.full((1, 1, 1), value) for name, value in hyper.items()}
        transition = prior.precision(hyper, np.diff(times, prepend=times[0])[:, None, None] * 1.0)
        diagonal, links = map(np.ravel, transition.bands((len(times), 1, 1)))
    assert links[0] == 0
    return np.diag(diagonal) + np.diag(links[1:], 1) + np.diag(links[1:], -1)


@given(sds)
def test_independent_priors(sd):
    expected = np.eye(5) / sd**2
    assert precision(kernels.Normal(1.0, sd), np.arange(5)) == pytest.approx(expected)
    assert precision(kernels.Exchangeable(SD), np.arange(5), sd=sd) == pytest.approx(expected)


@given(sds, st.floats(0, 0.99), gaps)
def test_stationary_has_correlation_phi_to_the_gap(sd, phi, gaps):
    times = np.cumsum([3, *gaps]) / 2
    covariance = sd**2 * phi ** np.abs(times[:, None] - times)
    found = precision(kernels.Stationary(SD, PHI), times, sd=sd, phi=phi)
    assert found @ covariance == pytest.approx(np.eye(5), abs=1e-8)


@given(sds, st.floats(-0.999, 0.999), sds, gaps)
def test_autoregression_runs_through_missing_waves(sd, phi, first_sd, gaps):
    times = np.cumsum([0, *gaps])
    size = times[-1] + 1
    root = np.linalg.inv(np.eye(size) - phi * np.eye(size, k=-1)) * [first_sd, *[sd] * (size - 1)]
    prior = kernels.AutoRegressive(SD, PHI, SD)
    found = precision(prior, times, sd=sd, phi=phi, first_sd=first_sd)
    assert found @ root[times] @ root[times].T == pytest.approx(np.eye(5), abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "cdf"),
    [
        (kernels.HalfNormal(0.5), stats.halfnorm(scale=0.5).cdf),
        (kernels.InverseGammaVariance(2.0, 0.3), lambda sd: stats.invgamma.cdf(sd**2, 2, 0, 0.3)),
        (kernels.Uniform(-0.5, 1.0), stats.uniform(-0.5, 1.5).cdf),
    ],
)
def test_hyperprior_density_on_the_unit_interval(prior, cdf):
    edges = np.linspace(0, 1, 4001)
    with jax.enable_x64(True):
        mass = np.exp(prior.log_density((edges[1:] + edges[:-1]) / 2))
        values = prior.from_unit(edges[1:-1])
        assert np.allclose(prior.to_unit(values), edges[1:-1])
    assert np.allclose(np.cumsum(mass)[:-1] / mass.sum(), cdf(values), atol=1e-5)
