"""A formula's columns, learnt from one table and applied to any other."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.formulas.checks import (
    MOST_LEVELS,
    notes_on_missing_codes,
    notes_on_numbers,
    refuse_many_levels,
    refuse_numbers_as_text,
    rounded_ranges,
)
from jaxrr.formulas.codebooks import learn_codebooks, recoded
from jaxrr.formulas.collinearity import refuse_collinear
from jaxrr.formulas.columns import empty_cells
from jaxrr.formulas.expressions import Call, Column, column_roles, columns_in
from jaxrr.formulas.inputs import Input, naming_failures
from jaxrr.formulas.layout import Layout, Values
from jaxrr.formulas.parsing import Formula, parse
from jaxrr.formulas.patterns import covariate_columns, distinct_patterns
from jaxrr.formulas.scaling import centre_and_scale, empty_matrix, slope_scale, standardised
from jaxrr.formulas.varying import Varying
from jaxrr.tables.labels import Levels


@dataclass(frozen=True, eq=False)
class Covariates:
    """Encodes rows as (column - centre) / scale, without a column for the intercept.

    The ordinary columns come first, and `names`, `terms` and `factors` describe only those. Then
    come the penalised columns of `smooths`, the slopes of `varying`, and last the `offset`.

    Columns of zeros and ones, smooths and the offset keep centre 0 and scale 1. Other ordinary
    columns have SD 1 over the rows of the fit, and mean 0 if the formula has an intercept. Other
    slopes have a root mean square of 1, and are not centred.

    Attributes:
        formula: The parsed formula.
        centre: What is subtracted from each column.
        scale: What each column is then divided by.
        notes: Remarks for the user on what may be a mistake in the data or the formula.
        ranges: The least and the greatest value, rounded outwards, of each column of the table
            that enters as a number other than in an offset.
        codebooks: The labels and codes of each labelled column that enters as a number.
    """

    formula: Formula
    centre: np.ndarray
    scale: np.ndarray
    notes: list[str]
    ranges: dict[str, list[float]]
    codebooks: dict[str, Levels]
    _inputs: dict[str, Input] = field(repr=False)
    _layout: Layout = field(repr=False)

    @classmethod
    def learn(cls, formula: Formula | str, frame: pd.DataFrame) -> Self:
        """Learn the levels, knots and scales of a formula's columns from a table.

        Args:
            formula: The formula, as text or parsed.
            frame: The rows of the fit, with no missing covariate.
        """
        return cls.learn_and_encode(formula, frame)[0]

    @classmethod
    def learn_and_encode(
        cls, formula: Formula | str, frame: pd.DataFrame, frequencies: np.ndarray | None = None
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """Return what `learn` gives, and what `encode` gives for the same table, in one pass.

        Args:
            formula: The formula, as text or parsed.
            frame: The rows of the fit, with no missing covariate.
            frequencies: How many answers each row stands for, by default one.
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
        shares = counts / counts.sum()
        layout = Layout.learn(formula, inputs, values, shares)
        n_ordinary, slopes = len(layout.ordinary), layout.slope_columns
        matrix = empty_matrix(len(patterns), layout.width)
        centre, scale = np.zeros(layout.width), np.ones(layout.width)
        for at, (name, column) in enumerate(layout.columns(inputs, values)):
            if at < n_ordinary:
                centre[at], scale[at] = centre_and_scale(column, shares, formula.intercept)
            elif at in slopes:
                scale[at] = slope_scale(column, shares)
            matrix[:, at] = standardised(column, centre[at], scale[at], name)
        empty = {":".join(t): empty_cells([inputs[k] for k in t], values) for t in formula.terms}
        refuse_collinear(matrix[:, :n_ordinary], formula.intercept, layout.ordinary, empty)
        notes = _notes(formula, inputs, values, empty)
        ranges = _ranges(formula, inputs, patterns)
        codebooks = learn_codebooks(columns, _roles(formula, inputs)["number"])
        return cls(formula, centre, scale, notes, ranges, codebooks, inputs, layout), index, matrix

    def encode(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's pattern, as int32, and the float32 values [pattern, column].

        Args:
            frame: Any table that has the formula's variables, with none missing.
        """
        columns = covariate_columns(frame, self.formula.variables)
        index, patterns = distinct_patterns(recoded(columns, self.codebooks))
        matrix = empty_matrix(len(patterns), self._layout.width)
        if len(patterns):
            values = {label: one.values(patterns) for label, one in self._inputs.items()}
            for at, (name, column) in enumerate(self._layout.columns(self._inputs, values)):
                matrix[:, at] = standardised(column, self.centre[at], self.scale[at], name)
        return index, matrix

    @property
    def intercept(self) -> bool:
        """This says whether the model has an intercept."""
        return self.formula.intercept

    @property
    def names(self) -> list[str]:
        """These are the names of the ordinary columns."""
        return [product.name for product in self._layout.ordinary]

    @property
    def terms(self) -> dict[str, list[int]]:
        """These are the positions of each ordinary term's columns."""
        terms: dict[str, list[int]] = {}
        for at, product in enumerate(self._layout.ordinary):
            terms.setdefault(product.term, []).append(at)
        return terms

    @property
    def constant_columns(self) -> list[int]:
        """These are the positions of any columns that add up to 1, in place of an intercept."""
        for term in () if self.intercept else self.formula.terms:
            if all(self._inputs[label].levels is not None for label in term):
                return self.terms[":".join(term)]
        return []

    @property
    def smooths(self) -> dict[str, tuple[int, ...]]:
        """These are the positions of each smooth's penalised columns, by a label like "s(age)"."""
        return self._layout.smooth_columns

    @property
    def slopes(self) -> range:
        """These are the positions of the columns that varying slopes multiply."""
        return self._layout.slope_columns

    @property
    def slope_names(self) -> list[str]:
        """These are the names of those columns."""
        return [product.name for product in self._layout.slopes]

    @property
    def coefficient_columns(self) -> int:
        """This is the number of ordinary and penalised columns, which come first."""
        return self.slopes.start

    @property
    def varying(self) -> tuple[Varying, ...]:
        """These are the sets of correlated effects that vary by group, in the formula's order."""
        return self._layout.varying

    @property
    def offset(self) -> int | None:
        """This is the position of the sum of the offsets, which is last, or None without one."""
        return self._layout.width - 1 if self.formula.offsets else None

    @property
    def roles(self) -> dict[str, list[str]]:
        """These are the table's columns that are used as a "label", and as a "number"."""
        return _roles(self.formula, self._inputs)

    @property
    def kept_labels(self) -> list[tuple[str, str, int]]:
        """This lists each input, each column that it reads, and the most labels that it keeps."""
        kept = []
        for label, one in self._inputs.items():
            sets = [
                item["labels"] for item in one.memory if isinstance(item, dict) and "labels" in item
            ]
            most = max(map(len, [one.levels or (), *sets]))
            kept += [(label, column, most) for column in columns_in(one.expression)]
        return kept

    @property
    def classed(self) -> set[str]:
        """These are the table's columns that enter, somewhere, as categories."""
        inputs = [one for one in self._inputs.values() if one.levels is not None]
        return {name for one in inputs for name in columns_in(one.expression)}

    @property
    def factors(self) -> dict[str, Levels]:
        """These are the levels of each ordinary term that is one categorical variable.

        Its columns are the levels after the first, or all of them where it stands in for a
        missing intercept.
        """
        alone = [self._inputs[term[0]] for term in self.formula.terms if len(term) == 1]
        return {one.label: one.levels for one in alone if one.levels and not one.logical}

    @property
    def ordered(self) -> tuple[str, ...]:
        """These are the `factors` whose levels have an order."""
        return tuple(label for label in self.factors if self._inputs[label].ordered)

    def to_json(self) -> dict[str, Any]:
        """Return all that was learnt as plain values, which `from_json` reads."""
        return {
            "formula": self.formula.text,
            "inputs": {label: one.to_json() for label, one in self._inputs.items()},
            **self._layout.to_json(),
            "centre": self.centre.tolist(),
            "scale": self.scale.tolist(),
            "notes": list(self.notes),
            "ranges": self.ranges,
            "codebooks": {name: one.to_json() for name, one in self.codebooks.items()},
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild the covariates.

        The formula is parsed anew, so a file can name only the listed functions.

        Args:
            saved: What `to_json` returned.
        """
        try:
            formula = parse(saved["formula"])
            inputs = {
                label: Input.from_json(label, expression, saved["inputs"][label])
                for label, expression in formula.inputs.items()
            }
            layout = Layout.from_json(formula, saved)
            centre, scale = (np.array(saved[key], float) for key in ("centre", "scale"))
            if not len(centre) == len(scale) == layout.width:
                raise ValueError("the scales do not fit the columns")
            notes, ranges = list(saved["notes"]), dict(saved.get("ranges", {}))
            codebooks = {k: Levels.from_json(one) for k, one in saved.get("codebooks", {}).items()}
            return cls(formula, centre, scale, notes, ranges, codebooks, inputs, layout)
        except InputError:
            raise
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"The saved covariates are damaged ({error!r}). Fit again.") from None


def _roles(formula: Formula, inputs: Mapping[str, Input]) -> dict[str, list[str]]:
    roles = {"label": formula.used_as("label"), "number": formula.used_as("number")}
    for one in inputs.values():
        bare = [name for name, role in column_roles(one.expression) if role is None]
        roles["number" if one.levels is None and not one.memory else "label"] += bare
    return roles


def _ranges(
    formula: Formula, inputs: Mapping[str, Input], patterns: pd.DataFrame
) -> dict[str, list[float]]:
    """An offset gives no range, since the cells' exposure may well be on another scale."""
    others = {label: one for label, one in inputs.items() if label not in formula.offsets}
    without = replace(formula, offsets=(), inputs={k: one.expression for k, one in others.items()})
    return rounded_ranges(patterns, _roles(without, others)["number"])


def _refuse_identifiers_early(columns: pd.DataFrame) -> None:
    """On the first rows, since grouping by a million labels would take seconds."""
    for name, column in columns.head(20 * MOST_LEVELS).items():
        if column.dtype.kind in "OU" and column.nunique() > MOST_LEVELS:
            with naming_failures(str(name)):
                refuse_numbers_as_text(column)
                refuse_many_levels(column)


def _notes(
    formula: Formula, inputs: Mapping[str, Input], values: Values, empty: Mapping[str, list[str]]
) -> list[str]:
    smoothed = {smooth.variable for smooth in formula.smooths}
    notes = [
        note
        for label, one in inputs.items()
        if isinstance(one.expression, Column) and one.levels is None
        for note in notes_on_numbers(label, values[label][:, 0], label in smoothed)
    ]
    for label in formula.offsets:
        match inputs[label].expression:
            case Call(arguments=(Column(name),)) if name not in inputs:
                notes += notes_on_missing_codes(name, values[label][:, 0])
    return notes + [
        f"No row has {listed(cells)}, so there the interaction {term} rests on its prior."
        for term, cells in empty.items()
        if cells
    ]
