"""Spatial bases, from the pairs of neighbouring areas."""

import numpy as np
import scipy.sparse as sparse

from jaxrr.core.priors.graph import Graph
from jaxrr.errors import InputError

MOST_DENSE_AREAS = 200  # past this, a few eigenvectors are found by iteration
MOST_PUBLISHED_AREAS = 1000


def _matrix(areas: int, edges: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    upper = sparse.coo_array((weights, tuple(edges.T)), shape=(areas, areas))
    return (upper + upper.T).tocsr()


def adjacency_basis(areas: int, edges: np.ndarray) -> np.ndarray:
    """The source's ψ: unit eigenvectors of the adjacency matrix that have positive eigenvalues."""
    if areas > MOST_PUBLISHED_AREAS:
        raise InputError(
            f"The published basis grows with the areas, and {areas:,} are too many (the limit is "
            f"{MOST_PUBLISHED_AREAS:,}). Use the default model, or leave out the adjacency."
        )
    values, vectors = np.linalg.eigh(_matrix(areas, edges, np.ones(len(edges))).toarray())
    return _signed(vectors[:, values > 1e-9][:, ::-1])


def smooth_basis(graph: Graph, most: int) -> np.ndarray:
    """The `most` smoothest principal components of the graph's field, at an SD of 1.

    All of them together give the field's covariance. Each island has one of its own, at the end.
    """
    from scipy.sparse import csgraph

    areas, columns = len(graph.part), []
    matrix = _matrix(areas, graph.edges, graph.weights)
    for label in range(graph.parts):
        members = np.flatnonzero(graph.part == label)
        values, vectors = _lowest_modes(csgraph.laplacian(matrix[members][:, members]), most)
        field = vectors / np.sqrt(values)
        columns += [(value, members, one) for value, one in zip(values, field.T, strict=True)]
    islands = np.flatnonzero(graph.part == graph.parts)[:most]
    columns += [(np.inf, np.array([at]), 1.0) for at in islands]
    strongest = sorted(columns, key=lambda column: column[0])[:most]
    basis = np.zeros((areas, len(strongest)))
    for at, (_, members, values) in enumerate(strongest):
        basis[members, at] = values
    return _signed(basis)


def _lowest_modes(laplacian: sparse.sparray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The lowest eigenpairs of a connected graph, but for the constant."""
    from scipy.sparse.linalg import eigsh

    size = laplacian.shape[0]
    if size <= max(MOST_DENSE_AREAS, most + 1):
        values, vectors = np.linalg.eigh(laplacian.toarray())
    else:
        start = np.cos(np.arange(size))
        values, vectors = eigsh(laplacian.tocsc(), most + 1, sigma=-1e-4, v0=start)
    kept = np.argsort(values)[1 : most + 1]
    return values[kept], vectors[:, kept]


def _signed(basis: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary; make its largest entry positive."""
    largest = basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])]
    return basis * np.sign(largest)
