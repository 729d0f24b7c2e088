"""Stata, SPSS and SAS files, with their value labels."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from jaxrr.tables.columns import matching_columns
from jaxrr.tables.missing import declared_among, without_codes
from jaxrr.tables.request import Request, TableFile, Wanted
from jaxrr.tables.spelling import Labelled, code_of, distinct, for_rows, is_blank, plain, tidy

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
_VALUE_LABELS = "jaxrr_value_labels"
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}


def read_labelled(file: TableFile, request: Request) -> pd.DataFrame:
    path, suffix = file.path, file.path.suffix.lower()
    read = getattr(pyreadstat, READERS[suffix])
    # A portable file brings its own table of characters.
    stated = file.encoding and suffix != ".por"
    options: Any = {"encoding": codecs.lookup(str(file.encoding)).name} if stated else {}
    header = read(path, metadataonly=True, **options)[1].column_names
    wanted = request.resolve(header)
    stored, about = read(path, usecols=[header[one.place] for one in wanted], **options)
    labels = about.variable_value_labels
    catalogs = filter(
        Path.exists, [path.with_suffix(".sas7bcat"), path.parent / "formats.sas7bcat"]
    )
    if suffix == ".sas7bdat" and (catalog := next(catalogs, None)):
        formats = pyreadstat.read_sas7bcat(catalog, **options)[1].value_labels
        labels = {name: formats.get(one, {}) for name, one in about.variable_to_label.items()}
    columns, kept = {}, {}
    for one in wanted:
        name = header[one.place]
        column = _stata_dates(stored[name].infer_objects(), about.original_variable_types[name])
        columns[one.name], kept[one.name] = _with_labels(column, labels.get(name, {}), one)
    frame = pd.DataFrame(columns, copy=False)
    # A column of numbers has no other place for its labels. They are one string, because pandas
    # deep-copies `attrs` in every operation.
    pairs = {name: [[one, one.code] for one in values] for name, values in kept.items() if values}
    frame.attrs = {_VALUE_LABELS: json.dumps(pairs)} if pairs else {}
    return frame


def value_labels(column: pd.Series) -> list[Labelled]:
    """The labelled values of a column that was read as numbers."""
    pairs = json.loads(column.attrs.get(_VALUE_LABELS, "{}"))
    places = matching_columns(list(pairs), column.name)
    return [Labelled(*pair) for pair in list(pairs.values())[places[0]]] if places else []


def _with_labels(
    column: pd.Series, texts: Mapping[Any, str], wanted: Wanted
) -> tuple[pd.Series, list[Labelled]]:
    """An ordered categorical in the order of the codes, or else numbers and their few labels."""
    numeric = pd.api.types.is_numeric_dtype(column)
    # Stata's .a to .z have labels too, and are missing already.
    labels = [Labelled(tidy(text) or str(code), plain(code)) for code, text in texts.items()]
    labels = [one for one in labels if isinstance(one.code, str) != numeric]
    gone = wanted.missing | set(map(code_of, declared_among(labels, wanted.missing, wanted.name)))
    column, labels = (
        without_codes(column, gone),
        [one for one in labels if code_of(one) not in gone],
    )
    by_code: dict[Any, str] = {one.code: one for one in labels}
    places, values = distinct(column if labels else column[:0])
    used = {value for value in values if not is_blank(value)}
    if not used & by_code.keys() or len(used - by_code.keys()) > max(_MOST_UNLABELLED, len(labels)):
        return column, labels
    by_code = {code: by_code.get(code, str(code)) for code in sorted(used | by_code.keys())}
    uses, rank = Counter(by_code.values()), {code: at for at, code in enumerate(by_code)}
    named = [one if uses[one] == 1 else Labelled(f"{one} ({c})", c) for c, one in by_code.items()]
    ranks = for_rows((rank.get(value, -1) for value in values), places, -1, np.int32)
    return pd.Series(pd.Categorical.from_codes(ranks, pd.Index(named, dtype=object), True)), []


def _stata_dates(column: pd.Series, display: str | None) -> pd.Series:
    """Stata stores a date as the days, weeks, months, quarters or half-years since 1960."""
    if not (unit := re.match(r"%-?t([dwmqh])", display or "")) or column.dtype.kind not in "iuf":
        return column
    count = column.fillna(0).to_numpy(np.int64)
    # Each of its years has 52 weeks, the last of which is longer.
    weekly = (12 * (count // 52), 7 * (count % 52)) if unit[1] == "w" else None
    months, days = weekly or (count * _STATA_MONTHS.get(unit[1], 0), count * (unit[1] == "d"))
    dates = (np.datetime64("1960-01") + months).astype("datetime64[D]") + days
    return pd.Series(dates.astype("datetime64[us]")).where(column.notna())
