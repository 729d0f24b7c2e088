from typing import NamedTuple

import jax
import jax.numpy as jnp
import pytest

from jaxrr.kernels import run_chain


class State(NamedTuple):
    position: jax.Array


class Counter:
    def step(self, key, state):
        return State(state.position + 1), jax.random.key_data(key)


@pytest.mark.parametrize(("warmup", "thin"), [(0, 1), (5, 1), (2, 3)])
def test_keeps_the_last_step_of_each_thinning_interval(warmup, thin):
    def run(warmup, thin):
        return run_chain(jax.random.key(0), Counter(), State(jnp.int32(0)), 4, warmup, thin)

    last, kept = jax.jit(run)(warmup, thin)
    assert kept.tolist() == [warmup + thin * draw for draw in (1, 2, 3, 4)]
    assert last.position == kept[-1]


def test_every_step_has_a_key_of_its_own():
    start = State(jnp.int32(0))
    _, keys = run_chain(jax.random.key(0), Counter(), start, 50, keep=lambda _, info: info)
    assert len(set(keys.ravel().tolist())) == 100
