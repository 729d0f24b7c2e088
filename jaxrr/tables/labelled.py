"""Stata, SPSS and SAS files, with their value labels."""

from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from jaxrr.tables.missing import without_codes
from jaxrr.tables.spelling import distinct, for_rows, is_blank, plain, tidy, value_key

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
# A scale of 0 to 10 may label only its ends; an age that labels only "90 or more" is a number.
_MOST_UNLABELLED = 11


def column_names(path: Path) -> list[str]:
    return _read(path, metadataonly=True)[1].column_names


def read_codes(path: Path, names: list[str]) -> tuple[pd.DataFrame, dict[str, dict[Any, str]]]:
    """These columns as stored, and the value labels of each."""
    frame, about = _read(path, usecols=names)
    # SAS keeps its labels in a catalog beside the data.
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if path.suffix.lower() == ".sas7bdat" and (
        catalog := next(filter(Path.exists, catalogs), None)
    ):
        formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
        return frame, {name: formats.get(one, {}) for name, one in about.variable_to_label.items()}
    return frame, about.variable_value_labels


def _read(path: Path, **options: Any) -> tuple[pd.DataFrame, Any]:
    return getattr(pyreadstat, READERS[path.suffix.lower()])(path, **options)


def with_labels(
    column: pd.Series, labels: Mapping[Any, str], missing: set[Hashable]
) -> tuple[pd.Series, dict[str, Any]]:
    """An ordered categorical in code order, and the code of each label."""
    numeric = pd.api.types.is_numeric_dtype(column.infer_objects())
    # Stata's .a to .z have labels too, and are missing already.
    labels = {plain(code): tidy(text) for code, text in labels.items()}
    labels = {code: text for code, text in labels.items() if isinstance(code, str) != numeric}
    missing = missing | {value_key(c) for c, text in labels.items() if value_key(text) in missing}
    labels = {code: text for code, text in labels.items() if value_key(code) not in missing}
    column = without_codes(column.infer_objects(), missing)
    if not labels:
        return column, {}
    places, values = distinct(column)
    used = {value for value in values if not is_blank(value)}
    if not used & labels.keys() or len(used - labels.keys()) > max(_MOST_UNLABELLED, len(labels)):
        return column, {}
    texts = {code: labels.get(code) or str(code) for code in sorted(used | labels.keys())}
    uses = Counter(texts.values())
    codes = {text if uses[text] == 1 else f"{text} ({code})": code for code, text in texts.items()}
    rank = {code: at for at, code in enumerate(texts)}
    ranks = for_rows((rank.get(value, -1) for value in values), places, -1, np.int32)
    return pd.Series(pd.Categorical.from_codes(ranks, list(codes), ordered=True)), codes
