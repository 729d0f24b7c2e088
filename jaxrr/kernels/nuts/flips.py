"""Metropolis proposals for which effects are jumps, which NUTS cannot move by gradients.

The sampler's standard normals stay as they are, so the effects follow the indicators, and a flip is
judged nearly as if the effects were integrated out.
"""

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxrr.kernels.jumps import Jumped
from jaxrr.random.uniform import seeds, uniform

ATTEMPTS = 2  # after each trajectory
LEAST_ODDS, MOST_ODDS = -9.0, 5.0  # as logs; the odds are approximate, so every flip stays possible
MOST_SHARE = 0.9  # at 1, an indicator with even odds would flip every time
ACCEPTANCE, GAIN = 0.5, 0.3


def propose(key: PRNGKeyArray, jumped: Jumped, odds: Jumped, share: Array) -> tuple[Jumped, Array]:
    """Flip some indicators, each with the chance `share` times the least of 1 and its flip's odds.

    Returns:
        The new indicators, and the log of the reverse proposal's chance over this one's.
    """
    tried, log_ratio = {}, jnp.zeros_like(share)
    for seed, (name, now) in zip(seeds(key, (len(jumped),)), jumped.items(), strict=True):
        gain = jnp.clip(odds[name], LEAST_ODDS, MOST_ODDS).astype(now.dtype) * (1 - 2 * now)
        tests = uniform(seed, 0, now.size, now.dtype).reshape(now.shape)
        flipped = tests < share * jnp.exp(jnp.minimum(gain, 0))
        tried[name] = jnp.where(flipped, 1 - now, now)
        log_ratio -= jnp.where(flipped, gain, 0).sum()
    return tried, log_ratio


def tuned(share: Array, acceptance: Array) -> Array:
    """Flip fewer at once where few proposals are accepted, and more where most are."""
    return jnp.minimum(share * jnp.exp(GAIN * (acceptance - ACCEPTANCE)), MOST_SHARE)
