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

from jaxrr.plots.style import as_text

CAUTION = "#A4260C"


def label_rows(panel: Axes, labels: Sequence[Any]) -> None:
    """Rows at 0, 1, ... from the top, every other one shaded."""
    panel.set_yticks(range(len(labels)), [as_text(label, 44) for label in labels])
    panel.set_ylim(len(labels) - 0.5, -0.5)
    # Ticks are slow to lay out, and panels that share their rows hide them anyway.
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


def wave_places(panel: Axes, waves: pd.Index) -> np.ndarray:
    """Tick the x axis for these waves, which are in order, and give the place of each."""
    waves = pd.Index(list(waves))
    if waves.inferred_type in ("datetime64", "datetime", "date"):
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        panel.xaxis.set_major_locator(locator)
        panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return dates.date2num(pd.DatetimeIndex(waves).tz_localize(None).to_numpy())
    if pd.api.types.is_any_real_numeric_dtype(waves):
        places = waves.to_numpy(float)
        whole = bool((places % 1 == 0).all())
        panel.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=whole, min_n_ticks=1))
        panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:.10g}"))
        return places
    labels = [as_text(wave, 14) for wave in waves]
    step = 1 + (len(labels) * (max(map(len, labels)) + 2) - 1) // 36
    panel.set_xticks(range(0, len(labels), step), labels[::step])
    return np.arange(len(labels), dtype=float)


def percent_ticks(axis: Axis) -> None:
    axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 8) + 0:g}%".replace("-", "−"))


def log_ticks(axis: Axis) -> None:
    axis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axis.set_minor_locator(ticker.NullLocator())


def add_legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[Any]) -> None:
    """Under the panels, in as many columns as fit."""
    texts = [as_text(label, 44) for label in labels]
    most = max(1, int(figure.get_figwidth() // (0.7 + 0.068 * max(map(len, texts)))))
    rows = -(-len(texts) // most)
    figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
    columns = -(-len(texts) // rows)
    figure.legend(
        handles, texts, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )


def add_heading(figure: Figure, title: str | None, warning: str | None) -> None:
    """The title, and under it why the picture should not be trusted yet."""
    top = 0.0
    lines = textwrap.wrap(as_text(warning or "", 400), int(13 * figure.get_figwidth()))
    parts = [(as_text(title, 110), 0.35, {"fontsize": 12, "fontweight": "bold"})] if title else []
    if lines:
        parts.append(("\n".join(lines), 0.1 + 0.16 * len(lines), {"fontsize": 9, "color": CAUTION}))
    height = figure.get_figheight() + sum(room for _, room, _ in parts)
    figure.set_figheight(height)
    for text, room, style in parts:
        figure.text(0.01, 1 - (top + 0.08) / height, text, va="top", **style)  # type: ignore[arg-type]
        top += room
    figure.set_layout_engine("constrained", rect=(0, 0, 1, 1 - top / height))
