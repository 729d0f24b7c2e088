import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr import InputError, designs
from jaxrr.models.data.randomization import bind_design
from jaxrr.models.data.records import Records
from jaxrr.study.randomization import moment_estimates, randomize_answers


def population(rows=20_000):
    area = np.arange(rows) % 4
    trait = np.random.default_rng(0).random(rows) < 0.1 + 0.1 * area
    return pd.DataFrame({"area": area, "y": np.where(trait, "yes", "no")})


def test_moment_estimates_are_the_textbook_ones():
    rows, design = 5000, designs.Matrix.forced([0.05, 0.1, 0.25])
    randomization, arms = bind_design(design, pd.DataFrame(index=range(rows)))
    truths, ones = np.arange(rows) % 5 // 2, np.ones(rows)
    said = randomize_answers(
        Records(np.arange(rows), truths, ones, ones, {"arm": arms}), randomization, [1, 2]
    )
    [estimate], [sd] = moment_estimates(said, randomization, np.zeros(rows, int), 1)
    shares = np.bincount(said.answers) / rows
    np.testing.assert_allclose(estimate, (shares - [0.05, 0.1, 0.25]) / 0.6)
    np.testing.assert_allclose(sd, np.sqrt(shares * (1 - shares) / (rows - 1)) / 0.6)
    assert (np.abs(estimate - [0.4, 0.4, 0.2]) < 4 * sd).all()


def test_every_estimator_sees_only_what_was_said():
    def naive(sample, cells):
        return jaxrr.direct(sample, "y", weights="weight", by=["area"])

    settings = {"area": "area", "fraction": 0.05, "replicates": 40, "estimators": [naive]}
    metrics = jaxrr.simulate("y ~ 1", population(), design=designs.Warner(0.7), **settings).metrics
    assert metrics.loc["direct", "abs_bias"] < 0.03 and metrics.loc["direct", "coverage"] > 0.89
    assert metrics.loc["naive", "abs_bias"] == pytest.approx(0.15, abs=0.02)


def test_a_device_with_a_second_unknown_is_refused():
    with pytest.raises(InputError, match="whole device"):
        jaxrr.simulate("y ~ 1", population(), design=designs.LieDetector((0.2, 0.8), arm="area"))
