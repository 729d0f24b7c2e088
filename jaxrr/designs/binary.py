"""One-group designs for a yes-or-no trait. In each, P(yes) = c·π + d."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxrr.designs.base import YES_AND_NO, Design, Randomization, probability, yes_or_no
from jaxrr.errors import InputError


@dataclass(frozen=True)
class Binary(Design):
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = probability(f"{type(self).__name__}'s {name}", value)
        if abs(self.line[0]) < 1e-9:
            raise InputError(
                f"{self} gives a yes with the same chance, {self.line[1]:g}, whether or not a"
                " respondent has the trait, so the answers say nothing about it."
                " Check the device's probabilities."
            )

    @property
    def line(self) -> tuple[float, float]:
        """c and d."""
        raise NotImplementedError

    @property
    def device(self) -> Randomization:
        slope, intercept = self.line
        base = yes_or_no(intercept, round(slope + intercept, 15))
        return Randomization(base, np.zeros_like(base))


@dataclass(frozen=True)
class Direct(Binary):
    """The question itself."""

    @property
    def line(self) -> tuple[float, float]:
        return 1.0, 0.0


@dataclass(frozen=True)
class Warner(Binary):
    """The question with probability `p`, otherwise its negation."""

    p: float

    @property
    def line(self) -> tuple[float, float]:
        return 2 * self.p - 1, 1 - self.p

    @classmethod
    def with_epsilon(cls, epsilon: float) -> Self:
        """The design that gives ε-differential privacy."""
        if not epsilon > 0:
            raise InputError(f"epsilon must be above 0, not {epsilon}.")
        return cls(1 / (1 + math.exp(-epsilon)))


@dataclass(frozen=True)
class Crosswise(Warner):
    """Is your answer the same (1) as to an innocuous question whose rate of yes is `p`?"""

    @property
    def spellings(self) -> Mapping[Any, int]:
        return {**YES_AND_NO, "different": 0, "same": 1}


@dataclass(frozen=True)
class Disguised(Warner):
    """The colour (1 is red) of a card from your deck: a share `p` red for yes, 1 − p for no."""


@dataclass(frozen=True)
class Forced(Binary):
    """A forced yes with probability `yes`, a forced no with probability `no`, else the truth."""

    yes: float
    no: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.yes + self.no > 1:
            raise InputError(
                f"The chances of a forced yes and a forced no sum to {self.yes + self.no:g},"
                " which is past 1. They must leave room for a truthful answer."
            )

    @property
    def line(self) -> tuple[float, float]:
        return 1 - self.yes - self.no, self.yes


@dataclass(frozen=True)
class Unrelated(Binary):
    """The question with probability `p`, otherwise an innocuous one with a known `rate` of yes."""

    p: float
    rate: float

    @property
    def line(self) -> tuple[float, float]:
        return self.p, (1 - self.p) * self.rate


@dataclass(frozen=True)
class Kuk(Binary):
    """A red card (1) with probability `p1` for those with the trait and `p2` for the others."""

    p1: float
    p2: float

    @property
    def line(self) -> tuple[float, float]:
        return self.p1 - self.p2, self.p2


@dataclass(frozen=True)
class Triangular(Binary):
    """Is at least one true (1): the trait, or an innocuous statement whose rate is `p`?"""

    p: float

    @property
    def line(self) -> tuple[float, float]:
        return 1 - self.p, self.p


@dataclass(frozen=True)
class Mangat(Binary):
    """Those with the trait say yes. The others say no with probability `p`."""

    p: float

    @property
    def line(self) -> tuple[float, float]:
        return self.p, 1 - self.p


@dataclass(frozen=True)
class MangatSingh(Binary):
    """The question itself with probability `t`, otherwise Warner's device with `p`."""

    t: float
    p: float

    @property
    def line(self) -> tuple[float, float]:
        return self.t + (1 - self.t) * (2 * self.p - 1), (1 - self.t) * (1 - self.p)
