"""The tables of a finished study."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, check_choice, listed
from jaxrr.study.domains import MAIN, Level, stacked
from jaxrr.study.metrics import Scored, Totals, mean, scored, summarised
from jaxrr.study.population import MEASURES, SET
from jaxrr.study.store import Store

FILES = (
    "metrics.csv",
    "sets.csv",
    "domains.csv",
    "other_domains.csv",
    "replicates.csv",
    "report.html",
)
OF_THE_RUN = ("seconds", "ess", "r_hat", "divergences", "unsettled")


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """A study's figures as tables. Replicates are read from its folder as they are needed."""

    settings: dict[str, Any]  # text and numbers, for a report
    estimators: dict[str, str]  # a description of each
    given_previous: tuple[str, ...]  # those that are told the population's previous answers
    categories: list[Any]  # none where the estimates are means
    levels: dict[str, Level]
    counts: np.ndarray  # [domain]
    truth: np.ndarray  # [domain, category]
    store: Store
    numbers: Sequence[int]  # of its replicates in the store
    closed: str | None  # why the folder can only be read, if that is so

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each estimator: the metrics, their Monte Carlo errors, and its failures."""
        return self.metrics_for()

    def metrics_for(
        self, by: str = MAIN, where: Callable[[pd.DataFrame], Any] | None = None
    ) -> pd.DataFrame:
        """The metrics over a set of `also_by` or `changes`, or the domains that `where` picks.

        `where` gets the domains' labels and their `population`, and returns True or False for each.
        If any estimator left domains out, a column `scored` has the share that each estimated.
        """
        keys, chosen = self._domains(by)
        if where is not None:
            chosen = chosen[np.asarray(where(keys), bool)]
        table = self._summary(chosen)
        return table if (table["scored"] < 1).any() else table.drop(columns="scored")

    @cached_property
    def sets(self) -> pd.DataFrame:
        """A row for each set of domains and estimator, with the metrics and the share `scored`."""
        tables = {name: self._summary(self._domains(name)[1]) for name in self.levels}
        return pd.concat(tables, names=[SET])

    @cached_property
    def domains(self) -> pd.DataFrame:
        """A row for each estimator, domain and category, with its figures over the replicates."""
        return self.domains_for()

    @property
    def other_domains(self) -> pd.DataFrame:
        """The table `domains` for all the sets of `also_by` and `changes`, one below another."""
        tables = {name: self.domains_for(name) for name in self.levels if name != MAIN}
        parts = [table.assign(**{SET: name}) for name, table in tables.items()]
        labels = dict.fromkeys(label for name in tables for label in self.levels[name].keys)
        figures = self.domains.columns.drop(["estimator", *self.levels[MAIN].keys])
        table = stacked(parts) if parts else pd.DataFrame()
        return table.reindex(columns=[SET, "estimator", *labels, *figures])

    def domains_for(self, by: str = MAIN) -> pd.DataFrame:
        """The table `domains` for one set of domains."""
        keys, chosen = self._domains(by)
        totals = Totals.of(self._scored(chosen))
        sizes = sum(self.store.read(at).sample_sizes[chosen] for at in self.numbers)
        table = self._rows(keys.assign(sample_size=sizes / len(self.numbers)), chosen)
        for name, values in zip(("bias", *MEASURES), totals.means, strict=True):
            table[name] = values.ravel()
        table.insert(table.columns.get_loc("bias"), "estimate", table["truth"] + table["bias"])
        return table.assign(replicates=totals.counts[0].ravel())

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A row for each replicate and estimator: its measures, its mixing, and any error."""
        rows = []
        for number, one in zip(self.numbers, self._scored(self._domains(MAIN)[1]), strict=True):
            named = zip(
                self.estimators, one.stored.outcomes, mean(one.measures, (2, 3)).T, strict=True
            )
            for name, outcome, measures in named:
                run = (getattr(outcome, figure) for figure in OF_THE_RUN)
                rows.append([number, name, *measures, *run, str(outcome.error)])
        columns = ["replicate", "estimator", *MEASURES, *OF_THE_RUN, "error"]
        return pd.DataFrame(rows, columns=columns)

    def estimates(self, replicate: int, by: str = MAIN) -> pd.DataFrame:
        """One replicate's estimates and intervals, beside the truth."""
        if replicate not in self.numbers:
            raise InputError(f"The replicates are {listed(self.numbers)}, not {replicate!r}.")
        (keys, chosen), stored = self._domains(by), self.store.read(replicate)
        table = self._rows(keys.assign(sample_size=stored.sample_sizes[chosen]), chosen)
        figures = np.stack([one.figures[:, chosen] for one in stored.outcomes], axis=1)
        table[["estimate", "lower", "upper"]] = figures.reshape(3, -1).T.astype(float)
        return table

    def _domains(self, by: str) -> tuple[pd.DataFrame, np.ndarray]:
        check_choice("by", by, self.levels)
        keys, _, place = self.levels[by]
        return keys.assign(population=self.counts[place]), np.arange(place.start, place.stop)

    def _summary(self, chosen: np.ndarray) -> pd.DataFrame:
        return summarised(lambda: self._scored(chosen), list(self.estimators))

    def _scored(self, chosen: np.ndarray) -> Iterator[Scored]:
        for number in self.numbers:
            yield scored(self.store.read(number), self.truth, chosen, self.settings["level"])

    def _rows(self, keys: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
        shape = len(self.estimators), len(keys), self.truth.shape[1]
        estimator, domain, category = np.indices(shape).reshape(3, -1)
        table = keys.take(domain).reset_index(drop=True)
        table.insert(0, "estimator", pd.Categorical.from_codes(estimator, list(self.estimators)))
        if self.categories:
            labels = pd.Categorical.from_codes(category, self.categories)
            table.insert(table.columns.get_loc("population"), "category", labels)
        return table.assign(truth=self.truth[chosen][domain, category])
