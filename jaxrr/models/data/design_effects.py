"""How much noisier an area's weighted mean is than Kish's effective size says.

Kish's size is right where answers are independent and unrelated to their weights. The rest of the
design effect is measured on residuals from a linear fit of the covariates, which needs no
likelihood. They are centred in each area and wave, and every sum of squares is divided by what it
would be expected to be, given that centring.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sparse

from jaxrr.models.data.records import Records, combinations

HALF_TRUSTED_AREA = 30  # degrees of freedom at which an area's own design effect counts by half
LEAST_EFFECT = 0.1
LARGE_LEVEL = 30  # answers to a level, from which a group's means are taken out of the residuals


class DesignEffects(NamedTuple):
    """Figures for each record, which are those of its area."""

    variance: np.ndarray  # of the area's mean in a wave, over that of Kish's size of answers
    pairs: np.ndarray  # Σ wᵢwⱼ over pairs that share a cluster and a wave, over Σ w²
    alone: float = 1.0  # the part of a typical `variance` that is due to weights and strata
    clustering: float = 1.0  # and the part that is due to clusters
    spanning: float = 1.0  # how much larger `variance` is for a mean over all waves, by clusters
    persistence: float = 1.0  # what returning units multiply the variance of a mean over waves by
    change: float = 1.0  # and that of a wave's departure from that mean


class _Squares(NamedTuple):
    """Sums over the clusters of each area. The answers have variance 1."""

    observed: np.ndarray  # of the squared totals of weighted residuals
    expected: np.ndarray  # its expectation for independent answers
    by_correlation: np.ndarray  # what a correlation of 1 within clusters would add to that
    pairs: np.ndarray
    degrees: np.ndarray  # of freedom, by Satterthwaite's rule


def design_effects(records: Records, answers: np.ndarray, values: np.ndarray) -> DesignEffects:
    """Measure each area's design effect, shrunk to what the whole survey's form gives it.

    Args:
        records: with weights that are scaled to Kish's size within areas.
        answers: [record, column], the numbers that stand for each answer.
        values: [covariate pattern, column].
    """
    areas = records.areas
    domains, mass = (
        combinations([areas, records.index["wave"]])[0],
        records.weights * records.trials,
    )
    uncentred = _residuals(records, answers, values)
    residuals = _centred(uncentred, mass, domains)
    squares, totals = np.bincount(domains, records.weights * mass), np.bincount(domains, mass)
    room = mass * (1 - _over(squares, totals**2))[domains]
    sizes = (residuals**2).sum(axis=1)
    if not (room.sum() > 1e-6 and mass @ sizes > 1e-12 * mass.sum() * answers.var()):
        return DesignEffects(np.ones(len(records)), np.zeros(len(records)))
    variance = mass @ sizes / room.sum()
    # Rare answers tell less about a variance than normal ones do.
    kurtosis = mass.sum() * (mass @ sizes**2) / (mass @ sizes) ** 2
    residuals, per_degree = residuals / np.sqrt(variance), 2 / max(kurtosis - 1, 2)

    strata, clusters = _first_stage(records, areas)
    if strata.any():
        domains = combinations([domains, strata])[0]
        residuals = _centred(residuals, mass, domains)
    found = _by_cluster(records, residuals, domains, None, areas)
    alone = of_weights = float(_over(found.observed.sum(), found.expected.sum()))
    together, persistence = 0.0, _persistence(records, residuals)
    if records.replicates is not None:
        found = _replicated(records, residuals, domains, areas, found.degrees)
        alone = float(_over(found.observed.sum(), found.expected.sum()))
    elif clusters is not None:
        found = _by_cluster(records, residuals, domains, clusters, areas)
        if found.by_correlation.sum() > 0.01 * found.pairs.sum():
            surplus = found.observed.sum() - alone * found.expected.sum()
            together = max(surplus / found.by_correlation.sum(), 0)

    pairs = _over(found.pairs, np.bincount(areas, records.weights * mass), 0)
    own_variance = _over(np.bincount(areas, mass * sizes), np.bincount(areas, room)) / variance
    expected = (alone * found.expected + together * found.by_correlation) * own_variance
    degrees = per_degree * found.degrees
    trust = degrees / (degrees + HALF_TRUSTED_AREA)
    effects = (alone + together * pairs) * (1 + trust * (_over(found.observed, expected) - 1))
    typical = alone + together * np.average(pairs[areas], weights=mass)
    alone = max(of_weights, LEAST_EFFECT)
    clustering, spanning = float(max(typical / alone, 1)), 1.0
    if clusters is not None and records.index["wave"].any():
        over_waves = _centred(uncentred, mass, records.index["wave"])
        lasting = _cluster_effect(records, over_waves, areas, strata, clusters)
        spanning = max(lasting / (clustering + persistence - 1), 1)
    return DesignEffects(
        np.maximum(effects, LEAST_EFFECT)[areas],
        pairs[areas],
        alone,
        clustering,
        spanning,
        persistence,
        _change_effect(records, persistence, clustering),
    )


def without_certain_clusters(records: Records) -> Records:
    """Where a stratum's only cluster was certain to be chosen, its units were the first draw."""
    if records.single_cluster != "certainty" or records.strata is None or records.clusters is None:
        return records
    units = records.rows if records.units is None else records.units
    own = np.where(_determines(records.strata, records.clusters), units + 1, 0)
    return replace(records, clusters=combinations([records.clusters, own])[0])


def _over(top: np.ndarray, bottom: np.ndarray, otherwise: float = 1) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), float(otherwise)), where=bottom > 1e-9)


def _totals(values: np.ndarray, groups: np.ndarray, count: int = 0) -> np.ndarray:
    return np.stack([np.bincount(groups, column, count) for column in values.T], axis=1)


def _centred(values: np.ndarray, mass: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = _totals(values * mass[:, None], groups)
    return values - (sums / np.maximum(np.bincount(groups, mass), 1e-300)[:, None])[groups]


def _residuals(records: Records, answers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From weighted least squares on the covariates, and then from each large group's means."""
    pattern, mass = records.index["covariates"], records.weights * records.trials
    residuals = answers - np.average(answers, axis=0, weights=mass)
    shares = np.bincount(pattern, mass / mass.sum(), len(values))
    means = shares @ values
    covariance = (values.T * shares) @ values - np.outer(means, means)
    pulls = values.T @ _totals(residuals * (mass / mass.sum())[:, None], pattern, len(values))
    residuals = residuals - (values @ np.linalg.lstsq(covariance, pulls, 1e-6)[0])[pattern]
    for name in sorted(records.index.keys() - {"covariates", "wave", "area"}):
        levels = records.index[name]
        if records.trials.sum() > LARGE_LEVEL * (levels.max() + 1):
            residuals = _centred(residuals, mass, levels)
    return residuals


def _cluster_effect(
    records: Records,
    residuals: np.ndarray,
    areas: np.ndarray,
    strata: np.ndarray,
    clusters: np.ndarray,
) -> float:
    """The design effect of whole clusters on a typical area's mean."""
    domains, mass = combinations([areas, strata])[0], records.weights * records.trials
    residuals = _centred(residuals, mass, domains)
    rows, whole = (_by_cluster(records, residuals, domains, one, areas) for one in (None, clusters))
    alone, together = (_over(one.observed.sum(), one.expected.sum()) for one in (rows, whole))
    return float(_over(together, alone))


def _persistence(records: Records, residuals: np.ndarray) -> float:
    units = records.units
    if units is None and records.clusters is not None:
        visits = combinations([records.clusters, records.index["wave"]])[0]
        # Clusters that never hold two answers in a wave are units by another name.
        units = records.clusters if np.bincount(visits, records.trials).max() <= 1 else None
    if units is None:
        return 1.0
    scores = residuals * (records.weights * records.trials)[:, None]
    return max(float(_over(np.sum(_totals(scores, units) ** 2), np.sum(scores**2))), 1)


def _change_effect(records: Records, persistence: float, clustering: float) -> float:
    """The variance that returning units add to a mean over waves is taken from their contrasts."""
    if persistence == 1:
        return 1.0
    areas = records.areas
    sampled = np.bincount(areas[combinations([areas, records.index["wave"]])[1]])
    waves = np.average(sampled[areas], weights=records.weights * records.trials)
    return float(max(1 - (persistence - 1) / max(waves - 1, 1) / clustering, LEAST_EFFECT))


def _determines(finer: np.ndarray, coarser: np.ndarray) -> np.ndarray:
    """Whether each record's level of `finer` lies in one level of `coarser`."""
    return np.bincount(finer[combinations([finer, coarser])[1]])[finer] == 1


def _first_stage(records: Records, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The strata that steady an area's mean, with 0 for none, and the clusters that unsettle it."""
    strata, clusters = np.zeros_like(areas), records.clusters
    groups = [codes for name, codes in records.index.items() if name.startswith("group ")]
    if clusters is not None and any(
        _determines(codes, clusters).all() and _determines(clusters, codes).all()
        for codes in groups
    ):
        clusters = None  # the model has their effects, and so allows for them itself
    if records.strata is not None:
        single = np.bincount(records.strata, records.trials)[records.strata] <= 1
        if records.clusters is not None:
            single = _determines(records.strata, records.clusters)
        strata = np.where(_determines(records.strata, areas) & ~single, records.strata + 1, 0)
    return strata, clusters


def _by_cluster(
    records: Records,
    residuals: np.ndarray,
    domains: np.ndarray,
    clusters: np.ndarray | None,
    areas: np.ndarray,
) -> _Squares:
    """Without clusters, each of a record's answers is a cluster of its own."""
    weights, copies, domain, area = records.weights, records.trials, domains, areas
    scores, squares = weights[:, None] * residuals, weights**2
    if clusters is not None:
        part, example = combinations([domains, clusters])
        scores = _totals(scores * copies[:, None], part)
        weights, squares = (np.bincount(part, one * copies) for one in (weights, squares))
        copies, domain, area = np.ones(len(example)), domains[example], areas[example]
    share = _over(weights, np.bincount(domain, copies * weights)[domain], 0)

    def centred(variances: np.ndarray) -> np.ndarray:
        whole = np.bincount(domain, copies * variances)[domain]
        return variances * (1 - 2 * share) + share**2 * whole

    def by_area(values: np.ndarray) -> np.ndarray:
        return np.bincount(area, copies * values)

    pairs, parts = weights**2 - squares, centred(weights**2)
    return _Squares(
        by_area((scores**2).sum(axis=1)),
        by_area(centred(squares)),
        by_area(centred(pairs)),
        by_area(pairs),
        _over(by_area(parts) ** 2, by_area(parts**2), 0),
    )


def _replicated(
    records: Records,
    residuals: np.ndarray,
    domains: np.ndarray,
    areas: np.ndarray,
    most: np.ndarray,
) -> _Squares:
    """The same sums, with replicates in place of clusters, and at `most` the rows' degrees."""
    assert records.replicates is not None
    mass, changes = records.weights * records.trials, records.replicates

    def sums(values: np.ndarray, of: np.ndarray) -> np.ndarray:
        places = domains, np.arange(len(records))
        return np.asarray(sparse.csr_array((values.astype(of.dtype), places)) @ of, float)

    area = np.zeros(domains.max() + 1, int)
    area[domains] = areas
    observed = sum((sums(mass * column, changes) ** 2).sum(axis=1) for column in residuals.T)
    squares = records.weights * mass
    whole, own = np.bincount(domains, squares), sums(squares, changes**2)
    means = sums(mass, changes) / np.maximum(np.bincount(domains, mass), 1e-300)[:, None]
    parts = own - 2 * means * sums(squares, changes) + means**2 * whole[:, None]
    # Replicates that vary less than sampling with replacement does show a real gain.
    expected = np.bincount(area, whole * _over(parts.sum(axis=1), own.sum(axis=1), 0))
    parts = _totals(parts, area)
    degrees = np.minimum(_over(parts.sum(axis=1) ** 2, (parts**2).sum(axis=1), 0), most)
    return _Squares(np.bincount(area, observed), expected, 0 * expected, 0 * expected, degrees)
