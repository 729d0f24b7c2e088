"""A shrunk factor is reported against its baseline, as a small factor is."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import jaxrr
from tests.models.small_fits import ORDER, invented_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
DATA = survey().rename(columns={"âge/bin": "arm"}).query("income > 0")
DATA = DATA.assign(high=DATA["y"] == "high", male=DATA["sex"] == "m", site=DATA.index % 6)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("high ~ arm", "binary"),
        ("high ~ income * relevel(arm, 'c') + sex + factor(site)", "binary"),
        ("high ~ 0 + income + sex + arm", "binary"),
        ("high ~ 0 + male + arm", "binary"),
        ("y ~ arm * sex + income", "nominal"),
        ("y ~ arm + income + factor(site)", "ordinal"),
        ("y ~ arm + income", "cumulative"),
    ],
)
def test_the_draws_are_those_of_a_factor_that_is_not_shrunk(formula, family):
    settings = {"family": family} | ({} if family == "binary" else {"order": ORDER})
    fit = invented_fit(formula, DATA, **settings)
    plain = invented_fit(formula, DATA, preset="published", **settings).posterior.variables
    found, structure = fit.posterior.variables, fit.posterior.structure
    names = found["coefficients"].labels["coefficient"]
    assert names == plain["coefficients"].labels["coefficient"]
    assert any(name.endswith("_effects_sd") for name in found)

    def reported(name):
        draws = found[name].draws if name in found else np.zeros((2, 100))
        return draws.reshape(200, -1, len(names) if "coefficients" in name and name in found else 1)

    covariates = fit.encoding.covariates
    pattern, values = covariates.encode(DATA.head(30))
    columns = (values * covariates.scale + covariates.centre)[pattern]
    slopes = reported("coefficients") + reported("coefficients_by_step")
    from_labels = reported("Intercept") - reported("cutpoints") + slopes @ columns.T

    model, expected = structure.with_values(values), 0
    for term in model.terms:
        effects = fit.posterior.draws.effects[term.name]
        effects = effects.reshape(200, *effects.shape[3:])
        if term.factor == "covariates":
            effects = effects @ model.factors["covariates"].values[pattern][:, term.columns].T
        expected = expected + effects
    assert_allclose(from_labels, expected, atol=1e-4)


def test_each_of_five_arms_is_estimated_against_the_control():
    size, shares = 2000, expit(np.array([0.6, 0.2, -0.6, 0.0, 0.4]))
    data = pd.DataFrame({"arm": list("abcde"), "yes": (size * shares).round(), "n": size})
    fit = jaxrr.fit("yes ~ relevel(arm, 'c')", data, "binomial", trials="n", chains=2, draws=500)
    summary, variances = fit.summary(), 1 / (size * shares * (1 - shares))
    first = summary[summary.index.str.endswith(")[a]")]
    found = pd.concat([summary.loc[["Intercept"]], first])
    sds = np.sqrt([variances[2], variances[0] + variances[2]])
    # Shrinking takes 1% from each difference.
    assert_allclose(found["mean"], [logit(shares[2]), 1.2], atol=0.015 + 4 * 0.07 / 500**0.5)
    assert_allclose(found["sd"], sds, rtol=4 / np.sqrt(2 * 500))
    assert f"\n{first.index[0]} " in repr(fit) and "_effects[" not in repr(fit)
    assert summary.index.str.contains("_effects[", regex=False).sum() == 5


def test_a_long_factor_does_not_crowd_the_other_coefficients_out_of_the_print_out():
    text = repr(invented_fit("high ~ sex + arm + factor(job)", DATA.assign(job=DATA.index % 70)))
    assert "sex[m]" in text and "arm[e]" in text and "coefficients (69)" in text
