"""A fit as one netCDF file: a JSON description, and the large arrays that it points to.

The description holds the model itself and not the recipe for it, so a file keeps its meaning when
defaults change. Loading builds only the classes listed here.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from jaxrr import __version__
from jaxrr.errors import InputError
from jaxrr.files import replacing
from jaxrr.formulas import Covariates
from jaxrr.kernels import families, hyperpriors, priors
from jaxrr.kernels.model import Cells, Device, Factor, Model, Position, Term
from jaxrr.models.devices import Randomizer
from jaxrr.models.encoding import Encoding
from jaxrr.models.groups import Grouping
from jaxrr.models.posterior import Posterior
from jaxrr.models.result import Fit
from jaxrr.models.sample_sizes import SampleSizes
from jaxrr.models.structure import Structure
from jaxrr.tables.labels import Levels, Waves

FORMAT = "jaxrr fit"
VERSION = 1
MOST_INLINE = 100  # a larger array is a variable of its own
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

# The names of these classes and of their fields are the format: a change needs a new VERSION.
_BY_FIELDS: tuple[Any, ...] = (
    *(Fit, Posterior, Structure, Encoding, Randomizer, Grouping, SampleSizes),
    *(Model, Cells, Device, Factor, Term, Position),
    *(families.Sequential, families.StickBreaking, families.Cumulative),
    *(priors.Normal, priors.Exchangeable, priors.RandomWalk),
    *(priors.Stationary, priors.AutoRegressive),
    *(
        hyperpriors.HalfCauchy,
        hyperpriors.HalfNormal,
        hyperpriors.InverseGammaVariance,
        hyperpriors.Uniform,
    ),
)
_BY_JSON: tuple[Any, ...] = (Covariates, Levels, Waves)
_CLASSES = {kind.__name__: kind for kind in _BY_FIELDS + _BY_JSON}

Arrays = dict[str, np.ndarray]


def save(fit: Fit, path: str | Path) -> None:
    """Write the fit without its respondents' rows, whole or not at all."""
    arrays: Arrays = {}
    text = json.dumps(_described(dataclasses.replace(fit, survey=None), arrays))
    arrays["description"] = np.frombuffer(text.encode(), np.uint8)
    with replacing(Path(path).expanduser()) as partial, h5netcdf.File(partial, "w") as file:
        file.attrs.update(format=FORMAT, format_version=VERSION, jaxrr_version=__version__)
        file.attrs["sha256"] = _digest(arrays)
        for name, array in arrays.items():
            axes = {f"{name}_axis_{axis}": size for axis, size in enumerate(array.shape)}
            file.dimensions.update(axes)
            file.create_variable(name, tuple(axes), data=array)


def load(path: str | Path) -> Fit:
    """Read a file that `fit.save` wrote. No code in it is run."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        arrays = _read(path)
        fit = _built(json.loads(arrays["description"].tobytes()), arrays)
        if not isinstance(fit, Fit):
            raise ValueError("it describes no fit")
    except (InputError, PermissionError):
        raise
    except (OSError, RuntimeError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again, or fit again.") from None
    return fit


def _read(path: Path) -> Arrays:
    foreign = InputError(f"{path} is not a saved fit. Give a file from fit.save or `jaxrr fit`.")
    with path.open("rb") as start:
        if start.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
            raise foreign
    # Not h5netcdf, which prints a traceback of its own when it fails to open a damaged file.
    with h5py.File(path) as file:
        if str(file.attrs.get("format")) != FORMAT:
            raise foreign
        if (version := file.attrs["format_version"].item()) > VERSION:
            raise InputError(
                f"{path} has format {version}, from jaxrr {file.attrs.get('jaxrr_version')}, and "
                f"jaxrr {__version__} reads up to format {VERSION}. Upgrade jaxrr."
            )
        arrays = {name: variable[...] for name, variable in file.items() if not variable.is_scale}
        if _digest(arrays) != file.attrs["sha256"]:
            raise ValueError("its checksum does not match")
    return arrays


def _digest(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def _described(value: Any, arrays: Arrays) -> Any:
    """JSON in which an object has one key, which says what it stands for. Adds to `arrays`."""
    kind = type(value)
    if kind in _BY_JSON:
        return {kind.__name__: value.to_json()}
    if kind in _BY_FIELDS:
        names = getattr(kind, "_fields", None) or [one.name for one in dataclasses.fields(kind)]
        return {kind.__name__: {name: _described(getattr(value, name), arrays) for name in names}}
    if isinstance(value, Mapping):
        return {"mapping": {key: _described(one, arrays) for key, one in value.items()}}
    if kind in (tuple, list):
        return {kind.__name__: [_described(one, arrays) for one in value]}
    if value is None or isinstance(value, str | int | float):
        return value
    if not hasattr(value, "dtype"):
        raise TypeError(f"{kind.__name__} is not among the classes that a file may hold.")
    array = np.asarray(value)
    values: Any = array.ravel().tolist() if array.size <= MOST_INLINE else f"array_{len(arrays)}"
    if isinstance(values, str):
        arrays[values] = array.view(np.int8) if array.dtype == bool else array
    return {"array": {"type": array.dtype.name, "shape": array.shape, "values": values}}


def _built(saved: Any, arrays: Arrays) -> Any:
    if not isinstance(saved, dict):
        return saved
    [(name, content)] = saved.items()
    if name == "array":
        values = content["values"]
        values = arrays[values] if isinstance(values, str) else values
        return np.asarray(values, content["type"]).reshape(content["shape"])
    if name in ("tuple", "list"):
        items = [_built(one, arrays) for one in content]
        return tuple(items) if name == "tuple" else items
    if name != "mapping" and name not in _CLASSES:
        raise ValueError(f"it names {name!r}, which is no part of a fit")
    if _CLASSES.get(name) in _BY_JSON:
        return _CLASSES[name].from_json(content)
    fields = {key: _built(one, arrays) for key, one in content.items()}
    return fields if name == "mapping" else _CLASSES[name](**fields)
