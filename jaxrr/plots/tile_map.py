"""The US states as tiles of equal size, so that small states show as well as large ones."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from jaxrr.datasets.geography import states
from jaxrr.errors import InputError, listed
from jaxrr.plots.axes import PALE, add_heading, name_panel, panel_grid, share_ticks, tick_text
from jaxrr.plots.shares import Shares
from jaxrr.plots.states import state_rows
from jaxrr.tables.columns import find_column

CORNERS = 0.47 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def plot_map(
    table: Any,
    *,
    category: Any = None,
    area: str | None = None,
    value: str = "estimate",
    title: str | None = None,
) -> Figure:
    """Draw estimates on a map of the US states, each of which is a tile of equal size.

    Args:
        table: estimates with one row for each state and category, as from `fit.poststratify` or
            `jaxrr.direct`. States with no row are left blank.
        category: the category to show, or a list of them. By default all are shown, or the second
            of a binary response's two.
        area: the column of FIPS codes, names or abbreviations. By default it is the varying column
            whose labels best match the states.
        value: the column to show, such as "cv".
        title: the heading. By default it gives the labels that all rows share.

    Returns:
        A matplotlib figure with a map for each category.
    """
    shares = Shares.of(table, category, [value])
    rows = _state_of_each_domain(shares, area)
    values = np.full((len(states()), len(shares.categories)), np.nan)
    values[rows] = shares.figures[0]
    count = len(shares.categories)
    figure, panels = panel_grid(count, min(count, 2), (7, 4.7) if count == 1 else (6, 4.1))
    for panel, name, column in zip(panels, shares.categories, values.T, strict=True):
        percent = shares.are_shares or value == "cv"
        bar = figure.colorbar(_tiles(panel, column, percent), ax=panel, shrink=0.6, pad=0.02)
        bar.outline.set_visible(False)  # type: ignore[operator]
        bar.ax.tick_params(labelsize=9, length=0)
        share_ticks(bar.ax.yaxis, percent)
        name_panel(panel, name if value == "estimate" else f"{name}: {value}", 5)
    add_heading(figure, shares.in_common if title is None else title, shares.warning)
    return figure


def _state_of_each_domain(shares: Shares, area: str | None) -> np.ndarray:
    keys, varying = shares.keys, shares.varying
    if area is not None:
        area = keys.columns[find_column(list(keys), area, "the table's domains")]
    elif candidates := varying or list(keys):
        area = max(candidates, key=lambda name: (state_rows(keys[name]) >= 0).mean())
    else:
        raise InputError("A map needs a column of states. Put it in `by` when you estimate.")
    rows = state_rows(keys[area])
    if (rows < 0).any():
        raise InputError(
            f"Column {area!r} has {listed(keys[area][rows < 0].unique())}. A map needs the FIPS "
            "codes, names or abbreviations of the 50 US states and DC: drop any other rows."
        )
    if pd.Index(rows).has_duplicates:
        raise InputError(
            f"A map has one value for each state, but the table is by {listed(varying)}. Keep one "
            "row for each state and category, or estimate by state alone."
        )
    return rows


def _tiles(panel: Axes, values: np.ndarray, percent: bool) -> PolyCollection:
    table, known = states(), values[np.isfinite(values)]
    centres = table[["tile_column", "tile_row"]].to_numpy()
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    scale = Normalize(low, high) if low >= 0 else Normalize(min(low, -high), max(high, -low))
    # The palest blues would pass for the white of a state with no estimate.
    blues = ListedColormap(colormaps["Blues"](np.linspace(0.12, 1, 256)))
    colours = (blues if low >= 0 else colormaps["RdBu"]).with_extremes(bad="white")
    tiles = PolyCollection(
        list(centres[:, None] + CORNERS), array=values, cmap=colours, norm=scale, edgecolors="#DDD"
    )
    panel.add_collection(tiles)
    lightness = tiles.to_rgba(values)[:, :3] @ [0.3, 0.59, 0.11]
    for (x, y), name, value, light in zip(
        centres, table["abbreviation"], values, lightness, strict=True
    ):
        ink = PALE if np.isnan(value) else "black" if light > 0.55 else "white"
        style: dict[str, Any] = {"ha": "center", "va": "center", "color": ink, "in_layout": False}
        panel.text(x, y - 0.15, name, fontsize=9, fontweight="bold", **style)
        if np.isfinite(value):
            number = round(value, 3) if percent else float(f"{value:.3g}")
            panel.text(x, y + 0.2, tick_text(number, percent, ".1f"), fontsize=7.5, **style)
    right, bottom = centres.max(axis=0) + 0.5
    panel.set(xlim=(-0.5, right), ylim=(bottom, -0.5), aspect="equal")
    panel.set_axis_off()
    return tiles
