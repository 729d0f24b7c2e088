"""Fitting one sample through the public interface, and scoring every kind of domain."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import jaxrr
from benchmarks.ground.cases import Case

LEAST_COVERAGE, MOST_COVERAGE, MOST_MSE_RATIO = 0.92, 0.985, 1.1
ROUNDING, Z = 1e-6, 1.959964
ROLES = {"time": "wave", "unit": "unit", "cluster": "cluster", "strata": "stratum"}
FIGURES = ["estimate", "lower", "upper"]


class Ground:
    """One case's population, with its cells and the true shares in each kind of domain."""

    def __init__(self, case: Case, rows: pd.DataFrame) -> None:
        self.case, self.rows = case, rows.reset_index(drop=True)
        self.wave = ["wave"] * ("wave" in rows)
        self.areas = ["area", *self.wave]
        self.cells = _counted(rows, [*self.areas, *case.covariates])
        cuts = [self.wave, self.areas, *([name] for name in case.covariates)]
        self._truths = {tuple(by): _shares(rows, by) for by in cuts}

    def scores(self, seed: int, replicate: int, **settings: Any) -> pd.DataFrame:
        """Draw a sample and fit it. There is a row for each kind of domain."""
        sample = self.case.sample(self.rows, np.random.default_rng([seed, replicate]))
        formula = "y ~ " + " + ".join(self.case.covariates)
        settings = {role: name for role, name in ROLES.items() if name in sample} | settings
        settings = {"family": self.case.family, "weights": "weight", "area": "area"} | settings
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fit = jaxrr.fit(formula, sample, seed=replicate, **settings)
            scores = {kind: _scored(table) for kind, table in self._domains(fit, sample)}
        return pd.DataFrame(scores).T.rename_axis("domains").reset_index()

    def _domains(self, fit: Any, sample: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        def levels(by: list[str]) -> tuple[Any, pd.DataFrame]:
            domains, direct = fit.domains(self.cells, by=by), _direct(sample, by)
            return domains, self._joined(domains.summary(), self._truths[tuple(by)], direct)

        def changes(domains: Any, by: list[str]) -> pd.DataFrame:
            truth, direct = _changes(self._truths[tuple(by)]), _direct_changes(sample, by)
            return self._joined(domains.change().summary(), truth, direct)

        (nation, of_nation), (areas, of_areas) = levels(self.wave), levels(self.areas)
        of_areas = of_areas.merge(_counted(self.cells, self.areas, "count"))
        _check_sum(of_areas, of_nation, [*self.wave, "category"])
        yield "nation", of_nation
        yield "groups", pd.concat(levels([name])[1] for name in self.case.covariates)
        yield "areas", of_areas
        yield "largest areas", of_areas[of_areas["count"] >= of_areas["count"].quantile(0.9)]
        if "watched" in self.rows:
            watched = self.rows.loc[self.rows["watched"], self.areas].drop_duplicates()
            yield "watched", of_areas.merge(watched)
        if self.wave:
            yield "change", changes(nation, self.wave)
            yield "areas' change", changes(areas, self.areas)

    def _joined(self, model: pd.DataFrame, truth: pd.Series, direct: pd.DataFrame) -> pd.DataFrame:
        table = truth.dropna().rename("truth").reset_index()
        keys = list(table.columns.drop("truth"))
        for suffix, one in {"": model, "_direct": direct}.items():
            one = one.assign(all=0).astype({"category": int})[[*keys, *FIGURES]]
            table = table.merge(one.rename(columns={x: x + suffix for x in FIGURES}), how="left")
        assert np.isfinite(table[FIGURES]).all(axis=None), "a domain has no estimate"
        return table[table["category"] == 1] if self.case.family == "binary" else table


def _check_sum(areas: pd.DataFrame, nation: pd.DataFrame, by: list[str]) -> None:
    sums = (
        areas.assign(people=areas["estimate"] * areas["count"])
        .groupby(by)[["people", "count"]]
        .sum()
    )
    gaps = sums["people"] / sums["count"] - nation.set_index(by)["estimate"]
    assert gaps.abs().max() < 0.003, "the areas do not add up to the nation"


def _counted(rows: pd.DataFrame, by: list[str], count: str | None = None) -> pd.DataFrame:
    groups = rows.groupby(by)
    return (groups[count].sum() if count else groups.size()).rename("count").reset_index()


def _indicators(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.get_dummies(rows["y"], dtype=float).rename_axis(columns="category")


def _shares(rows: pd.DataFrame, by: list[str]) -> pd.Series:
    keys = [rows[name] for name in by] or [pd.Series(0, rows.index, name="all")]
    return _indicators(rows).groupby(keys).mean().stack()


def _changes(shares: pd.Series) -> pd.Series:
    """From the wave before, where the domain exists in both."""
    return shares.unstack("wave").diff(axis=1).stack()


def _first_stage(sample: pd.DataFrame) -> dict[str, str | None]:
    cluster = next((name for name in ("cluster", "unit") if name in sample), None)
    return {"cluster": cluster, "strata": "stratum" if "stratum" in sample else None}


def _direct(sample: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return jaxrr.direct(sample, "y", weights="weight", by=by, **_first_stage(sample))


def _direct_changes(sample: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Differences of Hájek shares, with Wald intervals that allow for returning units."""
    keys, hits = [sample[name] for name in by], _indicators(sample)
    weights = sample["weight"] / sample["weight"].groupby(keys).transform("sum")
    parts = hits.mul(weights, axis=0).groupby(keys)
    scores = (hits - parts.transform("sum")).mul(weights, axis=0)
    cluster = sample.get(_first_stage(sample)["cluster"])
    if cluster is None:
        squares = (scores**2).groupby(keys).sum().stack().unstack("wave")
        variance = squares + squares.shift(axis=1)
    else:
        totals = scores.groupby([*keys, cluster]).sum().stack().unstack("wave", fill_value=0)
        variance = (totals.diff(axis=1) ** 2).groupby([*by[:-1], "category"]).sum()
    change, sd = _changes(parts.sum().stack()), variance.stack() ** 0.5
    figures = {"estimate": change, "lower": change - Z * sd, "upper": change + Z * sd}
    return pd.DataFrame(figures).reset_index()


def _interval_scores(truth: pd.Series, lower: pd.Series, upper: pd.Series) -> pd.Series:
    return upper - lower + 40 * ((lower - truth).clip(lower=0) + (truth - upper).clip(lower=0))


def _scored(table: pd.DataFrame) -> dict[str, float]:
    """Every domain is scored, and those with a direct estimate are compared with it."""
    truth, sampled = table["truth"], table["estimate_direct"].notna()
    covered = truth.between(table["lower"] - ROUNDING, table["upper"] + ROUNDING)
    model = _interval_scores(truth, table["lower"], table["upper"])
    direct = _interval_scores(truth, table["lower_direct"], table["upper_direct"])
    return {
        "coverage": covered.mean(),
        "interval_score": model.mean(),
        "bias": (table["estimate"] - truth).mean(),
        "mse": ((table["estimate"] - truth)[sampled] ** 2).mean(),
        "mse_direct": ((table["estimate_direct"] - truth) ** 2).mean(),
        "compared_score": model[direct.notna()].mean(),
        "score_direct": direct.mean(),
    }


def summary(scores: pd.DataFrame) -> pd.DataFrame:
    """Sum up the samples' scores, by case and kind of domain.

    A row holds if, within two Monte Carlo errors, it covers 92% and has at most 1.1 times the
    direct estimate's MSE. Areas may not cover more than 98.5%.
    """

    def row(runs: pd.DataFrame) -> pd.Series:
        means, ratio = runs.mean(), runs["mse"].mean() / runs["mse_direct"].mean()
        figures = {
            "coverage": means["coverage"],
            "coverage_se": runs["coverage"].sem(),
            "mse_ratio": ratio,
            "ratio_se": (runs["mse"] - ratio * runs["mse_direct"]).sem() / means["mse_direct"],
            "bias": means["bias"],
            "interval_score": means["interval_score"],
            "score_ratio": means["compared_score"] / means["score_direct"],
        }
        return pd.Series(figures)

    table = scores.groupby(["case", "domains"], sort=False).apply(row)
    covers = table["coverage"] + 2 * table["coverage_se"] >= LEAST_COVERAGE
    too_wide = (table.index.get_level_values("domains") == "areas") & (
        table["coverage"] > MOST_COVERAGE
    )
    accurate = table["mse_ratio"] - 2 * table["ratio_se"] <= MOST_MSE_RATIO
    return table.assign(holds=covers & accurate & ~too_wide)
