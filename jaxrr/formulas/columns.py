"""The columns that a formula's terms stand for, in treatment coding."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.formulas.inputs import Input
from jaxrr.formulas.outline import MOST_COLUMNS, Term


class Product(NamedTuple):
    """A column that is the product of one part of each of some inputs.

    Attributes:
        name: The column's name, such as "sex[male]:age".
        term: The label of the term that it belongs to.
        parts: Each input's label, and which of its levels or basis columns is taken.
    """

    name: str
    term: str
    parts: tuple[tuple[str, int], ...]

    def values(self, inputs: Mapping[str, Input], values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the column's value in each pattern.

        Args:
            inputs: The learnt variables, by label.
            values: Their values in each pattern.
        """
        parts = (inputs[label].part(values[label], part) for label, part in self.parts)
        with np.errstate(all="ignore"):
            return np.asarray(math.prod(parts, start=1.0))

    def to_json(self) -> dict[str, Any]:
        """Return the column's description as plain values."""
        return {"name": self.name, "term": self.term, "parts": list(map(list, self.parts))}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild a column.

        Args:
            saved: What `to_json` returned.
        """
        return cls(saved["name"], saved["term"], tuple(map(tuple, saved["parts"])))


def lay_out(
    terms: Sequence[Term], intercept: bool, inputs: Mapping[str, Input], widths: Mapping[str, int]
) -> list[Product]:
    """Return the columns of some terms. The first input varies fastest, as in R.

    Args:
        terms: The terms, each a product of inputs, by label.
        intercept: Whether an intercept stands in for the first level of the factors.
        inputs: The learnt variables, by label.
        widths: The number of parts of each input.
    """
    blocks = [
        (term, {label: range(reduced, widths[label]) for label, reduced in block.items()})
        for term, block in _blocks(terms, intercept, inputs)
    ]
    sizes = [math.prod(map(len, block.values())) for _, block in blocks]
    if sum(sizes) > MOST_COLUMNS:
        raise InputError(
            f"The formula makes {sum(sizes):,} columns, {max(sizes):,} of them for "
            f"{blocks[sizes.index(max(sizes))][0]}, and the limit is {MOST_COLUMNS:,}. Drop "
            "interactions, or enter many levels as a group term such as (1 | a:b)."
        )
    products = []
    for term, block in blocks:
        for choice in itertools.product(*reversed(block.values())):
            parts = tuple(zip(block, reversed(choice), strict=True))
            name = ":".join(inputs[label].part_name(part, widths[label]) for label, part in parts)
            products.append(Product(name, term, parts))
    return products


def empty_cells(inputs: Sequence[Input], values: Mapping[str, np.ndarray]) -> list[str]:
    """Name the combinations of an interaction's levels that no row has.

    Args:
        inputs: The variables of the interaction.
        values: Their values in each pattern, by label.
    """
    sizes = {one: len(one.levels) for one in inputs if one.levels is not None}
    if len(sizes) < 2:
        return []
    seen = np.zeros(tuple(sizes.values()), bool)
    seen[tuple(values[one.label] for one in sizes)] = True
    return [
        ":".join(one.part_name(part, sizes[one]) for one, part in zip(sizes, cell, strict=True))
        for cell in np.argwhere(~seen).tolist()
    ]


def _blocks(
    terms: Sequence[Term], intercept: bool, inputs: Mapping[str, Input]
) -> list[tuple[str, dict[str, bool]]]:
    """For each term, its inputs and which of them lose their first level to the earlier terms.

    That depends only on which inputs are categorical, so formulaic works it out on two rows.
    """
    import formulaic

    if not terms:
        return []
    names = {label: f"v{at}" for at, label in enumerate(inputs)}
    rows = {names[k]: [0, 1] if one.levels is None else ["a", "b"] for k, one in inputs.items()}
    named = {frozenset(names[label] for label in term): term for term in terms}
    text = " + ".join([str(int(intercept)), *(":".join(sorted(term)) for term in named)])
    matrix = formulaic.model_matrix(text, pd.DataFrame(rows), output="numpy", context={})
    blocks = []
    for found in matrix.model_spec.structure[intercept:]:
        term = named[frozenset(one.expr for one in found.term.factors)]
        for scoped in found.scoped_terms:
            reduced = {one.factor.expr: one.reduced for one in scoped.factors}
            block = {label: reduced[names[label]] for label in term if names[label] in reduced}
            blocks.append((":".join(term), block))
    return blocks
