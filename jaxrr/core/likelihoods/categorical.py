"""Families: how the logits of a unit's steps give the probabilities of its answer.

Steps and categories are the first axis, so that the long axes of cells or draws vectorise.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Steps = Float[Array, "step *cell"]
Categories = Float[Array, "category *cell"]
MOST_LOGIT = 28  # a second derivative takes the cube of the odds, which float32 must hold


class Family(Protocol):
    separate: ClassVar[bool]  # whether the steps share no parameter at all

    def probabilities(self, logits: Steps) -> Categories: ...

    def log_probabilities(self, logits: Steps) -> Categories: ...


@runtime_checkable
class Stepwise(Protocol):
    """A family that is a product of binomials, which is what Pólya-Gamma Gibbs needs."""

    def binomials(self, counts: Categories) -> tuple[Steps, Steps]:
        """The trials and successes of each step."""


@dataclass(frozen=True)
class Sequential:
    """Step k's logit is that of passing category k, once reached. Binary is its one-step case."""

    separate: ClassVar[bool] = False

    def probabilities(self, logits: Steps) -> Categories:
        reached, shares = jnp.ones_like(logits[0]), []
        for logit in logits:
            odds = jnp.exp(jnp.minimum(logit, MOST_LOGIT))
            shares.append(reached / (1 + odds))
            reached = shares[-1] * odds
        return jnp.stack([*shares, reached])

    def log_probabilities(self, logits: Steps) -> Categories:
        reached, shares = jnp.zeros_like(logits[0]), []
        for logit in logits:
            shares.append(reached - jax.nn.softplus(logit))
            reached = shares[-1] + logit
        return jnp.stack([*shares, reached])

    def binomials(self, counts: Categories) -> tuple[Steps, Steps]:
        reached = list(accumulate(reversed(list(counts))))[::-1]  # which fuses, as cumsum does not
        return jnp.stack(reached[:-1]), jnp.stack(reached[1:])


@dataclass(frozen=True)
class StickBreaking:
    """Step k's logit is that of category k against all later ones, with its own parameters."""

    separate: ClassVar[bool] = True

    def probabilities(self, logits: Steps) -> Categories:
        return Sequential().probabilities(-logits)

    def log_probabilities(self, logits: Steps) -> Categories:
        return Sequential().log_probabilities(-logits)

    def binomials(self, counts: Categories) -> tuple[Steps, Steps]:
        return Sequential().binomials(counts)[0], counts[:-1]


@dataclass(frozen=True)
class Cumulative:
    """Step k's logit is that of an answer above category k, so the logits must fall with k."""

    separate: ClassVar[bool] = False

    def probabilities(self, logits: Steps) -> Categories:
        above, below = jax.nn.sigmoid(logits), jax.nn.sigmoid(-logits)
        between = above[:-1] * below[1:] * _room(logits)
        return jnp.concatenate([below[:1], between, above[-1:]])

    def log_probabilities(self, logits: Steps) -> Categories:
        return floored_log(self.probabilities(logits))


def _room(logits: Steps) -> Array:
    """expit(a) − expit(b) is expit(a)·expit(−b) times this, which does not cancel."""
    return jnp.maximum(-jnp.expm1(logits[1:] - logits[:-1]), 0)


@jax.custom_jvp
def softplus(logit: Array) -> Array:
    """With one exponential for the value and the derivative, where JAX's takes three."""
    return jnp.maximum(logit, 0) + jnp.log(1 + jnp.exp(-jnp.abs(logit)))


@softplus.defjvp
def _softplus_change(logits: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
    odds = jnp.exp(-jnp.abs(logits[0]))
    return softplus(*logits), jnp.where(logits[0] > 0, 1, odds) / (1 + odds) * changes[0]


def floored_log(chances: Array) -> Array:
    """Finite, and with a finite derivative, for an impossible answer that nobody gave."""
    return jnp.log(chances + jnp.finfo(chances.dtype).tiny ** 0.75)
