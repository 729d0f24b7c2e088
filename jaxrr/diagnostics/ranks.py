"""Rank-normalised effective size and R-hat (Vehtari et al., 2021), and HPD intervals of draws.

These are NumPy because each is called once for a given shape, so compiling would never pay.
A parameter that never moves has NaN for its effective size and R-hat.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from jaxrr.diagnostics.blocks import by_blocks
from jaxrr.errors import check_level

LEAST_DRAWS = 4
FEW_LAGS = 16  # that are quicker one by one than all are by a Fourier transform


def effective_size(draws: ArrayLike) -> np.ndarray:
    """Compute the lesser of the bulk and the tail effective sample size.

    Args:
        draws: with the axes [chain, draw, ...]. The result has the remaining axes.
    """

    def statistic(block: np.ndarray) -> np.ndarray:
        halves = _split(block)
        return _least_size(halves, *_rank(halves))

    return by_blocks(statistic, draws, LEAST_DRAWS)


def r_hat(draws: ArrayLike) -> np.ndarray:
    """Compute the greater split R-hat, of the ranks or of the ranked distances from the median.

    Args:
        draws: with the axes [chain, draw, ...]. The result has the remaining axes.
    """

    def statistic(block: np.ndarray) -> np.ndarray:
        halves = _split(block)
        return _worst_r_hat(halves, *_rank(halves))

    return by_blocks(statistic, draws, LEAST_DRAWS)


def hpd(draws: ArrayLike, level: float = 0.95) -> np.ndarray:
    """The shortest interval that holds `level` of the pooled draws: `low, high = hpd(draws)`."""
    check_level(level)
    return by_blocks(lambda block: _shortest(block, level), draws, least_draws=1)


def summarise(draws: ArrayLike, level: float = 0.95) -> dict[str, np.ndarray]:
    """Compute the mean, sd, hpd_low, hpd_high, ess and r_hat of each parameter.

    Args:
        draws: with the axes [chain, draw, ...]. Each result has the remaining axes.
        level: the probability in the highest posterior density interval.
    """
    check_level(level)

    def statistic(block: np.ndarray) -> list[np.ndarray]:
        halves = _split(block)
        ranked = _rank(halves)
        moments = block.mean((1, 2), dtype=float), block.std((1, 2), dtype=float, ddof=1)
        checks = _least_size(halves, *ranked), _worst_r_hat(halves, *ranked)
        return [*moments, *_shortest(block, level), *checks]

    names = "mean", "sd", "hpd_low", "hpd_high", "ess", "r_hat"
    return dict(zip(names, by_blocks(statistic, draws, LEAST_DRAWS), strict=True))


def _pooled(block: np.ndarray) -> np.ndarray:
    return block.reshape(len(block), block.shape[1] * block.shape[2])


def _split(block: np.ndarray) -> np.ndarray:
    half = block.shape[2] // 2
    return np.concatenate([block[..., :half], block[..., -half:]], axis=1)


def _shortest(block: np.ndarray, level: float) -> np.ndarray:
    ordered = np.sort(_pooled(block))
    total = ordered.shape[1]
    gap = min(max(round(total * level), 1), total - 1)
    start = np.argmin(ordered[:, gap:] - ordered[:, : total - gap], axis=1)
    return ordered[np.arange(len(block)), [start, start + gap]]


@functools.lru_cache(maxsize=2)
def _normal_scores(total: int) -> np.ndarray:
    """Blom's scores of the ranks 1, 1.5, 2, ..., since ties share their mean rank."""
    ranks = 1 + np.arange(2 * total - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (total + 1 / 4)).astype(np.float32)


def _order(rows: np.ndarray) -> np.ndarray:
    """`argsort`. For float32 each place rides in a float64's spare bits, which is much faster."""
    if rows.dtype != np.float32:
        return np.argsort(rows)
    total = rows.shape[1]
    mask = (1 << total.bit_length()) - 1
    bits = (keys := rows.astype(np.float64)).view(np.int64)
    bits &= ~mask
    bits |= np.arange(total)
    keys.sort()
    bits &= mask
    return np.minimum(bits, total - 1, out=bits)  # a value that is not finite loses its place


def _rank(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's sorted draws, and the normal score of each draw's rank."""
    pooled = _pooled(halves)
    count, total = pooled.shape
    order = _order(pooled)
    order += total * np.arange(count)[:, None]
    ordered, scores = pooled.take(order).ravel(), np.empty(count * total, np.float32)
    scores[order] = _normal_scores(total)[::2]
    tied = np.flatnonzero(ordered[1:] == ordered[:-1]) + 1
    tied = tied[tied % total > 0]
    if len(tied):
        starts = np.flatnonzero(np.diff(tied, prepend=-1) > 1)
        firsts, lengths = tied[starts] - 1, np.diff(starts, append=len(tied))
        shared = _normal_scores(total)[2 * (firsts % total) + lengths]
        scores[order.take(firsts)], scores[order.take(tied)] = shared, np.repeat(shared, lengths)
    return ordered.reshape(pooled.shape), scores.reshape(halves.shape)


def _least_size(halves: np.ndarray, ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    sizes = [_size(scores)]
    for tail in (0.05, 0.95):
        quantile = ordered[:, int(tail * (ordered.shape[1] - 1)), None, None]
        sizes.append(_size((halves <= quantile).astype(np.float32)))
    return np.fmin.reduce(sizes)


def _size(chains: np.ndarray, most_lags: float = FEW_LAGS) -> np.ndarray:
    """Effective size by Geyer's initial monotone sequence, which usually ends within few lags."""
    _, count, length = chains.shape
    means, every_lag = chains.mean(2, keepdims=True), 2 * max((length - 1) // 2, 1)
    covariance = _autocovariance(chains - means, lags := int(min(every_lag, most_lags)))
    within = covariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + means.var(1, ddof=1))
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    kept = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    total = (np.minimum.accumulate(pairs[:, :-1], axis=1) * kept).sum(1)
    leftover = np.maximum(correlation[np.arange(len(pairs)), 2 * kept.sum(1)], 0)
    time = np.maximum(2 * total - 1 + leftover, 1 / np.log10(count * length))
    sizes = np.where(np.isfinite(pairs[:, 0]), count * length / time, np.nan)
    if lags < every_lag and (unfinished := kept[:, -1]).any():
        sizes[unfinished] = _size(chains[unfinished], np.inf)
    return sizes


def _autocovariance(deviations: np.ndarray, lags: int) -> np.ndarray:
    """[parameter, lag], averaged over the chains."""
    length = deviations.shape[2]
    if lags <= FEW_LAGS:
        sums = [np.vecdot(deviations[..., : length - k], deviations[..., k:]) for k in range(lags)]
        return np.stack(sums, axis=2).mean(1) / length
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(deviations, padded)
    return fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1), padded)[:, :lags] / length


def _worst_r_hat(halves: np.ndarray, ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    middle = ordered.shape[1] // 2
    median = (ordered[:, middle - 1] + ordered[:, middle]) / 2
    _, folded = _rank(np.abs(halves - median[:, None, None]))
    return np.fmax(_r_hat(scores), _r_hat(folded))


def _r_hat(chains: np.ndarray) -> np.ndarray:
    length = chains.shape[2]
    between, within = chains.mean(2).var(1, ddof=1), chains.var(2, ddof=1).mean(1)
    return np.sqrt(between / within + (length - 1) / length)
