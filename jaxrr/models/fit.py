"""`jaxrr.fit` and `jaxrr.load`, and the fitted model that they return."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.designs import Design
from jaxrr.errors import DataWarning, MixingWarning, check_count
from jaxrr.models.data.agreement import Extrapolate
from jaxrr.models.data.randomization import check_answers
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.survey import Survey, read_survey
from jaxrr.models.data.table_terms import TableTerm
from jaxrr.models.estimates import checking, comparison, respondents
from jaxrr.models.estimates.cells import Request, cell_table, request_of
from jaxrr.models.estimates.domains import Domains, summary_of, with_warning
from jaxrr.models.estimates.poststratification import domain_parts, joined
from jaxrr.models.estimates.raking import further_columns, raked, read_figures
from jaxrr.models.estimates.residual_means import sample_of, with_survey, with_survey_again
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.posterior import Posterior
from jaxrr.models.inference.preparation import prepare
from jaxrr.models.inference.sampling import sample
from jaxrr.models.output import display
from jaxrr.models.spec import stand_ins
from jaxrr.models.spec.settings import Options, split_settings
from jaxrr.tables.columns import column_names
from jaxrr.tables.missing import Missing, plain_codes

if TYPE_CHECKING:
    import xarray


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Fitted):
    """A fitted model, which `jaxrr.fit` and `jaxrr.load` return.

    For a categorical answer its estimates are each category's share. For a numeric answer they
    are means, and their tables have no `category` column.
    """

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Make a row for each parameter: mean, sd, hpd_low, hpd_high, ess and r_hat.

        Args:
            level: the probability inside the highest-density interval.
        """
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
        """Thin the posterior to `draws`, and add each row's new answer and log likelihood.

        This is what ArviZ's `plot_ppc` and `loo` need. An answer is its category's place, from 0,
        and a log likelihood is multiplied by the row's scaled weight, as it was in the fit.

        Args:
            data: the survey again, which a loaded fit needs.
            draws: the most to keep.
            seed: of the random numbers.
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
        """Compare each group's weighted shares or mean with those of replicated surveys.

        Args:
            by: the columns that make the groups, of which one may be "previous".
            data: the survey again, which a loaded fit needs, as does a `by` outside the model.
            level: the probability in each interval.
            seed: of the random numbers.

        Returns:
            A table with the columns of `by`, category, observed, estimate, lower and upper.
        """
        return checking.check(self, by, data, level, seed)

    def compare(
        self,
        cells: Any = None,
        data: Any = None,
        by: str | Sequence[str] | None = None,
        *,
        count: str = "count",
        extrapolate: Extrapolate = (),
        integrate: str | Sequence[str] = (),
        least_size: int = 50,
        level: float = 0.95,
        seed: int = 0,
    ) -> comparison.Comparison:
        """Compare the model with the direct estimates that are precise, and flag disagreements.

        The direct estimates have the fit's own weights, strata, clusters, units or replicates.

        Args:
            cells: the population to estimate for; by default, the survey's own weighted rows.
            data: the survey again, which a loaded fit needs, as does a `by` outside the model.
            by: the columns that make the domains. By default there are several sets: all, the
                waves, their changes, each categorical covariate, the areas, and those by wave.
            count, extrapolate, integrate: of the cells, as for `poststratify`.
            least_size: the effective number of answers from which a direct estimate is precise.
            level: the least chance that a right model gets no flag at all.
            seed: of the random numbers.

        Returns:
            A table that prints as a verdict, with the columns by, domain, category, estimate, sd,
            direct, direct_sd, effective_size, z and flagged.
        """
        census = None
        if cells is not None:
            asked = column_names("by", by)
            table = cell_table(self, cells, asked, count)
            request = request_of(self, table, count, asked, None, extrapolate, integrate)

            def domains(columns: list[str]) -> Domains:
                return joined(list(self._parts(request._replace(by=columns), False, seed)))

            census = comparison.Census(request.cells, domains)
        return comparison.compare(self, census, data, by, least_size, level, seed)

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
        data: Any = None,
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Estimate each category's share, or the mean, in each domain of a population.

        Args:
            cells: a table or file with the model's covariates and area. It may have the time
                column, and `previous`.
            count: its column of population counts.
            by: any of its columns, which make the domains.
            categories: those to join, as {"name": [a, b]}.
            totals: whether to give numbers of people in place of shares.
            cv: whether to add the coefficient of variation.
            rake: figures for the population to add up to: {category: share}, or a table of
                `category`, `estimate` (or `total`, for people) and any columns of the cells. If it
                has `sd`, as that of `jaxrr.direct` does, the intervals include that error.
            waves: those that cells without a time column stand for; the fit's own by default.
            finite: whether the figures are those of the very people counted: the sample's own
                answers then count, and the intervals include the others' noise. By default they
                are, unless the counts are too small to be people.
            extrapolate: columns whose values may lie far outside the survey's, or whose labels may
                be new although some of the survey's are absent. True allows any number.
            integrate: groups whose effects are averaged over, so that the cells need not have them.
                That is done unasked for the `unit` and the `cluster`, if the cells lack them.
            data: the survey again. A loaded fit needs it to count the answers of areas that have
                fewer than five respondents, where those are a real part of the population.
            level: the probability in each interval.
            seed: of the random numbers.

        Returns:
            A table with a row for each domain and category, with its estimate and interval.
        """
        whole = self if data is None else with_survey_again(self, checking.survey_of(self, data))
        parts = whole._estimated(
            cells, count, by, rake, waves, finite, extrapolate, integrate, seed
        )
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
        data: Any = None,
        seed: int = 0,
    ) -> Domains:
        """Keep the draws behind `poststratify`, for contrasts and other further use.

        Args:
            cells, count, by, rake, waves, finite, extrapolate, integrate, data, seed: as there.
        """
        whole = self if data is None else with_survey_again(self, checking.survey_of(self, data))
        parts = whole._estimated(
            cells, count, by, rake, waves, finite, extrapolate, integrate, seed
        )
        return joined(list(parts))

    def predict(
        self,
        rows: Any,
        *,
        extrapolate: Extrapolate = (),
        integrate: str | Sequence[str] = (),
        level: float = 0.95,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Estimate each row's chance of each category, or its mean. `row` counts from 0.

        Args:
            rows: a table or file with the model's covariates and area.
            extrapolate, integrate, level, seed: as for `poststratify`.
        """
        frame, time = cell_table(self, rows, (), None, "the rows"), self.encoding.time
        numbered = frame.assign(**{" row": np.arange(len(frame))})
        by = [" row", *([time] if time else [])]
        request = request_of(self, numbered, None, by, None, extrapolate, integrate)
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
        """Average each covariate's effect on the chances or the mean, with the weights.

        A number's effect is a slope, and a category's is its difference from the first.

        Args:
            variables: the covariates to report; all of them by default.
            data: the survey again, which a loaded fit needs.
            level: the probability in each interval.
            seed: of the random numbers.
        """
        survey = checking.survey_of(self, data)
        return respondents.marginal_effects(self, survey, variables, level, seed)

    def trait_probabilities(self, data: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """Compute P(true category | covariates, randomized answer) for each respondent.

        `row` counts the survey's rows from 0.

        Args:
            data: the survey again, which a loaded fit needs.
            seed: of the random numbers.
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

    def _estimated(
        self,
        cells: Any,
        count: str,
        by: str | Sequence[str],
        rake: Any,
        waves: Sequence[Any] | None,
        finite: bool | None,
        extrapolate: Extrapolate,
        integrate: str | Sequence[str],
        seed: int,
    ) -> Iterator[Domains]:
        figures = None if rake is None else read_figures(rake)
        labels = [by] if isinstance(by, str) else list(by or ())
        table = cell_table(
            self, cells, labels if figures is None else [*labels, *figures.keys], count
        )
        request = request_of(self, table, count, by, waves, extrapolate, integrate)
        if figures is None:
            return self._parts(request, finite, seed)

        def cut(further: list[str]) -> Domains:
            finer = request._replace(by=[*request.by, *further])
            return joined(list(self._parts(finer, finite, seed)))

        further = further_columns(figures, request.cells, request.by, self.encoding.time)
        return iter([raked(cut([]), figures, seed, cut(further) if further else None)])

    def _parts(self, request: Request, finite: bool | None, seed: int) -> Iterator[Domains]:
        posterior = self.estimating("previous" in request.cells)
        sample = sample_of(self, posterior, request.integrated)
        return domain_parts(posterior, self.sample_sizes, request, finite, seed, sample)


def fit(
    formula: str,
    data: Any,
    family: str | Likelihood = "binary",
    *,
    weights: str | None = None,
    area: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    single_cluster: str = "adjust",
    replicate_weights: Sequence[str] | None = None,
    replicate_method: str | None = None,
    replicate_scale: float | Sequence[float] | None = None,
    fay: float | None = None,
    trials: str | None = None,
    frequencies: str | None = None,
    adjacency: Any = None,
    order: Sequence[Any] | None = None,
    missing: Missing = (),
    design: Design | str | None = None,
    coding: Mapping[Any, Any] | None = None,
    preset: str | None = None,
    longitudinal: bool = True,
    previous: bool = True,
    scaling: str | None = None,
    calibrate: bool | None = None,
    priors: Mapping[str, str | Prior | Hyperprior] | None = None,
    terms: Sequence[TableTerm] = (),
    method: str = "auto",
    chains: int = 4,
    warmup: int | None = None,
    draws: int | None = None,
    ess: int = 400,
    max_draws: int = 16_000,
    seed: int = 0,
    progress: bool | None = None,
) -> Fit:
    """Fit a unit-level model to a survey.

    Args:
        formula: as in R, such as "anxiety ~ sex * age + log(income) + (1 | school)".
        data: a pandas, polars or Arrow table, or the path of a file.
        family: "binary", "binomial" (with `trials`), "nominal", "ordinal" (sequential steps) or
            "cumulative" (proportional-odds parameters, with the estimates of "ordinal"); or a
            `Likelihood` of your own, categorical or numeric.
        weights, area, time, unit, strata, cluster, trials: names of columns. With `unit` and
            `time`, each answer depends on that unit's previous one.
        single_cluster, replicate_weights, replicate_method, replicate_scale, fay: the rest of the
            sampling design, as for `jaxrr.direct`.
        frequencies: a column that says how many like answers each row stands for.
        adjacency: pairs of neighbouring areas' labels, or "us-states", which add a spatial term.
        order: the response's categories, from lowest to highest.
        missing: codes that stand for no answer, such as [-99], or a mapping of them by column.
        design: the randomized-response design that the answers came through. The model, and
            every prediction, is then of the truth.
        coding: what the column's codes mean to the design, as in {1: "yes", 2: "no", 9: None}.
        preset: "published" for the priors, effects and weight scaling of Vedensky, Parker and
            Holan, and with `longitudinal=False` for their separate fit of each wave.
        previous: False leaves the previous answer out.
        scaling: whether weights sum to the "effective" size (the default) or the "sample" size.
        calibrate: whether draws get the covariance that the design implies (they do by default).
        priors: by parameter, on your own scale, as in {"age": "normal(0, 0.1)"}. A set of effects
            also takes a `Prior`, and a hyperparameter a `Hyperprior`.
        terms: `TableTerm`s of your own, which are added to the model's.
        method: "gibbs", "nuts" or "variational". "auto" takes Gibbs, or NUTS where Gibbs cannot
            fit the model or would crawl.
        chains, warmup: how many chains, and the iterations that each drops.
        draws: a fixed number for each chain. Without it, chains run until every parameter has
            R-hat 1.01 or less and an effective size of `ess`, or for `max_draws` each.
        seed: which decides the draws.
        progress: whether to show a bar; by default, only in a terminal.
    """
    settings = {k: v for k, v in locals().items() if k not in ("data", "seed", "progress")}
    roles, options = split_settings(settings)
    check_count("seed", seed, 0)
    survey = read_survey(data, roles)
    if roles.design is not None and survey.encoding.randomization is not None:
        check_answers(roles.design, survey.encoding.randomization, survey.records)
    posterior, stand_in, without = _posteriors(survey, options, seed, progress)
    plain: dict[str, Any] = {
        k: v for k, v in settings.items() if isinstance(v, str | int | None) and k != "adjacency"
    }
    stated = (options.priors or {}).items()
    plain["priors"] = {k: v if isinstance(v, str) else type(v).__name__ for k, v in stated}
    plain |= {"family": survey.encoding.family.name, "seed": int(seed)}
    plain |= {"missing": plain_codes(missing), "scaling": options.weight_scaling}
    plain |= {k: getattr(roles, k) for k in ("replicate_weights", "replicate_scale", "fay")}
    if roles.design is not None:
        plain["design"] = repr(roles.design)
        plain["coding"] = coding and {
            str(k): None if v is None else str(v) for k, v in coding.items()
        }
    bare = Fit(posterior, without, SampleSizes(()), plain, len(survey.frame), survey.dropped)
    result = with_survey(replace(bare, stand_in=stand_in), survey)
    for note in result.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    if result.warning is not None:
        warnings.warn(result.warning, MixingWarning, stacklevel=2)
    return result


def _posteriors(
    survey: Survey, options: Options, seed: int, progress: bool | None
) -> tuple[Posterior, Posterior | None, Posterior | None]:
    """The model that was asked for, any that stands in for it, and any without previous answers."""
    posterior = sample(prepare(survey, options), seed, "Sampling", progress)
    stand_in = without = None
    other, options = stand_ins.for_estimates(survey, options)
    if other is not survey:
        stand_in = sample(prepare(other, options), seed, "For the estimates", progress)
    if posterior.structure.has_previous:
        simpler = prepare(other, stand_ins.without_previous(options))
        without = sample(simpler, seed + 1, "Without previous answers", progress)
    return posterior, stand_in, without


def load(path: str | Path, classes: Sequence[type] = ()) -> Fit:
    """Read a saved fit of any format so far. No code in the file is run.

    Args:
        path: a file that `fit.save` or `jaxrr fit` wrote.
        classes: your own likelihood, priors and terms that the fit was made with. The file holds
            their names and attributes, and not their code.

    Returns:
        The fit without its respondents' rows. Its `notes` name any group that was saved as its
        standard deviation alone.
    """
    from jaxrr.models.output.storage import read

    return Fit(**vars(read(path, classes)))
