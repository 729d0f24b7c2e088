"""The terms whose sum is a model's linear predictor."""

from typing import NamedTuple

from jaxrr.core.priors.base import Prior
from jaxrr.core.pytree import pytree, register_if_new, static


class Multiplier(NamedTuple):
    """A column of a factor's `multipliers`, which a varying slope is the coefficient of.

    Args:
        factor: the name of the factor.
        column: the number of the column, from 0.
    """

    factor: str
    column: int


INTERCEPT = Multiplier("", 0)  # the multiplier that is 1 in every cell


@pytree
class Term:
    """A set of effects with one prior, which adds multiplier · values[level] · effects to a cell.

    Its effects have the axes [wave, step, column]. An axis that they do not vary on has length 1,
    and with several `slopes` the first axis is theirs.

    Args:
        name: that of its effects and hyperparameters in a position.
        factor: the name of the factor whose levels it acts on.
        prior: of the effects.
        columns: those of the factor's `values` that have an effect. Without them, each of its
            levels has one.
        by_wave: whether each wave has its own effects.
        by_step: whether each step of an ordinal response has its own effects.
        slopes: what each level's effects multiply. A term with columns or waves has only the one
            intercept.
    """

    name: str = static()
    factor: str = static()
    prior: Prior
    columns: tuple[int, ...] | None = static(default=None)
    by_wave: bool = static(default=False)
    by_step: bool = static(default=False)
    slopes: tuple[Multiplier, ...] = static(default=(INTERCEPT,))

    def __post_init__(self) -> None:
        if isinstance(self.prior, Prior):  # JAX also builds terms from placeholders
            register_if_new(self.prior)
        if self.slopes != (INTERCEPT,) and (self.by_wave or self.columns is not None):
            raise ValueError(f"The term {self.name} has slopes, and so takes no columns or waves.")
