"""The kernels that one Gibbs sweep launches on an H100, with 100 replicates in one `vmap`.

XLA's own compiler makes the program, on any machine, and nothing is run. At a few microseconds
each, launches are expected to set a sweep's time. The counts need the packages `jax-cuda13-plugin`
and `jax-cuda13-pjrt`, at JAX's version, and `nvidia-cuda-nvcc`.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec

import jax
import numpy as np

from benchmarks import h100, inputs
from benchmarks.measure import Comparison, timed, wanted
from jaxrr import embedding, kernels
from jaxrr.random.uniform import as_key
from jaxrr.runner.engines import with_jumps_bound

REPLICATES, SWEEPS = 100, 10_000


def _of_study(**settings: str) -> kernels.Model:
    return with_jumps_bound(inputs.prepare(inputs.subsample("ordinal"), **settings).model)


def _from_arrays() -> kernels.Model:
    rng, rows = np.random.default_rng(0), 2000
    prior = kernels.Exchangeable(kernels.HalfNormal(1.0))
    groups = {
        f"of {count}": (rng.integers(count, size=rows), count, prior) for count in (6, 12, 50)
    }
    answers, columns = rng.integers(4, size=rows), rng.normal(size=(rows, 3))
    return embedding.model_from_arrays(answers, columns, categories=4, groups=groups)


BUDGETS: dict[str, tuple[Callable[[], kernels.Model], int]] = {
    "longitudinal": (lambda: _of_study(preset="published"), 150),
    "default": (_of_study, 300),
    "an ordinal model_from_arrays with three groups": (_from_arrays, 100),
}


def can_compile() -> bool:
    return find_spec("jax_cuda13_plugin") is not None


def compare() -> Iterator[Comparison]:
    if not can_compile():
        print("launches: skipped, since jax-cuda13-plugin is not installed", file=sys.stderr)
        return
    for job in filter(wanted, BUDGETS):
        build, budget = BUDGETS[job]
        found, seconds = timed(lambda: a_sweep(build()))  # noqa: B023
        note = f"{found['library calls']} library calls; {found['host waits']} waits for the host"
        figures = "launches", found["kernels"], "the budget", budget, 1
        yield Comparison(job, *figures, note=note, compile_seconds=seconds)


def a_sweep(model: kernels.Model) -> dict[str, int]:
    """The counts of `h100.launches` for one sweep, without those that set a chain up."""

    def chain(seed: jax.Array, cells: kernels.Cells, model: kernels.Model) -> kernels.Position:
        kernel = kernels.polya_gamma_gibbs(replace(model, cells=cells))
        return kernels.run_chain(as_key(seed), kernel, kernel.init(), 100, SWEEPS - 100)[1]

    def stacked(leaf: np.ndarray) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((REPLICATES, *leaf.shape), leaf.dtype)

    model = jax.device_put(model)
    each = jax.tree.map(stacked, (np.zeros(2, np.uint32), model.cells))
    program = h100.compile_for_h100(jax.vmap(chain, (0, 0, None)), *each, model)
    counts = h100.launches(program)
    return {kind: counts[kind] // SWEEPS for kind in ("kernels", "library calls", "host waits")}
