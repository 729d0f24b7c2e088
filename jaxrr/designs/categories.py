"""The design for a question with several categories."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxrr.designs.base import Design, Randomization, label_key, probability
from jaxrr.errors import InputError, listed

MOST_CATEGORIES = 50


@dataclass(frozen=True)
class Matrix(Design):
    """A design for a question with 2 to 50 categories, given by its misclassification matrix.

    Args:
        chances: a square, invertible matrix in which `chances[answer][truth]` is P(answer | truth),
            so that each column sums to 1.
        labels: the categories, in that order. By default they are 0, 1, 2, ...
    """

    chances: Any
    labels: Sequence[Hashable] = ()

    def __post_init__(self) -> None:
        chances = _checked(self.chances)
        labels = tuple(np.asarray(self.labels, object).tolist()) or tuple(range(len(chances)))
        if not len(chances) == len(labels) == len({label_key(label) for label in labels}):
            raise InputError(f"Give {len(chances)} different labels, not {listed(labels, 12)}.")
        vars(self).update(chances=tuple(map(tuple, chances.tolist())), labels=labels)

    @classmethod
    def forced(cls, chances: Sequence[float], labels: Sequence[Hashable] = ()) -> Self:
        """Build the forced-response design for several categories.

        Args:
            chances: the probability of being told to give each answer. They must sum to less than
                1, and with the remaining probability a respondent tells the truth.
            labels: the categories, in that order. By default they are 0, 1, 2, ...

        Returns:
            The `Matrix` of that design.
        """
        forced = np.array([probability("A forced answer's chance", one) for one in chances])
        if forced.sum() > 1 - 1e-9:
            raise InputError(
                f"The chances of the forced answers sum to {forced.sum():g}."
                " They must leave room for a truthful answer."
            )
        return cls((1 - forced.sum()) * np.eye(len(forced)) + forced[:, None], labels)

    @property
    def randomization(self) -> Randomization:
        base = np.array(self.chances)[None]
        return Randomization(base, np.zeros_like(base))

    @property
    def truths(self) -> tuple[Hashable, ...]:
        return tuple(self.labels)

    @property
    def spellings(self) -> Mapping[Any, int]:
        return {label: place for place, label in enumerate(self.labels)}


def _checked(chances: Any) -> np.ndarray:
    try:
        matrix = np.array(chances, float)
    except (TypeError, ValueError):
        raise InputError("A device must be a square table of numbers.") from None
    if matrix.ndim != 2 or not 2 <= matrix.shape[0] == matrix.shape[1] <= MOST_CATEGORIES:
        raise InputError(
            f"A device must be square, with 2 to {MOST_CATEGORIES} categories, not {matrix.shape}."
        )
    if not np.all((matrix >= 0) & (matrix <= 1 + 1e-12)):
        raise InputError("Every entry of a device must be a probability, from 0 to 1.")
    if not np.allclose(matrix.sum(0), 1, rtol=0, atol=1e-6):
        fix = " Its rows do, so transpose it." if np.allclose(matrix.sum(1), 1) else ""
        raise InputError(
            "Each column of a device is P(answer | one truth) and must sum to 1, but they sum to"
            f" {listed(matrix.sum(0).round(6))}.{fix}"
        )
    if np.linalg.matrix_rank(matrix, tol=1e-9) < len(matrix):
        raise InputError(
            "The device is singular: different shares of the true categories give the same"
            " answers, so no survey could tell them apart. Check its probabilities."
        )
    return matrix
