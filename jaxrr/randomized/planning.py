"""Before the survey: how many to ask, and what a respondent gives away."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from jaxrr.designs import Design
from jaxrr.designs.base import check_design, check_identified, probability
from jaxrr.errors import InputError, check_level

LARGEST_SAMPLE = 10**9
LOOK_AHEAD = 2**12


def privacy(design: Design, prevalence: ArrayLike, extra: float | None = None) -> pd.DataFrame:
    """Measure how much an answer reveals about the respondent who gave it.

    Args:
        design: the randomized-response design.
        prevalence: the assumed share with the trait or, with several categories, the share of each.
        extra: the assumed value of the nuisance parameter, if the design has one.

    Returns:
        A row for each arm. `epsilon` is the largest log ratio of an answer's probabilities under
        two truths, and is infinite if some answer rules a truth out. `trait_given_yes` and
        `trait_given_no` are the probabilities of the trait given each answer. With several
        categories they give way to the probability of each category given that it was the answer.
    """
    check_design(design)
    matrix = design.matrix(extra)
    joint = matrix * _shares(prevalence, matrix.shape[2])
    with np.errstate(divide="ignore", invalid="ignore"):
        epsilon = np.nanmax(np.log(matrix.max(2) / matrix.min(2)), axis=1)
        given = joint / joint.sum(2, keepdims=True)
    if design.truths == (0, 1):
        columns = {"trait_given_yes": given[:, 1, 1], "trait_given_no": given[:, 0, 1]}
    else:
        columns = {f"{one}_given_{one}": given[:, k, k] for k, one in enumerate(design.truths)}
    return pd.DataFrame({"epsilon": epsilon} | columns, pd.RangeIndex(len(matrix), name="arm"))


def standard_error(
    design: Design, n: int, prevalence: float, nuisance: float | None = None
) -> float:
    """Return the large-sample standard error of π, with `n` respondents split evenly over arms.

    It comes from the Fisher information, and allows for estimating any nuisance parameter.
    """
    _check_size(n)
    matrix, shares = _binary_matrix(design, nuisance), _shares(prevalence, 2)
    yes = matrix[:, 1] @ shares
    changes = [matrix[:, 1] @ [-1, 1]]
    if design.nuisance:
        changes.append(design.randomization.slope[:, 1] @ shares)
    weights = n / len(matrix) / np.maximum(yes * (1 - yes), 1e-12)
    information = np.array(changes) * weights @ np.transpose(changes)
    # The second unknown costs nothing where it does not move the answers.
    lost = information[0, 1] ** 2 / information[1, 1] if information[1:, 1:].any() else 0
    return 1 / math.sqrt(max(information[0, 0] - lost, 1e-300))


def power(
    design: Design,
    n: int,
    prevalence: float,
    *,
    null: float = 0.0,
    alpha: float = 0.05,
    one_sided: bool = False,
    extra: float | None = None,
) -> float:
    """Compute the power of a test about the prevalence π of a yes-or-no trait.

    For one arm the test is the exact binomial test. For several arms, of equal size, the power is a
    normal approximation.

    Args:
        design: the randomized-response design.
        n: the number of respondents, in all arms together.
        prevalence: the true value of π.
        null: the value of π under the null hypothesis.
        alpha: the significance level. A two-sided test has half of it in each tail.
        one_sided: whether to reject only on the side of `null` where `prevalence` lies.
        extra: the assumed value of the nuisance parameter, if the design has one.

    Returns:
        The probability that the test rejects the null hypothesis.
    """
    _check_size(n)
    return float(_power_curve(design, prevalence, null, alpha, one_sided, extra)(np.array(n)))


def sample_size(
    design: Design,
    prevalence: float,
    *,
    power: float | None = None,
    margin: float | None = None,
    level: float = 0.95,
    null: float = 0.0,
    alpha: float = 0.05,
    one_sided: bool = False,
    extra: float | None = None,
) -> int:
    """Find how many respondents give a test enough power, or an interval a small enough margin.

    An exact test's power rises with n in a sawtooth, and the result is the n after which it stays
    at the target. A margin uses a normal approximation, with the rule of three as a lower bound on
    n for rare answers.

    Args:
        design: the randomized-response design, for a yes-or-no trait.
        prevalence: the assumed true share with the trait.
        power: the power to reach. It is 0.8 if neither this nor `margin` is given.
        margin: in place of `power`, the half-width of the interval, such as 0.03.
        level: the confidence level of that interval.
        null: the prevalence under the test's null hypothesis.
        alpha: the test's significance level.
        one_sided: whether the test rejects only on the side of `null` where `prevalence` lies.
        extra: the assumed value of the nuisance parameter, if the design has one.

    Returns:
        The number of respondents, in all arms together.
    """
    if margin is not None:
        check_level(level)
        if power is not None or not 0 < margin < 1:
            raise InputError("Give either a power, or a margin between 0 and 1 such as 0.03.")
        spread = special.ndtri((1 + level) / 2) * standard_error(design, 1, prevalence, extra)
        # Where an answer is rare the normal approximation asks for almost nobody. The rule of three
        # gives the n at which never meeting that answer would keep π within the margin.
        slope = np.abs(design.matrix(extra)[:, 1] @ [-1, 1]).mean()
        least = -math.log(1 - level) / max(slope * margin, 1e-300)
        return _feasible(math.ceil(max((spread / margin) ** 2, least)))
    target = 0.8 if power is None else power
    if not 0 < target < 1:
        raise InputError(f"power must be between 0 and 1, such as 0.8, not {target}.")
    curve = _power_curve(design, prevalence, null, alpha, one_sided, extra)
    if prevalence == null:
        raise InputError(f"No sample can tell a prevalence of {prevalence} from the same null.")
    size = _feasible(int(_first(lambda n: curve(n) >= target, np.array(LARGEST_SAMPLE + 1))))
    # A tooth is about as long as it takes for one more of the rarer answer to be expected.
    rarest = min(design.matrix(extra)[0] @ _shares(prevalence, 2))
    ahead = int(min(max(LOOK_AHEAD, 4 / max(rarest, 1e-12)), 16 * LOOK_AHEAD))
    while len(short := np.flatnonzero(curve(size + np.arange(ahead)) < target)):
        size += int(short[-1]) + 1
    return max(size, 1)


def _power_curve(
    design: Design, prevalence: float, null: float, alpha: float, one_sided: bool, nuisance: Any
) -> Callable[[np.ndarray], np.ndarray]:
    matrix = _binary_matrix(design, nuisance)
    prevalence, null = probability("prevalence", prevalence), probability("null", null)
    if not 0 < alpha < 0.5:
        raise InputError(f"alpha must be between 0 and 0.5, such as 0.05, not {alpha}.")
    tail, sides = (alpha, 1) if one_sided else (alpha / 2, 2)
    if len(matrix) > 1:
        under_null, true = (standard_error(design, 1, one, nuisance) for one in (null, prevalence))
        gaps = [abs(prevalence - null), -abs(prevalence - null)][:sides]
        critical = -special.ndtri(tail) * under_null
        return lambda n: special.ndtr((np.multiply.outer(np.sqrt(n), gaps) - critical) / true).sum(
            -1
        )
    chances = [matrix[0] @ [1 - one, one] for one in (null, prevalence)]
    answers = np.argsort(chances[0] - chances[1])[:sides]  # first the one that the trait adds to

    def rejects(n: np.ndarray, under_null: float, true: float) -> np.ndarray:
        critical = _first(lambda count: _at_least(count, n, under_null) <= tail, n + 1)
        return _at_least(critical, n, true)

    return lambda n: np.sum([rejects(n, chances[0][k], chances[1][k]) for k in answers], axis=0)


def _at_least(count: np.ndarray, n: np.ndarray, chance: float) -> np.ndarray:
    inside = special.betainc(np.maximum(count, 1), np.maximum(n - count + 1, 1), chance)
    return np.select([count <= 0, count > n], [1.0, 0.0], inside)


def _first(holds: Callable[[np.ndarray], np.ndarray], high: np.ndarray) -> np.ndarray:
    """The least whole number up to `high` where `holds`, by bisection; `high` if there is none."""
    low = np.zeros_like(high)
    while np.any(low < high):
        middle = (low + high) // 2
        found = holds(middle) | (middle == high)
        low, high = np.where(found, low, middle + 1), np.where(found, middle, high)
    return high


def _binary_matrix(design: Design, nuisance: float | None) -> np.ndarray:
    check_design(design)
    check_identified(design.randomization)
    if len(design.truths) > 2:
        raise InputError("Power and sample size are for a yes-or-no trait, not several categories.")
    return design.matrix(nuisance)


def _shares(prevalence: ArrayLike, categories: int) -> np.ndarray:
    shares = np.array([probability("prevalence", one) for one in np.ravel(prevalence).tolist()])
    shares = np.append(1 - shares, shares) if len(shares) == 1 else shares
    if len(shares) != categories or abs(shares.sum() - 1) > 1e-6:
        raise InputError(f"prevalence must be the shares of {categories} categories, summing to 1.")
    return shares


def _check_size(n: int) -> None:
    if not (isinstance(n, numbers.Real) and 1 <= n <= LARGEST_SAMPLE and n % 1 == 0):
        raise InputError(f"n must be a whole number from 1 to {LARGEST_SAMPLE:,}, not {n!r}.")


def _feasible(size: int) -> int:
    if size > LARGEST_SAMPLE:
        raise InputError(
            f"That would take over {LARGEST_SAMPLE:,} respondents. Ask for less, or choose a"
            " design that hides less."
        )
    return size
