"""Gaussians whose precision is block tridiagonal with a border:

    [ blocks   edge   ]
    [ edge'    corner ]

Vectors are flat: the blocks' entries in order, then the border's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

Vector = Float[Array, " effect"]
CACHED_ENTRIES = 2**17


def unbatched_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """On a CPU, make `vmap` of the function a loop. It then has no reverse derivative.

    jaxlib hands a batch of LAPACK calls to XLA's threads and waits for them on one of those
    threads, so as many batches at once as there are cores wait for ever.
    """
    function = jax.jit(function)  # so that both ways share one trace
    looped = jax.custom_batching.sequential_vmap(function)
    return lambda *arguments: lax.platform_dependent(*arguments, cpu=looped, default=function)


def product(spec: str, *arrays: Array) -> Array:
    return jnp.einsum(spec, *arrays, precision="highest")  # a GPU's default is too coarse


@jax.custom_jvp
def _cholesky(matrix: Array) -> Array:
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


def _relative_change(inverse: Array, change: Array) -> Array:
    """L⁻¹·dL, from L⁻¹ and the change in the matrix, of which only the lower triangle counts."""
    change = jnp.tril(change) + jnp.tril(change, -1).mT
    whitened = product("...ij,...jk,...lk->...il", inverse, change, inverse)
    return (jnp.tril(whitened) + jnp.tril(whitened, -1)) / 2


@_cholesky.defjvp
def _cholesky_change(matrices: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
    root = _cholesky(*matrices)
    return root, product("ij,jk->ik", root, _relative_change(_inverted(root), *changes))


def _inverted(lower: Array) -> Array:
    identity = jnp.eye(len(lower), dtype=lower.dtype)
    return lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True)


def _by_products(inverse_root: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Give a function for L⁻¹ a derivative that needs no further call to LAPACK."""

    def change(matrices: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
        inverse = inverse_root(*matrices)
        relative = _relative_change(inverse, *changes)
        return inverse, -product("...ij,...jk->...ik", relative, inverse)

    function = jax.custom_jvp(inverse_root)
    function.defjvp(change)
    return function


@_by_products
def _inverse_root(matrix: Float[Array, "width width"]) -> Float[Array, "width width"]:
    """The inverse of the Cholesky factor. For small blocks, products with it beat solves."""
    return lax.rsqrt(matrix) if len(matrix) == 1 else _inverted(_cholesky(matrix))


def _solve(lower: Array, right: Array, transposed: bool = False) -> Array:
    return solve_triangular(lower, right, lower=True, trans=int(transposed))


def split(vector: Vector, edge: Array) -> tuple[Array, Array]:
    """The blocks' part and the border's."""
    blocks, width, _ = edge.shape
    return vector[: blocks * width].reshape(blocks, width), vector[blocks * width :]


class Precision(NamedTuple):
    blocks: Float[Array, "block width width"]
    edge: Float[Array, "block width border"]
    corner: Float[Array, "border border"]
    # Each entry's tie to the same entry of the block before; None where blocks are unlinked.
    links: Float[Array, "block width"] | None = None

    def block_rows(self, rows: slice, local: Array, border: Array) -> Float[Array, "block row"]:
        """These rows of every block, times a vector in its two parts. Links are left out."""
        within = product("nij,nj->ni", self.blocks[:, rows], local)
        return within + product("nib,b->ni", self.edge, border)[:, rows]

    def border_rows(self, rows: slice, local: Array, border: Array) -> Float[Array, " row"]:
        """These rows of the border, times a vector in its two parts."""
        within = product("ab,b->a", self.corner[rows], border)
        return within + product("ni,nib->b", local, self.edge[..., rows])

    def times(self, vector: Vector) -> Vector:
        """The product with a vector, for unlinked blocks."""
        parts = (slice(None), *split(vector, self.edge))
        return jnp.concatenate([self.block_rows(*parts).ravel(), self.border_rows(*parts)])


class Eliminated(NamedTuple):
    """A Gaussian as its border's margin, and its blocks given the border.

    With L·L' the precision, `edge` and `links` hold their parts of L'.
    """

    inverses: Float[Array, "block width width"]  # of L's diagonal blocks
    edge: Float[Array, "block width border"]
    links: Float[Array, "block width width"] | None  # between a block and the next
    white_mean: Float[Array, "block width"]  # the blocks' part of L⁻¹·linear
    corner: Float[Array, "border border"]  # the precision of the margin
    linear: Float[Array, " border"]  # of the margin

    def with_border(self, white: Float[Array, "block width"], border: Array) -> Vector:
        """The vector that has this border, and whose blocks L' turns into `white`."""
        local = white - product("nib,b->ni", self.edge, border)

        def back(later: Array, block: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            inverse, link, right = block
            solved = product("i,ij->j", right - product("ij,j->i", link, later), inverse)
            return solved, solved

        if self.links is None:
            local = product("ni,nij->nj", local, self.inverses)
        else:
            blocks = (self.inverses, self.links, local)
            local = lax.scan(back, jnp.zeros_like(local[0]), blocks, reverse=True)[1]
        return jnp.concatenate([local.ravel(), border])


class Cholesky(NamedTuple):
    """L, with L·L' the precision."""

    blocks: Eliminated
    corner: Float[Array, "border border"]

    @property
    def log_root(self) -> Float[Array, ""]:
        """The log determinant of L."""
        inverses = jnp.diagonal(self.blocks.inverses, axis1=1, axis2=2)
        return jnp.log(jnp.diagonal(self.corner)).sum() - jnp.log(inverses).sum()

    def unwhiten(self, white: Vector) -> Vector:
        """L'⁻¹·white, which turns standard normals into draws about the mean."""
        local, border = split(white, self.blocks.edge)
        return self.blocks.with_border(local, _solve(self.corner, border, transposed=True))


def eliminate(precision: Precision, linear: Vector) -> Eliminated:
    """Integrate the blocks out of N(precision⁻¹·linear, precision⁻¹)."""
    local, border = split(linear, precision.edge)
    if precision.links is None:
        inverses, links = _each_inverse_root(precision.blocks), None
        edge, taken = _whitened_edge(inverses, precision.edge)
        local = product("nij,nj->ni", inverses, local)
    else:
        right = jnp.concatenate([precision.edge, local[..., None]], axis=2)
        inverses, links, right = _eliminate_in_turn(precision.blocks, precision.links, right)
        edge, local = right[..., :-1], right[..., -1]
        taken = product("nia,nib->ab", edge, edge)
    border -= product("ni,nib->b", local, edge)
    return Eliminated(inverses, edge, links, local, precision.corner - taken, border)


def _whitened_edge(inverses: Array, edge: Array) -> tuple[Array, Array]:
    """inverses·edge and its square. A CPU takes many blocks in groups that stay in its cache."""

    def whiten(taken: Array, group: tuple[Array, ...]) -> tuple[Array, Array]:
        white = product("nij,njb->nib", *group)
        return taken + product("nia,nib->ab", white, white), white

    nothing, groups = jnp.zeros((edge.shape[2],) * 2, edge.dtype), edge.size // CACHED_ENTRIES
    if groups < 4 or jax.default_backend() != "cpu":
        return whiten(nothing, (inverses, edge))[::-1]
    padding = [(0, -len(edge) % groups), (0, 0), (0, 0)]
    grouped = tuple(jnp.pad(x, padding).reshape(groups, -1, *x.shape[1:]) for x in (inverses, edge))
    taken, white = lax.scan(whiten, nothing, grouped)
    return white.reshape(-1, *edge.shape[1:])[: len(edge)], taken


def factorize(precision: Precision, linear: Vector) -> tuple[Cholesky, Vector]:
    """L and L⁻¹·linear, which is the whitened mean of N(precision⁻¹·linear, precision⁻¹)."""
    blocks = eliminate(precision, linear)
    corner = _cholesky(blocks.corner)
    white = jnp.concatenate([blocks.white_mean.ravel(), _solve(corner, blocks.linear)])
    return Cholesky(blocks, corner), white


@unbatched_on_cpu
def mean_plus(precision: Array, linear: Array, white_noise: Array) -> Array:
    """For a dense precision: precision⁻¹·linear, plus the noise that `white_noise` stands for."""
    root = _cholesky(precision)
    return _solve(root, _solve(root, linear) + white_noise, transposed=True)


@_by_products
def _each_inverse_root(blocks: Array) -> Array:
    """See `unbatched_on_cpu` for why a CPU loops."""
    return lax.platform_dependent(
        blocks, cpu=lambda blocks: lax.map(_inverse_root, blocks), default=jax.vmap(_inverse_root)
    )


def _eliminate_in_turn(blocks: Array, links: Array, right: Array) -> tuple[Array, Array, Array]:
    width = blocks.shape[1]

    def forward(taken: Array, block: tuple[Array, Array, Array]) -> tuple[Array, tuple]:
        diagonal, to_next, right = block
        inverse = _inverse_root(diagonal - taken[:, :width])
        link = inverse * to_next[None]
        right = product("ij,jb->ib", inverse, right - taken[:, width:])
        # Making link' afresh keeps a CPU off its slow product with a transposed matrix.
        taken = product("ai,ib->ab", to_next[:, None] * inverse.T, jnp.hstack([link, right]))
        return taken, (inverse, link, right)

    nothing = jnp.zeros((width, width + right.shape[2]), blocks.dtype)
    return lax.scan(forward, nothing, (blocks, jnp.roll(links, -1, axis=0), right))[1]
