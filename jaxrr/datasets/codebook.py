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
    """A question that the Household Pulse Survey and the synthetic panel both have.

    Args:
        column: the name of its column in the panel.
        family: the kind of answer, which is "binary", "ordinal" or "nominal".
        description: what the question asks, in a line.
        categories: the labels of its answers, from lowest to highest if they are ordinal.
    """

    column: str
    family: str
    description: str
    categories: tuple[str, ...]

    def labelled(self, codes: np.ndarray) -> pd.Categorical:
        """Convert codes to this response's labels.

        Args:
            codes: each answer's index among the categories, or -1 for no answer.

        Returns:
            A pandas categorical, which is ordered if the response is ordinal.
        """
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
    """Return the response that has this name or this column name, and refuse any other."""
    try:
        return RESPONSES[name.lower().replace("_", "-")]
    except KeyError:
        raise InputError(f"Unknown response {name!r}. Choose from {listed(RESPONSES)}.") from None


def demographics(sex: np.ndarray, race: np.ndarray, age: np.ndarray) -> dict[str, pd.Categorical]:
    """Build the labelled columns `sex`, `race` and `age` from codes that start at 0."""
    return {
        "sex": pd.Categorical.from_codes(sex, SEXES),
        "race": pd.Categorical.from_codes(race, RACES),
        "age": pd.Categorical.from_codes(age, AGES),
    }
