import numpy as np
import pandas as pd
import pytest

from jaxrr import InputError, datasets
from jaxrr.core.priors.graph import Graph
from jaxrr.models.data.adjacency import read_adjacency
from jaxrr.models.spec import spatial


def grid_edges(side):
    places = np.arange(side * side).reshape(side, side)
    across, down = (places[:, :-1], places[:, 1:]), (places[:-1], places[1:])
    return np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in (across, down)])


def laplacian(areas, edges):
    matrix = np.zeros((areas, areas))
    matrix[tuple(edges.T)] = matrix[tuple(edges.T[::-1])] = 1
    return np.diag(matrix.sum(axis=1)) - matrix


def test_the_published_basis_has_twenty_orthonormal_columns():
    states = pd.Series(["01", "56"], name="state")
    areas, edges = read_adjacency(datasets.state_adjacency(), states)
    basis = spatial.adjacency_basis(len(areas), edges)
    assert (len(edges), basis.shape, areas.values[0]) == (109, (49, 20), "01")
    np.testing.assert_allclose(basis.T @ basis, np.eye(20), atol=1e-12)


def test_a_small_graph_gets_the_whole_scaled_icar_covariance_and_an_island_a_variance_of_1():
    edges = grid_edges(4)
    basis = spatial.smooth_basis(Graph.of(17, edges), 17)
    covariance = np.linalg.pinv(laplacian(16, edges))
    covariance /= np.exp(np.log(np.diag(covariance)).mean())
    np.testing.assert_allclose(basis[:16] @ basis[:16].T, covariance, atol=1e-10)
    np.testing.assert_array_equal(basis @ basis[16], np.eye(17)[16])


def test_a_large_graph_gets_its_smoothest_directions():
    edges = grid_edges(20)
    basis, matrix = spatial.smooth_basis(Graph.of(400, edges), 8), laplacian(400, edges)
    roughness = np.diag(basis.T @ matrix @ basis) / (basis**2).sum(axis=0)
    np.testing.assert_allclose(roughness, np.linalg.eigvalsh(matrix)[1 : 1 + basis.shape[1]])


@pytest.mark.parametrize(
    "adjacency",
    [
        [("a", "b"), ("b", "a"), ("c", None)],
        [("b", "a"), ("c", "c")],
        {"a": ["b"], "b": ["a"], "c": []},
        {"a": "B ", "c": None},
        pd.DataFrame({"from": ["B", "c"], "to": ["a ", None], "kind": "land"}),
    ],
)
def test_ways_to_list_pairs_and_an_island(adjacency):
    areas, edges = read_adjacency(adjacency, pd.Series(["c", "b", "a"]))
    assert sorted(areas.values) == ["a", "b", "c"]
    assert sorted(areas.labels[edges[0]]) == ["a", "b"] and len(edges) == 1


def test_a_matrix_is_not_taken_for_pairs():
    with pytest.raises(InputError, match="pairs of area labels"):
        read_adjacency(1 - np.eye(3, dtype=int), pd.Series([0, 1]))
