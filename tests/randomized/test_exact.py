import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxrr
from jaxrr import designs as d
from jaxrr.errors import DesignWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

PAPER = [
    (50, 0.8, 20, [0.339904, 0.112097, 0.122770, 0.560053]),
    (50, 0.6, 23, [0.400658, 0.242366, 0, 0.840063]),
    (50, 0.3, 29, [0.319740, 0.158351, 0.011401, 0.604160]),
    (21, 15 / 21, 9, [0.378027, 0.207782, 0, 0.746664]),
    (21, 13 / 21, 7, [0.288960, 0.221725, 0, 0.731125]),
]
counts = st.integers(0, 9).flatmap(lambda digits: st.integers(0, 10**digits))
shapes = st.sampled_from([0.001, 0.05, 0.5, 1, 3, 1e4])


def estimate(**arguments):
    return jaxrr.prevalence(**arguments).summary().loc["pi"]


@pytest.mark.parametrize(("n", "p", "yes", "expected"), PAPER)
def test_the_papers_cases(n, p, yes, expected):
    found = estimate(yes=yes, n=n, design=d.Warner(p), method="exact")
    np.testing.assert_allclose(found, expected, atol=6e-7)


@given(counts, counts, shapes, shapes)
def test_a_direct_question_gives_a_beta(yes, no, a, b):
    result = jaxrr.prevalence(yes=yes, n=yes + no, design=d.Warner(1), prior=(a, b))
    exact, found = stats.beta(a + yes, b + no), result.summary().loc["pi"]
    assert found["mean"] == pytest.approx(exact.mean(), abs=1e-5 * exact.std() + 1e-15)
    assert found["sd"] == pytest.approx(exact.std(), rel=1e-4)
    levels = [0.01, 0.5, 0.9]
    tolerance = 1e-4 * exact.std() + 1e-15
    np.testing.assert_allclose(result.quantiles(levels).iloc[0], exact.ppf(levels), 1e-6, tolerance)


@given(st.integers(0, 60), st.integers(0, 60), st.sampled_from([0.1, 0.501, 0.7, 1]), shapes)
def test_the_hpd_interval_is_the_shortest_that_holds_its_mass(yes, no, p, a):
    a = min(max(a, 0.5), 3)
    result = jaxrr.prevalence(yes=yes, n=yes + no, design=d.Warner(p), prior=(a, 1), level=0.9)
    shares = ((np.arange(40_000) + 0.5) / 40_000) ** 2
    masses = shares ** (a - 0.5) * stats.binom.pmf(
        yes, yes + no, p * shares + (1 - p) * (1 - shares)
    )
    cdf = np.cumsum(masses) / masses.sum()
    low, high = result.summary().loc["pi", ["hpd_low", "hpd_high"]]
    assert np.ptp(np.interp([low, high], shares, cdf)) == pytest.approx(0.9, abs=1e-3)
    tails = np.linspace(0, 0.1, 101)
    assert (
        high - low
        < np.min(np.interp(tails + 0.9, cdf, shares) - np.interp(tails, cdf, shares)) + 1e-3
    )


@pytest.mark.parametrize("n", [10**4, 10**9])
@pytest.mark.parametrize("p", [0.8, 0.501])
def test_counts_far_outside_the_design_give_a_power_law_at_the_edge(n, p):
    with pytest.warns(DesignWarning, match="hardly have produced.*0.0% said yes"):
        none = estimate(yes=0, n=n, design=d.Warner(p))
    scale = p / (2 * p - 1)
    assert none["mean"] == pytest.approx(scale / (n + 2), rel=1e-5)
    assert list(none[2:]) == pytest.approx([0, scale * (1 - 0.05 ** (1 / (n + 1)))], rel=1e-4)
    everyone = estimate(yes=n, n=n, design=d.Warner(p))
    assert (1 - everyone["mean"], everyone.sd) == pytest.approx((none["mean"], none.sd), rel=1e-5)
    assert everyone.hpd_high == 1


def test_no_answers_give_the_prior_and_say_so():
    with pytest.warns(DesignWarning, match="Nobody answered"):
        found = estimate(yes=0, n=0, design=d.Warner(0.8))
    np.testing.assert_allclose(found, [0.5, 12**-0.5, 0.025, 0.975], atol=1e-7)


@pytest.mark.parametrize(
    ("design", "chance"),
    [
        (d.UnrelatedUnknown, lambda p, pi, rate: p * pi + (1 - p) * rate),
        (d.LieDetector, lambda p, pi, t: pi * t + (1 - pi) * (1 - p)),
        (d.CheaterDetection, lambda p, pi, beta: np.where(pi + beta < 1, pi + beta * p, 0)),
    ],
)
def test_two_group_designs_against_a_dense_grid(design, chance):
    grid = np.meshgrid((np.arange(700) + 0.5) / 700, (np.arange(701) + 0.5) / 701)
    masses = stats.binom.pmf(19, 40, chance(0.25, *grid)) * stats.binom.pmf(
        30, 55, chance(0.7, *grid)
    )
    found = jaxrr.prevalence(yes=[19, 30], n=[40, 55], design=design((0.25, 0.7))).summary()
    for (_, row), values in zip(found.iterrows(), grid, strict=False):
        assert row["mean"] == pytest.approx(np.average(values, weights=masses), abs=2e-5)
        variance = np.average((values - row["mean"]) ** 2, weights=masses)
        assert row.sd == pytest.approx(variance**0.5, abs=2e-5)
        inside = (values > row.hpd_low) & (values < row.hpd_high)
        assert np.average(inside, weights=masses) == pytest.approx(0.95, abs=3e-3)


def test_a_billion_answers_in_two_groups_match_the_information():
    design = d.LieDetector((0.2, 0.9))
    found = estimate(yes=[740_000_000, 250_000_000], n=10**9, design=design)
    assert found["mean"] == pytest.approx(0.3, abs=1e-8)
    assert found.sd == pytest.approx(((0.74 * 0.26 + 0.25 * 0.75) / 1e9) ** 0.5 / 0.7, rel=1e-4)


def test_two_groups_that_no_shares_explain_are_pointed_out():
    design = d.UnrelatedUnknown((0.8, 0.3))
    assert jaxrr.prevalence(yes=[900, 100], n=1000, design=design).doubts
    assert not jaxrr.prevalence(yes=[800, 290], n=1000, design=design).doubts


def test_three_categories_asked_directly_give_a_dirichlet():
    design = d.Matrix(np.eye(3), ["low", "middle", "high"])
    found = jaxrr.prevalence(counts={"HIGH": 9, "low": 3}, design=design, prior=(1, 0.5, 2))
    exact = stats.dirichlet([4, 0.5, 11])
    np.testing.assert_allclose(found.summary()["mean"], exact.mean(), rtol=1e-6)
    np.testing.assert_allclose(found.summary().sd, exact.var() ** 0.5, rtol=1e-6)


@pytest.mark.parametrize(("first", "second"), [(0, 1), (1, 0), (2, 1), (0, 3)])
def test_difference_against_simulation(first, second):
    yes, n = np.array([3, 40, 0, 5000]), np.array([10, 90, 25, 20_000])
    found = jaxrr.prevalence(yes=yes, n=n, design=d.Direct()).difference(first, second).loc["pi"]
    draws = np.random.default_rng(0).beta(yes + 1, n - yes + 1, (400_000, 4))
    gap = draws[:, first] - draws[:, second]
    assert (found["mean"], found.sd) == pytest.approx((gap.mean(), gap.std()), abs=1e-3)
    assert found.p_positive == pytest.approx(np.mean(gap > 0), abs=3e-3)
    assert np.mean((gap > found.hpd_low) & (gap < found.hpd_high)) == pytest.approx(
        0.95, abs=1.5e-3
    )
    shortest = np.ptp(jaxrr.diagnostics.hpd(gap[None]))
    assert found.hpd_high - found.hpd_low == pytest.approx(shortest, rel=6e-3)


def test_nigeria_and_minarets(data_folder):
    folder = data_folder / "randomized"
    reference = json.loads((folder / "reference.json").read_text())
    nigeria = jaxrr.prevalence(
        pd.read_csv(folder / "nigeria.csv"), "rr.q1", design=d.Forced(yes=1 / 6, no=1 / 6)
    )
    expected = reference["nigeria_prevalence"]["RRuni"]
    found = nigeria.summary().loc["pi", ["mean", "sd"]]
    np.testing.assert_allclose(found, [expected["est"], expected["se"]], atol=0.1 * expected["se"])
    assert nigeria.missing == 22

    minarets = pd.read_csv(folder / "minarets.csv").query("condition > 0")
    design = d.LieDetector((2 / 12, 10 / 12), arm="condition")
    for name, row in jaxrr.prevalence(minarets, "rrt", design=design).summary().iterrows():
        value, error = reference["minarets_sld"][name], reference["minarets_sld"][f"{name}_se"]
        np.testing.assert_allclose([row["mean"], row.sd], [value, error], atol=0.1 * error)
