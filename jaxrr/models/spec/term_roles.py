"""What each term is to a user. No other code tells terms apart by their names or factors.

Roles follow from what every saved fit holds, so that no file format has to record them.
"""

from enum import Enum, auto

from jaxrr.core.terms import Term
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.spec.recipes import BY_STEP


class Role(Enum):
    """The part that a term plays, which decides its labels, its scale and the priors it takes."""

    INTERCEPT = auto()
    CUTPOINTS = auto()
    COEFFICIENTS = auto()  # of the formula's columns that are not shrunk
    SHRUNK = auto()  # the levels of one of the formula's factors
    DEPARTURES = auto()  # of the coefficients, by step
    SMOOTH = auto()
    BASIS = auto()  # a user's own
    PATTERNS = auto()  # over the areas
    LEVELS = auto()  # of the waves, the areas, a group or the previous answer


OF_FORMULA_COLUMNS = Role.COEFFICIENTS, Role.SHRUNK, Role.DEPARTURES, Role.SMOOTH
_BY_NAME = {
    "Intercept": Role.INTERCEPT,
    "cutpoints": Role.CUTPOINTS,
    "coefficients": Role.COEFFICIENTS,
    BY_STEP: Role.DEPARTURES,
}


def role_of(encoding: Encoding, term: Term) -> Role:
    """Find the role of one of a model's terms."""
    if term.name in encoding.bases:
        return Role.BASIS
    if term.factor in encoding.groups:
        return Role.LEVELS if term.columns is None else Role.PATTERNS
    if term.name in _BY_NAME:
        return _BY_NAME[term.name]
    if term.factor == "covariates":
        return Role.SMOOTH if term.columns in encoding.covariates.smooths.values() else Role.SHRUNK
    return Role.LEVELS
