"""The survey's answers beside those that the fitted model would give."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.models.data.agreement import check_agreement
from jaxrr.models.data.families import Response
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.survey import Survey, read_survey
from jaxrr.models.estimates.cells import Request
from jaxrr.models.estimates.design_based import direct_estimates
from jaxrr.models.estimates.domains import RESULT_COLUMNS, Domains, summary_of
from jaxrr.models.estimates.poststratification import domain_parts
from jaxrr.models.estimates.respondents import answer_shares
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.labelling import previous_labels
from jaxrr.models.inference.posterior import Posterior
from jaxrr.tables import as_frame
from jaxrr.tables.labels import group_rows

_DOMAIN = " domain"


def survey_of(fit: Fitted, data: Any) -> Survey:
    """Give the fit's own rows, or read `data` as they were read."""
    if data is None and fit.survey is None:
        raise InputError("A saved fit holds no respondent's row. Give the survey again, as `data`.")
    if data is None:
        assert fit.survey is not None
        return fit.survey
    roles = {one.name: fit.settings[one.name] for one in fields(Roles) if one.name in fit.settings}
    encoding, family = fit.encoding, fit.encoding.family
    roles |= {"family": family.name if family.named else family.likelihood, "terms": encoding.terms}
    if family.response not in (Response.SUCCESSES, Response.NUMBER):
        roles["order"] = encoding.categories.values
    survey = read_survey(data, Roles(**roles))
    check_agreement(
        fit.encoding, survey.frame, "the data", [roles.get("unit"), roles.get("cluster")]
    )
    return survey


def check(
    fit: Fitted, by: str | Sequence[str] | None, data: Any, level: float, seed: int
) -> pd.DataFrame:
    """Set observed figures beside replicated ones. `Fit.check` describes the arguments."""
    by = list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    if taken := set(by) & {"observed", *RESULT_COLUMNS}:
        raise InputError(f"{listed(taken)} is a column of the result. Rename it in the data.")
    survey, categories = survey_of(fit, data), fit.encoding.categories
    rows = labelled_rows(fit, survey, by, data)
    domains, keys = group_rows(rows, by)
    if not len(keys):
        raise InputError(f"No row has a value in each of the columns {listed(by)}.")
    observed = direct_estimates(survey.records, domains, len(keys), len(categories)).estimates
    parts = on_own_rows(fit, fit.posterior, survey, rows, domains, True, seed)
    modelled = summary_of(parts, level, cv=False)

    table = keys.take(modelled[_DOMAIN]).reset_index(drop=True)
    if len(categories):
        table["category"] = modelled["category"]
    table["observed"] = observed.ravel()
    table = table.assign(**modelled[["estimate", "lower", "upper"]])
    table.attrs = modelled.attrs
    return table


def on_own_rows(
    fit: Fitted,
    posterior: Posterior,
    survey: Survey,
    rows: pd.DataFrame,
    domains: np.ndarray,
    noisy: bool,
    seed: int,
) -> Iterator[Domains]:
    """Yield the model's weighted shares or means of the answers, in each domain that has records.

    Args:
        fit, posterior: the fit, and the one of its models to predict from.
        survey, rows: the survey, and the row of each of its records.
        domains: each record's, or a negative number for none.
        noisy: whether to add the noise of a sample of the domain's Kish effective size.
        seed: of the random numbers.
    """
    kept = np.flatnonzero(domains >= 0)
    records, rows = survey.records.take(kept), rows.take(kept)
    domains = np.unique(domains[kept], return_inverse=True)[1]
    if "previous" in records.index or posterior.structure.has_previous:
        codes = records.index.get("previous", np.zeros(len(records), int)) - 1
        labels = fit.encoding.categories.labels
        rows = rows.assign(previous=pd.Categorical.from_codes(codes, labels))
    mass = records.weights * records.trials
    # Counts that sum to Kish's effective size give a weighted share its sampling noise.
    totals, squares = (np.bincount(domains, one) for one in (mass, records.weights * mass))
    with np.errstate(invalid="ignore"):
        counts = np.nan_to_num(mass * (totals / squares)[domains])
    request = Request(rows.assign(**{_DOMAIN: domains}).reset_index(drop=True), counts, [_DOMAIN])
    if "arm" in records.index:
        return answer_shares(fit, posterior, survey, request, records.index["arm"], noisy, seed)
    return domain_parts(posterior, fit.sample_sizes, request, noisy, seed)


def labelled_rows(fit: Fitted, survey: Survey, by: list[str], data: Any) -> pd.DataFrame:
    """Give each record's row, with the `by` columns, which need not be in the model."""
    return _with_columns(fit, survey, by, data).take(survey.records.rows)


def _with_columns(fit: Fitted, survey: Survey, by: list[str], data: Any) -> pd.DataFrame:
    frame = survey.frame
    if "previous" in by and "previous" in survey.records.index:
        codes = np.zeros(len(frame), int)
        codes[survey.records.rows] = survey.records.index["previous"]
        labels = previous_labels(fit.encoding)
        frame = frame.assign(previous=pd.Categorical.from_codes(codes, labels))
    if not (others := [name for name in by if name not in frame]):
        return frame
    if data is None:
        raise InputError(
            f"The fit keeps only the columns {listed(frame, 20)}. To check by {listed(others)}, "
            "give the survey again, as `data`."
        )
    further = as_frame(data, columns=others, missing=fit.settings["missing"], labels=others)
    return frame.join(further.reset_index(drop=True))
