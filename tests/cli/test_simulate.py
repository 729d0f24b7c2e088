import subprocess
import sys

import pandas as pd
import pytest


def jaxrr(*arguments):
    command = [sys.executable, "-m", "jaxrr", "simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=400)


def test_the_synthetic_study_writes_its_results_and_says_that_it_is_synthetic(tmp_path):
    options = "--response", "gad2", "--estimators", "longitudinal", "--out", tmp_path
    run = jaxrr(*options, "--replicates", 3)
    assert run.returncode == 0, run.stderr
    page = (tmp_path / "report.html").read_text()
    for text in (run.stdout, page):
        assert "Synthetic" in text and "true previous answers" in text
    metrics = pd.read_csv(tmp_path / "metrics.csv", index_col="estimator")
    names = ["mse", "mse_ratio", "abs_bias", "coverage", "interval_score", "seconds"]
    assert list(metrics) == [*names, *(f"{name}_mcse" for name in names), "failures", "scored"]
    assert metrics["mse_ratio"]["longitudinal"] < 0.25
    assert len(pd.read_csv(tmp_path / "domains.csv")) == 2 * 49 * 12 * 2
    sets = pd.read_csv(tmp_path / "sets.csv", index_col=["domain_set", "estimator"])
    others = pd.read_csv(tmp_path / "other_domains.csv")
    sizes = {"nation": 12, "regions": 48, "groups": 16, "nation_change": 11, "state_change": 539}
    assert (others["domain_set"].value_counts() / 4).to_dict() == sizes
    for name in sizes:
        assert f"{name}: {sizes[name]}" in run.stdout and f"<h3>{name} " in page
        assert sets.loc[name, "coverage"].between(0.6, 1).all()
    refused = jaxrr(*options, "--seed", 1)
    assert "differs in its 'seed'" in refused.stderr
    assert (tmp_path / "report.html").read_text() == page


def test_a_real_subsample_gives_the_papers_gain(data_folder, tmp_path):
    pulse = data_folder / "pulse" / "phase1.parquet"
    run = jaxrr(
        "--population", pulse, "--estimators", "longitudinal", "--replicates", 4, "--out", tmp_path
    )
    assert run.returncode == 0, run.stderr
    row = pd.read_csv(tmp_path / "metrics.csv", index_col="estimator").loc["longitudinal"]
    assert row["mse_ratio"] == pytest.approx(0.060, abs=0.008) and row["coverage"] > 0.91


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--population", "pyproject.toml"),
        ("--response", "joy"),
        ("--sampling", "light"),
        ("--coordinator", "127.0.0.1"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(option, named, tmp_path):
    run = jaxrr(option, named, "--out", tmp_path / "results")
    assert run.returncode == 1 and named in run.stderr and "Traceback" not in run.stderr
    assert not list(tmp_path.iterdir())


def test_a_process_with_no_coordinator_does_not_run_the_whole_study_alone(tmp_path):
    run = jaxrr("--processes", 2, "--process-id", 1, "--out", tmp_path)
    assert "need --coordinator" in run.stderr and not list(tmp_path.iterdir())
