"""Columns that the others determine."""

from collections.abc import Iterator, Mapping

import numpy as np

from jaxrr.errors import InputError, listed
from jaxrr.formulas.columns import Product

# The share of a column's sum of squares that must be its own. Rounding to float32 leaves 1e-14.
_LEAST_OWN_SHARE = 1e-10
_VALUES_AT_ONCE = 2**20


def refuse_collinear(
    matrix: np.ndarray, intercept: bool, products: list[Product], empty: Mapping[str, list[str]]
) -> None:
    """Refuse a column that is constant, or that the earlier ones determine.

    An interaction with empty cells passes: its prior gives those cells their honest width.

    Args:
        matrix: The ordinary columns, as [pattern, column].
        intercept: Whether the model has an intercept.
        products: What each column is.
        empty: The combinations of levels that no row has, by term.
    """
    for at, others in dependent_columns(matrix, intercept):
        name, term, _ = products[at]
        if empty[term]:
            continue
        if others in ([], [-1]):
            raise InputError(f"{name} is the same in every row. Leave {term} out of the formula.")
        names = [products[other].name for other in others if other >= 0]
        raise InputError(
            f"Collinear columns: {name!r} is determined by {listed(names, 8)}, so their effects "
            f"cannot be told apart. Leave out {term} or one of the others."
        )


def dependent_columns(values: np.ndarray, intercept: bool) -> Iterator[tuple[int, list[int]]]:
    """Yield each column that is a combination of earlier ones, with those; the intercept is -1.

    This is a Cholesky factorisation of X'X that passes over each column whose pivot vanishes.

    Args:
        values: The matrix X, as [pattern, column].
        intercept: Whether a column of ones comes before the others.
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
