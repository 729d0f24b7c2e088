"""A fit's estimates beside the direct ones, wherever those are precise."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from jaxrr.errors import InputError, check_count, check_level
from jaxrr.models.data.groups import Grouping
from jaxrr.models.data.sample_sizes import MOST_NUMBERS
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.checking import labelled_rows, on_own_rows, survey_of
from jaxrr.models.estimates.design_based import DirectEstimates, direct_estimates, standard_errors
from jaxrr.models.estimates.domains import Domains, with_warning
from jaxrr.models.estimates.poststratification import joined
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.labelling import label_texts
from jaxrr.tables.columns import column_names
from jaxrr.tables.labels import Levels, group_rows

LEAST_DEGREES = 5  # with fewer, a standard error is itself too uncertain
MOST_NAMED = 10
WHOLE, CHANGE = "all", "change"
WIDTH = 96


class Comparison(pd.DataFrame):
    """The table of `Fit.compare`, which prints as its verdict. What is made from it is plain."""

    def __repr__(self) -> str:
        first, *others = self.attrs["verdict"]
        return "\n".join([textwrap.fill(first, WIDTH), *(f"  {line}" for line in others)])

    def _repr_html_(self) -> str:
        first, *others = map(escape, self.attrs["verdict"])
        items = "".join(f"<li>{line}</li>" for line in others)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{first}</p><ul>{items}</ul></div>'


class Census(NamedTuple):
    """A population's cells, and the function that estimates their domains by some columns."""

    cells: pd.DataFrame
    domains: Callable[[list[str]], Domains]


class _Paired(NamedTuple):
    """The direct and the model's estimates of some domains."""

    by: str
    labels: list[str]
    direct: np.ndarray  # [domain, category]
    direct_sd: np.ndarray
    degrees: np.ndarray  # [domain]
    size: np.ndarray  # [domain] the effective number of answers
    draws: np.ndarray  # [domain, category, draw]
    expected_sd: np.ndarray  # that the direct estimate would have if the model were right


@dataclass(frozen=True)
class _Comparer:
    """A fit with the survey's rows, and any cells, that its estimates are compared on."""

    fit: Fitted
    survey: Survey
    rows: pd.DataFrame  # one for each record
    census: Census | None
    covered: np.ndarray  # whether each record is of the population that the cells count
    seed: int

    def pairs(self, by: list[str]) -> Iterator[_Paired]:
        """Yield the domains by these columns and, if they are the waves, the changes."""
        records, encoding = self.survey.records, self.fit.encoding
        domains, keys = group_rows(self._by_wave_number(self.rows), by)
        domains = np.where(self.covered & (records.weights > 0), domains, -1)
        if (domains < 0).all():
            return
        found = direct_estimates(records, domains, len(keys), len(encoding.categories))
        sd, degrees = standard_errors(records, found.scores, domains, len(keys))
        draws = self._draws(by, domains, len(keys))
        size = found.kish / np.fmax(self._design_effects(found, domains, sd), 1)
        if encoding.family.numeric:
            quiet, noisy = (self._on_rows(by, domains, len(keys), one) for one in (False, True))
            variance = (noisy - quiet).var(axis=2) * (found.kish / np.maximum(size, 1))[:, None]
            if records.answers.min() >= 0:
                # A sample of skewed amounts that misses the large ones has a low SD too.
                cv = np.divide(sd, found.estimates, out=0 * sd, where=found.estimates > 0)
                variance = np.fmax(variance, (cv * draws.mean(axis=2)) ** 2)
        else:
            shares = draws.mean(axis=2, dtype=float)
            variance = shares * np.maximum(1 - shares, 0) / np.maximum(size, 1)[:, None]
        name, labels = ", ".join(by) or WHOLE, self._labels(keys)
        paired = _Paired(name, labels, found.estimates, sd, degrees, size, draws, np.sqrt(variance))
        yield paired
        if by == [encoding.time] and len(keys) > 1:
            yield self._changes(paired, found.scores, domains)

    def _changes(self, waves: _Paired, scores: np.ndarray, domains: np.ndarray) -> _Paired:
        """Each wave less the one before, and the last less the first."""
        count = len(waves.labels)
        pairs = [*((wave, wave + 1) for wave in range(count - 1)), (0, count - 1)]
        first, last = np.transpose(list(dict.fromkeys(pairs)))
        sd, degrees = np.empty((len(first), scores.shape[1])), np.empty(len(first))
        # Changes that share no wave are taken together, as the domains of one set of scores.
        turns = np.where(last - first == 1, first % 2, 2)
        for changes in (np.flatnonzero(turns == turn) for turn in np.unique(turns)):
            # The spare place at the end is that of the records in no domain.
            change, sign = np.full(count + 1, -1), np.ones(count + 1)
            change[first[changes]] = change[last[changes]] = np.arange(len(changes))
            sign[first[changes]] = -1
            sd[changes], degrees[changes] = standard_errors(
                self.survey.records, sign[domains, None] * scores, change[domains], len(changes)
            )
        # The two waves' errors keep their correlation, as that of a panel's answers.
        apart = np.hypot(waves.direct_sd[first], waves.direct_sd[last])
        ratio = np.divide(sd, apart, out=np.ones_like(sd), where=apart > 0)
        return _Paired(
            CHANGE,
            [f"{waves.labels[a]} to {waves.labels[b]}" for a, b in zip(first, last, strict=True)],
            waves.direct[last] - waves.direct[first],
            sd,
            degrees,
            np.minimum(waves.size[first], waves.size[last]),
            waves.draws[last] - waves.draws[first],
            ratio * np.hypot(waves.expected_sd[first], waves.expected_sd[last]),
        )

    def _design_effects(
        self, found: DirectEstimates, domains: np.ndarray, sd: np.ndarray
    ) -> np.ndarray:
        """The design's variance over that of as many independent answers as Kish's size."""
        records, inside = self.survey.records, domains >= 0
        squares = (found.scores**2).sum(axis=1)[inside] * records.trials[inside]
        spread = np.bincount(domains[inside], squares / records.weights[inside], len(sd))
        with np.errstate(invalid="ignore", divide="ignore"):
            return (sd**2).sum(axis=1) * found.kish / (spread * found.totals)

    def _draws(self, by: list[str], domains: np.ndarray, count: int) -> np.ndarray:
        if self.census is None:
            return self._on_rows(by, domains, count, noisy=False)
        # A direct estimate pools the waves by their weights, so the model's must do so too.
        columns = list(dict.fromkeys([*by, *filter(None, [self.fit.encoding.time])]))
        modelled, records = self.census.domains(columns), self.survey.records
        inside = np.flatnonzero(domains >= 0)
        place = np.zeros(len(inside), int)
        if columns:
            keys, rows = (self._by_wave_number(one) for one in (modelled.keys, self.rows))
            grouping = Grouping.learn(keys, columns)
            places = np.full(len(grouping) + 1, len(keys))
            places[grouping.codes(keys)] = np.arange(len(keys))
            place = places[np.minimum(grouping.codes(rows.take(inside)), len(grouping))]
        # The last place is that of the records with no cells, whose domains are not compared.
        mass = (records.weights * records.trials)[inside]
        weights = np.bincount(place, mass, len(modelled.keys) + 1)
        owners = np.full(len(weights), count)
        owners[place] = domains[inside]
        draws = _placed(modelled.averages(owners[:-1], weights[:-1])[0], count)
        draws[domains[inside][place == len(modelled.keys)]] = np.nan
        return draws

    def _on_rows(self, by: list[str], domains: np.ndarray, count: int, noisy: bool) -> np.ndarray:
        fit, posterior = self.fit, self.fit.estimating("previous" in by)
        parts = on_own_rows(fit, posterior, self.survey, self.rows, domains, noisy, self.seed)
        return _placed(joined(list(parts)).values, count, np.unique(domains[domains >= 0]))

    def _by_wave_number(self, table: pd.DataFrame) -> pd.DataFrame:
        """Waves' numbers sort by time, and are alike however two tables spell them."""
        time, waves = self.survey.encoding.time, self.survey.encoding.waves
        if waves is None or time is None:
            return table
        return table.assign(**{time: waves.codes(table[time], unseen="mark")})

    def _labels(self, keys: pd.DataFrame) -> list[str]:
        time, waves = self.survey.encoding.time, self.survey.encoding.waves
        columns = [
            label_texts(waves.labels[column] if waves is not None and name == time else column)
            for name, column in keys.items()
        ]
        return [", ".join(row) for row in zip(*columns, strict=True)] or [WHOLE]


def _placed(draws: np.ndarray, count: int, places: np.ndarray | None = None) -> np.ndarray:
    """Put draws in their `places`, by default the first, among `count` domains of NaN."""
    places = np.arange(min(count, len(draws))) if places is None else places
    full = np.full((count, *draws.shape[1:]), np.nan, draws.dtype)
    full[places] = draws[: len(places)]
    return full


def compare(
    fit: Fitted,
    census: Census | None,
    data: Any,
    by: str | Sequence[str] | None,
    least_size: int,
    level: float,
    seed: int,
) -> Comparison:
    """Test the model's estimates against the direct ones. `Fit.compare` describes the arguments."""
    check_count("least_size", least_size, 1)
    check_level(level)
    if census is not None and fit.encoding.randomization is not None:
        raise InputError(
            "Randomized answers are compared as they were given, which only the survey's own rows "
            "allow. Leave out `cells`."
        )
    survey, asked = survey_of(fit, data), column_names("by", by)
    rows = labelled_rows(fit, survey, asked, data)
    groups, time = _group_columns(fit, rows), fit.encoding.time
    covered = np.ones(len(rows), bool)
    if census is not None:
        for name in groups:
            covered &= Levels.of(census.cells[name]).codes(rows[name], unseen="mark") >= 0
        if time is not None and (waves := survey.encoding.waves) is not None:
            counted = waves.codes(census.cells[time], unseen="mark")
            covered &= np.isin(survey.records.index["wave"], counted)
    cuts = [[], *([name] for name in groups)]
    if time is not None and len(fit.encoding.times) > 1:
        area = fit.encoding.area
        cuts = [[], [time], *cuts[1:], *([[area, time]] if area else [])]
    comparer = _Comparer(fit, survey, rows, census, covered, seed)
    tables = [
        _tested(paired, fit.encoding.categories, least_size)
        for columns in (cuts if by is None else [asked])
        for paired in comparer.pairs(columns)
    ]
    if not tables:
        raise InputError(
            "No row of the survey is in a domain to compare. Give `by` columns that have values, "
            "and cells of the survey's own population."
        )
    table = pd.concat(tables, ignore_index=True)
    # Bonferroni's rule, with an equal part for each kind of domain, so that thousands of areas
    # by wave do not hide the nation.
    comparisons = table["by"].nunique() * table.groupby("by")["z"].transform("size")
    table["flagged"] = 2 * special.ndtr(-table["z"].abs()) * comparisons < 1 - level
    result = Comparison(table)
    result.attrs["verdict"] = _verdict(table, least_size, fit.encoding.randomization is not None)
    with_warning(result, fit.warning)
    return result


def _group_columns(fit: Fitted, rows: pd.DataFrame) -> list[str]:
    """The categorical covariates, and then the area."""
    encoding = fit.encoding
    names = [
        name
        for name in encoding.variables
        if rows[name].dtype.kind not in "iufmM"
        or rows[name].nunique() <= (MOST_NUMBERS if name in encoding.covariates.classed else 2)
    ]
    return [
        name for name in dict.fromkeys([*names, encoding.area]) if name and name != encoding.time
    ]


def _tested(paired: _Paired, categories: Levels, least_size: int) -> pd.DataFrame:
    """The rows of the precise domains. Of two categories, the second says all."""
    estimate, sd = paired.draws.mean(axis=2, dtype=float), paired.draws.std(axis=2, dtype=float)
    # Under a right model the gap's variance is the direct estimate's less the model's, so this
    # scale errs on the safe side. A low share's own SD is too small, and the expected one is not.
    scale = np.fmax(np.fmax(paired.direct_sd, paired.expected_sd), sd)
    with np.errstate(invalid="ignore", divide="ignore"):
        t = (estimate - paired.direct) / scale
    tails = special.stdtr(paired.degrees[:, None], -np.abs(t))
    z = np.where(tails > 0, -np.sign(t) * special.ndtri(tails), t)
    precise = (paired.size.round() >= least_size) & (paired.degrees >= LEAST_DEGREES)
    kept = precise[:, None] & np.isfinite(z)
    kept[:, 0] &= len(categories) != 2
    domain, category = np.nonzero(kept)
    table = pd.DataFrame({"by": paired.by, "domain": pd.Index(paired.labels)[domain]})
    if len(categories):
        table["category"] = pd.Categorical.from_codes(category, categories.labels)
    figures = {"estimate": estimate, "sd": sd, "direct": paired.direct}
    table = table.assign(**{name: one[kept] for name, one in figures.items()})
    sizes = paired.size[domain].round().astype(int)
    return table.assign(direct_sd=paired.direct_sd[kept], effective_size=sizes, z=z[kept])


def _verdict(table: pd.DataFrame, least_size: int, randomized: bool) -> list[str]:
    """A sentence, and then a line for each of the domains that disagree most."""
    if not len(table):
        return [
            f"Nothing was compared: no domain has {least_size:,} effective answers, from enough "
            "clusters. Lower `least_size`, or use a coarser `by`."
        ]
    counts = table.drop_duplicates(["by", "domain"])["by"].value_counts(sort=False)
    scope = "; ".join(by if by == WHOLE else f"{by}: {count:,}" for by, count in counts.items())
    what = "the randomized answers as given" if randomized else "the direct estimates"
    worst = table[table["flagged"]].sort_values("z", key=np.abs, ascending=False)
    worst = worst.drop_duplicates(["by", "domain"])
    domains = f"{counts.sum():,} precise domain{'s' if counts.sum() > 1 else ''} ({scope})"
    if not len(worst):
        return [f"The model agrees with {what} in {domains}."]
    lines = [f"The model disagrees with {what} in {len(worst):,} of {domains}:"]
    lines += [_disagreement(row) for _, row in worst.head(MOST_NAMED).iterrows()]
    if len(worst) > MOST_NAMED:
        lines.append(f"and {len(worst) - MOST_NAMED:,} more, which the column `flagged` marks.")
    return lines


def _disagreement(row: pd.Series) -> str:
    name = WHOLE if row["by"] == WHOLE else f"{row['by']} {row['domain']}"
    name += f" ({row['category']})" if "category" in row else ""
    least = row["direct_sd"] or abs(row["estimate"] - row["direct"])
    decimals = max(1 - int(np.floor(np.log10(least))), 0)
    model, direct, sd = (f"{row[one]:,.{decimals}f}" for one in ("estimate", "direct", "direct_sd"))
    return f"{name}: model {model}, direct {direct} ± {sd}, z = {row['z']:.1f}"
