"""Ticks, legends and cautions that several pictures need."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from jaxrr.errors import InputError
from jaxrr.plots.style import as_text, new_figure

CAUTION, PALE = "#A4260C", "#999999"
MOST_PANELS = 60


def panel_grid(
    count: int, across: int, size: tuple[float, float], **options: Any
) -> tuple[Figure, list[Axes]]:
    """Make a figure of `count` panels, each of this size in inches, in rows of `across`."""
    if count > MOST_PANELS:
        raise InputError(
            f"A picture has up to {MOST_PANELS} panels, and this would take {count:,}. Keep some "
            "of the groups or categories, or use larger groups."
        )
    rows = -(-count // across)
    figure, axes = new_figure(rows, across, (across * size[0], rows * size[1] + 0.3), **options)
    figure.set_layout_engine("constrained", w_pad=0.08)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def name_panel(panel: Axes, name: object, width: float) -> None:
    """Title a panel that is `width` inches wide, in up to three lines."""
    lines = textwrap.wrap(str(name), int(10.5 * width), max_lines=3, placeholder="…")
    text = "\n".join(as_text(line, 200) for line in lines)
    # With its place given, matplotlib need not measure every tick to find one.
    panel.set_title(text, loc="left", y=1, fontsize=9.5, fontweight="bold")


def label_rows(panel: Axes, labels: Sequence[Any]) -> None:
    """Label the rows at 0, 1, ... from the top, and shade every other one."""
    panel.set_yticks(range(len(labels)), [as_text(label, 44) for label in labels])
    panel.set_ylim(len(labels) - 0.5, -0.5)
    panel.tick_params(axis="y", left=False)
    stripes = [
        [(0, row - 0.5), (1, row - 0.5), (1, row + 0.5), (0, row + 0.5)]
        for row in range(0, len(labels), 2)
    ]
    across = panel.get_yaxis_transform()
    shading = PolyCollection(stripes, facecolors="#F4F4F4", transform=across, zorder=0)
    panel.add_collection(shading, autolim=False)
    panel.spines["left"].set_visible(False)
    panel.grid(axis="x", color="#E0E0E0")


def wave_places(panel: Axes, waves: pd.Index, width: float) -> np.ndarray:
    """Tick the x axis for these waves, which are in order, and return the place of each."""
    waves = pd.Index(list(waves))
    if waves.inferred_type in ("datetime64", "datetime", "date"):
        locator = dates.AutoDateLocator(minticks=2, maxticks=max(4, int(1.8 * width)))
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return dates.date2num(pd.DatetimeIndex(waves).tz_localize(None).to_numpy())
    if pd.api.types.is_any_real_numeric_dtype(waves):
        places = waves.to_numpy(float)
        whole = bool((places % 1 == 0).all())
        panel.xaxis.set_major_locator(
            ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
        )
        panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}"))
        return places
    labels = [as_text(wave, 14) for wave in waves]
    step = 1 + (len(labels) * (max(map(len, labels)) + 2) - 1) // int(11 * width)
    panel.set_xticks(range(0, len(labels), step), labels[::step])
    return np.arange(len(labels), dtype=float)


def share_ticks(axis: Axis, percent: bool = True) -> None:
    """Give an axis a few round ticks, written as percentages or else as totals."""
    axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: tick_text(value, percent))


def tick_text(value: float, percent: bool, style: str = "g") -> str:
    """Write a share as in 12.5%, or a total as in 1.25M."""
    if percent:
        return f"{round(100 * value, 8) + 0:{style}}%".replace("-", "−")
    power = sum(abs(value) >= 1000**power for power in (1, 2, 3))
    return f"{round(value / 1000**power, 8) + 0:g}{' kMB'[power]}".strip().replace("-", "−")


def log_ticks(axis: Axis, decades: float) -> None:
    """Tick a log axis at powers of 10, and also at 2 and 5 times them if it spans few decades."""
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axis.set_minor_locator(ticker.NullLocator())


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[Any]) -> None:
    """Add a legend under the panels, in as many columns as fit."""
    texts = [as_text(label, 44) for label in labels]
    widths = sorted((0.7 + 0.068 * len(text) for text in texts), reverse=True)
    most = max(1, int((np.cumsum(widths) <= figure.get_figwidth()).sum()))
    rows = -(-len(texts) // most)
    figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
    columns = -(-len(texts) // rows)
    figure.legend(
        handles, texts, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )


def add_heading(figure: Figure, title: str | None, warning: str | None) -> None:
    """Add the title above the panels, and under it any warning about the results."""
    top = 0.0
    parts = []
    styles = {"fontsize": 12, "fontweight": "bold"}, {"fontsize": 9, "color": CAUTION}
    for text, points, style in zip((title, warning), (14, 9), styles, strict=True):
        if lines := textwrap.wrap(
            as_text(text or "", 400), int(125 / points * figure.get_figwidth())
        ):
            parts.append(("\n".join(lines), 0.16 + len(lines) * points / 60, style))
    height = figure.get_figheight() + sum(room for _, room, _ in parts)
    figure.set_figheight(height)
    for text, room, style in parts:
        figure.text(0.01, 1 - (top + 0.08) / height, text, va="top", **style)  # type: ignore[arg-type]
        top += room
    figure.set_layout_engine("constrained", w_pad=0.08, rect=(0, 0, 1, 1 - top / height))
