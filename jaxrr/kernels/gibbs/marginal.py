"""Updates on the likelihood itself, with its latent variables integrated out.

They end a sweep, so that the next one draws those variables afresh.
"""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxrr.core.model import LIKELIHOOD, Model, Position, likelihood_hyper
from jaxrr.core.priors.precisions import Hyper
from jaxrr.core.terms import Term
from jaxrr.kernels.gibbs.pseudo_data import Drawn, Update
from jaxrr.kernels.gibbs.slices import CANDIDATES, propose, slice_each
from jaxrr.linalg.cholesky import total
from jaxrr.random.uniform import uniform

MANY_EFFECTS = 500  # in a term whose sd the latent variables would hold back
RESCALINGS = 3
SHORTEST_STEP, LONGEST_STEP = 1.5, 4.5  # in the log of the sd, over the root of the effects


def marginal_updates(model: Model) -> list[Update]:
    """Those that the model needs. A product of binomials needs none."""
    if model.family.binomial:
        return []
    updates = [
        _rescaling(model, term)
        for term in model.terms
        if math.prod(model.shape(term)) >= MANY_EFFECTS
        and not model.family.separate
        and term.prior.root(model.gaps(term))
    ]
    return [*updates, _likelihood_update(model)] if model.family.hyperpriors else updates


def _rescaling(model: Model, term: Term) -> Update:
    """Metropolis steps that multiply a term's effects and their sd by one factor.

    This is the non-centred half of an interweaving strategy (Yu and Meng, 2011).
    """
    cells, alone = model.typed_cells, model.with_terms([term.name])
    prior, count = term.prior.hyperpriors["sd"], math.prod(model.shape(term))
    nothing = {term.name: jnp.zeros(model.shape(term), model.dtype)}

    def update(seed: Array, now: Drawn) -> Drawn:
        effects, hypers = now.position
        sd, own = hypers[term.name]["sd"], likelihood_hyper(hypers)
        predictor = now.predictor.reshape(model.steps, -1)
        part = alone.predictor(effects) - alone.predictor(nothing)
        present = model.family.log_density(cells, predictor, own)

        def log_prior(factor: Array) -> Array:
            """On the scale of the log of the sd."""
            unit, slope = jax.jvp(prior.to_unit, (sd * factor,), (sd * factor,))
            density = jnp.sum(prior.log_density(unit) + jnp.log(jnp.abs(slope)))
            if not term.prior.gaussian:
                # Jumps do not grow with the sd, so the effects' prior and the Jacobian remain.
                moved = factor * effects[term.name], {"sd": factor * sd}, model.gaps(term)
                density += term.prior.log_density(*moved) + count * jnp.log(factor)
            return density.astype(model.dtype)

        def attempt(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            size, side, test = uniform(seed, number, 3, model.dtype)
            step = (SHORTEST_STEP + size * (LONGEST_STEP - SHORTEST_STEP)) / count**0.5
            factor = state[0] * jnp.exp(jnp.where(side < 0.5, -step, step))
            tried = model.family.log_density(cells, predictor + (factor - 1) * part, own)
            gain = jnp.sum(tried - state[1]) + log_prior(factor) - log_prior(state[0])
            accepted = jnp.log(test) < gain
            return jnp.where(accepted, factor, state[0]), jnp.where(accepted, tried, state[1])

        factor = lax.fori_loop(0, RESCALINGS, attempt, (jnp.ones((), model.dtype), present))[0]
        moved = {term.name: factor * effects[term.name]}, {term.name: {"sd": factor * sd}}
        predictor = now.predictor + (factor - 1) * part.ravel()
        return now._replace(
            position=Position(effects | moved[0], hypers | moved[1]), predictor=predictor
        )

    return update


def _likelihood_update(model: Model) -> Update:
    """The likelihood's own hyperparameters, by slice sampling."""
    cells, priors = model.typed_cells, model.family.hyperpriors

    def update(seed: Array, now: Drawn) -> Drawn:
        (effects, hypers), predictor = now.position, now.predictor.reshape(model.steps, -1)

        def evaluate(tried: Hyper, _: None) -> tuple[Array, None]:
            candidates = {name: values[0, 0] for name, values in tried.items()}
            densities = jax.vmap(model.family.log_density, (None, None, 0))(
                cells, predictor, candidates
            )
            # Differences from the present value keep a long float32 sum accurate.
            return total((densities - densities[-1:]).reshape(1, CANDIDATES, -1), 2), None

        own, _ = slice_each(propose(seed, {LIKELIHOOD: priors}, hypers)[LIKELIHOOD], evaluate)
        return now._replace(position=Position(effects, hypers | {LIKELIHOOD: own}))

    return update
