"""Priors that a user sets, on the scale of the user's own columns."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np

from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.hyperpriors import Hyperprior, StandardDeviation
from jaxrr.core.priors.independent import Exchangeable, Normal, StudentT
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.over_waves import AutoRegressive, Stationary
from jaxrr.core.terms import INTERCEPT, Term
from jaxrr.errors import InputError, listed
from jaxrr.formulas import Covariates
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.spec.prior_text import (
    BOUNDED,
    CORRELATIONS,
    LOCATIONS,
    NORMAL_DF,
    TAILS,
    read_prior,
    standard_deviations,
)
from jaxrr.models.spec.scales import scaled, with_attributes
from jaxrr.models.spec.term_roles import Role, role_of
from jaxrr.models.spec.varying import correlations_of, effects_of, stem


def covariates_with_priors(priors: Mapping[str, Any], covariates: Covariates) -> set[str]:
    """Find the formula's terms that have a prior of the user's, and so are not shrunk."""
    return {
        label
        for label, columns in covariates.terms.items()
        if priors.keys() & {"coefficients", label, *(covariates.names[at] for at in columns)}
    }


def with_priors(
    terms: tuple[Term, ...], priors: Mapping[str, Any], encoding: Encoding
) -> tuple[Term, ...]:
    """Put the user's priors in place of the terms' defaults, and refuse unknown names."""
    objects = {key: one for key, one in priors.items() if isinstance(one, Prior)}
    terms = _with_prior_objects(terms, objects, encoding)
    priors = {key: one for key, one in priors.items() if key not in objects}
    known = [*encoding.covariates.terms, *encoding.covariates.names]
    if "coefficients" in objects and (both := priors.keys() & set(known)):
        raise InputError(f"A Prior for 'coefficients' covers {listed(both)} too. Keep one of them.")
    known += encoding.family.likelihood.hyperpriors
    for term in terms:
        known += [effect.name for effect in effects_of(encoding, term)]
        known += hyperparameter_names(encoding, term) + _correlation_keys(encoding, term)
    if unknown := priors.keys() - set(known):
        raise InputError(
            f"There is no parameter {listed(unknown)} to take a prior. This model has "
            f"{listed(dict.fromkeys(known), 40)}."
        )
    return tuple(
        replace(term, prior=_prior_of(term, priors, encoding, term.name in objects))
        for term in terms
    )


def likelihood_with_priors(likelihood: Likelihood, priors: Mapping[str, Any]) -> Likelihood:
    """Give the likelihood's own hyperparameters the priors that the user states for them."""
    return _with_hyperpriors(likelihood, "", priors, 1.0)


def _with_prior_objects(
    terms: tuple[Term, ...], objects: Mapping[str, Prior], encoding: Encoding
) -> tuple[Term, ...]:
    whole = {term.name: term for term in terms if term.slopes == (INTERCEPT,)}
    for key, prior in objects.items():
        if key not in whole:
            raise InputError(
                f"A Prior such as {type(prior).__name__} is for a whole set of effects without "
                f"varying slopes: {listed(whole, 20)}. Give {key!r} text, or a Hyperprior if it is "
                "a hyperparameter."
            )
        if role_of(encoding, whole[key]) is Role.CUTPOINTS and np.any(prior.centre):
            raise InputError("Write a prior of the cutpoints whose mean is not 0 as text.")
    return tuple(replace(one, prior=copy(objects.get(one.name, one.prior))) for one in terms)


def hyperparameter_names(encoding: Encoding, term: Term) -> list[str]:
    """List the names under which the term's hyperparameters are reported."""
    if correlations := correlations_of(encoding, term):
        return [*(f"{effect.name}_sd" for effect in effects_of(encoding, term)), *correlations]
    return [f"{term.name}_{name}" for name in term.prior.hyperpriors]


def _prior_of(term: Term, priors: Mapping[str, Any], encoding: Encoding, is_users: bool) -> Prior:
    role, covariates = role_of(encoding, term), encoding.covariates
    if role is Role.COEFFICIENTS and not is_users:
        return _coefficients(term, priors, covariates)
    if not term.prior.hyperpriors:
        if term.name not in priors:
            return term.prior
        df, mean, scale = read_prior(term.name, priors[term.name], LOCATIONS)
        return _with_tails(df, Normal(-mean if role is Role.CUTPOINTS else mean, scale))
    effects = effects_of(encoding, term)
    if len(effects) > 1:
        prior = _correlated(term, priors, encoding)
    else:
        prior = _with_hyperpriors(term.prior, f"{term.name}_", priors, effects[0].scale)
    for name in priors.keys() & {effect.name for effect in effects}:
        prior = prior.base if isinstance(prior, Jumps) else prior
        if (df := read_prior(name, priors[name], TAILS)) >= NORMAL_DF:
            continue
        # Heavy tails in a basis of the map would not be heavy tails of areas.
        if not isinstance(prior, Exchangeable) or role is Role.PATTERNS:
            raise InputError(
                f"The effects in {name!r} are correlated, so they cannot take a prior of their "
                "own but 'normal'. Give one to "
                f"{listed(hyperparameter_names(encoding, term))} instead"
                f"{', or write || for independent slopes' if len(effects) > 1 else ''}."
            )
        prior = StudentT(df, prior)
    return prior


def _with_tails(df: Any, prior: Prior) -> Prior:
    return prior if np.min(df) >= NORMAL_DF else StudentT(df, prior)


def _with_hyperpriors(part: Any, prefix: str, priors: Mapping[str, Any], unit: float) -> Any:
    """A prior or a likelihood, whose hyperparameters are named with this prefix in `priors`."""
    if isinstance(part, Jumps):
        return replace(part, base=_with_hyperpriors(part.base, prefix, priors, unit))
    chosen = {
        name: _hyperprior(prefix + name, priors[prefix + name], usual, unit)
        for name, usual in part.hyperpriors.items()
        if prefix + name in priors
    }
    if "phi" in chosen and isinstance(part, Stationary | AutoRegressive):
        least = 0 if isinstance(part, Stationary) else -1
        with np.errstate(all="ignore"):
            low, high = chosen["phi"].from_unit(cast(Any, np.array([0.0, 1.0])))
        if not least <= low < high <= 1:
            raise InputError(f"The prior of {prefix}phi must lie between {least} and 1.")
    changed = with_attributes(part, chosen)
    if stuck := [name for name, one in chosen.items() if changed.hyperpriors[name] is not one]:
        raise InputError(
            f"{listed(stuck)} is not an attribute of {type(part).__name__}, so `priors` cannot set "
            "it. Give its prior where that object is made."
        )
    return changed


def _hyperprior(key: str, given: Any, usual: Hyperprior, unit: float) -> Hyperprior:
    if isinstance(given, Hyperprior):
        return scaled(copy(given), unit)
    if isinstance(usual, StandardDeviation):
        return read_prior(key, given, standard_deviations(unit))
    prior = read_prior(key, given, BOUNDED)
    if prior.low >= prior.high:
        raise InputError(f"The prior of {key} must lie between a lower bound and a higher one.")
    return prior


def _correlation_keys(encoding: Encoding, term: Term) -> list[str]:
    """The name for all of a group's correlations, and then that of each of the term's own."""
    names = list(correlations_of(encoding, term))
    return names and [f"{stem(encoding, term.factor)}_cor", *names]


def _correlated(term: Term, priors: Mapping[str, Any], encoding: Encoding) -> Prior:
    prior: Any = term.prior
    sds = list(prior.sds)
    for at, effect in enumerate(effects_of(encoding, term)):
        if (key := f"{effect.name}_sd") in priors:
            sds[at] = _hyperprior(key, priors[key], sds[at], effect.scale)
    keys = [key for key in _correlation_keys(encoding, term) if key in priors]
    stated = {read_prior(key, priors[key], CORRELATIONS) for key in keys}
    if len(stated) > 1:
        raise InputError(f"{listed(keys)} are of one matrix, which has one prior. Keep one.")
    return replace(prior, sds=tuple(sds), concentration=min(stated, default=prior.concentration))


def _coefficients(term: Term, priors: Mapping[str, Any], covariates: Covariates) -> Prior:
    """The most specific prior holds: a column's, then its term's, then that of "coefficients"."""
    assert isinstance(term.prior, Normal) and term.columns is not None
    usual, own = (NORMAL_DF, term.prior.mean, term.prior.sd), list(term.columns)
    df, mean, sd = np.zeros((3, len(covariates.names)))
    df[own], mean[own], sd[own] = usual
    scopes = [("coefficients", own), *covariates.terms.items()]
    scopes += [(name, [at]) for at, name in enumerate(covariates.names)]
    for key, columns in scopes:
        if key in priors:
            prior, unit = read_prior(key, priors[key], LOCATIONS), covariates.scale[columns]
            df[columns], mean[columns], sd[columns] = (
                prior.df,
                prior.mean * unit,
                prior.scale * unit,
            )
    return _with_tails(df[own], Normal(mean[own], sd[own]))
