"""Geweke's statistic and the spectral effective size, defined as in R's coda."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from jaxrr.diagnostics.blocks import by_blocks

LEAST_DRAWS = 20


def spectral_size(draws: ArrayLike) -> np.ndarray:
    """Estimate the effective sample size from each chain's spectral density at zero.

    It is n·variance / S(0), summed over chains. A chain that never moves counts as 0.

    Args:
        draws: with the axes [chain, draw, ...]. The result has the remaining axes.
    """

    def statistic(block: np.ndarray) -> np.ndarray:
        density = _density_at_zero(block)
        sizes = block.shape[2] * block.var(2, dtype=float, ddof=1) / density
        return np.where(density > 0, sizes, 0).sum(1)

    return by_blocks(statistic, draws, LEAST_DRAWS)


def geweke(draws: ArrayLike) -> np.ndarray:
    """The first tenth of the draws against the last half: `z, p_value = geweke(draws)`.

    Several chains give one statistic, from the sums of their differences and of their variances.
    """

    def statistic(block: np.ndarray) -> list[np.ndarray]:
        span = block.shape[2] - 1
        early, late = block[..., : math.ceil(span / 10) + 1], block[..., span // 2 :]
        difference = early.mean(2, dtype=float) - late.mean(2, dtype=float)
        variance = sum(_density_at_zero(part) / part.shape[2] for part in (early, late))
        z = difference.sum(1) / np.sqrt(np.sum(variance, axis=1))
        return [z, 2 * special.ndtr(-np.abs(z))]

    return by_blocks(statistic, draws, LEAST_DRAWS)


def _density_at_zero(series: np.ndarray) -> np.ndarray:
    """S(0) of the Yule-Walker fit that AIC picks, by the Levinson-Durbin recursion."""
    length = series.shape[-1]
    centred = series - series.mean(-1, dtype=float, keepdims=True)
    lags = range(min(length - 2, int(10 * math.log10(length))) + 1)
    products = [np.vecdot(centred[..., lag:], centred[..., : length - lag]) for lag in lags]
    covariance = np.stack(products, axis=-1) / length
    coefficients, variance = covariance[..., :0], covariance[..., 0]
    least_aic, density = length * np.log(variance), variance * length / (length - 1)
    for order in lags[1:]:
        predicted = np.vecdot(coefficients, covariance[..., order - 1 : 0 : -1])
        partial = ((covariance[..., order] - predicted) / variance)[..., None]
        coefficients = np.append(coefficients - partial * coefficients[..., ::-1], partial, -1)
        variance = variance * (1 - partial[..., 0] ** 2)
        aic = length * np.log(variance) + 2 * order
        fitted = variance * length / (length - order - 1) / (1 - coefficients.sum(-1)) ** 2
        least_aic, density = np.fmin(aic, least_aic), np.where(aic < least_aic, fitted, density)
    return density
