"""The Pólya-Gamma Gibbs sampler, for every family that is a product of binomials.

With ω ~ PG(trials, logit) and κ = successes − trials/2, the effects are jointly Gaussian with
precision D'·diag(ω)·D + P and linear term D'κ + P·mean, where P is their prior precision.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxrr.kernels.design import Design, Rows, systems
from jaxrr.kernels.families import Stepwise
from jaxrr.kernels.gaussian import Precision, Vector, factorize
from jaxrr.kernels.hypers import Evidence, uniforms_shape, update_hyper
from jaxrr.kernels.layout import Gram, Layout
from jaxrr.kernels.model import Model, Position, Term
from jaxrr.kernels.priors import Effects
from jaxrr.random import polya_gamma_sampler


class GibbsState(NamedTuple):
    position: Position


class GibbsInfo(NamedTuple):
    is_finite: Bool[Array, ""]  # False from the first sweep in which the precision broke down


def binomial_rows(model: Model) -> tuple[Design, Rows, Rows]:
    """The design, trials and successes of the steps that cells reach."""
    if not isinstance(model.family, Stepwise):
        raise ValueError(f"{type(model.family).__name__} is not a product of binomials: use NUTS.")
    trials, successes = model.family.binomials(jnp.asarray(model.cells.counts, model.dtype))
    size = trials.size if model.rows is None else model.rows
    step, cell = jnp.nonzero(trials, size=size, fill_value=0)
    reached = jnp.count_nonzero(trials)
    # A bound that is too low must show, rather than drop data in silence.
    used = jnp.where(reached > size, jnp.nan, jnp.arange(size) < reached).astype(model.dtype)
    return Design(model, step, cell), trials[step, cell] * used, successes[step, cell] * used


def by_system(model: Model, tree: PyTree) -> PyTree:
    """Give [wave, step, column] arrays a first axis of the systems that are solved apart."""
    count = systems(model)
    return jax.tree.map(lambda x: x.reshape(len(x), count, -1, x.shape[2]).swapaxes(0, 1), tree)


def joined(tree: PyTree) -> PyTree:
    """The inverse of `by_system`."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(x.shape[1], -1, x.shape[3]), tree)


def polya_gamma_gibbs(model: Model, relaxation: float = -0.5) -> SamplingAlgorithm:
    """One step is a sweep: ω, all Gaussian terms at once, then each term's hyperparameters.

    `relaxation` is Adler's α, between −1 and 0: the joint draw lands on the far side of its mean,
    which offsets the lag that ω brings. The model's arrays may be traced.
    """
    design, trials, successes = binomial_rows(model)
    layout = Layout(model)
    # Rounding ω to float32 is far below its own noise, even where the sums need float64.
    draw_omega = polya_gamma_sampler(trials.astype(jnp.float32))
    linear = jax.vmap(layout.pack)(by_system(model, design.project(successes - trials / 2)))
    rotations = jax.vmap(lambda gram: _rotations(layout, gram))(design.gram(trials))

    def init(position: Position | None = None, rng_key: PRNGKeyArray | None = None) -> GibbsState:
        return GibbsState(model.initial_position(rng_key) if position is None else position)

    def given_omega(
        key: PRNGKeyArray, gram: Gram, linear: Vector, rotations: dict, position: Position
    ) -> Position:
        effects_key, hypers_key = jax.random.split(key)
        likelihood = layout.likelihood(gram)
        effects = _draw_effects(effects_key, layout, likelihood, linear, position, relaxation)
        score = linear - likelihood.times(effects)
        hypers, by_term = dict(position.hypers), layout.unpack(effects)
        for term, uniforms in _uniforms(hypers_key, model):
            name, before = term.name, by_term[term.name]
            rotation = rotations.get(name)
            evidence = _evidence(layout, gram, term, before, layout.read(score, term), rotation)
            hypers[name], after = update_hyper(
                uniforms, model, term, hypers[name], _rotate(before, rotation), evidence
            )
            by_term[name] = after if rotation is None else _rotate(after, rotation.T)
            score -= likelihood.times(layout.place(by_term[name] - before, term))
        return Position(by_term, hypers)

    def step(rng_key: PRNGKeyArray, state: GibbsState) -> tuple[GibbsState, GibbsInfo]:
        keys = jax.random.split(rng_key, 1 + systems(model))
        omega = draw_omega(keys[0], design.logits(state.position.effects).astype(jnp.float32))
        gram, position = design.gram(omega.astype(model.dtype)), by_system(model, state.position)
        position = joined(jax.vmap(given_omega)(keys[1:], gram, linear, rotations, position))
        total = sum(effects.sum() for effects in position.effects.values())
        return GibbsState(position), GibbsInfo(jnp.isfinite(total))

    return SamplingAlgorithm(init, step)


def posterior(
    layout: Layout, likelihood: Precision, linear: Vector, position: Position
) -> tuple[Precision, Vector]:
    """The precision and linear term of the effects, with their priors added."""
    terms = layout.model.terms
    priors = {t.name: layout.model.transition(t, position.hypers[t.name]) for t in terms}
    pull = layout.pack({t.name: t.prior.centre / priors[t.name].variance for t in terms})
    return layout.with_priors(likelihood, priors), linear + pull


def _draw_effects(
    key: PRNGKeyArray,
    layout: Layout,
    likelihood: Precision,
    linear: Vector,
    position: Position,
    relaxation: float,
) -> Vector:
    """mean + α·(effects − mean) + √(1 − α²)·noise, the noise having the full covariance."""
    factor, white_mean = factorize(*posterior(layout, likelihood, linear, position))
    noise = jax.random.normal(key, linear.shape, linear.dtype)
    white = (1 - relaxation) * white_mean + (1 - relaxation**2) ** 0.5 * noise
    return relaxation * layout.pack(position.effects) + factor.unwhiten(white)


def _uniforms(key: PRNGKeyArray, model: Model) -> list[tuple[Term, Array]]:
    """The terms that have hyperparameters, with their shares of one draw, which compiles once."""
    shapes = [(t, uniforms_shape(model, t)) for t in model.terms if t.prior.hyperpriors]
    pool = jax.random.uniform(key, (sum(math.prod(shape) for _, shape in shapes),), model.dtype)
    shares = []
    for term, shape in shapes:
        share, pool = jnp.split(pool, [math.prod(shape)])
        shares.append((term, share.reshape(shape)))
    return shares


def _rotations(layout: Layout, gram: Gram) -> dict[str, Float[Array, "column column"]]:
    """For each shrunk term with values, the axes in which its likelihood is nearest diagonal.

    Its prior is the same in any axes.
    """
    return {
        term.name: jnp.linalg.eigh(layout.own_likelihood(gram, term).sum((0, 1)))[1]
        for term in layout.model.terms
        if term.prior.hyperpriors and term.columns is not None
    }


def _rotate(effects: Array, rotation: Array | None) -> Array:
    return effects if rotation is None else jnp.matmul(effects, rotation, precision="highest")


def _evidence(
    layout: Layout, gram: Gram, term: Term, effects: Effects, score: Effects, rotation: Array | None
) -> Evidence:
    """The likelihood of one term's effects, given ω and the other terms."""
    own = layout.own_likelihood(gram, term)
    if rotation is None:
        return Evidence(score + own * effects, own)
    linear = score + jnp.einsum("tkab,tkb->tka", own, effects, precision="highest")
    own = _rotate(_rotate(own, rotation).swapaxes(2, 3), rotation)
    rest = jnp.where(jnp.eye(len(rotation), dtype=bool), 0, own)
    return Evidence(_rotate(linear, rotation), jnp.diagonal(own, axis1=2, axis2=3), rest)
