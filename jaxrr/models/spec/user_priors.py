"""Priors that a user sets, on the scale of the user's own columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.independent import Exchangeable, Normal, StudentT
from jaxrr.core.priors.over_waves import Stationary
from jaxrr.core.terms import Term
from jaxrr.errors import InputError, listed
from jaxrr.formulas import Covariates
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.spec.prior_text import (
    AUTOCORRELATIONS,
    CORRELATIONS,
    LOCATIONS,
    NORMAL_DF,
    TAILS,
    read_prior,
    standard_deviations,
)
from jaxrr.models.spec.varying import correlations_of, effects_of, stem


def covariates_with_priors(priors: Mapping[str, Any], covariates: Covariates) -> set[str]:
    """The formula's terms that have a prior of the user's, and so are not shrunk."""
    return {
        label
        for label, columns in covariates.terms.items()
        if priors.keys() & {"coefficients", label, *(covariates.names[at] for at in columns)}
    }


def with_priors(
    terms: tuple[Term, ...], priors: Mapping[str, Any], encoding: Encoding
) -> tuple[Term, ...]:
    """The same terms, with the user's priors in place of the defaults."""
    known = [*encoding.covariates.terms, *encoding.covariates.names]
    for term in terms:
        known += [effect.name for effect in effects_of(encoding, term)]
        known += hyperparameter_names(encoding, term) + _correlation_keys(encoding, term)
    if unknown := priors.keys() - set(known):
        raise InputError(
            f"There is no parameter {listed(unknown)} to take a prior. This model has "
            f"{listed(dict.fromkeys(known), 40)}."
        )
    return tuple(replace(term, prior=_prior_of(term, priors, encoding)) for term in terms)


def hyperparameter_names(encoding: Encoding, term: Term) -> list[str]:
    """The names under which the term's hyperparameters are reported."""
    if correlations := correlations_of(encoding, term):
        return [*(f"{effect.name}_sd" for effect in effects_of(encoding, term)), *correlations]
    return [f"{term.name}_{name}" for name in term.prior.hyperpriors]


def _prior_of(term: Term, priors: Mapping[str, Any], encoding: Encoding) -> Prior:
    if term.name == "coefficients":
        return _coefficients(term, priors, encoding.covariates)
    if not term.prior.hyperpriors:
        if term.name not in priors:
            return term.prior
        df, mean, scale = read_prior(term.name, priors[term.name], LOCATIONS)
        return _with_tails(df, Normal(-mean if term.name == "cutpoints" else mean, scale))
    effects = effects_of(encoding, term)
    if len(effects) > 1:
        prior = _correlated(term, priors, encoding)
    else:
        prior = _with_hyperpriors(term, priors, effects[0].scale)
    for name in priors.keys() & {effect.name for effect in effects}:
        # Heavy tails in a basis of the map would not be heavy tails of areas.
        if not isinstance(prior, Exchangeable) or (term.factor == "area" and term.columns):
            raise InputError(
                f"The effects in {name!r} are correlated, so they cannot take a prior of their "
                f"own. Give one to {listed(hyperparameter_names(encoding, term))} instead"
                f"{', or write || for independent slopes' if len(effects) > 1 else ''}."
            )
        prior = _with_tails(read_prior(name, priors[name], TAILS), prior)
    return prior


def _with_tails(df: Any, prior: Prior) -> Prior:
    return prior if np.min(df) >= NORMAL_DF else StudentT(df, prior)


def _with_hyperpriors(term: Term, priors: Mapping[str, Any], unit: float) -> Prior:
    chosen = {}
    for name in term.prior.hyperpriors:
        if (key := f"{term.name}_{name}") in priors:
            forms = AUTOCORRELATIONS if name == "phi" else standard_deviations(unit)
            chosen[name] = read_prior(key, priors[key], forms)
    least = 0 if isinstance(term.prior, Stationary) else -1
    if "phi" in chosen and not least <= chosen["phi"].low < chosen["phi"].high <= 1:
        raise InputError(f"The prior of {term.name}_phi must lie between {least} and 1.")
    return replace(term.prior, **chosen)  # type: ignore[type-var]


def _correlation_keys(encoding: Encoding, term: Term) -> list[str]:
    """The name for all of a group's correlations, and then that of each of the term's own."""
    names = list(correlations_of(encoding, term))
    return names and [f"{stem(encoding, term.factor)}_cor", *names]


def _correlated(term: Term, priors: Mapping[str, Any], encoding: Encoding) -> Prior:
    prior: Any = term.prior
    sds = list(prior.sds)
    for at, effect in enumerate(effects_of(encoding, term)):
        if (key := f"{effect.name}_sd") in priors:
            sds[at] = read_prior(key, priors[key], standard_deviations(effect.scale))
    keys = [key for key in _correlation_keys(encoding, term) if key in priors]
    stated = {read_prior(key, priors[key], CORRELATIONS) for key in keys}
    if len(stated) > 1:
        raise InputError(f"{listed(keys)} are of one matrix, which has one prior. Keep one.")
    return replace(prior, sds=tuple(sds), concentration=min(stated, default=prior.concentration))


def _coefficients(term: Term, priors: Mapping[str, Any], covariates: Covariates) -> Prior:
    """The most specific prior holds: a column's, then its term's, then that of "coefficients"."""
    assert isinstance(term.prior, Normal) and term.columns is not None
    usual, own = (NORMAL_DF, term.prior.mean, term.prior.sd), list(term.columns)
    df, mean, sd = (np.full(len(covariates.names), value) for value in usual)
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
