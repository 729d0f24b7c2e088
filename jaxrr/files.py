"""Writing files whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxrr.errors import InputError


def check_output(path: str | Path, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {path.parent} is read-only.")
    if path.exists() and any(Path(one).exists() and path.samefile(one) for one in inputs if one):
        raise InputError(f"{path} is an input and would be overwritten. Choose another output.")


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    Writers to one path do not disturb each other, and the last to finish wins. A file that is
    replaced keeps its permissions, and a failure such as a full disk leaves it as it was.
    """
    path = Path(path)
    # Not from tempfile, whose files only their owner can read.
    partial = path.parent / f".{secrets.token_hex(8)}.partial{path.suffix}"
    try:
        check_output(path)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(OSError):  # there is no earlier file, or the disk has no permissions
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space, or write to another disk." if full else "Choose another path."
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {fix}") from None
    finally:
        with suppress(OSError):
            partial.unlink()
