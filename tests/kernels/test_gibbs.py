import dataclasses
import re

import jax
import numpy as np
import pytest
from scipy import special

from benchmarks import calibration
from jaxrr import embedding, kernels
from jaxrr.diagnostics import effective_size
from jaxrr.kernels.gibbs import marginal, pseudo_data, sweep
from jaxrr.linalg import plan

REPLICATES, THIN = 400, 5


@pytest.mark.parametrize("family", calibration.FAMILIES)
def test_ranks_are_uniform_unless_the_model_is_wrong(family):
    data = calibration.simulate(family, REPLICATES)
    assert calibration.p_value(calibration.misfit(data, THIN)) > 0.001

    # A variance taken for a standard deviation. The program is the same, so nothing compiles.
    last = data.model.terms[-1]
    prior = dataclasses.replace(last.prior, sd=kernels.HalfNormal(last.prior.sd.scale**4))
    terms = (*data.model.terms[:-1], dataclasses.replace(last, prior=prior))
    wrong = dataclasses.replace(data.model, terms=terms)
    assert calibration.p_value(calibration.misfit(data, THIN, wrong)) < 1e-6


def unshared(model):
    """The same model under another pytree structure, so that no compiled program is reused."""
    return dataclasses.replace(model, factors=model.factors | {"unused": kernels.Factor(1)})


def test_ranks_are_uniform_when_true_answers_are_drawn_and_effects_rescaled(monkeypatch):
    monkeypatch.setattr(marginal, "MANY_EFFECTS", 1)
    data = calibration.simulate("lie detector", REPLICATES)._replace(gibbs=True)
    family = dataclasses.replace(data.model.family, unweighted=True)
    model = dataclasses.replace(data.model, family=family)
    assert len(marginal.marginal_updates(model)) == 2
    assert calibration.p_value(calibration.misfit(data, 3 * THIN, model)) > 0.001

    wrong = dataclasses.replace(family, base=family.base[::-1], slope=family.slope[::-1])
    scores = calibration.misfit(data, THIN, dataclasses.replace(model, family=wrong))
    assert calibration.p_value(scores) < 1e-6


def test_ranks_are_uniform_when_crossed_factors_take_turns(monkeypatch):
    parts = ["heavy", "wave slope"], ["heavy", "area"]
    monkeypatch.setattr(sweep, "turns", lambda model: [model.with_terms(part) for part in parts])
    data = calibration.simulate("slopes", REPLICATES)
    assert calibration.p_value(calibration.misfit(data, 3 * THIN, unshared(data.model))) > 0.001


def draws_of(model, draws):
    def run(model):
        algorithm = kernels.polya_gamma_gibbs(model)
        return kernels.run_chain(jax.random.key(0), algorithm, algorithm.init(), draws, 200)[1]

    return jax.device_get(jax.jit(run)(model))


def assert_matches(draws, grid, log_density, least_size):
    """Each column's quantiles, against a density on a grid."""
    size, cdf = effective_size(draws[None]), special.softmax(log_density, axis=0).cumsum(axis=0)
    assert size.min() > least_size
    for level in (0.05, 0.5, 0.95):
        below = (draws < grid[(cdf < level).sum(axis=0)]).mean(axis=0)
        assert np.all(np.abs(below - level) < 4 * np.sqrt(level * (1 - level) / size))


@pytest.mark.parametrize("valued", [False, True])
def test_rare_effects_match_quadrature_and_mix(valued):
    successes, trials = np.array([0.4, 6.5, 1990.0, 0.0]), np.array([300.0, 3000.0, 2000.0, 0.0])
    cells = kernels.Cells(np.stack([trials - successes, successes]), {"group": np.arange(4)})
    values = np.array([1, 2, -1, 1.0]) if valued else np.ones(4)
    term = kernels.Term(
        "level", "group", kernels.Normal(-1.0, 3.0), (0, 1, 2, 3) if valued else None
    )
    factors = {"group": kernels.Factor(4, np.diag(values))}
    draws = draws_of(kernels.Model(cells, factors, (term,), kernels.Sequential()), 20_000)

    grid = np.linspace(-20, 20, 40_001)
    logits = grid[:, None] * values
    log_density = (
        successes * logits - trials * np.logaddexp(0, logits) - (grid[:, None] + 1) ** 2 / 18
    )
    # Without the Metropolis steps, the least effective size is about 200.
    assert_matches(draws.effects["level"].reshape(-1, 4), grid, log_density, 1000)


def test_a_large_value_where_nobody_says_yes_matches_quadrature():
    """A step that suits the coefficient would move this cell's logit by over a hundred."""
    values, trials = np.array([[30.0], [0.1]]), np.array([50.0, 20.0])
    cells = kernels.Cells(np.stack([trials, np.zeros(2)]), {"x": np.arange(2)})
    term = kernels.Term("slope", "x", kernels.Normal(0.0, 2.5), (0,))
    model = kernels.Model(cells, {"x": kernels.Factor(2, values)}, (term,), kernels.Sequential())
    draws = draws_of(model, 20_000).effects["slope"].reshape(-1, 1)
    grid = np.linspace(-20, 20, 40_001)
    log_density = -np.logaddexp(0, grid[:, None] * values.T) @ trials - grid**2 / 12.5
    assert_matches(draws, grid, log_density[:, None], 100)


def test_hyperpriors_may_differ_in_float_type():
    priors = {"a": kernels.HalfNormal(np.float64(1)), "b": kernels.HalfCauchy(np.float32(1))}
    groups = {name: ([0, 1], 2, kernels.Exchangeable(sd)) for name, sd in priors.items()}
    model = embedding.model_from_arrays(np.array([0, 1]), groups=groups)
    with jax.enable_x64(True):
        kernel = kernels.polya_gamma_gibbs(model)
        state, _ = jax.eval_shape(kernel.step, jax.random.key(0), kernel.init())
    assert state.position.hypers["a"]["sd"].dtype == np.float32


def test_variances_that_explain_the_same_differences_match_quadrature_and_mix(monkeypatch):
    """With so many answers the likelihood is Gaussian, and the effects integrate out."""
    monkeypatch.setattr(plan, "STAGE", 0)
    rng, areas, trials = np.random.default_rng(0), 24, 4000
    basis = np.linalg.qr(rng.normal(size=(areas, 6)))[0] * 2
    logits = basis @ rng.normal(0, 0.15, 6) + rng.normal(0, 0.3, areas)
    counts = trials * special.expit([-logits, logits])
    sd = kernels.Exchangeable(kernels.HalfNormal(0.5))
    terms = kernels.Term("own", "area", sd), kernels.Term("field", "area", sd, tuple(range(6)))
    cells, factors = (
        kernels.Cells(counts, {"area": np.arange(areas)}),
        {"area": kernels.Factor(areas, basis)},
    )
    hypers = draws_of(kernels.Model(cells, factors, terms, kernels.Sequential()), 8000).hypers

    grid = np.arange(0, 1.2, 0.0005)
    own, field = np.meshgrid(grid, grid, indexing="ij", sparse=True)
    joint, squares = -2 * (own**2 + field**2), (logits @ np.linalg.svd(basis)[0]) ** 2
    for part, spread in (squares[:6], own**2 + 4 * field**2), (squares[6:], own**2):
        joint -= (part.sum() / (spread + 4 / trials) + len(part) * np.log(spread + 4 / trials)) / 2
    margins = np.stack([special.logsumexp(joint, axis) for axis in (1, 0)], axis=1)
    draws = np.stack([hypers[name]["sd"].ravel() for name in ("own", "field")], axis=1)
    assert_matches(draws, grid, margins, 2000)


def chain(key, counts, model):
    model = dataclasses.replace(model, cells=kernels.Cells(counts, model.cells.index))
    algorithm = kernels.polya_gamma_gibbs(model)
    return kernels.run_chain(key, algorithm, algorithm.init(None, key), 3, 2, keep=lambda *x: x)[1]


@pytest.mark.parametrize("family", calibration.FAMILIES)
def test_lowers_with_no_host_on_a_gpu_and_no_batch_of_lapack_calls_on_a_cpu(family):
    model, _, counts, _ = calibration.simulate(family, 2)
    batched = jax.jit(jax.vmap(lambda key, counts: chain(key, counts, model)))
    keys = jax.random.split(jax.random.key(0))
    gpu, cpu = (
        jax.export.export(batched, platforms=[platform])(keys, counts).mlir_module()
        for platform in ("cuda", "cpu")
    )
    assert "stablehlo.while" in gpu
    assert not re.search(r"custom_call @\w*(callback|lapack)|stablehlo.(in|out)feed", gpu)
    # Batches of them, run from as many threads as there are cores, hang jaxlib.
    assert set(re.findall(r'@lapack.*num_batch_dims = "(\d+)"', cpu)) == {"0"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("family", calibration.FAMILIES)
def test_keeps_the_type_of_the_counts_under_strict_promotion(family, dtype):
    model, _, counts, _ = calibration.simulate(family, 1)
    model = jax.tree.map(lambda x: x.astype(dtype) if np.result_type(x) == "f4" else x, model)
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        state, _ = jax.eval_shape(chain, jax.random.key(0), counts[0].astype(dtype), model)
    assert {leaf.dtype for leaf in jax.tree.leaves(state)} == {np.dtype(dtype)}


def test_a_bound_on_rows_that_is_too_low_shows_and_a_loose_one_does_not(monkeypatch):
    monkeypatch.setattr(pseudo_data, "FEW_ROWS", 0)
    model, _, counts, _ = calibration.simulate("binary", 1)
    model = dataclasses.replace(model, terms=model.terms[:1], rows=20)
    sparse = counts[0] * (np.arange(counts.shape[2]) < 15)
    run = jax.jit(chain, compiler_options={"xla_backend_optimization_level": 0})
    assert run(jax.random.key(0), sparse, model)[1].is_finite.all()
    assert not run(jax.random.key(0), counts[0], model)[1].is_finite.any()
