"""How well a fit's chains mixed, as judged by the estimates that a study scores.

Monte Carlo error adds about 1/ESS to an estimate's MSE, where ESS is that estimate's own effective
size. A slow variance that no estimate feels is therefore no cause for concern.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from jaxrr.diagnostics import summarise
from jaxrr.runner.chains import Mixing
from jaxrr.study.domains import Family, Level

DOMAINS_JUDGED = 16  # in each set


def mixing_of_estimates(
    levels: Iterable[Level], families: Sequence[Family], expected: Sequence[np.ndarray], chains: int
) -> Mixing:
    """Give the figures of the worst set of domains, as means over its estimates.

    Args:
        levels, families: the study's sets of domains, and how they add up.
        expected: for each family, the draws [finest domain, category, draw], chain after chain.
        chains: how many there are.
    """
    sizes, r_hats = [], []
    for level in levels:
        places = np.arange(level.place.start, level.place.stop)
        # An even spacing could fall on the same wave in every area.
        judged = np.random.default_rng(0).permutation(places)[:DOMAINS_JUDGED]
        parts = [
            family.average[np.isin(family.places, judged)] @ draws.reshape(len(draws), -1)
            for family, draws in zip(families, expected, strict=True)
        ]
        series = np.concatenate(parts).reshape(-1, expected[0].shape[2])
        series = series[np.ptp(series, axis=1) > 0, : series.shape[1] // chains * chains]
        if len(series):
            figures = summarise(series.T.reshape(chains, -1, len(series)))
            sizes.append(1 / np.mean(1 / figures["ess"]))
            r_hats.append(figures["r_hat"].mean())
    return Mixing(min(sizes, default=np.nan), max(r_hats, default=np.nan))
