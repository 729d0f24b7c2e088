"""The intercepts and slopes that vary by group, in sets that are correlated."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from jaxrr.errors import InputError, listed
from jaxrr.formulas.columns import Product, lay_out
from jaxrr.formulas.inputs import Input
from jaxrr.formulas.specials import Group, GroupTerm

_MOST_CORRELATED = 8


class Varying(NamedTuple):
    """A set of effects that each level of a group has, and that are correlated with each other.

    Attributes:
        group: The table's columns whose combinations are the group's levels.
        names: The name of each effect. "Intercept" comes first, if it is there.
        columns: The encoded column that each effect multiplies, or None for the intercept.
    """

    group: Group
    names: tuple[str, ...]
    columns: tuple[int | None, ...]

    def to_json(self) -> dict[str, Any]:
        """Return the set as plain values."""
        return {key: list(part) for key, part in self._asdict().items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild a set.

        Args:
            saved: What `to_json` returned.
        """
        return cls(tuple(saved["group"]), tuple(saved["names"]), tuple(saved["columns"]))


def lay_out_varying(
    terms: Sequence[GroupTerm], inputs: Mapping[str, Input], widths: Mapping[str, int], first: int
) -> tuple[tuple[Varying, ...], list[Product]]:
    """Return the sets of correlated effects, and the slopes' columns, which the groups share.

    Args:
        terms: The formula's group terms.
        inputs: The learnt variables, by label.
        widths: The number of parts of each input.
        first: The position of the first slope's column in the encoded matrix.
    """
    slopes: list[Product] = []
    places: dict[frozenset[tuple[str, int]], int] = {}
    owners: dict[tuple[Group, int | None], str] = {}
    varying = []
    for term in terms:
        effects: dict[int | None, str] = {None: "Intercept"} if term.intercept else {}
        for product in lay_out(term.terms, term.intercept, inputs, widths):
            if (parts := frozenset(product.parts)) not in places:
                places[parts] = first + len(slopes)
                slopes.append(product)
            effects[places[parts]] = product.name
        for column, name in effects.items():
            if (term.group, column) in owners:
                raise InputError(
                    f"{name} varies by {':'.join(term.group)} twice, in "
                    f"{owners[term.group, column]} and in {term.label}. Keep it in one of them. "
                    "A group term has an intercept unless it starts with 0 +, as in (0 + x | g)."
                )
            owners[term.group, column] = term.label
        varying += _correlated_sets(term, effects)
    return tuple(varying), slopes


def _correlated_sets(term: GroupTerm, effects: Mapping[int | None, str]) -> list[Varying]:
    if not term.correlated:
        return [Varying(term.group, (name,), (column,)) for column, name in effects.items()]
    names = tuple(effects.values())
    if len(names) > _MOST_CORRELATED:
        raise InputError(
            f"{term.label} has {len(names)} correlated effects ({listed(names)}), and the limit is "
            f"{_MOST_CORRELATED}. Write || for uncorrelated ones, or (1 | g:f) for a factor f."
        )
    return [Varying(term.group, names, tuple(effects))]
