"""The labels that the real panel, the synthetic one and their census counts share."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed

SEXES = ("Male", "Female")
RACES = ("White", "Black", "Asian", "Other")
AGE_EDGES = tuple(range(25, 66, 5))
AGES = ("18-24", *(f"{low}-{low + 4}" for low in AGE_EDGES[:-1]), "65+")


class Response(NamedTuple):
    column: str
    family: str
    description: str
    categories: tuple[str, ...]

    def labelled(self, codes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, self.categories, ordered=self.family == "ordinal")


RESPONSES = {
    "anxiety": Response(
        "anxiety",
        "ordinal",
        "How often one felt nervous, anxious or on edge in the last 7 days",
        ("Not at all", "Several days", "More than half the days", "Nearly every day"),
    ),
    "tenure": Response(
        "tenure",
        "nominal",
        "Whether one's home is owned or rented",
        ("Owned outright", "Owned with a mortgage", "Rented", "Occupied without rent"),
    ),
    "gad2": Response(
        "gad2", "binary", "Symptoms of anxiety disorder: a GAD-2 score of 3 or more", ("no", "yes")
    ),
    "job-loss": Response(
        "job_loss",
        "binary",
        "Whether the household expects to lose employment income in the next 4 weeks",
        ("no", "yes"),
    ),
}


def find_response(name: str) -> Response:
    """The response with this name, or with this column name."""
    try:
        return RESPONSES[name.lower().replace("_", "-")]
    except KeyError:
        raise InputError(f"Unknown response {name!r}. Choose from {listed(RESPONSES)}.") from None


def demographics(sex: np.ndarray, race: np.ndarray, age: np.ndarray) -> dict[str, pd.Categorical]:
    """Labelled columns from codes that start at 0."""
    return {
        "sex": pd.Categorical.from_codes(sex, SEXES),
        "race": pd.Categorical.from_codes(race, RACES),
        "age": pd.Categorical.from_codes(age, AGES),
    }
