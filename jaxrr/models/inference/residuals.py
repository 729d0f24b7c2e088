"""Each answer's score as a standardised residual, and each cell's information, for any likelihood.

A score is a derivative by the cell's linear predictors and then by the likelihood's
hyperparameters, in alphabetical order. Everything here is for one answer of weight 1.
"""

import functools
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrr.core.factors import Cells
from jaxrr.core.likelihoods.base import Likelihood, Scalars
from jaxrr.core.likelihoods.categorical import Categorical
from jaxrr.core.model import Model, Position, likelihood_hyper
from jaxrr.models.spec.structure import Collapsed
from jaxrr.runner.programs import compiled

DRAWS = 4  # at which a numeric answer's information and the variance of its score are found
RECORDS_AT_ONCE = 2**14  # always, so that samples of any size share one compiled program
MOST_BINS = 50
ROUNDING = 1e-5  # smaller shares of a root's row are zeros that float32 has blurred


class Residuals(NamedTuple):
    """A record's score is its cell's root times its residuals, which have a variance of 1."""

    information: Float[np.ndarray, "cell score score"]  # expected, and so never negative
    roots: Float[np.ndarray, "cell score residual"]
    by_record: Float[np.ndarray, "record residual"]

    def rescaled(self, scales: np.ndarray) -> "Residuals":
        """With the hyperparameters' scores multiplied by these scales."""
        scales = np.concatenate([np.ones(self.roots.shape[1] - len(scales)), scales])[:, None]
        return Residuals(
            self.information * (scales * scales.T), self.roots * scales, self.by_record
        )


def residuals_of(model: Model, data: Collapsed, centre: Position, draws: Position) -> Residuals:
    """The records' residuals, and each cell's information, about the posterior mean.

    Args:
        model, data: what was fitted. The model's cells are the data's, and then any padding.
        centre: the mean of the draws.
        draws: with the leading axes [chain, draw].
    """
    if model.family.categorical:
        return _categorical(model, data, centre)
    return _numeric(model, data, centre, draws)


def _chances_and_scores(model: Model, centre: Position) -> tuple[Array, Array]:
    """The chances [answer, cell], and the scores [score, answer, cell]."""
    family = cast(Categorical, model.family)
    log_answers = functools.partial(family.log_answers, model.typed_cells)
    log_chances, scores = family.derivatives(log_answers, *_arguments(model, centre))
    return jnp.exp(log_chances), scores


def _arguments(model: Model, position: Position) -> tuple[Array, Scalars]:
    """Both in the model's float type, though draws are kept in float32."""
    hyper = likelihood_hyper(position.hypers)
    return model.predictor(position.effects), {k: v.astype(model.dtype) for k, v in hyper.items()}


def _categorical(model: Model, data: Collapsed, centre: Position) -> Residuals:
    """The chances settle the variance of the score, which is Fisher's information."""
    found = compiled(_chances_and_scores)(model, centre)
    (chances, scores), steps = (np.asarray(one, float) for one in found), model.steps
    information = np.einsum("ac,kac,lac->ckl", chances, scores[:steps], scores[:steps])
    roots = np.linalg.cholesky(information + 1e-14 * np.eye(steps))
    residuals = np.linalg.solve(roots, scores[:steps].transpose(2, 0, 1)).swapaxes(1, 2)
    # The residuals span every score, so a hyperparameter's is its regression on them.
    roots = np.hstack([roots, np.einsum("ac,cak,pac->cpk", chances, residuals, scores[steps:])])
    roots *= np.abs(roots) > ROUNDING * np.linalg.norm(roots, axis=2, keepdims=True)
    return Residuals(
        roots @ roots.swapaxes(1, 2), roots, residuals[data.cell, data.records.answers]
    )


def _numeric(model: Model, data: Collapsed, centre: Position, draws: Position) -> Residuals:
    """The information and the score's variance are each smoothed over the linear predictor.

    One answer's observed information may be negative, and its squared score says little. Nor need
    the two agree on average, as they do not for overdispersed counts. Both are taken at some draws,
    since at the mean the fitted effects have taken up part of each residual.
    """
    answers, weights = data.records.answers, data.records.weights
    predictor, hyper = jax.device_get(compiled(_arguments)(model, centre))
    scores, observed = _by_record(model, data, answers, predictor, hyper)

    # A curvature that no answer changes, as with a canonical link, is its own expectation.
    others = np.random.default_rng(0).permutation(answers)
    curvature = observed[:, 0, 0]
    swapped = _by_record(model, data, others, predictor, hyper)[1][:, 0, 0]
    scales = np.ones((predictor.shape[1], scores.shape[1], 1))
    if (curvature >= 0).all() and np.allclose(curvature, swapped, rtol=1e-3, atol=0):
        scales[data.cell, 0, 0] = np.sqrt(curvature + 1e-30)
    squares = scales * scales.swapaxes(1, 2)

    information, variance = np.zeros((2, *observed.shape))
    for position in _some(draws):
        at = jax.device_get(compiled(_arguments)(model, position))
        score, own = _by_record(model, data, answers, *at)
        information += own / DRAWS
        variance += score[:, :, None] * score[:, None] / DRAWS
    # At the mean, the sizes of residuals that share an effect would be correlated by its fit.
    scores[:, 1:] = score[:, 1:]
    counted = weights * data.records.trials
    smooth = functools.partial(_smoothed, predictor[0], data.cell)
    information = smooth(information / squares[data.cell], counted)
    variance = smooth(variance / squares[data.cell], counted)
    jitter = np.eye(scores.shape[1]) * (1e-10 * variance + 1e-100)
    roots = scales * np.linalg.cholesky(variance + jitter)
    residuals = np.einsum("rks,rs->rk", np.linalg.inv(roots)[data.cell], scores)
    residuals -= np.average(residuals, axis=0, weights=counted)
    return Residuals(information * squares, roots, residuals)


def _some(draws: Position) -> list[Position]:
    lead = jax.tree.leaves(draws)[0].shape[:2]
    places = np.linspace(0, lead[0] * lead[1] - 1, DRAWS).astype(int)
    chosen = (np.unravel_index(place, lead) for place in places)
    return [jax.tree.map(lambda leaf, at=at: leaf[at], draws) for at in chosen]


def _derivatives(
    family: Likelihood, cells: Cells, predictor: Array, hyper: Scalars
) -> tuple[Array, Array]:
    return family.scores(cells, predictor, hyper).T, family.information(cells, predictor, hyper).T


def _by_record(
    model: Model, data: Collapsed, answers: np.ndarray, predictor: np.ndarray, hyper: Scalars
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and observed information of these answers, each as a cell of its own."""
    parts, places = [], np.arange(RECORDS_AT_ONCE)
    for start in range(0, len(answers), RECORDS_AT_ONCE):
        chosen = (start + places) % len(answers)
        cell, shape = data.cell[chosen], (0, len(places))
        counts = model.family.collapse(answers[chosen], np.ones(len(places)), places, shape)
        index = {name: np.asarray(codes)[cell] for name, codes in model.cells.index.items()}
        cells = Cells(counts.astype(predictor.dtype), index)
        parts.append(compiled(_derivatives)(model.family, cells, predictor[:, cell], hyper))
    scores, information = (np.concatenate(one, dtype=float) for one in zip(*parts, strict=True))
    return scores[: len(answers)], information[: len(answers)]


def _smoothed(
    predictor: np.ndarray, cell: np.ndarray, matrices: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each cell's positive semidefinite matrix, between the means in bins of the predictor.

    Args:
        predictor: that of each cell.
        cell, matrices, weights: those of each record.
    """
    used = np.flatnonzero(weights > 0)
    along = predictor[cell].astype(float)
    effective = weights.sum() ** 2 / (weights @ weights)
    count = int(np.clip(np.sqrt(effective) / 4, 1, MOST_BINS))
    # Records with the same predictor share a bin, so the knots are distinct.
    cuts = np.quantile(along[used], np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(cuts, along[used]), return_inverse=True)[1]
    columns = np.column_stack([np.ones(len(cell)), along, matrices.reshape(len(cell), -1)])
    totals, *sums = (np.bincount(bins, (weights * column)[used]) for column in columns.T)
    knots, *means = sums / totals
    by_bin = _without_negative_part(np.transpose(means).reshape(-1, *matrices.shape[1:]))
    entries = [np.interp(predictor, knots, entry) for entry in by_bin.reshape(len(knots), -1).T]
    return np.transpose(entries).reshape(-1, *matrices.shape[1:])


def _without_negative_part(matrices: np.ndarray) -> np.ndarray:
    """Negative eigenvalues become zeros, on a scale that is free of the parameters' units."""
    scales = np.sqrt(np.abs(np.einsum("bkk->bk", matrices)).mean(axis=0) + 1e-100)
    values, vectors = np.linalg.eigh(matrices / np.outer(scales, scales))
    vectors = vectors * scales[:, None]
    return (vectors * values.clip(0)[:, None]) @ vectors.swapaxes(1, 2)
