"""Compiled programs on disk, so that a new process need neither trace nor compile them.

JAX's own cache is not used, since it would mean changing the user's settings, and since it finds a
program only after tracing it. Here a program is found by everything that could decide it.
"""

import functools
import hashlib
import importlib.metadata
import math
import os
import pickle
import platform
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jax.stages import Compiled
from jax.tree_util import PyTreeDef

from jaxrr._lazy import IMPORTED_AT
from jaxrr.errors import InputError
from jaxrr.files import replacing
from jaxrr.runner.limits import processor_features

FOLDER, SIZE = "JAXRR_CACHE_DIR", "JAXRR_CACHE_GB"
USUAL_GB = 0.5
SUFFIX = ".jaxrr-program"
LIBRARIES = "jaxlib", "blackjax", "optax"
SOURCE = Path(__file__).parents[1]


def path_of(description: str) -> Path | None:
    """Give the file of the program that has this description, or None if none is kept."""
    settings = jax.config.values
    by_jax = settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]
    if not _most_bytes() or by_jax or jax.process_count() > 1:
        return None
    files = sorted(SOURCE.rglob("*.py"))
    if not files or any(file.stat().st_ctime > IMPORTED_AT for file in files):
        return None
    devices = [(one.device_kind, one.client.platform_version) for one in jax.local_devices()]
    whole = description, _installation(*files), devices, os.environ.get("XLA_FLAGS")
    folder = Path(os.environ.get(FOLDER) or platformdirs.user_cache_dir("jaxrr")).expanduser()
    return folder / (hashlib.sha256(repr(whole).encode()).hexdigest() + SUFFIX)


def load(path: Path, arguments: PyTreeDef) -> Compiled | None:
    """Load a program that takes arguments of this structure, or give None if it is not there."""
    if not os.access(path, os.R_OK):
        return None
    with suppress(OSError):
        os.utime(path)
    _load_lapack()
    # Whatever is wrong with a kept program, compiling it again puts that right.
    with suppress(Exception):
        # Decompressing tests a checksum, so a damaged file is never run.
        program, results, places = pickle.loads(zlib.decompress(path.read_bytes()))
        devices = [one for one in jax.devices(places[0][0]) if (one.platform, one.id) in places]
        return serialize_executable.deserialize_and_load(
            program, arguments, results, devices[0].client, devices
        )
    return None


def store(path: Path, executable: Compiled) -> None:
    """Keep a program if the disk allows it, and remove those that were used longest ago."""
    shardings = jax.tree.leaves((executable.input_shardings, executable.output_shardings))
    places = list({(device.platform, device.id) for one in shardings for device in one.device_set})
    # JAX raises the first two for a program that it cannot serialize.
    with suppress(ValueError, RuntimeError, OSError, InputError):
        program, _, results = serialize_executable.serialize(executable)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(zlib.compress(pickle.dumps((program, results, places)), 1))
        files, total = {one: one.stat() for one in path.parent.glob(f"*{SUFFIX}")}, 0
        for one in sorted(files, key=lambda one: files[one].st_mtime, reverse=True):
            if (total := total + files[one].st_size) > _most_bytes():
                one.unlink(missing_ok=True)


def _most_bytes() -> float:
    given = os.environ.get(SIZE) or USUAL_GB
    with suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return 1e9 * float(given)
    raise InputError(f"{SIZE} is {given!r}. Set it to a number of gigabytes, or to 0 for no cache.")


@functools.cache
def _installation(*files: Path) -> tuple[object, ...]:
    source = hashlib.sha256()
    for file in files:
        source.update(file.read_bytes())
    versions = [jax.__version__, np.__version__, *map(importlib.metadata.version, LIBRARIES)]
    return source.hexdigest(), versions, sys.version, platform.platform(), processor_features()


@functools.cache
def _load_lapack() -> None:
    """jaxlib finds LAPACK when it first lowers a call to it, which a loaded program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.ones((1, 1), np.float32))
