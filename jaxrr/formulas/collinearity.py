"""Columns that the others determine."""

from collections.abc import Iterator

import numpy as np

# The share of a column's sum of squares that must be its own. Rounding to float32 leaves 1e-14.
_LEAST_OWN_SHARE = 1e-10
_VALUES_AT_ONCE = 2**20


def dependent_columns(values: np.ndarray, intercept: bool) -> Iterator[tuple[int, list[int]]]:
    """Each column that is a combination of earlier ones, with those; the intercept is -1.

    A Cholesky factorisation of X'X that passes over each column whose pivot vanishes.
    """
    products = _cross_products(values, intercept)
    lengths = np.sqrt(np.diag(products))
    lengths[lengths == 0] = 1
    products /= np.outer(lengths, lengths)
    factor, inverse = np.zeros_like(products), np.zeros_like(products)
    for at in range(len(products)):
        rest = products[at:, at] - factor[at:, :at] @ factor[at, :at]
        coefficients = factor[at, :at] @ inverse[:at, :at]
        if rest[0] > _LEAST_OWN_SHARE:
            factor[at:, at] = rest / np.sqrt(rest[0])
            inverse[at, : at + 1] = np.append(-coefficients, 1) / factor[at, at]
        else:
            yield at - intercept, (np.flatnonzero(abs(coefficients) > 1e-5) - intercept).tolist()


def _cross_products(values: np.ndarray, intercept: bool) -> np.ndarray:
    width = values.shape[1] + intercept
    products, step = np.zeros((width, width)), max(_VALUES_AT_ONCE // max(width, 1), width)
    for start in range(0, len(values), step):
        part = values[start : start + step]
        block = np.ones((len(part), width), order="F")
        block[:, int(intercept) :] = part
        products += block.T @ block
    return products
