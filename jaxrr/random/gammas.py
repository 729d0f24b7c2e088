"""Beta variates from gammas by Marsaglia and Tsang's method (2000), a whole array at a time."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrr.random.rejection import as_floats, until_accepted


def gamma(seed: Array, concentration: ArrayLike) -> Array:
    """A Gamma(concentration, 1) draw for each element of `concentration`, from one seed."""
    centre, log_ratio = _gamma_in_parts(seed, *as_floats(concentration))
    return centre * jnp.exp(log_ratio)


def beta(seeds: Array, a: ArrayLike, b: ArrayLike) -> Array:
    """Draw a Beta(a, b) variate for each element, from two independent gamma variates.

    Args:
        seeds: Two seeds, one for each gamma variate, in an array of shape (2, 2).
        a: The first shape parameters. The mean is a / (a + b).
        b: The second shape parameters, which broadcast with `a`.

    Returns:
        The draws, with NaN where `a` or `b` is not positive.
    """
    a, b = as_floats(a, b)
    centre_a, log_a = _gamma_in_parts(seeds[0], a)
    centre_b, log_b = _gamma_in_parts(seeds[1], b)
    return 1 / (1 + centre_b / centre_a * jnp.exp(log_b - log_a))


def _gamma_in_parts(seed: Array, concentration: Array) -> tuple[Array, Array]:
    """d and log(draw / d), which neither underflows for small shapes nor rounds for large ones."""
    small = concentration < 1
    centre = jnp.where(small, concentration + 1, concentration) - 1 / 3
    spread = jax.lax.rsqrt(9 * centre)

    def propose(first: Array, second: Array) -> Array:
        normal = 2**0.5 * jax.lax.erf_inv(2 * first - 1)
        step = spread * normal
        log_ratio = 3 * jnp.log1p(jnp.maximum(step, -1))
        bound = normal**2 / 2 + centre * (log_ratio - step * (3 + step * (3 + step)))
        slack = jnp.log(second) - bound
        # Once accepted, the slack is the log of a fresh uniform, which a shape below 1 needs.
        log_ratio += jnp.where(small, slack / concentration, 0)
        return jnp.where(slack < 0, log_ratio, jnp.inf)

    pending = jnp.where(concentration > 0, jnp.inf, centre * jnp.nan)
    return centre, until_accepted(seed, propose, pending)
