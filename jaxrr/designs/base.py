"""What every design shares: its device, reading a table through it, and simulating answers."""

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
    """P(answer | truth) as `base + extra * slope`, both shaped [arm, answer, truth].

    `extra` is the second unknown of a two-group design, in [0, 1]; other designs have a slope of
    zero. For a yes-or-no answer or a trait, 0 is no and 1 is yes.
    """

    base: np.ndarray
    slope: np.ndarray

    def matrix(self, extra: Any = 0.0) -> np.ndarray:
        return self.base + extra * self.slope


class Design:
    """A way to ask a sensitive question."""

    def __str__(self) -> str:
        return re.sub(r"(?<=[=:( ])0\.\d{7,}\b", lambda found: f"{float(found[0]):.6g}", repr(self))

    @property
    def device(self) -> Randomization:
        raise NotImplementedError

    @property
    def extra(self) -> str | None:
        """The name of the second unknown, if there is one."""
        return None

    @property
    def truths(self) -> tuple[Hashable, ...]:
        return (0, 1)

    @property
    def spellings(self) -> Mapping[Any, int]:
        """The place in the device of each way to write an answer."""
        return YES_AND_NO

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that `arms` reads."""
        return () if (arm := vars(self).get("arm")) is None else (arm,)

    def arms(self, frame: pd.DataFrame) -> tuple[Randomization, np.ndarray]:
        """The device, and each row's arm in it: -1 where that is missing."""
        return self.device, np.zeros(len(frame), int)

    def answers(self, column: pd.Series, coding: Mapping[Any, Any] | None = None) -> np.ndarray:
        """Each row's answer as its place in the device: -1 where it is missing.

        `coding` translates the column's own codes, as in {1: "yes", 2: "no", 9: None}.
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
        """Simulate answers. `truth`, `arm` and the result are places in the device, from 0."""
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
        """P(answer | truth) as [arm, answer, truth], given the second unknown if there is one."""
        if self.extra is None:
            return self.device.base
        if extra is None:
            raise InputError(f"This design also depends on {self.extra!r}: give it as `extra`.")
        if isinstance(extra, numbers.Real):
            probability("extra", extra)
        return self.device.matrix(extra)


def yes_or_no(without_trait: ArrayLike, with_trait: ArrayLike) -> np.ndarray:
    """The matrix [arm, answer, truth] that has these chances of a yes."""
    yes = np.stack(np.broadcast_arrays(*np.atleast_1d(without_trait, with_trait)), -1)
    return np.clip(np.stack([1.0 - yes, yes], axis=1), 0, 1)


def probability(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a probability, from 0 to 1, not {value!r}.")
    return float(value)


def label_key(label: Any) -> Hashable:
    return value_key(plain(label))


def places(column: pd.Series, known: Mapping[Any, int], what: str, fix: str = "") -> np.ndarray:
    """Look each value up in `known`, refusing strangers. Missing and blank values get -1.

    A labelled column from Stata, SPSS or SAS goes by its labels or, if none is known, its codes.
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
    if not isinstance(design, Design):
        raise InputError(f"`design` must be like jaxrr.designs.Warner(0.8), not {design!r}.")


def is_identified(device: Randomization, arms: np.ndarray | slice = slice(None)) -> bool:
    """Whether enough answers in these arms would tell the trait from any second unknown."""
    if not device.slope.any():
        return True
    trait, extra = 0.37, 0.61  # any point off the edges shows the rank
    changes = device.matrix(extra)[arms, 1] @ [-1, 1], device.slope[arms, 1] @ [1 - trait, trait]
    return np.linalg.matrix_rank(np.stack(changes), tol=1e-9) == 2


def check_identified(device: Randomization) -> None:
    if not is_identified(device):
        raise InputError(
            "This design has two unknowns, so it needs two groups with different values of p,"
            " such as p=(0.2, 0.8)."
        )


def check_arms_answered(device: Randomization, answered: np.ndarray) -> None:
    """`answered` is True for each arm that has an answer."""
    if answered.any() and not is_identified(device, answered):
        raise InputError(
            "This design has two unknowns, so it needs answers from two groups with different"
            f" values of p, but only {answered.sum()} of its {len(answered)} groups answered."
            " Include the other groups' answers, or give a design with one unknown."
        )
