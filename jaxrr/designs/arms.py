"""Designs whose randomization differs between respondents, among them the two-group designs."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.designs.base import (
    Design,
    Randomization,
    check_design,
    check_identified,
    label_key,
    places,
    probability,
    yes_or_no,
)
from jaxrr.designs.binary import Binary
from jaxrr.errors import InputError, listed
from jaxrr.tables import require_columns

MOST_ARMS = 1000


@dataclass(frozen=True)
class TwoGroup(Design):
    """The base class of designs with a nuisance parameter, which arms with different p identify.

    Args:
        p: each arm's probability, as a mapping from its label or as a sequence for the labels 1, 2,
            ... A lone number makes one arm of a `ByArm`.
        arm: the column that holds each row's label. Counts by arm need none.
    """

    p: Any
    arm: str | None = None

    def __post_init__(self) -> None:
        given = self.p
        if not isinstance(given, Mapping):
            given = dict(enumerate(np.ravel(given).tolist(), 1))
        name = f"{type(self).__name__}'s p"
        checked = {label: probability(name, p) for label, p in given.items()}
        vars(self)["p"] = checked
        _check_labels(checked)
        if len(checked) > 1:
            check_identified(self.randomization)

    def chances_of_yes(self, p: np.ndarray, nuisance: float) -> tuple[Any, Any]:
        """Return P(yes) in each arm for those without the trait, and for those with it."""
        raise NotImplementedError

    @property
    def randomization(self) -> Randomization:
        p = np.array(list(self.p.values()))
        at_zero, at_one = (yes_or_no(*self.chances_of_yes(p, nuisance)) for nuisance in (0, 1))
        return Randomization(at_zero, at_one - at_zero)

    def arms(self, frame: pd.DataFrame) -> tuple[Randomization, np.ndarray]:
        check_identified(self.randomization)
        return self.randomization, _arm_of_rows(frame, self.arm, list(self.p))


@dataclass(frozen=True)
class UnrelatedUnknown(TwoGroup):
    """The unrelated-question design, with an innocuous question whose rate of yes is unknown.

    P(yes) = pπ + (1 − p)·rate, and the nuisance parameter `rate` is estimated along with π.

    Args:
        p: each arm's probability of getting the sensitive question, as a mapping from its label or
            as a sequence for the labels 1, 2, ... At least two must differ.
        arm: the column that holds each row's label. Counts by arm need none.
    """

    nuisance = "rate"

    def chances_of_yes(self, p: np.ndarray, nuisance: float) -> tuple[Any, Any]:
        return (1 - p) * nuisance, p + (1 - p) * nuisance


@dataclass(frozen=True)
class LieDetector(TwoGroup):
    """The stochastic lie detector, which allows for people who have the trait and deny it.

    Those with the trait are told to say yes, and a share t of them do, so that P(yes) = πt + (1 −
    π)(1 − p). The nuisance parameter `t` is estimated along with π.

    Args:
        p: each arm's probability that someone without the trait says no, as a mapping from its
            label or as a sequence for the labels 1, 2, ... At least two must differ.
        arm: the column that holds each row's label. Counts by arm need none.
    """

    nuisance = "t"

    def chances_of_yes(self, p: np.ndarray, nuisance: float) -> tuple[Any, Any]:
        return 1 - p, nuisance


@dataclass(frozen=True)
class CheaterDetection(TwoGroup):
    """The cheater-detection design, which allows for people who say no whatever they are told.

    People are an honest yes (π), an honest no or cheaters, and P(yes) = π + p·honest_no. The
    nuisance parameter `compliance` is honest_no / (1 − π).

    Args:
        p: each arm's probability of being told to say yes, as a mapping from its label or as a
            sequence for the labels 1, 2, ... At least two must differ.
        arm: the column that holds each row's label. Counts by arm need none.
    """

    nuisance = "compliance"

    def chances_of_yes(self, p: np.ndarray, nuisance: float) -> tuple[Any, Any]:
        return p * nuisance, 1.0


@dataclass(frozen=True)
class ByArm(Design):
    """A survey whose arms use different designs and share one prevalence.

    Args:
        arm: the column that holds each row's label, or None if only counts will be given.
        designs: a design with a single arm for each label. All must have the same true categories,
            and they may share one nuisance parameter. Counts by arm follow this order.
    """

    arm: str | None
    designs: Mapping[Any, Design]

    def __post_init__(self) -> None:
        if not isinstance(self.designs, Mapping):
            raise InputError("ByArm takes a column and a mapping, like {'a': Warner(0.7), ...}.")
        vars(self)["designs"] = dict(self.designs)
        _check_labels(self.designs)
        for label, design in self.designs.items():
            check_design(design)
            if len(design.randomization.base) > 1:
                raise InputError(f"The arm {label!r} must have one device: give it one p.")
        if len({design.truths for design in self.designs.values()}) > 1:
            raise InputError("Every arm must have the same categories, in the same order.")
        if len(nuisances := {design.nuisance for design in self.designs.values()} - {None}) > 1:
            raise InputError(
                f"Arms may share one more unknown, not {listed(sorted(map(str, nuisances)))}."
            )
        check_identified(self.randomization)

    @property
    def randomization(self) -> Randomization:
        return _stacked([design.randomization for design in self.designs.values()])

    @property
    def nuisance(self) -> str | None:
        return next((design.nuisance for design in self.designs.values() if design.nuisance), None)

    @property
    def truths(self) -> tuple[Hashable, ...]:
        return next(iter(self.designs.values())).truths

    @property
    def spellings(self) -> Mapping[Any, int]:
        return dict(pair for design in self.designs.values() for pair in design.spellings.items())

    def arms(self, frame: pd.DataFrame) -> tuple[Randomization, np.ndarray]:
        return self.randomization, _arm_of_rows(frame, self.arm, list(self.designs))


class ByRow(Design):
    """A one-group design whose probabilities are in columns, as in `ByRow(Warner, p="chance")`.

    Each distinct combination of probabilities becomes an arm, and there may be up to 1,000.

    Args:
        kind: the class of a one-group design for a yes-or-no trait, such as `Forced`.
        **parameters: for each argument of that class, a column's name or one number for all rows.
    """

    def __init__(self, kind: type[Binary], **parameters: str | float) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Binary)):
            raise InputError("ByRow takes a kind of one-group design, as in ByRow(Warner, p='p').")
        if set(parameters) != set(names := inspect.signature(kind).parameters):
            raise InputError(f"{kind.__name__} needs a column or a number for {listed(names)}.")
        self.kind, self.parameters = kind, parameters

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.parameters.items())
        return f"ByRow({self.kind.__name__}{settings})"

    @property
    def randomization(self) -> Randomization:
        raise InputError(f"{self} has no device until it meets a table. Use ByArm without one.")

    @property
    def spellings(self) -> Mapping[Any, int]:
        return self.kind.__new__(self.kind).spellings

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(one for one in self.parameters.values() if isinstance(one, str))

    def arms(self, frame: pd.DataFrame) -> tuple[Randomization, np.ndarray]:
        columns = {name: one for name, one in self.parameters.items() if isinstance(one, str)}
        frame = require_columns(frame, list(columns.values()))
        settings = pd.DataFrame(
            self.parameters | {name: frame[one].to_numpy() for name, one in columns.items()},
            index=range(len(frame)),
        )
        distinct = settings.dropna().drop_duplicates()
        if not 0 < len(distinct) <= MOST_ARMS:
            raise InputError(
                f"{self} finds {len(distinct):,} different devices, and takes 1 to"
                f" {MOST_ARMS:,}. Check the columns, or round their probabilities."
            )
        randomizations = [self.kind(**row).randomization for row in distinct.to_dict("records")]
        arm = settings.groupby(list(settings), sort=False).ngroup()
        return _stacked(randomizations), arm.fillna(-1).to_numpy(int)


def _stacked(randomizations: Sequence[Randomization]) -> Randomization:
    return Randomization(*(np.concatenate(parts) for parts in zip(*randomizations, strict=True)))


def _check_labels(arms: Mapping[Any, Any]) -> None:
    if not arms or len({label_key(label) for label in arms}) < len(arms):
        raise InputError(f"A design needs arms with different labels, not [{listed(arms)}].")


def _arm_of_rows(frame: pd.DataFrame, column: str | None, labels: Sequence[Any]) -> np.ndarray:
    if column is None:
        raise InputError("This design has several arms: name the column that holds them in `arm`.")
    frame = require_columns(frame, [column])
    known = {label: place for place, label in enumerate(labels)}
    fix = " Give each of its labels a device, or leave those rows out."
    return places(frame[column], known, f"The arm column {column!r}", fix)
