"""An invented rotating panel with the shape of the Household Pulse Survey, and its census."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrr.datasets.codebook import AGES, RACES, demographics, find_response
from jaxrr.datasets.geography import state_adjacency
from jaxrr.errors import InputError

_WEEKS = 12
_ADULTS = 250e6
_CHANCE_OF_ANSWERS = (0.78, 0.14, 0.08)  # once, twice, three times
# Rough sizes of the states, in millions of residents and in order of FIPS code.
_STATE_SIZES = """
5 7 3 39 6 3.5 1 0.7 22 11 2 13 7 3 3 4.5 4.5 1.4 6 7 10 6 3 6 1 2 3 1.4 9 2 20 10 0.8 12 4 4 13
1 5 0.9 7 29 3 0.6 9 8 1.8 6 0.6
"""


class _Recipe(NamedTuple):
    """Log odds of a category are log(share) + tilt * hardship + by_age * age."""

    shares: tuple[float, ...]
    tilt: tuple[float, ...]
    by_age: tuple[float, ...]
    area_sd: float
    trend: float
    persistence: float  # the chance that an answer is the last one, carried over


_RECIPES = {
    "anxiety": _Recipe(
        (0.35, 0.38, 0.13, 0.14), (0, 0.7, 1.2, 1.6), (0, -0.3, -0.5, -0.7), 0.08, 0.25, 0.5
    ),
    "tenure": _Recipe(
        (0.2, 0.52, 0.26, 0.02), (-0.4, 0, 1.4, 1), (0.9, 0, -0.6, -0.2), 0.2, 0.03, 0.85
    ),
    "gad2": _Recipe((0.72, 0.28), (0, 1.1), (0, -0.4), 0.1, 0.3, 0.55),
    "job_loss": _Recipe((0.68, 0.32), (0, 1.2), (0, -0.2), 0.18, -0.2, 0.55),
}


def synthetic_panel(
    response: str = "anxiety", respondents: int = 195_000, seed: int = 0
) -> pd.DataFrame:
    """Simulate a rotating panel over 12 weeks, in the 48 contiguous states and DC.

    Each respondent answers in up to three weeks running. Answers depend on sex, race and age, on
    lasting and weekly state effects that are alike between neighbours, on the week, on the last
    answer, and on a hidden trait that the weights also reflect, so that they are informative.

    Args:
        response: the question, which is "anxiety", "tenure", "gad2" or "job-loss".
        respondents: how many people answer at least once.
        seed: the seed of the simulation.

    Returns:
        A row for each answer, with the columns of `pulse`.
    """
    chosen = find_response(response)
    if not isinstance(respondents, int | np.integer) or respondents < 1:
        raise InputError(f"respondents must be a whole number above 0, not {respondents!r}.")
    rng = np.random.default_rng(seed)
    fips, smoother = _states()
    counts = _census(smoother)
    chances = _response_chances(counts)
    cell = rng.choice(counts.size, respondents, p=chances.ravel())
    trait = rng.normal(size=respondents)
    unit, week = _rotation(rng, respondents)
    cell, trait = cell[unit], trait[unit]
    state, sex, race, age = np.unravel_index(cell, counts.shape)

    weight = (counts / chances).ravel()[cell] * np.exp(0.9 * trait + rng.normal(0, 0.2, len(unit)))
    domain = state * _WEEKS + week
    weight *= counts.sum(axis=(1, 2, 3))[state] / np.bincount(domain, weight)[domain]

    recipe = _RECIPES[chosen.column]
    hardship = (
        0.2 * trait
        + np.array([-0.2, 0.1])[sex]
        + np.array([-0.05, 0.25, -0.1, 0.2])[race]
        + _area_effects(rng, smoother, recipe)[state, week]
    )
    answer = _answers(rng, recipe, hardship, np.linspace(-1.6, 1.2, len(AGES))[age], unit)
    return pd.DataFrame(
        {
            "id": unit.astype(np.int32),
            "week": (week + 1).astype(np.int32),
            "state": fips[state],
            **demographics(sex, race, age),
            "weight": weight,
            chosen.column: chosen.labelled(answer),
        }
    )


def synthetic_cells() -> pd.DataFrame:
    """Return the poststratification cells of the population that `synthetic_panel` samples.

    Returns:
        A row for each `state`, `sex`, `race` and `age`, with its invented `count` of adults.
    """
    fips, smoother = _states()
    counts = _census(smoother)
    state, sex, race, age = np.indices(counts.shape).reshape(4, -1)
    return pd.DataFrame(
        {"state": fips[state], **demographics(sex, race, age), "count": counts.ravel()}
    )


def _states() -> tuple[np.ndarray, np.ndarray]:
    """FIPS codes, and a matrix that turns white noise into a smooth field of variance 1."""
    fips, ends = np.unique(state_adjacency().to_numpy(np.int32), return_inverse=True)
    first, second = ends.reshape(-1, 2).T
    near = np.eye(len(fips))
    near[first, second] = near[second, first] = 1
    smoother = near @ near + 2 * np.eye(len(fips))
    return fips, smoother / np.linalg.norm(smoother, axis=1, keepdims=True)


def _census(smoother: np.ndarray) -> np.ndarray:
    """Adults by state, sex, race and age: the same for every seed of the panel."""
    field = smoother @ np.random.default_rng(2020).normal(size=(len(smoother), len(RACES) + 1))
    race = np.array([0.78, 0.11, 0.05, 0.06]) * np.exp(0.5 * field[:, 1:])
    age = np.array([12, 9, 9, 8, 8, 8, 8, 8, 8, 22]) * np.exp(
        0.1 * field[:, :1] * np.linspace(-1, 1, len(AGES))
    )
    shares = np.einsum("x,sr,sa->sxra", [0.49, 0.51], race, age)
    sizes = np.array(_STATE_SIZES.split(), float)
    scale = _ADULTS * sizes / sizes.sum() / shares.sum(axis=(1, 2, 3))
    return np.round(shares * scale[:, None, None, None])


def _response_chances(counts: np.ndarray) -> np.ndarray:
    """Small states are oversampled; women, White people and the old answer more readily."""
    by_state = counts.sum(axis=(1, 2, 3)) ** -0.55
    by_age = np.array([0.3, 0.7, 0.95, 1.1, 1.15, 1.15, 1.15, 1.2, 1.25, 1.15])
    chances = counts * np.einsum("s,x,r,a->sxra", by_state, [0.8, 1.2], [1, 0.65, 0.8, 0.8], by_age)
    return chances / chances.sum()


def _rotation(rng: np.random.Generator, respondents: int) -> tuple[np.ndarray, np.ndarray]:
    """The unit and the week (from 0) of each answer."""
    recruited = 1 + 0.3 * np.sin(2.0 * np.arange(_WEEKS))
    first = rng.choice(_WEEKS, respondents, p=recruited / recruited.sum())
    answers = np.minimum(1 + rng.choice(3, respondents, p=_CHANCE_OF_ANSWERS), _WEEKS - first)
    unit = np.repeat(np.arange(respondents), answers)
    return unit, (first + answers - answers.cumsum())[unit] + np.arange(len(unit))


def _area_effects(rng: np.random.Generator, smoother: np.ndarray, recipe: _Recipe) -> np.ndarray:
    """By state and week: a lasting effect, a weekly AR(1) effect, and the national trend."""
    fields = smoother @ rng.normal(size=(len(smoother), 1 + _WEEKS))
    lasting, weekly = fields[:, :1], fields[:, 1:]
    for week in range(1, _WEEKS):
        weekly[:, week] = 0.6 * weekly[:, week - 1] + 0.8 * weekly[:, week]
    trend = recipe.trend * (np.linspace(0, 1, _WEEKS) ** 2 - 1 / 3)
    return recipe.area_sd * lasting + 0.04 * weekly + trend


def _answers(
    rng: np.random.Generator,
    recipe: _Recipe,
    hardship: np.ndarray,
    age: np.ndarray,
    unit: np.ndarray,
) -> np.ndarray:
    log_odds = np.outer(recipe.tilt, hardship) + np.outer(recipe.by_age, age)
    cumulative = (np.array(recipe.shares)[:, None] * np.exp(log_odds)).cumsum(axis=0)
    fresh = (rng.random(len(unit)) * cumulative[-1] > cumulative).sum(axis=0)
    carried = (np.diff(unit, prepend=-1) == 0) & (rng.random(len(unit)) < recipe.persistence)
    return fresh[np.maximum.accumulate(np.where(carried, 0, np.arange(len(unit))))]
