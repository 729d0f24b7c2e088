"""Priors that a user sets, on the scale of the user's own columns."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrr.core.priors.hyperpriors import HalfCauchy, HalfNormal, InverseGammaVariance, Uniform
from jaxrr.core.priors.independent import Normal
from jaxrr.core.priors.over_waves import Stationary
from jaxrr.core.terms import Term
from jaxrr.errors import InputError, listed
from jaxrr.formulas import Covariates

_CALL = re.compile(r"\s*([a-z_ -]+?)\s*\((.*)\)\s*")
_KINDS: dict[str, tuple[type, str]] = {
    "normal": (Normal, "normal(mean, sd)"),
    "halfnormal": (HalfNormal, "half_normal(scale)"),
    "halfcauchy": (HalfCauchy, "half_cauchy(scale)"),
    "invgamma": (InverseGammaVariance, "inv_gamma(shape, rate)"),
    "uniform": (Uniform, "uniform(low, high)"),
}


def covariates_with_priors(priors: Mapping[str, Any], covariates: Covariates) -> set[str]:
    """The formula's terms that have a prior of the user's, and so are not shrunk."""
    return {
        label
        for label, columns in covariates.terms.items()
        if priors.keys() & {"coefficients", label, *(covariates.names[at] for at in columns)}
    }


def with_priors(
    terms: tuple[Term, ...], priors: Mapping[str, Any], covariates: Covariates
) -> tuple[Term, ...]:
    known = [*covariates.terms, *covariates.names]
    for term in terms:
        known += [f"{term.name}_{name}" for name in term.prior.hyperpriors] or [term.name]
    if unknown := priors.keys() - set(known):
        raise InputError(
            f"There is no parameter {listed(unknown)} to take a prior. This model has "
            f"{listed(dict.fromkeys(known), 40)}."
        )
    return tuple(replace(term, prior=_prior_of(term, priors, covariates)) for term in terms)


def _prior_of(term: Term, priors: Mapping[str, Any], covariates: Covariates) -> Any:
    if term.name == "coefficients":
        return _coefficients(term, priors, covariates)
    if term.name in priors and isinstance(term.prior, Normal):
        prior = _parsed(term.name, priors[term.name], "normal")
        return replace(prior, mean=-prior.mean) if term.name == "cutpoints" else prior
    chosen = {}
    for name in term.prior.hyperpriors:
        if (key := f"{term.name}_{name}") in priors:
            kinds = ["uniform"] if name == "phi" else ["halfnormal", "halfcauchy", "invgamma"]
            chosen[name] = _parsed(key, priors[key], *kinds)
    least = 0 if isinstance(term.prior, Stationary) else -1
    if "phi" in chosen and not least <= chosen["phi"].low < chosen["phi"].high <= 1:
        raise InputError(f"The prior of {term.name}_phi must lie between {least} and 1.")
    return replace(term.prior, **chosen)  # type: ignore[type-var]


def _coefficients(term: Term, priors: Mapping[str, Any], covariates: Covariates) -> Normal:
    """The most specific prior holds: a column's, then its term's, then that of "coefficients"."""
    assert isinstance(term.prior, Normal) and term.columns is not None
    mean, sd = (np.full(len(covariates.names), value) for value in (term.prior.mean, term.prior.sd))
    scopes = [("coefficients", list(term.columns)), *covariates.terms.items()]
    scopes += [(name, [at]) for at, name in enumerate(covariates.names)]
    for key, columns in scopes:
        if key in priors:
            prior, scale = _parsed(key, priors[key], "normal"), covariates.scale[columns]
            mean[columns], sd[columns] = prior.mean * scale, prior.sd * scale
    return Normal(mean[list(term.columns)], sd[list(term.columns)])


def _parsed(key: str, text: Any, *kinds: str) -> Any:
    forms = " or ".join(repr(_KINDS[kind][1]) for kind in kinds)
    error = InputError(f"Write the prior of {key!r} as {forms} with positive scales, not {text!r}.")
    call = _CALL.fullmatch(str(text).lower())
    if call is None or (kind := re.sub("[-_ ]", "", call[1])) not in kinds:
        raise error
    try:
        numbers = [float(number) for number in call[2].split(",")]
        prior = _KINDS[kind][0](*numbers)
    except (TypeError, ValueError):
        raise error from None
    scales = {"normal": numbers[1:], "uniform": []}.get(kind, numbers)
    if not np.isfinite(numbers).all() or min(scales, default=1) <= 0:
        raise error
    return prior
