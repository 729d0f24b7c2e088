import numpy as np
import pandas as pd
import pytest

from jaxrr import InputError
from jaxrr.datasets import RESPONSES, state_adjacency, synthetic_cells, synthetic_panel


@pytest.fixture(scope="module")
def panel():
    return synthetic_panel()


def test_it_is_a_rotating_panel_in_every_state_and_week(panel):
    assert 240_000 < len(panel) < 260_000
    assert len(panel.groupby(["state", "week"])) == 49 * 12
    assert set(panel["id"].value_counts()) == {1, 2, 3}
    assert set(panel.groupby("id")["week"].diff().dropna()) == {1}
    sizes = panel["state"].value_counts()
    assert sizes.max() > 4 * sizes.min()


def test_the_seed_decides_it():
    pd.testing.assert_frame_equal(synthetic_panel("gad2", 500), synthetic_panel("gad2", 500))
    assert not synthetic_panel("gad2", 500).equals(synthetic_panel("gad2", 500, seed=1))


@pytest.mark.parametrize("column", ["state", "sex", "race", "age"])
def test_weights_restore_the_census(panel, column):
    weekly = panel.groupby(column)["weight"].sum() / 12
    np.testing.assert_allclose(weekly, synthetic_cells().groupby(column)["count"].sum(), rtol=0.06)


def test_weights_are_uneven_and_matter(panel):
    assert panel["weight"].std() > panel["weight"].mean()
    calm = panel["anxiety"] == "Not at all"
    assert calm.mean() - np.average(calm, weights=panel["weight"]) > 0.03


@pytest.mark.parametrize("response", RESPONSES)
def test_answers_persist_and_neighbours_are_alike(response):
    rows = synthetic_panel(response)
    codes = rows[RESPONSES[response].column].cat.codes
    shares = codes.value_counts(normalize=True)
    assert len(shares) == len(RESPONSES[response].categories)
    repeats = (codes.groupby(rows["id"]).diff().dropna() == 0).mean()
    assert repeats > (shares**2).sum() + 0.15
    means, edges = codes.groupby(rows["state"]).mean(), state_adjacency()
    assert np.corrcoef(means[edges["state"]], means[edges["neighbour"]])[0, 1] > 0.3


def test_no_respondents_is_refused():
    with pytest.raises(InputError, match="respondents"):
        synthetic_panel(respondents=0)
