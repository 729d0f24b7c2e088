import dataclasses
import re

import jax
import numpy as np
import pytest
from scipy import special

from benchmarks import calibration
from jaxrr import embedding, kernels
from jaxrr.core.rarity import common_terms
from jaxrr.diagnostics import effective_size
from jaxrr.kernels.gibbs import marginal, pseudo_data, sweep
from jaxrr.kernels.gibbs.field_sd import own_effects
from jaxrr.linalg import plan
from jaxrr.models.spec.spatial import smooth_basis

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


@pytest.mark.parametrize(
    ("patterns", "own_sd", "least_size"), [(4, 0.3, 2000), (23, 0, 300), ("map", 0, 200)]
)
def test_variances_that_explain_the_same_differences_match_quadrature_and_mix(
    monkeypatch, patterns, own_sd, least_size
):
    """With so many answers the likelihood is Gaussian, and the effects integrate out."""
    monkeypatch.setattr(plan, "STAGE", 0)
    rng, areas, trials = np.random.default_rng(0), 24, 20_000
    sd = kernels.HalfNormal(0.5)
    graph = kernels.Graph.of(
        areas, np.array([(k, k + d) for d in (1, 4) for k in range(areas - d)])
    )
    basis = np.asarray(smooth_basis(graph, 23 if patterns == "map" else patterns))
    logits = basis @ rng.normal(0, 0.15, basis.shape[1]) + rng.normal(0, own_sd, areas)
    field = kernels.Term("field", "area", kernels.Icar(sd, graph))
    if patterns != "map":
        field = kernels.Term("field", "area", kernels.Exchangeable(sd), tuple(range(patterns)))
    terms = kernels.Term("own", "area", kernels.Exchangeable(sd)), field
    cells = kernels.Cells(trials * special.expit([-logits, logits]), {"area": np.arange(areas)})
    factors = {"area": kernels.Factor(areas, basis)}
    effects, hypers = draws_of(kernels.Model(cells, factors, terms, kernels.Sequential()), 8000)

    grid, (axes, lengths, _) = np.arange(0, 1.2, 0.001), np.linalg.svd(basis)
    own, field = np.meshgrid(grid, grid, indexing="ij", sparse=True)
    joint, lengths = -2 * (own**2 + field**2), np.pad(lengths, (0, areas - len(lengths)))
    for part, length in zip(logits @ axes, lengths, strict=True):
        spread = own**2 + (length * field) ** 2 + 4 / trials
        joint -= (part**2 / spread + np.log(spread)) / 2
    margins = np.stack([special.logsumexp(joint, axis) for axis in (1, 0)], axis=1)
    draws = np.stack([hypers[name]["sd"].ravel() for name in ("own", "field")], axis=1)
    assert_matches(draws, grid + 0.0005, margins, least_size)
    # The spatial effects follow the areas' own, so their sum stays where the data put it.
    spatial = effects["field"][:, 0, 0] @ (np.eye(areas) if patterns == "map" else basis.T)
    assert (effects["own"][:, 0, 0] + spatial).std(axis=0).max() < 1.1 * (4 / trials) ** 0.5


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


def test_the_host_names_the_terms_that_decide_no_rare_answer():
    terms = (
        kernels.Term("groups", "g", kernels.Normal(0.0, 3.0)),
        kernels.Term("slope", "g", kernels.Normal(0.0, 3.0), (0,)),
    )

    def common(yes):
        cells = kernels.Cells(np.float32([[1000, 1000], [500, yes]]), {"g": np.arange(2)})
        factors = {"g": kernels.Factor(2, np.float32([[0], [1]]))}
        return common_terms(kernels.Model(cells, factors, terms, kernels.Sequential()))

    assert [common(yes) for yes in (300, 50, 10, 10**5)] == [
        ("groups", "slope"),
        ("slope",),
        (),
        (),
    ]


def test_a_field_of_slopes_does_not_move_with_the_areas_intercepts():
    model = calibration.example("map")
    assert own_effects(plan.Plan(model)).name == "area"
    slopes = (kernels.Multiplier("pattern", 0),)
    terms = [dataclasses.replace(t, slopes=slopes) if t.prior.graph else t for t in model.terms]
    assert own_effects(plan.Plan(dataclasses.replace(model, terms=tuple(terms)))) is None
