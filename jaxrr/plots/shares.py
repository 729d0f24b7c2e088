"""A tidy table of estimates, made ready to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.models.estimates.domains import RESULT_COLUMNS
from jaxrr.plots.states import readable
from jaxrr.tables import as_frame, require_columns
from jaxrr.tables.labels import Levels, Waves, group_rows

FIGURES = ["estimate", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class Shares:
    """A table of estimates, arranged by domain and category for drawing."""

    keys: pd.DataFrame  # a row for each domain
    categories: list[Any]
    figures: np.ndarray  # [figure, domain, category]; NaN where the table has none
    warning: str | None
    means: bool = False  # of a numeric answer

    @classmethod
    def of(cls, table: Any, category: Any = None, figures: Sequence[str] = FIGURES) -> Self:
        """The domains are named by the columns before `category`, as in all of jaxrr's tables."""
        warning = getattr(table, "attrs", {}).get("warning")
        means = getattr(table, "attrs", {}).get("means", False)
        frame = require_columns(as_frame(table, what="the table"), figures[:1], "the table")
        if "category" not in frame:
            frame = frame.assign(category="Mean" if means else "estimate")
        before = frame.columns[: list(frame).index("category")]
        by = [name for name in before if name not in (*RESULT_COLUMNS, *figures)]
        domain, keys = group_rows(frame, by)
        levels = _categories(frame["category"])
        place = domain, levels.codes(frame["category"])
        values = _spread(frame, figures, place, (len(keys), len(levels)), "The table")
        if np.isnan(values[0]).all():
            raise InputError(f"The table has no {figures[0]} to draw.")
        if category is None:
            # The two shares of a binary response mirror each other.
            total = np.nansum(values[0], axis=1).round(4)
            mirrored = len(levels) == 2 and np.isin(total, (0, 1)).all()
            shown = np.arange(int(mirrored), len(levels))
        else:
            wanted = list(category) if pd.api.types.is_list_like(category) else [category]
            shown = levels.codes(pd.Series(wanted, name="category", dtype=object))
            if not len(shown) or (shown < 0).any():
                raise InputError(f"Give `category` as some of {listed(levels.values)}.")
        return cls(keys, [levels.values[at] for at in shown], values[:, :, shown], warning, means)

    @property
    def varying(self) -> list[str]:
        return [name for name in self.keys if self.keys[name].nunique() > 1]

    @property
    def are_shares(self) -> bool:
        """Or differences of shares; not totals or means."""
        return not self.means and bool(np.nanmax(np.abs(self.figures[0]), initial=0) <= 1 + 1e-6)

    @property
    def in_common(self) -> str:
        """The labels that all domains have, for a title."""
        same = self.keys.drop(columns=self.varying).head(1)
        return "; ".join(f"{name}: {domain_labels(same[[name]], False)[0]}" for name in same)

    def beside(self, direct: Any, time: str | None) -> np.ndarray:
        """Another table's figures for these domains and categories, matched by label."""
        what = "the direct estimates"
        needed = [*self.keys, "category", "estimate"]
        frame = as_frame(direct, what=what)
        if "category" not in frame and self.categories in (["Mean"], ["estimate"]):
            frame = frame.assign(category=self.categories[0])
        frame = require_columns(frame, needed, what)
        ours, theirs = [np.zeros(len(self.keys), int)], [np.zeros(len(frame), int)]
        for name, column in self.keys.items():
            labels = Waves.of(column) if name == time else Levels.of(column)
            ours.append(labels.codes(column))
            theirs.append(labels.codes(frame[name], unseen="mark"))
        domain = pd.MultiIndex.from_arrays(ours).get_indexer(pd.MultiIndex.from_arrays(theirs))
        category = Levels(tuple(self.categories)).codes(frame["category"], unseen="mark")
        if not ((domain >= 0) & (category >= 0)).any():
            raise InputError(
                f"None of {what} has the labels of a row of the table, in {listed(needed[:-1])}."
            )
        return _spread(
            frame, FIGURES, (domain, category), self.figures.shape[1:], what.capitalize()
        )


def domain_labels(keys: pd.DataFrame, named: bool = True) -> list[str]:
    """Each row's labels as one text. If `named`, a bare number follows its column's name."""
    parts = []
    for name, column in keys.items():
        column = readable(column)
        bare = named and pd.api.types.is_numeric_dtype(column)
        parts.append((f"{name} " if bare else "") + column.astype(str))
    return [", ".join(row) for row in zip(*parts, strict=True)] if parts else ["All"] * len(keys)


def _categories(column: pd.Series) -> Levels:
    """In a categorical's order, or else in the table's."""
    levels = Levels.of(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return levels
    return Levels(tuple(levels.values[at] for at in pd.unique(levels.codes(column)) if at >= 0))


def _spread(
    frame: pd.DataFrame,
    figures: Sequence[str],
    place: tuple[np.ndarray, np.ndarray],
    shape: tuple[int, ...],
    what: str,
) -> np.ndarray:
    kept = (place[0] >= 0) & (place[1] >= 0)
    domain, category = place[0][kept], place[1][kept]
    if pd.MultiIndex.from_arrays([domain, category]).has_duplicates:
        raise InputError(
            f"{what} must have one row for each domain and category, and some have several. "
            "Keep the rows to draw, or give both tables the same `by` columns, before `category`."
        )
    try:
        numbers = frame.reindex(columns=figures).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{what} must have numbers in {listed(figures)}.") from None
    values = np.full((len(figures), *shape), np.nan)
    values[:, domain, category] = np.where(np.isfinite(numbers), numbers, np.nan)[kept].T
    return values
