"""Confidence intervals for direct estimates of shares."""

import numpy as np
from scipy import special


def wald_interval(
    estimate: np.ndarray, sd: np.ndarray, level: float = 0.95
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of estimate ± z * sd, which can leave [0, 1] and meet at a share of 0."""
    half = special.ndtri((1 + level) / 2) * sd
    return estimate - half, estimate + half


def beta_interval(
    estimate: np.ndarray,
    sd: np.ndarray,
    most_size: np.ndarray,
    level: float = 0.95,
    degrees: np.ndarray | float = np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of Korn and Graubard's interval for a share.

    It is Clopper and Pearson's interval at the effective size p (1 - p) / sd². That size is capped
    at `most_size`, which also stands in where the sd is 0, and shrinks by (z / t)² when the
    variance has few `degrees` of freedom. With none the interval is [0, 1].
    """
    tail = (1 - level) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        size = np.fmin(np.where(sd > 0, estimate * (1 - estimate) / sd**2, np.inf), most_size)
    size = size * (special.ndtri(tail) / special.stdtrit(degrees, tail)) ** 2
    size = np.where(np.asarray(degrees) > 0, size, 0)
    yes, no = size * estimate, size * (1 - estimate)
    lower = np.where(yes == 0, 0, special.betaincinv(yes, no + 1, tail))
    upper = np.where(no == 0, 1, special.betaincinv(yes + 1, no, 1 - tail))
    return lower, upper
