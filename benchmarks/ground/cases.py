"""The populations, and how each is sampled and fitted.

A population has the columns y, area and its covariates. It may have wave, unit, cluster, and a flag
`watched` for domains that are scored on their own. docs/models.md credits the data.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.ground.designs import Sampler, clusters, people, stratified


class Case(NamedTuple):
    """A population, from the folder of data, with its covariates, its design and its family."""

    population: Callable[[Path], pd.DataFrame]
    covariates: tuple[str, ...]
    sample: Sampler
    family: str = "binary"


def _read(data: Path, name: str) -> pd.DataFrame:
    return pd.read_parquet(data / "populations" / f"{name}.parquet")


def _bands(values: pd.Series, count: int) -> pd.Series:
    return "q" + pd.qcut(values, count, labels=False).astype(str)


def _table(**columns: object) -> pd.DataFrame:
    return pd.DataFrame(columns)


def schools(data: Path) -> pd.DataFrame:
    """Californian schools with low scores, in small counties of which some are wholly sampled."""
    t = _read(data, "schools")
    area, kind = t.cname.astype(str), t.stype.astype(str)
    return _table(y=(t.api00 < 600) * 1, area=area, kind=kind, meals=_bands(t.meals, 4))


def schools_twice(data: Path) -> pd.DataFrame:
    """The same schools in two years."""
    t, once = _read(data, "schools"), schools(data)
    years = enumerate(["api99", "api00"])
    return pd.concat(
        once.assign(y=(t[score] < 600) * 1, wave=at, unit=t.snum) for at, score in years
    )


def targets(data: Path) -> pd.DataFrame:
    """Schools that missed their target, sampled by kind and not by county."""
    t = _read(data, "schools")
    return schools(data).assign(y=(t["sch.wide"] == "No") * 1, learners=_bands(t.ell, 5))


def chemistry(data: Path) -> pd.DataFrame:
    """Three bands of pupils' grades, with their schools as real clusters."""
    t = _read(data, "chemistry")
    return _table(y=np.digitize(t.score, [3, 7]), area=t.lea, cluster=t.school, gender=t.gender)


def grades(data: Path) -> pd.DataFrame:
    """Top grades in 242 small areas."""
    t = _read(data, "chemistry")
    return _table(y=(t.score == 10) * 1, area=t.school // 10, gender=t.gender)


def _voters(t: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    race = t.racef.where(t.racef.isin(["White", "Black", "Hispanic"]), "Other")
    college = t.collegeed.map({0: "no", 1: "yes"})
    return _table(y=y.astype(int), area=t.state, race=race, age=_bands(t.age, 4), college=college)


def vote(data: Path) -> pd.DataFrame:
    """An opinion poll by state."""
    t = _read(data, "vote").dropna(subset="votetrump")
    return _voters(t, t.votetrump)


def ideology(data: Path) -> pd.DataFrame:
    """Liberals, moderates and conservatives, in a poll that the well-off answer more often."""
    t = _read(data, "vote").dropna(subset=["ideo", "famincr"])
    return _voters(t, np.sign(t.ideo - 3) + 1).assign(answers=t.famincr.clip(upper=12))


def immigration(data: Path) -> pd.DataFrame:
    """An ordinal opinion in countries that really change."""
    t = _read(data, "immigration")
    t = t[t.groupby("country").s002.transform("nunique") > 1]
    half = np.where(np.arange(len(t)) % 2, "odd", "even")  # the file has no covariate
    return _table(y=t.e143.astype(int), area=t.country, wave=t.s002.astype(int), half=half)


def _workers(t: pd.DataFrame, y: pd.Series, area: pd.Series) -> pd.DataFrame:
    race, south = np.where(t.race == 1, "white", "other"), np.where(t.south == 1, "yes", "no")
    panel = {"wave": t.year, "unit": t.idcode}
    return _table(y=y.astype(int), area=area.astype(int), **panel, race=race, south=south)


def union(data: Path) -> pd.DataFrame:
    """Union members by industry, in a panel with gaps."""
    t = _read(data, "work").dropna(subset=["union", "ind_code", "south"])
    return _workers(t, t.union, t.ind_code)


def married(data: Path) -> pd.DataFrame:
    """Married women by occupation, in a panel whose share rises and then falls."""
    t = _read(data, "work").dropna(subset=["msp", "occ_code", "south"]).query("year >= 73")
    return _workers(t, t.msp, t.occ_code)


def murders(data: Path) -> pd.DataFrame:
    """Counties with a murder in the year, by state, from a fixed panel in each state."""
    # In the last years, two large states have almost no murder on record.
    t = _read(data, "murders").dropna().query("year % 3 == 0 and year < 1993")
    size = _bands(t.groupby("countyid").popul.transform("mean"), 4)
    y, panel = (t.murders > 0) * 1, {"wave": t.year, "unit": t.countyid}
    return _table(y=y, area=t.countyid // 1000, **panel, size=size)


def renters(data: Path) -> pd.DataFrame:
    """Pulse's weights make a population of real proportions, which is sampled as Pulse is."""
    t = pd.read_parquet(data / "pulse" / "phase1.parquet").query("TENURE > 0")
    t = t.sample(1_000_000, weights="PWEIGHT", replace=True, random_state=0)
    years, cuts = 2020 - t.TBIRTH_YEAR.astype(int), [0, 25, 35, 45, 55, 65, 200]
    return _table(
        y=(t.TENURE == 3) * 1,
        area=t.EST_ST.astype(int),
        age="a" + pd.cut(years, cuts, right=False, labels=False).astype(str),
        race="r" + t.RRACE.astype(str),
        answers=(t.PWEIGHT / t.groupby("EST_ST").PWEIGHT.transform("mean")) ** -0.7,
    )


def shock(data: Path | None = None) -> pd.DataFrame:
    """Invented: quiet areas, two of which jump, one for a wave and one for good."""
    rng = np.random.default_rng(0)
    logit = -0.85 + rng.normal(0, 0.3, (20, 1)) + np.zeros(8)
    logit[3, 4] += 1.2
    logit[11, 5:] -= 1.0
    area, wave = np.divmod(np.repeat(np.arange(160), 5000), 8)
    y = rng.random(len(area)) < expit(logit[area, wave])
    watched = (area == 3) & (wave == 4) | (area == 11) & (wave == 5)
    sex = rng.choice(["f", "m"], len(area))
    return _table(y=y * 1, area=area, wave=wave, sex=sex, watched=watched)


CASES = {
    "schools": Case(schools, ("kind", "meals"), people(600, evenness=0.5)),
    "schools_twice": Case(schools_twice, ("kind", "meals"), people(600, evenness=0.5)),
    "chemistry": Case(chemistry, ("gender",), clusters(0.2, within=12), "ordinal"),
    "grades": Case(grades, ("gender",), people(4000, evenness=1, informative=0.45)),
    "vote": Case(vote, ("race", "age", "college"), people(4000, evenness=0.7, informative=0.3)),
    "immigration": Case(immigration, ("half",), people(10_000, evenness=1), "ordinal"),
    "union": Case(union, ("race", "south"), people(600, informative=0.5)),
    "renters": Case(renters, ("age", "race"), people(50_000, evenness=1, propensity="answers")),
    "shock": Case(shock, ("sex",), people(48_000)),
    "targets": Case(targets, ("kind", "learners"), stratified("kind", 250)),
    "ideology": Case(
        ideology, ("race", "college"), people(5000, evenness=1, propensity="answers"), "nominal"
    ),
    "married": Case(married, ("race", "south"), people(700, evenness=0.5, informative=-0.3)),
    "murders": Case(murders, ("size",), stratified("area", 10)),
}
