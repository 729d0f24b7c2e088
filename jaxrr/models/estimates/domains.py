"""Posterior draws of the shares of domains, and what is made of them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxrr.errors import InputError, MixingWarning, check_level, listed
from jaxrr.models.estimates.prediction import central_interval
from jaxrr.tables.labels import Levels, group_rows

if TYPE_CHECKING:
    import xarray

RESULT_COLUMNS = ("category", "estimate", "sd", "lower", "upper", "sample_size", "cv")


@dataclass(frozen=True, eq=False)
class Domains:
    """Each domain's share of each category, or its mean, draw by draw. Methods return a new one."""

    keys: pd.DataFrame  # a row for each domain
    categories: Levels  # none for the means of a numeric answer, whose axis then has length 1
    values: np.ndarray  # [domain, category, draw]
    estimates: np.ndarray  # their mean, without the Monte Carlo error of the population's noise
    counts: np.ndarray  # the population of each domain
    sample_sizes: pd.Series
    time: str | None = None
    warning: str | None = None

    def __repr__(self) -> str:
        return (
            f"Domains by {list(self.keys)}, with {self.values.shape[2]:,} draws\n{self.summary()}"
        )

    @property
    def draws(self) -> "xarray.DataArray":
        """The draws by domain and any category, with each `by` column as a coordinate."""
        import xarray

        coordinates = {name: ("domain", np.asarray(column)) for name, column in self.keys.items()}
        attrs = {"warning": self.warning} if self.warning else {}
        if not len(self.categories):
            return xarray.DataArray(self.values[:, 0], coordinates, ("domain", "draw"), attrs=attrs)
        labels = coordinates | {"category": list(self.categories.values)}
        return xarray.DataArray(self.values, labels, ("domain", "category", "draw"), attrs=attrs)

    def summary(self, level: float = 0.95, cv: bool = False) -> pd.DataFrame:
        """Make a table with a row for each domain and category.

        Args:
            level: the probability inside the central interval.
            cv: whether to add the coefficient of variation.
        """
        check_level(level)
        count = self.values.shape[1]
        domain = np.repeat(np.arange(len(self.keys)), count)
        lower, upper = central_interval(self.values, level)
        table = self.keys.take(domain).reset_index(drop=True)
        if len(self.categories):
            codes = np.tile(np.arange(count), len(self.keys))
            table["category"] = pd.Categorical.from_codes(codes, self.categories.labels)
        else:
            table.attrs["means"] = True  # so that a picture does not take small means for shares
        figures = self.estimates, self.values.std(axis=2, ddof=1), lower, upper
        for name, figure in zip(("estimate", "sd", "lower", "upper"), figures, strict=True):
            table[name] = figure.ravel().astype(float)
        table["sample_size"] = self.sample_sizes.take(domain).array
        if cv:
            table["cv"] = table["sd"] / table["estimate"].abs()
        return with_warning(table, self.warning)

    def combine(self, categories: Mapping[Any, Sequence[Any]]) -> "Domains":
        """Add the shares of several categories, as in {"owns": ["outright", "mortgage"]}."""
        self.require_shares("categories")
        if not isinstance(categories, Mapping) or not categories:
            raise InputError("Give categories as {'new name': [category, category, ...]}.")
        merge = np.zeros((len(categories), len(self.categories)), np.float32)
        for row, members in zip(merge, categories.values(), strict=True):
            labels = list(members) if pd.api.types.is_list_like(members) else [members]
            if not labels:
                raise InputError("Each new category needs one or more of the response's.")
            row[self.categories.codes(pd.Series(labels, name="category", dtype=object))] = 1
        values, estimates = merge @ self.values, self.estimates @ merge.T
        return replace(
            self, categories=Levels.stated(categories), values=values, estimates=estimates
        )

    def require_shares(self, argument: str) -> None:
        """Refuse an argument that has no meaning for means."""
        if not len(self.categories):
            raise InputError(
                f"`{argument}` is for the shares of categories, and this fit estimates the means "
                "of a numeric answer. Leave it out."
            )

    def averages(self, groups: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Average the `values` and the `estimates` within `groups`, which are numbered from 0.

        A domain has no part where its entry of `weights` is 0, and a group with no weight is NaN.
        """
        totals, kept = np.bincount(groups, weights), np.flatnonzero(weights)
        shares = weights[kept] / totals[groups[kept]]
        average = sparse.csr_array((shares, (groups[kept], kept)), (len(totals), len(groups)))
        values = average @ self.values.reshape(len(groups), -1)
        estimates = average @ self.estimates
        values[totals == 0] = estimates[totals == 0] = np.nan
        return values.reshape(-1, *self.values.shape[1:]).astype(self.values.dtype), estimates

    def totals(self) -> "Domains":
        """Multiply by each domain's population, to give numbers of people or sums."""
        counts = self.counts[:, None]
        values = np.where(counts[..., None] > 0, self.values * counts[..., None], 0)
        return replace(
            self, values=values, estimates=np.where(counts > 0, self.estimates * counts, 0)
        )

    def difference(self, column: str, reference: Any) -> "Domains":
        """Subtract from each domain the one that is alike but for `reference` in `column`."""
        levels, codes = self._levels(column)
        base = levels.codes(pd.Series([reference], name=column))[0]
        return self._less(column, codes, np.where(codes == base, -1, base))

    def change(self, lag: int = 1) -> "Domains":
        """Subtract from each domain its own value `lag` waves before."""
        if self.time not in self.keys:
            raise InputError("A change over time needs the fit's time column in `by`.")
        if not isinstance(lag, int) or lag < 1:
            raise InputError(f"lag must be a whole number of waves, 1 or more, not {lag!r}.")
        codes = self._levels(str(self.time))[1]
        return self._less(str(self.time), codes, codes - lag)

    def _levels(self, column: str) -> tuple[Levels, np.ndarray]:
        if column not in self.keys:
            raise InputError(f"{column!r} is not among the `by` columns, {listed(self.keys)}.")
        levels = Levels.of(self.keys[column])
        return levels, levels.codes(self.keys[column])

    def _less(self, column: str, codes: np.ndarray, wanted: np.ndarray) -> "Domains":
        rest = group_rows(self.keys, [name for name in self.keys if name != column])[0]
        places = pd.MultiIndex.from_arrays([rest, codes])
        other = places.get_indexer(pd.MultiIndex.from_arrays([rest, wanted]))
        kept = np.flatnonzero(other >= 0)
        if not len(kept):
            raise InputError(f"No two domains differ in {column!r} alone: nothing to compare.")
        return replace(
            self,
            keys=self.keys.take(kept).reset_index(drop=True),
            values=self.values[kept] - self.values[other[kept]],
            estimates=self.estimates[kept] - self.estimates[other[kept]],
            counts=self.counts[kept],
            sample_sizes=self.sample_sizes.take(kept).reset_index(drop=True),
        )


def summary_of(parts: Iterable[Domains], level: float, cv: bool) -> pd.DataFrame:
    """Join the summaries of some parts into one table, warning at most once."""
    tables, warning = [], None
    for part in parts:
        tables.append(replace(part, warning=None).summary(level, cv))
        warning = part.warning
    return with_warning(pd.concat(tables, ignore_index=True), warning)


def with_warning(table: pd.DataFrame, warning: str | None) -> pd.DataFrame:
    """Issue any warning about the draws, and attach it to the table."""
    if warning is not None:
        warnings.warn(warning, MixingWarning, stacklevel=4)
        table.attrs["warning"] = warning
    return table
