"""Priors of standard deviations and correlations.

Each maps its support to the unit interval, which is where every engine moves it.
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxrr.core.pytree import pytree

TYPICAL_SD = 0.25  # on the logit scale; it maps to 1/2, and so decides only where chains start


class Hyperprior:
    """The prior of one hyperparameter, through a map from the unit interval to its support."""

    def from_unit(self, unit: Array) -> Array:
        """The value that a point of the unit interval stands for. Chains start near 1/2."""
        raise NotImplementedError

    def to_unit(self, value: Array) -> Array:
        """The inverse of `from_unit`."""
        raise NotImplementedError

    def log_density(self, unit: Array) -> Array:
        """Of the point on the unit interval, up to a constant."""
        raise NotImplementedError


def hyperpriors_of(part: object) -> dict[str, Hyperprior]:
    """The attributes of a prior or a likelihood, or of its class, that are hyperpriors."""
    attributes: dict[str, object] = {}
    for owner in (*reversed(type(part).__mro__), part):
        attributes |= vars(owner)
    return {name: one for name, one in attributes.items() if isinstance(one, Hyperprior)}


class StandardDeviation(Hyperprior):
    """The prior of a positive hyperparameter. A new one defines `log_density_of_sd`."""

    def from_unit(self, unit: Array) -> Array:
        return TYPICAL_SD * unit / (1 - unit)

    def to_unit(self, value: Array) -> Array:
        return value / (TYPICAL_SD + value)

    def log_density(self, unit: Array) -> Array:
        return self.log_density_of_sd(self.from_unit(unit)) - 2 * jnp.log1p(-unit)

    def log_density_of_sd(self, sd: Array) -> Array:
        """Of the value itself, up to a constant."""
        raise NotImplementedError


@pytree
class HalfNormal(StandardDeviation):
    """The size of a normal variable of mean 0 and standard deviation `scale`."""

    scale: ArrayLike

    def log_density_of_sd(self, sd: Array) -> Array:
        return -0.5 * (sd / self.scale) ** 2


@pytree
class HalfCauchy(StandardDeviation):
    """The size of a Cauchy variable. Its median is `scale`, and its tail is very long."""

    scale: ArrayLike

    def log_density_of_sd(self, sd: Array) -> Array:
        return -jnp.log1p((sd / self.scale) ** 2)


@pytree
class HalfStudentT(StandardDeviation):
    """The size of `scale` times a variable of Student's t with `df` degrees of freedom."""

    df: ArrayLike
    scale: ArrayLike

    def log_density_of_sd(self, sd: Array) -> Array:
        return -(self.df + 1) / 2 * jnp.log1p((sd / self.scale) ** 2 / self.df)


@pytree
class InverseGammaVariance(StandardDeviation):
    """The prior of a standard deviation whose square has an inverse gamma distribution.

    Args:
        shape, rate: of the gamma distribution that the inverse of the variance has.
    """

    shape: ArrayLike
    rate: ArrayLike

    def log_density_of_sd(self, sd: Array) -> Array:
        return -(2 * self.shape + 1) * jnp.log(sd) - self.rate / sd**2


@pytree
class Uniform(Hyperprior):
    """Every value from `low` to `high` is equally likely."""

    low: ArrayLike
    high: ArrayLike

    def from_unit(self, unit: Array) -> Array:
        return self.low * (1 - unit) + self.high * unit

    def to_unit(self, value: Array) -> Array:
        return (value - self.low) / jnp.subtract(self.high, self.low)

    def log_density(self, unit: Array) -> Array:
        return jnp.zeros_like(unit)


@pytree
class Correlation(Hyperprior):
    """A correlation r such that (1 + r)/2 is Beta(`shape`, `shape`)."""

    shape: ArrayLike

    def from_unit(self, unit: Array) -> Array:
        return 2 * unit - 1

    def to_unit(self, value: Array) -> Array:
        return (1 + value) / 2

    def log_density(self, unit: Array) -> Array:
        return (self.shape - 1) * jnp.log(unit * (1 - unit))
