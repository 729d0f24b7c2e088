"""NUTS on the marginal pseudo-likelihood, for every likelihood.

The sampler moves standard normals, and `quadratic.solve` turns them into effects by the Gaussian
that the likelihood's curvature at the mode and the *present* hyperparameters imply. So a variance
makes no funnel, however much or little the data say of its effects. The remaining coordinates
(hyperparameters, the likelihood's too, and gaps between cutpoints) get axes of their own.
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
from jaxrr.kernels.modes import Axes, first_axes, maximise, refine_axes
from jaxrr.kernels.nuts import ordering
from jaxrr.kernels.quadratic import Quadratic, bounded, expand, solve, unbounded
from jaxrr.linalg.design_matrix import DesignMatrix
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.plan import turns
from jaxrr.linalg.solver import Vector
from jaxrr.platforms import unbatched_on_cpu

ROUNDS = 5  # of taking the curvature afresh and climbing to the mode
MOST_DOUBLINGS = 8


class Geometry(NamedTuple):
    """A point is `origin` plus the sampler's coordinates, the last of them along `axes`."""

    quadratic: tuple[Quadratic, ...]  # of each of the model's turns
    origin: Vector
    axes: Axes

    def point(self, coordinates: Vector) -> Vector:
        """Map the sampler's coordinates to white noise and unconstrained hyperparameters."""
        white = len(coordinates) - len(self.axes)
        along = jnp.matmul(coordinates[white:], self.axes, precision="highest")
        return self.origin + along + coordinates.at[white:].set(0)


class NutsState(NamedTuple):
    """The model's parameters, and what the sampler has learnt of their posterior."""

    position: Position
    sampler: HMCState
    adaptation: DualAveragingAdaptationState
    geometry: Geometry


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

    def position(self, quadratics: tuple[Quadratic, ...], point: Vector) -> tuple[Position, Array]:
        """With the log of the Jacobian and of the hyperparameters' prior."""
        logits, log_gaps = self._as_rest(point[self.white :])
        hypers, density = bounded(self.model, logits)
        locations: dict[str, Array] = {}
        for layout, quadratic in zip(self.layouts, quadratics, strict=True):
            solved = solve(
                layout, quadratic, hypers, _of(layout, self._as_effects(point[: self.white]))
            )
            locations |= solved.effects
            density += solved.log_unused - solved.log_root
        effects, log_jacobian = ordering.join(self.model, locations, log_gaps)
        return Position(effects, hypers), density + log_jacobian

    def log_density(self, quadratics: tuple[Quadratic, ...], point: Vector) -> Array:
        position, rest = self.position(quadratics, point)
        return self.model.log_likelihood(position) + (self.model.log_prior(*position) + rest)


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
def _density(model: Model, quadratic: tuple[Quadratic, ...], point: Vector) -> tuple[Array, Vector]:
    return jax.value_and_grad(_Target(model).log_density, argnums=1)(quadratic, point)


def _in_coordinates(model: Model, geometry: Geometry, coordinates: Vector) -> tuple[Array, Vector]:
    point, pull_back = jax.vjp(geometry.point, coordinates)
    value, gradient = _density(model, geometry.quadratic, point)
    return value, pull_back(gradient)[0]


@jax.jit
def _position(model: Model, geometry: Geometry, coordinates: Vector) -> Position:
    return _Target(model).position(geometry.quadratic, geometry.point(coordinates))[0]


@unbatched_on_cpu
def _find_mode(model: Model, start: Position) -> tuple[Position, HMCState, Geometry]:
    target = _Target(model)
    expand_at = jax.jit(target.expand_at)

    def climb(turn: Array, carry: tuple) -> tuple[Position, HMCState, Geometry]:
        quadratic, origin = expand_at(carry[0])
        axes = refine_axes(lambda x: _density(model, quadratic, x), origin, carry[2].axes)
        geometry = Geometry(quadratic, origin, axes)
        peak = maximise(lambda x: _in_coordinates(model, geometry, x), jnp.zeros_like(origin))
        return _position(model, geometry, peak.point), HMCState(*peak), geometry

    quadratic, blank = jax.tree.map(jnp.zeros_like, expand_at.eval_shape(start))
    axes = first_axes(len(blank) - target.white, len(blank), model.dtype)
    first = start, HMCState(blank, blank.sum(), blank), Geometry(quadratic, blank, axes)
    return lax.fori_loop(0, ROUNDS, climb, first)


@unbatched_on_cpu
def _transition(
    key: PRNGKeyArray, model: Model, geometry: Geometry, sampler: HMCState, step_size: Array
) -> tuple[Position, HMCState, NutsInfo]:
    def cast(tree: Any, dtype: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf.astype(dtype), tree)

    # blackjax's trees work only in JAX's default type, which need not be the model's.
    def with_gradient(coordinates: Vector) -> tuple[Array, Vector]:
        return cast(_in_coordinates(model, geometry, coordinates.astype(model.dtype)), float)

    log_density = jax.custom_vjp(lambda coordinates: with_gradient(coordinates)[0])
    log_density.defvjp(with_gradient, lambda gradient, scale: (scale * gradient,))
    sampler, size = cast((sampler, step_size), float)
    mass = jnp.ones_like(sampler.position)
    algorithm = blackjax.nuts(log_density, size, mass, max_num_doublings=MOST_DOUBLINGS)
    sampler, info = algorithm.step(key, sampler)
    sampler, rate, energy = cast((sampler, info.acceptance_rate, info.energy), model.dtype)
    report = NutsInfo(info.is_divergent, rate, energy, info.num_integration_steps, step_size)
    return _position(model, geometry, sampler.position), sampler, report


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
        mode, sampler, geometry = _find_mode(model, start)
        # Dual averaging aims at ten times this, which is the step that suits a standard normal.
        adaptation = first_adaptation(0.15 * sampler.position.size**-0.25)
        adaptation = adaptation._replace(log_step_size_avg=adaptation.log_step_size)
        return NutsState(mode, sampler, settled(adaptation), geometry)

    def step(rng_key: PRNGKeyArray, state: NutsState) -> tuple[NutsState, NutsInfo]:
        before, tuning = state.adaptation, state.adaptation.step <= warmup
        step_size = jnp.exp(jnp.where(tuning, before.log_step_size, before.log_step_size_avg))
        position, sampler, info = _transition(
            rng_key, model, state.geometry, state.sampler, step_size
        )
        after = settled(adapt(before, info.acceptance_rate))
        adaptation = jax.tree.map(lambda new, old: jnp.where(tuning, new, old), after, before)
        return NutsState(position, sampler, adaptation, state.geometry), info

    return SamplingAlgorithm(init, step)
