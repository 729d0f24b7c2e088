"""The effects given the hyperparameters, were the log likelihood quadratic.

They are then Gaussian, so one factorization turns standard normals into effects and integrates
the effects out. NUTS moves in those standard normals, and the variational fit climbs the integral.
"""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrr.core.model import Model
from jaxrr.core.priors.precisions import Effects, Field, Hyper
from jaxrr.linalg.design_matrix import DesignMatrix, Rows
from jaxrr.linalg.gram import gram
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.solver import Precision, solve_gaussian
from jaxrr.linalg.systems import by_system, each_system, joined

Scalar = Float[Array, ""]


class Quadratic(NamedTuple):
    """gradient·δ − δ'·curvature·δ/2, where δ is the effects less their centre."""

    centre: dict[str, Effects]
    gradient: dict[str, Effects]
    curvature: Precision  # with a first axis of systems


class Solved(NamedTuple):
    """The effects that some standard normals stand for."""

    effects: dict[str, Effects]
    log_root: Scalar  # half the log determinant of their precision
    log_evidence: Scalar  # with the effects integrated out
    log_unused: Scalar  # the density of the standard normals that a field's constraint left out


def expand(
    design: DesignMatrix, layout: Layout, centre: dict[str, Effects], scores: Rows, weights: Rows
) -> Quadratic:
    """From each row's first derivative, and its second with the sign turned."""
    curvature = each_system(layout.likelihood, gram(layout, design, weights))
    return Quadratic(centre, design.project(scores), curvature)


def solve(
    layout: Layout,
    quadratic: Quadratic,
    hypers: dict[str, Hyper],
    white: dict[str, Effects] | None = None,
) -> Solved:
    """The effects that the standard normals `white` stand for: without them, the mean."""
    model, count = layout.model, len(quadratic.curvature.corner)
    hypers = {term.name: hypers[term.name] for term in model.terms}
    log_prior, pull = jax.value_and_grad(model.log_prior)(quadratic.centre, hypers)
    linear = jax.tree.map(jnp.add, quadratic.gradient, pull)
    white = jax.tree.map(jnp.zeros_like, linear) if white is None else white

    def solve_system(system: tuple) -> tuple:
        curvature, (linear, white, hypers) = system
        priors = {term.name: model.prior_precision(term, hypers[term.name]) for term in model.terms}
        variance = cast(Field, priors[layout.field.name]).variance if layout.field else None
        precision = layout.with_priors(curvature, priors)
        solved = solve_gaussian(
            layout.tree, precision, layout.pack(linear), layout.pack(white), variance
        )
        return layout.unpack(solved.draw), *solved[1:]

    systems = quadratic.curvature, by_system(model, (linear, white, hypers))
    # A loop, because `vmap` would batch the calls to LAPACK (see `unbatched_on_cpu`).
    shifts, roots, gains, unused = (
        lax.map(solve_system, systems) if count > 1 else each_system(solve_system, systems)
    )
    effects = jax.tree.map(jnp.add, quadratic.centre, joined(shifts))
    return Solved(
        effects, roots.sum(), log_prior + gains.sum() - roots.sum(), -jnp.sum(unused**2) / 2
    )


def unbounded(model: Model, hypers: dict[str, Hyper]) -> dict[str, Hyper]:
    """Each hyperparameter as the logit of its place on the unit interval."""
    return {
        owner: {
            name: jax.scipy.special.logit(prior.to_unit(hypers[owner][name])).astype(model.dtype)
            for name, prior in priors.items()
        }
        for owner, priors in model.hyperpriors.items()
        if owner in hypers
    }


def bounded(model: Model, logits: dict[str, Hyper]) -> tuple[dict[str, Hyper], Scalar]:
    """The inverse of `unbounded`, and the log prior density of the logits."""
    hypers: dict[str, Hyper] = {owner: {} for owner in logits}
    density, priors = jnp.zeros((), model.dtype), model.hyperpriors
    for owner in logits:
        for name, prior in priors[owner].items():
            logit = logits[owner][name]
            unit = jax.nn.sigmoid(logit)
            hypers[owner][name] = prior.from_unit(unit).astype(model.dtype)
            density += jnp.sum(prior.log_density(unit) + 2 * jnp.log(unit) - logit)
    return hypers, density.astype(model.dtype)
