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
SMALL = 200  # effects in a term that grows along with such an sd
FLATTENING = (16 * 3**0.5 / (15 * math.pi)) ** 2
RESCALINGS = 3
SHORTEST_STEP, LONGEST_STEP = 2.0, 5.5  # in the log of the sd, over the root of the effects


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

    This is the non-centred half of an interweaving strategy (Yu and Meng, 2011). On the logit
    scale a wider term flattens the averaged answers, which would hold its sd back. So the small
    terms grow by as much as keeps those averages (Zeger, Liang and Albert, 1988).
    """
    cells, prior = model.typed_cells, term.prior.hyperpriors["sd"]
    sizes = {one.name: math.prod(model.shape(one)) for one in model.terms}
    others = (one for one in model.terms if one is not term and one.prior.graph is None)
    names = [one.name for one in others if sizes[one.name] < SMALL and model.family.categorical]
    small, count = model.with_terms(names), sizes[term.name]

    def part_of(terms: Model, effects: dict[str, Array]) -> Array:
        return terms.predictor(effects) - terms.predictor(jax.tree.map(jnp.zeros_like, effects))

    def update(seed: Array, now: Drawn) -> Drawn:
        effects, hypers = now.position
        sd, own = hypers[term.name]["sd"], likelihood_hyper(hypers)
        predictor = now.predictor.reshape(model.steps, -1)
        parts = part_of(model.with_terms([term.name]), effects), part_of(small, effects)

        def growth(factor: Array) -> Array:
            return jnp.sqrt((1 + FLATTENING * (factor * sd) ** 2) / (1 + FLATTENING * sd**2)).sum()

        def moved(factor: Array) -> tuple[dict[str, Array], Array]:
            grown = {name: growth(factor) * effects[name] for name in names}
            change = (factor - 1) * parts[0] + (growth(factor) - 1) * parts[1]
            return grown | {term.name: factor * effects[term.name]}, predictor + change

        def log_prior(factor: Array) -> Array:
            """On the scale of the log of the sd, with the Jacobian of the effects."""
            unit, slope = jax.jvp(prior.to_unit, (sd * factor,), (sd * factor,))
            density = jnp.sum(prior.log_density(unit) + jnp.log(jnp.abs(slope)))
            density += small.log_prior(scaled := moved(factor)[0], hypers)
            density += sum(sizes[name] for name in names) * jnp.log(growth(factor))
            if not term.prior.gaussian:
                # Jumps do not grow with the sd, so the effects' prior and the Jacobian remain.
                given = scaled[term.name], {"sd": factor * sd}, model.gaps(term)
                density += term.prior.log_density(*given) + count * jnp.log(factor)
            return density.astype(model.dtype)

        def attempt(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            size, side, test = uniform(seed, number, 3, model.dtype)
            step = (SHORTEST_STEP + size * (LONGEST_STEP - SHORTEST_STEP)) / count**0.5
            factor = state[0] * jnp.exp(jnp.where(side < 0.5, -step, step))
            tried = model.family.log_density(cells, moved(factor)[1], own)
            density = total((tried - present).ravel(), 0) + log_prior(factor)
            accepted = jnp.log(test) < density - state[1]
            return jnp.where(accepted, factor, state[0]), jnp.where(accepted, density, state[1])

        present, one = model.family.log_density(cells, predictor, own), jnp.ones((), model.dtype)
        factor = lax.fori_loop(0, RESCALINGS, attempt, (one, log_prior(one)))[0]
        scaled, predictor = moved(factor)
        position = Position(effects | scaled, hypers | {term.name: {"sd": factor * sd}})
        return now._replace(position=position, predictor=predictor.ravel())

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
