"""What a NumPyro user would run in place of `jaxrr fit`: a chain on each core, from a file.

`python -m benchmarks.numpyro_script SURVEY.parquet AREAS.npz ESS SECONDS RESULT.json` samples the
default model of tenure for a bounded time, and reports how much longer the effective size needs.
The weights come scaled, and the R-hat limit that jaxrr keeps to is not asked of it.
"""

import json
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from benchmarks import numpyro_models as peers
from benchmarks.numpyro_runs import JUDGED_DRAWS, LONG_WARMUP, Sampler, least_size
from jaxrr.runner.batches import cores, in_threads

DRAWS = 1000  # over all chains
LEAST_SIZE = 50  # that is sure enough to extrapolate from


def main(survey: str, areas: str, ess: str, limit: str, result: str) -> None:
    data, arrays = pd.read_parquet(survey), np.load(areas)
    data["tenure"] = pd.Categorical(data["tenure"], list(data["tenure"].value_counts().index))
    roles = {"weights": "weight", "area": "state", "time": "week", "adjacency": arrays["edges"]}
    read = peers.Survey(data, "tenure", ["sex", "race", "age"], "nominal", scale=False, **roles)
    changes = peers.Changes(*arrays["changes"])
    sampler = Sampler(
        peers.default(read, arrays["basis"], arrays["profiles"], changes), LONG_WARMUP
    )
    chains, start = cores(), time.perf_counter()

    def chain(seed):
        return sampler.run(seed, max(DRAWS // chains, JUDGED_DRAWS), float(limit))

    runs = list(in_threads(chain, range(chains), chains))
    spent, count = time.perf_counter() - start, min(run.count for run in runs)
    share, size, note = 1.0, np.inf, "is extrapolated as if every draw were effective"
    if count >= JUDGED_DRAWS:
        kept = [run.draws for run in runs]
        size = least_size(
            jax.tree.map(lambda *x: np.concatenate([one[:, :count] for one in x]), *kept)
        )
        share, note = (
            size / (chains * count),
            f"is extrapolated from an effective size of {size:.0f}",
        )
    draws = float(ess) / share / chains
    needed = max(run.warmup_seconds + draws * run.draw_seconds for run in runs)
    if size < LEAST_SIZE:
        needed, note = (
            spent,
            f"was stopped at an effective size of {size:.0f}: the ratio is a floor",
        )
    report = {"more": needed - spent, "note": note, "compiling": sampler.compile_seconds}
    Path(result).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
