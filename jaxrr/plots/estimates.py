"""Estimates with their intervals, over time or in rank, against the direct ones."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxrr.errors import InputError, listed
from jaxrr.plots.axes import (
    PALE,
    add_heading,
    add_legend,
    name_panel,
    panel_grid,
    share_ticks,
    wave_places,
)
from jaxrr.plots.intervals import draw_intervals, ranking, row_panels
from jaxrr.plots.shares import Shares, domain_labels
from jaxrr.plots.style import COLOURS, GREY, as_text
from jaxrr.tables.columns import find_column
from jaxrr.tables.labels import Waves, group_rows

TIME_NAMES = ("time", "wave", "round", "period", "date", "day", "week", "month", "quarter", "year")


def plot_estimates(
    table: Any,
    direct: Any = None,
    *,
    time: str | None = None,
    category: Any = None,
    title: str | None = None,
) -> Figure:
    """Draw estimates with their intervals, over time or in rank order.

    A table with several waves gives lines with bands, in a panel for each group. Any other gives
    ranked intervals, in a panel for each category.

    Args:
        table: the result of `fit.poststratify` or `jaxrr.direct`, or some of its rows.
        direct: estimates to compare with, from `jaxrr.direct` with the same `by`. Its other domains
            are ignored.
        time: the column of waves, unless it holds dates or has a name such as "week" or "year".
        category: the category to show, or a list of them. By default all are shown, or the second
            of a binary response's two.
        title: the heading. By default it gives the labels that all domains share.

    Returns:
        A matplotlib figure.
    """
    shares = Shares.of(table, category)
    time = _time_column(shares.keys, time)
    others = None if direct is None else shares.beside(direct, time)
    if time is not None and time in shares.varying:
        figure = _over_time(shares, others, time)
    else:
        figure = _ranked(shares, others)
    add_heading(figure, shares.in_common if title is None else title, shares.warning)
    return figure


def _time_column(keys: pd.DataFrame, time: str | None) -> str | None:
    if time is not None:
        return keys.columns[find_column(list(keys), time, "the table's domains")]
    found = [name for name in keys if _is_time(keys[name])]
    if len(varying := [name for name in found if keys[name].nunique() > 1]) > 1:
        raise InputError(f"{listed(varying)} could each be the time. Name one, as `time=`.")
    return next(iter(varying or found), None)


def _is_time(column: pd.Series) -> bool:
    dated = pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date", "period")
    try:
        return dated or (str(column.name).casefold() in TIME_NAMES and bool(Waves.of(column)))
    except InputError:
        return False


def _ranked(shares: Shares, direct: np.ndarray | None) -> Figure:
    order = ranking(shares.figures[0, :, 0])
    labels = domain_labels(shares.keys[shares.varying].take(order))
    figure, panels = row_panels(labels, shares.categories, 0.2 if direct is None else 0.24)
    for at, panel in enumerate(panels):
        offset = 0 if direct is None else -0.16
        keys = [draw_intervals(panel, shares.figures[:, order, at], COLOURS[0], offset)]
        if direct is not None:
            keys.append(draw_intervals(panel, direct[:, order, at], PALE, -offset))
        if np.nanmin(shares.figures[0]) < 0:
            panel.axvline(0, color=GREY, linewidth=0.8)
        share_ticks(panel.xaxis, shares.are_shares)
    if direct is not None:
        add_legend(figure, keys, ["Model", "Direct"])
    return figure


def _over_time(shares: Shares, direct: np.ndarray | None, time: str) -> Figure:
    waves, count = Waves.of(shares.keys[time]), len(shares.categories)
    group, groups = group_rows(shares.keys, [name for name in shares.varying if name != time])
    # With no groups, the categories take the panels, each on its own scale.
    apart = len(groups) == 1
    if not apart and count > len(COLOURS):
        raise InputError(f"A panel shows up to {len(COLOURS)} categories. Pick some: `category=`.")

    def by_wave(figures: np.ndarray) -> np.ndarray:
        """[panel, line, figure, wave]"""
        spread = np.full((len(groups), count, len(figures), len(waves)), np.nan)
        spread[group, :, :, waves.codes(shares.keys[time])] = figures.transpose(1, 2, 0)
        return spread.swapaxes(0, 1) if apart else spread

    titles = shares.categories if apart else domain_labels(groups)
    figure, panels, width = _time_panels(len(titles), same_scale=not apart)
    model, others = by_wave(shares.figures), None if direct is None else by_wave(direct)
    for at, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        places = wave_places(panel, waves.labels, width)
        keys = _bands(panel, places, model[at])
        if others is not None:
            _points(panel, places, others[at])
        if np.nanmin(shares.figures[0]) < 0:
            panel.axhline(0, color=GREY, linewidth=0.8)
        name_panel(panel, title, width)
        share_ticks(panel.yaxis, shares.are_shares)
        panel.grid(axis="y", color="#E8E8E8")
        if at + panel.get_gridspec().ncols >= len(panels):  # type: ignore[union-attr]
            panel.set_xlabel(as_text(time), fontsize=9)
            panel.tick_params(labelbottom=True)
    prefix = "Model: " if direct is not None and count == 1 else ""
    labels = ["Model"] if apart else [f"{prefix}{name}" for name in shares.categories]
    if direct is not None:
        keys.append(Line2D([], [], color=GREY, marker="o", markersize=3, linestyle=""))
        labels.append("Direct")
    if direct is not None or not apart:
        add_legend(figure, keys, labels)
    return figure


def _time_panels(count: int, same_scale: bool) -> tuple[Figure, list[Axes], float]:
    across = min(7, int(np.ceil(np.sqrt(count))) if count != 3 else 3)
    width = max(1.8, min(7, 9.5 / across))
    size = width, min(3.8, 0.5 + 0.6 * width)
    return *panel_grid(count, across, size, sharex=True, sharey=same_scale), width


def _bands(panel: Axes, places: np.ndarray, lines: np.ndarray) -> list[Artist]:
    keys: list[Artist] = []
    for (estimate, lower, upper), colour in zip(lines, COLOURS, strict=False):
        panel.fill_between(places, lower, upper, color=colour, alpha=0.2, linewidth=0)
        # A wave with no estimate on either side has no line or band to show it.
        known = np.pad(np.isfinite(estimate), 1)
        alone = known[1:-1] & ~known[:-2] & ~known[2:]
        keys += panel.plot(places, estimate, color=colour, linewidth=1.6)
        if alone.any():
            panel.plot(places[alone], estimate[alone], "_", color=colour, markersize=8)
            panel.vlines(places[alone], lower[alone], upper[alone], colour, lw=6, alpha=0.2)
    return keys


def _points(panel: Axes, places: np.ndarray, lines: np.ndarray) -> None:
    """Their intervals are drawn where a panel has one category, and so room for them."""
    if len(lines) == 1:
        panel.vlines(places, lines[0, 1], lines[0, 2], PALE, linewidth=0.8, zorder=1)
    for figures, colour in zip(lines, COLOURS if len(lines) > 1 else [GREY], strict=False):
        panel.plot(places, figures[0], "o", color=colour, markersize=2.5)
