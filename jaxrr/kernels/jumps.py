"""Which effects are likely to be jumps, were the log likelihood quadratic.

With all else integrated out, each innovation has a Gaussian likelihood of its own: its posterior
over its prior, which expectation propagation calls the cavity. That gives the odds of its being a
jump, with the other indicators as they are.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxrr.core.model import Model
from jaxrr.core.priors.jumps import JUMPED
from jaxrr.core.priors.precisions import Effects, Hyper

Jumped = dict[str, Effects]  # ones and zeros, for each term whose prior has jumps


class Cavity(NamedTuple):
    """The log likelihood linear·e − precision·e²/2 of each of a term's innovations e."""

    linear: Effects
    precision: Effects


def no_jumps(model: Model) -> Jumped:
    """Indicators that are all 0. Ordered cutpoints have none, and keep their mixture's density."""
    names = model.jumps.keys() - set(model.ordered)
    return {t.name: jnp.zeros(model.shape(t), model.dtype) for t in model.terms if t.name in names}


def given_jumps(hypers: dict[str, Hyper], jumped: Jumped) -> dict[str, Hyper]:
    """The hyperparameters under which the priors are conditional on these indicators."""
    return hypers | {name: hypers[name] | {JUMPED: one} for name, one in jumped.items()}


def cavities(
    model: Model, hypers: dict[str, Hyper], jumped: Jumped, mean: dict[str, Effects], slopes: Jumped
) -> dict[str, Cavity]:
    """The innovations' likelihoods, from the effects' Gaussian posterior.

    Args:
        model, hypers, jumped: what that posterior is conditional on.
        mean: its mean.
        slopes: the derivatives of its precision's log determinant by the indicators, which are
            proportional to the innovations' posterior variances.
    """
    found, hypers = {}, given_jumps(hypers, jumped)
    for term in model.terms:
        if (name := term.name) in jumped:
            prior = model.jumps[name]
            markov = prior.precision(hypers[name], model.gaps(term))
            kept = -slopes[name] * markov.variance / prior.added(jnp.ones((), model.dtype))
            variance = markov.variance * jnp.clip(kept, jnp.finfo(model.dtype).eps, 1)
            linear = markov.innovations(mean[name] - prior.centre) / variance
            precision = jnp.maximum(1 / variance - 1 / markov.variance, 0)
            found[name] = Cavity(linear.astype(model.dtype), precision.astype(model.dtype))
    return found


def log_odds(model: Model, hypers: dict[str, Hyper], cavity: dict[str, Cavity]) -> Jumped:
    """Those of each effect's being a jump, under these hyperparameters."""
    odds = {}
    for term in model.terms:
        if (name := term.name) in cavity:
            variance = model.jumps[name].precision(hypers[name], model.gaps(term)).variance
            odds[name] = jnp.nan_to_num(model.jumps[name].log_odds(variance, *cavity[name]))
    return odds


def likelier(model: Model, jumped: Jumped, odds: Jumped) -> Jumped:
    """Flip the indicator that gains most, if any gains, in each level of each factor.

    One departure makes a jump look likely in the lasting effect and in several waves. Flipping
    them all at once would explain it many times over.
    """
    gains = {name: odds[name] * (1 - 2 * one) for name, one in jumped.items()}
    rivals = {t.name: (t.factor, model.shape(t)[1:]) for t in model.terms if t.name in jumped}

    def best(name: str) -> Array:
        among = [gains[other] for other in jumped if rivals[other] == rivals[name]]
        return jnp.concatenate(among).max(axis=0, keepdims=True)

    return {
        name: jnp.where((gains[name] > 0) & (gains[name] >= best(name)), 1 - one, one)
        for name, one in jumped.items()
    }
