"""A study's randomizing device: passing true answers through it, and the moment estimator."""

from dataclasses import replace

import numpy as np

from jaxrr.designs.base import Randomization
from jaxrr.errors import InputError
from jaxrr.models.data.records import Records
from jaxrr.models.data.roles import Roles
from jaxrr.study.variances import primary_units
from jaxrr.survey.hajek import hajek_mean


def check_device(roles: Roles) -> None:
    """Refuse a randomized-response design that a study cannot simulate."""
    if roles.design is None:
        return
    if roles.design.nuisance is not None:
        raise InputError(
            f"A study must know its whole device, and {roles.design.nuisance!r} is unknown in "
            f"{roles.design}. Give a design with one unknown, or a ByArm of such designs."
        )
    if roles.trials is not None or roles.coding is not None:
        raise InputError(
            "A study with a design takes a true answer in each row, and no trials or coding."
        )


def randomize_answers(
    records: Records, randomization: Randomization | None, key: np.ndarray
) -> Records:
    """Draw the answer that each record gives. The same key gives the same answers."""
    if randomization is None:
        return records
    below = randomization.base.cumsum(axis=1)[records.index["arm"], :-1, records.answers]
    uniforms = np.random.default_rng([*key, 1]).random(len(records))
    return replace(records, answers=(uniforms[:, None] >= below).sum(axis=1, dtype=np.int32))


def moment_scores(records: Records, randomization: Randomization) -> np.ndarray:
    """Score each answer, as [record, category], without bias for the true answer's indicators."""
    return np.linalg.inv(randomization.base)[records.index["arm"], :, records.answers]


def moment_estimates(
    records: Records, randomization: Randomization, domains: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate [domain, category] and its SD, by Hájek means of unbiased scores."""
    scores = moment_scores(records, randomization)
    design = records.weights, domains, count, records.strata, primary_units(records)
    estimate, sd = np.transpose([hajek_mean(one, *design) for one in scores.T], (1, 2, 0))
    return estimate, sd
