"""What one estimator made of one sample, and the estimators that need no sampler."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.models.data.groups import Grouping
from jaxrr.models.data.records import Records
from jaxrr.study.domains import MAIN
from jaxrr.study.population import Population, positions, sampled
from jaxrr.study.randomization import moment_estimates, moment_scores
from jaxrr.study.variances import change_sd, primary_units
from jaxrr.survey.direct import hajek, wald_interval
from jaxrr.survey.hajek import hajek_mean
from jaxrr.survey.sampling import Sample
from jaxrr.tables import as_frame, require_columns


class Replicate(NamedTuple):
    """One sample, with its number and the key of its fits."""

    number: int
    sample: Sample
    key: np.ndarray  # words that depend only on the seed and the number


class Outcome(NamedTuple):
    """What one estimator made of one sample."""

    figures: np.ndarray  # [estimate, lower, upper; domain; category]
    seconds: float
    ess: float = np.nan  # of the estimates, in the set of domains where it is least
    r_hat: float = np.nan  # likewise, where it is greatest
    error: str = ""
    divergences: float = np.nan  # among the draws of NUTS
    unsettled: float = np.nan  # 1 if a variational bound was still rising, and else 0

    @classmethod
    def failed(cls, population: Population, seconds: float, error: str) -> "Outcome":
        """Record a failure, with NaN for every figure."""
        return cls(np.full((3, *population.truth.shape), np.nan), seconds, error=error)


class Estimator(Protocol):
    """A callable that gives an outcome for each replicate of a batch that is `width` wide."""

    job_bytes: float  # of a device's memory, for one replicate

    @property
    def description(self) -> str:
        """Its line in a report."""

    def __call__(self, replicates: Sequence[Replicate], width: int) -> list[Outcome]: ...


class Direct:
    """The design-based estimator, which uses each domain's own rows alone."""

    job_bytes = 1.0

    def __init__(self, population: Population, level: float) -> None:
        self.population, self.level = population, level
        self.encoding = population.survey.encoding
        kind = "Hájek means" if self.encoding.family.numeric else "Hájek shares"
        if self.encoding.design is not None:
            kind = f"moment estimates for {self.encoding.design}"
        self.description = f"{kind}, with Wald intervals"

    def __call__(self, replicates: Sequence[Replicate], width: int) -> list[Outcome]:
        return [self._estimate(replicate.sample, replicate.key) for replicate in replicates]

    def _estimate(self, sample: Sample, key: np.ndarray) -> Outcome:
        start, population = time.perf_counter(), self.population
        records = population.randomize_answers(sampled(population.survey.records, sample), key)
        each = np.repeat(np.arange(len(records)), records.trials.astype(int))
        which = positions(population.survey.records, sample)[0][each]
        records, figures = records.take(each), []
        for cut in population.cuts:
            domains = cut.of_record[which]
            estimate, sd = self._means(records, domains, cut.size)
            if cut.pairs is not None:
                residuals = self._values(records) - estimate[domains]
                estimate, sd = (
                    cut.reported(estimate),
                    change_sd(records, residuals, domains, cut.pairs),
                )
            figures.append([estimate, *wald_interval(estimate, sd, self.level)])
        return Outcome(np.concatenate(figures, axis=1), time.perf_counter() - start)

    def _means(
        self, records: Records, domains: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimate [domain, category] and its SD."""
        if (randomization := self.encoding.randomization) is not None:
            return moment_estimates(records, randomization, domains, count)
        data = records.answers, records.weights, domains, count
        design = records.strata, primary_units(records)
        if self.encoding.family.numeric:
            estimate, sd = hajek_mean(*data, *design)
            return estimate[:, None], sd[:, None]
        return hajek(*data, len(self.encoding.categories), *design)[:2]

    def _values(self, records: Records) -> np.ndarray:
        """Give the numbers, as [record, category], whose weighted means are the estimates."""
        if (randomization := self.encoding.randomization) is not None:
            return moment_scores(records, randomization)
        if self.encoding.family.numeric:
            return records.answers[:, None]
        return np.eye(len(self.encoding.categories))[records.answers]


class Plain:
    """A user's `function(sample, cells)`, which returns a table like that of `jaxrr.direct`."""

    job_bytes = 1.0
    _one_at_a_time = threading.Lock()  # users' code need not be thread safe

    def __init__(self, function: Callable, population: Population, level: float) -> None:
        self.function, self.population, self.level = function, population, level
        self.description = f"the function {getattr(function, '__name__', type(function).__name__)}"
        self.cells = population.cells()
        keys = population.levels[MAIN].keys
        self.domains = Grouping.learn(keys, list(keys)) if len(keys.columns) else None

    def __call__(self, replicates: Sequence[Replicate], width: int) -> list[Outcome]:
        return [self._estimate(replicate.sample, replicate.key) for replicate in replicates]

    def _estimate(self, sample: Sample, key: np.ndarray) -> Outcome:
        design = {"weight": sample.weights, "strata": sample.strata, "cluster": sample.clusters}
        columns = {name: values for name, values in design.items() if values is not None}
        rows = self.population.table.take(sample.rows).assign(**columns)
        if (encoding := self.population.survey.encoding).randomization is not None:
            said = self.population.randomize_answers(
                sampled(self.population.survey.records, sample), key
            )
            rows[encoding.response] = encoding.categories.labels.take(said.answers)
        with self._one_at_a_time:
            start = time.perf_counter()
            try:
                table = self.function(rows, self.cells.copy(deep=False))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                return Outcome.failed(self.population, time.perf_counter() - start, cause)
            seconds = time.perf_counter() - start
        return Outcome(self._figures(table), seconds)

    def _figures(self, table: Any) -> np.ndarray:
        """Domains of the other levels are left without an estimate."""
        main, what = self.population.levels[MAIN], f"the table from {self.description}"
        categories = self.population.survey.encoding.categories
        keys = [*main.keys, "category"] if len(categories) else list(main.keys)
        table = require_columns(as_frame(table, what=what), [*keys, "estimate"], what)
        table = table.dropna(subset=keys)
        domain = np.zeros(len(table), int) if self.domains is None else self.domains.codes(table)
        category = categories.codes(table["category"]) if len(categories) else 0 * domain
        if (domain >= len(main.keys)).any():
            raise InputError(f"There are domains in {what} that the population has not.")
        if pd.MultiIndex.from_arrays([domain, category]).has_duplicates:
            raise InputError(f"Keep one row for each domain and category in {what}.")
        wanted = table.reindex(columns=["estimate", "lower", "upper", "sd"])
        estimate, lower, upper, sd = wanted.to_numpy(float, na_value=np.nan).T
        if "lower" not in table:
            lower, upper = wald_interval(estimate, sd, self.level)
        figures = np.full((3, *self.population.truth.shape), np.nan)
        figures[:, main.place.start + domain, category] = estimate, lower, upper
        return figures
