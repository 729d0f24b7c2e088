"""What every benchmark shares: timing, and the row that it reports."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ONLY, QUICK = "JAXRR_BENCHMARK_ONLY", "JAXRR_BENCHMARK_QUICK"
REPLICATES = "JAXRR_BENCHMARK_REPLICATES"
PEER_SECONDS = "JAXRR_BENCHMARK_PEER_SECONDS"
# A process inherits its parent's peak memory, so a small one starts it and does the measuring.
LAUNCHER = """
import os, resource, subprocess, sys, time
if cores := int(sys.argv[1]):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
start = time.perf_counter()
if status := subprocess.call(sys.argv[2:], stdout=subprocess.DEVNULL):
    sys.exit(status)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Comparison:
    """One job done by jaxrr and by a peer in the same run. A ratio above 1 favours jaxrr."""

    job: str
    unit: str
    ours: float
    peer_name: str
    peer: float
    target: float | None = None
    higher_is_better: bool = False
    note: str = ""
    compile_seconds: float | None = None
    peer_compile_seconds: float | None = None
    peak_gb: float | None = None
    peer_peak_gb: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.peer if self.higher_is_better else self.peer / self.ours


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The least wall time of several calls, after one that compiles."""
    work()
    return min(timed(work)[1] for _ in range(repeats))


def timed(work: Callable[[], object]) -> tuple[object, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def run_process(
    command: Sequence[object], cores: int = 0, **environment: str
) -> tuple[float, float]:
    """Wall seconds and peak memory in GB of a fresh process, on so many cores or on all."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(str, [cores, *command])]
    seconds, peak = subprocess.check_output(launch, env=os.environ | environment).split()
    return float(seconds), gigabytes(int(peak))


def own_cache(folder: str) -> dict[str, str]:
    """The environment of a process that keeps its compiled programs in this folder."""
    return {"JAXRR_CACHE_DIR": folder, "JAXRR_CACHE_GB": "1"}


def gigabytes(max_rss: int) -> float:
    return max_rss * (1 if sys.platform == "darwin" else 1024) / 1e9


def wanted(job: str) -> bool:
    """Whether `--only` leaves this job in. Modules ask before they do the work."""
    return any(text in job.lower() for text in os.environ.get(ONLY, "").lower().split("\n"))


def quick() -> bool:
    """Whether this is a short run that only shows that the benchmarks work."""
    return bool(os.environ.get(QUICK))


def replicates() -> int:
    """Of a study."""
    return int(os.environ.get(REPLICATES) or (2 if quick() else 100))


def peer_seconds() -> float:
    """How long NumPyro may sample before the rest is extrapolated."""
    return float(os.environ.get(PEER_SECONDS) or (3 if quick() else 150))


def real_data() -> Path | None:
    return Path(os.environ["JAXRR_DATA"]) if "JAXRR_DATA" in os.environ else None
