"""A map of neighbouring areas, as the precision of an intrinsic autoregression."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxrr.core.pytree import Leaf, pytree, static
from jaxrr.errors import InputError

# Relative to the diagonal. It lets float32 factorize a part of the map that has no data, and takes
# about 1% from the variance of the smoothest pattern of 3,000 areas.
RIDGE = 2e-6
MOST_BAND_WORK = 1e10  # areas × the square of the band's width: a square grid of 100,000 areas
LEAST_BAND = 32  # narrower bands would only make more calls to LAPACK


@pytree
class Graph:
    """The scaled Laplacian of a map. `Graph.of` makes one from pairs of neighbours.

    Args:
        edges: the pairs of neighbouring areas, each once.
        weights: of each pair, which scale each connected part to a typical variance of 1.
        part: the connected part that each area is in. Islands have the number `parts`.
        bands: the areas in rows, padded with −1, such that neighbours are at most one row apart.
            The precision is block tridiagonal in this order.
        parts: how many connected parts there are, not counting islands.
    """

    edges: Int[Leaf, "edge 2"]
    weights: Float[Leaf, " edge"]
    part: Int[Leaf, " area"]
    bands: Int[Leaf, "band place"]
    parts: int = static()

    @classmethod
    def of(cls, areas: int, edges: np.ndarray) -> "Graph":
        """Order and scale a map, on the host.

        The scaling is that of BYM2 (Riebler et al., 2016): in each connected part, the geometric
        mean of the areas' variances is 1. So is an island's variance (Freni-Sterrantino, Ventrucci
        and Rue, 2018).

        Args:
            areas: how many there are.
            edges: [edge, 2] pairs of their numbers, from 0, each pair once.
        """
        from scipy import sparse
        from scipy.sparse import csgraph

        edges = np.asarray(edges, np.int32).reshape(-1, 2)
        if not len(edges):
            raise InputError("A map needs at least one pair of neighbouring areas.")
        upper = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), (areas, areas))
        part = csgraph.connected_components(upper, directed=False)[1]
        order = csgraph.reverse_cuthill_mckee((upper + upper.T).tocsr(), symmetric_mode=True)
        reach = int(np.abs(np.diff(np.argsort(order)[edges], axis=1)).max(initial=LEAST_BAND))
        width = -(-areas // max(areas // reach, 1))
        if areas * width**2 > MOST_BAND_WORK:
            raise InputError(
                f"The map is too large for a spatial field: it has {areas:,} areas, and is "
                f"{width:,} areas across. Use larger areas, or leave out the adjacency."
            )
        bands = np.pad(order, (0, -areas % width), constant_values=-1).reshape(-1, width)
        variances = _marginal_variances(csgraph.laplacian(upper + upper.T), part, order, width)
        scale = np.exp(np.bincount(part, np.log(variances.clip(1e-12))) / np.bincount(part))
        linked = np.bincount(part) > 1
        numbers = np.where(linked, linked.cumsum() - 1, linked.sum()).astype(np.int32)
        weights = scale[part[edges[:, 0]]]
        return cls(edges, weights, numbers[part], bands.astype(np.int32), int(linked.sum()))

    @property
    def rank(self) -> int:
        """The free values of a field that sums to zero over each part."""
        return len(self.part) - self.parts

    @property
    def degrees(self) -> Float[Array, " area"]:
        """The Laplacian's diagonal."""
        weights = jnp.asarray(self.weights)
        both_ends = jnp.broadcast_to(weights[:, None], self.edges.shape)
        return jnp.zeros(len(self.part), weights.dtype).at[self.edges].add(both_ends)

    @property
    def ridge(self) -> Float[Array, " area"]:
        """What is added to that diagonal: an island's whole precision, and a little elsewhere."""
        return jnp.where((degrees := self.degrees) > 0, RIDGE * degrees, 1)

    def quadratic_form(self, field: Float[Array, "*lead area"]) -> Float[Array, "*lead"]:
        """field' · precision · field."""
        steps = field[..., self.edges[:, 0]] - field[..., self.edges[:, 1]]
        weights, ridge = (jnp.asarray(one, field.dtype) for one in (self.weights, self.ridge))
        return jnp.matmul(steps**2, weights, precision="highest") + jnp.matmul(
            field**2, ridge, precision="highest"
        )


def _marginal_variances(
    laplacian: Leaf, part: np.ndarray, order: np.ndarray, width: int
) -> np.ndarray:
    """Those of the field that sums to zero, from the field that is pinned at one area of each part.

    The pinned field's variances come band by band, by Takahashi's recursion.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    pins = np.isin(np.arange(len(part)), np.unique(part, return_index=True)[1])
    pinned = (laplacian + sparse.diags_array(pins.astype(float))).tocsr()
    bands = [order[start : start + width] for start in range(0, len(order), width)]
    inverses, gains, taken = [], [], 0.0
    for band, after in zip(bands, [*bands[1:], order[:0]], strict=True):
        rows = pinned[band]
        ties = rows[:, after].toarray()
        inverses.append(np.linalg.inv(rows[:, band].toarray() - taken))
        gains.append(inverses[-1] @ ties)
        taken = ties.T @ gains[-1]
    own, covariance = np.empty(len(part)), np.zeros((0, 0))
    for band, inverse, gain in reversed(list(zip(bands, inverses, gains, strict=True))):
        covariance = inverse + gain @ covariance @ gain.T
        own[band] = covariance.diagonal()
    sizes = np.bincount(part)[part]
    with_mean = spsolve(pinned, 1 / sizes)
    return own - 2 * with_mean + np.bincount(part, with_mean)[part] / sizes
