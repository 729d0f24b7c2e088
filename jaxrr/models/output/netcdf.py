"""A description, which is JSON with arrays in it, as the bytes of a netCDF-4 file.

HDF5 can crash on a failed write, and can loop for ever on a damaged file. So it works only in
memory, and sees a file only once the checksum on the file's last line has been tested.
"""

import hashlib
import io
import json
import re
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from jaxrr import __version__
from jaxrr.errors import InputError

FORMAT = "jaxrr fit"
VERSION = 2

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAD_BYTES = 2**16  # the attributes are written first, and so lie well within these
_FORMAT_1_DIGEST = re.compile(rb"jaxrr fit\0.{0,120}?@\0{7}([0-9a-f]{64})", re.DOTALL)


def to_bytes(description: dict[str, Any]) -> bytes:
    """Write the whole file, with a variable for each array and one for the JSON."""
    variables: dict[str, np.ndarray] = {}

    def reference(array: Any) -> dict[str, str]:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"A description holds JSON and arrays, not {type(array).__name__}.")
        name = f"array_{len(variables)}"
        variables[name] = array.view(np.int8) if array.dtype == bool else array
        return {"$variable": name, "type": array.dtype.name}

    text = json.dumps(description, default=reference)
    variables["description"] = np.frombuffer(text.encode(), np.uint8)
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(format=FORMAT, format_version=VERSION, jaxrr_version=__version__)
        for name, array in variables.items():
            axes = {f"axis_{axis}_of_{size}": size for axis, size in enumerate(array.shape)}
            file.dimensions.update(
                {k: size for k, size in axes.items() if k not in file.dimensions}
            )
            file.create_variable(name, tuple(axes), data=array)
    buffer.seek(0, io.SEEK_END)
    buffer.write(_checksum_line(buffer.getvalue()))
    return buffer.getvalue()


def read(path: Path) -> tuple[int, dict[str, Any]]:
    """Read the file's format and its description. Damage raises whichever error it meets first."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if not head.startswith(_HDF5_SIGNATURE) or FORMAT.encode() not in head:
            raise InputError(
                f"{path} is not a saved fit, or is damaged at its start. Give a file from "
                "fit.save or `jaxrr fit`."
            )
        file.seek(0)
        content = file.read()
    if content.endswith(_checksum_line(memoryview(content)[: -len(_checksum_line(b""))])):
        return VERSION, _description(_variables(content, path))
    if digest := _FORMAT_1_DIGEST.search(head):
        return 1, _format_1_description(_variables(content, path), digest[1].decode())
    raise ValueError("its checksum does not match")


def _checksum_line(content: bytes | memoryview) -> bytes:
    """HDF5 records where its data end, and so ignores a line that follows them."""
    return f"\nsha256 {hashlib.sha256(content).hexdigest()}\n".encode()


def _variables(content: bytes, path: Path) -> dict[str, np.ndarray]:
    """No text attribute or dimension list is read, since those lie in HDF5's global heap.

    That heap has no checksum in a file of format 1, and damage to it is what makes HDF5 loop.
    h5netcdf would read it on opening the file.
    """
    with h5py.File(io.BytesIO(content)) as file:
        if (version := file.attrs["format_version"].item()) > VERSION:
            raise InputError(
                f"{path} has format {version}, and jaxrr {__version__} reads up to format "
                f"{VERSION}. Upgrade jaxrr."
            )
        return {
            name: file[name][...] for name in file if re.fullmatch(r"array_\d+|description", name)
        }


def _description(variables: dict[str, np.ndarray]) -> dict[str, Any]:
    def resolved(saved: dict[str, Any]) -> Any:
        if saved.keys() == {"$variable", "type"}:
            return variables[saved["$variable"]].astype(saved["type"], copy=False)
        return saved

    return json.loads(variables["description"].tobytes(), object_hook=resolved)


def _format_1_description(variables: dict[str, np.ndarray], expected: str) -> dict[str, Any]:
    """Its digest covers the variables alone, and its small arrays stand in the JSON itself."""
    digest = hashlib.sha256()
    for name in sorted(variables):
        digest.update(variables[name].data)
    if digest.hexdigest() != expected:
        raise ValueError("its checksum does not match")

    def resolved(saved: dict[str, Any]) -> Any:
        array = saved.get("array")
        if not isinstance(array, dict) or array.keys() != {"type", "shape", "values"}:
            return saved
        values = variables[array["values"]] if isinstance(array["values"], str) else array["values"]
        return np.asarray(values, array["type"]).reshape(array["shape"])

    return json.loads(variables["description"].tobytes(), object_hook=resolved)
