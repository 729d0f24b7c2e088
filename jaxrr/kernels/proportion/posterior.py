"""What the samplers of a sensitive proportion π share (Yun, Nandram and Kim, 2019).

Each takes `counts[arm, answer]` and `matrix[arm, answer, truth]`, where 1 is yes and the trait, so
it serves every design with P(yes) = c·π + d. The prior is Beta(*prior).
"""

import inspect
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
    """The state of a sampler that carries only the current π."""

    position: Float[Array, ""]


class LatentCounts(NamedTuple):
    """The numbers who said yes and have the trait (z), and who said no and do not have it (w)."""

    z: Float[Array, ""]
    w: Float[Array, ""]


def chance_of_trait(position: Array, matrix: Float[Array, "... truth"]) -> Array:
    """Return P(trait | answer) by Bayes' rule, when π is `position`."""
    with_trait = matrix[..., 1] * position
    either = with_trait + matrix[..., 0] * (1 - position)
    # An answer that is impossible at π = 0 proves the trait, and the reverse at π = 1.
    return jnp.where(either > 0, with_trait / either, 1 - position)


def from_totals(
    sampler: Callable[..., SamplingAlgorithm], whole: bool
) -> Callable[..., SamplingAlgorithm]:
    """Wrap a sampler of counts and matrices so that it takes the paper's `yes`, `n` and `p`.

    `whole` says that the sampler needs whole counts. The wrapper's docstring opens with the first
    line of the sampler's.
    """

    def build(
        yes: ArrayLike,
        n: ArrayLike,
        p: ArrayLike | None = None,
        *,
        line: tuple[ArrayLike, ArrayLike] | None = None,
        prior: Prior = (1.0, 1.0),
        **options: Any,
    ) -> SamplingAlgorithm:
        """The sampler is for one data set: use `jax.vmap` for many.

        The counts and probabilities may be traced, and are checked only when they are not.

        Args:
            yes: how many said yes. Only `warner_grid` takes fractional counts.
            n: how many answered.
            p: the probability of getting the question itself in Warner's design.
            line: in place of `p`, the (c, d) of any design with P(yes) = c·π + d.
            prior: the shapes (a, b) of the Beta prior on π.
            **options: for `warner_grid` only, the number of `cells` (1,000 by default), and whether
                to `zoom` in on the mass (True by default).

        Returns:
            A `blackjax.SamplingAlgorithm` whose position is π. A step of either Gibbs sampler also
            returns the latent counts z and w as its information.
        """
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

    summary = (sampler.__doc__ or "").partition("\n")[0]
    build.__doc__ = f"{summary}\n\n{inspect.getdoc(build)}"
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
