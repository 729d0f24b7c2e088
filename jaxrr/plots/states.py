"""US states among a table's labels."""

import numpy as np
import pandas as pd

from jaxrr.datasets.geography import states
from jaxrr.tables.labels import Levels

SURELY_STATES = 40


def state_rows(column: pd.Series) -> np.ndarray:
    """Find the row of `datasets.states()` for each FIPS code, name or abbreviation.

    The result is negative for a label that is none of these.
    """
    table = states()
    spellings = (Levels.stated(table[name]) for name in ("fips", "name", "abbreviation"))
    return np.max([levels.codes(column, unseen="mark") for levels in spellings], axis=0)


def readable(column: pd.Series) -> pd.Series:
    """Replace FIPS codes with the states' names, in a column that holds 40 or more and no others.

    The codes have gaps, so that no other numbering matches 40 of them.
    """
    if column.nunique() < SURELY_STATES:
        return column
    table = states()
    rows = Levels.stated(table["fips"]).codes(column, unseen="mark")
    return column if (rows < 0).any() else table["name"].take(rows).set_axis(column.index)
