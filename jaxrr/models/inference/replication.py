"""Giving the shared effects' margins the covariance that replicate weights show.

Replicates do not say which answers share a cluster, so the sandwich can give an area only one
design effect for all its contrasts. But they are enough for the few figures that the whole sample
measures: the nation, the groups and the waves.
"""

import numpy as np

from jaxrr.linalg.sparse.design import Matrix
from jaxrr.linalg.sparse.solver import Linear
from jaxrr.models.inference.benchmarking import Linearised, shared_effects
from jaxrr.models.inference.residuals import Residuals
from jaxrr.models.spec.structure import Collapsed

REPLICATES_AT_ONCE = 8
HALF_TRUSTED = 2  # replicates at which they and the sandwich count equally


def replicate_correction(
    at: Linearised, meat: Linear, data: Collapsed, residuals: Residuals
) -> Linear:
    """δ ↦ what to add to it, for deviations δ that have the sandwich's covariance.

    Args:
        at: the model about its posterior mean.
        meat: the product with J + P.
        data, residuals: the records, with their replicates, and their residuals.
    """
    margins = at.information[shared_effects(at.ordering)].toarray()
    influence = at.solve(np.ascontiguousarray(margins.T))
    pulled = meat(influence)
    # From here on the margins are in axes where the sandwich gives them the identity.
    covariance = influence.T @ pulled
    scales = np.sqrt(covariance.diagonal().clip(1e-12))
    values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    seen = values > 1e-7 * values.max(initial=0)
    white = vectors[:, seen] / np.sqrt(values[seen]) / scales[:, None]
    margins, influence, along = white.T @ margins, influence @ white, at.solve(pulled @ white)

    replicated = _replicate_scores(at, data, residuals, influence)
    values, vectors = np.linalg.eigh(
        replicated.T @ replicated + influence.T @ (at.prior @ influence)
    )
    trust = len(replicated) / (len(replicated) + HALF_TRUSTED)
    along = along @ (vectors * (np.sqrt(1 + trust * (values.clip(0) - 1)) - 1)) @ vectors.T
    return lambda deviations: along @ (margins @ deviations)


def _replicate_scores(
    at: Linearised, data: Collapsed, residuals: Residuals, influence: np.ndarray
) -> np.ndarray:
    """[replicate, margin]: what each replicate's weights would move the margins by."""
    records, (cells, count, _) = data.records, residuals.roots.shape
    assert records.replicates is not None
    scores = np.einsum("rks,rs->kr", residuals.roots[data.cell], residuals.by_record)
    scores *= records.weights * records.trials
    rows = np.arange(count)[:, None] * cells + data.cell
    places = rows.ravel(), np.tile(np.arange(len(records)), count)
    by_row, parts = Matrix((scores.ravel(), places), (count * cells, len(records))), []
    for start in range(0, records.replicates.shape[1], REPLICATES_AT_ONCE):
        totals = by_row @ records.replicates[:, start : start + REPLICATES_AT_ONCE]
        parts.append(at.design.by_parameter(Matrix((at.design.rows.T @ totals).T)) @ influence)
    return np.vstack(parts)
