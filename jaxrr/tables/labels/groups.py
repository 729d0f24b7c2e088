"""Rows grouped by the labels of several columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxrr.tables.columns import require_columns
from jaxrr.tables.labels.levels import MISSING, Levels


def group_rows(frame: pd.DataFrame, by: Sequence[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's group, as int32, and the labels of the groups that occur, sorted.

    A row that lacks one of the labels is in no group, -1. With no columns there is one group.
    """
    frame = require_columns(frame, by)
    groups = np.zeros(len(frame), np.int32)
    keys = pd.DataFrame(index=range(1))
    for name in by:
        column = frame[name]
        levels = Levels.of(column)
        codes = levels.codes(column)
        known = (groups >= 0) & (codes >= 0)
        pairs = pd.arrays.IntegerArray(groups.astype(np.int64) * len(levels) + codes, ~known)
        groups, found = pd.factorize(pairs, sort=True)
        earlier, latest = np.divmod(np.asarray(found, np.int64), max(len(levels), 1))
        keys = keys.take(earlier).reset_index(drop=True)
        if isinstance(column.dtype, pd.CategoricalDtype):
            keys[name] = pd.Categorical.from_codes(latest, levels.labels, column.cat.ordered)
        else:
            keys[name] = levels.labels.take(latest)
    return groups.astype(np.int32), keys


def identifier_codes(column: pd.Series) -> np.ndarray:
    """Respondents or clusters numbered from 0 as int32, -1 where missing. Letter case counts.

    Unlike `Levels`, it is fast on millions of distinct values, and keeps no labels.
    """
    codes, values = pd.factorize(column)
    if not pd.api.types.is_numeric_dtype(values):
        texts = values.astype("str").str.strip()
        codes = np.append(pd.factorize(texts.where(texts != ""))[0], MISSING)[codes]
    return codes.astype(np.int32)
