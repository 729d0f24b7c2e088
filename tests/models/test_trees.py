"""ArviZ's trees, predictive checks and printing."""

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray
from scipy import special, stats

from jaxrr import InputError
from jaxrr.errors import MixingWarning
from jaxrr.models.output import arviz as trees
from tests.models.small_fits import AREAS, ORDER, invented_fit, stored_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")


def for_arviz(tree):
    return arviz.from_datatree(tree) if arviz.__version__ < "1" else tree


@pytest.fixture(scope="module")
def nominal():
    return invented_fit("y ~ sex + income", survey(), family="nominal", weights="weight")


def test_draws_work_in_arviz_and_on_disk(tmp_path):
    fit = stored_fit()
    assert fit.draws.posterior.wave.values.tolist() == ["2020-01-06", "2020-01-13", "2020-01-27"]
    assert set(fit.draws.posterior.area.values) == {*AREAS, "unsampled"}
    assert fit.draws.attrs["warning"] == fit.draws.posterior.attrs["warning"] == fit.warning
    theirs = arviz.summary(for_arviz(fit.draws), kind="stats", round_to="none")
    ours = fit.summary()["mean"]
    np.testing.assert_allclose(np.sort(theirs["mean"]), np.sort(ours), atol=1e-5)
    named_alike = theirs.index.intersection(ours.index)
    np.testing.assert_allclose(theirs["mean"][named_alike], ours[named_alike], atol=1e-5)
    assert "area_by_wave[2020-01-13, Côte/Est]" in named_alike
    assert "wave_by_step[2020-01-13, low|mid]" in named_alike
    fit.draws.to_netcdf(tmp_path / "draws.nc")
    with xarray.open_datatree(tmp_path / "draws.nc") as tree:
        assert tree.equals(fit.draws)


def test_a_loaded_fit_takes_the_survey_again():
    fit, data = stored_fit(), survey()
    with pytest.raises(InputError, match="Give the survey again"):
        fit.predictive()
    tree = fit.predictive(data)
    kept = data.drop([5, 200])
    assert tree.observed_data.row.values.tolist() == kept.index.tolist()
    assert np.array(ORDER)[tree.observed_data.y].tolist() == kept.y.tolist()
    loo = arviz.loo(for_arviz(tree))
    assert 0 < (loo.p_loo if arviz.__version__ < "1" else loo.p) < 60
    if arviz.__version__ < "1":
        assert arviz.plot_ppc(for_arviz(tree), num_pp_samples=5).lines
        plt.close("all")

    rows = kept.assign(previous=data.groupby("id").y.shift())
    chances = fit.predict(rows).estimate.to_numpy().reshape(-1, 3)
    own = np.exp(tree.log_likelihood.y / tree.constant_data.weight).mean(["chain", "draw"])
    np.testing.assert_allclose(own, chances[range(len(rows)), tree.observed_data.y], atol=1e-4)


def test_a_binomial_log_likelihood_is_scipys():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=60), "n": rng.integers(1, 400, 60)})
    data["k"] = rng.binomial(data.n, 0.4)
    tree = invented_fit("k ~ x", data, family="binomial", trials="n").predictive(draws=50)
    intercept, slope = tree.posterior.Intercept.values, tree.posterior.coefficients.values
    chance = special.expit(intercept[..., None] + slope * data.x.values)
    expected = stats.binom.logpmf(data.k, data.n, chance)
    np.testing.assert_allclose(tree.log_likelihood.k, expected, rtol=1e-4, atol=1e-3)
    trials = data.n.values
    z = (tree.posterior_predictive.k.values - trials * chance) / np.sqrt(
        trials * chance * (1 - chance)
    )
    assert abs(z.mean()) < 4 / z.size**0.5 and abs(z.std() - 1) < 0.06
    assert tree.sample_stats.diverging.shape == (2, 25)


def test_the_check_agrees_with_replicated_surveys(nominal):
    data, table = survey(), nominal.check("sex")
    assert list(table) == ["sex", "category", "observed", "estimate", "lower", "upper"]
    replicated = nominal.predictive().posterior_predictive.y.values.reshape(200, -1)
    for row in table.itertuples():
        weights = data.weight * (data.sex == row.sex)
        assert row.observed == pytest.approx(np.average(data.y == row.category, weights=weights))
        code = nominal.encoding.categories.find(row.category)
        shares = np.average(replicated == code, axis=1, weights=weights)
        assert abs(row.estimate - shares.mean()) < 4 * 0.04 / 200**0.5
        assert row.upper - row.lower == pytest.approx(3.92 * shares.std(), rel=0.2)


def test_the_checks_interval_has_a_weighted_shares_noise():
    data = survey().assign(weight=lambda frame: frame.weight**3, y=lambda frame: frame.y == "low")
    fit = invented_fit("y ~ 1", data, weights="weight")
    fit.posterior.draws.effects["Intercept"][:] = 0
    sd = 0.5 * np.sqrt((data.weight**2).sum()) / data.weight.sum()
    table = fit.check(level=0.6827)
    assert (table.upper - table.lower).tolist() == pytest.approx([2 * sd] * 2, rel=0.2)


def test_a_check_by_previous_answer_or_by_a_column_outside_the_model(nominal):
    with pytest.warns(MixingWarning):
        table = stored_fit().check("previous", survey())
    assert table.previous.unique().tolist() == ["none", *ORDER] and "warning" in table.attrs
    assert table.observed.between(table.lower, table.upper).all()
    with pytest.raises(InputError, match="To check by 'school'"):
        nominal.check("school")
    data = survey().assign(school=lambda frame: frame.school.where(frame.school < 4))
    assert nominal.check("school", data).school.unique().tolist() == [1, 2, 3]


def test_too_many_points_are_refused(nominal, monkeypatch):
    monkeypatch.setattr(trees, "MOST_POINTS", 3600)
    with pytest.raises(InputError, match="draws=10 or fewer"):
        nominal.predictive()
    assert nominal.predictive(draws=10).log_likelihood.y.shape == (2, 5, 360)


def test_a_fit_prints_its_model_notes_and_warning():
    text = " ".join(repr(stored_fit()).split())
    for part in ("low < mid < high", "4 areas", "358 rows used, 2 dropped", "2 lack income"):
        assert part in text
    assert "sex[m]" in text and "area_effects[" not in text and "Warning: The chains" in text
    assert "Warning: The chains" in stored_fit()._repr_html_()


def test_html_keeps_users_text_as_text():
    data = survey().rename(columns={"area": "<i>a"}).replace({"low": "<script>"})
    html = invented_fit("y ~ `<i>a`", data, family="nominal")._repr_html_()
    assert "&lt;script&gt;" in html and "&lt;b&gt;$x$" in html
    assert "<script>" not in html and "<i>" not in html and "<b>$" not in html
