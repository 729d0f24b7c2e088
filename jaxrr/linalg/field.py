"""Eliminating a field over a map, whose precision is block tridiagonal in the graph's bands.

The field sums to zero over each connected part of the map. With L·L' its precision, that sum is
u·z for z = L'·field and u = L⁻¹·1, so the constraint just takes the direction u out of every
whitened vector. Islands are in no such sum.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrr.core.priors.graph import Graph
from jaxrr.linalg.cholesky import eliminate_in_turn, log_root, product, substitute_in_turn

Areas = Float[Array, " area"]
Banded = Float[Array, "band place *column"]


class Bands(NamedTuple):
    """A graph's precision in dense blocks, and the way from its areas to their places."""

    blocks: Float[Array, "band place place"]
    ties: Float[Array, "band place place"]  # of the next band with each
    areas: Int[Array, "band place"]  # −1 for padding
    places: Int[Array, " area"]  # in the flattened bands
    part: Int[Array, "band place"]  # past the last for an island
    sizes: Int[Array, " part"]

    @classmethod
    def of(cls, graph: Graph, dtype: jnp.dtype) -> "Bands":
        """Lay out the graph's precision, at a variance of 1."""
        areas, count = jnp.asarray(graph.bands), len(graph.part)
        bands, width = areas.shape
        places = jnp.argsort(jnp.where(areas < 0, count, areas).ravel())[:count].astype(jnp.int32)
        low, high = places[graph.edges].min(axis=1), places[graph.edges].max(axis=1)
        diagonal = (graph.degrees + graph.ridge).astype(dtype)
        # Each band's rows, against its own columns and then the next band's.
        rows = jnp.zeros((bands * width, 2 * width), dtype)
        rows = rows.at[low, high - low // width * width].add(-jnp.asarray(graph.weights, dtype))
        rows = rows.at[places, places % width].add(diagonal / 2).reshape(bands, width, 2 * width)
        upper, part = rows[..., :width], jnp.asarray(graph.part)
        sizes = jnp.bincount(part, length=graph.parts)
        return cls(upper + upper.mT, rows[..., width:].mT, areas, places, part[areas], sizes)

    def arrange(self, by_area: Array, fill: float = 0) -> Banded:
        """In the order of the bands, with `fill` for the padding."""
        real = (self.areas >= 0).reshape(*self.areas.shape, *[1] * (by_area.ndim - 1))
        return jnp.where(real, by_area[self.areas], fill)

    def sums(self, values: Banded) -> Float[Array, "part *column"]:
        """Over each connected part."""
        flat = values.reshape(-1, *values.shape[2:])
        return jax.ops.segment_sum(flat, self.part.ravel(), len(self.sizes))


class EliminatedField(NamedTuple):
    """A field's distribution given the border. Whitened vectors are in the bands' order."""

    inverses: Float[Array, "band place place"]
    links: Float[Array, "band place place"]
    direction: Banded  # u, of length 1 in each part
    edge: Banded
    white_mean: Banded
    log_root: Float[Array, ""]  # half the log determinant of its precision, under the constraint

    def along(self, bands: Bands, white: Areas) -> Float[Array, " part"]:
        """What the constraint takes out of these standard normals."""
        return bands.sums(self.direction * bands.arrange(white))

    def given(self, bands: Bands, white: Areas, border: Array) -> Areas:
        """The field's mean given the border, plus the noise that `white` stands for."""
        noise = bands.arrange(white) - self.direction * self.along(bands, white)[bands.part]
        right = self.white_mean + noise - product("nib,b->ni", self.edge, border)
        return substitute_in_turn(self.inverses, self.links, right).ravel()[bands.places]


def eliminate_field(
    bands: Bands, variance: Array, diagonal: Areas, edge: Float[Array, "area border"], linear: Areas
) -> EliminatedField:
    """Factorize a field's precision, which is its prior's plus the likelihood's `diagonal`.

    Args:
        bands, variance: the prior's precision is the bands' over the variance.
        diagonal, edge, linear: the field's rows of the likelihood, once all blocks are eliminated.
    """
    identity = jnp.eye(bands.areas.shape[1], dtype=diagonal.dtype)[None]
    blocks = bands.blocks / variance + identity * bands.arrange(diagonal, 1)[..., None]
    linked = (bands.part < len(bands.sizes)).ravel()[bands.places].astype(linear.dtype)
    right = bands.arrange(jnp.column_stack([linked, linear, edge]))
    inverses, links, white = eliminate_in_turn(blocks, bands.ties / variance, right)
    squares = bands.sums(white[..., 0] ** 2)
    direction, white = white[..., :1] * jax.lax.rsqrt(squares)[bands.part, None], white[..., 1:]
    white -= direction * bands.sums(direction * white)[bands.part]
    constrained = log_root(inverses) + jnp.log(squares).sum() / 2
    return EliminatedField(
        inverses, links, direction[..., 0], white[..., 1:], white[..., 0], constrained
    )
