import dataclasses
import re

import jax
import numpy as np
import pytest
from scipy import special

from benchmarks import calibration
from jaxrr import kernels
from jaxrr.diagnostics import effective_size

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


def test_rare_intercepts_match_quadrature_and_mix():
    successes, trials = np.array([0.4, 6.5, 1990.0, 0.0]), np.array([300.0, 3000.0, 2000.0, 0.0])
    cells = kernels.Cells(np.stack([trials - successes, successes]), {"group": np.arange(4)})
    term = kernels.Term("level", "group", kernels.Normal(-1.0, 3.0))
    model = kernels.Model(cells, {"group": kernels.Factor(4)}, (term,), kernels.Sequential())

    def run(model):
        algorithm = kernels.polya_gamma_gibbs(model)
        return kernels.run_chain(jax.random.key(0), algorithm, algorithm.init(), 20_000, 200)[1]

    draws = np.asarray(jax.jit(run)(model).effects["level"]).reshape(-1, 4)
    size = effective_size(draws[None])
    assert size.min() > 2000  # which takes the Metropolis step

    grid = np.linspace(-20, 20, 40_001)[:, None]
    log_density = successes * grid - trials * np.logaddexp(0, grid) - (grid + 1) ** 2 / 18
    cdf = special.softmax(log_density, axis=0).cumsum(axis=0)
    for level in (0.05, 0.5, 0.95):
        below = (draws < grid[(cdf < level).sum(axis=0), 0]).mean(axis=0)
        assert np.all(np.abs(below - level) < 4 * np.sqrt(level * (1 - level) / size))


def chain(key, counts, model):
    model = dataclasses.replace(model, cells=kernels.Cells(counts, model.cells.index))
    algorithm = kernels.polya_gamma_gibbs(model)
    return kernels.run_chain(key, algorithm, algorithm.init(None, key), 3, 2, keep=lambda *x: x)[1]


@pytest.mark.parametrize("family", calibration.FAMILIES)
def test_lowers_with_no_host_on_a_gpu_and_no_batch_of_lapack_calls_on_a_cpu(family):
    model, _, counts = calibration.simulate(family, 2)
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
    model, _, counts = calibration.simulate(family, 1)
    model = jax.tree.map(lambda x: x.astype(dtype) if np.result_type(x) == "f4" else x, model)
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        state, _ = jax.eval_shape(chain, jax.random.key(0), counts[0].astype(dtype), model)
    assert {leaf.dtype for leaf in jax.tree.leaves(state)} == {np.dtype(dtype)}


def test_a_bound_on_rows_that_is_too_low_shows_and_a_loose_one_does_not():
    model, _, counts = calibration.simulate("binary", 1)
    model = dataclasses.replace(model, terms=model.terms[:1], rows=20)
    sparse = counts[0] * (np.arange(counts.shape[2]) < 15)
    run = jax.jit(chain, compiler_options={"xla_backend_optimization_level": 0})
    assert run(jax.random.key(0), sparse, model)[1].is_finite.all()
    assert not run(jax.random.key(0), counts[0], model)[1].is_finite.any()
