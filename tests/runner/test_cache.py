import os
import subprocess
import sys
import zlib

import jax
import numpy as np
import pytest

from jaxrr import kernels
from jaxrr.core.priors.precisions import lagged
from jaxrr.errors import InputError
from jaxrr.linalg.cholesky import mean_plus
from jaxrr.linalg.systems import joined
from jaxrr.runner import cache, programs

SECOND_PROCESS = """
import jax, numpy as np
from jaxrr.linalg.cholesky import solve
from jaxrr.runner import programs
programs.jitted = None
before = dict(jax.config.values)
print(programs.compiled(solve)(2 * np.eye(2, dtype="f"), np.ones(2, "f")).sum())
assert jax.config.values == before
"""


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv(cache.FOLDER, str(tmp_path / "programs"))
    monkeypatch.setenv(cache.SIZE, "1")
    monkeypatch.setattr(programs, "_slot", lambda *_: programs._Slot())  # as in a new process
    return tmp_path / "programs"


def lag(size, dtype="f"):
    return programs.compiled(lagged)(np.arange(1, size + 1, dtype=dtype)).tolist()


def test_a_new_process_runs_a_kept_program_that_calls_lapack(folder):
    first = SECOND_PROCESS.replace("programs.jitted = None", "")
    for code in first, SECOND_PROCESS:
        assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1.0\n"


def test_shapes_types_and_settings_each_have_their_own_program(folder):
    assert lag(2) == lag(2) == lag(2, "i") == [0, 1] and lag(3) == [0, 1, 2]
    with jax.enable_x64():
        lag(2)
    assert len(list(folder.iterdir())) == 4


def test_a_damaged_file_is_replaced(folder):
    lag(2)
    [file] = folder.iterdir()
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    file.write_bytes(damaged)
    assert lag(2) == [0, 1] and file.read_bytes() != damaged


def test_those_used_longest_ago_go_first_and_other_files_stay(folder, monkeypatch):
    files = []
    for size in 2, 3:
        lag(size)
        files += set(folder.iterdir()) - set(files)
        os.utime(files[-1], (size, size))
    (folder / "notes").write_bytes(bytes(10**6))
    monkeypatch.setenv(cache.SIZE, str(2.5e-9 * files[0].stat().st_size))
    lag(2), lag(4)
    assert [one.exists() for one in [*files, folder / "notes"]] == [True, False, True]


def test_nothing_of_a_users_is_kept(folder):
    class Own(kernels.Exchangeable):
        pass

    term = kernels.Term("a", "g", Own(kernels.HalfNormal(1.0)))
    programs.compiled(joined)(term)
    programs.compiled(lambda *parts: mean_plus(*parts))(np.eye(1), np.ones(1), np.ones(1))
    assert not folder.exists()


def test_it_can_be_switched_off_and_needs_no_disk(folder, monkeypatch):
    monkeypatch.setenv(cache.SIZE, "0")
    assert lag(2) == [0, 1] and not folder.exists()
    monkeypatch.setenv(cache.SIZE, "1")
    folder.write_text("a file in the folder's place")
    assert lag(2) == [0, 1]
    monkeypatch.setenv(cache.SIZE, "lots")
    with pytest.raises(InputError, match="JAXRR_CACHE_GB is 'lots'"):
        lag(2)


def test_nothing_is_kept_once_the_source_has_changed_under_a_process(folder, monkeypatch):
    monkeypatch.setattr(cache, "IMPORTED_AT", 0)
    assert lag(2) == [0, 1] and not folder.exists()


def test_a_whole_file_that_does_not_load_is_replaced(folder):
    lag(2)
    [file] = folder.iterdir()
    file.write_bytes(zlib.compress(zlib.decompress(file.read_bytes())[:500]))
    assert lag(2) == [0, 1] and file.stat().st_size > 500
