"""Stata, SPSS and SAS files, with their value labels."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from jaxrr.tables.columns import matching_columns
from jaxrr.tables.missing import declared_among, without_codes
from jaxrr.tables.request import Request, TableFile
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
_SPSS_PERIOD = re.compile("MOYR|QYR|WKYR")
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}


def read_labelled(file: TableFile, request: Request) -> pd.DataFrame:
    """Read a Stata, SPSS or SAS file, keeping its value labels."""
    path, suffix = file.path, file.path.suffix.lower()
    read = getattr(pyreadstat, READERS[suffix])
    # A portable file brings its own table of characters.
    stated = file.encoding and suffix != ".por"
    options: Any = {"encoding": codecs.lookup(str(file.encoding)).name} if stated else {}
    about = read(path, metadataonly=True, **options)[1]
    header, displays = about.column_names, about.original_variable_types
    wanted = request.resolve(header)
    periods = [one for one in displays.values() if _SPSS_PERIOD.match(one or "")]
    names = [header[one.place] for one in wanted]
    stored, about = read(path, usecols=names, extra_date_formats=periods, **options)
    labels = about.variable_value_labels
    catalogs = [path.with_suffix(".sas7bcat"), path.parent / "formats.sas7bcat"]
    if suffix == ".sas7bdat" and (catalog := next(filter(Path.exists, catalogs), None)):
        formats = pyreadstat.read_sas7bcat(catalog, **options)[1].value_labels
        labels = {name: formats.get(one, {}) for name, one in about.variable_to_label.items()}
    columns, kept = {}, {}
    for one, name in zip(wanted, names, strict=True):
        column = stored[name].infer_objects().rename(one.name)
        column, known = _without_declared(column, labels.get(name, {}), one.missing)
        columns[one.name], kept[one.name] = _labelled(_stata_dates(column, displays[name]), known)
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


def _without_declared(
    column: pd.Series, texts: Mapping[Any, str], missing: set[Hashable]
) -> tuple[pd.Series, list[Labelled]]:
    """The column and its labelled values, without those that are declared missing."""
    labels = [Labelled(tidy(text) or str(code), plain(code)) for code, text in texts.items()]
    # Stata's .a to .z have labels too, and are missing already.
    labels = [one for one in labels if isinstance(one.code, str) == (column.dtype.kind == "O")]
    gone = set(map(code_of, declared_among(labels, missing, column.name)))
    return without_codes(column, missing | gone), [x for x in labels if code_of(x) not in gone]


def _labelled(column: pd.Series, labels: list[Labelled]) -> tuple[pd.Series, list[Labelled]]:
    """An ordered categorical in the order of the codes, or else numbers and their few labels."""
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
    if not (unit := re.match(r"%-?t?([dwmqh])", display or "")) or column.dtype.kind not in "iuf":
        return column
    count = column.fillna(0).to_numpy(np.int64)
    # Each of its years has 52 weeks, the last of which is longer.
    weekly = (12 * (count // 52), 7 * (count % 52)) if unit[1] == "w" else None
    months, days = weekly or (count * _STATA_MONTHS.get(unit[1], 0), count * (unit[1] == "d"))
    dates = (np.datetime64("1960-01") + months).astype("datetime64[D]") + days
    return pd.Series(dates.astype("datetime64[us]")).where(column.notna())
