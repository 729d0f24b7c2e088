"""The distinct combinations of covariates in a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.formulas.scope import is_categorical
from jaxrr.tables import require_columns
from jaxrr.tables.labels import group_rows

# Past this many patterns, and half as many as the rows, grouping costs more than it saves.
_MANY_PATTERNS = 50_000


def covariate_columns(frame: pd.DataFrame, variables: Sequence[str]) -> pd.DataFrame:
    """Select the covariates from a table, and refuse missing and infinite values.

    Args:
        frame: The table.
        variables: The names of the columns that the formula reads.
    """
    columns = require_columns(frame, variables)[list(variables)].infer_objects()
    for name, column in columns.items():
        _refuse_gaps(name, column.isna().to_numpy(), "missing")
        if column.dtype.kind == "O" and pd.api.types.infer_dtype(column) == "decimal":
            columns[name] = column = column.astype(float)
        if column.dtype.kind == "f":
            _refuse_gaps(name, np.isinf(column.to_numpy()), "infinite")
    return columns


def distinct_patterns(columns: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each row's pattern, and the patterns. Rows that hardly repeat are left as they are.

    Args:
        columns: What `covariate_columns` returned.
    """
    labelled = [name for name in columns if is_categorical(columns[name])]
    by_label, labels = group_rows(columns, labelled)
    if (by_label < 0).any():
        for name in labelled:
            _refuse_gaps(name, group_rows(columns, [name])[0] < 0, "blank")
    index, examples = by_label, _examples(by_label)
    for name in columns.columns.difference(labelled, sort=False):
        values = columns[name].to_numpy()
        if np.array_equal(values[examples][index], values):
            continue
        codes, distinct = pd.factorize(values, sort=True)
        index = pd.factorize(index.astype(np.int64) * len(distinct) + codes, sort=True)[0]
        examples = _examples(index)
        if len(examples) > max(_MANY_PATTERNS, len(columns) / 2):
            index = examples = np.arange(len(columns))
            break
    patterns = columns if examples is index else columns.take(examples)
    # Of the spellings of one label, an example row may hold any; group_rows has the commonest.
    text = [name for name in labelled if not isinstance(columns[name].dtype, pd.CategoricalDtype)]
    patterns = patterns.reset_index(drop=True)
    for name in text:
        patterns[name] = labels[name].array.take(by_label[examples])
    return index.astype(np.int32, copy=False), patterns


def _examples(index: np.ndarray) -> np.ndarray:
    """A row of each pattern."""
    rows = np.empty(index.max(initial=-1) + 1, np.intp)
    rows[index] = np.arange(len(index))
    return rows


def _refuse_gaps(name: object, gaps: np.ndarray, what: str) -> None:
    if gaps.any():
        raise InputError(
            f"Column {name!r} is {what} in {gaps.sum():,} of {len(gaps):,} rows. Fill in or drop "
            "those rows."
        )
