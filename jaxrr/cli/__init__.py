"""The shell. Each command imports the library only when it runs, so that `--help` is instant."""

import os
import sys
import warnings

import typer

from jaxrr.cli import compare, direct, fit, predict, prevalence, simulate
from jaxrr.errors import InputError
from jaxrr.runner.limits import conserve_address_space

# How XLA, Python's threads and the loader of libraries say so, without a MemoryError.
NO_MEMORY = ("RESOURCE_EXHAUSTED", "Out of memory", "can't start new thread", "failed to map")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(fit.fit)
app.command()(predict.predict)
app.command()(compare.compare)
app.command()(direct.direct)
app.command()(simulate.simulate)
app.command()(prevalence.prevalence)
app.command()(prevalence.plan)
app.command()(prevalence.paper)


@app.callback()
def _root() -> None:
    """Bayesian survey inference: small-area estimates and randomized response."""


def main() -> None:
    """Run the shell, and print bad input or a lack of memory as one line."""
    # The shell owns its process, so it may set what the library leaves alone.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    if conserve_address_space():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own maps 1 GB
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *where, **line: f"Warning: {message}\n"
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        if not _is_lack_of_memory(error):
            raise
        sys.exit(
            "Error: The job ran out of memory. Use fewer rows, areas, waves or draws, or raise "
            "the limit of `ulimit`, the container or the job."
        )


def _is_lack_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    said = any(sign in str(error) for sign in NO_MEMORY)
    return said or isinstance(error, MemoryError) or _is_lack_of_memory(error.__cause__)
