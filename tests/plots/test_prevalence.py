import matplotlib
import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr import InputError, plots

WARNER = jaxrr.designs.Warner(0.8)


def test_the_curve_is_the_posterior_density():
    shares, density = (
        jaxrr.prevalence(yes=20, n=50, design=WARNER).plot().axes[0].lines[0].get_data()
    )
    assert np.trapezoid(density, shares) == pytest.approx(1, abs=1e-3)
    assert np.trapezoid(shares * density, shares) == pytest.approx(0.3399, abs=1e-3)


@pytest.mark.parametrize("groups", [2, 6])
def test_labels_stay_text(groups, tmp_path):
    yes = pd.Series(20, [f"_$\\oops{k}$" for k in range(groups)])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plots.save_figure(jaxrr.prevalence(yes=yes, n=50, design=WARNER).plot(), tmp_path / "a.svg")
    assert "_$\\oops1$" in (tmp_path / "a.svg").read_text()


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="png"):
        plots.save_figure(jaxrr.prevalence(yes=2, n=5, design=WARNER).plot(), tmp_path / "a.doc")
    assert not list(tmp_path.iterdir())
