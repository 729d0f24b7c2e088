"""Scaling survey weights, which decides how much information a pseudo-likelihood claims."""

import numpy as np

SCALINGS = ("effective", "sample")
# Answers at which an area's own scale and the whole sample's count equally, if weights vary as much
# within areas as in all.
HALF_TRUSTED_AREA = 5
HALF_TRUSTED_WAVE = 15  # the same for one wave of an area, against the area's scale
WILD_SDS, WILD_RATIO = 6, 30  # a wild weight is both of these above the typical one, on a log scale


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
    which keeps what its weights say about it. Where weights differ only between areas, they say
    nothing more, and each area has its own scale. Each wave of an area is shrunk toward the area,
    so that a few heavy weights do not pass for a jump.
    """
    trials = trials * (weights > 0)
    weights = weights / weights.max()
    weights = weights * _ratio(trials, weights * trials, waves)[waves]
    if scaling == "sample":
        return weights
    if areas is not None:
        common = weights @ trials / (weights**2 @ trials)
        half = HALF_TRUSTED_AREA * _share_within(weights, trials, areas)
        weights = _toward_own_size(common * weights, trials, areas, half)
    weights = _toward_own_size(weights, trials, waves, 0)
    if areas is not None and waves.any():
        domains = areas.astype(np.int64) * (waves.max() + 1) + waves
        weights = _toward_own_size(weights, trials, domains, HALF_TRUSTED_WAVE)
        weights = _toward_own_size(weights, trials, waves, 0)
    return weights


def _share_within(weights: np.ndarray, trials: np.ndarray, areas: np.ndarray) -> float:
    """The share of the log weights' variance that lies within areas, or 1 if none can be seen."""
    logs = np.log(np.where(weights > 0, weights, 1))
    degrees = trials.sum() - np.count_nonzero(np.bincount(areas, trials))
    whole = trials @ (logs - np.average(logs, weights=trials)) ** 2 / max(trials.sum() - 1, 1)
    if degrees <= 0 or whole < 1e-12:
        return 1.0
    within = trials @ (logs - _ratio(logs * trials, trials, areas)[areas]) ** 2 / degrees
    return float(min(within / whole, 1))


def _toward_own_size(
    weights: np.ndarray, trials: np.ndarray, groups: np.ndarray, half_trusted: float
) -> np.ndarray:
    sizes = np.bincount(groups, trials)
    trust = sizes / np.maximum(sizes + half_trusted, 1e-9)
    return weights * (_ratio(weights * trials, weights**2 * trials, groups) ** trust)[groups]


def tamed(
    weights: np.ndarray, trials: np.ndarray, waves: np.ndarray, areas: np.ndarray
) -> np.ndarray:
    """Scale down each area and wave that holds a wild weight, until that weight is a typical one.

    The weights within it keep their proportions, so it still says as little as it should. But it no
    longer sets the scale of its area's other waves, or of its wave's other areas.
    """
    trials = trials * (weights > 0)
    logs = np.log(np.where(weights > 0, weights, 1))
    for groups in (waves, areas):
        logs = logs - _ratio(logs * trials, trials, groups)[groups]
    limit = max(WILD_SDS * np.sqrt(np.average(logs**2, weights=trials)), np.log(WILD_RATIO))
    if not (wild := (logs > limit) & (trials > 0)).any():
        return weights
    domains = areas.astype(np.int64) * (waves.max() + 1) + waves
    excess = np.zeros(domains.max() + 1)
    np.maximum.at(excess, domains[wild], logs[wild])
    return weights * np.exp(-excess[domains])


def _ratio(top: np.ndarray, bottom: np.ndarray, groups: np.ndarray) -> np.ndarray:
    top, bottom = np.bincount(groups, top), np.bincount(groups, bottom)
    return np.divide(top, bottom, out=np.ones(len(top)), where=bottom > 0)
