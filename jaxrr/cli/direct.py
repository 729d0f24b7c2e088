"""`jaxrr direct`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jaxrr.cli import options
from jaxrr.cli.options import Texts, text_option
from jaxrr.errors import InputError

REPLICATES = "Replicate weights"


def direct(
    data: Annotated[Path, Argument(help="The survey.")],
    response: Annotated[str, Argument(help="The column of answers.")],
    *,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    by: options.By = None,
    strata: options.Strata = None,
    cluster: options.Cluster = None,
    single_cluster: Annotated[
        str, Option(help="For a stratum with one cluster: adjust or certainty.")
    ] = "adjust",
    replicate_weights: Annotated[Texts, text_option("Their columns, as w1,w2.", REPLICATES)] = None,
    replicate_method: Annotated[
        str | None, text_option("brr, fay, jackknife, sdr or bootstrap.", REPLICATES)
    ] = None,
    replicate_scale: Annotated[
        Texts, text_option("Or the variance's multiplier, or one for each column.", REPLICATES)
    ] = None,
    fay: Annotated[float | None, text_option("Fay's coefficient.", REPLICATES)] = None,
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
        replicate_scale=_scales(replicate_scale),
        fay=fay,
        missing=options.missing_codes(missing),
        order=options.labels(order),
        level=level,
        interval=interval,
    )
    options.deliver(table, out)
    if left_out := table.attrs["rows_left_out"]:
        typer.echo(f"Note: {left_out:,} rows lack the response or a --by label.", err=True)


def _scales(texts: Texts) -> float | list[float] | None:
    try:
        scales = [float(text) for text in options.names(texts)]
    except ValueError:
        raise InputError(
            "Give --replicate-scale as a number, or a list such as 0.5,0.75."
        ) from None
    return scales[0] if len(scales) == 1 else scales or None
