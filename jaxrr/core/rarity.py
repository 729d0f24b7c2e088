"""Which terms decide an answer that is rare, and so need Metropolis steps in a Gibbs sweep.

The rule takes NumPy and JAX arrays alike. So the host can apply it before anything is compiled, and
a kernel to counts that are traced.
"""

import math

import jax
import numpy as np
from jaxtyping import Array

from jaxrr.core.factors import WAVE
from jaxrr.core.model import Model
from jaxrr.core.priors.precisions import Markov
from jaxrr.core.pytree import Leaf
from jaxrr.core.terms import INTERCEPT, Term

# A sweep takes a step for each of these that the term's rarest answer is below.
RARE_SHARES = {"indicators": (0.1, 0.04), "values": (0.02, 0.005)}
MOST_STEPS = max(map(len, RARE_SHARES.values()))
MOST_LEVELS = 32  # of a valued term's factor; with more, moving one column at a time gains little


def common_terms(model: Model) -> tuple[str, ...]:
    """Name the terms that would take no step, from cells that are NumPy arrays."""
    index = model.cells.index
    trials, successes = map(np.asarray, model.family.binomials(model.cells.counts))

    def totals(rows: np.ndarray, term: Term) -> np.ndarray:
        table = np.zeros((*model.shape(term)[:2], model.factors[term.factor].levels))
        places = index.get(WAVE, 0), np.arange(model.steps)[:, None], index.get(term.factor, 0)
        flat = np.ravel_multi_index(places, table.shape, mode="clip")
        sums = np.bincount(np.broadcast_to(flat, rows.shape).ravel(), rows.ravel(), table.size)
        return by_effect(sums.reshape(table.shape), values_of(model, term))

    return tuple(
        term.name
        for term in known_terms(model)
        if not steps_for(term, share_of(totals(successes, term), totals(trials, term)))
    )


def known_terms(model: Model) -> list[Term]:
    """Find the terms that take steps: the largest of indicators, and each small valued one."""
    known = [term for term in model.terms if _is_known(term)]
    indicators = [term for term in known if term.columns is None]
    terms = sorted(indicators, key=lambda term: math.prod(model.shape(term)))[-1:]
    return terms + [t for t in known if t.columns and model.factors[t.factor].levels <= MOST_LEVELS]


def _is_known(term: Term) -> bool:
    """Whether its effects are independent Gaussians with no hyperparameter."""
    if term.prior.hyperpriors or not term.prior.gaussian or term.slopes != (INTERCEPT,):
        return False

    def if_independent() -> Array | None:
        prior = term.prior.precision({}, np.zeros((1, 1, 1)))
        return prior.variance if isinstance(prior, Markov) and prior.slope is None else None

    return jax.eval_shape(if_independent) is not None


def values_of(model: Model, term: Term) -> Leaf | None:
    """Give a term's columns of its factor's values, or None if it is of indicators."""
    values = model.factors[term.factor].values
    return None if values is None or term.columns is None else values[:, list(term.columns)]


def by_effect(table: Leaf, values: Leaf | None) -> Leaf:
    """A level counts towards a column by the square of its value, as in the curvature."""
    return table if values is None else (table[..., None] * values[None, None] ** 2).sum(axis=2)


def share_of(passed: Leaf, reached: Leaf) -> Leaf:
    """Estimate the chance of passing a step, which is a half where nobody reaches it."""
    return (passed + 0.5) / (reached + 1)


def steps_for(term: Term, share: Leaf) -> Leaf:
    """Count the steps that a sweep takes for a term whose effects decide these shares."""
    limits = np.array(RARE_SHARES["values" if term.columns else "indicators"], share.dtype)
    return (0.5 - abs(share - 0.5).max() < limits).sum()
