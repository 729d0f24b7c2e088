"""The update of a term's variances and correlations, with its effects as good as integrated out.

Given the Pólya-Gamma variables and the other terms, the likelihood of a term's effects is
Gaussian. Were its precision diagonal, a scalar filter over waves would integrate the effects out
exactly. So the effects are whitened by that filter, the hyperparameters are slice sampled with
the whitened effects held fixed, and the effects are rebuilt. The off-diagonal part enters the
slice's density, which keeps the step exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrr.kernels.model import Model, Term
from jaxrr.kernels.priors import Effects, Hyper, Transition, lagged

CANDIDATES = 15  # enough shrinking for a slice a thousandth of the unit interval wide
EDGE = 1e-6  # keeps variances and their inverses finite in float32


class Evidence(NamedTuple):
    """The log likelihood linear·x − x'(diag(precision) + rest)x/2 of a term's effects x."""

    linear: Effects
    precision: Effects
    rest: Float[Array, "wave step column column"] | None = None


class _Filtered(NamedTuple):
    """effects[t] | effects[t − 1], data ~ N(offset + slope·effects[t − 1], sd²)."""

    offset: Effects
    slope: Effects | None
    sd: Effects
    log_evidence: Effects

    def whiten(self, effects: Effects) -> Effects:
        mean = self.offset if self.slope is None else self.offset + self.slope * lagged(effects)
        return (effects - mean) / self.sd

    def rebuild(self, white: Effects) -> Effects:
        fresh = self.offset + self.sd * white
        if self.slope is None:
            return fresh

        def forward(before: Array, wave: tuple[Array, Array]) -> tuple[Array, Array]:
            now = wave[0] + wave[1] * before
            return now, now

        return lax.scan(forward, jnp.zeros_like(fresh[0]), (fresh, self.slope))[1]


def _filter(prior: Transition, evidence: Evidence) -> _Filtered:
    """The backward information filter: each wave's evidence, with that of the later ones."""
    linear, precision, variance = evidence.linear, evidence.precision, prior.variance

    def backward(later: Array, wave: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        own, slope, variance = wave
        total = own + later
        passed = slope / (1 + variance * total[1])
        return total * jnp.stack([passed, passed * slope]), total

    if prior.slope is not None:
        own = jnp.stack([linear, precision], axis=1)
        waves = (own, prior.slope, variance)
        total = lax.scan(backward, jnp.zeros_like(own[0]), waves, reverse=True)[1]
        linear, precision = total[:, 0], total[:, 1]
    kept = 1 / (1 + variance * precision)
    offset = variance * kept * linear
    slope = None if prior.slope is None else prior.slope * kept
    return _Filtered(
        offset, slope, jnp.sqrt(variance * kept), (offset * linear + jnp.log(kept)) / 2
    )


def uniforms_shape(model: Model, term: Term) -> tuple[int, int, int]:
    """Of the uniforms that one update takes."""
    return len(term.prior.hyperpriors), CANDIDATES + 1, model.hyper_shape(term)[0]


def update_hyper(
    uniforms: Array, model: Model, term: Term, hyper: Hyper, effects: Effects, evidence: Evidence
) -> tuple[Hyper, Effects]:
    hyperpriors = term.prior.hyperpriors

    def natural(units: Array) -> Hyper:
        named = zip(hyperpriors.items(), units[..., None, None], strict=True)
        return {name: hyperprior.from_unit(unit) for (name, hyperprior), unit in named}

    def filtered(hyper: Hyper) -> _Filtered:
        return _filter(model.transition(term, hyper), evidence)

    white = filtered(hyper).whiten(effects)

    def log_density(units: Float[Array, "hyper group"]) -> Float[Array, " group"]:
        conditional = filtered(natural(units))
        density = conditional.log_evidence
        if evidence.rest is not None:
            moved = conditional.rebuild(white)
            pulled = jnp.einsum("tkab,tkb->tka", evidence.rest, moved, precision="highest")
            density -= moved * pulled / 2
        total = density.reshape(units.shape[1], -1).sum(axis=1)
        return total + sum(map(lambda p, u: p.log_density(u), hyperpriors.values(), units))

    def move(coordinate: Array, units: Array) -> Array:
        chosen = (jnp.arange(len(units)) == coordinate)[:, None]
        along = jax.vmap(lambda unit: log_density(jnp.where(chosen, unit, units)))
        return jnp.where(chosen, _slice(uniforms[coordinate], along, units[coordinate]), units)

    units = jnp.stack([prior.to_unit(hyper[name]).ravel() for name, prior in hyperpriors.items()])
    hyper = natural(lax.fori_loop(0, len(units), move, units))
    return hyper, filtered(hyper).rebuild(white)


def _slice(uniforms: Array, log_density: Callable[[Array], Array], start: Array) -> Array:
    """Neal's shrinking slice sampler on (0, 1).

    Its candidates do not depend on the density, so they are all tried at once, with no loop on
    data. The start is the last of them, and is always in the slice.
    """

    def shrink(bounds: tuple[Array, Array], uniform: Array) -> tuple[tuple[Array, Array], Array]:
        low, high = bounds
        point = low + uniform * (high - low)
        return (jnp.where(point < start, point, low), jnp.where(point < start, high, point)), point

    whole = (jnp.full_like(start, EDGE), jnp.full_like(start, 1 - EDGE))
    points = jnp.concatenate([lax.scan(shrink, whole, uniforms[1:])[1], start[None]])
    density = log_density(points)
    inside = density - density[-1] >= jnp.log1p(-uniforms[0])
    return jnp.take_along_axis(points, jnp.argmax(inside, axis=0)[None], axis=0)[0]
