"""`python -m benchmarks.recording NAME FOLDER` runs one module, and keeps each row as it comes."""

import dataclasses
import datetime
import importlib
import json
import os
import platform
import re
import resource
import sys
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.measure import ONLY, gigabytes, real_data, wanted
from jaxrr.files import replacing

PACKAGES = "jaxrr", "jax", "blackjax", "numpyro", "numpy"


def stored_rows(folder: Path, name: str) -> dict[str, dict]:
    """By job, so that running one again replaces it and leaves the others."""
    path = folder / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _store(folder: Path, name: str, rows: dict[str, dict]) -> None:
    with replacing(folder / f"{name}.json") as partial:
        partial.write_text(json.dumps(rows, indent=1))


def _setting() -> dict[str, object]:
    import jax

    from jaxrr.runner.limits import cores
    from jaxrr.runner.programs import on_cpu

    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    found = re.search(r"model name\s*: (.*)", described)
    hardware = [
        found[1] if found else platform.machine(),
        f"{psutil.virtual_memory().total / 1e9:.0f} GB",
    ]
    if not on_cpu():
        hardware.insert(0, f"{jax.device_count()} × {jax.devices()[0].device_kind}")
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in PACKAGES)]
    return {
        "cores": cores(),
        "hardware": ", ".join(hardware),
        "versions": ", ".join(versions),
        "data": "real data" if real_data() else "synthetic data, since JAXRR_DATA is not set",
        "date": str(datetime.date.today()),
    }


def record(name: str, folder: Path) -> None:
    setting, fresh = _setting(), {}
    for row in importlib.import_module(f"benchmarks.{name}").compare():
        if not wanted(row.job):
            continue
        figures = {
            key: value if isinstance(value, str | bool | None) else float(value)
            for key, value in dataclasses.asdict(row).items()
        }
        peak = gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        fresh[row.job] = figures | {"ratio": float(row.ratio), "process_gb": peak} | setting
        _store(folder, name, stored_rows(folder, name) | fresh)
        print(f"{name}: {row.job}: {row.ratio:.3g}x", file=sys.stderr)
    if fresh and not os.environ.get(ONLY):  # a whole run leaves no row of a job that is gone
        _store(folder, name, fresh)


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
