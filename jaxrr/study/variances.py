"""The design-based variance of a change, whose two waves may share units and clusters."""

import numpy as np

from jaxrr.models.data.records import Records
from jaxrr.survey.hajek import hajek_mean


def primary_units(records: Records) -> np.ndarray | None:
    """Give what was sampled independently: the clusters, or else the units, or None for rows."""
    return records.units if records.clusters is None else records.clusters


def change_sd(
    records: Records, residuals: np.ndarray, domains: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Compute the standard errors of differences of Hájek means, as [change, category].

    A mean's linearised error is the total of w (y - mean) / W over its domain. The scores of the
    earlier domain are subtracted from those of the later within each cluster, before squaring,
    which allows for the covariance of the two.

    Args:
        records: the sample, with one answer in each record.
        residuals: each answer less its domain's estimate, as [record, category].
        domains: that of each record.
        pairs: the later and the earlier domain of each change. None is twice in a row of it.
    """
    size, changes = max(domains.max(), pairs.max(initial=0)) + 1, pairs.shape[1]
    totals = np.bincount(domains, records.weights, size)
    of_domain = np.full((2, size), -1)
    np.put_along_axis(of_domain, pairs, np.arange(changes), axis=1)
    # Each record stands twice: in the change into its wave, and in the change out of it.
    scores = residuals / totals[domains, None]
    scores, change = np.concatenate([scores, -scores]), of_domain[:, domains].ravel()
    units = primary_units(records)
    design = records.weights, records.strata, np.arange(len(records)) if units is None else units
    weights, strata, clusters = (None if one is None else np.tile(one, 2) for one in design)
    assert weights is not None
    # The scores of a change have a mean of 0, so the error of their total is W times their mean's.
    sds = [hajek_mean(one, weights, change, changes, strata, clusters)[1] for one in scores.T]
    return np.transpose(sds) * totals[pairs].sum(axis=0)[:, None]
