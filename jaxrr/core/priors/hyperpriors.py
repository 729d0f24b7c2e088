"""Priors of standard deviations and correlations.

Each maps its support to the unit interval, which is where every engine moves it.
"""

from typing import Protocol

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxrr.core.pytree import pytree

TYPICAL_SD = 0.25  # on the logit scale; it maps to 1/2, and so decides only where chains start


class Hyperprior(Protocol):
    def from_unit(self, unit: Array) -> Array: ...

    def to_unit(self, value: Array) -> Array: ...

    def log_density(self, unit: Array) -> Array:
        """Of the value on the unit interval, up to a constant."""


class StandardDeviation:
    def from_unit(self, unit: Array) -> Array:
        return TYPICAL_SD * unit / (1 - unit)

    def to_unit(self, value: Array) -> Array:
        return value / (TYPICAL_SD + value)

    def log_density(self, unit: Array) -> Array:
        return self.log_density_of_sd(self.from_unit(unit)) - 2 * jnp.log1p(-unit)

    def log_density_of_sd(self, sd: Array) -> Array:
        raise NotImplementedError


@pytree
class HalfNormal(StandardDeviation):
    scale: ArrayLike

    def log_density_of_sd(self, sd: Array) -> Array:
        return -0.5 * (sd / self.scale) ** 2


@pytree
class HalfCauchy(StandardDeviation):
    scale: ArrayLike

    def log_density_of_sd(self, sd: Array) -> Array:
        return -jnp.log1p((sd / self.scale) ** 2)


@pytree
class InverseGammaVariance(StandardDeviation):
    """The standard deviation whose square is IG(shape, rate)."""

    shape: ArrayLike
    rate: ArrayLike

    def log_density_of_sd(self, sd: Array) -> Array:
        return -(2 * self.shape + 1) * jnp.log(sd) - self.rate / sd**2


@pytree
class Uniform:
    low: ArrayLike
    high: ArrayLike

    def from_unit(self, unit: Array) -> Array:
        return self.low * (1 - unit) + self.high * unit

    def to_unit(self, value: Array) -> Array:
        return (value - self.low) / jnp.subtract(self.high, self.low)

    def log_density(self, unit: Array) -> Array:
        return jnp.zeros_like(unit)
