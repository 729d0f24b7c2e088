"""Slice sampling of a few hyperparameters, with all its candidates tried at once."""

from collections.abc import Callable, Mapping

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.priors.precisions import Hyper
from jaxrr.random.uniform import uniform

CANDIDATES = 16  # one vector register, and enough shrinking for a slice a thousandth wide
EDGE = 1e-6  # keeps variances and their inverses finite in float32

# A term's effects under every candidate at once. The last candidate is the present value.
Tried = Float[Array, "wave effect #candidate"]
Evaluate = Callable[[Hyper, Tried], tuple[Float[Array, "group candidate"], Tried]]


def slice_each(
    seed: Array,
    priors: Mapping[str, Hyperprior],
    hyper: Hyper,
    effects: Tried,
    evaluate: Evaluate,
    moves: int,
) -> tuple[Hyper, Tried]:
    """Move each hyperparameter in turn, and some effects with it.

    Args:
        seed: of the random bits.
        priors: of the hyperparameters.
        hyper: their present values, as [group, 1, 1]. Groups are independent, and move at once.
        effects: those that move with them, with a last axis of length 1.
        evaluate: from the candidates [group, 1, candidate] and the present effects, the log
            likelihood of each candidate and the effects that go with it.
        moves: how many to make, going round the hyperparameters.
    """
    units = jnp.stack([one.to_unit(hyper[name])[:, 0] for name, one in priors.items()])
    groups = units.shape[1]

    def natural(units: Array) -> Hyper:
        named = zip(priors.items(), units[:, :, None], strict=True)
        return {name: one.from_unit(unit) for (name, one), unit in named}

    def move(number: Array, state: tuple[Array, Tried]) -> tuple[Array, Tried]:
        coordinate = number % len(priors)
        uniforms = uniform(seed, number, CANDIDATES * groups, effects.dtype).reshape(-1, groups)
        points = _shrinking(uniforms[1:], state[0][coordinate, :, 0])
        chosen = jnp.arange(len(priors))[:, None, None] == coordinate
        units = jnp.where(chosen, points[None], state[0])
        density, moved = evaluate(natural(units), state[1])
        density += sum(p.log_density(u) for p, u in zip(priors.values(), units, strict=True))
        inside = density - density[:, -1:] >= jnp.log(uniforms[0])[:, None]
        first = jnp.where(inside, jnp.arange(CANDIDATES), CANDIDATES - 1).min(axis=1)
        return _pick(units, first[None, :]), _pick(moved, first[:, None])

    units, effects = lax.fori_loop(0, moves, move, (units, effects))
    return natural(units), effects


def _shrinking(uniforms: Array, start: Float[Array, " group"]) -> Float[Array, "group candidate"]:
    """The candidates of Neal's shrinking slice sampler on (0, 1).

    They do not depend on the density, so they are all tried at once, with no loop on data. The
    start is the last of them, and is always in the slice.
    """

    def shrink(bounds: tuple[Array, Array], share: Array) -> tuple[tuple[Array, Array], Array]:
        low, high = bounds
        point = low + share * (high - low)
        return (jnp.where(point < start, point, low), jnp.where(point < start, high, point)), point

    whole = (jnp.full_like(start, EDGE), jnp.full_like(start, 1 - EDGE))
    return jnp.concatenate([lax.scan(shrink, whole, uniforms)[1], start[None]]).T


def _pick(tried: Array, candidate: Array) -> Array:
    return jnp.take_along_axis(tried, candidate[..., None], axis=2, mode="promise_in_bounds")
