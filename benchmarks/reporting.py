"""The stored rows as a table, in the terminal, CSV and Markdown, and as a plot."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxrr.files import replacing
from jaxrr.plots.style import COLOURS, GREY, as_text, new_figure, save_figure
from jaxrr.tables import write_table

FILES = "benchmarks.csv", "benchmarks.md", "benchmarks.png"
VERDICTS = {"met": COLOURS[0], "missed": COLOURS[1], "no target": GREY}
LEGEND = (
    "A ratio above 1 favours jaxrr. Pairs are jaxrr's and the peer's. "
    "A peak in brackets is that of one process that ran both."
)


def report(rows: pd.DataFrame, folder: Path, caveat: str) -> None:
    target = rows["target"].astype(float)
    verdict = np.select([target.isna(), rows["ratio"] >= target], ["no target", "met"], "missed")
    rows = rows.assign(target=target, verdict=verdict)
    settings = rows[["hardware", "versions", "data"]].drop_duplicates().agg("; ".join, axis=1)
    lines, shown = [*filter(None, [caveat]), *settings], _readable(rows)
    table_path, page_path, picture_path = (folder / name for name in FILES)
    write_table(rows, table_path)
    with replacing(page_path) as partial:
        partial.write_text("\n\n".join([*lines, LEGEND, _markdown(shown)]) + "\n", "utf-8")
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
        return rows[name].map(_number) + " / " + rows[f"peer_{name}"].map(_number)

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
        "Compiling, s": pair("compile_seconds").replace("– / –", ""),
        "Peak, GB": pair("peak_gb").where(rows["peak_gb"].notna(), shared),
        "Cores": rows["cores"].astype(str),
        "Note": rows["note"],
    }
    return pd.DataFrame(columns)


def _markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _plot(rows: pd.DataFrame, lines: list[str]) -> Figure:
    figure, ((axes,),) = new_figure(size=(10, 1.5 + 0.22 * (len(rows) + len(lines))))
    places = np.arange(len(rows))
    axes.axvline(1, color=GREY, linewidth=0.8)
    axes.scatter(rows["target"], places, marker="|", s=120, color="black", label="target")
    for verdict, colour in VERDICTS.items():
        own = (rows["verdict"] == verdict).to_numpy()
        axes.scatter(rows["ratio"][own], places[own], color=colour, label=verdict, zorder=3)
    axes.set(xscale="log", xlabel="Times better than the peer", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(places, [as_text(job, 75) for job in rows["job"]], fontsize=8)
    axes.grid(color="0.92")
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    figure.supxlabel("\n".join(as_text(line, 200) for line in lines), fontsize=7, color=GREY)
    return figure
