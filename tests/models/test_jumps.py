"""Jumps through `jaxrr.fit`, and in all that is done with a fit's priors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import jaxrr
from jaxrr import kernels
from jaxrr.errors import InputError
from tests.models.own_parts import Floored, Gaussian
from tests.models.small_fits import invented_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")

OWN = kernels.Exchangeable(kernels.HalfNormal(1.0))


def priors_of(formula="y ~ sex", family="nominal", **settings):
    fit = invented_fit(formula, survey(), family=family, area="area", time="date", **settings)
    return {term.name: term.prior for term in fit.posterior.structure.model.terms}


@pytest.mark.parametrize("method", ["gibbs", "nuts", "variational"])
def test_an_area_that_jumps_is_not_flattened(method):
    area, wave = np.indices((24, 4)).reshape(2, -1)
    truth = expit(-0.5 + 1.2 * ((area == 3) & (wave == 2)) - 1.2 * (area == 7))
    data = pd.DataFrame({"area": area, "wave": wave, "n": 150, "y": np.round(150 * truth)})
    settings = {"method": method, "chains": 1, "draws": 250}
    fit = jaxrr.fit("y ~ 1", data, "binomial", trials="n", area="area", time="wave", **settings)
    at = {name: one.draws[0].squeeze() for name, one in fit.posterior.variables.items()}
    # The standard errors are 0.17 and 0.11. Normal priors leave the first jump less than 0.1.
    assert at["area_by_wave"][:, 2, 3].mean() == pytest.approx(1.2, abs=0.17)
    assert at["area_effects"][:, 7].mean() == pytest.approx(-1.2, abs=0.11)
    assert at["area_effects_sd"].mean() < 0.06


def test_hyperpriors_keep_the_jumps_and_other_tails_replace_them():
    text = {"area_effects_sd": "half_normal(1)", "area_by_wave_phi": "uniform(0.1, 0.5)"}
    priors = priors_of(priors=text)
    assert priors["area_effects"] == kernels.Jumps(OWN)
    assert priors["area_by_wave"].base.phi == kernels.Uniform(0.1, 0.5)
    priors = priors_of(priors=text | {"area_effects": "student_t(4)", "area_by_wave": "normal"})
    assert priors["area_effects"] == kernels.StudentT(4, OWN)
    assert isinstance(priors["area_by_wave"], kernels.Stationary)
    assert priors_of(priors=text | {"area_effects": "normal"})["area_effects"] == OWN


def test_a_jump_is_on_the_scale_of_a_numeric_answer():
    prior = priors_of("income ~ sex", Gaussian())["area_by_wave"]
    assert prior.size == pytest.approx(survey()["income"].std(), rel=0.1)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (kernels.Jumps(OWN, chance=1), "chance between 0 and 1"),
        (kernels.Jumps(OWN, size=0), "positive size"),
        (kernels.Jumps(kernels.StudentT(4, OWN)), "cannot be added to StudentT"),
    ],
)
def test_impossible_jumps_are_refused(prior, message):
    with pytest.raises(InputError, match=message):
        jaxrr.fit("y ~ sex", survey(), "nominal", area="area", priors={"area_effects": prior})


def test_jumps_on_a_prior_of_ones_own_are_saved(tmp_path):
    priors = {"area_effects": kernels.Jumps(Floored(0.2), 0.05, 2.0)}
    fit = invented_fit("sex ~ 1", survey(), area="area", time="date", priors=priors)
    del fit.settings["priors"]  # which a real fit holds as plain data
    fit.save(tmp_path / "fit.nc")
    terms = jaxrr.load(tmp_path / "fit.nc", classes=[Floored]).posterior.structure.model.jumps
    assert (terms["area_effects"].chance, terms["area_effects"].size) == (0.05, 2.0)
    assert terms["area_effects"].base.floor == 0.2**2
    assert terms["area_by_wave"] == fit.posterior.structure.model.jumps["area_by_wave"]


def test_a_group_with_jumps_is_averaged_over():
    data, priors = survey().eval("y = income > 50"), {"school_effects": kernels.Jumps(OWN, 0.2, 3)}
    fit = invented_fit("y ~ 1 + (1 | school)", data, priors=priors)
    cells = pd.DataFrame({"count": [1000]})
    ours = fit.domains(cells, integrate="school", finite=False).values
    at = {name: one.draws.reshape(200, -1) for name, one in fit.posterior.variables.items()}
    normal, sd = stats.norm.ppf((np.arange(4000) + 0.5) / 4000), at["school_effects_sd"]
    calm, jumping = (expit(at["Intercept"] + one * normal).mean(1) for one in (sd, np.hypot(sd, 3)))
    np.testing.assert_allclose(ours.reshape(2, 200)[1], 0.8 * calm + 0.2 * jumping, atol=1e-4)
