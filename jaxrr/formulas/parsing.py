"""A formula's text becomes its response, terms, groups, smooths and offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxrr.errors import InputError
from jaxrr.formulas.expressions import Expression, column_roles, columns_in
from jaxrr.formulas.outline import Outline, Term
from jaxrr.formulas.specials import (
    Group,
    GroupTerm,
    SmoothTerm,
    read_group_terms,
    read_offset,
    read_smooth,
)
from jaxrr.formulas.tokens import Token, spelled, tokenize
from jaxrr.tables.request import Role

# What brms and glm put beside the response.
_ON_THE_LEFT = {
    "weights": "Name the column of weights in weights=, or that of counts in frequencies=.",
    "trials": "For a count out of n, give family='binomial' and trials=.",
    "cbind": "For successes and failures, give family='binomial' and their sum in trials=.",
}
_INSTEAD_OF_INTERACTION = {
    "(": "Add it with +, as (1 | a:b) or (x | g).",
    "s": "Add the smooth with +, or write ns(x, 4) * f for a curve in each level.",
    "offset": "Add the offset with +, and put any product inside it.",
}


@dataclass(frozen=True)
class Formula:
    """A formula as `parse` reads it, before any data are seen.

    Attributes:
        text: The formula as it was written.
        response: The column on the left of the tilde.
        intercept: Whether the model has an intercept.
        terms: The ordinary terms, each a product of inputs, by label. The linear part of each
            smooth is among them.
        group_terms: The terms such as `(1 + x | g)`, one for each group that they name.
        smooths: The terms such as `s(x)`.
        offsets: The labels of the inputs that add up to the offset.
        inputs: The expression of each variable of the terms, slopes and offsets, by label.
    """

    text: str
    response: str
    intercept: bool
    terms: tuple[Term, ...]
    group_terms: tuple[GroupTerm, ...]
    smooths: tuple[SmoothTerm, ...]
    offsets: tuple[str, ...]
    inputs: dict[str, Expression] = field(repr=False, compare=False)

    @property
    def variables(self) -> tuple[str, ...]:
        """These are the columns that the terms, slopes, smooths and offsets read."""
        names = (name for expression in self.inputs.values() for name in columns_in(expression))
        return tuple(dict.fromkeys(names))

    @property
    def groups(self) -> tuple[Group, ...]:
        """These are the distinct groups, whether their intercepts vary or only their slopes."""
        return tuple(dict.fromkeys(term.group for term in self.group_terms))

    def used_as(self, role: Role) -> list[str]:
        """List the columns that a function of the formula takes for labels, or for numbers.

        Args:
            role: Either "label" or "number".
        """
        smoothed = {smooth.variable for smooth in self.smooths}
        return [
            name
            for label, expression in self.inputs.items()
            for name, used in column_roles(expression, "number" if label in smoothed else None)
            if used == role
        ]


def parse(text: str) -> Formula:
    """Read a formula, and raise an `InputError` that names any mistake in it.

    Args:
        text: The formula, such as "y ~ sex * age + s(income) + (1 + age | school)".
    """
    if not isinstance(text, str):
        raise InputError(f"A formula is text, such as 'y ~ sex + age', not {type(text).__name__}.")
    try:
        return _parsed(text)
    except InputError as error:
        shown = text if len(text) < 200 else text[:200] + "..."
        raise InputError(f"In the formula {shown!r}, {error}") from None


def _parsed(text: str) -> Formula:
    response, right = _sides(tokenize(text))
    outline = Outline(right)
    intercept, expanded = outline.expanded()
    _refuse_misplaced_specials(outline, expanded)
    known = dict(outline.inputs)
    terms, group_terms, smooths, offsets = [], [], [], []
    for term in expanded:
        tokens = outline.specials.get(term[0])
        if tokens is None:
            terms.append(term)
        elif tokens[0].text == "offset":
            offsets.append(term[0])
            known[term[0]] = read_offset(tokens)
        elif tokens[0].text == "s":
            smooth, variable = read_smooth(tokens)
            smooths.append(smooth)
            terms.append((smooth.variable,))
            known |= variable
        else:
            by_group, slopes = read_group_terms(tokens)
            group_terms += by_group
            known |= slopes
    _refuse_repeated_smooths(smooths)
    products = [*terms, *(term for one in group_terms for term in one.terms), offsets]
    formula = Formula(
        text,
        response,
        intercept,
        tuple(dict.fromkeys(terms)),
        _merged(group_terms),
        tuple(smooths),
        tuple(offsets),
        {label: known[label] for product in products for label in product},
    )
    if response in formula.variables or any(response in group for group in formula.groups):
        raise InputError(f"the response {response!r} is also on the right of ~. Remove it there.")
    return formula


def _sides(tokens: list[Token]) -> tuple[str, list[Token]]:
    tildes = [at for at, token in enumerate(tokens) if token.text == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise InputError("write the response, one ~ and the terms: 'y ~ sex + age', or 'y ~ 1'.")
    if tildes[0] != 1 or tokens[0].kind != "name":
        left = tokens[: tildes[0]]
        advice = " ".join(_ON_THE_LEFT[one.text] for one in left if one.text in _ON_THE_LEFT)
        usual = "Put a name with spaces in backticks, and compute anything else in the data first."
        raise InputError(f"the response {spelled(left)} must be one column. {advice or usual}")
    return tokens[0].name, tokens[2:]


def _refuse_misplaced_specials(outline: Outline, terms: Sequence[Term]) -> None:
    for label, (first, *_) in outline.specials.items():
        if any(label in term and len(term) > 1 for term in terms):
            advice = _INSTEAD_OF_INTERACTION[first.text]
            raise InputError(f"{label} is part of an interaction. {advice}")
        if first.text == "offset" and (label,) not in terms:
            raise InputError(f"a minus would drop {label}. To subtract it, write + offset(-x).")


def _refuse_repeated_smooths(smooths: Sequence[SmoothTerm]) -> None:
    variables = [smooth.variable for smooth in smooths]
    for variable in variables:
        if variables.count(variable) > 1:
            raise InputError(f"there is more than one smooth of {variable}. Keep one.")


def _merged(terms: Sequence[GroupTerm]) -> tuple[GroupTerm, ...]:
    """a:b and b:a are one group, and (1 | a/b) + (1 | a/c) holds (1 | a) once."""
    spelling = {frozenset(term.group): term.group for term in terms}
    merged: list[GroupTerm] = []
    for term in terms:
        group = spelling[frozenset(term.group)]
        if term.terms or not any(one.group == group and not one.terms for one in merged):
            merged.append(term._replace(group=group))
    return tuple(merged)
