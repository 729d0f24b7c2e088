"""A fit reads replicate weights as `direct` does."""

import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.survey import read_survey

ROW = np.arange(360)
PSU, STRATUM = ROW // 30, ROW // 90
WEIGHT = (10.0 + ROW * 7 % 11) * (ROW != 40)
COLUMNS = {
    f"r{psu}": WEIGHT * (psu != PSU) * np.where(psu // 3 == STRATUM, 1.5, 1) for psu in range(12)
}
ANSWER = ((ROW * ROW + ROW // 3) % 17 < 3 + PSU * 5 % 7).astype(float)
# Two of the first stratum's three clusters gave no answer, which hides its size.
SURVEY = pd.DataFrame({"y": np.where(PSU < 2, np.nan, ANSWER), "w": WEIGHT, **COLUMNS})
DESIGN = {"weights": "w", "replicate_weights": list(COLUMNS)}


@pytest.mark.parametrize(
    "settings",
    [
        {"replicate_method": "jackknife"},
        {"replicate_method": "fay", "fay": 0.5},
        {"replicate_scale": np.linspace(0, 1, 12)},
    ],
)
def test_records_give_the_variance_of_a_total(settings):
    records = read_survey(SURVEY, Roles("y ~ 1", **DESIGN, **settings)).records
    assert records.replicates.shape == (300, 12)
    assert records.replicates.dtype == np.float32
    scales = settings.get("replicate_scale", 1 / 3 if "fay" in settings else 2 / 3)
    totals = SURVEY.y.fillna(0) @ SURVEY[list(COLUMNS)].sub(SURVEY.w, axis=0)
    deviations = (records.weights * records.answers) @ records.replicates
    np.testing.assert_allclose(deviations**2, scales * totals**2, rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        DESIGN,
        DESIGN | {"replicate_method": "fay"},
        DESIGN | {"replicate_method": "brr", "strata": "w"},
        DESIGN | {"replicate_scale": [1, 2]},
        {"replicate_method": "brr"},
        {"single_cluster": "drop"},
    ],
)
def test_bad_settings_get_the_messages_of_direct(settings):
    with pytest.raises(jaxrr.InputError) as expected:
        jaxrr.direct(SURVEY, "y", **settings)
    with pytest.raises(jaxrr.InputError) as found:
        jaxrr.fit("y ~ 1", SURVEY, **settings)
    assert str(found.value) == str(expected.value)


def test_a_study_refuses_them():
    with pytest.raises(jaxrr.InputError, match="no replicate weights"):
        jaxrr.simulate("y ~ 1", SURVEY, replicate_weights=list(COLUMNS), replicate_method="brr")


@pytest.mark.filterwarnings(
    "ignore::jaxrr.errors.DataWarning", "ignore::jaxrr.errors.MixingWarning"
)
def test_a_saved_fit_keeps_its_design(tmp_path):
    fit = jaxrr.fit("y ~ 1", SURVEY, **DESIGN, replicate_method="fay", fay=0.5, draws=50)
    fit.save(tmp_path / "fit.nc")
    loaded = jaxrr.load(tmp_path / "fit.nc")
    assert "12 replicate weights (fay 0.5)" in str(loaded)
    pd.testing.assert_frame_equal(loaded.check(data=SURVEY), fit.check())
