"""Short digests of values, which are the same in every process and on every machine."""

import hashlib
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.tables.spelling import Labelled, code_of


def digest(*parts: object) -> str:
    """Digest arrays and plain values. Stored folders rest on this, so it must not change."""
    total = hashlib.sha256()
    for part in parts:
        # Floats are rounded, so that another machine's last bits do not make another study.
        if isinstance(part, np.ndarray) and part.dtype.kind == "f":
            part = part.astype(np.float32)
        total.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return total.hexdigest()[:16]


def values_digest(values: Any) -> str:
    """Digest a column's values, whichever dtype holds them."""
    try:
        codes, distinct = pd.factorize(column := pd.Series(values))
    except (TypeError, NotImplementedError):  # its cells are lists or dictionaries
        return digest([np.asarray(cell, object).tolist() for cell in column])
    if any(isinstance(label, Labelled) for label in distinct):
        return digest(codes.astype(np.int64), [(str(one), code_of(one)) for one in distinct])
    labels = pd.Series(np.asarray(distinct))
    if labels.dtype.kind not in "biuf" and not all(isinstance(x, Real | Decimal) for x in labels):
        return digest(codes.astype(np.int64), [str(label) for label in labels])
    numbers = np.append(labels.to_numpy(float), np.nan)[codes]
    if labels.dtype.kind in "iu" and (np.abs(numbers) >= 2**53).any():  # long identifiers
        return digest(codes.astype(np.int64), labels.tolist())
    # Fractions keep seven digits, which a CSV file or float32 does too. Adding 0 turns −0 into 0.
    fractional = numbers != np.round(numbers)
    numbers[fractional] = numbers[fractional].astype(np.float32)
    return digest((numbers + 0.0).view(np.int64))


def order_digest(column: pd.Series) -> str | None:
    """Digest the order that a categorical gives its values. Other columns declare none."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    return values_digest(column.cat.categories)
