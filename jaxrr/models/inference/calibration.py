"""Giving draws the covariance that the survey's design implies.

A pseudo-posterior has covariance H⁻¹, with H = Λ + P the weighted information plus the prior
precision. The error of its mean has covariance H⁻¹(J + P)H⁻¹, where J is the design variance of
the score. The draws are stretched about their mean by √(I + H⁻¹(J − Λ)), which turns one into the
other. J takes the weights, units, clusters and strata as they are, but pools the correlation of
residuals over the whole survey: a small area's own few clusters would say too little about it.
A device's second unknown is one more parameter in all of these.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.sparse as sparse
from jaxtyping import Array
from scipy.sparse.linalg import splu

from jaxrr.core.model import LIKELIHOOD, Model, Position, likelihood_hyper
from jaxrr.linalg.plan import Plan
from jaxrr.models.data.records import Records, combinations
from jaxrr.models.inference.sparse_design import SparseDesign
from jaxrr.models.spec.structure import Collapsed
from jaxrr.runner.batches import compiled

LEAST_PAIRS = 10
LARGE_GROUP = 64  # steps of cells in one cluster, past which their pairs are not formed
VALUES_AT_ONCE = 2**22
UNIFORM_PRECISION = 12  # of the prior of a device's second unknown

Matrix: TypeAlias = sparse.csr_array


class _Nest(NamedTuple):
    """Records that share a unit, a cluster or a stratum."""

    members: Matrix  # [group, record] weights, for the groups with more than one trial
    products: np.ndarray  # [step, step] sum over pairs of their weighted residuals' product
    pairs: float  # sum over pairs of their weights' product


def needs_calibration(records: Records) -> bool:
    """Independent answers of equal weight leave nothing to correct."""
    designed = any(one is not None for one in (records.units, records.clusters, records.strata))
    return designed or not np.allclose(records.weights[records.weights > 0], 1)


def calibration_bytes(model: Model) -> float:
    """Roughly, the peak memory of `calibrated`: the factors were measured."""
    blocks = Plan(model)
    values = sum(one.values.size for one in model.factors.values() if one.values is not None)
    rows, local = (
        model.steps * model.cells.counts.shape[1],
        sum(one.blocks * one.width for one in blocks.stages),
    )
    return 8 * values + 400 * rows + 140 * local * blocks.border


def calibrated(draws: Position, model: Model, data: Collapsed) -> Position:
    """`draws` have the leading axes [chain, draw]."""
    centre = jax.tree.map(lambda leaf: leaf.mean((0, 1), np.float64).astype(leaf.dtype), draws)
    chances, scores, extras, priors = jax.device_get(compiled(_linearised)(model, centre))
    roots, residuals = _whitened(chances.astype(float), scores.astype(float))
    # The residuals span every score, so the second unknown's is its regression on them.
    extras = np.einsum("ac,cak,pac->ckp", chances, residuals, extras)
    design, records = SparseDesign(model, roots, extras), data.records
    counted = records.weights * records.trials
    shape = (roots.shape[0], len(records))
    in_cell = sparse.csr_array((np.ones(len(records)), (data.cell, np.arange(shape[1]))), shape)
    identity = np.eye(model.steps)

    def by_record(weights: np.ndarray, correlation: np.ndarray) -> Matrix:
        return design.square(sparse.diags_array(np.sqrt(in_cell @ weights)), correlation)

    information = by_record(counted, identity)
    nests, removed = _components(records, residuals[data.cell, records.answers])
    variance = by_record(records.weights * counted, identity - removed)
    of_large = []
    for members, correlation in nests:
        groups = members @ in_cell.T
        large = np.diff(groups.indptr) * model.steps > LARGE_GROUP
        variance += design.square(groups[~large], correlation)
        of_large.append(design.square_of_effects(groups[large], correlation))
        variance -= by_record(members.sum(axis=0) * records.weights, correlation)
    prior = design.prior_precision(priors), UNIFORM_PRECISION * sparse.eye_array(extras.shape[2])
    precision = design.of_effects(information) + sparse.block_diag(prior, format="csr")
    excess = sum(of_large, design.of_effects(variance - information))
    stretch = sandwich_correction(precision, excess, design.local)

    flat, mean = _flattened(draws, design), _flattened(centre, design)
    at_once = max(1, VALUES_AT_ONCE // flat.shape[1])
    for start in range(0, len(flat), at_once):
        part = flat[start : start + at_once]
        part += stretch((part - mean).T).T
    return _unflattened(flat, draws, design)


def _flattened(position: Position, design: SparseDesign) -> np.ndarray:
    """[draw, parameter]: the effects, and then any second unknown."""
    flat = design.flatten(position.effects)
    if LIKELIHOOD not in position.hypers:
        return flat
    return np.column_stack([flat, np.ravel(position.hypers[LIKELIHOOD]["nuisance"])])


def _unflattened(flat: np.ndarray, like: Position, design: SparseDesign) -> Position:
    if LIKELIHOOD not in like.hypers:
        return Position(design.unflatten(flat, like.effects), like.hypers)
    # A chance that is stretched past 0 or 1 is reflected, since clipping would pile draws there.
    extra = np.abs((flat[:, -1] + 1) % 2 - 1).reshape(np.shape(like.hypers[LIKELIHOOD]["nuisance"]))
    hypers: dict = like.hypers | {LIKELIHOOD: {"nuisance": extra}}
    return Position(design.unflatten(flat[:, :-1], like.effects), hypers)


def _linearised(model: Model, centre: Position) -> tuple[Array, Array, Array, dict]:
    """Chances [answer, cell], scores by the logits, and each term's prior precision.

    The scores are [step, answer, cell], and those by a second unknown [1 or 0, answer, cell].
    """
    family: Any = model.family
    log_answers = functools.partial(family.log_answers, model.typed_cells)
    at = model.predictor(centre.effects), likelihood_hyper(centre.hypers)
    log_chances, scores = family.derivatives(log_answers, *at)
    priors = {
        term.name: model.prior_precision(term, centre.hypers[term.name]).bands(model.shape(term))
        for term in model.terms
    }
    return jnp.exp(log_chances), scores[: model.steps], scores[model.steps :], priors


def _whitened(chances: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's Cholesky root of its information, and residuals [cell, answer, step]."""
    information = np.einsum("ac,kac,lac->ckl", chances, scores, scores)
    roots = np.linalg.cholesky(information + 1e-14 * np.eye(len(scores)))
    return roots, np.linalg.solve(roots, scores.transpose(2, 0, 1)).swapaxes(1, 2)


def _nest(groups: np.ndarray, records: Records, residuals: np.ndarray) -> _Nest:
    shared = np.flatnonzero(np.bincount(groups, records.trials)[groups] > 1)
    weights, residuals = records.weights[shared], residuals[shared]
    counted, numbers = weights * records.trials[shared], combinations([groups[shared]])[0]
    shape = (numbers.max(initial=-1) + 1, len(records))
    members = sparse.csr_array((counted, (numbers, shared)), shape)
    totals = members[:, shared] @ residuals
    products = totals.T @ totals - (residuals.T * (weights * counted)) @ residuals
    return _Nest(members, products, (members.sum(axis=1) ** 2).sum() - weights @ counted)


def _components(
    records: Records, residuals: np.ndarray
) -> tuple[list[tuple[Matrix, np.ndarray]], np.ndarray]:
    """What sharing a unit or a cluster adds to the correlation, and what stratifying removes.

    Each level's correlation is that of the pairs which no finer level holds. Pairs of clusters in
    one area and stratum are the baseline, since the area's own effect has drawn them apart.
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


def sandwich_correction(
    precision: Matrix, excess: Matrix, local: int
) -> Callable[[np.ndarray], np.ndarray]:
    """δ ↦ (√(I + M) − I)δ for M = precision⁻¹·excess, as Σ aⱼ(precision + bⱼ·excess)⁻¹·excess·δ."""
    # With n poles, this Padé approximant is within 2% while SDs grow less than 0.43(2n + 1) times.
    growth = np.sqrt(1 + np.max(excess.diagonal() / precision.diagonal(), initial=0))
    poles = max(3, int(np.ceil(1.2 * growth)))
    angles = np.arange(1, poles + 1) * np.pi / (2 * poles + 1)
    solvers = [_solver(precision + np.cos(angle) ** 2 * excess, local) for angle in angles]
    shares = 2 / (2 * poles + 1) * np.sin(angles) ** 2
    inside, edge = excess[:local, :local], excess[local:].toarray()

    def stretch(deviations: np.ndarray) -> np.ndarray:
        top = inside @ deviations[:local] + edge[:, :local].T @ deviations[local:]
        pulled = np.concatenate([top, edge @ deviations])
        return np.tensordot(shares, [solve(pulled) for solve in solvers], 1)

    return stretch


def _solver(matrix: Matrix, local: int) -> Callable[[np.ndarray], np.ndarray]:
    """Solves with a matrix that is sparse in its first `local` rows and columns, and else dense."""
    eliminate = splu(matrix[:local, :local].tocsc()).solve if local else np.asarray
    edge = eliminate(matrix[:local, local:].toarray())
    corner = matrix[local:, local:].toarray() - matrix[local:, :local].toarray() @ edge
    factor = scipy.linalg.lu_factor(corner)

    def solve(right: np.ndarray) -> np.ndarray:
        border = scipy.linalg.lu_solve(factor, right[local:] - edge.T @ right[:local])
        return np.concatenate([eliminate(right[:local]) - edge @ border, border])

    return solve
