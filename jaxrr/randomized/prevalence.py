"""How many have a sensitive trait, from answers given through a randomizing device."""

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
    """The posterior of the share who have the trait.

    Give `yes` and `n`, or `counts` of each answer, as numbers (a list makes groups, or arms if the
    design has them); or `data`, a table or its path, with the column `answer` or the columns `yes`
    and `n`. With `frequencies`, each row stands for as many answers as that column says.
    `prior` is the shapes of a Beta or Dirichlet distribution. The method "auto" is
    "exact" for up to two unknowns and "slice" for more.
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
    check_identified(counted.device)
    check_arms_answered(counted.device, counted.counts.sum((0, 2)) > 0)
    model = describe(design, counted.device, prior)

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
