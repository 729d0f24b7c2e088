"""TestU01's batteries on the sampler's random words, in the orders in which they are used."""

import argparse
import contextlib
import ctypes.util
import functools
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrr.platforms import CPU
from jaxrr.random import uniform
from jaxrr.random.pg_jumps import PAGES_PER_CHUNK

Stream = Callable[[Array, Array], Array]  # the words of a numbered batch, from a key

BATCH = 2**18  # words, roughly
SHORT_PAGE = 4
CHAINS = 4
CHUNK = (CPU.polya_gamma_rows + 1) // CPU.polya_gamma_chunks
SUSPECT, FAILED = 1e-3, 1e-10  # distances of a p-value from 0 or 1
BATTERIES = ("SmallCrush", "Rabbit", "Alphabit")
MISSING = (
    "Error: TestU01 was not found. Install libtestu01-0-dev, from Debian's non-free or Ubuntu's"
    " multiverse component, or put the folder of libtestu01.so in LD_LIBRARY_PATH."
)
# TestU01 ends its process on any error and cannot be interrupted, so it has one of its own.
DRIVER = """
import ctypes as c, json, sys
library, battery = c.CDLL(sys.argv[1]), sys.argv[2]
c.c_int.in_dll(library, "swrite_Basic").value = 0
library.ufile_CreateReadBin.restype = c.c_void_p
words = c.c_void_p(library.ufile_CreateReadBin(b"/dev/stdin", c.c_long(2**14)))
if battery == "SmallCrush":
    library.bbattery_SmallCrush(words)
elif battery == "Rabbit":
    library.bbattery_Rabbit(words, c.c_double(2**25))
elif battery == "Alphabit":
    library.bbattery_Alphabit(words, c.c_double(2**30), 0, 32)
else:
    repeats = (c.c_int * 97)()
    repeats[int(battery.split()[1])] = 1
    library.bbattery_RepeatCrush(words, repeats)
count = c.c_int.in_dll(library, "bbattery_NTests").value
names = (c.c_char_p * count).in_dll(library, "bbattery_TestNames")
values = (c.c_double * count).in_dll(library, "bbattery_pVal")
json.dump([(name.decode(), p) for name, p in zip(names, values) if p >= 0], sys.stderr)
"""


def long_page(key: Array, batch: Array) -> Array:
    """Every position of one seed, in order."""
    return uniform.word_page(uniform.seeds(key), batch, BATCH)


def sweeps(key: Array, batch: Array) -> Array:
    """A short page from each of the seeds of successive Gibbs sweeps."""
    steps = _numbers(batch, BATCH // (8 * SHORT_PAGE))
    seed = uniform.seeds(key)
    return jax.vmap(lambda step: _sweep(uniform.as_key(uniform.word_page(seed, step, 2))))(steps)


def rejection(key: Array, batch: Array) -> Array:
    """Each element's words in a binomial draw: one for inversion, then two rounds of two."""
    return _across_pages(uniform.seeds(jax.random.fold_in(key, batch)), 5, 2**16)


def rows(key: Array, batch: Array) -> Array:
    """Each row's words in a full block of Pólya-Gamma draws: two normals and a uniform."""
    seed = uniform.seeds(jax.random.fold_in(key, batch), (1, 3))[0, 2]
    return _across_pages(seed, 5, CPU.polya_gamma_rows)


def jumps(key: Array, batch: Array) -> Array:
    """Each jump's place, size and test, in the chunks of a full block of Pólya-Gamma draws."""
    seed = uniform.seeds(jax.random.fold_in(key, batch), (1, 3))[0, 0]
    words = _across_pages(seed, PAGES_PER_CHUNK * CPU.polya_gamma_chunks, CHUNK)
    return words.reshape(CHUNK, -1, PAGES_PER_CHUNK).swapaxes(0, 1)


def doubles(key: Array, batch: Array) -> Array:
    """The high and the low word of each float64 of one seed."""
    seed = uniform.seeds(key)
    return _side_by_side(jnp.stack([seed, ~seed]), batch, BATCH // 2)


def first_words(key: Array, batch: Array) -> Array:
    """The first word of each of key(n), key(n + 1), and so on."""
    return _side_by_side(_neighbours(key, (0, 1), _numbers(batch, BATCH)), 0, 1)


def keys(key: Array, batch: Array) -> Array:
    """The long pages of key(n) to key(n + 3), interleaved."""
    return _side_by_side(_neighbours(key, (0, 1), _numbers(0, CHAINS)), batch, BATCH // CHAINS)


def added_keys(key: Array, batch: Array) -> Array:
    """Short pages of key + 0 to key + 3 interleaved, then of the next four, with no split."""
    seeds = _neighbours(key, (1, 1), _numbers(batch, BATCH // SHORT_PAGE))
    return jax.vmap(lambda four: _side_by_side(four, 0, SHORT_PAGE))(seeds.reshape(-1, CHAINS, 2))


def chains(key: Array, batch: Array) -> Array:
    """The sweeps of four chains, keyed by key + chain and split as in a study, interleaved."""

    def chain(number: Array) -> Array:
        start = jax.random.wrap_key_data(jax.random.key_data(key) + number)
        return sweeps(jax.random.split(start)[1], batch)

    return jax.vmap(chain, out_axes=-1)(_numbers(0, CHAINS))


STREAMS: dict[str, Stream] = {
    stream.__name__: stream
    for stream in [long_page, sweeps, rejection, rows, jumps, doubles]
    + [first_words, keys, added_keys, chains]
}


def _numbers(batch: int | Array, count: int) -> Array:
    return jnp.uint32(batch) * np.uint32(count) + jnp.arange(count, dtype=jnp.uint32)


def _sweep(key: Array) -> Array:
    rare, omega, effects = uniform.seeds(key, (3,))
    field, slices, noise, jumps = uniform.seeds_from(effects, 4)
    seeds = [
        uniform.seeds_from(rare, 1),
        uniform.seeds(uniform.as_key(omega), (3,)),
        uniform.seeds_from(noise, 1),
        jnp.stack([field, slices, jumps]),
    ]
    return _side_by_side(jnp.concatenate(seeds), 0, SHORT_PAGE).T


def _across_pages(seed: Array, pages: int, size: int) -> Array:
    return jnp.stack([uniform.word_page(seed, page, size) for page in range(pages)], axis=1)


def _side_by_side(seeds: Array, page: int | Array, size: int) -> Array:
    return jax.vmap(lambda seed: uniform.word_page(seed, page, size), out_axes=1)(seeds)


def _neighbours(key: Array, step: tuple[int, int], numbers: Array) -> Array:
    words = jax.random.key_data(key) + numbers[:, None] * np.array(step, np.uint32)
    return jax.vmap(uniform.seeds)(jax.random.wrap_key_data(words))


def weakened_page(seed: Array, page: int | Array, size: int, rounds: int) -> Array:
    """`word_page` with only one or two of its three rounds, to show that the batteries can fail."""
    position = _numbers(page, size)
    word = position + seed[0]
    word = ((word ^ (word >> 17)) * np.uint32(0xED5AD4BB)) ^ seed[1]
    word ^= word >> 11
    if rounds == 2:
        word *= np.uint32(0xAC4C1B51)
        word ^= word >> 15
    return word + position


def batches(stream: Stream, seed: int) -> Iterator[np.ndarray]:
    """The stream of `key(seed)`, which ends before any seed's 2³² positions could repeat."""
    words, key = jax.jit(lambda key, batch: stream(key, batch).ravel()), jax.random.key(seed)
    for batch in range(2**32 // BATCH):
        yield np.asarray(words(key, np.uint32(batch)))


def p_values(library: str, battery: str, words: Iterator[np.ndarray]) -> list[tuple[str, float]]:
    """The name and p-value of each statistic of a battery, or of a test such as "Crush 3"."""
    command, pipe = [sys.executable, "-S", "-c", DRIVER, library, battery], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        with contextlib.suppress(BrokenPipeError):  # the battery has read all that it needs
            for batch in words:
                process.stdin.write(batch.astype(">u4"))
        report, result = process.communicate()
    if process.returncode:
        sys.exit(f"Error: {battery} stopped early.\n{(report + result).decode()}")
    return json.loads(result)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.random_bits", description=__doc__)
    add = parser.add_argument
    add("streams", nargs="*", metavar="STREAM", help=f"of {', '.join(STREAMS)}; all by default")
    add("--batteries", nargs="+", choices=BATTERIES, default=BATTERIES, help="all by default")
    add("--crush", nargs="+", type=int, metavar="N", help="these tests of Crush instead, 1 to 96")
    add("--seed", type=int, default=0, help="of the first key; 0 by default")
    add("--rounds", type=int, choices=(1, 2), help="weaken the hash, which has three")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.streams) - set(STREAMS)):
        parser.error(f"there is no stream {unknown[0]}. Choose from {', '.join(STREAMS)}.")
    if arguments.crush:
        if not all(1 <= number <= 96 for number in arguments.crush):
            parser.error("Crush's tests are numbered from 1 to 96.")
        arguments.batteries = [f"Crush {number}" for number in arguments.crush]
    return arguments


def main() -> None:
    arguments = _arguments()
    library = ctypes.util.find_library("testu01") or sys.exit(MISSING)
    weakened = functools.partial(weakened_page, rounds=arguments.rounds)
    distances = []
    with mock.patch.object(
        uniform, "word_page", weakened if arguments.rounds else uniform.word_page
    ):
        for name in arguments.streams or STREAMS:
            for battery in arguments.batteries:
                results = p_values(library, battery, batches(STREAMS[name], arguments.seed))
                distances += [min(p, 1 - p) for _, p in results]
                suspect = [f"{test}: p = {p:.5g}" for test, p in results if min(p, 1 - p) < SUSPECT]
                line = f"{name:12}{battery:11}{len(results):3} statistics"
                print(line, *suspect, sep="\n    ", flush=True)
    suspects, failures = (sum(d < limit for d in distances) for limit in (SUSPECT, FAILED))
    print(
        f"Of {len(distances)} p-values, {suspects} are within {SUSPECT:g} of 0 or 1, where chance"
        f" gives {2 * SUSPECT * len(distances):.1f}, and {failures} fail (within {FAILED:g})."
    )
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
