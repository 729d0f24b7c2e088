"""Terms that overlap a factor's own effects, as a spatial basis does the areas'.

Where the data fix each area's total, neither part can move while the other stays, and so the areas'
own sd hardly moves. It is therefore updated with the overlapping terms integrated out.
"""

from collections.abc import Callable
from typing import cast

import jax.numpy as jnp
import numpy as np

from jaxrr.core.model import Position
from jaxrr.core.priors.independent import Exchangeable
from jaxrr.core.priors.precisions import Effects, Markov
from jaxrr.core.terms import INTERCEPT, Term
from jaxrr.kernels.gibbs.hyperparameters import Evidence
from jaxrr.linalg.cholesky import cross_product, inverse_root, product
from jaxrr.linalg.plan import Plan
from jaxrr.platforms import unbatched_on_cpu

MOST_LEVELS = 200  # the evidence is then dense over them
LEAST_SHARE = 0.25  # of the levels; fewer columns leave most of the term's effects to the data

_inverse_root = unbatched_on_cpu(inverse_root)


def overlapping(plan: Plan, term: Term) -> list[Term]:
    """Find the terms on the columns of this term's factor that span much of what it does."""
    waves, steps, levels = plan.shapes[term.name]
    if term.columns or term.slopes != (INTERCEPT,) or waves * steps > 1 or levels > MOST_LEVELS:
        return []
    found = [
        other
        for other in plan.model.terms
        if other.factor == term.factor
        and other.columns
        and isinstance(other.prior, Exchangeable)
        and plan.shapes[other.name][:2] == (1, 1)
    ]
    return found if sum(map(plan.size, found)) >= LEAST_SHARE * levels else []


def integrate_out(
    plan: Plan, terms: list[Term], evidence: Evidence, now: Position
) -> tuple[Evidence, Callable[[Effects], tuple[dict[str, Effects], Effects]]]:
    """Take the overlapping terms out of the evidence about a factor's own effects.

    Args:
        plan, terms: the model, and the overlapping terms.
        evidence: the diagonal likelihood of the factor's own effects, given all other terms.
        now: the present position.

    Returns:
        The evidence with those terms integrated out, and a function of a change in the factor's
        own effects. It gives those terms' effects, which keep their distance from their
        conditional mean, and the change in what they add at each level.
    """
    model, sizes = plan.model, [plan.size(term) for term in terms]
    columns = np.concatenate([cast(tuple, term.columns) for term in terms])
    basis = jnp.asarray(model.factors[terms[0].factor].values, model.dtype)[:, columns]
    present = jnp.concatenate([now.effects[term.name].ravel() for term in terms])
    priors = (cast(Markov, model.prior_precision(term, now.hypers[term.name])) for term in terms)
    prior = jnp.concatenate([(1 / one.variance).ravel() for one in priors]).repeat(np.array(sizes))
    weights = evidence.precision.ravel()
    linear = evidence.linear.ravel() + weights * product("lc,c->l", basis, present)
    weighted = weights[:, None] * basis
    inverse = _inverse_root(cross_product(weighted, basis) + jnp.diag(prior))
    ties = product("ac,lc->al", inverse, weighted)
    white_mean = product("ac,c->a", inverse, product("l,lc->c", linear, basis))
    linear -= product("a,al->l", white_mean, ties)
    precision = jnp.diag(weights) - cross_product(ties, ties)

    def follow(change: Effects) -> tuple[dict[str, Effects], Effects]:
        shift = -product("a,ac->c", product("al,l->a", ties, change.ravel()), inverse)
        parts = jnp.split((present + shift)[None, None], np.cumsum(sizes[:-1]), axis=2)
        moved = {term.name: part for term, part in zip(terms, parts, strict=True)}
        return moved, product("lc,c->l", basis, shift)[None, None]

    return Evidence.of(linear[None, None], precision[None, None]), follow
