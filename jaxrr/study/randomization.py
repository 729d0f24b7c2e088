"""A study's randomizing device: passing true answers through it, and the moment estimator."""

from dataclasses import replace

import numpy as np

from jaxrr.errors import InputError
from jaxrr.models.data.randomization import Randomizer
from jaxrr.models.data.records import Records
from jaxrr.models.spec.settings import Roles
from jaxrr.survey.hajek import hajek


def check_device(roles: Roles) -> None:
    if roles.design is None:
        return
    if roles.design.extra is not None:
        raise InputError(
            f"A study must know its whole device, and {roles.design.extra!r} is unknown in "
            f"{roles.design}. Give a design with one unknown, or a ByArm of such designs."
        )
    if roles.trials is not None or roles.coding is not None:
        raise InputError(
            "A study with a design takes a true answer in each row, and no trials or coding."
        )


def randomize_answers(records: Records, randomizer: Randomizer | None, key: np.ndarray) -> Records:
    """The records with the answers that they give. The same key gives the same answers."""
    if randomizer is None:
        return records
    below = randomizer.base.cumsum(axis=1)[records.index["arm"], :-1, records.answers]
    uniforms = np.random.default_rng([*key, 1]).random(len(records))
    return replace(records, answers=(uniforms[:, None] >= below).sum(axis=1, dtype=np.int32))


def moment_estimates(
    records: Records, randomizer: Randomizer, domains: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """estimate[domain, category] and its SD: Hájek means of unbiased scores for the truth."""
    scores = np.linalg.inv(randomizer.base)[records.index["arm"], :, records.answers]
    low, span = scores.min(), max(np.ptp(scores), 1)
    clusters = records.units if records.clusters is None else records.clusters
    design = records.strata, np.arange(len(records)) if clusters is None else clusters
    # A score is a mixture of a row at the lowest value and one at the highest, in one cluster.
    strata, clusters = (None if codes is None else np.tile(codes, 2) for codes in design)
    ends, domains, figures = np.arange(2).repeat(len(records)), np.tile(domains, 2), []
    for shares in (scores.T - low) / span:
        weights = np.concatenate([1 - shares, shares]) * np.tile(records.weights, 2)
        estimate, sd, _ = hajek(ends, weights, domains, count, 2, strata, clusters)
        figures.append([low + span * estimate[:, 1], span * sd[:, 1]])
    estimate, sd = np.transpose(figures, (1, 2, 0))
    return estimate, sd
