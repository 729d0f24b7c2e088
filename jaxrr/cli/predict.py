"""`jaxrr predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from jaxrr.cli import options
from jaxrr.cli.options import Texts, text_option
from jaxrr.errors import InputError


def predict(
    fit: Annotated[Path, Argument(help="A saved fit.")],
    cells: Annotated[Path, Argument(help="The population: covariates, areas and counts.")],
    *,
    count: options.Count = "count",
    by: options.By = None,
    categories: Annotated[Texts, text_option("Categories together, as NAME=a,b.")] = None,
    totals: Annotated[bool, Option("--totals", help="People in place of shares.")] = False,
    cv: Annotated[bool, Option("--cv", help="Add the coefficient of variation.")] = False,
    rake: Annotated[Texts, text_option("Shares to add up to: CATEGORY=SHARE, or a table.")] = None,
    waves: Annotated[Texts, text_option("Waves for cells that have none, as 13,14.")] = None,
    finite: Annotated[bool | None, text_option("Estimate for the very people counted.")] = None,
    data: Annotated[
        Path | None, text_option("The survey again, to count the answers of tiny areas.")
    ] = None,
    extrapolate: options.Extrapolate = None,
    integrate: options.Integrate = None,
    difference: Annotated[
        str | None, text_option("Each domain less its like with COLUMN=LABEL.")
    ] = None,
    change: Annotated[bool, Option("--change", help="Each wave less the one before.")] = False,
    lag: Annotated[int | None, text_option("Or less the one so many waves before.")] = None,
    rows: Annotated[bool, Option("--rows", help="Each row's own probabilities.")] = False,
    level: options.Level = 0.95,
    seed: options.Seed = 0,
    out: options.Out = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
) -> None:
    """Estimates for any domains of a population, from a saved fit."""
    figures = Path(rake[0]) if rake and len(rake) == 1 and _is_path(rake[0]) else None
    options.check_table_output(out, fit, cells, figures, data)
    change = change or lag is not None
    if rows and any((by, categories, totals, cv, rake, waves, finite, data, difference, change)):
        raise InputError(
            "--rows gives probabilities for single rows. Leave out the domain options."
        )
    references = options.pairs("--difference", [difference] if difference else None, last=False)
    joined = options.pairs("--categories", categories, last=False) or {}
    together = {name: options.names([members]) for name, members in joined.items()} or None

    from jaxrr.models.fit import load

    model, table = load(fit), options.table_file(cells, sheet, decimal, encoding, header)
    if model.withheld:
        echo(f"Note: {model.withheld_note}", err=True)
    free, averaged = options.names(extrapolate), options.names(integrate)
    if rows:
        estimates = model.predict(
            table, extrapolate=free, integrate=averaged, level=level, seed=seed
        )
        options.deliver(estimates, out)
        return
    request: dict[str, Any] = {
        "by": options.names(by),
        "rake": options.table_file(figures, None, decimal, encoding, None) or _shares(rake),
        "waves": options.labels(waves),
        "finite": finite,
        "extrapolate": free,
        "integrate": averaged,
        "data": options.table_file(data, None, decimal, encoding, None),
        "seed": seed,
    }
    if references or change:
        domains = model.domains(table, count, **request)
        domains = domains.combine(together) if together else domains
        domains = domains.totals() if totals else domains
        for column, reference in (references or {}).items():
            domains = domains.difference(column, reference)
        domains = domains.change(1 if lag is None else lag) if change else domains
        estimates = domains.summary(level, cv)
    else:
        request |= {"categories": together, "totals": totals, "cv": cv, "level": level}
        estimates = model.poststratify(table, count, **request)
    options.deliver(estimates, out)


def _is_path(text: str) -> bool:
    return "=" not in text or Path(text).exists()


def _shares(texts: Texts) -> dict[str, float] | None:
    shares = options.pairs("--rake", options.names(texts) if texts and len(texts) == 1 else texts)
    try:
        return None if shares is None else {name: float(share) for name, share in shares.items()}
    except ValueError:
        raise InputError("Give --rake as CATEGORY=SHARE, such as renter=0.35.") from None
