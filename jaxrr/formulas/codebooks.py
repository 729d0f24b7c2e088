"""The codes that a survey's labelled columns count as, applied to another table's labels."""

from collections.abc import Iterable, Mapping

import pandas as pd

from jaxrr.formulas.scope import has_codes, is_categorical
from jaxrr.tables.labels import UNSEEN, Levels
from jaxrr.tables.spelling import Labelled, value_key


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


def _recoded(column: pd.Series, codebook: Levels) -> pd.Categorical:
    unseen = column[codebook.codes(column, unseen="mark") == UNSEEN]
    numbers = tuple(filter(_is_bare_number, Levels.of(unseen).values))
    known = Levels(codebook.values + numbers)
    labels = pd.Index(known.values, dtype=object)
    return pd.Categorical.from_codes(known.codes(column), labels, ordered=True)


def _is_bare_number(value: object) -> bool:
    return not isinstance(value, Labelled) and isinstance(value_key(value), int | float)
