"""Trying a user's likelihood and priors, so that a mistake is named before anything compiles."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrr.core.factors import Cells
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.model import Model, likelihood_hyper
from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.hyperpriors import (
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Hyperprior,
    InverseGammaVariance,
    Uniform,
)
from jaxrr.core.priors.precisions import PriorPrecision
from jaxrr.core.pytree import register_if_new
from jaxrr.core.terms import Term
from jaxrr.errors import InputError
from jaxrr.models.spec.scales import Scaled

TRIED = 37  # cells, which no other axis is likely to have as its length


def defines(likelihood: Likelihood, method: str) -> bool:
    """Say whether the likelihood has its own version of a method."""
    return getattr(type(likelihood), method) is not getattr(Likelihood, method)


def register_parts(tree: Any) -> None:
    """Let users' objects through `jit`, wherever they stand among jaxrr's own."""
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, Likelihood | Prior | Hyperprior):
            register_if_new(leaf)


def check_likelihood(likelihood: Likelihood, answers: np.ndarray, categories: int) -> None:
    """Refuse a likelihood that lacks a method, or whose methods fail or give the wrong shapes.

    Args:
        likelihood: the user's.
        answers: the survey's, of which a few are tried.
        categories: how many the response has, or 0 if it is numeric.
    """
    check_hyperpriors(likelihood)
    answers, hyper = np.resize(answers, TRIED), dict.fromkeys(likelihood.hyperpriors, 0.5)
    with _trying(likelihood, "collapse"):
        counts = likelihood.collapse(answers, np.ones(TRIED), np.arange(TRIED), (categories, TRIED))
        cells, predictor = Cells(counts, {}), np.zeros((likelihood.steps(len(counts)), TRIED))
    key, outcomes = jax.random.key(0), (categories or 1, TRIED)

    def expect(method: str, shapes: list[tuple[int, ...]], exact: int, *arguments: Any) -> None:
        """The first `exact` results must have their shapes, and the others broadcast to theirs."""
        with _trying(likelihood, method):
            results = jax.eval_shape(partial(getattr(likelihood, method)), *arguments)
        found = [one.shape for one in jax.tree.leaves(results)]
        fits = len(found) == len(shapes) and all(map(_broadcasts, found, shapes))
        if not fits or found[:exact] != shapes[:exact]:
            wanted, given = (" and ".join(map(str, one)) for one in (shapes, found))
            raise InputError(
                f"{type(likelihood).__name__}.{method} must give the shape {wanted} for {TRIED} "
                f"cells{f' and {categories} categories' if categories else ''}, not {given}."
            )

    if likelihood.categorical:
        expect("probabilities", [outcomes], 1, predictor)
    elif not defines(likelihood, "log_density"):
        expect("log_probability", [(TRIED,)], 1, answers, predictor[0], hyper)
    expect("moments", [outcomes] * 2, 1, predictor, hyper)
    if defines(likelihood, "sample"):
        expect("sample", [(TRIED,)], 1, key, cells, predictor, hyper)
    if likelihood.augmented:
        expect("augment", [predictor.shape] * 2, 0, key, cells, predictor, hyper)


def check_start(model: Model, response: str) -> None:
    """Refuse a model whose priors fail, or whose log density is not finite where chains start."""
    with jax.enable_x64(True):
        effects, hypers = model.initial_position()
        for term in model.terms:
            _check_prior(model, term, effects[term.name], hypers[term.name])
        at = model.typed_cells, model.predictor(effects), likelihood_hyper(hypers)
        with _trying(model.family, "log_density"):
            jax.eval_shape(partial(model.family.log_density), *at)
            densities = np.asarray(model.family.log_density(*at))
    name, cells = type(model.family).__name__, model.cells.counts.shape[1]
    if densities.ndim != 2 or densities.shape[1] != cells:
        raise InputError(f"{name}.log_density must give [part, cell], not {densities.shape}.")
    if not (finite := np.isfinite(densities).all(axis=0)).all():
        value = model.cells.counts[-1, finite.argmin()]
        where = "" if model.family.sufficient else f", for {response} = {value:g}"
        raise InputError(
            f"The log density of {name} is not finite where the chains start{where}. Correct it, "
            "or drop the answers that it rules out."
        )


def _check_prior(model: Model, term: Term, effects: Any, hyper: dict) -> None:
    prior, gaps = term.prior, model.gaps(term)
    name = f"{type(prior).__name__}, the prior of {term.name!r},"

    if (jumps := model.jumps.get(term.name)) is not None:
        chance, size = np.asarray(jumps.chance), np.asarray(jumps.size)
        if chance.ndim or size.ndim or not (0 < chance < 1 and 0 < size < np.inf):
            raise InputError(f"{name} needs one chance between 0 and 1, and one positive size.")

    def try_precision(hyper: dict) -> None:
        if not isinstance(precision := prior.precision(hyper, gaps), PriorPrecision):
            raise InputError(f"{name} must give its precision as jaxrr.kernels.Markov(variance).")
        model.prior_precision(term, hyper)
        precision.bands(effects.shape)

    with _trying(prior, "precision", f" The effects of {term.name!r} have shape {effects.shape}."):
        jax.eval_shape(try_precision, hyper)
    with _trying(prior, "log_density"):
        finite = np.isfinite(np.asarray(prior.log_density(effects, hyper, gaps)))
    if not finite:
        raise InputError(
            f"{name} has a log density that is not finite where the chains start. Keep its "
            "variances positive."
        )
    if term.name in model.scale_mixtures:
        with _trying(prior, "mixing"):
            jax.eval_shape(partial(prior.mixing), jnp.zeros(2, jnp.uint32), effects, hyper)


def check_hyperpriors(part: Likelihood | Prior) -> None:
    """Refuse a likelihood or a prior whose hyperpriors are hidden, improper or incomplete."""
    if getattr(part, "__slots__", ()):
        raise InputError(f"{type(part).__name__} has slots, which hide its attributes. Drop them.")
    for prior in part.hyperpriors.values():
        _check_parameters(prior)
        for method in ("from_unit", "to_unit", "log_density"):
            with _trying(prior, method):
                jax.eval_shape(partial(getattr(prior, method)), 0.5)


def _check_parameters(prior: Hyperprior) -> None:
    kind = type(prior).__name__
    if isinstance(prior, Scaled):
        _check_parameters(prior.unscaled)
    elif isinstance(prior, Uniform) and not np.all(np.less(prior.low, prior.high)):
        raise InputError(f"{kind} needs low below high, not {prior.low} and {prior.high}.")
    elif isinstance(prior, HalfNormal | HalfCauchy | HalfStudentT | InverseGammaVariance):
        for name in vars(prior).keys() & {"scale", "df", "shape", "rate"}:
            if not np.all(np.greater(value := getattr(prior, name), 0)):
                raise InputError(f"{kind} needs a positive {name}, not {value}.")


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(size in (1, wanted) for size, wanted in pairs)


@contextmanager
def _trying(part: object, method: str, hint: str = "") -> Iterator[None]:
    name = type(part).__name__
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(f"{name} must define {method}, or what that calls.") from error
    except KeyError as error:
        raise InputError(
            f"{name}.{method} reads the hyperparameter {error}, which is not declared. Give {name} "
            "an attribute of that name that is one of jaxrr's hyperpriors, such as "
            "jaxrr.kernels.HalfNormal(1.0)."
        ) from error
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"{name}.{method} failed with {type(error).__name__}: {cause}.{hint} It must work on "
            "traced arrays, with jax.numpy."
        ) from error
