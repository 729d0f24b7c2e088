"""What `prevalence` returns."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxrr.designs import Design
from jaxrr.designs.base import is_identified, label_key
from jaxrr.errors import InputError, check_level, listed
from jaxrr.randomized.exact import ExactPosterior
from jaxrr.randomized.misfit import fit_p_values, misfit_level, misfit_text
from jaxrr.randomized.model import Model
from jaxrr.randomized.tally import Tally

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

    from jaxrr.randomized.sampled import SampledPosterior


@dataclass(frozen=True, repr=False, eq=False)
class Prevalence:
    design: Design
    method: str
    level: float
    tally: Tally
    model: Model
    posterior: "ExactPosterior | SampledPosterior"

    def summary(self, level: float | None = None) -> pd.DataFrame:
        """A row for each parameter, in each group if there are groups."""
        return self._table(self._statistics(level), self.model.names)

    def diagnostics(self) -> pd.DataFrame:
        """A sampler's summary with rows for its latent counts, z and w."""
        return self._table(self._statistics(None), self._quantities)

    def quantiles(self, levels: ArrayLike = (0.025, 0.5, 0.975)) -> pd.DataFrame:
        levels = np.ravel(levels).astype(float)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"Quantiles must be from 0 to 1, not {listed(levels)}.")
        values = np.moveaxis(self.posterior.quantiles(levels), -1, 0)
        return self._table(dict(zip(levels.tolist(), values, strict=True)), self.model.names)

    def difference(self, first: Any, second: Any, level: float | None = None) -> pd.DataFrame:
        """The first group minus the second. A group of several `by` columns is a tuple."""
        check_level(level := self.level if level is None else level)
        groups = self._find(first), self._find(second)
        if groups[0] == groups[1]:
            raise InputError(f"A difference needs two groups, but both are {first!r}.")
        names = self.model.names
        return pd.DataFrame(
            [self.posterior.difference(*groups, index, level) for index in range(len(names))],
            index=pd.Index(names, name="parameter"),
            columns=["mean", "sd", "hpd_low", "hpd_high", "p_positive"],
        )

    def plot(self) -> "Figure":
        from jaxrr.plots.prevalence import plot_prevalence

        return plot_prevalence(self)

    @functools.cached_property
    def sample(self) -> pd.DataFrame:
        """Each group's answers, effective size, missing answers, and the design's p-value."""
        tally = self.tally
        columns = {
            "n": tally.answered,
            "effective_n": tally.counts.sum((1, 2)),
            "missing": tally.missing,
            "fit_p": fit_p_values(tally.counts, self.model.matrix),
        }
        return pd.DataFrame(columns, index=self._index)

    @property
    def missing(self) -> int:
        """Respondents left out for want of an answer, an arm or a group."""
        return int(self.tally.missing.sum() + self.tally.ungrouped)

    @property
    def doubts(self) -> list[str]:
        """Reasons not to take the estimates at face value."""
        doubts, counts, level = [], self.tally.counts, misfit_level(len(self.sample))
        if (odd := self.sample.fit_p.to_numpy() < level).any():
            doubts.append(misfit_text(counts[odd], self.model.matrix, level, self._where(odd)))
        if (lopsided := self._unidentified).any():
            doubts.append(
                f"Too few of the design's arms have answers{self._where(lopsided)} to tell its two"
                " unknowns apart, so the estimate leans on the prior however many answered."
            )
        if (empty := self.sample.effective_n.to_numpy() == 0).any():
            doubts.append(f"Nobody answered{self._where(empty)}, so the estimate is the prior.")
        return doubts

    @functools.cached_property
    def draws(self) -> "xarray.DataTree":
        """A sampler's draws, in ArviZ's layout."""
        import xarray

        values = np.moveaxis(self._sampled.draws, -1, 0)
        posterior = xarray.Dataset(
            {
                name: (("chain", "draw", "group"), one)
                for name, one in zip(self._quantities, values, strict=True)
            },
            {"chain": range(values.shape[1]), "draw": range(values.shape[2]), "group": self.labels},
        )
        posterior = posterior if self.grouped else posterior.squeeze("group", drop=True)
        return xarray.DataTree.from_dict({"posterior": posterior})

    @property
    def grouped(self) -> bool:
        return not self.tally.groups.columns.empty

    @property
    def labels(self) -> list[str]:
        """Each group's labels as one text."""
        return [", ".join(map(str, row)) for row in self.tally.groups.to_numpy(object)]

    def describe(self) -> str:
        """The sample and the method, in a line."""
        answered, effective = self.tally.answered.sum(), self.tally.counts.sum()
        parts = [f"{answered:,} answers"]
        if abs(effective - answered) > 0.05:
            parts.append(f"effective size {effective:,.1f}")
        if self.missing:
            parts.append(f"{self.missing:,} missing and left out")
        return f"{', '.join(parts)}; method {self.method}; {100 * self.level:g}% HPD intervals"

    def __repr__(self) -> str:
        return "\n".join([str(self.design), self.describe(), str(self.summary()), *self.doubts])

    @property
    def _unidentified(self) -> np.ndarray:
        """The groups that have answers, but not in the arms that a second unknown needs."""
        patterns, which = np.unique(self.tally.counts.any(axis=2), axis=0, return_inverse=True)
        found = [arms.any() and not is_identified(self.tally.device, arms) for arms in patterns]
        return np.array(found)[which.ravel()]

    @functools.cached_property
    def _summaries(self) -> dict[float, dict[str, np.ndarray]]:
        return {}

    def _statistics(self, level: float | None) -> dict[str, np.ndarray]:
        check_level(level := self.level if level is None else level)
        if level not in self._summaries:
            self._summaries[level] = self.posterior.summary(level)
        return self._summaries[level]

    @property
    def _sampled(self) -> "SampledPosterior":
        if isinstance(self.posterior, ExactPosterior):
            raise InputError("The exact posterior has no draws. Use method='grid' or a sampler.")
        return self.posterior

    @property
    def _quantities(self) -> tuple[str, ...]:
        return (*self.model.names, "z", "w")[: self._sampled.draws.shape[3]]

    @property
    def _index(self) -> pd.Index:
        groups = self.tally.groups
        return groups.set_index(list(groups)).index if self.grouped else pd.Index(["all"])

    def _table(self, columns: dict[Any, np.ndarray], names: tuple[str, ...]) -> pd.DataFrame:
        groups = self.tally.groups
        index = pd.Index(np.tile(names, len(groups)), name="parameter")
        if self.grouped:
            rows = groups.take(np.repeat(np.arange(len(groups)), len(names)))
            index = pd.MultiIndex.from_arrays([*(rows[name] for name in rows), index])
        return pd.DataFrame({k: v[:, : len(names)].ravel() for k, v in columns.items()}, index)

    def _find(self, group: Any) -> int:
        if not self.grouped:
            raise InputError("There are no groups to compare. Give `by`, or a list of counts.")
        wanted = list(map(label_key, group if isinstance(group, tuple | list) else [group]))
        for place, row in enumerate(self.tally.groups.to_numpy(object)):
            if list(map(label_key, row)) == wanted:
                return place
        raise InputError(f"There is no group {group!r}. The groups are {listed(self.labels)}.")

    def _where(self, chosen: np.ndarray) -> str:
        return f" in group {listed(np.array(self.labels)[chosen].tolist())}" if self.grouped else ""
