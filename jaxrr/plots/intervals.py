"""A row for each interval, in panels side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxrr.plots.axes import label_rows, name_panel, panel_grid

MOST_ROWS = 60  # that get a label each


def row_panels(
    labels: Sequence[str], titles: Sequence[Any], row_height: float = 0.2, what: str = "domains"
) -> tuple[Figure, list[Axes]]:
    """Make a panel for each title, with a row for each label. Past 60, rows are not labelled."""
    named, across = len(labels) <= MOST_ROWS, min(len(titles), 4)
    margin = 0.07 * min(44, max(map(len, labels))) if named else 0.3
    width = max(2.3, 5 / across) + (0.4 + margin) / across
    height = 0.8 + row_height * max(len(labels), 3) if named else 4.5
    figure, panels = panel_grid(len(titles), across, (width, height), sharey=True)
    for place, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        name_panel(panel, title, max(2.3, 5 / across))
        if named:
            label_rows(panel, labels)
        else:
            panel.set(ylim=(1.01 * len(labels), -0.01 * len(labels)), yticks=[])
            panel.set_ylabel(f"{len(labels):,} {what}, in order" * (place % across == 0))
            panel.grid(axis="x", color="#E0E0E0")
    return figure, panels


def draw_intervals(panel: Axes, figures: np.ndarray, colour: str, offset: float = 0) -> Artist:
    """Draw a point and an interval in each row, and return their key for a legend.

    `figures` stacks the estimates, the lower ends and the upper ends, and is shaped [3, row].
    """
    estimate, lower, upper = figures
    rows, few = np.arange(len(estimate)) + offset, len(estimate) <= MOST_ROWS
    panel.hlines(rows, lower, upper, colour, linewidth=1.3 if few else 0.5, alpha=1 if few else 0.3)
    panel.plot(estimate, rows, "o", color=colour, markersize=4 if few else 1.5, zorder=3 - offset)
    return Line2D([], [], color=colour, marker="o", markersize=4, linewidth=1.3)


def ranking(estimates: np.ndarray) -> np.ndarray:
    """Return the order that puts the greatest estimate first, and missing ones last."""
    return np.argsort(-estimates, kind="stable")
