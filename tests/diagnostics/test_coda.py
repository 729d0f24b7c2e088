import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

from jaxrr import diagnostics


def test_agrees_with_coda(data_folder):
    draws = pd.read_csv(data_folder / "diagnostics/coda_chain.csv").to_numpy()[None]
    coda = json.loads((data_folder / "diagnostics/coda_reference.json").read_text())
    z, p_value = diagnostics.geweke(draws)
    np.testing.assert_allclose(z, coda["geweke_z"], rtol=1e-8)
    np.testing.assert_allclose(p_value, 2 * stats.norm.sf(np.abs(coda["geweke_z"])), rtol=1e-8)
    np.testing.assert_allclose(diagnostics.spectral_size(draws), coda["effectiveSize"], rtol=1e-8)
    np.testing.assert_allclose(diagnostics.hpd(draws, 0.95).T, coda["hpd95"])
    np.testing.assert_allclose(diagnostics.hpd(draws, 0.8).T, coda["hpd80"])


def test_a_second_order_process_has_its_known_size_and_a_standard_normal_geweke():
    noise = np.random.default_rng(0).normal(size=(2, 2000, 200))
    draws = lfilter([1], [1, -0.3, -0.4], noise, axis=1)
    expected = 4000 * draws.var() * (1 - 0.3 - 0.4) ** 2
    assert diagnostics.spectral_size(draws).mean() == pytest.approx(expected, rel=0.04)
    assert diagnostics.geweke(draws)[0].std() == pytest.approx(1, abs=0.2)


def test_a_stuck_chain_counts_for_nothing():
    assert diagnostics.spectral_size(np.full((1, 100), 3.0)) == 0
