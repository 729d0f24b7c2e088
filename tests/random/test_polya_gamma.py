"""Draws against the Laplace transform and the cumulants of PG(h, z)."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from scipy.optimize import brentq

from jaxrr import InputError, platforms
from jaxrr.random import polya_gamma, polya_gamma_sampler

ROWS = 200_000  # one size for most tests, which then compile once
TILTS = [0, 0.005, -1, 3, 10, 12, -100, 1e4]
LIMIT = 4.5  # standard errors
KEY = jax.random.key(0)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


def log_laplace(t, h, z):
    half = abs(z) / 2
    root = np.sqrt(half**2 + t / 2)
    ends = np.log1p(np.exp(-2 * half)) - np.log1p(np.exp(-2 * root))
    return h * (ends - t / 2 / (root + half))


def cumulants(h, z):
    """The first, second and fourth, the last two by summing the gamma series."""
    rates = 2 * np.pi**2 * (np.arange(200 + 50 * int(abs(z))) + 0.5) ** 2 + z**2 / 2
    mean = np.tanh(z / 2) / (2 * z) if z else 0.25
    return h * mean, h * np.sum(rates**-2), 6 * h * np.sum(rates**-4)


def assert_moments(draws, h, z):
    rounding = 4 * np.finfo(draws.dtype).eps
    mean, variance, fourth = cumulants(h, z)
    errors = np.asarray(draws, float) - mean
    assert abs(errors.mean()) < LIMIT * np.sqrt(variance / draws.size) + rounding * mean, (h, z)
    spread = np.sqrt((fourth + 2 * variance**2) / draws.size)
    assert abs(np.mean(errors**2) - variance) < LIMIT * spread + (rounding * mean) ** 2, (h, z)


def assert_law(draws, h, z):
    """The transform, at the t where exp(−tX) has a given relative variance, and the moments."""
    values, rounding = np.asarray(draws, float), 4 * np.finfo(draws.dtype).eps

    def surplus(log_t, variance):
        t = np.exp(log_t)
        return log_laplace(2 * t, h, z) - 2 * log_laplace(t, h, z) - np.log1p(variance)

    for variance in (0.02, 0.3, 2.0):
        t = np.exp(brentq(surplus, -20, 40, args=(variance,)))
        ratio = np.exp(-t * values - log_laplace(t, h, z)).mean()
        allowed = LIMIT * np.sqrt(variance / values.size) + rounding * t * values.mean()
        assert abs(ratio - 1) < allowed, (h, z, t)
    if values.size * h > 2000:  # with fewer, a handful of jumps decides the sample's moments
        assert_moments(draws, h, z)


@pytest.mark.parametrize("h", [1e-4, 0.02, 0.3, 1, 2.7, 11.9, 12.1, 40, 3000, 1e7])
def test_law(h, dtype):
    for index, z in enumerate(TILTS):
        draws = polya_gamma(jax.random.key(index + int(1e5 * h) % 9973), h, z, (ROWS,))
        assert draws.dtype == dtype
        assert_law(draws, h, z)


def test_mean_at_tiny_shape_includes_the_rare_jumps():
    # They are 36% of the mean, and the standard error here is 2%.
    draws = np.concatenate(
        [polya_gamma(key, 1e-4, 0, (ROWS,)) for key in jax.random.split(KEY, 80)]
    )
    assert_moments(draws, 1e-4, 0)


@pytest.mark.parametrize(
    "shapes",
    [[1e-4, 0.01, 0.3, 1.0, 4.4], [1e-4, 0.7, 5.0, 19.0, 1e7]],
    ids=["exact", "some by series"],
)
def test_every_element_has_its_own_shape_and_tilt(shapes, dtype):
    cases = np.array(list(itertools.product(shapes, [0, -2.5, 1e3])))
    case = np.random.default_rng(0).integers(len(cases), size=ROWS)
    keys = jax.random.split(KEY, 4)
    draws = np.stack([polya_gamma(key, *cases[case].T) for key in keys])
    for index, (h, z) in enumerate(cases):
        assert_law(draws[:, case == index], h, z)


def test_sampler_in_a_scan_under_vmap_with_traced_shapes():
    """Each row keeps its law, the first and last too, and the rows are independent."""
    rows, sweeps = 4200, 3000
    h = np.random.default_rng(1).lognormal(0, 0.7, (2, rows)) * [[0.2], [1]]
    h[:, 100:300], h[:, [0, -1]], h[:, 5], h[:, 6] = 0, 2, 30, 400
    z = np.resize([0.0, 1.5, -3.0], rows)

    def chain(key, h):
        draw = polya_gamma_sampler(h)
        return lax.scan(lambda _, key: (None, draw(key, z)), None, jax.random.split(key, sweeps))[1]

    chains = np.asarray(jax.jit(jax.vmap(chain))(jax.random.split(KEY), jnp.asarray(h)))
    unit_mean, unit_variance, _ = np.array([cumulants(1, tilt) for tilt in z]).T
    for draws, shapes in zip(chains, h, strict=True):
        assert not draws[:, shapes == 0].any()
        for row in (0, 5, 6, rows - 1):
            assert_law(draws[:, row], shapes[row], z[row])
        errors, variances = draws - shapes * unit_mean, shapes * unit_variance
        scores = errors.sum(0)[shapes > 0] / np.sqrt(sweeps * variances[shapes > 0])
        assert abs(np.mean(scores**2) - 1) < LIMIT * np.sqrt(2 / scores.size)
        totals = errors.sum(1) / np.sqrt(variances.sum())
        assert abs(totals.mean()) < LIMIT / np.sqrt(sweeps)
        assert abs(totals.var() - 1) < LIMIT * np.sqrt(2 / sweeps)
        assert abs(np.mean(totals[1:] * totals[:-1])) < LIMIT / np.sqrt(sweeps)


def test_vmap_over_three_rows():
    """The jumps here fill about one chunk, so an error at its end would be a large share."""
    h, keys = jnp.array([5.5, 5.0, 5.9]), jax.random.split(KEY, ROWS)
    draws = jax.vmap(lambda key: polya_gamma(key, h, 0.5))(keys)
    for row in range(3):
        assert_law(draws[:, row], float(h[row]), 0.5)
    assert_law(draws.sum(1), float(h.sum()), 0.5)
    np.testing.assert_allclose(draws[7], polya_gamma(keys[7], h, 0.5), rtol=1e-5)


def test_blocks_are_independent():
    first, second = np.asarray(polya_gamma(KEY, 1.0, 0.0, (ROWS,))).reshape(4, -1)[:2]
    assert abs(np.corrcoef(first, second)[0, 1]) < LIMIT / np.sqrt(first.size)


@pytest.mark.parametrize("shape", [1.0, 200.0])
def test_bad_elements_spoil_no_others(shape, dtype):
    h, z = np.full(ROWS, shape), np.zeros(ROWS)
    h[:8] = [-1, np.nan, np.inf, shape, shape, 1e4, 0, 0]
    z[:8] = [0, 0, 0, np.nan, -np.inf, np.inf, np.nan, 2]
    draws = np.asarray(polya_gamma(KEY, h, z))
    assert np.isnan(draws[:7]).all() and draws[7] == 0
    assert_law(draws[8:], shape, 0)


@given(st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=3, max_size=3))
def test_any_floats_give_a_number_or_nan_where_invalid(pairs):
    h, z = np.array(pairs, np.float32).T
    h[np.abs(h) < np.finfo(np.float32).tiny] = 0  # as XLA reads them
    draws = np.asarray(polya_gamma(KEY, h, z))
    valid = (h >= 0) & np.isfinite(h) & np.isfinite(z)
    assert np.array_equal(np.isnan(draws), ~valid)
    assert np.isfinite(draws[valid]).all() and (draws[valid] >= 0).all()
    assert not draws[valid & (h == 0)].any()


def test_extreme_arguments(dtype):
    top = np.log10(np.finfo(dtype).max) - 1
    h, z = 10 ** np.random.default_rng(0).uniform(-top + 1, top, (2, ROWS))
    draws = np.asarray(polya_gamma(KEY, h, z))
    assert np.isfinite(draws).all() and (draws >= 0).all()
    mean = h * (np.tanh(z / 2) / (2 * z))
    sharp = (np.log10(h) + np.log10(np.maximum(z, 1)) > 12) & (mean > 10 ** (3 - top))
    np.testing.assert_allclose(draws[sharp], mean[sharp], rtol=2e-5)


def test_shapes_and_types():
    assert polya_gamma(KEY, np.ones((3, 1), int), np.zeros(1)).shape == (3, 1)
    assert polya_gamma(jax.random.PRNGKey(0), 1).shape == ()
    assert polya_gamma(jax.random.key(0, impl="rbg"), 1) > 0
    assert polya_gamma(KEY, np.ones((2, 0))).shape == (2, 0)
    with jax.enable_x64():
        assert polya_gamma(KEY, 1.0, dtype="float32").dtype == "float32"
    with pytest.raises(InputError, match="float16"):
        polya_gamma(KEY, 1.0, dtype="float16")
    with pytest.raises(InputError, match="vector"):
        polya_gamma_sampler(np.ones((2, 2)))


@pytest.mark.parametrize("argument", [0, 1])
@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_a_derivative_is_refused(derivative, argument):
    with pytest.raises(TypeError, match="no derivative"):
        derivative(jax.jit(lambda h, z: polya_gamma(KEY, h, z)), argument)(1.0, 0.5)


def test_a_draw_is_a_constant_after_stop_gradient():
    slope = jax.grad(lambda z: z * polya_gamma(KEY, 1.0, lax.stop_gradient(z)))(0.5)
    assert slope == pytest.approx(polya_gamma(KEY, 1.0, 0.5))


@pytest.mark.parametrize("varying", range(3))
def test_traces_under_shard_map_whichever_argument_varies(varying):
    specs = tuple(PartitionSpec("job" if index == varying else None) for index in range(3))
    draw = jax.shard_map(
        lambda keys, h, z: polya_gamma(keys[0], h, z),
        mesh=Mesh(jax.devices()[:1], ("job",)),
        in_specs=specs,
        out_specs=PartitionSpec("job"),
    )
    assert jax.eval_shape(draw, KEY[None], jnp.ones(3), jnp.ones(3)).shape == (3,)


def test_accelerator_sizes_keep_the_law_and_lower_for_cuda(monkeypatch):
    monkeypatch.setattr(platforms, "CPU", platforms.ACCELERATOR._replace(predicted_cells=1))
    rows = platforms.ACCELERATOR.polya_gamma_rows
    h = np.resize([0.3, 2.0], rows)
    draws = np.asarray(polya_gamma(KEY, h, 1.0))
    assert_law(draws[::2], 0.3, 1.0)
    assert_law(draws[1::2], 2.0, 1.0)
    batch = jax.ShapeDtypeStruct((4, 30_000), "float32")
    export = jax.export.export(jax.jit(jax.vmap(polya_gamma)), platforms=["cuda"])
    assert export(jax.random.split(KEY, 4), batch, batch).out_avals[0].shape == batch.shape
