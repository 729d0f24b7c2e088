"""Measured design effects, against the variance of areas' means over repeated samples."""

from dataclasses import replace

import numpy as np
import pytest

from jaxrr.models.data.design_effects import design_effects, without_certain_clusters
from jaxrr.models.data.records import Records
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.weighting import model_weights
from jaxrr.survey.scaling import scaled_weights
from jaxrr.survey.weights import effective_size

AREAS, ANSWERS = 2000, 24


def areas_of(cluster_sd=0.0, stratum_gap=0.0, weight_sd=0.0, spread=0.0, **design):
    """Like areas, with four clusters in two strata each. The residual variance is 1 on average."""
    rng, rows = np.random.default_rng(0), np.arange(AREAS * ANSWERS)
    area, stratum, cluster = rows // ANSWERS, rows // 12, rows // 6
    weights, x = np.exp(weight_sd * rng.normal(size=len(rows))), rng.integers(2, size=len(rows))
    noise = rng.normal(size=len(rows)) * weights**spread
    noise += cluster_sd * rng.normal(size=cluster.max() + 1)[cluster]
    noise += stratum_gap * (stratum % 2 - 0.5)
    noise /= np.average(noise**2, weights=weights) ** 0.5
    answers, ones = noise + 3 * x + rng.normal(0, 2, AREAS)[area], np.ones(len(rows))
    index = {"area": area, "wave": 0 * area, "covariates": x}
    scaled = scaled_weights(weights, ones, 0 * area, area, "effective")
    codes = {"strata": stratum, "clusters": cluster}
    records = Records(rows, answers, scaled, ones, index, **{k: codes[k] for k in design})
    means = np.bincount(area, weights * noise) / np.bincount(area, weights)
    return records, np.sum(means**2) / np.sum(1 / effective_size(weights, area))


@pytest.mark.parametrize(
    "population",
    [
        {"weight_sd": 0.8},
        {"weight_sd": 0.5, "spread": 1.0},
        {"cluster_sd": 0.4, "clusters": True},
        {"stratum_gap": 2.0, "strata": True},
        {"cluster_sd": 0.4, "stratum_gap": 1.0, "weight_sd": 0.5, "clusters": True, "strata": True},
    ],
)
def test_the_design_effect_is_that_of_the_areas_means(population):
    records, truth = areas_of(**population)
    found = design_effects(records, records.answers[:, None], np.array([[0.0], [1.0]]))
    # The variance of 2,000 means is off by 3.2%, and centring so few answers costs a little more.
    assert found.variance.mean() == pytest.approx(truth, rel=0.12)


def test_clusters_that_stay_over_the_waves_make_a_lasting_mean_noisier():
    records, truth = areas_of(cluster_sd=0.4, clusters=True)
    # Each cluster has two answers in each of three waves.
    records.index["wave"] = records.rows % 3
    found = design_effects(records, records.answers[:, None], np.array([[0.0], [1.0]]))
    assert found.variance.mean() == pytest.approx(1 + 0.16 / 1.16, rel=0.05)
    assert found.variance.mean() * found.spanning == pytest.approx(truth, rel=0.12)


@pytest.mark.parametrize("roles", [["units"], ["clusters"], ["units", "clusters"]])
def test_a_panels_weights_hold_the_information_that_its_changes_have(roles):
    # Each person answers in six waves, and half of the variance lasts.
    records, _ = areas_of(cluster_sd=1.0)
    records = replace(records, **dict.fromkeys(roles, records.rows // 6))
    records.index["wave"] = records.rows % 6
    values = np.array([[0.0], [1.0]])
    weights = model_weights(records, records.answers[:, None], values, Options()).weights
    assert weights.mean() == pytest.approx(2, rel=0.1)


def test_equal_independent_answers_have_no_design_effect_at_all():
    records, _ = areas_of()
    found = design_effects(records, records.answers[:, None], np.array([[0.0], [1.0]]))
    np.testing.assert_allclose(found.variance, 1)


def test_the_rows_of_a_certain_cluster_are_clusters_of_their_own():
    rows, ones = np.arange(6), np.ones(6)
    design = {"strata": np.array([0, 0, 1, 1, 1, 1]), "clusters": rows // 2}
    records = Records(rows, ones, ones, ones, {}, **design, single_cluster="certainty")
    assert without_certain_clusters(records).clusters.tolist() == [0, 1, 2, 2, 3, 3]
