"""What a fit consists of, apart from what can be done with it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxrr.errors import listed
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.data.survey import Survey
from jaxrr.models.inference.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """A posterior with the record of its survey, which estimates and output are made from."""

    posterior: Posterior  # whose parameters are reported
    # The model of the estimates less the previous answer, for cells that have none. None if it has
    # none.
    without_previous: Posterior | None
    sample_sizes: SampleSizes
    settings: dict[str, Any]  # those that can be written as JSON
    rows: int  # that were used
    dropped: dict[str, int]  # rows left out, by the first column that they lack
    survey: Survey | None = None  # the respondents' rows, which are never saved
    screened: bool = False  # whether what would reveal a respondent has been taken out
    totals: SampleTotals | None = None  # None where the sample's own people are predicted too
    # The mean residuals for those totals, once they are known, by whether the model that they are
    # from has the previous answer.
    residuals: dict[bool, np.ndarray] = field(default_factory=dict)
    # The ordinal model that gives a cumulative fit's estimates. None if `posterior` gives them.
    stand_in: Posterior | None = None

    @property
    def encoding(self) -> Encoding:
        """What the fit learnt from its table."""
        return self.posterior.structure.encoding

    def estimating(self, previous: bool) -> Posterior:
        """Choose the model that gives estimates.

        Args:
            previous: whether the people to be predicted have a previous answer.
        """
        fullest = self.stand_in or self.posterior
        return fullest if previous else self.without_previous or fullest

    @property
    def warning(self) -> str | None:
        """Why the draws should not be trusted yet, or None."""
        posteriors = filter(None, (self.posterior, self.stand_in, self.without_previous))
        return next((one.warning for one in posteriors if one.warning), None)

    @property
    def withheld(self) -> list[str]:
        """The groups of a loaded fit that were saved as their standard deviation alone."""
        return [one.name for one in self.encoding.groups.values() if not len(one)]

    @property
    def notes(self) -> list[str]:
        """Dropped rows, covariates that may not be meant as they were read, and withheld groups."""
        notes = list(self.encoding.covariates.notes)
        if self.dropped:
            counts = ", ".join(f"{count:,} lack {name}" for name, count in self.dropped.items())
            notes.insert(0, f"{sum(self.dropped.values()):,} rows were dropped: {counts}.")
        if self.withheld:
            notes.append(self.withheld_note)
        return notes

    @property
    def withheld_note(self) -> str:
        """What to tell the user of a loaded fit that has groups with no effects."""
        return (
            f"The file held only the SD of the effects of {listed(self.withheld)}, to protect "
            "respondents. Predictions and checks draw those effects from that SD."
        )
