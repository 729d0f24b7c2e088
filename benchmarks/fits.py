"""`jaxrr fit` from the shell with no compilation cache, poststratifying, and repeated fits.

The cold fits are of the default nominal model of tenure, without the calibration, which NumPyro
lacks. They are timed from the start of the process. jaxrr runs four chains until R-hat is 1.01 as
well; the peer runs a chain on each core, and is credited with the moment at which its rate of
effective draws would reach 400.
"""

import functools
import gc
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import psutil

import jaxrr
from benchmarks import inputs
from benchmarks.inputs import PANEL, Input
from benchmarks.measure import (
    Comparison,
    best_seconds,
    own_cache,
    peer_seconds,
    quick,
    real_data,
    run_process,
    timed,
    wanted,
)
from jaxrr import datasets

ESS, FITS = (20, 10) if quick() else (400, 200)
SMALL, FULL, TENFOLD = "500 rows", f"all of {PANEL}", f"ten times {PANEL}"
MOST_GB = 4


def compare() -> Iterator[Comparison]:
    warnings.simplefilter("ignore", jaxrr.errors.MixingWarning)
    yield from (_against_script(size) for size in (SMALL, FULL) if wanted(_cold_job(size)))
    yield from _growth()
    jobs = {
        "the tenure example, peak memory": _example if real_data() and not quick() else None,
        "poststratify to states and weeks": _poststratify,
        "a second fit of similar size": _second_fit,
        f"memory over {FITS} small fits": _many_fits,
    }
    yield from (work(job) for job, work in jobs.items() if work and wanted(job))


@functools.cache
def _tenure(size: str) -> Input:
    given = inputs.panel("nominal").without("unit")
    rows = 500 if size == SMALL else 2000 if quick() else len(given.data)
    data = given.data.sample(rows, random_state=0)
    return given._replace(data=pd.concat([data] * (10 if size == TENFOLD else 1)))


def _cold_job(size: str) -> str:
    return f"cold fit to an effective size of {ESS}, {size}"


@functools.cache
def _cold(size: str) -> tuple[float, float, float]:
    """Seconds, peak memory and the effective size reached. The posterior is one NumPyro can fit."""
    given = _tenure(size)
    with tempfile.TemporaryDirectory() as name:
        survey, edges, summary = (Path(name, n) for n in ("a.parquet", "b.csv", "c.csv"))
        given.data.to_parquet(survey, index=False)
        given.roles["adjacency"].to_csv(edges, index=False)
        command = [sys.executable, "-m", "jaxrr", "fit", given.formula, survey, "--ess", ESS]
        command += ["--family", "nominal", "--adjacency", edges, "--summary", summary]
        command += ["--weights", "weight", "--area", "state", "--time", "week"]
        command += ["--no-calibrate"]
        command += ["--draws", "10", "--chains", "1"] * quick()
        cache = {} if quick() else own_cache(name)
        return *run_process(command, **cache), pd.read_csv(summary)["ess"].min()


def _against_script(size: str) -> Comparison:
    given, (seconds, peak, reached) = _tenure(size), _cold(size)
    prepared = inputs.prepare(given)
    (basis, profiles), records = inputs.area_values(prepared.model), prepared.data.records
    with tempfile.TemporaryDirectory() as name:
        survey, areas, result = (Path(name, n) for n in ("a.parquet", "b.npz", "c.json"))
        given.data.iloc[records.rows].assign(weight=records.weights).to_parquet(survey, index=False)
        edges, changes = given.roles["adjacency"].to_numpy(), inputs.changes(prepared.model)
        np.savez(areas, basis=basis, profiles=profiles, edges=edges, changes=changes)
        script = [sys.executable, "-m", "benchmarks.numpyro_script"]
        peer, peer_peak = run_process([*script, survey, areas, ESS, peer_seconds(), result])
        report = json.loads(result.read_text())
    return Comparison(
        _cold_job(size),
        "s",
        seconds,
        "a tuned NumPyro script",
        peer + report["more"],
        2,
        note=f"jaxrr reached {reached:.0f}; the peer ran {peer:.0f} s, and {report['note']}",
        peer_compile_seconds=report["compiling"],
        peak_gb=peak,
        peer_peak_gb=peer_peak,
    )


def _growth() -> Iterator[Comparison]:
    for at, (what, unit) in enumerate([("time", "s"), ("memory", "GB")]):
        if wanted(job := f"growth of {what}, {TENFOLD}"):
            ours, once = _cold(TENFOLD), _cold(FULL)
            note = f"each row ten times; reached an effective size of {ours[2]:.0f}"
            peer = "ten times the single survey's"
            yield Comparison(
                job, unit, ours[at], peer, 10 * once[at], 1, note=note, peak_gb=ours[1]
            )


def _example(job: str) -> Comparison:
    files = [real_data() / "pulse" / n for n in ("phase1.parquet", "census_population_2020.csv")]
    script = Path(__file__).parents[1] / "examples" / "tenure.py"
    with tempfile.TemporaryDirectory() as out:
        seconds, peak = run_process([sys.executable, script, *files, "--out", out])
    return Comparison(
        job, "GB", peak, "the limit", MOST_GB, 1, note=f"{seconds:.0f} s", peak_gb=peak
    )


def _fit(given: Input, **settings: object) -> object:
    return jaxrr.fit(given.formula, given.data, given.family, **given.roles, **settings)


def _poststratify(job: str) -> Comparison:
    given, draws = inputs.subsample("ordinal").without("unit"), 50 if quick() else 1000
    roles = {name: column for name, column in given.roles.items() if name != "adjacency"}
    fit = _fit(given._replace(roles=roles), preset="published", chains=1, draws=draws, warmup=50)
    cells = datasets.synthetic_cells()

    def ours() -> pd.DataFrame:
        return fit.poststratify(cells, by=["state", "week"], finite=False)

    table, first = timed(ours)
    theirs, seconds = timed(lambda: _numpy_poststratify(fit.posterior.variables, cells))
    estimates = table.sort_values(["state", "week", "category"])["estimate"]
    np.testing.assert_allclose(estimates, theirs[0].ravel(), atol=1e-4)
    note = f"{12 * len(cells):,} cells, {draws:,} draws"
    best = best_seconds(ours, 2)
    peer = "NumPy, draws by cells"
    return Comparison(job, "s", best, peer, seconds, note=note, compile_seconds=first - best)


def _numpy_poststratify(variables: dict, cells: pd.DataFrame) -> list[np.ndarray]:
    """Mean, SD and interval by [state, week, category], a week at a time and in float32."""
    cutpoints, slopes, effects = (
        variables[name].draws[0].astype("f")
        for name in ("cutpoints", "coefficients", "area_effects")
    )
    state = np.searchsorted(variables["area_effects"].labels["area"], cells["state"])
    weights = np.eye(state.max() + 1)[state] * cells["count"].to_numpy()[:, None]
    weights = (weights / weights.sum(axis=0)).astype("f")
    fixed = slopes @ pd.get_dummies(cells[inputs.COVARIATES], drop_first=True).to_numpy("f").T
    shares = []
    for week in range(effects.shape[1]):
        logits, left = fixed + effects[:, week, state], 1
        for cutpoint in cutpoints[:, week].reshape(len(logits), -1).T:
            stop = left / (1 + np.exp(logits - cutpoint[:, None]))
            shares.append(stop @ weights)
            left = left - stop
        shares.append(left @ weights)
    draws = np.stack(shares, axis=2)
    return [draws.mean(axis=0), draws.std(axis=0), *np.quantile(draws, [0.025, 0.975], axis=0)]


def _small_fit(seed: int) -> None:
    """Of about 2,000 rows, which differ from seed to seed."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(1950, 2050)
    data = pd.DataFrame({"y": rng.integers(2, size=rows), "area": rng.integers(8, size=rows)})
    data["job"] = rng.choice(list("abcd"), rows)
    jaxrr.fit("y ~ job", data, area="area", chains=2, draws=250, seed=seed)


def _second_fit(job: str) -> Comparison:
    first, compiles = timed(lambda: _small_fit(0))[1], []

    def listen(event: str, seconds: float, **_: object) -> None:
        if event.endswith("backend_compile_duration"):
            compiles.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(listen)
    second = timed(lambda: _small_fit(1))[1]
    note = f"it compiled {len(compiles)} programs"
    return Comparison(
        job, "s", second, "the first", first, note=note, compile_seconds=sum(compiles)
    )


def _many_fits(job: str) -> Comparison:
    def resident_after(seeds: range) -> float:
        for seed in seeds:
            _small_fit(seed)
        gc.collect()
        return psutil.Process().memory_info().rss / 1e6

    early, late = resident_after(range(FITS // 10)), resident_after(range(FITS // 10, FITS))
    note = f"{(late - early) / (0.9 * FITS):.3f} MB more for each fit"
    return Comparison(job, "MB", late, f"after the first {FITS // 10}", early, note=note)
