"""`jaxrr.simulate` and the study that it returns, which stand above the report that it writes."""

import itertools
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxrr import __version__
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.errors import DataWarning, InputError, check_count, check_level, listed
from jaxrr.models.spec.settings import split_settings
from jaxrr.runner.limits import cores
from jaxrr.runner.programs import start_backend
from jaxrr.study.digests import digest
from jaxrr.study.display import as_text, closed_note
from jaxrr.study.domains import MAIN, define_sets
from jaxrr.study.estimators import build_estimators, check_design_is_unsaid
from jaxrr.study.format_1 import as_stored
from jaxrr.study.modelled import Modelled
from jaxrr.study.population import Population
from jaxrr.study.results import FILES, Results
from jaxrr.study.resuming import complete
from jaxrr.study.running import Setup
from jaxrr.study.store import Store
from jaxrr.survey.sampling import PPS, Custom, SamplingDesign
from jaxrr.tables import write_table

PILOTS = 6  # samples that size the padding; their seeds are fixed, so only the design decides it


@dataclass(frozen=True, eq=False, repr=False)
class Study(Results):
    """A finished study, which `jaxrr.simulate` returns."""

    def __repr__(self) -> str:
        return as_text(self)

    def write(self, folder: str | Path) -> None:
        """Write report.html, and a CSV file for each of the study's tables."""
        from jaxrr.report import write_report

        paths = [Path(folder) / name for name in FILES]
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path in paths[:-1]:
            write_table(getattr(self, path.stem), path)
        write_report(self, paths[-1])


@dataclass(frozen=True, eq=False)
class Grid:
    """The studies of several scenarios."""

    factors: tuple[str, ...]
    studies: dict[tuple[Any, ...], Study]  # by the label of each factor

    def __repr__(self) -> str:
        return repr(self.metrics)

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each scenario and estimator."""
        tables = {labels: study.metrics for labels, study in self.studies.items()}
        table = pd.concat(tables, names=list(self.factors))
        if "scored" in table:
            shares = (study.sets.loc[MAIN, "scored"] for study in self.studies.values())
            table["scored"] = np.concatenate(list(shares))
        return table


def simulate(
    formula: str,
    population: Any,
    family: str | Likelihood = "binary",
    *,
    size: str | None = None,
    fraction: float | None = None,
    sampling: Any = None,
    estimators: Any = None,
    by: str | Sequence[str] | None = None,
    also_by: Mapping[str, Sequence[str] | Sequence[Sequence[str]]] | None = None,
    changes: Mapping[str, str] | None = None,
    replicates: int = 100,
    seed: int = 0,
    level: float = 0.95,
    scenarios: Mapping[str, Any] | None = None,
    folder: str | Path | None = None,
    title: str = "Empirical simulation",
    progress: bool | None = None,
    **settings: Any,
) -> Study | Grid:
    """Draw samples from a population, estimate its domains from each, and score the estimates.

    Args:
        formula, family, settings: as for `jaxrr.fit`, for every model in the study. With a
            `design`, the population holds true answers, and each sample's pass through it.
        population: a table, or the path of a file, whose shares or means are taken as the truth.
        size, fraction: Poisson sampling of this share of the units (2% by default), with
            probability proportional to the column `size`.
        sampling: in their place, a design from `jaxrr.sampling`, or a `function(population, rng)`.
        estimators: a list of names, or a mapping from a name to settings of `jaxrr.fit` or to a
            `function(sample, cells)`. The direct estimator is always there.
        by: the columns that make the domains; the area and the time by default.
        also_by: further sets of domains by name, such as {"nation": ["week"]}. Several lists of
            columns, such as {"groups": [["sex"], ["age"]]}, make one set of all their domains.
        changes: sets of changes from each wave to the next, by name. Each names the set whose
            domains change, which is "main" for those of `by`: {"nation_change": "nation"}.
        replicates, seed: how many samples to draw, and the seed that decides them.
        level: the share of the time that intervals should hold the truth.
        scenarios: lists, or mappings from labels, of values for any other arguments. Every
            combination is run, and the result is a `Grid`.
        folder: where replicates are kept as they finish. The same study resumes from it, and
            one with other data, settings or functions is refused.
        title: of the report.
        progress: whether to show a bar; by default, only in a terminal.
    """
    arguments = dict(locals())
    if scenarios:
        return _grid(arguments.pop("settings") | arguments)
    start = time.perf_counter()
    check_count("replicates", replicates, 1)
    check_count("seed", seed, 0)
    check_level(level)
    check_design_is_unsaid(settings, allow_none=False)
    settings |= {"formula": formula, "family": family}
    roles, design = split_settings(settings)[0], _design(sampling, size, fraction)
    by = [name for name in (roles.area, roles.time) if name] if by is None else by
    sets, store = define_sets(by, also_by, changes, roles.time), Store(folder)
    people = as_stored(Population.of(population, roles, sets), store.read_manifest())
    plan = design.prepare(people.table, people.unit_codes)
    pilots = [plan.draw(np.random.default_rng(number)) for number in range(PILOTS)]
    if not all(len(pilot.rows) for pilot in pilots):
        raise InputError("The design draws samples with no rows. Raise the fraction.")
    chosen = build_estimators(estimators, people, settings, pilots, level)

    start_backend()
    if folder is None and jax.process_count() > 1:
        raise InputError("A study on several hosts needs a `folder` that all of them share.")
    setup = Setup(people, design, plan, pilots, chosen, int(seed), level)
    contents = complete(store, setup, replicates, progress)
    if lacking := [name for name in sets if name not in people.levels]:
        causes = contents.closed, f"the folder has no figures for {listed(lacking)}"
        contents = contents._replace(closed=", and ".join(filter(None, causes)))

    device = jax.local_devices()[0]
    described = {
        "title": title,
        **{name: getattr(roles, name) for name in ("formula", "area", "time", "unit")},
        "family": people.survey.encoding.family.name,
        "by": sets[MAIN].columns,
        "population_rows": len(people.table),
        "dropped_rows": sum(people.survey.dropped.values()),
        "sampling": design.describe(),
        "sample_rows": round(np.mean([len(pilot.rows) for pilot in pilots])),
        "replicates": int(replicates),
        "seed": int(seed),
        "level": level,
        "device": f"{jax.device_count()} × {device.device_kind}, {cores()} CPU cores a host",
        "versions": f"jaxrr {__version__}, jax {jax.__version__}",
        "wall_seconds": time.perf_counter() - start,
    }
    told = [
        n for n, one in chosen.items() if isinstance(one, Modelled) and one.structure.has_previous
    ]
    study = Study(
        described,
        contents.descriptions,
        tuple(told),
        list(people.survey.encoding.categories.values),
        people.levels,
        people.counts,
        people.truth,
        store,
        contents.numbers,
        contents.closed,
    )
    if contents.closed:
        warnings.warn(closed_note(contents.closed), DataWarning, stacklevel=2)
    for name, failed in study.replicates.query("error != ''").groupby("estimator"):
        first = failed.iloc[0]
        message = f"{name} failed in {len(failed)} of {replicates} replicates, which its metrics"
        cause = f"leave out. In replicate {first['replicate']}: {first['error']}"
        warnings.warn(f"{message} {cause}", DataWarning, stacklevel=2)
    return study


def _design(sampling: Any, size: str | None, fraction: float | None) -> SamplingDesign:
    if sampling is None:
        return PPS(size, 0.02 if fraction is None else fraction)
    if size is not None or fraction is not None:
        raise InputError("Give `size` and `fraction` inside `sampling`, or without it.")
    return sampling if hasattr(sampling, "prepare") else Custom(sampling)


def _grid(arguments: dict[str, Any]) -> Grid:
    scenarios, folder = arguments.pop("scenarios"), arguments.pop("folder")
    factors = {name: _labelled(name, values) for name, values in scenarios.items()}
    studies = {}
    for labels in itertools.product(*factors.values()):
        chosen = {name: factors[name][label] for name, label in zip(factors, labels, strict=True)}
        own = None if folder is None else Path(folder) / f"scenario-{digest(*factors, *labels)}"
        studies[labels] = simulate(**arguments | chosen, folder=own)
    return Grid(tuple(factors), studies)  # type: ignore[arg-type]


def _labelled(name: str, values: Any) -> dict[Any, Any]:
    if isinstance(values, Mapping) and values:
        return dict(values)
    simple = str | int | float | np.number | None
    given = list(values) if isinstance(values, list | tuple | range | np.ndarray) else []
    if given and all(isinstance(value, simple) for value in given):
        return {value: value for value in given}
    raise InputError(
        f"Give the scenarios of {name!r} as a list of numbers or text, or {{label: value}}."
    )
