"""What a model predicts for its own sample, against what the sample said."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxrr.errors import InputError
from jaxrr.plots.axes import add_heading, add_legend, share_ticks
from jaxrr.plots.intervals import MOST_ROWS, draw_intervals, ranking, row_panels
from jaxrr.plots.shares import FIGURES, Shares, domain_labels
from jaxrr.plots.style import COLOURS


def plot_check(
    fit: Any,
    by: str | Sequence[str] | None = None,
    *,
    category: Any = None,
    title: str | None = None,
) -> Figure:
    """Draw a posterior predictive check: observed shares against their predictive intervals.

    Args:
        fit: a fit, or the table that its `check` method returned.
        by: the column or columns whose labels make the groups. It goes only with a fit.
        category: the category to show, or a list of them. By default all are shown, or the second
            of a binary response's two.
        title: the heading. By default it gives the labels that all groups share.

    Returns:
        A matplotlib figure that marks the observed shares outside their intervals.
    """
    if not hasattr(fit, "check") and by is not None:
        raise InputError("`by` goes with a fit. A table from `fit.check` already has its groups.")
    table = fit.check(by=by) if hasattr(fit, "check") else fit
    shares = Shares.of(table, category, ["observed", *FIGURES])
    figures, titles = shares.figures, shares.categories
    labels = domain_labels(shares.keys[shares.varying])
    if len(labels) == 1:
        name = "" if shares.means else "Share"
        figures, labels, titles = figures.swapaxes(1, 2), list(map(str, titles)), [name]
    figure, panels = row_panels(labels, titles)
    few = len(labels) <= MOST_ROWS
    looks: list[dict[str, Any]] = [
        {"marker": "|", "color": "black", "markersize": 8 if few else 2, "linestyle": ""},
        {"marker": "D", "color": COLOURS[1], "markersize": 5 if few else 2.5, "linestyle": ""},
    ]
    for at, panel in enumerate(panels):
        one = figures[:, slice(None) if few else ranking(figures[1, :, at]), at]
        predicted = draw_intervals(panel, one[1:], COLOURS[5])
        for look, chosen in zip(looks, _inside_and_outside(one), strict=True):
            panel.plot(one[0, chosen], np.flatnonzero(chosen), zorder=4, **look)
        share_ticks(panel.xaxis, shares.are_shares)
    inside, outside = (chosen.sum() for chosen in _inside_and_outside(figures))
    add_legend(
        figure,
        [predicted, *(Line2D([], [], **look) for look in looks)],
        ["Predicted", f"Observed, inside ({inside:,})", f"Outside ({outside:,})"],
    )
    add_heading(figure, shares.in_common if title is None else title, shares.warning)
    return figure


def _inside_and_outside(figures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    observed, _, lower, upper = figures
    # Shares of a few rows often equal an end of the interval, but for rounding.
    miss = np.maximum(lower - observed, observed - upper)
    return miss <= 1e-6, miss > 1e-6
