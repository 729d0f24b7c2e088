"""From a table of population counts to the draws of its domains."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrr.errors import DataWarning, InputError, listed
from jaxrr.models.data.encoding import Encoding, Located
from jaxrr.models.data.records import combinations
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.estimates.census import census_of
from jaxrr.models.estimates.domains import RESULT_COLUMNS, Domains
from jaxrr.models.estimates.integration import (
    check_likelihood_averages,
    integration_over,
    without_groups,
)
from jaxrr.models.estimates.prediction import extended, lay_out, predict, with_own_noise
from jaxrr.models.estimates.sampled import Sampled, given_sample, sampled_parts
from jaxrr.models.inference.labelling import previous_labels
from jaxrr.models.inference.posterior import Posterior, thinned
from jaxrr.survey.weights import row_number
from jaxrr.tables import as_frame, as_numbers, require_columns
from jaxrr.tables.columns import matching_columns
from jaxrr.tables.labels import group_rows
from jaxrr.tables.spelling import blank_rows

MOST_DRAWS = 2000
WHAT = "the cells"
WITHHELD = (
    "The saved fit withheld the answers of areas with very few respondents, who are a real part of "
    "some of these domains. They are predicted as if unseen. To count them, give the survey again, "
    "as `data`."
)


class Request(NamedTuple):
    """The cells to predict for, their counts, and the columns that make their domains."""

    cells: pd.DataFrame  # a row for each wave, where the fit has waves
    counts: np.ndarray
    by: list[str]
    integrated: Sequence[str] = ()  # the factors of the groups to average over
    repeats: int = 1  # how many waves each count has been shared out among


class Sample(NamedTuple):
    """A survey as a part of the population."""

    totals: SampleTotals
    # [row of the totals, category], with NaN where a file withheld them. None if they do not apply.
    residuals: Callable[[], np.ndarray | None]


def read_cells(
    encoding: Encoding, cells: Any, count: str | None, by: str | Sequence[str], waves: Any
) -> Request:
    """Read a population's cells into a request.

    Args:
        encoding: what the fit learnt from the survey.
        cells: the table. Without the time column, it stands for every wave.
        count: the column of counts. Without it, each row counts as one.
        by: the columns that make the domains.
        waves: those that cells without a time stand for, or None for the fit's own.
    """
    by = list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    if taken := set(by) & set(RESULT_COLUMNS):
        raise InputError(f"{listed(taken)} is a column of the result. Rename it in the cells.")
    frame, time = as_frame(cells, what=WHAT), encoding.time
    if not len(frame):
        raise InputError("The table of cells has no rows.")
    counts = np.ones(len(frame)) if count is None else _counts(frame, count)
    repeats = 1
    if time is None or matching_columns(list(frame), time):
        if waves is not None:
            raise InputError("`waves` is for a fit with waves and cells without. Leave it out.")
    else:
        # A skipped wave would be a new level of a covariate that is made from the time.
        gaps = time in by and time not in encoding.columns
        labels = _all_waves(encoding, gaps) if waves is None else _stated_waves(waves)
        rows = np.tile(np.arange(len(frame)), len(labels))
        frame = frame.take(rows).assign(**{time: labels.repeat(len(frame))})
        # Over all waves at once, the population is still counted once.
        repeats = 1 if time in by else len(labels)
        counts = counts[rows] / repeats
    needed = [*by, *encoding.columns, *([time] if time else [])]
    if matching_columns(list(frame), "previous"):
        needed.append("previous")
    frame = require_columns(frame, needed, WHAT).reset_index(drop=True)
    return Request(frame, counts, by, repeats=repeats)


def _counts(frame: pd.DataFrame, count: str) -> np.ndarray:
    column = require_columns(frame, [count], WHAT)[count]
    counts = as_numbers(column)
    if (bad := ~((counts >= 0) & np.isfinite(counts))).any():
        raise InputError(
            f"Row {row_number(frame.index, bad.argmax())} of {WHAT} has {count} "
            f"{listed(column[bad].head(1))}. Every count must be a number, 0 or more."
        )
    return counts


def _stated_waves(waves: Any) -> pd.Index:
    labels = pd.Index(waves if pd.api.types.is_list_like(waves) else [waves]).unique()
    if labels.empty:
        raise InputError("`waves` is empty. List some, or leave it out for the fit's own.")
    return labels


def _all_waves(encoding: Encoding, gaps: bool) -> pd.Index:
    """The fit's waves and, if they are whole numbers on a regular grid, those that it skips."""
    assert encoding.waves is not None
    labels, times = encoding.waves.labels, encoding.times
    if encoding.waves.scale is not None:
        return pd.CategoricalIndex(labels, labels, ordered=True)
    on_grid = (times % 1 == 0).all() and len(times) <= times[-1] < 2 * len(times)
    if gaps and on_grid and labels.dtype.kind in "iuf":
        grid = pd.Index(np.linspace(labels[0], labels[-1], int(times[-1]) + 1).astype(labels.dtype))
        if labels.isin(grid).all():
            return grid
    return labels


def _in_time_order(column: pd.Series, cells: Located) -> pd.Series | pd.Categorical:
    """Text such as "Apr 2020" would sort by its letters, and changes would join the wrong waves."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    times = cells.times[cells.index["wave"]]
    _, first, codes = np.unique(times, return_index=True, return_inverse=True)
    return pd.Categorical.from_codes(codes, column.iloc[first].tolist(), ordered=True)


def domain_parts(
    posterior: Posterior,
    sizes: SampleSizes,
    request: Request,
    finite: bool | None,
    seed: int,
    sample: Sample | None = None,
) -> Iterator[Domains]:
    """Yield the domains in order, some at a time, so that a summary need not hold them all.

    Args:
        posterior: the draws to predict from.
        sizes: the survey's counts of answers.
        request: the cells and their domains.
        finite: whether to add the population's own noise. None decides by the counts.
        seed: that of the noise, and of the effects of unseen levels and waves.
        sample: the survey's totals, if the cells are a population that it may have been drawn from.
    """
    frame, counts, by, integrated, _ = request
    structure = without_groups(posterior.structure, integrated)
    encoding, rng = structure.encoding, np.random.default_rng(seed)
    cells = encoding.locate(frame, WHAT)
    if posterior.structure.has_previous:
        cells.index["previous"] = encoding.categories.codes(frame["previous"]) + 1
    if "previous" in by:
        previous, none = frame["previous"].astype(object), previous_labels(encoding)[0]
        frame = frame.assign(previous=previous.mask(blank_rows(previous), none))
    if encoding.time in by:
        frame = frame.assign(**{encoding.time: _in_time_order(frame[encoding.time], cells)})
    domains, keys = group_rows(frame, by)
    if (domains < 0).any():
        raise InputError(f"Some of {WHAT} lack a label in {listed(by)}. Fill or drop those rows.")
    sample_sizes = sizes.by_domain(frame, cells.index["wave"], domains, [*by, encoding.area])
    unit, known = 1.0, None
    if sample is not None and finite is not False:
        unit, known = _census(
            sample,
            sizes,
            request._replace(cells=frame),
            cells,
            domains,
            encoding.area,
            bool(finite),
        )
    if finite is None:
        # Counts that fall short of the sample are shares, and not people.
        waves = 1 if encoding.time in by else len(np.unique(cells.index["wave"]))
        finite = counts.sum() * unit * waves >= max(sample_sizes.sum(), len(keys) + 1)
    # Counts that have been shared out among the waves are of each person once already.
    over_waves = (
        encoding.time not in by and request.repeats == 1 and np.ptp(cells.index["wave"]) > 0
    )
    noise = (1 if sample is None else posterior.noise_effect(bool(over_waves))) / unit
    averaged = [term for term in posterior.structure.model.terms if term.factor in integrated]
    names = {term.name for term in structure.model.terms}
    held = {name: one for name, one in posterior.draws.effects.items() if name in names}
    kept = thinned(posterior.draws._replace(effects=held), MOST_DRAWS)
    structure, effects = extended(structure, kept, cells, rng)
    integration = None
    if averaged:
        check_likelihood_averages(structure.likelihood, averaged, kept)
        if structure.has_previous:
            raise InputError(
                f"The effects in {listed([term.name for term in averaged])} cannot be averaged "
                "over for cells with a previous answer, which says something about them. Drop "
                "`previous` from the table, or those groups from the formula."
            )
        integration = integration_over(averaged, kept, structure.with_values(cells.values))
    start, draws = 0, len(next(iter(effects.values())))
    for part in lay_out(structure, cells, counts, domains, draws):
        shares = predict(part, effects, kept.hypers, integration)
        inside = slice(start, start + len(part.sizes))
        start = inside.stop
        if known is not None:
            shares = given_sample(shares, known[0].within(inside), known[1])
        yield Domains(
            keys[inside],
            encoding.categories,
            with_own_noise(shares, rng, noise) if finite else shares.expected,
            shares.expected.mean(axis=2, dtype=float),
            part.sizes,
            sample_sizes[inside],
            encoding.time,
            posterior.warning,
        )


def _census(
    sample: Sample,
    sizes: SampleSizes,
    request: Request,
    cells: Located,
    domains: np.ndarray,
    area: str | None,
    stated: bool,
) -> tuple[float, tuple[Sampled, np.ndarray] | None]:
    """The people to a count, and the sampled parts with their residuals if they matter."""
    totals, waves = sample.totals, cells.index["wave"]
    areas = cells.index.get("area", np.zeros_like(waves))
    piece, example = combinations([domains, areas, waves])
    rows = totals.rows_of(areas[example], waves[example])
    counts = np.bincount(piece, request.counts) * request.repeats
    answers = sizes.by_domain(request.cells, waves, piece, [*request.by, area]).to_numpy(
        float, na_value=np.nan
    )
    unit, holds_sample = census_of(counts, answers, rows, totals, stated)
    sampled = sampled_parts(
        domains[example], counts * unit, np.nan_to_num(answers) * holds_sample, rows, totals
    )
    if not sampled.fraction.any() or (residuals := sample.residuals()) is None:
        return unit, None
    if sampled.material(withheld := np.isnan(residuals[rows, 0])).any():
        warnings.warn(WITHHELD, DataWarning, stacklevel=6)
    return unit, (sampled._replace(fraction=sampled.fraction * ~withheld), np.nan_to_num(residuals))


def joined(parts: Sequence[Domains]) -> Domains:
    """Join the parts of some domains into one."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("values", "estimates", "counts")
    }
    tables = {
        name: pd.concat([getattr(part, name) for part in parts], ignore_index=True)
        for name in ("keys", "sample_sizes")
    }
    return replace(parts[0], **arrays, **tables)
