"""The scan that runs every kernel."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxrr.platforms import Tuning, tuned
from jaxrr.random.uniform import as_key, seeds, word_page

if TYPE_CHECKING:
    from blackjax import SamplingAlgorithm


def _position(state: Any, info: Any) -> PyTree:
    return state.position


def run_chain(
    key: PRNGKeyArray,
    algorithm: "SamplingAlgorithm",
    state: PyTree,
    draws: int,
    warmup: int | Array = 0,
    thin: int | Array = 1,
    keep: Callable[[Any, Any], PyTree] = _position,
) -> tuple[PyTree, PyTree]:
    """Run one Markov chain for `warmup + draws * thin` steps, and collect its draws.

    The step is compiled once. Under `jit`, `warmup` and `thin` may be traced, so that changing them
    compiles nothing.

    Args:
        key: a JAX random key, from which each step's key is derived.
        algorithm: a BlackJAX sampling algorithm, whose `step(key, state)` returns a state and
            information about the step.
        state: the initial state, from `algorithm.init`.
        draws: how many draws to keep. It sets the shape of the result, so it cannot be traced.
        warmup: how many steps to discard first.
        thin: how many steps to take for each kept draw.
        keep: a function of a step's state and information that returns what to store. By default
            that is `state.position`.

    Returns:
        The last state, and the values of `keep` stacked along a leading axis of draws.
    """

    seed = seeds(key)

    @jax.jit  # so that finding the shapes and building the loop share one trace
    def take_step(step: Array, state: PyTree) -> tuple[PyTree, PyTree]:
        state, info = algorithm.step(as_key(word_page(seed, step, 2)), state)
        return state, keep(state, info)

    shapes = take_step.eval_shape(jnp.int32(0), state)[1]

    def run(tuning: Tuning, state: PyTree) -> tuple[PyTree, PyTree]:
        store = _Store(shapes, tuning.stored_together)

        def advance(step: Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
            state, value = take_step(jnp.int32(step), carry[0])
            # Steps that are not kept land in the slot of the next kept one, which overwrites them.
            return state, store.write(carry[1], value, jnp.maximum(step - warmup, 0) // thin)

        state, kept = lax.fori_loop(0, warmup + draws * thin, advance, (state, store.blank(draws)))
        return state, store.read(kept)

    return tuned(run, state)


class _Store:
    """Arrays for the draws of a pytree. Small leaves share one, since each write is a kernel."""

    def __init__(self, shapes: PyTree, largest_shared: int) -> None:
        self.leaves, self.structure = jax.tree.flatten(shapes)
        groups: dict[object, list[int]] = {}
        for at, leaf in enumerate(self.leaves):
            groups.setdefault(str(leaf.dtype) if leaf.size < largest_shared else at, []).append(at)
        self.groups = list(groups.values())
        self.sizes = [[self.leaves[at].size for at in group] for group in self.groups]

    def blank(self, draws: int) -> list[Array]:
        pairs = zip(self.groups, self.sizes, strict=True)
        return [jnp.zeros((draws, sum(sizes)), self.leaves[at[0]].dtype) for at, sizes in pairs]

    def write(self, kept: list[Array], value: PyTree, slot: Array) -> list[Array]:
        leaves = [jnp.ravel(leaf) for leaf in jax.tree.leaves(value)]
        rows = (jnp.concatenate([leaves[at] for at in group]) for group in self.groups)
        pairs = zip(kept, rows, strict=True)
        return [lax.dynamic_update_index_in_dim(array, row, slot, 0) for array, row in pairs]

    def read(self, kept: list[Array]) -> PyTree:
        found = {
            at: part.reshape(len(part), *self.leaves[at].shape)
            for group, sizes, array in zip(self.groups, self.sizes, kept, strict=True)
            for at, part in zip(group, lax.split(array, sizes, axis=1), strict=True)
        }
        return jax.tree.unflatten(self.structure, [found[at] for at in sorted(found)])
