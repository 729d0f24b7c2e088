"""The manual's own examples, against importance sampling in NumPy."""

import re
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy import optimize, special, stats

from jaxrr import InputError, embedding, kernels
from jaxrr.diagnostics import effective_size


@pytest.fixture(scope="module")
def page():
    text, names = (Path(__file__).parents[2] / "docs" / "embedding.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return SimpleNamespace(**names)


def exact_moments(log_posterior, size):
    """Mean, SD and effective size, from a t distribution at the mode."""
    fit = optimize.minimize(lambda at: -log_posterior(at[None])[0], np.zeros(size))
    proposal = stats.multivariate_t(fit.x, 1.3 * fit.hess_inv, df=5, seed=0)
    points = proposal.rvs(30_000)
    shares = special.softmax(log_posterior(points) - proposal.logpdf(points))
    mean = shares @ points
    return mean, np.sqrt(shares @ (points - mean) ** 2), 1 / np.sum(shares**2)


def regression(page, points, weights, offsets=0):
    """Points begin with the intercept and the two coefficients."""
    logits = points[:, :1] + points[:, 1:3] @ page.x.T + offsets
    prior = stats.norm.logpdf(points[:, :3], 0, [3, 2.5, 2.5]).sum(axis=1)
    return prior + (page.y * logits - np.logaddexp(0, logits)) @ weights


def assert_agree(parts, log_posterior):
    draws = np.hstack([np.reshape(part, (len(part), -1)) for part in parts])
    mean, sd, size = exact_moments(log_posterior, draws.shape[1])
    squares = (draws - mean) ** 2
    for values, exact in (draws, mean), (squares, sd**2):
        error = values.std(axis=0) * np.sqrt(1 / effective_size(values[None]) + 1 / size)
        assert np.all(abs(values.mean(axis=0) - exact) < 4.5 * error)


def test_each_fit_under_vmap_has_its_own_weights(page):
    for found, weights in zip(page.means, page.resampled, strict=True):
        mean, sd, _ = exact_moments(lambda at, w=weights: regression(page, at, w), 3)
        assert np.all(abs(found - mean[1:]) < 4 * sd[1:] / 250**0.5)


def test_each_fit_in_a_scan_has_its_own_rows_and_the_prior_from_the_last(page):
    centres = [np.zeros(2), *np.asarray(page.path[:-1])]
    for found, centre, y, x in zip(page.path, centres, *page.batches[1:], strict=True):

        def log_posterior(at, centre=centre, y=y, x=x):
            logits = at[:, :1] + at[:, 1:] @ x.T
            prior = stats.norm.logpdf(at, [0, *centre], [3, 0.3, 0.3])
            return prior.sum(axis=1) + (y * logits - np.logaddexp(0, logits)).sum(axis=1)

        mean, sd, _ = exact_moments(log_posterior, 3)
        assert np.all(abs(found - mean[1:]) < 4 * sd[1:] / 250**0.5)


def test_blackjax_runs_the_kernel(page):
    def log_posterior(at):
        white, sd = at[:, 3:11], np.exp(at[:, 11:])
        prior = at[:, 11] - (white**2).sum(axis=1) / 2 - sd[:, 0] ** 2 / 2
        return prior + regression(page, at, page.weights, (sd * white)[:, page.area])

    effects = {name: one[100:] for name, one in page.states.position.effects.items()}
    parts = effects["Intercept"], effects["coefficients"], effects["area"] / page.area_sd
    assert page.info.is_finite.all()
    assert_agree([*parts, np.log(page.area_sd)], log_posterior)


def test_the_block_and_nuts_share_one_posterior(page):
    def log_posterior(at, sd=0.5):
        prior = stats.norm.logpdf(at[:, 3:11], at[:, 11:] * page.income, sd).sum(axis=1)
        prior += stats.norm.logpdf(at[:, 11], 0, 2)
        return prior + regression(page, at, page.weights, at[:, 3:11][:, page.area])

    names = "survey.Intercept", "survey.coefficients", "survey.area", "slope"
    parts = [page.samples[name] for name in names]
    assert_agree(parts, log_posterior)
    with pytest.raises(AssertionError):
        assert_agree(parts, lambda at: log_posterior(at, sd=0.25))


@pytest.mark.parametrize(
    "hyperprior, exact",
    [
        (kernels.HalfNormal, lambda a: stats.halfnorm.logpdf(0.4, scale=a)),
        (kernels.HalfCauchy, lambda a: stats.halfcauchy.logpdf(0.4, scale=a)),
        (lambda a: kernels.Uniform(0.0, a), lambda a: -np.log(a)),
        (lambda a: kernels.InverseGammaVariance(a, 1.0), lambda a: stats.invgamma.logpdf(0.16, a)),
    ],
)
def test_a_hyperprior_keeps_the_constant_that_other_sites_may_move(hyperprior, exact):
    def density(setting):
        groups = {"g": ([0, 1], 2, kernels.Exchangeable(hyperprior(setting)))}
        model = embedding.model_from_arrays(np.array([0, 1]), groups=groups)
        values = {"s.Intercept": [[[0.1]]], "s.g": [[[0.2, -0.3]]], "s.g_sd": [[[0.4]]]}
        values = {name: jax.numpy.array(value) for name, value in values.items()}
        return log_density(embedding.observe, ("s", model), {}, values)[0]

    density = jax.jit(density)
    assert density(2.0) - density(0.7) == pytest.approx(exact(2.0) - exact(0.7), abs=1e-4)


def test_a_block_that_the_model_never_observes_is_named():
    with pytest.raises(InputError, match="never calls observe"):
        embedding.gibbs_block(lambda: None, "survey")[1]({})


@pytest.mark.parametrize(
    "wrong",
    [
        {"answers": [0, 2]},
        {"answers": [0, 0.5]},
        {"weights": [1, -1]},
        {"covariates": [[0], [np.nan]]},
    ],
)
def test_a_bad_value_is_refused_or_under_jit_spoils_every_count(wrong):
    arrays = {name: np.array(value) for name, value in ({"answers": [0, 1]} | wrong).items()}
    with pytest.raises(InputError, match=next(iter(wrong))):
        embedding.model_from_arrays(**arrays)
    assert np.isnan(jax.jit(embedding.model_from_arrays)(**arrays).cells.counts).all()


SD, PHI = kernels.HalfNormal(1.0), kernels.Uniform(0.0, 1.0)


@pytest.mark.parametrize(
    "prior, message",
    [
        (kernels.RandomWalk(SD), "runs over waves"),
        (kernels.Stationary(SD, PHI), "runs over waves"),
        (kernels.AutoRegressive(SD, PHI, SD), "runs over waves"),
        (kernels.Exchangeable(SD, each_wave=True), "runs over waves"),
        (SD, "must be one of effects"),
    ],
)
def test_a_prior_that_the_model_cannot_honour_is_refused_in_every_place(prior, message):
    places = {"groups": {"week": ([0, 1], 2, prior)}, "intercept": prior, "coefficients": prior}
    for place, given in places.items():
        with pytest.raises(InputError, match=message):
            embedding.model_from_arrays(np.array([0, 1]), np.eye(2), **{place: given})


def test_the_model_over_waves_has_a_random_walks_density(page):
    trend = np.array([0.1, 0.3, 0.2, -0.1, 0.0, 0.4])
    hypers = {"Intercept": {}, "trend": {"sd": np.full((1, 1, 1), 0.5)}}
    at, origin = (
        page.over_waves.log_prior(
            {"Intercept": np.zeros((1, 1, 1)), "trend": values[:, None, None]}, hypers
        )
        for values in (trend, 0 * trend)
    )
    assert at - origin == pytest.approx(-np.sum(np.diff(trend, prepend=0) ** 2) / 0.5, abs=1e-5)
