"""Designs from text, for the shell and for saved fits. Nothing is passed to `eval`."""

import ast
import inspect
import re
from typing import Any

from jaxrr.designs.arms import ByArm, ByRow, TwoGroup
from jaxrr.designs.base import Design, check_design
from jaxrr.designs.binary import Binary, Warner
from jaxrr.designs.categories import Matrix
from jaxrr.errors import InputError, listed

KINDS = {
    re.sub("(?<=.)([A-Z])", r"-\1", kind.__name__).lower(): kind
    for kind in (
        *Binary.__subclasses__(),
        *Warner.__subclasses__(),
        *TwoGroup.__subclasses__(),
        Matrix,
        ByArm,
        ByRow,
    )
}


def parse(text: str, **parameters: Any) -> Design:
    """Build a design from text, such as its `repr`.

    Args:
        text: a whole design as it is written in Python, such as "Forced(yes=1/6, no=1/6)", or only
            its name, such as "warner".
        **parameters: the arguments of a design that is given by name, such as p=0.8.

    Returns:
        The design.
    """
    if "(" not in text:
        return _build(_kind(text), [], parameters)
    if parameters:
        raise InputError(f"{text} is a whole design, so it takes no {listed(parameters)}.")
    design = literal(text)
    check_design(design)
    return design


def literal(text: str) -> Any:
    """Read a constant, a fraction, a design, or a list or mapping of them, written as in Python."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, ArithmeticError, RecursionError):
        raise InputError(
            f"Cannot read {text!r}. Write a number as 0.25 or 1/4, and a design as"
            " Forced(yes=1/6, no=1/6)."
        ) from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, ast.Div(), right):
            return _value(left) / _value(right)
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_value, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Call(function, positional, keywords):
            named = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            return _build(_maker(function), list(map(_maker_or_value, positional)), named)
    raise SyntaxError


def _maker(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return _kind(name)
        case ast.Attribute(ast.Name("Matrix"), "forced"):
            return Matrix.forced
    raise SyntaxError


def _maker_or_value(node: ast.expr) -> Any:
    return _maker(node) if isinstance(node, ast.Name) else _value(node)


def _kind(name: str) -> Any:
    for known, kind in KINDS.items():
        if re.sub("[-_ ]", "", name).lower() == known.replace("-", ""):
            return kind
    raise InputError(f"There is no design {name!r}. Choose from {listed(KINDS, len(KINDS))}.")


def _build(maker: Any, positional: list[Any], named: dict[str, Any]) -> Design:
    signature = inspect.signature(maker)
    try:
        signature.bind(*positional, **named)
    except TypeError as error:
        takes = listed(signature.parameters) or "nothing"
        raise InputError(f"{maker.__name__} takes {takes}: {error}.") from None
    return maker(*positional, **named)
