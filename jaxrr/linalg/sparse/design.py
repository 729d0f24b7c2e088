"""The design matrix in sparse form, read from the model's own `tables`.

It is (rows × table entries)·(table entries × effects). The first has one entry a row for each
table, whatever the terms. Covariates may have a level for every row, so the largest table of values
is applied apart, densely.
"""

import math
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sparse

from jaxrr.core.factors import WAVE
from jaxrr.core.terms import INTERCEPT, Multiplier, Term
from jaxrr.linalg.sparse.ordering import Ordering

Matrix: TypeAlias = sparse.csr_array


class _Table(NamedTuple):
    """What a factor's levels add for each unit of a multiplier, and the terms that add to it."""

    factor: str
    slope: Multiplier
    shape: tuple[int, ...]  # waves, steps and levels
    terms: list[tuple[Term, np.ndarray]]  # each with its effects' places [wave, step, column]


def _tables(ordering: Ordering) -> list[_Table]:
    model, found = ordering.model, {}  # type: ignore[var-annotated]
    for term in model.terms:
        # Given its effects' places for the effects, a term's table says where each entry is from.
        alone = replace(model, terms=(replace(term, columns=None),))
        for key, places in alone.tables(ordering.places).items():  # type: ignore[arg-type]
            found.setdefault(key, []).append((term, places))
    tables = []
    for (factor, slope), terms in found.items():
        lead = np.broadcast_shapes(*(places.shape[:2] for _, places in terms))
        tables.append(_Table(factor, slope, (*lead, model.factors[factor].levels), terms))
    return tables


def _one_a_row(values: np.ndarray, columns: np.ndarray, width: int) -> Matrix:
    rows = np.arange(columns.size + 1)
    return Matrix((values.ravel(), columns.ravel(), rows), (columns.size, width))


def by_cell(blocks: np.ndarray) -> Matrix:
    """The [cell, row, column] blocks as one matrix, whose cells run fastest along both axes."""
    cells, rows, columns = blocks.shape
    row, cell, column = np.nonzero(blocks.swapaxes(0, 1))
    places = row * cells + cell, column * cells + cell
    return Matrix((blocks[cell, row, column], places), (rows * cells, columns * cells))


class SparseDesign:
    """The derivatives, by every parameter, of what each cell's likelihood depends on.

    Args:
        ordering: the model, and the places of its parameters.

    Attributes:
        rows: [row, table entry]. The rows are each step of every cell, and then each of the
            likelihood's hyperparameters in every cell.
    """

    def __init__(self, ordering: Ordering) -> None:
        self._ordering, self._model = ordering, ordering.model
        tables, own = _tables(ordering), ordering.size - ordering.effects
        valued = [one for one in tables if all(term.columns is not None for term, _ in one.terms)]
        dense = max(valued, key=lambda table: table.shape[2], default=None)
        tables.sort(key=lambda table: table is dense)

        cells = self._model.cells.counts.shape[1]
        hypers = _one_a_row(np.ones(own * cells), np.arange(own).repeat(cells), own)
        entries = sparse.hstack([self._entries(table) for table in tables], format="csr")
        self.rows = sparse.block_array([[None, entries], [hypers, None]], format="csr")
        sources = [sparse.eye_array(own, ordering.size, k=ordering.effects)]
        sources += [self._sources(table, table is dense) for table in tables]
        self._to_parameters = sparse.vstack(sources, format="csr")

        # The dense table's entries come last, with a span of levels for each wave and step.
        self._others, self._spans = self.rows.shape[1], []
        if dense is not None:
            self._values = np.asarray(self._model.factors[dense.factor].values, float)
            self._others -= math.prod(dense.shape)
            starts = range(self._others, self.rows.shape[1], dense.shape[2])
            self._spans = [slice(start, start + dense.shape[2]) for start in starts]

    def _entries(self, table: _Table) -> Matrix:
        """[step and cell, entry of this table]."""
        model, index = self._model, self._model.cells.index
        along = index.get(WAVE), np.arange(model.steps)[:, None], index.get(table.factor)
        at = [one if size > 1 else 0 for one, size in zip(along, table.shape, strict=True)]
        shape = model.steps, model.cells.counts.shape[1]
        entries = np.broadcast_to(np.ravel_multi_index(at, table.shape), shape)  # type: ignore[arg-type]
        times = 1 if table.slope == INTERCEPT else model.multiplier(table.slope, index)
        values = np.broadcast_to(np.asarray(times, float), shape)
        return _one_a_row(values, entries, math.prod(table.shape))

    def _sources(self, table: _Table, dense: bool) -> Matrix:
        """[entry of this table, parameter]. A dense table has its columns in place of levels."""
        parts, lead = [], table.shape[:2]
        for term, places in table.terms:
            places = np.broadcast_to(places, (*lead, places.shape[2]))
            part = _one_a_row(np.ones(places.size), places, self._ordering.size)
            if term.columns is not None:
                values = np.asarray(self._model.factors[table.factor].values)
                values = (np.eye(values.shape[1]) if dense else values)[:, term.columns]
                part = sparse.kron(sparse.eye_array(math.prod(lead)), Matrix(values), "csr") @ part
            parts.append(part)
        return sum(parts[1:], parts[0])

    def _by_column(self, by_entry: Matrix) -> Matrix:
        """With the dense table's columns in place of its levels, on the second axis."""
        summed = [Matrix(by_entry[:, span] @ self._values) for span in self._spans]
        return sparse.hstack([by_entry[:, : self._others], *summed], format="csr")

    def by_parameter(self, by_entry: Matrix) -> Matrix:
        """Turn derivatives by the table entries, one set in each row, into those by parameters."""
        return self._by_column(by_entry) @ self._to_parameters

    def square_by_parameter(self, by_entry: Matrix) -> Matrix:
        """`by_parameter` on both axes of a symmetric matrix."""
        square = self._by_column(by_entry[: self._others])

        def product(block: Matrix) -> np.ndarray:
            values = self._values
            return values.T @ (block @ values) if block.nnz else np.zeros((values.shape[1],) * 2)

        if self._spans:
            bands = (by_entry[span] for span in self._spans)
            corner = np.block([[product(band[:, span]) for span in self._spans] for band in bands])
            below = sparse.hstack([square[:, self._others :].T, Matrix(corner)])
            square = sparse.vstack([square, below], format="csr")
        return self._to_parameters.T.tocsr() @ (square @ self._to_parameters)
