"""Hájek shares by domain and their standard errors, on arrays.

A share is p = sum(w y) / W over a domain's rows, with W = sum(w). Its linearised variance is that
of the total of the scores z = w (y - p) / W, which are 0 outside the domain, with clusters drawn
with replacement: the sum over strata of n / (n - 1) * sum((z - mean z)²) over n cluster totals.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxrr.errors import InputError


def check_single_cluster(single_cluster: str) -> None:
    """Refuse an unknown treatment of a stratum that has one cluster."""
    if single_cluster not in ("adjust", "certainty"):
        raise InputError(f"single_cluster must be 'adjust' or 'certainty', not {single_cluster!r}.")


def hajek(
    answers: np.ndarray,
    weights: np.ndarray,
    domains: np.ndarray,
    n_domains: int,
    n_categories: int,
    strata: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
    *,
    single_cluster: str = "adjust",
    frequencies: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """estimate[domain, category], sd[domain, category] and sample_size[domain].

    All but `weights` are integer codes. A row with a negative answer or domain, or with no weight,
    is in no estimate but stays in the design. Clusters are nested in strata. A stratum with one
    cluster is measured against the whole sample's mean ("adjust") or adds nothing ("certainty").
    A row counts as `frequencies` like rows.
    """
    weights = np.asarray(weights, float)
    counts = np.ones(len(weights)) if frequencies is None else np.asarray(frequencies, float)
    cells, mass = _cells(answers, domains, n_domains, n_categories), weights * counts
    totals = _sums(cells, mass, n_domains, n_categories)
    estimate = _shares(totals)
    inside = (cells < totals.size) & (weights > 0)
    if strata is None and clusters is None:
        squares = _sums(cells, mass * weights, n_domains, n_categories)
        others = squares.sum(axis=1, keepdims=True) - squares
        spread = squares * (1 - estimate) ** 2 + others * estimate**2
        spread *= counts.sum() / max(counts.sum() - 1, 1)
    else:
        design, own = ClusterIndex(len(weights), strata, clusters, counts), weights[inside]
        domain, answer = (one.astype(np.int32) for one in np.divmod(cells[inside], n_categories))
        scores = (own * ((answer == k) - estimate[domain, k]) for k in range(n_categories))
        spread = design_variance(design, inside, domain, n_domains, scores, single_cluster)
    with np.errstate(invalid="ignore", divide="ignore"):
        sd = np.sqrt(np.maximum(spread, 0)) / totals.sum(axis=1, keepdims=True)
    sizes = _sums(cells, counts * inside, n_domains, n_categories).sum(axis=1)
    return estimate, sd, sizes.astype(np.int64)


def hajek_mean(
    values: np.ndarray,
    weights: np.ndarray,
    domains: np.ndarray,
    n_domains: int,
    strata: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each domain's weighted mean of some numbers, and its standard error.

    The other arguments are as for `hajek`.
    """
    low, span, rows = values.min(), np.ptp(values) or 1.0, len(values)
    # A number is a mixture of a row at the lowest value and one at the highest, in one cluster.
    design = strata, np.arange(rows) if clusters is None else clusters
    strata, clusters = (None if codes is None else np.tile(codes, 2) for codes in design)
    shares, ends = (values - low) / span, np.arange(2).repeat(rows)
    masses = np.concatenate([1 - shares, shares]) * np.tile(weights, 2)
    estimate, sd, _ = hajek(ends, masses, np.tile(domains, 2), n_domains, 2, strata, clusters)
    return low + span * estimate[:, 1], span * sd[:, 1]


def replicate_sd(
    answers: np.ndarray,
    domains: np.ndarray,
    estimate: np.ndarray,
    replicates: Iterable[tuple[np.ndarray, float]],
) -> np.ndarray:
    """The root of sum(scale * (replicate's share - estimate)²) over pairs of weights and scale.

    A replicate that gives a domain no weight is left out there.
    """
    n_domains, n_categories = estimate.shape
    cells = _cells(answers, domains, n_domains, n_categories)
    variance = 0 * estimate
    for weights, scale in replicates:
        shares = _shares(_sums(cells, weights, n_domains, n_categories))
        variance += scale * np.nan_to_num(shares - estimate) ** 2
    return np.sqrt(variance)


class ClusterIndex:
    """Each row's cluster, and each cluster's stratum, numbered from 0.

    A row counts as `frequencies` answers. Without clusters, each of those is a cluster of its own.
    """

    def __init__(
        self,
        n_rows: int,
        strata: np.ndarray | None,
        clusters: np.ndarray | None,
        frequencies: np.ndarray | None = None,
    ) -> None:
        strata = np.zeros(n_rows, np.int32) if strata is None else np.asarray(strata)
        counts = np.ones(n_rows) if frequencies is None else frequencies
        # A cluster stands for `copies` like it, in each of which a row has its `answers`.
        if clusters is None:
            self.cluster, self.stratum = np.arange(n_rows), strata
            self.copies, self.answers = counts, np.ones(n_rows)
        else:
            self.cluster, self.stratum, _ = _pairs(strata, np.asarray(clusters))
            self.copies, self.answers = np.ones(len(self.stratum)), counts

    def degrees_of_freedom(self, domains: np.ndarray, n_domains: int) -> np.ndarray:
        """Count each domain's clusters less its strata; at least 1 if it has two clusters."""
        inside = domains >= 0
        _, cluster, by_cluster = _pairs(self.cluster[inside], domains[inside])
        _, _, by_stratum = _pairs(self.stratum[cluster], by_cluster)
        clusters, strata = (np.bincount(one, None, n_domains) for one in (by_cluster, by_stratum))
        return np.maximum(clusters - strata, clusters > 1)


def design_variance(
    design: ClusterIndex,
    inside: np.ndarray,
    domains: np.ndarray,
    n_domains: int,
    scores: Iterable[np.ndarray],
    single_cluster: str,
) -> np.ndarray:
    """Compute the variance of each domain's totals of some scores, as [domain, score].

    Only the parts of clusters that lie in a domain are ever formed.

    Args:
        design: the clusters and strata of all rows.
        inside: whether each row is in a domain.
        domains, n_domains: the domain of each of those rows, and how many there are.
        scores: arrays with one answer's weighted score for each of those rows. Each adds up to 0
            in every domain.
        single_cluster: as for `hajek`.
    """
    if len(design.stratum) == len(inside):  # each row is a cluster: nothing to add up
        part, cluster, domain = np.arange(len(domains)), design.cluster[inside], domains
    else:
        part, cluster, domain = _pairs(design.cluster[inside], domains)
    block, block_stratum, block_domain = _pairs(design.stratum[cluster], domain)
    size = np.bincount(design.stratum, design.copies)[block_stratum]
    factor = np.where(size > 1, size / np.maximum(size - 1, 1), float(single_cluster == "adjust"))
    # The mean score of the whole sample is 0, so a single cluster is simply left uncentred.
    centring = np.where(size > 1, 1 / size, 0)
    copies, answers, variances = design.copies[cluster], design.answers[inside], []
    for score in scores:
        parts = np.bincount(part, answers * score)
        totals = np.bincount(block, copies * parts)
        about_mean = np.bincount(block, copies * parts**2) - centring * totals**2
        variances.append(np.bincount(block_domain, factor * about_mean, n_domains))
    return np.stack(variances, axis=1)


def _pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's number among the distinct pairs, and the two codes of each pair."""
    width = int(second.max(initial=0)) + 1
    numbers, pairs = pd.factorize(first.astype(np.int64) * width + second)
    return numbers, *np.divmod(pairs, width)


def _cells(
    answers: np.ndarray, domains: np.ndarray, n_domains: int, n_categories: int
) -> np.ndarray:
    """Each row's flat (domain, category), with one more cell at the end for rows in none."""
    answers, domains = np.asarray(answers), np.asarray(domains)
    cells = domains.astype(np.intp) * n_categories + answers
    cells[(answers < 0) | (domains < 0)] = n_domains * n_categories
    return cells


def _sums(
    cells: np.ndarray, weights: np.ndarray | None, n_domains: int, n_categories: int
) -> np.ndarray:
    sums = np.bincount(cells, weights, n_domains * n_categories + 1)
    return sums[:-1].reshape(n_domains, n_categories)


def _shares(totals: np.ndarray) -> np.ndarray:
    whole = totals.sum(axis=1, keepdims=True)
    return np.divide(totals, whole, out=np.full(totals.shape, np.nan), where=whole != 0)
