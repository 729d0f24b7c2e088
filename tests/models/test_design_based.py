"""Fits of a logistic regression, against its behaviour over repeated samples."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxrr

CLUSTERS, UNITS, WAVES = 150, 3, 2
METHODS = "gibbs", "variational"
FIXED = {"chains": 2, "draws": 1000, "ess": 100}


def sample(seed, cluster_sd=0.0, unit_sd=0.0, stratum_gap=0.0, weight_sd=0.0):
    rng = np.random.default_rng(seed)
    cluster, unit, _ = np.indices((CLUSTERS, UNITS, WAVES)).reshape(3, -1)
    unit, stratum = cluster * UNITS + unit, cluster % 2
    x = np.random.default_rng(0).normal(50, 10, len(unit))
    logit = 0.03 * (x - 50) + stratum_gap * (stratum - 0.5)
    logit += cluster_sd * rng.normal(size=CLUSTERS)[cluster]
    logit += unit_sd * rng.normal(size=unit.max() + 1)[unit]
    weight = np.exp(weight_sd * (x - 50) / 10)
    columns = {"x": x, "w": weight, "cluster": cluster, "stratum": stratum, "unit": unit}
    return pd.DataFrame(columns).assign(y=(rng.random(len(x)) < expit(logit)).astype(int))


def weighted_mode(table):
    design, found = np.stack([np.ones(len(table)), table["x"] - 50], axis=1), np.zeros(2)
    y, w = table["y"].to_numpy(), table["w"].to_numpy()
    for _ in range(6):
        p = expit(design @ found)
        found += np.linalg.solve(design.T * (w * p * (1 - p)) @ design, design.T @ (w * (y - p)))
    return found


def posterior_sds(table, **settings):
    draws = jaxrr.fit("y ~ x", table, weights="w", **FIXED, **settings).draws["posterior"]
    slope = draws["coefficients"].to_numpy().ravel()
    return np.std([draws["Intercept"].to_numpy().ravel() + 50 * slope, slope], axis=1)


@pytest.mark.parametrize(
    ("population", "design"),
    [
        ({"cluster_sd": 2.0}, {"cluster": "cluster"}),
        ({"stratum_gap": 2.8}, {"strata": "stratum"}),
        ({"weight_sd": 0.9}, {}),
    ],
)
def test_calibrated_draws_vary_as_the_estimate_does_over_samples(population, design):
    truth = np.std([weighted_mode(sample(seed, **population)) for seed in range(400)], axis=0)
    tables = [sample(seed, **population) for seed in range(3)]
    ours = np.mean([posterior_sds(table, **design) for table in tables], axis=0)
    plain = np.mean([posterior_sds(table, calibrate=False) for table in tables], axis=0)
    # The SD of 400 estimates is off by 3.5%, and that of the draws by about 3%.
    assert ours == pytest.approx(truth, rel=0.14)
    assert plain != pytest.approx(truth, rel=0.14)


def test_repeated_respondents_count_once_where_they_repeat_themselves():
    once = sample(0).drop_duplicates("unit")
    twice = pd.concat([once.assign(week=1), once.assign(week=2)])
    settings = {"unit": "unit", "time": "week", "previous": False, **FIXED}
    sds = [jaxrr.fit("y ~ x", once, **FIXED), jaxrr.fit("y ~ x", twice, **settings)]
    assert sds[1].summary()["sd"]["x"] == pytest.approx(sds[0].summary()["sd"]["x"], rel=0.08)


def test_scaling_all_weights_changes_nothing():
    table = sample(0, weight_sd=0.5)
    np.testing.assert_allclose(
        posterior_sds(table.assign(w=1024 * table["w"])), posterior_sds(table)
    )


def test_estimates_and_priors_are_on_the_users_scale():
    table = sample(1)
    level, slope = weighted_mode(table)
    summary = jaxrr.fit("y ~ x", table).summary()
    gaps = (summary["mean"] - [level - 50 * slope, slope]) / summary["sd"]
    assert gaps.abs().max() < 0.2 and summary["ess"].min() >= 400
    priors = {"x": "normal(0.01, 0.0001)", "Intercept": "normal(-0.5, 0.002)"}
    pinned = jaxrr.fit("y ~ x", table, priors=priors).summary()
    assert pinned["mean"].tolist() == pytest.approx([-0.5, 0.01], rel=0.002)
    assert pinned["sd"].tolist() == pytest.approx([0.002, 0.0001], rel=0.1)


def test_binomial_rows_give_the_posterior_of_their_binary_answers():
    table = sample(2).assign(x=lambda rows: rows["cluster"] / 7, w=lambda rows: 1 + rows["x"])
    rows = table.groupby(["x", "w"], as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    binary = jaxrr.fit("y ~ x", table, weights="w", **FIXED).summary()
    binomial = jaxrr.fit("y ~ x", rows, "binomial", trials="n", weights="w", **FIXED).summary()
    assert ((binomial["mean"] - binary["mean"]) / binary["sd"]).abs().max() < 0.12
    assert binomial["sd"].tolist() == pytest.approx(binary["sd"].tolist(), rel=0.08)


def test_a_fit_that_stops_short_says_so_wherever_it_is_shown():
    with pytest.warns(UserWarning, match="have not mixed after 250 draws"):
        fit = jaxrr.fit("y ~ x", sample(0), ess=50_000, max_draws=250)
    assert "have not mixed" in repr(fit)
    with pytest.warns(UserWarning, match="have not mixed"):
        fit.summary()
    with pytest.warns(UserWarning, match="have not mixed"):
        assert "warning" in fit.poststratify(pd.DataFrame({"x": [40], "count": 1e6})).attrs


def test_a_long_run_is_thinned_and_a_second_fit_compiles_nothing(caplog):
    import jax

    jaxrr.fit("y ~ x", sample(0))
    with jax.log_compiles():
        fit = jaxrr.fit("y ~ x", sample(1).head(700), ess=4500, max_draws=2000, seed=1)
    assert "Compiling" not in caplog.text
    assert fit.posterior.iterations > 1000 >= fit.draws["posterior"].sizes["draw"]


def test_a_variational_fit_agrees_with_gibbs_and_keeps_to_the_same_rule():
    table = sample(0, cluster_sd=0.7)
    table["school"] = table["cluster"] % 12
    exact, found = (jaxrr.fit("y ~ x + (1 | school)", table, method=m) for m in METHODS)
    assert found.warning is None and found.draws["posterior"].sizes["chain"] == 1
    assert 2000 <= found.draws["posterior"].sizes["draw"] <= 4000
    exact, found = exact.summary(), found.summary()
    error = exact["sd"] * (1 / exact["ess"] + 1 / found["ess"]) ** 0.5
    assert (abs(found["mean"] - exact["mean"]) < 4 * error).all()
    with pytest.warns(UserWarning, match="have not mixed"):
        jaxrr.fit("y ~ x + (1 | school)", table, method="variational", draws=20)
