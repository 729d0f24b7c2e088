"""The operators between terms, such as a * b - a:b, are expanded into a list of terms."""

import ast
import re
from collections.abc import Sequence

from jaxrr.errors import InputError
from jaxrr.formulas.expressions import Expression, columns_in, parse_expression
from jaxrr.formulas.tokens import Token, closing, outermost, spelled

MOST_COLUMNS = 2_000
BARS = ("|", "||")
_MOST_PRODUCTS = 50_000
_TERM_OPERATORS = set("+-*/:^()")
Term = tuple[str, ...]


def read_input(tokens: Sequence[Token]) -> tuple[str, Expression]:
    """Return the label and the expression of one variable, which must use a column of the data.

    Args:
        tokens: A column's name or a call, such as `log(income)`.
    """
    # Within an expression both bars mean "or", so both spellings get one label.
    tokens = [Token("symbol", "|") if token.text in BARS else token for token in tokens]
    label = tokens[0].name if len(tokens) == 1 else spelled(tokens)
    expression = parse_expression(tokens)
    if not any(columns_in(expression)):
        raise InputError(f"{label} uses no column of the data.")
    return label, expression


class Outline:
    """A sum of terms with a plain name in place of each variable, as formulaic needs.

    Args:
        tokens: The right side of a formula, or the left side of a group term.

    Attributes:
        inputs: The expression of each ordinary variable, by label.
        specials: The tokens of each group term, smooth and offset, by label.
    """

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.inputs: dict[str, Expression] = {}
        self.specials: dict[str, Sequence[Token]] = {}
        self._stand_ins: dict[str, str] = {}
        words, at = [], 0
        while at < len(tokens):
            end = _end_of_word(tokens, at)
            words.append(self._word(tokens[at : end + 1]))
            at = end + 1
        self._text = " ".join(words)
        self._check()

    def expanded(self) -> tuple[bool, list[Term]]:
        """Return whether there is an intercept, and the terms in R's order, by degree."""
        import formulaic

        labels = {name: label for label, name in self._stand_ins.items()}
        places = {name: at for at, name in enumerate(labels)}
        try:
            terms = [[one.expr for one in term.factors] for term in formulaic.Formula(self._text)]
        except (formulaic.errors.FormulaicError, TypeError, StopIteration):
            raise _misplaced_operator() from None
        products = [sorted(set(term) & labels.keys(), key=places.__getitem__) for term in terms]
        return [] in products, [tuple(map(labels.__getitem__, term)) for term in products if term]

    def _word(self, tokens: Sequence[Token]) -> str:
        first, label = tokens[0], spelled(tokens)
        if label == ".":
            raise InputError("the dot for all other columns is not allowed. Name the covariates.")
        if first.text in ("(", "s", "offset") and len(tokens) > 1:
            self.specials[label] = tokens
        elif first.kind == "name":
            label, expression = read_input(tokens)
            self.inputs[label] = expression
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
        end = closing(tokens, at)
        if outermost(tokens[at + 1 : end], *BARS):
            return end
    return at
