"""The default model's accuracy on the proving ground. It exits 1 if a row falls short.

    python -m benchmarks.ground DATA [CASE ...] [--replicates 200] [--seed 0] [--out DIR]

Each sample's scores are kept in DIR, so a run can be resumed, or shared out by case.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

from benchmarks.ground.cases import CASES
from benchmarks.ground.scoring import Ground, summary


def scores_of(name: str, options: argparse.Namespace) -> pd.DataFrame:
    """Score the samples of one case that its file does not hold yet."""
    path = options.out / f"{name}-{options.method}-{options.draws or 'mixed'}-{options.seed}.csv"
    settings = {"method": options.method}
    if options.draws:  # The cells have no previous answers, so only the model without them is used.
        settings |= {"chains": 1, "draws": options.draws, "previous": False}
    done = pd.read_csv(path)["replicate"].nunique() if path.exists() else 0
    if done < options.replicates:
        ground = Ground(CASES[name], CASES[name].population(options.data))
        for replicate in range(done, options.replicates):
            scores = ground.scores(options.seed, replicate, **settings)
            scores = scores.assign(case=name, replicate=replicate)
            scores.to_csv(path, mode="a", header=not replicate, index=False)
    return pd.read_csv(path).query(f"replicate < {options.replicates}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    # With 200, a single figure's coverage has a Monte Carlo error of 1.5 points.
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--draws", type=int, help="one chain of so many, in place of the default")
    parser.add_argument("--out", type=Path, default=Path("results/ground"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    table = summary(pd.concat(scores_of(name, options) for name in options.cases))
    means = table.groupby("domains", sort=False)[["coverage", "mse_ratio", "score_ratio"]].mean()
    print(f"{table.round(3).to_string()}\n\nMeans over the cases\n{means.round(3).to_string()}")
    if not table["holds"].all():
        sys.exit(f"{(~table['holds']).sum()} of {len(table)} rows fall short")


if __name__ == "__main__":
    main()
