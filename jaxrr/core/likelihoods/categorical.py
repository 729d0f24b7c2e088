"""Likelihoods of a categorical answer, whose linear predictors are the logits of its steps.

Steps and categories are the first axis, so that the long axes of cells or draws vectorise.
"""

from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrr.core.factors import Cells
from jaxrr.core.likelihoods.base import Information, Likelihood, Scalars, Steps
from jaxrr.core.pytree import pytree

Categories = Float[Array, "category *cell"]
MOST_LOGIT = 28  # a second derivative takes the cube of the odds, which float32 must hold


class Categorical(Likelihood):
    """An answer that is one of K categories, with K − 1 linear predictors.

    A new one defines `probabilities`. A cell's statistics are each category's summed weight.
    """

    categorical = sufficient = True

    def probabilities(self, logits: Steps) -> Categories:
        """The chance of each category, given the linear predictors."""
        raise NotImplementedError

    def log_probabilities(self, logits: Steps) -> Categories:
        """Their logs, which a subclass may compute more exactly."""
        return floored_log(self.probabilities(logits))

    def log_answers(self, cells: Cells, logits: Steps, hyper: Scalars) -> Categories:
        """The log chance of each answer in these cells."""
        return self.log_probabilities(logits)

    def steps(self, statistics: int) -> int:
        return statistics - 1

    def collapse(
        self, response: np.ndarray, weights: np.ndarray, cell: np.ndarray, shape: tuple[int, int]
    ) -> np.ndarray:
        places = response * np.int64(shape[1]) + cell
        return np.bincount(places, weights, shape[0] * shape[1]).reshape(shape)

    def log_density(self, cells: Cells, predictor: Steps, hyper: Scalars) -> Array:
        return cells.counts * self.log_answers(cells, predictor, hyper)

    def information(self, cells: Cells, predictor: Steps, hyper: Scalars) -> Information:
        """Fisher's, which unlike the observed information is never negative."""

        def log_answers(predictor: Steps, hyper: Scalars) -> Categories:
            return self.log_answers(cells, predictor, hyper)

        log_chances, scores = self.derivatives(log_answers, predictor, hyper)
        expected = cells.counts.sum(axis=0, keepdims=True) * jnp.exp(log_chances)
        return (expected[None, None] * scores[:, None] * scores[None]).sum(axis=2)

    def moments(self, predictor: Steps, hyper: Scalars) -> tuple[Categories, Categories]:
        chances = self.probabilities(predictor)
        return chances, chances * (1 - chances)

    def sample(self, key: PRNGKeyArray, cells: Cells, predictor: Steps, hyper: Scalars) -> Array:
        return jax.random.categorical(key, self.log_answers(cells, predictor, hyper), axis=0)


class Stepwise(Categorical):
    """A categorical answer that is a product of binomials, one for each step."""

    binomial = log_concave = True

    def log_density(self, cells: Cells, predictor: Steps, hyper: Scalars) -> Array:
        trials, successes = self.binomials(cells.counts)
        return successes * predictor - trials * softplus(predictor)


@pytree
class Sequential(Stepwise):
    """An ordinal answer. Step k's logit is that of passing category k, once it is reached.

    With two categories, this is logistic regression.
    """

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
        stack = counts.__array_namespace__().stack  # NumPy's on the host, which compiles nothing
        return stack(reached[:-1]), stack(reached[1:])


@pytree
class StickBreaking(Stepwise):
    """A nominal answer. Step k's logit is that of category k against all later ones.

    The steps share no parameter.
    """

    separate = True

    def probabilities(self, logits: Steps) -> Categories:
        return Sequential().probabilities(-logits)

    def log_probabilities(self, logits: Steps) -> Categories:
        return Sequential().log_probabilities(-logits)

    def binomials(self, counts: Categories) -> tuple[Steps, Steps]:
        return Sequential().binomials(counts)[0], counts[:-1]


@pytree
class Cumulative(Categorical):
    """Proportional odds. Step k's logit is that of an answer above category k, and falls with k."""

    ordered = log_concave = True

    def probabilities(self, logits: Steps) -> Categories:
        above, below = jax.nn.sigmoid(logits), jax.nn.sigmoid(-logits)
        between = above[:-1] * below[1:] * _room(logits)
        return jnp.concatenate([below[:1], between, above[-1:]])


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
