"""The people in the sample, whose answers a domain's estimate need not predict.

Weighted answers are as good as a simple random sample of Kish's size m. If that is the fraction f
of a domain's N people, its estimate moves by f times their mean residual, the model's uncertainty
is multiplied by 1 − f, and the variance of the population's own noise by 1 − f too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.records import Records, domain_sums
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.estimates.prediction import Shares

MISCOUNT = 1.1  # a sample up to so many times a census's count is taken to be all of those people
LEAST_FRACTION = 0.025  # a smaller one changes no estimate or interval by a twentieth of its SD


class Sampled(NamedTuple):
    """The sampled part of each piece of some domains. A piece lies in one area and wave."""

    domain: np.ndarray  # in rising order
    people: np.ndarray
    fraction: np.ndarray  # f
    share: np.ndarray  # of the answers in its area and wave
    row: np.ndarray  # of that area and wave in the sample's totals

    def within(self, domains: slice) -> "Sampled":
        """Keep the pieces of a run of domains, and number those from 0."""
        pieces = slice(*np.searchsorted(self.domain, [domains.start, domains.stop]))
        kept = Sampled(*(one[pieces] for one in self))
        return kept._replace(domain=kept.domain - domains.start)

    def averaged(self, values: np.ndarray, power: int = 1) -> np.ndarray:
        """Each domain's mean over its pieces, weighted by this power of their people."""
        weights = self.people**power
        sums, whole = (np.bincount(self.domain, one) for one in (values * weights, weights))
        return np.divide(sums, whole, out=np.zeros(len(sums)), where=whole > 0)

    def material(self, which: np.ndarray | bool = True) -> np.ndarray:
        """Say for each domain whether those sampled in these pieces are enough to matter."""
        return self.averaged(self.fraction * which) >= LEAST_FRACTION


def sampled_parts(
    domains: np.ndarray,
    people: np.ndarray,
    answers: np.ndarray,
    rows: np.ndarray,
    totals: SampleTotals,
) -> Sampled:
    """Find the sampled fractions, with 0 for those that are impossible or too small to matter.

    Args:
        domains, people, answers: each piece's domain, and its numbers of people and of answers.
        rows: each piece's row in the totals, or −1.
        totals: those of the sample.
    """
    share = np.where(rows < 0, 0, answers / totals.answers[rows].clip(1))
    fraction = share * totals.effective[rows] / people.clip(1e-300)
    found = Sampled(
        domains, people, np.where(fraction <= MISCOUNT, fraction, 0).clip(0, 1), share, rows
    )
    return found._replace(fraction=found.fraction * found.material()[domains])


def counts_own_answers(encoding: Encoding, published: bool) -> bool:
    """Say whether a model's estimates count the answers of the people in its sample."""
    # The published estimator predicts everyone, and a randomized answer is not the truth.
    return not published and encoding.design is None


def mean_residuals(
    records: Records, categories: int, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """[row of the totals, category]: the weighted means of the answers, less those predicted.

    Args:
        records: the sample's, with the design's weights.
        categories: how many the response has.
        predict: from the records' counts and domains to each domain's predicted shares or mean.
    """
    mass, row = records.weights * records.trials, SampleTotals.of(records)[1]
    predicted = predict(mass, row)
    sums = domain_sums(records, mass, row, len(predicted), categories)
    return np.nan_to_num(sums / np.bincount(row, mass).clip(1e-300)[:, None] - predicted)


def given_sample(shares: Shares, sampled: Sampled, residuals: np.ndarray) -> Shares:
    """Correct the predicted shares or means of some domains for the people in the sample.

    Args:
        shares: the predictions.
        sampled: the pieces of those domains.
        residuals: [row of the totals, category], the weighted means of answer less prediction.
    """
    fraction = sampled.fraction
    shift = np.stack([sampled.averaged(fraction * one[sampled.row]) for one in residuals.T], axis=1)
    # The largest pieces hold most of the model's uncertainty.
    unknown = 1 - sampled.averaged(fraction, 2)[:, None, None]
    # A piece's own residual is known only as far as it is the whole of its area and wave.
    unseen = 1 - sampled.averaged(fraction * sampled.share)[:, None, None]
    mean = shares.expected.mean(axis=2, dtype=float, keepdims=True)
    expected = mean + shift[..., None] + unknown * (shares.expected - mean)
    if expected.shape[1] > 1:
        # Rounding must not turn a share of exactly 0 into one of a millionth.
        expected = np.where(expected < 1e-6 * (unseen < 1e-6), 0, expected)
        expected /= expected.sum(axis=1, keepdims=True)
    return Shares(expected.astype(np.float32), shares.variance * unseen.clip(0).astype(np.float32))
