"""Making domains add up to published figures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.models.data.groups import Grouping
from jaxrr.models.estimates.domains import RESULT_COLUMNS, Domains
from jaxrr.tables import as_frame, require_columns

MOST_ROUNDS = 1000
TOLERANCE = 1e-7
ROUNDING = 0.005  # published shares may miss 1 by this much


def raked(domains: Domains, figures: Any) -> Domains:
    """Scale each category's odds, in each draw, until the domains give these shares.

    `figures` is {category: share}, or a table of `category`, `estimate` and any of the `by`
    columns. Categories that it leaves out keep their proportions to each other.
    """
    domains.require_shares("rake")
    group, targets = _targets(domains, figures)
    values, estimates = domains.values.copy(), domains.estimates.copy()
    for at, target in enumerate(targets):
        members = np.flatnonzero((group == at) & (domains.counts > 0))
        if len(members):
            weights = domains.counts[members] / domains.counts[members].sum()
            values[members] = shares = _rake(values[members].astype(float), weights, target)
            estimates[members] = shares.mean(axis=2)
    return replace(domains, values=values, estimates=estimates)


def _rake(shares: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
    free = np.isnan(target)
    for _ in range(MOST_ROUNDS):
        overall = np.tensordot(weights, shares, 1)
        factors = target[:, None] / overall
        if free.any():
            factors[free] = (1 - np.nansum(target)) / overall[free].sum(axis=0)
        if np.abs(factors - 1).max() < TOLERANCE:
            return shares
        shares *= factors
        shares /= shares.sum(axis=1, keepdims=True)
    raise InputError("Raking did not settle: the figures are too far from what the model allows.")


def _targets(domains: Domains, figures: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each domain's group, and each group's shares, NaN where none is given."""
    if isinstance(figures, Mapping):
        figures = pd.DataFrame({"category": list(figures), "estimate": list(figures.values())})
    table = require_columns(
        as_frame(figures, labels=[*domains.keys, "category"], numbers=["estimate"]),
        ["category", "estimate"],
        "the figures to rake to",
    )
    names = [name for name in table if name not in RESULT_COLUMNS]
    keys = require_columns(domains.keys, names, "`by`, which must hold the figures' columns")
    row_group, group = np.zeros(len(table), int), np.zeros(len(keys), int)
    if names:
        grouping = Grouping.learn(table, names)
        row_group, group = grouping.codes(table), grouping.codes(keys)
        if (lacking := group >= len(grouping)).any():
            example = keys.loc[lacking, names].iloc[0].to_dict()
            raise InputError(f"The figures to rake to have none for {example}. Add them.")
    category = domains.categories.codes(table["category"])
    shares = pd.to_numeric(table["estimate"], errors="coerce").to_numpy(float)
    if not (valid := (shares > 0) & (shares < 1) & (category >= 0)).all():
        wrong = listed(table["estimate"][~valid])
        raise InputError(f"Each figure to rake to needs a category and a share in (0, 1): {wrong}.")
    targets = np.full((row_group.max() + 1, len(domains.categories)), np.nan)
    targets[row_group, category] = shares
    if np.isfinite(targets).sum() < len(table):
        raise InputError("The figures to rake to give a category twice. Keep one row for each.")
    sums, whole = np.nansum(targets, axis=1), np.isfinite(targets).all(axis=1)
    if (wrong_sum := np.where(whole, np.abs(sums - 1) > ROUNDING, sums >= 1)).any():
        raise InputError(
            f"The shares to rake to sum to {sums[wrong_sum][0]:.3f}. Those of all categories must "
            "sum to 1, and those of some to less."
        )
    targets[whole] /= sums[whole, None]
    return group, targets
