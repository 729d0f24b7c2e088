"""Working on each of a model's systems: the sets of effects that share nothing.

The steps of a nominal response are such systems. Any other model is just one.
"""

from collections.abc import Callable

import jax
from jaxtyping import PyTree

from jaxrr.core.model import Model
from jaxrr.platforms import map_one, map_or_vmap


def systems(model: Model) -> int:
    """How many systems the model has."""
    return model.steps if model.family.separate else 1


def by_system(model: Model, tree: PyTree) -> PyTree:
    """Give [wave, step, column] arrays a first axis of the systems that are solved apart."""
    count = systems(model)
    return jax.tree.map(lambda x: x.reshape(len(x), count, -1, x.shape[2]).swapaxes(0, 1), tree)


def joined(tree: PyTree) -> PyTree:
    """The inverse of `by_system`."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(x.shape[1], -1, x.shape[3]), tree)


def each_system(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """The function of each system's arguments, which are on their first axis."""
    if len(jax.tree.leaves(arguments)[0]) == 1:
        return map_one(function, *arguments)
    return map_or_vmap(function, *arguments)
