"""The default model against the published one on Household Pulse, for each response and design.

    python -m benchmarks.accuracy PULSE --out DIR [--only anxiety/heavy ...]

Studies resume from DIR, so the table can be filled in over several runs.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

import jaxrr
from jaxrr import datasets
from jaxrr.cli.simulate import pulse_study

ESTIMATORS = ["longitudinal", "default", "default_without_previous"]
WITH_ALL_ESTIMATORS = ("anxiety/published", "tenure/published")  # as `jaxrr simulate` runs them
CLUSTER_SIZE, CLUSTER_CORRELATION = 40, 0.05
STUDIES = [
    *map("/".join, itertools.product(datasets.RESPONSES, ("published", "heavy"))),
    "gad2/clustered",
]


def made_up_clusters(population: pd.DataFrame, column: str) -> np.ndarray:
    """Pulse has no clusters, so respondents of a state are grouped by a noisy mean answer."""
    answers = population[column].cat.codes.groupby(population["id"]).mean()
    states = population.groupby("id")["state"].first()
    noise = np.random.default_rng(0).normal(size=len(answers))
    score = CLUSTER_CORRELATION**0.5 * (answers - answers.mean()) / answers.std() + noise
    return population["id"].map(score.groupby(states).rank() // CLUSTER_SIZE).to_numpy()


def run_study(pulse: Path, name: str, replicates: int, out: Path):
    response, design = name.split("/")
    chosen, population = datasets.RESPONSES[response], datasets.pulse(pulse, response)
    estimators = None if name in WITH_ALL_ESTIMATORS else list(ESTIMATORS)
    if design == "clustered":
        population["cluster"] = made_up_clusters(population, chosen.column)
        sampling = jaxrr.sampling.Clustered("cluster", 0.02, strata="state")
        estimators.append({"default_ignoring_clusters": {"cluster": None}})
    else:
        sampling = jaxrr.sampling.PPS(datasets.pulse_sizes(population, chosen.column, design))
    return pulse_study(
        population,
        response,
        sampling=sampling,
        estimators=estimators,
        replicates=replicates,
        folder=out / f"{response}-{design}" / "replicates",
    )


def figures(study) -> pd.DataFrame:
    def third(domains: pd.DataFrame) -> pd.Series:
        return pd.qcut(domains.groupby("state")["population"].transform("sum"), 3, labels=False)

    table = study.metrics[["mse_ratio", "mse_ratio_mcse", "coverage", "coverage_mcse"]].copy()
    for at, name in enumerate(["small", "middle", "large"]):
        table[name] = study.metrics_for(where=lambda keys, at=at: third(keys) == at)["coverage"]
    for name in list(study.levels)[1:]:
        table[name] = study.sets.loc[name, "coverage"]
    table["scored"] = study.sets.loc["main", "scored"]
    return table.assign(failures=study.metrics["failures"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pulse", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/accuracy"))
    parser.add_argument("--only", nargs="+", default=STUDIES, metavar="RESPONSE/DESIGN")
    parser.add_argument("--replicates", type=int, default=100)
    arguments = parser.parse_args()
    for name in arguments.only:
        study = run_study(arguments.pulse, name, arguments.replicates, arguments.out)
        print(f"{name}\n{figures(study).round(4).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
