"""Averaging over groups, against sums over a great many effects."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit
from typer.testing import CliRunner

import jaxrr
from jaxrr.cli import app
from jaxrr.core.integration import Quadrature, averaged_moments
from jaxrr.models.estimates import integration
from tests.models.own_parts import Poisson
from tests.models.small_fits import invented_fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")

rng, ROWS = np.random.default_rng(0), 600
SURVEY = pd.DataFrame({name: rng.integers(6, size=ROWS) for name in ("area", "g", "h", "wave")})
SURVEY = SURVEY.assign(x=rng.normal(5, 10, ROWS), y=rng.integers(3, size=ROWS), id=range(ROWS))
SURVEY["yes"] = SURVEY["y"] > 0
CELLS = pd.DataFrame({"area": [0, 1, 1], "x": [-20.0, 0, 30], "count": 1000})


@pytest.mark.parametrize("scale", [0.1, 1, 3, 10])
@pytest.mark.parametrize("df", [None, 1, 4, 1000])
def test_the_rules_are_accurate(df, scale):
    rule = integration._student_rule(df, scale) if df else integration._normal_rule(scale)
    density = (stats.t(df) if df else stats.norm).pdf
    for logit in (-5, -1, 2):

        def chance(effect, logit=logit):
            return expit(logit + scale * effect)

        exact = integrate.quad(lambda t: chance(t) * density(t), -np.inf, np.inf)[0]
        assert chance(rule[0]) @ rule[1] == pytest.approx(exact, abs=3e-5)


@pytest.mark.parametrize("family", ["ordinal", "nominal"])
def test_slopes_and_heavy_tails_against_brute_force(family):
    formula, priors = "y ~ x + (1 + x | g) + (1 | h) + (1 | id)", {"h_effects": "student_t(3)"}
    fit = invented_fit(formula, SURVEY, family=family, priors=priors)
    ours = fit.domains(CELLS, by="x", integrate=["g", "h", "id"], finite=False).values
    uniform = stats.qmc.Sobol(8, seed=0).random(2**16).T.reshape(4, 2, -1)
    (first, second, own), heavy = stats.norm.ppf(uniform[:3]), stats.t(3).ppf(uniform[3])
    steps = slice(2 if family == "nominal" else 1)
    for draw in range(3):
        at = {k: one.draws[0, draw].reshape(-1, 1) for k, one in fit.posterior.variables.items()}
        r = at["g_effects_cor_Intercept_x"]
        slope = at["g_effects_x_sd"] * (r * first[steps] + np.sqrt(1 - r**2) * second[steps])
        level = at["g_effects_sd"] * first[steps] + at["h_effects_sd"] * heavy[steps]
        level = level + at["id_effects_sd"] * own[steps]
        for cell, x in enumerate(CELLS["x"]):
            logits = level + x * (slope + at["coefficients"])
            if family == "nominal":
                stop = expit(at["Intercept"] + logits)
            else:
                stop = expit(at["cutpoints"] - logits - x * at["coefficients_by_step"])
            shares = np.mean([stop[0], (1 - stop[0]) * stop[1], (1 - stop).prod(axis=0)], axis=1)
            order = list(fit.posterior.structure.order)
            np.testing.assert_allclose(ours[cell, order, draw], shares, atol=3e-4)


def test_clusters_are_averaged_over_unasked_and_other_groups_only_when_named(tmp_path):
    fit = invented_fit("yes ~ x + (1 | area/g) + (1 | h)", SURVEY, area="area", cluster="g")
    with pytest.raises(jaxrr.InputError, match="no column 'h'.*integrate='h' or --integrate h"):
        fit.poststratify(CELLS)
    for name in ("area", "x", True):
        with pytest.raises(jaxrr.InputError, match="must name (a )?group"):
            fit.poststratify(CELLS, integrate=name)
    table = fit.poststratify(CELLS, by="area", integrate="h")
    assert list(table["sample_size"][::2]) == [sum(SURVEY["area"] == at) for at in (0, 1)]
    named = fit.poststratify(CELLS.assign(g=0, h=0), by="area", integrate=["area:g", "h"])
    np.testing.assert_allclose(named["estimate"], table["estimate"])

    fit.save(saved := tmp_path / "fit.nc")
    CELLS.to_csv(cells := tmp_path / "cells.csv", index=False)
    options = ["--by", "area", "--integrate", "h", "--out", str(out := tmp_path / "out.csv")]
    assert CliRunner().invoke(app, ["predict", str(saved), str(cells), *options]).exit_code == 0
    np.testing.assert_allclose(pd.read_csv(out)["estimate"], table["estimate"], rtol=1e-4)


def test_each_wave_of_a_published_model_has_its_own_sd():
    settings = {"time": "wave", "preset": "published", "longitudinal": False}
    fit = invented_fit("yes ~ (1 | g)", SURVEY, **settings)
    ours = fit.domains(CELLS, by="wave", integrate="g", finite=False).values[:, 1, 0]
    mean, sd = (fit.posterior.variables[name].draws[0, 0] for name in ("Intercept", "g_effects_sd"))
    effects = stats.norm.ppf((np.arange(10**4) + 0.5) / 10**4)[:, None]
    np.testing.assert_allclose(ours, expit(mean + sd * effects).mean(axis=0), atol=1e-4)


def test_a_withheld_group_with_slopes_is_drawn_or_averaged_over(tmp_path):
    fit = invented_fit("yes ~ x + (1 + x | id)", SURVEY, unit="id")
    with pytest.warns(jaxrr.errors.DataWarning, match="Only the SD"):
        fit.save(tmp_path / "fit.nc")
    loaded = jaxrr.load(tmp_path / "fit.nc")
    hidden = fit.posterior.variables.keys() - loaded.posterior.variables.keys()
    assert hidden == {"id_effects", "id_effects_x"}
    averaged = loaded.predict(CELLS)
    pd.testing.assert_frame_equal(averaged, fit.predict(CELLS))
    people = CELLS.loc[CELLS.index.repeat(300)].assign(id=range(900))
    drawn = loaded.poststratify(people, by="x")
    np.testing.assert_allclose(drawn["estimate"], averaged["estimate"], atol=0.005)


def test_a_nominal_likelihood_of_ones_own_is_not_averaged_as_if_it_broke_a_stick():
    class Softmax(jaxrr.kernels.Categorical):
        separate = True

        def probabilities(self, logits):
            return jax.nn.softmax(jnp.concatenate([logits, 0 * logits[:1]]), axis=0)

    fit = invented_fit("y ~ (1 | g)", SURVEY, family=Softmax(), cluster="g")
    with pytest.raises(jaxrr.InputError, match="'g_effects' cannot be averaged over.*Softmax"):
        fit.poststratify(CELLS)


def test_heavy_tails_are_averaged_over_only_where_the_mean_exists():
    class Linear(Poisson):
        def moments(self, predictor, hyper):
            return predictor, 1 + 0 * predictor

    settings = {"priors": {"g_effects": "student_t(3)"}, "cluster": "g"}
    with pytest.raises(jaxrr.InputError, match="mean of Poisson is infinite"):
        invented_fit("y ~ (1 | g)", SURVEY, family=Poisson(), **settings).predict(CELLS)
    fit = invented_fit("y ~ (1 | g)", SURVEY, family=Linear(), **settings)
    intercept = fit.posterior.variables["Intercept"].draws.mean()
    np.testing.assert_allclose(fit.predict(CELLS)["estimate"], intercept, atol=1e-4)


def test_averaging_over_people_whose_previous_answers_are_known_is_refused():
    panel = SURVEY.assign(id=SURVEY.index // 3, wave=SURVEY.index % 3)
    fit = invented_fit("yes ~ (1 | id)", panel, unit="id", time="wave")
    with pytest.raises(jaxrr.InputError, match="cells with a previous answer"):
        fit.poststratify(CELLS.assign(previous=True))


def test_a_small_variance_survives_averaging_beside_a_large_mean():
    class Income(Poisson):
        def moments(self, predictor, hyper):
            return predictor, 9 + 0 * predictor

    rule = Quadrature(np.float32([-1, 1]), np.float32([0.5, 0.5]), ())
    model, predictor = SimpleNamespace(family=Income()), jnp.full((1, 1), 5e4, jnp.float32)
    found = averaged_moments(model, predictor, {}, [(rule, jnp.float32(2))])
    np.testing.assert_allclose(np.ravel(found), [5e4, 13])
