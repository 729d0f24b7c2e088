from types import SimpleNamespace

import numpy as np
import pytest

from jaxrr import InputError, plots
from jaxrr.models.inference.labelling import Variable
from jaxrr.models.inference.posterior import Posterior

MEANS = np.array([[1.0, 2.0, 3.0], [-4.0, -5.0, -6.0]])


@pytest.fixture(scope="module")
def fit():
    """Independent draws around known means, and one parameter that drifts."""
    rng, steps = np.random.default_rng(0), {"step": ["a vs b or c", "b vs c"]}
    noise = 0.1 * rng.normal(size=(2, 200, 2, 3))
    posterior = Posterior(None, None, {}, "", 9, 400)
    vars(posterior)["variables"] = {
        "Intercept": Variable(rng.normal(size=(2, 200, 2)), steps),
        "coefficients": Variable(MEANS + noise, steps | {"coefficient": ["x", "y", "z"]}),
        "drift": Variable(rng.normal(size=(2, 200)).cumsum(axis=1), {}),
    }
    return SimpleNamespace(posterior=posterior, warning=posterior.warning)


def test_each_step_has_its_coefficients(fit):
    figure = plots.plot_coefficients(fit, level=0.5)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["x", "y", "z"]
    for panel, means in zip(figure.axes, MEANS, strict=True):
        np.testing.assert_allclose(panel.lines[-1].get_xdata(), means, atol=0.02)
        widths = np.ptp(np.array(panel.collections[-1].get_segments())[:, :, 0], axis=1)
        np.testing.assert_allclose(widths, 0.135, atol=0.03)


def test_variables_with_and_without_steps_share_a_panel(fit):
    (panel,) = plots.plot_coefficients(fit, ["drift", "Intercept"]).axes
    labels = [label.get_text() for label in panel.get_yticklabels()]
    assert labels == ["drift", "Intercept[a vs b or c]", "Intercept[b vs c]"]


def test_traces_start_with_the_worst_or_the_one_named(fit):
    assert plots.plot_traces(fit).axes[0].get_title("left") == "drift"
    chains = [line.get_ydata() for line in plots.plot_traces(fit, "y[b vs c]").axes[0].lines]
    np.testing.assert_array_equal(chains, fit.posterior.variables["coefficients"].draws[..., 1, 1])


@pytest.mark.parametrize("plot", [plots.plot_coefficients, plots.plot_traces])
def test_a_short_fit_says_so_and_a_wrong_name_is_named(fit, plot):
    assert any("have not mixed" in text.get_text() for text in plot(fit).texts)
    with pytest.raises(InputError, match="Did you mean 'coefficients'"):
        plot(fit, "coeficients")
