"""Cholesky factors of dense blocks, with derivatives that need no further call to LAPACK."""

from collections.abc import Callable
from functools import reduce

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxrr.platforms import map_or_vmap, unbatched_on_cpu

SMALL = 4  # blocks up to this wide are factorized element by element, all at once


def product(spec: str, *arrays: Array) -> Array:
    """`einsum` at full precision, since a GPU's default is too coarse for a precision matrix."""
    return jnp.einsum(spec, *arrays, precision="highest")


def total(array: Array, axis: int) -> Array:
    """`sum`, as a product with ones. On a CPU, XLA sums all but the last axis many times slower."""
    if array.shape[axis] <= SMALL:
        return reduce(jnp.add, jnp.unstack(array, axis=axis))
    ones = lax.optimization_barrier(jnp.ones(array.shape[axis], array.dtype))
    return jnp.tensordot(ones, array, (0, axis), precision="highest")


@jax.custom_jvp
def cholesky(matrix: Array) -> Array:
    """The lower factor of a matrix, of which only the lower triangle is read."""
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def _relative_change(inverse: Array, change: Array) -> Array:
    """L⁻¹·dL, from L⁻¹ and the change in the matrix, of which only the lower triangle counts."""
    change = jnp.tril(change) + jnp.tril(change, -1).mT
    whitened = product("...ij,...jk,...lk->...il", inverse, change, inverse)
    return (jnp.tril(whitened) + jnp.tril(whitened, -1)) / 2


@cholesky.defjvp
def _cholesky_change(matrices: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
    root = cholesky(*matrices)
    return root, product("ij,jk->ik", root, _relative_change(_inverted(root), *changes))


def _inverted(lower: Array) -> Array:
    identity = jnp.eye(len(lower), dtype=lower.dtype)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


def _by_products(inverse_root: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Give a function for L⁻¹ a derivative that is made of products alone."""

    def change(matrices: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
        inverse = inverse_root(*matrices)
        relative = _relative_change(inverse, *changes)
        return inverse, -product("...ij,...jk->...ik", relative, inverse)

    function = jax.custom_jvp(inverse_root)
    function.defjvp(change)
    return function


@_by_products
def inverse_root(matrix: Float[Array, "width width"]) -> Float[Array, "width width"]:
    """The inverse of the Cholesky factor. For small blocks, products with it beat solves."""
    return lax.rsqrt(matrix) if len(matrix) == 1 else _inverted(cholesky(matrix))


def small_inverse_roots(matrices: Float[Array, "width width *batch"]) -> Array:
    """`inverse_root` of many matrices, whose own axes come first, by Gaussian elimination."""
    width = len(matrices)
    identity = jnp.eye(width, dtype=matrices.dtype).reshape(
        width, width, *[1] * (matrices.ndim - 2)
    )
    left, right, rows = matrices, jnp.broadcast_to(identity, matrices.shape), []
    for _ in range(width):
        scale = lax.rsqrt(left[:1, 0])
        column = left[1:, 0] * scale
        rows.append(right[0] * scale)
        left = left[1:, 1:] - column[:, None] * column[None]
        right = right[1:] - column[:, None] * rows[-1][None]
    return jnp.stack(rows)


def each_inverse_root(blocks: Float[Array, "block width width"]) -> Array:
    """`inverse_root` of each block."""
    if blocks.shape[1] <= SMALL:
        return jnp.moveaxis(small_inverse_roots(jnp.moveaxis(blocks, 0, -1)), -1, 0)
    return _by_products(lambda blocks: map_or_vmap(inverse_root, blocks))(blocks)


def solve(lower: Array, right: Array, transposed: bool = False) -> Array:
    """lower⁻¹·right, or the same with its transpose."""
    return solve_triangular(lower, right, lower=True, trans=int(transposed))


@unbatched_on_cpu
def mean_plus(precision: Array, linear: Array, white_noise: Array) -> Array:
    """For a dense precision: precision⁻¹·linear, plus the noise that `white_noise` stands for."""
    root = cholesky(precision)
    return solve(root, solve(root, linear) + white_noise, transposed=True)


def eliminate_in_turn(blocks: Array, ties: Array, right: Array) -> tuple[Array, Array, Array]:
    """Factorize a block tridiagonal matrix as L·L'.

    Args:
        blocks: [block, width, width] on its diagonal.
        ties: of each block with the next, as [block, width, width], or only their diagonals.
        right: [block, width, column].

    Returns:
        The inverses of L's diagonal blocks, the blocks of L' beside its diagonal, and L⁻¹·right.
    """
    width = blocks.shape[1]

    def forward(taken: Array, block: tuple[Array, Array, Array]) -> tuple[Array, tuple]:
        diagonal, to_next, right = block
        inverse = inverse_root(diagonal - taken[:, :width])
        right = product("ij,jb->ib", inverse, right - taken[:, width:])
        if to_next.ndim == 1:
            # Making link' afresh keeps a CPU off its slow product with a transposed matrix.
            link, turned = inverse * to_next[None], to_next[:, None] * inverse.T
        else:
            turned = (link := product("ij,jk->ik", inverse, to_next)).T
        return product("ai,ib->ab", turned, jnp.hstack([link, right])), (inverse, link, right)

    nothing = jnp.zeros((width, width + right.shape[2]), blocks.dtype)
    return lax.scan(forward, nothing, (blocks, ties, right))[1]


def substitute_in_turn(inverses: Array, links: Array, white: Array) -> Float[Array, "block width"]:
    """L'⁻¹·white, for the parts of L that `eliminate_in_turn` gives."""

    def back(later: Array, block: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        inverse, link, right = block
        solved = product("i,ij->j", right - product("ij,j->i", link, later), inverse)
        return solved, solved

    return lax.scan(back, jnp.zeros_like(white[0]), (inverses, links, white), reverse=True)[1]


def log_root(inverses: Float[Array, "block width width"]) -> Float[Array, ""]:
    """The log determinant of L, from the inverses of its diagonal blocks."""
    return -jnp.log(jnp.diagonal(inverses, axis1=1, axis2=2)).sum()
