"""Sums of predicted answers over the cells of a population, in memory that no product outgrows."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrr.core.factors import WAVE
from jaxrr.core.integration import Quadrature, Roots, averaged_moments
from jaxrr.core.model import Model, Position, likelihood_hyper, take
from jaxrr.core.pytree import Leaf, pytree, static

Totals = Float[Array, "batch domain outcome draw"]


@pytree
class Population:
    """Cells in tiles, each of which lies in one domain. Padding has a count of zero."""

    counts: Float[Leaf, "block tile cell"]
    index: dict[str, Int[Leaf, "block tile cell"]]
    domain: Int[Leaf, "block tile"]
    domains: int = static()


def domain_totals(
    draws: Position,
    model: Model,
    population: Population,
    rules: tuple[Quadrature, ...] = (),
    roots: Roots | None = None,
) -> tuple[Totals, Totals]:
    """The sums over each domain's cells of the count times an answer's mean, and its variance.

    Args:
        draws: with the leading axes [batch, draw]. Of the hyperparameters, only the likelihood's
            are needed.
        model: whose factors have the population's levels.
        population: the cells to sum over.
        rules: for averaging over the effects of groups, which are then not among the model's terms.
        roots: the covariances of those effects, with the same leading axes as the draws.
    """

    def for_batch(batch: tuple[Position, Roots]) -> tuple[Array, Array]:
        draws, roots = batch
        # With draws last, each cell reads whole rows of the tables, and the arithmetic vectorises.
        tables = {k: one.transpose(2, 1, 3, 0) for k, one in model.tables(draws.effects).items()}
        count, hyper = len(next(iter(draws.effects.values()))), likelihood_hyper(draws.hypers)

        def predictor(step: int, index: dict[str, Array]) -> Float[Array, "tile cell draw"]:
            total = jnp.zeros((*index[WAVE].shape, count), population.counts.dtype)
            if (offset := model.offset(index)) is not None:
                total += offset[..., None]
            for (name, slope), table in tables.items():
                steps, waves, levels, _ = table.shape
                row = index[WAVE] * levels * (waves > 1) + index.get(name, 0) * (levels > 1)
                rows = take(table[step % steps].reshape(-1, count), row)
                total += rows * model.multiplier(slope, index)[..., None]
            return total

        def add_block(totals: Array, block: tuple[Array, dict, Array]) -> tuple[Array, None]:
            counts, index, domain = block
            predictors = jnp.stack([predictor(step, index) for step in range(model.steps)])
            scaled = [(rule, rule.scale(model, roots, index)) for rule in rules]
            moments = jnp.broadcast_arrays(*averaged_moments(model, predictors, hyper, scaled))
            # On a CPU, a product for each outcome is thrice as fast as one sum over all of them.
            sums = [
                [jnp.einsum("tc,tcd->td", counts, one, precision="highest") for one in outcome]
                for outcome in zip(*moments, strict=True)
            ]
            return totals.at[domain].add(jnp.array(sums).transpose(2, 1, 0, 3)), None

        outcomes = model.steps + model.family.categorical
        empty = jnp.zeros((population.domains, 2, outcomes, count), population.counts.dtype)
        blocks = (population.counts, population.index, population.domain)
        totals = lax.scan(add_block, empty, blocks)[0]
        return totals[:, 0], totals[:, 1]

    return lax.map(for_batch, (draws, roots or {}))
