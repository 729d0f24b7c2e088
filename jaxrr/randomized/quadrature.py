"""Integrating many one-humped densities of a logit at once, wherever their mass lies.

Only logs of the density are taken, so nothing underflows however far out the counts are.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]  # [..., point] to [..., point]

NEGLIGIBLE = 26  # fall in the log density
MODE_WITHIN = 40
FARTHEST = 1e5
GOLDEN = (math.sqrt(5) - 1) / 2


class Window(NamedTuple):
    """The range of integration: logits `mode + scale·sinh(s)`, for s in `start + [0, span]`.

    Even steps in s are fine at the mode and long in the tails, and the density vanishes at both
    ends, so the trapezoid rule and Fourier series both converge exponentially.
    """

    mode: np.ndarray
    scale: np.ndarray
    start: np.ndarray
    span: np.ndarray

    def logits(self, fraction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits at these fractions of the window, and their derivatives."""
        grown = np.exp(self.start + self.span * fraction)
        shrunk, half = 1 / grown, self.scale / 2
        return (grown - shrunk) * half + self.mode, (grown + shrunk) * (half * self.span)

    def fraction(self, logits: np.ndarray) -> np.ndarray:
        """Return the fractions of the window at which these logits lie."""
        return (np.arcsinh((logits - self.mode) / self.scale) - self.start) / self.span


def find_window(log_density: LogDensity, shape: tuple[int, ...], finest: float) -> Window:
    """Find the window that holds each density's mass. No peak may be narrower than `finest`."""
    mode, top = _mode(log_density, shape, finest)
    near, far = np.full((*shape, 2), math.log(finest)), np.full((*shape, 2), math.log(FARTHEST))
    for _ in range(6):
        middle = (near + far) / 2
        inside = log_density(mode + np.exp(middle) * [-1, 1]) > top - NEGLIGIBLE
        near, far = np.where(inside, middle, near), np.where(inside, far, middle)
    left, right = np.exp(far[..., :1]), np.exp(far[..., 1:])
    scale = np.minimum(np.minimum(left, right) / 2, 1)
    start = -np.arcsinh(left / scale)
    return Window(mode, scale, start, np.arcsinh(right / scale) - start)


def heights(
    log_density: LogDensity, window: Window, nodes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes' logits, each node's share of the mass, and the log of the integral."""
    logits, stretch = window.logits(np.arange(nodes) / nodes)
    logs = log_density(logits)
    top = logs.max(-1, keepdims=True)
    logs -= top
    masses = np.exp(logs, out=logs)
    masses *= stretch
    total = masses.sum(-1, keepdims=True)
    masses /= total
    return logits, masses, (top + np.log(total / nodes))[..., 0]


def _mode(
    log_density: LogDensity, shape: tuple[int, ...], tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Golden-section search. `best` is inside a bracket whose longer side is `reach`, signed."""
    reach = np.full((*shape, 1), 2 * MODE_WITHIN * GOLDEN)
    best = MODE_WITHIN - reach
    top = log_density(best)
    for _ in range(math.ceil(math.log(tolerance / (2 * MODE_WITHIN), GOLDEN))):
        trial = best + (1 - GOLDEN) * reach
        height = log_density(trial)
        better = height > top
        best, top = np.where(better, trial, best), np.maximum(height, top)
        reach = reach * np.where(better, GOLDEN, -GOLDEN)
    return best, top
