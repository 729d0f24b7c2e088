"""Reading a survey whose answers came through a randomizing device."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxrr.designs import Design
from jaxrr.errors import InputError, listed
from jaxrr.models.settings import Roles
from jaxrr.tables.labels import Levels


@dataclass(frozen=True, eq=False)
class Randomizer:
    """A design, once it has met the table. Answers and truths are in the user's order."""

    text: str
    extra: str | None  # the name of the second unknown
    base: np.ndarray  # [arm, answer, truth]
    slope: np.ndarray

    def chances(self, arms: np.ndarray, answers: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """P(each of these answers | truth) as [answer, truth, draw], given draws of `extra`."""
        return self.base[arms, answers, :, None] + self.slope[arms, answers, :, None] * extra


def meet(design: Design, frame: pd.DataFrame) -> tuple[Randomizer, np.ndarray]:
    """With each row's arm."""
    device, arms = design.arms(frame)
    if (arms < 0).any():
        raise InputError(f"{listed(design.columns)} is blank in some rows. Fill it, or drop them.")
    return Randomizer(str(design), design.extra, *device), arms.astype(np.int32)


def true_categories(design: Design, roles: Roles) -> Levels:
    truths = Levels.stated(design.truths)
    if roles.family in ("binary", "binomial") and len(truths) > 2:
        raise InputError(
            f"The design has {len(truths)} categories. Give family='nominal' or 'ordinal'."
        )
    if roles.order is not None and [*map(truths.find, roles.order)] != [*range(len(truths))]:
        raise InputError(
            f"The design fixes the categories and their order, {listed(truths.values, 12)}. Leave "
            "`order` out, and say what the answers' codes mean with `coding`."
        )
    return truths


def decoded(column: pd.Series, design: Design, roles: Roles) -> pd.Categorical:
    """The answers under the design's own labels, however the table spells them."""
    return pd.Categorical.from_codes(
        design.answers(column, roles.coding), true_categories(design, roles).labels
    )
