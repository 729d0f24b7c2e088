"""The codes that a survey's labelled columns count as, applied to another table's labels."""

from collections.abc import Iterable, Mapping

import pandas as pd

from jaxrr.formulas.scope import has_codes, is_categorical
from jaxrr.tables.labels import UNSEEN, Levels


def learn_codebooks(columns: pd.DataFrame, numbers: Iterable[str]) -> dict[str, Levels]:
    """Return the labels, with their codes, of each labelled column that is used as a number.

    Args:
        columns: The covariates of the fit.
        numbers: The names of those that the formula uses as numbers.
    """
    labelled = [name for name in numbers if has_codes(columns[name])]
    return {name: Levels(tuple(columns[name].cat.categories)) for name in labelled}


def recoded(frame: pd.DataFrame, codebooks: Mapping[str, Levels]) -> pd.DataFrame:
    """Return the table with the survey's codes behind its labels. Plain numbers stay as they are.

    Args:
        frame: A table that has the codebooks' columns.
        codebooks: What `learn_codebooks` returned.
    """
    changed = {
        name: _recoded(frame[name], codebook)
        for name, codebook in codebooks.items()
        if is_categorical(frame[name])
    }
    return frame.assign(**changed) if changed else frame


def _recoded(column: pd.Series, codebook: Levels) -> pd.Series | pd.Categorical:
    places = codebook.codes(column, unseen="mark")
    if (unseen := places == UNSEEN).any() and not has_codes(column):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        if numbers.notna().all():
            return numbers
    codebook.refuse_unseen(column, unseen)
    return pd.Categorical.from_codes(places, pd.Index(codebook.values, dtype=object), ordered=True)
