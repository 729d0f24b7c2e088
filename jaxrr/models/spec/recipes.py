"""The terms of the published models and of the default one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.correlated import Correlated
from jaxrr.core.priors.graph import Graph
from jaxrr.core.priors.hyperpriors import HalfCauchy, HalfNormal, InverseGammaVariance, Uniform
from jaxrr.core.priors.independent import Exchangeable, Normal
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.over_waves import AutoRegressive, RandomWalk, Stationary
from jaxrr.core.priors.spatial import Icar
from jaxrr.core.terms import INTERCEPT, Term
from jaxrr.errors import InputError
from jaxrr.models.spec.profiles import PROFILE
from jaxrr.models.spec.varying import EffectSet

Columns = tuple[int, ...]
BY_STEP, SPATIAL = "coefficients_by_step", "spatial_effects"
WAVE_EFFECTS, WAVE_BY_STEP = "wave_effects", "wave_by_step"
BY_WAVE, BY_WAVE_AND_STEP = "area_by_wave", "area_by_wave_by_step"
MOST_BASIS_AREAS = 64  # up to here the field is fitted in its eigenvectors, where its SD mixes best
PATTERNS_BY_STEP, PATTERNS_BY_WAVE = 8, 3  # of the spatial basis, from the smoothest
# Small unless the data say otherwise. With a half-normal, what weak data cannot rule out is taken
# to be there, and 95% intervals cover 98%.
DEPARTURE, PATTERNS = HalfCauchy(0.015), HalfCauchy(0.15)
LEVELS = HalfNormal(1.0)
# Of the waves' steps, and of their ordinal departures. A few waves cannot show that those are
# small, so their priors keep away from 0, and leave each change nearly as the survey measured it.
MANY_WAVES = HalfNormal(0.5), HalfNormal(0.1)
FEW_WAVES = InverseGammaVariance(2.0, 0.5), InverseGammaVariance(2.0, 0.1)
# There are many more areas by wave than areas, and so many more chances of a false jump.
JUMP_CHANCE, JUMP_CHANCE_BY_WAVE = 0.01, 0.005
NUMBER_SD, INDICATOR_SD = 2.5, 5.0  # of coefficients; a number is scaled to SD 1, an indicator not
LKJ_CONCENTRATION = 2.0


class Ingredients(NamedTuple):
    """What the data offer a model."""

    categories: int
    ordinal: bool
    cumulative: bool  # ordinal, with nothing but the cutpoints differing by step
    intercept: bool
    waves: bool  # more than one
    few_waves: bool
    previous: bool
    areas: bool
    basis: Columns  # of the areas' values; none without an adjacency
    graph: Graph | None  # the map, where the basis holds only its smoothest patterns
    profile: Columns  # of the areas' values too; none where there are few areas
    fixed: Columns  # of the covariates' values, with known prior
    indicators: set[int]  # those of them that keep their own scale
    stated: set[int]  # those of them whose prior is the user's, and so holds at every step
    shrunk: dict[str, Columns]  # the levels of each factor that is shrunk
    smooths: dict[str, Columns]  # the penalised columns of each s(x)
    varying: tuple[EffectSet, ...]  # of the groups and the areas
    changes_persist: bool  # whether areas' departures by wave are worth an AR(1)
    changes_by_step: bool  # and whether they are worth a term for each ordinal step


def _baseline_factor(has: Ingredients) -> str:
    return "previous" if has.previous else "constant"


def _varying_terms(has: Ingredients, of_areas: bool) -> Iterator[Term]:
    for name, factor, slopes in has.varying:
        if (factor == "area") == of_areas:
            sds = tuple(LEVELS for _ in slopes)
            prior = Correlated(sds, LKJ_CONCENTRATION) if len(sds) > 1 else Exchangeable(sds[0])
            jumps = of_areas and slopes == (INTERCEPT,)
            yield Term(name, factor, Jumps(prior, JUMP_CHANCE) if jumps else prior, slopes=slopes)


def published_terms(has: Ingredients, longitudinal: bool) -> Iterator[Term]:
    """Yield the source's terms. Its cross-sectional model shares nothing between waves."""
    apart, variance = has.waves and not longitudinal, InverseGammaVariance(0.1, 0.1)
    known = Normal(0.0, 3**0.5)
    if has.ordinal:
        by_wave = apart if has.cumulative else has.waves
        yield Term("cutpoints", _baseline_factor(has), known, by_wave=by_wave, by_step=True)
    elif has.intercept:
        yield Term("Intercept", "constant", known, by_wave=apart)
    if has.fixed:
        yield Term("coefficients", "covariates", known, has.fixed, apart)
    if has.previous and not has.ordinal:
        yield Term("previous", "previous", known, tuple(range(has.categories)))
    shrunk = Exchangeable(variance, apart)
    for label, columns in has.smooths.items():
        yield Term(f"{label}_effects", "covariates", shrunk, columns, apart)
    for name, factor, slopes in has.varying:
        if slopes != (INTERCEPT,):
            raise InputError(
                "The published models have no varying slopes. Leave out preset='published', or "
                "write the group terms as (1 | group)."
            )
        if factor != "area":
            yield Term(name, factor, shrunk, by_wave=apart)
    if has.areas:
        prior: Prior = shrunk
        if has.waves and longitudinal:
            prior = AutoRegressive(variance, Uniform(-1.0, 1.0), variance)
        yield Term("area_effects", "area", prior, has.basis or None, by_wave=has.waves)


def default_terms(has: Ingredients) -> Iterator[Term]:
    """Yield lasting effects, and shrunk departures from them by wave and by step."""
    steps = has.ordinal and has.categories > 2 and not has.cumulative
    if has.ordinal or has.intercept or has.previous:
        name, factor = "cutpoints" if has.ordinal else "Intercept", _baseline_factor(has)
        yield Term(name, factor, Normal(0.0, 3.0), by_step=has.ordinal)
    yield from _covariate_terms(has, steps)
    common, by_step = FEW_WAVES if has.few_waves else MANY_WAVES
    if has.waves:
        yield Term(WAVE_EFFECTS, "constant", RandomWalk(common), by_wave=True)
    if has.waves and steps:
        yield Term(WAVE_BY_STEP, "constant", RandomWalk(by_step), by_wave=True, by_step=True)
    if has.areas:
        yield from _area_terms(has, steps)


def _covariate_terms(has: Ingredients, steps: bool) -> Iterator[Term]:
    if has.fixed:
        sds = [INDICATOR_SD if at in has.indicators else NUMBER_SD for at in has.fixed]
        yield Term("coefficients", "covariates", Normal(0.0, np.array(sds)), has.fixed)
    for label, columns in (has.shrunk | has.smooths).items():
        yield Term(f"{label}_effects", "covariates", Exchangeable(LEVELS), columns)
    yield from _varying_terms(has, of_areas=False)
    if steps and (columns := tuple(sorted({*sum(has.shrunk.values(), has.fixed)} - has.stated))):
        prior = Exchangeable(HalfNormal(0.25))
        yield Term(BY_STEP, "covariates", prior, columns, by_step=True)


def _area_terms(has: Ingredients, steps: bool) -> Iterator[Term]:
    """The areas' own and spatial effects together are the BYM2 model."""
    lasting, departure = Exchangeable(PATTERNS), Exchangeable(DEPARTURE)
    yield from _varying_terms(has, of_areas=True)
    if has.graph is not None:
        yield Term(SPATIAL, "area", Icar(PATTERNS, has.graph))
    elif has.basis:
        yield Term(SPATIAL, "area", lasting, has.basis)
    if has.profile:
        yield Term(PROFILE, "area", lasting, has.profile)
    if steps:
        yield Term("area_by_step", "area", departure, by_step=True)
    if steps and (columns := has.basis[:PATTERNS_BY_STEP] + has.profile):
        yield Term("patterns_by_step", "area", departure, columns, by_step=True)
    if has.waves:
        # With φ nearer 1 this term could stand in for the lasting one, and give a second mode.
        calm = Stationary(DEPARTURE, Uniform(0.0, 0.9)) if has.changes_persist else departure
        yield Term(BY_WAVE, "area", Jumps(calm, JUMP_CHANCE_BY_WAVE), by_wave=True)
    if has.waves and steps and has.changes_by_step:
        yield Term(BY_WAVE_AND_STEP, "area", departure, by_wave=True, by_step=True)
    if has.waves and has.basis:
        columns = has.basis[:PATTERNS_BY_WAVE]
        yield Term("patterns_by_wave", "area", RandomWalk(DEPARTURE), columns, by_wave=True)
