"""Ways to draw a weighted sample from a population's rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Sampler = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def _units(rows: pd.DataFrame) -> pd.Series:
    return rows["unit"] if "unit" in rows else pd.Series(rows.index, rows.index)


def people(
    size: float, evenness: float = 0.0, informative: float = 0.0, propensity: str | None = None
) -> Sampler:
    """Poisson sampling of about `size` units.

    Args:
        size: the expected number.
        evenness: at 0 areas are sampled in proportion, and at 1 they all get the same sample.
        informative: the log of a unit's chance rises by this for each SD of its mean answer.
        propensity: a column that multiplies the chances too.
    """

    def draw(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        unit = _units(rows)
        units = rows.groupby(unit).agg(area=("area", "first"), y=("y", "mean"))
        measure = np.exp(informative * (units["y"] - units["y"].mean()) / units["y"].std())
        if propensity:
            measure *= rows.groupby(unit)[propensity].first()
        measure /= measure.groupby(units["area"]).transform("sum") ** evenness
        chance = (size * measure / measure.sum()).clip(upper=1)
        chosen = chance[rng.random(len(chance)) < chance]
        return rows.assign(weight=1 / unit.map(chosen)).dropna(subset="weight")

    return draw


def clusters(share: float, within: int) -> Sampler:
    """In every area, this share of its clusters (two at least), and up to `within` in each."""

    def draw(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        frame = rows[["area", "cluster"]].drop_duplicates().sample(frac=1, random_state=rng)
        have = frame.groupby("area")["cluster"].transform("size")
        take = np.minimum(have, np.maximum(2, np.round(share * have)))
        frame = frame.assign(first=have / take)[frame.groupby("area").cumcount() < take]
        inside = rows.merge(frame).sample(frac=1, random_state=rng)
        size = inside.groupby(["area", "cluster"])["y"].transform("size")
        weight = inside["first"] * size / np.minimum(size, within)
        inside = inside.assign(weight=weight, stratum=inside["area"])
        return inside.groupby(["area", "cluster"]).head(within)

    return draw


def stratified(column: str, size: int) -> Sampler:
    """A simple random sample of up to `size` units in each stratum that this column makes."""

    def draw(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        unit = _units(rows)
        strata = rows.groupby(unit)[column].first().sample(frac=1, random_state=rng)
        have, place = strata.groupby(strata).transform("size"), strata.groupby(strata).cumcount()
        weights = (have / np.minimum(have, size))[place < size]
        sample = rows.assign(weight=unit.map(weights), stratum=unit.map(strata))
        return sample.dropna(subset="weight")

    return draw
