import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from benchmarks import calibration
from jaxrr import kernels
from jaxrr.diagnostics import effective_size
from jaxrr.kernels.modes import maximise
from jaxrr.kernels.nuts import ordering
from jaxrr.linalg.solver import Precision, StageRows, Tree, solve_gaussian
from jaxrr.runner.programs import compiled


def chain(kernel, model, key, draws=4000):
    algorithm = kernel(model)
    return kernels.run_chain(key, algorithm, algorithm.init(None, key), draws, 100)[1]


def with_counts(model, counts):
    return dataclasses.replace(model, cells=kernels.Cells(counts, model.cells.index))


@pytest.mark.parametrize("family", ["cumulative", "lie detector"])
def test_ranks_are_uniform_unless_the_model_is_wrong(family):
    data = calibration.simulate(family, 150)
    assert calibration.p_value(calibration.misfit(data, thin=3)) > 0.001
    overconfident = calibration.simulate(family, 50)
    overconfident = overconfident._replace(counts=5 * overconfident.counts)
    assert calibration.p_value(calibration.misfit(overconfident, thin=3)) < 1e-4


def test_the_three_engines_agree_about_time():
    model, _, counts, _ = calibration.simulate("ordinal", 1)
    model = dataclasses.replace(with_counts(model, 5 * counts[0]), terms=model.terms[::4])

    def flat(kernel):
        draws = compiled(lambda model: chain(kernel, model, jax.random.key(0), 8000))(model)
        return np.hstack([leaf.reshape(8000, -1) for leaf in jax.tree.leaves(draws)])

    gibbs = flat(kernels.polya_gamma_gibbs)
    for kernel, bias in (kernels.nuts, 0), (kernels.variational, 0.03):
        draws = flat(kernel)
        error = (1 / effective_size(gibbs[None]) + 1 / effective_size(draws[None])) ** 0.5
        assert (error < 0.07).all()
        assert (np.abs(draws.mean(0) - gibbs.mean(0)) / gibbs.std(0) < 4 * error + bias).all()
        assert (np.abs(np.log(draws.std(0) / gibbs.std(0))) < 4 * error + bias).all()


def test_the_variational_fit_has_the_width_and_the_skew_of_a_rare_answer():
    counts = np.array([[2000, 500, 30], [32, 4, 30]], np.float32)
    term = kernels.Term("group", "group", kernels.Normal(0.0, 3.0))
    cells = kernels.Cells(counts, {"group": np.arange(3)})
    model = kernels.Model(cells, {"group": kernels.Factor(3)}, (term,), kernels.Sequential())
    run = compiled(lambda model: chain(kernels.variational, model, jax.random.key(0), 40_000))
    draws = run(model).effects["group"].reshape(-1, 3)
    grid = np.linspace(-12, 3, 3000)[:, None]
    logs = stats.binom.logpmf(counts[1], counts.sum(0), special.expit(grid)) - grid**2 / 18
    mass = special.softmax(logs, axis=0)
    mean = (mass * grid).sum(0)
    sd = np.sqrt((mass * (grid - mean) ** 2).sum(0))
    # The mode is 0.2 SD from the mean of four events, and E[ω] gives a third of the SD.
    np.testing.assert_allclose((draws.mean(0) - mean) / sd, 0, atol=0.025 + 4 / len(draws) ** 0.5)
    np.testing.assert_allclose(draws.std(0), sd, rtol=0.06 + 4 / (2 * len(draws)) ** 0.5)


@pytest.mark.parametrize(
    ("kernel", "family"), [("nuts", "forced nominal"), ("variational", "nominal")]
)
def test_a_batch_keeps_its_type_and_makes_no_batch_of_lapack_calls(kernel, family):
    model, _, counts, _ = calibration.simulate(family, 2)

    def fit(key, counts):
        return chain(getattr(kernels, kernel), with_counts(model, counts), key, 3)

    with jax.enable_x64(True):
        lowered = jax.jit(jax.vmap(fit)).lower(jax.random.split(jax.random.key(0)), counts)
    assert {leaf.dtype for leaf in jax.tree.leaves(lowered.out_info)} == {np.dtype(np.float32)}
    assert set(re.findall(r'@lapack.*num_batch_dims = "(\d+)"', lowered.as_text())) == {"0"}


@pytest.mark.parametrize("linked", [False, True])
def test_the_factor_has_the_derivatives_of_a_dense_one_given_only_its_lower_triangle(linked):
    rng = np.random.default_rng(0)
    shapes = (3, 2, 2), (3, 2, 2), (2, 2), (3, 2)
    blocks, edge, corner, links = (rng.uniform(-1, 1, shape).astype("f") for shape in shapes)
    stage = StageRows(blocks + 6 * np.eye(2), (), edge)
    precision = Precision((stage,), corner + 9 * np.eye(2), links if linked else None)
    linear = jnp.arange(8.0)

    def structured(precision):
        parts = [linear[:6].reshape(3, 2), linear[6:]]
        solved = solve_gaussian(Tree(((),)), precision, parts, [*map(jnp.ones_like, parts)])
        return solved.log_root + sum(map(jnp.vdot, solved.draw, parts))

    def dense(precision):
        [stage] = precision.stages
        lower = jax.scipy.linalg.block_diag(*stage.blocks, precision.corner)
        lower = lower.at[6:, :6].set(stage.edge.reshape(6, 2).T)
        if linked:
            lower += jnp.diag(jnp.pad(precision.links[1:].ravel(), (0, 2)), -2)
        root = jnp.linalg.cholesky(jnp.tril(lower) + jnp.tril(lower, -1).T)
        inverse = jnp.linalg.inv(root)
        return jnp.log(jnp.diag(root)).sum() + (inverse @ linear + 1) @ inverse @ linear

    ours, theirs = (jax.jit(jax.grad(one))(precision) for one in (structured, dense))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, theirs)


def test_the_climb_crosses_a_convex_stretch_and_backs_away_from_a_failure():
    def density(point):
        return jnp.log(point[1]) - 50 * point[1] - jnp.log1p((point[0] - 6) ** 2)

    peak = jax.jit(lambda x: maximise(jax.value_and_grad(density), x))(jnp.array([0.0, 0.5]))
    assert peak.value == pytest.approx(float(density(jnp.array([6, 0.02]))), abs=0.01)


@given(st.lists(st.floats(-25, 25, width=32), min_size=3, max_size=3))
def test_cumulative_probabilities_are_differences_of_the_logistic_curve(logits):
    logits = np.sort(np.float32(logits))[::-1]
    found = kernels.Cumulative().probabilities(logits)
    expected = -np.diff([1, *special.expit(logits.astype(float)), 0])
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-15)
    assert np.isfinite(kernels.Cumulative().log_probabilities(logits)).all()


def test_cutpoints_come_back_from_their_locations_and_gaps():
    model, truth, counts, _ = calibration.simulate("cumulative", 1)
    model, effects = with_counts(model, counts[0]), {k: v[0] for k, v in truth.effects.items()}
    again = jax.jit(lambda effects: ordering.join(model, *ordering.split(model, effects)))(effects)
    np.testing.assert_allclose(again[0]["cutpoints"], effects["cutpoints"], atol=1e-5)


def test_probabilities_keep_their_derivatives_at_extreme_logits():
    logits = np.array([[-90, -50, -2, 3, 27, 35, 50, 70, 90]], np.float32)
    slopes = jax.grad(lambda x: kernels.Sequential().probabilities(x)[1].sum())(logits)
    np.testing.assert_allclose(slopes, special.expit(logits) * special.expit(-logits), atol=1e-6)
