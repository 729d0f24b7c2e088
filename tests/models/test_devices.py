import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxrr
from jaxrr import InputError, designs
from jaxrr.errors import DesignWarning
from jaxrr.models import fit as fitting
from jaxrr.models.data.survey import read_survey
from jaxrr.models.inference.preparation import prepare
from jaxrr.models.spec.settings import split_settings
from tests.models.small_fits import invented_fit

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.DataWarning")
FORCED = designs.Forced(yes=1 / 6, no=1 / 6)
THREE = designs.Matrix.forced([0.05, 0.1, 0.25], labels=["a", "b", "c"])


def table(rows=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"group": rng.choice(["p", "q"], rows), "x": rng.uniform(1, 5, rows)})
    truth = rng.random(rows) < 0.4 * (frame.group == "p")
    return frame.assign(
        y=(rng.random(rows) < 1 / 6 + 2 / 3 * truth).astype(int),
        three=rng.choice(["a", "b", "c"], rows, p=[0.2, 0.3, 0.5]),
        weight=rng.uniform(1, 3, rows),
        id=np.arange(rows) // 2,
        wave=np.arange(rows) % 2,
    )


def prepared(formula, data, **settings):
    roles, options = split_settings({"formula": formula, **settings})
    survey = read_survey(data, roles)
    ready = prepare(survey, options, 10)
    return survey, ready.structure, ready.engine


def test_nigeria_agrees_with_the_reference_posterior(data_folder):
    reference = json.loads((data_folder / "randomized" / "reference.json").read_text())
    bayes, wide = reference["nigeria_bayes"], "normal(0, 10)"
    data, priors = (
        data_folder / "randomized" / "nigeria.csv",
        {"Intercept": wide, "coefficients": wide},
    )
    fit = jaxrr.fit(bayes["formula"], data, design=FORCED, priors=priors, draws=1000)
    found, theirs = (
        fit.summary(),
        pd.DataFrame({k: bayes["expert_tuned"][k] for k in ("mean", "sd", "ess")}),
    )
    error = np.sqrt(1 / found["ess"].to_numpy() + 1 / theirs["ess"])
    assert (abs(found["mean"].to_numpy() - theirs["mean"]) / theirs["sd"] < 4 * error).all()
    assert (abs(found["sd"].to_numpy() / theirs["sd"] - 1) < 4 * error).all()
    assert "0 divergences" in str(fit) and not fit.draws.sample_stats.diverging.any()


def test_minarets_has_the_likelihood_and_the_peak_of_the_reference(data_folder, tmp_path):
    reference = json.loads((data_folder / "randomized" / "reference.json").read_text())
    theirs = reference["minarets_RRlog_sld_only"]
    data = pd.read_csv(data_folder / "randomized" / "minarets.csv").query("condition > 0")
    design = designs.LieDetector(theirs["p"], arm="condition")
    fit = jaxrr.fit(theirs["formula"], data, design=design)
    assert fit.warning is None
    assert (abs(fit.summary()["mean"] - theirs["est"]) < theirs["se"]).all()
    fit.save(tmp_path / "fit.nc")
    pointwise = jaxrr.load(tmp_path / "fit.nc").predictive(data).log_likelihood["rrt"]
    assert pointwise.sum("row").max() == pytest.approx(theirs["loglik"], abs=0.3)


def test_a_trait_that_a_group_lacks_is_estimated_near_zero():
    data = table()
    fit = jaxrr.fit("y ~ group", data, design=FORCED, weights="weight")
    lacking, having = (fit.predict(pd.DataFrame({"group": [one]})).iloc[1] for one in "qp")
    assert 0 < lacking.lower < lacking.estimate < 0.02 and lacking.upper < 0.05
    assert abs(having.estimate - 0.4) < 3 * having.sd
    said = fit.check("group")
    assert said.observed.between(said.lower, said.upper).all()


def chances(fit, x, group):
    draws = fit.posterior.variables
    first, second = draws["coefficients"].draws.reshape(-1, 2).T
    logits = draws["Intercept"].draws.ravel() + np.outer(np.log(x), first) + np.outer(group, second)
    return special.expit(logits), first


@pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
def test_marginal_effects_are_weighted_slopes_and_differences():
    data = table(200)
    fit = invented_fit("y ~ log(x) + group", data, weights="weight")
    found = fit.marginal_effects().query("category == 1")
    assert found.contrast.tolist() == ["per unit", "q - p"]
    own, slope = chances(fit, data.x, data.group == "q")
    slopes = own * (1 - own) * slope / data.x.to_numpy()[:, None]
    gaps = chances(fit, data.x, np.ones(200))[0] - chances(fit, data.x, np.zeros(200))[0]
    draws = np.average([slopes, gaps], axis=1, weights=data.weight)
    np.testing.assert_allclose(found.estimate, draws.mean(axis=1), atol=2e-4)
    np.testing.assert_allclose(found.sd, draws.std(axis=1, ddof=1), rtol=0.01)
    with pytest.raises(InputError, match="formula's covariates: 'x', 'group'"):
        fit.marginal_effects("weight")
    with pytest.raises(InputError, match="no `design`"):
        fit.trait_probabilities()


@pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
def test_the_slope_through_a_logarithm_holds_near_zero():
    data = table(200).assign(x=np.random.default_rng(1).lognormal(0, 1.5, 200))
    fit = invented_fit("y ~ log(x) + group", data)
    own, slope = chances(fit, data.x, data.group == "q")
    draws = (own * (1 - own) * slope / data.x.to_numpy()[:, None]).mean(axis=0)
    found = fit.marginal_effects("x").iloc[1]
    assert [found.estimate, found.sd] == pytest.approx([draws.mean(), draws.std(ddof=1)], rel=2e-3)


@pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
@pytest.mark.parametrize("role", ["time", "area"])
def test_the_effect_of_the_time_or_the_area_is_a_difference_between_those_of_the_survey(role):
    data = table(200).assign(at=np.arange(200) % 3)
    fit = invented_fit("y ~ at", data, **{role: "at"})
    found = fit.marginal_effects().query("category == 1")
    cells = pd.DataFrame({"at": range(3), "count": 1})
    gaps = fit.domains(cells, by="at", finite=False).difference("at", 0).summary()
    assert found.contrast.tolist() == ["1 - 0", "2 - 0"]
    figures = ["estimate", "sd"]
    np.testing.assert_allclose(found[figures], gaps.query("category == 1")[figures], atol=1e-5)


@pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
def test_trait_probabilities_follow_bayes_rule_with_each_rows_own_device():
    data = table(200).assign(p=np.tile([0.7, 0.9], 100))
    data.loc[3, "p"] = np.nan
    fit = invented_fit("y ~ log(x) + group", data, design=designs.ByRow(designs.Warner, p="p"))
    found, data = fit.trait_probabilities().query("category == 1"), data.dropna()
    own = chances(fit, data.x, data.group == "q")[0]
    given_trait = np.where(data.y, data.p, 1 - data.p)[:, None]
    expected = own * given_trait / (own * given_trait + (1 - own) * (1 - given_trait))
    assert found.row.tolist() == data.index.tolist()
    np.testing.assert_allclose(found.estimate, expected.mean(axis=1), atol=1e-5)


class Sampling(Exception):
    pass


@pytest.fixture
def until_sampling(monkeypatch, recwarn):
    """Gives the doubts about the design that a fit has raised by the time it would sample."""

    def stop(*arguments):
        raise Sampling

    def doubts(data, design, **settings):
        recwarn.clear()
        with pytest.raises(Sampling):
            jaxrr.fit("y ~ 1", data, design=design, **settings)
        return " ".join(str(one.message) for one in recwarn if one.category is DesignWarning)

    monkeypatch.setattr(fitting, "sample", stop)
    return doubts


def test_answers_that_the_design_rules_out_are_doubted_before_sampling(until_sampling):
    data, design = pd.DataFrame({"y": np.arange(1000) % 10 < 4}), designs.Forced(yes=0.5, no=0.1)
    assert "40.0% said yes, and it can give only 50.0% to 90.0%" in until_sampling(data, design)
    assert not until_sampling(data, design, coding={1: "no", 0: "yes"})
    counted = pd.DataFrame({"y": [400], "n": [1000]})
    assert "40.0%" in until_sampling(counted, design, family="binomial", trials="n")
    few_count = data.assign(weight=np.where(data.index < 20, 1e6, 1))
    assert not until_sampling(few_count, design, weights="weight")
    assert not until_sampling(data.assign(weight=1 + 2 * data.y), design, weights="weight")


@pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
def test_the_chains_move_freely_where_the_answers_push_the_trait_against_zero():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.random(2000) < 0.04, "area": rng.integers(20, size=2000)})
    with pytest.warns(DesignWarning):
        posterior = jaxrr.fit("y ~ 1", data, design=FORCED, area="area", draws=250).posterior
    assert posterior.mixing.ess > 100 and posterior.statistics["n_steps"].mean() < 40


def test_arms_may_differ_in_prevalence_unless_the_design_needs_them_alike(until_sampling):
    data = pd.DataFrame({"arm": [1, 2], "y": [250, 700], "n": 1000})
    counted = {"family": "binomial", "trials": "n"}
    by_arm = designs.ByArm("arm", {1: designs.Warner(0.8), 2: designs.Warner(0.75)})
    assert not until_sampling(data, by_arm, **counted)
    assert "one of its arms" in until_sampling(data.assign(y=[250, 900]), by_arm, **counted)
    assert not until_sampling(data, designs.LieDetector((0.8, 0.2), arm="arm"), **counted)
    assert until_sampling(data, designs.LieDetector((0.2, 0.8), arm="arm"), **counted)


@pytest.mark.parametrize("columns", [{"arm": 1}, {"arm": [1, 2] * 25, "weight": [1, 0] * 25}])
def test_a_two_group_design_needs_answers_from_both(columns):
    design, data = designs.LieDetector((0.2, 0.8), arm="arm"), table(50).assign(**columns)
    with pytest.raises(InputError, match="only 1 of its 2 groups"):
        jaxrr.fit("y ~ 1", data, design=design, weights="weight")
    with pytest.raises(InputError, match="only 1 of its 2 groups"):
        jaxrr.prevalence(data, "y", design=design, weights="weight")


def test_copies_within_a_cluster_add_nothing_to_the_second_unknown():
    rng, rows = np.random.default_rng(0), 3000
    arm, x = 1 + np.arange(rows) % 2, rng.integers(2, size=rows)
    trait = rng.random(rows) < 0.35 + 0.2 * x
    yes = rng.random(rows) < np.where(trait, 0.6, np.where(arm == 1, 0.9, 0.1))
    once = pd.DataFrame({"arm": arm, "x": x, "y": yes, "id": range(rows)})
    settings = {"design": designs.LieDetector((0.1, 0.9), arm="arm"), "draws": 1000}
    plain = jaxrr.fit("y ~ x", once, **settings).summary()
    copied = jaxrr.fit("y ~ x", pd.concat([once] * 4), cluster="id", **settings).summary()
    assert "t" in plain.index
    np.testing.assert_allclose(copied["sd"], plain["sd"], rtol=0.1)


def test_a_previous_randomized_answer_is_no_covariate():
    panel = {"unit": "id", "time": "wave"}
    assert prepared("y ~ group", table(), **panel)[1].has_previous
    survey, structure, _ = prepared("y ~ group", table(), design=FORCED, **panel)
    assert not structure.has_previous and survey.records.units is not None


def test_the_device_follows_the_order_of_the_stick():
    structure = prepared("three ~ 1", table(), family="nominal", design=THREE)[1]
    assert structure.order == (2, 1, 0)
    np.testing.assert_array_equal(
        structure.model.family.base, THREE.randomization.base[:, ::-1, ::-1]
    )


def test_answers_may_be_spelled_or_coded():
    data = table(50)
    for values, coding in (("No", " YES"), None), ((2, 1), {1: "yes", 2: "no", 9: None}):
        spelled = data.assign(y=np.take(values, data.y))
        survey = prepared("y ~ x", spelled, design="Warner(0.7)", coding=coding)[0]
        np.testing.assert_array_equal(survey.records.answers, data.y)


@pytest.mark.parametrize(
    ("formula", "settings", "engine"),
    [
        ("y ~ x", {}, "gibbs"),
        ("rare ~ x", {}, "nuts"),
        ("rare ~ x", {"preset": "published"}, "gibbs"),
        ("y ~ x", {"design": FORCED}, "nuts"),
        ("three ~ x", {"family": "cumulative", "order": list("abc")}, "nuts"),
    ],
)
def test_auto_takes_gibbs_unless_it_cannot_apply_or_would_crawl(formula, settings, engine):
    data = table().assign(rare=np.arange(3000) < 6)
    assert prepared(formula, data, **settings)[2].name == engine


@pytest.mark.parametrize(
    ("preset", "longitudinal", "shape"),
    [(None, True, (1, 2, 4)), ("published", True, (1, 2, 4)), ("published", False, (2, 2, 1))],
)
def test_only_the_cutpoints_of_a_cumulative_model_differ_by_step(preset, longitudinal, shape):
    settings = {"unit": "id", "time": "wave", "area": "group", "order": list("abc")}
    settings |= {"family": "cumulative", "preset": preset, "longitudinal": longitudinal}
    model = prepared("three ~ x", table(), **settings)[1].model
    assert [model.shape(term) for term in model.terms if term.by_step] == [shape]


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        (
            "y ~ x",
            {"design": FORCED, "method": "gibbs", "weights": "weight"},
            "cannot fit randomized answers",
        ),
        ("y ~ x", {"family": "cumulative", "method": "variational"}, "the cumulative family"),
        ("three ~ x", {"design": THREE}, "3 categories. Give family="),
        ("three ~ x", {"design": FORCED}, "the design knows only"),
        ("y ~ x", {"design": FORCED, "order": [1, 0]}, "fixes the categories"),
        ("y ~ x", {"design": 0.8}, "must be like"),
        ("y ~ x", {"coding": {1: "yes"}}, "answers to a `design`"),
        ("y ~ x", {"design": designs.LieDetector((0.2, 0.8))}, "name the column"),
    ],
)
def test_bad_settings_are_refused(formula, settings, message):
    with pytest.raises(InputError, match=message):
        jaxrr.fit(formula, table(50), **settings)


@pytest.mark.parametrize(
    ("formula", "settings", "engine"),
    [
        ("y ~ x + (1 | id)", {}, "gibbs"),
        ("y ~ x + (1 | id)", {"weights": "weight"}, "nuts"),
        ("y ~ x", {}, "nuts"),
        ("y ~ x", {"method": "gibbs"}, "gibbs"),
    ],
)
def test_true_answers_are_drawn_only_without_weights(formula, settings, engine):
    assert prepared(formula, table(), design=FORCED, **settings)[2].name == engine


def test_gibbs_and_nuts_agree_about_randomized_answers():
    fits = [jaxrr.fit("y ~ x", table(), design=FORCED, method=one) for one in ("gibbs", "nuts")]
    gibbs, nuts = (fit.summary() for fit in fits)
    error = np.hypot(*(one["sd"] / one["ess"] ** 0.5 for one in (gibbs, nuts)))
    assert np.all(np.abs(gibbs["mean"] - nuts["mean"]) < 4 * error)
    np.testing.assert_allclose(gibbs["sd"], nuts["sd"], rtol=4 / 400**0.5)
