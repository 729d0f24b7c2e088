"""The posterior of a sensitive proportion."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from jaxrr.errors import InputError
from jaxrr.plots.style import COLOURS, GREY, as_text, new_figure

MOST_CURVES, MOST_ROWS = 4, 200
TITLES = {
    "pi": "Share with the trait",
    "t": "Share of those with the trait who admit it",
    "rate": "Rate of yes to the unrelated question",
    "honest_no": "Share who are an honest no",
    "cheaters": "Share who cheat",
}


def plot_prevalence(result: Any) -> Figure:
    """Draw the posterior of a sensitive trait's prevalence, and of any other parameters.

    Up to four groups and four parameters are drawn as densities with their HPD intervals shaded.
    With more, each estimate is a point with its interval.

    Args:
        result: the result of `jaxrr.prevalence`, with at most 200 estimates.

    Returns:
        A matplotlib figure.
    """
    names, labels, summary = result.model.names, result.labels, result.summary()
    if len(summary) > MOST_ROWS:
        raise InputError(f"A plot shows up to {MOST_ROWS} estimates, not {len(summary):,}.")
    curves = len(labels) <= MOST_CURVES and len(names) <= MOST_CURVES
    panels = len(names) if result.grouped or curves else 1
    height = 2.8 if curves else 0.7 + 0.22 * len(summary) / panels
    figure, axes = new_figure(panels, size=(7.5, 0.9 + panels * height))
    for parameter, panel in enumerate(axes[:, 0]):
        rows = summary.iloc[parameter::panels]
        if curves:
            _densities(panel, result, parameter, rows)
        else:
            _intervals(panel, labels if result.grouped else list(names), rows)
            panel.set_ylabel(_grouping(result))
        name = names[parameter] if panels == len(names) else "each category"
        title = TITLES.get(name, f"Share in {name.removeprefix('pi[').removesuffix(']')}")
        panel.set_xlabel(as_text(title))
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(f"Posterior under the {type(result.design).__name__} design")
    caption = result.describe()
    if result.doubts:
        caption += "\nTake care: some answers are absent or do not fit the design"
    axes[0, 0].set_title(caption, fontsize=9, color=GREY)
    return figure


def _grouping(result: Any) -> str:
    return as_text(", ".join(map(str, result.tally.groups.columns)))


def _densities(panel: Axes, result: Any, parameter: int, rows: pd.DataFrame) -> None:
    curves, labels = [], []
    for group, (label, row) in enumerate(zip(result.labels, rows.itertuples(), strict=True)):
        edges, density = result.posterior.histogram(group, parameter)
        middles, colour = (edges[1:] + edges[:-1]) / 2, COLOURS[group]
        curves += panel.plot(middles, density, color=colour)
        inside = np.linspace(row.hpd_low, row.hpd_high, 400)
        panel.fill_between(
            inside, np.interp(inside, middles, density), color=colour, alpha=0.2, lw=0
        )
        digits = int(np.clip(np.ceil(-np.log10(100 * row.sd + 1e-12)) + 1, 1, 9))
        mean, low, high = (f"{one:.{digits}%}" for one in (row.mean, row.hpd_low, row.hpd_high))
        labels.append(f"{as_text(label, 30) + ': ' if label else ''}{mean} ({low} to {high})")
    panel.legend(curves, labels, title=_grouping(result), frameon=False, fontsize=9)
    panel.set_ylim(0, panel.get_ylim()[1] * (1.05 + 0.1 * (len(curves) + result.grouped)))
    panel.set_xlim(*np.clip(panel.get_xlim(), 0, 1))
    panel.locator_params("x", nbins=6)
    panel.set_ylabel("Density")


def _intervals(panel: Axes, labels: list[str], rows: pd.DataFrame) -> None:
    places = np.arange(len(rows))
    panel.hlines(places, rows.hpd_low, rows.hpd_high, color=COLOURS[0])
    panel.plot(rows["mean"].to_numpy(), places, "o", markersize=4)
    panel.set_yticks(places, [as_text(label, 30) for label in labels])
    panel.set_ylim(len(rows) - 0.4, -0.6)
    panel.grid(axis="x", color="#E5E5E5")
