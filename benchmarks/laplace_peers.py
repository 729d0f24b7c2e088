"""glmmTMB and gpboost, each in a process of its own that imports no JAX.

Each fits twice, and the second fit is timed. Loading and reading are left out.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.measure import run_process, timed

GLMMTMB = """
given <- commandArgs(trailingOnly = TRUE)
data <- read.csv(given[1], stringsAsFactors = TRUE)
for (name in intersect(c("state", "week"), names(data))) data[[name]] <- factor(data[[name]])
for (call in 1:as.integer(given[4])) seconds <- system.time(
  fit <- glmmTMB::glmmTMB(as.formula(given[2]), data, family = binomial)
)[["elapsed"]]
slope <- glmmTMB::fixef(fit)$cond[["sex"]]
age_sd <- attr(glmmTMB::VarCorr(fit)$cond$age, "stddev")[[1]]
writeLines(sprintf("[%.9g, %.9g, %.9g]", seconds, slope, age_sd), given[3])
"""
GPBOOST_METHODS = "default", "cholesky"


class Laplace(NamedTuple):
    seconds: float
    slope: float  # of sex
    sd: float  # of the ages' effects for glmmTMB, and of the areas' for gpboost
    peak_gb: float


def has_glmmtmb() -> bool:
    if shutil.which("Rscript") is None:
        return False
    return (
        subprocess.run(["Rscript", "-e", "library(glmmTMB)"], capture_output=True).returncode == 0
    )


def has_gpboost() -> bool:
    if find_spec("gpboost") is None:
        return False
    command = [sys.executable, "-c", "import gpboost"]
    return subprocess.run(command, capture_output=True).returncode == 0


def glmmtmb(formula: str, data: pd.DataFrame, collapsed: bool, whole: bool = False) -> Laplace:
    """Of the rows, or of binomial counts in their distinct cells.

    With `whole`, the time is that of a process that reads the table and fits once.
    """
    response, terms = formula.split(" ~ ")
    data = data.assign(**{name: data[name].cat.codes for name in (response, "sex")})
    if collapsed:
        cells = data.groupby(list(data.columns.drop(response)), observed=True)[response]
        data = cells.agg(yes="sum", trials="size").reset_index()
        formula = f"cbind(yes, trials - yes) ~ {terms}"
    with tempfile.TemporaryDirectory() as name:
        script, survey, result = (Path(name, n) for n in ("a.R", "b.csv", "c.json"))
        script.write_text(GLMMTMB)
        data.to_csv(survey, index=False)
        seconds, peak = run_process(["Rscript", script, survey, formula, result, 1 if whole else 2])
        fit = Laplace(*json.loads(result.read_text()), peak)
        return fit._replace(seconds=seconds) if whole else fit


def gpboost(data: pd.DataFrame, method: str) -> Laplace:
    """y ~ sex + race + (1 | area) + (1 | cluster), with this way of inverting matrices."""
    with tempfile.TemporaryDirectory() as name:
        survey, result = Path(name, "a.parquet"), Path(name, "b.json")
        data.to_parquet(survey, index=False)
        peak = run_process([sys.executable, "-m", __name__, survey, method, result])[1]
        return Laplace(*json.loads(result.read_text()), peak)


def _run_gpboost(data: pd.DataFrame, method: str) -> list[float]:
    from gpboost import GPModel

    columns = pd.get_dummies(data[["sex", "race"]], drop_first=True).assign(one=1).to_numpy(float)
    groups, answers = data[["area", "cluster"]].to_numpy(), data["y"].to_numpy(float)

    def fit() -> GPModel:
        settings = {"matrix_inversion_method": method, "num_parallel_threads": 1}
        model = GPModel("bernoulli_logit", groups, **settings)
        model.fit(answers, columns)
        return model

    fit()
    model, seconds = timed(fit)
    return [seconds, model.get_coef().iloc[0, 0], model.get_cov_pars().iloc[0, 0] ** 0.5]


if __name__ == "__main__":
    figures = _run_gpboost(pd.read_parquet(sys.argv[1]), sys.argv[2])
    Path(sys.argv[3]).write_text(json.dumps(figures))
