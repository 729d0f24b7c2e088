"""The names that likelihoods and priors have in a saved fit and in a study's folder.

An example is {"kind": "half_cauchy", "scale": 1}. The names on the left belong to the formats and
never change. Those on the right follow the code.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrr.core.likelihoods import categorical as families
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.priors import hyperpriors, independent
from jaxrr.core.priors import over_waves as priors
from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.correlated import Correlated
from jaxrr.core.priors.graph import Graph
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.spatial import Icar
from jaxrr.errors import InputError, listed
from jaxrr.models.data.families import FAMILIES
from jaxrr.models.data.table_terms import TableTerm
from jaxrr.models.spec.scales import Remapped, Scaled


class Kind(NamedTuple):
    """A class that a file may name, and its attribute for each of the file's parameters."""

    build: type
    attributes: dict[str, str]


KINDS = {
    "sequential": Kind(families.Sequential, {}),
    "stick_breaking": Kind(families.StickBreaking, {}),
    "cumulative": Kind(families.Cumulative, {}),
    "normal": Kind(independent.Normal, {"mean": "mean", "sd": "sd"}),
    "exchangeable": Kind(independent.Exchangeable, {"sd": "sd", "each_wave": "each_wave"}),
    "random_walk": Kind(priors.RandomWalk, {"sd": "sd"}),
    "stationary_ar1": Kind(priors.Stationary, {"sd": "sd", "phi": "phi"}),
    "ar1": Kind(priors.AutoRegressive, {"sd": "sd", "phi": "phi", "first_sd": "first_sd"}),
    "student_t": Kind(independent.StudentT, {"df": "df", "scale": "scale"}),
    "jumps": Kind(Jumps, {"base": "base", "chance": "chance", "size": "size"}),
    "correlated": Kind(Correlated, {"sds": "sds", "concentration": "concentration"}),
    "icar": Kind(Icar, {"sd": "sd", "graph": "graph"}),
    "graph": Kind(
        Graph,
        {
            "edges": "edges",
            "weights": "weights",
            "part": "part",
            "bands": "bands",
            "parts": "parts",
        },
    ),
    "half_student_t": Kind(hyperpriors.HalfStudentT, {"df": "df", "scale": "scale"}),
    "half_cauchy": Kind(hyperpriors.HalfCauchy, {"scale": "scale"}),
    "half_normal": Kind(hyperpriors.HalfNormal, {"scale": "scale"}),
    "inverse_gamma_variance": Kind(
        hyperpriors.InverseGammaVariance, {"shape": "shape", "rate": "rate"}
    ),
    "uniform": Kind(hyperpriors.Uniform, {"low": "low", "high": "high"}),
    "remapped": Kind(Remapped, {"prior": "prior", "factor": "factor"}),
    "scaled": Kind(Scaled, {"unscaled": "unscaled", "factor": "factor"}),
}
BY_CLASS = "class"  # the kind of any other part, which is saved as its name and its attributes
PARTS = Likelihood, Prior, hyperpriors.Hyperprior, TableTerm
Classes = Mapping[str, type]


def by_name(classes: Sequence[type]) -> Classes:
    """Check the argument `classes`, and add the likelihoods of the named families to it."""
    listing = isinstance(classes, list | tuple)
    if not listing or not all(isinstance(one, type) and issubclass(one, PARTS) for one in classes):
        raise InputError(
            "Give `classes` as a list of your subclasses of Likelihood, Prior, Hyperprior and "
            f"TableTerm, not {classes!r}."
        )
    ours = [type(family.likelihood) for family in FAMILIES.values()]
    return {one.__name__: one for one in (*ours, *classes)}


def write_distribution(part: Any, attributes: bool = True) -> dict[str, Any]:
    """Describe a likelihood, a prior or a user's term as plain data.

    Args:
        part: what to describe, with any priors inside it.
        attributes: False gives only the name of a user's class.
    """
    if (name := _kind_of(part)) in KINDS:
        own = KINDS[name].attributes.items()
        return {"kind": name} | {k: _written(getattr(part, one), attributes) for k, one in own}
    described: dict[str, Any] = {"kind": BY_CLASS, "name": type(part).__name__}
    if attributes:
        described["attributes"] = {}
        for key, value in (hyperpriors.hyperpriors_of(part) | vars(part)).items():
            try:
                described["attributes"][key] = _written(value, attributes)
            except TypeError as error:
                raise InputError(
                    f"Cannot save {type(part).__name__}.{key}, which holds {error}. Attributes may "
                    "be numbers, text, arrays of numbers, priors, and lists or dicts of them."
                ) from None
    return described


def read_distribution(saved: dict[str, Any], classes: Classes) -> Any:
    """Invert `write_distribution`, building only the classes in `KINDS` and in `classes`."""
    if saved["kind"] == BY_CLASS:
        # Its `__init__` may take other arguments than the attributes that it made of them.
        part: Any = object.__new__(classes[saved["name"]])
        vars(part).update({k: _read(one, classes) for k, one in saved["attributes"].items()})
        return part
    if saved["kind"] not in KINDS:
        raise InputError(
            f"The saved fit has a likelihood or prior {saved['kind']!r}, which this release does "
            "not know. Upgrade jaxrr."
        )
    kind = KINDS[saved["kind"]]
    return kind.build(**{one: _read(saved[k], classes) for k, one in kind.attributes.items()})


def check_classes(description: Any, classes: Classes) -> None:
    """Refuse a saved fit that names classes which were not given, and say what to pass."""
    needed = list(dict.fromkeys(_class_names(description)))
    if lacking := [name for name in needed if name not in classes]:
        own = ", ".join(name for name in needed if name not in by_name(()))
        raise InputError(
            f"The fit was made with your own {listed(lacking, 20)}, whose code the file does not "
            f"hold. Load it in Python, with jaxrr.load(path, classes=[{own}])."
        )


def write_hyperparameters(prior: Any, draws: dict[str, Any]) -> dict[str, np.ndarray]:
    """Put each hyperparameter's draws under the name of the parameter that holds its hyperprior.

    Those that no parameter holds by itself, such as "cor_0_1", go by the prior's own names.
    """
    names = {one: name for name, one in _attributes(prior).items()}
    return {names.get(key, key): np.asarray(values) for key, values in draws.items()}


def read_hyperparameters(prior: Any, saved: dict[str, np.ndarray]) -> dict[str, Any]:
    """Invert `write_hyperparameters`."""
    return {_attributes(prior).get(name, name): values for name, values in saved.items()}


def _kind_of(part: Any) -> str:
    return next((name for name, kind in KINDS.items() if type(part) is kind.build), BY_CLASS)


def _attributes(part: Any) -> dict[str, str]:
    return KINDS[name].attributes if (name := _kind_of(part)) in KINDS else {}


def _class_names(saved: Any) -> Iterator[str]:
    if isinstance(saved, dict):
        if saved.keys() == {"kind", "name", "attributes"}:
            yield saved["name"]
        saved = list(saved.values())
    for one in saved if isinstance(saved, list) else ():
        yield from _class_names(one)


def _written(value: Any, attributes: bool) -> Any:
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, tuple):
        return [_written(one, attributes) for one in value]
    if isinstance(value, list):
        return {"kind": "list", "items": _written(tuple(value), attributes)}
    if isinstance(value, dict):
        return {"kind": "mapping", "items": _written(tuple(value.items()), attributes)}
    if isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype.kind in "biuf":
        return np.asarray(value)
    if isinstance(value, PARTS) or _kind_of(value) in KINDS:
        return write_distribution(value, attributes)
    raise TypeError(f"a value of the type {type(value).__name__}")


def _read(saved: Any, classes: Classes) -> Any:
    if isinstance(saved, list):
        return tuple(_read(one, classes) for one in saved)
    if not isinstance(saved, dict):
        return saved
    if container := {"list": list, "mapping": dict}.get(saved["kind"]):
        return container(_read(saved["items"], classes))
    return read_distribution(saved, classes)
