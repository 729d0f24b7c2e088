"""Time and peak memory at ten times the usual size, against ten times those at the usual size.

Each size runs in a fresh process on one core, with one chain of a fixed length. Compiling is left
out of the time. Answers grow with the areas and the waves, and the larger jobs of rows and of areas
have enough to need float64. A study's memory should not grow with replicates, so that target is 9x.
"""

import functools
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import jax

import jaxrr
from benchmarks import inputs
from benchmarks.measure import Comparison, quick, run_process, wanted

USUAL = {"rows": 100_000, "areas": 300, "waves": 12, "replicates": 10}
QUICK = {"rows": 200, "areas": 12, "waves": 2, "replicates": 1}
ANSWERS_A_DOMAIN, GRID_WIDTH = 5, 20
CHAIN = {"chains": 1, "warmup": 20, "draws": 250}

Work = Callable[[], object]


def compare() -> Iterator[Comparison]:
    for case, size in (QUICK if quick() else USUAL).items():
        for measure, unit in ("time", "s"), ("memory", "GB"):
            if not wanted(job := f"{size:,} to {10 * size:,} {case}: {measure}"):
                continue
            usual, tenfold = _measured(case, size), _measured(case, 10 * size)
            yield Comparison(
                job,
                unit,
                tenfold[measure],
                "ten times the usual size's",
                10 * usual[measure],
                9 if (case, measure) == ("replicates", "memory") else 1,
                compile_seconds=tenfold["compiling"],
                peer_compile_seconds=usual["compiling"],
                peak_gb=tenfold["memory"],
                peer_peak_gb=usual["memory"],
            )


@functools.cache
def _measured(case: str, size: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "seconds.json")
        peak = run_process([sys.executable, "-m", "benchmarks.growth", case, size, result])[1]
        return json.loads(result.read_text()) | {"memory": peak}


def _rows(rows: int) -> Work:
    given = inputs.continuous(rows)
    return lambda: jaxrr.fit(given.formula, given.data, **given.roles, **CHAIN)


def _panel(areas: int = 50, waves: int = 12) -> Work:
    """The default ordinal model, with the areas on a grid."""
    answers = ANSWERS_A_DOMAIN * areas * waves
    given = inputs.invented(
        "ordinal", areas=areas, waves=waves, answers=answers, stay=2 / waves, area_sd=0.3, phi=0.7
    )
    pairs = [(at - GRID_WIDTH, at) for at in range(GRID_WIDTH, areas)]
    pairs += [(at - 1, at) for at in range(areas) if at % GRID_WIDTH]
    settings = given.roles | CHAIN | {"adjacency": pairs, "previous": False}
    return lambda: jaxrr.fit(given.formula, given.data, given.family, **settings)


def _study(replicates: int) -> Work:
    population = jaxrr.datasets.synthetic_panel("gad2", 20_000 if quick() else 195_000)
    settings = {"area": "state", "time": "week", "unit": "id", "size": "weight", "warmup": 20}
    settings |= {"estimators": ["default"], "draws": 32, "replicates": replicates}
    return lambda: jaxrr.simulate("gad2 ~ sex + race + age", population, **settings).metrics


def prepared(case: str, size: int) -> Work:
    make = {"rows": _rows, "areas": _panel, "waves": _panel, "replicates": _study}[case]
    return make(**{case: size})


def seconds(work: Work) -> dict[str, float]:
    """Of running, and of tracing, lowering and compiling."""
    spans = []

    def listen(event: str, start: float, end: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end))

    jax.monitoring.register_event_time_span_listener(listen)
    began = reached = time.time()
    work()
    whole, compiling = time.time() - began, 0.0
    for start, end in sorted(spans):  # the trace of a function holds those of its parts
        compiling += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return {"time": whole - compiling, "compiling": compiling}


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxrr.errors.MixingWarning)
    Path(sys.argv[3]).write_text(json.dumps(seconds(prepared(sys.argv[1], int(sys.argv[2])))))
