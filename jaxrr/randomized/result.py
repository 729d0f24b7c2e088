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
    """The posterior of a sensitive trait's prevalence, as `jaxrr.prevalence` returns it.

    Attributes:
        design: the randomized-response design.
        method: the method that was used, with "auto" resolved.
        level: the default probability of the highest posterior density (HPD) intervals.
        tally: the counts of each answer, by group and arm.
        model: the likelihood and the prior.
        posterior: the exact posterior, or a sampler's draws.
    """

    design: Design
    method: str
    level: float
    tally: Tally
    model: Model
    posterior: "ExactPosterior | SampledPosterior"

    def summary(self, level: float | None = None) -> pd.DataFrame:
        """Summarise the posterior of each parameter.

        Args:
            level: the probability that each HPD interval holds. By default it is the result's own.

        Returns:
            A row for each parameter, in each group if there are groups, with `mean`, `sd`,
            `hpd_low` and `hpd_high`. A sampler adds its convergence diagnostics.
        """
        return self._table(self._statistics(level), self.model.names)

    def diagnostics(self) -> pd.DataFrame:
        """Summarise a sampler's draws and their convergence. The exact method is refused.

        Returns:
            The table of `summary`. The Gibbs samplers add rows for their latent counts: z, who said
            yes and have the trait, and w, who said no and do not have it.
        """
        return self._table(self._statistics(None), self._quantities)

    def quantiles(self, levels: ArrayLike = (0.025, 0.5, 0.975)) -> pd.DataFrame:
        """Compute posterior quantiles of each parameter.

        Args:
            levels: their probabilities, each from 0 to 1.

        Returns:
            A table with the rows of `summary`, and a column for each probability.
        """
        levels = np.ravel(levels).astype(float)
        if not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"Quantiles must be from 0 to 1, not {listed(levels)}.")
        values = np.moveaxis(self.posterior.quantiles(levels), -1, 0)
        return self._table(dict(zip(levels.tolist(), values, strict=True)), self.model.names)

    def difference(self, first: Any, second: Any, level: float | None = None) -> pd.DataFrame:
        """Summarise the posterior of one group's parameters minus another's.

        Args:
            first: the label of a group, or a tuple of labels if `by` had several columns.
            second: the label of the group to subtract.
            level: the probability that each HPD interval holds. By default it is the result's own.

        Returns:
            A row for each parameter, with `mean`, `sd`, `hpd_low`, `hpd_high` and `p_positive`, the
            probability that the difference is above 0.
        """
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
        """Draw the posterior, as `jaxrr.plots.plot_prevalence` does.

        Returns:
            A matplotlib figure.
        """
        from jaxrr.plots.prevalence import plot_prevalence

        return plot_prevalence(self)

    @functools.cached_property
    def sample(self) -> pd.DataFrame:
        """A table with a row for each group, which describes its answers.

        `n` counts them, `effective_n` is their effective size under the weights, `missing` counts
        the rows left out, and `fit_p` is the p-value of the design's goodness of fit.
        """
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
        """The number of respondents left out because they lack an answer, an arm or a group."""
        return int(self.tally.missing.sum() + self.tally.ungrouped)

    @property
    def doubts(self) -> list[str]:
        """A warning for each of these that occurs: misfit, too few arms, and an empty group."""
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
        """A sampler's draws, as an `xarray.DataTree` in ArviZ's layout."""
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
        """Whether the answers were divided into groups."""
        return not self.tally.groups.columns.empty

    @property
    def labels(self) -> list[str]:
        """Each group's labels, joined into one string."""
        return [", ".join(map(str, row)) for row in self.tally.groups.to_numpy(object)]

    def describe(self) -> str:
        """Return one line that gives the sample size, the method and the intervals' level."""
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
        found = [
            arms.any() and not is_identified(self.tally.randomization, arms) for arms in patterns
        ]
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
