"""Tests for two kinds of change in areas, whose terms are costly and often not needed.

Both work on the table of direct estimates by area and wave, less its main effects. A statistic is
judged against its values on tables of pure sampling noise.
"""

from collections.abc import Callable

import numpy as np

from jaxrr.models.data.records import Records, domain_sums
from jaxrr.survey.weights import effective_size

SIGNIFICANT = 2.5  # standard deviations
NULL_TABLES, ROUNDS = 40, 10
MOST_ENTRIES = 50_000  # of a table; in a larger one, only the best sampled areas are tested
FAR = 2  # standard errors, beyond which a residual counts no more, so that a jump is not a trend


def changes_persist(records: Records, areas: int, waves: int, numbers: np.ndarray) -> bool:
    """Say whether an area's departure from the common trend is like that of the wave before.

    Args:
        records: the survey's.
        areas, waves: how many the model has.
        numbers: [record, column], which stand for the answers.
    """
    domain, sizes, mass = _domains(records, areas, waves)
    means = np.stack([np.bincount(domain, mass * one, len(sizes)) for one in numbers.T], axis=1)
    precision = sizes[:, None] / np.maximum(numbers.var(axis=0), 1e-300)

    def lagged_products(residuals: np.ndarray, precision: np.ndarray) -> np.ndarray:
        scores = (residuals * precision**0.5).clip(-FAR, FAR) * precision**0.5
        return (scores[:, :, 1:] * scores[:, :, :-1]).sum(axis=(1, 2, 3))

    shape = areas, waves, -1
    return _significant(lagged_products, means.reshape(shape), precision.reshape(shape), (1, 2))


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

    return _significant(squared_scores, logits, precision, (1, 2, 3))


def _domains(records: Records, areas: int, waves: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each record's area and wave, their effective sizes, and the record's share of the weight."""
    domain = records.index["area"].astype(np.int64) * waves + records.index["wave"]
    mass = records.weights * records.trials
    sizes = effective_size(records.weights, domain, areas * waves, records.trials)
    return domain, sizes, mass / np.maximum(np.bincount(domain, mass), 1e-300)[domain]


def _significant(
    statistic: Callable[[np.ndarray, np.ndarray], np.ndarray],
    table: np.ndarray,
    precision: np.ndarray,
    axes: tuple[int, ...],
) -> bool:
    """Test a table [area, wave, column], from which the means along some axes are taken out."""
    best = np.argsort(-precision.sum(axis=(1, 2)), kind="stable")[: MOST_ENTRIES // table[0].size]
    table, precision = table[None, best], precision[None, best]
    noise = np.random.default_rng(0).standard_normal((NULL_TABLES, *table.shape[1:]))
    tables = np.concatenate([table, noise / np.sqrt(np.where(precision > 0, precision, np.inf))])
    for axis in axes * ROUNDS:
        whole = np.maximum(precision.sum(axis, keepdims=True), 1e-300)
        tables -= (tables * precision).sum(axis, keepdims=True) / whole
    observed, *null = statistic(tables, precision)
    return bool(observed > np.mean(null) + SIGNIFICANT * np.std(null) + 1e-9)
