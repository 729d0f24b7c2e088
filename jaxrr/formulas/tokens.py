"""A formula's text, cut into R's words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxrr.errors import InputError

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number> (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][-+]?[0-9]+)? (?![\w.]) )
    | (?P<name> `[^`]+` | (?:[\w.]|[^\x00-\x7f\s])+ )
    | (?P<text> "[^"]*" | '[^']*' )
    | (?P<symbol> %in% | \*\* | [=!<>]= | \|\|? | &&? | [-+*/^:~(),=<>!] )
    )""",
    re.VERBOSE,
)
_SYNONYMS = {"**": "^", "&&": "&"}
_TIGHT = ("/", "^", ":", "(", ")", "!")


class Token(NamedTuple):
    """One word or symbol of a formula.

    Attributes:
        kind: One of "number", "name", "text" and "symbol".
        text: The token as it was typed, with any quotes.
    """

    kind: str
    text: str

    @property
    def name(self) -> str:
        """This is the text without its backticks."""
        return self.text.strip("`")


def tokenize(text: str) -> list[Token]:
    """Cut a formula into tokens.

    Args:
        text: The formula.
    """
    tokens, at, text = [], 0, text.rstrip()
    while at < len(text):
        if not (match := _TOKEN.match(text, at)):
            raise InputError(
                f"it cannot be read from {text[at:].strip()[:20]!r} on. Close each quote, and put "
                "a name with spaces or symbols in backticks."
            )
        kind = str(match.lastgroup)
        tokens.append(Token(kind, _SYNONYMS.get(match[kind], match[kind])))
        at = match.end()
    return tokens


def quoted(name: object) -> str:
    """Spell a column's name as a formula must, in backticks if it needs them.

    Args:
        name: The column's name.
    """
    return str(name) if re.fullmatch(r"[^\W\d][\w.]*", str(name)) else f"`{name}`"


def closing(tokens: Sequence[Token], opening: int) -> int:
    """Return the position of the parenthesis that closes another.

    Args:
        tokens: The tokens to search.
        opening: The position of the opening parenthesis.
    """
    depth = 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].text == "(") - (tokens[at].text == ")")
        if not depth:
            return at
    raise InputError("a parenthesis is not closed.")


def outermost(tokens: Sequence[Token], *symbols: str) -> list[int]:
    """Find the positions at which some symbols stand outside all parentheses.

    Args:
        tokens: The tokens to search.
        symbols: The symbols to look for.
    """
    found, depth = [], 0
    for at, token in enumerate(tokens):
        depth += (token.text == "(") - (token.text == ")")
        if not depth and token.text in symbols:
            found.append(at)
    return found


def spelled(tokens: Sequence[Token]) -> str:
    """Join tokens with R's own spacing, so that one expression has one label.

    Args:
        tokens: The tokens to join.
    """
    parts, after_value = [], False
    for token in tokens:
        if token.text == ",":
            parts.append(", ")
        elif token.kind == "symbol" and after_value and token.text not in _TIGHT:
            parts.append(f" {token.text} ")
        else:
            parts.append(" " * (after_value and token.kind != "symbol") + token.text)
        after_value = token.kind != "symbol" or token.text == ")"
    return "".join(parts)
