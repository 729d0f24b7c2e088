"""Working on each of a model's systems: the sets of effects that share nothing."""

from collections.abc import Callable

import jax
from jaxtyping import PyTree

from jaxrr.linalg.design_matrix import systems
from jaxrr.core.model import Model


def by_system(model: Model, tree: PyTree) -> PyTree:
    """Give [wave, step, column] arrays a first axis of the systems that are solved apart."""
    count = systems(model)
    return jax.tree.map(lambda x: x.reshape(len(x), count, -1, x.shape[2]).swapaxes(0, 1), tree)


def joined(tree: PyTree) -> PyTree:
    """The inverse of `by_system`."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(x.shape[1], -1, x.shape[3]), tree)


def each_system(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`vmap`, or a loop on a CPU, where a batch only adds copies and a longer program."""
    if len(jax.tree.leaves(arguments)[0]) == 1:
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))
    if jax.default_backend() == "cpu":
        return jax.lax.map(lambda one: function(*one), arguments)
    return jax.vmap(function)(*arguments)
