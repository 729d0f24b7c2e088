"""A labelled column that is used as a number counts as the survey's codes in every table."""

import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr.tables.spelling import Labelled
from tests.models.small_fits import invented_fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")


def labelled(places, **codes):
    labels = pd.Index([Labelled(*pair) for pair in codes.items()], dtype=object)
    return pd.DataFrame({"x": pd.Categorical.from_codes(places, labels, True)})


@pytest.mark.parametrize("term", ["as.numeric(x)", "I(x/2)", "I(x >= 6)"])
def test_cells_are_matched_by_label(term, tmp_path):
    survey = labelled(np.arange(60) % 3, low=2, mid=6, high=9).assign(y=np.arange(60) % 2)
    invented_fit(f"y ~ {term}", survey).save(tmp_path / "fit.nc")
    fit = jaxrr.load(tmp_path / "fit.nc")
    expected = fit.predict(pd.DataFrame({"x": [9, 6, 2]}))
    text = pd.DataFrame({"x": ["high", "Mid", "low"]})
    for cells in (labelled([0, 1, 2], high=1, mid=2, low=300), text):
        pd.testing.assert_frame_equal(fit.predict(cells), expected)
    assert len(fit.predict(pd.DataFrame({"x": [7.5]}))) == 2
    with pytest.raises(jaxrr.InputError, match="'top', not among the known labels"):
        fit.predict(labelled([0, 1], low=2, top=6))
