"""jaxrr beside its peers, on whatever device JAX finds. Set JAXRR_DATA to use the real surveys."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.measure import ONLY, PEER_SECONDS, QUICK, REPLICATES, run_process
from benchmarks.recording import stored_rows
from benchmarks.reporting import report
from jaxrr.errors import listed

# The cores that each module is pinned to; 0 is all of them.
MODULES = {
    "polya_gamma": 1,
    "gibbs": 1,
    "engines": 0,
    "randomized": 0,
    "fits": 0,
    "growth": 1,
    "hierarchies": 1,
    "study": 0,
    "launches": 0,
}
QUICK_CAVEAT = (
    "A quick run on small inputs: it shows that the benchmarks work, and not their speed."
)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODULES)}; all by default")
    add("--only", action="append", default=[], metavar="TEXT", help="jobs whose names hold this")
    add("--quick", action="store_true", help="small inputs, kept apart in DIR/quick")
    add(
        "--out",
        type=Path,
        default=Path("results/benchmarks"),
        metavar="DIR",
        help="rows add up here",
    )
    add("--replicates", type=int, help="of the study; 100 by default")
    add("--peer-seconds", type=int, help="that a NumPyro chain may run; 150 by default")
    add("--report", action="store_true", help="run nothing, and report the rows in DIR")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MODULES):
        parser.error(f"there is no benchmark {listed(unknown)}. Choose from {', '.join(MODULES)}.")
    if any(n is not None and n < 1 for n in (arguments.replicates, arguments.peer_seconds)):
        parser.error("--replicates and --peer-seconds must be 1 or more.")
    return arguments


def _succeeds(name: str, folder: Path, arguments: argparse.Namespace) -> bool:
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]  # a peer may be there
    settings = {
        ONLY: "\n".join(arguments.only),
        QUICK: "1" * arguments.quick,
        REPLICATES: str(arguments.replicates or ""),
        PEER_SECONDS: str(arguments.peer_seconds or ""),
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        # A module's own child processes need the GPU too.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    cores = MODULES[name] if hasattr(os, "sched_setaffinity") else 0
    try:
        run_process([sys.executable, "-m", "benchmarks.recording", name, folder], cores, **settings)
    except subprocess.CalledProcessError:
        return False
    return True


def main() -> None:
    arguments = _arguments()
    folder = arguments.out / "quick" if arguments.quick else arguments.out
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"Error: {error}")
    if not arguments.quick:  # or compile times would be those of reading a cache
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        os.environ["JAXRR_CACHE_GB"] = "0"
    names = [] if arguments.report else arguments.names or MODULES
    failed = [name for name in names if not _succeeds(name, folder, arguments)]
    rows = [{"module": n} | row for n in MODULES for row in stored_rows(folder, n).values()]
    if rows:
        report(pd.DataFrame(rows), folder, QUICK_CAVEAT * arguments.quick)
    if failed:
        sys.exit(f"Error: {listed(failed, 6)} failed, as shown above. Finished rows are kept.")
    for text in arguments.only or [""]:
        if not any(text.lower() in row["job"].lower() for row in rows):
            sys.exit(
                f"Error: {folder} has no rows" + f" whose job holds {text!r}" * bool(text) + "."
            )


if __name__ == "__main__":
    main()
