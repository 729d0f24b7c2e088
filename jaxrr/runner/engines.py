"""Ways to draw from a model's posterior, behind one interface that the runner compiles."""

from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxrr.core.model import Model, Position
from jaxrr.core.pytree import pytree, static


class Engine(Protocol):
    """A pytree whose methods are pure. `advance` gives `block` draws, and statistics by draw."""

    @property
    def name(self) -> str: ...

    @property
    def block(self) -> int: ...

    @property
    def warmup(self) -> int: ...

    def start(self, key: PRNGKeyArray, model: Model) -> PyTree: ...

    def advance(
        self, key: PRNGKeyArray, model: Model, state: PyTree, thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]: ...


@pytree
class Gibbs:
    warmup: int
    block: int = static()
    name: str = static(default="gibbs")

    def start(self, key: PRNGKeyArray, model: Model) -> tuple[Position, Array]:
        # Warm-up is left to `advance`, so that the sweep is compiled only once.
        return model.initial_position(key), jnp.asarray(self.warmup, jnp.int32)

    def advance(
        self, key: PRNGKeyArray, model: Model, state: tuple[Position, Array], thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]:
        from jaxrr.kernels import polya_gamma_gibbs, run_chain

        (position, warmup), kernel = state, polya_gamma_gibbs(model)
        last, draws = run_chain(key, kernel, kernel.init(position), self.block, warmup, thin)
        return (last.position, jnp.zeros_like(warmup)), draws, {}


@pytree
class Nuts:
    warmup: int
    block: int = static()
    acceptance: float = 0.8  # that the step size is tuned to
    name: str = static(default="nuts")

    def start(self, key: PRNGKeyArray, model: Model) -> PyTree:
        from jaxrr.kernels import nuts

        return nuts(model).init(None, key), jnp.asarray(self.warmup, jnp.int32)

    def advance(
        self, key: PRNGKeyArray, model: Model, state: PyTree, thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]:
        from jaxrr.kernels import nuts, run_chain

        (first, warmup), kernel = state, nuts(model, self.warmup, self.acceptance)
        last, kept = run_chain(key, kernel, first, self.block, warmup, thin, _with_statistics)
        return (last, jnp.zeros_like(warmup)), kept[0], kept[1]


@pytree
class Variational:
    block: int = static()
    warmup: int = static(default=0)
    name: str = static(default="variational")

    def start(self, key: PRNGKeyArray, model: Model) -> PyTree:
        from jaxrr.kernels import variational

        return variational(model).init(None, key)

    def advance(
        self, key: PRNGKeyArray, model: Model, state: PyTree, thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]:
        from jaxrr.kernels import run_chain, variational

        last, kept = run_chain(key, variational(model), state, self.block, keep=_with_statistics)
        return last, kept[0], kept[1]


def _with_statistics(state: PyTree, info: PyTree) -> tuple[Position, dict[str, Array]]:
    return state.position, info._asdict()


def keys_from(seed: int, *path: int, count: int = 1) -> np.ndarray:
    """Raw keys that depend only on the seed and the path, made without compiling anything."""
    words = np.random.SeedSequence(seed, spawn_key=path).generate_state(2 * count)
    return words.reshape(count, 2)


def typed(words: Array) -> PRNGKeyArray:
    return jax.random.wrap_key_data(words, impl="threefry2x32")
