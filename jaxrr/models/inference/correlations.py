"""The correlation of residuals within units, clusters and strata, pooled over a survey."""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
import scipy.sparse as sparse

from jaxrr.models.data.records import Records, combinations

LEAST_PAIRS = 10

Matrix: TypeAlias = sparse.csr_array


class _Nest(NamedTuple):
    """Records that share a unit, a cluster or a stratum."""

    members: Matrix  # [group, record] weights, for the groups with more than one trial
    products: np.ndarray  # [step, step] sum over pairs of their weighted residuals' product
    pairs: float  # sum over pairs of their weights' product


def _nest(groups: np.ndarray, records: Records, residuals: np.ndarray) -> _Nest:
    shared = np.flatnonzero(np.bincount(groups, records.trials)[groups] > 1)
    weights, residuals = records.weights[shared], residuals[shared]
    counted, numbers = weights * records.trials[shared], combinations([groups[shared]])[0]
    shape = (numbers.max(initial=-1) + 1, len(records))
    members = sparse.csr_array((counted, (numbers, shared)), shape)
    totals = members[:, shared] @ residuals
    products = totals.T @ totals - (residuals.T * (weights * counted)) @ residuals
    return _Nest(members, products, (members.sum(axis=1) ** 2).sum() - weights @ counted)


def correlation_components(
    records: Records, residuals: np.ndarray
) -> tuple[list[tuple[Matrix, np.ndarray]], np.ndarray]:
    """What sharing a unit or a cluster adds to the correlation, and what stratifying removes.

    Each level's correlation is that of the pairs which no finer level holds. Pairs of clusters in
    one area and stratum are the baseline, since the area's own effect has drawn them apart.

    Args:
        records: the answers, with their weights and their places in the design.
        residuals: [record, residual], each of variance 1.

    Returns:
        For clusters and units, [group, record] weights and the correlation that sharing a group
        adds. Then the correlation that the strata remove.
    """
    areas = records.index.get("area", np.zeros(len(records), np.int32))
    strata = np.zeros_like(areas) if records.strata is None else records.strata
    levels = []
    if records.units is not None:
        # Splitting the few units that move keeps the areas apart in the solver.
        clusters = strata if records.clusters is None else records.clusters
        levels.append(combinations([records.units, areas, clusters])[0])
    if records.clusters is not None:
        levels.append(records.clusters)
    nests = [_nest(groups, records, residuals) for groups in levels]
    none = np.zeros((residuals.shape[1],) * 2)
    inner = [_Nest(Matrix((0, 0)), none, 0), *nests]
    baseline = none
    if records.clusters is not None or records.strata is not None:
        within = _nest(combinations([strata, areas])[0], records, residuals)
        parts = inner[-1]
        if records.clusters is not None:
            parts = _nest(combinations([records.clusters, areas])[0], records, residuals)
        baseline = _correlation(within, parts, records, none)
    components, below, room = [], baseline, np.eye(len(none)) - baseline
    for nest, finer in zip(nests[::-1], inner[-2::-1], strict=True):
        added = _between_zero_and(_correlation(nest, finer, records, below) - below, room)
        components.append((nest.members, added))
        below, room = below + added, room - added
    return components, _between_zero_and(baseline, np.eye(len(none)) / 2)


def _correlation(nest: _Nest, finer: _Nest, records: Records, otherwise: np.ndarray) -> np.ndarray:
    pairs = nest.pairs - finer.pairs
    enough = pairs > LEAST_PAIRS * np.mean(records.weights**2)
    return (nest.products - finer.products) / pairs if enough else otherwise


def _between_zero_and(matrix: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Clip the eigenvalues relative to `most`, which keeps the whole correlation valid."""
    root = scipy.linalg.sqrtm(most + 1e-6 * np.eye(len(most))).real
    inverse = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(inverse @ matrix @ inverse)
    return root @ (vectors * np.clip(values, 0, 0.99)) @ vectors.T @ root
