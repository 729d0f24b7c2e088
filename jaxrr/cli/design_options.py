"""The options that describe a randomized-response design."""

import functools
import inspect
from collections.abc import Callable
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
Arm = Annotated[str | None, _option("Two-group designs: the column with each row's group, 1 or 2.")]

Numbers = dict[str, str]  # the device's probabilities that were given, by their option's name

_NUMBERS = {
    "p": "The device's probability, as 0.8 or 4/5; by group, 0.2,0.8.",
    "rate": "The rate of yes to the unrelated question.",
    "forced_yes": "The chance of a forced yes.",
    "forced_no": "The chance of a forced no.",
    "p1": "Kuk: the chance of a red card with the trait.",
    "p2": "Kuk: the chance of a red card without it.",
    "t": "Mangat-Singh: the chance of the direct question.",
}


def with_numbers(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer an option for each probability in place of the command's `numbers`."""

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        numbers = {name: text for name in _NUMBERS if (text := given.pop(name)) is not None}
        command(**given, numbers=numbers)

    signature = inspect.signature(command)
    parameters, at = list(signature.parameters.values()), [*signature.parameters].index("numbers")
    parameters[at : at + 1] = [
        parameters[at].replace(
            name=name, default=None, annotation=Annotated[str | None, _option(text)]
        )
        for name, text in _NUMBERS.items()
    ]
    vars(gathering)["__signature__"] = signature.replace(parameters=parameters)
    return gathering


def build_design(name: str, numbers: Numbers, arm: str | None = None) -> "Design":
    """Make the design that `--design` names, with its probabilities and its column of arms."""
    from jaxrr.designs.parsing import literal, parse

    given = {key.removeprefix("forced_"): literal(text) for key, text in numbers.items()}
    absent = [f"--forced-{key}" for key in ("yes", "no") if key not in given]
    if name.lower() == "forced" and absent:
        raise InputError(f"The forced design needs {' and '.join(absent)}.")
    return parse(name, **given, **({} if arm is None else {"arm": arm}))
