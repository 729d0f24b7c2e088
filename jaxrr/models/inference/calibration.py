"""Giving draws the covariance that the survey's design implies.

A pseudo-posterior has covariance H⁻¹, with H = Λ + P the weighted information plus the prior
precision. The error of its mean has covariance H⁻¹(J + P)H⁻¹, where J is the design variance of
the score. The draws are stretched about their mean by √(I + H⁻¹(J − Λ)), which turns one into the
other. In J each area has its measured design effect, and the correlation of residuals within units
and clusters is pooled over the survey: a small area's own few would say too little about it.
The likelihood's own hyperparameters are further parameters in all of these.
"""

import functools
import itertools
import operator
from collections.abc import Callable

import jax
import numpy as np
import scipy.sparse as sparse
from jaxtyping import Array
from numpy.typing import ArrayLike

from jaxrr.core.model import LIKELIHOOD, Model, Position
from jaxrr.core.priors.jumps import JUMPED
from jaxrr.linalg.sparse.design import Matrix, SparseDesign, by_cell
from jaxrr.linalg.sparse.ordering import MOST_JOINED, Ordering
from jaxrr.linalg.sparse.prior import PriorEntries, prior_precision
from jaxrr.linalg.sparse.solver import Linear, Symmetric, solver
from jaxrr.models.inference.benchmarking import Linearised, bias_of
from jaxrr.models.inference.coordinates import Coordinate, on_grid
from jaxrr.models.inference.correlations import design_covariance
from jaxrr.models.inference.replication import replicate_correction
from jaxrr.models.inference.residuals import Residuals, residuals_of
from jaxrr.models.spec.structure import Collapsed
from jaxrr.runner.programs import compiled

LARGE_GROUP = 64  # residuals of cells in one cluster, past which their pairs are not formed
VALUES_AT_ONCE = 2**20
LEAST_POLES = 3
LEAST_RATIO = 0.01  # of a variance after the stretch to before, that is reached accurately


def calibration_bytes(model: Model) -> float:
    """Estimate the peak memory of `calibrated`, from factors that were measured."""
    ordering = Ordering(model)
    values = sum(one.values.size for one in model.factors.values() if one.values is not None)
    rows, border = model.steps * model.cells.counts.shape[1], ordering.size - ordering.local
    matrices = 400 * rows * len(ordering.turns) ** 2 + 140 * ordering.local * border
    iterating = 100 * VALUES_AT_ONCE * (ordering.local > MOST_JOINED)
    return 8 * values + matrices + iterating


def calibrated(draws: Position, model: Model, data: Collapsed) -> Position:
    """Shift the draws to the design's weights, and stretch them to the sandwich covariance.

    Args:
        draws: from the pseudo-posterior, with the leading axes [chain, draw].
        model: the one that they were drawn from. Its cells are the data's, and then any padding.
        data: the records, with their weights and their places in the design.
    """
    ordering, priors = Ordering(model), model.family.hyperpriors
    coordinates = {name: Coordinate(priors[name]) for name in sorted(priors)}
    centre = jax.tree.map(lambda leaf: leaf.mean((0, 1), np.float64).astype(leaf.dtype), draws)
    slopes = [one.slope(centre.hypers[LIKELIHOOD][name]) for name, one in coordinates.items()]
    residuals = residuals_of(model, data, centre, draws).rescaled(np.array(slopes))
    design, prior = SparseDesign(ordering), _prior(ordering, coordinates, centre, draws)
    information, excess = _information_and_excess(design, ordering, data, residuals)
    own_information = information(1.0)
    precision = Symmetric.of(own_information + prior, ordering.local)
    stretches = [sandwich_correction(precision, excess, ordering)]

    flat = ordering.flatten(draws.effects)
    own = [one.of(draws.hypers[LIKELIHOOD][name]).ravel() for name, one in coordinates.items()]
    flat = np.vstack([flat, *own], dtype=flat.dtype) if own else flat
    if data.expansion is not None or data.records.replicates is not None:
        typical = np.bincount(data.cell, data.records.weights, len(residuals.roots))
        typical = np.average(residuals.information, 0, typical).diagonal()[: model.steps].max()
        solve = solver(precision, ordering)
        at = Linearised(ordering, design, own_information, information, prior, solve, typical**-0.5)
    if data.expansion is not None:
        bias = bias_of(draws, centre, at, data, residuals)
        # This comes before the stretch, since its variance also takes answers to be independent.
        flat[bias.places] += bias.draws(flat.shape[1])
    if data.records.replicates is not None:
        stretches.append(replicate_correction(at, precision.plus(excess, 1).times, data, residuals))
    mean = flat.mean(axis=1, dtype=float, keepdims=True)
    at_once = max(1, VALUES_AT_ONCE // len(flat))
    for start, stretch in itertools.product(range(0, flat.shape[1], at_once), stretches):
        part = flat[:, start : start + at_once]
        part += stretch(part - mean)

    hypers: dict = {owner: dict(hyper) for owner, hyper in draws.hypers.items()}
    for (name, one), row in zip(coordinates.items(), flat[ordering.effects :], strict=True):
        like = hypers[LIKELIHOOD][name]
        values = one.values(row.astype(float))
        hypers[LIKELIHOOD][name] = values.astype(like.dtype).reshape(like.shape)
    return Position(ordering.unflatten(flat, draws.effects), hypers)


def _prior(
    ordering: Ordering, coordinates: dict[str, Coordinate], centre: Position, draws: Position
) -> Matrix:
    """P, with the terms' hyperparameters at their means."""
    model, spreads = ordering.model, {}
    for term in model.terms:
        if not term.prior.gaussian:
            deviations = draws.effects[term.name] - np.asarray(term.prior.centre, model.dtype)
            spreads[term.name] = np.sqrt(np.mean(deviations**2, axis=(0, 1)) + 1e-20)
    entries, densities = jax.device_get(compiled(_prior_entries)(model, centre, spreads))
    own = [one.prior_precision(densities[name]) for name, one in coordinates.items()]
    return prior_precision(ordering, entries, np.array(own))


def _prior_entries(
    model: Model, centre: Position, spreads: dict[str, Array]
) -> tuple[dict[str, PriorEntries], dict[str, Array]]:
    """Each term's prior precision, and the likelihood's hyperpriors on a grid.

    A scale mixture's own curvature is negative in its tails. It takes the mean of its mixed
    precision instead, at each effect's root mean square distance from the centre: its `spreads`.
    A prior with jumps takes each effect's expected variance, given the effects at their means.
    """
    entries = {}
    for term in model.terms:
        prior, hyper = term.prior, centre.hypers[term.name]
        if jumps := model.jumps.get(term.name):
            chances = jumps.chances(centre.effects[term.name], hyper, model.gaps(term))
            entries[term.name] = PriorEntries.of(model, term, hyper | {JUMPED: chances})
        elif prior.gaussian:
            entries[term.name] = PriorEntries.of(model, term, hyper)
        else:
            spread = spreads[term.name]
            pull = jax.grad(prior.log_density)(prior.centre + spread, hyper, model.gaps(term))
            entries[term.name] = PriorEntries(-pull / spread)
    return entries, {name: on_grid(one) for name, one in model.family.hyperpriors.items()}


def _information_and_excess(
    design: SparseDesign, ordering: Ordering, data: Collapsed, residuals: Residuals
) -> tuple[Callable[[ArrayLike], Matrix], Symmetric]:
    """Λ, as a function of what multiplies each cell's weights, and J − Λ."""
    records, roots = data.records, residuals.roots
    cells, _, count = roots.shape
    places = np.arange(len(records)), data.cell
    in_cell = Matrix((np.ones(len(records)), places), (len(records), cells))
    counted, transposed = records.weights * records.trials, design.rows.T.tocsr()

    def total(weights: np.ndarray) -> np.ndarray:
        return np.bincount(data.cell, weights, cells)[:, None, None]

    def by_entry(blocks: np.ndarray) -> Matrix:
        return transposed @ (by_cell(blocks) @ design.rows)

    def each(groups: Matrix) -> Matrix:
        """[residual and group, table entry]: how each group's shared residual enters the score."""
        return sparse.vstack([groups @ loading for loading in loadings], format="csr")

    def mixed(matrix: np.ndarray, scores: Matrix) -> Matrix:
        return (
            sparse.kron(Matrix(matrix), sparse.eye_array(scores.shape[0] // count), "csr") @ scores
        )

    nests, weights = design_covariance(data, residuals.by_record, ordering.model.family.separate)
    alone = total(weights**2 * records.trials) * np.eye(count)
    loadings = [by_cell(roots[:, None, :, at]) @ design.rows for at in range(count) if nests]
    of_small, of_large, of_wide = [], [], [Matrix((0, ordering.size))]
    for members, correlation in nests:
        alone -= total(members.sum(axis=0) * weights) * correlation
        groups = members @ in_cell
        wide = ordering.fills_in(groups)
        large = np.diff(groups.indptr) * count > LARGE_GROUP
        scores = each(groups[~large & ~wide])
        of_small.append(scores.T.tocsr() @ mixed(correlation, scores))
        if (large & ~wide).any():
            scores = design.by_parameter(each(groups[large & ~wide]))
            of_large.append(scores.T.tocsr() @ mixed(correlation, scores))
        if wide.any():
            of_wide.append(mixed(_root(correlation), design.by_parameter(each(groups[wide]))))
    information = total(counted) * residuals.information
    excess = sum(of_small, by_entry(roots @ alone @ roots.swapaxes(1, 2) - information))
    excess = sum(of_large, design.square_by_parameter(excess))
    return (
        lambda times: design.square_by_parameter(
            by_entry(information * np.reshape(times, (-1, 1, 1)))
        ),
        Symmetric.of(excess, ordering.local, sparse.vstack(of_wide, format="csr")),
    )


def _root(correlation: np.ndarray) -> np.ndarray:
    """R such that R'·R is the correlation, with no rows for directions that have none."""
    values, vectors = np.linalg.eigh(correlation)
    return (vectors * np.sqrt(values.clip(0))).T[values > 1e-12]


def sandwich_correction(precision: Symmetric, excess: Symmetric, ordering: Ordering) -> Linear:
    """δ ↦ (√(I + M) − I)δ for M = precision⁻¹·excess, as Σ aⱼ(precision + bⱼ·excess)⁻¹·excess·δ.

    Args:
        precision, excess: H, and J − Λ.
        ordering: the model, and the places of its parameters.
    """
    # With n poles, this Padé approximant is within 2% while SDs grow less than 0.43(2n + 1) times.
    # The same holds as they shrink.
    ratios = 1 + excess.diagonal() / precision.diagonal()
    growth = np.sqrt(max(ratios.max(), 1 / max(ratios.min(), LEAST_RATIO)))
    poles = max(LEAST_POLES, int(np.ceil(1.2 * growth)))
    angles = np.arange(1, poles + 1) * np.pi / (2 * poles + 1)
    solvers = [solver(precision.plus(excess, np.cos(angle) ** 2), ordering) for angle in angles]
    shares = 2 / (2 * poles + 1) * np.sin(angles) ** 2

    def stretch(deviations: np.ndarray) -> np.ndarray:
        pulled = excess.times(deviations)
        parts = (share * solve(pulled) for share, solve in zip(shares, solvers, strict=True))
        return functools.reduce(operator.iadd, parts)

    return stretch
