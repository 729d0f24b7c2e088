"""An answer's mean and variance, averaged over effects that the cells do not name."""

from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxrr.core.factors import WAVE
from jaxrr.core.likelihoods.base import Scalars, Steps
from jaxrr.core.model import Model, take
from jaxrr.core.pytree import Leaf, pytree, static
from jaxrr.core.terms import Multiplier

# By term, the Cholesky factor of the covariance of one level's effects.
Roots = dict[str, Float[Leaf, "*draw wave step slope slope"]]


@pytree
class Quadrature:
    """A rule for the mean over what some terms add to the linear predictor.

    Args:
        nodes: values of that sum, in units of its scale.
        weights: of the nodes. They add up to 1.
        slopes: what each term's effects multiply, by its name. Several terms must be Gaussian.
    """

    nodes: Float[Leaf, " node"]
    weights: Float[Leaf, " node"]
    slopes: tuple[tuple[str, tuple[Multiplier, ...]], ...] = static()

    def scale(self, model: Model, roots: Roots, index: Mapping[str, Array]) -> Array:
        """That of the sum, as [step, *cell, draw], for roots with one axis of draws."""
        variance = jnp.zeros((), model.dtype)
        for name, slopes in self.slopes:
            root = roots[name].transpose(3, 4, 2, 1, 0)
            waves = root.shape[3]
            # A wave that the fit never saw takes the last one's scale.
            wave = jnp.minimum(index[WAVE], waves - 1) if waves > 1 else jnp.zeros((1, 1), int)
            root = take(root, (slice(None),) * 3 + (wave,))
            values = [model.multiplier(slope, index)[..., None] for slope in slopes]
            for column in range(len(slopes)):
                variance += sum(root[at, column] * one for at, one in enumerate(values)) ** 2
        return jnp.sqrt(variance)


def averaged_moments(
    model: Model,
    predictor: Steps,
    hyper: Scalars,
    rules: Sequence[tuple[Quadrature, Array]],
) -> tuple[Array, Array]:
    """An answer's mean and variance when each person has a draw of the effects of their own.

    Args:
        model: whose likelihood gives the moments.
        predictor: without those effects.
        hyper: the likelihood's hyperparameters.
        rules: each rule with its scale. Their sums are independent of each other.
    """
    family = model.family
    if not rules:
        return family.moments(predictor, hyper)
    if family.separate:
        # Each step has effects of its own, so the steps' chances are averaged one by one.
        passing, stopping = _mean(_both_chances, predictor, rules)
        return family.moments(jnp.log(passing) - jnp.log(stopping), hyper)
    if family.categorical:
        chances = _mean(lambda at: family.moments(at, hyper)[0], predictor, rules)
        return chances, chances * (1 - chances)

    centre = family.moments(predictor, hyper)[0]  # squares about 0 would lose the variance

    def about_centre(at: Steps) -> Array:
        mean, variance = family.moments(at, hyper)
        return jnp.stack([mean - centre, variance + (mean - centre) ** 2])

    shift, square = _mean(about_centre, predictor, rules)
    return centre + shift, jnp.maximum(square - shift**2, 0)


def _both_chances(logits: Steps) -> Array:
    return jax.nn.sigmoid(jnp.stack([logits, -logits]))


def _mean(
    function: Callable[[Steps], Array], predictor: Steps, rules: Sequence[tuple[Quadrature, Array]]
) -> Array:
    if not rules:
        return function(predictor)
    (rule, scale), *others = rules

    def add(total: Array, point: tuple[Array, Array]) -> tuple[Array, None]:
        node, weight = point
        return total + weight * _mean(function, predictor + node * scale, others), None

    empty = jnp.zeros_like(jax.eval_shape(function, predictor))
    return lax.scan(add, empty, (rule.nodes, rule.weights))[0]
