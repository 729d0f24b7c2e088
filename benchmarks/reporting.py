"""The stored rows as a table, in the terminal, CSV and Markdown, and as a plot."""

import ast
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxrr.files import replacing
from jaxrr.plots.style import COLOURS, GREY, as_text, new_figure, save_figure
from jaxrr.tables import write_table

FILES = "benchmarks.csv", "benchmarks.md", "benchmarks.png"
VERDICTS = {"met": COLOURS[0], "missed": COLOURS[1], "no target": GREY}
SAID_ONCE = "Unit", "Peer", "Cores", "Setting"
LEGEND = (
    "A ratio above 1 favours jaxrr. Pairs are jaxrr's and the peer's. "
    "A peak in brackets is that of one process that ran both."
)


def report(rows: pd.DataFrame, folder: Path, caveat: str) -> None:
    target = rows["target"].astype(float)
    verdict = np.select([target.isna(), rows["ratio"] >= target], ["no target", "met"], "missed")
    rows = rows.assign(target=target, verdict=verdict)
    settings = rows[["hardware", "versions", "data"]].agg("; ".join, axis=1)
    lines, shown = [*filter(None, [caveat]), *settings.unique()], _readable(rows)
    if settings.nunique() > 1:
        lines[-settings.nunique() :] = (
            f"Setting {at}: {text}" for at, text in enumerate(settings.unique(), 1)
        )
        shown["Setting"] = (settings.factorize()[0] + 1).astype(str)
    sections = [_section(name, own) for name, own in shown.groupby(rows["module"], sort=False)]
    table_path, page_path, picture_path = (folder / name for name in FILES)
    write_table(rows, table_path)
    with replacing(page_path) as partial:
        partial.write_text("\n\n".join([*lines, LEGEND, *sections]) + "\n", "utf-8")
    save_figure(_plot(rows, lines), picture_path)
    brief = shown[["Job", "Unit", "jaxrr", "Peer's", "Ratio", "Target"]]
    table = Table(*brief.columns, box=None)
    for row in brief.itertuples(index=False):
        table.add_row(*map(Text, row))
    Console().print(table)
    print(*lines, f"Written to {folder}: {', '.join(FILES)}", sep="\n")


def _number(value: float | None) -> str:
    return "–" if pd.isna(value) else f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def _readable(rows: pd.DataFrame) -> pd.DataFrame:
    def pair(name: str) -> pd.Series:
        both = rows[name].map(_number) + " / " + rows[f"peer_{name}"].map(_number)
        return both.str.removesuffix(" / –").replace("–", "")

    shared = "(" + rows["process_gb"].map(_number) + ")"
    target = rows["target"].map(_number) + "x, " + rows["verdict"]
    columns = {
        "Job": rows["job"],
        "Unit": rows["unit"],
        "jaxrr": rows["ours"].map(_number),
        "Peer": rows["peer_name"],
        "Peer's": rows["peer"].map(_number),
        "Ratio": rows["ratio"].map(_number) + "x",
        "Target": target.where(rows["target"].notna(), ""),
        "Compiling, s": pair("compile_seconds"),
        "Peak, GB": pair("peak_gb").where(rows["peak_gb"].notna(), shared),
        "Cores": rows["cores"].astype(str),
        "Note": rows["note"],
    }
    return pd.DataFrame(columns)


def _section(module: str, table: pd.DataFrame) -> str:
    """A module's method and table. What all of its rows share is said once."""
    method = ast.get_docstring(ast.parse(Path(__file__).with_name(f"{module}.py").read_bytes()))
    table = table.loc[:, (table != "").any()]
    shared = [name for name in SAID_ONCE if name in table and table[name].nunique() == 1]
    said = " ".join(f"{name}: {table[name].iloc[0]}." for name in shared)
    parts = f"## `{module}`", method, said, _markdown(table.drop(columns=shared))
    return "\n\n".join(filter(None, parts))


def _markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in rows)


def _plot(rows: pd.DataFrame, lines: list[str]) -> Figure:
    """A panel for each module, on one scale."""
    modules = rows.groupby("module", sort=False)
    height = 0.9 + 0.19 * len(rows) + 0.55 * len(modules) + 0.13 * len(lines)
    ratios = modules.size().to_numpy()
    figure, panels = new_figure(len(modules), size=(10, height), sharex=True, height_ratios=ratios)
    for axes, (module, own) in zip(panels.flat, modules, strict=True):
        axes.set_title(module, loc="left", fontsize=10, fontweight="bold", pad=3)
        _panel(axes, own)
    axes.set_xlabel("Times better than the peer")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper right", ncols=4, frameon=False
    )
    figure.supxlabel("\n".join(as_text(line, 200) for line in lines), fontsize=7, color=GREY)
    return figure


def _panel(axes: Axes, rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.scatter(rows["target"], places, marker="|", s=90, color="black", label="target", zorder=2)
    for verdict, colour in VERDICTS.items():
        own = (rows["verdict"] == verdict).to_numpy()
        axes.scatter(rows["ratio"][own], places[own], color=colour, label=verdict, zorder=3)
    axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter("")
    axes.tick_params(labelbottom=True, labelsize=8)
    axes.set_yticks(places, [as_text(job, 90) for job in rows["job"]])
    axes.grid(color="0.92")
    for place, ratio, verdict in zip(places, rows["ratio"], rows["verdict"], strict=True):
        style = {"color": VERDICTS[verdict], "fontsize": 8, "va": "center"}
        axes.text(1.01, place, f"{_number(ratio)}x", transform=axes.get_yaxis_transform(), **style)
