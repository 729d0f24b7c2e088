"""The one description of a model that every engine reads.

predictor[step, cell] = offset + Σ over terms of multiplier · values[level] · effects[wave, step]
"""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrr.core.factors import WAVE, Cells, Factor, TransposedFactor
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.precisions import Effects, Gaps, Hyper, Markov, PriorPrecision
from jaxrr.core.pytree import Leaf, pytree, register_if_new, static
from jaxrr.core.terms import INTERCEPT, Multiplier, Term
from jaxrr.errors import InputError
from jaxrr.random.uniform import seeds, uniform

LIKELIHOOD = "likelihood"  # where a position holds the likelihood's own hyperparameters

# What each level of a factor adds to the predictor for each unit of a multiplier.
Tables = dict[tuple[str, Multiplier], Float[Array, "... wave step level"]]


class Position(NamedTuple):
    """A value of every parameter, by the name of its term.

    Attributes:
        effects: each term's, as [wave, step, column].
        hypers: each term's hyperparameters by name, and the likelihood's under "likelihood".
    """

    effects: dict[str, Float[Leaf, "... wave step column"]]
    hypers: dict[str, Hyper]


@pytree
class Model:
    """A latent Gaussian model together with its data.

    Args:
        cells: the answers, summed over those that share their linear predictor.
        factors: the ways in which cells differ, by name.
        terms: what the linear predictor is the sum of.
        family: the likelihood of the answers given the linear predictor.
        times: when each wave was. It is None for a single wave.
        rows: a bound on the steps that cells reach, which saves the Gibbs sampler work.
        common: the names of terms that are known to decide no rare answer. The Gibbs sampler
            then leaves out their Metropolis steps, and compiles sooner.
        most_jumps: a bound on the jumps in one draw of the Pólya-Gamma variables, as
            `polya_gamma_sampler` takes it.
    """

    cells: Cells
    factors: dict[str, Factor]
    terms: tuple[Term, ...]
    family: Likelihood
    times: Float[Leaf, " wave"] | None = None
    rows: int | None = static(default=None)
    common: tuple[str, ...] = static(default=())
    most_jumps: int | None = static(default=None)

    def __post_init__(self) -> None:
        if isinstance(self.family, Likelihood):  # JAX also builds models from placeholders
            register_if_new(self.family)

    @property
    def waves(self) -> int:
        return 1 if self.times is None else len(self.times)

    @property
    def steps(self) -> int:
        """How many linear predictors a cell has."""
        return self.family.steps(len(self.cells.counts))

    @property
    def dtype(self) -> jnp.dtype:
        return jnp.result_type(self.cells.counts, float)

    @property
    def typed_cells(self) -> Cells:
        """The cells, with their counts as a JAX array of floats."""
        return Cells(jnp.asarray(self.cells.counts, self.dtype), self.cells.index)

    @property
    def ordered(self) -> tuple[str, ...]:
        """The terms whose effects must fall from step to step."""
        return tuple(term.name for term in self.terms if self.family.ordered and term.by_step)

    @property
    def hyperpriors(self) -> dict[str, dict[str, Hyperprior]]:
        """Laid out as a position's hyperparameters are."""
        priors = {term.name: term.prior.hyperpriors for term in self.terms}
        return priors | ({LIKELIHOOD: own} if (own := self.family.hyperpriors) else {})

    @property
    def jumps(self) -> dict[str, Jumps]:
        """The priors that have jumps, by the names of their terms."""
        return {term.name: term.prior for term in self.terms if isinstance(term.prior, Jumps)}

    @property
    def scale_mixtures(self) -> list[str]:
        """The terms whose prior is not Gaussian even when its jumps are known."""
        return [t.name for t in self.terms if not t.prior.gaussian and t.name not in self.jumps]

    def shape(self, term: Term) -> tuple[int, int, int]:
        """Of the term's effects: waves or slopes, steps, and columns."""
        columns = self.factors[term.factor].levels if term.columns is None else len(term.columns)
        steps = self.steps if term.by_step or self.family.separate else 1
        return self.waves if term.by_wave else len(term.slopes), steps, columns

    def hyper_shape(self, term: Term) -> tuple[int, int, int]:
        """Of each of the term's hyperparameters."""
        waves = self.waves if term.prior.each_wave else 1
        return waves, self.steps if self.family.separate else 1, 1

    def gaps(self, term: Term) -> Gaps:
        """The time from the wave before to each of the term's waves."""
        if not term.by_wave or self.times is None:
            return np.zeros((1, 1, 1), self.dtype)
        return jnp.diff(self.times, prepend=self.times[:1]).astype(self.dtype)[:, None, None]

    def prior_precision(self, term: Term, hyper: Hyper) -> PriorPrecision:
        """That of the term's effects, given its hyperparameters."""
        precision = term.prior.precision(hyper, self.gaps(term))
        if isinstance(precision, Markov) and precision.slope is not None and not term.by_wave:
            raise InputError(
                f"The {type(term.prior).__name__} prior of {term.name!r} runs over waves, but that "
                "term does not differ by wave. Give it by_wave=True, or a prior without time."
            )
        if isinstance(precision, Markov) != (len(term.slopes) == 1) and not term.prior.graph:
            raise InputError(
                f"The term {term.name!r} has {len(term.slopes)} slopes. Several take a prior such "
                "as Correlated, with an sd for each, and a single one a prior such as Exchangeable."
            )
        return precision

    def with_terms(self, names: Collection[str]) -> "Model":
        """The model with only these of its terms."""
        return replace(self, terms=tuple(term for term in self.terms if term.name in names))

    def for_gradients(self) -> "Model":
        """The same model, laid out for many products with its factors' values."""
        factors = {
            name: TransposedFactor(**vars(one) | {"transposed": one.values.T})
            for name, one in self.factors.items()
            if one.values is not None
        }
        return replace(self, factors=self.factors | factors)

    def tables(self, effects: dict[str, Array]) -> Tables:
        """The terms' effects, summed by factor and multiplier. They may have leading axes."""
        tables: Tables = {}
        of_values: dict[str, Array] = {}

        def add(sums: dict, key: object, part: Array) -> None:
            sums[key] = sums[key] + part if key in sums else part

        for term in self.terms:
            own = effects[term.name]
            if term.columns is not None:
                # Widening the effects is cheaper than copying columns of a million rows.
                width = np.shape(self.factors[term.factor].values)[1]  # type: ignore[arg-type]
                add(of_values, term.factor, _widened(own, term.columns, width))
                continue
            for at, slope in enumerate(term.slopes):
                part = own if term.by_wave else own[..., at : at + 1, :, :]
                add(tables, (term.factor, slope), part)
        for name, part in of_values.items():
            add(tables, (name, INTERCEPT), self.factors[name].times(part))
        return tables

    def multiplier(self, slope: Multiplier, index: Mapping[str, Array]) -> Array:
        """Its value in the cells that have this index."""
        if slope == INTERCEPT:
            return jnp.ones((), self.dtype)
        by_level = jnp.asarray(self.factors[slope.factor].multipliers, self.dtype)[:, slope.column]
        return take(by_level, index.get(slope.factor, 0))

    def offset(self, index: Mapping[str, Array]) -> Array | None:
        """Its value in the cells that have this index, or None if the model has none."""
        parts = [
            take(jnp.asarray(one.offset, self.dtype), index.get(name, 0))
            for name, one in self.factors.items()
            if one.offset is not None
        ]
        return sum(parts[1:], parts[0]) if parts else None

    def predictor(self, effects: dict[str, Effects]) -> Float[Array, "step cell"]:
        """Each cell's linear predictor, which for categorical answers is a logit."""
        total, index = (
            jnp.zeros((self.steps, self.cells.counts.shape[1]), self.dtype),
            self.cells.index,
        )
        if (offset := self.offset(index)) is not None:
            total += offset.reshape(1, -1)
        for (name, slope), table in self.tables(effects).items():
            wave = index[WAVE] if len(table) > 1 else 0
            level = index[name] if table.shape[2] > 1 else 0
            places = jnp.atleast_1d(jnp.asarray(wave * table.shape[2] + level, jnp.int32))
            by_step = jnp.asarray(table).swapaxes(0, 1).reshape(table.shape[1], -1)
            total += take(by_step, (slice(None), places)) * self.multiplier(slope, index).reshape(
                1, -1
            )
        return total

    def log_likelihood(self, position: Position) -> Array:
        """The weighted log likelihood of all the cells."""
        predictor, own = self.predictor(position.effects), likelihood_hyper(position.hypers)
        return self.family.log_density(self.typed_cells, predictor, own).sum()

    def log_prior(self, effects: dict[str, Effects], hypers: dict[str, Hyper]) -> Array:
        """Of the effects given the hyperparameters, up to a constant."""
        total = jnp.zeros((), self.dtype)
        for term in self.terms:
            own = term.prior.log_density(effects[term.name], hypers[term.name], self.gaps(term))
            total += own.astype(self.dtype)
        return total

    def initial_position(self, key: PRNGKeyArray | None = None) -> Position:
        """Effects at their prior means, and middling hyperparameters that a key scatters."""
        effects = {t.name: jnp.full(self.shape(t), t.prior.centre, self.dtype) for t in self.terms}
        shapes = {term.name: self.hyper_shape(term) for term in self.terms}
        seed = None if key is None else seeds(key)
        hypers: dict[str, Hyper] = {}
        for owner, priors in self.hyperpriors.items():
            hypers[owner] = {}
            for name, hyperprior in priors.items():
                unit = jnp.full(shapes.get(owner, (1, 1, 1)), 0.5, self.dtype)
                if seed is not None and owner in shapes:
                    page = sum(map(len, hypers.values())) * self.waves * self.steps
                    scatter = uniform(seed, page, unit.size, unit.dtype) - 0.5
                    unit += 0.6 * scatter.reshape(unit.shape)
                hypers[owner][name] = hyperprior.from_unit(unit).astype(self.dtype)
        return Position(effects, hypers)


def likelihood_hyper(hypers: Mapping[str, Hyper]) -> dict[str, Array]:
    """The likelihood's own hyperparameters, with only the leading axes of any draws."""
    return {name: value[..., 0, 0, 0] for name, value in hypers.get(LIKELIHOOD, {}).items()}


def take(values: Array, index: Leaf) -> Array:
    """`values[index]` for an index that is known to be in range, and so needs no check."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _widened(effects: Array, columns: tuple[int, ...], width: int) -> Array:
    """With zeros in the other columns. Unlike a scatter, padding fuses with what follows it."""
    starts = [at for at, column in enumerate(columns) if not at or column != columns[at - 1] + 1]
    lead, runs = [(0, 0)] * (effects.ndim - 1), itertools.pairwise([*starts, len(columns)])
    parts = [
        jnp.pad(effects[..., start:end], [*lead, (columns[start], width - 1 - columns[end - 1])])
        for start, end in runs
    ]
    return sum(parts[1:], parts[0])
