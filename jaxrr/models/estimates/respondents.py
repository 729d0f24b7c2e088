"""What a fit says of the survey's own respondents: marginal effects, and each one's trait."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrr.core.model import likelihood_hyper
from jaxrr.designs.base import Randomization
from jaxrr.errors import InputError, listed
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.cells import Request
from jaxrr.models.estimates.domains import Domains, with_warning
from jaxrr.models.estimates.poststratification import MOST_DRAWS, domain_parts, joined
from jaxrr.models.estimates.prediction import Shares, with_own_noise
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.posterior import Posterior, thinned
from jaxrr.tables.labels import Levels

MOST_CONTRASTS = 20  # a number that is cut into classes and has more values gets just one
STEP = 0.02  # of a derivative, in standard deviations: short, and far above rounding
SLOPE = "per unit"
_ROW, _ARM = " row", " arm"


class _Scenario(NamedTuple):
    """A variable's value for everybody, and what each row's probability is divided by."""

    values: Any
    width: Any = 1.0


def marginal_effects(
    fit: Fitted, survey: Survey, variables: str | Sequence[str] | None, level: float, seed: int
) -> pd.DataFrame:
    """Average covariates' effects over the survey. `Fit.marginal_effects` has the arguments."""
    covariates, records = fit.encoding.covariates, survey.records
    known = fit.encoding.variables
    names = list(
        known if variables is None else [variables] if isinstance(variables, str) else variables
    )
    if not names or set(names) - set(known):
        raise InputError(
            f"Marginal effects are of the formula's covariates: {listed(known) or 'none'}."
        )
    frame, weights = survey.frame.take(records.rows), records.weights * records.trials
    posterior = fit.estimating(previous=False)
    # A value between two waves or two areas would be a new one, with a random effect of its own.
    classes = {*covariates.classed, *fit.encoding.grouped, fit.encoding.time}

    def average(name: str, scenario: _Scenario) -> Domains:
        counts = weights / scenario.width
        request = Request(frame.assign(**{name: scenario.values}), counts, [])
        whole = joined(list(domain_parts(posterior, fit.sample_sizes, request, False, seed)))
        scale = counts.sum() / weights.sum()
        return replace(whole, values=scale * whole.values, estimates=scale * whole.estimates)

    effects = []
    for name in names:
        for label, *scenarios in _contrasts(frame[name], name in classes):
            high, low = (average(name, scenario) for scenario in scenarios)
            keys = pd.DataFrame({"variable": [name], "contrast": [label]})
            gaps = {"values": high.values - low.values, "estimates": high.estimates - low.estimates}
            effects.append(replace(high, keys=keys, **gaps))
    return joined(effects).summary(level).drop(columns="sample_size")


def _contrasts(column: pd.Series, classed: bool) -> Iterator[tuple[str, _Scenario, _Scenario]]:
    numeric, count = column.dtype.kind in "iuf", column.nunique()
    if numeric and count > 2 and not classed:
        values = column.to_numpy(float)
        step = STEP * values.std()
        if values.min() > 0:  # a logarithm or a root bends ever faster towards 0
            step = np.clip(STEP * values, step / 1000, step)
        low, high = (np.clip(values + one, values.min(), values.max()) for one in (-step, step))
        yield SLOPE, _Scenario(high, high - low), _Scenario(low, high - low)
        return
    if numeric and count > MOST_CONTRASTS:
        first, *others = column.quantile([0.25, 0.75], interpolation="nearest")
    else:
        first, *others = Levels.of(column).values
    for other in others:
        yield f"{other} - {first}", _Scenario(other), _Scenario(first)


def trait_probabilities(fit: Fitted, survey: Survey, seed: int) -> pd.DataFrame:
    """Apply Bayes' rule to each answer within each draw, and average over the draws."""
    randomization, records, labels = (
        survey.encoding.randomization,
        survey.records,
        fit.encoding.categories.labels,
    )
    if randomization is None:
        raise InputError("This fit has no `design`, so each answer is the truth already.")
    frame = survey.frame.take(records.rows).assign(**{_ROW: np.arange(len(records))})
    posterior = fit.estimating(previous=False)
    request, nuisance = Request(frame, np.ones(len(frame)), [_ROW]), _nuisance(posterior)
    parts = []
    for part in domain_parts(posterior, fit.sample_sizes, request, False, seed):
        rows = part.keys[_ROW].to_numpy(int)
        joint = part.values * _chances(
            randomization, records.index["arm"][rows], records.answers[rows], nuisance
        )
        parts.append((joint / joint.sum(axis=1, keepdims=True)).mean(axis=2))
    count = len(labels)
    columns = {
        "row": frame.index.repeat(count),
        "answer": pd.Categorical.from_codes(records.answers.repeat(count), labels),
        "category": pd.Categorical.from_codes(np.tile(np.arange(count), len(frame)), labels),
        "estimate": np.concatenate(parts).ravel(),
    }
    return with_warning(pd.DataFrame(columns), fit.warning)


def answer_shares(
    fit: Fitted,
    posterior: Posterior,
    survey: Survey,
    request: Request,
    arms: np.ndarray,
    noisy: bool,
    seed: int,
) -> Iterator[Domains]:
    """Yield the shares of what would be *said* in each domain, with sampling noise if `noisy`."""
    randomization, (frame, counts, [column]) = survey.encoding.randomization, request[:3]
    assert randomization is not None
    by_arm = Request(frame.assign(**{_ARM: arms}), counts, [column, _ARM])
    truths = joined(list(domain_parts(posterior, fit.sample_sizes, by_arm, False, seed)))
    domain, arms = (truths.keys[name].to_numpy(int) for name in (column, _ARM))
    sizes, nuisance = np.bincount(domain, truths.counts), _nuisance(posterior)
    people = np.nan_to_num(truths.values) * truths.counts[:, None, None]
    said = np.zeros((len(sizes), *people.shape[1:]))
    for answer in range(said.shape[1]):
        chances = _chances(randomization, arms, np.full(len(arms), answer), nuisance)
        np.add.at(said[:, answer], domain, (chances * people).sum(axis=1))
    total = np.where(sizes > 0, sizes, np.nan)[:, None, None]
    said /= total
    shares = Shares(said, said * (1 - said) / total)
    drawn = with_own_noise(shares, np.random.default_rng(seed)) if noisy else said
    keys, unknown = pd.DataFrame({column: range(len(sizes))}), pd.Series(np.nan * sizes)
    yield Domains(
        keys, truths.categories, drawn, said.mean(axis=2), sizes, unknown, None, truths.warning
    )


def _nuisance(posterior: Posterior) -> np.ndarray:
    """The second unknown in the draws that predictions use."""
    hypers = thinned(posterior.draws, MOST_DRAWS).hypers
    return np.asarray(likelihood_hyper(hypers).get("nuisance", np.zeros(1)))


def _chances(
    randomization: Randomization, arms: np.ndarray, answers: np.ndarray, nuisance: np.ndarray
) -> np.ndarray:
    """P(each of these answers | truth) as [answer, truth, draw]."""
    base, slope = (one[arms, answers, :, None] for one in randomization)
    return base + slope * nuisance
