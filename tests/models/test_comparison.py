"""A fit against the direct estimates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import jaxrr
from tests.models import test_replicate_weights as replicated
from tests.models.own_parts import Poisson
from tests.models.small_fits import cells, invented_fit, stored_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
ROW = np.arange(720)


def panel(seed, people=1500, change=0.5):
    """Two waves, in which a person mostly repeats the chance draw behind the first answer."""
    rng = np.random.default_rng(seed)
    first = pd.DataFrame({"id": range(people), "sex": rng.choice(["f", "m"], people)})
    first = first.assign(w=rng.uniform(1, 3, people), luck=rng.random(people), week=1)
    luck = np.where(rng.random(people) < 0.7, first["luck"], rng.random(people))
    rows = pd.concat([first, first.assign(week=2, luck=luck)], ignore_index=True)
    return rows.assign(y=rows["luck"] < expit(-1 + (rows["sex"] == "m") + change * (rows.week - 1)))


def with_effects(fit, **values):
    """The fit whose every draw has these effects, and zeros for the others."""
    draws = fit.posterior.draws
    effects = {
        name: np.broadcast_to(np.float32(values.get(name, 0)), one.shape)
        for name, one in draws.effects.items()
    }
    return replace(fit, posterior=replace(fit.posterior, draws=draws._replace(effects=effects)))


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"frequencies": "n"},
        {"strata": "stratum", "frequencies": "n"},
        {"strata": "stratum", "cluster": "psu", "frequencies": "n"},
        {"strata": "stratum", "cluster": "psu", "single_cluster": "certainty"},
    ],
)
def test_the_direct_estimates_are_those_of_direct(design):
    data = pd.DataFrame({"sex": ROW % 2, "psu": ROW // 20, "stratum": ROW // 100, "n": 1 + ROW % 3})
    data = data.assign(w=ROW * 7 % 11, y=3 + data["psu"] * 5 % 7 > (ROW * ROW + ROW // 3) % 17)
    found = invented_fit("y ~ sex", data, weights="w", **design).compare(by="sex")
    expected = jaxrr.direct(data, "y", weights="w", by="sex", **design).query("category")
    assert_allclose(found[["direct", "direct_sd"]], expected[["estimate", "sd"]], rtol=1e-6)


def test_replicate_weights_give_the_standard_errors():
    design = replicated.DESIGN | {"replicate_method": "jackknife"}
    data = replicated.SURVEY.assign(y=replicated.ANSWER)
    found = invented_fit("y ~ 1", data, **design).compare()
    # The one is linearised, and the other is not.
    assert found["direct_sd"].item() == pytest.approx(jaxrr.direct(data, "y", **design).sd[1], 0.01)


def test_a_panels_change_has_the_paired_standard_error():
    data = pd.concat([panel(0), panel(1).assign(week=lambda rows: rows["week"] + 2)])
    found = invented_fit("y ~ 1", data, time="week", unit="id", previous=False).compare(by="week")
    found, pairs = found.query("by == 'change'"), [(1, 2), (2, 3), (3, 4), (1, 4)]
    answers = data.pivot(index="id", columns="week", values="y").astype(int)
    changes = pd.DataFrame({f"{a} to {b}": answers[b] - answers[a] for a, b in pairs})
    assert list(found["domain"]) == list(changes)
    assert_allclose(found[["direct", "direct_sd"]], changes.agg(["mean", "sem"]).T)


def test_the_true_model_is_seldom_flagged():
    """The truth owes nothing to the sample, so it is further from it than a fit would be."""
    flagged, samples = 0, 40
    for seed in range(samples):
        settings = {"weights": "w", "time": "week", "unit": "id", "previous": False}
        fit = invented_fit("y ~ sex", panel(seed, 300), **settings)
        waves = np.reshape([0, 0.5], (2, 1, 1))
        fit = with_effects(fit, Intercept=-1, coefficients=1, wave_effects=waves)
        flagged += fit.compare()["flagged"].any()
    assert flagged <= 0.05 * samples + 2.5 * np.sqrt(0.05 * 0.95 * samples)


def test_a_prior_that_erases_a_change_is_found():
    data, census = panel(1), pd.DataFrame({"sex": ["f", "m"], "count": 1e6})
    settings = {"weights": "w", "time": "week", "chains": 2, "draws": 200, "cluster": "id"}
    right, wrong = (
        jaxrr.fit("y ~ sex", data, priors={"wave_effects_sd": f"half_normal({scale})"}, **settings)
        for scale in (1, 0.001)
    )
    for population in (None, census):
        assert str(right.compare(population)).startswith("The model agrees")
        found = wrong.compare(population)
        assert set(found.query("flagged")["by"]) == {"week", "change"}
        assert "change 1 to 2 (True): model 0.0" in str(found)
        assert "<li>change 1 to 2" in found._repr_html_()
    assert type(found.head()) is pd.DataFrame


def test_cells_of_a_part_are_compared_with_that_part():
    data, fit = survey(), stored_fit()
    women = cells().query("sex == 'f'")
    found = fit.compare(women, data, by="date", least_size=5).query("by == 'date'")
    part = data[(data["sex"] == "f") & data["âge/bin"].isin(["a", "e"]) & (data["income"] > 0)]
    expected = jaxrr.direct(part, "y", weights="weight", by="date", order=["low", "mid", "high"])
    assert_allclose(found["direct"], expected["estimate"])
    modelled = fit.poststratify(women, by="date")
    assert_allclose(found["estimate"], modelled["estimate"], atol=1e-6)


def test_numeric_answers_are_compared_as_means():
    data = pd.DataFrame({"group": np.array(["a", "b"])[ROW % 2]})
    data["y"] = np.random.default_rng(0).poisson(np.exp(1 + ROW % 2))
    fit = invented_fit("y ~ group", data, family=Poisson())
    assert not with_effects(fit, Intercept=1, coefficients=1).compare()["flagged"].any()
    found = with_effects(fit, Intercept=1).compare(by="group")
    assert list(found["flagged"]) == [False, True] and "category" not in found
    assert_allclose(found["direct_sd"], data.groupby("group")["y"].sem(), rtol=0.01)


def test_randomized_answers_are_compared_as_given():
    data = pd.DataFrame({"y": (ROW % 10 < 4).astype(int)})
    fit = invented_fit("y ~ 1", data, design=jaxrr.designs.Warner(0.7))
    found = with_effects(fit, Intercept=np.log(1 / 3)).compare()
    assert_allclose(found[["estimate", "direct"]], 0.4, atol=1e-6)
    assert "agrees with the randomized answers as given" in str(found)
    with pytest.raises(jaxrr.InputError, match="Leave out `cells`"):
        fit.compare(pd.DataFrame({"count": [100]}))


def test_a_small_survey_has_nothing_precise():
    found = invented_fit("y ~ sex", panel(0, 15), time="week").compare()
    assert not len(found) and str(found).startswith("Nothing was compared")
