"""The interface of a user's own term, which is stated in the columns of a table."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.core.priors.base import Prior
from jaxrr.errors import InputError, listed
from jaxrr.models.data.records import combinations

RESERVED = ("Intercept", "cutpoints", "coefficients", "previous", "likelihood", "wave", "step")


class TableTerm:
    """A set of effects with one prior, which `terms=` adds to a model's linear predictor.

    Each combination of labels in `columns` has an effect, and one that the survey lacks has its
    effect drawn from the prior. A subclass that defines `basis` has instead an effect for each
    column of that basis.

    Attributes:
        name: that of the effects. A hyperparameter of the prior is reported as `<name>_<its name>`.
        columns: those that the term reads, in the survey and in any cells.
        prior: of the effects, on the scale of the linear predictor.
        by_wave: whether each wave has its own effects.
        by_step: whether each step of an ordinal response has its own effects.
    """

    name: str
    columns: Sequence[str]
    prior: Prior
    by_wave: bool = False
    by_step: bool = False

    def basis(self, table: pd.DataFrame) -> Any:
        """Compute the numbers that the effects multiply, each row's from that row alone.

        Args:
            table: some rows of `columns`.

        Returns:
            An array [row, effect], or a DataFrame whose column names label the effects.
        """
        raise NotImplementedError

    @property
    def has_basis(self) -> bool:
        """Whether the class defines `basis`."""
        return type(self).basis is not TableTerm.basis


def checked_terms(terms: Any) -> tuple[TableTerm, ...]:
    """Copy the argument `terms`, refusing any term that lacks a name, columns or a prior."""
    if not isinstance(terms, list | tuple) or not all(isinstance(t, TableTerm) for t in terms):
        raise InputError(
            f"Give terms as a list of instances of subclasses of jaxrr.TableTerm, not {terms!r}."
        )
    for term in terms:
        kind, name = type(term).__name__, getattr(term, "name", None)
        columns = getattr(term, "columns", None)
        if not isinstance(name, str) or name in ("", *RESERVED):
            raise InputError(
                f"Give {kind} a `name` for its effects, but not {listed(RESERVED, 9)}."
            )
        if not (isinstance(columns, list | tuple) and {*map(type, columns)} == {str}):
            raise InputError(f"Give {kind} the `columns` that it reads, as a list of their names.")
        if not isinstance(getattr(term, "prior", None), Prior):
            raise InputError(
                f"Give {kind} a `prior` that is a jaxrr.kernels.Prior, such as "
                "Exchangeable(HalfNormal(1.0))."
            )
    return tuple(map(copy, terms))


def basis_labels(term: TableTerm, frame: pd.DataFrame) -> list[str]:
    """Learn the labels of a term's effects, and refuse a basis that depends on the other rows."""
    whole = _basis(term, frame)
    for rows in (slice(1), slice(-1, None)):
        part = _basis(term, frame.iloc[rows])
        if list(part) != list(whole) or not np.allclose(part, whole.iloc[rows], atol=1e-6):
            raise InputError(
                f"{type(term).__name__}.basis gives a row other values alone than in the whole "
                "table, so cells would not be read as the survey was. Keep any centre, scale, "
                "knots or labels as attributes of the term."
            )
    return list(map(str, whole.columns))


def with_bases(
    terms: Sequence[TableTerm], frame: pd.DataFrame, pattern: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Split the covariate patterns by the terms' columns, and append their bases to the values.

    Args:
        terms: those that have a basis.
        frame: the table.
        pattern, values: each row's pattern of the formula's covariates, and each pattern's values.
    """
    if not terms:
        return pattern, values
    codes = [pd.factorize(frame[name])[0] for term in terms for name in term.columns]
    finer, example = combinations([pattern, *codes])
    bases = [_basis(term, frame.iloc[example]).to_numpy(values.dtype) for term in terms]
    return finer.astype(np.int32), np.hstack([values[pattern[example]], *bases])


def _basis(term: TableTerm, frame: pd.DataFrame) -> pd.DataFrame:
    method = f"{type(term).__name__}.basis"
    try:
        given = term.basis(frame[list(term.columns)])
        values = np.asarray(given, float)
    except Exception as error:
        raise InputError(
            f"{method} must give numbers for the columns {listed(term.columns)}, but failed with "
            f"{type(error).__name__}: {error}"
        ) from error
    if values.ndim != 2 or len(values) != len(frame) or not values.size:
        raise InputError(
            f"{method} must give the shape ({len(frame)}, effects), not {values.shape}."
        )
    if not (finite := np.isfinite(values).all(axis=1)).all():
        row = frame[list(term.columns)].iloc[finite.argmin()].to_dict()
        raise InputError(f"{method} is not finite for {row}. Change it, or drop such rows.")
    return pd.DataFrame(values, columns=getattr(given, "columns", range(1, values.shape[1] + 1)))
