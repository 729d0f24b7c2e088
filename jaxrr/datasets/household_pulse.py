"""The Census Bureau's Household Pulse Survey of 2020, and the census counts that go with it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxrr.datasets.codebook import AGE_EDGES, RACES, SEXES, demographics, find_response
from jaxrr.datasets.geography import ALASKA_AND_HAWAII, states
from jaxrr.errors import InputError, listed
from jaxrr.tables import read_table

_YEAR = 2020
_LAST_WEEK = 12
_WEEKLY_FILE = re.compile(r"pulse\d{4}_puf_(\d+)\.csv", re.IGNORECASE)
_ALWAYS_ANSWERED = ("SCRAM", "WEEK", "EST_ST", "PWEIGHT", "TBIRTH_YEAR", "EGENDER", "RRACE")
_QUESTIONS = {
    "anxiety": ("ANXIOUS",),
    "tenure": ("TENURE",),
    "gad2": ("ANXIOUS", "WORRY"),
    "job_loss": ("EXPCTLOSS",),
}
_NO_ANSWER = (-99, -88)


def pulse(path: str | Path, response: str, *, contiguous: bool = True) -> pd.DataFrame:
    """Read the answers to one question from the Household Pulse Survey's public-use files.

    Args:
        path: one file of all weeks, or a folder of the Bureau's `pulse2020_puf_NN.csv` files for
            consecutive weeks among 1 to 12. Later weeks are refused.
        response: the question, which is "anxiety", "tenure", "gad2" or "job-loss".
        contiguous: whether to leave out Alaska and Hawaii.

    Returns:
        The rows that have a valid answer, in order of `id` and `week`. The other columns are
        `state` (its FIPS code), `sex`, `race`, `age`, `weight` and the response.
    """
    chosen = find_response(response)
    raw = _read_weeks(Path(path).expanduser(), [*_ALWAYS_ANSWERED, *_QUESTIONS[chosen.column]])
    age = np.digitize(_YEAR - raw["TBIRTH_YEAR"].to_numpy(), AGE_EDGES)
    population = pd.DataFrame(
        {
            "id": pd.factorize(raw["SCRAM"], sort=True)[0].astype(np.int32),
            "week": raw["WEEK"].to_numpy(np.int32),
            "state": raw["EST_ST"].to_numpy(np.int32),
            **demographics(_from_zero(raw["EGENDER"]), _from_zero(raw["RRACE"]), age),
            "weight": raw["PWEIGHT"].to_numpy(float),
            chosen.column: chosen.labelled(_answer_codes(raw, chosen.column)),
        }
    )
    kept = population[chosen.column].notna()
    if contiguous:
        kept &= ~population["state"].isin(ALASKA_AND_HAWAII)
    if not kept.any():
        raise InputError(f"{path} has no row with a valid answer for {response!r}.")
    population = population[kept].sort_values(["id", "week"], ignore_index=True)
    twice = (population[["id", "week"]].diff() == 0).all(axis="columns")
    if twice.any():
        weeks = listed(np.unique(population["week"][twice]))
        raise InputError(f"{path} has respondents twice in week {weeks}. Remove the copies.")
    return population


def pulse_sizes(population: pd.DataFrame, response_column: str, sampling: str) -> np.ndarray:
    """Compute size measures that make PPS sampling from a panel informative.

    Below, z standardises over respondents, and a mean answer is that of a respondent's category
    codes.

    Args:
        population: a table from `pulse` or `synthetic_panel`.
        response_column: its column of answers.
        sampling: "published" for exp(0.1 z(log first weight) + 0.2 z(mean answer)), which gives
            mild weights, or "heavy" for exp(0.2 z(mean answer)) / first weight, which gives weights
            as uneven as a real survey's.

    Returns:
        Each row's size measure, which is the same in all of a respondent's rows.
    """
    if sampling not in ("published", "heavy"):
        raise InputError(f"Unknown sampling {sampling!r}. Choose 'published' or 'heavy'.")
    unit, _ = pd.factorize(population["id"])
    answers = population[response_column].cat.codes
    mean_answer = np.bincount(unit, answers) / np.bincount(unit)
    first_row = pd.Series(population["week"].to_numpy()).groupby(unit).idxmin()
    log_weight = np.log(population["weight"].to_numpy()[first_row])
    by_weight = 0.1 * _standardised(log_weight) if sampling == "published" else -log_weight
    return np.exp(by_weight + 0.2 * _standardised(mean_answer))[unit]


def census_cells(path: str | Path, *, contiguous: bool = True) -> pd.DataFrame:
    """Read census counts of adults as poststratification cells that match `pulse`.

    Two fifths of those aged 15 to 19 are taken to be adults.

    Args:
        path: a file with the columns `fips`, `EGENDER`, `RRACE`, `age_lo` (the start of a five-year
            age group) and `pop`.
        contiguous: whether to leave out Alaska and Hawaii.

    Returns:
        A row for each `state`, `sex`, `race` and `age`, with its `count` of adults.
    """
    raw = read_table(path, columns=["fips", "EGENDER", "RRACE", "age_lo", "pop"])
    _check_complete(raw, raw.columns, Path(path))
    raw = _as_codes(raw, Path(path))
    raw = raw[raw["age_lo"] >= 15]
    if contiguous:
        raw = raw[~raw["fips"].isin(ALASKA_AND_HAWAII)]
    age = np.digitize(raw["age_lo"], AGE_EDGES)
    cells = pd.DataFrame(
        {
            "state": raw["fips"].to_numpy(np.int32),
            **demographics(_from_zero(raw["EGENDER"]), _from_zero(raw["RRACE"]), age),
            "count": raw["pop"].to_numpy(float) * np.where(raw["age_lo"] == 15, 2 / 5, 1),
        }
    )
    return cells.groupby(["state", "sex", "race", "age"], as_index=False)["count"].sum()


def _read_weeks(path: Path, columns: Sequence[str]) -> pd.DataFrame:
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if _WEEKLY_FILE.fullmatch(file.name))
    if not files:
        raise InputError(f"{path} holds no Household Pulse file, named like pulse2020_puf_01.csv.")
    # Later files may lack our columns, so their names give the clearer message.
    _check_weeks([int(n[1]) for file in files if (n := _WEEKLY_FILE.fullmatch(file.name))], path)
    raw = pd.concat([_read_answers(file, columns) for file in files], ignore_index=True)
    weeks = set(raw["WEEK"].unique().astype(int))
    if gaps := sorted(set(range(min(weeks), max(weeks))) - weeks):
        raise InputError(f"{path} is incomplete: it lacks week {listed(gaps)}. Add those files.")
    return raw


def _read_answers(file: Path, columns: Sequence[str]) -> pd.DataFrame:
    if not file.exists():
        raise InputError(f"There is no file or folder {file}.")
    try:
        raw = read_table(file, columns=columns)
    except InputError as error:
        raise InputError(f"{file} is not a whole Household Pulse file. {error}") from None
    _check_complete(raw, _ALWAYS_ANSWERED, file)
    raw = _as_codes(raw, file)
    _check_weeks(raw["WEEK"].unique().astype(int), file)
    return raw


def _check_weeks(weeks: Iterable[int], path: Path) -> None:
    if later := sorted(week for week in weeks if week > _LAST_WEEK):
        raise InputError(
            f"{path} has week {listed(later)}, and only the first phase of Household Pulse, weeks "
            f"1 to {_LAST_WEEK}, can be read: later phases have another questionnaire and design. "
            "Leave those weeks out, or read them with jaxrr.read_table and their own dictionary."
        )


def _check_complete(raw: pd.DataFrame, columns: Sequence[str], file: Path) -> None:
    if raw.empty:
        raise InputError(f"{file} is incomplete: it has no rows.")
    for name in columns:
        if count := raw[name].isna().sum():
            raise InputError(f"{file} is incomplete: {name} is missing in {count:,} of its rows.")


def _as_codes(raw: pd.DataFrame, file: Path) -> pd.DataFrame:
    """As numbers, "01" too, refusing values that the Bureau's dictionary does not list."""
    fips, one_to_four = states()["fips"], [1, 2, 3, 4, *_NO_ANSWER]
    codes = {
        "EST_ST": fips,
        "fips": fips,
        "EGENDER": range(1, len(SEXES) + 1),
        "RRACE": range(1, len(RACES) + 1),
        "WEEK": range(1, 100),
        "TBIRTH_YEAR": range(1900, _YEAR),
        "age_lo": range(0, 125, 5),
        "ANXIOUS": one_to_four,
        "WORRY": one_to_four,
        "TENURE": one_to_four,
        "EXPCTLOSS": [1, 2, *_NO_ANSWER],
    }
    for name in raw.columns.difference(["SCRAM"]):
        values = pd.Series(raw[name].dropna().unique())
        numbers = pd.to_numeric(values, errors="coerce")
        if name in codes:
            valid = numbers.isin(codes[name])
        else:
            valid = np.isfinite(numbers) & (numbers > 0 if name == "PWEIGHT" else numbers >= 0)
        if not valid.all():
            raise InputError(
                f"{file} has values that {name} cannot take: {listed(values[~valid])}. "
                "Use the Census Bureau's own codes."
            )
        raw[name] = pd.to_numeric(raw[name])
    return raw


def _answer_codes(raw: pd.DataFrame, column: str) -> np.ndarray:
    """Positions among the response's categories, and -1 for no answer."""
    answers = [_from_zero(raw[name].fillna(-88)) for name in _QUESTIONS[column]]
    codes = answers[0]
    if column == "gad2":
        codes = answers[0] + answers[1] >= 3
    elif column == "job_loss":
        codes = answers[0] == 0
    return np.where(np.min(answers, axis=0) >= 0, codes, -1)


def _from_zero(codes: pd.Series) -> np.ndarray:
    return codes.to_numpy(np.int16) - 1


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)
