import errno
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from jaxrr import InputError
from jaxrr.files import replacing


def test_threads_that_write_to_one_path_leave_one_whole_file(tmp_path):
    path, together = tmp_path / "out.txt", Barrier(4)

    def write(letter):
        with replacing(path) as partial:
            partial.write_text(letter * 1000)
            together.wait()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, "abcd"))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() in [letter * 1000 for letter in "abcd"]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no modes")
def test_a_new_file_has_the_usual_permissions_and_an_old_one_keeps_its_own(tmp_path):
    usual, new, private = (tmp_path / name for name in ("usual", "new", "private"))
    usual.touch()
    private.touch(0o600)
    for path in (new, private):
        with replacing(path) as partial:
            partial.write_text("text")
    assert (new.stat().st_mode, private.stat().st_mode & 0o777) == (usual.stat().st_mode, 0o600)


def test_a_disk_that_fills_at_the_last_moment_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "out.txt").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    message = "out.txt: No space left on device. Free some space"
    with pytest.raises(InputError, match=message), replacing(path) as partial:
        partial.write_text("new")
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_the_longest_name_is_written_and_a_longer_one_is_refused(tmp_path):
    with replacing(path := tmp_path / f"{'a' * 251}.txt") as partial:
        partial.write_text("text")
    with pytest.raises(InputError, match="Choose another"), replacing(f"{path}x") as partial:
        partial.write_text("text")
    assert list(tmp_path.iterdir()) == [path]
