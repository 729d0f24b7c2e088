"""Options that several commands share, and how their text is read."""

import csv
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from jaxrr.errors import InputError
from jaxrr.files import check_output

if TYPE_CHECKING:
    import pandas as pd

    from jaxrr.tables import TableFile

Texts = list[str] | None
REPLICATES = "Replicate weights"


def text_option(text: str, panel: str | None = None) -> Any:
    """Declare an option with this help, in this panel, whose default is not shown."""
    return Option(help=text, rich_help_panel=panel, show_default=False)


Weights = Annotated[str | None, text_option("The column of survey weights.")]
Frequencies = Annotated[str | None, text_option("The column of answers that a row stands for.")]
Strata = Annotated[str | None, text_option("The column of strata.")]
Cluster = Annotated[str | None, text_option("The column of clusters.")]
SingleCluster = Annotated[str, Option(help="For a stratum with one cluster: adjust or certainty.")]
ReplicateWeights = Annotated[Texts, text_option("Their columns, as w1,w2.", REPLICATES)]
ReplicateMethod = Annotated[
    str | None, text_option("brr, fay, jackknife, sdr or bootstrap.", REPLICATES)
]
ReplicateScale = Annotated[
    Texts, text_option("Or the variance's multiplier, or one for each column.", REPLICATES)
]
Fay = Annotated[float | None, text_option("Fay's coefficient.", REPLICATES)]
Count = Annotated[str, Option(help="The column of counts.")]
Extrapolate = Annotated[
    Texts, text_option("Columns that may have values or labels unlike the survey's.")
]
Integrate = Annotated[Texts, text_option("Groups whose effects are averaged over.")]
By = Annotated[Texts, text_option("Columns to estimate within, as state,week.")]
Order = Annotated[Texts, text_option("The response's categories, as low,mid,high.")]
Missing = Annotated[Texts, text_option("Codes for no answer, as -99,-88 or as COLUMN=-99,-88.")]
Level = Annotated[float, Option(help="The probability inside an interval.")]
Seed = Annotated[int, Option(min=0, help="The random seed.")]
Out = Annotated[
    Path | None, Option("--out", "--output", help="Write the estimates: .csv, .tsv or .parquet.")
]
Sheet = Annotated[str | None, text_option("The sheet of an Excel file.", "Reading")]
Decimal = Annotated[str | None, text_option("A text file's decimal mark: . or ,", "Reading")]
Encoding = Annotated[str | None, text_option("The text's encoding, if not UTF-8.", "Reading")]
Header = Annotated[
    Texts, text_option("The row of names, and any under it to skip, as 1,2.", "Reading")
]


def table_file(
    path: Path | None, sheet: str | None, decimal: str | None, encoding: str | None, header: Texts
) -> "TableFile | None":
    """Join a path with the options that say how to read it."""
    from jaxrr.tables import TableFile

    return None if path is None else TableFile(path, sheet, decimal, encoding, labels(header))


def names(texts: Texts) -> list[str]:
    """Split comma lists into their items. One that holds a comma goes in double quotes."""
    rows = csv.reader([" ".join(text.splitlines()) for text in texts or ()], skipinitialspace=True)
    return [item.strip() for row in rows for item in row if item.strip()]


def labels(texts: Texts) -> list[Any] | None:
    """Read one comma list, or a whole label each time the option is given."""
    if not texts:
        return None
    items = names(texts) if len(texts) == 1 else texts
    return [int(item) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", item) else item for item in items]


def pairs(option: str, texts: Texts, last: bool = True) -> dict[str, str] | None:
    """Split each LABEL=VALUE at its last equals sign, or at its first."""
    if not texts:
        return None
    parts = [text.rpartition("=") if last else text.partition("=") for text in texts]
    found = {label.strip(): value.strip() for label, sign, value in parts if sign}
    if "" in found or len(found) < len(texts):
        raise InputError(f"Give {option} once for each label, as {option} LABEL=VALUE.")
    return found


def missing_codes(texts: Texts) -> list[str] | dict[str, list[str]]:
    """Read `--missing` as codes for every column, or as codes by column."""
    if not texts or not any("=" in text for text in texts):
        return names(texts)
    codes: dict[str, list[str]] = {}
    for column, sign, listing in (text.partition("=") for text in texts):
        if not sign:
            raise InputError("Give every --missing as COLUMN=CODES, or none of them so.")
        codes.setdefault(column, []).extend(names([listing]))
    return codes


def scales(texts: Texts) -> float | list[float] | None:
    """Read `--replicate-scale` as one number, or as one for each replicate."""
    try:
        numbers = [float(text) for text in names(texts)]
    except ValueError:
        raise InputError(
            "Give --replicate-scale as a number, or a list such as 0.5,0.75."
        ) from None
    return numbers[0] if len(numbers) == 1 else numbers or None


def check_table_output(out: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or is one of the inputs."""
    from jaxrr.tables.writing import check_table_suffix

    if out:
        check_output(out, *inputs)
        check_table_suffix(out)


def deliver(table: "pd.DataFrame", out: Path | None) -> None:
    """Write the table to `out`, or else print it."""
    from jaxrr.tables import write_table

    if out:
        write_table(table, out)
    print(f"Wrote {len(table):,} rows to {out}." if out else as_text(table))


def as_text(table: "pd.DataFrame") -> str:
    """Format a table with enough decimals to show two digits of the smallest SD."""
    least = table["sd"][table["sd"] > 0].min() if "sd" in table else 1
    digits = max(4 * (least <= 1), 1 - math.floor(math.log10(least))) if least > 0 else 4
    styles = {name: "{:,.0f}".format for name in table if name == "ess" or name.endswith("_ess")}
    styles |= {"cv": "{:.4f}".format}
    table = table.reset_index(drop=table.index.names == [None], allow_duplicates=True)
    return table.to_string(
        index=False, na_rep="", formatters=styles, float_format=f"{{:.{digits}f}}".format
    )
