"""What a survey's answers add up to in each area and wave."""

from typing import NamedTuple, Self

import numpy as np

from jaxrr.models.data.records import Records, combinations
from jaxrr.survey.weights import effective_size


class SampleTotals(NamedTuple):
    """A row for each area and wave that has answers, in order of area and then of wave."""

    areas: np.ndarray
    waves: np.ndarray
    answers: np.ndarray  # how many
    effective: np.ndarray  # Kish's size
    weights: np.ndarray  # their sum

    @classmethod
    def of(cls, records: Records) -> tuple[Self, np.ndarray]:
        """Add up the records, and give each one's row."""
        waves, trials = records.index["wave"], records.trials * (records.weights > 0)
        areas = records.areas
        row, example = combinations([areas, waves])
        effective = effective_size(records.weights, row, 0, trials)
        answers, weights = (np.bincount(row, one) for one in (trials, trials * records.weights))
        return cls(areas[example], waves[example], answers, effective, weights), row

    def rows_of(self, areas: np.ndarray, waves: np.ndarray) -> np.ndarray:
        """Find the rows of some areas and waves, or −1 for those with no answer."""
        width = max(int(self.waves.max()), int(waves.max())) + 1
        own, wanted = (a.astype(np.int64) * width + w for a, w in (self[:2], (areas, waves)))
        rows = np.searchsorted(own, wanted).clip(max=len(own) - 1)
        return np.where((own[rows] == wanted) & (self.answers[rows] > 0), rows, -1)
