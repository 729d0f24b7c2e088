"""Numbering a model's effects in the order in which its `Plan` eliminates them."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import scipy.sparse as sparse
from scipy.sparse.csgraph import connected_components

from jaxrr.core.factors import WAVE
from jaxrr.core.model import Model
from jaxrr.core.terms import Term
from jaxrr.linalg.plan import Plan, Stage, turns

MOST_JOINED = 1000  # effects that overlapping groups may join into one dense block
MOST_OWN = 256  # effects that one group alone may join


class _PlanByFactors(Plan):
    """The waves cannot be the blocks here, since a respondent's answers join them."""

    def candidates(self) -> Iterator[list[Stage]]:
        return (one for one in super().candidates() if all(stage.along != WAVE for stage in one))


class Ordering:
    """The places of the parameters in a vector: each turn's stages, and then the border.

    Args:
        model: whose effects are numbered. Its likelihood's hyperparameters come last.

    Attributes:
        places: each term's, shaped like its effects.
        turns: the places of each turn's stages. Each can be eliminated without filling in.
        local: how many effects are in those stages.
        effects, size: how many effects there are, and how many parameters.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.effects = model, 0
        self.places: dict[str, np.ndarray] = {}
        self.turns: list[slice] = []
        self._staged: list[list[Term]] = []
        for part in turns(model):
            plan, start = _PlanByFactors(part), self.effects
            largest_first = sorted(part.terms, key=plan.size, reverse=True)
            staged = [t for stage in plan.stages for t in largest_first if t.name in stage.terms]
            self._staged.append(self._number(staged))
            self.turns.append(slice(start, self.effects))
        self.local = self.effects
        self._number(list(model.terms))
        self.size = self.effects + len(model.family.hyperpriors)

    def _number(self, terms: list[Term]) -> list[Term]:
        """Give the next places to those of the terms that have none, and return those terms."""
        fresh = [term for term in terms if term.name not in self.places]
        for term in fresh:
            shape = self.model.shape(term)
            places = self.effects + np.arange(math.prod(shape)).reshape(shape)
            if (graph := term.prior.graph) is not None:
                bands = np.asarray(graph.bands)
                places = places[..., np.argsort(bands[bands >= 0])]
            self.places[term.name] = places
            self.effects += places.size
        return fresh

    def flatten(self, effects: Mapping[str, np.ndarray]) -> np.ndarray:
        """The effects as [effect, draw], whatever their leading axes were."""
        parts = {name: effects[name].reshape(-1, one.size) for name, one in self.places.items()}
        first = next(iter(parts.values()))
        flat = np.empty((self.effects, len(first)), first.dtype)
        for name, part in parts.items():
            flat[self.places[name].ravel()] = part.T
        return flat

    def unflatten(self, flat: np.ndarray, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inverse of `flatten`, with the shapes of the effects `like`."""
        return {
            name: np.ascontiguousarray(flat[self.places[name].ravel()].T).reshape(one.shape)
            for name, one in like.items()
        }

    def fills_in(self, groups: sparse.csr_array) -> np.ndarray:
        """Whether joining all the effects of each group would make a factorization too dense.

        That is so for a group with many effects of its own, such as a large cluster of people, and
        for groups that overlap in a long chain, as clusters that cross the areas do.

        Args:
            groups: [group, cell], which is nonzero for the cells of each group.
        """
        found = np.zeros(groups.shape[0], bool)
        for terms, turn in zip(self._staged, self.turns, strict=True):
            if turn.stop - turn.start <= MOST_JOINED:
                continue
            levels, effects = self._levels(terms)
            touched = ((groups @ levels) != 0).astype(np.int32)
            shared = touched.sum(axis=0) > 1
            links = touched[:, shared]
            graph = sparse.block_array([[None, links], [links.T, None]])
            count, part = connected_components(graph, directed=False)
            joined = np.bincount(part[len(found) :], effects[shared], count)[part[: len(found)]]
            found |= (joined > MOST_JOINED) | (touched @ (effects * ~shared) > MOST_OWN)
        return found

    def _levels(self, terms: list[Term]) -> tuple[sparse.csr_array, np.ndarray]:
        """[cell, level] indicators of these terms' factors, and how many effects a level has."""
        cells, indicators, effects = np.arange(self.model.cells.counts.shape[1]), [], []
        for name in sorted({term.factor for term in terms}):
            count = self.model.factors[name].levels
            level = np.broadcast_to(self.model.cells.index.get(name, 0), cells.shape)
            entries = np.ones(len(cells)), (cells, level)
            indicators.append(sparse.csr_array(entries, (len(cells), count)))
            size = sum(self.places[term.name].size for term in terms if term.factor == name)
            effects.append(np.full(count, size // count))
        return sparse.hstack(indicators, format="csr"), np.concatenate(effects)
