"""What every benchmark shares: timing, and the row that it reports."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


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


def run_process(command: Sequence[object], **environment: str) -> tuple[float, float]:
    """Wall seconds and peak memory in GB of a fresh process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def real_data() -> Path | None:
    return Path(os.environ["JAXRR_DATA"]) if "JAXRR_DATA" in os.environ else None
