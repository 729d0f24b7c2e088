"""Surveys whose models have many groups: crossed, nested, on a map, and one for each respondent."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve

from benchmarks import inputs
from benchmarks.measure import quick, real_data
from jaxrr import designs

AREAS = 100 if quick() else 3000
CLUSTERS, CLUSTER_SIZE = 5 * AREAS, 10
WAVES, ANSWERS_AN_AREA = 12, 64
LATTICE = 10 if quick() else 56  # areas on a side; over 64 in all, so that the field is sparse
REAL_MAP = real_data() is not None and not quick()
FIRST_TERRITORY = 57_000  # as a county's FIPS code


class Problem(NamedTuple):
    formula: str
    data: pd.DataFrame
    settings: dict[str, Any]  # of `jaxrr.fit`


def slopes() -> Problem:
    """Unweighted, since a peer's weights would mean something else."""
    data = inputs.subsample("binary").data
    groups = "(1 | race) + (1 | age) + (1 + sex | state) + (1 | state:race) + (1 | state:age)"
    return Problem(f"gad2 ~ sex + {groups}", data[["gad2", "sex", "race", "age", "state"]], {})


def crossed(rows: int | None) -> Problem:
    """So many of the 2% sample's rows, or the whole survey."""
    data = (inputs.subsample if rows else inputs.panel)("binary").data
    data = data.sample(min(rows or len(data), len(data)), random_state=0)
    groups = "(1 | age) + (1 | state) + (1 | week) + (1 | state:week)"
    columns = ["gad2", "sex", "race", "age", "state", "week"]
    return Problem(f"gad2 ~ sex + race + {groups}", data[columns], {})


def clusters() -> Problem:
    rng, rows = np.random.default_rng(0), CLUSTERS * CLUSTER_SIZE
    cluster = np.arange(rows) // CLUSTER_SIZE
    area = cluster // (CLUSTERS // AREAS)
    sex, race = rng.choice(["f", "m"], rows), rng.choice(list("abcd"), rows)
    logits = -0.5 + 0.4 * (sex == "m") + 0.3 * (race == "b")
    logits += rng.normal(0, 0.5, AREAS)[area] + rng.normal(0, 0.5, CLUSTERS)[cluster]
    data = pd.DataFrame({"area": area, "cluster": cluster, "sex": sex, "race": race})
    data["y"] = (rng.logistic(size=rows) < logits).astype(int)
    return Problem("y ~ sex + race + (1 | area) + (1 | cluster)", data, {})


def counties() -> Problem:
    """Invented answers, from a smooth field, lasting noise and an autoregression in each area."""
    rng, pairs = np.random.default_rng(0), _neighbours()
    labels = np.unique(pairs)
    areas, rows = len(labels), ANSWERS_AN_AREA * len(labels)
    lasting = 0.4 * _field(rng, areas, np.searchsorted(labels, pairs)) + rng.normal(0, 0.2, areas)
    passing = rng.normal(0, 0.15, (WAVES, areas))
    for later in range(1, WAVES):
        passing[later] = 0.7 * passing[later - 1] + (1 - 0.7**2) ** 0.5 * passing[later]
    area = rng.choice(areas, rows, p=rng.dirichlet(np.full(areas, 2)))
    wave, sex = rng.integers(WAVES, size=rows), rng.choice(["f", "m"], rows)
    logits = -0.5 + 0.4 * (sex == "m") + lasting[area] + passing[wave, area]
    data = pd.DataFrame({"county": labels[area], "wave": wave, "sex": pd.Categorical(sex)})
    data["y"] = (rng.logistic(size=rows) < logits).astype(int)
    return Problem("y ~ sex", data, {"area": "county", "time": "wave", "adjacency": pairs})


def _neighbours() -> pd.DataFrame:
    if REAL_MAP:
        table = pd.read_csv(real_data() / "geography" / "county_adjacency.tsv.gz", sep="\t")
        pairs = table[["county_id", "adjacent_county_id"]]
        return pairs[(pairs < FIRST_TERRITORY).all(axis=1)]
    pairs = [(at - LATTICE, at) for at in range(LATTICE, LATTICE**2)]
    return pd.DataFrame(pairs + [(at - 1, at) for at in range(LATTICE**2) if at % LATTICE])


def _field(rng: np.random.Generator, areas: int, pairs: np.ndarray) -> np.ndarray:
    """A draw of the intrinsic autoregression, scaled to an SD of 1."""
    edges, each = pairs[pairs[:, 0] < pairs[:, 1]], sparse.eye_array(areas, format="csr")
    steps = each[edges[:, 0]] - each[edges[:, 1]]
    field = spsolve((steps.T @ steps + 1e-6 * each).tocsc(), steps.T @ rng.normal(size=len(edges)))
    return field / field.std()


def misconduct() -> Problem:
    """Five questions for each student. `yes` and `no` are the chances of a yes, given the truth."""
    if folder := real_data():
        data = pd.read_parquet(folder / "randomized" / "misconduct.parquet")
        crosswise, p1, p2 = data["RRmodel"] == "Crosswise", data["p1"], data["p2"]
        data["yes"] = np.where(crosswise, p1, p1 + (1 - p1) * p2)
        data["no"] = np.where(crosswise, 1 - p1, (1 - p1) * p2)
    else:
        data = _invented_misconduct(4281)
    if quick():  # with fewer people, the default would be NUTS
        data = data[data["id"].isin(data["id"].unique()[:1000])]
    design = designs.ByRow(designs.Kuk, p1="yes", p2="no")
    return Problem("RR_response ~ Question + expcond + (1 | id)", data, {"design": design})


def _invented_misconduct(people: int) -> pd.DataFrame:
    rng, (person, question) = np.random.default_rng(0), np.divmod(np.arange(5 * people), 5)
    technique = rng.integers(3, size=people)[person]
    yes, no = np.array([[1, 0], [0.76, 0.05], [0.8, 0.2]])[technique].T
    logits = -1.5 - 0.6 * question + 0.3 * technique + rng.normal(0, 1.3, people)[person]
    chances = np.where(rng.logistic(size=len(person)) < logits, yes, no)
    columns = {
        "RR_response": rng.binomial(1, chances),
        "Question": pd.Categorical.from_codes(question, list("abcde")),
        "expcond": pd.Categorical.from_codes(technique, ["direct", "forced", "crosswise"]),
    }
    return pd.DataFrame(columns | {"id": person, "yes": yes, "no": no})
