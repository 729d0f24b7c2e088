"""A multilevel regression built from arrays, which may be traced."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxrr.core.factors import Cells, Factor
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.likelihoods.categorical import Sequential
from jaxrr.core.model import Model
from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.independent import Normal
from jaxrr.core.terms import Term
from jaxrr.errors import InputError, listed

RESERVED = {"Intercept", "coefficients", "constant", "wave", "step", "arm", "likelihood"}


def model_from_arrays(
    answers: ArrayLike,
    covariates: ArrayLike | None = None,
    *,
    categories: int = 2,
    family: Likelihood | None = None,
    weights: ArrayLike | None = None,
    groups: Mapping[str, tuple[ArrayLike, int, Prior]] | None = None,
    intercept: Prior | None = None,
    coefficients: Prior | None = None,
) -> Model:
    """Build the model whose terms are "Intercept", "coefficients" and one for each group.

    A value that is out of range is refused or, if it is traced, makes every draw NaN.

    Args:
        answers: each row's category, from 0.
        covariates: [row, column], used as they are, with no column of ones.
        categories: how many categories the answers can take.
        family: `Sequential()` by default, which with two categories is logistic regression.
        weights: used as they are. Rows of weight 0 are padding.
        groups: by name, each row's level from 0, the number of levels, and their effects' prior.
            A prior over waves, such as `RandomWalk`, is refused.
        intercept, coefficients: their priors, N(0, 3²) and N(0, 2.5²) by default.
    """
    groups, rows = groups or {}, jnp.size(answers)
    if taken := RESERVED & groups.keys():
        raise InputError(f"A group cannot be named {listed(taken)}. Rename it.")
    if categories < 2:
        raise InputError(f"categories must be 2 or more, not {categories}.")
    weights = _column("weights", jnp.ones(rows) if weights is None else weights, rows)
    valid = _holds((weights >= 0) & jnp.isfinite(weights), "weights must be finite, 0 or more.")
    answers, in_range = _codes("answers", answers, rows, categories)
    valid &= in_range
    terms = [Term("Intercept", "constant", intercept or Normal(0.0, 3.0), by_step=True)]
    factors, index = {"constant": Factor(1)}, {}
    if covariates is not None:
        values = jnp.asarray(covariates, float)
        if values.ndim != 2 or len(values) != rows or not values.size:
            raise InputError(f"covariates must have shape ({rows}, columns), not {values.shape}.")
        valid &= _holds(jnp.isfinite(values), "covariates must be finite.")
        prior, columns = coefficients or Normal(0.0, 2.5), tuple(range(values.shape[1]))
        terms.append(Term("coefficients", "coefficients", prior, columns))
        factors["coefficients"], index["coefficients"] = Factor(rows, values), jnp.arange(rows)
    for name, (codes, levels, prior) in groups.items():
        index[name], in_range = _codes(name, codes, rows, levels)
        valid &= in_range
        terms.append(Term(name, name, prior))
        factors[name] = Factor(levels)
    for term in terms:
        _check_prior(term.name, term.prior)
    counts = jnp.where(valid, jax.nn.one_hot(answers, categories, axis=0) * weights[None], jnp.nan)
    return Model(Cells(counts, index), factors, tuple(terms), family or Sequential())


def _check_prior(name: str, prior: Prior) -> None:
    """The model has one wave, in which a prior over waves would act as independent effects."""
    if not isinstance(prior, Prior):
        raise InputError(
            f"The prior of {name!r} must be one of effects, such as Normal(0, 1) or "
            f"Exchangeable(HalfNormal(1)), not {type(prior).__name__}."
        )
    one = jnp.ones((1, 1, 1))
    precision = prior.precision(dict.fromkeys(prior.hyperpriors, one), one)
    if prior.each_wave or getattr(precision, "slope", None) is not None:
        raise InputError(
            f"The {type(prior).__name__} prior of {name!r} runs over waves, and model_from_arrays "
            "has none. Give Exchangeable(sd) for independent effects, or build a kernels.Model "
            "with `times` and a Term(..., by_wave=True), as in docs/embedding.md."
        )


def _column(name: str, values: ArrayLike, rows: int) -> Array:
    if jnp.shape(values := jnp.asarray(values)) != (rows,) or not rows:
        raise InputError(f"{name} must have one value for each row, not shape {values.shape}.")
    return values


def _codes(name: str, values: ArrayLike, rows: int, levels: int) -> tuple[Array, Array]:
    """Codes that are safe to index with, and whether they are the ones given."""
    values = _column(name, values, rows)
    codes = jnp.clip(values.astype(jnp.int32), 0, levels - 1)
    return codes, _holds(codes == values, f"{name} must be whole numbers from 0 to {levels - 1}.")


def _holds(condition: Array, message: str) -> Array:
    if not isinstance(holds := condition.all(), jax.core.Tracer) and not holds:
        raise InputError(message)
    return holds
