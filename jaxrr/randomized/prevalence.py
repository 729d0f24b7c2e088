"""Estimating the prevalence of a sensitive trait from randomized answers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jaxrr.designs import Design
from jaxrr.designs.base import check_arms_answered, check_design, check_identified
from jaxrr.errors import DesignWarning, InputError, check_level, listed
from jaxrr.randomized import tally
from jaxrr.randomized.exact import ExactPosterior
from jaxrr.randomized.model import describe
from jaxrr.randomized.result import Prevalence
from jaxrr.tables import Missing, as_frame

METHODS = "auto", "exact", "grid", "gibbs", "blocked", "slice"


def prevalence(
    data: Any = None,
    answer: str | None = None,
    *,
    design: Design,
    yes: Any = None,
    n: Any = None,
    counts: Any = None,
    weights: str | None = None,
    frequencies: str | None = None,
    by: str | Sequence[str] | None = None,
    coding: Mapping[Any, Any] | None = None,
    missing: Missing = (),
    prior: Any = 1.0,
    method: str = "auto",
    level: float = 0.95,
    seed: int = 0,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | None = None,
    thin: int | None = None,
) -> Prevalence:
    """Compute the posterior of the share who have a sensitive trait, from randomized answers.

    Give the answers in one of four ways: `yes` and `n` as numbers; `counts`; `data` with its column
    `answer`; or `data` with its columns `yes` and `n`. Groups are estimated separately, each under
    the same prior. Each of the result's `doubts` is also issued as a `DesignWarning`.

    Args:
        data: a pandas, polars or Arrow table, or the path of a file.
        answer: the column of answers, in a table with a row for each respondent.
        design: the randomized-response design, such as `jaxrr.designs.Warner(0.8)`.
        yes: how many said yes, or the column of such counts. A list makes groups, or arms if the
            design has several.
        n: how many answered, given in the same way.
        counts: how many gave each answer, by label in a mapping or Series, or else in the design's
            order. A DataFrame has a row for each group.
        weights: the column of survey weights, with `answer`. They are scaled to sum to Kish's
            effective size in each group, and in each arm of a two-group design.
        frequencies: a column that says how many like answers each row stands for, with `answer`.
        by: the column or columns of `data` whose labels make the groups.
        coding: what the codes in `answer` mean, as in {1: "yes", 2: "no"}.
        missing: codes that stand for no answer, such as [8, 9], or a mapping of them by column.
        prior: the shapes (a, b) of a Beta prior on the prevalence or, for several categories and
            for `CheaterDetection`, those of a Dirichlet prior. One number serves for every shape.
        method: "exact" for quadrature, or the sampler "grid", "gibbs", "blocked" or "slice". "auto"
            is "exact" for up to two unknowns, and "slice" for more.
        level: the probability that each highest posterior density (HPD) interval holds.
        seed: the seed of a sampler.
        chains: how many chains a sampler runs for each group.
        draws: how many draws each chain keeps.
        warmup: how many steps each chain discards first. By default it is 5,000 for "gibbs" and
            "blocked", 200 for "slice" and 0 for "grid".
        thin: how many steps are taken for each kept draw. By default it is 10 for "gibbs" and
            "blocked", 2 for "slice" and 1 for "grid", and a group that mixes slowly is run again
            for ten times as long.

    Returns:
        A `Prevalence`, whose `summary`, `quantiles`, `difference` and `plot` show the posterior.
    """
    check_design(design)
    check_level(level)
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {listed(METHODS, 6)}.")
    groups = [by] if isinstance(by, str) else list(dict.fromkeys(() if by is None else by))
    settings = {"data": data, "answer": answer, "yes": yes, "n": n, "counts": counts}
    settings |= {"weights": weights, "frequencies": frequencies, "by": by, "coding": coding}
    given = {name for name, value in settings.items() if value is not None}
    if given == {"yes", "n"}:
        counted = tally.from_totals(yes, n, design)
    elif given == {"counts"}:
        counted = tally.from_counts(counts, design, missing)
    elif given - {"weights", "frequencies", "by", "coding"} == {"data", "answer"}:
        frame = _table(data, missing, [str(answer)], [answer, *groups], [weights, frequencies])
        counted = tally.from_answers(
            frame, str(answer), design, groups, weights, frequencies, coding
        )
    elif given - {"by"} == {"data", "yes", "n"} and isinstance(yes, str) and isinstance(n, str):
        frame = _table(data, missing, [yes, n], groups, [yes, n])
        counted = tally.from_count_columns(frame, yes, n, design, groups)
    else:
        raise InputError(
            "Give `yes` and `n`, or `counts`; or a table with its `answer` column (and any `by`,"
            " `weights`, `frequencies` or `coding`); or a table with its `yes` and `n` columns (and"
            f" any `by`). Got {listed(sorted(given), 8) or 'none of these'}."
        )
    check_identified(counted.randomization)
    check_arms_answered(counted.randomization, counted.counts.sum((0, 2)) > 0)
    model = describe(design, counted.randomization, prior)

    if method == "auto":
        method = "exact" if model.unknowns <= 2 else "slice"
    posterior: Any = ExactPosterior(counted.counts, model)
    if method != "exact":
        from jaxrr.randomized.sampled import Run, sample  # the exact method needs no JAX

        posterior = sample(method, counted.counts, model, Run(seed, chains, draws, warmup, thin))
    elif model.unknowns > 2:
        raise InputError("The exact method takes up to three categories. Leave `method` out.")
    result = Prevalence(design, method, level, counted, model, posterior)
    for doubt in result.doubts:
        warnings.warn(doubt, DesignWarning, stacklevel=2)
    return result


def _table(data: Any, missing: Missing, answers: list[str], labels: list, numbers: list) -> Any:
    """Bare missing codes are those of the answers: a 9 in a weight or a group is not one."""
    codes = missing if isinstance(missing, Mapping) else dict.fromkeys(answers, missing)
    return as_frame(data, missing=codes, labels=labels, numbers=numbers)
