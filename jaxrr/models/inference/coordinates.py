"""The scale on which a likelihood's hyperparameter is stretched without leaving its support."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike
from scipy.special import expit, logit

from jaxrr.core.priors.hyperpriors import Hyperprior

LOGITS = np.linspace(
    -15, 15, 1201
)  # of the unit interval, as far as float32 tells it from its ends
STEP = 1e-2  # of a finite difference


class Coordinate:
    """A bounded hyperparameter's place on the unit interval, or else the logit of that place.

    The first is linear in a chance, and the second in the log of a standard deviation.

    Args:
        prior: that of the hyperparameter.
    """

    def __init__(self, prior: Hyperprior) -> None:
        self._prior: Any = prior  # which is given NumPy's float64 here
        with np.errstate(all="ignore"):
            self._bounded = bool(np.isfinite(self._from_unit(np.array([0.0, 1.0]))).all())

    def _from_unit(self, unit: np.ndarray) -> np.ndarray:
        return np.asarray(self._prior.from_unit(unit), float)

    def of(self, values: ArrayLike) -> np.ndarray:
        """The coordinates of these values."""
        unit = np.asarray(self._prior.to_unit(np.asarray(values, float)), float)
        return unit if self._bounded else logit(unit)

    def values(self, coordinates: np.ndarray) -> np.ndarray:
        """The inverse of `of`. What passes a bound is reflected, so that it does not pile up."""
        unit = np.abs((coordinates + 1) % 2 - 1) if self._bounded else expit(coordinates)
        return self._from_unit(unit)

    def slope(self, value: np.ndarray) -> float:
        """The derivative of the hyperparameter by its coordinate, at this value."""
        ends = self.of(value).ravel() + np.array([-STEP, STEP])
        ends = ends.clip(0, 1) if self._bounded else ends
        return float(np.diff(self.values(ends))[0] / np.diff(ends)[0])

    def prior_precision(self, log_density: np.ndarray) -> float:
        """One over the prior variance of the coordinate, given the prior's `on_grid`."""
        units = expit(LOGITS)
        density = np.asarray(log_density, float) + np.log(units * (1 - units))
        weights = np.exp(density - density.max())
        grid = units if self._bounded else LOGITS
        variance = np.cov(grid, aweights=weights, ddof=0)
        # A prior that is narrower than the grid counts as one step wide.
        return 1 / max(float(variance), np.gradient(grid)[weights.argmax()] ** 2 / 12)


def on_grid(prior: Hyperprior) -> Array:
    """The prior's log density at points across the unit interval. It works under `jit`."""
    return prior.log_density(jnp.asarray(expit(LOGITS)))
