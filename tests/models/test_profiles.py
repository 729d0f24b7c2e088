"""The areas' profiles."""

import numpy as np
import pytest

from jaxrr.models.data.records import Records
from jaxrr.models.spec.profiles import area_profiles


@pytest.mark.parametrize(("spread", "kept"), [(0.1, True), (1.0, False)])
def test_a_population_that_uneven_clusters_decide_is_left_out(spread, kept):
    rng, rows = np.random.default_rng(0), np.arange(600)
    area, cluster, ones = rows // 30, rows // 10, np.ones(len(rows))
    weights = (1 + area) * np.exp(rng.normal(0, spread, 60))[cluster]
    index = {"area": area, "wave": 0 * area, "covariates": rng.integers(2, size=len(rows))}
    records = Records(rows, ones, weights, ones, index, clusters=cluster)
    population, composition = area_profiles(records, np.array([[0.0], [1.0]]), 20).T
    assert population.any() == kept and composition.any()
