"""The one description of a model that every engine reads.

logit[step, cell] = Σ over terms of values[level of the cell] · effects[wave of the cell, step]
"""

import itertools
from dataclasses import replace
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrr.core.likelihoods.categorical import Cumulative, Family, Stepwise, floored_log, softplus
from jaxrr.core.priors.hyperpriors import Hyperprior, Uniform
from jaxrr.core.priors.over_waves import Effects, Gaps, Hyper, Prior, Transition, lagged
from jaxrr.core.pytree import Leaf, pytree, static
from jaxrr.random.uniform import seeds, uniform_page

DEVICE = "device"  # where a position's hyperparameters hold the device's second unknown


@pytree
class Cells:
    """Groups of units that share their logits. Cells with zero counts are padding."""

    counts: Float[Leaf, "answer cell"]  # summed scaled weights
    index: dict[str, Int[Leaf, " cell"]]  # each cell's level of each factor, and its "wave"


@pytree
class Factor:
    """A way in which cells differ, such as area or covariate pattern.

    A factor of one level needs no index in the cells.
    """

    levels: int = static()
    values: Float[Leaf, "level column"] | None = None

    def times(self, effects: Float[Array, "*lead column"]) -> Float[Array, "*lead level"]:
        return jnp.einsum("...c,lc->...l", effects, self.values, precision="highest")


@pytree
class _ByColumn(Factor):
    transposed: Float[Leaf, "column level"] = None

    def times(self, effects: Float[Array, "*lead column"]) -> Float[Array, "*lead level"]:
        return jnp.matmul(effects, self.transposed, precision="highest")


@pytree
class Term:
    """Effects for `columns` of a factor's values or, without them, one for each of its levels."""

    name: str = static()
    factor: str = static()
    prior: Prior
    columns: tuple[int, ...] | None = static(default=None)
    by_wave: bool = static(default=False)
    by_step: bool = static(default=False)


@pytree
class Device:
    """P(answer | truth) is base + extra·slope, where `extra` is uniform between 0 and 1.

    With several arms, the cells' index has each one's "arm".
    """

    base: Float[Leaf, "arm answer truth"]
    slope: Float[Leaf, "arm answer truth"] | None = None  # None if there is no second unknown


class Position(NamedTuple):
    effects: dict[str, Float[Leaf, "... wave step column"]]  # by the term's name
    hypers: dict[str, Hyper]


@pytree
class Model:
    cells: Cells
    factors: dict[str, Factor]
    terms: tuple[Term, ...]
    family: Family = static()
    times: Float[Leaf, " wave"] | None = None  # when each wave was; None for a single one
    rows: int | None = static(default=None)  # a bound on the steps that cells reach, if known
    device: Device | None = None  # None for a direct question

    @property
    def waves(self) -> int:
        return 1 if self.times is None else len(self.times)

    @property
    def steps(self) -> int:
        return len(self.cells.counts) - 1

    @property
    def dtype(self) -> jnp.dtype:
        return jnp.result_type(self.cells.counts, float)

    @property
    def is_binomial(self) -> bool:
        """Whether the answers are products of binomials, as Gibbs and the variational fit need."""
        return isinstance(self.family, Stepwise) and self.device is None

    def binomials(self) -> tuple[Float[Array, "step cell"], Float[Array, "step cell"]]:
        """The trials and successes, where the answers are such products."""
        return cast(Stepwise, self.family).binomials(jnp.asarray(self.cells.counts, self.dtype))

    @property
    def ordered(self) -> tuple[str, ...]:
        """The terms whose effects must fall from step to step."""
        cumulative = isinstance(self.family, Cumulative)
        return tuple(term.name for term in self.terms if cumulative and term.by_step)

    @property
    def hyperpriors(self) -> dict[str, dict[str, Hyperprior]]:
        """Laid out as a position's hyperparameters are."""
        priors = {term.name: term.prior.hyperpriors for term in self.terms}
        if self.device is not None and self.device.slope is not None:
            priors[DEVICE] = {"extra": Uniform(0.0, 1.0)}
        return priors

    def shape(self, term: Term) -> tuple[int, int, int]:
        """Of the term's effects: waves, steps and columns."""
        columns = self.factors[term.factor].levels if term.columns is None else len(term.columns)
        steps = self.steps if term.by_step or self.family.separate else 1
        return self.waves if term.by_wave else 1, steps, columns

    def hyper_shape(self, term: Term) -> tuple[int, int, int]:
        waves = self.waves if term.prior.each_wave else 1
        return waves, self.steps if self.family.separate else 1, 1

    def gaps(self, term: Term) -> Gaps:
        if not term.by_wave or self.times is None:
            return np.zeros((1, 1, 1), self.dtype)
        return jnp.diff(self.times, prepend=self.times[:1]).astype(self.dtype)[:, None, None]

    def transition(self, term: Term, hyper: Hyper) -> Transition:
        return term.prior.transition(hyper, self.gaps(term))

    def for_gradients(self) -> "Model":
        """With a transposed copy of the values, which a CPU multiplies twice as fast."""
        factors = {
            name: one if one.values is None else _ByColumn(one.levels, one.values, one.values.T)
            for name, one in self.factors.items()
        }
        return replace(self, factors=factors)

    def by_level(self, effects: dict[str, Array]) -> dict[str, Float[Array, "... wave step level"]]:
        """What each level of each factor adds to the logit. Effects may have leading axes."""
        totals: dict[str, Array] = {}
        for term in self.terms:
            part = effects[term.name]
            if term.columns is not None:
                # Widening the effects is cheaper than copying columns of a million rows.
                width = jnp.asarray(self.factors[term.factor].values).shape[1]
                part = _widened(part, term.columns, width)
                name = f"{term.factor} values"
            else:
                name = term.factor
            totals[name] = totals[name] + part if name in totals else part
        for name, factor in self.factors.items():
            if f"{name} values" in totals:
                part = factor.times(totals.pop(f"{name} values"))
                totals[name] = totals[name] + part if name in totals else part
        return totals

    def logits(self, effects: dict[str, Effects]) -> Float[Array, "step cell"]:
        total = jnp.zeros((self.steps, self.cells.counts.shape[1]), self.dtype)
        for name, table in self.by_level(effects).items():
            wave = self.cells.index["wave"] if len(table) > 1 else 0
            level = self.cells.index[name] if table.shape[2] > 1 else 0
            places = jnp.atleast_1d(jnp.asarray(wave * table.shape[2] + level, jnp.int32))
            by_step = jnp.asarray(table).swapaxes(0, 1).reshape(table.shape[1], -1)
            total += by_step.at[:, places].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
        return total

    def log_answers(self, logits: Array, hypers: dict[str, Hyper]) -> Float[Array, "answer cell"]:
        """The log probabilities of what is said, which a device makes differ from the truth's."""
        if self.device is None:
            return self.family.log_probabilities(logits)
        matrix = jnp.asarray(self.device.base, logits.dtype)
        if self.device.slope is not None:
            matrix += hypers[DEVICE]["extra"] * jnp.asarray(self.device.slope, logits.dtype)
        matrix = matrix.T[..., self.cells.index["arm"]] if len(matrix) > 1 else matrix.T
        parts = zip(matrix, self.family.probabilities(logits), strict=True)
        return floored_log(
            sum((given * truth[None] for given, truth in parts), jnp.zeros((), logits.dtype))
        )

    def scores(
        self, logits: Array, hypers: dict[str, Hyper]
    ) -> tuple[Float[Array, "answer cell"], Float[Array, "step answer cell"]]:
        """Each answer's probability, and the derivatives of its log by the logits."""
        log_chances, derivative = jax.linearize(lambda x: self.log_answers(x, hypers), logits)
        steps = jnp.eye(self.steps, dtype=logits.dtype)[:, :, None] + jnp.zeros_like(logits)[None]
        return jnp.exp(log_chances), jax.vmap(derivative)(steps)

    def log_likelihood(self, position: Position) -> Array:
        logits, counts = self.logits(position.effects), jnp.asarray(self.cells.counts, self.dtype)
        if self.is_binomial:  # the same, but faster
            trials, successes = self.binomials()
            return jnp.sum(successes * logits - trials * softplus(logits))
        return jnp.sum(counts * self.log_answers(logits, position.hypers))

    def log_prior(self, effects: dict[str, Effects], hypers: dict[str, Hyper]) -> Array:
        """Of the effects given the hyperparameters, up to a constant."""
        total = jnp.zeros((), self.dtype)
        for term in self.terms:
            variance, slope = self.transition(term, hypers[term.name])
            own = effects[term.name]
            fresh = own - term.prior.centre - (0 if slope is None else slope * lagged(own))
            total -= jnp.sum(fresh**2 / variance + jnp.log(variance)).astype(self.dtype) / 2
        return total

    def initial_position(self, key: PRNGKeyArray | None = None) -> Position:
        """Effects at their prior means, and middling hyperparameters that a key scatters."""
        effects = {}
        hypers: dict[str, Hyper] = {}
        seed = None if key is None else seeds(key)
        for term in self.terms:
            effects[term.name] = jnp.full(self.shape(term), term.prior.centre, self.dtype)
            hypers[term.name] = {}
            for name, hyperprior in term.prior.hyperpriors.items():
                unit = jnp.full(self.hyper_shape(term), 0.5, self.dtype)
                if seed is not None:
                    page = sum(map(len, hypers.values())) * self.waves * self.steps
                    scatter = uniform_page(seed, page, unit.size, unit.dtype) - 0.5
                    unit += 0.6 * scatter.reshape(unit.shape)
                hypers[term.name][name] = hyperprior.from_unit(unit).astype(self.dtype)
        if DEVICE in self.hyperpriors:
            hypers[DEVICE] = {"extra": jnp.full((1, 1, 1), 0.5, self.dtype)}
        return Position(effects, hypers)


def _widened(effects: Array, columns: tuple[int, ...], width: int) -> Array:
    """With zeros in the other columns. Unlike a scatter, padding fuses with what follows it."""
    starts = [at for at, column in enumerate(columns) if not at or column != columns[at - 1] + 1]
    lead, runs = [(0, 0)] * (effects.ndim - 1), itertools.pairwise([*starts, len(columns)])
    parts = [
        jnp.pad(effects[..., start:end], [*lead, (columns[start], width - 1 - columns[end - 1])])
        for start, end in runs
    ]
    return sum(parts[1:], parts[0])
