"""The effects given the hyperparameters, were the log likelihood quadratic.

They are then Gaussian, so one factorization turns standard normals into effects and integrates
the effects out. NUTS moves in those standard normals, and the variational fit climbs the integral.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrr.linalg.systems import by_system, each_system, joined
from jaxrr.linalg.design_matrix import DesignMatrix, Rows
from jaxrr.linalg.solver import Precision, Vector, factorize
from jaxrr.linalg.layout import Layout
from jaxrr.core.model import Model
from jaxrr.core.priors.over_waves import Effects, Hyper

Scalar = Float[Array, ""]


class Quadratic(NamedTuple):
    """gradient·δ − δ'·curvature·δ/2, where δ is the effects less their centre."""

    centre: dict[str, Effects]
    gradient: dict[str, Effects]
    curvature: Precision  # with a first axis of systems


class Solved(NamedTuple):
    effects: dict[str, Effects]
    log_root: Scalar  # half the log determinant of their precision
    log_evidence: Scalar  # with the effects integrated out


def expand(
    design: DesignMatrix, layout: Layout, centre: dict[str, Effects], scores: Rows, weights: Rows
) -> Quadratic:
    """From each row's first derivative, and its second with the sign turned."""
    curvature = each_system(layout.likelihood, design.gram(weights))
    return Quadratic(centre, design.project(scores), curvature)


def solve(
    layout: Layout, quadratic: Quadratic, hypers: dict[str, Hyper], white: Vector | None = None
) -> Solved:
    """The effects that the standard normals `white` stand for: without them, the mean."""
    model, count = layout.model, len(quadratic.curvature.corner)
    hypers = {term.name: hypers[term.name] for term in model.terms}
    log_prior, pull = jax.value_and_grad(model.log_prior)(quadratic.centre, hypers)
    linear = jax.tree.map(jnp.add, quadratic.gradient, pull)
    white = jnp.zeros(count, model.dtype) if white is None else white

    def solve_system(system: tuple) -> tuple[dict[str, Effects], Scalar, Scalar]:
        curvature, (linear, hypers), white = system
        priors = {term.name: model.transition(term, hypers[term.name]) for term in model.terms}
        factor, mean = factorize(layout.with_priors(curvature, priors), layout.pack(linear))
        return layout.unpack(factor.unwhiten(mean + white)), factor.log_root, jnp.sum(mean**2) / 2

    systems = quadratic.curvature, by_system(model, (linear, hypers)), white.reshape(count, -1)
    # A loop, because `vmap` would batch the calls to LAPACK (see `unbatched_on_cpu`).
    shifts, roots, gains = (
        lax.map(solve_system, systems) if count > 1 else each_system(solve_system, systems)
    )
    effects = jax.tree.map(jnp.add, quadratic.centre, joined(shifts))
    return Solved(effects, roots.sum(), log_prior + gains.sum() - roots.sum())


def unbounded(model: Model, hypers: dict[str, Hyper]) -> dict[str, Hyper]:
    """Each hyperparameter as the logit of its place on the unit interval."""
    return {
        owner: {
            name: jax.scipy.special.logit(prior.to_unit(hypers[owner][name])).astype(model.dtype)
            for name, prior in priors.items()
        }
        for owner, priors in model.hyperpriors.items()
    }


def bounded(model: Model, logits: dict[str, Hyper]) -> tuple[dict[str, Hyper], Scalar]:
    """The inverse of `unbounded`, and the log prior density of the logits."""
    hypers: dict[str, Hyper] = {owner: {} for owner in model.hyperpriors}
    density = jnp.zeros((), model.dtype)
    for owner, priors in model.hyperpriors.items():
        for name, prior in priors.items():
            logit = logits[owner][name]
            unit = jax.nn.sigmoid(logit)
            hypers[owner][name] = prior.from_unit(unit).astype(model.dtype)
            density += jnp.sum(prior.log_density(unit) + 2 * jnp.log(unit) - logit)
    return hypers, density.astype(model.dtype)
