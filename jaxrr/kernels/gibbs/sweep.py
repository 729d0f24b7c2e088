"""The Pólya-Gamma Gibbs sampler, for every family that is a product of binomials.

With ω ~ PG(trials, logit) and κ = successes − trials/2, the effects are jointly Gaussian with
precision D'·diag(ω)·D + P and linear term D'κ + P·mean, where P is their prior precision.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxrr.kernels.gibbs.gaussian import gaussian_sweep
from jaxrr.linalg.design_matrix import FEW_ROWS, DesignMatrix, Rows
from jaxrr.core.model import Model, Position
from jaxrr.kernels.gibbs.rare import rare_update
from jaxrr.random import polya_gamma_sampler
from jaxrr.random.uniform import seeds


class GibbsState(NamedTuple):
    position: Position


class GibbsInfo(NamedTuple):
    is_finite: Bool[Array, ""]  # False from the first sweep in which the precision broke down


def binomial_rows(model: Model) -> tuple[DesignMatrix, Rows, Rows]:
    """The design, trials and successes of the steps that cells reach."""
    if not model.is_binomial:
        raise ValueError("This likelihood is not a product of binomials: use NUTS.")
    trials, successes = model.binomials()
    if model.rows is None or model.rows >= trials.size or trials.size <= FEW_ROWS:
        step, cell = jnp.indices(trials.shape).reshape(2, -1)
        return DesignMatrix(model, step, cell), trials.ravel(), successes.ravel()
    size = model.rows
    step, cell = jnp.nonzero(trials, size=size, fill_value=0)
    reached = jnp.count_nonzero(trials)
    # A bound that is too low must show, rather than drop data in silence.
    used = jnp.where(reached > size, jnp.nan, (jnp.arange(size) < reached).astype(model.dtype))
    return DesignMatrix(model, step, cell), trials[step, cell] * used, successes[step, cell] * used


def polya_gamma_gibbs(model: Model, relaxation: float = -0.4) -> SamplingAlgorithm:
    """One step is a sweep: rare answers' effects, ω, all Gaussian terms, each term's variances.

    `relaxation` is Adler's α, between −1 and 0: the joint draw lands on the far side of its mean,
    which offsets the lag that ω brings. The model's arrays may be traced.
    """
    design, trials, successes = binomial_rows(model)
    update_rare = rare_update(design, trials, successes)
    # Rounding ω to float32 is far below its own noise, even where the sums need float64.
    draw_omega = polya_gamma_sampler(trials.astype(jnp.float32))
    given_omega = gaussian_sweep(design, trials, relaxation)
    linear = design.project(successes - trials / 2)

    def init(position: Position | None = None, rng_key: PRNGKeyArray | None = None) -> GibbsState:
        return GibbsState(model.initial_position(rng_key) if position is None else position)

    def step(rng_key: PRNGKeyArray, state: GibbsState) -> tuple[GibbsState, GibbsInfo]:
        rare_seed, omega_seed, effects_seed = seeds(rng_key, (3,))
        effects, hypers = state.position
        effects, logits = update_rare(rare_seed, effects, design.logits(effects))
        omega_key = jax.random.wrap_key_data(omega_seed, impl="threefry2x32")
        gram = design.gram(draw_omega(omega_key, logits.astype(jnp.float32)).astype(model.dtype))
        position = given_omega(effects_seed, gram, linear, Position(effects, hypers))
        total = sum(effects.sum() for effects in position.effects.values())
        return GibbsState(position), GibbsInfo(jnp.isfinite(total))

    return SamplingAlgorithm(init, step)
