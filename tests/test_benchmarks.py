import json
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro import handlers

from benchmarks import growth, hierarchies, laplace_peers, numpyro_models, recording
from benchmarks.measure import ONLY, Comparison
from benchmarks.reporting import report
from jaxrr.core.priors.graph import Graph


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


def measured(method="gibbs", seconds=2.0, sd=1.0):
    estimates = {"id_effects_sd": (sd, 0.1), "Question_effects_sd": (0.5, 0.2)}
    return hierarchies.Measured(seconds + 5, seconds, method, 450, True, estimates, 0.5)


def test_a_missing_peer_is_skipped_aloud_and_memory_is_still_measured(monkeypatch, capsys):
    monkeypatch.setenv(ONLY, "slopes\nclusters")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(laplace_peers, "find_spec", lambda name: None)
    monkeypatch.setattr(hierarchies, "_measured", lambda problem: measured())
    (row,) = hierarchies.compare()
    assert (row.unit, row.ratio) == ("GB", 4)
    said = capsys.readouterr().err
    assert said.count("skipped") == 2 and "glmmTMB" in said and "gpboost" in said


def test_the_default_engine_races_nuts_unless_it_is_nuts_and_a_gap_is_shown(monkeypatch):
    fits = {"auto": measured(), "nuts": measured("nuts", seconds=20, sd=1.05)}
    monkeypatch.setenv(ONLY, "randomized")
    monkeypatch.setattr(hierarchies, "_measured", lambda problem, method="auto": fits[method])
    (row,) = hierarchies.compare()
    assert row.ratio == 10 and row.compile_seconds == 5 and "1.000 and 1.050 (0.5 SD)" in row.note
    fits["nuts"] = measured("nuts", sd=2)
    assert "DISAGREE" in next(hierarchies.compare()).note
    fits = {"auto": measured("nuts")}
    assert next(hierarchies.compare()).ratio == 1


def test_the_peers_field_has_jaxrrs_prior_on_a_map_of_two_parts_and_an_island():
    graph = Graph.of(7, np.array([(0, 1), (1, 2), (0, 2), (2, 3), (5, 6)]))
    field = numpyro_models.Field(graph.edges, graph.weights, graph.ridge, graph.part)
    raw = jnp.array([0.3, -1, 0.2, 0.5, 0.4, 0.7, -0.7], "f")
    given = {"f (raw)": raw, "f_sd (raw)": np.full((1, 1, 1), 2, "f")}
    sites = handlers.trace(handlers.substitute(field.sample, given)).get_trace("f")
    np.testing.assert_allclose(sites["f"]["value"].ravel(), 2 * raw, atol=1e-6)
    prior = sites["f (prior)"]["fn"].log_factor
    np.testing.assert_allclose(prior, -graph.quadratic_form(raw) / 2, rtol=1e-5)
