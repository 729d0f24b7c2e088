"""The scan that runs every kernel."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PRNGKeyArray, PyTree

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

    @jax.jit  # so that finding the shapes and building the loop share one trace
    def take_step(step: Array, state: PyTree) -> tuple[PyTree, PyTree]:
        state, info = algorithm.step(jax.random.fold_in(key, step), state)
        return state, keep(state, info)

    shapes = take_step.eval_shape(jnp.int32(0), state)[1]
    blank = jax.tree.map(lambda leaf: jnp.zeros((draws, *leaf.shape), leaf.dtype), shapes)

    def advance(step: Array, carry: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
        state, value = take_step(jnp.int32(step), carry[0])
        # Steps that are not kept land in the slot of the next kept one, which overwrites them.
        slot = jnp.maximum(step - warmup, 0) // thin

        def store(kept: Array, value: Array) -> Array:
            return lax.dynamic_update_index_in_dim(kept, value, slot, 0)

        return state, jax.tree.map(store, carry[1], value)

    return lax.fori_loop(0, warmup + draws * thin, advance, (state, blank))
