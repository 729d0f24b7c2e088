"""Every kernel lowers for CUDA, with nothing left for the host. Gibbs has more such tests."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest

from benchmarks import calibration
from jaxrr import kernels
from tests.kernels.test_jumps import tiny_model as with_jumps


def model(family):
    made, _, counts, _ = calibration.simulate(family, 1)
    return replace(made, cells=kernels.Cells(counts[0], made.cells.index))


KERNELS = {
    "nuts": lambda: kernels.nuts(model("ordinal"), 2),
    "variational": lambda: kernels.variational(model("ordinal")),
    "gibbs_jumps": lambda: kernels.polya_gamma_gibbs(with_jumps()),
    "nuts_jumps": lambda: kernels.nuts(with_jumps(), 2),
    "variational_jumps": lambda: kernels.variational(with_jumps()),
    "warner_grid": lambda: kernels.warner_grid(20, 50, 0.8),
    "warner_gibbs": lambda: kernels.warner_gibbs(20, 50, 0.8),
    "warner_blocked": lambda: kernels.warner_blocked(20, 50, 0.8),
    "shares_slice": lambda: kernels.shares_slice(
        *map(np.float32, ([[1, 1, 1]], [np.eye(3)], [1, 1, 1], [[1, -1, 0], [0, 1, -1]]))
    ),
}
STARTS = {name: 0.5 for name in KERNELS if "warner" in name} | {"shares_slice": np.full(3, 1 / 3)}


@pytest.mark.parametrize("name", KERNELS)
def test_lowers(name):
    kernel = KERNELS[name]()

    def chain(key):
        return kernels.run_chain(key, kernel, kernel.init(STARTS.get(name), key), 2)[1]

    keys = jax.random.split(jax.random.key(0))
    text = jax.export.export(jax.jit(jax.vmap(chain)), platforms=["cuda"])(keys).mlir_module()
    assert not re.search(r"custom_call @\w*(callback|lapack)|stablehlo.(in|out)feed", text)
