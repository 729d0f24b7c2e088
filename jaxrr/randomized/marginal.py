"""Distributions on [0, 1], known by their log density: moments, quantiles and HPD intervals."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from jaxrr.randomized.quadrature import LogDensity, find_window, heights

FEWEST_NODES, MOST_NODES = 64, 4096
RESOLVED = 1e-6  # the largest Fourier coefficient allowed among the highest frequencies
LARGEST_LOGIT = 700


def shares_of(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """π and 1 − π, each to full relative precision."""
    odds = np.exp(np.clip(logits, -LARGEST_LOGIT, LARGEST_LOGIT))
    rest = 1 / (1 + odds)
    return odds * rest, rest


class Marginal:
    """One distribution for each group. Methods take and return arrays shaped [group, point]."""

    def __init__(self, log_density: LogDensity, groups: int, finest: float) -> None:
        """`log_density` is that of logit(π), up to a constant."""
        self.window = find_window(log_density, (groups,), finest)
        self.nodes = FEWEST_NODES
        while True:
            logits, masses, _ = heights(log_density, self.window, self.nodes)
            spectrum = np.fft.rfft(masses)
            if np.abs(spectrum[:, -3:]).max() < RESOLVED or self.nodes >= MOST_NODES:
                break
            self.nodes *= 2
        shares, _ = shares_of(logits)
        self.mean = np.vecdot(masses, shares)
        self.sd = np.sqrt(np.vecdot(masses, (shares - self.mean[:, None]) ** 2))

        frequency = 2j * np.pi * np.arange(1, self.nodes // 2) / self.nodes
        waves = np.fft.irfft(spectrum * np.pad(1 / frequency, 1))
        cumulative = np.arange(self.nodes) / self.nodes + waves - waves[:, :1]
        slopes = np.fft.irfft(spectrum * np.pad(frequency, 1))
        self._tables = cumulative.ravel(), masses.ravel(), slopes.ravel()
        self._rows = np.arange(groups)[:, None]
        # Raising each group by 2 lets one search serve them all.
        self._ladder = np.maximum.accumulate((cumulative + 2 * self._rows).ravel())

    def cdf(self, shares: ArrayLike) -> np.ndarray:
        with np.errstate(divide="ignore"):
            inside = np.clip(shares, 0, 1)
            place = self.window.fraction(np.log(inside) - np.log1p(-inside)) * self.nodes
        place = np.clip(place, 0, self.nodes - 1)
        cell = np.minimum(place.astype(int), self.nodes - 2)
        return np.clip(self._piece(cell)(place - cell)[0], 0, 1)

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        levels = np.asarray(levels, float)
        return np.where(levels % 1 == 0, levels, self._invert(levels)[0])

    def hpd(self, level: float) -> np.ndarray:
        """The shortest interval, as [group, 2]. Of a flat density it is the central one."""
        spare = 1 - level

        def imbalance(tail: np.ndarray) -> np.ndarray:
            return -np.diff(self._invert(tail + [0, level])[1])

        inner = _crossing(imbalance, np.full(self._rows.shape, spare))
        tails = np.hstack(np.broadcast_arrays(0, spare, inner, spare / 2))
        low, high = self.quantile(tails), self.quantile(1 - (spare - tails))
        widths = high - low
        flat = np.ptp(widths, axis=1) < 1e-5 * widths[:, 0]
        best = np.where(flat, 3, widths[:, :3].argmin(1))[:, None]
        return np.hstack([np.take_along_axis(end, best, 1) for end in (low, high)])

    def _invert(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantiles, and the log density at each."""
        cell = np.searchsorted(self._ladder, levels + 2 * self._rows) - 1 - self.nodes * self._rows
        cell = np.clip(cell, 0, self.nodes - 2)
        piece, offset = self._piece(cell), np.full(cell.shape, 0.5)
        for _ in range(4):
            value, slope = piece(offset)
            offset = np.clip(offset - (value - levels) / slope, 0, 1)
        logits, stretch = self.window.logits((cell + offset) / self.nodes)
        share, rest = shares_of(logits)
        return share, np.log(slope * self.nodes / stretch) - np.log(share * rest)

    def _piece(self, cell: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """The CDF and its slope across a cell: the quintic that has two derivatives right."""
        index = cell + self.nodes * self._rows
        (start, slope, bend), (end, end_slope, end_bend) = (
            [table[place] for table in self._tables] for place in (index, index + 1)
        )
        rise, turn = end - start - slope - bend / 2, end_slope - slope - bend
        twist = (end_bend - bend) / 2
        fifth, third = 6 * rise - 3 * turn + twist, 10 * rise - 4 * turn + twist
        coefficients = rise - third - fifth, third, bend / 2, slope, start

        def evaluate(offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, derivative = fifth, np.zeros(())
            for coefficient in coefficients:
                value, derivative = value * offset + coefficient, derivative * offset + value
            return value, np.maximum(derivative, 1e-200)

        return evaluate


def _crossing(function: Callable[[np.ndarray], np.ndarray], high: np.ndarray) -> np.ndarray:
    """Where `function` turns positive between 0 and `high`: bisection, then false position."""
    low, below, above = 0 * high, np.full(high.shape, np.nan), np.full(high.shape, np.nan)
    middle = high / 2
    for step in range(12):
        value = function(middle)
        past = value > 0
        low, below = np.where(past, low, middle), np.where(past, below, value)
        high, above = np.where(past, middle, high), np.where(past, value, above)
        fraction = np.nan_to_num(below / (below - above), nan=0.5) if step > 8 else 0.5
        middle = low + (high - low) * fraction
    return middle
