"""Columns are centred and scaled, so that one prior suits them all, and stored as float32."""

import numpy as np

from jaxrr.errors import InputError

_MOST_VALUES = 10**9


def empty_matrix(n_patterns: int, n_columns: int) -> np.ndarray:
    """Allocate the float32 matrix of encoded values, and refuse one that is too large.

    Args:
        n_patterns: The number of rows.
        n_columns: The number of columns.
    """
    if n_patterns * n_columns > _MOST_VALUES:
        raise InputError(
            f"{n_patterns:,} distinct rows of {n_columns:,} covariate columns pass the limit of "
            f"{_MOST_VALUES:,} values. Round the continuous covariates, or enter a factor with "
            "many levels as (1 | group)."
        )
    return np.empty((n_patterns, n_columns), np.float32, order="F")


def centre_and_scale(
    column: np.ndarray, shares: np.ndarray, intercept: bool
) -> tuple[float, float]:
    """Return an ordinary column's mean and SD over the rows, or 0 and 1 for zeros and ones.

    Args:
        column: The value in each pattern.
        shares: The share of the rows that each pattern has.
        intercept: Whether the model has an intercept, without which nothing is centred.
    """
    if _is_indicator(column):
        return 0, 1
    with np.errstate(all="ignore"):
        mean = shares @ column
        spread = np.sqrt(shares @ (column - mean) ** 2)
    if spread <= 1e-13 * abs(mean):
        return 0, abs(mean)
    return mean * intercept, spread


def slope_scale(column: np.ndarray, shares: np.ndarray) -> float:
    """Return a varying slope's scale: 1 for zeros and ones, and else the root mean square.

    Such a column is never centred, since that would change which intercept varies.

    Args:
        column: The value in each pattern.
        shares: The share of the rows that each pattern has.
    """
    with np.errstate(all="ignore"):
        return 1 if _is_indicator(column) else np.sqrt(shares @ column**2)


def standardised(column: np.ndarray, centre: float, scale: float, name: str) -> np.ndarray:
    """Return (column - centre) / scale as float32, and refuse values that overflow.

    Args:
        column: The value in each pattern.
        centre: What to subtract.
        scale: What to divide by.
        name: The column's name, for the message.
    """
    with np.errstate(all="ignore"):
        scaled = ((column - centre) / scale).astype(np.float32)
    if not (np.isfinite(scale) and np.isfinite(scaled).all()):
        raise InputError(f"{name} is too large to compute with. Rescale it, or drop wild values.")
    return scaled


def _is_indicator(column: np.ndarray) -> bool:
    return bool(np.all((column == 0) | (column == 1)))
