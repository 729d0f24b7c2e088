"""Distributions on [0, 1], known by their log density: moments, quantiles and HPD intervals."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from jaxrr.randomized.quadrature import LogDensity, Window, heights

MOST_NODES = 4096
RESOLVED = 1e-5  # the largest Fourier coefficient allowed among the highest frequencies
LARGEST_LOGIT = 700


def shares_of(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert logits to π and 1 − π, each to full relative precision."""
    odds = np.minimum(logits, LARGEST_LOGIT)
    rest = 1 / (1 + np.exp(odds, out=odds))
    odds *= rest
    return odds, rest


class Marginal:
    """A distribution on [0, 1] for each group, interpolated between quadrature nodes.

    Methods take and return arrays shaped [group, point]. `mean` and `sd` hold each group's moments,
    and `resolved` is False for the groups that should be redone on more nodes.
    """

    def __init__(self, log_density: LogDensity, window: Window, nodes: int) -> None:
        """Tabulate `log_density`, which is that of logit(π) up to a constant, over the window."""
        self.window, self.nodes = window, nodes
        logits, masses, _ = heights(log_density, window, nodes)
        spectrum = np.fft.rfft(masses)
        self.resolved = (np.abs(spectrum[:, -3:]).max(1) < RESOLVED) | (nodes >= MOST_NODES)
        shares, _ = shares_of(logits)
        self.mean = np.vecdot(masses, shares)
        self.sd = np.sqrt(np.vecdot(masses, (shares - self.mean[:, None]) ** 2))

        frequency = 2j * np.pi * np.arange(1, self.nodes // 2) / self.nodes
        waves = np.fft.irfft(spectrum * np.pad(1 / frequency, 1))
        cumulative = np.arange(self.nodes) / self.nodes + waves - waves[:, :1]
        slopes = np.fft.irfft(spectrum * np.pad(frequency, 1))
        self._tables = cumulative.ravel(), masses.ravel(), slopes.ravel()
        self._rows = np.arange(len(masses))[:, None]
        # Raising each group by 2 lets one search serve them all.
        self._ladder = np.maximum.accumulate((cumulative + 2 * self._rows).ravel())

    def cdf(self, shares: ArrayLike) -> np.ndarray:
        """Evaluate the distribution function at these values of π."""
        with np.errstate(divide="ignore"):
            inside = np.clip(shares, 0, 1)
            place = self.window.fraction(np.log(inside) - np.log1p(-inside)) * self.nodes
        place = np.clip(place, 0, self.nodes - 1)
        cell = np.minimum(place.astype(int), self.nodes - 2)
        return np.clip(self._piece(cell + self.nodes * self._rows)(place - cell)[0], 0, 1)

    def quantile(self, levels: ArrayLike) -> np.ndarray:
        """Return the quantiles at these probabilities."""
        levels = np.asarray(levels, float)
        return np.where(levels % 1 == 0, levels, self._invert(levels, self._rows)[0])

    def hpd(self, level: float, poles: bool = False) -> np.ndarray:
        """Return the shortest interval that holds `level`, shaped [group, 2].

        For a flat density it is the central interval. A density that may have `poles` can have two
        modes, so a scan first finds the better one.
        """
        spare = 1 - level

        def imbalance(fraction: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """Of the log densities at the ends, when this much of the spare mass is below."""
            lower, upper = self._invert(spare * fraction + [[0], [level]], rows)[1]
            return lower - upper

        rows = self._rows[:, 0]
        start, reach = np.zeros(len(rows)), 20.0
        if poles:
            scan, reach = np.linspace(-8, 8, 65), 0.25
            tails = spare * special.expit(scan)
            start = scan[np.argmin(self.quantile(tails + level) - self.quantile(tails), axis=1)]
        tail = spare * _crossing(imbalance, start, np.where(np.abs(start) < 8, reach, 8))
        levels = np.stack(np.broadcast_arrays(level, spare, tail, tail + level))
        from_zero, to_one, *inner = self._invert(levels, rows)[0]
        candidates = np.array([[0 * tail, from_zero], [to_one, 1 + 0 * tail], inner])
        widths = candidates[:, 1] - candidates[:, 0]
        shortest = candidates[widths.argmin(0), :, rows]
        flat = np.abs(widths - level).max(0) < 1e-6
        return np.where(flat[:, None], [spare / 2, 1 - spare / 2], shortest)

    def _invert(self, levels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantiles, and the log density at each."""
        cell = np.searchsorted(self._ladder, levels + 2 * rows) - 1 - self.nodes * rows
        cell = np.clip(cell, 0, self.nodes - 2)
        piece, offset = self._piece(cell + self.nodes * rows), np.full(cell.shape, 0.5)
        for _ in range(4):
            value, slope = piece(offset)
            offset = np.clip(offset - (value - levels) / slope, 0, 1)
        window = Window(*(part[rows, 0] for part in self.window))
        logits, stretch = window.logits((cell + offset) / self.nodes)
        share, rest = shares_of(logits)
        return share, np.log(slope * self.nodes / stretch) - np.log(share * rest + 1e-305)

    def _piece(self, index: np.ndarray) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """The CDF and its slope across a cell: the quintic that has two derivatives right."""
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


def _crossing(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], point: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """The fraction at which `function(fractions, rows)` turns positive, for each group.

    The secant method runs on its logit, where the imbalance of a normal density is nearly a line
    of slope 1, and gives way to bisection when it leaves the bracket, at first `point` ± `reach`.
    """
    found, rows = np.empty(len(point)), np.arange(len(point))
    low, high = point - reach, point + reach
    value, slope = function(special.expit(point), rows), np.ones(len(point))
    while len(rows):
        low, high = np.where(value > 0, low, point), np.where(value > 0, point, high)
        with np.errstate(divide="ignore", invalid="ignore"):
            trial = point - value / slope
        trial = np.where((trial > low) & (trial < high), trial, (low + high) / 2)
        found[rows] = special.expit(np.where(value == 0, point, trial))
        moving = np.abs(found[rows] - special.expit(point)) > 1e-7
        rows, low, high, trial = rows[moving], low[moving], high[moving], trial[moving]
        latest = function(found[rows], rows)
        point, value, slope = trial, latest, (latest - value[moving]) / (trial - point[moving])
    return found
