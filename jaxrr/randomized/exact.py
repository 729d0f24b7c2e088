"""The exact posterior of a design with one or two unknowns, by quadrature in float64."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrr.randomized.marginal import LARGEST_LOGIT, Marginal, shares_of
from jaxrr.randomized.model import Model
from jaxrr.randomized.quadrature import LogDensity, Window, find_window, heights

GROUPS_AT_ONCE = {1: 5000, 2: 16}  # by the number of unknowns
FIRST_NODES = {1: 48, 2: 64}
FEW_GROUPS = 100  # for so few, twice the nodes take no longer
INNER_NODES = 96
DIFFERENCE_NODES = 4096


@dataclass(frozen=True)
class ExactPosterior:
    """The posterior of each group, computed by quadrature when it is asked for.

    Its statistics are shaped [group, parameter, ...].
    """

    counts: np.ndarray  # [group, arm, answer]
    model: Model

    def summary(self, level: float) -> dict[str, np.ndarray]:
        """Return the means, SDs and ends of the HPD intervals that hold `level`, by name."""
        poles = bool(self.model.prior.min() < 1)
        table = self._each(lambda one: np.column_stack([one.mean, one.sd, one.hpd(level, poles)]))
        names = "mean", "sd", "hpd_low", "hpd_high"
        return dict(zip(names, np.moveaxis(table, -1, 0), strict=True))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles at these probabilities, shaped [group, parameter, level]."""
        return self._each(lambda one: one.quantile(levels))

    def histogram(self, group: int, parameter: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges and densities of bins that are fine enough to draw as a curve."""
        marginal = self.marginal(group, parameter)
        low, high = marginal.quantile([1e-4, 1 - 1e-4])[0]
        edges = np.linspace(low, high, 401)
        return edges, np.diff(marginal.cdf(edges)[0]) / np.maximum(np.diff(edges), 1e-300)

    def difference(self, first: int, second: int, parameter: int, level: float) -> list[float]:
        """Summarise a parameter in the first group minus the same in the second.

        The result lists the mean, the SD, the ends of the HPD interval and P(difference > 0).
        """
        from scipy.optimize import brentq, minimize_scalar

        one, other = (self.marginal(group, parameter) for group in (first, second))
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

    def marginal(self, group: int, parameter: int) -> Marginal:
        """Return one parameter's marginal posterior in one group, on at least 256 nodes."""
        *_, (_, finest) = self._refinements(np.array([group]), parameter, nodes=256)
        return finest

    def _each(self, statistic: Callable[[Marginal], np.ndarray]) -> np.ndarray:
        def of_block(groups: np.ndarray, parameter: int) -> np.ndarray:
            refinements = self._refinements(groups, parameter, nodes)
            table = statistic(next(refinements)[1])
            for rows, marginal in refinements:
                table[rows] = statistic(marginal)
            return table

        unknowns, groups = self.model.unknowns, np.arange(len(self.counts))
        nodes = FIRST_NODES[unknowns] * (2 if len(groups) <= FEW_GROUPS else 1)
        blocks = np.split(groups, groups[:: GROUPS_AT_ONCE[unknowns]][1:])
        columns = [
            np.concatenate([of_block(block, parameter) for block in blocks])
            for parameter in range(len(self.model.names))
        ]
        return np.stack(columns, axis=1)

    def _refinements(
        self, groups: np.ndarray, parameter: int, nodes: int
    ) -> Iterator[tuple[np.ndarray, Marginal]]:
        """Marginals of all the groups, and then, on twice the nodes, of those that need more."""
        counts = self.counts[groups].reshape(len(groups), -1).T
        corners, prior, inner_prior = _facing(self.model, parameter)
        finest = 1 / np.sqrt(counts.sum(0).max() + self.model.prior.sum() + 1)

        def density(rows: np.ndarray) -> LogDensity:
            if inner_prior is None:
                return _log_density(counts[:, rows, None], corners, prior)
            return _integrated(counts[:, rows], corners, prior, inner_prior, finest)

        rows = np.arange(len(groups))
        window = find_window(density(rows), rows.shape, finest)
        while len(rows):
            marginal = Marginal(density(rows), Window(*(part[rows] for part in window)), nodes)
            yield rows, marginal
            rows, nodes = rows[~marginal.resolved], 2 * nodes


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
            chance = at_zero * rest + at_one * share + 1e-305
            total += np.log(chance, out=chance) * count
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
    log_rest = np.log(rest)
    beyond = logits > LARGEST_LOGIT
    log_rest[beyond] = -logits[beyond]
    return log_rest * (prior[0] + prior[1]) + prior[1] * logits
