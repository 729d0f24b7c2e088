"""From pairs of neighbouring areas to spatial bases."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sparse
from pandas.api.types import is_list_like

from jaxrr.errors import InputError, listed
from jaxrr.tables import as_frame
from jaxrr.tables.labels import UNSEEN, Levels

SMOOTH_COLUMNS = 20
MOST_PUBLISHED_AREAS = 1000


def read_adjacency(adjacency: Any, column: pd.Series) -> tuple[Levels, np.ndarray]:
    """All the areas, spelled as in the data where they occur there, and the edges' codes.

    A pair whose second label is missing, or equals its first, lists an area with no neighbour.
    """
    pairs = _pairs(adjacency)
    listed_areas = Levels.of(pd.concat([pairs.iloc[:, 0], pairs.iloc[:, 1]]).astype(object))
    sampled = Levels.of(column)
    places = np.array([listed_areas.find(label) for label in sampled.values])
    if (places == UNSEEN).any():
        raise InputError(
            f"The adjacency does not list {column.name} {listed(sampled.labels[places < 0])}; its "
            f"areas are {listed(listed_areas.values)}. Use the same labels in both, and give an "
            "area with no neighbours a row with an empty second label."
        )
    if len(set(places)) < len(places):
        twins = sampled.labels[pd.Index(places).duplicated(keep=False)]
        raise InputError(f"{listed(twins)} in {column.name!r} spell one area. Use one spelling.")
    labels = list(listed_areas.values)
    for place, label in zip(places, sampled.values, strict=True):
        labels[place] = label
    edges = np.stack([listed_areas.codes(pairs.iloc[:, end]) for end in (0, 1)], axis=1)
    edges = edges[(edges.min(axis=1) >= 0) & (edges[:, 0] != edges[:, 1])]
    return Levels(tuple(labels)), np.unique(np.sort(edges, axis=1), axis=0)


def _pairs(adjacency: Any) -> pd.DataFrame:
    if isinstance(adjacency, dict):
        lists = {a: list(near) if is_list_like(near) else [near] for a, near in adjacency.items()}
        adjacency = [(a, b) for a, near in lists.items() for b in near or [None]]
    if isinstance(adjacency, str | PathLike) or hasattr(adjacency, "columns"):
        pairs = as_frame(adjacency, what="the adjacency")
    else:
        pairs = pd.DataFrame(list(adjacency), dtype=object)
    square = pairs.shape[1] > 2 and pairs.shape[1] - len(pairs) in (0, 1)
    if pairs.shape[1] < 2 or (square and pairs.iloc[:, 1:].isin([0, 1]).all(axis=None)):
        raise InputError("The adjacency must be pairs of area labels, in its first two columns.")
    return pairs.iloc[:, :2]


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
