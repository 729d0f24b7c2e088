"""A cumulative fit reports proportional odds, and takes its estimates from the ordinal model."""

import importlib

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jaxrr
from jaxrr import kernels
from jaxrr.models.inference.sampling import sample
from jaxrr.study import resuming
from tests.models.small_fits import ORDER, cells, invented_posterior, survey

FITTING = importlib.import_module("jaxrr.models.fit")
PANEL = {"area": "area", "time": "date", "unit": "id", "order": ORDER}
pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")


@pytest.fixture
def invented(monkeypatch):
    monkeypatch.setattr(FITTING, "sample", lambda one, *_: invented_posterior(one.structure))


def test_shares_hold_where_odds_are_not_proportional(monkeypatch):
    def only_ordinal(one, *rest):
        ordered = one.structure.likelihood.ordered
        return invented_posterior(one.structure) if ordered else sample(one, *rest)

    monkeypatch.setattr(FITTING, "sample", only_ordinal)
    counts = np.array([400, 200, 400, 100, 800, 100])
    data = pd.DataFrame({"camp": np.repeat(["split", "calm"], 3), "y": [0, 1, 2] * 2, "n": counts})
    fit = jaxrr.fit("y ~ camp", data, "cumulative", frequencies="n", chains=1, draws=200)
    shares = fit.predict(pd.DataFrame({"camp": ["split", "calm"]}))["estimate"]
    np.testing.assert_allclose(shares, counts / 1000, atol=0.02)


@pytest.mark.parametrize("previous", [True, False])
def test_estimates_are_the_ordinal_models_and_parameters_are_not(previous, invented, tmp_path):
    settings = PANEL | {"previous": previous, "priors": {"sex": "normal(0, 1)"}}
    fit, ordinal = (
        jaxrr.fit("y ~ sex", survey(), x, **settings) for x in ("cumulative", "ordinal")
    )
    fit.save(tmp_path / "fit.nc")
    for one in (fit, jaxrr.load(tmp_path / "fit.nc")):
        assert one.posterior.structure.likelihood.ordered
        assert "a second, ordinal model" in " ".join(repr(one).split())
        for table in (cells(), cells().assign(previous="mid")):
            assert_frame_equal(one.poststratify(table), ordinal.poststratify(table))
    assert_frame_equal(fit.marginal_effects(), ordinal.marginal_effects())
    assert_frame_equal(fit.compare(by="sex"), ordinal.compare(by="sex"))


def test_the_cutpoints_prior_stays_with_the_cumulative_model(invented):
    priors = {"cutpoints": "normal(0, 0.5)", "sex": "normal(0, 0.1)"}
    fit = jaxrr.fit("y ~ sex", survey(), "cumulative", order=ORDER, priors=priors)
    sds = [
        [float(np.max(term.prior.sd)) for term in one.structure.model.terms]
        for one in (fit.posterior, fit.stand_in)
    ]
    assert sds == [[0.5, 0.1], [3.0, 0.1]]


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "cumulative", "preset": "published"},
        {"family": kernels.Cumulative()},
    ],
)
def test_proportional_odds_can_give_the_estimates_too(settings, invented):
    fit = jaxrr.fit("y ~ sex", survey(), order=ORDER, **settings)
    assert fit.estimating(previous=False) is fit.posterior


def test_a_study_scores_the_model_that_gives_the_estimates(monkeypatch):
    def stop(setup, *_):
        raise TimeoutError(type(setup.estimators["default"].structure.likelihood).__name__)

    monkeypatch.setattr(resuming, "run_replicates", stop)
    settings = {"family": "cumulative", "order": ORDER, "area": "area", "fraction": 0.5}
    with pytest.raises(TimeoutError, match="Sequential"):
        jaxrr.simulate("y ~ sex", survey(), estimators="default", **settings)
