"""Solving with a positive definite matrix of a model's parameters, for many vectors at once.

Usually one factorization does it. Where crossed factors or wide groups would fill that in, the
parts that do factorize are the preconditioner of conjugate gradients.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from scipy.sparse.linalg import splu

from jaxrr.linalg.sparse.ordering import Ordering
from jaxrr.linalg.sparse.prior import constraints

Linear: TypeAlias = Callable[[np.ndarray], np.ndarray]  # of vectors [parameter, draw]

TOLERANCE = 1e-3  # of each error, relative to the solution, in the norm that the matrix gives
MOST_ITERATIONS = 2000


class Symmetric(NamedTuple):
    """A matrix that is sparse in the stages and dense in the border, plus root'·root.

    Attributes:
        inside: [local, local], the entries within the stages.
        edge: [border, parameter], the border's rows.
        root: [row, parameter], for a part that would be too dense if it were multiplied out.
    """

    inside: sparse.csr_array
    edge: np.ndarray
    root: sparse.csr_array

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, local: int, root: sparse.csr_array | None = None
    ) -> "Symmetric":
        """matrix + root'·root, where the first `local` parameters are in stages."""
        root = sparse.csr_array((0, matrix.shape[1])) if root is None else root
        return cls(matrix[:local, :local], matrix[local:].toarray(), root)

    def plus(self, other: "Symmetric", times: float) -> "Symmetric":
        """This matrix plus a positive multiple of another."""
        root = sparse.vstack([self.root, np.sqrt(times) * other.root], format="csr")
        return Symmetric(self.inside + times * other.inside, self.edge + times * other.edge, root)

    def diagonal(self) -> np.ndarray:
        """The diagonal of the whole matrix."""
        own = np.concatenate([self.inside.diagonal(), self.edge.diagonal(self.inside.shape[0])])
        return own + (self.root**2).sum(axis=0)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """The product with vectors [parameter, draw]."""
        local = self.inside.shape[0]
        top = self.inside @ vectors[:local] + self.edge[:, :local].T @ vectors[local:]
        product = np.concatenate([top, self.edge @ vectors])
        if self.root.nnz:
            product += self.root.T @ (self.root @ vectors)
        return product


def solver(matrix: Symmetric, ordering: Ordering) -> Linear:
    """The product with a matrix's inverse, among the vectors that meet a field's constraints.

    Args:
        matrix: a positive definite one.
        ordering: the model, and the places of its parameters.
    """
    sums, local = constraints(ordering), ordering.local
    factorized = [_factorize(matrix, turn, sums[:, turn]) for turn in ordering.turns]

    def by_turns(right: np.ndarray) -> np.ndarray:
        """The sum of each turn's solution with the border, given zeros for the other turns."""
        turns = zip(factorized, ordering.turns, strict=True)
        stages, borders = zip(
            *(one(right[turn], right[local:]) for one, turn in turns), strict=True
        )
        return np.concatenate([*stages, sum(borders)])

    if len(factorized) == 1 and not matrix.root.nnz:
        return by_turns
    return lambda right: conjugate_gradients(matrix.times, by_turns, right)


def _factorize(
    matrix: Symmetric, turn: slice, sums: sparse.csr_array
) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """A solver for one turn's stages and the border, which the Lagrange multipliers join."""
    sums, border = sums[np.diff(sums.indptr) > 0].toarray(), len(matrix.edge)
    inside, rows = matrix.inside[turn, turn].tocsc(), np.vstack([matrix.edge[:, turn], sums])
    # A positive definite matrix needs no pivoting, which would undo the plan's order.
    eliminate = splu(inside, "NATURAL", diag_pivot_thresh=0).solve if inside.nnz else np.asarray
    edge = eliminate(rows.T)
    corner = np.pad(matrix.edge[:, matrix.inside.shape[0] :], (0, len(sums))) - rows @ edge
    factor = scipy.linalg.lu_factor(corner)

    def solve(in_stages: np.ndarray, in_border: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        right = np.pad(in_border, [(0, len(sums)), (0, 0)]) - edge.T @ in_stages
        solved = scipy.linalg.lu_solve(factor, right)
        # In this order the sum keeps NumPy's layout of memory, and not SuperLU's.
        stages = edge @ -solved
        stages += eliminate(in_stages)
        return stages, solved[:border]

    return solve


def conjugate_gradients(times: Linear, precondition: Linear, right: np.ndarray) -> np.ndarray:
    """Solve for each column of `right`, all in step.

    Args:
        times: the product with a positive definite matrix.
        precondition: the product with an approximation to its inverse.
        right: [parameter, draw].
    """

    def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("pd,pd->d", first, second)

    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size, energy = dots(residual, direction), np.zeros(right.shape[1])
    for _ in range(MOST_ITERATIONS):
        if not (going := np.abs(size) > TOLERANCE**2 * energy).any():
            return solution
        product = times(direction)
        step = np.divide(size, dots(direction, product), np.zeros_like(size), where=going)
        energy += np.abs(step * size)
        solution += step * direction
        residual -= step * product
        improved, before = precondition(residual), size
        size = dots(residual, improved)
        direction *= np.divide(size, before, np.zeros_like(size), where=going)
        direction += improved
    raise np.linalg.LinAlgError(f"Conjugate gradients did not settle in {MOST_ITERATIONS} steps.")
