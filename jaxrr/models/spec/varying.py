"""The intercepts and slopes that vary by group: their terms, their names and their scales."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from jaxrr.core.terms import INTERCEPT, Multiplier, Term
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.groups import factor_name


class EffectSet(NamedTuple):
    """Effects that each level of a factor has, and that are correlated with each other."""

    name: str
    factor: str
    slopes: tuple[Multiplier, ...]


class Effect(NamedTuple):
    """One of them, as a user knows it."""

    name: str
    label: str  # "Intercept", or the column that it multiplies
    scale: float  # that the column was divided by


def effect_sets(encoding: Encoding) -> Iterator[EffectSet]:
    """Yield the formula's sets, and the areas' intercepts if none of those holds them."""
    covariates, names = encoding.covariates, set()
    for group, _, columns in covariates.varying:
        factor = factor_name(group, encoding.area)
        slopes = tuple(
            INTERCEPT if at is None else Multiplier("covariates", covariates.slopes.index(at))
            for at in columns
        )
        names.add(name := _effect(encoding, factor, slopes[0]).name)
        yield EffectSet(name, factor, slopes)
    if encoding.area is not None and "area_effects" not in names:
        yield EffectSet("area_effects", "area", (INTERCEPT,))


def effects_of(encoding: Encoding, term: Term) -> list[Effect]:
    """List an effect for each of the term's slopes, or else one of the term's own name."""
    if term.slopes == (INTERCEPT,):
        return [Effect(term.name, "Intercept", 1.0)]
    return [_effect(encoding, term.factor, slope) for slope in term.slopes]


def correlations_of(encoding: Encoding, term: Term) -> dict[str, tuple[int, int]]:
    """Find the places of each pair of the term's slopes, by the name of their correlation."""
    labels = [effect.label for effect in effects_of(encoding, term)]
    return {
        f"{stem(encoding, term.factor)}_cor_{labels[first]}_{labels[second]}": (first, second)
        for first, second in combinations(range(len(labels)), 2)
    }


def stem(encoding: Encoding, factor: str) -> str:
    """Name a group's intercepts. The names of its other parameters begin with this."""
    return f"{'area' if factor == 'area' else encoding.groups[factor].name}_effects"


def _effect(encoding: Encoding, factor: str, slope: Multiplier) -> Effect:
    if slope == INTERCEPT:
        return Effect(stem(encoding, factor), "Intercept", 1.0)
    covariates = encoding.covariates
    label, column = covariates.slope_names[slope.column], covariates.slopes[slope.column]
    return Effect(f"{stem(encoding, factor)}_{label}", label, float(covariates.scale[column]))
