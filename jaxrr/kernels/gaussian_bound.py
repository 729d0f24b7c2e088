"""A variational fit with all Gaussian terms in one factor, for products of binomials.

The best Gaussian is the prior times a quadratic for each row, whose slope and curvature are the
row's own, averaged over that Gaussian (Opper and Archambeau, 2009). So its covariance comes from
n·p(1 − p), and not from E[ω], which overstates what a rare answer tells. A pass over the rows
renews the quadratics. Between passes the hyperparameters climb the bound with the effects
integrated out, which takes in every lagged covariance.

The hyperparameters' own factor is then the prior times that integral. It is too skewed for any
Gaussian, so draws come from it by Hamiltonian moves, which never touch the rows.
"""

from typing import NamedTuple

import blackjax
import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from blackjax.mcmc.hmc import HMCState
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrr.kernels.design import Design, Rows
from jaxrr.kernels.gaussian import Vector, unbatched_on_cpu
from jaxrr.kernels.gibbs import binomial_rows
from jaxrr.kernels.layout import Layout
from jaxrr.kernels.model import Model, Position
from jaxrr.kernels.modes import Axes, first_axes, maximise, refine_axes
from jaxrr.kernels.priors import Effects, Hyper
from jaxrr.kernels.quadratic import Quadratic, Scalar, bounded, expand, solve, unbounded

MOST_PASSES = 100
LEAST_RISE = 0.01  # of the bound in a pass
REFINEMENTS = 3  # of the hyperparameters' axes
LEAPFROGS, STEP_SIZES = 4, (0.2, 0.65)  # about a quarter turn of a standard normal
BATCH = 8  # draws of the effects that share their hyperparameters, and so one factorization


class VariationalInfo(NamedTuple):
    bound: Scalar  # on the log evidence, up to a constant
    passes: Int[Array, ""]
    converged: Bool[Array, ""]


class Approximation(NamedTuple):
    quadratic: Quadratic
    centre: Vector  # of the hyperparameters' logits
    axes: Axes
    info: VariationalInfo


class VariationalState(NamedTuple):
    position: Position
    approximation: Approximation
    sampler: HMCState
    batch: Position
    turn: Int[Array, ""]  # the next draw's place in the batch


class _Sites(NamedTuple):
    """Each row's quadratic, about its logit at the mean."""

    scores: Rows
    weights: Rows


class _Fitted(NamedTuple):
    bound: Scalar
    mean: dict[str, Effects]
    logits: Vector  # of the hyperparameters
    sites: _Sites  # that gave this fit
    wanted: _Sites  # that it asks for


def _hypers(model: Model, logits: Vector) -> tuple[dict[str, Hyper], Scalar]:
    unravel = ravel_pytree(unbounded(model, model.initial_position().hypers))[1]
    return bounded(model, unravel(logits))


def _log_marginal(model: Model, quadratic: Quadratic, logits: Vector) -> Scalar:
    hypers, log_hyperprior = _hypers(model, logits)
    return solve(Layout(model), quadratic, hypers).log_evidence + log_hyperprior


_marginal = jax.jit(jax.value_and_grad(_log_marginal, argnums=2))  # every use shares one trace


def _expected(trials: Rows, successes: Rows, mean: Rows, variance: Rows) -> tuple[Scalar, _Sites]:
    """The expected log likelihood, by Gauss-Hermite on three points, and its derivatives."""
    reach = jnp.sqrt(3 * jnp.maximum(variance, 1e-6))
    points = mean - reach, mean, mean + reach
    low, middle, high = map(jax.nn.softplus, points)
    value = jnp.sum(successes * mean - trials * (low + 4 * middle + high) / 6)
    low, middle, high = map(jax.nn.sigmoid, points)
    scores = successes - trials * (low + 4 * middle + high) / 6
    return value, _Sites(scores, trials * (high - low) / (2 * reach))


def _first_sites(design: Design, trials: Rows, successes: Rows, logits: Rows) -> _Sites:
    """The Pólya-Gamma bound at each step's overall share, from which no row can overshoot."""
    shape = (1, design.model.steps, 1)
    passed, reached = (design.totals(rows, "", shape) for rows in (successes, trials))
    size = jnp.abs(jnp.log((passed + 0.5) / (reached - passed + 0.5))) + 1e-3
    weights = trials * design.spread(jnp.tanh(size / 2) / (2 * size), "")
    return _Sites(successes - trials / 2 - weights * logits, weights)


@unbatched_on_cpu
@jax.jit
def _approximate(model: Model, start: Position) -> tuple[Position, Approximation]:
    (design, trials, successes), layout = binomial_rows(model), Layout(model)

    def fit(mean: dict[str, Effects], logits: Vector, sites: _Sites) -> tuple[_Fitted, Quadratic]:
        quadratic, to_rows = jax.vjp(
            lambda weights: expand(design, layout, mean, sites.scores, weights), sites.weights
        )
        if logits.size:
            logits = maximise(lambda x: _marginal(model, quadratic, x), logits).point
        hypers, log_hyperprior = _hypers(model, logits)

        def log_determinant(quadratic: Quadratic) -> tuple[Scalar, tuple]:
            solved = solve(layout, quadratic, hypers)
            return 2 * solved.log_root, (solved.effects, solved.log_evidence)

        # The derivative of the log determinant by a row's weight is the variance of its logit.
        inverse, (moved, log_evidence) = jax.grad(log_determinant, has_aux=True)(quadratic)
        variance, shift = (
            to_rows(inverse)[0],
            design.logits(jax.tree.map(jnp.subtract, moved, mean)),
        )
        expected, wanted = _expected(trials, successes, design.logits(moved), variance)
        assumed = jnp.sum(sites.scores * shift - sites.weights * (shift**2 + variance) / 2)
        bound = expected + (log_evidence + log_hyperprior - assumed)
        sites = _Sites(sites.scores - sites.weights * shift, sites.weights)
        return _Fitted(bound, moved, logits, sites, wanted), quadratic

    fit = jax.jit(fit)

    def take_pass(carry: tuple) -> tuple:
        (best, quadratic), rate, info = carry
        sites = jax.tree.map(lambda old, new: old + rate * (new - old), best.sites, best.wanted)
        tried = fit(best.mean, best.logits, sites)
        rise = tried[0].bound - best.bound
        rounding = 2 * jnp.finfo(model.dtype).eps * jnp.abs(tried[0].bound)
        converged = jnp.abs(rise) < LEAST_RISE * rate + rounding
        kept = (rise > 0) | converged | (info.passes == 0)
        best, quadratic = lax.cond(kept, lambda: tried, lambda: (best, quadratic))
        rate = jnp.where(kept, jnp.minimum(1.5 * rate, 1), rate / 3)
        return (best, quadratic), rate, VariationalInfo(best.bound, info.passes + 1, converged)

    logits = ravel_pytree(unbounded(model, start.hypers))[0].astype(model.dtype)
    sites = _first_sites(design, trials, successes, design.logits(start.effects))
    worst, blank = jnp.full((), -jnp.inf, model.dtype), fit.eval_shape(start.effects, logits, sites)
    first = (
        _Fitted(worst, start.effects, logits, sites, sites),
        jax.tree.map(jnp.zeros_like, blank[1]),
    )
    (best, quadratic), _, info = lax.while_loop(
        lambda carry: ~carry[2].converged & (carry[2].passes < MOST_PASSES),
        take_pass,
        (first, jnp.ones_like(worst), VariationalInfo(worst, jnp.int32(0), jnp.bool(False))),
    )
    mode = Position(best.mean, _hypers(model, best.logits)[0])
    return mode, Approximation(quadratic, *_spread(model, quadratic, best.logits), info)


def _spread(model: Model, quadratic: Quadratic, logits: Vector) -> tuple[Vector, Axes]:
    """The mean and axes of the Gaussian that is nearest the hyperparameters' factor."""

    def refine(turn: Array, gaussian: tuple[Vector, Axes]) -> tuple[Vector, Axes]:
        axes, shift = refine_axes(lambda x: _marginal(model, quadratic, x), *gaussian)
        return gaussian[0] + shift, axes

    axes = first_axes(len(logits), len(logits), model.dtype)
    return lax.fori_loop(0, REFINEMENTS, refine, (logits, axes))


@unbatched_on_cpu
@jax.jit
def _draw(
    key: PRNGKeyArray, model: Model, approximation: Approximation, sampler: HMCState
) -> tuple[HMCState, Position]:
    """Move the hyperparameters along their axes, and draw `BATCH` sets of effects given them."""
    quadratic, centre, axes, _ = approximation
    size_key, move_key, effects_key = jax.random.split(key, 3)

    def log_density(along: Vector) -> Scalar:
        return _log_marginal(model, quadratic, centre + along @ axes)

    if len(axes):
        size = jax.random.uniform(size_key, (), model.dtype, *STEP_SIZES)
        hmc = blackjax.hmc(log_density, size, jnp.ones_like(centre), LEAPFROGS)
        sampler = hmc.step(move_key, sampler)[0]
    hypers, layout = _hypers(model, centre + sampler.position @ axes)[0], Layout(model)
    effects = sum(one.size for one in quadratic.centre.values())
    whites = jax.random.normal(effects_key, (BATCH, effects), model.dtype)
    return sampler, jax.vmap(
        lambda white: Position(solve(layout, quadratic, hypers, white).effects, hypers)
    )(whites)


def variational(model: Model) -> SamplingAlgorithm:
    """`init` fits, until the bound stops rising, and each step is a draw from the fit.

    The model's arrays may be traced.
    """

    def init(
        position: Position | None = None, rng_key: PRNGKeyArray | None = None
    ) -> VariationalState:
        start = model.initial_position() if position is None else position
        mode, approximation = _approximate(model, start)
        # With no density yet, the first move is accepted.
        nothing = jnp.zeros_like(approximation.centre)
        sampler = HMCState(nothing, jnp.full((), -jnp.inf, model.dtype), nothing)
        batch = jax.tree.map(lambda leaf: jnp.stack([leaf] * BATCH), mode)
        return VariationalState(mode, approximation, sampler, batch, jnp.int32(0))

    def step(
        rng_key: PRNGKeyArray, state: VariationalState
    ) -> tuple[VariationalState, VariationalInfo]:
        _, approximation, sampler, batch, turn = state
        sampler, batch = lax.cond(
            turn == 0,
            lambda: _draw(rng_key, model, approximation, sampler),
            lambda: (sampler, batch),
        )
        drawn = jax.tree.map(lambda leaf: leaf[turn], batch)
        state = VariationalState(drawn, approximation, sampler, batch, (turn + 1) % BATCH)
        return state, approximation.info

    return SamplingAlgorithm(init, step)
