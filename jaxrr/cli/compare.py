"""`jaxrr compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from jaxrr.cli import options
from jaxrr.cli.options import text_option


def compare(
    fit: Annotated[Path, Argument(help="A saved fit.")],
    data: Annotated[Path, Argument(help="The survey that it was fitted to.")],
    *,
    cells: Annotated[
        Path | None, text_option("The population; by default the survey's own rows.")
    ] = None,
    count: options.Count = "count",
    by: options.By = None,
    extrapolate: options.Extrapolate = None,
    integrate: options.Integrate = None,
    least_size: Annotated[int, Option(help="The effective answers that a domain needs.")] = 50,
    level: Annotated[float, Option(help="The chance that a right model gets no flag.")] = 0.95,
    seed: options.Seed = 0,
    out: options.Out = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
) -> None:
    """Name the domains where a saved fit disagrees with precise direct estimates."""
    options.check_table_output(out, fit, data, cells)

    from jaxrr.models.fit import load

    model = load(fit)
    if model.withheld:
        echo(f"Note: {model.withheld_note}", err=True)
    comparison = model.compare(
        options.table_file(cells, None, decimal, encoding, None),
        options.table_file(data, sheet, decimal, encoding, header),
        options.names(by) or None,
        count=count,
        extrapolate=options.names(extrapolate),
        integrate=options.names(integrate),
        least_size=least_size,
        level=level,
        seed=seed,
    )
    print(comparison)
    if out:
        options.deliver(comparison, out)
