"""Independent jobs (replicates, chains, data sets) run in batches on every core or device."""

import functools
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import PyTree
from threadpoolctl import threadpool_limits

# Each core has its own job, so XLA's splitting of small loops between threads only costs time.
CPU_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
}


class Batch(NamedTuple):
    jobs: np.ndarray
    result: PyTree  # NumPy arrays whose first axis is the job
    seconds: float  # running, not compiling


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def workers() -> int:
    """Batches that run at once: one a core on a lone CPU device, else one across all devices."""
    return cores() if on_cpu() and jax.local_device_count() == 1 else 1


def batch_width(jobs: int, job_bytes: float, cpu_width: int = 1) -> int:
    """Jobs in one `vmap`: `cpu_width` on a CPU, and what fits in memory on an accelerator."""
    devices = jax.local_device_count()
    if on_cpu():
        most = cpu_width
    else:
        most = max(1, int(0.7 * jax.local_devices()[0].memory_stats()["bytes_limit"] / job_bytes))
    lanes = devices * workers()
    rounds = math.ceil(jobs / (lanes * most))
    return devices * math.ceil(jobs / (lanes * rounds))


@functools.lru_cache(maxsize=64)
def compiled(function: Callable[..., Any]) -> Any:
    """`jax.jit` with the options that suit the device. Only an outermost `jit` may have them."""
    return jax.jit(function, compiler_options=CPU_OPTIONS if on_cpu() else None)


@functools.lru_cache(maxsize=64)
def _over_jobs(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    def on_device(batch: PyTree, shared: tuple[PyTree, ...]) -> PyTree:
        if len(jax.tree.leaves(batch)[0]) > 1:
            return jax.vmap(lambda job: function(job, *shared))(batch)
        # A lone job keeps its conds and loops, which vmap would turn into selects.
        result = function(jax.tree.map(lambda leaf: leaf[0], batch), *shared)
        return jax.tree.map(lambda leaf: leaf[None], result)

    if jax.local_device_count() == 1:
        return on_device
    split, whole = PartitionSpec("job"), PartitionSpec()
    mesh = Mesh(jax.local_devices(), ("job",))
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False
    )


def run_batches(
    function: Callable[..., PyTree],
    make_batch: Callable[[np.ndarray], PyTree],
    jobs: Sequence[int],
    *shared: PyTree,
    width: int,
) -> Iterator[Batch]:
    """Yield `function(job, *shared)` for all jobs, in order, compiling once.

    `make_batch(numbers)` stacks those jobs' arguments. Compiled programs are kept by `function`,
    so it must be the same object each time, with static settings inside `shared`.
    """
    program = compiled(_over_jobs(function))
    chunks = [np.asarray(jobs[start : start + width]) for start in range(0, len(jobs), width)]
    double = jax.dtypes.canonicalize_dtype(float) == np.float64
    first = make_batch(np.resize(chunks[0], width))
    executable = program.lower(first, shared).compile()

    def run(numbers: np.ndarray) -> Batch:
        with jax.enable_x64(double):  # the caller's scope does not reach this thread
            batch = first if numbers is chunks[0] else make_batch(np.resize(numbers, width))
            start = time.perf_counter()
            result = jax.device_get(executable(batch, shared))
        result = jax.tree.map(lambda leaf: leaf[: len(numbers)], result)
        return Batch(numbers, result, time.perf_counter() - start)

    with threadpool_limits(1):
        yield from in_threads(run, chunks)


def in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """`map` on every worker, running only a little ahead so that results do not pile up."""
    pool = ThreadPoolExecutor(workers())
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_jobs(
    function: Callable[..., PyTree],
    jobs: PyTree,
    *shared: PyTree,
    job_bytes: float,
    cpu_width: int = 1,
) -> PyTree:
    """Like `vmap` over the first axis of `jobs`, in batches, returning NumPy arrays."""
    count = len(jax.tree.leaves(jobs)[0])
    batches = run_batches(
        function,
        lambda numbers: jax.tree.map(lambda leaf: leaf[numbers], jobs),
        range(count),
        *shared,
        width=batch_width(count, job_bytes, cpu_width),
    )
    return jax.tree.map(lambda *parts: np.concatenate(parts), *(batch.result for batch in batches))
