"""`jaxrr fit`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from jaxrr.cli import design_options, options
from jaxrr.cli.options import Texts, text_option
from jaxrr.errors import DataWarning, InputError, MixingWarning
from jaxrr.files import check_output

US_STATES = "us-states"
MODEL, SAMPLING = "Model", "Sampling"


@design_options.with_numbers
def fit(
    formula: Annotated[str | None, Argument(help="As in R: 'anxiety ~ sex + age'.")] = None,
    data: Annotated[str | None, Argument(help="The survey.")] = None,
    *,
    named_formula: Annotated[str | None, Option("--formula", hidden=True)] = None,
    named_data: Annotated[str | None, Option("--data", hidden=True)] = None,
    family: Annotated[
        str, Option(help="binary, binomial, nominal, ordinal or cumulative.")
    ] = "binary",
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    area: Annotated[str | None, text_option("The column of areas.")] = None,
    time: Annotated[str | None, text_option("The column of waves: numbers or dates.")] = None,
    unit: Annotated[str | None, text_option("The column that follows a respondent.")] = None,
    strata: options.Strata = None,
    cluster: options.Cluster = None,
    single_cluster: options.SingleCluster = "adjust",
    replicate_weights: options.ReplicateWeights = None,
    replicate_method: options.ReplicateMethod = None,
    replicate_scale: options.ReplicateScale = None,
    fay: options.Fay = None,
    trials: Annotated[str | None, text_option("Binomial: the column of trials.")] = None,
    adjacency: Annotated[
        Path | None, text_option(f"A table of pairs of neighbours, or {US_STATES}.")
    ] = None,
    order: options.Order = None,
    missing: options.Missing = None,
    out: Annotated[Path | None, Option("--out", "--output", help="Save the fit: fit.nc.")] = None,
    group_effects: Annotated[
        bool, Option("--group-effects", help="Save even the effects that reveal respondents.")
    ] = False,
    summary: Annotated[Path | None, text_option("Write every parameter's summary: .csv.")] = None,
    preset: Annotated[str | None, text_option("published, for the source's model.", MODEL)] = None,
    longitudinal: Annotated[bool, text_option("Published: link the waves.", MODEL)] = True,
    previous: Annotated[bool, text_option("Use each unit's previous answer.", MODEL)] = True,
    scaling: Annotated[str | None, text_option("Of weights: effective or sample.", MODEL)] = None,
    calibrate: Annotated[bool | None, text_option("Give draws the design's width.", MODEL)] = None,
    priors: Annotated[
        Texts,
        Option("--prior", "--priors", help="As 'age=normal(0, 0.1)'.", rich_help_panel=MODEL),
    ] = None,
    design: design_options.OptionalName = None,
    numbers: design_options.Numbers,
    arm: design_options.Arm = None,
    coding: design_options.Coding = None,
    method: Annotated[str, text_option("auto, gibbs, nuts or variational.", SAMPLING)] = "auto",
    chains: Annotated[int, text_option("Independent chains: 4.", SAMPLING)] = 4,
    warmup: Annotated[int | None, text_option("Steps dropped at the start.", SAMPLING)] = None,
    draws: Annotated[int | None, text_option("A fixed number for each chain.", SAMPLING)] = None,
    ess: Annotated[int, text_option("Or the effective size to reach: 400.", SAMPLING)] = 400,
    max_draws: Annotated[int, text_option("In at most this many: 16000.", SAMPLING)] = 16_000,
    seed: options.Seed = 0,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
) -> None:
    """Fit a small-area model to a survey, and save it for `jaxrr predict`."""
    formula, path = _formula_and_data([named_formula, formula, data, named_data])
    options.check_table_output(summary, path, adjacency)
    if out:
        _check_fit_output(out, path, adjacency)
    if design is None and (arm or numbers):
        raise InputError("The device's probabilities and --arm need a --design.")

    from jaxrr.models.fit import fit
    from jaxrr.tables import write_table

    neighbours = options.table_file(adjacency, None, decimal, encoding, None)
    with warnings.catch_warnings():
        for printed_below in (DataWarning, MixingWarning):
            warnings.simplefilter("ignore", printed_below)
        result = fit(
            formula,
            options.table_file(path, sheet, decimal, encoding, header),
            family.lower(),
            weights=weights,
            area=area,
            time=time,
            unit=unit,
            strata=strata,
            cluster=cluster,
            single_cluster=single_cluster,
            replicate_weights=options.names(replicate_weights) or None,
            replicate_method=replicate_method,
            replicate_scale=options.scales(replicate_scale),
            fay=fay,
            trials=trials,
            frequencies=frequencies,
            adjacency=US_STATES if str(adjacency) == US_STATES else neighbours,
            order=options.labels(order),
            missing=options.missing_codes(missing),
            design=design_options.build_design(design, numbers, arm) if design else None,
            coding=options.pairs("--coding", coding),
            preset=preset,
            longitudinal=longitudinal,
            previous=previous,
            scaling=scaling,
            calibrate=calibrate,
            priors=options.pairs("--prior", priors),
            method=method,
            chains=chains,
            warmup=warmup,
            draws=draws,
            ess=ess,
            max_draws=max_draws,
            seed=seed,
        )
        if summary:
            write_table(result.summary(), summary)
    print(result)
    if out:
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as notes:
            result.save(out, group_effects=group_effects)
        for note in notes:
            print(f"Note: {note.message}")
    print(f"Saved to {out}." if out else "Not saved. Add --out fit.nc to predict from it.")
    if result.warning and not sys.stdout.isatty():
        typer.echo(f"Warning: {result.warning}", err=True)


def _formula_and_data(values: list[str | None]) -> tuple[str, Path]:
    given = [value for value in values if value is not None]
    if len(given) != 2:
        raise InputError("Give a formula in quotes and a file, as in: jaxrr fit 'y ~ sex' data.csv")
    formula, data = given if "~" in given[0] or "~" not in given[1] else given[::-1]
    return formula, Path(data)


def _check_fit_output(out: Path, *inputs: Path | None) -> None:
    check_output(out, *inputs)
    if out.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(
            f"Cannot write {out}: a fit is no table. Name it as in fit.nc, and get tables from "
            "--summary or from `jaxrr predict`."
        )
