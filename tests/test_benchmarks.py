import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks import growth, recording
from benchmarks.measure import ONLY, Comparison
from benchmarks.reporting import report


def record(monkeypatch, folder, *jobs):
    rows = [Comparison(job, "s", 2, "a loop", 6, target=4) for job in jobs]
    monkeypatch.setattr(growth, "compare", lambda: rows)
    recording.record("growth", folder)
    return recording.stored_rows(folder, "growth")


def test_a_run_of_some_jobs_keeps_the_others_and_a_whole_run_drops_those_that_are_gone(
    monkeypatch, tmp_path
):
    record(monkeypatch, tmp_path, "old", "kept")
    with monkeypatch.context() as some:
        some.setenv(ONLY, "NEW")
        assert list(record(some, tmp_path, "new", "unwanted")) == ["old", "kept", "new"]
    assert list(record(monkeypatch, tmp_path, "kept", "new")) == ["kept", "new"]


def test_each_module_has_its_method_and_a_table_of_the_columns_that_it_fills(monkeypatch, tmp_path):
    first, second = record(monkeypatch, tmp_path, "(1 | group)", "other").values()
    second |= {"module": "study", "note": "noted", "target": None, "hardware": "a GPU"}
    report(pd.DataFrame([first | {"module": "growth"}, second]), tmp_path, "")
    top, grown, studied = (tmp_path / "benchmarks.md").read_text("utf-8").split("\n## ")
    assert growth.__doc__.strip() in grown and r"| (1 \| group) | 2 | 6 | 3x | 4x, missed" in grown
    assert "Note" not in grown and "Note" in studied and "Target" not in studied
    assert "Setting 2: a GPU" in top and "Setting: 2" in studied


def test_the_command_measures_growth_in_fresh_processes(tmp_path):
    options = "growth", "--quick", "--only", "rows", "--out", tmp_path
    command = [sys.executable, "-m", "benchmarks", *options]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, timeout=300)
    time, memory = json.loads((tmp_path / "quick" / "growth.json").read_text()).values()
    assert time["ours"] > 0 and time["compile_seconds"] > 0
    assert memory["peer"] == 10 * memory["peer_peak_gb"] and memory["ours"] > 0.1
    assert (tmp_path / "quick" / "benchmarks.png").exists()
