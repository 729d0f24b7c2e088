"""Scaling survey weights, which decides how much information a pseudo-likelihood claims."""

import numpy as np

SCALINGS = ("effective", "sample")
HALF_TRUSTED_AREA = 5  # answers at which an area's own scale and the whole sample's count equally


def scaled_weights(
    weights: np.ndarray,
    trials: np.ndarray,
    waves: np.ndarray,
    areas: np.ndarray | None,
    scaling: str,
) -> np.ndarray:
    """Scale weights to sum, over trials, to each wave's "sample" size or its "effective" size.

    The effective size is Kish's, and is taken within areas, since areas are often sampled at very
    different rates. The scale of an area with few answers is shrunk toward the whole sample's,
    which keeps what its weights say about it.
    """
    trials = trials * (weights > 0)
    weights = weights / weights.max()
    weights = weights * _ratio(trials, weights * trials, waves)[waves]
    if scaling == "sample":
        return weights
    if areas is not None:
        sizes = np.bincount(areas, trials)
        own = _ratio(weights * trials, weights**2 * trials, areas)
        common = weights @ trials / (weights**2 @ trials)
        trust = sizes / (sizes + HALF_TRUSTED_AREA)
        weights = weights * (own**trust * common ** (1 - trust))[areas]
    return weights * _ratio(weights * trials, weights**2 * trials, waves)[waves]


def _ratio(top: np.ndarray, bottom: np.ndarray, groups: np.ndarray) -> np.ndarray:
    top, bottom = np.bincount(groups, top), np.bincount(groups, bottom)
    return np.divide(top, bottom, out=np.ones(len(top)), where=bottom > 0)
