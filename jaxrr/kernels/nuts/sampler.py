"""NUTS on the marginal pseudo-likelihood, for every likelihood.

The sampler moves standard normals, and `quadratic.solve` turns them into effects by the Gaussian
that the likelihood's curvature at the mode and the *present* hyperparameters imply. So a variance
makes no funnel, however much or little the data say of its effects. The remaining coordinates
(hyperparameters, the likelihood's too, and gaps between cutpoints) get axes of their own. Where a
prior has jumps, that Gaussian is conditional on their indicators, which Metropolis steps move.
"""

from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation
from blackjax.mcmc.hmc import HMCState
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrr.core.model import Model, Position, likelihood_hyper
from jaxrr.core.priors.precisions import Hyper
from jaxrr.kernels.jumps import Cavity, Jumped, cavities, given_jumps, likelier, log_odds, no_jumps
from jaxrr.kernels.modes import Axes, first_axes, maximise, refine_axes
from jaxrr.kernels.nuts import flips, ordering
from jaxrr.kernels.quadratic import Quadratic, bounded, expand, solve, unbounded
from jaxrr.linalg.design_matrix import DesignMatrix
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.plan import turns
from jaxrr.linalg.solver import Vector
from jaxrr.platforms import unbatched_on_cpu
from jaxrr.random.uniform import uniforms

ROUNDS = 5  # of taking the curvature afresh and climbing to the mode
ROUGH_ROUNDS, MORE_FOR_JUMPS = 3, 2
MOST_DOUBLINGS = 8


class Geometry(NamedTuple):
    """A point is `origin` plus the sampler's coordinates, the last of them along `axes`."""

    quadratic: tuple[Quadratic, ...]  # of each of the model's turns
    origin: Vector
    axes: Axes
    jumped: Jumped  # the present indicators, and the one part that changes from step to step

    def point(self, coordinates: Vector) -> Vector:
        """Map the sampler's coordinates to white noise and unconstrained hyperparameters."""
        white = len(coordinates) - len(self.axes)
        along = jnp.matmul(coordinates[white:], self.axes, precision="highest")
        return self.origin + along + coordinates.at[white:].set(0)


class Flipping(NamedTuple):
    """What the proposals of jumps are made from."""

    cavities: dict[str, Cavity]  # at the mode
    share: Float[Array, ""]  # of the indicators that may flip at once


class NutsState(NamedTuple):
    """The model's parameters, and what the sampler has learnt of their posterior."""

    position: Position
    sampler: HMCState
    adaptation: DualAveragingAdaptationState
    geometry: Geometry
    flipping: Flipping


class NutsInfo(NamedTuple):
    """The statistics of one step, under the names that ArviZ gives them."""

    diverging: Bool[Array, ""]
    acceptance_rate: Float[Array, ""]
    energy: Float[Array, ""]
    n_steps: Int[Array, ""]
    step_size: Float[Array, ""]


class _Target:
    """The posterior over points: standard normals for the effects, and then everything else.

    Where large factors cross, each turn's effects have a Gaussian of their own.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.layouts = model, []
        left = {term.name for term in model.terms}
        for part in turns(ordering.located(model)):
            self.layouts.append(Layout(part.with_terms(left)))
            left -= {term.name for term in part.terms}
        locations, rest = self._split(model.initial_position())
        self.white = sum(one.size for one in locations.values())
        self._as_effects, self._as_rest = ravel_pytree(locations)[1], ravel_pytree(rest)[1]

    def _split(self, position: Position) -> tuple[dict, tuple[dict, dict]]:
        locations, log_gaps = ordering.split(self.model, position.effects)
        return locations, (unbounded(self.model, position.hypers), log_gaps)

    def expand_at(self, position: Position) -> tuple[tuple[Quadratic, ...], Vector]:
        """The likelihood's expansion at this position, and the point at its peak."""
        model, (locations, rest) = self.model, self._split(position)
        predictor = model.predictor(ordering.join(model, locations, rest[1])[0])
        rows = _slopes_and_curvatures(model, predictor, likelihood_hyper(position.hypers))
        quadratics = tuple(
            expand(DesignMatrix(layout.model), layout, _of(layout, locations), *rows)
            for layout in self.layouts
        )
        return quadratics, jnp.pad(ravel_pytree(rest)[0].astype(model.dtype), (self.white, 0))

    def position(
        self, quadratics: tuple[Quadratic, ...], jumped: Jumped, point: Vector
    ) -> tuple[Position, Array]:
        """With the log of the Jacobian and of the hyperparameters' prior."""
        logits, log_gaps = self._as_rest(point[self.white :])
        hypers, density = bounded(self.model, logits)
        locations: dict[str, Array] = {}
        for layout, quadratic in zip(self.layouts, quadratics, strict=True):
            white = _of(layout, self._as_effects(point[: self.white]))
            solved = solve(layout, quadratic, given_jumps(hypers, jumped), white)
            locations |= solved.effects
            density += solved.log_unused - solved.log_root
        effects, log_jacobian = ordering.join(self.model, locations, log_gaps)
        return Position(effects, hypers), density + log_jacobian

    def log_density(
        self, quadratics: tuple[Quadratic, ...], jumped: Jumped, point: Vector
    ) -> tuple[Array, Position]:
        position, rest = self.position(quadratics, jumped, point)
        log_prior = self.model.log_prior(position.effects, given_jumps(position.hypers, jumped))
        return self.model.log_likelihood(position) + (log_prior + rest), position

    def cavities(
        self, quadratics: tuple[Quadratic, ...], jumped: Jumped, hypers: dict[str, Hyper]
    ) -> dict[str, Cavity]:
        """The likelihood of each innovation that may jump, by the quadratics."""

        def log_determinant(jumped: Jumped) -> tuple[Array, dict[str, Array]]:
            pairs = zip(self.layouts, quadratics, strict=True)
            solved = [solve(*pair, given_jumps(hypers, jumped)) for pair in pairs]
            mean = {name: one for part in solved for name, one in part.effects.items()}
            return 2 * jnp.stack([part.log_root for part in solved]).sum(), mean

        if not jumped:
            return {}
        slopes, mean = jax.grad(log_determinant, has_aux=True)(jumped)
        return cavities(self.model, hypers, jumped, mean, slopes)


def _of(layout: Layout, effects: dict[str, Array]) -> dict[str, Array]:
    return {name: effects[name] for name in layout.shapes}


def _slopes_and_curvatures(model: Model, predictor: Array, hyper: dict) -> tuple[Array, Array]:
    """Of the log likelihood, by each step of each cell, or by all at once if they are ordered."""
    family, cells, steps = model.family, model.typed_cells, model.steps
    scores = family.scores(cells, predictor, hyper)[:steps]
    information = family.information(cells, predictor, hyper)[:steps, :steps]
    weights = jnp.diagonal(information).T
    if model.ordered:
        scores, weights = scores.sum(axis=0), information.sum(axis=(0, 1))
    if not family.log_concave:
        # Where randomized answers push the trait against 0 or 1, Fisher's information about a shift
        # of all predictors is hundreds of times less than the observed.
        def log_likelihood(shift: Array) -> Array:
            return family.log_density(cells, predictor + shift, hyper).sum()

        observed = -jax.jacfwd(jax.jacfwd(log_likelihood))(jnp.zeros((), model.dtype))
        weights *= jnp.maximum(observed / (jnp.abs(information.sum()) + 1e-12), 1)
    return scores.ravel(), jnp.maximum(weights, 0).ravel()


@jax.jit  # so that every use shares one trace
def _density(
    model: Model, quadratic: tuple[Quadratic, ...], jumped: Jumped, point: Vector
) -> tuple[Array, Vector, Position]:
    with_gradient = jax.value_and_grad(_Target(model).log_density, argnums=2, has_aux=True)
    (value, position), gradient = with_gradient(quadratic, jumped, point)
    return value, gradient, position


def _in_coordinates(
    model: Model, geometry: Geometry, coordinates: Vector
) -> tuple[Array, Vector, Position]:
    point, pull_back = jax.vjp(geometry.point, coordinates)
    value, gradient, position = _density(model, geometry.quadratic, geometry.jumped, point)
    return value, pull_back(gradient)[0], position


@jax.jit
def _position(model: Model, geometry: Geometry, coordinates: Vector) -> Position:
    return _Target(model).position(
        geometry.quadratic, geometry.jumped, geometry.point(coordinates)
    )[0]


@unbatched_on_cpu
def _find_mode(
    model: Model, start: Position
) -> tuple[Position, HMCState, Geometry, dict[str, Cavity]]:
    target = _Target(model)
    expand_at = jax.jit(target.expand_at)
    rounds = ROUNDS + MORE_FOR_JUMPS * bool(model.jumps)

    def climb(turn: Array, carry: tuple) -> tuple:
        position, _, before, _ = carry
        quadratic, origin = expand_at(position)
        cavity = target.cavities(quadratic, before.jumped, position.hypers)
        wanted = likelier(model, before.jumped, log_odds(model, position.hypers, cavity))
        # Early quadratics are too rough to judge jumps by, and the last is for the final ones.
        judging = (turn >= ROUGH_ROUNDS) & (turn < rounds - 1)
        jumped = jax.tree.map(lambda *pair: jnp.where(judging, *pair), wanted, before.jumped)
        axes = refine_axes(lambda x: _density(model, quadratic, jumped, x)[:2], origin, before.axes)
        geometry = Geometry(quadratic, origin, axes, jumped)
        peak = maximise(lambda x: _in_coordinates(model, geometry, x)[:2], jnp.zeros_like(origin))
        return _position(model, geometry, peak.point), HMCState(*peak), geometry, cavity

    quadratic, blank = jax.tree.map(jnp.zeros_like, expand_at.eval_shape(start))
    axes = first_axes(len(blank) - target.white, len(blank), model.dtype)
    geometry = Geometry(quadratic, blank, axes, no_jumps(model))
    unknown = {name: Cavity(zeros, zeros) for name, zeros in geometry.jumped.items()}
    first = start, HMCState(blank, blank.sum(), blank), geometry, unknown
    return lax.fori_loop(0, rounds, climb, first)


def _trajectory(
    key: PRNGKeyArray, model: Model, geometry: Geometry, sampler: HMCState, step_size: Array
) -> tuple[HMCState, NutsInfo]:
    def cast(tree: Any, dtype: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf.astype(dtype), tree)

    # blackjax's trees work only in JAX's default type, which need not be the model's.
    def with_gradient(coordinates: Vector) -> tuple[Array, Vector]:
        return cast(_in_coordinates(model, geometry, coordinates.astype(model.dtype))[:2], float)

    log_density = jax.custom_vjp(lambda coordinates: with_gradient(coordinates)[0])
    log_density.defvjp(with_gradient, lambda gradient, scale: (scale * gradient,))
    sampler, size = cast((sampler, step_size), float)
    mass = jnp.ones_like(sampler.position)
    algorithm = blackjax.nuts(log_density, size, mass, max_num_doublings=MOST_DOUBLINGS)
    sampler, info = algorithm.step(key, sampler)
    sampler, rate, energy = cast((sampler, info.acceptance_rate, info.energy), model.dtype)
    report = NutsInfo(info.is_divergent, rate, energy, info.num_integration_steps, step_size)
    return sampler, report


def _flip_jumps(key: PRNGKeyArray, model: Model, state: NutsState) -> tuple[NutsState, Array]:
    """Metropolis steps on the indicators, and their mean chance of acceptance."""
    coordinates = state.sampler.position

    def attempt(now: NutsState, number: Array) -> tuple[NutsState, Array]:
        # The first round flips nothing, and so finds the position where the trajectory ended.
        share = jnp.where(number > 0, now.flipping.share, 0)
        for_flips, for_test = jax.random.split(jax.random.fold_in(key, number))
        odds = log_odds(model, now.position.hypers, now.flipping.cavities)
        jumped, log_ratio = flips.propose(for_flips, now.geometry.jumped, odds, share)
        geometry = now.geometry._replace(jumped=jumped)
        value, gradient, position = _in_coordinates(model, geometry, coordinates)
        gain = value - now.sampler.logdensity + log_ratio
        chance = jnp.where(jnp.isfinite(gain + gradient.sum()), jnp.exp(jnp.minimum(gain, 0)), 0)
        accepted = (number == 0) | (uniforms(for_test, (), model.dtype) < chance)
        position, sampler, jumped = jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old),
            (position, HMCState(coordinates, value, gradient), jumped),
            (now.position, now.sampler, now.geometry.jumped),
        )
        geometry = geometry._replace(jumped=jumped)
        return now._replace(position=position, sampler=sampler, geometry=geometry), chance

    state, chances = lax.scan(attempt, state, jnp.arange(flips.ATTEMPTS + 1))
    return state, chances[1:].mean()


@unbatched_on_cpu
def _transition(
    key: PRNGKeyArray, model: Model, state: NutsState, step_size: Array
) -> tuple[NutsState, NutsInfo, Array]:
    """The next state, the trajectory's statistics, and the tuned share of flips."""
    if not state.geometry.jumped:
        sampler, info = _trajectory(key, model, state.geometry, state.sampler, step_size)
        position = _position(model, state.geometry, sampler.position)
        return state._replace(position=position, sampler=sampler), info, state.flipping.share
    key, for_flips = jax.random.split(key)
    sampler, info = _trajectory(key, model, state.geometry, state.sampler, step_size)
    state, acceptance = _flip_jumps(for_flips, model, state._replace(sampler=sampler))
    return state, info, flips.tuned(state.flipping.share, acceptance)


def nuts(model: Model, warmup: int | Array = 100, acceptance: float = 0.8) -> SamplingAlgorithm:
    """The No-U-Turn sampler, for a model with any likelihood. Its `init` climbs to the mode.

    Args:
        model: the model and its data. Its arrays may be traced.
        warmup: how many of the first steps tune the step size. They are not draws.
        acceptance: the rate that the step size is tuned to. A higher one gives shorter steps.

    Returns:
        A blackjax algorithm whose state has a `position`.
    """
    model = model.for_gradients()
    first_adaptation, adapt, _ = dual_averaging_adaptation(acceptance)

    def settled(adaptation: Any) -> DualAveragingAdaptationState:
        typed = jax.tree.map(lambda leaf: jnp.asarray(leaf, model.dtype), adaptation)
        return typed._replace(step=jnp.asarray(adaptation.step, jnp.int32))

    def init(position: Position | None = None, rng_key: PRNGKeyArray | None = None) -> NutsState:
        start = model.initial_position(rng_key) if position is None else position
        mode, sampler, geometry, cavity = _find_mode(model, start)
        # Dual averaging aims at ten times this, which is the step that suits a standard normal.
        adaptation = first_adaptation(0.15 * sampler.position.size**-0.25)
        adaptation = adaptation._replace(log_step_size_avg=adaptation.log_step_size)
        flipping = Flipping(cavity, jnp.full((), flips.MOST_SHARE, model.dtype))
        return NutsState(mode, sampler, settled(adaptation), geometry, flipping)

    def step(rng_key: PRNGKeyArray, state: NutsState) -> tuple[NutsState, NutsInfo]:
        before, tuning = state.adaptation, state.adaptation.step <= warmup
        step_size = jnp.exp(jnp.where(tuning, before.log_step_size, before.log_step_size_avg))
        state, info, share = _transition(rng_key, model, state, step_size)
        adaptation, share = jax.tree.map(
            lambda new, old: jnp.where(tuning, new, old),
            (settled(adapt(before, info.acceptance_rate)), share),
            (before, state.flipping.share),
        )
        flipping = state.flipping._replace(share=share)
        return state._replace(adaptation=adaptation, flipping=flipping), info

    return SamplingAlgorithm(init, step)
