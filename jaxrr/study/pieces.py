"""The part of each of a study's domains that one sample holds."""

from typing import NamedTuple, Self

import numpy as np

from jaxrr.models.data.records import Records, combinations
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.estimates.sampled import Sampled, sampled_parts


class Pieces(NamedTuple):
    """Some domains of a population, cut by area and wave."""

    of_record: np.ndarray
    domains: np.ndarray
    areas: np.ndarray
    waves: np.ndarray
    people: np.ndarray

    @classmethod
    def of(cls, population: Records, domains: np.ndarray) -> Self:
        """Cut the domains that these are the records of."""
        columns = domains, population.areas, population.index["wave"]
        piece, example = combinations(columns)
        domains, areas, waves = (one[example] for one in columns)
        return cls(piece, domains, areas, waves, np.bincount(piece, population.trials))

    @property
    def span_waves(self) -> bool:
        """Whether any of the domains has several waves."""
        return bool(((np.diff(self.domains) == 0) & (np.diff(self.waves) != 0)).any())

    def sampled(self, places: np.ndarray, sample: Records, totals: SampleTotals) -> Sampled:
        """Find the sampled fractions, for a sample whose records have these places."""
        answers = np.bincount(self.of_record[places], sample.trials, len(self.people))
        rows = totals.rows_of(self.areas, self.waves)
        return sampled_parts(self.domains, self.people, answers, rows, totals)
