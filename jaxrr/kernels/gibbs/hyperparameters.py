"""The update of a term's variances and correlations, with its effects as good as integrated out.

Given the Pólya-Gamma variables and the other terms, the likelihood of a term's effects is
Gaussian. Were its precision diagonal, a scalar filter over waves would integrate the effects out
exactly. So the effects are whitened by that filter, the hyperparameters are slice sampled with
the whitened effects held fixed, and the effects are rebuilt. The off-diagonal part enters the
slice's density, which keeps the step exact.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrr.core.priors.over_waves import Effects, Gaps, Hyper, Prior, Transition, lagged
from jaxrr.random.uniform import uniform_page

CANDIDATES = 16  # one vector register, and enough shrinking for a slice a thousandth wide
MANY_ROWS = 100  # for each effect of a term
EDGE = 1e-6  # keeps variances and their inverses finite in float32

# A term's effects under every candidate at once. The last candidate is the present value.
Tried = Float[Array, "wave effect #candidate"]


class Evidence(NamedTuple):
    """The log likelihood linear·x − x'(diag(precision) + rest)x/2 of a term's effects x."""

    linear: Effects
    precision: Effects
    rest: Float[Array, "wave step column column"] | None = None

    @classmethod
    def of(cls, linear: Effects, precision: Float[Array, "wave step column column"]) -> "Evidence":
        rest = jnp.where(jnp.eye(linear.shape[2], dtype=bool), 0, precision)
        return cls(linear, jnp.maximum(jnp.diagonal(precision, axis1=2, axis2=3), 0), rest)


class _Filtered(NamedTuple):
    """effects[t] | effects[t − 1], data ~ N(offset + slope·effects[t − 1], sd²)."""

    offset: Tried
    slope: Tried | None
    sd: Tried
    log_evidence: Tried

    def whiten(self, effects: Tried) -> Tried:
        """Under the present hyperparameters."""
        mean = self.offset[..., -1:]
        if self.slope is not None:
            mean += self.slope[..., -1:] * lagged(effects)
        return (effects - mean) / self.sd[..., -1:]

    def rebuild(self, white: Tried) -> Tried:
        fresh = self.offset + self.sd * white
        if self.slope is None:
            return fresh

        def forward(before: Array, wave: tuple[Array, Array]) -> tuple[Array, Array]:
            now = wave[0] + wave[1] * before
            return now, now

        return lax.scan(forward, jnp.zeros_like(fresh[0]), (fresh, self.slope))[1]


def _filter(prior: Transition, linear: Tried, precision: Tried) -> _Filtered:
    """The backward information filter: each wave's evidence, with that of the later ones."""
    variance = prior.variance

    def backward(later: Array, wave: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        own, slopes, variance = wave
        total = own + later
        return total * slopes / (1 + variance * total[1])[None], total

    if prior.slope is not None:
        own, slopes = jnp.stack([linear, precision], 1), jnp.stack([prior.slope, prior.slope**2], 1)
        nothing = jnp.zeros((2, linear.shape[1], CANDIDATES), linear.dtype)
        total = lax.scan(backward, nothing, (own, slopes, variance), reverse=True)[1]
        linear, precision = total[:, 0], total[:, 1]
    kept = 1 / (1 + variance * precision)
    offset = variance * kept * linear
    slope = None if prior.slope is None else prior.slope * kept
    return _Filtered(
        offset, slope, jnp.sqrt(variance * kept), (offset * linear + jnp.log(kept)) / 2
    )


def update_hyper(
    seed: Array,
    prior: Prior,
    gaps: Gaps,
    hyper: Hyper,
    effects: Effects,
    evidence: Evidence,
    rows: int = 0,
) -> tuple[Hyper, Effects]:
    """Move each of a term's hyperparameters in turn, and its effects with them.

    An sd and its φ lie on a ridge, so they move twice if that is cheap beside a pass of `rows`.
    """
    priors, groups = prior.hyperpriors, len(effects) if prior.each_wave else 1
    present, linear, precision = (
        part.reshape(len(effects), -1, 1) for part in (effects, *evidence[:2])
    )

    def natural(units: Array) -> Hyper:
        named = zip(priors.items(), units[:, :, None], strict=True)
        return {name: one.from_unit(unit) for (name, one), unit in named}

    def move(turn: Array, state: tuple[Array, Tried]) -> tuple[Array, Tried]:
        coordinate = turn % len(priors)
        uniforms = uniform_page(seed, turn, CANDIDATES * groups, effects.dtype)
        uniforms = uniforms.reshape(-1, groups)
        points = _shrinking(uniforms[1:], state[0][coordinate, :, 0])
        chosen = jnp.arange(len(priors))[:, None, None] == coordinate
        units = jnp.where(chosen, points[None], state[0])
        conditional = _filter(prior.transition(natural(units), gaps), linear, precision)
        moved = conditional.rebuild(conditional.whiten(state[1]))
        density = conditional.log_evidence
        if evidence.rest is not None:
            columns = moved.reshape(*effects.shape, -1)
            pulled = jnp.matmul(evidence.rest, columns, precision="highest")
            density -= moved * pulled.reshape(moved.shape) / 2
        density = density.sum(axis=1).reshape(groups, -1, CANDIDATES).sum(axis=1)
        density += sum(p.log_density(u) for p, u in zip(priors.values(), units, strict=True))
        inside = density - density[:, -1:] >= jnp.log(uniforms[0])[:, None]
        first = jnp.where(inside, jnp.arange(CANDIDATES), CANDIDATES - 1).min(axis=1)
        return _pick(units, first[None, :]), _pick(moved, first[:, None])

    turns = len(priors) + 2 * (len(priors) > 1 and rows > MANY_ROWS * effects.size)
    units = jnp.stack([one.to_unit(hyper[name])[:, 0] for name, one in priors.items()])
    units, present = lax.fori_loop(0, turns, move, (units, present))
    return natural(units), present.reshape(effects.shape)


def _shrinking(uniforms: Array, start: Float[Array, " group"]) -> Float[Array, "group candidate"]:
    """The candidates of Neal's shrinking slice sampler on (0, 1).

    They do not depend on the density, so they are all tried at once, with no loop on data. The
    start is the last of them, and is always in the slice.
    """

    def shrink(bounds: tuple[Array, Array], uniform: Array) -> tuple[tuple[Array, Array], Array]:
        low, high = bounds
        point = low + uniform * (high - low)
        return (jnp.where(point < start, point, low), jnp.where(point < start, high, point)), point

    whole = (jnp.full_like(start, EDGE), jnp.full_like(start, 1 - EDGE))
    return jnp.concatenate([lax.scan(shrink, whole, uniforms)[1], start[None]]).T


def _pick(tried: Array, candidate: Array) -> Array:
    return jnp.take_along_axis(tried, candidate[..., None], axis=2, mode="promise_in_bounds")
