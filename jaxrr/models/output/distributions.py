"""The names that likelihoods and priors have in a saved fit and in a study's folder.

An example is {"kind": "half_cauchy", "scale": 1}. The names on the left belong to the formats and
never change. Those on the right follow the code.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxrr.core.likelihoods import categorical as families
from jaxrr.core.priors import hyperpriors, independent
from jaxrr.core.priors import over_waves as priors
from jaxrr.core.priors.correlated import Correlated
from jaxrr.core.priors.graph import Graph
from jaxrr.core.priors.spatial import Icar
from jaxrr.errors import InputError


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
}


def write_distribution(distribution: Any) -> dict[str, Any]:
    """A likelihood or a prior, with any hyperpriors inside it."""
    name = _kind_of(distribution)
    attributes = KINDS[name].attributes.items()
    return {"kind": name} | {k: _written(getattr(distribution, one)) for k, one in attributes}


def read_distribution(saved: dict[str, Any]) -> Any:
    """The inverse of `write_distribution`, which builds only the classes in `KINDS`."""
    if saved["kind"] not in KINDS:
        raise InputError(
            f"The saved fit has a likelihood or prior {saved['kind']!r}, which this release does "
            "not know. Upgrade jaxrr."
        )
    kind = KINDS[saved["kind"]]
    return kind.build(**{one: _read(saved[name]) for name, one in kind.attributes.items()})


def write_hyperparameters(prior: Any, draws: dict[str, Any]) -> dict[str, np.ndarray]:
    """A hyperparameter's draws go by the name of the parameter that holds its hyperprior.

    Those that no parameter holds by itself, such as "cor_0_1", go by the prior's own names.
    """
    names = {one: name for name, one in KINDS[_kind_of(prior)].attributes.items()}
    return {
        names.get(attribute, attribute): np.asarray(values) for attribute, values in draws.items()
    }


def read_hyperparameters(prior: Any, saved: dict[str, np.ndarray]) -> dict[str, Any]:
    """The inverse of `write_hyperparameters`."""
    attributes = KINDS[_kind_of(prior)].attributes
    return {attributes.get(name, name): values for name, values in saved.items()}


def _kind_of(distribution: Any) -> str:
    for name, kind in KINDS.items():
        if type(distribution) is kind.build:
            return name
    raise InputError(
        f"Cannot save a model with {type(distribution).__name__}, which is not one of jaxrr's "
        "likelihoods and priors. Keep its draws with fit.draws.to_netcdf."
    )


def _written(parameter: Any) -> Any:
    if isinstance(parameter, int | float):
        return parameter
    if isinstance(parameter, tuple):
        return [_written(one) for one in parameter]
    return np.asarray(parameter) if hasattr(parameter, "dtype") else write_distribution(parameter)


def _read(parameter: Any) -> Any:
    if isinstance(parameter, list):
        return tuple(map(_read, parameter))
    return read_distribution(parameter) if isinstance(parameter, dict) else parameter
