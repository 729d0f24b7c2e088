"""One model's draws, and how they are made."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from jaxrr.core.model import Model, Position
from jaxrr.diagnostics import summarise
from jaxrr.errors import InputError, listed
from jaxrr.linalg.nesting import with_nesting
from jaxrr.linalg.plan import MOST_OPERATIONS, Plan, turns
from jaxrr.models.data.records import bucket_size
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.prediction import in_order
from jaxrr.models.inference.calibration import calibrated, calibration_bytes, needs_calibration
from jaxrr.models.inference.labelling import Variable, labelled, row_names
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.structure import (
    Collapsed,
    Structure,
    as_floats,
    build_structure,
    padded_cells,
)
from jaxrr.runner.batches import in_threads
from jaxrr.runner.chains import MOST_R_HAT, Mixing, Stopping, run_chains
from jaxrr.runner.engines import Engine, Gibbs, Nuts, Variational
from jaxrr.runner.limits import cores
from jaxrr.runner.progress import progress_bar

BLOCK = 250  # draws of one chain between looks at the mixing
CAREFUL_ACCEPTANCES = (0.95, 0.99)  # NUTS starts again with shorter steps after a divergence
MOST_DIVERGING = 1e-3  # a smaller share of the draws is only counted
FLOAT32_LIKELIHOOD = 2e4  # whose rounding is then about 0.01
VARIATIONAL_DRAWS = 500  # of each chain, at least
# Gibbs crawls when the data hold less than this share of the information that ω does.
LEAST_SHARE, LEAST_SHARE_WITH_VARIANCES = 0.2, 0.05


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
        shares = np.array_split(np.concatenate(parts, axis=2), min(cores(), len(names)), axis=2)
        tables = in_threads(lambda x: pd.DataFrame(summarise(x, level)), shares, len(shares))
        return pd.concat(tables).set_axis(pd.Index(names, name="parameter"))

    @cached_property
    def usual_summary(self) -> pd.DataFrame:
        return self.summary()

    @property
    def mixing(self) -> Mixing:
        table = self.usual_summary
        return Mixing(table["ess"].min(skipna=False), table["r_hat"].max(skipna=False))

    @property
    def divergences(self) -> int | None:
        """Among the kept draws. None for an engine that has none."""
        return int(self.statistics["diverging"].sum()) if "diverging" in self.statistics else None

    @property
    def warning(self) -> str | None:
        if not np.all(self.statistics.get("converged", True)):
            return "The variational bound had not settled. Fit again with method='gibbs'."
        diverged = (
            f"{self.divergences} of the draws ended in a divergence, so the tails may be too "
            "short. Fit again with tighter priors, or fewer terms."
        )
        warnings = [self._unmixed, diverged if _diverged(self.statistics) else None]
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


def _diverged(statistics: dict[str, np.ndarray]) -> bool:
    return bool(np.mean(statistics.get("diverging", 0)) >= MOST_DIVERGING)


def thinned(draws: Position, most: int) -> Position:
    """At most this many draws, evenly from all chains, on one leading axis."""

    def pick(leaf: np.ndarray) -> np.ndarray:
        pooled = leaf.reshape(-1, *leaf.shape[2:])
        return pooled if len(pooled) <= most else pooled[np.arange(most) * len(pooled) // most]

    return jax.tree.map(pick, draws)


def choose_engine(
    options: Options, structure: Structure, model: Model, data: Collapsed, block: int
) -> Engine:
    method = options.method
    if method == "auto":
        suits = model.family.binomial and (options.published or not _gibbs_crawls(model, data))
        method = "gibbs" if suits else "nuts"
    if method == "nuts":
        return Nuts(100 if options.warmup is None else options.warmup, block)
    if not model.family.binomial:
        cause = (
            "the cumulative family"
            if structure.encoding.randomizer is None
            else "randomized answers"
        )
        raise InputError(f"method={method!r} cannot fit {cause}. Use 'nuts', or leave it out.")
    if method == "variational":
        _check_variational(model)
        return Variational(block)
    usual = 500 if options.published else 150
    return Gibbs(usual if options.warmup is None else options.warmup, block)


def _check_variational(model: Model) -> None:
    if heavy := [term.name for term in model.terms if not term.prior.gaussian]:
        raise InputError(
            f"method='variational' needs normal priors, and that of {listed(heavy)} has heavy "
            "tails. Use 'gibbs', or leave the method out."
        )
    if (plan := Plan(model)).operations > MOST_OPERATIONS and len(turns(model)) > 1:
        raise InputError(
            f"method='variational' solves for all effects at once, and crossed groups make that "
            f"{plan.front:,} at a time, which is too many. Use 'gibbs', which takes them in turns."
        )


def _gibbs_crawls(model: Model, data: Collapsed) -> bool:
    """Compares Σn·p(1 − p) with ΣE[ω] at the overall shares, over the steps that share effects."""
    reached = np.cumsum(np.asarray(data.cells.counts).sum(axis=1)[::-1])[::-1]
    share = (reached[1:] + 0.5) / (reached[:-1] + 1)
    logit = np.abs(np.log(share / (1 - share))) + 1e-6
    parts = (reached[:-1] + 1) * np.stack([share * (1 - share), np.tanh(logit / 2) / (2 * logit)])
    information, assumed = parts if model.family.separate else parts.sum(axis=1)
    variances = any(model.hyperpriors.values())
    return np.min(information / assumed) < (
        LEAST_SHARE_WITH_VARIANCES if variances else LEAST_SHARE
    )


def _has_small_likelihood(data: Collapsed) -> bool:
    """NUTS loses digits to the size of the log likelihood, which many rare answers keep small."""
    counts = np.asarray(data.cells.counts)
    totals = counts.sum(axis=1) + 0.5
    size = -totals @ np.log(totals / totals.sum())
    return bool(max(size, np.linalg.norm(counts)) < FLOAT32_LIKELIHOOD)


def adjusted(draws: Position, model: Model, data: Collapsed, options: Options) -> Position:
    if not (options.calibrated and needs_calibration(data.records)):
        return draws
    draws = calibrated(draws, model, data)
    return draws._replace(effects=in_order(model, draws.effects))


def adjusting_bytes(model: Model, data: Collapsed, options: Options) -> float:
    return calibration_bytes(model) if options.calibrated and needs_calibration(data.records) else 0


class Prepared(NamedTuple):
    structure: Structure
    data: Collapsed
    model: Model  # padded, and in the float type that the engine needs
    engine: Engine

    @property
    def double(self) -> bool:
        return self.model.cells.counts.dtype == np.float64


def prepare(survey: Survey, options: Options, block: int = BLOCK) -> Prepared:
    structure = build_structure(survey, options)
    data = structure.collapse(survey.records, options.weight_scaling)
    cells, rows = map(bucket_size, data.size)
    model = replace(structure.with_values(survey.values), cells=padded_cells(data.cells, cells))
    model = with_nesting(replace(model, rows=rows))
    engine = choose_engine(options, structure, model, data, block)
    single = isinstance(engine, Nuts) and structure.centred and _has_small_likelihood(data)
    double = structure.needs_double(data.cells) and not single
    model = as_floats(model, np.float64 if double else np.float32)
    return Prepared(structure, data, model, engine)


def sample_posterior(
    survey: Survey, options: Options, seed: int, label: str, progress: bool | None
) -> Posterior:
    structure, data, model, engine = prepared = prepare(survey, options)
    finishing = adjusting_bytes(model, data, options)
    finished: list[Posterior] = []
    approximate = isinstance(engine, Variational)

    def shown(tree: PyTree) -> PyTree:
        """A variational fit's chains share their start, and are shown as one."""
        return jax.tree.map(lambda x: x.reshape(1, -1, *x.shape[2:]), tree) if approximate else tree

    def posterior_of(draws: Position) -> Posterior:
        draws = adjusted(shown(draws), model, data, options)
        return Posterior(structure, draws, {}, engine.name, 0, options.ess)

    def mixing(draws: Position) -> Mixing:
        """Judged on the draws that a user will see, which are worth making only near the end."""
        finished.clear()
        # The variances are few, and nearly always the slowest.
        if not (first := Mixing.of(draws.hypers)).is_good(options.ess):
            return first
        finished.append(posterior_of(draws))
        return finished[0].mixing

    count, fixed = options.chains, options.draws
    least = fixed or (VARIATIONAL_DRAWS if approximate else BLOCK)
    stopping = Stopping(None if fixed else mixing, options.ess, least, fixed or options.max_draws)
    with jax.enable_x64(prepared.double), progress_bar(label, progress) as report:
        chains = run_chains(model, engine, count, seed, stopping, report, finishing)
        for acceptance in CAREFUL_ACCEPTANCES:
            if isinstance(engine, Nuts) and _diverged(chains.statistics):
                careful = replace(engine, acceptance=acceptance)
                chains = run_chains(model, careful, count, seed, stopping, report, finishing)
        last = finished[0] if finished else posterior_of(chains.draws)
    iterations = chains.iterations * (count if approximate else 1)
    posterior = replace(last, statistics=shown(chains.statistics), iterations=iterations)
    vars(posterior)["usual_summary"] = last.usual_summary  # of the same draws
    return posterior
