"""A formula's fixed part, learnt from one table and applied to any other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.formulas.checks import (
    MOST_LEVELS,
    notes_on_numbers,
    refuse_many_levels,
    refuse_numbers_as_text,
    rounded_ranges,
)
from jaxrr.formulas.collinearity import dependent_columns
from jaxrr.formulas.columns import Product, empty_cells, lay_out
from jaxrr.formulas.expressions import Column, column_roles, columns_in
from jaxrr.formulas.inputs import Input, naming_failures
from jaxrr.formulas.parsing import Formula, parse
from jaxrr.formulas.patterns import covariate_columns, distinct_patterns
from jaxrr.tables.labels import Levels

_MOST_VALUES = 10**9
Values = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Covariates:
    """Encodes rows as (column - centre) / scale, without a column for the intercept.

    Columns of zeros and ones keep centre 0 and scale 1. The others have SD 1 over the rows of
    the fit, and mean 0 if the formula has an intercept. `ranges` has the least and the greatest
    value of each column of the table that enters as a number.
    """

    formula: Formula
    centre: np.ndarray
    scale: np.ndarray
    notes: list[str]
    ranges: dict[str, list[float]]
    _inputs: dict[str, Input] = field(repr=False)
    _products: list[Product] = field(repr=False)

    @classmethod
    def learn(cls, formula: Formula | str, frame: pd.DataFrame) -> Self:
        """Learn levels, knots and scales from a table with no missing covariate."""
        return cls.learn_and_encode(formula, frame)[0]

    @classmethod
    def learn_and_encode(
        cls, formula: Formula | str, frame: pd.DataFrame, frequencies: np.ndarray | None = None
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """`learn`, and what `encode` gives for the same table, for the price of one.

        `frequencies` says how many answers each row stands for.
        """
        formula = formula if isinstance(formula, Formula) else parse(formula)
        if not len(frame):
            raise InputError("The data have no rows.")
        columns = covariate_columns(frame, formula.variables)
        _refuse_identifiers_early(columns)
        index, patterns = distinct_patterns(columns)
        counts = np.bincount(index, frequencies).astype(np.int64)
        inputs, values = {}, {}
        for label, expression in formula.inputs.items():
            inputs[label], values[label] = Input.learn(label, expression, patterns, counts)
        widths = {k: len(one.levels or values[k][0]) for k, one in inputs.items()}
        products = lay_out(formula, inputs, widths)
        matrix = _empty_matrix(len(patterns), len(products))
        centre, scale = np.zeros(len(products)), np.ones(len(products))
        shares = counts / counts.sum()
        for at, product in enumerate(products):
            column = product.values(inputs, values)
            centre[at], scale[at] = _centre_and_scale(column, shares, formula.intercept)
            matrix[:, at] = _scaled(column, centre[at], scale[at], product.name)
        empty = {":".join(t): empty_cells([inputs[k] for k in t], values) for t in formula.terms}
        _refuse_collinear(matrix, formula.intercept, products, empty)
        notes = _notes(inputs, values, empty)
        ranges = rounded_ranges(patterns, _roles(formula, inputs)["number"])
        return cls(formula, centre, scale, notes, ranges, inputs, products), index, matrix

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's pattern, as int32, and the float32 values [pattern, column]."""
        index, patterns = distinct_patterns(covariate_columns(frame, self.formula.variables))
        matrix = _empty_matrix(len(patterns), len(self._products))
        if len(patterns):
            values = {label: one.values(patterns) for label, one in self._inputs.items()}
            for at, product in enumerate(self._products):
                column = product.values(self._inputs, values)
                matrix[:, at] = _scaled(column, self.centre[at], self.scale[at], product.name)
        return index, matrix

    @property
    def intercept(self) -> bool:
        return self.formula.intercept

    @property
    def names(self) -> list[str]:
        return [product.name for product in self._products]

    @property
    def terms(self) -> dict[str, list[int]]:
        """The positions of each term's columns."""
        terms: dict[str, list[int]] = {}
        for at, product in enumerate(self._products):
            terms.setdefault(product.term, []).append(at)
        return terms

    @property
    def roles(self) -> dict[str, list[str]]:
        """The table's columns that are used as a "label", and those used as a "number"."""
        return _roles(self.formula, self._inputs)

    @property
    def kept_labels(self) -> list[tuple[str, str, int]]:
        """Each input, each column that it is made from, and the most labels that it remembers."""
        kept = []
        for label, one in self._inputs.items():
            sets = [item["labels"] for item in one.memory if isinstance(item, dict) and "labels" in item]
            most = max(map(len, [one.levels or (), *sets]))
            kept += [(label, column, most) for column in columns_in(one.expression)]
        return kept

    @property
    def classed(self) -> set[str]:
        """The table's columns that enter, somewhere, as categories."""
        inputs = [one for one in self._inputs.values() if one.levels is not None]
        return {name for one in inputs for name in columns_in(one.expression)}

    @property
    def factors(self) -> dict[str, Levels]:
        """The levels of each term that is one categorical variable.

        Its columns are the levels after the first, or all of them where it stands in for a
        missing intercept.
        """
        alone = [self._inputs[term[0]] for term in self.formula.terms if len(term) == 1]
        return {one.label: one.levels for one in alone if one.levels and not one.logical}

    @property
    def ordered(self) -> tuple[str, ...]:
        """Those of `factors` whose levels have an order."""
        return tuple(label for label in self.factors if self._inputs[label].ordered)

    def to_json(self) -> dict[str, Any]:
        return {
            "formula": self.formula.text,
            "inputs": {label: one.to_json() for label, one in self._inputs.items()},
            "columns": [
                {"name": one.name, "term": one.term, "parts": list(map(list, one.parts))}
                for one in self._products
            ],
            "centre": self.centre.tolist(),
            "scale": self.scale.tolist(),
            "notes": list(self.notes),
            "ranges": self.ranges,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """The formula is parsed anew, so a file can name only the listed functions."""
        try:
            formula = parse(saved["formula"])
            inputs = {
                label: Input.from_json(label, expression, saved["inputs"][label])
                for label, expression in formula.inputs.items()
            }
            products = [
                Product(one["name"], one["term"], tuple(map(tuple, one["parts"])))
                for one in saved["columns"]
            ]
            centre, scale = (np.array(saved[key], float) for key in ("centre", "scale"))
            ranges = dict(saved.get("ranges", {}))
            return cls(formula, centre, scale, list(saved["notes"]), ranges, inputs, products)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"The saved covariates are damaged ({error!r}). Fit again.") from None


def _roles(formula: Formula, inputs: Mapping[str, Input]) -> dict[str, list[str]]:
    roles = {"label": formula.used_as("label"), "number": formula.used_as("number")}
    for one in inputs.values():
        bare = [name for name, role in column_roles(one.expression) if role is None]
        roles["number" if one.levels is None and not one.memory else "label"] += bare
    return roles


def _refuse_identifiers_early(columns: pd.DataFrame) -> None:
    """On the first rows, since grouping by a million labels would take seconds."""
    for name, column in columns.head(20 * MOST_LEVELS).items():
        if column.dtype.kind in "OU" and column.nunique() > MOST_LEVELS:
            with naming_failures(str(name)):
                refuse_numbers_as_text(column)
                refuse_many_levels(column)


def _empty_matrix(n_patterns: int, n_columns: int) -> np.ndarray:
    if n_patterns * n_columns > _MOST_VALUES:
        raise InputError(
            f"{n_patterns:,} distinct rows of {n_columns:,} covariate columns pass the limit of "
            f"{_MOST_VALUES:,} values. Round the continuous covariates, or enter a factor with "
            "many levels as (1 | group)."
        )
    return np.empty((n_patterns, n_columns), np.float32, order="F")


def _centre_and_scale(
    column: np.ndarray, shares: np.ndarray, intercept: bool
) -> tuple[float, float]:
    if np.all((column == 0) | (column == 1)):
        return 0, 1
    with np.errstate(all="ignore"):
        mean = shares @ column
        spread = np.sqrt(shares @ (column - mean) ** 2)
    if spread <= 1e-13 * abs(mean):
        return 0, abs(mean)
    return mean * intercept, spread


def _scaled(column: np.ndarray, centre: float, scale: float, name: str) -> np.ndarray:
    with np.errstate(all="ignore"):
        scaled = ((column - centre) / scale).astype(np.float32)
    if not (np.isfinite(scale) and np.isfinite(scaled).all()):
        raise InputError(f"{name} is too large to compute with. Rescale it, or drop wild values.")
    return scaled


def _refuse_collinear(
    matrix: np.ndarray, intercept: bool, products: list[Product], empty: Mapping[str, list[str]]
) -> None:
    """An interaction with empty cells passes: its prior gives those cells their honest width."""
    for at, others in dependent_columns(matrix, intercept):
        name, term, _ = products[at]
        if empty[term]:
            continue
        if others in ([], [-1]):
            raise InputError(f"{name} is the same in every row. Leave {term} out of the formula.")
        names = [products[other].name for other in others if other >= 0]
        raise InputError(
            f"Collinear columns: {name!r} is determined by {listed(names, 8)}, so their effects "
            f"cannot be told apart. Leave out {term} or one of the others."
        )


def _notes(
    inputs: Mapping[str, Input], values: Values, empty: Mapping[str, list[str]]
) -> list[str]:
    notes = [
        note
        for label, one in inputs.items()
        if isinstance(one.expression, Column) and one.levels is None
        for note in notes_on_numbers(label, values[label][:, 0])
    ]
    return notes + [
        f"No row has {listed(cells)}, so there the interaction {term} rests on its prior."
        for term, cells in empty.items()
        if cells
    ]
