"""The Gibbs updates of which effects are jumps.

The indicators are not part of the state: a sweep draws them given the effects. That alone would
never find a jump that a tiny variance holds at 0, so each is drawn again together with its effect.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.precisions import Effects, Gaps, Hyper
from jaxrr.kernels.gibbs.hyperparameters import Evidence, with_later_waves
from jaxrr.random.uniform import normal_page, seeds_from, uniform


def draw_indicators(
    seed: Array, prior: Jumps, gaps: Gaps, hyper: Hyper, effects: Effects
) -> Effects:
    """Ones for the effects that are jumps and zeros for the rest, given the effects."""
    tests = uniform(seed, 0, effects.size, effects.dtype).reshape(effects.shape)
    return (tests < prior.chances(effects, hyper, gaps)).astype(effects.dtype)


def redraw_jumps(
    seed: Array, prior: Jumps, gaps: Gaps, hyper: Hyper, added: Effects, evidence: Evidence
) -> Effects:
    """Draw a term's effects afresh, each together with its indicator, given the other terms.

    Wave by wave, the indicator is drawn given the effect before and the later indicators, with this
    effect and all later ones integrated out. The effect then follows.

    Args:
        seed: of the random bits.
        prior, gaps, hyper: the term's.
        added: the variances that the present jumps add.
        evidence: the effects' likelihood, which must be diagonal.
    """
    calm, shape, dtype = prior.precision(hyper, gaps), added.shape, added.dtype
    centred = evidence.linear - evidence.precision * prior.centre
    later = with_later_waves(calm.widened(added), centred, evidence.precision)
    for_tests, for_noise = seeds_from(seed, 2)
    tests = jax.scipy.special.logit(uniform(for_tests, 0, added.size, dtype)).reshape(shape)
    noise = normal_page(for_noise, 0, added.size, dtype).reshape(shape)

    def draw(mean: Array, variance: Array, linear: Array, precision: Array, *bits: Array) -> Array:
        linear -= precision * mean
        variance += prior.added(
            (bits[0] < prior.log_odds(variance, linear, precision)).astype(dtype)
        )
        variance /= 1 + variance * precision
        return (mean + variance * linear + jnp.sqrt(variance) * bits[1]).astype(dtype)

    def forward(before: Array, wave: tuple) -> tuple[Array, Array]:
        now = draw(wave[0] * before, *wave[1:])
        return now, now

    parts = calm.variance, *later, tests, noise
    if calm.slope is None:
        return draw(jnp.zeros((), dtype), *parts) + jnp.asarray(prior.centre, dtype)
    return lax.scan(forward, jnp.zeros(shape[1:], dtype), (calm.slope, *parts))[1]
