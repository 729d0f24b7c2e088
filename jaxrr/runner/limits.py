"""The memory and cores that the machine, `ulimit`, a container and Slurm leave to this process."""

import ctypes
import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from jaxrr.errors import InputError

ROOT = Path("/")
# These were measured. XLA aborts the process if it cannot compile or start a thread.
COMPILER_BYTES = 300e6
LIBRARY_BYTES = 150e6  # of buffers and code that are mapped on first use, but hardly touched
THREADS, THREADS_A_CORE, STACK_BYTES = 16, 4, 2**23
M_ARENA_MAX = -8  # from glibc's malloc.h


class Room(NamedTuple):
    """What one limit on memory leaves for a job."""

    free: float  # bytes
    limit: str  # its name, for a message


def cores() -> int:
    """The cores that this process may keep busy, under its affinity and any CPU quota."""
    counts = [_visible_cores(), _slurm("CPUS_PER_TASK") or math.inf]
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max") or [
            *_numbers(group / "cpu.cfs_quota_us"),
            *_numbers(group / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:  # a group with no quota has only a period
            counts.append(math.ceil(quota[0] / quota[1]))
    return int(min(counts))


def check_memory(
    needed: float, job: str, fix: str = "Use fewer areas, waves or draws, or coarser covariates."
) -> None:
    """Refuse a job that the tightest limit on memory has no room for.

    Args:
        needed: the bytes of the job's arrays. Those of the compiler are added here.
        job: what the message calls the job.
        fix: how to make it smaller.
    """
    conserve_address_space()
    room = min([*_resident_rooms(), *_mapped_rooms()])
    if needed + COMPILER_BYTES > room.free:
        smaller = f" {fix}" if room.free > COMPILER_BYTES else ""
        raise InputError(
            f"{job} needs about {(needed + COMPILER_BYTES) / 1e9:,.2f} GB of memory, and "
            f"{room.limit} leaves {max(room.free, 0) / 1e9:,.2f}.{smaller} "
            f"{'Or run' if smaller else 'Run'} it with more memory."
        )


def conserve_address_space() -> bool:
    """Under `ulimit -v`, make threads share one heap, and say whether there is such a limit.

    Otherwise glibc maps 64 MB for each new thread, which is a gigabyte for XLA on two cores.
    """
    limited = math.isfinite(_ulimit("RLIMIT_AS"))
    if limited and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    return limited


def _resident_rooms() -> Iterator[Room]:
    limits = [(psutil.virtual_memory().total, "the machine's {} GB")]
    for group in _control_groups("memory"):
        sizes = [*_numbers(group / "memory.max"), *_numbers(group / "memory.limit_in_bytes")]
        limits += [(size, "the container's or job's limit of {} GB") for size in sizes]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        limits.append((megabytes * 2**20, "Slurm's allocation of {} GB"))
    memory = psutil.Process().memory_info()
    held = memory.rss - getattr(memory, "shared", 0)  # the pages of libraries can be given back
    for size, name in limits:
        yield Room(size - held, name.format(f"{size / 1e9:,.1f}"))


def _mapped_rooms() -> Iterator[Room]:
    """These limits count what is mapped, used or not, such as the stacks of threads to come."""
    process = psutil.Process()
    threads = max(THREADS + THREADS_A_CORE * _visible_cores() - process.num_threads(), 0)
    for name, option, field in (("RLIMIT_AS", "-v", "vms"), ("RLIMIT_DATA", "-d", "data")):
        if math.isfinite(size := _ulimit(name)):
            mapped = getattr(process.memory_info(), field) + threads * STACK_BYTES + LIBRARY_BYTES
            yield Room(size - mapped, f"`ulimit {option}` of {size / 1e9:,.1f} GB")


def _ulimit(name: str) -> float:
    if not hasattr(psutil, name):  # on macOS and Windows
        return math.inf
    size = psutil.Process().rlimit(getattr(psutil, name))[0]
    return math.inf if size == psutil.RLIM_INFINITY else size


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def own_gpus() -> list[int] | None:
    """Number this Slurm task's share of its host's GPUs, or give None if Slurm shows none."""
    visible = [one for one in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if one]
    # The tasks on each host in turn are written as in "2(x3),1".
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    tasks = [int(count) for count, hosts in runs for _ in range(int(hosts or 1))]
    if not (visible and tasks):
        return None
    # A task that Slurm has bound to some of the host's GPUs sees only its own.
    bound = "SLURM_GPUS_PER_TASK" in os.environ or len(visible) < _slurm("GPUS_ON_NODE")
    sharing = 1 if bound else min(tasks[_slurm("NODEID")], len(visible))
    return list(range(_slurm("LOCALID") % sharing, len(visible), sharing))


def _slurm(name: str) -> int:
    """0 where Slurm sets no such limit."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, in version 1 or 2.

    Slurm and systemd set their limits part of the way up. A container may see only the top.
    """
    for line in _text(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, own = ROOT / "sys/fs/cgroup" / (controllers and controller), Path(group[1:])
            yield from (top / part for part in (own, *own.parents))


def processor_features() -> list[str]:
    """List the instructions that this processor has, where the system says."""
    lines = _text(ROOT / "proc/cpuinfo").splitlines()
    return sorted({line for line in lines if line.startswith(("flags", "Features"))})


def _numbers(path: Path) -> list[int]:
    """Without "max" and -1, which stand for no limit."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
