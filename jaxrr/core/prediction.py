"""Sums of predicted answers over the cells of a population, in memory that no product outgrows."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrr.core.model import Model
from jaxrr.core.pytree import Leaf, pytree, static


@pytree
class Population:
    """Cells in tiles, each of which lies in one domain. Padding has a count of zero."""

    counts: Float[Leaf, "block tile cell"]
    index: dict[str, Int[Leaf, "block tile cell"]]
    domain: Int[Leaf, "block tile"]
    domains: int = static()


def domain_totals(
    effects: dict[str, Float[Array, "batch draw wave step column"]],
    model: Model,
    population: Population,
) -> tuple[Float[Array, "batch domain category draw"], Float[Array, "batch domain category draw"]]:
    """ΣN·p and ΣN·p² over each domain's cells."""

    def for_batch(effects: dict[str, Array]) -> tuple[Array, Array]:
        # With draws last, each cell reads whole rows of the tables, and the arithmetic vectorises.
        tables = {k: table.transpose(2, 1, 3, 0) for k, table in model.by_level(effects).items()}
        draws = len(next(iter(effects.values())))

        def logit(step: int, index: dict[str, Array]) -> Float[Array, "tile cell draw"]:
            total = jnp.zeros((*index["wave"].shape, draws), population.counts.dtype)
            for name, table in tables.items():
                steps, waves, levels, _ = table.shape
                row = index["wave"] * (levels if waves > 1 else 0) + index.get(name, 0) * (
                    levels > 1
                )
                rows = table[step % steps].reshape(-1, draws)
                total += rows.at[row].get(mode="promise_in_bounds", wrap_negative_indices=False)
            return total

        def add_block(totals: Array, block: tuple[Array, dict, Array]) -> tuple[Array, None]:
            counts, index, domain = block
            logits = jnp.stack([logit(step, index) for step in range(model.steps)])
            # On a CPU, a product for each category is thrice as fast as one sum over all of them.
            sums = [
                [jnp.einsum("tc,tcd->td", counts, one, precision="highest") for one in (p, p * p)]
                for p in model.family.probabilities(logits)
            ]
            return totals.at[domain].add(jnp.array(sums).transpose(2, 1, 0, 3)), None

        empty = jnp.zeros((population.domains, 2, model.steps + 1, draws), population.counts.dtype)
        blocks = (population.counts, population.index, population.domain)
        totals = lax.scan(add_block, empty, blocks)[0]
        return totals[:, 0], totals[:, 1]

    return lax.map(for_batch, effects)
