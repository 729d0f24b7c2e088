"""The people in the sample, whose answers a domain's estimate need not predict.

Weighted answers are as good as a simple random sample of Kish's size m. If that is the fraction f
of a domain's N people, its estimate moves by f times their mean residual, the model's uncertainty
is multiplied by 1 − f, and the variance of the population's own noise by 1 − f too.
"""

from typing import NamedTuple

import numpy as np

from jaxrr.models.estimates.prediction import Shares

LEAST_FRACTION = 0.025  # a smaller one changes no estimate or interval by a twentieth of its SD


class Known(NamedTuple):
    """The sampled part of each piece of some domains. A piece lies in one area and wave."""

    domain: np.ndarray  # [piece], in rising order
    people: np.ndarray  # [piece]
    fraction: np.ndarray  # [piece] f
    share: np.ndarray  # [piece] of the answers in its area and wave
    residuals: np.ndarray  # [piece, category], the weighted mean in its area and wave

    def within(self, domains: slice) -> "Known":
        """Keep the pieces of a run of domains, and number those from 0."""
        pieces = slice(*np.searchsorted(self.domain, [domains.start, domains.stop]))
        kept = Known(*(one[pieces] for one in self))
        return kept._replace(domain=kept.domain - domains.start)


def material(sizes: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Give the sampled fractions, with 0 for those that are too small to matter or impossible."""
    fractions = np.divide(sizes, people, out=np.zeros(len(people)), where=people > 0)
    return np.where((fractions >= LEAST_FRACTION) & (fractions < 1 + 1e-6), fractions.clip(0, 1), 0)


def given_sample(shares: Shares, known: Known) -> Shares:
    """Correct the predicted shares or means of some domains for the people in the sample."""
    if not known.fraction.any():
        return shares
    count = len(shares.expected)

    def averaged(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums, whole = (np.bincount(known.domain, x, count) for x in (values * weights, weights))
        return np.divide(sums, whole, out=np.zeros(count), where=whole > 0)

    shift = np.stack([averaged(known.fraction * one, known.people) for one in known.residuals.T], 1)
    # The largest pieces hold most of the model's uncertainty.
    unknown = 1 - averaged(known.fraction, known.people**2)[:, None, None]
    # A piece's own residual is known only as far as it is the whole of its area and wave.
    unseen = 1 - averaged(known.fraction * known.share, known.people)[:, None, None]
    mean = shares.expected.mean(axis=2, dtype=float, keepdims=True)
    expected = mean + shift[..., None] + unknown * (shares.expected - mean)
    if expected.shape[1] > 1:
        # Rounding must not turn a share of exactly 0 into one of a millionth.
        expected = np.where(expected < 1e-6 * (unseen < 1e-6), 0, expected)
        expected /= expected.sum(axis=1, keepdims=True)
    return Shares(expected.astype(np.float32), shares.variance * unseen.clip(0).astype(np.float32))
