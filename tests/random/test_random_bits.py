import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import random_bits
from jaxrr import kernels
from jaxrr.platforms import CPU
from jaxrr.random import pg_jumps, polya_gamma, uniform
from jaxrr.random.binomials import binomial


@pytest.fixture
def pages_of(monkeypatch):
    """Runs a function, and returns every page of words that it hashed."""
    word_page, pages = uniform.word_page, []

    def recording(*arguments):
        words = word_page(*arguments)
        jax.debug.callback(lambda words: pages.append(np.array(words)), words)
        return words

    def run(function):
        # No program may be reused that was traced with the other `word_page`.
        jax.clear_caches()
        with monkeypatch.context() as patch:
            for module in (uniform, pg_jumps):
                patch.setattr(module, "word_page", recording)
            jax.block_until_ready(jax.jit(function)())
            jax.effects_barrier()
        jax.clear_caches()
        return pages

    with jax.default_device(jax.devices("cpu")[0]):
        yield run


def first_batch(name):
    return next(random_bits.batches(random_bits.STREAMS[name], 0))


def all_begin_pages(columns, pages):
    return all(any(np.array_equal(page[: len(c)], c) for page in pages) for c in columns)


def test_sweeps_are_those_of_a_gibbs_chain(pages_of):
    counts = np.array([[10.0, 10, 10, 10], [0, 0, 0, 0]])
    cells, term = kernels.Cells(counts, {"g": np.arange(4)}), ("a", "g", kernels.Normal(0.0, 3.0))
    factors = {"g": kernels.Factor(4, np.eye(4))}
    model = kernels.Model(cells, factors, (kernels.Term(*term),), kernels.Sequential())

    def chain():
        gibbs = kernels.polya_gamma_gibbs(model)
        return kernels.run_chain(jax.random.key(0), gibbs, gibbs.init(), draws=3)

    # The last three seeds of a sweep are for hyperparameters, and this model has none.
    short = first_batch("sweeps").reshape(-1, 8, random_bits.SHORT_PAGE)[:3, :5]
    assert all_begin_pages(np.concatenate(short), pages_of(chain))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the streams use a CPU's block sizes")
def test_rows_and_jumps_are_those_of_a_polya_gamma_draw(pages_of):
    h = np.where(np.arange(CPU.polya_gamma_rows) == 0, 1000.0, 2.0)
    pages = pages_of(lambda: polya_gamma(jax.random.fold_in(jax.random.key(0), 0), h))
    assert all_begin_pages(first_batch("rows").reshape(-1, 5).T, pages)
    for chunk in first_batch("jumps").reshape(CPU.polya_gamma_chunks, -1, 3):
        assert all_begin_pages(chunk.T, pages)


def test_rejection_is_that_of_a_binomial_draw(pages_of):
    seed = uniform.seeds(jax.random.fold_in(jax.random.key(0), 0))
    pages = pages_of(lambda: binomial(seed, jnp.full(2**16, 100.0), 0.5))
    assert all_begin_pages(first_batch("rejection").reshape(-1, 5).T, pages)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("long_page", [[0, 0]]),
        ("keys", [[0, n] for n in range(4)]),
        ("first_words", [[0, n] for n in range(16)]),
        ("added_keys", [[n, n] for n in range(4)]),
    ],
)
def test_streams_of_keys_are_their_uniforms(name, keys):
    size = 1 if name == "first_words" else random_bits.SHORT_PAGE
    draws = jax.vmap(lambda key: uniform.uniforms(key, (size,), "float32"))(np.uint32(keys))
    words = first_batch(name)[: draws.size].view(np.int32)
    np.testing.assert_allclose(np.abs(words + 0.5) / 2**31, draws.T.ravel(), rtol=1e-6)


def test_doubles_are_the_halves_of_float64_uniforms():
    high, low = first_batch("doubles")[:2000].reshape(-1, 2).T
    with jax.enable_x64():
        draws = np.asarray(uniform.uniforms(jax.random.key(0), (1000,), "float64"))
    expected = np.abs(high.view(np.int32) + (low + 0.5) / 2**32) / 2**31
    np.testing.assert_allclose(expected, draws, rtol=1e-15)


def test_a_missing_battery_says_what_to_install(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["random_bits"])
    monkeypatch.setattr("ctypes.util.find_library", lambda name: None)
    with pytest.raises(SystemExit, match="libtestu01-0-dev"):
        random_bits.main()
