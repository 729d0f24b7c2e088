"""The update of a field's hyperparameters, with the field integrated out.

Given the field, thousands of areas would pin its sd, though the data say little of it. The areas'
own effects explain the same differences, so they are integrated out too, and their sd moves along.
Each value that is tried costs one banded factorization, so these are Metropolis steps and not a
slice. Their shape follows an approximation to Fisher's information, and so needs no tuning.
"""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxrr.core.model import Model
from jaxrr.core.priors.precisions import Effects, Field, Hyper, Markov
from jaxrr.core.terms import Term
from jaxrr.kernels.gibbs.hyperparameters import Evidence
from jaxrr.kernels.quadratic import bounded, unbounded
from jaxrr.linalg.cholesky import product, small_inverse_roots
from jaxrr.linalg.field import Bands, eliminate_field
from jaxrr.linalg.plan import Plan
from jaxrr.platforms import unbatched_on_cpu
from jaxrr.random.uniform import normal_page, seeds_from, uniform

PROPOSALS = 3
STEP = 1.7  # in standard deviations, which is best for a random walk in two dimensions
PRIOR_INFORMATION = 0.5  # about the logit of a hyperparameter's place on the unit interval


def own_effects(plan: Plan) -> Term | None:
    """Find the term that gives each of the field's areas one independent effect."""
    field = cast(Term, plan.field)
    for term in plan.model.terms:
        alike = (term.factor, plan.shapes[term.name]) == (field.factor, plan.shapes[field.name])
        plain = term.columns is None and term.slopes == field.slopes
        mixture = term.name in plan.model.scale_mixtures
        if alike and plain and not mixture and term is not field and term.prior.hyperpriors:
            return term
    return None


@unbatched_on_cpu
def update_field_sd(
    seed: Array,
    model: Model,
    bands: Bands,
    evidence: Evidence,
    hypers: dict[str, Hyper],
    added: Effects | None,
) -> dict[str, Hyper]:
    """Move the hyperparameters. The effects of the model's terms must then be drawn afresh.

    Args:
        seed: of the random bits.
        model: with only the field and, if there is one, the term of its areas' own effects.
        bands: the field's map.
        evidence: the diagonal likelihood of those terms' sum, given all other terms.
        hypers: those terms' present values.
        added: the variances that jumps add to the areas' own effects.
    """
    (linear, weights), dtype = map(jnp.ravel, evidence[:2]), model.dtype
    first, unravel = ravel_pytree(unbounded(model, hypers))
    graph = next(term.prior.graph for term in model.terms if term.prior.graph is not None)
    # By Weyl's law, the eigenvalues of a map's precision are spread evenly up to twice their mean.
    evenly = ((np.arange(len(linear)) + 0.5) / len(linear)).astype(dtype)
    eigenvalues = 2 * graph.degrees.astype(dtype).mean() * evenly

    def variances(logits: Array) -> tuple[Array, Array]:
        """The field's, and that of each area's own effect."""
        natural = bounded(model, unravel(logits))[0]
        own = jnp.zeros_like(linear)
        for term in model.terms:
            prior = model.prior_precision(term, natural[term.name])
            if isinstance(prior, Field):
                field = prior.variance.reshape(())
            else:
                own += cast(Markov, prior).widened(added).variance.ravel()
        return field, own

    def log_variances(logits: Array) -> Array:
        """Those of the data, were each area one of the field's eigenvectors."""
        field, own = variances(logits)
        return jnp.log1p(weights * (own + field / eigenvalues))

    def information(logits: Array) -> Array:
        slopes = jax.jacfwd(log_variances)(logits)
        prior = PRIOR_INFORMATION * np.eye(len(logits), dtype=dtype)
        return product("na,nb->ab", slopes, slopes) / 2 + prior

    def log_density(logits: Array) -> Array:
        """In parts, whose differences keep a long float32 sum accurate."""
        field, own = variances(logits)
        kept, no_edge = 1 / (1 + own * weights), jnp.zeros((len(linear), 0), dtype)
        solved = eliminate_field(bands, field, weights * kept, no_edge, linear * kept)
        whole = bounded(model, unravel(logits))[1] - solved.log_root
        whole -= graph.rank * jnp.log(field) / 2
        by_area = (own * kept * linear**2 + jnp.log(kept)) / 2
        return jnp.concatenate([whole[None], by_area, solved.white_mean.ravel() ** 2 / 2])

    for_tests, for_steps = seeds_from(seed, 2)

    def attempt(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        [test] = uniform(for_tests, number, 1, dtype)
        direction = normal_page(for_steps, 2 * number, len(first), dtype)
        inverse = small_inverse_roots(information(state[0]))
        step = product("a,ab->b", direction, inverse) * STEP
        # The first round stays where it is, and so finds the present density.
        tried = state[0] + jnp.where(number > 0, step, 0)
        density, back = log_density(tried), information(tried)
        squares = jnp.sum(direction**2) - product("a,ab,b->", step, back, step) / STEP**2
        roots = jnp.log(jnp.diagonal(inverse) / jnp.diagonal(small_inverse_roots(back))).sum()
        gain = jnp.sum(density - state[1]) + roots + squares / 2
        accepted = (number == 0) | ((jnp.log(test) < gain) & jnp.isfinite(gain))
        return jnp.where(accepted, tried, state[0]), jnp.where(accepted, density, state[1])

    unknown = jnp.zeros(1 + len(linear) + bands.areas.size, dtype)
    logits = lax.fori_loop(0, PROPOSALS + 1, attempt, (first, unknown))[0]
    return bounded(model, unravel(logits))[0]
