"""Independent jobs (replicates, chains, data sets) run in batches on every core or device."""

import functools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import PyTree
from threadpoolctl import ThreadpoolController

from jaxrr.platforms import map_one
from jaxrr.runner.limits import cores
from jaxrr.runner.programs import on_cpu, program

UNREPORTED_DEVICE_BYTES = 2e9  # taken to be the memory of an accelerator that reports none

_accelerator = threading.Lock()


def workers() -> int:
    """Count the batches that run at once: one a core on a lone CPU device, and else one."""
    return cores() if on_cpu() and jax.local_device_count() == 1 else 1


def most_on_a_device(job_bytes: float, cpu_width: int = 1) -> int:
    """Count the jobs that one `vmap` may hold: `cpu_width` on a CPU, and else what fits."""
    if on_cpu():
        return cpu_width
    reported = jax.local_devices()[0].memory_stats() or {}
    return max(1, int(0.7 * reported.get("bytes_limit", UNREPORTED_DEVICE_BYTES) / job_bytes))


def batch_width(jobs: int, job_bytes: float, cpu_width: int = 1) -> int:
    """Choose the jobs in one batch over all devices, so that the batches are few and even."""
    most, devices = most_on_a_device(job_bytes, cpu_width), jax.local_device_count()
    lanes = devices * workers()
    rounds = math.ceil(jobs / (lanes * most))
    return devices * math.ceil(jobs / (lanes * rounds))


def _over_jobs(function: Callable[..., PyTree], batch: PyTree, shared: tuple) -> PyTree:
    def on_device(batch: PyTree, shared: tuple[PyTree, ...]) -> PyTree:
        if len(jax.tree.leaves(batch)[0]) > 1:
            return jax.vmap(lambda job: function(job, *shared))(batch)
        # A lone job keeps its conds and loops, which vmap would turn into selects.
        return map_one(lambda job: function(job, *shared), batch)

    if jax.local_device_count() == 1:
        return on_device(batch, shared)
    split, whole = PartitionSpec("job"), PartitionSpec()
    mesh = Mesh(jax.local_devices(), ("job",))
    return jax.shard_map(
        on_device, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False
    )(batch, shared)


def run_batch(
    function: Callable[..., PyTree], batch: PyTree, *shared: PyTree
) -> tuple[PyTree, float]:
    """`function(job, *shared)` for a stack of jobs, as NumPy arrays, and the seconds that it ran.

    Compiled programs are kept by `function`, so it must be the same object each time, with static
    settings inside `shared`.
    """
    executable = program(_over_jobs, (function,), (batch, shared))
    # An accelerator holds one batch at a time, while other threads compile or work on the host.
    with nullcontext() if on_cpu() else _accelerator:
        start = time.perf_counter()
        return jax.device_get(executable(batch, shared)), time.perf_counter() - start


def in_threads(function: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    """`map` on several threads, running only a little ahead so that results do not pile up."""
    if threads == 1:
        yield from map(function, items)
        return
    double = jax.dtypes.canonicalize_dtype(float) == np.float64

    def call(item: Any) -> Any:
        with jax.enable_x64(double):  # the caller's scope does not reach this thread
            return function(item)

    pool = ThreadPoolExecutor(threads)
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(pool.submit(call, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def single_threaded_algebra() -> AbstractContextManager[Any]:
    """Keep BLAS and LAPACK to one thread, since each core has its own job."""
    return _algebra_libraries().limit(limits=1)


@functools.cache
def _algebra_libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (JAX's LAPACK, which must be loaded to be limited)

    return ThreadpoolController()


def in_batches(jobs: Sequence[int], width: int) -> list[np.ndarray]:
    """Cut the jobs' numbers into batches of at most `width`."""
    return [np.asarray(jobs[start : start + width]) for start in range(0, len(jobs), width)]


def map_jobs(
    function: Callable[..., PyTree],
    jobs: PyTree,
    *shared: PyTree,
    job_bytes: float,
    cpu_width: int = 1,
) -> PyTree:
    """Like `vmap` over the first axis of `jobs`, in batches, returning NumPy arrays."""
    count = len(jax.tree.leaves(jobs)[0])
    width = batch_width(count, job_bytes, cpu_width)

    def run(numbers: np.ndarray) -> PyTree:
        # A short last batch repeats its jobs, so that it is the same program.
        batch = jax.tree.map(lambda leaf: leaf[np.resize(numbers, width)], jobs)
        return jax.tree.map(
            lambda leaf: leaf[: len(numbers)], run_batch(function, batch, *shared)[0]
        )

    with single_threaded_algebra():
        results = list(in_threads(run, in_batches(range(count), width), workers()))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *results)
