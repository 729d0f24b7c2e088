"""Spatial bases, from the pairs of neighbouring areas."""

import numpy as np
import scipy.sparse as sparse

from jaxrr.errors import InputError

SMOOTH_COLUMNS = 20
MOST_PUBLISHED_AREAS = 1000


def _matrix(areas: int, edges: np.ndarray) -> sparse.csr_array:
    upper = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(areas, areas))
    return (upper + upper.T).tocsr()


def adjacency_basis(areas: int, edges: np.ndarray) -> np.ndarray:
    """The source's ψ: unit eigenvectors of the adjacency matrix that have positive eigenvalues."""
    if areas > MOST_PUBLISHED_AREAS:
        raise InputError(
            f"The published basis grows with the areas, and {areas:,} are too many (the limit is "
            f"{MOST_PUBLISHED_AREAS:,}). Use the default model, or leave out the adjacency."
        )
    values, vectors = np.linalg.eigh(_matrix(areas, edges).toarray())
    return _signed(vectors[:, values > 1e-9][:, ::-1])


def smooth_basis(areas: int, edges: np.ndarray) -> np.ndarray:
    """The smoothest directions of an ICAR field, scaled as in BYM2 to a typical variance of 1.

    Each connected group of areas sums to zero and is scaled apart. Islands get zeros, and so keep
    only their own independent effect.
    """
    from scipy.sparse import csgraph

    matrix = _matrix(areas, edges)
    _, component = csgraph.connected_components(matrix)
    columns = []
    for label in np.flatnonzero(np.bincount(component) > 1):
        members = np.flatnonzero(component == label)
        values, vectors = _lowest_modes(csgraph.laplacian(matrix[members][:, members]))
        field = vectors / np.sqrt(values)
        field /= np.exp(np.log((field**2).sum(axis=1)).mean() / 2)
        columns += [(-(one**2).sum(), members, one) for one in field.T]
    strongest = sorted(columns, key=lambda column: column[0])[:SMOOTH_COLUMNS]
    basis = np.zeros((areas, len(strongest)))
    for at, (_, members, values) in enumerate(strongest):
        basis[members, at] = values
    return _signed(basis)


def _lowest_modes(laplacian: sparse.sparray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest eigenpairs of a connected graph, but for the constant."""
    from scipy.sparse.linalg import eigsh

    size = laplacian.shape[0]
    if size <= 10 * SMOOTH_COLUMNS:
        values, vectors = np.linalg.eigh(laplacian.toarray())
    else:
        start = np.cos(np.arange(size))
        values, vectors = eigsh(laplacian.tocsc(), SMOOTH_COLUMNS + 1, sigma=-1e-4, v0=start)
    kept = np.argsort(values)[1 : SMOOTH_COLUMNS + 1]
    return values[kept], vectors[:, kept]


def _signed(basis: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary; make its largest entry positive."""
    largest = basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])]
    return basis * np.sign(largest)
