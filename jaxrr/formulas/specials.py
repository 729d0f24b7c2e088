"""The terms with a syntax of their own: (x | g), s(x) and offset(x)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from jaxrr.errors import InputError
from jaxrr.formulas.expressions import Call, Expression, columns_in, parse_expression
from jaxrr.formulas.outline import BARS, Outline, Term, read_input
from jaxrr.formulas.scope import whole_number
from jaxrr.formulas.tokens import Token, closing, outermost, spelled

LEAST_KNOTS = 3
_MOST_KNOTS = 100
Group = tuple[str, ...]
Inputs = dict[str, Expression]


class GroupTerm(NamedTuple):
    """A term such as `(1 + x | g)`, for one group.

    Attributes:
        label: The term as it was written.
        group: The columns whose combinations are the group's levels.
        intercept: Whether the intercept varies.
        terms: The terms whose slopes vary, each a product of inputs, by label.
        correlated: Whether it has one bar, and not two.
    """

    label: str
    group: Group
    intercept: bool
    terms: tuple[Term, ...]
    correlated: bool


class SmoothTerm(NamedTuple):
    """A term such as `s(age, k = 6)`.

    Attributes:
        label: Its name without the settings, such as "s(age)".
        variable: The label of the input that it is a curve in.
        k: The number of knots, or None for the default.
    """

    label: str
    variable: str
    k: int | None


def read_group_terms(tokens: Sequence[Token]) -> tuple[list[GroupTerm], Inputs]:
    """Return a term for each group in `(x | a/b)` or the like, and the inputs of its slopes.

    Args:
        tokens: The term, with its parentheses.
    """
    label, inside = spelled(tokens), tokens[1:-1]
    bar = outermost(inside, *BARS)[0]
    groups, outline = _groups(inside[bar + 1 :], label), Outline(inside[:bar])
    if outline.specials:
        raise InputError(
            f"{next(iter(outline.specials))} cannot stand inside the group term {label}. Add it "
            "with +, as a term of its own."
        )
    intercept, terms = outline.expanded()
    if not intercept and not terms:
        raise InputError(f"nothing varies in {label}. Write (1 | g) or (0 + x | g).")
    inputs = {name: outline.inputs[name] for term in terms for name in term}
    for name, expression in inputs.items():
        if own := [column for column in columns_in(expression) if column in groups[-1]]:
            raise InputError(
                f"{label} has a slope on {own[0]!r}, which is the same throughout each level of "
                f"the group. Remove {name} from the left of the bar."
            )
    correlated = inside[bar].text == "|"
    return [GroupTerm(label, one, intercept, tuple(terms), correlated) for one in groups], inputs


def read_smooth(tokens: Sequence[Token]) -> tuple[SmoothTerm, Inputs]:
    """Return the smooth that a call of `s` asks for, and the input that it is a curve in.

    Args:
        tokens: The call.
    """
    label, (variables, options) = spelled(tokens), _arguments(tokens)
    basis, k = options.pop("bs", "cr"), options.pop("k", None)
    if basis == "re":
        raise InputError(f"{label} is a group term. Write (1 | g), or (0 + x | g) for a slope.")
    if "by" in options:
        raise InputError(
            f"{label} has by =, but a smooth is one curve for all rows. Write s(x) + x:f or "
            "s(x) + (x | f) for slopes that differ, or ns(x, 4) * f for a curve in each level."
        )
    if len(variables) != 1:
        raise InputError(
            f"{label} must have one variable, with its settings named, as in s(x, k = 10). For "
            "two, write s(x) + s(z), or ns(x, 3) * ns(z, 3) for a surface."
        )
    if options or basis not in ("cr", "tp"):
        raise InputError(
            f"{label} has a setting that jaxrr lacks. A smooth is a cubic regression spline: "
            "write s(x) or s(x, k = 10)."
        )
    if k is not None:
        k = whole_number(k, f"k in {label}", LEAST_KNOTS, _MOST_KNOTS)
    variable, expression = read_input(_as_term(variables[0]))
    return SmoothTerm(f"s({spelled(variables[0])})", variable, k), {variable: expression}


def read_offset(tokens: Sequence[Token]) -> Expression:
    """Return the expression of an offset.

    Args:
        tokens: The call of `offset`.
    """
    variables, options = _arguments(tokens)
    if len(variables) != 1 or options:
        raise InputError(f"{spelled(tokens)} must hold one expression, as in offset(log(n)).")
    # The unary plus takes its operand for numbers, never for categories.
    return Call("UAdd", (read_input(variables[0])[1],))


def _groups(tokens: Sequence[Token], label: str) -> list[Group]:
    """a:b is one group, and a/b is the two groups a and a:b."""
    names, joins = tokens[::2], [token.text for token in tokens[1::2]]
    if len(names) != len(joins) + 1 or {*joins} - {":", "/"} or {n.kind for n in names} != {"name"}:
        raise InputError(f"the group in {label} must be columns: g, a:b or a/b.")
    ends = [at + 1 for at, join in enumerate([*joins, "/"]) if join == "/"]
    return [tuple(dict.fromkeys(token.name for token in names[:end])) for end in ends]


def _arguments(call: Sequence[Token]) -> tuple[list[Sequence[Token]], dict[str, Expression]]:
    """The tokens of each unnamed argument, and the value of each named one."""
    inside = call[2:-1]
    unnamed, named = [], {}
    for before, after in pairwise([-1, *outermost(inside, ","), len(inside)]):
        argument = inside[before + 1 : after]
        if len(argument) > 2 and argument[1].text == "=":
            named[argument[0].name] = parse_expression(argument[2:])
        elif argument:
            unnamed.append(argument)
    return unnamed, named


def _as_term(tokens: Sequence[Token]) -> Sequence[Token]:
    """Arithmetic is put inside I(), so that s(x/10) and I(x/10) share a coefficient."""
    called = len(tokens) > 1 and tokens[1].text == "(" and closing(tokens, 1) == len(tokens) - 1
    if len(tokens) == 1 or (tokens[0].kind == "name" and called):
        return tokens
    return [Token("name", "I"), Token("symbol", "("), *tokens, Token("symbol", ")")]
