"""Which groups a prediction averages over, and the quadrature that does it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import poch, stdtrit

from jaxrr.core.integration import Quadrature, Roots
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.likelihoods.categorical import StickBreaking
from jaxrr.core.model import Model, Position, likelihood_hyper
from jaxrr.core.priors.correlated import Correlated
from jaxrr.core.priors.independent import StudentT
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.precisions import Markov
from jaxrr.core.terms import INTERCEPT, Term
from jaxrr.errors import InputError, listed
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.spec.structure import Structure
from jaxrr.tables.columns import matching_columns

# The trapezoid rule converges geometrically for smooth integrands. Unlike Gauss-Hermite's, its
# nodes grow only in proportion to the SD. These give an error of about 1e-5 in a probability.
LOGIT_STEP, NORMAL_STEP, SINH_STEP = 1.2, 1.0, 0.25
TAIL, FARTHEST_T = 1e-5, 1e4
WIDEST_SD = 50  # past this, no more nodes are added


class Integration(NamedTuple):
    """The rules, and the draws of the covariances that scale them."""

    rules: tuple[Quadrature, ...]
    roots: Roots


def integrated_factors(
    encoding: Encoding,
    frame: pd.DataFrame,
    integrate: str | Sequence[str],
    sampled: Collection[str | None],
    what: str,
) -> list[str]:
    """Find the factors of the groups to average over, and refuse any other absent group.

    Args:
        encoding: what the fit learnt from the survey.
        frame: the cells or rows to predict for.
        integrate: groups, or columns of groups, that the user names.
        sampled: the columns of the unit and the cluster, which a population need not have.
        what: the table's name, for messages.
    """
    if not (isinstance(integrate, str | None) or pd.api.types.is_list_like(integrate)):
        raise InputError(f"`integrate` must name a group or list several, not {integrate!r}.")
    named = {integrate} if isinstance(integrate, str) else set(integrate or ())
    groups = {factor: one for factor, one in encoding.groups.items() if factor != "area"}
    known = {name for one in groups.values() for name in (one.name, *one.levels)} - {encoding.area}
    if strangers := named - known:
        raise InputError(
            f"`integrate` has {listed(strangers)}, but must name groups of the formula other than "
            f"the area. This fit has {listed(sorted(known), 20) or 'none'}."
        )
    # These are supplied, or asked for, elsewhere.
    others = {encoding.time, encoding.area, *encoding.variables}
    factors = []
    for factor, group in groups.items():
        lacking = [name for name in group.levels if not matching_columns(list(frame), name)]
        if named & {group.name, *group.levels} or any(name in sampled for name in lacking):
            factors.append(factor)
        elif lacking := [name for name in lacking if name not in others]:
            raise InputError(
                f"There is no column {listed(lacking)} in {what}, and the fit has effects of "
                f"{group.name}. Add it, or to average over those effects, give "
                f"integrate={lacking[0]!r} or --integrate {lacking[0]}."
            )
    return factors


def without_groups(structure: Structure, factors: Collection[str]) -> Structure:
    """Take these groups and their terms out of the structure."""
    model = structure.model
    terms = tuple(term for term in model.terms if term.factor not in factors)
    if not terms:
        raise InputError("The model has only the groups to average over. Give it an intercept.")
    kept = {name: one for name, one in model.factors.items() if name not in factors}
    model = replace(model, terms=terms, factors=kept)
    return replace(structure, encoding=structure.encoding.without_groups(factors), model=model)


def check_likelihood_averages(
    likelihood: Likelihood, terms: Sequence[Term], draws: Position
) -> None:
    """Refuse the likelihoods whose mean over these terms' effects the rules would get wrong."""
    # The kernel averages each step's logistic chance alone, which only stick-breaking allows.
    chances = getattr(type(likelihood), "probabilities", None)
    if likelihood.separate and chances is not StickBreaking.probabilities:
        raise InputError(
            f"The effects in {listed([term.name for term in terms])} cannot be averaged over, "
            f"since {type(likelihood).__name__} has its own for each step. Give the table their "
            "columns, with many new labels for a mean over them, or use family='nominal'."
        )
    heavy = [term.name for term in terms if isinstance(term.prior, StudentT)]
    if heavy and not likelihood.categorical and _grows_exponentially(likelihood, draws):
        raise InputError(
            f"The effects in {listed(heavy)} cannot be averaged over: under Student's t, the mean "
            f"of {type(likelihood).__name__} is infinite, as it is with any log link. Give the "
            "table their columns, or fit them with a normal prior."
        )


def _grows_exponentially(likelihood: Likelihood, draws: Position) -> bool:
    hyper = {name: one[0] for name, one in likelihood_hyper(draws.hypers).items()}
    far = jnp.array([[-FARTHEST_T, FARTHEST_T]], jnp.float32)
    return not jnp.isfinite(likelihood.moments(far, hyper)[0]).all()


def integration_over(terms: Sequence[Term], draws: Position, model: Model) -> Integration:
    """Make one rule for the sum of the Gaussian terms, and one for each one's jumps or heavy tails.

    Args:
        terms: those to average over.
        draws: with one leading axis.
        model: with the covariate patterns of the cells, whose slopes set how many nodes it takes.
    """
    for term in terms:
        _check_can_average(term, draws.hypers[term.name])
    count = len(next(iter(draws.effects.values())))
    roots = {term.name: _root(term, draws.hypers[term.name], count) for term in terms}

    def rule(own: list[Term], df: float | None) -> Quadrature:
        sd = np.sqrt(sum(_greatest_variance(term, roots[term.name], model) for term in own))
        sd = np.clip(sd, 0.1, WIDEST_SD)
        nodes, weights = _normal_rule(sd) if df is None else _student_rule(df, sd)
        slopes = tuple((term.name, term.slopes) for term in own)
        return Quadrature(nodes.astype(np.float32), weights.astype(np.float32), slopes)

    heavy = [term for term in terms if isinstance(term.prior, StudentT)]
    rules = [rule([term], float(np.asarray(cast(StudentT, term.prior).df))) for term in heavy]
    if gaussian := [term for term in terms if not isinstance(term.prior, StudentT)]:
        rules.append(rule(gaussian, None))
    for term in terms:
        if isinstance(prior := term.prior, Jumps):
            # A jump is a further normal effect, which is usually 0: the middle node.
            jump = replace(term, name=f"{term.name} (jumps)")
            roots[jump.name] = np.full_like(roots[term.name], prior.size)
            normal, chance = rule([jump], None), np.asarray(prior.chance, np.float32)
            rules.append(
                replace(
                    normal, weights=chance * normal.weights + (1 - chance) * (normal.nodes == 0)
                )
            )
    return Integration(tuple(rules), roots)


def _check_can_average(term: Term, hyper: dict) -> None:
    """The rules are for effects about 0 that share one scale and are not linked in time."""
    prior = term.prior
    if len(term.slopes) > 1:
        return
    precision = prior.precision(hyper, np.zeros((1, 1, 1)))
    alike = isinstance(precision, Markov) and precision.slope is None
    alike = alike and np.shape(cast(Markov, precision).variance)[-1:] in ((), (1,))
    known_tails = prior.gaussian or isinstance(prior, StudentT | Jumps)
    if term.by_step or np.any(prior.centre) or not (alike and known_tails):
        raise InputError(
            f"The effects in {term.name!r} cannot be averaged over: that needs normal or Student's "
            "t effects of mean 0 and one scale, not by step and not linked over waves. Give the "
            "table their columns."
        )


def _root(term: Term, hyper: dict, draws: int) -> np.ndarray:
    if len(term.slopes) > 1:
        return cast(Correlated, term.prior).roots(hyper)[:, None]
    precision = cast(Markov, term.prior.precision(hyper, np.zeros((1, 1, 1))))
    variance = np.asarray(precision.variance, np.float32)
    return np.sqrt(variance + np.zeros((draws, 1, 1, 1), np.float32))[..., None]


def _greatest_variance(term: Term, root: np.ndarray, model: Model) -> float:
    """A bound over all cells and draws."""
    reach = [
        1.0
        if slope == INTERCEPT
        else np.abs(np.asarray(model.factors[slope.factor].multipliers)[:, slope.column]).max()
        for slope in term.slopes
    ]
    return np.square(np.array(reach) @ np.abs(root)).sum(axis=-1).max()


def _normal_rule(sd: float) -> tuple[np.ndarray, np.ndarray]:
    # A rare answer's chance comes mostly from effects that lie `sd` deviations out.
    nodes = _grid(4 + min(sd, 2), min(NORMAL_STEP, LOGIT_STEP / sd))
    density = np.exp(-(nodes**2) / 2)
    return nodes, density / density.sum()


def _student_rule(df: float, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Even steps in asinh(t), so that few nodes reach far. The last two hold the tails beyond."""
    step = min(SINH_STEP, LOGIT_STEP / scale)
    grid = _grid(np.arcsinh(min(stdtrit(df, 1 - TAIL), FARTHEST_T)), step)
    nodes, peak = np.sinh(grid), poch(df / 2, 0.5) / np.sqrt(df * np.pi)
    weights = step * np.cosh(grid) * peak * (1 + nodes**2 / df) ** (-(df + 1) / 2)
    weights[[0, -1]] += (1 - weights.sum()) / 2
    return nodes, weights


def _grid(reach: float, step: float) -> np.ndarray:
    count = int(np.ceil(reach / step))
    return step * np.arange(-count, count + 1)
