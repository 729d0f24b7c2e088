from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrr.runner import batches


def scaled_sum(job, scale):
    return {"sum": job.sum() * scale}


@pytest.mark.parametrize("width", [1, 3, 50])
def test_jobs_come_back_in_order_whatever_the_width(width):
    jobs = np.arange(14, dtype=np.float32).reshape(7, 2)
    result = batches.map_jobs(scaled_sum, jobs, 2.0, job_bytes=1, cpu_width=width)
    np.testing.assert_array_equal(result["sum"], 2 * jobs.sum(axis=1))


def test_a_float64_scope_reaches_the_workers():
    jobs = np.full((4, 1), 1 + 1e-12)
    with jax.enable_x64():
        assert (batches.map_jobs(scaled_sum, jobs, 1.0, job_bytes=1)["sum"] == jobs[:, 0]).all()


@given(st.integers(1, 500), st.integers(1, 200))
def test_an_accelerator_takes_what_fits_in_even_batches(jobs, fitting):
    class Randomization:
        def memory_stats(self):
            return {"bytes_limit": (fitting + 0.5) / 0.7}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "on_cpu", lambda: False)
        patch.setattr(jax, "local_devices", lambda: [Randomization()])
        width = batches.batch_width(jobs, job_bytes=1)
    assert width <= fitting and -(-jobs // width) == -(-jobs // fitting)


@pytest.mark.parametrize("statistics", [None, {}])
def test_an_accelerator_that_reports_no_memory_is_taken_to_be_small(monkeypatch, statistics):
    device = SimpleNamespace(memory_stats=lambda: statistics)
    monkeypatch.setattr(batches, "on_cpu", lambda: False)
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert batches.batch_width(100, job_bytes=3e8) == 4


def test_threads_run_only_a_little_ahead():
    started = []
    results = batches.in_threads(started.append, range(100), threads=2)
    next(results)
    assert len(started) <= 5
