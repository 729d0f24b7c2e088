"""Tests for two kinds of change in areas, whose terms are costly and often not needed.

Both work on the table of direct estimates by area and wave, less its main effects. A statistic is
judged against its values on tables of pure sampling noise.
"""

import itertools
from collections.abc import Callable

import numpy as np

from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.families import Response
from jaxrr.models.data.records import Records, domain_sums
from jaxrr.models.spec.recipes import BY_WAVE, BY_WAVE_AND_STEP
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.weighting import answers_as_numbers
from jaxrr.survey.weights import effective_size

LEAST_WAVES = 5  # that can show how large changes are, and whether they persist
CHEAP_EFFECTS = 12  # by wave and step in one area, which are fitted without a test
SIGNIFICANT = 2.5  # standard deviations
NULL_TABLES, ROUNDS = 40, 10
MOST_ENTRIES = 50_000  # of a table; in a larger one, only the best sampled areas are tested
JUMPING = 0.1  # the share of areas that are set aside, so that a few lasting jumps are not trends


def kinds_of_change(encoding: Encoding, records: Records, options: Options) -> tuple[bool, bool]:
    """Say whether areas' changes persist, and whether they differ by step.

    A user's prior for either term asks for it, whatever the test would say.
    """
    if options.published or "area" not in encoding.groups or len(encoding.times) < 2:
        return False, False
    waves, categories, priors = len(encoding.times), len(encoding.categories), options.priors or {}
    table = records, len(encoding.groups["area"]), waves
    persist = f"{BY_WAVE}_phi" in priors or (
        waves >= LEAST_WAVES and changes_persist(*table, answers_as_numbers(encoding, records))
    )
    if encoding.family.response is not Response.ORDINAL or categories < 3:
        return persist, False
    asked = any(name.startswith(BY_WAVE_AND_STEP) for name in priors)
    cheap = waves * (categories - 1) <= CHEAP_EFFECTS
    return persist, asked or cheap or changes_differ_by_step(*table, categories)


def changes_persist(records: Records, areas: int, waves: int, numbers: np.ndarray) -> bool:
    """Say whether an area's departure from the common trend is like that of the wave before.

    Args:
        records: the survey's.
        areas, waves: how many the model has.
        numbers: [record, column], which stand for the answers.
    """
    domain, sizes, mass = _domains(records, areas, waves)
    precision = sizes[:, None] / np.maximum(numbers.var(axis=0), 1e-300)
    # Returning units and clusters make the noise persist too, so it is theirs with random signs.
    groups = next((one for one in (records.clusters, records.units) if one is not None), None)
    groups = np.arange(len(records)) if groups is None else groups
    area = records.index["area"]
    shares = mass / np.maximum(np.bincount(area, mass), 1e-300)[area]
    scores = [mass * (one - np.bincount(area, shares * one)[area]) for one in numbers.T]
    copies = records.trials**-0.5 if records.clusters is records.units is None else 1
    rng = np.random.default_rng(0)

    def table(signs: np.ndarray | float) -> np.ndarray:
        return np.stack([np.bincount(domain, signs * one, len(sizes)) for one in scores], axis=1)

    def noise() -> np.ndarray:
        return table(
            copies * (2 * rng.integers(2, size=groups.max() + 1, dtype=np.int8) - 1)[groups]
        )

    def lagged_products(residuals: np.ndarray, precision: np.ndarray) -> np.ndarray:
        scores = residuals * precision
        by_area = np.sort((scores[:, :, 1:] * scores[:, :, :-1]).sum(axis=(2, 3)), axis=1)
        return by_area[:, : int((1 - JUMPING) * by_area.shape[1])].sum(axis=1)

    return _significant(
        lagged_products, table(1.0), noise, precision.reshape(areas, waves, -1), (1, 2)
    )


def changes_differ_by_step(records: Records, areas: int, waves: int, categories: int) -> bool:
    """Say whether areas change in ways that no common shift of an ordinal answer's steps gives."""
    domain, sizes, mass = _domains(records, areas, waves)
    counts = domain_sums(records, mass * sizes[domain], domain, len(sizes), categories)
    reached = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1].reshape(areas, waves, -1)
    trials, passed = reached[..., :-1], reached[..., 1:]
    overall = (passed.sum(axis=(0, 1)) + 0.5) / (trials.sum(axis=(0, 1)) + 1)
    chance = (passed.sum(axis=1, keepdims=True) + 10 * overall) / (
        trials.sum(1, keepdims=True) + 10
    )
    precision = trials * chance * (1 - chance)
    logits = (passed - trials * chance) / np.maximum(precision, 1e-300)

    def squared_scores(residuals: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return ((residuals * precision) ** 2).sum(axis=(1, 2, 3))

    rng, sds = np.random.default_rng(0), np.where(precision > 0, precision, np.inf) ** -0.5
    return _significant(squared_scores, logits, lambda: rng.normal(0, sds), precision, (1, 2, 3))


def _domains(records: Records, areas: int, waves: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each record's area and wave, their effective sizes, and the record's share of the weight."""
    domain = records.index["area"].astype(np.int64) * waves + records.index["wave"]
    mass = records.weights * records.trials
    sizes = effective_size(records.weights, domain, areas * waves, records.trials)
    return domain, sizes, mass / np.maximum(np.bincount(domain, mass), 1e-300)[domain]


def _significant(
    statistic: Callable[[np.ndarray, np.ndarray], np.ndarray],
    table: np.ndarray,
    noise: Callable[[], np.ndarray],
    precision: np.ndarray,
    axes: tuple[int, ...],
) -> bool:
    """Test a table [area, wave, column], from which the means along some axes are taken out."""
    most = max(MOST_ENTRIES // precision[0].size, 2)
    best = np.argsort(-precision.sum(axis=(1, 2)), kind="stable")[:most]
    each = itertools.chain([table], (noise() for _ in range(NULL_TABLES)))
    tables = np.stack([one.reshape(precision.shape)[best] for one in each])
    precision = precision[None, best]
    for axis in axes * ROUNDS:
        whole = np.maximum(precision.sum(axis, keepdims=True), 1e-300)
        tables -= (tables * precision).sum(axis, keepdims=True) / whole
    observed, *null = statistic(tables, precision)
    return bool(observed > np.mean(null) + SIGNIFICANT * np.std(null) + 1e-9)
