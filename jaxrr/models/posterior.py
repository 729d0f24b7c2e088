"""One model's draws, and how they are made."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np
import pandas as pd

from jaxrr import diagnostics
from jaxrr.kernels.model import Model, Position
from jaxrr.models.calibration import calibrated, needs_calibration
from jaxrr.models.labelling import Variable, labelled, row_names
from jaxrr.models.records import roomy
from jaxrr.models.settings import Options
from jaxrr.models.structure import Collapsed, Structure, as_floats, build_structure, padded_cells
from jaxrr.models.survey import Survey
from jaxrr.runner.chains import MOST_R_HAT, Mixing, Stopping, run_chains
from jaxrr.runner.engines import Engine, Gibbs
from jaxrr.runner.progress import progress_bar

BLOCK = 250  # draws of one chain between looks at the mixing


@dataclass(frozen=True, eq=False)
class Posterior:
    structure: Structure
    draws: Position  # with the leading axes [chain, draw]
    statistics: dict[str, np.ndarray]
    method: str
    iterations: int  # of each chain, after warm-up
    wanted_ess: int

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return labelled(self.structure, self.draws)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        names = [row for name, one in self.variables.items() for row in row_names(name, one)]
        parts = [one.draws.reshape(*one.draws.shape[:2], -1) for one in self.variables.values()]
        columns = diagnostics.summarise(np.concatenate(parts, axis=2), level)
        return pd.DataFrame(columns, index=pd.Index(names, name="parameter"))

    @cached_property
    def usual_summary(self) -> pd.DataFrame:
        return self.summary()

    @property
    def mixing(self) -> Mixing:
        table = self.usual_summary
        return Mixing(table["ess"].min(skipna=False), table["r_hat"].max(skipna=False))

    @property
    def warning(self) -> str | None:
        if (mixing := self.mixing).is_good(self.wanted_ess):
            return None
        return (
            f"The chains have not mixed after {self.iterations:,} draws each: the least effective "
            f"size is {mixing.ess:,.0f} ({self.wanted_ess:,} wanted) and the greatest R-hat is "
            f"{mixing.r_hat:.3f} ({MOST_R_HAT} allowed). Fit again with more draws."
        )


def thinned(draws: Position, most: int) -> Position:
    """At most this many draws, evenly from all chains, on one leading axis."""

    def pick(leaf: np.ndarray) -> np.ndarray:
        pooled = leaf.reshape(-1, *leaf.shape[2:])
        return pooled if len(pooled) <= most else pooled[np.arange(most) * len(pooled) // most]

    return jax.tree.map(pick, draws)


def choose_engine(options: Options, structure: Structure, data: Collapsed, block: int) -> Engine:
    usual = 500 if options.published else 150
    return Gibbs(usual if options.warmup is None else options.warmup, block)


def adjusted(draws: Position, model: Model, data: Collapsed, options: Options) -> Position:
    wanted = options.calibrated and needs_calibration(data.records)
    return calibrated(draws, model, data) if wanted else draws


def sample_posterior(
    survey: Survey, options: Options, seed: int, label: str, progress: bool | None
) -> Posterior:
    structure = build_structure(survey, options)
    data = structure.collapse(survey.records, options.weight_scaling)
    cells, rows = map(roomy, data.size)
    model = replace(structure.with_values(survey.values), cells=padded_cells(data.cells, cells))
    double = structure.needs_double(data.cells)
    model = as_floats(replace(model, rows=rows), np.float64 if double else np.float32)
    engine = choose_engine(options, structure, data, BLOCK)
    finished: list[Posterior] = []

    def posterior_of(draws: Position) -> Posterior:
        return Posterior(structure, draws, {}, engine.name, 0, options.ess)

    def mixing(draws: Position) -> Mixing:
        """Judged on the draws that a user will see, which are worth making only near the end."""
        finished.clear()
        if (raw := (posterior := posterior_of(draws)).mixing).is_good(options.ess):
            final = adjusted(draws, model, data, options)
            finished.append(posterior if final is draws else posterior_of(final))
        return finished[0].mixing if finished else raw

    until_mixed = options.draws is None
    stopping = Stopping(
        mixing if until_mixed else None, options.ess, options.draws or options.max_draws
    )
    with jax.enable_x64(double), progress_bar(label, progress) as report:
        chains = run_chains(model, engine, options.chains, seed, stopping, report)
        last = (
            finished[0] if finished else posterior_of(adjusted(chains.draws, model, data, options))
        )
    posterior = replace(last, statistics=chains.statistics, iterations=chains.iterations)
    vars(posterior)["usual_summary"] = (
        last.usual_summary
    )  # the same draws: no need to work it again
    return posterior
