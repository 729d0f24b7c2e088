"""PG(h, z) as a NumPyro distribution."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray

# NumPyro itself must come first. ArviZ 1 leaves a lazy stand-in for it, and importing a subpackage
# through that loads the subpackage twice, which breaks `numpyro.factor`.
from numpyro import distributions
from numpyro.distributions import constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from jaxrr.random import polya_gamma

FIRST_POLE = -(math.pi**2) / 2  # of the Laplace transform at z = 0
NODES, BISECTIONS = 48, 32
SMALL_TILT = 0.3  # below it the moments' closed forms cancel, and their series serve


class PolyaGamma(distributions.Distribution):
    """The Pólya-Gamma distribution PG(h, z). Its draws have no derivative, and its density has.

    Args:
        h: the shape, which may be any positive number.
        z: the tilt.
        validate_args: whether NumPyro checks these, and the values given to `log_prob`.
    """

    arg_constraints = {"h": constraints.positive, "z": constraints.real}
    support = constraints.positive

    def __init__(
        self, h: ArrayLike = 1.0, z: ArrayLike = 0.0, *, validate_args: bool | None = None
    ) -> None:
        self.h, self.z = promote_shapes(jnp.asarray(h) * 1.0, jnp.asarray(z) * 1.0)
        shape = lax.broadcast_shapes(jnp.shape(self.h), jnp.shape(self.z))
        super().__init__(batch_shape=shape, validate_args=validate_args)

    def sample(self, key: PRNGKeyArray | None, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw variates of the shape `sample_shape + batch_shape`."""
        assert key is not None

        return polya_gamma(key, self.h, self.z, sample_shape + self.batch_shape)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        """Compute the log density, by inverting the Laplace transform numerically."""
        value, h, z = jnp.broadcast_arrays(value, self.h, self.z)
        tilt = h * (jnp.logaddexp(z / 2, -z / 2) - math.log(2)) - z**2 * value / 2
        untilted = _log_density(jnp.where(value <= 0, 1, value), h)
        return jnp.where(value <= 0, -jnp.inf, tilt + untilted)

    @property
    def mean(self) -> Array:
        """The mean, h·tanh(z/2)/(2z)."""
        small, z, square = self._tilts()
        series = 1 / 4 - square / 48 + square**2 / 480 - 17 * square**3 / 80640
        return self.h * jnp.where(small, series, jnp.tanh(z / 2) / (2 * z))

    @property
    def variance(self) -> Array:
        """The variance, from a series where z is small."""
        small, z, square = self._tilts()
        series = 1 / 24 - square / 120 + 17 * square**2 / 13440 - 31 * square**3 / 181440
        tanh = jnp.tanh(z / 2)
        secant_squared = 4 * jax.nn.sigmoid(z) * jax.nn.sigmoid(-z)
        return self.h * jnp.where(small, series, (2 * tanh - z * secant_squared) / (4 * z**3))

    def _tilts(self) -> tuple[Array, Array, Array]:
        small = jnp.abs(self.z) < SMALL_TILT
        return small, jnp.where(small, 1, self.z), jnp.where(small, self.z, 0) ** 2


@jax.jit
def _log_density(x: Array, h: Array) -> Array:
    """Of PG(h, 0), by inverting its Laplace transform, cosh(√(s/2))^−h.

    The usual alternating series cancels in the right tail and for large h. Here the midpoint rule
    follows the parabola s = pole + reach·(1 + it)² through the integrand's saddle, along which it
    falls like a Gaussian and hardly oscillates.
    """
    x, h = x[..., None], h[..., None]
    reach, past_saddle = _reach(*lax.stop_gradient((x, h)))
    spacing = lax.stop_gradient(6 / NODES / jnp.sqrt(x * reach))
    nodes = lax.expand_dims(jnp.arange(NODES, dtype=x.dtype) + 0.5, range(x.ndim - 1))
    along = 1 + 1j * spacing * nodes
    s = FIRST_POLE + reach * along**2
    root = jnp.sqrt(s / 2)
    log_cosh = root + jnp.log1p(jnp.exp(-2 * root)) - math.log(2)
    exponent = x * s - h * log_cosh
    top = lax.stop_gradient(exponent.real[..., :1])
    # For small h the transform is nearly 1, which adds nothing but rounding, and is taken out.
    rest = jnp.where(past_saddle, -jnp.expm1(jnp.where(past_saddle, h, 0) * log_cosh), 1)
    total = jnp.sum((jnp.exp(exponent - top) * rest * along).real, axis=-1, keepdims=True)
    return (top + jnp.log(total * spacing * reach * 2 / math.pi))[..., 0]


def _reach(x: Array, h: Array) -> tuple[Array, Array]:
    """From the pole to the saddle, where the tilted mean is x; or to 2/x, if that is further."""

    def short_of_saddle(reach: Array) -> Array:
        root = jnp.sqrt((FIRST_POLE + reach + 1e-12j) / 2)
        return h * (jnp.tanh(root) / (4 * root)).real > x

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(bounds[0]) * jnp.sqrt(bounds[1])
        short = short_of_saddle(middle)
        return jnp.where(short, middle, bounds[0]), jnp.where(short, bounds[1], middle)

    bounds = 2 / x, 2 / x + (h / x) ** 2 / 8 - FIRST_POLE
    return lax.fori_loop(0, BISECTIONS, halve, bounds)[0], ~short_of_saddle(2 / x)
