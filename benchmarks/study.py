"""`jaxrr simulate` on two cores against one and, on a GPU, against the times set for an H100."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp

import jaxrr
from benchmarks import inputs, measure
from benchmarks.inputs import PANEL
from benchmarks.measure import (
    Comparison,
    best_seconds,
    quick,
    real_data,
    run_process,
    timed,
    wanted,
)
from jaxrr import datasets
from jaxrr.random import polya_gamma
from jaxrr.runner.batches import cores
from jaxrr.runner.programs import on_cpu

PUBLISHED = ["cross_sectional", "longitudinal"]
MOST_GB = 3
H100 = "the target for an H100"


def compare() -> Iterator[Comparison]:
    replicates = measure.replicates()
    if cores() > 1 and wanted(job := f"study of {PANEL}, two cores against one"):
        yield from _two_cores(job, replicates)
    if not on_cpu():
        yield from _on_accelerator(replicates)


def _simulate(
    replicates: int, *options: object, cores: int = 0, **environment: str
) -> tuple[float, float]:
    command = [sys.executable, "-m", "jaxrr", "simulate", "--replicates", replicates, *options]
    if folder := real_data():
        command += ["--population", folder / "pulse" / "phase1.parquet"]
    if quick():
        command += ["--draws", 32, "--fraction", 0.002, "--estimators", PUBLISHED[0]]
    with tempfile.TemporaryDirectory() as out:
        return run_process([*command, "--out", Path(out, "study")], cores, **environment)


def _two_cores(job: str, replicates: int) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as cache:
        settings = {"JAX_PLATFORMS": "cpu"} | measure.own_cache(cache)
        first = _simulate(2, cores=2, **settings)[0]
        (two, peak), (one, peer_peak) = (_simulate(replicates, cores=n, **settings) for n in (2, 1))
    note = f"{replicates} replicates, after a run of 2 that filled the cache in {first:.0f} s"
    yield Comparison(
        job, "s", two, "one core", one, 1.8, note=note, peak_gb=peak, peer_peak_gb=peer_peak
    )
    yield Comparison(f"{job}: peak memory", "GB", peak, "the limit", MOST_GB, 1, peak_gb=peak)


def _on_accelerator(replicates: int) -> Iterator[Comparison]:
    # The targets are for 100 replicates of 2,000 sweeps.
    settings = {"note": f"{replicates} replicates", "target": 1 if replicates == 100 else None}
    if wanted(job := f"accelerator: published study of {PANEL}, cold"):
        with tempfile.TemporaryDirectory() as cache:
            options = "--estimators", ",".join(PUBLISHED), "--draws", 1500
            seconds, peak = _simulate(replicates, *options, **measure.own_cache(cache))
        yield Comparison(job, "s", seconds, H100, 45, peak_gb=peak, **settings)
    given = inputs.panel("ordinal")
    if wanted(job := f"accelerator: published study of {PANEL}, compiled"):
        data = given.data.assign(size=datasets.pulse_sizes(given.data, given.response, "published"))
        options = given.without("weights").roles | {"estimators": PUBLISHED, "size": "size"}
        options |= {"replicates": replicates, "warmup": 500, "draws": 32 if quick() else 1500}
        first, second = (
            timed(lambda: jaxrr.simulate(given.formula, data, "ordinal", **options))[1]
            for _ in range(2)
        )
        yield Comparison(job, "s", second, H100, 10, compile_seconds=first - second, **settings)
    if wanted(job := f"accelerator: polya_gamma with the weights of {PANEL}"):
        weights = jnp.asarray(given.data["weight"] / given.data["weight"].mean(), jnp.float32)
        h, key = jnp.tile(weights, 1 if quick() else 64), jax.random.key(0)
        z, draw = 1.5 * jax.random.normal(key, h.shape), jax.jit(polya_gamma)
        rate = h.size / best_seconds(lambda: draw(key, h, z).block_until_ready())
        yield Comparison(job, "draws/s", rate, H100, 5e9, 1, higher_is_better=True)
