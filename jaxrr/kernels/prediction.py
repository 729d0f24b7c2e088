"""Sums of predicted answers over the cells of a population, in memory that no product outgrows."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrr.kernels.model import Model
from jaxrr.kernels.pytree import pytree, static


@pytree
class Population:
    """Cells in tiles, each of which lies in one domain. Padding has a count of zero."""

    counts: Float[Array, "block cell tile"]
    index: dict[str, Int[Array, "block cell tile"]]
    domain: Int[Array, "block tile"]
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

        def add_block(totals: Array, block: tuple[Array, dict, Array]) -> tuple[Array, None]:
            counts, index, domain = block
            logits = jnp.zeros((model.steps, *counts.shape, draws), counts.dtype)
            for name, table in tables.items():
                wave = index["wave"] if table.shape[1] > 1 else jnp.zeros_like(index["wave"])
                level = index[name] if table.shape[2] > 1 else 0
                rows = table.reshape(len(table), -1, draws)
                logits += rows.at[:, wave * table.shape[2] + level].get(mode="promise_in_bounds")
            shares = model.family.probabilities(logits)
            expected = counts[..., None] * shares
            sums = jnp.stack([expected.sum(1), (expected * shares).sum(1)])
            return totals.at[domain].add(sums.transpose(2, 0, 1, 3)), None

        empty = jnp.zeros((population.domains, 2, model.steps + 1, draws), population.counts.dtype)
        blocks = (population.counts, population.index, population.domain)
        totals = lax.scan(add_block, empty, blocks)[0]
        return totals[:, 0], totals[:, 1]

    return lax.map(for_batch, effects)
