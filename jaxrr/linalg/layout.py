"""Where each effect stands in the solver's vectors and in its precision.

All arrays here are for one system (see `systems`).
"""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxrr.core.factors import WAVE, Nesting
from jaxrr.core.model import Model, take
from jaxrr.core.priors.precisions import Effects, Markov, PriorPrecision
from jaxrr.core.terms import Term
from jaxrr.linalg.field import Bands
from jaxrr.linalg.gram import Gram, Piece, Side, parts, pieces
from jaxrr.linalg.plan import Plan, Stage
from jaxrr.linalg.solver import Parts, Precision, StageRows, Tree


class _Place(NamedTuple):
    """A term's effects in each block of a stage, or in the border, which counts as the last."""

    stage: int
    span: slice
    shape: tuple[int, int, int]  # within the span
    nesting: Nesting | None  # of its factor in the stage's, unless they are the same


class _Effects(NamedTuple):
    """What each entry of a block, or of the border, is the effect of."""

    term: np.ndarray
    lead: np.ndarray  # the wave or the slope
    step: np.ndarray
    column: np.ndarray  # within the block
    block: np.ndarray


class Layout(Plan):
    """A plan, with the means to move a model's effects into and out of the solver's arrays.

    Attributes:
        tree: how the stages hang together.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        border = Stage("", 1, self.border, tuple(self.shapes))
        self._all, self._places = [*self.stages, border], {}
        used = [0] * len(self._all)
        for term in model.terms:
            at = next(at for at, stage in enumerate(self._all) if term.name in stage.terms)
            along, (lead, steps, columns) = self._all[at].along, self.shapes[term.name]
            if along == WAVE:
                lead = 1
            elif along:
                columns = self.slots(term.factor, along) or 0
            span = slice(used[at], used[at] + lead * steps * columns)
            nesting = model.factors[term.factor].within.get(along)
            self._places[term.name] = _Place(at, span, (lead, steps, columns), nesting)
            used[at] = span.stop
        graph = self.field and self.field.prior.graph
        parents = tuple(
            tuple(self._parents(stage, later) for later in self.stages[at + 1 :])
            for at, stage in enumerate(self.stages[: len(self.stages) - bool(graph)])
        )
        self.tree = Tree(parents, Bands.of(graph, model.dtype) if graph else None)

    def _parents(self, stage: Stage, later: Stage) -> Array | None:
        nesting = self.model.factors[stage.along].within.get(later.along)
        return None if nesting is None else jnp.asarray(nesting.parents)

    def in_border(self, term: Term) -> np.ndarray:
        """The places of the term's effects in the border: none, if they are in a stage."""
        stage, span, *_ = self._places[term.name]
        return np.arange(self.border, dtype=np.int32)[
            span if stage == len(self.stages) else slice(0)
        ]

    def _by_block(self, effects: Effects, term: Term) -> Array:
        """[block, entry], with zeros in the slots that a block has no level for."""
        stage, _, _, nesting = self._places[term.name]
        effects, (along, count, *_) = (
            jnp.broadcast_to(effects, self.shapes[term.name]),
            self._all[stage],
        )
        if nesting is not None:
            effects = jnp.where(nesting.members[None, None] >= 0, effects[..., nesting.members], 0)
        return (effects if along in (WAVE, "") else jnp.moveaxis(effects, 2, 0)).reshape(count, -1)

    def _by_term(self, part: Array, term: Term) -> Effects:
        """The inverse of `_by_block`."""
        stage, _, (lead, steps, slots), nesting = self._places[term.name]
        if self._all[stage].along in (WAVE, ""):
            return part.reshape(self.shapes[term.name])
        effects = jnp.moveaxis(part.reshape(-1, lead, steps, slots), 0, 2).reshape(lead, steps, -1)
        if nesting is None:
            return effects
        return take(effects, (..., nesting.parents * slots + nesting.slots))

    def pack(self, effects: Mapping[str, Effects]) -> Parts:
        """The effects as the solver's vector. Each term's need only broadcast to its shape."""
        found = [[jnp.zeros((stage.blocks, 0), self.model.dtype)] for stage in self._all]
        for term in self.model.terms:
            found[self._places[term.name].stage].append(self._by_block(effects[term.name], term))
        *local, border = (jnp.concatenate(one, axis=1) for one in found)
        return [*local, border[0]]

    def read(self, vector: Parts, term: Term) -> Effects:
        """One term's effects, from such a vector."""
        stage, span, *_ = self._places[term.name]
        return self._by_term(vector[stage][..., span], term)

    def unpack(self, vector: Parts) -> dict[str, Effects]:
        """The inverse of `pack`."""
        return {term.name: self.read(vector, term) for term in self.model.terms}

    def from_others(self, matrix: Precision, effects: dict[str, Effects], term: Term) -> Effects:
        """The term's rows of matrix·effects, without what its own effects add."""
        others = self.pack(effects | {term.name: jnp.zeros((), self.model.dtype)})
        stage, span, *_ = self._places[term.name]
        return self._by_term(matrix.rows_times(self.tree, stage, span, others), term)

    def _effects(self, stage: int, block: int = 0) -> _Effects:
        found = [np.zeros((5, 0), int)]
        for number, term in enumerate(self.model.terms):
            if (place := self._places[term.name]).stage == stage:
                lead, step, column = np.indices(place.shape).reshape(3, -1)
                wave, own = (block, 0) if self._all[stage].along == WAVE else (0, block)
                found.append(np.stack(np.broadcast_arrays(number, lead + wave, step, column, own)))
        return _Effects(*np.concatenate(found, axis=1))

    def _entries(self, rows: _Effects, columns: _Effects) -> np.ndarray:
        """Where in the Gram tables each product of two effects is, or 0 if they never meet."""
        shapes = pieces(self)
        sizes = [math.prod(shape) for shape in shapes.values()]
        starts = dict(zip(shapes, itertools.accumulate([1, *sizes]), strict=False))
        entries = np.zeros((len(rows.term), len(columns.term)), np.int32)
        for one, other in itertools.product(parts(self), repeat=2):
            (at, first), (to, second) = self._of_part(rows, *one), self._of_part(columns, *other)
            piece = Piece.of(one, other)
            first = _Effects(*(field[:, None] for field in first))
            meet = (first.lead == second.lead) | (not (one[0].by_wave and other[0].by_wave))
            meet &= (first.step == second.step) | (not (one[0].by_step and other[0].by_step))
            meet &= (first.column == second.column) | (not piece.diagonal)
            row, column = (first.column, second.column)[:: 1 if one[1] == piece.first else -1]
            step, wave = np.maximum(first.step, second.step), np.maximum(first.lead, second.lead)
            place = step, wave, first.block, row, 0 if piece.diagonal else column
            flat = np.ravel_multi_index(place, shapes[piece])
            entries[np.ix_(at, to)] = np.where(meet, starts[piece] + flat, 0)
        return entries

    def _of_part(self, effects: _Effects, term: Term, side: Side) -> tuple[np.ndarray, _Effects]:
        """Those of one term and slope, with `lead` as their wave and `column` as the factor's."""
        chosen = effects.term == list(self.shapes).index(term.name)
        chosen &= term.by_wave or effects.lead == term.slopes.index(side.slope)
        own = _Effects(*(field[chosen] for field in effects))
        column = own.column if term.columns is None else np.array(term.columns)[own.column]
        return np.flatnonzero(chosen), own._replace(lead=own.lead * term.by_wave, column=column)

    def likelihood(self, gram: Gram) -> Precision:
        """D'·diag(weights)·D in the solver's pattern."""

        def by_block(stage: int, other: int) -> Array:
            # Entries move by a fixed stride from block to block, so two blocks give them all.
            count = self.stages[stage].blocks
            first, second = (
                self._entries(self._effects(stage, at), self._effects(other, at * (other == stage)))
                for at in (0, min(1, count - 1))
            )
            blocks = jnp.arange(count, dtype=jnp.int32)[:, None, None]
            return take(gram, first[None] + (second - first)[None] * blocks)

        last, stages = len(self.stages), []
        for at in range(last):
            blocks, *ties, edge = (by_block(at, other) for other in range(at, last + 1))
            stages.append(StageRows(blocks, tuple(ties), edge))
        return Precision(tuple(stages), take(gram, self._entries(*[self._effects(last)] * 2)))

    def own_part(self, matrix: Precision, term: Term) -> Array:
        """The entries of a matrix between a term's own effects.

        For a term with columns they are [wave, step, column, column]. For one with several slopes
        they are [slope, slope, step, level], and for any other they are shaped like its effects.
        """
        stage, span, shape, _ = self._places[term.name]
        square = matrix.corner if stage == len(self.stages) else matrix.stages[stage].blocks
        flat, width = square.reshape(self._all[stage].blocks, -1), square.shape[-1]
        own = np.arange(width, dtype=np.int32)[span].reshape(shape)
        if term.columns is not None:
            pairs = own[..., :, None] * width + own[..., None, :]
            return take(flat, (slice(None), pairs)).reshape(-1, *pairs.shape[1:])
        others = own[:, None] if len(term.slopes) > 1 else [own]
        rows = [self._by_term(take(flat, (slice(None), one * width + own)), term) for one in others]
        return jnp.stack(rows) if len(rows) > 1 else rows[0]

    def with_priors(self, likelihood: Precision, priors: Mapping[str, PriorPrecision]) -> Precision:
        """The posterior's precision, but for the prior of a field or of a term that is left out."""
        none = (jnp.zeros((), self.model.dtype),) * 2
        bands = {
            k: k in priors and priors[k].bands(shape) or none for k, shape in self.shapes.items()
        }
        diagonals, links = (self.pack({k: one[i] for k, one in bands.items()}) for i in (0, 1))
        real = self.pack(dict.fromkeys(self.shapes, jnp.ones((), self.model.dtype)))

        def add(matrix: Array, stage: int) -> Array:
            own, width = self._effects(stage), matrix.shape[-1]
            follows = own.lead[:, None] == own.lead + 1
            for key in (own.term, own.step, own.column):
                follows &= key[:, None] == key
            lead = (1,) * (matrix.ndim - 2)
            diagonal, follows = (x.reshape(lead + x.shape) for x in (np.eye(width) > 0, follows))
            matrix += jnp.where(diagonal, diagonals[stage][..., None], 0)
            if follows.any():
                below = jnp.where(follows, links[stage][..., None], 0)
                matrix += below + below.mT
            places = {k: one for k, one in self._places.items() if one.stage == stage}
            for name, (_, span, shape, _) in places.items():
                if name in priors and (across := priors[name].across_slopes()) is not None:
                    dense = jnp.kron(
                        across[:, :, 0, 0], jnp.eye(shape[1] * shape[2], dtype=across.dtype)
                    )
                    matrix += jnp.pad(dense, (span.start, width - span.stop)).reshape(
                        diagonal.shape
                    )
            if any(place.nesting for place in places.values()):
                # A slot that holds no level is an independent standard normal.
                matrix = jnp.where(
                    real[stage][:, :, None] > 0, matrix, diagonal.astype(matrix.dtype)
                )
            return matrix

        stages = [
            one._replace(blocks=add(one.blocks, at)) for at, one in enumerate(likelihood.stages)
        ]
        over_waves = any(
            isinstance(one, Markov) and one.slope is not None for one in priors.values()
        )
        linked = over_waves and any(stage.along == WAVE for stage in self.stages)
        return Precision(
            tuple(stages), add(likelihood.corner, len(stages)), links[0] if linked else None
        )
