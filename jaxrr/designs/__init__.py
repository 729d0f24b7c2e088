"""Randomized-response designs, each a matrix of P(answer | truth) for each arm of a survey."""

from jaxrr.designs.arms import ByArm, ByRow, CheaterDetection, LieDetector, UnrelatedUnknown
from jaxrr.designs.base import Design, Randomization
from jaxrr.designs.binary import (
    Crosswise,
    Direct,
    Disguised,
    Forced,
    Kuk,
    Mangat,
    MangatSingh,
    Triangular,
    Unrelated,
    Warner,
)
from jaxrr.designs.categories import Matrix
from jaxrr.designs.parsing import parse

__all__ = [
    "ByArm",
    "ByRow",
    "CheaterDetection",
    "Crosswise",
    "Design",
    "Randomization",
    "Direct",
    "Disguised",
    "Forced",
    "Kuk",
    "LieDetector",
    "Mangat",
    "MangatSingh",
    "Matrix",
    "Triangular",
    "Unrelated",
    "UnrelatedUnknown",
    "Warner",
    "parse",
]
