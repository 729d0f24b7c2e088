"""The studies in `stored/`, which jaxrr 0.2.0 wrote from invented data."""

from pathlib import Path

import numpy as np
import pandas as pd

import jaxrr

STORED = Path(__file__).parent / "stored"
POPULATION = pd.read_parquet(STORED / "population.parquet")
RACES = list(POPULATION["race"].cat.categories)
STATES = np.unique(POPULATION["state"])
PANEL = {
    "area": "state",
    "time": "week",
    "unit": "id",
    "adjacency": list(zip(STATES[1:], STATES[:-1], strict=True)),
}


def among_the_young(sample, cells):
    shares = jaxrr.direct(sample[sample["age"] < "45-49"], "gad2")
    return cells[["state"]].drop_duplicates().merge(shares, how="cross")


# The folder `format-1` is of "model", and `format-1-function` of "function". The others have only
# their `study.json`, in `manifests.json`.
STUDIES = {
    "model": {"estimators": ["default"]},
    "function": {"estimators": [among_the_young]},
    "panel": {"formula": "race ~ sex + age", "family": "ordinal", "order": RACES, **PANEL},
    "nominal": {"formula": "race ~ 1", "family": "nominal", "area": None, "estimators": "default"},
    "cumulative": {
        "formula": "race ~ week + (1 | age)",
        "family": "cumulative",
        "order": RACES,
        "priors": {"cutpoints": "normal(0.3, 2)", "week": "normal(0, 0.1)"},
        "estimators": {"own": {"formula": "race ~ week", "weights": None}, "all": {"draws": 1000}},
    },
    "randomized": {
        "design": "Warner(0.7)",
        "estimators": "default",
        "also_by": {"sexes": ["sex"]},
        "fraction": None,
        "sampling": jaxrr.sampling.Clustered("age", 0.5, strata="sex"),
    },
}


def run(name, folder, population=POPULATION, **changes):
    settings = {"formula": "gad2 ~ sex", "area": "state", "fraction": 0.3, "replicates": 3}
    if name == "function":
        population = population.astype({"age": str})
    settings |= STUDIES[name] | changes
    return jaxrr.simulate(population=population, folder=folder, **settings)
