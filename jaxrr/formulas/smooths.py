"""Penalised cubic regression splines in mixed-model form."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from jaxrr.errors import InputError
from jaxrr.formulas.bases import straight_beyond
from jaxrr.formulas.checks import rounded_range
from jaxrr.formulas.specials import LEAST_KNOTS

_USUAL_KNOTS = 10


class Smooth(NamedTuple):
    """The penalised columns of `s(x)`, which are natural cubic splines on shared knots.

    The integrated squared second derivative of their sum with effects b is proportional to b'b,
    so the penalty is a prior of independent normal effects. Over the rows of the fit they are
    orthogonal to the constant, to x and to each other, and their mean squares add up to 1.

    Attributes:
        knots: The k knots, in increasing order.
        heights: The value of each column at each knot, as [k, k - 2], smoothest column first.
    """

    knots: np.ndarray
    heights: np.ndarray

    @classmethod
    def learn(cls, x: np.ndarray, shares: np.ndarray, k: int | None) -> Self:
        """Place the knots and construct the columns.

        Args:
            x: The variable's value in each pattern.
            shares: The share of the rows that each pattern has.
            k: The number of knots, or None for 10 or as many as x has values.
        """
        x, place = np.unique(x[shares > 0], return_inverse=True)
        shares = np.bincount(place, shares[shares > 0])
        knots = _knots(x, k)
        heights = _unit_penalty(knots)
        columns = cls(knots, heights).columns(x)
        # A straight line is a natural spline with no penalty, so it can be taken off the heights.
        mean, level = shares @ x, shares @ columns
        slope = (shares * (x - mean)) @ columns / (shares @ (x - mean) ** 2)
        heights -= level + np.outer(knots - mean, slope)
        columns -= level + np.outer(x - mean, slope)
        # A rotation keeps the penalty, and this one leaves the effects least correlated.
        squares, rotation = np.linalg.eigh(columns.T @ (shares[:, None] * columns))
        heights = heights @ rotation[:, ::-1] / np.sqrt(squares.sum())
        return cls(knots, heights * np.copysign(1, heights[-1]))

    def columns(self, x: np.ndarray) -> np.ndarray:
        """Return the columns as [value, k - 2]. They are straight beyond the outer knots.

        Args:
            x: Values of the variable.
        """
        from scipy.interpolate import CubicSpline

        splines = CubicSpline(self.knots, self.heights, bc_type="natural")
        with np.errstate(all="ignore"):
            return straight_beyond(splines, x, self.knots[0], self.knots[-1])

    def to_json(self) -> dict[str, Any]:
        """Return the knots and the heights as plain values."""
        return {"knots": self.knots.tolist(), "heights": self.heights.tolist()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild a smooth.

        Args:
            saved: What `to_json` returned.
        """
        knots, heights = (np.array(saved[key], float) for key in ("knots", "heights"))
        if heights.shape != (len(knots), len(knots) - 2) or not np.all(np.diff(knots) > 0):
            raise ValueError("a smooth's knots do not fit its columns")
        return cls(knots, heights)


def _knots(x: np.ndarray, k: int | None) -> np.ndarray:
    """Quantiles of the sorted distinct values, rounded so that they are no respondent's own."""
    # Values that differ by a rounding error, as 0.1 + 0.2 and 0.3 do, count once.
    x = x[np.diff(x, prepend=-np.inf) > 1e-12 * np.maximum(abs(x), np.quantile(abs(x), 0.75))]
    if len(x) < LEAST_KNOTS:
        raise InputError(
            f"a smooth needs {LEAST_KNOTS} distinct values or more, and there are {len(x)}. Enter "
            "the variable without s()."
        )
    if k is not None and k > len(x):
        raise InputError(f"k = {k} is more than its {len(x)} distinct values. Lower k, or omit it.")
    exact = np.quantile(x, np.linspace(0, 1, k or min(_USUAL_KNOTS, len(x))))
    # Each step follows the nearest knot: one step for all would merge a skewed variable's knots.
    gaps = np.diff(exact)
    steps = 10 ** (np.floor(np.log10(np.minimum(gaps[:-1], gaps[1:]))) - 1)
    inner = [float(f"{knot:.15g}") for knot in np.round(exact[1:-1] / steps) * steps]
    return np.unique([*inner, *rounded_range(x)])


def _unit_penalty(knots: np.ndarray) -> np.ndarray:
    """The heights of k - 2 natural splines whose second derivatives are orthonormal.

    If a natural spline has second derivatives c at the inner knots, its penalty is c'Rc and its
    chords' slopes change by Rc there, for a tridiagonal R. With R = LL', changes of L give I.
    """
    gaps = np.diff(knots) / np.ptp(knots)
    beside = np.diag(gaps[1:-1] / 6, 1)
    changes = np.linalg.cholesky(np.diag((gaps[:-1] + gaps[1:]) / 3) + beside + beside.T)
    start = np.zeros(len(changes))
    slopes = np.vstack([start, changes]).cumsum(axis=0)
    return np.vstack([start, gaps[:, None] * slopes]).cumsum(axis=0)
