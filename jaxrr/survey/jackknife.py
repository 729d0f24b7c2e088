"""The scale of each jackknife replicate, read from the weights themselves.

A replicate drops one of a stratum's n clusters and multiplies the others by n / (n - 1). If m
replicates do so in that stratum, each has the scale (n - 1) / m. That is (n - 1) / n for JK1 and
JKn, and 1 for the paired JK2. Calibration blurs the factors, and then only JK1's scale is known.
"""

from collections import defaultdict

import numpy as np

from jaxrr.errors import InputError

# JK1 that was calibrated by region has the very weights of JKn that was, so a little must pass.
_MOST_INFLATION = 1.03


def jackknife_scales(replicates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Infer the scale of each row of replicates[replicate, row], given the positive `weights`."""
    if (scales := _plain_scales(replicates, weights)) is not None:
        return scales
    count = len(replicates)
    factors = _cluster_factors(replicates, weights)
    unstratified, sizes = (count - 1) / count, _stratum_sizes(factors)
    stratified = np.where(sizes > 0, 1 - 1 / np.maximum(sizes, 1), unstratified)
    if unstratified > _MOST_INFLATION**2 * stratified.mean():
        raise _unreadable(
            "they seem to be stratified and then calibrated or rounded, as a dropped cluster's "
            "weight goes to a few others",
            count,
        )
    return np.full(count, unstratified)


def _plain_scales(replicates: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """None unless each replicate changes one stratum alone, and by n / (n - 1)."""
    strata: dict[bytes, list[int]] = defaultdict(list)  # the replicates that change the same rows
    times_changed = np.zeros(len(weights), int)
    for at, replicate in enumerate(replicates):
        changed = np.abs(replicate / weights - 1) > 1e-6
        members = strata[np.packbits(changed).tobytes()]
        if not members:
            times_changed += changed
        if times_changed.max() > 1:
            return None
        if changed.any():
            members.append(at)

    scales, unknown = np.zeros(len(replicates)), 0
    for members in filter(None, strata.values()):
        raised = np.concatenate([_raised_range(replicates[at] / weights) for at in members])
        if not len(raised):
            unknown += len(members)
            continue
        n = 1 + round(1 / (raised.max() - 1))
        if n < len(members) or not np.allclose((raised - 1) * (n - 1), 1, atol=0.02):
            return None
        if n > len(members) == len(replicates) and not replicates.all(axis=0).any():
            return None  # Every row is dropped once, so this is JK1 on another scale.
        scales[members] = (n - 1) / len(members)
    if unknown and scales.any():
        raise _unreadable("rows of their strata are absent, as in a part of a survey", len(scales))
    return scales if scales.any() else None


def _raised_range(factors: np.ndarray) -> np.ndarray:
    """The least and the greatest factor other than 0 and 1, if there is any."""
    raised = factors[(factors != 0) & (np.abs(factors - 1) > 1e-6)]
    return np.array([raised.min(), raised.max()] if len(raised) else [])


def _cluster_factors(replicates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """factors[r, c]: what replicate r does to the weight of the cluster that replicate c drops."""
    count = len(replicates)
    cluster = np.full(len(weights), count)
    for at, replicate in enumerate(replicates):
        dropped = replicate == 0
        if (cluster[dropped] < count).any():
            raise _unreadable("several replicates drop the same row, as in BRR", count)
        cluster[dropped] = at
    totals = np.bincount(cluster, weights, count + 1)
    # Pairs leave about half of the weight in every replicate, and JK1 only its certainty units.
    if (kept := totals[count] / totals.sum()) > 0.25:
        raise _unreadable(f"no replicate drops {kept:.0%} of the weight, as with pairs", count)
    present = np.flatnonzero(totals[:count])
    sums = [np.bincount(cluster, replicates[at], count + 1)[present] for at in present]
    return np.array(sums) / totals[present]


def _stratum_sizes(factors: np.ndarray) -> np.ndarray:
    """The clusters in each replicate's stratum, or 0 where the replicates do not agree on one."""
    strata = [frozenset([at, *_raised_clusters(row, at)]) for at, row in enumerate(factors)]
    sizes = np.array([len(one) for one in strata])
    overlap = [
        np.mean([len(one & strata[at]) / len(one | strata[at]) for at in one]) for one in strata
    ]
    return np.where((sizes > 1) & (np.array(overlap) > 0.8), sizes, 0)


def _raised_clusters(factors: np.ndarray, dropped: int) -> np.ndarray:
    """The k clusters, perhaps none, that by least squares stand 1 / k above the rest."""
    others = np.argsort(-factors)
    others = others[others != dropped]
    if len(others) < 2:
        return others[:0]
    excess = factors[others] / factors[others].mean() - 1
    k = np.arange(1, len(others))
    gain = (2 * np.cumsum(excess)[:-1] - (1 - k / len(others))) / k
    return others[: k[gain.argmax()] if gain.max() > 0 else 0]


def _unreadable(cause: str, count: int) -> InputError:
    return InputError(
        f"replicate_method='jackknife' cannot tell the scale of these weights: {cause}. Give "
        "replicate_scale in its place, from the survey's documentation: (n - 1) / n for each "
        "replicate of a stratum with n clusters (JKn), 1 for one replicate to a pair (JK2), or "
        f"{count - 1} / {count} without strata (JK1)."
    )
