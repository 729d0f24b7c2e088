"""One variable of a formula, as it was learnt: numbers, a truth value, or categories."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.formulas.checks import identifier_error, refuse_many_levels, refuse_numbers_as_text
from jaxrr.formulas.expressions import Expression, evaluate
from jaxrr.formulas.scope import Scope, finite, is_categorical
from jaxrr.formulas.tokens import quoted
from jaxrr.tables.labels import Levels
from jaxrr.tables.labels.levels import is_ordered

_TRUTH = Levels((False, True))
_MANY_ROWS = 20


@dataclass(frozen=True, eq=False)
class Input:
    """One variable of a formula, as it was learnt from the data of the fit.

    Its values are level codes [pattern] if it has `levels`, and else numbers [pattern, part].

    Attributes:
        label: The variable as the formula spells it.
        expression: The variable's expression.
        memory: What its functions learnt, such as means and knots, in the order of their calls.
        levels: Its categories, or None for numbers.
        ordered: Whether the categories have an order.
        logical: Whether it is true or false.
    """

    label: str
    expression: Expression
    memory: list
    levels: Levels | None = None
    ordered: bool = False
    logical: bool = False

    @classmethod
    def learn(
        cls, label: str, expression: Expression, patterns: pd.DataFrame, counts: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Learn a variable, and return it with its values in the patterns of the fit.

        Args:
            label: The variable as the formula spells it.
            expression: The variable's expression.
            patterns: The distinct rows of the covariates.
            counts: The number of rows that each pattern has.
        """
        scope = Scope(patterns, counts, [])
        with naming_failures(label):
            value = evaluate(expression, scope)
            if np.shape(value)[:1] != (len(patterns),) or isinstance(value, list):
                raise InputError("it must give a value for each row.")
            if is_categorical(value):
                levels = _levels(value, counts.sum())
                learnt = cls(label, expression, scope.memory, levels, is_ordered(value))
            elif value.dtype.kind == "b":
                learnt = cls(label, expression, scope.memory, _TRUTH, logical=True)
            else:
                learnt = cls(label, expression, scope.memory)
            return learnt, learnt._coded(value)

    def values(self, patterns: pd.DataFrame) -> np.ndarray:
        """Return the variable's level codes or numbers, using what it learnt.

        Args:
            patterns: The distinct rows of any table's covariates.
        """
        with naming_failures(self.label):
            return self._coded(evaluate(self.expression, Scope(patterns, None, self.memory)))

    def part_name(self, part: int, n_parts: int) -> str:
        """Name one level or basis column, such as "sex[male]" or "ns(age, 3)[2]".

        Args:
            part: Its position, from 0.
            n_parts: How many the variable has.
        """
        if self.logical:
            return self.label if part else f"!{self.label}"
        if self.levels is not None:
            return f"{self.label}[{self.levels.values[part]}]"
        return f"{self.label}[{part + 1}]" if n_parts > 1 else self.label

    def part(self, values: np.ndarray, part: int) -> np.ndarray:
        """Return one level's indicator, or one basis column.

        Args:
            values: What the method `values` returned.
            part: The position of the level or column, from 0.
        """
        return values[:, part] if self.levels is None else values == part

    def to_json(self) -> dict[str, Any]:
        """Return what was learnt as plain values."""
        return {
            "memory": self.memory,
            "levels": self.levels and self.levels.to_json(),
            "ordered": self.ordered,
            "logical": self.logical,
        }

    @classmethod
    def from_json(cls, label: str, expression: Expression, saved: Mapping[str, Any]) -> Self:
        """Rebuild a variable.

        Args:
            label: The variable as the formula spells it.
            expression: The variable's expression.
            saved: What `to_json` returned.
        """
        levels = saved["levels"] and Levels.from_json(saved["levels"])
        levels = _TRUTH if saved["logical"] else levels
        return cls(label, expression, saved["memory"], levels, saved["ordered"], saved["logical"])

    def _coded(self, value: Any) -> np.ndarray:
        if self.levels is not None:
            return self.levels.codes(value)
        values = finite(value)
        return values[:, None] if values.ndim == 1 else values


@contextmanager
def naming_failures(label: str) -> Iterator[None]:
    """Turn a failure inside the block into an `InputError` that names the variable.

    Args:
        label: The variable as the formula spells it.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError as error:
        cause = str(error)
        raise InputError(f"Cannot use {label}: {cause[:1].lower()}{cause[1:]}") from None
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"Cannot use {label}: check its arguments ({error}).") from None


def _levels(column: pd.Series, n_rows: int) -> Levels:
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not declared:
        if column.dtype.kind in "mM":
            raise InputError(
                f"it holds dates or durations. Convert it to a number, such as days since the "
                f"start, or write factor({quoted(column.name)}) for a level on each date."
            )
        refuse_numbers_as_text(column)
    refuse_many_levels(column)
    levels = Levels.of(column)
    if len(levels) == 1:
        raise InputError(f"it is {levels.values[0]!r} in every row. Leave it out of the formula.")
    if not declared and len(levels) == n_rows > _MANY_ROWS:
        raise identifier_error(column, "another level in every row")
    return levels
