"""Finished replicates on disk, so that a study can resume and its memory does not grow."""

import hashlib
import io
import json
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrr.errors import InputError
from jaxrr.files import replacing
from jaxrr.study.outcomes import Outcome

MANIFEST = "study.json"
CHECKSUM_BYTES = 64
ARRAYS = ("figures", "seconds", "ess", "r_hat", "error", "divergences", "unsettled")  # of Outcome


class Stored(NamedTuple):
    """One replicate as it is kept on disk."""

    sample_sizes: np.ndarray  # [domain]
    outcomes: list[Outcome]  # in the order of the estimators


class Store:
    """A folder with `study.json` and one `.npz` file for each replicate."""

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="jaxrr-") if folder is None else folder)
        if folder is None:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def read_manifest(self) -> dict[str, Any] | None:
        """Read `study.json`, or give None for a folder that no study has begun."""
        manifest = self.folder / MANIFEST
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Give a folder for the study.")
        if not manifest.exists():
            if any(self.folder.glob("replicate-*.npz")):
                raise InputError(
                    f"{self.folder} has replicates but no {MANIFEST}. Use a new folder."
                )
            return None
        try:
            return dict(json.loads(manifest.read_text()))
        except (ValueError, TypeError):
            raise InputError(f"{manifest} is not a study's. Use a new folder.") from None

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        """Write `study.json`, whole or not at all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / MANIFEST) as partial:
            partial.write_text(json.dumps(manifest, indent=2))

    def finished(self) -> list[int]:
        """The numbers of the whole replicates, in order."""
        names = (path.stem.partition("-")[2] for path in self.folder.glob("replicate-*.npz"))
        return sorted(filter(self.has, {int(name) for name in names if name.isdecimal()}))

    def has(self, number: int) -> bool:
        """Say whether the replicate is there and undamaged."""
        return self._content(number) is not None

    def write(self, number: int, stored: Stored) -> None:
        """Write a replicate with its checksum, whole or not at all."""
        columns = zip(ARRAYS, zip(*stored.outcomes, strict=True), strict=True)
        arrays: dict[str, Any] = {name: np.array(values) for name, values in columns}
        arrays["figures"] = arrays["figures"].astype(np.float32)
        np.savez(archive := io.BytesIO(), sample_sizes=stored.sample_sizes, **arrays)
        # The checksum is the archive's comment, whose length is in the two bytes before it.
        content = archive.getvalue()[:-2] + CHECKSUM_BYTES.to_bytes(2, "little")
        with replacing(self._path(number)) as partial:
            partial.write_bytes(content + _checksum(content))

    def read(self, number: int) -> Stored:
        """Read a replicate, refusing one that is missing or damaged."""
        if (content := self._content(number)) is None:
            raise InputError(
                f"{self._path(number)} is missing or damaged. Run the study again to replace it."
            )
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            # The last arrays keep their defaults in a file that lacks them.
            rows = zip(*(arrays[name] for name in ARRAYS if name in arrays), strict=True)
            return Stored(arrays["sample_sizes"], [Outcome(*row) for row in rows])

    def _path(self, number: int) -> Path:
        return self.folder / f"replicate-{number:05}.npz"

    def _content(self, number: int) -> bytes | None:
        try:
            content = self._path(number).read_bytes()
        except FileNotFoundError:
            return None
        sealed = content[-CHECKSUM_BYTES:] == _checksum(content[:-CHECKSUM_BYTES])
        return content if sealed or _is_whole_archive(content) else None


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _is_whole_archive(content: bytes) -> bool:
    """A plain `.npz` file, with no checksum, has only the CRC of each array to go by."""
    end = content[-22:]  # the record that ends an archive, if no comment follows it
    if not (end.startswith(b"PK\x05\x06") and end.endswith(b"\0\0")):
        return False
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        count = int.from_bytes(end[10:12], "little")
        return len(archive.namelist()) == count and archive.testzip() is None
    except Exception:  # zipfile raises many kinds, by the byte that is damaged
        return False
