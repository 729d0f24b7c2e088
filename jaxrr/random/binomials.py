"""Binomial variates: inversion for small means, and Hörmann's BTRS (1993) for the rest."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrr.random.rejection import as_floats, page_like, until_accepted

SMALL_MEAN = 16
TERMS = 48  # a count with a small mean is less likely to get this far than a 32-bit uniform shows


def binomial(seed: Array, trials: ArrayLike, chance: ArrayLike) -> Array:
    """Draw a Binomial(trials, chance) variate for each element.

    Small means and few trials are drawn by inversion, and the rest by Hörmann's transformed
    rejection.

    Args:
        seed: Two uint32 words, from `seeds` or `seeds_from`.
        trials: The numbers of trials, which are whole numbers of any numeric type.
        chance: The probabilities of success, which broadcast with `trials`.

    Returns:
        The numbers of successes as floats, with NaN where `trials` is negative or `chance` is
        outside [0, 1].
    """
    trials, chance = as_floats(trials, chance)
    rarer = jnp.minimum(chance, 1 - chance)
    inverted = _invert(page_like(seed, 0, trials), trials, rarer)
    counts = until_accepted(
        seed,
        lambda first, second: _transformed_rejection(first, second, trials, rarer),
        jnp.where((trials * rarer < SMALL_MEAN) | (trials < TERMS), inverted, jnp.inf),
    )
    counts = jnp.where((rarer >= 0) & (trials >= 0), counts, jnp.nan)
    return jnp.where(chance > 0.5, trials - counts, counts)


def _invert(uniform: Array, trials: Array, chance: Array) -> Array:
    """Written out term by term, which XLA fuses into one vectorised pass."""
    odds = chance / (1 - chance)
    mass = jnp.exp(trials * jnp.log1p(-chance))
    count = jnp.zeros_like(mass)
    for term in range(TERMS):
        uniform -= mass
        count = jnp.where(uniform > 0, term + 1, count)
        mass *= (trials - term) * (odds * (1 / (term + 1)))
    # The masses can round to a total just under 1. What is left over goes to the mode.
    return jnp.where(count > jnp.minimum(trials, TERMS - 1), jnp.floor(trials * chance), count)


def _transformed_rejection(first: Array, second: Array, trials: Array, chance: Array) -> Array:
    sd = jnp.sqrt(trials * chance * (1 - chance))
    width = 1.15 + 2.53 * sd
    tail = -0.0873 + 0.0248 * width + 0.01 * chance
    mode = jnp.floor((trials + 1) * chance)
    centred = first - 0.5
    margin = 0.5 - jnp.abs(centred)
    # Working in steps from the mode keeps float32 accurate for any number of trials.
    step = jnp.floor((2 * tail / margin + width) * centred + (trials * chance - mode + 0.5))
    height = second * (2.83 + 5.1 / width) * sd / (tail / margin**2 + width)
    below, above = mode + 1, trials - mode + 1
    log_mass = step * jnp.log(chance * above / ((1 - chance) * below))
    log_mass -= _log_gamma_bend(below, step) + _log_gamma_bend(above, -step)
    accepted = (step > -below) & (step < above) & (jnp.log(height) <= log_mass)
    return jnp.where(accepted, mode + step, jnp.inf)


def _log_gamma_bend(start: Array, step: Array) -> Array:
    """log Γ(start + step) − log Γ(start) − step·log(start), by Stirling's series."""

    def remainder(value: Array) -> Array:
        inverse = 1 / value
        return inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))

    end = start + step
    return (end - 0.5) * jnp.log1p(step / start) - step + remainder(end) - remainder(start)
