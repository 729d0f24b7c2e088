"""The columns that a formula's terms stand for, in treatment coding."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrr.errors import InputError
from jaxrr.formulas.inputs import Input
from jaxrr.formulas.parsing import MOST_COLUMNS, Formula


class Product(NamedTuple):
    """A column: the product of one part (a level, or a column of a basis) of some inputs."""

    name: str
    term: str
    parts: tuple[tuple[str, int], ...]

    def values(self, inputs: Mapping[str, Input], values: Mapping[str, np.ndarray]) -> np.ndarray:
        parts = (inputs[label].part(values[label], part) for label, part in self.parts)
        with np.errstate(all="ignore"):
            return np.asarray(math.prod(parts, start=1.0))


def lay_out(
    formula: Formula, inputs: Mapping[str, Input], widths: Mapping[str, int]
) -> list[Product]:
    """`widths` gives each input's number of parts. The first input varies fastest, as in R."""
    blocks = [
        (term, {label: range(reduced, widths[label]) for label, reduced in block.items()})
        for term, block in _blocks(formula, inputs)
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
    """The combinations of an interaction's levels that no row has."""
    sizes = {one: len(one.levels) for one in inputs if one.levels is not None}
    if len(sizes) < 2:
        return []
    seen = np.zeros(tuple(sizes.values()), bool)
    seen[tuple(values[one.label] for one in sizes)] = True
    return [
        ":".join(one.part_name(part, sizes[one]) for one, part in zip(sizes, cell, strict=True))
        for cell in np.argwhere(~seen)
    ]


def _blocks(formula: Formula, inputs: Mapping[str, Input]) -> list[tuple[str, dict[str, bool]]]:
    """For each term, its inputs and which of them lose their first level to the earlier terms.

    That depends only on which inputs are categorical, so formulaic works it out on two rows.
    """
    import formulaic

    if not formula.terms:
        return []
    names = {label: f"v{at}" for at, label in enumerate(inputs)}
    rows = {names[k]: [0, 1] if one.levels is None else ["a", "b"] for k, one in inputs.items()}
    terms = {frozenset(names[label] for label in term): term for term in formula.terms}
    text = " + ".join([str(int(formula.intercept)), *(":".join(sorted(term)) for term in terms)])
    matrix = formulaic.model_matrix(text, pd.DataFrame(rows), output="numpy", context={})
    blocks = []
    for found in matrix.model_spec.structure[formula.intercept :]:
        term = terms[frozenset(one.expr for one in found.term.factors)]
        for scoped in found.scoped_terms:
            reduced = {one.factor.expr: one.reduced for one in scoped.factors}
            block = {label: reduced[names[label]] for label in term if names[label] in reduced}
            blocks.append((":".join(term), block))
    return blocks
