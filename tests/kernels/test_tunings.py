"""An accelerator's way of doing the work gives the CPU's draws, and never waits for the host."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest

from benchmarks import calibration
from jaxrr import kernels, platforms
from jaxrr.linalg import cholesky, plan
from jaxrr.random import polya_gamma_sampler
from jaxrr.random.pg_draws import jumps_bound

QUICKLY = {"xla_backend_optimization_level": 0}


@pytest.fixture
def as_accelerator(monkeypatch):
    """Runs a function on the CPU with an accelerator's tuning, but the CPU's random bits."""
    tuning = platforms.ACCELERATOR._replace(polya_gamma_chunks=platforms.CPU.polya_gamma_chunks)

    def run(function):
        jax.clear_caches()
        with monkeypatch.context() as patch:
            patch.setattr(platforms, "CPU", tuning)
            found = function()
        jax.clear_caches()
        return found

    with jax.default_device(jax.devices("cpu")[0]):
        yield run


def example(family):
    model, _, counts, _ = calibration.simulate(family, 1)
    model = replace(model, cells=kernels.Cells(counts[0], model.cells.index))
    return replace(model, most_jumps=jumps_bound(model.family.binomials(counts[0])[0]))


def chain(model):
    kernel = kernels.polya_gamma_gibbs(model)
    return kernels.run_chain(jax.random.key(0), kernel, kernel.init(), 3)[1]


def test_a_chain_over_waves_has_the_same_draws(as_accelerator, monkeypatch):
    monkeypatch.setattr(
        plan.Plan, "candidates", lambda one, every=plan.Plan.candidates: [next(every(one))]
    )
    model = replace(example("binary"), common=("slopes",))
    assert plan.Plan(model).stages[0].along == "wave"

    def draws():
        return jax.device_get(jax.jit(lambda model: chain(model), compiler_options=QUICKLY)(model))

    jax.tree.map(
        lambda *x: np.testing.assert_allclose(*x, atol=1e-3), draws(), as_accelerator(draws)
    )


def test_too_low_a_bound_on_the_jumps_shows(as_accelerator):
    h = np.full(4000, 3, np.float32)

    def draws():
        return [polya_gamma_sampler(h, most)(jax.random.key(0), 1.0) for most in (bound, 9000)]

    bound = jumps_bound(h)
    (usual, unbounded), (bounded, short) = draws(), as_accelerator(draws)
    np.testing.assert_allclose([bounded, unbounded], [usual, usual], rtol=1e-5)
    assert np.isnan(short).all()


@pytest.mark.parametrize("width", [1, 2, 7, 20, 21])
def test_blocks_of_any_width_are_inverted_from_their_lower_triangles(width):
    columns = np.random.default_rng(0).normal(size=(3, width, 2 * width + 2))
    blocks = columns @ columns.mT
    found = jax.jit(cholesky.each_inverse_root, compiler_options=QUICKLY)(np.tril(blocks))
    np.testing.assert_allclose(found, np.linalg.inv(np.linalg.cholesky(blocks)), atol=1e-4)


@pytest.mark.parametrize("family", ["binary", "ordinal", "nominal"])
def test_no_loop_of_a_sweep_on_a_gpu_depends_on_the_data(family):
    def loops(model):
        kernel = kernels.polya_gamma_gibbs(model)
        step = jax.jit(jax.vmap(lambda key: kernel.step(key, kernel.init())))
        program = jax.export.export(step, platforms=["cuda"])(jax.random.split(jax.random.key(0)))
        tests = re.findall(r"cond \{(.*?)\} do \{", program.mlir_module(), re.DOTALL)
        return sum(not re.search(r"compare LT, %iterArg\w*, %c\w*,", test) for test in tests)

    model = example(family)
    assert loops(model) == 0 and loops(replace(model, most_jumps=None)) == 1
