"""Reading a survey whose answers came through a randomizing device."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxrr.designs import Design
from jaxrr.designs.base import Randomization, check_arms_answered
from jaxrr.errors import DesignWarning, InputError, listed
from jaxrr.models.data.records import Records
from jaxrr.models.spec.settings import Roles
from jaxrr.randomized.misfit import fit_p_values, misfit_level, misfit_text
from jaxrr.randomized.model import describe
from jaxrr.survey.scaling import scaled_weights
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


def bind_design(design: Design, frame: pd.DataFrame) -> tuple[Randomizer, np.ndarray]:
    """With each row's arm."""
    device, arms = design.arms(frame)
    if (arms < 0).any():
        raise InputError(f"{listed(design.columns)} is blank in some rows. Fill it, or drop them.")
    return Randomizer(str(design), design.extra, *device), arms.astype(np.int32)


def check_answers(design: Design, randomizer: Randomizer, records: Records) -> None:
    """Refuse answers that cannot identify the model, and warn of those that the design rules out.

    Covariates may give each arm its own prevalence, so arms are tested apart, except for those of
    a two-group design, which rests on their being alike.
    """
    device = Randomization(randomizer.base, randomizer.slope)
    counts = _effective_counts(records, *device.base.shape[:2])[None]
    answered = counts[0].any(axis=1)
    check_arms_answered(device, answered)
    matrix = describe(design, device, prior=1).matrix
    tests = [np.arange(len(matrix))] if design.extra else list(np.argwhere(answered))
    level, where = misfit_level(len(tests)), " in one of its arms" * (len(tests) > 1)
    for arms in tests:
        if fit_p_values(counts[:, arms], matrix[arms])[0] < level:
            text = misfit_text(counts[:, arms], matrix[arms], level, where)
            warnings.warn(text, DesignWarning, stacklevel=3)
            return


def _effective_counts(records: Records, arms: int, answers: int) -> np.ndarray:
    """[arm, answer], where each arm's sum to Kish's effective size."""
    arm, trials = records.index["arm"], records.trials
    mass = scaled_weights(records.weights, trials, arm, None, "effective") * trials
    return np.bincount(arm * answers + records.answers, mass, arms * answers).reshape(arms, -1)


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
