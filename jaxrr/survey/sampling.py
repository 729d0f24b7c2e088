"""Designs that draw a subsample of units, with all their rows, from a population table.

`design.prepare(population, unit_codes)` checks the design and returns a plan, whose `draw(rng)`
gives a `Sample`. A unit takes its size, stratum and cluster from its first row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.tables import as_numbers, require_columns
from jaxrr.tables.labels import group_rows, identifier_codes

__all__ = ["PPS", "Clustered", "Custom", "SamplingDesign", "Plan", "Sample", "Stratified"]

Columns = str | Sequence[str]
Size: TypeAlias = str | np.ndarray | pd.Series | None


class Sample(NamedTuple):
    """One sample of a population's rows.

    Args:
        rows: the positions of those rows in the population, in increasing order.
        weights: each sampled row's survey weight.
        strata: each sampled row's stratum as an integer code, or None if the design has none.
        clusters: each sampled row's cluster as an integer code, or None if the design has none.
    """

    rows: np.ndarray
    weights: np.ndarray
    strata: np.ndarray | None = None
    clusters: np.ndarray | None = None


class Plan(NamedTuple):
    """A sampling design that has been checked against one population, and can draw from it.

    Args:
        draw: a function that takes a NumPy random generator and returns a `Sample`.
        inclusion: each population row's inclusion probability, or None for a `Custom` design.
    """

    draw: Callable[[np.random.Generator], Sample]
    inclusion: np.ndarray | None  # each row's probability; unknown for a custom design


class SamplingDesign(Protocol):
    """The interface of a design that samples units, with all their rows, from a population."""

    def prepare(self, population: pd.DataFrame, unit_codes: np.ndarray | None = None) -> Plan:
        """Check the design against a population, and do the work that all its samples share.

        Args:
            population: the table to sample from.
            unit_codes: each row's unit, as an integer from 0. By default each row is a unit.

        Returns:
            A `Plan`, whose `draw(rng)` gives a sample.
        """

    def describe(self) -> str:
        """Return one line that describes the design, for a report."""


@dataclass(frozen=True, eq=False)
class PPS:
    """Poisson sampling of units with probability proportional to size (PPS).

    Probabilities are capped at 1, and the others raised to keep the expected sample size.

    Args:
        size: the positive size measure, as a column's name or an array with a value for each row.
            None gives equal probabilities.
        fraction: the expected share of the units that is sampled.
    """

    size: Size = None
    fraction: float = 0.02

    def __post_init__(self) -> None:
        _check_share("fraction", self.fraction)

    def prepare(self, population: pd.DataFrame, unit_codes: np.ndarray | None = None) -> Plan:
        """Compute the inclusion probabilities, and return a plan as in `SamplingDesign`."""
        units = _Units(population, unit_codes)
        inclusion = _capped_shares(units.sizes(self.size), self.fraction * len(units))
        return units.plan(lambda rng: _poisson(rng, inclusion), inclusion)

    def describe(self) -> str:
        """Return one line that gives the sampling fraction and the size measure."""
        return f"Poisson sampling of {_percent(self.fraction)} of units, {_by_size(self.size)}"


@dataclass(frozen=True, eq=False)
class Stratified:
    """Stratified sampling, with a simple random sample of units in each stratum.

    Each stratum is allocated at least two units where it has them.

    Args:
        strata: the column or columns whose labels make the strata.
        fraction: the share of all units that is sampled.
        size: a size measure as in `PPS`. With one, each stratum gives a Poisson sample with
            probability proportional to it, and its allocation is the expected sample size.
        allocation: "proportional" samples the same share of each stratum, and "equal" the same
            number from each, as far as the strata's sizes allow.
    """

    strata: Columns
    fraction: float = 0.02
    size: Size = None
    allocation: Literal["proportional", "equal"] = "proportional"

    def __post_init__(self) -> None:
        _check_share("fraction", self.fraction)
        if self.allocation not in ("proportional", "equal"):
            raise InputError(
                f"allocation must be 'proportional' or 'equal', not {self.allocation!r}."
            )

    def prepare(self, population: pd.DataFrame, unit_codes: np.ndarray | None = None) -> Plan:
        """Allocate the sample among the strata, and return a plan as in `SamplingDesign`."""
        units = _Units(population, unit_codes)
        strata = units.groups(self.strata)
        members = _Members(strata)
        wanted = self.fraction * members.counts
        if self.allocation == "equal":
            wanted = members.counts * _capped_shares(
                1 / members.counts, wanted.sum(), members.counts
            )
        taken = _sample_sizes(wanted, members.counts)
        inclusion = members.shares(units.sizes(self.size), taken)

        def choose(rng: np.random.Generator) -> np.ndarray:
            if self.size is not None:
                return _poisson(rng, inclusion)
            pairs = zip(members.lists(), taken, strict=True)
            return np.concatenate([rng.choice(one, n, replace=False) for one, n in pairs])

        return units.plan(choose, inclusion, strata)

    def describe(self) -> str:
        """Return one line that gives the fraction, strata, allocation and size measure."""
        return (
            f"Stratified sampling of {_percent(self.fraction)} of units by {_named(self.strata)} "
            f"({self.allocation} allocation), {_by_size(self.size)}"
        )


@dataclass(frozen=True, eq=False)
class Clustered:
    """Two-stage sampling: a fixed number of clusters, then a Poisson sample of their units.

    Each stratum gives at least two clusters where it has them, and a label that is used in two
    strata names two clusters.

    Args:
        cluster: the column or columns whose labels make the clusters.
        fraction: the share of each stratum's clusters that is sampled.
        within: the expected share of a sampled cluster's units that is sampled.
        strata: the column or columns whose labels make the strata, if there are any.
        size: a size measure as in `PPS`. With one, clusters are chosen in proportion to the mean
            size of their units, and units in proportion to their own.
    """

    cluster: Columns
    fraction: float
    within: float = 1.0
    strata: Columns | None = None
    size: Size = None

    def __post_init__(self) -> None:
        _check_share("fraction", self.fraction)
        _check_share("within", self.within)

    def prepare(self, population: pd.DataFrame, unit_codes: np.ndarray | None = None) -> Plan:
        """Compute both stages' probabilities, and return a plan as in `SamplingDesign`."""
        units = _Units(population, unit_codes)
        sizes, strata = units.sizes(self.size), units.groups(self.strata)
        clusters = units.groups([*_names(self.strata), *_names(self.cluster)])
        in_cluster = _Members(clusters)
        in_stratum = _Members(strata[in_cluster.first])
        taken = _sample_sizes(self.fraction * in_stratum.counts, in_stratum.counts)
        first_stage = in_stratum.shares(np.bincount(clusters, sizes) / in_cluster.counts, taken)
        second_stage = in_cluster.shares(sizes, self.within * in_cluster.counts)

        def choose(rng: np.random.Generator) -> np.ndarray:
            pairs = zip(in_stratum.lists(), taken, strict=True)
            chosen = [one[_systematic(rng, first_stage[one], n)] for one, n in pairs]
            reached = in_cluster.of(np.concatenate(chosen))
            return reached[_poisson(rng, second_stage[reached])]

        inclusion = first_stage[clusters] * second_stage
        return units.plan(choose, inclusion, strata if _names(self.strata) else None, clusters)

    def describe(self) -> str:
        """Return one line that gives both stages' fractions, the strata and the size measure."""
        strata = f" within {_named(self.strata)}" if _names(self.strata) else ""
        return (
            f"Cluster sampling of {_percent(self.fraction)} of {_named(self.cluster)}{strata}, "
            f"then {_percent(self.within)} of their units, {_by_size(self.size)}"
        )


@dataclass(frozen=True)
class Custom:
    """A sampling design that your own function carries out.

    Args:
        function: takes the population and a NumPy random generator, and returns some of the
            population's rows with their index kept. It adds a column `weight` and, if the design
            has them, `strata` and `cluster`.
        weight: the column of survey weights, if it has another name or is the population's own.
        strata: the column or columns of strata, if they have other names.
        cluster: the column or columns of clusters, if they have other names.
    """

    function: Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]
    weight: str | None = None
    strata: Columns | None = None
    cluster: Columns | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Custom takes a function(population, rng), not {self.function!r}.")

    def prepare(self, population: pd.DataFrame, unit_codes: np.ndarray | None = None) -> Plan:
        """Return a plan that calls the function and checks its rows. `unit_codes` is unused."""
        population = population.reset_index(drop=True)

        def draw(rng: np.random.Generator) -> Sample:
            return self._sample(self.function(population.copy(deep=False), rng), population)

        return Plan(draw, None)

    def describe(self) -> str:
        """Return one line that names the function."""
        return f"Sampling by the function {getattr(self.function, '__name__', 'given')}"

    def _sample(self, returned: object, population: pd.DataFrame) -> Sample:
        table = _returned_rows(returned, len(population))
        source = population.take(table.index)
        changed = [
            name for name in source if name in table and not _same(table[name], source[name])
        ]
        weight = self.weight or "weight"
        strata = _names(self.strata) or [name for name in table if name == "strata"]
        cluster = _names(self.cluster) or [name for name in table if name == "cluster"]
        if others := [name for name in changed if name not in (weight, *strata, *cluster)]:
            raise InputError(
                f"The rows from the sampling function differ from the population's in "
                f"{listed(others)}. Keep the population's index (no reset_index or merge), and "
                "leave its values as they are."
            )
        table = require_columns(table, [weight, *strata, *cluster], "the sampling function's rows")
        inherited = weight in source and weight not in changed and source[weight].nunique() > 1
        if inherited and self.weight is None:
            raise InputError(
                "The sampling function left the population's own 'weight' as it was. Set it to "
                "1 / inclusion probability or, if it is so, use Custom(function, weight='weight')."
            )
        return Sample(
            table.index.to_numpy(),
            _positive(table[weight], f"The sampling function's {weight!r}"),
            _group_codes(table, strata) if strata else None,
            _group_codes(table, [*strata, *cluster]) if cluster else None,
        )


class _Members:
    """The positions that belong to each group, for groups numbered from 0 with none empty."""

    def __init__(self, groups: np.ndarray) -> None:
        self._groups, self.counts = groups, np.bincount(groups)
        self._order = np.argsort(groups, kind="stable")
        self._starts = self.counts.cumsum() - self.counts
        self.first = self._order[self._starts]

    def lists(self) -> list[np.ndarray]:
        return np.split(self._order, self._starts[1:])

    def of(self, groups: np.ndarray) -> np.ndarray:
        counts = self.counts[groups]
        shift = np.repeat(self._starts[groups] + counts - counts.cumsum(), counts)
        return self._order[shift + np.arange(len(shift))]

    def shares(self, sizes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """Probabilities in proportion to size within each group, that sum to its total."""
        shares = sizes * totals[self._groups] / np.bincount(self._groups, sizes)[self._groups]
        for group in np.unique(self._groups[shares > 1]):
            members = self._order[self._starts[group] :][: self.counts[group]]
            shares[members] = _capped_shares(sizes[members], totals[group])
        return shares


class _Units:
    """The population seen as units."""

    def __init__(self, population: pd.DataFrame, unit_codes: np.ndarray | None) -> None:
        if not len(population):
            raise InputError("The population has no rows to sample.")
        codes = np.arange(len(population)) if unit_codes is None else np.asarray(unit_codes)
        if codes.shape != (len(population),) or codes.dtype.kind not in "iu" or codes.min() < 0:
            raise InputError("Each row of the population needs a unit code, an integer from 0.")
        self._population = population
        self._of_row = pd.factorize(codes)[0]
        self._rows = _Members(self._of_row)

    def __len__(self) -> int:
        return len(self._rows.counts)

    def sizes(self, size: Size) -> np.ndarray:
        if size is None:
            return np.ones(len(self))
        if isinstance(size, str):
            column = require_columns(self._population, [size], "the population")[size]
            return _positive(column, f"The size {size!r}")[self._rows.first]
        if np.shape(size) != self._of_row.shape:
            raise InputError(
                f"size must name a column, or hold a value for each of the {len(self._of_row):,} "
                "rows of the population."
            )
        return _positive(pd.Series(size), "The size")[self._rows.first]

    def groups(self, columns: Columns | None) -> np.ndarray:
        names = _names(columns)
        table = require_columns(self._population, names, "the population")
        return _group_codes(table[names].take(self._rows.first), names)

    def plan(
        self,
        choose: Callable[[np.random.Generator], np.ndarray],
        inclusion: np.ndarray,
        strata: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
    ) -> Plan:
        """From a function that chooses units, and arrays by unit."""

        def draw(rng: np.random.Generator) -> Sample:
            rows = np.sort(self._rows.of(choose(rng)))
            units = self._of_row[rows]
            codes = (None if by is None else by[units] for by in (strata, clusters))
            return Sample(rows, 1 / inclusion[units], *codes)

        return Plan(draw, inclusion[self._of_row])


def _capped_shares(sizes: np.ndarray, total: float, copies: np.ndarray | float = 1) -> np.ndarray:
    """min(1, c * size), with c such that they sum to `total`, each counted `copies` times."""
    shares, free = np.ones(len(sizes)), np.ones(len(sizes), bool)
    while free.any():
        left = total - np.sum(copies * ~free)
        shares[free] = sizes[free] * (left / np.sum(copies * sizes * free))
        if shares.max() <= 1:
            break
        free &= shares < 1
        shares[~free] = 1
    return shares


def _sample_sizes(wanted: np.ndarray, available: np.ndarray) -> np.ndarray:
    """At least two from each stratum, since one gives no estimate of its variance."""
    return np.minimum(np.maximum(np.round(wanted), 2), available).astype(int)


def _poisson(rng: np.random.Generator, inclusion: np.ndarray) -> np.ndarray:
    return np.flatnonzero(rng.random(len(inclusion)) < inclusion)


def _systematic(rng: np.random.Generator, inclusion: np.ndarray, n: int) -> np.ndarray:
    """Exactly n positions with these probabilities, at even steps through a shuffled list."""
    order = rng.permutation(len(inclusion))
    ends = inclusion[order].cumsum()
    return order[np.searchsorted(ends[:-1], rng.random() + np.arange(n), side="right")]


def _group_codes(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    names = list(dict.fromkeys(names))
    codes = {name: identifier_codes(table[name]) for name in names}
    if missing := [name for name in names if codes[name].min() < 0]:
        raise InputError(f"Every unit needs a stratum and cluster, but {listed(missing)} has gaps.")
    return group_rows(pd.DataFrame(codes, index=range(len(table))), names)[0]


def _returned_rows(returned: object, n_rows: int) -> pd.DataFrame:
    example = "as in population.sample(frac=0.1, random_state=rng).assign(weight=10)"
    if not isinstance(returned, pd.DataFrame):
        raise InputError(
            f"The sampling function returned a {type(returned).__name__}. It must return a "
            f"DataFrame of the population's rows, {example}."
        )
    index = returned.index
    if index.empty:
        raise InputError("The sampling function returned no rows.")
    if index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= n_rows:
        raise InputError(f"The sampling function must keep the population's index, {example}.")
    if index.has_duplicates or returned.columns.has_duplicates:
        raise InputError(
            "The sampling function returned a row or a column twice. Give a row that is drawn "
            "twice once, with twice the weight."
        )
    return returned.sort_index()


def _same(one: pd.Series, other: pd.Series) -> bool:
    return one.equals(other) or one.astype(object).equals(other.astype(object))


def _positive(column: pd.Series, what: str) -> np.ndarray:
    values = as_numbers(column)
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise InputError(
            f"{what} must be a positive number in every row, but {bad.sum():,} have "
            f"{listed(column[bad].unique())}."
        )
    return values


def _check_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"{name} must be above 0 and at most 1 (0.02 is 2%), not {value!r}.")


def _names(columns: Columns | None) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


def _named(columns: Columns | None) -> str:
    return " and ".join(_names(columns))


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _by_size(size: Size) -> str:
    if size is None:
        return "with equal probabilities"
    return f"with probability proportional to {size if isinstance(size, str) else 'size'}"
