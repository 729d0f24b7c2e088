"""`jaxrr direct`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jaxrr.cli import options


def direct(
    data: Annotated[Path, Argument(help="The survey.")],
    response: Annotated[str, Argument(help="The column of answers.")],
    *,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    by: options.By = None,
    strata: options.Strata = None,
    cluster: options.Cluster = None,
    single_cluster: options.SingleCluster = "adjust",
    replicate_weights: options.ReplicateWeights = None,
    replicate_method: options.ReplicateMethod = None,
    replicate_scale: options.ReplicateScale = None,
    fay: options.Fay = None,
    missing: options.Missing = None,
    order: options.Order = None,
    level: options.Level = 0.95,
    interval: Annotated[str, Option(help="beta or wald.")] = "beta",
    out: options.Out = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
) -> None:
    """Each domain's weighted shares from its own rows, with design-based intervals."""
    from jaxrr.survey.direct import direct

    options.check_table_output(out, data)
    table = direct(
        options.table_file(data, sheet, decimal, encoding, header),
        response,
        weights=weights,
        frequencies=frequencies,
        by=options.names(by),
        strata=strata,
        cluster=cluster,
        single_cluster=single_cluster,
        replicate_weights=options.names(replicate_weights) or None,
        replicate_method=replicate_method,
        replicate_scale=options.scales(replicate_scale),
        fay=fay,
        missing=options.missing_codes(missing),
        order=options.labels(order),
        level=level,
        interval=interval,
    )
    options.deliver(table, out)
    if left_out := table.attrs["rows_left_out"]:
        typer.echo(f"Note: {left_out:,} rows lack the response or a --by label.", err=True)
