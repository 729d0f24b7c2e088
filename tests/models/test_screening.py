"""The tests that decide whether areas' changes get their costly terms."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from jaxrr.models.data.survey import read_survey
from jaxrr.models.spec.screening import kinds_of_change
from jaxrr.models.spec.settings import split_settings

AREAS, WAVES, PEOPLE = 30, 10, 100
SEEDS = range(10)


def found(seed, phi=0.0, sd=0.0, by_step=0.0, jump=0.0, person_sd=0.0, **settings):
    rng = np.random.default_rng(seed)
    area, wave, person = np.indices((AREAS, WAVES, PEOPLE)).reshape(3, -1)
    lags = np.abs(np.subtract.outer(range(WAVES), range(WAVES)))
    effects = sd * rng.multivariate_normal(np.zeros(WAVES), phi**lags, AREAS)
    effects += rng.normal(0, 0.3, (AREAS, 1)) + rng.normal(0, 0.2, WAVES)
    effects[0, 5:] += jump
    # Each person answers in three waves running.
    unit = (area * PEOPLE + person) * WAVES + (wave + person) % (WAVES + 2) // 3
    logit = effects[area, wave] + person_sd * rng.normal(size=unit.max() + 1)[unit]
    steps = logit[:, None] + by_step * rng.normal(size=(AREAS, WAVES, 2))[area, wave]
    y = np.cumprod(rng.random(steps.shape) < expit(steps), axis=1).sum(axis=1)
    table = pd.DataFrame({"y": y, "area": area, "wave": wave, "id": unit})
    roles = {"formula": "y ~ 1", "family": "ordinal", "area": "area", "time": "wave", "unit": "id"}
    roles, options = split_settings(roles | settings)
    survey = read_survey(table, roles)
    return kinds_of_change(survey.encoding, survey.records, options)


@pytest.mark.parametrize(
    ("population", "expected"),
    [
        ({}, [0, 0]),
        ({"sd": 0.3}, [0, 0]),
        ({"jump": 1.5}, [0, 0]),
        ({"person_sd": 3.0}, [0, 0]),
        ({"sd": 0.3, "phi": 0.8}, [1, 0]),
        ({"by_step": 0.25}, [0, 1]),
    ],
)
def test_each_kind_of_change_is_found_where_it_is_and_seldom_elsewhere(population, expected):
    shares = np.mean([found(seed, **population) for seed in SEEDS], axis=0)
    # At a false alarm rate of 2%, three in ten have a chance of one in a thousand.
    assert shares.tolist() == pytest.approx(expected, abs=0.21)


def test_a_prior_asks_for_its_term():
    priors = {"area_by_wave_phi": "uniform(0, 0.9)", "area_by_wave_by_step_sd": "half_normal(1)"}
    assert found(0, priors=priors) == (True, True)
