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
        groups, earlier, latest = _refined(groups, len(keys), levels.codes(column), len(levels))
        keys = keys.take(earlier).reset_index(drop=True)
        if isinstance(column.dtype, pd.CategoricalDtype):
            keys[name] = pd.Categorical.from_codes(latest, levels.labels, column.cat.ordered)
        else:
            keys[name] = levels.labels.take(latest)
    return groups, keys


def identifier_codes(column: pd.Series) -> np.ndarray:
    """Respondents or clusters numbered from 0 as int32, -1 where missing. Letter case counts.

    Unlike `Levels`, it is fast on millions of distinct values, and keeps no labels.
    """
    codes, values = pd.factorize(column)
    if not pd.api.types.is_numeric_dtype(values):
        texts = values.astype("str").str.strip()
        codes = np.append(pd.factorize(texts.where(texts != ""))[0], MISSING)[codes]
    return codes.astype(np.int32)


def _refined(
    groups: np.ndarray, n_groups: int, codes: np.ndarray, n_codes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split groups by one more column: the new groups, and each one's old group and code."""
    n_pairs = n_groups * n_codes
    pairs = groups.astype(np.int64) * n_codes + codes
    pairs[(groups < 0) | (codes < 0)] = n_pairs
    if n_pairs <= len(pairs):
        occurs = np.bincount(pairs, minlength=n_pairs + 1) > 0
        ranks, found = (np.cumsum(occurs, dtype=np.int32) - 1)[pairs], np.flatnonzero(occurs)
    else:
        ranks, found = pd.factorize(pairs, sort=True)
    ranks[pairs == n_pairs] = MISSING
    return ranks.astype(np.int32), *np.divmod(found[found < n_pairs], max(n_codes, 1))
