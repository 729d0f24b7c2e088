from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import jaxrr
from jaxrr import InputError, kernels, plots
from jaxrr.models.data.families import FAMILIES, Family, Response
from jaxrr.models.data.survey import read_survey
from jaxrr.models.inference.preparation import prepare
from jaxrr.models.spec.scales import with_attributes
from jaxrr.models.spec.settings import Options, split_settings
from tests.models.own_parts import (
    Cloglog,
    Floored,
    Gaussian,
    Interviewers,
    Poisson,
    Season,
    people,
)

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
DATA = people()
CELLS = DATA[["area", "interviewer", "month", "x"]].assign(count=1000)
OWN = {"priors": {"area_effects": Floored(0.2)}, "terms": [Season(), Interviewers()]}


@pytest.fixture(scope="module")
def fit():
    priors = OWN["priors"] | {"sigma": "half_normal(3)"}
    settings = OWN | {"priors": priors, "area": "area", "weights": "weight"}
    return jaxrr.fit("y ~ x", DATA, Gaussian(), **settings, chains=1, draws=1000)


def assert_agrees(summary, means, sds):
    error = 4 / np.sqrt(summary["ess"].to_numpy())
    assert (abs(summary["mean"].to_numpy() - means) / sds < error).all(), summary
    assert (abs(summary["sd"].to_numpy() / sds - 1) < error).all(), summary


@pytest.mark.parametrize(("method", "unit"), [("gibbs", 1), ("gibbs", 1e7), ("nuts", 1e7)])
def test_a_weighted_gaussian_has_its_closed_form_in_any_units(method, unit):
    data, wide = DATA.assign(y=unit * DATA.y), f"normal(0, {1e4 * unit})"
    priors = {"Intercept": wide, "x": wide, "sigma": kernels.HalfNormal(1e4 * unit)}
    settings = {"priors": priors, "weights": "weight", "calibrate": False, "method": method}
    found = jaxrr.fit("y ~ x", data, Gaussian(), **settings, chains=1, draws=3000).summary()
    weights = data.weight.to_numpy() * data.weight.sum() / (data.weight**2).sum()
    design = np.column_stack([np.ones(len(data)), data.x])
    inverse = np.linalg.inv(design.T * weights @ design)
    best = inverse @ (design.T * weights) @ data.y.to_numpy()
    variance = stats.invgamma(
        (weights.sum() - 3) / 2, scale=weights @ (data.y - design @ best) ** 2 / 2
    )
    sigma = np.sqrt(variance.ppf(np.linspace(0, 1, 20_001)[1:-1]))
    sds = [*np.sqrt(variance.mean() * inverse.diagonal()), sigma.std()]
    assert_agrees(found.loc[["Intercept", "x", "sigma"]], [*best, sigma.mean()], sds)
    assert found["ess"].min() > 500


def test_the_default_priors_follow_the_answers_units():
    def summary(unit):
        data, family = DATA.assign(y=unit * DATA.y), Gaussian(kernels.HalfNormal(5 * unit))
        found = jaxrr.fit("y ~ x", data, family, area="area", chains=1, draws=2000).summary()
        return found.assign(mean=found["mean"] / unit, sd=found["sd"] / unit)

    usual, large = summary(1.0), summary(1e6)
    assert (abs(large["mean"] - usual["mean"]) < 0.25 * usual["sd"]).all()


def test_a_prior_that_gibbs_would_misread_goes_to_nuts():
    roles, _ = split_settings({"formula": "yes ~ x", "area": "area"})
    survey, floors = read_survey(DATA, roles), np.linspace(0.1, 1, 6)
    for prior in (changed(Floored, 0.1, centre=1.0), Floored(floors)):
        assert prepare(survey, Options(priors={"area_effects": prior})).engine.name == "nuts"
        with pytest.raises(InputError, match="cannot fit the prior of 'area_effects'"):
            prepare(survey, Options(priors={"area_effects": prior}, method="gibbs"))


def test_counts_with_an_offset_by_nuts_agree_with_quadrature():
    priors = {"Intercept": "normal(0, 100)", "x": "normal(0, 100)"}
    formula = "events ~ x + offset(log(exposure))"
    fit = jaxrr.fit(formula, DATA, Poisson(), priors=priors, chains=1, draws=2000)
    grid = np.stack(np.meshgrid(np.linspace(-1.3, -0.7, 61), np.linspace(0.3, 0.7, 61))).reshape(
        2, -1
    )
    rates = DATA.exposure.to_numpy() * np.exp(
        grid[0, :, None] + grid[1, :, None] * DATA.x.to_numpy()
    )
    density = stats.poisson.logpmf(DATA.events.to_numpy(), rates).sum(axis=1)
    density = np.exp(density - density.max())
    means = np.average(grid, axis=1, weights=density)
    assert_agrees(fit.summary(), means, np.sqrt(np.cov(grid, aweights=density, ddof=0).diagonal()))
    assert fit.posterior.method == "nuts"
    found = fit.predict(pd.DataFrame({"x": [0.0], "exposure": [4.0]}))
    assert found["estimate"].item() == pytest.approx(4 * np.exp(means[0]), rel=0.01)
    with pytest.raises(InputError, match="Poisson to define `sample`"):
        fit.predictive()


def test_another_link_gives_shares(tmp_path):
    fit = jaxrr.fit("yes ~ x", DATA, Cloglog(), chains=1, draws=500)
    assert (abs(fit.summary()["mean"] - [-1, 0.5]) < 3 * fit.summary()["sd"]).all()
    fit.save(tmp_path / "fit.nc")
    table = jaxrr.load(tmp_path / "fit.nc", classes=[Cloglog]).check(data=DATA)
    assert len(table) == 2 and table["observed"].between(table["lower"], table["upper"]).all()


def test_the_parts_are_reported_under_their_own_names(fit):
    summary = fit.summary()
    truth = pd.Series({"x": 0.5, "season[sin]": 1, "season[cos]": 0, "sigma": 1.5})
    assert (abs(summary["mean"] - truth) / summary["sd"]).dropna().lt(3.5).sum() == len(truth)
    assert {"area_effects_spread", "interviewers_spread", "interviewers[a]"} <= {*summary.index}
    assert fit.posterior.method == "gibbs" and "Gaussian (the mean of y)" in repr(fit)
    assert fit.posterior.structure.likelihood.sigma == kernels.HalfNormal(3.0)
    assert fit.draws.posterior["sigma"].dims == ("chain", "draw")


def test_estimates_are_means_with_the_populations_own_noise(fit):
    table = fit.poststratify(CELLS, by="area")
    assert list(table) == ["area", "estimate", "sd", "lower", "upper", "sample_size"]
    assert (abs(table["estimate"] - DATA.groupby("area").y.mean()) < 3 * table["sd"]).all()
    few, sigma = CELLS.head(1).assign(count=4), fit.summary().loc["sigma", "mean"]
    noisy, exact = (fit.poststratify(few, finite=one)["sd"].item() for one in (True, False))
    assert noisy**2 - exact**2 == pytest.approx(sigma**2 / 4, rel=0.2)
    domains = fit.domains(CELLS, by="area")
    assert domains.draws.dims == ("domain", "draw")
    assert len(domains.totals().difference("area", 0).summary()) == 5
    slope = fit.marginal_effects("x")["estimate"].item()
    assert slope == pytest.approx(fit.summary().loc["x", "mean"], abs=0.01)
    for argument in ({"rake": {1: 0.5}}, {"categories": {"a": [1]}}):
        with pytest.raises(InputError, match="means of a numeric answer"):
            fit.poststratify(CELLS, **argument)
    for figure in (plots.plot_estimates(table, table), plots.plot_check(fit, "area")):
        assert "%" not in figure.axes[0].xaxis.get_major_formatter()(0.5, 0)


def test_a_terms_new_levels_are_drawn_or_averaged_over(fit):
    rows = CELLS.head(1)
    known, new, averaged = (
        fit.predict(rows),
        fit.predict(rows.assign(interviewer="z"), extrapolate="interviewer"),
        fit.predict(rows.drop(columns="interviewer"), integrate="interviewer"),
    )
    assert new["sd"].item() > known["sd"].item()
    assert new["estimate"].item() == pytest.approx(averaged["estimate"].item(), abs=0.05)


def test_checks_and_predictive_draws_are_of_the_numbers(fit):
    table, tree = fit.check("area"), fit.predictive(draws=50)
    assert (
        "category" not in table and table["observed"].between(table["lower"], table["upper"]).all()
    )
    np.testing.assert_array_equal(tree.observed_data["y"], DATA.y)
    assert tree.posterior_predictive["y"].std() == pytest.approx(DATA.y.std(), rel=0.1)
    assert np.isfinite(tree.log_likelihood["y"]).all()


def test_a_fit_comes_back_given_its_classes(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    with pytest.raises(InputError, match=r"classes=\[Gaussian, Season, Interviewers, Floored\]"):
        jaxrr.load(path, classes=[Gaussian])
    loaded = jaxrr.load(path, classes=[Gaussian, Season, Interviewers, Floored])
    assert_frame_equal(loaded.summary(), fit.summary())
    assert_frame_equal(*(one.poststratify(CELLS, by="area") for one in (loaded, fit)))
    assert_frame_equal(loaded.check(data=DATA), fit.check())


def test_a_study_scores_means_and_notices_a_changed_class(tmp_path, monkeypatch):
    def plain(sample, cells):
        return sample.groupby("area", as_index=False).agg(estimate=("y", "mean"), sd=("y", "sem"))

    def run(**changes):
        settings = {"family": Gaussian(), "area": "area", "fraction": 0.1, "replicates": 8} | OWN
        settings |= {"estimators": ["default", plain], "folder": tmp_path / "study", "draws": 200}
        return jaxrr.simulate("y ~ x", population, **settings | changes)

    population = people(3000)
    study = run()
    np.testing.assert_allclose(study.truth[:, 0], population.groupby("area").y.mean())
    assert "category" not in study.domains and study.metrics["coverage"].min() > 0.8
    assert study.metrics.loc["default", "mse_ratio"] < 1
    direct, own = (
        one
        for _, one in study.estimates(0)
        .query("estimator != 'default'")
        .groupby("estimator", observed=True)
    )
    np.testing.assert_allclose(direct[["estimate", "upper"]], own[["estimate", "upper"]], atol=0.02)
    study.write(tmp_path)
    assert "true means" in (tmp_path / "report.html").read_text()
    assert_frame_equal(run().metrics, study.metrics)
    with pytest.raises(InputError, match="prior area_effects.floor"):
        run(priors={"area_effects": Floored(0.3)})
    monkeypatch.setattr(Gaussian, "moments", lambda self, predictor, hyper: (predictor, 1.0))
    with pytest.raises(InputError, match="family.class.moments"):
        run()


def changed(base, *arguments, **members):
    return type("Mine", (base,), members)(*arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": Gaussian}, "an instance of"),
        ({"family": changed(kernels.Likelihood)}, "Mine must define log_probability"),
        ({"family": changed(Poisson, moments=lambda s, p, h: (p[0], p[0]))}, "moments must give"),
        ({"family": changed(Poisson, log_probability=lambda s, y, p, h: p.sum())}, "the shape"),
        ({"family": changed(Poisson, moments=lambda s, p, h: (np.exp(p), p))}, "jax.numpy"),
        ({"family": Gaussian(sigma=1.0)}, "hyperparameter 'sigma', which is not declared"),
        ({"family": Poisson()}, "not finite where the chains start, for y = "),
        ({"family": Cloglog(), "formula": "area ~ x"}, "and 6 categories"),
        ({"order": [1, 2]}, "for categorical answers"),
        ({"design": "Warner(0.8)"}, "for categorical answers"),
        ({"preset": "published"}, "of categorical answers"),
        ({"method": "variational"}, "cannot fit the Gaussian family"),
        ({"formula": "interviewer ~ x"}, "finite numbers"),
        ({"priors": {"sigma": stats.halfnorm()}}, "cannot be scipy's"),
        ({"priors": {"sigma": Floored(1)}}, "Hyperprior for a hyperparameter"),
        ({"priors": {"area_effects": Floored}}, "is the class Floored"),
        ({"priors": {"x": Floored(1)}}, "whole set of effects"),
        ({"priors": {"area_effects": kernels.HalfNormal(1.0)}}, "cannot be jaxrr's HalfNormal"),
        ({"priors": {"area_effects": changed(kernels.Prior)}}, "Mine must define precision"),
        ({"priors": {"area_effects": with_attributes(Floored(1), {"spread": 1})}}, "not declared"),
        ({"priors": {"area_effects": changed(Floored, 1, precision=lambda *_: 1.0)}}, "Markov"),
        ({"priors": {"area_effects": kernels.Normal(0.0, jnp.ones(4))}}, r"shape \(1, 1, 6\)"),
        ({"priors": {"area_effects": kernels.Normal(0.0, 0.0)}}, "not finite"),
        ({"terms": [Season]}, "instances of subclasses"),
        ({"terms": [replace(Season(), period=0)]}, "basis is not finite"),
        ({"terms": [changed(Season, basis=lambda s, t: t - t.mean())]}, "other values alone"),
        ({"terms": [changed(Interviewers, by_wave=True)]}, "Give `time`"),
        ({"terms": [changed(Interviewers, name="area_effects")]}, "Rename that term"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_mistake_is_named_before_sampling(settings, message, monkeypatch):
    monkeypatch.setattr("jaxrr.models.fit.sample", None)
    usual = {"formula": "y ~ x", "data": DATA, "family": Gaussian(), "area": "area"}
    with pytest.raises(InputError, match=message):
        jaxrr.fit(**usual | settings)


def test_a_numpyro_distribution_is_refused_as_a_prior():
    from numpyro import distributions

    with pytest.raises(InputError, match="cannot be numpyro's HalfNormal"):
        jaxrr.fit(
            "yes ~ x", DATA, area="area", priors={"area_effects_sd": distributions.HalfNormal()}
        )


def test_a_new_family_is_one_line_in_the_table(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "gaussian", Family("gaussian", Gaussian(), Response.NUMBER))
    fit = jaxrr.fit("y ~ x", DATA, "gaussian", area="area", chains=1, draws=200)
    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(jaxrr.load(tmp_path / "fit.nc").check(data=DATA), fit.check())
