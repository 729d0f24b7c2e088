"""One model's draws, with their summary and diagnostics."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np
import pandas as pd

from jaxrr.core.model import Model, Position
from jaxrr.diagnostics import summarise
from jaxrr.models.inference.labelling import Variable, labelled, row_names
from jaxrr.models.spec.structure import (
    Structure,
)
from jaxrr.runner.batches import in_threads
from jaxrr.runner.chains import MOST_R_HAT, Mixing
from jaxrr.runner.limits import cores

MOST_DIVERGING = 1e-3  # a smaller share of the draws is only counted
PARAMETERS_AT_ONCE = 1024
USUAL_LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Posterior:
    """One model's draws on the sampler's scale, and the record of how they were made."""

    structure: Structure
    draws: Position  # with the leading axes [chain, draw]
    statistics: dict[str, np.ndarray]
    method: str
    iterations: int  # of each chain, after warm-up
    wanted_ess: int
    # Design effects that a population's own noise has too: that of its clusters, and that of its
    # returning units on a mean over waves.
    clustering: float = 1.0
    persistence: float = 1.0

    def noise_effect(self, over_waves: bool) -> float:
        """What multiplies the variance of a domain's own noise, if it spans waves or if not."""
        return self.clustering * (self.persistence if over_waves else 1)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The draws under a user's names, labels and scales."""
        return labelled(self.structure, self.draws)

    def summary(self, level: float = USUAL_LEVEL) -> pd.DataFrame:
        """Summarise each parameter, with an HPD interval of this probability."""
        return self._table(self._summaries(level))

    def _summaries(self, level: float) -> Iterator[dict[str, np.ndarray]]:
        """Those of the parameters in order, some at a time."""
        parts = [one.draws.reshape(*one.draws.shape[:2], -1) for one in self.variables.values()]
        size = min(PARAMETERS_AT_ONCE, -(-sum(part.shape[2] for part in parts) // cores()))
        shares = [x[..., at : at + size] for x in parts for at in range(0, x.shape[2], size)]
        return in_threads(lambda share: summarise(share, level), shares, cores())

    def _table(self, summaries: Iterable[dict[str, np.ndarray]]) -> pd.DataFrame:
        names = [row for name, one in self.variables.items() for row in row_names(name, one)]
        parts = list(summaries)
        columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return pd.DataFrame(columns, pd.Index(names, name="parameter"))

    def first_unmixed(self) -> Mixing | None:
        """Find some parameters that have not mixed, without summarising the rest."""
        found = []
        for part in self._summaries(USUAL_LEVEL):
            mixing = Mixing(part["ess"].min(), part["r_hat"].max())
            if not mixing.is_good(self.wanted_ess):
                return mixing
            found.append(part)
        vars(self)["usual_summary"] = self._table(found)
        return None

    @cached_property
    def usual_summary(self) -> pd.DataFrame:
        """The summary with 95% intervals, which is computed once."""
        return self.summary()

    @property
    def mixing(self) -> Mixing:
        """The least effective size and the greatest R-hat."""
        table = self.usual_summary
        return Mixing(table["ess"].min(skipna=False), table["r_hat"].max(skipna=False))

    @property
    def divergences(self) -> int | None:
        """The number among the kept draws, or None for an engine that has none."""
        return int(self.statistics["diverging"].sum()) if "diverging" in self.statistics else None

    @property
    def warning(self) -> str | None:
        """Why the draws should not be trusted yet, or None."""
        if not np.all(self.statistics.get("converged", True)):
            return "The variational bound had not settled. Fit again with method='gibbs'."
        diverged = (
            f"{self.divergences} of the draws ended in a divergence, so the tails may be too "
            "short. Fit again with tighter priors, or fewer terms."
        )
        warnings = [self._unmixed, diverged if has_diverged(self.statistics) else None]
        return " ".join(filter(None, warnings)) or None

    @property
    def _unmixed(self) -> str | None:
        if (mixing := self.mixing).is_good(self.wanted_ess):
            return None
        return (
            f"The chains have not mixed after {self.iterations:,} draws each: the least effective "
            f"size is {mixing.ess:,.0f} ({self.wanted_ess:,} wanted) and the greatest R-hat is "
            f"{mixing.r_hat:.3f} ({MOST_R_HAT} allowed). Fit again with more draws."
        )


def has_diverged(statistics: dict[str, np.ndarray]) -> bool:
    """Say whether enough draws ended in a divergence to doubt the tails."""
    return bool(np.mean(statistics.get("diverging", 0)) >= MOST_DIVERGING)


def thinned(draws: Position, most: int) -> Position:
    """Keep at most this many draws, evenly from all chains, on one leading axis."""

    def pick(leaf: np.ndarray) -> np.ndarray:
        pooled = leaf.reshape(-1, *leaf.shape[2:])
        return pooled if len(pooled) <= most else pooled[np.arange(most) * len(pooled) // most]

    return jax.tree.map(pick, draws)


def in_order(model: Model, effects: dict) -> dict:
    """Sort cumulative cutpoints that were stretched, or drawn from their prior, one by one."""
    return effects | {name: -np.sort(-effects[name], axis=-2) for name in model.ordered}
