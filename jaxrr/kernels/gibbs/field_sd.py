"""The update of a field's hyperparameters, with the field and all the blocks integrated out.

Given the field, thousands of areas would pin its sd, though the data say little of it. Each value
that is tried costs one banded factorization, so these are Metropolis steps and not a slice.
"""

from typing import cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.precisions import Field, Hyper
from jaxrr.linalg.cholesky import product
from jaxrr.linalg.field import Bands, eliminate_field
from jaxrr.linalg.solver import Eliminated, Tree
from jaxrr.platforms import unbatched_on_cpu
from jaxrr.random.uniform import uniform

PROPOSALS = 3
# Steps in the logit of the unit interval are spread evenly over the logs of these. The best is
# about 2.4 posterior SDs, which is short where many areas have many answers and long where few do.
SHORTEST_STEP, LONGEST_STEP = 2.0, 1.5  # over the root of the areas, and as it stands


def update_field_sd(
    seed: Array, prior: Prior, tree: Tree, margin: Eliminated, border: Array, hyper: Hyper
) -> Hyper:
    """Move the hyperparameters of a `Field` prior, given the border. The field must then be drawn.

    Args:
        seed: of the random bits.
        prior, hyper: the field's, and its hyperparameters' present values.
        tree, margin: the solver's, once the blocks are eliminated.
        border: the present effects of the border.
    """
    assert margin.field is not None
    diagonal, edge, linear = margin.field
    linear -= product("nb,b->n", edge, border)
    return _metropolis(seed, prior, tree.bands, diagonal, linear, hyper) if hyper else hyper


@unbatched_on_cpu
def _metropolis(
    seed: Array, prior: Prior, bands: Bands, diagonal: Array, linear: Array, hyper: Hyper
) -> Hyper:
    priors, dtype, shortest = prior.hyperpriors, linear.dtype, SHORTEST_STEP / len(linear) ** 0.5

    def natural(units: Array) -> Hyper:
        named = zip(priors.items(), units.reshape(-1, 1, 1, 1), strict=True)
        return {name: one.from_unit(unit).astype(dtype) for (name, one), unit in named}

    def log_density(logits: Array) -> Array:
        units = jax.nn.sigmoid(logits)
        own = cast(Field, prior.precision(natural(units), jnp.zeros((1, 1, 1), dtype)))
        variance, no_edge = own.variance.reshape(()), jnp.zeros((len(linear), 0), dtype)
        field = eliminate_field(bands, variance, diagonal, no_edge, linear)
        evidence = (jnp.sum(field.white_mean**2) - own.graph.rank * jnp.log(variance)) / 2
        densities = (
            one.log_density(unit) for one, unit in zip(priors.values(), units, strict=True)
        )
        jacobian = jnp.log(units * (1 - units)).sum()
        return (evidence - field.log_root + sum(densities) + jacobian).astype(dtype)

    def attempt(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        size, side, test = uniform(seed, number, 3 * len(priors), dtype).reshape(3, -1)
        step = shortest * (LONGEST_STEP / shortest) ** size * jnp.where(side < 0.5, -1, 1)
        # The first round stays where it is, and so finds the present density.
        tried = state[0] + jnp.where(number > 0, step, 0)
        density = log_density(tried)
        accepted = (jnp.log(test[0]) < density - state[1]) & jnp.isfinite(density)
        return jnp.where(accepted, tried, state[0]), jnp.where(accepted, density, state[1])

    units = jnp.stack([one.to_unit(hyper[name]).reshape(()) for name, one in priors.items()])
    first = jax.scipy.special.logit(units).astype(dtype), jnp.full((), -jnp.inf, dtype)
    return natural(jax.nn.sigmoid(lax.fori_loop(0, PROPOSALS + 1, attempt, first)[0]))
