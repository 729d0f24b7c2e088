"""Direct estimates: each domain's weighted shares, from its own rows alone."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.survey.hajek import ClusterIndex, check_single_cluster, hajek, replicate_sd
from jaxrr.survey.intervals import beta_interval, wald_interval
from jaxrr.survey.replicates import ReplicateColumns, scales_and_degrees, stated_replication
from jaxrr.survey.responses import response_levels
from jaxrr.survey.weights import checked_frequencies, checked_weights, effective_size, row_number
from jaxrr.tables import Missing, as_frame, empty_rows
from jaxrr.tables.columns import column_names
from jaxrr.tables.labels import MISSING, Levels, group_rows, identifier_codes
from jaxrr.tables.missing import missing_but_for

__all__ = ["beta_interval", "direct", "hajek", "wald_interval"]

_RESULT_COLUMNS = ("category", "estimate", "sd", "lower", "upper", "sample_size")


def direct(
    data: Any,
    response: str,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    by: str | Sequence[str] | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    single_cluster: str = "adjust",
    replicate_weights: Sequence[str] | None = None,
    replicate_method: str | None = None,
    replicate_scale: float | Sequence[float] | None = None,
    fay: float | None = None,
    missing: Missing = (),
    order: Iterable[Any] | None = None,
    level: float = 0.95,
    interval: str = "beta",
) -> pd.DataFrame:
    """Estimate each category's share in each domain, with design-based standard errors.

    The estimates are Hájek's, from each domain's own rows. Their variances come from Taylor
    linearisation, with clusters taken as drawn with replacement, or else from replicate weights.

    Args:
        data: a pandas, polars or Arrow table, or the path of a file.
        response: the column of answers.
        weights: the column of survey weights, each that of one answer.
        frequencies: a column that says how many like answers each row stands for.
        by: the columns whose labels make the domains.
        strata: the column of the sampling design's strata.
        cluster: the column of its primary sampling units, which are nested in the strata.
        single_cluster: whether a stratum with one cluster is measured against the whole sample's
            mean ("adjust") or adds no variance ("certainty").
        replicate_weights: columns that take the place of `strata` and `cluster`.
        replicate_method: "brr", "fay", "jackknife", "sdr" or "bootstrap". A jackknife's scales are
            read from its weights.
        replicate_scale: in place of a method, what multiplies each replicate's squared deviation.
        fay: Fay's coefficient, at least 0 and below 1, for the method "fay".
        missing: codes that stand for no answer, such as [-99], or a mapping of them by column.
        order: the response's categories, in the order in which to report them.
        level: the confidence level of the intervals.
        interval: "beta" for Korn and Graubard's interval, or "wald" for the normal one.

    Returns:
        The columns of `by`, then category, estimate, sd, lower, upper and sample_size. Rows that
        lack the response or a `by` label stay in the design; `attrs["rows_left_out"]` counts them.
    """
    by = column_names("by", by)
    _check_options(by, level, interval)
    check_single_cluster(single_cluster)
    replication = stated_replication(
        replicate_weights, replicate_method, replicate_scale, fay, weights, strata, cluster
    )
    replicates = [] if replication is None else replication.names
    labels = [*_single_names(response=response, strata=strata, cluster=cluster), *by]
    numbers = [*_single_names(weights=weights, frequencies=frequencies), *replicates]
    missing = missing_but_for(frequencies, missing, labels + numbers)
    frame = as_frame(
        data, columns=labels + numbers, missing=missing, labels=labels, numbers=numbers
    )
    counts = checked_frequencies(frame, frequencies)
    if not counts.all():
        frame, counts = frame[counts > 0], counts[counts > 0]

    levels = response_levels(frame[response], "nominal", order)
    answers, row_weights = levels.codes(frame[response]), checked_weights(frame, weights)
    domains, keys = group_rows(frame, by)
    if not len(keys):
        raise InputError(f"No row has a value in each of the columns {listed(by)}.")
    left_out = (answers < 0) | (domains < 0)
    domains[left_out | (row_weights == 0)] = MISSING
    design = (
        _design_codes(frame, strata, lambda column: Levels.of(column).codes(column)),
        _design_codes(frame, cluster, identifier_codes),
    )
    estimate, sd, sample_size = hajek(
        answers,
        row_weights,
        domains,
        len(keys),
        len(levels),
        *design,
        single_cluster=single_cluster,
        frequencies=counts,
    )

    degrees = np.full(len(keys), np.inf)
    if replication is not None:
        columns = ReplicateColumns(frame, replicates, row_weights)
        scales, degrees = scales_and_degrees(columns, replication.scales, domains, len(keys))
        masses = (column * counts for column in columns)
        sd = replicate_sd(answers, domains, estimate, zip(masses, scales, strict=True))
    elif cluster is not None:
        degrees = ClusterIndex(len(frame), *design).degrees_of_freedom(domains, len(keys))
    if interval == "wald":
        lower, upper = wald_interval(estimate, sd, level)
    else:
        kish = effective_size(row_weights, domains, len(keys), counts)
        lower, upper = beta_interval(estimate, sd, kish[:, None], level, degrees[:, None])

    result = _tidy(keys, levels.labels, [estimate, sd, lower, upper], sample_size)
    result.attrs["rows_left_out"] = int(counts[left_out].sum()) + empty_rows(frame)
    return result


def _single_names(**options: str | None) -> list[str]:
    for option, name in options.items():
        if not isinstance(name, str | None):
            raise InputError(f"`{option}` must name one column, but is a {type(name).__name__}.")
    return [name for name in options.values() if name is not None]


def _check_options(by: list[str], level: float, interval: str) -> None:
    if clashes := [name for name in by if name in _RESULT_COLUMNS]:
        raise InputError(f"The result has its own column {listed(clashes)}. Rename yours.")
    if interval not in ("beta", "wald"):
        raise InputError(f"interval must be 'beta' or 'wald', not {interval!r}.")
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level}.")


def _design_codes(
    frame: pd.DataFrame, name: str | None, coding: Callable[[pd.Series], np.ndarray]
) -> np.ndarray | None:
    if name is None:
        return None
    codes = coding(frame[name])
    if (absent := codes < 0).any():
        raise InputError(
            f"Column {name!r} is missing in row {row_number(frame.index, absent.argmax())}. "
            "Every row needs its place in the design: fill it in or drop the row."
        )
    return codes


def _tidy(
    keys: pd.DataFrame, categories: pd.Index, figures: list[np.ndarray], sample_size: np.ndarray
) -> pd.DataFrame:
    domain, category = np.indices((len(keys), len(categories))).reshape(2, -1)
    columns = [categories[category], *(one.ravel() for one in figures), sample_size[domain]]
    result = keys.take(domain).reset_index(drop=True)
    return result.assign(**dict(zip(_RESULT_COLUMNS, columns, strict=True)))
