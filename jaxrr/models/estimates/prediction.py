"""Draws of domains' shares, from draws of the effects."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from jaxrr.core.factors import Factor
from jaxrr.core.model import LIKELIHOOD, Model, Position
from jaxrr.core.prediction import Population, domain_totals
from jaxrr.models.data.encoding import Located
from jaxrr.models.data.records import bucket_size, combinations, padded
from jaxrr.models.estimates.integration import Integration
from jaxrr.models.inference.posterior import in_order
from jaxrr.models.spec.profiles import with_borrowed_profiles
from jaxrr.models.spec.structure import Structure, as_floats
from jaxrr.platforms import ACCELERATOR, CPU
from jaxrr.runner.programs import compiled, on_cpu

CELLS_AT_ONCE = 2**18
DRAWS_AT_ONCE = 128
DOMAIN_DRAWS_AT_ONCE = 2**22


class Part(NamedTuple):
    """Some whole domains, laid out for the kernel."""

    model: Model
    population: Population
    sizes: np.ndarray  # the count of each domain
    steps: np.ndarray  # where each of the user's categories stands among the steps


class Shares(NamedTuple):
    """Each domain's expected shares or mean in each draw, and the variance about them."""

    expected: np.ndarray  # [domain, category, draw]
    variance: np.ndarray  # of the finite population's own share about that


def lay_out(
    structure: Structure, cells: Located, counts: np.ndarray, domains: np.ndarray, draws: int
) -> Iterator[Part]:
    """Merge like cells, and cut the domains, which are numbered from 0, into parts."""
    cell, example = combinations([domains, *(cells.index[name] for name in structure.indexes)])
    counts, domains = np.bincount(cell, counts), domains[example]
    starts = np.searchsorted(domains, np.arange(domains[-1] + 2))
    budget = starts[:-1] / CELLS_AT_ONCE + np.arange(len(starts) - 1) * draws / DOMAIN_DRAWS_AT_ONCE
    cuts = [*np.flatnonzero(np.diff(budget.astype(int), prepend=-1)), len(budget)]
    for first, last in zip(cuts, cuts[1:], strict=False):
        inside = slice(starts[first], starts[last])
        index = {name: cells.index[name][example[inside]] for name in structure.indexes}
        patterns = np.zeros(0, int)
        if "covariates" in index:
            patterns, index["covariates"] = np.unique(index["covariates"], return_inverse=True)
        model = as_floats(structure.with_values(cells.values[patterns]), np.float32)
        population = _tiled(index, counts[inside], domains[inside] - first)
        sizes = np.bincount(domains[inside] - first, counts[inside])
        yield Part(model, population, sizes, structure.places)


def _tiled(index: dict[str, np.ndarray], counts: np.ndarray, domains: np.ndarray) -> Population:
    """Counts become shares of their domain, so that float32 holds any population."""
    sizes = np.bincount(domains)
    tile = int(np.clip(2 ** np.floor(np.log2(sizes.mean() / 4)), 1, 16))
    per_block = (CPU if on_cpu() else ACCELERATOR).predicted_cells // tile
    tiles = -(-sizes // tile)
    within = np.arange(len(domains)) - (sizes.cumsum() - sizes)[domains]
    place = tile * (tiles.cumsum() - tiles)[domains] + within
    blocks = bucket_size(-(-int(tiles.sum()) // per_block), least=1)

    def spread(values: np.ndarray, dtype: type) -> np.ndarray:
        slots: np.ndarray = np.zeros(blocks * per_block * tile, dtype)
        slots[place] = values
        return slots.reshape(blocks, per_block, tile)

    totals = np.bincount(domains, counts)[domains]
    shares = np.divide(counts, totals, out=np.zeros(len(counts)), where=totals > 0)
    owners = padded(np.repeat(np.arange(len(sizes), dtype=np.int32), tiles), blocks * per_block)
    codes = {name: spread(values, np.int32) for name, values in index.items()}
    size = bucket_size(len(sizes), least=16)
    return jax.device_put(
        Population(spread(shares, np.float32), codes, owners.reshape(blocks, -1), size)
    )


def predict(
    part: Part,
    effects: dict[str, np.ndarray],
    hypers: dict,
    integration: Integration | None = None,
) -> Shares:
    """Compute the shares or means of some domains in each draw.

    Args:
        part: the domains.
        effects, hypers: with one leading axis of draws.
        integration: how to average over any groups that the cells lack.
    """
    draws = len(next(iter(effects.values())))
    width = min(DRAWS_AT_ONCE, bucket_size(draws, least=16))
    rules, roots = integration or Integration((), {})
    own = {LIKELIHOOD: hypers[LIKELIHOOD]} if LIKELIHOOD in hypers else {}
    effects, own, roots = jax.tree.map(
        lambda one: padded(one, draws + -draws % width).reshape(-1, width, *one.shape[1:]),
        (effects, own, roots),
    )
    position = Position(effects, own)
    totals = compiled(domain_totals)(position, part.model, part.population, rules, roots)
    mean, variance = (
        np.moveaxis(np.asarray(one), 0, 2).reshape(*one.shape[1:3], -1)[
            : len(part.sizes), part.steps, :draws
        ]
        for one in totals
    )
    sizes = np.where(part.sizes > 0, part.sizes, np.nan).astype(np.float32)[:, None, None]
    return Shares(mean + 0 * sizes, variance / sizes)


def with_own_noise(shares: Shares, rng: np.random.Generator, effect: float = 1.0) -> np.ndarray:
    """Add the finite population's noise, correlated as the counts of a multinomial are.

    Its variance is multiplied by `effect`, as where the population lives in clusters.
    """
    expected = shares.expected
    noise = rng.standard_normal(expected.shape, np.float32) * float(effect) ** 0.5
    if expected.shape[1] == 1:  # a mean, which no other figure is tied to
        return expected + noise * np.sqrt(shares.variance)
    root = np.sqrt(expected)
    noise -= root * (root * noise).sum(axis=1, keepdims=True)
    noise *= np.sqrt(shares.variance / np.maximum(1 - expected, 1e-7))
    drawn = np.clip(expected + noise, 0, 1)
    return drawn / drawn.sum(axis=1, keepdims=True)


def central_interval(draws: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the interval over the last axis. The kth of n draws stands at k/(n + 1)."""
    ordered, count = np.sort(draws), draws.shape[-1]
    place = np.clip((1 - level) / 2 * (count + 1) - 1, 0, count - 2)
    at, part = int(place), float(place % 1)
    lower = ordered[..., at] * (1 - part) + ordered[..., at + 1] * part
    return lower, ordered[..., -at - 1] * (1 - part) + ordered[..., -at - 2] * part


def extended(
    structure: Structure, draws: Position, cells: Located, rng: np.random.Generator
) -> tuple[Structure, dict[str, np.ndarray]]:
    """Draw, from their priors, the effects of waves and levels that the fit does not hold."""
    model, effects, count = structure.model, {}, len(jax.tree.leaves(draws)[0])
    factors = dict(model.factors)
    for name in structure.encoding.groups:
        if (levels := int(cells.index[name].max()) + 1) > factors[name].levels:
            values = factors[name].values
            factors[name] = Factor(levels, None if values is None else padded(values, levels))
    wider = replace(model, factors=factors, times=cells.times)
    for term in model.terms:
        waves, steps, columns = wider.shape(term)
        # A group that was saved as its SD alone has no levels, and no effects among the draws.
        known = draws.effects.get(term.name, np.zeros((count, *model.shape(term))))
        _, old_waves, _, old_columns = known.shape
        if (waves, columns) == (old_waves, old_columns):
            effects[term.name] = known
            continue
        effects[term.name] = full = np.zeros((count, waves, steps, columns), np.float32)
        full[:, :old_waves, :, :old_columns] = known
        for block, seen in ((full[..., :old_columns], old_waves), (full[..., old_columns:], 0)):
            term.prior.extend(rng, block, draws.hypers[term.name], cells.times[:waves], seen)
    effects = with_borrowed_profiles(wider, effects, rng)
    return replace(structure, model=wider), in_order(model, effects)
