"""`jaxrr prevalence`, `jaxrr plan` and `jaxrr paper`."""

import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from jaxrr.cli import design_options as options
from jaxrr.errors import InputError
from jaxrr.files import check_output

if TYPE_CHECKING:
    import pandas as pd

Texts = list[str] | None


def prevalence(
    data: Annotated[Path | None, typer.Argument(help="A table of answers or of counts.")] = None,
    *,
    design: options.Name,
    yes: Annotated[
        Texts, Option(help="How many said yes, once for each group or arm; or its column.")
    ] = None,
    n: Annotated[Texts, Option(help="How many answered, likewise.")] = None,
    counts: Annotated[Texts, Option(help="LABEL=COUNT, once for each category.")] = None,
    answer: Annotated[str | None, Option(help="The column of answers.")] = None,
    weights: Annotated[str | None, Option(help="The column of survey weights.")] = None,
    by: Annotated[Texts, Option(help="A column to estimate within. May be repeated.")] = None,
    coding: Annotated[Texts, Option(help="CODE=ANSWER, such as 2=no, once for each code.")] = None,
    missing: Annotated[Texts, Option(help="A code for no answer. May be repeated.")] = None,
    difference: Annotated[
        tuple[str, str] | None, Option(help="Two groups: also report the first minus the second.")
    ] = None,
    p: options.P = None,
    rate: options.Rate = None,
    forced_yes: options.ForcedYes = None,
    forced_no: options.ForcedNo = None,
    p1: options.P1 = None,
    p2: options.P2 = None,
    t: options.T = None,
    arm: options.Arm = None,
    prior: Annotated[str, Option(help="The Beta or Dirichlet prior's shapes, as 2,8.")] = "1",
    method: Annotated[str, Option(help="auto, exact, grid, gibbs, blocked or slice.")] = "auto",
    level: Annotated[float, Option(help="The probability inside an interval.")] = 0.95,
    seed: Annotated[int, Option(help="Samplers: the random seed.")] = 0,
    chains: Annotated[int, Option(help="Samplers: independent chains.")] = 4,
    draws: Annotated[int, Option(help="Samplers: draws kept from each chain.")] = 1000,
    warmup: Annotated[int | None, Option(help="Samplers: steps dropped at the start.")] = None,
    thin: Annotated[int | None, Option(help="Samplers: steps for each kept draw.")] = None,
    plot: Annotated[Path | None, Option(help="Draw the posterior: .png, .svg or .pdf.")] = None,
    output: Annotated[Path | None, Option(help="Write the estimates: .csv or .parquet.")] = None,
) -> None:
    """Estimate the share who have a sensitive trait, from randomized answers."""
    from jaxrr.designs.parsing import literal
    from jaxrr.randomized.prevalence import DesignWarning, prevalence
    from jaxrr.tables.writing import check_table_suffix, write_table

    if output:
        check_table_suffix(output)
        check_output(output, data)
    if plot:
        from jaxrr.plots.style import check_picture, save_figure

        check_picture(plot, data)
    numbers = {"p": p, "rate": rate, "yes": forced_yes, "no": forced_no, "p1": p1, "p2": p2, "t": t}
    with warnings.catch_warnings(action="ignore", category=DesignWarning):
        result = prevalence(
            data,
            answer,
            design=options.build_design(design, arm, **numbers),
            yes=_one_or_all(yes),
            n=_one_or_all(n),
            counts=_pairs("--counts", counts),
            weights=weights,
            by=by or None,
            coding=_pairs("--coding", coding),
            missing=missing or (),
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
    parts = [f"{result.design}\n{result.describe()}", _text(table)]
    if difference:
        several = len(result.tally.groups.columns) > 1
        first, second = (one.split(",") if several else one for one in difference)
        gap = result.difference(first, second)
        parts.append(f"{' minus '.join(difference)}\n{_text(gap)}")
    if plot:
        save_figure(result.plot(), plot)
    if output:
        write_table(table, output)
    print("\n\n".join(parts))
    for doubt in result.doubts:
        typer.echo(f"Warning: {doubt}", err=True)


def plan(
    *,
    design: options.Name,
    prevalence: Annotated[float, Option(help="The share that you expect to have the trait.")],
    n: Annotated[int | None, Option(help="Give the power of this many respondents.")] = None,
    power: Annotated[float | None, Option(help="Give the n for this power (default 0.8).")] = None,
    margin: Annotated[float | None, Option(help="Give the n for a 95% interval of ± this.")] = None,
    null: Annotated[float, Option(help="The share to test against.")] = 0.0,
    alpha: Annotated[float, Option(help="The level of the test.")] = 0.05,
    one_sided: Annotated[bool, Option("--one-sided", help="Test in one direction.")] = False,
    extra: Annotated[float | None, Option(help="A two-group design's second unknown.")] = None,
    p: options.P = None,
    rate: options.Rate = None,
    forced_yes: options.ForcedYes = None,
    forced_no: options.ForcedNo = None,
    p1: options.P1 = None,
    p2: options.P2 = None,
    t: options.T = None,
) -> None:
    """The sample size or power of a design, and the privacy that it gives."""
    from jaxrr.randomized import planning

    if sum(one is not None for one in (n, power, margin)) > 1:
        raise InputError("Give only one of --n, --power and --margin: it decides the others.")
    numbers = {"p": p, "rate": rate, "yes": forced_yes, "no": forced_no, "p1": p1, "p2": p2, "t": t}
    chosen = options.build_design(design, None, **numbers)
    test: dict[str, Any] = {"null": null, "alpha": alpha, "one_sided": one_sided, "extra": extra}
    if n is None:
        n = planning.sample_size(chosen, prevalence, power=power, margin=margin, **test)
    chance = planning.power(chosen, n, prevalence, **test)
    print(
        f"{chosen}, if the prevalence is {prevalence:g}\n\n"
        f"n               {n:,}\n"
        f"standard error  {planning.standard_error(chosen, n, prevalence, extra):.4g}\n"
        f"power           {chance:.4f} ({'one' if one_sided else 'two'}-sided test of {null:g} at"
        f" level {alpha:g})\n\n{_text(planning.privacy(chosen, prevalence, extra))}"
    )


def paper(
    surveys: Annotated[int, Option(min=2, max=10**6, help="Simulated surveys for each p.")] = 1000,
    seed: Annotated[int, Option(min=0, max=10**9, help="The random seed.")] = 0,
) -> None:
    """Reproduce the tables of Yun, Nandram and Kim (2019), and repeat their comparison."""
    from jaxrr.randomized.paper import compare_samplers, tables

    for name, table in tables(seed).items():
        print(f"Table {name}\n{_text(table)}\n", flush=True)
    print(f"The samplers against the exact posterior, over {surveys:,} surveys for each p")
    print(_text(compare_samplers(surveys, seed)))


def _one_or_all(values: Texts) -> Any:
    return values[0] if values and len(values) == 1 else values or None


def _pairs(option: str, texts: Texts) -> dict[str, str] | None:
    if not texts:
        return None
    pairs = dict(text.rpartition("=")[::2] for text in texts)
    if "" in pairs or len(pairs) < len(texts):
        raise InputError(f"Give {option} once for each label, as {option} LABEL=VALUE.")
    return pairs


def _text(table: "pd.DataFrame") -> str:
    """With enough decimals to show two digits of the smallest SD."""
    least = table["sd"][table["sd"] > 0].min() if "sd" in table else 1
    digits = max(4, 1 - math.floor(math.log10(least))) if least > 0 else 4
    sizes = {name: "{:,.0f}".format for name in table if name.endswith("ess")}
    table = table.reset_index(drop=table.index.names == [None], allow_duplicates=True)
    return table.to_string(
        index=False, na_rep="", formatters=sizes, float_format=f"{{:.{digits}f}}".format
    )
