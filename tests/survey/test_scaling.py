import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrr.survey.scaling import SCALINGS, scaled_weights
from jaxrr.survey.weights import effective_size


def survey(seed, rows=200):
    rng = np.random.default_rng(seed)
    return (
        rng.lognormal(size=rows),
        np.ones(rows),
        rng.integers(0, 3, rows),
        rng.integers(0, 4, rows),
    )


@given(st.integers(0, 999), st.floats(1e-30, 1e30), st.sampled_from(SCALINGS))
def test_a_constant_factor_changes_nothing(seed, factor, scaling):
    weights, *rest = survey(seed)
    scaled = scaled_weights(weights * factor, *rest, scaling)
    np.testing.assert_allclose(scaled, scaled_weights(weights, *rest, scaling))


@given(st.integers(0, 999), st.sampled_from(SCALINGS))
def test_a_row_of_several_trials_counts_as_its_binary_rows(seed, scaling):
    weights, ones, waves, areas = survey(seed)
    trials = np.random.default_rng(seed).integers(1, 5, len(ones))
    each = np.repeat(np.arange(len(ones)), trials)
    binary = scaled_weights(weights[each], ones[each], waves[each], areas[each], scaling)
    np.testing.assert_allclose(scaled_weights(weights, trials, waves, areas, scaling)[each], binary)


def test_each_wave_sums_to_its_sample_size_or_its_effective_size():
    weights, ones, waves, _ = survey(0)
    sample, effective = (scaled_weights(weights, ones, waves, None, s) for s in SCALINGS[::-1])
    np.testing.assert_allclose(np.bincount(waves, sample), np.bincount(waves))
    np.testing.assert_allclose(np.bincount(waves, effective), effective_size(weights, waves))


def test_an_oversampled_area_keeps_its_own_effective_size():
    weights, ones, _, areas = survey(1, rows=8000)
    weights[areas == 0] /= 100
    scaled = scaled_weights(weights, ones, 0 * areas, areas, "effective")
    assert np.bincount(areas, scaled) == pytest.approx(effective_size(weights, areas), rel=0.02)


def test_a_small_area_counts_in_full_where_weights_differ_only_between_areas():
    areas = np.repeat(np.arange(4), [3, 5, 40, 200])
    weights, ones = np.array([1.0, 2, 10, 30])[areas], np.ones(len(areas))
    np.testing.assert_allclose(scaled_weights(weights, ones, 0 * areas, areas, "effective"), 1)
