"""The one exception for input that jaxrr cannot use, and the warnings."""

from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """Raised for input that jaxrr cannot use.

    Its message names the cause and the fix, and is all that the shell prints.
    """


def listed(values: Iterable[object], most: int = 5) -> str:
    """Join the first `most` values for a message, and say how many more there are."""
    shown = [repr(str(value)) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value of the argument `name` that is not among the choices."""
    if value not in list(choices):
        raise InputError(f"{name} must be one of {listed(choices, 10)}, not {value!r}.")


def check_count(name: str, value: object, least: int) -> None:
    """Refuse a value of the argument `name` that is not a whole number from `least` on."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def check_level(level: float) -> None:
    """Refuse a level for an interval that is not strictly between 0 and 1."""
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.")


class DataWarning(UserWarning):
    """Rows were dropped, or a column may not be meant as it was read."""


class MixingWarning(UserWarning):
    """The chains stopped before they had mixed."""


class DesignWarning(UserWarning):
    """The answers give a reason to doubt the estimate."""
