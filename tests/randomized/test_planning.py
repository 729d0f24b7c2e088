import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxrr
from jaxrr import InputError
from jaxrr import designs as d

FORCED = d.Forced(yes=1 / 6, no=1 / 6)


def test_the_exact_power_of_blair_imai_and_zhous_example():
    assert jaxrr.power(FORCED, 200, 0.2, alpha=0.01, one_sided=True) == pytest.approx(
        0.9831, abs=5e-5
    )


@given(st.integers(1, 300), st.sampled_from([0.2, 0.7, 1]), st.sampled_from([0, 0.1, 0.6]))
def test_two_sided_power_by_enumeration(n, p, null):
    under_null, true = (stats.binom(n, (2 * p - 1) * one + 1 - p) for one in (null, 0.3))
    yes = np.arange(n + 1)
    rejected = np.minimum(under_null.cdf(yes), under_null.sf(yes - 1)) <= 0.025
    assert jaxrr.power(d.Warner(p), n, 0.3, null=null) == pytest.approx(true.pmf(yes) @ rejected)


def test_the_sample_size_is_where_power_stays_at_the_target():
    size = jaxrr.sample_size(FORCED, 0.2, power=0.9)
    powers = [jaxrr.power(FORCED, n, 0.2) for n in range(size - 1, size + 40)]
    assert powers[0] < 0.9 <= min(powers[1:])


@pytest.mark.parametrize("prevalence", [0, 0.001, 1])
def test_a_margin_holds_where_an_answer_is_rare(prevalence):
    n = jaxrr.sample_size(d.Direct(), prevalence, margin=0.03)
    found = jaxrr.prevalence(yes=0, n=n, design=d.Direct()).summary()
    assert 0.028 < found.hpd_high.pi <= 0.03


def test_power_takes_one_size():
    with pytest.raises(InputError, match="a whole number"):
        jaxrr.power(FORCED, [100, 200], 0.2)


def test_a_margin_follows_warners_variance():
    variance = 0.3 * 0.7 + 0.8 * 0.2 / 0.6**2
    expected = np.ceil(variance * (stats.norm.ppf(0.975) / 0.02) ** 2)
    assert jaxrr.sample_size(d.Warner(0.8), 0.3, margin=0.02) == expected


def test_two_group_power_by_simulation():
    design, half = d.UnrelatedUnknown((0.8, 0.3)), 400

    def estimates(share):
        chances = [0.8 * share + 0.2 * 0.4, 0.3 * share + 0.7 * 0.4]
        return np.random.default_rng(0).binomial(half, chances, (40_000, 2)) / half @ [1.4, -0.4]

    simulated = np.mean(estimates(0.17) > np.quantile(estimates(0.1), 0.95))
    found = jaxrr.power(design, 2 * half, 0.17, null=0.1, one_sided=True, extra=0.4)
    assert found == pytest.approx(simulated, abs=0.02)


def test_privacy():
    np.testing.assert_allclose(jaxrr.privacy(FORCED, 0.2).iloc[0], [np.log(5), 5 / 9, 1 / 21])
    assert jaxrr.privacy(d.Warner.with_epsilon(1.3), 0.1).epsilon[0] == pytest.approx(1.3)
    assert jaxrr.privacy(d.Triangular(0.3), 0.1).epsilon[0] == np.inf
    three = jaxrr.privacy(d.Matrix.forced([0.1] * 3), [0.5, 0.3, 0.2]).iloc[0]
    assert list(three[:2]) == pytest.approx([np.log(8), 0.4 / 0.45])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxrr.power(FORCED, 0, 0.2), "whole number"),
        (lambda: jaxrr.power(FORCED, 10, 20), "from 0 to 1"),
        (lambda: jaxrr.power(d.LieDetector((0.2, 0.8)), 10, 0.2), "`extra`"),
        (lambda: jaxrr.sample_size(FORCED, 0.2, null=0.2), "No sample"),
        (lambda: jaxrr.sample_size(FORCED, 0.2, power=80), "between 0 and 1"),
        (lambda: jaxrr.sample_size(d.Warner(0.501), 0.001), "over 1,000,000,000"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
