"""From a table of population counts to the draws of its domains."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.models.data.encoding import Located
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.estimates.cells import WHAT, Request
from jaxrr.models.estimates.census import Sample, sample_in_cells
from jaxrr.models.estimates.domains import Domains
from jaxrr.models.estimates.integration import (
    check_likelihood_averages,
    integration_over,
    without_groups,
)
from jaxrr.models.estimates.prediction import extended, lay_out, predict, with_own_noise
from jaxrr.models.estimates.sampled import given_sample
from jaxrr.models.inference.labelling import previous_labels
from jaxrr.models.inference.posterior import Posterior, thinned
from jaxrr.tables.labels import group_rows
from jaxrr.tables.spelling import blank_rows

MOST_DRAWS = 2000


def _in_time_order(column: pd.Series, cells: Located) -> pd.Series | pd.Categorical:
    """Text such as "Apr 2020" would sort by its letters, and changes would join the wrong waves."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    times = cells.times[cells.index["wave"]]
    _, first, codes = np.unique(times, return_index=True, return_inverse=True)
    return pd.Categorical.from_codes(codes, column.iloc[first].tolist(), ordered=True)


def domain_parts(
    posterior: Posterior,
    sizes: SampleSizes,
    request: Request,
    finite: bool | None,
    seed: int,
    sample: Sample | None = None,
) -> Iterator[Domains]:
    """Yield the domains in order, some at a time, so that a summary need not hold them all.

    Args:
        posterior: the draws to predict from.
        sizes: the survey's counts of answers.
        request: the cells and their domains.
        finite: whether to add the population's own noise. None decides by the counts.
        seed: that of the noise, and of the effects of unseen levels and waves.
        sample: the survey's totals, if the cells are a population that it may have been drawn from.
    """
    frame, counts, by, integrated, _ = request
    structure = without_groups(posterior.structure, integrated)
    encoding, rng = structure.encoding, np.random.default_rng(seed)
    cells = encoding.locate(frame, WHAT)
    if posterior.structure.has_previous:
        cells.index["previous"] = encoding.categories.codes(frame["previous"]) + 1
    if "previous" in by:
        previous, none = frame["previous"].astype(object), previous_labels(encoding)[0]
        frame = frame.assign(previous=previous.mask(blank_rows(previous), none))
    if encoding.time in by:
        frame = frame.assign(**{encoding.time: _in_time_order(frame[encoding.time], cells)})
    domains, keys = group_rows(frame, by)
    if (domains < 0).any():
        raise InputError(f"Some of {WHAT} lack a label in {listed(by)}. Fill or drop those rows.")
    sample_sizes = sizes.by_domain(frame, cells.index["wave"], domains, [*by, encoding.area])
    unit, known = 1.0, None
    if sample is not None and finite is not False:
        unit, known = sample_in_cells(
            sample,
            sizes,
            request._replace(cells=frame),
            cells,
            domains,
            encoding.area,
            bool(finite),
        )
    if finite is None:
        # Counts that fall short of the sample are shares, and not people.
        waves = 1 if encoding.time in by else len(np.unique(cells.index["wave"]))
        finite = counts.sum() * unit * waves >= max(sample_sizes.sum(), len(keys) + 1)
    # Counts that have been shared out among the waves are of each person once already.
    over_waves = (
        encoding.time not in by and request.repeats == 1 and np.ptp(cells.index["wave"]) > 0
    )
    noise = (1 if sample is None else posterior.noise_effect(bool(over_waves))) / unit
    averaged = [term for term in posterior.structure.model.terms if term.factor in integrated]
    names = {term.name for term in structure.model.terms}
    held = {name: one for name, one in posterior.draws.effects.items() if name in names}
    kept = thinned(posterior.draws._replace(effects=held), MOST_DRAWS)
    structure, effects = extended(structure, kept, cells, rng)
    integration = None
    if averaged:
        check_likelihood_averages(structure.likelihood, averaged, kept)
        if structure.has_previous:
            raise InputError(
                f"The effects in {listed([term.name for term in averaged])} cannot be averaged "
                "over for cells with a previous answer, which says something about them. Drop "
                "`previous` from the table, or those groups from the formula."
            )
        integration = integration_over(averaged, kept, structure.with_values(cells.values))
    start, draws = 0, len(next(iter(effects.values())))
    for part in lay_out(structure, cells, counts, domains, draws):
        shares = predict(part, effects, kept.hypers, integration)
        inside = slice(start, start + len(part.sizes))
        start = inside.stop
        if known is not None:
            shares = given_sample(shares, known[0].within(inside), known[1])
        yield Domains(
            keys[inside],
            encoding.categories,
            with_own_noise(shares, rng, noise) if finite else shares.expected,
            shares.expected.mean(axis=2, dtype=float),
            part.sizes,
            sample_sizes[inside],
            encoding.time,
            posterior.warning,
        )


def joined(parts: Sequence[Domains]) -> Domains:
    """Join the parts of some domains into one."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("values", "estimates", "counts")
    }
    tables = {
        name: pd.concat([getattr(part, name) for part in parts], ignore_index=True)
        for name in ("keys", "sample_sizes")
    }
    return replace(parts[0], **arrays, **tables)
