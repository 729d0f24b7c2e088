"""Reading a prior that is written as text, such as "half_normal(0.5)"."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxrr.core.priors import hyperpriors
from jaxrr.errors import InputError

_CALL = re.compile(r"\s*([a-z_ -]+?)\s*(?:\((.*)\)\s*)?")
_ANY_SIGN = ("mean", "low", "high")
NORMAL_DF = 1e6  # at which Student's t is normal, for columns that share a term with heavy tails

# What each way of writing a prior makes of its numbers.
Forms = Mapping[str, Callable[..., Any]]


class Location(NamedTuple):
    """The prior of a coefficient."""

    df: float
    mean: float
    scale: float


LOCATIONS: Forms = {
    "normal(mean, sd)": lambda mean, sd: Location(NORMAL_DF, mean, sd),
    "student_t(df, mean, scale)": Location,
}
TAILS: Forms = {"normal": lambda: NORMAL_DF, "student_t(df)": float}
BOUNDED: Forms = {"uniform(low, high)": hyperpriors.Uniform}
CORRELATIONS: Forms = {"lkj(concentration)": float}


def standard_deviations(unit: float) -> Forms:
    """The priors of an SD that the sampler sees multiplied by `unit`."""
    return {
        "half_normal(scale)": lambda scale: hyperpriors.HalfNormal(scale * unit),
        "half_cauchy(scale)": lambda scale: hyperpriors.HalfCauchy(scale * unit),
        "half_student_t(df, scale)": lambda df, scale: hyperpriors.HalfStudentT(df, scale * unit),
        "inv_gamma(shape, rate)": lambda shape, rate: hyperpriors.InverseGammaVariance(
            shape, rate * unit**2
        ),
    }


def read_prior(key: str, text: object, forms: Forms) -> Any:
    """What the one of `forms` that the text follows makes of it. `key` names it in an error."""
    if isinstance(text, type):
        raise InputError(
            f"The prior of {key!r} is the class {text.__name__}. Give an instance, as in "
            f"{text.__name__}(...)."
        )
    if not isinstance(text, str):
        kind = f"{type(text).__module__.partition('.')[0]}'s {type(text).__name__}"
        raise InputError(
            f"The prior of {key!r} cannot be {kind}. Write it as {' or '.join(map(repr, forms))}, "
            "or give an instance of jaxrr.kernels.Prior for a set of effects, or of "
            "jaxrr.kernels.Hyperprior for a hyperparameter."
        )
    given, values = _call(text)
    for form, build in forms.items():
        kind, names = _call(form)
        if kind == given and len(names) == len(values) and all(map(_is_valid, names, values)):
            return build(*map(float, values))
    raise InputError(
        f"Write the prior of {key!r} as {' or '.join(map(repr, forms))} with positive scales, "
        f"not {text!r}."
    )


def _call(text: str) -> tuple[str, list[str]]:
    if (call := _CALL.fullmatch(text.lower())) is None:
        return "", []
    arguments = call[2].split(",") if call[2] else []
    return re.sub("[-_ ]", "", call[1]), [part.strip() for part in arguments]


def _is_valid(name: str, value: str) -> bool:
    try:
        return math.isfinite(number := float(value)) and (number > 0 or name in _ANY_SIGN)
    except ValueError:
        return False
