"""Raking to figures that have an error, or that are by other columns than the estimates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import jaxrr
from jaxrr.models.estimates.domains import Domains
from jaxrr.models.estimates.raking import raked, read_figures
from jaxrr.tables.labels import Levels
from tests.models.small_fits import DATES, ORDER, cells, stored_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")


def constructed(keys, shares, counts):
    """Domains with the draws shares[domain, category, draw]."""
    categories, sizes = Levels.stated(range(shares.shape[1])), pd.Series(np.zeros(len(counts)))
    return Domains(pd.DataFrame(keys), categories, shares, shares.mean(axis=2), counts, sizes)


def overall(domains):
    return np.tensordot(domains.counts / domains.counts.sum(), domains.values, 1)


def test_intervals_cover_the_nation_and_large_and_small_areas():
    """Each area has 150 answers and an exact beta posterior, and one holds 60% of the people."""
    rng, counts, size, samples = np.random.default_rng(0), np.r_[60.0, np.full(8, 5)], 150, 400
    weights, covered = counts / counts.sum(), []
    for seed in range(samples):
        truth = rng.beta(30, 70, len(counts))
        yes = rng.binomial(size, truth)
        draws = rng.beta(30 + yes[:, None], 70 + size - yes[:, None], (len(counts), 400))
        domains = constructed({"area": range(9)}, np.stack([1 - draws, draws], axis=1), counts)
        sd = np.sqrt(weights**2 @ (yes * (size - yes)) / size**2 / (size - 1))
        figures = pd.DataFrame({"category": [1], "estimate": weights @ yes / size, "sd": sd})
        result = raked(domains, read_figures(figures), seed)
        drawn = np.vstack([overall(result)[1], result.values[:, 1]])
        lower, upper = np.quantile(drawn, [0.025, 0.975], axis=1, method="weibull")
        truth = np.r_[weights @ truth, truth]
        covered.append((lower < truth) & (truth < upper))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=3.3 * np.sqrt(0.95 * 0.05 / samples))


@pytest.mark.parametrize(
    "figures",
    [
        {"category": [0, 1, 2], "estimate": [0.5, 0.3, 0.2], "sd": [0.03, 0.02, 0.015]},
        {"category": [0, 1, 2], "estimate": [0.9, 0.095, 0.005], "sd": [0.02, 0.02, 0.005]},
        {"category": [0, 2], "estimate": [0.2, 0.4], "sd": [0.001, 0.002]},
        {"category": [1], "estimate": [0.02], "sd": [0.02]},
        {"category": [0, 1], "estimate": [0.2, 0.4], "sd": [0, 0]},
    ],
)
def test_the_whole_has_the_figures_means_and_sds(figures):
    shares = np.random.default_rng(0).dirichlet([40, 30, 20], (5, 1000)).transpose(0, 2, 1)
    domains = constructed({"area": range(5)}, shares, np.arange(1.0, 6))
    result, given = raked(domains, read_figures(pd.DataFrame(figures)), 0), figures["category"]
    assert result.values.min() > 0
    assert_allclose(result.values.sum(axis=1), 1)
    assert_allclose((domains.counts @ result.estimates / 15)[given], figures["estimate"], rtol=1e-6)
    assert_allclose(overall(result).std(axis=1)[given], figures["sd"], rtol=0.02, atol=1e-6)


def test_a_change_has_both_figures_errors_where_the_model_pools_the_waves():
    draws = expit(np.random.default_rng(0).normal(0, 0.06, 2000))
    domains = constructed({"wave": [1, 2]}, np.array([[1 - draws, draws]] * 2), np.ones(2))
    figures = pd.DataFrame({"wave": [1, 2], "category": 1, "estimate": [0.48, 0.52], "sd": 0.02})
    change = raked(domains, read_figures(figures), 0).difference("wave", 1).values[0, 1]
    assert change.std() == pytest.approx(0.02 * 2**0.5, rel=4 / np.sqrt(2 * len(draws)))


@pytest.mark.parametrize("columns", [["sex"], ["date"], ["region", "date"]])
def test_figures_may_be_by_columns_that_are_not_reported(columns):
    fit, regions = stored_fit(), {"region": lambda rows: rows["area"] == "01"}
    population = cells().assign(**regions)
    figures = jaxrr.direct(survey().assign(**regions), "y", weights="weight", by=columns)
    parts = fit.domains(population, by=["area", *columns], rake=figures, finite=False)
    areas = fit.domains(population, by="area", rake=figures, finite=False)
    plain = fit.domains(population, by="area", finite=False)
    assert areas.keys.equals(plain.keys) and areas.sample_sizes.equals(plain.sample_sizes)
    assert_allclose(areas.counts, plain.counts)
    assert_allclose(overall(areas), overall(parts), atol=1e-5)
    groups = fit.poststratify(population, by=columns, rake=figures)
    both = groups.merge(figures, on=[*columns, "category"])
    assert len(both) == len(figures)
    assert_allclose(both["estimate_x"], both["estimate_y"], atol=1e-6)
    assert_allclose(both["sd_x"], both["sd_y"], rtol=0.02)


def test_totals_are_met_as_people(tmp_path):
    figures = pd.DataFrame({"sex": ["f", "m"], "category": "low", "total": [9000, 5000], "sd": 300})
    figures.to_csv(tmp_path / "totals.csv", index=False)
    table = stored_fit().poststratify(cells(), rake=tmp_path / "totals.csv", totals=True)
    assert table["estimate"][0] == pytest.approx(14_000)
    assert table["sd"][0] == pytest.approx(300 * 2**0.5, rel=0.2)


@pytest.mark.parametrize(
    ("figures", "named"),
    [
        ({"estimate": 35}, "in a column `total`"),
        ({"category": "low", "estimate": [0.3, 0], "sex": ["f", "m"]}, "0 or 1.*{'sex': 'm'}"),
        ({"total": 1e9}, "the count of its cells"),
        ({"category": ORDER, "total": 100}, "totals to rake to, as shares"),
        ({"total": 100, "date": DATES[0]}, "both the figures and `by`"),
        ({"estimate": 0.3, "sd": 2.5}, "the sd 2.5"),
        ({"estimate": 0.3, "sd": "small"}, "small"),
        ({"estimate": 0.3, "county": 1}, "no column 'county' in the cells"),
        ({"estimate": 0.3, "sex": "f"}, "none for {'sex': 'm'}"),
    ],
)
def test_bad_figures_are_named(figures, named):
    with pytest.raises(jaxrr.InputError, match=named):
        stored_fit().poststratify(cells(), rake=pd.DataFrame({"category": ["low"]} | figures))
