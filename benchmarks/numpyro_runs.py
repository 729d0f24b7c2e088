"""NumPyro's NUTS on a model's deterministic sites, compiled apart and run for a bounded time."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy

from jaxrr.diagnostics import effective_size
from jaxrr.runner.programs import jitted

Draws = dict[str, np.ndarray]  # with the leading axes [chain, draw]
BLOCK = 10  # iterations between looks at the clock
WARMUP = 100  # on a Pulse subsample it beats 150, 200 and 250
LONG_WARMUP = 200  # for the default model, which has many more variances
JUDGED_DRAWS = 100  # an effective size from fewer would be unfair to the peer


class Run(NamedTuple):
    draws: Draws  # empty if time ran out in warm-up
    count: int
    warmup_seconds: float  # extrapolated if time ran out
    draw_seconds: float  # for each draw
    divergences: int


class Sampler:
    def __init__(self, model: Callable[[], None], warmup: int = WARMUP, acceptance: float = 0.8):
        self.warmup, start = warmup, time.perf_counter()
        init, step = hmc(lambda z: potential_energy(model, (), {}, z), algo="NUTS")

        def begin(key):
            settings = {"target_accept_prob": acceptance, "max_tree_depth": (7, 10)}
            return init(_start(model), warmup, step_size=0.2, rng_key=key, **settings)

        def once(state, _):
            state = step(state)
            sites = constrain_fn(model, (), {}, state.z, return_deterministic=True)
            return state, ({k: v for k, v in sites.items() if k not in state.z}, state.diverging)

        key = jax.random.key(0)
        self._begin = jitted(begin).lower(key).compile()
        block = jitted(lambda state: jax.lax.scan(once, state, length=BLOCK))
        self._block = block.lower(self._begin(key)).compile()
        self.compile_seconds = time.perf_counter() - start

    def run(self, seed: int, draws: int, limit: float = math.inf) -> Run:
        """One chain, which stops early after `limit` seconds."""
        key, blocks, clock = jax.random.key(seed), [], [time.perf_counter()]
        state, dropped = self._begin(key), self.warmup // BLOCK
        while len(blocks) < dropped + draws // BLOCK and clock[-1] - clock[0] < limit:
            state, block = self._block(state)
            blocks.append(jax.device_get(block))
            clock.append(time.perf_counter())
        seconds, kept = np.diff(clock), blocks[dropped:]
        if not kept:
            pace = seconds[-3:].min()
            return Run({}, 0, seconds.sum() + pace * (dropped - len(blocks)), pace / BLOCK, 0)
        sites, diverging = jax.tree.map(lambda *parts: np.concatenate(parts)[None], *kept)
        pace = seconds[dropped:].mean() / BLOCK
        return Run(sites, diverging.size, seconds[:dropped].sum(), pace, int(diverging.sum()))


def _start(model: Callable[[], None]) -> dict[str, jax.Array]:
    """Unconstrained values: zeros, but small for scales."""
    starts = {}
    for name, site in handlers.trace(handlers.seed(model, 0)).get_trace().items():
        if site["type"] == "sample" and not site["is_observed"]:
            support = site["fn"].support
            positive = hasattr(support, "lower_bound") and not hasattr(support, "upper_bound")
            starts[name] = jnp.full(site["value"].shape, -3.0 * positive, jnp.float32)
    return starts


def least_size(draws: Draws) -> float:
    return float(np.min([effective_size(one).min() for one in draws.values()]))
