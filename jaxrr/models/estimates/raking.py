"""Making domains add up to published figures, and carrying those figures' own error."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.models.data.groups import Grouping
from jaxrr.models.estimates.domains import RESULT_COLUMNS, Domains
from jaxrr.tables import as_frame, as_numbers, require_columns
from jaxrr.tables.columns import find_column, matching_columns
from jaxrr.tables.labels import group_rows

MOST_ROUNDS = 1000
MATCHING_ROUNDS = 30  # of fitting the drawn targets' means and SDs
TOLERANCE = 1e-7
ROUNDING = 0.005  # published shares may miss 1 by this much
LEAST_SHARE = 1e-20  # no factor moves a share of 0
LEAST_SIZE = 2  # a figure counts as this many answers at least, or its draws would be 0 or 1
WHAT = "the figures to rake to"


class Figures(NamedTuple):
    """The figures to rake to, each for one category in one group of the population."""

    keys: pd.DataFrame  # the columns that make the groups
    categories: pd.Series
    values: pd.Series
    sds: np.ndarray  # NaN where none is given
    people: bool  # whether the values and SDs are numbers of people, and not shares


def read_figures(figures: Any) -> Figures:
    """Read {category: share}, or a table of `category`, `estimate` or `total`, and any `sd`."""
    if isinstance(figures, Mapping):
        figures = pd.DataFrame({"category": list(figures), "estimate": list(figures.values())})
    header = list(as_frame(figures, what=WHAT))
    people = bool(matching_columns(header, "total") and not matching_columns(header, "estimate"))
    numbers = ["total" if people else "estimate", *(["sd"] if "sd" in header else [])]
    own = [header[find_column(header, name, WHAT)] for name in ["category", *numbers]]
    names = [name for name in header if name not in (*RESULT_COLUMNS, *own)]
    table = as_frame(figures, labels=[*names, "category"], numbers=numbers, what=WHAT)
    table = require_columns(table, ["category", *numbers], WHAT)
    if not len(table):
        raise InputError("The table of figures to rake to has no rows. Add some, or leave it out.")
    sds = np.full(len(table), np.nan)
    if "sd" in table:
        sds = as_numbers(table["sd"])
        valid = (sds >= 0) & (sds < (np.inf if people else 1))
        if (wrong := ~valid & table["sd"].notna().to_numpy()).any():
            raise InputError(
                f"The figures to rake to have the sd {listed(table['sd'][wrong].unique())}. Give "
                "standard errors in the figures' own units, or drop `sd` to take them as exact."
            )
    return Figures(table[names], table["category"], table[numbers[0]], sds, people)


def further_columns(
    figures: Figures, cells: pd.DataFrame, by: list[str], time: str | None
) -> list[str]:
    """List the columns of the cells that the figures are by, and the domains are not."""
    header, what = list(cells), "the cells, which must hold the columns of the figures to rake to"
    names = [header[find_column(header, name, what)] for name in figures.keys]
    if figures.people and (time in names) != (time in by):
        raise InputError(
            f"Totals to rake to count the people of one {time} or of all, so {time!r} must be in "
            "both the figures and `by`, or in neither. Add it, or rake to shares."
        )
    return [name for name in names if name not in by]


def raked(domains: Domains, figures: Figures, seed: int, parts: Domains | None = None) -> Domains:
    """Scale each category's odds, in each draw, until the domains give a draw of the figures.

    Categories that the figures leave out keep their proportions to each other.

    Args:
        domains: those to report.
        figures: what they are to add up to.
        seed: that of the figures' own error.
        parts: the domains cut by the `further_columns`, if there are any. These are then raked,
            and added up again.
    """
    domains.require_shares("rake")
    if parts is not None:
        owners = group_rows(parts.keys, list(domains.keys))[0]
        values, estimates = raked(parts, figures, seed).averages(owners, parts.counts)
        return replace(domains, values=values, estimates=estimates)
    group, targets, sds = _targets(domains, figures)
    aggregates = domains.averages(group, domains.counts)[0]
    drawn = _drawn_targets(targets, sds, aggregates, np.random.default_rng([seed, 1]))
    values, estimates = domains.values.copy(), domains.estimates.copy()
    for at, target in enumerate(drawn):
        members = np.flatnonzero((group == at) & (domains.counts > 0))
        if len(members):
            weights = domains.counts[members] / domains.counts[members].sum()
            values[members] = shares = _rake(values[members], weights, target)
            estimates[members] = shares.mean(axis=2)
    return replace(domains, values=values, estimates=estimates)


def _rake(shares: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Make the weighted sum of shares[member, category, draw] equal target[category, draw]."""
    shares, free = np.maximum(shares.astype(float), LEAST_SHARE), np.isnan(target).all(axis=1)
    for _ in range(MOST_ROUNDS):
        overall = np.tensordot(weights, shares, 1)
        factors = target / overall
        if free.any():
            factors[free] = (1 - np.nansum(target, axis=0)) / overall[free].sum(axis=0)
        if np.abs(factors - 1).max() < TOLERANCE:
            return shares
        shares *= factors
        shares /= shares.sum(axis=1, keepdims=True)
    raise InputError("Raking did not settle: the figures are too far from what the model allows.")


def _drawn_targets(
    targets: np.ndarray, sds: np.ndarray, aggregates: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw shares [group, category, draw] whose means are `targets` and whose SDs are `sds`.

    They are logistic-normal, and move with `aggregates`, the model's own draws of the same shares.
    """
    drawn = np.repeat(targets[..., None], aggregates.shape[2], axis=2)
    uncertain = (sds > 0).any(axis=1) & np.isfinite(aggregates).all(axis=(1, 2))
    if not uncertain.any():
        return drawn
    given, sds = targets[uncertain, :, None], sds[uncertain, :, None]
    own = np.maximum(aggregates[uncertain].astype(float), LEAST_SHARE)
    own_mean = own.mean(axis=2, keepdims=True)
    # Categories with no figure, or with no SD, are as precise as the others' effective size says.
    rest = np.isnan(given) * own_mean
    rest /= np.maximum(rest.sum(axis=1, keepdims=True), LEAST_SHARE)
    means = np.where(np.isnan(given), rest * (1 - np.nansum(given, axis=1, keepdims=True)), given)
    binomial = means * (1 - means)
    sds = np.minimum(sds, np.sqrt(binomial / LEAST_SIZE))
    size = np.sum(binomial * np.isfinite(sds), 1, keepdims=True) / np.nansum(sds**2, 1)[:, None]
    sds = np.where(np.isnan(sds), np.sqrt(binomial / size), sds)

    scale, relative = 1 / np.sqrt(size * means), own / own_mean - 1
    relative -= (means * relative).sum(axis=1, keepdims=True)
    errors = _coupled_errors((relative / scale).reshape(-1, own.shape[2]), rng)
    shares = _with_moments(scale * errors.reshape(own.shape), means, sds)
    drawn[uncertain] = np.where(np.isnan(given), np.nan, shares)
    return drawn


def _coupled_errors(own: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Make uncorrelated errors [figure, draw] of variance 1 that contain the model's `own`.

    A direct estimate's error is the model's error plus a part that is uncorrelated with it. Drawn
    apart from the model's, it would cancel much of a large area's error. So each principal
    component of `own` is topped up with noise, or is shrunk if its variance is above 1 already.
    """
    draws = own.shape[1]
    axes, sds, scores = np.linalg.svd(own / np.sqrt(draws), full_matrices=False)
    kept, noise = np.minimum(sds, 1)[:, None], rng.standard_normal(own.shape)
    replaced = (1 - np.sqrt(1 - kept**2)) * (axes.T @ noise)
    return noise + axes @ (kept * scores * np.sqrt(draws) - replaced)


def _with_moments(logs: np.ndarray, means: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Shift and stretch log shares [group, category, draw] until the shares have these moments."""
    logs = logs + np.log(means)
    for _ in range(MATCHING_ROUNDS):
        shares = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), np.log(TOLERANCE)))
        shares /= shares.sum(axis=1, keepdims=True)
        mean, logs = shares.mean(axis=2, keepdims=True), np.log(shares)
        stretch = (sds / means) / np.maximum(shares.std(axis=2, keepdims=True) / mean, LEAST_SHARE)
        centre = logs.mean(axis=2, keepdims=True)
        logs = centre + np.log(means / mean) + (logs - centre) * np.minimum(stretch, 2)
    # Raking the draws themselves, as if they were domains, makes their mean exact.
    equal = np.full(shares.shape[2], 1 / shares.shape[2])
    return _rake(shares.T, equal, means[..., 0].T).T


def _targets(domains: Domains, figures: Figures) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each domain's group, and each group's shares and SDs, NaN where none is given."""
    names = list(figures.keys)
    keys = require_columns(domains.keys, names, "the domains")
    row_group, group = np.zeros(len(figures.keys), int), np.zeros(len(keys), int)
    if names:
        grouping = Grouping.learn(figures.keys, names)
        row_group, group = grouping.codes(figures.keys), grouping.codes(keys)
        if (lacking := group >= len(grouping)).any():
            example = keys.loc[lacking, names].iloc[0].to_dict()
            raise InputError(f"The figures to rake to have none for {example}. Add them.")
    populations = np.bincount(group, domains.counts, row_group.max() + 1)
    used = populations[row_group] > 0
    units = populations[row_group][used] if figures.people else 1.0
    row_group, category = row_group[used], domains.categories.codes(figures.categories)[used]
    shares = as_numbers(figures.values)[used] / units
    if not (valid := (shares > 0) & (shares < 1) & (category >= 0)).all():
        wrong = listed(figures.values[used][~valid].head(1))
        wrong += f" for {figures.keys[used][~valid].iloc[0].to_dict()}" if names else ""
        wrong += f", and {others:,} more" if (others := (~valid).sum() - 1) else ""
        if np.isin(shares[~valid][0], (0, 1)):
            raise InputError(
                f"No scaling of odds reaches a share of 0 or 1, but the figures have {wrong}. "
                "Rake to figures of larger groups, or merge categories."
            )
        raise InputError(
            f"Each total to rake to needs a category, and to lie between 0 and the count of its "
            f"cells: {wrong}."
            if figures.people
            else f"Each figure to rake to needs a category and a share in (0, 1): {wrong}. Numbers "
            "of people go in a table, in a column `total` in place of `estimate`."
        )
    targets, sds = np.full((2, group.max() + 1, len(domains.categories)), np.nan)
    targets[row_group, category], sds[row_group, category] = shares, figures.sds[used] / units
    if np.isfinite(targets).sum() < len(shares):
        raise InputError("The figures to rake to give a category twice. Keep one row for each.")
    sums, whole = np.nansum(targets, axis=1), np.isfinite(targets).all(axis=1)
    if (wrong_sum := np.where(whole, np.abs(sums - 1) > ROUNDING, sums >= 1)).any():
        what = "totals to rake to, as shares of their cells' count," if figures.people else ""
        raise InputError(
            f"The {what or 'shares to rake to'} sum to {sums[wrong_sum][0]:.3f}. Those of all "
            "categories must sum to 1, and those of some to less."
        )
    targets[whole] /= sums[whole, None]
    return group, targets, sds
