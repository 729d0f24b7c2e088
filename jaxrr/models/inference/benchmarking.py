"""Restoring the weights between areas, which scaling within areas discards.

A model that weighs areas by their information is efficient, but wherever it is wrong its national
and group figures lean to the oversampled areas. Let U be what the design's weights would add to the
score of the effects that areas share. Then U = I·b + e, where b is the bias of those effects, I is
their information under the design's weights, and e is noise whose covariance follows from the
model. Each draw is shifted by a draw of b from its posterior. Where the survey is precise, that is
the self-benchmarking of You and Rao (2002). Where it is not, the shift is small.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array

from jaxrr.core.model import Model, Position, likelihood_hyper
from jaxrr.linalg.sparse.design import Matrix, SparseDesign
from jaxrr.linalg.sparse.ordering import Ordering
from jaxrr.linalg.sparse.solver import Linear
from jaxrr.models.data.records import padded
from jaxrr.models.inference.posterior import thinned
from jaxrr.models.inference.residuals import Residuals
from jaxrr.models.spec.structure import Collapsed
from jaxrr.runner.programs import compiled

# A priori, in standard deviations of one answer's score. A wave has little bias of its own, since
# the areas' effects by wave follow the large areas.
BIAS_SD, WAVES_BIAS_SD = 0.08, 0.015
MOST_LEVELS, MOST_EFFECTS = 100, 1000  # of one group, and in all, that are benchmarked
PAIRS = 16  # of draws, over which the scores are averaged


class Bias(NamedTuple):
    """The posterior of the shared effects' bias."""

    places: np.ndarray  # of those effects among the parameters
    mean: np.ndarray
    root: np.ndarray  # times standard normals, it gives the deviations from the mean

    def draws(self, count: int) -> np.ndarray:
        """[effect, draw], whose mean is exact."""
        white = np.random.default_rng(0).standard_normal((count, self.root.shape[1]))
        return self.mean[:, None] + self.root @ (white - white.mean(axis=0)).T


class Linearised(NamedTuple):
    """A model about its posterior mean."""

    ordering: Ordering
    design: SparseDesign
    information: Matrix  # Λ
    reweighted: Callable[[np.ndarray], Matrix]  # Λ, with each cell's weights multiplied by these
    prior: Matrix
    solve: Linear  # with the posterior precision
    unit: float  # the change in a linear predictor that is one SD of an answer's score


def shared_effects(ordering: Ordering) -> np.ndarray:
    """Find the places of the effects that are not areas' own, with the smallest terms first."""
    model, places = ordering.model, np.zeros(0, int)
    for term in sorted(model.terms, key=lambda term: ordering.places[term.name].size):
        own = ordering.places[term.name]
        small = term.columns is not None or own.shape[2] <= MOST_LEVELS
        if term.factor != "area" and small and len(places) + own.size <= MOST_EFFECTS:
            places = np.append(places, own)
    return places


def bias_of(
    draws: Position, centre: Position, at: Linearised, data: Collapsed, residuals: Residuals
) -> Bias:
    """Estimate the bias that comes from scaling the weights within areas.

    Args:
        draws, centre: from the pseudo-posterior, and their mean.
        at: the model about that mean.
        data, residuals: the records with their `expansion`, and their residuals.
    """
    expansion = padded(np.asarray(data.expansion), len(residuals.roots))
    places = shared_effects(at.ordering)
    scaled = at.information[places].toarray()
    designed, squared = (at.reweighted(one)[places].toarray() for one in (expansion, expansion**2))
    # Each effect keeps the information that it had, and so its prior's pull.
    own, information = scaled[:, places].diagonal(), designed[:, places]
    rates = np.divide(information.diagonal(), own, out=np.ones(len(own)), where=own > 1e-12)
    scores, variances = _mean_scores(draws, centre, at.ordering.model)
    unbiased = scores + _ratio_bias(data, residuals, variances)
    totals = Matrix(np.stack([scores.ravel(), (unbiased * expansion).ravel()]))
    totals = at.design.by_parameter(totals @ at.design.rows[: scores.size]).toarray()[:, places]
    gained = totals[1] - rates * totals[0]
    # The variance of U is that of its residuals, less what the fitted effects have taken from them.
    pull = designed - rates[:, None] * scaled
    noise = squared[:, places] - information * rates - rates[:, None] * pull[:, places]
    noise -= pull @ at.solve(np.ascontiguousarray(pull.T))

    # No effect's bias is larger than its own prior would let the effect be.
    sds = np.zeros(at.ordering.size)
    for term in at.ordering.model.terms:
        sds[at.ordering.places[term.name]] = WAVES_BIAS_SD if term.by_wave else BIAS_SD
    precision = at.prior[places][:, places].toarray() + np.diag((sds[places] * at.unit) ** -2)
    white = np.linalg.inv(scipy.linalg.cholesky(precision))
    values, vectors = np.linalg.eigh(white.T @ information @ white)
    seen = values > 1e-7 * values.max(initial=0)
    axes = white @ vectors[:, seen]
    measure = (axes / values[seen]).T  # from U to the bias along those axes
    variances, turn = np.linalg.eigh(measure @ noise @ measure.T)
    axes, kept = axes @ turn, 1 / (1 + variances.clip(0))
    return Bias(places, axes @ (kept * (turn.T @ measure @ gained)), axes * np.sqrt(1 - kept))


def _ratio_bias(data: Collapsed, residuals: Residuals, variances: np.ndarray) -> np.ndarray:
    """[step, cell]: the part of the scores that small areas' effects have taken for their own.

    An answer pulls its area's effect in proportion to its weight. Where weights depend on answers,
    every small area is biased the same way, as a ratio estimate is, and the nation adds them up.
    """
    records, (steps, cells) = data.records, variances.shape
    areas, mass = records.areas, records.weights * records.trials
    typical = np.bincount(areas, mass * records.weights) / np.bincount(areas, mass).clip(1e-300)
    pulls = mass * (records.weights - typical[areas])
    sums = np.stack([np.bincount(data.cell, pulls * one, cells) for one in residuals.by_record.T])
    leverage = variances * np.einsum("ckk->kc", residuals.information)[:steps]
    return leverage * np.einsum("cks,sc->kc", residuals.roots[:, :steps], sums)


def _mean_scores(draws: Position, centre: Position, model: Model) -> np.ndarray:
    """The scores' means and the linear predictors' variances, each as [step, cell].

    Pairs of draws on either side of the mean leave the scores no linear error.
    """
    some = thinned(draws, PAIRS).effects
    both = {k: np.concatenate([one, 2 * centre.effects[k] - one]) for k, one in some.items()}
    return np.asarray(compiled(_averaged)(model, both, centre), float)


def _averaged(model: Model, effects: dict[str, Array], centre: Position) -> Array:
    hyper = {k: one.astype(model.dtype) for k, one in likelihood_hyper(centre.hypers).items()}
    middle = model.predictor(centre.effects)

    def add(total: Array, draw: dict[str, Array]) -> tuple[Array, None]:
        predictor = model.predictor(draw)
        scores = model.family.scores(model.typed_cells, predictor, hyper)[: model.steps]
        return total + jnp.stack([scores, (predictor - middle) ** 2]), None

    nothing = jnp.zeros((2, *middle.shape), model.dtype)
    return jax.lax.scan(add, nothing, effects)[0] / len(next(iter(effects.values())))
