"""The design as sparse matrices, for products that join different cells.

The design is (cells × table entries)·(table entries × effects), where a table is what one factor
adds to the logit by wave, step and level. The first has a few entries a row, whatever the terms.
The covariates' table may have a level for every row, so their values are applied apart, densely.
"""

import math
from typing import TypeAlias

import numpy as np
import scipy.sparse as sparse

from jaxrr.core.factors import Factor
from jaxrr.core.model import Model
from jaxrr.core.terms import Term

Matrix: TypeAlias = sparse.csr_array
COVARIATES = "covariates"


def _mixed_square(scores: Matrix, correlation: np.ndarray) -> Matrix:
    groups = sparse.eye_array(scores.shape[0] // len(correlation))
    return scores.T.tocsr() @ (sparse.kron(sparse.csr_array(correlation), groups, "csr") @ scores)


class SparseDesign:
    """`roots[cell]` is a lower triangular root of one answer's information about its logits.

    `extras[cell, residual, parameter]` is the like for parameters that act on the answers and not
    through the logits. They are the first table entries, and follow the effects in every product.
    """

    def __init__(self, model: Model, roots: np.ndarray, extras: np.ndarray) -> None:
        self.model, extra = model, extras.shape[2]
        largest = max(model.factors, key=lambda name: self._indicators(name))

        def is_local(term: Term) -> bool:
            return term.factor == largest and term.columns is None and self._indicators(largest) > 9

        # The largest factor's effects come first: their part of any product is sparse.
        self.terms = sorted(model.terms, key=lambda term: not is_local(term))
        self.local = sum(math.prod(model.shape(term)) for term in self.terms if is_local(term))
        self.waves = {
            name: max(model.shape(term)[0] for term in model.terms if term.factor == name)
            for name in sorted(model.factors, key=lambda name: name == COVARIATES)
        }
        # The covariates' entries come last, with a span of patterns for each wave and step.
        spans = {name: waves * model.steps for name, waves in self.waves.items()}
        patterns, count = model.factors.get(COVARIATES, Factor(0)), spans.pop(COVARIATES, 0)
        self._others = extra + sum(model.factors[name].levels * spans[name] for name in spans)
        starts = self._others + patterns.levels * np.arange(count)
        self._spans = [slice(start, start + patterns.levels) for start in starts]
        self._values = np.asarray(patterns.values if count else (), float)
        blocks = [[self._spread(term, name) for term in self.terms] for name in self.waves]
        tables = [[None, sparse.eye_array(extra)], [sparse.block_array(blocks), None]]
        self._tables = sparse.block_array(tables, format="csr")
        self._loadings = [
            self._loading(roots[:, :, step], extras[:, step]) for step in range(model.steps)
        ]

    def _indicators(self, factor: str) -> int:
        used = any(term.factor == factor and term.columns is None for term in self.model.terms)
        return self.model.factors[factor].levels * used

    def _spread(self, term: Term, name: str) -> Matrix | None:
        """From a term's effects to its factor's table, or to the covariates' columns."""
        if term.factor != name:
            return None
        factor, (waves, steps, columns) = self.model.factors[name], self.model.shape(term)
        values = sparse.eye_array(columns)
        if term.columns is not None:
            whole = np.eye(self._values.shape[1]) if name == COVARIATES else factor.values
            values = sparse.csr_array(np.asarray(whole)[:, term.columns])
        ties = np.kron(
            np.broadcast_to(np.eye(waves), (self.waves[name], waves)),
            np.broadcast_to(np.eye(steps), (self.model.steps, steps)),
        )
        return sparse.kron(sparse.csr_array(ties), values, format="csr")

    def _loading(self, root: np.ndarray, extras: np.ndarray) -> Matrix:
        """[cell, table entry]: how one whitened residual of each cell enters the score."""
        index, (cell, step) = self.model.cells.index, np.nonzero(np.abs(root) > 1e-5)
        parts = [sparse.csr_array(extras)]
        for name in self.waves:
            factor = self.model.factors[name]
            wave = index["wave"][cell] if self.waves[name] > 1 else 0
            level = index[name][cell] if name in index else 0
            entry = (wave * self.model.steps + step) * factor.levels + level
            shape = (len(root), self.waves[name] * self.model.steps * factor.levels)
            parts.append(sparse.csr_array((root[cell, step].astype(float), (cell, entry)), shape))
        return sparse.hstack(parts, format="csr")

    def square(self, groups: Matrix, correlation: np.ndarray) -> Matrix:
        """Σ over groups of the covariance of their scores, by table entry.

        `groups` is [group, cell] weights, and each group has one residual with this covariance.
        """
        return _mixed_square(self._scores(groups), correlation)

    def square_of_effects(self, groups: Matrix, correlation: np.ndarray) -> Matrix:
        """`of_effects(square(...))`, for groups so large that their pairs of cells are too many."""
        return _mixed_square(self._by_column(self._scores(groups)) @ self._tables, correlation)

    def _scores(self, groups: Matrix) -> Matrix:
        """[residual and group, table entry]"""
        return sparse.vstack([groups @ loading for loading in self._loadings], format="csr")

    def _by_column(self, by_entry: Matrix) -> Matrix:
        """With the covariates' columns in place of their patterns, on the second axis."""
        summed = [sparse.csr_array(by_entry[:, span] @ self._values) for span in self._spans]
        return sparse.hstack([by_entry[:, : self._others], *summed], format="csr")

    def of_effects(self, by_entry: Matrix) -> Matrix:
        """`by_entry` is symmetric."""
        square, values = self._by_column(by_entry[: self._others]), self._values

        def product(block: Matrix) -> np.ndarray:
            return values.T @ (block @ values) if block.nnz else np.zeros((values.shape[1],) * 2)

        if self._spans:
            bands = (by_entry[span] for span in self._spans)
            corner = np.block([[product(band[:, span]) for span in self._spans] for band in bands])
            below = sparse.hstack([square[:, self._others :].T, sparse.csr_array(corner)])
            square = sparse.vstack([square, below], format="csr")
        return self._tables.T.tocsr() @ (square @ self._tables)

    def prior_precision(self, priors: dict[str, tuple[np.ndarray, np.ndarray]]) -> Matrix:
        blocks = []
        for term in self.terms:
            diagonal, links = priors[term.name]
            shape, lag = (diagonal.size,) * 2, diagonal[0].size
            lower = sparse.diags_array(links[1:].ravel(), offsets=-lag, shape=shape)
            blocks.append(sparse.diags_array(diagonal.ravel()) + lower + lower.T)
        return sparse.block_diag(blocks, format="csr")

    def flatten(self, effects: dict[str, np.ndarray]) -> np.ndarray:
        """[draw, effect], whatever the leading axes were."""
        sizes = {term.name: math.prod(self.model.shape(term)) for term in self.terms}
        return np.hstack([effects[name].reshape(-1, size) for name, size in sizes.items()])

    def unflatten(self, flat: np.ndarray, like: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        ends = np.cumsum([math.prod(self.model.shape(term)) for term in self.terms])
        parts = zip(self.terms, np.split(flat, ends[:-1], axis=1), strict=True)
        return {term.name: part.reshape(like[term.name].shape) for term, part in parts}
