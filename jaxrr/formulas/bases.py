"""Polynomial and spline bases, with the columns of R's poly, bs and ns."""

from typing import Any

import numpy as np

from jaxrr.errors import InputError
from jaxrr.formulas.scope import Scope, as_list, finite, whole_number

_MOST_DEGREE = 10
_MOST_DF = 100


def poly(scope: Scope, x: Any, degree: Any = 1, raw: Any = False) -> np.ndarray:
    """Return the columns of R's `poly`, as [pattern, degree].

    Args:
        scope: The patterns, and what is remembered from the fit.
        x: The variable's value in each pattern.
        degree: The highest power.
        raw: Whether to give plain powers, and not polynomials that are orthogonal over the rows.
    """
    from formulaic.transforms import poly as orthogonal

    x, degree = finite(x), whole_number(degree, "degree", 1, _MOST_DEGREE)
    if raw:
        return x[:, None] ** np.arange(1, degree + 1)

    def learn() -> dict[str, list[float]]:
        if len(np.unique(x)) <= degree:
            raise InputError(f"degree {degree} needs {degree + 1} distinct values or more.")
        state: dict[str, dict[int, float]] = {}
        orthogonal(scope.on_all_rows(x), degree, _state=state)
        return {name: [float(part[k]) for k in sorted(part)] for name, part in state.items()}

    state = {name: dict(enumerate(part)) for name, part in scope.remember(learn).items()}
    return np.asarray(orthogonal(x, degree, _state=state))


def bs(
    scope: Scope,
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    *,
    boundary_knots: Any = None,
) -> np.ndarray:
    """Return B-splines, whose end pieces carry on beyond the boundary knots.

    Args:
        scope: The patterns, and what is remembered from the fit.
        x: The variable's value in each pattern.
        df: The number of columns, for inner knots at quantiles of the rows.
        knots: The inner knots, in place of `df`.
        degree: The degree of the pieces.
        boundary_knots: The two outer knots, which are by default the range of x.
    """
    x, degree = finite(x), whole_number(degree, "degree", 1, _MOST_DEGREE)
    placed = scope.remember(lambda: _knots(scope, x, df, degree, knots, boundary_knots))
    return _splines(placed, degree)(x)[:, 1:]


def ns(
    scope: Scope, x: Any, df: Any = None, knots: Any = None, *, boundary_knots: Any = None
) -> np.ndarray:
    """Return natural cubic splines, which are straight beyond the boundary knots.

    Args:
        scope: The patterns, and what is remembered from the fit.
        x: The variable's value in each pattern.
        df: The number of columns, for inner knots at quantiles of the rows.
        knots: The inner knots, in place of `df`.
        boundary_knots: The two outer knots, which are by default the range of x.
    """
    x = finite(x)
    placed = scope.remember(lambda: _knots(scope, x, df, 1, knots, boundary_knots))
    splines = _splines(placed, 3)
    basis = straight_beyond(splines, x, placed[0], placed[-1])
    curvature = splines([placed[0], placed[-1]], 2)
    straight_at_ends = np.linalg.qr(curvature[:, 1:].T, mode="complete").Q[:, 2:]
    return basis[:, 1:] @ straight_at_ends


def straight_beyond(splines: Any, x: np.ndarray, low: float, high: float) -> np.ndarray:
    """Evaluate splines as [value, spline], and follow their tangents beyond the boundary knots.

    Args:
        splines: One of SciPy's splines, with a vector of values at each point.
        x: Where to evaluate them.
        low: The lower boundary knot.
        high: The upper boundary knot.
    """
    inside = np.clip(x, low, high)
    return splines(inside) + (x - inside)[:, None] * splines(inside, 1)


def _splines(knots: list[float], degree: int) -> Any:
    from scipy.interpolate import BSpline

    return BSpline(np.pad(knots, degree, mode="edge"), np.eye(len(knots) + degree - 1), degree)


def _knots(
    scope: Scope, x: np.ndarray, df: Any, least_df: int, knots: Any, boundary: Any
) -> list[float]:
    """The boundary knots with the inner ones between them, by default at quantiles of the rows."""
    ends = [x.min(), x.max()] if boundary is None else sorted(finite(np.array(as_list(boundary))))
    if len(ends) != 2:
        raise InputError("Boundary.knots must be two numbers, as in c(18, 90).")
    if df is not None and knots is not None:
        raise InputError("give df or knots, not both.")
    inner = [] if knots is None else sorted(finite(np.array(as_list(knots))))
    if df is not None:
        count = whole_number(df, "df", least_df, _MOST_DF) - least_df
        rows = scope.on_all_rows(x)
        rows = rows[(rows >= ends[0]) & (rows <= ends[1])]
        inner = list(np.quantile(rows, np.linspace(0, 1, count + 2)[1:-1]))
    placed = [float(knot) for knot in (ends[0], *inner, ends[1])]
    if not placed[0] < placed[1] or not placed[-2] < placed[-1]:
        raise InputError(
            f"its knots ({', '.join(f'{knot:g}' for knot in inner)}) must lie strictly between "
            f"{ends[0]:g} and {ends[1]:g}. Lower df, or give other knots."
        )
    return placed
