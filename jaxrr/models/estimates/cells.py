"""Reading a population's cells, or new rows, into a request for estimates."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.models.data.agreement import Extrapolate, check_agreement, freed_columns
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.estimates.domains import RESULT_COLUMNS
from jaxrr.models.estimates.integration import integrated_factors
from jaxrr.models.inference.fitted import Fitted
from jaxrr.survey.weights import row_number
from jaxrr.tables import as_frame, as_numbers, require_columns
from jaxrr.tables.columns import matching_columns

WHAT = "the cells"


class Request(NamedTuple):
    """The cells to predict for, their counts, and the columns that make their domains."""

    cells: pd.DataFrame  # a row for each wave, where the fit has waves
    counts: np.ndarray
    by: list[str]
    integrated: Sequence[str] = ()  # the factors of the groups to average over
    repeats: int = 1  # how many waves each count has been shared out among


def cell_table(
    fit: Fitted, table: Any, by: str | Sequence[str], count: str | None, what: str = WHAT
) -> pd.DataFrame:
    """Read with the survey's missing codes, by covariate: in new rows too, -99 is no age."""
    encoding, codes = fit.encoding, fit.settings["missing"]
    numbers = [count, *encoding.covariates.roles["number"]]
    labels = [*encoding.covariates.formula.variables, *encoding.grouped, encoding.time]
    labels = [*([by] if isinstance(by, str) else by or ()), *labels]
    labels = [name for name in labels if name not in numbers or name in encoding.grouped]
    frame = as_frame(table, labels=labels, numbers=numbers, what=what)
    codes = codes if isinstance(codes, dict) else dict.fromkeys(encoding.columns, codes)
    codes = {name: one for name, one in codes.items() if matching_columns(list(frame), name)}
    return as_frame(frame, missing=codes)


def request_of(
    fit: Fitted,
    cells: pd.DataFrame,
    count: str | None,
    by: str | Sequence[str],
    waves: Sequence[Any] | None,
    extrapolate: Extrapolate,
    integrate: str | Sequence[str],
) -> Request:
    """Check a table against the survey, and make it a request. `Fit.poststratify` has the rest."""
    # People and clusters that the survey never met are to be expected.
    sampled = fit.settings.get("unit"), fit.settings.get("cluster")
    what = WHAT if count else "the rows"
    integrated = integrated_factors(fit.encoding, cells, integrate, sampled, what)
    encoding = fit.encoding.without_groups(integrated)
    request = _read_cells(encoding, cells, count, by, waves)
    free = [*freed_columns(fit.encoding, extrapolate), *sampled]
    check_agreement(encoding, request.cells, what, free)
    return request._replace(integrated=integrated)


def _read_cells(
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
