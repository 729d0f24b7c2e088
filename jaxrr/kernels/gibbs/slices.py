"""Slice sampling of hyperparameters, with all the candidates tried at once.

The candidates of Neal's shrinking slice sampler depend only on the present value, and not on the
density. So they are proposed for all of a model's hyperparameters together, and no loop depends on
the data. Each owner of hyperparameters then only has to say how likely its candidates are.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.priors.precisions import Hyper
from jaxrr.platforms import short_scan
from jaxrr.random.uniform import uniform

CANDIDATES = 16  # one vector register, and enough shrinking for a slice a thousandth wide
EDGE = 1e-6  # keeps variances and their inverses finite in float32

ByCandidate = Float[Array, "group candidate"]  # groups are independent, and move at once


class Candidates(NamedTuple):
    """The values that one hyperparameter may move to, of which the last is the present one.

    Attributes:
        values: in the order in which they are tried.
        floors: a candidate is in the slice if its log likelihood exceeds the present one by this.
    """

    values: ByCandidate
    floors: ByCandidate

    def first_inside(self, log_likelihood: ByCandidate) -> Array:
        """Give the number of the candidate that each group moves to, as [group, 1, 1]."""
        inside = log_likelihood - log_likelihood[:, -1:] >= self.floors
        return jnp.where(inside, np.arange(CANDIDATES)[None], CANDIDATES - 1).min(1)[:, None, None]


def propose(
    seed: Array, priors: Mapping[str, Mapping[str, Hyperprior]], hypers: Mapping[str, Hyper]
) -> dict[str, dict[str, Candidates]]:
    """Draw the candidates of every hyperparameter that has one of these priors.

    Args:
        seed: of the random bits.
        priors: by the name of the owner, such as a term, and then of the hyperparameter.
        hypers: the present values, under the same names.
    """
    found: dict[str, dict[str, Candidates]] = {owner: {} for owner in priors}
    named = [(owner, name, one) for owner in priors for name, one in priors[owner].items()]
    if not named:
        return found
    present = [hypers[owner][name].ravel() for owner, name, _ in named]
    dtype, ends = present[0].dtype, np.cumsum([len(one) for one in present])
    starts = (one.to_unit(x).astype(dtype) for (*_, one), x in zip(named, present, strict=True))
    uniforms = uniform(seed, 0, CANDIDATES * ends[-1], dtype).reshape(CANDIDATES, -1)
    points = _shrinking(uniforms[1:], jnp.concatenate(list(starts)))
    levels = jnp.log(uniforms[0])[:, None]
    for (owner, name, prior), start, end in zip(named, [0, *ends], ends, strict=False):
        density = prior.log_density(units := points[start:end]).astype(dtype)
        floors = levels[start:end] + density[:, -1:] - density
        found[owner][name] = Candidates(prior.from_unit(units).astype(dtype), floors)
    return found


def _shrinking(uniforms: Array, start: Float[Array, " group"]) -> ByCandidate:
    """Each point is uniform between the nearest earlier ones on either side of the start."""
    # Every candidate takes all the steps. Stacking them takes an accelerator long to compile.
    starts = jnp.broadcast_to(start[:, None], (len(start), CANDIDATES))

    def shrink(carry: tuple[Array, ...], step: tuple[Array, Array]) -> tuple[tuple, None]:
        (low, high, points), (number, share) = carry, step
        point = low + share[:, None] * (high - low)
        bounds = jnp.where(point < starts, point, low), jnp.where(point < starts, high, point)
        return (*bounds, jnp.where(numbers[None] == number, point, points)), None

    numbers = np.arange(CANDIDATES, dtype=np.int32)
    whole = jnp.full_like(starts, EDGE), jnp.full_like(starts, 1 - EDGE), starts
    return short_scan(shrink, whole, (numbers[:-1], uniforms))[0][2]


def slice_each(
    candidates: Mapping[str, Candidates],
    evaluate: Callable[[Hyper, PyTree], tuple[ByCandidate, PyTree]],
    effects: Float[Array, "wave effect 1"] | None = None,
) -> tuple[Hyper, PyTree]:
    """Move each of an owner's hyperparameters in turn, and any effects with it.

    Args:
        candidates: of each hyperparameter, from `propose`.
        evaluate: from the tried values [group, 1, candidate] and the present effects, the log
            likelihood of each candidate and the effects [wave, effect, candidate] that go with it.
        effects: the present ones, if any move.
    """
    values, floors = (jnp.stack(parts) for parts in zip(*candidates.values(), strict=True))

    def move(state: tuple, turn: tuple[Array, Candidates]) -> tuple[tuple, None]:
        chosen, own = turn
        tried = jnp.where(chosen[:, None, None, None], own.values[None, :, None], state[0])
        density, moved = evaluate(dict(zip(candidates, tried, strict=True)), state[1])
        first = own.first_inside(density)
        return (_pick(tried, first[None]), None if moved is None else _pick(moved, first)), None

    turns = np.eye(len(candidates), dtype=bool), Candidates(values, floors)
    hyper, effects = short_scan(move, (values[:, :, None, -1:], effects), turns)[0]
    return dict(zip(candidates, hyper, strict=True)), effects


def _pick(tried: Array, candidate: Array) -> Array:
    return jnp.take_along_axis(tried, candidate, axis=-1, mode="promise_in_bounds")
