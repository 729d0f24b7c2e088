"""`jaxrr prevalence`, `jaxrr plan` and `jaxrr paper`."""

import re
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from jaxrr.cli import design_options, options
from jaxrr.cli.options import Texts, as_text
from jaxrr.errors import DesignWarning, InputError


@design_options.with_numbers
def prevalence(
    data: Annotated[Path | None, typer.Argument(help="A table of answers or of counts.")] = None,
    *,
    design: design_options.Name,
    yes: Annotated[
        Texts, Option(help="How many said yes, once for each group or arm; or its column.")
    ] = None,
    n: Annotated[Texts, Option(help="How many answered, likewise.")] = None,
    counts: Annotated[Texts, Option(help="LABEL=COUNT, once for each category.")] = None,
    answer: Annotated[str | None, Option(help="The column of answers.")] = None,
    weights: options.Weights = None,
    frequencies: options.Frequencies = None,
    by: options.By = None,
    coding: design_options.Coding = None,
    missing: options.Missing = None,
    difference: Annotated[
        tuple[str, str] | None, Option(help="Two groups: also report the first minus the second.")
    ] = None,
    numbers: design_options.Numbers,
    arm: design_options.Arm = None,
    prior: Annotated[str, Option(help="The Beta or Dirichlet prior's shapes, as 2,8.")] = "1",
    method: Annotated[str, Option(help="auto, exact, grid, gibbs, blocked or slice.")] = "auto",
    level: options.Level = 0.95,
    seed: Annotated[int, Option(help="Samplers: the random seed.")] = 0,
    chains: Annotated[int, Option(help="Samplers: independent chains.")] = 4,
    draws: Annotated[int, Option(help="Samplers: draws kept from each chain.")] = 1000,
    warmup: Annotated[int | None, Option(help="Samplers: steps dropped at the start.")] = None,
    thin: Annotated[int | None, Option(help="Samplers: steps for each kept draw.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the posterior: .png, .svg or .pdf.")] = None,
    out: options.Out = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
) -> None:
    """Estimate the share who have a sensitive trait, from randomized answers."""
    from jaxrr.designs.parsing import literal
    from jaxrr.randomized.prevalence import prevalence
    from jaxrr.tables import write_table

    options.check_table_output(out, data)
    if plot:
        from jaxrr.plots.style import check_picture, save_figure

        check_picture(plot, data)
    if data is None:
        _check_counts([*(yes or ()), *(n or ())])
    with warnings.catch_warnings(action="ignore", category=DesignWarning):
        result = prevalence(
            options.table_file(data, sheet, decimal, encoding, header),
            answer,
            design=design_options.build_design(design, numbers, arm),
            yes=_one_or_all(yes),
            n=_one_or_all(n),
            counts=options.pairs("--counts", counts),
            weights=weights,
            frequencies=frequencies,
            by=options.names(by) or None,
            coding=options.pairs("--coding", coding),
            missing=options.missing_codes(missing),
            prior=literal(prior),
            method=method,
            level=level,
            seed=seed,
            chains=chains,
            draws=draws,
            warmup=warmup,
            thin=thin,
        )
    table = result.summary() if result.method == "exact" else result.diagnostics()
    if result.grouped:
        sizes = (
            result.sample[["n", "missing"]].to_numpy().repeat(len(table) // len(result.sample), 0)
        )
        table = table.assign(n=sizes[:, 0], missing=sizes[:, 1])
    parts = [f"{result.design}\n{result.describe()}", as_text(table)]
    if difference:
        several = len(result.tally.groups.columns) > 1
        first, second = (one.split(",") if several else one for one in difference)
        gap = result.difference(first, second)
        parts.append(f"{' minus '.join(difference)}\n{as_text(gap)}")
    if plot:
        save_figure(result.plot(), plot)
    if out:
        write_table(table, out)
    print("\n\n".join(parts))
    for doubt in result.doubts:
        typer.echo(f"Warning: {doubt}", err=True)


@design_options.with_numbers
def plan(
    *,
    design: design_options.Name,
    prevalence: Annotated[float, Option(help="The share that you expect to have the trait.")],
    n: Annotated[int | None, Option(help="Give the power of this many respondents.")] = None,
    power: Annotated[float | None, Option(help="Give the n for this power (default 0.8).")] = None,
    margin: Annotated[float | None, Option(help="Give the n for a 95% interval of ± this.")] = None,
    null: Annotated[float, Option(help="The share to test against.")] = 0.0,
    alpha: Annotated[float, Option(help="The level of the test.")] = 0.05,
    one_sided: Annotated[bool, Option("--one-sided", help="Test in one direction.")] = False,
    extra: Annotated[float | None, Option(help="A two-group design's second unknown.")] = None,
    numbers: design_options.Numbers,
) -> None:
    """The sample size or power of a design, and the privacy that it gives."""
    from jaxrr.randomized import planning

    if sum(one is not None for one in (n, power, margin)) > 1:
        raise InputError("Give only one of --n, --power and --margin: it decides the others.")
    chosen = design_options.build_design(design, numbers)
    test: dict[str, Any] = {"null": null, "alpha": alpha, "one_sided": one_sided, "extra": extra}
    if n is None:
        n = planning.sample_size(chosen, prevalence, power=power, margin=margin, **test)
    chance = planning.power(chosen, n, prevalence, **test)
    print(
        f"{chosen}, if the prevalence is {prevalence:g}\n\n"
        f"n               {n:,}\n"
        f"standard error  {planning.standard_error(chosen, n, prevalence, extra):.4g}\n"
        f"power           {chance:.4f} ({'one' if one_sided else 'two'}-sided test of {null:g} at"
        f" level {alpha:g})\n\n{as_text(planning.privacy(chosen, prevalence, extra))}"
    )


def paper(
    surveys: Annotated[int, Option(min=2, max=10**6, help="Simulated surveys for each p.")] = 1000,
    seed: Annotated[int, Option(min=0, max=10**9, help="The random seed.")] = 0,
) -> None:
    """Reproduce the tables of Yun, Nandram and Kim (2019), and repeat their comparison."""
    from jaxrr.randomized.paper import compare_samplers, tables

    for name, table in tables(seed).items():
        print(f"Table {name}\n{as_text(table)}\n", flush=True)
    print(f"The samplers against the exact posterior, over {surveys:,} surveys for each p")
    print(as_text(compare_samplers(surveys, seed)))


def _check_counts(texts: list[str]) -> None:
    if unclear := [text for text in texts if re.search(r",|\.\d{3}$", text)]:
        raise InputError(
            f"{unclear[0]!r} could be read in two ways. Write 1200 with no separator, and repeat"
            " the option for each group or arm, as --yes 20 --yes 31."
        )


def _one_or_all(values: Texts) -> Any:
    return values[0] if values and len(values) == 1 else values or None
