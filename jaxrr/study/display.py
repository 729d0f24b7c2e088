"""A study as text."""

import textwrap

import pandas as pd

from jaxrr.study.domains import MAIN, Level
from jaxrr.study.metrics import METRICS
from jaxrr.study.results import Results

HEADINGS = ("MSE", "MSE ratio", "|bias|", "coverage", "interval score", "seconds")
FORMATS = (".2e", ".3f", ".4f", ".1%", ".3f", ".2f")
POOR_ESS = 50  # below which Monte Carlo error adds more than 2% to an MSE


def metrics_table(metrics: pd.DataFrame, errors: bool = False) -> pd.DataFrame:
    """Format the metrics as text, with their Monte Carlo errors if asked."""
    table = pd.DataFrame(index=metrics.index)
    for name, heading, style in zip(METRICS, HEADINGS, FORMATS, strict=True):
        mcse = metrics[f"{name}_mcse"] if errors else [0.0] * len(metrics)
        pairs = zip(metrics[name], mcse, strict=True)
        table[heading] = [_figure(value, error, style) for value, error in pairs]
    if "scored" in metrics and (metrics["scored"] < 1).any():
        table["scored"] = [_share(value) for value in metrics["scored"]]
    return table.assign(failures=metrics["failures"]) if metrics["failures"].any() else table


def set_table(study: Results, name: str, errors: bool = False) -> pd.DataFrame:
    """Format one set's metrics. The time and the failures, which all share, go with the first."""
    table = metrics_table(study.sets.xs(name), errors)
    return table if name == MAIN else table.drop(columns=["seconds", "failures"], errors="ignore")


def describe_level(level: Level) -> str:
    """Say what a set's domains are, as in "16 domains (sex, race, age)"."""
    definition, count = level.definition, len(level.keys)
    if not definition.columns:
        return "the whole population"
    cuts = ", ".join(" × ".join(map(str, cut)) or "all" for cut in definition.cuts)
    plural = "s" if count != 1 else ""
    what = f"change{plural} since the wave before" if definition.change else f"domain{plural}"
    return f"{count:,} {what} ({cuts})"


def _share(value: float) -> str:
    """A share that is short of the whole never rounds up to 100%."""
    return _figure(value if value == 1 else min(value, 0.999), 0, ".1%")


def _figure(value: float, error: float, style: str) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:{style}} ± {error:{style}}" if error > 0 else f"{value:{style}}"


def closed_note(cause: str) -> str:
    """Say that the results are stored ones, and why a new run could differ."""
    return f"These are stored results, and a new run could differ: {cause}."


def cautions(study: Results) -> list[str]:
    """List what a reader must know before quoting the table."""
    notes = [closed_note(study.closed)] if study.closed else []
    if told := " and ".join(study.given_previous):
        notes.append(
            f"The population's true previous answers were given to {told}. A real analyst never "
            "has them: only an estimator without them shows what is possible."
        )
    if study.sets["scored"].between(0, 1, inclusive="neither").any():
        notes.append(
            "An estimator is scored on the domains that it estimates, and the direct one has none "
            "where there is no sample. Where 'scored' is under 100%, compare by the MSE ratio, "
            "which uses only the domains that both have."
        )
    for name, rows in study.replicates.groupby("estimator", sort=False):
        if failed := int((rows["error"] != "").sum()):
            notes.append(f"{name} failed in {failed} of the replicates, left out of its figures.")
        if rows["ess"].notna().any() and (ess := rows["ess"].median()) < POOR_ESS:
            notes.append(
                f"{name}'s chains typically have an effective size of only {ess:.0f}, which may "
                f"add {1 / ess:.0%} to an MSE. Run the study with more draws."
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


def as_text(study: Results) -> str:
    """Describe the study and its metrics for a terminal."""
    settings = study.settings
    heading = (
        f"{settings['formula']} ({settings['family']}): {settings['replicates']:,} samples of "
        f"about {settings['sample_rows']:,} from {settings['population_rows']:,} rows"
    )
    lines = [settings["title"], heading]
    for name, level in study.levels.items():
        caption = [f"{name}: {describe_level(level)}"] if len(study.levels) > 1 else []
        lines += ["", *caption, set_table(study, name).rename_axis(None).to_string()]
    notes = [textwrap.fill(note, 96) for note in cautions(study)]
    return "\n".join([*lines, "", *notes] if notes else lines)
