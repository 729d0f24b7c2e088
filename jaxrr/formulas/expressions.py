"""One variable of a formula, such as log(income) or I(age^2), as a tree of listed functions.

Python's parser builds the tree, and nothing is ever passed to `eval`.
"""

import ast
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrr.errors import InputError
from jaxrr.formulas.functions import CLASSIFYING, FUNCTIONS, NEUTRAL, OPERATORS
from jaxrr.formulas.scope import Scope
from jaxrr.formulas.tokens import Token, spelled
from jaxrr.tables.request import Role

_CONSTANTS = {"TRUE": True, "FALSE": False, "True": True, "False": False, "Inf": np.inf}
# Python's words for these bind as loosely as R's symbols do.
_IN_PYTHON = {"^": "**", "&": "and", "|": "or", "||": "or", "!": "not", "%in%": "in"}

# Functions of patsy, brms and other packages, and how jaxrr says the same.
_ELSEWHERE = {
    "Q": "Put a name with spaces in backticks, as in `my column`.",
    "center": "Write scale(x, scale = FALSE).",
    "standardize": "Write scale(x).",
    "Treatment": 'For another baseline, write relevel(x, "label").',
    "cr": "For a natural cubic spline, write ns(x, 4).",
    "s": "A smooth is a term of its own, as in y ~ s(log(x)) + z.",
    "offset": "An offset is a term of its own, as in y ~ x + offset(log(exposure)).",
    **dict.fromkeys(
        ("te", "ti", "t2"),
        "A smooth has one variable: write s(x) + s(z), or ns(x, 3) * ns(z, 3) for a surface.",
    ),
    "mo": "For ordered categories, write ordered(x).",
    "weights": "Name the column in weights=.",
    "strata": "Name the column in strata=.",
    "cluster": "Name the column in cluster=.",
}


@dataclass(frozen=True)
class Column:
    """An expression that is a column of the data.

    Attributes:
        name: The column's name, without backticks.
    """

    name: str


@dataclass(frozen=True)
class Call:
    """An expression that applies a listed function or operator.

    Attributes:
        function: Its key in `FUNCTIONS` or `OPERATORS`.
        arguments: The unnamed arguments.
        options: The named arguments, with their names as Python spells them.
    """

    function: str
    arguments: tuple["Expression", ...]
    options: tuple[tuple[str, "Expression"], ...] = ()


Expression = Column | Call | float | str


def parse_expression(tokens: Sequence[Token]) -> Expression:
    """Build the tree of an expression, and check each function that it calls.

    Args:
        tokens: The expression, such as `log(income + 1)`.
    """
    source = " ".join(
        _IN_PYTHON.get(token.text, token.text) if token.kind == "symbol" else f"_{at}"
        for at, token in enumerate(tokens)
    )
    try:
        return _converted(ast.parse(source, mode="eval").body, tokens)
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(
            f"{spelled(tokens)} is not an expression that jaxrr can read. Look for a missing "
            "operator or comma, and put a name with spaces in backticks."
        ) from None


def columns_in(expression: Expression) -> list[str]:
    """List the columns that an expression reads, once for each use.

    Args:
        expression: The expression to search.
    """
    return [name for name, _ in column_roles(expression)]


def column_roles(expression: Expression, role: Role = None) -> Iterator[tuple[str, Role]]:
    """Yield each column, and whether the function around it takes it for labels or for numbers.

    Args:
        expression: The expression to search.
        role: What the expression itself is taken for, if that is known.
    """
    if isinstance(expression, Column):
        yield expression.name, role
    elif isinstance(expression, Call):
        inner: Role = "label" if expression.function in CLASSIFYING else "number"
        for part in (*expression.arguments, *dict(expression.options).values()):
            yield from column_roles(part, None if expression.function in NEUTRAL else inner)


def evaluate(expression: Expression, scope: Scope) -> Any:
    """Compute an expression, which gives a constant or a value for each pattern.

    Args:
        expression: The expression to compute.
        scope: The patterns, and what is remembered from the fit.
    """
    if isinstance(expression, Column):
        return scope.patterns[expression.name]
    if not isinstance(expression, Call):
        return expression
    arguments = [evaluate(part, scope) for part in expression.arguments]
    options = {name: evaluate(part, scope) for name, part in expression.options}
    return (FUNCTIONS | OPERATORS)[expression.function](scope, *arguments, **options)


def _converted(node: ast.expr, tokens: Sequence[Token]) -> Expression:
    match node:
        case ast.Name(place):
            return _leaf(tokens[int(place[1:])])
        case ast.Call(ast.Name(place), arguments, keywords) if all(one.arg for one in keywords):
            options = tuple(
                (_option_name(tokens[int(str(one.arg)[1:])]), _converted(one.value, tokens))
                for one in keywords
            )
            parts = tuple(_converted(one, tokens) for one in arguments)
            return _checked(Call(tokens[int(place[1:])].text.removeprefix("np."), parts, options))
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            operands = [left, right]
        case ast.UnaryOp(operator, operand):
            operands = [operand]
        case ast.BoolOp(operator, operands):
            pass
        case _:
            raise SyntaxError
    if type(operator).__name__ not in OPERATORS:
        raise SyntaxError
    return Call(type(operator).__name__, tuple(_converted(one, tokens) for one in operands))


def _leaf(token: Token) -> Expression:
    if token.kind == "number":
        return float(token.text)
    if token.kind == "text":
        return token.text[1:-1]
    return _CONSTANTS.get(token.text, Column(token.name))


def _option_name(token: Token) -> str:
    return token.name.lower().replace(".", "_")


def _checked(call: Call) -> Call:
    if advice := _ELSEWHERE.get(call.function):
        raise InputError(f"{call.function}() is not written so here. {advice}")
    if call.function not in FUNCTIONS:
        raise InputError(
            f"{call.function}() is not among the functions that a formula may use "
            f"({', '.join(FUNCTIONS)}). Compute it as a column of the data first."
        )
    signature = inspect.signature(FUNCTIONS[call.function])
    try:
        signature.bind(None, *call.arguments, **dict(call.options))
    except TypeError as error:
        names = ", ".join(name.replace("_", ".") for name in list(signature.parameters)[1:])
        raise InputError(f"{call.function}({names}) is wrongly called: {error}.") from None
    # R's T and F are common as settings, and as names of columns anywhere else.
    short = {Column("T"): True, Column("F"): False}
    options = tuple((name, short.get(part, part)) for name, part in call.options)  # type: ignore[arg-type]
    return Call(call.function, call.arguments, options)
