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
_SYNONYMS = {"**": "^", "||": "|", "&&": "&"}
_TIGHT = ("/", "^", ":", "(", ")", "!")


class Token(NamedTuple):
    kind: str  # number, name, text or symbol
    text: str  # as typed, with any quotes

    @property
    def name(self) -> str:
        return self.text.strip("`")


def tokenize(text: str) -> list[Token]:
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
    """A column's name as a formula spells it."""
    return str(name) if re.fullmatch(r"[^\W\d][\w.]*", str(name)) else f"`{name}`"


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The position of the parenthesis that closes this one."""
    depth = 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].text == "(") - (tokens[at].text == ")")
        if not depth:
            return at
    raise InputError("a parenthesis is not closed.")


def spelled(tokens: Sequence[Token]) -> str:
    """The tokens with R's own spacing, so that one expression has one label."""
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
