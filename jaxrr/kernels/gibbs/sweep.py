"""The Gibbs sampler, for every likelihood that has Gaussian pseudo-data.

Given the pseudo-data, the effects are jointly Gaussian with precision D'·diag(weights)·D + P and
linear term D'·linear + P·mean, where P is their prior precision.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxrr.core.model import Model, Position
from jaxrr.kernels.gibbs.gaussian import GaussianSweep
from jaxrr.kernels.gibbs.marginal import marginal_updates
from jaxrr.kernels.gibbs.pseudo_data import Drawn, PseudoData, Update, pseudo_data
from jaxrr.linalg.plan import turns
from jaxrr.random.uniform import seeds


class GibbsState(NamedTuple):
    """The sampler's whole state, which is the model's parameters."""

    position: Position


class GibbsInfo(NamedTuple):
    """`is_finite` is False from the first sweep in which the precision broke down."""

    is_finite: Bool[Array, ""]


def polya_gamma_gibbs(model: Model, relaxation: float = -0.4) -> SamplingAlgorithm:
    """The Gibbs sampler. One step is a sweep over every parameter.

    A sweep draws the Pólya-Gamma variables, or the likelihood's own pseudo-data. It then draws all
    effects jointly, each term's hyperparameters, and the likelihood's. Large factors that cross
    take turns.

    Args:
        model: one whose likelihood is a product of binomials, or defines `augment`. Its arrays may
            be traced.
        relaxation: Adler's α, between −1 and 0. The joint draw lands on the far side of its mean,
            which offsets the lag that the latent variables bring. A model with a field has none.

    Returns:
        A blackjax algorithm whose state has a `position`.
    """
    data = pseudo_data(model)
    updates = [_turn(data, part, relaxation) for part in turns(model)]
    updates += marginal_updates(model)

    def init(position: Position | None = None, rng_key: PRNGKeyArray | None = None) -> GibbsState:
        return GibbsState(model.initial_position(rng_key) if position is None else position)

    def step(rng_key: PRNGKeyArray, state: GibbsState) -> tuple[GibbsState, GibbsInfo]:
        seed = seeds(rng_key, (2 + len(updates),))
        position = _in_turn(updates, seed[2:], data.draw(seed[:2], state.position)).position
        total = sum(effects.sum() for effects in position.effects.values())
        return GibbsState(position), GibbsInfo(jnp.isfinite(total))

    return SamplingAlgorithm(init, step)


def _in_turn(updates: Sequence[Update], seed: Array, now: Drawn) -> Drawn:
    for update, own_seed in zip(updates, seed, strict=True):
        now = update(own_seed, now)
    return now


def _turn(data: PseudoData, part: Model, relaxation: float) -> Update:
    """The effects and hyperparameters of some terms, given the other terms and the offset."""
    design = data.design.for_model(part)
    sweep = GaussianSweep(design, data.sizes, relaxation)
    whole = data.design.model
    alone = len(part.terms) == len(whole.terms) and whole.offset(design.index) is None
    fixed = design.project(data.linear) if alone and data.linear is not None else None

    def update(seed: Array, now: Drawn) -> Drawn:
        rest = 0 if alone else now.predictor - design.times(now.position.effects)
        rows = cast(Array, data.linear if now.linear is None else now.linear)
        linear = fixed or design.project(rows - now.weights * rest)
        position = sweep(seed, sweep.gram(now.weights), linear, now.position)
        return now._replace(position=position, predictor=rest + design.times(position.effects))

    return update
