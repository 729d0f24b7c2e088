"""A variational fit with all Gaussian terms in one factor, for products of binomials.

The best Gaussian is the prior times a quadratic for each row, whose slope and curvature are the
row's own, averaged over that Gaussian (Opper and Archambeau, 2009). So its covariance comes from
n·p(1 − p), and not from E[ω], which overstates what a rare answer tells. A pass over the rows
renews the quadratics. Between passes the hyperparameters climb the bound with the effects
integrated out, which takes in every lagged covariance.

The hyperparameters' own factor is then the prior times that integral. It is too skewed for any
Gaussian, so draws come from sweeps on the fitted quadratics, which never touch the rows. Likewise
the passes hold the likeliest jumps fixed, and the sweeps sample them.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrr.core.model import Model, Position
from jaxrr.core.priors.precisions import Effects, Hyper
from jaxrr.kernels.gibbs.gaussian import GaussianSweep
from jaxrr.kernels.gibbs.pseudo_data import binomial_rows
from jaxrr.kernels.jumps import Jumped, cavities, given_jumps, likelier, log_odds, no_jumps
from jaxrr.kernels.modes import maximise
from jaxrr.kernels.quadratic import Quadratic, Scalar, bounded, solve, unbounded
from jaxrr.linalg.design_matrix import DesignMatrix, Rows
from jaxrr.linalg.gram import Gram, gram
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.solver import Vector
from jaxrr.linalg.systems import each_system
from jaxrr.platforms import unbatched_on_cpu
from jaxrr.random.uniform import seeds

MOST_PASSES = 100
LEAST_RISE = 0.01  # of the bound in a pass


class VariationalInfo(NamedTuple):
    """How the fit ended. It is the same at every draw."""

    bound: Scalar  # on the log evidence, up to a constant
    passes: Int[Array, ""]
    converged: Bool[Array, ""]


class VariationalState(NamedTuple):
    """The latest draw, and the fit that it came from."""

    position: Position
    gram: Gram  # with `linear`, the Gaussian likelihood that stands in for the rows
    linear: dict[str, Effects]
    info: VariationalInfo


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
    gram: Gram  # of `sites`
    jumped: Jumped  # that gave this fit
    likelier: Jumped  # that it asks for


def _hypers(model: Model, logits: Vector) -> tuple[dict[str, Hyper], Scalar]:
    unravel = ravel_pytree(unbounded(model, model.initial_position().hypers))[1]
    return bounded(model, unravel(logits))


def _log_marginal(model: Model, quadratic: Quadratic, jumped: Jumped, logits: Vector) -> Scalar:
    hypers, log_hyperprior = _hypers(model, logits)
    return (
        solve(Layout(model), quadratic, given_jumps(hypers, jumped)).log_evidence + log_hyperprior
    )


_marginal = jax.value_and_grad(_log_marginal, argnums=3)


def _expected(trials: Rows, successes: Rows, mean: Rows, variance: Rows) -> tuple[Scalar, _Sites]:
    """The expected log likelihood, by Gauss-Hermite on three points, and its derivatives."""
    reach = jnp.sqrt(3 * jnp.maximum(variance, 1e-6))
    points = mean - reach, mean, mean + reach
    low, middle, high = map(jax.nn.softplus, points)
    value = jnp.sum(successes * mean - trials * (low + 4 * middle + high) / 6)
    low, middle, high = map(jax.nn.sigmoid, points)
    scores = successes - trials * (low + 4 * middle + high) / 6
    return value, _Sites(scores, trials * (high - low) / (2 * reach))


def _first_sites(design: DesignMatrix, trials: Rows, successes: Rows, logits: Rows) -> _Sites:
    """The Pólya-Gamma bound at each step's overall share, from which no row can overshoot."""
    shape = (1, design.model.steps, 1)
    passed, reached = (design.totals(rows, None, shape) for rows in (successes, trials))
    size = jnp.abs(jnp.log((passed + 0.5) / (reached - passed + 0.5))) + 1e-3
    weights = trials * design.spread(jnp.tanh(size / 2) / (2 * size), None)
    return _Sites(successes - trials / 2 - weights * logits, weights)


@unbatched_on_cpu
def _approximate(model: Model, start: Position) -> VariationalState:
    (design, trials, successes), layout = binomial_rows(model), Layout(model)
    gram_of = functools.partial(gram, layout, design)

    def fit(mean: dict[str, Effects], logits: Vector, sites: _Sites, jumped: Jumped) -> _Fitted:
        tables, to_rows = jax.vjp(gram_of, sites.weights)
        curvature, to_gram = jax.vjp(lambda one: each_system(layout.likelihood, one), tables)
        quadratic = Quadratic(mean, design.project(sites.scores), curvature)
        if logits.size:
            logits = maximise(lambda x: _marginal(model, quadratic, jumped, x), logits).point
        hypers, log_hyperprior = _hypers(model, logits)

        def log_determinant(quadratic: Quadratic, jumped: Jumped) -> tuple[Scalar, tuple]:
            solved = solve(layout, quadratic, given_jumps(hypers, jumped))
            return 2 * solved.log_root, (solved.effects, solved.log_evidence)

        # The derivative of the log determinant by a row's weight is the variance of its logit.
        derivatives = jax.grad(log_determinant, argnums=(0, 1), has_aux=True)
        (inverse, slopes), (moved, log_evidence) = derivatives(quadratic, jumped)
        odds = log_odds(model, hypers, cavities(model, hypers, jumped, moved, slopes))
        variance = to_rows(*to_gram(inverse.curvature))[0]
        shift = design.times(jax.tree.map(jnp.subtract, moved, mean))
        expected, wanted = _expected(trials, successes, design.predictor(moved), variance)
        assumed = jnp.sum(sites.scores * shift - sites.weights * (shift**2 + variance) / 2)
        bound = expected + (log_evidence + log_hyperprior - assumed)
        sites = _Sites(sites.scores - sites.weights * shift, sites.weights)
        return _Fitted(
            bound, moved, logits, sites, wanted, tables, jumped, likelier(model, jumped, odds)
        )

    def take_pass(carry: tuple) -> tuple:
        best, rate, info = carry
        sites = jax.tree.map(lambda old, new: old + rate * (new - old), best.sites, best.wanted)
        tried = fit(best.mean, best.logits, sites, best.likelier)
        rise = tried.bound - best.bound
        rounding = 2 * jnp.finfo(model.dtype).eps * jnp.abs(tried.bound)
        converged = jnp.abs(rise) < LEAST_RISE * rate + rounding
        kept = (rise > 0) | converged | (info.passes == 0)
        best = lax.cond(kept, lambda: tried, lambda: best._replace(likelier=best.jumped))
        rate = jnp.where(kept, jnp.minimum(1.5 * rate, 1), rate / 3)
        return best, rate, VariationalInfo(best.bound, info.passes + 1, converged)

    logits = ravel_pytree(unbounded(model, start.hypers))[0].astype(model.dtype)
    sites = _first_sites(design, trials, successes, design.predictor(start.effects))
    worst, blank = jnp.full((), -jnp.inf, model.dtype), jax.eval_shape(gram_of, trials)
    none = no_jumps(model)
    first = _Fitted(worst, start.effects, logits, sites, sites, jnp.zeros_like(blank), none, none)
    best, _, info = lax.while_loop(
        lambda carry: ~carry[2].converged & (carry[2].passes < MOST_PASSES),
        take_pass,
        (first, jnp.ones_like(worst), VariationalInfo(worst, jnp.int32(0), jnp.bool(False))),
    )
    mode = Position(best.mean, _hypers(model, best.logits)[0])
    linear = design.project(best.sites.scores + best.sites.weights * design.times(best.mean))
    return VariationalState(mode, best.gram, linear, info)


def variational(model: Model) -> SamplingAlgorithm:
    """A variational fit. Its `init` raises the bound until it stops, and each step is a draw.

    Args:
        model: one whose likelihood is a product of binomials and whose priors are Gaussian, with or
            without jumps. Its arrays may be traced.

    Returns:
        A blackjax algorithm whose state has a `position`.
    """
    if model.scale_mixtures:
        raise ValueError("The variational fit needs Gaussian priors: use Gibbs or NUTS.")
    sweep = GaussianSweep(*binomial_rows(model)[:2], relaxation=0.0)

    def init(
        position: Position | None = None, rng_key: PRNGKeyArray | None = None
    ) -> VariationalState:
        return _approximate(model, model.initial_position() if position is None else position)

    def step(
        rng_key: PRNGKeyArray, state: VariationalState
    ) -> tuple[VariationalState, VariationalInfo]:
        drawn = sweep(seeds(rng_key), state.gram, state.linear, state.position)
        return state._replace(position=drawn), state.info

    return SamplingAlgorithm(init, step)
