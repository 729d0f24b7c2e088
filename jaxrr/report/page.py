"""The tables and pictures of the page. Its words are in report.html."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from jaxrr.files import check_output, replacing
from jaxrr.plots.intervals import MOST_ROWS
from jaxrr.plots.study import estimator_looks, plot_mixing, plot_study
from jaxrr.study.display import cautions, describe_level, set_table
from jaxrr.study.domains import MAIN
from jaxrr.study.results import Results

MOST_CAUSES = 20


def write_report(study: Results, path: str | Path) -> None:
    """Write one HTML page that needs no other file, whole or not at all."""
    check_output(path)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,.0f}".format
    mixing = _mixing(study.replicates)
    page = environment.get_template("report.html").render(
        study=study,
        settings=study.settings,
        figure="share" if study.categories else "mean",
        domains=len(study.levels[MAIN].keys),
        cautions=cautions(study),
        colours={name: look["color"] for name, look in estimator_looks(study).items()},
        metrics=set_table(study, MAIN, errors=True),
        breakdowns=_breakdowns(study),
        others=[_other_level(study, name) for name in study.levels if name != MAIN],
        mixing=mixing,
        mixing_picture=_embedded(plot_mixing(study)) if len(mixing) else None,
        failures=_failures(study.replicates),
        most_causes=MOST_CAUSES,
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _breakdowns(study: Results) -> list[dict[str, Any]]:
    """A picture for the categories, the sample size, and each column that tells domains apart."""
    keys, settings = study.levels[MAIN].keys, study.settings
    counts = {name: keys[name].nunique() for name in keys}
    # The two shares of a binary response have the same errors.
    kinds = {"category": "category"} if len(study.categories) > 2 or not any(counts) else {}
    for name in sorted(counts, key=lambda name: name != settings["time"]):
        if name == settings["time"]:
            kinds[name] = "time"
        elif counts[name] > MOST_ROWS:
            kinds[name] = "binned"
        else:
            kinds[name] = "area" if name == settings["area"] else "rows"
    if len(counts) > 1 and len(keys) > MOST_ROWS:
        kinds["sample_size"] = "size"
    return [
        {"by": by, "kind": kind, "count": counts.get(by), "image": _embedded(plot_study(study, by))}
        for by, kind in kinds.items()
    ]


def _other_level(study: Results, name: str) -> dict[str, Any]:
    metrics = set_table(study, name, errors=True)
    return {"name": name, "domains": describe_level(study.levels[name]), "metrics": metrics}


def _mixing(replicates: pd.DataFrame) -> pd.DataFrame:
    fits = replicates.dropna(subset="ess").groupby("estimator", sort=False)
    table = pd.DataFrame(
        {
            "median ESS": fits["ess"].median().map("{:,.0f}".format),
            "least ESS": fits["ess"].min().map("{:,.0f}".format),
            "median R-hat": fits["r_hat"].median().map("{:.3f}".format),
            "greatest R-hat": fits["r_hat"].max().map("{:.3f}".format),
        }
    )
    for column, heading in ("divergences", "divergences"), ("unsettled", "unsettled bounds"):
        if (totals := fits[column].sum(min_count=1)).notna().any():
            table[heading] = totals.map("{:,.0f}".format).where(totals.notna(), "–")
    return table


def _failures(replicates: pd.DataFrame) -> list[tuple[str, str, list[int]]]:
    """Each estimator and cause with its replicates, the commonest first."""
    causes = replicates[replicates["error"] != ""].groupby(["estimator", "error"], sort=False)
    rows = [(name, cause, rows["replicate"].tolist()) for (name, cause), rows in causes]
    return sorted(rows, key=lambda row: -len(row[2]))


def _embedded(figure: Figure) -> str:
    """As a data address. The browser sets the text, so any script that it has a font for shows."""
    picture = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxrr"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()
