"""Cholesky factors of dense blocks, with derivatives that need no further call to LAPACK."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxrr.platforms import Tuning, map_or_vmap, short_scan, tuned, unbatched_on_cpu

SMALL = 4  # an axis up to this long is summed term by term


def product(spec: str, *arrays: Array) -> Array:
    """`einsum` at full precision, since a GPU's default is too coarse for a precision matrix."""
    return jnp.einsum(spec, *arrays, precision="highest")


def cross_product(first: Array, second: Array) -> Array:
    """first'·second, where all axes but the last are rows. As one axis, a CPU copies them less."""
    return product("ra,rb->ab", *(lax.collapse(one, 0, -1) for one in (first, second)))


def total(array: Array, axis: int) -> Array:
    """`sum`, which a CPU does as a product with ones: it is slow over any but the last axis."""
    if array.shape[axis] <= SMALL:
        return functools.reduce(jnp.add, jnp.unstack(array, axis=axis))
    return tuned(functools.partial(_total, axis=axis), array)


def _total(tuning: Tuning, array: Array, axis: int) -> Array:
    if not tuning.sums_by_products:
        return array.sum(axis)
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
    """`inverse_root` of many matrices, whose own axes come first, by Gaussian elimination.

    One array holds both what is left to eliminate and, before those columns, the inverse so far.
    """
    width, batch = len(matrices), (1,) * (matrices.ndim - 2)
    if width == 1:
        return lax.rsqrt(matrices)
    rows, columns = (
        one.reshape(*one.shape, *batch) for one in np.indices((width, width), np.int32, sparse=True)
    )

    def eliminate(matrices: Array, at: Array) -> tuple[Array, None]:
        row, column = (lax.dynamic_slice_in_dim(matrices, at, 1, axis) for axis in (0, 1))
        pivot = lax.dynamic_slice_in_dim(column, at, 1)
        row = jnp.where(columns < at, row, jnp.where(columns == at, 1, column.swapaxes(0, 1)))
        cleared = jnp.where(columns == at, 0, matrices) - column * (row / pivot)
        return jnp.where(rows > at, cleared, matrices), None

    done = short_scan(eliminate, matrices, np.arange(width - 1, dtype=np.int32))[0]
    pivots = jnp.moveaxis(jnp.diagonal(done), -1, 0)[:, None]
    return jnp.where(columns < rows, done, (columns == rows).astype(done.dtype)) * lax.rsqrt(pivots)


@_by_products
def each_inverse_root(blocks: Float[Array, "block width width"]) -> Array:
    """`inverse_root` of each block."""

    def roots(tuning: Tuning, blocks: Array) -> Array:
        if blocks.shape[1] > tuning.widest_by_elements:
            return map_or_vmap(inverse_root, blocks)
        return jnp.moveaxis(small_inverse_roots(jnp.moveaxis(blocks, 0, -1)), -1, 0)

    return lax.rsqrt(blocks) if blocks.shape[1] == 1 else tuned(roots, blocks)


def solve(lower: Array, right: Array, transposed: bool = False) -> Array:
    """lower⁻¹·right, or the same with its transpose."""
    return solve_triangular(lower, right, lower=True, trans=int(transposed))


@unbatched_on_cpu
def mean_plus(precision: Array, linear: Array, white_noise: Array) -> Array:
    """For a symmetric precision: precision⁻¹·linear, plus the noise `white_noise` stands for."""
    root = cholesky(precision.T)  # which is in LAPACK's order already
    return solve(root, solve(root, linear) + white_noise, transposed=True)


def eliminate_in_turn(blocks: Array, ties: Array, right: Array) -> tuple[Array, Array, Array]:
    """Factorize a block tridiagonal matrix as L·L'.

    Args:
        blocks: [block, width, width] on its diagonal.
        ties: the blocks below the diagonal, as [block, width, width], or only their diagonals.
        right: [block, width, column].

    Returns:
        The inverses of L's diagonal blocks, the blocks of L below its diagonal, and L⁻¹·right.
    """

    def eliminate(tuning: Tuning, *parts: Array) -> tuple[Array, Array, Array]:
        at_once = blocks[..., 0].size <= tuning.widest_at_once
        return (_eliminate_at_once if at_once else _eliminate_each)(*parts)

    return tuned(eliminate, blocks, ties, right)


def _eliminate_at_once(blocks: Array, ties: Array, right: Array) -> tuple[Array, Array, Array]:
    count, width, _ = blocks.shape
    identity, at = np.eye(width, dtype=blocks.dtype)[None], np.arange(count)
    ties = ties if ties.ndim == 3 else ties[..., None] * identity
    rows_below = np.subtract.outer(at, at)[:, None, :, None]
    dense = jnp.where(rows_below == 1, ties.swapaxes(0, 1)[None], 0)
    dense = jnp.where(rows_below == 0, blocks[:, :, None], dense)
    root = cholesky(dense.reshape(count * width, -1))
    white = solve(root, lax.collapse(right, 0, 2)).reshape(right.shape)
    root = root.reshape(dense.shape)
    links = root.at[at + 1, :, at].get(mode="fill", fill_value=0)
    return jax.vmap(_inverted)(root[at, :, at]), links, white


def _eliminate_each(blocks: Array, ties: Array, right: Array) -> tuple[Array, Array, Array]:
    def forward(taken: tuple[Array, Array], block: tuple[Array, ...]) -> tuple[tuple, tuple]:
        diagonal, to_next, right = block
        inverse = inverse_root(diagonal - taken[0])
        right = product("ij,jb->ib", inverse, right - taken[1])
        # These are blocks of L and not of L', since a CPU is slow to sum over first axes.
        if to_next.ndim == 1:
            link = to_next[:, None] * inverse.T
        else:
            link = product("aj,ij->ai", to_next, inverse)
        taken = product("ai,bi->ab", link, link), product("ai,ib->ab", link, right)
        return taken, (inverse, link, right)

    nothing = jnp.zeros_like(blocks[0]), jnp.zeros_like(right[0])
    return lax.scan(forward, nothing, (blocks, ties, right))[1]


def substitute_in_turn(inverses: Array, links: Array, white: Array) -> Float[Array, "block width"]:
    """L'⁻¹·white, for the parts of L that `eliminate_in_turn` gives."""

    def back(later: Array, block: tuple[Array, Array]) -> tuple[Array, Array]:
        solved = block[0] - product("j,ji->i", later, block[1])
        return solved, solved

    steps = product("ni,nij->nj", white, inverses), product("nki,nij->nkj", links, inverses)
    return short_scan(back, jnp.zeros_like(white[0]), steps, reverse=True)[1]


def log_root(inverses: Float[Array, "block width width"]) -> Float[Array, ""]:
    """The log determinant of L, from the inverses of its diagonal blocks."""
    return -jnp.log(jnp.diagonal(inverses, axis1=1, axis2=2)).sum()
