"""The look that all pictures share. Nothing here touches pyplot or the user's settings."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from jaxrr.errors import InputError, listed
from jaxrr.files import check_output, replacing

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
GREY = "#555555"


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4), **options: Any
) -> tuple[Figure, np.ndarray]:
    """Make a figure, and its axes shaped [row, column]. Options go to `Figure.subplots`."""
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for one in axes.flat:
        one.set_prop_cycle(color=COLOURS)
        one.spines[["top", "right"]].set_visible(False)
        one.spines[["bottom", "left"]].set_color(GREY)
        one.tick_params(color=GREY, labelsize=9)
        one.set_axisbelow(True)
    return figure, axes


def as_text(label: object, most: int = 60) -> str:
    """Shorten a user's label to one line, and escape it so that it is never read as mathtext."""
    text = " ".join(str(label).split())
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def check_picture(path: str | Path, *inputs: str | Path | None) -> None:
    """Refuse a path that cannot be written, is an input, or names no format of matplotlib's."""
    check_output(path, *inputs)
    if Path(path).suffix.lower()[1:] not in (kinds := FigureCanvasBase.get_supported_filetypes()):
        raise InputError(f"Cannot draw {path}: end its name with one of {listed(kinds, 20)}.")


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write a figure to a file, whole or not at all.

    Args:
        figure: a matplotlib figure.
        path: the file, whose suffix gives its format, such as ".png", ".svg" or ".pdf".
    """
    check_picture(path)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=150)
