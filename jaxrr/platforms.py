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


# A CPU's pieces stay in its cache, and an accelerator's make for few trips round any loop.
CPU = Tuning(2**16, 2**17, 2**16 - 1, 8, 128)
ACCELERATOR = Tuning(2**26, 2**40, 2**21, 1, 2**16)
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
