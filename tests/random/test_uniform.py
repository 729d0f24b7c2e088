import jax
import numpy as np
import pytest
from scipy import stats

from jaxrr.random.uniform import normal_page, seeds, uniforms, word_page

SIZE = 2**19
SEED = np.array([12345, 678], np.uint32)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_laws(dtype):
    with jax.enable_x64():
        uniform = np.asarray(jax.jit(lambda key: uniforms(key, (SIZE,), dtype))(jax.random.key(0)))
        normal = np.asarray(jax.jit(lambda seed: normal_page(seed, 0, SIZE, dtype))(SEED))
    assert uniform.dtype == normal.dtype == dtype
    assert uniform.min() > 0 and uniform.max() < 1
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    assert stats.kstest(normal, "norm").pvalue > 1e-3


def test_neighbouring_keys_and_positions_are_independent():
    draw = jax.jit(jax.vmap(lambda seed: uniforms(jax.random.key(seed), (4,), "float32")))
    values = np.asarray(draw(np.arange(SIZE)))
    for tuples in (values, values[:, 0].reshape(-1, 4)):
        counts, _ = np.histogramdd(tuples, bins=8, range=[(0, 1)] * 4)
        assert 1e-3 < stats.chisquare(counts.ravel()).pvalue < 1 - 1e-3


def test_words_repeat_as_often_as_chance_has_it():
    words = jax.jit(lambda key: word_page(seeds(key), 0, 2**21))(jax.random.key(1))
    repeats, expected = words.size - np.unique(words).size, words.size**2 / 2**33
    assert abs(repeats - expected) < 4 * np.sqrt(expected)
