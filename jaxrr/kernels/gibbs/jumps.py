"""The Gibbs updates of which effects are jumps.

The indicators are not part of the state: a sweep draws them given the effects. That alone would
never find a jump that a tiny variance holds at 0, so each is drawn again together with its effect.
"""

import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxrr.core.model import Model
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.precisions import Effects, Gaps, Hyper, Markov
from jaxrr.core.terms import INTERCEPT, Term
from jaxrr.kernels.gibbs.hyperparameters import Evidence, with_later_waves
from jaxrr.platforms import short_scan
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
    return short_scan(forward, jnp.zeros(shape[1:], dtype), (calm.slope, *parts))[1]


def evidence_of_shift(over_waves: Markov, evidence: Evidence) -> Evidence:
    """The likelihood of a shift of all of a level's waves, with its effects by wave integrated out.

    A lasting jump that is drawn from it can take over from one in the first wave that fades slowly.

    Args:
        over_waves, evidence: the prior and the diagonal likelihood of the effects by wave.
    """
    linear, precision = evidence[:2]
    # The filter is linear in its first part, from which a shift takes a multiple of the precision.
    (own, per_shift), later = jax.vmap(lambda one: with_later_waves(over_waves, one, precision))(
        jnp.stack([linear, precision])
    )
    explained = per_shift * over_waves.variance / (1 + over_waves.variance * later[0])
    return Evidence(
        (linear - explained * own).sum(axis=0, keepdims=True),
        jnp.maximum((precision - explained * per_shift).sum(axis=0, keepdims=True), 0),
    )


def lasting_partners(model: Model) -> dict[str, Term]:
    """For each term by wave that has jumps, any term of the same levels whose jumps last."""
    plain = [
        term
        for term in model.terms
        if term.name in model.jumps and term.columns is None and term.slopes == (INTERCEPT,)
    ]
    return {
        one.name: other
        for one, other in itertools.product(plain, repeat=2)
        if one.by_wave
        and not other.by_wave
        and (one.factor, one.by_step) == (other.factor, other.by_step)
    }
