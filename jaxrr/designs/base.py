"""What every design shares: its randomization, reading a table, and simulating answers."""

import numbers
import re
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxrr.errors import InputError, listed
from jaxrr.tables.spelling import code_of, for_rows, plain, value_key

if TYPE_CHECKING:
    from jax import Array

YES_AND_NO = {0: 0, "no": 0, "n": 0, 1: 1, "yes": 1, "y": 1}


class Randomization(NamedTuple):
    """The probability of each answer given each truth, in each arm of a design.

    That probability is `base + nuisance * slope`, where the nuisance parameter, in [0, 1], is the
    second unknown of a two-group design. For a yes-or-no answer or trait, 0 is no and 1 is yes.

    Args:
        base: P(answer | truth) when the nuisance parameter is 0, shaped [arm, answer, truth].
        slope: its derivative with respect to the nuisance parameter, with the same shape. It is
            zero in a design that has no such parameter.
    """

    base: np.ndarray
    slope: np.ndarray

    def matrix(self, nuisance: Any = 0.0) -> np.ndarray:
        """Evaluate P(answer | truth) at a value of the nuisance parameter.

        Args:
            nuisance: that value, from 0 to 1.

        Returns:
            The probabilities, shaped [arm, answer, truth].
        """
        return self.base + nuisance * self.slope


class Design:
    """The base class of randomized-response designs.

    A design gives the probability of each answer given a respondent's true category. Respondents
    who share those probabilities form an arm. Arms, answers and truths are indexed from 0.
    """

    def __str__(self) -> str:
        return re.sub(r"(?<=[=:( ])0\.\d{7,}\b", lambda found: f"{float(found[0]):.6g}", repr(self))

    @property
    def randomization(self) -> Randomization:
        """The design's `Randomization`, which holds P(answer | truth) for each arm."""
        raise NotImplementedError

    @property
    def nuisance(self) -> str | None:
        """The name of the nuisance parameter, or None if the design has none."""
        return None

    @property
    def truths(self) -> tuple[Hashable, ...]:
        """The labels of the true categories, which are 0 and 1 for a yes-or-no trait."""
        return (0, 1)

    @property
    def spellings(self) -> Mapping[Any, int]:
        """The index of the answer that each accepted label, such as "yes" or 1, stands for."""
        return YES_AND_NO

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that `arms` reads."""
        return () if (arm := vars(self).get("arm")) is None else (arm,)

    def arms(self, frame: pd.DataFrame) -> tuple[Randomization, np.ndarray]:
        """Assign each row of a table to an arm.

        Args:
            frame: the survey, with the columns that the design names.

        Returns:
            The randomization, and the index of each row's arm in it, or -1 where that is missing.
        """
        return self.randomization, np.zeros(len(frame), int)

    def answers(self, column: pd.Series, coding: Mapping[Any, Any] | None = None) -> np.ndarray:
        """Convert a column of answers to indices, and refuse any that the design does not know.

        Args:
            column: the answers as they were recorded.
            coding: what the column's own codes mean, as in {1: "yes", 2: "no", 9: None}.

        Returns:
            The index of each row's answer, or -1 where it is missing.
        """
        known = self.spellings
        if coding is not None:
            meanings = places(pd.Series(list(coding.values()), dtype=object), known, "The coding")
            known = dict(zip(coding, meanings, strict=True))
        fix = " Say what each code means with `coding`, and which stand for a missing answer."
        return places(column, known, f"The answer column {column.name!r}", fix)

    def randomize(
        self, key: "Array", truth: ArrayLike, arm: ArrayLike | None = None, extra: Any = None
    ) -> "Array":
        """Simulate the answers that respondents would give under this design.

        Args:
            key: a JAX random key.
            truth: the index of each respondent's true category. For a trait, 1 or True has it.
            arm: the index of each respondent's arm, from 0. A design with several arms needs it.
            extra: the value of the nuisance parameter, if the design has one.

        Returns:
            A JAX array with the index of each respondent's answer.
        """
        import jax
        import jax.numpy as jnp

        matrix = self.matrix(extra)
        if arm is None and len(matrix) > 1:
            raise InputError(f"This design has {len(matrix)} arms: give each respondent's `arm`.")
        indices = []
        for name, values, size in ("arm", arm, len(matrix)), ("truth", truth, matrix.shape[2]):
            values = 0 if values is None else values
            if not isinstance(values, jax.core.Tracer):
                values = np.asarray(values)
                if not np.isin(values, range(size)).all():
                    raise InputError(f"`{name}` must hold only {listed(range(size))}.")
            indices.append(jnp.asarray(values).astype(int))
        return jax.random.categorical(key, jnp.log(matrix)[indices[0], :, indices[1]])

    def matrix(self, extra: Any = None) -> np.ndarray:
        """Return the probability of each answer given each truth.

        Args:
            extra: the value of the nuisance parameter, if the design has one.

        Returns:
            P(answer | truth), shaped [arm, answer, truth].
        """
        if self.nuisance is None:
            return self.randomization.base
        if extra is None:
            raise InputError(f"This design also depends on {self.nuisance!r}: give it as `extra`.")
        if isinstance(extra, numbers.Real):
            probability("extra", extra)
        return self.randomization.matrix(extra)


def yes_or_no(without_trait: ArrayLike, with_trait: ArrayLike) -> np.ndarray:
    """Build the matrix [arm, answer, truth] from P(yes) without the trait and with it."""
    yes = np.stack(np.broadcast_arrays(*np.atleast_1d(without_trait, with_trait)), -1)
    return np.clip(np.stack([1.0 - yes, yes], axis=1), 0, 1)


def probability(name: str, value: Any) -> float:
    """Return the value as a float, or refuse it under this name if it is not from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a probability, from 0 to 1, not {value!r}.")
    return float(value)


def label_key(label: Any) -> Hashable:
    """Return a key that is the same for all the ways to write one label, such as 1 and "1"."""
    return value_key(plain(label))


def places(column: pd.Series, known: Mapping[Any, int], what: str, fix: str = "") -> np.ndarray:
    """Look up each value's index in `known`, and refuse values that are not there.

    Missing and blank values get -1. A labelled column from Stata, SPSS or SAS is matched by its
    labels or, if none is known, by its codes. The error begins with `what` and ends with `fix`.
    """
    lookup = {"": -1} | {label_key(label): place for label, place in known.items()}
    rows, values = pd.factorize(column)
    found = [lookup.get(label_key(value)) for value in values]
    if all(place is None for place in found):
        found = [lookup.get(code_of(value)) for value in values]
    if strangers := [value for value, place in zip(values, found, strict=True) if place is None]:
        raise InputError(
            f"{what} has {listed(map(plain, strangers))}, but the design knows only"
            f" {listed(known, 12)}.{fix}"
        )
    return for_rows(found, rows, -1, int)


def check_design(design: Any) -> None:
    """Refuse anything that is not a `Design`."""
    if not isinstance(design, Design):
        raise InputError(f"`design` must be like jaxrr.designs.Warner(0.8), not {design!r}.")


def is_identified(randomization: Randomization, arms: np.ndarray | slice = slice(None)) -> bool:
    """Say whether answers in these arms identify both π and any nuisance parameter."""
    if not randomization.slope.any():
        return True
    trait, nuisance = 0.37, 0.61  # any point off the edges shows the rank
    changes = (
        randomization.matrix(nuisance)[arms, 1] @ [-1, 1],
        randomization.slope[arms, 1] @ [1 - trait, trait],
    )
    return np.linalg.matrix_rank(np.stack(changes), tol=1e-9) == 2


def check_identified(randomization: Randomization) -> None:
    """Refuse a randomization whose arms cannot separate π from the nuisance parameter."""
    if not is_identified(randomization):
        raise InputError(
            "This design has two unknowns, so it needs two groups with different values of p,"
            " such as p=(0.2, 0.8)."
        )


def check_arms_answered(randomization: Randomization, answered: np.ndarray) -> None:
    """Refuse data whose arms with answers cannot separate π from the nuisance parameter.

    `answered` is True for each arm that has an answer. Data with no answers at all pass.
    """
    if answered.any() and not is_identified(randomization, answered):
        raise InputError(
            "This design has two unknowns, so it needs answers from two groups with different"
            f" values of p, but only {answered.sum()} of its {len(answered)} groups answered."
            " Include the other groups' answers, or give a design with one unknown."
        )
