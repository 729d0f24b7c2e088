"""What the samplers of a sensitive proportion π share (Yun, Nandram and Kim, 2019).

Each takes `counts[arm, answer]` and `matrix[arm, answer, truth]`, where 1 is yes and the trait, so
it serves every design with P(yes) = c·π + d. The prior is Beta(*prior).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from blackjax import SamplingAlgorithm
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxrr.errors import InputError
from jaxrr.random.rejection import as_floats

Counts = Float[Array, "arm answer"]
Matrix = Float[Array, "arm answer truth"]
Prior = Any  # the two shapes of a Beta distribution


class ProportionState(NamedTuple):
    position: Float[Array, ""]


class LatentCounts(NamedTuple):
    """Those who said yes and have the trait (z), and those who said no and do not (w)."""

    z: Float[Array, ""]
    w: Float[Array, ""]


def chance_of_trait(position: Array, matrix: Float[Array, "... truth"]) -> Array:
    """P(trait | answer)."""
    with_trait = matrix[..., 1] * position
    either = with_trait + matrix[..., 0] * (1 - position)
    # An answer that is impossible at π = 0 proves the trait, and the reverse at π = 1.
    return jnp.where(either > 0, with_trait / either, 1 - position)


def from_totals(
    sampler: Callable[..., SamplingAlgorithm], whole: bool
) -> Callable[..., SamplingAlgorithm]:
    """Give a sampler the paper's arguments. `whole` says that it needs whole counts."""

    def build(
        yes: ArrayLike,
        n: ArrayLike,
        p: ArrayLike | None = None,
        *,
        line: tuple[ArrayLike, ArrayLike] | None = None,
        prior: Prior = (1.0, 1.0),
        **options: Any,
    ) -> SamplingAlgorithm:
        """Give Warner's `p`, or `line=(c, d)` for any design. Use `vmap` for many data sets."""
        if line is not None and p is None:
            given = as_floats(yes, n, line[1], jnp.add(*line))
        elif p is not None and line is None:
            given = as_floats(yes, n, jnp.subtract(1, p), p)
        else:
            raise InputError("Give either Warner's p or line=(c, d).")
        if not any(isinstance(value, jax.core.Tracer) for value in given):
            _check_totals(given, whole)
        yes, n, *chances = given
        of_yes = jnp.clip(jnp.stack(chances), 0, 1)
        counts, matrix = jnp.stack([n - yes, yes]), jnp.stack([1 - of_yes, of_yes])
        return sampler(counts[None], matrix[None], prior, **options)

    return build


def _check_totals(given: list[Array], whole: bool) -> None:
    yes, n, without, with_trait = given
    if yes.ndim:
        raise InputError("A kernel takes one data set. Use jax.vmap for many.")
    if not 0 <= yes <= n:
        raise InputError(f"yes must be from 0 to n, but yes = {yes:g} and n = {n:g}.")
    if whole and (yes % 1 or n % 1):
        raise InputError("Latent counts need whole numbers of answers. Use warner_grid.")
    if without == with_trait or not all(-1e-6 < one < 1 + 1e-6 for one in (without, with_trait)):
        raise InputError(
            "The chances of a yes without and with the trait must be different probabilities,"
            f" not {without:g} and {with_trait:g}."
        )
