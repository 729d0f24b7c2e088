"""Reading a survey whose answers came through a randomizing device."""

import warnings

import numpy as np
import pandas as pd

from jaxrr.designs import Design
from jaxrr.designs.base import Randomization, check_arms_answered
from jaxrr.errors import DesignWarning, InputError, listed
from jaxrr.models.data.families import Response
from jaxrr.models.data.records import Records
from jaxrr.models.data.roles import Roles
from jaxrr.randomized.misfit import fit_p_values, misfit_level, misfit_text
from jaxrr.randomized.model import describe
from jaxrr.survey.scaling import scaled_weights
from jaxrr.tables.labels import Levels


def bind_design(design: Design, frame: pd.DataFrame) -> tuple[Randomization, np.ndarray]:
    """Find the design's chances of each answer in this table, and each row's arm."""
    randomization, arms = design.arms(frame)
    if (arms < 0).any():
        raise InputError(f"{listed(design.columns)} is blank in some rows. Fill it, or drop them.")
    return randomization, arms.astype(np.int32)


def check_answers(design: Design, randomization: Randomization, records: Records) -> None:
    """Refuse answers that cannot identify the model, and warn of those that the design rules out.

    Covariates may give each arm its own prevalence, so arms are tested apart, except for those of
    a two-group design, which rests on their being alike.
    """
    counts = _effective_counts(records, *randomization.base.shape[:2])[None]
    answered = counts[0].any(axis=1)
    check_arms_answered(randomization, answered)
    matrix = describe(design, randomization, prior=1).matrix
    tests = [np.arange(len(matrix))] if design.nuisance else list(np.argwhere(answered))
    level, where = misfit_level(len(tests)), " in one of its arms" if len(tests) > 1 else ""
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
    """Find the categories of the true answer, refusing a family or order that disagrees."""
    truths = Levels.stated(design.truths)
    response = roles.family_for(len(truths)).response
    if response in (Response.BINARY, Response.SUCCESSES) and len(truths) > 2:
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
    """Put the answers under the design's own labels, however the table spells them."""
    return pd.Categorical.from_codes(
        design.answers(column, roles.coding), true_categories(design, roles).labels
    )
