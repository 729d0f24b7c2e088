"""Where each effect stands in the joint precision, worked out once from the model's sizes.

The blocks are the waves, or the levels of one factor, whichever is cheaper to eliminate. Effects
that belong to no block form the border. All arrays here are for one system (see `design`).
"""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrr.linalg.design_matrix import Piece, Side, pieces, systems, take
from jaxrr.linalg.solver import Precision, Vector
from jaxrr.core.model import Model, Term
from jaxrr.core.priors.over_waves import Effects, Transition

Gram = Float[Array, " entry"]
OPERATIONS_PER_BLOCK = 2e4  # the cost of a call to LAPACK, in multiplications


class Blocks:
    """The sizes alone, which cost nothing to work out however large the model is."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.shapes = {}
        for term in model.terms:
            waves, steps, columns = model.shape(term)
            self.shapes[term.name] = (waves, steps // systems(model), columns)
        self.along = min([None, "wave", *sorted(model.factors)], key=self.operations)
        self.count, self.width, self.border = self._sizes(self.along)

    @staticmethod
    def _is_local(term: Term, along: str | None) -> bool:
        return term.by_wave if along == "wave" else Side.of(term) == (along, False)

    def _sizes(self, along: str | None) -> tuple[int, int, int]:
        """The number of blocks, their width, and the border's."""
        sizes = {term.name: math.prod(self.shapes[term.name]) for term in self.model.terms}
        local = sum(sizes[term.name] for term in self.model.terms if self._is_local(term, along))
        if along is None or local == 0:
            return 0, 0, sum(sizes.values())
        count = self.model.waves if along == "wave" else self.model.factors[along].levels
        return count, local // count, sum(sizes.values()) - local

    def operations(self, along: str | None) -> float:
        """Roughly, the multiplications in one factorization."""
        count, width, border = self._sizes(along)
        inside = (2 if along == "wave" else 1 / 3) * width**3 + OPERATIONS_PER_BLOCK
        return count * (inside + width * border * (width + border)) + border**3 / 2


class Layout(Blocks):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        self._term = np.repeat(np.arange(len(sizes)), sizes)
        grids = [np.indices(shape).reshape(3, -1) for shape in self.shapes.values()]
        self._wave, self._step, self._column = np.concatenate(grids, axis=1)
        local = np.array([self._is_local(term, self.along) for term in model.terms])[self._term]
        block = np.where(local, self._wave if self.along == "wave" else self._column, self.count)
        order = np.argsort(block, kind="stable")
        self._local = order[: self.count * self.width].reshape(self.count, self.width)
        self._shared = order[self.count * self.width :]

        # Each term's place within every block, or within the border.
        self._spans, used = {}, {True: 0, False: 0}
        for term, size in zip(model.terms, sizes, strict=True):
            inside = self._is_local(term, self.along)
            start = used[inside]
            used[inside] += size // self.count if inside else size
            self._spans[term.name] = slice(start, used[inside])

    def in_border(self, term: Term) -> np.ndarray:
        """The places of the term's effects in the border: none, if they are in the blocks."""
        span = slice(0) if self._is_local(term, self.along) else self._spans[term.name]
        return np.arange(self.border, dtype=np.int32)[span]

    def _parts(self, effects: dict[str, Effects]) -> tuple[Array, Array]:
        """The blocks' part and the border's."""
        local = [jnp.zeros((self.count, 0), self.model.dtype)]
        border = [jnp.zeros(0, self.model.dtype)]
        for term in self.model.terms:
            part = jnp.broadcast_to(effects[term.name], self.shapes[term.name])
            if not self._is_local(term, self.along):
                border.append(part.ravel())
            elif self.along == "wave":
                local.append(part.reshape(self.count, -1))
            else:
                local.append(part.reshape(-1, self.count).T)
        return jnp.concatenate(local, axis=1), jnp.concatenate(border)

    def _shaped(self, part: Array, term: Term) -> Effects:
        return (part if self.along == "wave" else part.T).reshape(self.shapes[term.name])

    def pack(self, effects: dict[str, Effects]) -> Vector:
        local, border = self._parts(effects)
        return jnp.concatenate([local.ravel(), border])

    def read(self, vector: Vector, term: Term) -> Effects:
        local, border = jnp.split(vector, [self.count * self.width])
        part = local.reshape(self.count, -1) if self._is_local(term, self.along) else border
        return self._shaped(part[..., self._spans[term.name]], term)

    def from_others(self, matrix: Precision, effects: dict[str, Effects], term: Term) -> Effects:
        """The term's rows of matrix·effects, without what its own effects add."""
        local, border = self._parts(effects | {term.name: jnp.zeros((), self.model.dtype)})
        rows = matrix.block_rows if self._is_local(term, self.along) else matrix.border_rows
        return self._shaped(rows(self._spans[term.name], local, border), term)

    def unpack(self, vector: Vector) -> dict[str, Effects]:
        return {term.name: self.read(vector, term) for term in self.model.terms}

    def _entries(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Where in the Gram table the product of two effects is; its zero if they never meet."""
        first, second = np.broadcast_arrays(first, second)
        shapes = pieces(self.model)
        sizes = [math.prod(shape) for shape in shapes.values()]
        starts = dict(zip(shapes, itertools.accumulate([1, *sizes]), strict=False))
        entries = np.zeros(first.shape, np.int32)
        for (i, one), (j, other) in itertools.product(enumerate(self.model.terms), repeat=2):
            here = (self._term[first] == i) & (self._term[second] == j)
            if not here.any():
                continue
            pair, piece = np.stack([first[here], second[here]]), Piece.of(one, other)
            wave, step = self._wave[pair], self._step[pair]
            columns = [
                index if term.columns is None else np.array(term.columns)[index]
                for term, index in zip((one, other), self._column[pair], strict=True)
            ]
            meet = (wave[0] == wave[1]) | (not (one.by_wave and other.by_wave))
            meet &= (step[0] == step[1]) | (not (one.by_step and other.by_step))
            meet &= (columns[0] == columns[1]) | (not piece.diagonal)
            row, column = columns if Side.of(one) == piece.first else columns[::-1]
            waves, steps, rows, width = shapes[piece]
            place = (step.max(0), wave.max(0), row, 0 if piece.diagonal else column)
            flat = np.ravel_multi_index(place, (steps, waves, rows, width))
            entries[here] = np.where(meet, starts[piece] + flat, 0)
        return entries

    def likelihood(self, gram: Gram) -> Precision:
        """D'·diag(weights)·D in blocks."""

        def by_block(others: np.ndarray) -> Array:
            # Entries move by a fixed stride from block to block, so two blocks give them all.
            first = self._entries(self._local[:2, :, None], others)
            stride = first[-1:] - first[:1]
            return take(
                gram, first[:1] + stride * jnp.arange(self.count, dtype=jnp.int32)[:, None, None]
            )

        corner = take(gram, self._entries(self._shared[:, None], self._shared))
        return Precision(by_block(self._local[:2, None, :]), by_block(self._shared), corner)

    def own_likelihood(self, gram: Gram, term: Term) -> Array:
        """A term's own part of it: [wave, step, column, column], or only the diagonal."""
        effects = np.flatnonzero(self._term == list(self.shapes).index(term.name))
        effects = effects.reshape(self.shapes[term.name])
        if term.columns is None:
            return take(gram, self._entries(effects, effects))
        return take(gram, self._entries(effects[..., :, None], effects[..., None, :]))

    def with_priors(self, likelihood: Precision, priors: dict[str, Transition]) -> Precision:
        """The posterior's precision. Only its lower triangle is complete."""
        parts = {name: priors[name].precision(shape) for name, shape in self.shapes.items()}
        diagonal, links = (
            self.pack({name: part[i] for name, part in parts.items()}) for i in (0, 1)
        )

        def add(matrix: Array, effects: np.ndarray, part: slice) -> Array:
            follows = self._wave[effects][..., :, None] == self._wave[effects][..., None, :] + 1
            for key in (self._term, self._step, self._column):
                follows &= key[effects][..., :, None] == key[effects][..., None, :]
            column = (*matrix.shape[:-1], 1)
            matrix += jnp.where(
                np.eye(matrix.shape[-1], dtype=bool), diagonal[part].reshape(column), 0
            )
            return matrix + jnp.where(follows, links[part].reshape(column), 0)

        local = self.count * self.width
        linked = self.along == "wave" and any(prior.slope is not None for prior in priors.values())
        return Precision(
            add(likelihood.blocks, self._local[:1], slice(local)),
            likelihood.edge,
            add(likelihood.corner, self._shared, slice(local, None)),
            links[:local].reshape(self.count, self.width) if linked else None,
        )
