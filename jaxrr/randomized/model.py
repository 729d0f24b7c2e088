"""The unknowns of a design, and their priors."""

from typing import Any, NamedTuple

import numpy as np

from jaxrr.designs import Design, Randomization
from jaxrr.errors import InputError

WEAKEST_PRIOR, STRONGEST_PRIOR = 1e-3, 1e9


class Model(NamedTuple):
    """A design's likelihood and prior, in the form that the estimation methods read.

    P(answer) is a mixture of the columns of `matrix[arm, answer, corner]`. With `square`, the
    corners are those of (π, the nuisance parameter), at 00, 01, 10 and 11, and `prior` holds the
    shapes of π's Beta prior. Otherwise they are categories whose shares have a Dirichlet `prior`.
    `names` are the parameters to report.
    """

    matrix: np.ndarray
    prior: np.ndarray
    names: tuple[str, ...]
    square: bool = False

    @property
    def unknowns(self) -> int:
        """The number of free parameters."""
        return 2 if self.square else self.matrix.shape[2] - 1


def describe(design: Design, randomization: Randomization, prior: Any) -> Model:
    """Build the model of a design, and check the shapes of its prior.

    A Beta prior is given as (a, b), and is kept in the order of the truths, as (b, a).
    """
    if design.nuisance == "compliance":
        cheating, complying = randomization.matrix(0), randomization.matrix(1)
        matrix = np.stack([complying[..., 1], complying[..., 0], cheating[..., 0]], -1)
        return Model(matrix, _checked(prior, 3), ("pi", "honest_no", "cheaters"))
    if design.nuisance is not None:
        corners = np.stack([randomization.matrix(0), randomization.matrix(1)], -1)
        matrix = corners.reshape(*corners.shape[:2], 4)
        return Model(matrix, _checked(prior, 2)[::-1], ("pi", design.nuisance), square=True)
    if design.truths == (0, 1):
        return Model(randomization.base, _checked(prior, 2)[::-1], ("pi",))
    names = tuple(f"pi[{label}]" for label in design.truths)
    return Model(randomization.base, _checked(prior, len(names)), names)


def _checked(prior: Any, size: int) -> np.ndarray:
    family = "Beta" if size == 2 else "Dirichlet"
    problem = InputError(
        f"The prior must be the {size} shapes of a {family} distribution, or one number for all,"
        f" each from {WEAKEST_PRIOR:g} to {STRONGEST_PRIOR:g}, not {prior!r}."
    )
    try:
        shapes = np.broadcast_to(np.asarray(prior, float), size)
    except (TypeError, ValueError):
        raise problem from None
    if not np.all((shapes >= WEAKEST_PRIOR) & (shapes <= STRONGEST_PRIOR)):
        raise problem
    return shapes
