"""The Pólya-Gamma Gibbs sampler, for every family that is a product of binomials.

With ω ~ PG(trials, logit) and κ = successes − trials/2, the effects are jointly Gaussian with
precision D'·diag(ω)·D + P and linear term D'κ + P·mean, where P is their prior precision.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxrr.kernels.design import FEW_ROWS, Design, Rows, systems
from jaxrr.kernels.families import Stepwise
from jaxrr.kernels.gaussian import Precision, Vector, eliminate, mean_plus, split, unbatched_on_cpu
from jaxrr.kernels.hypers import Evidence, update_hyper
from jaxrr.kernels.layout import Gram, Layout
from jaxrr.kernels.model import Model, Position, Term
from jaxrr.kernels.priors import Effects, Transition
from jaxrr.kernels.rare import rare_update
from jaxrr.kernels.scales import Scales
from jaxrr.random import polya_gamma_sampler
from jaxrr.random.uniform import normal_page, seeds


class GibbsState(NamedTuple):
    position: Position


class GibbsInfo(NamedTuple):
    is_finite: Bool[Array, ""]  # False from the first sweep in which the precision broke down


def binomial_rows(model: Model) -> tuple[Design, Rows, Rows]:
    """The design, trials and successes of the steps that cells reach."""
    if not isinstance(model.family, Stepwise) or model.device is not None:
        raise ValueError("This likelihood is not a product of binomials: use NUTS.")
    trials, successes = model.family.binomials(jnp.asarray(model.cells.counts, model.dtype))
    if model.rows is None or model.rows >= trials.size or trials.size <= FEW_ROWS:
        step, cell = jnp.indices(trials.shape).reshape(2, -1)
        return Design(model, step, cell), trials.ravel(), successes.ravel()
    size = model.rows
    step, cell = jnp.nonzero(trials, size=size, fill_value=0)
    reached = jnp.count_nonzero(trials)
    # A bound that is too low must show, rather than drop data in silence.
    used = jnp.where(reached > size, jnp.nan, (jnp.arange(size) < reached).astype(model.dtype))
    return Design(model, step, cell), trials[step, cell] * used, successes[step, cell] * used


def by_system(model: Model, tree: PyTree) -> PyTree:
    """Give [wave, step, column] arrays a first axis of the systems that are solved apart."""
    count = systems(model)
    return jax.tree.map(lambda x: x.reshape(len(x), count, -1, x.shape[2]).swapaxes(0, 1), tree)


def joined(tree: PyTree) -> PyTree:
    """The inverse of `by_system`."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(x.shape[1], -1, x.shape[3]), tree)


def each_system(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`vmap`, or a loop on a CPU, where a batch only adds copies and a longer program."""
    if len(jax.tree.leaves(arguments)[0]) == 1:
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))
    if jax.default_backend() == "cpu":
        return jax.lax.map(lambda one: function(*one), arguments)
    return jax.vmap(function)(*arguments)


def polya_gamma_gibbs(model: Model, relaxation: float = -0.4) -> SamplingAlgorithm:
    """One step is a sweep: rare answers' effects, ω, all Gaussian terms, each term's variances.

    `relaxation` is Adler's α, between −1 and 0: the joint draw lands on the far side of its mean,
    which offsets the lag that ω brings. The model's arrays may be traced.
    """
    design, trials, successes = binomial_rows(model)
    layout = Layout(model)
    # Rounding ω to float32 is far below its own noise, even where the sums need float64.
    draw_omega = polya_gamma_sampler(trials.astype(jnp.float32))
    update_rare = rare_update(design, trials, successes)
    linear = each_system(layout.pack, by_system(model, design.project(successes - trials / 2)))
    scales = Scales(layout)
    rotations = {
        term.name: None if term.columns is None else _rotation(design, trials, term)
        for term in model.terms
        if term.prior.hyperpriors and term.name not in scales.priors
    }

    def init(position: Position | None = None, rng_key: PRNGKeyArray | None = None) -> GibbsState:
        return GibbsState(model.initial_position(rng_key) if position is None else position)

    def given_omega(seed: Array, gram: Gram, linear: Vector, position: Position) -> Position:
        likelihood = layout.likelihood(gram)
        position = _draw_effects(seed[:2], layout, scales, likelihood, linear, position, relaxation)
        return _update_hypers(seed[2:], layout, gram, likelihood, linear, rotations, position)

    def step(rng_key: PRNGKeyArray, state: GibbsState) -> tuple[GibbsState, GibbsInfo]:
        seed = seeds(rng_key, (1 + systems(model), 2 + len(model.terms)))
        effects, hypers = state.position
        effects, logits = update_rare(seed[0, 0], effects, design.logits(effects))
        omega_key = jax.random.wrap_key_data(seed[0, 1], impl="threefry2x32")
        gram = design.gram(draw_omega(omega_key, logits.astype(jnp.float32)).astype(model.dtype))
        position = by_system(model, Position(effects, hypers))
        position = joined(each_system(given_omega, seed[1:], gram, linear, position))
        total = sum(effects.sum() for effects in position.effects.values())
        return GibbsState(position), GibbsInfo(jnp.isfinite(total))

    return SamplingAlgorithm(init, step)


def posterior(
    layout: Layout,
    likelihood: Precision,
    linear: Vector,
    position: Position,
    flat: Iterable[str] = (),
) -> tuple[Precision, Vector]:
    """The precision and linear term of the effects, with the priors of all but the `flat` terms."""
    terms = layout.model.terms
    priors = {t.name: layout.model.transition(t, position.hypers[t.name]) for t in terms}
    priors |= {name: Transition(jnp.full((), jnp.inf, linear.dtype)) for name in flat}
    pull = layout.pack({t.name: jnp.divide(t.prior.centre, priors[t.name].variance) for t in terms})
    return layout.with_priors(likelihood, priors), linear + pull


def _draw_effects(
    seed: Array,
    layout: Layout,
    scales: Scales,
    likelihood: Precision,
    linear: Vector,
    position: Position,
    relaxation: float,
) -> Position:
    """The border and then its scales, with the blocks integrated out; and last the blocks.

    A draw is mean + α·(present − mean) + √(1 − α²)·noise, the noise having the full covariance.
    """
    margin = _eliminate(*posterior(layout, likelihood, linear, position, scales.priors))
    noise = (1 - relaxation**2) ** 0.5 * normal_page(seed[0], 0, linear.size, linear.dtype)
    (noise, border_noise), present = split(noise, margin.edge), layout.pack(position.effects)
    kept = relaxation * split(present, margin.edge)[1]
    corner = scales.with_priors(margin.corner, position.hypers)
    border = kept + mean_plus(corner, (1 - relaxation) * margin.linear, border_noise)
    border, hypers = scales.update(seed[1], margin, border, position.hypers)
    change = margin.with_border((1 - relaxation) * margin.white_mean + noise, border - kept)
    return Position(layout.unpack(relaxation * present + change), hypers)


_eliminate = unbatched_on_cpu(eliminate)


def _update_hypers(
    seed: Array,
    layout: Layout,
    gram: Gram,
    likelihood: Precision,
    linear: Vector,
    rotations: dict[str, Array | None],
    position: Position,
) -> Position:
    """Those of each term in `rotations`, in turn, given the others' effects."""
    effects, hypers = dict(position.effects), dict(position.hypers)
    for term, own_seed in zip(layout.model.terms, seed, strict=True):
        if term.name not in rotations:
            continue
        name, rotation = term.name, rotations.get(term.name)
        own_linear = layout.read(linear, term) - layout.from_others(likelihood, effects, term)
        evidence = _evidence(own_linear, layout.own_likelihood(gram, term), rotation)
        gaps, rotated = layout.model.gaps(term), _rotate(effects[name], rotation)
        hypers[name], moved = update_hyper(
            own_seed, term.prior, gaps, hypers[name], rotated, evidence
        )
        effects[name] = moved if rotation is None else _rotate(moved, rotation.T)
    return Position(effects, hypers)


def _rotation(design: Design, trials: Rows, term: Term) -> Float[Array, "column column"]:
    """The axes in which a valued term's likelihood is nearest diagonal.

    A prior with hyperparameters is the same in any axes.
    """
    values = jnp.asarray(design.model.factors[term.factor].values)[:, term.columns]
    by_level = design.totals(trials, term.factor, (1, 1, len(values))).ravel()
    return _eigenvectors(jnp.einsum("l,la,lb->ab", by_level, values, values))


@unbatched_on_cpu
def _eigenvectors(matrix: Array) -> Array:
    return jnp.linalg.eigh(matrix)[1]


def _rotate(effects: Array, rotation: Array | None) -> Array:
    return effects if rotation is None else jnp.matmul(effects, rotation, precision="highest")


def _evidence(linear: Effects, own: Array, rotation: Array | None) -> Evidence:
    """The likelihood of one term's effects, given ω and the other terms, in its rotated axes."""
    if rotation is None:
        return Evidence(linear, own)
    own = _rotate(_rotate(own, rotation).swapaxes(2, 3), rotation)
    return Evidence.of(_rotate(linear, rotation), own)
