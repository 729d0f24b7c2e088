"""Finished replicates on disk, so that a study can resume and its memory does not grow."""

import json
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrr.errors import InputError, listed
from jaxrr.files import replacing
from jaxrr.study.outcomes import Outcome

FORMAT = 1
MANIFEST = "study.json"


class Stored(NamedTuple):
    sample_sizes: np.ndarray  # [domain]
    outcomes: list[Outcome]  # in the order of the estimators


class Store:
    """A folder with `study.json` and one `.npz` file for each replicate."""

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="jaxrr-") if folder is None else folder)
        if folder is None:
            weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Start the folder, or check that it holds this very study."""
        manifest, wanted = self.folder / MANIFEST, {"format": FORMAT, **identity}
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Give a folder for the study.")
        if not manifest.exists():
            if any(self.folder.glob("replicate-*.npz")):
                raise InputError(
                    f"{self.folder} has replicates but no {MANIFEST}. Use a new folder."
                )
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(manifest) as partial:
                partial.write_text(json.dumps(wanted, indent=2))
        try:
            found = dict(json.loads(manifest.read_text()))
        except (ValueError, TypeError):
            raise InputError(f"{manifest} is not a study's. Use a new folder.") from None
        if differing := [name for name in wanted if found.get(name) != wanted[name]]:
            raise InputError(
                f"{self.folder} holds a study that differs in its {listed(differing)}. Choose "
                "another folder, or delete that one."
            )

    def _path(self, number: int) -> Path:
        return self.folder / f"replicate-{number:05}.npz"

    def has(self, number: int) -> bool:
        """A file that a power cut left short counts as not there."""
        return zipfile.is_zipfile(self._path(number))

    def write(self, number: int, stored: Stored) -> None:
        columns = dict(zip(Outcome._fields, zip(*stored.outcomes, strict=True), strict=True))
        arrays: dict[str, Any] = {name: np.array(values) for name, values in columns.items()}
        arrays["figures"] = arrays["figures"].astype(np.float32)
        with replacing(self._path(number)) as partial:
            np.savez(partial, sample_sizes=stored.sample_sizes, **arrays)

    def read(self, number: int) -> Stored:
        with np.load(self._path(number), allow_pickle=False) as arrays:
            # A figure that the file lacks keeps its default.
            columns = {name: arrays[name] for name in Outcome._fields if name in arrays}
            rows = (
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            )
            return Stored(arrays["sample_sizes"], [Outcome(**row) for row in rows])
