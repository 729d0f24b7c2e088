"""The exact posterior of a design with one or two unknowns, by quadrature in float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrr.randomized.marginal import LARGEST_LOGIT, Marginal, shares_of
from jaxrr.randomized.model import Model
from jaxrr.randomized.quadrature import LogDensity, find_window, heights

GROUPS_AT_ONCE = {1: 2048, 2: 16}  # by the number of unknowns
INNER_NODES = 96
DIFFERENCE_NODES = 4096


@dataclass(frozen=True)
class ExactPosterior:
    """Statistics are shaped [group, parameter, ...]."""

    counts: np.ndarray  # [group, arm, answer]
    model: Model

    def summary(self, level: float) -> dict[str, np.ndarray]:
        table = self._each(lambda one: np.column_stack([one.mean, one.sd, one.hpd(level)]))
        names = "mean", "sd", "hpd_low", "hpd_high"
        return dict(zip(names, np.moveaxis(table, -1, 0), strict=True))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self._each(lambda one: one.quantile(levels))

    def histogram(self, group: int, parameter: int) -> tuple[np.ndarray, np.ndarray]:
        """Edges and densities of bins that are fine enough to draw as a curve."""
        marginal = self.marginal([group], parameter)
        edges = np.linspace(*marginal.quantile([1e-4, 1 - 1e-4])[0], 401)
        return edges, np.diff(marginal.cdf(edges)[0]) / np.maximum(np.diff(edges), 1e-300)

    def difference(self, first: int, second: int, parameter: int, level: float) -> list[float]:
        """Mean, SD, HPD ends and the chance of being positive, of first − second."""
        from scipy.optimize import brentq, minimize_scalar

        one, other = (self.marginal([group], parameter) for group in (first, second))
        mean, sd = (one.mean - other.mean)[0], np.hypot(one.sd, other.sd)[0]
        # Averaging the wider CDF over the narrower distribution keeps the integrand gentle.
        angles = np.pi * (np.arange(DIFFERENCE_NODES) + 0.5) / DIFFERENCE_NODES
        weights = np.sin(angles) / np.sin(angles).sum()
        narrow, wide, sign = (other, one, 1) if other.sd[0] <= one.sd[0] else (one, other, -1)
        points = narrow.quantile(np.sin(angles / 2) ** 2)

        def cdf(value: float) -> float:
            return (1 - sign) / 2 + sign * (wide.cdf(points + sign * value)[0] @ weights)

        def interval(tail: float) -> list[float]:
            ends = np.clip([tail, tail + level], 1e-9, 1 - 1e-9)
            return [brentq(lambda x, end=end: cdf(x) - end, -1, 1, xtol=1e-9 * sd) for end in ends]

        shortest = minimize_scalar(
            lambda tail: np.ptp(interval(tail)), bounds=(0, 1 - level), options={"xatol": 1e-7}
        )
        return [mean, sd, *interval(shortest.x), min(max(1 - cdf(0), 0), 1)]

    def marginal(self, groups: Sequence[int] | slice, parameter: int) -> Marginal:
        counts = self.counts[groups]
        counts = counts.reshape(len(counts), -1).T
        corners, prior, inner_prior = _facing(self.model, parameter)
        finest = 0.25 / np.sqrt(counts.sum(0).max() + self.model.prior.sum() + 1)
        if inner_prior is None:
            density = _log_density(counts[..., None], corners, prior)
        else:
            density = _integrated(counts, corners, prior, inner_prior, finest)
        return Marginal(density, counts.shape[1], finest)

    def _each(self, statistic: Callable[[Marginal], np.ndarray]) -> np.ndarray:
        width = GROUPS_AT_ONCE[self.model.unknowns]
        blocks = [slice(start, start + width) for start in range(0, len(self.counts), width)]
        columns = [
            np.concatenate([statistic(self.marginal(block, parameter)) for block in blocks])
            for parameter in range(len(self.model.names))
        ]
        return np.stack(columns, axis=1)


def _facing(model: Model, parameter: int) -> tuple[np.ndarray, Any, Any]:
    """The model as seen from one parameter, u, with v the other unknown if there is one.

    Returns P(answer) as [cell, u, v] where each is 0 or 1, and the Beta priors of u and v with
    the shape for 0 first. Of three categories u is one share, and v splits the rest.
    """
    matrix, prior = model.matrix.reshape(-1, model.matrix.shape[2]), model.prior
    if model.square:
        corners, flat = matrix.reshape(-1, 2, 2), (1, 1)
        return (corners.mT, flat, prior) if parameter else (corners, prior, flat)
    if model.unknowns == 1:
        order = [1, 0] if len(model.names) == 2 and parameter == 0 else [0, 1]
        return matrix[:, order], prior[order], None
    others = [index for index in range(3) if index != parameter]
    corners = matrix[:, [others, [parameter, parameter]]]
    return corners, (prior[others].sum(), prior[parameter]), prior[others]


def _log_density(counts: np.ndarray, ends: np.ndarray, prior: Any) -> LogDensity:
    """Of logit(u), where each cell's chance runs in a line between its `ends` at u = 0 and 1."""

    def log_density(logits: np.ndarray) -> np.ndarray:
        share, rest = shares_of(logits)
        total = _log_prior(logits, rest, prior)
        for count, (at_zero, at_one) in zip(counts, ends, strict=True):
            total += count * np.log(at_zero * rest + at_one * share + 1e-305)
        return total

    return log_density


def _integrated(
    counts: np.ndarray, corners: np.ndarray, prior: Any, inner_prior: Any, finest: float
) -> LogDensity:
    """Of logit(u), with v integrated out."""

    def log_density(logits: np.ndarray) -> np.ndarray:
        share, rest = shares_of(logits)
        ends = np.multiply.outer(corners[:, 0], rest) + np.multiply.outer(corners[:, 1], share)
        inner = _log_density(counts[..., None, None], ends[..., None], inner_prior)
        _, _, log_integral = heights(inner, find_window(inner, logits.shape, finest), INNER_NODES)
        return log_integral + _log_prior(logits, rest, prior)

    return log_density


def _log_prior(logits: np.ndarray, rest: np.ndarray, prior: Any) -> np.ndarray:
    log_rest = np.log(rest) - np.maximum(logits - LARGEST_LOGIT, 0)
    return prior[1] * logits + (prior[0] + prior[1]) * log_rest
