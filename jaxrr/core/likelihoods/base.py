"""The interface of a likelihood."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrr.core.factors import Cells
from jaxrr.core.priors.hyperpriors import Hyperprior, hyperpriors_of

Steps = Float[Array, "step *cell"]
Scalars = dict[str, Array]  # the likelihood's own hyperparameters, by name
# About each cell's linear predictors, and then about the hyperparameters in alphabetical order.
Information = Float[Array, "parameter parameter cell"]
Augmenter = Callable[[PRNGKeyArray, Steps, Scalars], tuple[Steps, Steps]]


class Likelihood:
    """The distribution of a numeric answer, given its linear predictor.

    A new likelihood defines `log_probability`, which is enough for NUTS, and `moments`, for
    estimates. Each of its attributes that is a `Hyperprior` declares a hyperparameter of that name,
    such as a residual SD. It may add `sample` for predictive draws, and `augment` for the Gibbs
    sampler. For categorical answers, start from `Categorical`.

    Unless `collapse` is redefined, a cell holds answers of one value, and its two statistics are
    their summed weight and that value.

    Attributes:
        categorical: whether answers are categories, numbered from 0.
        sufficient: whether `collapse` can sum answers of different values into one cell.
        separate: whether the steps share no parameter at all.
        ordered: whether a cell's linear predictors must fall from step to step.
        binomial: whether it defines `binomials`, which allows Pólya-Gamma sampling.
        log_concave: whether `information` is known to be near the curvature everywhere.
        least_effects_for_gibbs: in a model with fewer, NUTS is the default in spite of `augment`.
    """

    categorical = sufficient = separate = ordered = binomial = log_concave = False
    least_effects_for_gibbs = 0

    @property
    def hyperpriors(self) -> dict[str, Hyperprior]:
        """The prior of each of its own hyperparameters, by name."""
        return hyperpriors_of(self)

    @property
    def augmented(self) -> bool:
        """Whether it defines `augment`."""
        return type(self).augment is not Likelihood.augment

    def log_probability(self, response: Array, predictor: Array, hyper: Scalars) -> Array:
        """The log density of each answer, element by element.

        Args:
            response: the answers.
            predictor: their linear predictors.
            hyper: the value of each of its hyperparameters.
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_probability.")

    def moments(self, predictor: Steps, hyper: Scalars) -> tuple[Array, Array]:
        """The mean and the variance of an answer, or of each category's indicator.

        Args:
            predictor: with a first axis of steps, which has length 1 for a numeric answer.
            hyper: values that broadcast against it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define moments.")

    def sample(self, key: PRNGKeyArray, cells: Cells, predictor: Steps, hyper: Scalars) -> Array:
        """One new answer for each of these cells, given its linear predictors [step, cell]."""
        raise NotImplementedError(f"{type(self).__name__} must define sample.")

    def augment(
        self, key: PRNGKeyArray, cells: Cells, predictor: Steps, hyper: Scalars
    ) -> tuple[Steps, Steps]:
        """Draw any latent variables, given which the likelihood of the predictor is Gaussian.

        Returns:
            `precision` and `linear`, each [step, cell], such that the log likelihood is then
            linear · predictor − precision · predictor²/2.
        """
        raise NotImplementedError

    def for_counts(self, counts: np.ndarray) -> "Likelihood":
        """This likelihood, with any shortcut that one survey's counts allow."""
        return self

    def augmenter(self, cells: Cells) -> Augmenter:
        """`augment` for these cells. Redefine it to do some work once, and not in every sweep."""
        return lambda key, predictor, hyper: self.augment(key, cells, predictor, hyper)

    def binomials(self, counts: Array) -> tuple[Steps, Steps]:
        """The trials and successes of each step, where the likelihood is a product of binomials."""
        raise NotImplementedError

    def steps(self, statistics: int) -> int:
        """How many linear predictors a cell with so many statistics has."""
        return 1

    def collapse(
        self, response: np.ndarray, weights: np.ndarray, cell: np.ndarray, shape: tuple[int, int]
    ) -> np.ndarray:
        """Each cell's statistics, on the host.

        Args:
            response, weights, cell: each answer, its weight, and the cell that it is in.
            shape: the numbers of categories (0 for a numeric answer) and of cells.
        """
        values = np.zeros(shape[1])
        values[cell] = response
        return np.stack([np.bincount(cell, weights, shape[1]), values])

    def log_density(self, cells: Cells, predictor: Steps, hyper: Scalars) -> Array:
        """The weighted log likelihood as [part, cell], whose parts add up to that of each cell."""
        weights, values = cells.counts
        # Padding borrows a real answer, since 0 may be an impossible one.
        response = jnp.where(weights > 0, values, values[jnp.argmax(weights)])
        return (weights * self.log_probability(response, predictor[0], hyper))[None]

    def scores(
        self, cells: Cells, predictor: Steps, hyper: Scalars
    ) -> Float[Array, "parameter cell"]:
        """The derivatives of each cell's log likelihood by its predictors and hyperparameters."""

        def by_cell(predictor: Steps, hyper: Scalars) -> Array:
            return self.log_density(cells, predictor, hyper).sum(axis=0)

        return self.derivatives(by_cell, predictor, hyper)[1]

    def information(self, cells: Cells, predictor: Steps, hyper: Scalars) -> Information:
        """Each cell's observed information. It may be negative where an answer is far out."""
        return -self.derivatives(lambda *at: self.scores(cells, *at), predictor, hyper)[1]

    @staticmethod
    def derivatives(
        function: Callable[[Steps, Scalars], Array], predictor: Steps, hyper: Scalars
    ) -> tuple[Array, Array]:
        """A function that works cell by cell, and on a new first axis its derivatives."""
        value, derivative = jax.linearize(function, predictor, hyper)
        units = jnp.eye(len(predictor) + len(hyper), dtype=predictor.dtype)
        by_step = units[:, : len(predictor), None] + jnp.zeros_like(predictor)[None]
        by_name = {name: units[:, at] for at, name in enumerate(sorted(hyper), len(predictor))}
        return value, jax.vmap(derivative)(by_step, by_name)
