"""Where each estimator of a study does well, and how well its chains mixed."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxrr.errors import InputError, check_choice
from jaxrr.plots.axes import (
    add_legend,
    label_rows,
    log_ticks,
    name_panel,
    panel_grid,
    share_ticks,
    wave_places,
)
from jaxrr.plots.intervals import MOST_ROWS
from jaxrr.plots.shares import domain_labels
from jaxrr.plots.style import COLOURS, GREY, as_text
from jaxrr.study.results import Results

SIZE_BINS = 12
MARKERS = "osD^vP*X"
HEADINGS = {"rmse": "Root MSE", "abs_bias": "Absolute bias", "coverage": "Coverage"}


def plot_study(study: Results, by: str = "category") -> Figure:
    """Draw each estimator's root mean squared error, absolute bias and coverage.

    Args:
        study: the result of `jaxrr.simulate`.
        by: "category", "sample_size" or a column of the domains, by which the measures are
            averaged. Unless it is the time, a column with more than 60 labels is shown in bins of
            their domains' mean sample size.

    Returns:
        A matplotlib figure with a panel for each measure.
    """
    check_choice("by", by, ["category", *study.settings["by"], "sample_size"])
    domains = study.domains.assign(abs_bias=study.domains["bias"].abs())
    if not study.categories:
        domains["category"] = "Mean"
    timed = by == study.settings["time"]
    binned = by == "sample_size" or (not timed and domains[by].nunique() > MOST_ROWS)
    groups = _size_bins(domains, by) if binned else domains[by]
    means = domains.groupby([groups.rename("group"), "estimator"], observed=True)[
        ["mse", "abs_bias", "coverage"]
    ].mean()
    means = means.assign(rmse=np.sqrt(means["mse"])).unstack("estimator")
    if by == study.settings["area"] and not binned:
        sizes = domains.groupby(by, observed=True)["sample_size"].mean()
        means = means.loc[sizes.sort_values(ascending=False).index]

    lines = timed or binned
    height = 3.2 if lines else 1.1 + len(means) * (0.5 if len(means) < 10 else 0.19)
    figure, panels = panel_grid(3, 3, (10 / 3, height), sharey=not lines)
    looks = estimator_looks(study)
    for panel, (measure, heading) in zip(panels, HEADINGS.items(), strict=True):
        if lines:
            _lines(panel, means[measure], looks, timed)
            panel.set_xlabel(as_text(by) if timed else "Mean sample size of a domain")
        else:
            _rows(panel, means[measure], looks)
        _scale(panel, measure, study.settings["level"], lines, bool(study.categories))
        name_panel(panel, heading, 3)
    if not lines and by != "category":
        panels[0].set_ylabel(as_text(by))
    keys = [look if lines else look | {"linestyle": ""} for look in looks.values()]
    add_legend(figure, [Line2D([], [], **key) for key in keys], list(looks))
    return figure


def plot_mixing(study: Results) -> Figure:
    """Draw the effective sample size and the R-hat of each fit's estimates in a study.

    Args:
        study: the result of `jaxrr.simulate`, with at least one estimator that ran chains.

    Returns:
        A matplotlib figure with a row for each such estimator, and a point for each replicate.
    """
    fits = study.replicates.dropna(subset="ess")
    if fits.empty:
        raise InputError("No estimator of this study ran chains, so there is no mixing to show.")
    names, looks = list(fits["estimator"].unique()), estimator_looks(study)
    figure, panels = panel_grid(2, 2, (5, 0.5 + 0.4 * len(names)), sharey=True)
    headings = {"ess": "Effective size", "r_hat": "R-hat"}
    for panel, (column, heading) in zip(panels, headings.items(), strict=True):
        for row, name in enumerate(names):
            values = fits.loc[fits["estimator"] == name, column].to_numpy(float)
            spread = np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
            look: dict[str, Any] = looks[name] | {"linestyle": "", "markersize": 3.5, "alpha": 0.7}
            panel.plot(values, row + spread, rasterized=len(values) > 300, **look)
        label_rows(panel, names)
        name_panel(panel, heading, 3)
    panels[0].set_xlim(left=0)
    return figure


def estimator_looks(study: Results) -> dict[str, dict[str, Any]]:
    """Choose each estimator's colour, marker and line style.

    The first, which is the direct estimator, is grey. Those that are given the previous answers are
    hollow and dashed.
    """
    looks = {}
    for place, name in enumerate(study.estimators):
        colour = COLOURS[(place - 1) % len(COLOURS)] if place else "#777777"
        told = name in study.given_previous
        looks[name] = {
            "color": colour,
            "marker": MARKERS[place % len(MARKERS)],
            "markersize": 4.5,
            "markerfacecolor": "white" if told else colour,
            "linestyle": "--" if told else "-",
            "linewidth": 1.3,
        }
    return looks


def _size_bins(domains: pd.DataFrame, by: str) -> pd.Series:
    """The mean sample size of each row's bin."""
    sizes = domains["sample_size"]
    if by != "sample_size":
        sizes = sizes.groupby(domains[by], observed=True).transform("mean")
    return sizes.groupby(np.ceil(SIZE_BINS * sizes.rank(pct=True))).transform("mean")


def _lines(panel: Axes, table: pd.DataFrame, looks: dict[str, dict], timed: bool) -> None:
    places = wave_places(panel, table.index, 3) if timed else table.index.to_numpy()
    for name, values in table.items():
        panel.plot(places, values.to_numpy(), markevery=1 + len(table) // 20, **looks[str(name)])
    if not timed and len(places) and places.max() > 5 * places.min() > 0:
        panel.set_xscale("log")
        log_ticks(panel.xaxis, np.log10(places.max() / places.min()))
    panel.grid(axis="y", color="#E5E5E5")


def _rows(panel: Axes, table: pd.DataFrame, looks: dict[str, dict]) -> None:
    offsets = np.linspace(-0.4, 0.4, len(looks) + 2)[1:-1] * (len(table) < 10)
    for offset, (name, values) in zip(offsets, table.items(), strict=False):
        look: dict[str, Any] = looks[str(name)] | {"linestyle": ""}
        panel.plot(values.to_numpy(), np.arange(len(table)) + offset, **look)
    label_rows(panel, domain_labels(table.index.to_frame(), named=False))


def _scale(panel: Axes, measure: str, level: float, upright: bool, shares: bool) -> None:
    limits = panel.set_ylim if upright else panel.set_xlim
    if measure == "coverage":
        (panel.axhline if upright else panel.axvline)(level, color=GREY, linewidth=0.8, zorder=1)
        least = min((panel.get_ylim() if upright else panel.get_xlim())[0], level - 0.05)
        limits(max(least, -0.02), 1 + 0.03 * (1 - least))
    else:
        limits(0, 1.05 * (panel.get_ylim() if upright else panel.get_xlim())[1])
    share_ticks(panel.yaxis if upright else panel.xaxis, shares or measure == "coverage")
