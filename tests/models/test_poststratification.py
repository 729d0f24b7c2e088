"""Predictions from draws that are set by hand, against sums over the labelled draws."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxrr
from jaxrr.core.model import Position
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.survey import read_survey
from jaxrr.models.estimates import prediction
from jaxrr.models.fit import Fit
from jaxrr.models.inference.posterior import Posterior
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.structure import build_structure

DRAWS, SD, PHI = 2000, 0.3, 0.6
ANSWERS = ["low", "mid", "high"]
AREAS = [f"{number:02}" for number in range(1, 13)]
CELLS = pd.MultiIndex.from_product(
    [range(1, 13), ["f", "m"], [20.0, 60.0]], names=["area", "sex", "age"]
).to_frame(index=False)
CELLS["count"] = np.random.default_rng(0).integers(10**8, 10**9, len(CELLS))


def survey_table():
    rng, rows = np.random.default_rng(1), 1200
    return pd.DataFrame(
        {
            "id": np.arange(rows) // 2,
            "week": np.array([1, 2, 3, 5, 2, 3])[np.arange(rows) % 6],
            "area": rng.choice(AREAS, rows),
            "sex": rng.choice(["f", "m"], rows),
            "age": rng.uniform(18, 90, rows),
            "y": rng.choice(ANSWERS, rows, p=[0.2, 0.3, 0.5]),
        }
    )


def made_up_fit(family, silent=(), formula="y ~ sex + age", order=ANSWERS, priors=None, **columns):
    """Effects are independent N(0, SD²) draws, but for the terms that are `silent`."""
    roles = Roles(formula, family, area="area", time="week", unit="id", order=order)
    survey, rng = read_survey(survey_table().assign(**columns), roles), np.random.default_rng(2)

    def posterior(previous):
        structure = build_structure(survey, Options(previous=previous, priors=priors))
        start = structure.model.initial_position()
        effects = {
            name: (rng.normal(0, SD, (4, DRAWS // 4, *one.shape)) * (name not in silent)).astype(
                "f"
            )
            for name, one in start.effects.items()
        }
        hypers = jax.tree.map_with_path(
            lambda path, one: np.full(
                (4, DRAWS // 4, *one.shape), SD if path[1].key == "sd" else PHI
            ),
            start.hypers,
        )
        made = Posterior(structure, Position(effects, hypers), {}, "gibbs", DRAWS, 1)
        vars(made)["usual_summary"] = pd.DataFrame({"ess": [DRAWS], "r_hat": 1.0})
        return made

    return Fit(posterior(True), posterior(False), SampleSizes.of(survey), {"missing": []}, 1200, {})


@pytest.fixture(scope="module")
def fit():
    return made_up_fit("ordinal")


def by_hand(fit, row):
    """[category, draw] for one cell, from the draws as a user sees them."""
    draws = fit.draws["posterior"].to_dataset().stack(sample=["chain", "draw"])
    draws = draws.sel(area=f"{row.area:02}", wave=row.week, previous_answer=row.previous)
    profile = fit.posterior.structure.model.factors["area"].values[row.area - 1]
    x = np.array([row.sex == "m", row.age])
    total = x @ draws["coefficients"].values + profile @ draws["profile_effects"].values
    total = total + sum(draws[k].values for k in ("wave_effects", "area_effects", "area_by_wave"))
    if fit.encoding.family.name == "nominal":
        first, second = expit(draws["Intercept"].values + total)  # high, then mid against low
        return np.array([(1 - first) * (1 - second), (1 - first) * second, first])
    total = total + x @ draws["coefficients_by_step"].values + draws["wave_by_step"].values
    total += draws["area_by_step"].values + profile @ draws["patterns_by_step"].values
    total += draws["area_by_wave_by_step"].values
    first, second = expit(draws["cutpoints"].values - total)
    return np.array([first, (1 - first) * second, (1 - first) * (1 - second)])


@pytest.mark.parametrize("family", ["ordinal", "nominal"])
def test_shares_are_count_weighted_means_of_the_papers_probabilities(family):
    fit = made_up_fit(family)
    cells = CELLS.head(8).assign(week=[2, 5] * 4, previous=["low", None, "high", "mid"] * 2)
    chances = np.array([by_hand(fit, row) for row in cells.fillna("none").itertuples()])
    found = fit.domains(cells, by="area", finite=False)
    for at, members in enumerate([slice(4), slice(4, 8)]):
        expected = np.average(chances[members], axis=0, weights=cells["count"][members])
        np.testing.assert_allclose(found.values[at], expected, atol=2e-5)
    table = fit.poststratify(cells, by="area", finite=False)
    assert list(table) == ["area", "category", "estimate", "sd", "lower", "upper", "sample_size"]
    assert table["category"].tolist() == ANSWERS * 2
    quantiles = np.quantile(found.values, [0.025, 0.975], axis=2, method="weibull").reshape(2, -1)
    np.testing.assert_allclose(table[["lower", "upper"]].T, quantiles, atol=1e-6)
    np.testing.assert_allclose(fit.predict(cells)["estimate"], chances.mean(2).ravel(), atol=1e-5)


def test_cutting_the_work_into_parts_changes_nothing(fit, monkeypatch):
    whole = fit.poststratify(CELLS, by=["area", "week"], finite=False)
    monkeypatch.setattr(prediction, "CELLS_AT_ONCE", 64)
    parts = fit.poststratify(CELLS[::-1], by=["area", "week"], finite=False)
    pd.testing.assert_frame_equal(parts, whole, atol=1e-6)


def test_sample_sizes_count_answers_and_skipped_waves_have_none(fit):
    table = fit.poststratify(CELLS, by=["sex", "week"]).query("category == 'low'")
    expected = survey_table().groupby(["sex", "week"]).size().to_dict() | {("f", 4): 0, ("m", 4): 0}
    assert table.set_index(["sex", "week"])["sample_size"].to_dict() == expected
    assert fit.poststratify(CELLS, by="age")["sample_size"].isna().all()


def first_logits(fit, cells, **options):
    shares = fit.domains(cells, by=["area", "week"], finite=False, **options).values[:, 0]
    return np.log(shares / (1 - shares))


def test_unseen_waves_follow_the_priors_bridges():
    loud = {term.name for term in made_up_fit("ordinal").posterior.structure.model.terms}
    priors = {"area_by_wave": "normal", "area_by_wave_phi": "uniform(0, 0.9)"}
    fit = made_up_fit("ordinal", silent=loud, priors=priors)
    variances = first_logits(fit, CELLS.head(1), waves=[-1, 3, 4, 7]).var(axis=1)
    walks = 2 * SD**2 * np.array([2, 0, 1 / 2, 2])
    drift = SD**2 * np.array([1 - PHI**4, 0, (1 - PHI**2) / (1 + PHI**2), 1 - PHI**4])
    by_step = SD**2 * np.array([1, 0, 1, 1])
    assert variances == pytest.approx(walks + drift + by_step, rel=4 * (2 / DRAWS) ** 0.5, abs=1e-9)


def test_an_area_with_no_sample_varies_as_the_sampled_ones_do(fit):
    loud = {term.name for term in fit.posterior.structure.model.terms if term.factor != "area"}
    fit = made_up_fit("ordinal", silent=loud)
    cells = pd.DataFrame({"area": range(1, 14), "sex": "f", "age": 40, "week": 2, "count": 1e9})
    variances = first_logits(fit, cells).var(axis=1)
    assert variances[-1] == pytest.approx(variances[:-1].mean(), rel=4 * (2 / DRAWS) ** 0.5)
    assert fit.poststratify(cells, by="area")["sample_size"].iloc[-1] == 0


def test_a_small_population_adds_its_binomial_noise_and_shares_do_not(fit):
    cells = CELLS.head(1).assign(week=2, count=400)
    noisy, quiet = (fit.domains(cells, finite=finite).values[0] for finite in (None, False))
    expected = (quiet * (1 - quiet)).mean(axis=1) / 400
    assert (noisy - quiet).var(axis=1) == pytest.approx(expected, rel=0.15)
    np.testing.assert_allclose(noisy.sum(axis=0), 1, atol=1e-6)
    assert (fit.domains(cells.assign(count=0.4)).values[0] == quiet).all()


def test_differences_changes_totals_and_joined_categories(fit):
    domains = fit.domains(CELLS, by=["sex", "week"])
    values = domains.values.reshape(2, 5, 3, -1)
    np.testing.assert_allclose(domains.difference("sex", "f").values, values[1] - values[0])
    change = domains.change()
    np.testing.assert_allclose(change.values.reshape(2, 4, 3, -1), np.diff(values, axis=1))
    assert change.keys["week"].tolist() == [2, 3, 4, 5] * 2
    table = fit.poststratify(
        CELLS, categories={"all": ANSWERS, "top": "high"}, totals=True, cv=True
    )
    assert table["estimate"][0] == pytest.approx(CELLS["count"].sum(), rel=1e-5)
    assert table["cv"].tolist() == pytest.approx(
        [0, table["sd"][1] / table["estimate"][1]], abs=1e-5
    )


def test_waves_in_text_change_in_the_order_of_time():
    months = {1: "Jan 2020", 2: "Feb 2020", 3: "Mar 2020", 5: "May 2020"}
    fit = made_up_fit("ordinal", week=lambda rows: rows["week"].map(months))
    cells = CELLS.merge(pd.Series(months, name="week"), how="cross")
    found, own = (fit.domains(one, by="week", finite=False).change() for one in (cells, CELLS))
    assert found.keys["week"].tolist() == ["Feb 2020", "Mar 2020", "May 2020"]
    np.testing.assert_allclose(found.values, own.values, atol=1e-6)


def test_a_wave_may_be_given_alone_or_twice(fit):
    once, twice = (fit.domains(CELLS, by="week", waves=waves) for waves in (2, [2, 2]))
    assert once.counts.tolist() == twice.counts.tolist() == [CELLS["count"].sum()]


def test_skipped_waves_are_left_out_where_the_time_is_a_covariate():
    fit = made_up_fit("ordinal", formula="y ~ C(week)")
    assert fit.domains(CELLS, by="week").keys["week"].tolist() == [1, 2, 3, 5]


def test_one_wave_says_nothing_of_another():
    fit = made_up_fit("ordinal", week=1, id=np.arange(1200))
    with pytest.raises(jaxrr.InputError, match="only week is 1"):
        fit.poststratify(CELLS, waves=[2])


def test_no_previous_answer_is_not_the_answer_none():
    order = ["None", "mid", "high"]
    fit = made_up_fit("ordinal", order=order, y=lambda rows: rows["y"].replace("low", "None"))
    cells = CELLS.assign(previous=["None", None] * (len(CELLS) // 2))
    assert set(fit.domains(cells, by="previous").keys["previous"]) == {"None", "(none)"}


def test_raking_makes_every_draw_add_up_and_keeps_odds_ratios(fit):
    figures = pd.DataFrame(
        {"week": range(1, 6), "category": "low", "estimate": np.arange(1, 6) / 10}
    )
    plain, raked = (fit.domains(CELLS, by=["area", "week"], rake=rake) for rake in (None, figures))
    counts, shares = raked.counts.reshape(12, 5, 1), raked.values[:, 0].reshape(12, 5, -1)
    national = (counts * shares).sum(axis=0) / counts.sum(axis=0)
    np.testing.assert_allclose(
        national, figures[["estimate"]] * np.ones((1, 1)) @ np.ones((1, DRAWS)), atol=1e-6
    )
    shift = np.log(
        raked.values[:, 0] / raked.values[:, 1] * plain.values[:, 1] / plain.values[:, 0]
    )
    assert shift.reshape(12, 5, -1).std(axis=0).max() < 1e-5


@pytest.mark.parametrize(
    ("changes", "options", "named"),
    [
        ({"sex": "x"}, {}, "'x'"),
        ({"area": "Alabama"}, {}, "area 'Alabama' in the cells is not in the survey"),
        ({"count": -1}, {}, "count -1"),
        ({"age": np.nan}, {}, "'age' is missing"),
        ({"area": ["", *CELLS["area"][1:]]}, {}, "'area' is missing"),
        ({}, {"waves": []}, "`waves` is empty"),
        ({"previous": "huge"}, {}, "'huge'"),
        ({}, {"count": "people"}, "no column 'people'"),
        ({}, {"by": "region"}, "no column 'region'"),
        ({}, {"rake": {"low": 0.7, "mid": 0.6}}, "sum to 1.300"),
        ({}, {"categories": {"some": ["hgih"]}}, "'hgih'"),
    ],
)
def test_bad_cells_are_named(fit, changes, options, named):
    with pytest.raises(jaxrr.InputError, match=named):
        fit.poststratify(CELLS.assign(**changes), **options)
