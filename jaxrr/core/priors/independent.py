"""Priors under which a term's effects are independent of each other."""

from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxrr.core.priors.base import Prior, Root
from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.priors.precisions import Effects, Gaps, Hyper, Markov
from jaxrr.core.pytree import pytree, static
from jaxrr.random.gammas import gamma


@pytree
class Normal(Prior):
    """Effects with known means and standard deviations.

    Args:
        mean, sd: numbers, or arrays with a value for each column.
    """

    mean: ArrayLike
    sd: ArrayLike

    @property
    def centre(self) -> ArrayLike:
        return _with_three_axes(self.mean)

    def precision(self, hyper: Hyper, gaps: Gaps) -> Markov:
        return Markov(jnp.square(_with_three_axes(self.sd)))


@pytree
class Exchangeable(Prior):
    """Effects that are N(0, σ²), with σ unknown.

    Args:
        sd: the prior of σ.
        each_wave: whether every wave has its own σ.
    """

    sd: Hyperprior
    each_wave: bool = static(default=False)

    def precision(self, hyper: Hyper, gaps: Gaps) -> Markov:
        return Markov(hyper["sd"] ** 2)

    def root(self, gaps: Gaps) -> Root | None:
        identity = np.eye(len(gaps), dtype=gaps.dtype)
        return None if self.each_wave else Root(identity, identity)


@pytree
class StudentT(Prior):
    """Student's t, whose heavy tails let a few effects lie far from the rest.

    Args:
        df: the degrees of freedom, as a number or one for each column.
        scale: the `Normal` or `Exchangeable` prior whose centre and standard deviation it takes
            as its centre and scale.
    """

    df: ArrayLike
    scale: Prior
    gaussian = False

    @property
    def each_wave(self) -> bool:  # type: ignore[override]
        return self.scale.each_wave

    @property
    def centre(self) -> ArrayLike:
        return self.scale.centre

    @property
    def hyperpriors(self) -> dict[str, Hyperprior]:
        return self.scale.hyperpriors

    def precision(self, hyper: Hyper, gaps: Gaps) -> Markov:
        return cast(Markov, self.scale.precision(hyper, gaps))

    def log_density(self, effects: Effects, hyper: Hyper, gaps: Gaps) -> Array:
        df, variance = (
            jnp.broadcast_to(self.df, effects.shape),
            self.precision(hyper, gaps).variance,
        )
        tail = (df + 1) * jnp.log1p((effects - self.centre) ** 2 / variance / df)
        return -jnp.sum(tail + jnp.log(variance)) / 2

    def mixing(self, seed: Array, effects: Effects, hyper: Hyper) -> Effects:
        df = jnp.broadcast_to(jnp.asarray(self.df, effects.dtype), effects.shape)
        variance = self.precision(hyper, np.zeros((1, 1, 1))).variance
        squares = ((effects - self.centre) ** 2 / variance).astype(effects.dtype)
        return (df + squares) / 2 / gamma(seed, (df + 1) / 2)

    def extend(
        self,
        rng: np.random.Generator,
        effects: np.ndarray,
        hyper: dict,
        times: np.ndarray,
        seen: int,
    ) -> None:
        self.scale.extend(rng, effects, hyper, times, seen)
        new, df = effects[:, seen:], np.asarray(self.df)
        new[:] = self.centre + (new - self.centre) * np.sqrt(df / rng.chisquare(df, new.shape))


def _with_three_axes(values: Any) -> Any:
    """An array by column, on the axes of the effects. A number stays as it is."""
    return values[(None,) * (3 - values.ndim)] if np.ndim(values) else values
