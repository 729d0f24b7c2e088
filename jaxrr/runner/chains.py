"""Several chains, run until they have mixed."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PyTree

from jaxrr.core.model import Model, Position
from jaxrr.diagnostics import summarise
from jaxrr.errors import InputError
from jaxrr.linalg.plan import MOST_OPERATIONS, Plan, turns
from jaxrr.random.uniform import as_key
from jaxrr.runner.batches import map_jobs, workers
from jaxrr.runner.engines import Engine, keys_from
from jaxrr.runner.limits import check_memory

MOST_R_HAT = 1.01
MOST_KEPT = 4000  # draws over all chains; a longer run is thinned
PROGRAM_BYTES_A_TERM = 30e6  # that compiling takes and keeps, as measured
BYTES_A_DRAW = 16  # of each effect, with the copies that joining and summarising make


class Mixing(NamedTuple):
    """The worst parameter's figures."""

    ess: float
    r_hat: float

    @classmethod
    def of(cls, draws: PyTree) -> "Mixing":
        """Summarise draws [chain, draw, ...] by their worst parameter."""
        if not (leaves := [leaf.reshape(*leaf.shape[:2], -1) for leaf in jax.tree.leaves(draws)]):
            return cls(math.inf, 1.0)
        figures = summarise(np.concatenate(leaves, axis=2))
        return cls(figures["ess"].min(), figures["r_hat"].max())

    def is_good(self, ess: float) -> bool:
        """Say whether the chains agree, and have reached this effective size."""
        return self.ess >= ess and self.r_hat <= MOST_R_HAT


class Chains(NamedTuple):
    """The kept draws of several chains, and the sampler's statistics."""

    draws: Position  # with the leading axes [chain, draw]
    statistics: dict[str, np.ndarray]
    iterations: int  # of each chain, after warm-up


class Stopping(NamedTuple):
    """When chains stop: once they have mixed, or after a fixed number of iterations."""

    mixing: Callable[[Position], Mixing] | None  # None to run to `most` whatever happens
    ess: float
    least: int  # iterations before the first look, or in all if there is none
    most: int


def chain_bytes(model: Model, kept: int) -> float:
    """Roughly, the memory that one running chain takes."""
    effects = sum(math.prod(model.shape(term)) for term in model.terms)
    values = sum(one.values.size for one in model.factors.values() if one.values is not None)
    rows = model.rows or model.steps * model.cells.counts.shape[1]
    solver = max(Plan(part).entries for part in turns(model))
    return model.dtype.itemsize * (
        60 * rows + 4 * model.steps * values + 8 * solver + kept * effects
    )


def program_bytes(model: Model) -> float:
    """Roughly, the memory that compiling this model adds to that of the compiler itself."""
    return PROGRAM_BYTES_A_TERM * len(model.terms)


def check_fits(model: Model, chains: int, draws: int, finishing: float) -> None:
    """Refuse, before compiling, a model that this process cannot hold or finish.

    Args:
        model: with the cells that it will be fitted to.
        chains: how many chains' draws are held at once.
        draws: the most that each of them holds.
        finishing: the bytes that the work on the finished draws takes, beside the draws.
    """
    effects = sum(math.prod(model.shape(term)) for term in model.terms)
    largest = max(map(Plan, turns(model)), key=lambda plan: plan.operations)
    if largest.operations > MOST_OPERATIONS:
        raise InputError(
            f"The model is too large: it has {effects:,} effects, to be solved {largest.front:,} "
            "at a time. Use fewer waves, categories or covariates, or fewer areas."
        )
    running = min(workers(), chains) * chain_bytes(model, 0)
    held = program_bytes(model) + BYTES_A_DRAW * chains * draws * effects
    check_memory(held + max(running, finishing), "This fit")


def _start(key: Array, model: Model, engine: Engine) -> PyTree:
    return engine.start(as_key(key), model)


def _advance(job: tuple[Array, PyTree], model: Model, engine: Engine, thin: Array) -> PyTree:
    state, draws, statistics = engine.advance(as_key(job[0]), model, job[1], thin)
    # Draws need no more than float32, even where the sums that made them did.
    return state, (jax.tree.map(lambda leaf: leaf.astype(np.float32), draws), statistics)


def run_chains(
    model: Model,
    engine: Engine,
    chains: int,
    seed: int,
    stopping: Stopping,
    report: Callable[[int, int], None],
    finishing: float = 0,
) -> Chains:
    """`report` hears each chain's iterations so far, and how many are now planned.

    The check of memory leaves `finishing` bytes for what the caller does with the draws.
    """
    most_kept = max(MOST_KEPT // chains, 2 * engine.block) if stopping.mixing else stopping.most
    check_fits(model, chains, math.ceil(most_kept / engine.block) * engine.block, finishing)
    job_bytes = chain_bytes(model, engine.block)
    model = jax.device_put(model)
    starts = 1 if engine.independent else chains
    state = map_jobs(_start, keys_from(seed, 0, count=starts), model, engine, job_bytes=job_bytes)
    state = jax.tree.map(lambda leaf: leaf.repeat(chains // starts, axis=0), state)
    blocks: list[PyTree] = []
    done, thin, planned = 0, 1, min(stopping.least, stopping.most)
    while done < planned:
        report(done, planned)
        if done // thin >= most_kept:
            blocks, thin = [jax.tree.map(lambda x: x[:, 1::2].copy(), _join(blocks))], 2 * thin
        job = keys_from(seed, 1, done, count=chains), state
        state, block = map_jobs(_advance, job, model, engine, np.int32(thin), job_bytes=job_bytes)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(block[0])):
            raise InputError(
                "The sampler failed numerically. The usual causes are a prior far too wide for "
                "nearly collinear columns, and wild covariate values."
            )
        blocks.append(block)
        done += engine.block * thin
        if done >= planned and stopping.mixing is not None:
            blocks = [_join(blocks)]
            planned = _next_plan(done, stopping.mixing(blocks[0][0]), stopping)
    surplus = 0 if stopping.mixing else done - stopping.most
    draws, statistics = jax.tree.map(lambda leaf: leaf[:, surplus:], _join(blocks))
    return Chains(draws, statistics, done - surplus)


def _next_plan(done: int, mixing: Mixing, stopping: Stopping) -> int:
    if mixing.is_good(stopping.ess):
        return done
    # An effective size from a short run is rough, so a plan reaches only a little way ahead.
    shortfall = max(stopping.ess / mixing.ess, (mixing.r_hat - 1) / (MOST_R_HAT - 1))
    return min(int(done * np.clip(np.nan_to_num(shortfall, nan=4), 1.1, 1.5)), stopping.most)


def _join(blocks: list[PyTree]) -> PyTree:
    if len(blocks) == 1:
        return blocks[0]
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *blocks)
