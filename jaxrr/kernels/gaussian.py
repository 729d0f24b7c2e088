"""Gaussians whose precision is block tridiagonal with a border:

    [ blocks   edge   ]
    [ edge'    corner ]

Vectors are flat: the blocks' entries in order, then the border's.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

Vector = Float[Array, " effect"]


def _product(spec: str, *arrays: Array) -> Array:
    return jnp.einsum(spec, *arrays, precision="highest")  # a GPU's default is too coarse


def _cholesky(matrix: Array) -> Array:
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def _solve(lower: Array, right: Array, transposed: bool = False) -> Array:
    return solve_triangular(lower, right, lower=True, trans=int(transposed))


def _split(vector: Vector, edge: Array) -> tuple[Array, Array]:
    blocks, width, _ = edge.shape
    return vector[: blocks * width].reshape(blocks, width), vector[blocks * width :]


class Precision(NamedTuple):
    blocks: Float[Array, "block width width"]
    edge: Float[Array, "block width border"]
    corner: Float[Array, "border border"]
    # Each entry's tie to the same entry of the block before; None where blocks are unlinked.
    links: Float[Array, "block width"] | None = None

    def times(self, vector: Vector) -> Vector:
        """The product with a vector, for unlinked blocks."""
        local, border = _split(vector, self.edge)
        top = _product("nij,nj->ni", self.blocks, local) + _product("nib,b->ni", self.edge, border)
        bottom = _product("nib,ni->b", self.edge, local) + _product("ab,b->a", self.corner, border)
        return jnp.concatenate([top.ravel(), bottom])


class Cholesky(NamedTuple):
    """L, with L·L' the precision. `edge` and `links` hold their parts of L'."""

    blocks: Float[Array, "block width width"]
    edge: Float[Array, "block width border"]
    corner: Float[Array, "border border"]
    links: Float[Array, "block width width"] | None  # between a block and the next

    def unwhiten(self, white: Vector) -> Vector:
        """L'⁻¹·white, which turns standard normals into draws about the mean."""
        local, border = _split(white, self.edge)
        border = _solve(self.corner, border, transposed=True)
        local = local - _product("nib,b->ni", self.edge, border)

        def back(later: Array, block: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            lower, link, right = block
            solved = _solve(lower, right - _product("ij,j->i", link, later), transposed=True)
            return solved, solved

        if self.links is None:
            local = _solve(self.blocks, local[..., None], transposed=True)
        else:
            blocks = (self.blocks, self.links, local)
            local = lax.scan(back, jnp.zeros_like(local[0]), blocks, reverse=True)[1]
        return jnp.concatenate([local.ravel(), border])


def factorize(precision: Precision, linear: Vector) -> tuple[Cholesky, Vector]:
    """L and L⁻¹·linear, which is the whitened mean of N(precision⁻¹·linear, precision⁻¹)."""
    local, border = _split(linear, precision.edge)
    right = jnp.concatenate([precision.edge, local[..., None]], axis=2)
    if precision.links is None:
        blocks, links = _cholesky(precision.blocks), None
        right = _solve(blocks, right)
    else:
        blocks, links, right = _eliminate_in_turn(precision.blocks, precision.links, right)
    edge = right[..., :-1]
    taken = _product("nia,nib->ab", right, right)
    corner = _cholesky(precision.corner - taken[:-1, :-1])
    white = jnp.concatenate([right[..., -1].ravel(), _solve(corner, border - taken[:-1, -1])])
    return Cholesky(blocks, edge, corner, links), white


def _eliminate_in_turn(blocks: Array, links: Array, right: Array) -> tuple[Array, Array, Array]:
    width = blocks.shape[1]
    to_next = jnp.roll(links, -1, axis=0)[..., None] * jnp.eye(width, dtype=blocks.dtype)

    def forward(taken: Array, block: tuple[Array, Array, Array]) -> tuple[Array, tuple]:
        diagonal, link, right = block
        lower = _cholesky(diagonal - taken[:, :width])
        solved = _solve(lower, jnp.concatenate([link, right - taken[:, width:]], axis=1))
        return _product("ia,ib->ab", solved[:, :width], solved), (lower, solved)

    nothing = jnp.zeros((width, width + right.shape[2]), blocks.dtype)
    lowers, solved = lax.scan(forward, nothing, (blocks, to_next, right))[1]
    return lowers, solved[..., :width], solved[..., width:]
