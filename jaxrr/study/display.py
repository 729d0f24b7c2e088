"""A study as text."""

import textwrap
from typing import TYPE_CHECKING

import pandas as pd

from jaxrr.study.metrics import METRICS

if TYPE_CHECKING:
    from jaxrr.study.results import Study

HEADINGS = ("MSE", "MSE ratio", "|bias|", "coverage", "interval score", "seconds")
FORMATS = (".2e", ".3f", ".4f", ".1%", ".3f", ".2f")
POOR_ESS = 50


def metrics_table(metrics: pd.DataFrame, errors: bool = False) -> pd.DataFrame:
    """The metrics as text, and their Monte Carlo errors if asked."""
    table = pd.DataFrame(index=metrics.index)
    for name, heading, style in zip(METRICS, HEADINGS, FORMATS, strict=True):
        pairs = zip(metrics[name], metrics[f"{name}_mcse"] * errors, strict=True)
        table[heading] = [_figure(value, error, style) for value, error in pairs]
    return table.assign(failures=metrics["failures"]) if metrics["failures"].any() else table


def _figure(value: float, error: float, style: str) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:{style}} ± {error:{style}}" if error > 0 else f"{value:{style}}"


def closed_note(cause: str) -> str:
    return f"These are stored results, and a new run could differ: {cause}."


def cautions(study: "Study") -> list[str]:
    """What a reader must know before quoting the table."""
    notes = [closed_note(study.closed)] if study.closed else []
    if told := " and ".join(study.given_previous):
        notes.append(
            f"The population's true previous answers were given to {told}. A real analyst never "
            "has them: only an estimator without them shows what is possible."
        )
    for name, rows in study.replicates.groupby("estimator", sort=False):
        if failed := int((rows["error"] != "").sum()):
            notes.append(f"{name} failed in {failed} of the replicates, left out of its figures.")
        if rows["ess"].notna().any() and (ess := rows["ess"].median()) < POOR_ESS:
            notes.append(
                f"{name}'s slowest parameter typically has an effective size of {ess:.0f}."
            )
        if diverged := int((rows["divergences"] > 0).sum()):
            notes.append(
                f"{name} had divergences in {diverged} of the replicates "
                f"({rows['divergences'].sum():,.0f} in all), so its intervals may be too short."
            )
        if unsettled := int(rows["unsettled"].sum()):
            notes.append(
                f"{name}'s variational bound had not settled in {unsettled} of the replicates."
            )
    return notes


def as_text(study: "Study") -> str:
    settings = study.settings
    heading = (
        f"{settings['formula']} ({settings['family']}): {settings['replicates']:,} samples of "
        f"about {settings['sample_rows']:,} from {settings['population_rows']:,} rows"
    )
    table = metrics_table(study.metrics).rename_axis(None).to_string()
    notes = [textwrap.fill(note, 96) for note in cautions(study)]
    return "\n".join([settings["title"], heading, "", table, *[""] * bool(notes), *notes])
