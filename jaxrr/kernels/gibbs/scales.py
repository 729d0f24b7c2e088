"""The border's effects and standard deviations, with the blocks integrated out.

A spatial field and the areas' own effects explain the same differences, so the field's variance
can hardly move while the areas' effects stay. On the border's margin they do not hold it. Terms
whose only unknown is a scale are padded to one size, so that one loop is compiled for them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrr.core.model import take
from jaxrr.core.priors.base import Root
from jaxrr.core.priors.hyperpriors import Hyperprior, StandardDeviation
from jaxrr.core.priors.independent import Exchangeable
from jaxrr.core.priors.precisions import Hyper
from jaxrr.core.pytree import Leaf
from jaxrr.kernels.gibbs.hyperparameters import Evidence, update_hyper
from jaxrr.linalg.cholesky import product
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.solver import Eliminated, Vector
from jaxrr.random.uniform import seeds_from

MOST_EFFECTS = 64  # in a term; a larger one would make the padding costly


class _Padded(NamedTuple):
    """A term's effects are root·white, and the white ones are independent, with the term's sd."""

    places: Int[Leaf, "*term effect"]  # in the border; the padding repeats the last
    root: Float[Leaf, "*term effect effect"]  # zero for the padding
    inverse: Float[Leaf, "*term effect effect"]


class _OneOf(Hyperprior):
    """The prior of whichever term the loop has reached."""

    def __init__(self, priors: Sequence[Hyperprior], number: Array) -> None:
        self.priors, self.number = priors, number

    def from_unit(self, unit: Array) -> Array:
        return self._chosen([prior.from_unit(unit) for prior in self.priors], unit)

    def to_unit(self, value: Array) -> Array:
        return self._chosen([prior.to_unit(value) for prior in self.priors], value)

    def log_density(self, unit: Array) -> Array:
        return self._chosen([prior.log_density(unit) for prior in self.priors], unit)

    def _chosen(self, results: list[Array], like: Array) -> Array:
        return lax.select_n(self.number, *(one.astype(like.dtype) for one in results))


class Scales:
    """The border's small terms whose prior is known up to a standard deviation."""

    def __init__(self, layout: Layout) -> None:
        self.priors: dict[str, Hyperprior] = {}
        self._owner = np.zeros(layout.border, np.int32)  # of each effect: its term's number
        found: list[tuple[np.ndarray, Root]] = []
        for term in layout.model.terms:
            places, root = layout.in_border(term), term.prior.root(layout.model.gaps(term))
            sd = term.prior.hyperpriors.get("sd")
            if root and isinstance(sd, StandardDeviation) and 0 < len(places) <= MOST_EFFECTS:
                self._owner[places], self.priors[term.name] = len(found), sd
                found.append((places, root))
        if not found:
            return
        size = max(len(places) for places, _ in found)
        padded, *matrices = zip(*(_padded(at, root, size) for at, root in found), strict=True)
        self._terms = terms = _Padded(np.stack(padded), *map(jnp.stack, matrices))
        self._pairs = terms.places[:, :, None] * layout.border + terms.places[:, None]
        unit = product("tia,tib->tab", terms.inverse, terms.inverse)
        self._unit = jnp.zeros(layout.border**2, unit.dtype).at[self._pairs].add(unit)

    def _sds(self, hypers: dict[str, Hyper]) -> Array:
        return jnp.stack([hypers[name]["sd"] for name in self.priors])

    def with_priors(self, corner: Array, hypers: dict[str, Hyper], added: Vector) -> Array:
        """The margin's precision with these terms' priors, given the variances `added` by jumps."""
        if not self.priors:
            return corner
        inverses = 1 / (take(self._sds(hypers).ravel() ** 2, self._owner) + added)
        return corner + self._unit.reshape(corner.shape) * inverses[:, None]

    def update(
        self,
        seed: Array,
        margin: Eliminated,
        effects: Vector,
        hypers: dict[str, Hyper],
        added: Vector,
    ) -> tuple[Vector, dict[str, Hyper]]:
        """Each term's sd and effects in turn, on a margin that has none of these terms' priors."""
        if not self.priors:
            return effects, hypers
        terms, priors = self._terms, list(self.priors.values())
        parts = take(margin.corner.ravel(), self._pairs)
        precisions = product("tia,tij,tjb->tab", terms.root, parts, terms.root)  # of white effects

        def rescale(effects: Vector, one: tuple) -> tuple[Vector, Array]:
            number, seed, sd, term, precision = one
            pull = margin.linear - product("ab,b->a", margin.corner, effects)
            white = product("ai,i->a", term.inverse, take(effects, term.places))
            linear = product("i,ia->a", take(pull, term.places), term.root)
            linear += product("ab,b->a", precision, white)
            evidence = Evidence.of(linear[None, None], precision[None, None])
            prior, gaps = Exchangeable(_OneOf(priors, number)), np.zeros((1, 1, 1))
            hyper, moved = update_hyper(
                seed,
                prior,
                gaps,
                {"sd": sd},
                white[None, None],
                evidence,
                added=take(added, term.places),
            )
            change = product("ia,a->i", term.root, moved[0, 0] - white)
            return effects.at[term.places].add(change, mode="promise_in_bounds"), hyper["sd"]

        numbers, seeds = np.arange(len(priors), dtype=np.int32), seeds_from(seed, len(priors))
        by_term = numbers, seeds, self._sds(hypers), terms, precisions
        effects, sds = lax.scan(rescale, effects, by_term)
        return effects, hypers | {name: {"sd": sds[at]} for at, name in enumerate(self.priors)}


def _padded(places: np.ndarray, over_waves: Root, size: int) -> _Padded:
    waves = len(over_waves.matrix)
    wave, series = np.divmod(np.arange(size), len(places) // waves)
    used = (series[:, None] == series) & (np.maximum.outer(wave, wave) < waves)
    pairs = np.ix_(wave % waves, wave % waves)
    root, inverse = (jnp.where(used, matrix[pairs], 0) for matrix in over_waves)
    return _Padded(np.pad(places, (0, size - len(places)), "edge"), root, inverse)
