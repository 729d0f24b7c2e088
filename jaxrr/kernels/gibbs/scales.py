"""The border's effects and standard deviations, with the blocks integrated out.

A spatial field and the areas' own effects explain the same differences, so the field's variance
can hardly move while the areas' effects stay. On the border's margin they do not hold it. Terms
whose only unknown is a scale are padded to one size, so that one loop is compiled for them all.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrr.core.model import take
from jaxrr.core.priors.base import Root
from jaxrr.core.priors.hyperpriors import Hyperprior, StandardDeviation
from jaxrr.core.priors.independent import Exchangeable
from jaxrr.core.priors.precisions import Hyper
from jaxrr.core.pytree import Leaf
from jaxrr.kernels.gibbs.hyperparameters import Evidence, update_hyper
from jaxrr.kernels.gibbs.slices import Candidates
from jaxrr.linalg.cholesky import product
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.solver import Eliminated, Vector
from jaxrr.platforms import short_scan

MOST_EFFECTS = 64  # in a term; a larger one would make the padding costly


class _Padded(NamedTuple):
    """A term's effects are root·white, and the white ones are independent, with the term's sd."""

    places: Int[Leaf, "*term effect"]  # in the border; the padding repeats the last
    # These are zero for the padding. Where no term has waves, only their diagonals are kept.
    root: Float[Leaf, "*term effect #effect"]
    inverse: Float[Leaf, "*term effect #effect"]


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
        if all(len(root.matrix) == 1 for _, root in found):
            diagonals = (jnp.diagonal(one, axis1=1, axis2=2)[..., None] for one in terms[1:])
            self._terms = _Padded(terms.places, *diagonals)

    def with_priors(self, corner: Array, hypers: dict[str, Hyper], added: Vector | None) -> Array:
        """The margin's precision with these terms' priors, given the variances `added` by jumps."""
        if not self.priors:
            return corner
        sds = jnp.concatenate([hypers[name]["sd"].ravel() for name in self.priors])
        variances = take(sds**2, self._owner) + (0 if added is None else added)
        return corner + self._unit.reshape(corner.shape) / variances[:, None]

    def update(
        self,
        candidates: dict[str, dict[str, Candidates]],
        margin: Eliminated,
        effects: Vector,
        added: Vector | None,
    ) -> tuple[Vector, dict[str, Hyper]]:
        """Each term's sd and effects in turn, on a margin that has none of these terms' priors."""
        if not self.priors:
            return effects, {}
        # Only the form of this prior is used, since the candidates carry that of each term's sd.
        prior, gaps = Exchangeable(StandardDeviation()), np.zeros((1, 1, 1))

        terms = self._terms
        parts = take(margin.corner.ravel(), self._pairs)
        precisions = _times(
            terms.root, _times(terms.root, parts, transposed=True).mT, transposed=True
        )
        # A term's own effects stay as they are until its turn.
        whites = _times(terms.inverse, take(effects, terms.places)[..., None])[..., 0]
        own = Evidence.of((precisions * whites[:, None]).sum(axis=2)[:, None], precisions[:, None])

        def rescale(effects: Vector, one: tuple) -> tuple[Vector, Array]:
            sds, places, root, white, evidence = one
            pull = margin.linear - product("ab,b->a", margin.corner, effects)
            evidence = Evidence(*(part[None] for part in evidence))
            linear = (
                evidence.linear + _times(root, take(pull, places)[:, None], transposed=True).T[None]
            )
            given = white[None, None], evidence._replace(linear=linear)
            jumps = None if added is None else take(added, places)
            hyper, moved = update_hyper({"sd": sds}, prior, gaps, *given, jumps)
            change = _times(root, (moved[0, 0] - white)[:, None])[:, 0]
            return effects.at[places].add(change, mode="promise_in_bounds"), hyper["sd"]

        each = (candidates[name]["sd"] for name in self.priors)
        stacked = Candidates(*map(jnp.stack, zip(*each, strict=True)))
        effects, sds = short_scan(
            rescale, effects, (stacked, terms.places, terms.root, whites, own)
        )
        return effects, {name: {"sd": sds[at]} for at, name in enumerate(self.priors)}


def _times(matrix: Array, columns: Array, transposed: bool = False) -> Array:
    """matrix·columns, where the matrix may be given as the column of its diagonal."""
    if matrix.shape[-1] == 1:
        return matrix * columns
    return product("...ji,...jc->...ic" if transposed else "...ij,...jc->...ic", matrix, columns)


def _padded(places: np.ndarray, over_waves: Root, size: int) -> _Padded:
    waves = len(over_waves.matrix)
    wave, series = np.divmod(np.arange(size), len(places) // waves)
    used = (series[:, None] == series) & (np.maximum.outer(wave, wave) < waves)
    pairs = np.ix_(wave % waves, wave % waves)
    root, inverse = (jnp.where(used, matrix[pairs], 0) for matrix in over_waves)
    return _Padded(np.pad(places, (0, size - len(places)), "edge"), root, inverse)
