import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from jaxrr import InputError, cli
from jaxrr.runner import limits

NESTED = "0::/slurm/job_7/step_0\n"
OLD = "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n3:cpuset:/other\n0::/\n"
UNLIMITED = "9223372036854771712"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a machine of 64 cores and 100 GB, of which this process holds 1."""

    def set_up(groups, files, slurm):
        texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (texts | ({"proc/self/cgroup": groups} if groups else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(os, "environ", {f"SLURM_{name}": n for name, n in slurm.items()})

    monkeypatch.setattr(limits, "ROOT", tmp_path)
    monkeypatch.setattr(limits, "_visible_cores", lambda: 64)
    monkeypatch.setattr(limits, "_ulimit", lambda name: np.inf)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=100e9))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: SimpleNamespace(rss=1e9))
    return set_up


@pytest.mark.parametrize(
    "groups, files, slurm, limit, named",
    [
        ("", {}, {}, 100e9, "machine"),
        ("0::/\n", {"memory.max": "max\n"}, {}, 100e9, "machine"),
        ("0::/\n", {"memory.max": "4000000000\n"}, {}, 4e9, "container"),
        (
            NESTED,
            {"slurm/job_7/step_0/memory.max": "max", "slurm/job_7/memory.max": "8000000000"},
            {},
            8e9,
            "container",
        ),
        (NESTED, {"slurm/job_8/memory.max": "8000000000"}, {}, 100e9, "machine"),
        (OLD, {"memory/memory.limit_in_bytes": "3000000000"}, {}, 3e9, "container"),
        (OLD, {"memory/docker/abc/memory.limit_in_bytes": UNLIMITED}, {}, 100e9, "machine"),
        ("", {}, {"MEM_PER_NODE": "4096"}, 2**32, "Slurm"),
        ("", {}, {"MEM_PER_CPU": "1024", "CPUS_ON_NODE": "8"}, 2**33, "Slurm"),
        ("", {}, {"MEM_PER_NODE": "0"}, 100e9, "machine"),
    ],
)
def test_the_tightest_limit_on_memory_holds(machine, groups, files, slurm, limit, named):
    machine(groups, files, slurm)
    room = limit - 1e9 - limits.COMPILER_BYTES
    limits.check_memory(room, "This fit")
    with pytest.raises(InputError, match=f"This fit needs .*{named}.* {limit / 1e9:.1f} GB leaves"):
        limits.check_memory(room + 1, "This fit")


@pytest.mark.parametrize(
    "groups, files, slurm, cores",
    [
        ("", {}, {}, 64),
        ("0::/\n", {"cpu.max": "max 100000\n"}, {}, 64),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, {}, 3),
        (NESTED, {"slurm/cpu.max": "10000 100000"}, {}, 1),
        (OLD, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, {}, 4),
        (OLD, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, 64),
        ("", {}, {"CPUS_PER_TASK": "6"}, 6),
    ],
)
def test_cores_are_counted_under_a_quota(machine, groups, files, slurm, cores):
    machine(groups, files, slurm)
    assert limits.cores() == cores


def under_ulimit(*arguments):
    """With two cores, since the stacks of a large machine's threads would fill the limit."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    shell = f'ulimit -v 3000000; exec taskset -c {cores} "$@"'
    command = ["bash", "-c", shell, "bash", sys.executable, *map(str, arguments)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)


def survey_file(folder, areas):
    rng, rows = np.random.default_rng(0), max(areas, 1000)
    table = pd.DataFrame({"area": np.arange(rows) % areas, "y": rng.integers(2, size=rows)})
    table.assign(w=rng.uniform(1, 2, rows)).to_parquet(path := folder / f"{areas}.parquet")
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_under_ulimit_a_large_fit_is_refused_and_a_small_one_finishes(tmp_path):
    script = """
import sys, jaxrr
for settings in {}, {"weights": "w"}, {"draws": 10}:
    try:
        jaxrr.fit("y ~ 1", sys.argv[1], area="area", **settings)
    except jaxrr.InputError as error:
        print(error)
jaxrr.fit("y ~ 1", sys.argv[2], area="area", weights="w", draws=50)
"""
    large = survey_file(tmp_path, 300_000)
    run = under_ulimit("-c", script, large, survey_file(tmp_path, 5))
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("`ulimit -v` of 3.1 GB leaves") == 3
    run = under_ulimit("-m", "jaxrr", "fit", "y ~ 1", large, "--area", "area")
    assert run.returncode == 1 and run.stderr.lstrip().startswith("Error: This fit needs about")


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes")]
)
def test_the_shell_says_in_one_line_that_memory_ran_out(monkeypatch, error):
    def exhausted():
        raise error

    monkeypatch.setattr(cli, "app", exhausted)
    monkeypatch.setattr(cli, "warnings", SimpleNamespace())
    monkeypatch.setattr(os, "environ", {})
    with pytest.raises(SystemExit, match=r"^Error: The job ran out of memory\..*job\.$"):
        cli.main()


@pytest.mark.parametrize(
    ("visible", "slurm", "own"),
    [
        ("0,1,2,3", {"STEP_TASKS_PER_NODE": "1(x2)", "NODEID": "1"}, [0, 1, 2, 3]),
        ("0,1,2,3", {"STEP_TASKS_PER_NODE": "4(x2),2", "NODEID": "2", "LOCALID": "1"}, [1, 3]),
        ("2,3", {"STEP_TASKS_PER_NODE": "2", "LOCALID": "1", "GPUS_PER_TASK": "2"}, [0, 1]),
        ("3", {"STEP_TASKS_PER_NODE": "4", "LOCALID": "3"}, [0]),
        ("", {"STEP_TASKS_PER_NODE": "4"}, None),
        ("0,1", {}, None),
    ],
)
def test_the_tasks_on_a_host_share_all_its_gpus(monkeypatch, visible, slurm, own):
    given = {f"SLURM_{name}": value for name, value in slurm.items()}
    monkeypatch.setattr(limits.os, "environ", given | {"CUDA_VISIBLE_DEVICES": visible})
    assert limits.own_gpus() == own
