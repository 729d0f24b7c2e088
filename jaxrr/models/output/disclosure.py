"""What a saved fit leaves out, so that it reveals no respondent. docs/saving.md gives the rules."""

from dataclasses import replace
from itertools import product

import numpy as np

from jaxrr.core.factors import Factor
from jaxrr.errors import InputError, listed
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.groups import Grouping
from jaxrr.models.data.sample_sizes import MOST_NUMBERS, WAVE, CountTable, SampleSizes
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.posterior import Posterior
from jaxrr.models.output.headcounts import FEWEST_RESPONDENTS, Headcounts
from jaxrr.tables.labels import Levels

MOST_FREE_LABELS = 10  # a covariate with so few labels is no list of respondents
FEWEST_EFFECTIVE = 2
_ASK = "save with group_effects=True (--group-effects in the shell)"


def with_group_effects(fit: Fitted) -> Fitted:
    """Keep all the fit's effects, and sample sizes that hold no continuous covariate."""
    if fit.screened:
        return fit
    [table] = fit.sample_sizes.tables
    margin = table.margin(_categorical_columns(table, fit.encoding))
    return replace(fit, sample_sizes=SampleSizes((margin,)))


def screened(fit: Fitted) -> Fitted:
    """Take out the groups and sample sizes that would single out respondents."""
    if fit.screened:
        return fit
    [table], unit = fit.sample_sizes.tables, fit.settings.get("unit")
    people = (
        Headcounts.of_survey(fit.survey, unit) if fit.survey else Headcounts.of_table(table, unit)
    )
    _refuse_personal_areas_and_waves(fit.encoding, people)
    _refuse_personal_labels(fit.encoding, people)
    withheld = {
        factor: _unlabelled(grouping)
        for factor, grouping in fit.encoding.groups.items()
        if factor != "area" and _is_personal(grouping, people)
    }
    encoding = replace(fit.encoding, groups=fit.encoding.groups | withheld)
    other = fit.without_previous
    return replace(
        _without_small_totals(fit),
        posterior=_without_effects(fit.posterior, encoding),
        without_previous=other and _without_effects(other, encoding),
        stand_in=fit.stand_in and _without_effects(fit.stand_in, encoding),
        sample_sizes=_safe_margins(table, encoding, unit),
        screened=True,
    )


def withholding_note(fit: Fitted) -> str:
    """Say what was left out, to a user who has just saved this screened fit."""
    return (
        f"Only the SD of the effects of {listed(fit.withheld)} was saved, since their labels and "
        f"effects would reveal respondents. To keep them, {_ASK}."
    )


def _without_small_totals(fit: Fitted) -> Fitted:
    """An area and wave of a few respondents keeps their number, but no answer or weight."""
    if (totals := fit.totals) is None:
        return fit
    # Where one weight outweighs the rest, a weighted mean is nearly that respondent's answer.
    small = (totals.answers < FEWEST_RESPONDENTS) | (totals.effective < FEWEST_EFFECTIVE)
    pool = small if totals.answers[small].sum() >= FEWEST_RESPONDENTS else ~small
    typical = totals.weights[pool].sum() / max(totals.answers[pool].sum(), 1)
    totals = totals._replace(
        effective=np.where(small, np.ceil(totals.effective - 1e-6), totals.effective),
        weights=np.where(small, typical * totals.answers, totals.weights),
    )
    residuals = {key: np.where(small[:, None], np.nan, one) for key, one in fit.residuals.items()}
    return replace(fit, totals=totals, residuals=residuals)


def _is_personal(grouping: Grouping, people: Headcounts) -> bool:
    columns = grouping.levels
    return people.are_few(columns) or any(
        people.are_few([name]) or people.follows_people(name) for name in columns
    )


def _unlabelled(grouping: Grouping) -> Grouping:
    """With no levels, so that every label in a table is new and has its effect drawn."""
    levels = dict.fromkeys(grouping.levels, Levels(()))
    return Grouping(levels, np.zeros((0, len(levels)), np.int32))


def _without_effects(posterior: Posterior, encoding: Encoding) -> Posterior:
    model, draws = posterior.structure.model, posterior.draws
    withheld = {factor: Factor(0) for factor, one in encoding.groups.items() if not len(one)}
    kept = [term.name for term in model.terms if term.factor not in withheld]
    model = replace(model, factors=model.factors | withheld)
    return replace(
        posterior,
        structure=replace(posterior.structure, encoding=encoding, model=model),
        draws=draws._replace(effects={name: draws.effects[name] for name in kept}),
    )


def _refuse_personal_areas_and_waves(encoding: Encoding, people: Headcounts) -> None:
    """Estimates are asked for by area and wave, so those cannot be left out as a group can."""
    if encoding.area is not None and people.are_single(encoding.area):
        raise InputError(
            f"The areas in {encoding.area!r} are single respondents, so the file would hold each "
            f"one's label and effect. Enter that column as a (1 | group) term instead, or {_ASK}."
        )
    if len(encoding.times) > MOST_FREE_LABELS and people.are_single(WAVE):
        raise InputError(
            f"The waves in {encoding.time!r} are single respondents, so the file would hold each "
            f"one's time and effect. Round the times to weeks or months, or {_ASK}."
        )


def _refuse_personal_labels(encoding: Encoding, people: Headcounts) -> None:
    """A covariate cannot be computed without its labels, so those cannot be left out either."""
    for covariate, column, labels in encoding.covariates.kept_labels:
        if labels <= MOST_FREE_LABELS:
            continue
        # Far fewer labels than the column has values are classes of it, as from cut().
        its_own = column in people.codes and 2 * labels > len(people.by([column]))
        if (
            column == people.unit
            or labels * FEWEST_RESPONDENTS > people.answers.sum()
            or (its_own and (people.are_few([column]) or people.follows_people(column)))
        ):
            raise InputError(
                f"{covariate} keeps {labels:,} labels of {column!r}, most of which belong to fewer "
                f"than {FEWEST_RESPONDENTS} respondents, so the file would reveal them. Merge its "
                f"levels in the data, enter it as a number or a (1 | group) term, or {_ASK}."
            )


def _categorical_columns(table: CountTable, encoding: Encoding) -> list[str]:
    """Those with few values, or whose labels the file holds anyway. Their type plays no part."""
    grouped = {name for one in encoding.groups.values() if len(one) for name in one.levels}
    most = dict.fromkeys(encoding.covariates.formula.variables, MOST_NUMBERS)
    for _, column, labels in encoding.covariates.kept_labels:
        most[column] = max(most[column], labels)
    return [
        name
        for name, levels in table.grouping.levels.items()
        if name in grouped or name == WAVE or len(levels) <= most.get(name, 0)
    ]


def _safe_margins(table: CountTable, encoding: Encoding, unit: str | None) -> SampleSizes:
    """The widest margins in which most cells are not small, and always that of areas by waves.

    Columns that are harmless one by one can single people out together. So the covariates and
    groups are tried all at once and then one by one, each with and without the area and the wave.
    """
    people, area = Headcounts.of_table(table, unit), {encoding.area} if encoding.area else set()
    domains = area | {WAVE}
    others = [
        name
        for name in _categorical_columns(table, encoding)
        if name not in domains and not people.are_few([name])
    ]
    parts = [set(others), *({name} for name in others)]
    kept: list[set[str]] = []
    for part, within in product(parts, [domains, area, {WAVE}, set()]):
        columns = part | within
        if part and not any(columns <= wider for wider in kept) and not people.are_few(columns):
            kept.append(columns)
    if not any(domains <= wider for wider in kept):
        kept.append(domains)
    return SampleSizes(tuple(map(table.margin, kept)))
