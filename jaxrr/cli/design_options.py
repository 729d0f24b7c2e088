"""The options that describe a randomized-response design."""

from typing import TYPE_CHECKING, Annotated, Any

from jaxrr.cli.options import Texts, text_option
from jaxrr.errors import InputError

if TYPE_CHECKING:
    from jaxrr.designs import Design


def _option(text: str) -> Any:
    return text_option(text, "Design")


_NAMES = (
    "warner, crosswise, disguised, forced, unrelated, kuk, triangular, mangat, mangat-singh,"
    " direct, unrelated-unknown, lie-detector or cheater-detection; or any design as in Python,"
    " such as 'Forced(yes=1/6, no=1/6)'."
)
Name = Annotated[str, _option(_NAMES)]
OptionalName = Annotated[str | None, _option(f"For randomized answers: {_NAMES}")]
Coding = Annotated[Texts, _option("CODE=ANSWER, such as 2=no, once for each code.")]
P = Annotated[str | None, _option("The device's probability, as 0.8 or 4/5; by group, 0.2,0.8.")]
Rate = Annotated[str | None, _option("The rate of yes to the unrelated question.")]
ForcedYes = Annotated[str | None, _option("The chance of a forced yes.")]
ForcedNo = Annotated[str | None, _option("The chance of a forced no.")]
P1 = Annotated[str | None, _option("Kuk: the chance of a red card with the trait.")]
P2 = Annotated[str | None, _option("Kuk: the chance of a red card without it.")]
T = Annotated[str | None, _option("Mangat-Singh: the chance of the direct question.")]
Arm = Annotated[str | None, _option("Two-group designs: the column with each row's group, 1 or 2.")]

_FLAGS = {"yes": "--forced-yes", "no": "--forced-no"}


def build_design(name: str, arm: str | None = None, **numbers: str | None) -> "Design":
    from jaxrr.designs.parsing import literal, parse

    given = {key: literal(text) for key, text in numbers.items() if text is not None}
    if name.lower() == "forced" and (absent := [_FLAGS[key] for key in _FLAGS if key not in given]):
        raise InputError(f"The forced design needs {' and '.join(absent)}.")
    return parse(name, **given, **({} if arm is None else {"arm": arm}))
