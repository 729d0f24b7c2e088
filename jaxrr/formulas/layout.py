"""The columns of the encoded matrix: ordinary ones, smooths, slopes, and last the offset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from jaxrr.errors import InputError
from jaxrr.formulas.columns import Product, lay_out
from jaxrr.formulas.inputs import Input, naming_failures
from jaxrr.formulas.parsing import Formula
from jaxrr.formulas.smooths import Smooth
from jaxrr.formulas.varying import Varying, lay_out_varying

Values = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Layout:
    """What each column of the encoded matrix holds, before it is centred and scaled.

    Attributes:
        formula: The formula that the columns stand for.
        ordinary: The columns that have a coefficient each.
        smooths: The penalised columns of each smooth, by label.
        slopes: The columns that varying effects multiply.
        varying: The sets of correlated effects.
    """

    formula: Formula
    ordinary: list[Product]
    smooths: dict[str, Smooth]
    slopes: list[Product]
    varying: tuple[Varying, ...]

    @classmethod
    def learn(
        cls, formula: Formula, inputs: Mapping[str, Input], values: Values, shares: np.ndarray
    ) -> Self:
        """Work out the columns from the data of the fit.

        Args:
            formula: The parsed formula.
            inputs: Its learnt variables, by label.
            values: Their values in each pattern.
            shares: The share of the rows that each pattern has.
        """
        widths = {k: len(one.levels or values[k][0]) for k, one in inputs.items()}
        for label in formula.offsets:
            with naming_failures(label):
                _require_one_number(inputs[label], widths[label])
        smooths = {}
        for label, variable, k in formula.smooths:
            with naming_failures(label):
                _require_one_number(inputs[variable], widths[variable])
                smooths[label] = Smooth.learn(values[variable][:, 0], shares, k)
        ordinary = lay_out(formula.terms, formula.intercept, inputs, widths)
        first = cls(formula, ordinary, smooths, [], ()).slope_columns.start
        varying, slopes = lay_out_varying(formula.group_terms, inputs, widths, first)
        _refuse_constant_slopes(slopes, inputs, values)
        return cls(formula, ordinary, smooths, slopes, varying)

    @property
    def smooth_columns(self) -> dict[str, tuple[int, ...]]:
        """These are the positions of each smooth's penalised columns, by label."""
        columns, start = {}, len(self.ordinary)
        for label, smooth in self.smooths.items():
            columns[label] = tuple(range(start, start + smooth.heights.shape[1]))
            start += len(columns[label])
        return columns

    @property
    def slope_columns(self) -> range:
        """These are the positions of the slopes' columns."""
        start = len(self.ordinary) + sum(map(len, self.smooth_columns.values()))
        return range(start, start + len(self.slopes))

    @property
    def width(self) -> int:
        """This is the number of columns of all kinds."""
        return self.slope_columns.stop + bool(self.formula.offsets)

    def columns(
        self, inputs: Mapping[str, Input], values: Values
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each column in turn, on the user's scale, with a name for messages.

        Args:
            inputs: The learnt variables, by label.
            values: Their values in each pattern.
        """
        for product in self.ordinary:
            yield product.name, product.values(inputs, values)
        for label, variable, _ in self.formula.smooths:
            for column in self.smooths[label].columns(values[variable][:, 0]).T:
                yield label, column
        for product in self.slopes:
            yield product.name, product.values(inputs, values)
        if offsets := self.formula.offsets:
            yield " + ".join(offsets), np.sum([values[label][:, 0] for label in offsets], axis=0)

    def to_json(self) -> dict[str, Any]:
        """Return everything but the formula as plain values."""
        return {
            "columns": [one.to_json() for one in self.ordinary],
            "smooths": {label: one.to_json() for label, one in self.smooths.items()},
            "slopes": [one.to_json() for one in self.slopes],
            "varying": [one.to_json() for one in self.varying],
        }

    @classmethod
    def from_json(cls, formula: Formula, saved: Mapping[str, Any]) -> Self:
        """Rebuild a layout. One with no smooths and no slopes needs only the key "columns".

        Args:
            formula: The formula that it was learnt for.
            saved: What `to_json` returned.
        """
        ordinary = [Product.from_json(one) for one in saved["columns"]]
        smooths = {k: Smooth.from_json(saved["smooths"][k]) for k, _, _ in formula.smooths}
        if any(term.terms for term in formula.group_terms):
            slopes = [Product.from_json(one) for one in saved["slopes"]]
            varying = tuple(Varying.from_json(one) for one in saved["varying"])
        else:
            varying, slopes = lay_out_varying(formula.group_terms, {}, {}, 0)
        return cls(formula, ordinary, smooths, slopes, varying)


def _refuse_constant_slopes(
    slopes: list[Product], inputs: Mapping[str, Input], values: Values
) -> None:
    """An interaction passes, since it may have an empty cell, whose effects rest on the prior."""
    for slope in slopes:
        if len(slope.parts) == 1 and not np.ptp(slope.values(inputs, values)):
            raise InputError(
                f"{slope.name} is the same in every row, so it has no slope. Leave {slope.term} "
                "out of the group term."
            )


def _require_one_number(variable: Input, width: int) -> None:
    if variable.levels is not None:
        raise InputError(
            f"it needs numbers, but {variable.label} holds categories. Convert them with "
            "as.numeric(), or enter them as an ordinary term."
        )
    if width != 1:
        raise InputError(f"it needs one number for each row, not {width}. Give it one column.")
