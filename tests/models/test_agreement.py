"""The cells must speak of the same groups, and in the same units, as the survey."""

import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr import InputError

RACES = {1: "White", 2: "Black", 3: "Asian", 4: "Other"}
SHARES = np.array([0.2, 0.7, 0.4, 0.5])
CELLS = pd.DataFrame({"race": list(RACES.values()), "poor": 0.3, "count": 1e6})


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """Loaded from its file, so that the codes and ranges must have been saved."""
    folder, rng = tmp_path_factory.mktemp("agreement"), np.random.default_rng(0)
    survey = pd.DataFrame(
        {"race": np.repeat(list(RACES), 500), "poor": rng.uniform(0.2, 0.4, 2000)}
    )
    survey["y"] = (np.arange(2000) % 500 < np.repeat(500 * SHARES, 500)).astype(int)
    survey.to_stata(folder / "survey.dta", write_index=False, value_labels={"race": RACES})
    jaxrr.fit("y ~ poor + (1 | race)", folder / "survey.dta").save(folder / "fit.nc")
    return jaxrr.load(folder / "fit.nc")


def successes(fit, cells, **options):
    return fit.predict(cells, **options).query("category == 1")["estimate"].to_numpy()


@pytest.mark.parametrize("races", [list(RACES), list(RACES.values()), ["01", "02", "03", "04"]])
def test_groups_meet_by_code_or_by_label(fit, races):
    np.testing.assert_allclose(successes(fit, CELLS.assign(race=races)), SHARES, atol=0.02)


def test_a_renamed_group_is_refused(fit):
    renamed = CELLS.replace("Black", "African American")
    for call in (fit.poststratify, fit.domains, fit.predict):
        with pytest.raises(InputError, match="'African American' in the .* survey's 'Black'"):
            call(renamed)
    with pytest.raises(InputError, match="African American"):
        fit.predict(renamed, extrapolate=True)
    with pytest.raises(InputError, match="African American"):
        fit.check(data=renamed.assign(y=[0, 1, 0, 1], poor=[0.2, 0.3, 0.3, 0.4]))


def test_a_group_that_is_really_new_is_drawn_from_the_others(fit):
    new = CELLS[:1].assign(race="Pacific")
    beside_all = successes(fit, pd.concat([CELLS, new]))[-1]
    assert beside_all == pytest.approx(SHARES.mean(), abs=0.05)
    assert successes(fit, new, extrapolate="race")[0] == pytest.approx(beside_all, abs=0.02)


def test_a_covariate_in_other_units_is_refused_unless_extrapolating(fit):
    assert len(fit.poststratify(CELLS.assign(poor=[0.01, 0.3, 0.3, 0.59]))) == 2
    for value in (30, 0.61, -0.01):
        with pytest.raises(InputError, match=f"poor is {value} in the cells.* 0.2 to 0.4"):
            fit.poststratify(CELLS.assign(poor=value))
    for extrapolate in (True, "poor", ["poor"]):
        assert len(fit.poststratify(CELLS.assign(poor=30), extrapolate=extrapolate)) == 2
    with pytest.raises(InputError, match="must name columns"):
        fit.poststratify(CELLS, extrapolate="income")


def test_a_later_wave_and_a_new_respondent_need_no_leave():
    rng = np.random.default_rng(0)
    survey = pd.DataFrame({"id": np.arange(300) // 3, "week": np.arange(300) % 3})
    survey["y"] = rng.integers(2, size=300)
    with pytest.warns(UserWarning):
        fit = jaxrr.fit(
            "y ~ week + (1 | id)", survey, time="week", unit="id", previous=False, draws=20
        )
        assert 0 < successes(fit, pd.DataFrame({"id": [-1], "week": [9]}))[0] < 1
