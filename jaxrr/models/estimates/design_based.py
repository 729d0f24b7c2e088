"""Direct estimates from a fit's records, under the sampling design that it was given."""

from typing import NamedTuple

import numpy as np

from jaxrr.models.data.records import Records, domain_sums
from jaxrr.survey.hajek import ClusterIndex, design_variance
from jaxrr.survey.replicates import numerical_rank
from jaxrr.survey.weights import effective_size


class DirectEstimates(NamedTuple):
    """Each domain's weighted shares or mean, with what their errors are made of."""

    estimates: np.ndarray  # [domain, category]
    totals: np.ndarray  # of the weights
    kish: np.ndarray  # the effective size that the weights alone would leave
    scores: np.ndarray  # [record, category] an answer's weighted part in its domain's error


def direct_estimates(
    records: Records, domains: np.ndarray, count: int, categories: int
) -> DirectEstimates:
    """Compute Hájek's estimates in `count` domains. A record with a negative one is in none."""
    weights, places = records.weights * (domains >= 0), np.maximum(domains, 0)
    mass = weights * records.trials
    totals = np.bincount(places, mass, count)
    with np.errstate(invalid="ignore"):
        estimates = domain_sums(records, mass, places, count, categories) / totals[:, None]
        answers = np.eye(categories)[records.answers] if categories else records.answers[:, None]
        scores = np.nan_to_num((weights / totals[places])[:, None] * (answers - estimates[places]))
    kish = effective_size(weights, domains, count, records.trials)
    return DirectEstimates(estimates, totals, kish, scores)


def standard_errors(
    records: Records, scores: np.ndarray, domains: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give the SD [domain, category] of each domain's total of scores, and its degrees of freedom.

    Without clusters, each unit's answers are a cluster.
    """
    domains = np.where(records.weights > 0, domains, -1)
    inside = domains >= 0
    degrees: np.ndarray
    if records.replicates is not None:
        order = np.argsort(domains, kind="stable")
        members = np.split(order, np.searchsorted(domains[order], np.arange(count)))[1:]
        variance, degrees = np.zeros((count, scores.shape[1])), np.zeros(count)
        for at, rows in enumerate(members):
            deviations = records.replicates[rows].T
            totals = deviations @ (scores[rows] * records.trials[rows, None])
            variance[at], degrees[at] = (totals**2).sum(axis=0), numerical_rank(deviations)
        return np.sqrt(variance), degrees
    clusters = records.units if records.clusters is None else records.clusters
    design = ClusterIndex(len(records), records.strata, clusters, records.trials)
    variance = design_variance(
        design, inside, domains[inside], count, scores[inside].T, records.single_cluster
    )
    if clusters is None:
        degrees = np.bincount(domains[inside], records.trials[inside], count) - 1.0
    else:
        degrees = design.degrees_of_freedom(domains, count)
    return np.sqrt(np.maximum(variance, 0)), degrees
