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
    """The base class of one-group designs for a yes-or-no trait.

    A subclass has probabilities as its fields and defines `line`. It is refused if a yes is as
    likely with the trait as without it.
    """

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
        """The slope c and the intercept d of P(yes) = c·π + d, where π is the prevalence."""
        raise NotImplementedError

    @property
    def randomization(self) -> Randomization:
        slope, intercept = self.line
        base = yes_or_no(intercept, round(slope + intercept, 15))
        return Randomization(base, np.zeros_like(base))


@dataclass(frozen=True)
class Direct(Binary):
    """Direct questioning, with no randomization, so that P(yes) = π."""

    @property
    def line(self) -> tuple[float, float]:
        return 1.0, 0.0


@dataclass(frozen=True)
class Warner(Binary):
    """Warner's design, in which a respondent answers either the question or its negation.

    P(yes) = pπ + (1 − p)(1 − π).

    Args:
        p: the probability of getting the question itself. It must not be 1/2.
    """

    p: float

    @property
    def line(self) -> tuple[float, float]:
        return 2 * self.p - 1, 1 - self.p

    @classmethod
    def with_epsilon(cls, epsilon: float) -> Self:
        """Build the design that gives each respondent ε-differential privacy.

        Args:
            epsilon: the log ratio of an answer's probabilities under the two truths, above 0.

        Returns:
            The design with p = 1 / (1 + exp(−ε)).
        """
        if not epsilon > 0:
            raise InputError(f"epsilon must be above 0, not {epsilon}.")
        return cls(1 / (1 + math.exp(-epsilon)))


@dataclass(frozen=True)
class Crosswise(Warner):
    """The crosswise design, which asks whether two questions have the same answer.

    One question is sensitive and the other innocuous. "same" is coded 1 and "different" 0, and
    P(same) = pπ + (1 − p)(1 − π).

    Args:
        p: the known rate of yes to the innocuous question. It must not be 1/2.
    """

    @property
    def spellings(self) -> Mapping[Any, int]:
        return {**YES_AND_NO, "different": 0, "same": 1}


@dataclass(frozen=True)
class Disguised(Warner):
    """The disguised design, in which a respondent reports the colour of a card.

    The card comes from one deck if the true answer is yes, and from another if it is no. Red is
    coded 1, and P(red) = pπ + (1 − p)(1 − π).

    Args:
        p: the share of red cards in the deck for yes. In the deck for no it is 1 − p.
    """


@dataclass(frozen=True)
class Forced(Binary):
    """The forced-response design, in which chance dictates some answers and the rest are true.

    P(yes) = yes + (1 − yes − no)π.

    Args:
        yes: the probability of being told to say yes.
        no: the probability of being told to say no. The two must sum to less than 1.
    """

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
    """The unrelated-question design, with an innocuous question whose rate of yes is known.

    P(yes) = pπ + (1 − p)·rate.

    Args:
        p: the probability of getting the sensitive question and not the innocuous one.
        rate: the share who say yes to the innocuous question.
    """

    p: float
    rate: float

    @property
    def line(self) -> tuple[float, float]:
        return self.p, (1 - self.p) * self.rate


@dataclass(frozen=True)
class Kuk(Binary):
    """Kuk's design, in which a respondent reports a card from the deck for their true answer.

    Red is coded 1, and P(red) = p1·π + p2·(1 − π).

    Args:
        p1: the probability of a red card for those with the trait.
        p2: the probability of a red card for the others. It must differ from `p1`.
    """

    p1: float
    p2: float

    @property
    def line(self) -> tuple[float, float]:
        return self.p1 - self.p2, self.p2


@dataclass(frozen=True)
class Triangular(Binary):
    """The triangular design, which asks whether at least one of two statements is true.

    One statement is sensitive and the other innocuous, so that P(yes) = π + p(1 − π).

    Args:
        p: the known share for whom the innocuous statement is true.
    """

    p: float

    @property
    def line(self) -> tuple[float, float]:
        return 1 - self.p, self.p


@dataclass(frozen=True)
class Mangat(Binary):
    """Mangat's design, in which those with the trait say yes and only the others randomize.

    P(yes) = π + (1 − p)(1 − π).

    Args:
        p: the probability that someone without the trait says no.
    """

    p: float

    @property
    def line(self) -> tuple[float, float]:
        return self.p, 1 - self.p


@dataclass(frozen=True)
class MangatSingh(Binary):
    """Mangat and Singh's design, which asks either directly or as in Warner's design.

    P(yes) = tπ + (1 − t)(pπ + (1 − p)(1 − π)).

    Args:
        t: the probability of being asked directly.
        p: for the others, the probability of getting the question and not its negation.
    """

    t: float
    p: float

    @property
    def line(self) -> tuple[float, float]:
        return self.t + (1 - self.t) * (2 * self.p - 1), (1 - self.t) * (1 - self.p)
