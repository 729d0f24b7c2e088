"""A fitted model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxrr.models.data.agreement import Extrapolate, check_agreement, freed_columns
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates import checking, respondents
from jaxrr.models.estimates.domains import Domains, summary_of, with_warning
from jaxrr.models.estimates.integration import integrated_factors
from jaxrr.models.estimates.poststratification import Request, domain_parts, joined, read_cells
from jaxrr.models.estimates.raking import raked
from jaxrr.models.inference.posterior import Posterior
from jaxrr.models.output import display
from jaxrr.tables import as_frame
from jaxrr.tables.columns import matching_columns

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `jaxrr.fit` and `jaxrr.load` return."""

    posterior: Posterior
    # The same model less the previous answer, for cells that have none. None if it has none.
    without_previous: Posterior | None
    sample_sizes: SampleSizes
    settings: dict[str, Any]  # those that can be written as JSON
    rows: int  # that were used
    dropped: dict[str, int]  # rows left out, by the first column that they lack
    survey: Survey | None = None  # the respondents' rows, which are never saved
    screened: bool = False  # whether what would reveal a respondent has been taken out

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)

    @property
    def encoding(self) -> Encoding:
        return self.posterior.structure.encoding

    @property
    def warning(self) -> str | None:
        """Why the draws should not be trusted yet, or None."""
        other = self.without_previous
        return self.posterior.warning or (None if other is None else other.warning)

    @property
    def withheld(self) -> list[str]:
        """The groups of a loaded fit that were saved as their standard deviation alone."""
        return [one.name for one in self.encoding.groups.values() if not len(one)]

    @property
    def notes(self) -> list[str]:
        """Dropped rows, covariates that may not be meant as they were read, and withheld groups."""
        counts = ", ".join(f"{count:,} lack {name}" for name, count in self.dropped.items())
        dropped = [f"{sum(self.dropped.values()):,} rows were dropped: {counts}."] * bool(counts)
        notes = dropped + self.encoding.covariates.notes
        if self.withheld:
            notes.append(display.withheld_note(self))
        return notes

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: mean, sd, hpd_low, hpd_high, ess and r_hat."""
        posterior = self.posterior
        table = posterior.usual_summary.copy() if level == 0.95 else posterior.summary(level)
        return with_warning(table, posterior.warning)

    @cached_property
    def draws(self) -> "xarray.DataTree":
        """The posterior and the sampler's statistics, in ArviZ's layout."""
        from jaxrr.models.output.arviz import posterior_tree

        return posterior_tree(self)

    def predictive(
        self, data: Any = None, *, draws: int = 1000, seed: int = 0
    ) -> "xarray.DataTree":
        """`draws` of the posterior, with each row's replicated answer and log likelihood.

        This is what ArviZ's `plot_ppc` and `loo` need. An answer is its category's place, from 0,
        and a log likelihood is multiplied by the row's scaled weight, as it was in the fit. A
        loaded fit needs the survey again, as `data`.
        """
        from jaxrr.models.output.arviz import predictive_tree

        return predictive_tree(self, data, draws, seed)

    def check(
        self,
        by: str | Sequence[str] | None = None,
        data: Any = None,
        *,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Each group's weighted shares in the survey, and in surveys replicated from the model.

        The columns are those of `by`, category, observed, estimate, lower and upper. `by` may name
        "previous". A loaded fit needs the survey again, as `data`, as does a `by` that is not in
        the model.
        """
        return checking.check(self, by, data, level, seed)

    def poststratify(
        self,
        cells: Any,
        count: str = "count",
        by: str | Sequence[str] = (),
        *,
        categories: Mapping[Any, Sequence[Any]] | None = None,
        totals: bool = False,
        cv: bool = False,
        rake: Any = None,
        waves: Sequence[Any] | None = None,
        finite: bool | None = None,
        extrapolate: Extrapolate = (),
        integrate: str | Sequence[str] = (),
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Each category's share in each domain of a population, as a tidy table.

        `cells` has the model's covariates and area, and `count`. It may have the time column, and
        otherwise stands for each of `waves` (the fit's own by default). It may have `previous`.
        `by` names any of its columns. `categories` joins categories, as {"name": [a, b]}, `totals`
        gives people for shares, and `cv` adds the coefficient of variation. `rake` is national
        shares for the domains to add up to. `finite` adds the population's own noise to the
        intervals, as is the default unless the counts are too small to be people.
        `extrapolate` names columns whose values may lie far outside the survey's, or whose labels
        may be new although some of the survey's are absent. True allows any number.
        `integrate` names groups whose effects are averaged over, so that the cells need not have
        them. That is done unasked for the `unit` and the `cluster`, if the cells lack them.
        """
        request = self._request(
            self._table(cells, by, count), count, by, waves, extrapolate, integrate
        )
        parts = self._parts(request, finite, seed)
        if rake is not None:
            parts = iter([raked(joined(list(parts)), rake)])
        if categories is not None:
            parts = (part.combine(categories) for part in parts)
        return summary_of((part.totals() if totals else part for part in parts), level, cv)

    def domains(
        self,
        cells: Any,
        count: str = "count",
        by: str | Sequence[str] = (),
        *,
        rake: Any = None,
        waves: Sequence[Any] | None = None,
        finite: bool | None = None,
        extrapolate: Extrapolate = (),
        integrate: str | Sequence[str] = (),
        seed: int = 0,
    ) -> Domains:
        """The draws behind `poststratify`, for differences, changes and anything else."""
        request = self._request(
            self._table(cells, by, count), count, by, waves, extrapolate, integrate
        )
        domains = joined(list(self._parts(request, finite, seed)))
        return domains if rake is None else raked(domains, rake)

    def predict(
        self,
        rows: Any,
        *,
        extrapolate: Extrapolate = (),
        integrate: str | Sequence[str] = (),
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The probability of each category for each row. `row` counts the rows from 0.

        `extrapolate`, `integrate`, `level` and `seed` are as for `poststratify`.
        """
        frame, time = self._table(rows, (), None, "the rows"), self.encoding.time
        numbered = frame.assign(**{" row": np.arange(len(frame))})
        by = [" row", *([time] if time else [])]
        request = self._request(numbered, None, by, None, extrapolate, integrate)
        table = summary_of(self._parts(request, False, seed), level, cv=False)
        return table.drop(columns="sample_size").rename(columns={" row": "row"})

    def marginal_effects(
        self,
        variables: str | Sequence[str] | None = None,
        data: Any = None,
        *,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Each covariate's effect on each category's probability, averaged with the weights.

        A number's effect is a slope, and a category's is its difference from the first. A loaded
        fit needs the survey again, as `data`.
        """
        survey = checking.survey_of(self, data)
        return respondents.marginal_effects(self, survey, variables, level, seed)

    def trait_probabilities(self, data: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """P(true category | covariates, randomized answer) for each respondent.

        `row` counts the survey's rows from 0. A loaded fit needs the survey again, as `data`.
        """
        return respondents.trait_probabilities(self, checking.survey_of(self, data), seed)

    def save(self, path: str | Path, *, group_effects: bool = False) -> None:
        """Write one netCDF file, whole or not at all, that reveals no respondent.

        A group that is the `unit`, or most of whose levels have fewer than five respondents, is
        saved as its standard deviation alone, with a warning. A fit whose areas, waves or
        covariate labels are single respondents is refused. The fit in memory is unchanged.

        Args:
            path: the file to write, such as "fit.nc", which `jaxrr.load` reads.
            group_effects: True keeps every label and effect, and the full table of sample sizes.
                The file must then be guarded as the survey is.
        """
        from jaxrr.models.output.storage import save

        save(self, path, group_effects)

    def _table(
        self, table: Any, by: str | Sequence[str], count: str | None, what: str = "the cells"
    ) -> pd.DataFrame:
        """Read with the survey's missing codes, by covariate: in new rows too, -99 is no age."""
        encoding, codes = self.encoding, self.settings["missing"]
        numbers = [count, *encoding.covariates.roles["number"]]
        labels = [*([by] if isinstance(by, str) else by or ()), *encoding.columns, encoding.time]
        labels = [name for name in labels if name not in numbers or name in encoding.grouped]
        frame = as_frame(table, labels=labels, numbers=numbers, what=what)
        codes = codes if isinstance(codes, dict) else dict.fromkeys(encoding.columns, codes)
        codes = {name: one for name, one in codes.items() if matching_columns(list(frame), name)}
        return as_frame(frame, missing=codes)

    def _request(
        self,
        cells: pd.DataFrame,
        count: str | None,
        by: str | Sequence[str],
        waves: Sequence[Any] | None,
        extrapolate: Extrapolate,
        integrate: str | Sequence[str],
    ) -> Request:
        # People and clusters that the survey never met are to be expected.
        sampled = self.settings.get("unit"), self.settings.get("cluster")
        what = "the cells" if count else "the rows"
        integrated = integrated_factors(self.encoding, cells, integrate, sampled, what)
        encoding = self.encoding.without_groups(integrated)
        request = read_cells(encoding, cells, count, by, waves)
        free = [*freed_columns(self.encoding, extrapolate), *sampled]
        check_agreement(encoding, request.cells, what, free)
        return request._replace(integrated=integrated)

    def _parts(self, request: Request, finite: bool | None, seed: int) -> Iterator[Domains]:
        known = "previous" in request.cells or self.without_previous is None
        posterior = self.posterior if known else self.without_previous
        assert posterior is not None
        return domain_parts(posterior, self.sample_sizes, request, finite, seed)
