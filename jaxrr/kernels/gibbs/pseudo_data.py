"""Gaussian pseudo-data: latent variables, given which a row's likelihood is Gaussian.

It is then linear·predictor − weight·predictor²/2. For a product of binomials, the weight is
ω ~ PG(trials, logit) and `linear` is κ = successes − trials/2 (Polson, Scott and Windle, 2013).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxrr.core.model import Model, Position, likelihood_hyper
from jaxrr.kernels.gibbs.rare import rare_update
from jaxrr.linalg.design_matrix import FEW_ROWS, DesignMatrix, Rows
from jaxrr.random import polya_gamma_sampler
from jaxrr.random.uniform import as_key


class Drawn(NamedTuple):
    """One draw of the pseudo-data, and the position that they were drawn at."""

    position: Position
    predictor: Rows
    weights: Rows
    linear: Rows | None  # None where it is the same in every sweep


Update = Callable[[Array, Drawn], Drawn]  # one part of a sweep, from a seed


class PseudoData(NamedTuple):
    """The rows that a Gibbs sweep works on, and how their pseudo-data are drawn."""

    design: DesignMatrix
    sizes: Rows  # roughly, the weights
    linear: Rows | None  # None where it differs from sweep to sweep
    draw: Callable[[Array, Position], Drawn]  # from two seeds


def pseudo_data(model: Model) -> PseudoData:
    """Pólya-Gamma variables for a product of binomials, and else the likelihood's own."""
    if model.family.binomial:
        return _polya_gamma(model)
    if not model.family.augmented:
        raise ValueError("This likelihood has no Gaussian pseudo-data: use NUTS.")
    design, cells = DesignMatrix(model), model.typed_cells
    augment = model.family.augmenter(cells)

    def draw(seed: Array, position: Position) -> Drawn:
        predictor, hyper = model.predictor(position.effects), likelihood_hyper(position.hypers)
        drawn = augment(as_key(seed[0]), predictor, hyper)
        rows = (jnp.broadcast_to(x, predictor.shape).astype(model.dtype) for x in drawn)
        return Drawn(position, predictor.ravel(), *map(jnp.ravel, rows))

    sizes = cells.counts.sum(axis=0) if model.family.categorical else cells.counts[0]
    return PseudoData(design, jnp.tile(sizes, model.steps), None, draw)


def _polya_gamma(model: Model) -> PseudoData:
    design, trials, successes = binomial_rows(model)
    update_rare = rare_update(design, trials, successes)
    # Rounding ω to float32 is far below its own noise, even where the sums need float64.
    draw_omega = polya_gamma_sampler(trials.astype(jnp.float32), model.most_jumps)

    def draw(seed: Array, position: Position) -> Drawn:
        effects, logits = update_rare(seed[0], position.effects, design.predictor(position.effects))
        omega = draw_omega(as_key(seed[1]), logits.astype(jnp.float32)).astype(model.dtype)
        return Drawn(position._replace(effects=effects), logits, omega, None)

    return PseudoData(design, trials, successes - trials / 2, draw)


def binomial_rows(model: Model) -> tuple[DesignMatrix, Rows, Rows]:
    """The design matrix, trials and successes of the steps that cells reach."""
    if not model.family.binomial:
        raise ValueError("This likelihood is not a product of binomials: use NUTS.")
    trials, successes = model.family.binomials(model.typed_cells.counts)
    if model.rows is None or model.rows >= trials.size or trials.size <= FEW_ROWS:
        return DesignMatrix(model), trials.ravel(), successes.ravel()
    size = model.rows
    step, cell = jnp.nonzero(trials, size=size, fill_value=0)
    reached = jnp.count_nonzero(trials)
    # A bound that is too low must show, rather than drop data in silence.
    used = jnp.where(reached > size, jnp.nan, (jnp.arange(size) < reached).astype(model.dtype))
    return DesignMatrix(model, step, cell), trials[step, cell] * used, successes[step, cell] * used
