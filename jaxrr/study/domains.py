"""A study's sets of domains, and the families of them that a model predicts in one pass."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sparse

from jaxrr.errors import InputError, listed
from jaxrr.models.data.records import Records, combinations
from jaxrr.tables.labels import group_rows

MAIN = "main"
FEW_DOMAINS = 1024  # so many finest domains cost a model less than a second pass over the cells


class Definition(NamedTuple):
    """A set of domains as it was asked for."""

    cuts: list[list[str]]  # the columns of each way in which it divides the population
    change: bool = False  # whether it holds each domain's change since the wave before

    @property
    def columns(self) -> list[str]:
        """The columns that label its domains."""
        return list(dict.fromkeys(name for cut in self.cuts for name in cut))

    @property
    def stated(self) -> Any:
        """The definition as plain values, for a study's folder."""
        cuts = self.cuts[0] if len(self.cuts) == 1 else self.cuts
        return {"change": cuts} if self.change else cuts


class Level(NamedTuple):
    """One set of domains."""

    keys: pd.DataFrame  # a label is missing where the column does not define that domain
    definition: Definition
    place: slice  # where its domains stand among those of all levels


class Cut(NamedTuple):
    """One division of the population into domains, or the changes in those between waves."""

    of_record: np.ndarray  # the domain that holds each record
    size: int  # the number of domains
    pairs: np.ndarray | None  # [later and earlier domain, change]
    start: int  # where its figures begin among those of all levels

    @property
    def places(self) -> np.ndarray:
        """Where its figures stand among those of all levels."""
        return self.start + np.arange(self.size if self.pairs is None else self.pairs.shape[1])

    def reported(self, values: Any) -> Any:
        """Turn the rows of its domains into the rows of its figures."""
        return values if self.pairs is None else values[self.pairs[0]] - values[self.pairs[1]]

    def counts(self, records: Records, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Count some records' answers behind each figure. A change has the fewer of its waves'."""
        counts = np.bincount(self.of_record[which], records.trials[which], self.size)
        return counts if self.pairs is None else counts[self.pairs].min(axis=0)


class Family(NamedTuple):
    """The cuts whose figures are all weighted sums over the same finest domains."""

    finest: np.ndarray  # each record's domain, when divided by all of those cuts at once
    places: np.ndarray  # where its figures stand among those of all levels
    average: sparse.csr_array  # [figure, finest domain] shares of the population, or their changes


def define_sets(
    by: Any, also_by: Mapping[str, Any] | None, changes: Mapping[str, str] | None, time: str | None
) -> dict[str, Definition]:
    """Read the arguments of `jaxrr.simulate` that have these names. The set of `by` comes first."""
    if not isinstance(also_by or {}, Mapping) or not isinstance(changes or {}, Mapping):
        raise InputError(
            "Give `also_by` and `changes` by name, as in also_by={'nation': ['week']} and "
            "changes={'nation_change': 'nation'}."
        )
    sets = {MAIN: Definition([_columns(by)])}
    for name, given in (also_by or {}).items():
        several = not isinstance(given, str) and any(map(pd.api.types.is_list_like, given))
        cuts = [_columns(one) for one in (given if several else [given])]
        sets.setdefault(name, Definition(cuts))
    plain = list(sets)
    for name, source in (changes or {}).items():
        if name in sets:
            raise InputError(f"Two sets of domains are named {name!r}. Rename one.")
        if source not in plain:
            raise InputError(
                f"{name!r} must be the change in one of {listed(plain)}, not {source!r}."
            )
        if not all(time in cut for cut in sets[source].cuts):
            raise InputError(
                f"The change in {source!r} needs `time`, and that column in each of its domains."
            )
        sets[name] = sets[source]._replace(change=True)
    return sets


def _columns(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))


def all_columns(sets: Mapping[str, Definition]) -> list[str]:
    """List the columns that label the domains of any of the sets."""
    return list(dict.fromkeys(name for one in sets.values() for name in one.columns))


def divide(
    table: pd.DataFrame, records: Records, sets: Mapping[str, Definition], time: str | None
) -> tuple[dict[str, Level], list[Cut]]:
    """Find the domains of each set, and the cuts that give their figures in the same order."""
    levels, cuts, start = {}, [], 0
    for name, definition in sets.items():
        labels, first = [], start
        for columns in definition.cuts:
            codes, keys = group_rows(table, columns)
            if (codes < 0).any():
                raise InputError(
                    f"Some of the population lack a label in {listed(columns)}. Drop them."
                )
            cut = Cut(codes[records.rows], len(keys), None, start)
            if definition.change:
                pairs = _successive(keys.drop(columns=time), cut, records.index["wave"])
                cut, keys = cut._replace(pairs=pairs), keys.take(pairs[0])
            cuts.append(cut)
            labels.append(keys)
            start += len(keys)
        if start == first:
            raise InputError(f"No domain is in two successive waves, so {name!r} has no change.")
        levels[name] = Level(stacked(labels), definition, slice(first, start))
    return levels, cuts


def _successive(labels: pd.DataFrame, cut: Cut, waves: np.ndarray) -> np.ndarray:
    """Pair domains by the records' waves, since labels such as "Apr 2020" sort by their letters."""
    wave = np.zeros(cut.size, int)
    wave[cut.of_record] = waves
    rest = group_rows(labels, list(labels))[0]
    order = np.lexsort([wave, rest])
    follows = (np.diff(rest[order]) == 0) & (np.diff(wave[order]) == 1)
    return np.stack([order[1:][follows], order[:-1][follows]])


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put tables one below another. Whole numbers stay whole where some tables lack the column."""
    table = pd.concat(tables, ignore_index=True)
    whole = [name for one in tables for name in one.select_dtypes("integer")]
    return table.astype({name: "Int64" for name in whole if table[name].dtype.kind == "f"})


def families_of(cuts: Sequence[Cut], records: Records) -> list[Family]:
    """Gather the cuts into families.

    A cut joins the first family that it nests with, or with which it makes few finest domains. So
    regions share the pass of their states, but sex, race and age do not multiply those states.
    """
    found: list[tuple[np.ndarray, list[Cut]]] = []
    for cut in cuts:
        for at, (finest, members) in enumerate(found):
            crossed, examples = combinations([finest, cut.of_record])
            if len(examples) <= max(finest.max() + 1, cut.size, FEW_DOMAINS):
                found[at] = crossed, [*members, cut]
                break
        else:
            found.append((cut.of_record, [cut]))
    return [_family(finest, members, records) for finest, members in found]


def _family(finest: np.ndarray, cuts: Sequence[Cut], records: Records) -> Family:
    sizes, averages = np.bincount(finest, records.trials), []
    for cut in cuts:
        domain = np.zeros(len(sizes), int)
        domain[finest] = cut.of_record
        shares = sizes / np.bincount(domain, sizes)[domain]
        averages.append(cut.reported(sparse.csr_array((shares, (domain, np.arange(len(sizes)))))))
    places = np.concatenate([cut.places for cut in cuts])
    return Family(finest, places, sparse.csr_array(sparse.vstack(averages)))
