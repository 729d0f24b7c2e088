"""A formula's text becomes its response, terms and groups."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxrr.errors import InputError
from jaxrr.formulas.expressions import Expression, column_roles, columns_in, parse_expression
from jaxrr.formulas.tokens import Token, closing, spelled, tokenize
from jaxrr.tables.request import Role

MOST_COLUMNS = 2_000
_MOST_PRODUCTS = 50_000
_TERM_OPERATORS = set("+-*/:^()")
# What brms and glm put beside the response.
_ON_THE_LEFT = {
    "weights": "Name the column of weights in weights=, or that of counts in frequencies=.",
    "trials": "For a count out of n, give family='binomial' and trials=.",
    "cbind": "For successes and failures, give family='binomial' and their sum in trials=.",
}
Group = tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    """`terms` are products of `inputs`, by label. `variables` are the columns that they read."""

    text: str
    response: str
    variables: tuple[str, ...]
    groups: tuple[Group, ...]
    intercept: bool
    terms: tuple[tuple[str, ...], ...]
    inputs: dict[str, Expression] = field(repr=False, compare=False)

    def used_as(self, role: Role) -> list[str]:
        """The columns that a function of the formula takes for labels, or for numbers."""
        uses = [use for expression in self.inputs.values() for use in column_roles(expression)]
        return [name for name, used in uses if used == role]


def parse(text: str) -> Formula:
    """Read a formula such as "y ~ sex * age + log(income) + (1 | school)"."""
    if not isinstance(text, str):
        raise InputError(f"A formula is text, such as 'y ~ sex + age', not {type(text).__name__}.")
    try:
        return _parsed(text)
    except InputError as error:
        shown = text if len(text) < 200 else text[:200] + "..."
        raise InputError(f"In the formula {shown!r}, {error}") from None


def _parsed(text: str) -> Formula:
    response, right = _sides(tokenize(text))
    outline = _Outline(right)
    intercept, terms = outline.expanded()
    groups = [group for term in terms for group in outline.groups.get(term[0], ())]
    if any(len(term) > 1 and outline.groups.keys() & term for term in terms):
        raise InputError("a group term is part of an interaction. Add it with +, as (1 | a:b).")
    terms = [term for term in terms if term[0] not in outline.groups]
    inputs = {label: outline.inputs[label] for term in terms for label in term}
    variables = tuple(dict.fromkeys(name for one in inputs.values() for name in columns_in(one)))
    if response in variables or any(response in group for group in groups):
        raise InputError(f"the response {response!r} is also on the right of ~. Remove it there.")
    distinct = {frozenset(group): group for group in groups}.values()
    return Formula(text, response, variables, tuple(distinct), intercept, tuple(terms), inputs)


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


class _Outline:
    """The right side with a plain name in place of each input and group, as formulaic needs."""

    def __init__(self, tokens: list[Token]) -> None:
        self.inputs: dict[str, Expression] = {}
        self.groups: dict[str, list[Group]] = {}
        self._stand_ins: dict[str, str] = {}
        words, at = [], 0
        while at < len(tokens):
            end = _end_of_word(tokens, at)
            words.append(self._word(tokens[at : end + 1]))
            at = end + 1
        self._text = " ".join(words)
        self._check()

    def expanded(self) -> tuple[bool, list[tuple[str, ...]]]:
        """Whether there is an intercept, and the terms in R's order, lowest degree first."""
        import formulaic

        labels = {name: label for label, name in self._stand_ins.items()}
        places = {name: at for at, name in enumerate(labels)}
        try:
            terms = [[one.expr for one in term.factors] for term in formulaic.Formula(self._text)]
        except (formulaic.errors.FormulaicError, TypeError, StopIteration):
            raise _misplaced_operator() from None
        products = [sorted(set(term) & labels.keys(), key=places.__getitem__) for term in terms]
        return [] in products, [tuple(map(labels.__getitem__, term)) for term in products if term]

    def _word(self, tokens: list[Token]) -> str:
        first, label = tokens[0], spelled(tokens)
        if label == ".":
            raise InputError("the dot for all other columns is not allowed. Name the covariates.")
        if first.text == "(" and len(tokens) > 1:
            self.groups[label] = _groups(tokens)
        elif first.kind == "name":
            label = first.name if len(tokens) == 1 else label
            self.inputs[label] = parse_expression(tokens)
            if not any(columns_in(self.inputs[label])):
                raise InputError(f"{label} uses no column of the data.")
        elif first.text in _TERM_OPERATORS or first.text.isdecimal():
            return first.text
        else:
            raise InputError(
                f"{label} cannot stand between terms. Put arithmetic and comparisons inside I(), "
                "a group in parentheses as (1 | g), and a name with spaces in backticks."
            )
        return self._stand_ins.setdefault(label, f"v{len(self._stand_ins)}")

    def _check(self) -> None:
        if re.search(r"v\d+(?: \))? \^", re.sub(r"(?<!\( )v\d+ \)", ")", self._text)):
            raise InputError(
                "^ outside I() crosses terms, and does nothing to a single one. For a power, "
                "write I(x^2)."
            )
        without_powers = re.sub(r"\^ [1-9]\d*", "", self._text)
        if re.search(r"\^|\b(?![01]\b)\d|[*/:] \d|\b\d [*/:]", without_powers):
            raise InputError("arithmetic goes inside I(), as in I(age / 10).")
        python = self._text.replace("^", "**").replace(":", "@")
        try:
            products = _products(ast.parse(python, mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError):
            raise _misplaced_operator() from None
        if products > _MOST_PRODUCTS:
            raise InputError(f"there are too many interactions: at most {MOST_COLUMNS:,} columns.")


def _misplaced_operator() -> InputError:
    return InputError(
        "an operator or parenthesis is missing or misplaced. Join terms with +, and put a name "
        "with spaces in backticks."
    )


def _products(node: ast.expr) -> float:
    """About how many products the expansion forms, to refuse one that would never end."""
    total = 0.0
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        total, node = total + _products(node.right), node.left
    match node:
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))):
            return total + min(max(_products(left), 2), _MOST_PRODUCTS) ** min(power, 20)
        case ast.BinOp(left, ast.Mult(), right):
            return total + (1 + _products(left)) * (1 + _products(right))
        case ast.BinOp(left, _, right):
            return total + _products(left) * _products(right)
        case ast.UnaryOp(_, operand):
            return total + _products(operand)
        case ast.Name() | ast.Constant():
            return total + 1
    raise SyntaxError


def _end_of_word(tokens: Sequence[Token], at: int) -> int:
    """A call and a group term count as one word."""
    if tokens[at].kind == "name" and at + 1 < len(tokens) and tokens[at + 1].text == "(":
        return closing(tokens, at + 1)
    if tokens[at].text == "(":
        inner, end = at + 1, closing(tokens, at)
        while inner < end:
            if tokens[inner].text == "|":
                return end
            inner = (closing(tokens, inner) if tokens[inner].text == "(" else inner) + 1
    return at


def _groups(tokens: Sequence[Token]) -> list[Group]:
    """(1 | a:b) is one group, and (1 | a/b) is the two groups a and a:b."""
    if [token.text for token in tokens[1:3]] != ["1", "|"]:
        raise InputError(
            f"{spelled(tokens)} is a random slope, and only intercepts can vary by group. Write "
            "(1 | group), and x:group for a slope in each group."
        )
    names, joins = tokens[3:-1:2], [token.text for token in tokens[4:-1:2]]
    if len(names) != len(joins) + 1 or {*joins} - {":", "/"} or {n.kind for n in names} != {"name"}:
        raise InputError(f"the group in {spelled(tokens)} must be columns: g, a:b or a/b.")
    ends = [at + 1 for at, join in enumerate([*joins, "/"]) if join == "/"]
    return [tuple(dict.fromkeys(token.name for token in names[:end])) for end in ends]
