"""The surveys that benchmarks fit: Pulse or its synthetic likeness, and others unlike it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measure import quick, real_data
from jaxrr import datasets
from jaxrr.core.model import Model
from jaxrr.core.priors.graph import Graph
from jaxrr.models.data.survey import read_survey
from jaxrr.models.inference import preparation
from jaxrr.models.spec.settings import split_settings
from jaxrr.survey.sampling import PPS

PANEL = "Pulse" if real_data() else "synthetic panel"
RESPONSES = {"binary": "gad2", "nominal": "tenure", "ordinal": "anxiety"}
COVARIATES = ["sex", "race", "age"]


class Input(NamedTuple):
    data: pd.DataFrame
    response: str
    covariates: list[str]
    family: str
    roles: dict[str, Any]
    likely_sd: float = 0.2  # of an area's effect given the wave before: a hint for tuning a peer

    @property
    def formula(self) -> str:
        return f"{self.response} ~ {' + '.join(self.covariates)}"

    def without(self, role: str) -> "Input":
        return self._replace(roles={k: v for k, v in self.roles.items() if k != role})


def prepare(given: Input, block: int = preparation.BLOCK, **settings: Any) -> preparation.Prepared:
    """The model and the engine that `jaxrr.fit` would use."""
    settings |= {"formula": given.formula, "family": given.family} | given.roles
    roles, options = split_settings(settings)
    return preparation.prepare(read_survey(given.data, roles), options, block)


def area_values(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The default model's spatial basis and profiles, which a peer takes as data."""
    if any(term.prior.graph is not None for term in model.terms):
        raise ValueError("The peer takes the field as a basis, which only a small map has.")
    return _area_columns(model, "spatial_effects", "profile_effects")


def sparse_area_values(model: Model) -> tuple[np.ndarray, np.ndarray, Graph]:
    """For a large map with waves: its smoothest patterns, the profiles, and the scaled map."""
    (graph,) = (term.prior.graph for term in model.terms if term.prior.graph is not None)
    return *_area_columns(model, "patterns_by_wave", "profile_effects"), graph


def changes(model: Model) -> tuple[bool, bool]:
    """Whether the default model's changes in areas persist, and whether they differ by step."""
    priors = model.hyperpriors
    return "phi" in priors.get("area_by_wave", ()), "area_by_wave_by_step" in priors


def _area_columns(model: Model, *names: str) -> tuple[np.ndarray, ...]:
    columns = {term.name: list(term.columns or ()) for term in model.terms}
    values = getattr(model.factors.get("area"), "values", None)
    values = np.zeros((0, 0)) if values is None else np.asarray(values)
    return tuple(values[:, columns.get(name, [])] for name in names)


def panel(family: str) -> Input:
    response = RESPONSES[family]
    if folder := real_data():
        data = datasets.pulse(folder / "pulse" / "phase1.parquet", response)
    else:
        # With the seed of `subsample`, the numbers that place people would also pick them.
        data = datasets.synthetic_panel(response, 730_000, seed=1)
    roles = {"weights": "weight", "area": "state", "time": "week", "unit": "id"}
    roles["adjacency"] = datasets.state_adjacency()
    return Input(data, response, COVARIATES, family, roles)


def subsample(family: str) -> Input:
    """One of the study's informative 2% samples."""
    whole = panel(family)
    data = whole.data.assign(size=datasets.pulse_sizes(whole.data, whole.response, "published"))
    plan = PPS("size", 0.002 if quick() else 0.02).prepare(data, data["id"].to_numpy())
    sample = plan.draw(np.random.default_rng(0))
    return whole._replace(data=data.take(sample.rows).assign(weight=sample.weights))


def invented(
    family: str, *, areas: int, waves: int, answers: int, stay: float, area_sd: float, phi: float
) -> Input:
    """A panel with five categories or two, uneven weights and areas, and no adjacency.

    Each unit answers in a share `stay` of the waves.
    """
    rng, units = np.random.default_rng(areas), int(answers / waves / stay) // (10 if quick() else 1)
    unit, wave = np.nonzero(rng.random((units, waves)) < stay)
    area = rng.choice(areas, units, p=rng.dirichlet(np.full(areas, 3)))[unit]
    region, job = (rng.integers(levels, size=units)[unit] for levels in (3, 4))
    effects = rng.normal(0, area_sd, (waves, areas))
    for later in range(1, waves):
        effects[later] = phi * effects[later - 1] + (1 - phi**2) ** 0.5 * effects[later]
    latent = effects[wave, area] + 0.4 * region - 0.3 * job + rng.normal(0, 0.7, units)[unit]
    latent += rng.logistic(size=len(unit))
    columns = {
        "y": np.digitize(latent, [1] if family == "binary" else [-1, 0, 1, 2]),
        "region": pd.Categorical.from_codes(region, list("abc")),
        "job": pd.Categorical.from_codes(job, list("abcd")),
        "weights": rng.lognormal(0, 0.8, units)[unit],
    }
    data = pd.DataFrame(columns | {"area": area, "time": wave, "unit": unit})
    roles = {name: name for name in ("weights", "area", "time", "unit")}
    return Input(data, "y", ["region", "job"], family, roles, area_sd * (1 - phi**2) ** 0.5)


def rare(rows: int) -> Input:
    """An outcome of 0.2%, with five standardised covariates."""
    rng, names = np.random.default_rng(0), list("abcde")
    columns = rng.normal(size=(rows, 5))
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    chances = 1 / (1 + np.exp(6.4 - columns @ [0.5, -0.3, 0.2, 0, 0]))
    data = pd.DataFrame(columns, columns=names).assign(y=rng.binomial(1, chances))
    return Input(data, "y", names, "binary", {})


def continuous(rows: int) -> Input:
    """Fifty continuous covariates, so that no two rows collapse into a cell."""
    rng, names = np.random.default_rng(0), [f"x{at}" for at in range(50)]
    data = pd.DataFrame(rng.normal(size=(rows, len(names))), columns=names, copy=False)
    data["y"] = rng.logistic(size=rows) < data @ rng.normal(0, 0.15, len(names))
    data["weight"] = rng.lognormal(0, 0.8, rows)
    return Input(data, "y", names, "binary", {"weights": "weight"})
