"""Gaussians whose precision has the pattern of a `Plan`: stages of blocks, a field and a border.

A block is tied to one block of each later stage, its parent there, and to the border. Eliminating
a stage therefore fills in nothing. A vector is held in the same parts, since joining them
costs a CPU more than the work on them does.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxrr.core.model import take
from jaxrr.linalg.cholesky import (
    cholesky,
    cross_product,
    each_inverse_root,
    eliminate_in_turn,
    log_root,
    product,
    solve,
    substitute_in_turn,
)
from jaxrr.linalg.field import Bands, EliminatedField, eliminate_field
from jaxrr.platforms import Tuning, tuned

Vector = Float[Array, " effect"]
Local = Float[Array, "block width"]
Parts = list[Array]  # of a vector: each stage's, as [block, width], and last the border's


class Tree(NamedTuple):
    """How the stages hang together.

    Attributes:
        parents: for each stage but a field, each block's parent in each later stage. It is None
            where the two stages have the same blocks.
        bands: the map, if the last stage is a field.
    """

    parents: tuple[tuple[Int[Array, " block"] | None, ...], ...]
    bands: Bands | None = None


class StageRows(NamedTuple):
    """A stage's rows of a matrix."""

    blocks: Float[Array, "block width width"]
    ties: tuple[Float[Array, "block width parent_width"], ...]  # with each later stage
    edge: Float[Array, "block width border"]


class Precision(NamedTuple):
    """A symmetric matrix, of whose blocks and corner only the lower triangles need be complete."""

    stages: tuple[StageRows, ...]
    corner: Float[Array, "border border"]
    # Where the blocks are waves, each entry's tie to the same entry of the block before.
    links: Local | None = None

    def rows_times(self, tree: Tree, stage: int, rows: slice, parts: Sequence[Array]) -> Array:
        """Some rows of one stage, or of the border after them all, times a vector in its parts.

        The blocks and the corner must be complete, and links are left out.
        """
        if stage == len(self.stages):
            pulls = zip(parts, self.stages, strict=False)
            total = product("ab,b->a", self.corner[rows], parts[-1])
            return total + sum(product("ni,nib->b", x, one.edge[..., rows]) for x, one in pulls)
        own = self.stages[stage]
        total = product("nij,nj->ni", own.blocks[:, rows], parts[stage])
        total += _from_above(own, tree.parents[stage : stage + 1], parts[stage + 1 :])[:, rows]
        for at, below in enumerate(self.stages[:stage]):
            pull = product("ni,nij->nj", parts[at], below.ties[stage - at - 1][..., rows])
            total += _to_parents(pull, tree.parents[at][stage - at - 1], len(total))
        return total


def _from_above(rows: StageRows, parents: Sequence[tuple], above: Sequence[Array]) -> Local:
    """The rows' ties and edge, times the parts of the later stages and the border."""
    total = product("nib,b->ni", rows.edge, above[-1])
    for ties, of_block, part in zip(rows.ties, itertools.chain(*parents), above, strict=False):
        total += product("nij,nj->ni", ties, part if of_block is None else take(part, of_block))
    return total


def _to_parents(values: Array, parents: Array | None, count: int) -> Array:
    if parents is None:
        return values
    return jax.ops.segment_sum(values, parents, count, mode="promise_in_bounds")


class Eliminated(NamedTuple):
    """A Gaussian as the margin of its field and border, and its blocks given those.

    With L·L' the precision, `stages` holds each stage's rows of L', but with the inverses of L's
    diagonal blocks as its `blocks`.
    """

    stages: tuple[StageRows, ...]
    links: Float[Array, "block width width"] | None  # in L, between the next wave's block and each
    white_means: tuple[Local, ...]  # the stages' parts of L⁻¹·linear
    field: tuple[Array, Array, Array] | None  # its diagonal, edge and linear term on the margin
    corner: Float[Array, "border border"]  # the border's precision on the margin
    linear: Float[Array, " border"]

    def without_field(self, tree: Tree, variance: Array) -> tuple["Eliminated", EliminatedField]:
        """The margin of the border alone, and the field given the border."""
        assert tree.bands is not None and self.field is not None
        field = eliminate_field(tree.bands, variance.reshape(()), *self.field)
        corner = self.corner - cross_product(field.edge, field.edge)
        linear = self.linear - product("ni,nib->b", field.white_mean, field.edge)
        return self._replace(field=None, corner=corner, linear=linear), field

    def given(self, tree: Tree, white: Sequence[Local], above: Sequence[Array]) -> Parts:
        """The vector that has these field and border, and whose blocks L' turns into `white`."""
        parts = list(above)
        for at in reversed(range(len(self.stages))):
            stage = self.stages[at]
            right = white[at] - _from_above(stage, tree.parents[at : at + 1], parts)
            if self.links is None:
                parts.insert(0, product("ni,nij->nj", right, stage.blocks))
            else:
                parts.insert(0, substitute_in_turn(stage.blocks, self.links, right))
        return parts


def eliminate(tree: Tree, precision: Precision, linear: Parts) -> Eliminated:
    """Integrate the blocks out of N(precision⁻¹·linear, precision⁻¹), from the leaves up."""
    *local, border = linear
    stages, corner, links, means = list(precision.stages), precision.corner, None, []
    for at, parents in enumerate(tree.parents):
        blocks, ties, edge = stages[at]
        if precision.links is None:
            inverses = each_inverse_root(blocks)
            edge, taken = tuned(_whitened_edge, inverses, edge)
            mean = product("nij,nj->ni", inverses, local[at])
        else:
            right = jnp.concatenate([edge, local[at][..., None]], axis=2)
            to_next = jnp.roll(precision.links, -1, axis=0)
            inverses, links, right = eliminate_in_turn(blocks, to_next, right)
            edge, mean = right[..., :-1], right[..., -1]
            taken = cross_product(edge, edge)
        ties = tuple(product("nij,njb->nib", inverses, one) for one in ties)
        stages[at], corner = StageRows(inverses, ties, edge), corner - taken
        border -= product("ni,nib->b", mean, edge)
        means.append(mean)
        for step, (own, of_block) in enumerate(zip(ties, parents, strict=True)):
            later = at + 1 + step
            taking = StageRows(own, ties[step + 1 :], edge), mean
            stages[later], local[later] = jax.tree.map(
                lambda total, one: total - _taken(own, one, of_block, len(total)),  # noqa: B023
                (stages[later], local[later]),
                taking,
            )
    field = None
    if tree.bands is not None:
        field = stages[-1].blocks[:, 0, 0], stages[-1].edge[:, 0], local[-1][:, 0]
    return Eliminated(tuple(stages[: len(means)]), links, tuple(means), field, corner, border)


def _taken(ties: Array, rows: Array, parents: Array | None, count: int) -> Array:
    """What eliminating blocks takes from their parents' rows."""
    return _to_parents(product("nia,ni...->na...", ties, rows), parents, count)


def _whitened_edge(tuning: Tuning, inverses: Array, edge: Array) -> tuple[Array, Array]:
    """inverses·edge and its square, many blocks at a time."""

    groups = edge.size // tuning.edge_entries
    if groups < 4:
        white = product("nij,njb->nib", inverses, edge)
        return white, cross_product(white, white)
    size = -(-len(edge) // groups)

    def whiten(group: Array, done: tuple[Array, Array]) -> tuple[Array, Array]:
        # The last group overlaps the one before, and counts only its fresh blocks.
        start = jnp.minimum(group * size, len(edge) - size)
        own = (lax.dynamic_slice_in_dim(whole, start, size) for whole in (inverses, edge))
        white = product("nij,njb->nib", *own)
        fresh = jnp.where((start + jnp.arange(size) >= group * size)[:, None, None], white, 0)
        taken = done[1] + cross_product(fresh, white)
        return lax.dynamic_update_slice_in_dim(done[0], white, start, 0), taken

    nothing = jnp.zeros_like(edge), jnp.zeros((edge.shape[2],) * 2, edge.dtype)
    return lax.fori_loop(0, -(-len(edge) // size), whiten, nothing)


class Solution(NamedTuple):
    """What one factorization of a Gaussian gives.

    Attributes:
        draw: the mean, plus the noise that the standard normals stood for.
        log_root: half the log determinant of the precision.
        gain: linear'·precision⁻¹·linear/2.
        unused: the standard normals that a field's constraint left without effect.
    """

    draw: Parts
    log_root: Float[Array, ""]
    gain: Float[Array, ""]
    unused: Float[Array, " part"]


def solve_gaussian(
    tree: Tree, precision: Precision, linear: Parts, white: Parts, variance: Array | None = None
) -> Solution:
    """Turn standard normals into a draw from N(precision⁻¹·linear, precision⁻¹).

    Args:
        tree, precision, linear: the Gaussian, without the prior of any field.
        white: the standard normals. Zeros give the mean.
        variance: the field's, if there is one.
    """
    margin, (*noise, border) = eliminate(tree, precision, linear), white
    roots = [log_root(stage.blocks) for stage in margin.stages]
    means, above, unused = list(margin.white_means), [], jnp.zeros(0, border.dtype)
    if tree.bands is not None and variance is not None:
        margin, field = margin.without_field(tree, variance)
    corner = cholesky(margin.corner)
    means.append(solve(corner, margin.linear))
    border = solve(corner, means[-1] + border, transposed=True)
    if tree.bands is not None:
        above = [field.given(tree.bands, noise[-1][:, 0], border)[:, None]]
        unused = field.along(tree.bands, noise[-1][:, 0])
        roots.append(field.log_root)
        means.append(field.white_mean)
    shifted = [mean + one for mean, one in zip(margin.white_means, noise, strict=False)]
    return Solution(
        margin.given(tree, shifted, [*above, border]),
        sum(roots, jnp.log(jnp.diagonal(corner)).sum()),
        jnp.asarray(sum(jnp.sum(mean**2) for mean in means)) / 2,
        unused,
    )
