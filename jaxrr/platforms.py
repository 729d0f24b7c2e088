"""Every choice between what suits a CPU and what suits an accelerator.

Compiled code chooses through `lax.platform_dependent`, so a program that is lowered for a GPU has
the GPU's branch even on a machine without one.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import lax


class Tuning(NamedTuple):
    """The sizes of the pieces that work is cut into."""

    gram_entries: int  # of a product of covariates, formed at a time
    edge_entries: int  # of the solver's edge, whitened at a time
    polya_gamma_rows: int  # that are drawn together
    polya_gamma_chunks: int  # a chunk of jumps is those rows over this
    predicted_cells: int  # in one step of a prediction
    unrolled: int  # steps of a short scan
    widest_by_elements: int  # of blocks that are factorized together, without a library's call
    widest_at_once: int  # of a block tridiagonal matrix that is factorized as a dense one
    stored_together: int  # entries of the largest array whose draws share a store with others
    sums_by_products: bool
    fixed_loops: bool  # whether to do spare work, where a loop's length would depend on the data


# A CPU's pieces stay in its cache. An accelerator's make for few launches of kernels, which cost it
# more than their arithmetic does.
CPU = Tuning(
    gram_entries=2**17,
    edge_entries=2**17,
    polya_gamma_rows=2**16 - 1,
    polya_gamma_chunks=8,
    predicted_cells=128,
    unrolled=1,
    widest_by_elements=20,
    widest_at_once=0,
    stored_together=0,
    sums_by_products=True,
    fixed_loops=False,
)
ACCELERATOR = Tuning(
    gram_entries=2**26,
    edge_entries=2**40,
    polya_gamma_rows=2**21,
    polya_gamma_chunks=1,
    predicted_cells=2**16,
    unrolled=16,
    widest_by_elements=2,
    widest_at_once=512,
    stored_together=4096,
    sums_by_products=False,
    fixed_loops=True,
)
CPU_COMPILER_OPTIONS = {
    "xla_backend_optimization_level": 1,  # compiles a sixth sooner, and runs as fast
    # Each core has its own job, so splitting small loops between threads only costs time.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
}


def on_cpu() -> bool:
    """Whether the default device is a CPU. This is for the host's decisions, such as batching."""
    return jax.default_backend() == "cpu"


def tuned(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(tuning, *arguments)`, with the `Tuning` of whichever platform runs it."""
    cpu, default = (functools.partial(function, tuning) for tuning in (CPU, ACCELERATOR))
    return lax.platform_dependent(*arguments, cpu=cpu, default=default)


def by_tuning(function: Callable[..., Any], *arguments: Any) -> dict[Tuning, Any]:
    """`tuned`, for results whose shapes depend on the tuning. The other platform's are zeros."""
    tunings = CPU, ACCELERATOR
    shapes = {one: jax.eval_shape(functools.partial(function, one), *arguments) for one in tunings}

    def among_zeros(tuning: Tuning, *arguments: Any) -> dict[Tuning, Any]:
        return jax.tree.map(jax.numpy.zeros_like, shapes) | {tuning: function(tuning, *arguments)}

    return tuned(among_zeros, *arguments)


def map_one(function: Callable[..., Any], *arguments: Any) -> Any:
    """Map over a first axis of length 1, without the loop or the batch that mapping would add."""
    result = function(*jax.tree.map(lambda leaf: leaf[0], arguments))
    return jax.tree.map(lambda leaf: leaf[None], result)


def map_or_vmap(function: Callable[..., Any], *arguments: Any) -> Any:
    """`vmap`, or a loop on a CPU, where a batch only adds copies and a longer program."""
    function = jax.jit(function)  # so that both ways share one trace
    return lax.platform_dependent(
        *arguments,
        cpu=lambda *arguments: lax.map(lambda one: function(*one), arguments),
        default=jax.vmap(function),
    )


def unbatched_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """On a CPU, make `vmap` of the function a loop. It then has no reverse derivative.

    jaxlib hands a batch of LAPACK calls to XLA's threads and waits for them on one of those
    threads, so as many batches at once as there are cores wait for ever.
    """
    function = jax.jit(function)
    looped = jax.custom_batching.sequential_vmap(function)
    return lambda *arguments: lax.platform_dependent(*arguments, cpu=looped, default=function)


def short_scan(step: Callable[..., Any], first: Any, inputs: Any, reverse: bool = False) -> Any:
    """`lax.scan` of a few small steps, which an accelerator writes out so that they can fuse."""
    length = len(jax.tree.leaves(inputs)[0])
    if length == 1:
        last, outputs = step(first, jax.tree.map(lambda one: one[0], inputs))
        return last, jax.tree.map(lambda one: one[None], outputs)

    def scan(tuning: Tuning, first: Any, inputs: Any) -> Any:
        return lax.scan(step, first, inputs, reverse=reverse, unroll=min(length, tuning.unrolled))

    return tuned(scan, first, inputs)
