"""The correlation of residuals within units, clusters and strata, pooled over a survey."""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
import scipy.sparse as sparse

from jaxrr.models.data.records import Records, combinations
from jaxrr.models.spec.structure import Collapsed

LEAST_PAIRS = 10
FEW_MOVES = 0.04  # of the repeated answers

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


def design_covariance(
    data: Collapsed, residuals: np.ndarray, separate: bool
) -> tuple[list[tuple[Matrix, np.ndarray]], np.ndarray]:
    """Give the residuals' pooled correlations, and weights that make each area's variance its own.

    Args:
        data: the records, with the design effects that were measured on them.
        residuals: [record, residual], each of variance 1.
        separate: whether the steps share no effect.

    Returns:
        The `correlation_components`, whose members have the new weights, and those weights.
    """
    records, effects = data.records, data.design_effects
    if effects is None:
        return correlation_components(records, residuals), records.weights
    nests, within = correlation_components(records, residuals / np.sqrt(effects.alone)), 0.0
    if records.clusters is not None:
        values = np.linalg.eigvalsh(nests[0][1])
        within = values.mean() if separate else values.max()
    factors = np.sqrt(effects.variance / (1 + within * effects.pairs))
    scaled = [(members @ sparse.diags_array(factors), added) for members, added in nests]
    return scaled, records.weights * factors


def correlation_components(
    records: Records, residuals: np.ndarray
) -> list[tuple[Matrix, np.ndarray]]:
    """What sharing a cluster or a unit adds to the correlation.

    Each level's correlation is that of the pairs which no finer level holds. Pairs of clusters in
    one area and stratum are the baseline, since the area's own effect has drawn them apart.

    Args:
        records: the answers, with their weights and their places in the design.
        residuals: [record, residual], each of variance 1.

    Returns:
        For clusters and units, [group, record] weights and the correlation that sharing a group
        adds.
    """
    areas = records.areas
    strata = np.zeros_like(areas) if records.strata is None else records.strata
    levels = []
    if records.units is not None:
        clusters = strata if records.clusters is None else records.clusters
        whole, first = combinations([records.units, clusters])
        split, stayed = combinations([whole, areas])
        # Splitting the units that move, if they are few, keeps the areas apart in the solver.
        few = len(stayed) - len(first) <= FEW_MOVES * (len(records) - len(first))
        levels.append(split if few else whole)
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
    components, below, room = [], baseline, np.eye(len(none))
    for nest, finer in zip(nests[::-1], inner[-2::-1], strict=True):
        added = _between_zero_and(_correlation(nest, finer, records, below) - below, room)
        components.append((nest.members, added))
        below, room = below + added, room - added
    return components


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
