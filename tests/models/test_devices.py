import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxrr
from jaxrr import InputError, designs
from jaxrr.models.posterior import choose_engine
from jaxrr.models.settings import split_settings
from jaxrr.models.structure import build_structure
from jaxrr.models.survey import read_survey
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
    structure = build_structure(survey, options)
    collapsed = structure.collapse(survey.records, options.weight_scaling)
    return survey, structure, choose_engine(options, structure, collapsed, 10)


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


def test_a_previous_randomized_answer_is_no_covariate():
    panel = {"unit": "id", "time": "wave"}
    assert prepared("y ~ group", table(), **panel)[1].has_previous
    survey, structure, _ = prepared("y ~ group", table(), design=FORCED, **panel)
    assert not structure.has_previous and survey.records.units is not None


def test_the_device_follows_the_order_of_the_stick():
    structure = prepared("three ~ 1", table(), family="nominal", design=THREE)[1]
    assert structure.order == (2, 1, 0)
    np.testing.assert_array_equal(structure.model.device.base, THREE.device.base[:, ::-1, ::-1])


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
        ("y ~ x", {"design": FORCED, "method": "gibbs"}, "cannot fit randomized answers"),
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
