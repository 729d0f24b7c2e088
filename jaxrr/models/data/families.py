"""The families that `jaxrr.fit` knows by name, and the family of a user's own likelihood."""

from copy import copy
from dataclasses import dataclass
from enum import StrEnum

from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.likelihoods.categorical import Cumulative, Sequential, StickBreaking
from jaxrr.errors import InputError, listed


class Response(StrEnum):
    """What the response column holds. The values are those that a saved fit uses."""

    BINARY = "binary"
    SUCCESSES = "successes"
    NOMINAL = "nominal"
    ORDINAL = "ordinal"
    NUMBER = "number"


@dataclass(frozen=True, eq=False)
class Family:
    """A likelihood, with its name and the kind of response that it is fitted to."""

    name: str
    likelihood: Likelihood
    response: Response

    @property
    def numeric(self) -> bool:
        """Whether the answers are numbers, so that estimates are means."""
        return self.response is Response.NUMBER

    @property
    def named(self) -> bool:
        """Whether its name alone asks for it."""
        return self in FAMILIES.values()


FAMILIES = {
    family.name: family
    for family in (
        Family("binary", Sequential(), Response.BINARY),
        Family("binomial", Sequential(), Response.SUCCESSES),
        Family("nominal", StickBreaking(), Response.NOMINAL),
        Family("ordinal", Sequential(), Response.ORDINAL),
        Family("cumulative", Cumulative(), Response.ORDINAL),
    )
}


def family_of(given: object, categories: int, trials: bool) -> Family:
    """Find the family that the argument `family` stands for.

    Args:
        given: a name, or a likelihood.
        categories: how many the response has, if it is categorical.
        trials: whether the response counts successes in a column of trials.
    """
    if isinstance(given, str) and given in FAMILIES:
        return FAMILIES[given]
    if not isinstance(given, Likelihood):
        raise InputError(
            f"family must be one of {listed(FAMILIES, 20)}, or an instance of a subclass of "
            f"jaxrr.kernels.Likelihood, not {given!r}."
        )
    if not given.categorical:
        response = Response.NUMBER
    elif trials:
        response = Response.SUCCESSES
    elif given.separate:
        response = Response.NOMINAL
    else:
        response = Response.ORDINAL if categories > 2 else Response.BINARY
    return Family(type(given).__name__, copy(given), response)
