import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxrr
from jaxrr import InputError
from jaxrr import designs as d
from jaxrr.randomized import paper

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PAPER = [(50, 0.8, 20), (50, 0.6, 23), (50, 0.3, 29), (21, 15 / 21, 9), (21, 13 / 21, 7)]
EDGES = [(50, 0.8, 0), (50, 0.8, 50), (0, 0.8, 0), (50, 1, 20), (50, 1, 0), (50, 0.501, 20)]
HUGE = [(10**9, 0.8, 4 * 10**8), (10**9, 0.8, 0), (10**9, 0.8, 10**9), (10**9, 1, 7)]


def assert_exact(method, **arguments):
    found = jaxrr.prevalence(method=method, **arguments).summary()
    exact = jaxrr.prevalence(**arguments).summary()
    assert np.all(abs(found["mean"] - exact["mean"]) < 4 * found.mc_error), arguments
    # An exponential posterior has the noisiest SD: its relative error is √(2 / size).
    assert np.all(abs(found.sd / exact.sd - 1) < 4 * (2 / found.ess) ** 0.5), arguments


@pytest.mark.parametrize("method", ["grid", "gibbs", "blocked"])
def test_the_papers_cases_and_the_edges(method):
    for seed, (n, p, yes) in enumerate(PAPER + EDGES + ([] if method == "blocked" else HUGE)):
        assert_exact(method, yes=yes, n=n, design=d.Warner(p), seed=seed)
    assert_exact(method, yes=9, n=30, design=d.Forced(0.2, 0.1), prior=(0.5, 4))


def test_the_grid_refuses_nothing():
    assert_exact("grid", yes=5 * 10**8, n=10**9, design=d.Warner(0.501))
    assert_exact("grid", yes=0, n=10**9, design=d.Warner(0.501), prior=0.5)
    table = pd.DataFrame({"said": [0, 1, 1], "weight": [1, 2, 3]})
    assert_exact("grid", data=table, answer="said", weights="weight", design=d.Warner(0.8))
    with pytest.raises(InputError, match="weights make them fractional"):
        jaxrr.prevalence(table, "said", weights="weight", design=d.Warner(0.8), method="gibbs")


def test_a_sampler_that_has_not_mixed_is_refused():
    with pytest.raises(InputError, match="has not mixed.*method='exact'"):
        jaxrr.prevalence(yes=5 * 10**8, n=10**9, design=d.Warner(0.501), method="gibbs", thin=10)
    with pytest.raises(InputError, match="up to 20,000"):
        jaxrr.prevalence(yes=1, n=10**9, design=d.Warner(0.8), method="blocked")


def test_a_slow_sampler_is_run_for_longer():
    arguments = {"yes": 250, "n": 500, "design": d.Warner(0.53), "method": "gibbs"}
    short, long = (jaxrr.prevalence(**arguments, thin=one).summary().ess for one in (30, None))
    assert short.pi < 500 and long.pi > 2 * short.pi
    assert_exact(**arguments)


def test_latent_counts_draws_and_seeds():
    arguments = {"yes": 20, "n": 50, "design": d.Warner(0.8), "method": "gibbs"}
    result = jaxrr.prevalence(**arguments)
    shares = result.draws["posterior"]["pi"].to_numpy()
    z = np.mean(20 * 0.8 * shares / (0.2 + 0.6 * shares))
    w = np.mean(30 * 0.8 * (1 - shares) / (0.8 - 0.6 * shares))
    table = result.diagnostics()
    assert np.all(abs(table["mean"][["z", "w"]] - [z, w]) < 4 * table.mc_error[["z", "w"]])
    assert result.quantiles(0.5).loc["pi", 0.5] == np.median(shares)
    assert result.summary().equals(jaxrr.prevalence(**arguments).summary())
    assert not result.summary().equals(jaxrr.prevalence(**arguments, seed=1).summary())


def test_groups_and_arms():
    design = d.ByArm(None, {1: d.Warner(0.7), 2: d.Triangular(0.3)})
    arguments = {"yes": [[10, 20], [15, 28]], "n": 30, "design": design}
    assert_exact("blocked", **arguments)
    found, exact = (jaxrr.prevalence(**arguments, method=one) for one in ("blocked", "exact"))
    np.testing.assert_allclose(found.difference(0, 1), exact.difference(0, 1), atol=0.025)


def test_slice_sampling_matches_the_exact_posterior_of_three_categories():
    design = d.Matrix([[0.7, 0.1, 0.2], [0.2, 0.8, 0.1], [0.1, 0.1, 0.7]])
    for counts in [20, 30, 9], [0, 0, 0], [10**9, 10**9, 0], [10**9, 0, 0], [3 * 10**8] * 3:
        assert_exact("slice", counts=counts, design=design, prior=(1, 2, 0.7))


def test_five_categories_match_a_truncated_dirichlet():
    design, counts = d.Matrix.forced([0.05, 0.1, 0.05, 0.02, 0.08]), np.array([30, 14, 50, 90, 20])
    found = jaxrr.prevalence(counts=counts, design=design).summary()
    answers = np.random.default_rng(0).dirichlet(counts + 1, 400_000)
    shares = np.linalg.solve(design.matrix()[0], answers.T).T
    shares = shares[(shares > 0).all(1)]
    error = np.hypot(found.mc_error, stats.sem(shares))
    assert np.all(abs(found["mean"] - shares.mean(0)) < 4 * error)
    np.testing.assert_allclose(found.sd, shares.std(0), rtol=0.1)


def test_the_papers_tables_and_comparison():
    tables = paper.tables()
    estimates = pd.concat(tables[name] for name in ("4.1", "5.1", "5.2"))
    exact = estimates.groupby("p")["mean"].transform("first")
    errors = (estimates["mean"] - exact) / estimates.mc_error
    assert errors.count() == 15 and errors.abs().max() < 4
    sizes = tables["4.2"].set_index(["p", "method", "of"]).spectral_ess
    assert sizes[0.6, "blocked", "pi"] > 1.5 * sizes[0.6, "gibbs", "pi"]

    comparison = paper.compare_samplers(surveys=8)
    assert len(comparison) == 9 and np.all(abs(comparison.sd_ratio - 1) < 0.04)
