"""`jaxrr simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    import pandas as pd

    from jaxrr.study.simulation import Study

SYNTHETIC_SWEEPS = {"warmup": 40, "draws": 128}


def simulate(
    population: Annotated[
        Path | None,
        Option(help="Household Pulse: a Parquet file, or a folder of the weekly CSV files."),
    ] = None,
    response: Annotated[str, Option(help="anxiety, tenure, gad2 or job-loss.")] = "anxiety",
    sampling: Annotated[str, Option(help="published (mild weights) or heavy.")] = "published",
    replicates: Annotated[int, Option(help="How many subsamples to draw.")] = 100,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    out: Annotated[Path, Option(help="The folder for results. A study resumes from it.")] = Path(
        "results"
    ),
    estimators: Annotated[
        str | None, Option(help="Some of the estimators, as longitudinal,default.")
    ] = None,
    fraction: Annotated[float, Option(help="The share of respondents in a subsample.")] = 0.02,
    draws: Annotated[int | None, Option(help="Draws of each fit, after warm-up.")] = None,
    distributed: Annotated[
        bool, Option(help="Share the replicates among the hosts of a Slurm or MPI job.")
    ] = False,
    coordinator: Annotated[
        str | None, Option(help="Or among hosts that meet at this address, as host:port.")
    ] = None,
    processes: Annotated[int | None, Option(help="With --coordinator: how many hosts.")] = None,
    process_id: Annotated[int | None, Option(help="With --coordinator: this one, from 0.")] = None,
) -> None:
    """Judge the estimators on informative subsamples of a survey. A synthetic one by default."""
    import jax

    from jaxrr import datasets
    from jaxrr.datasets.codebook import find_response
    from jaxrr.errors import InputError
    from jaxrr.runner.limits import own_gpus
    from jaxrr.study.results import FILES

    if coordinator and not coordinator.rpartition(":")[2].isdigit():
        raise InputError(f"Give --coordinator as host:port, not {coordinator!r}.")
    if not (distributed or coordinator) and (processes, process_id) != (None, None):
        raise InputError("--processes and --process-id need --coordinator host:port.")
    if distributed or coordinator:
        try:
            # Left to itself, JAX gives each Slurm task one GPU.
            jax.distributed.initialize(coordinator, processes, process_id, own_gpus())
        except ValueError as error:
            raise InputError(
                f"{error} Outside Slurm or MPI, give --coordinator, --processes and --process-id."
            ) from None
    chosen = find_response(response)
    if population is None:
        table, source = datasets.synthetic_panel(response), "Synthetic panel (not real data)"
    else:
        table, source = datasets.pulse(population, response), "Household Pulse Survey"
    table["size"] = datasets.pulse_sizes(table, chosen.column, sampling.lower())
    sweeps: dict[str, Any] = {} if draws is None else {"draws": draws}
    if population is None:
        sweeps = SYNTHETIC_SWEEPS | sweeps
    study = pulse_study(
        table,
        response,
        size="size",
        fraction=fraction,
        estimators=estimators and [name.strip() for name in estimators.split(",")],
        replicates=replicates,
        seed=seed,
        folder=out / "replicates",
        title=f"{source}: {response.lower()}, {sampling.lower()} sampling",
        progress=True,
        **sweeps,
    )
    if jax.process_index() == 0:
        study.write(out)
        print(f"{study}\n\nWritten to {out}: {', '.join(FILES)}")


def pulse_study(table: "pd.DataFrame", response: str, **settings: Any) -> "Study":
    """Run the standard study on a table like Pulse's. `settings` give the sampling."""
    from jaxrr import datasets
    from jaxrr.datasets.codebook import find_response
    from jaxrr.study.simulation import Study, simulate

    chosen, regions = find_response(response), datasets.states().set_index("fips")["region"]
    study = simulate(
        f"{chosen.column} ~ sex + race + age",
        table.assign(region=table["state"].map(regions)),
        chosen.family,
        area="state",
        time="week",
        unit="id",
        adjacency=datasets.state_adjacency(),
        # A folder of format 1 holds the first two of these sets, and opens only while they lead.
        also_by={
            "nation": ["week"],
            "regions": ["region", "week"],
            "groups": [["sex"], ["race"], ["age"]],
        },
        changes={"nation_change": "nation", "state_change": "main"},
        **settings,
    )
    assert isinstance(study, Study)
    return study
