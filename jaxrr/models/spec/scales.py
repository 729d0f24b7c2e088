"""The scale of a numeric answer's linear predictor, which its default priors are put on."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.priors.hyperpriors import Hyperprior, StandardDeviation, hyperpriors_of
from jaxrr.core.priors.independent import Normal
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.pytree import pytree
from jaxrr.core.terms import Term
from jaxrr.models.data.survey import Survey

Part = TypeVar("Part")
SDS = np.logspace(-15, 15, 601)
PREDICTORS = np.sinh(np.linspace(-35, 35, 14_001))  # at which the likelihood's mean is inverted


@pytree
class Scaled(StandardDeviation):
    """The prior of a standard deviation that is `factor` times one with the prior `unscaled`."""

    unscaled: StandardDeviation
    factor: ArrayLike

    def from_unit(self, unit: Array) -> Array:
        return self.unscaled.from_unit(unit) * self.factor

    def to_unit(self, value: Array) -> Array:
        return self.unscaled.to_unit(value / self.factor)

    def log_density(self, unit: Array) -> Array:
        return self.unscaled.log_density(unit)

    def log_density_of_sd(self, sd: Array) -> Array:
        return self.unscaled.log_density_of_sd(sd / self.factor)


@pytree
class Remapped(StandardDeviation):
    """The same prior, which the samplers explore as if its values were `factor` times smaller.

    They work on the unit interval, whose usual map cannot reach a standard deviation of millions.
    """

    prior: StandardDeviation
    factor: ArrayLike

    def from_unit(self, unit: Array) -> Array:
        return super().from_unit(unit) * self.factor

    def to_unit(self, value: Array) -> Array:
        return super().to_unit(value / self.factor)

    def log_density_of_sd(self, sd: Array) -> Array:
        return self.prior.log_density_of_sd(sd)


def scaled(prior: Hyperprior, factor: float) -> Hyperprior:
    """Multiply a standard deviation by the factor. Any other hyperparameter has no units."""
    return Scaled(prior, factor) if factor != 1 and isinstance(prior, StandardDeviation) else prior


def with_attributes(part: Part, changes: dict[str, Any]) -> Part:
    """Copy a likelihood or a prior with some attributes changed, whether or not it is frozen."""
    changed = copy(part)
    vars(changed).update(changes)
    return changed


def predictor_scale(survey: Survey, likelihood: Likelihood) -> tuple[float, float]:
    """Find the predictor that gives the answers' mean, and the step that moves it by their SD.

    With an identity link these are the answers' mean and SD. Where the likelihood's mean does not
    rise with the predictor, they are 0 and 1.
    """
    records, offset = survey.records, survey.encoding.covariates.offset
    weights = records.weights * records.trials
    mean = np.average(records.answers, weights=weights)
    sd = np.sqrt(np.average((records.answers - mean) ** 2, weights=weights))
    with jax.enable_x64(True):
        priors = likelihood.hyperpriors.items()
        hyper = {name: prior.from_unit(jnp.asarray(0.5)) for name, prior in priors}
        means = np.asarray(likelihood.moments(jnp.asarray(PREDICTORS[None]), hyper)[0])[0]
    means, predictors = means[np.isfinite(means)], PREDICTORS[np.isfinite(means)]
    if not (sd > 0 and len(means) and (np.diff(means) >= 0).all() and means[0] < mean < means[-1]):
        return 0.0, 1.0
    low, centre, high = np.interp([mean - sd, mean, mean + sd], means, predictors)
    step = min(centre - low, high - centre)
    if offset is not None:
        centre -= np.average(survey.values[records.index["covariates"], offset], weights=weights)
    return float(centre), float(step)


def on_scale(term: Term, centre: float, scale: float) -> Term:
    """Move a default term's prior from the logit scale to one with this centre and scale."""
    prior: Any = term.prior
    if isinstance(prior, Normal):
        prior = Normal(centre, prior.sd * scale)
    if isinstance(prior, Jumps):
        prior = replace(prior, size=prior.size * scale)
    return replace(term, prior=_with_each(prior, lambda one: scaled(one, scale)))


def within_reach(part: Part, scale: float) -> Part:
    """Let the samplers reach standard deviations near this scale, without changing their priors.

    Args:
        part: a likelihood, or a prior of effects.
        scale: that of the linear predictor. A hyperparameter whose prior rules it out is in other
            units, and takes the nearest scale that its prior allows.
    """

    def remapped(prior: Hyperprior) -> Hyperprior:
        if not isinstance(prior, StandardDeviation) or isinstance(prior, Scaled):
            return prior
        with jax.enable_x64(True):
            density = np.asarray(prior.log_density_of_sd(jnp.asarray(SDS))) + np.log(SDS)
        below = np.cumsum(np.nan_to_num(np.exp(density - np.nanmax(density))))
        low, high = SDS[np.searchsorted(below, below[-1] * np.array([1e-4, 0.99]))]
        return Remapped(prior, float(np.clip(scale, low, high)))

    return part if 0.1 < scale < 10 else _with_each(part, remapped)


def _with_each(part: Part, change: Callable[[Hyperprior], Hyperprior]) -> Part:
    def is_hyperprior(one: object) -> bool:
        return isinstance(one, Hyperprior)

    if own := hyperpriors_of(part):
        return with_attributes(part, {name: change(one) for name, one in own.items()})
    return jax.tree.map(lambda x: change(x) if is_hyperprior(x) else x, part, is_leaf=is_hyperprior)
