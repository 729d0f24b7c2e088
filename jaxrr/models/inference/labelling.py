"""Draws under the names, labels and scales that a user knows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from jaxrr.core.model import Position, likelihood_hyper
from jaxrr.core.priors.correlated import Correlated
from jaxrr.core.terms import Term
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.spec.recipes import WAVE_BY_STEP, WAVE_EFFECTS
from jaxrr.models.spec.structure import Structure
from jaxrr.models.spec.term_roles import OF_FORMULA_COLUMNS, Role, role_of
from jaxrr.models.spec.varying import correlations_of, effects_of

COEFFICIENTS, NO_PREVIOUS = "coefficients", "none"


class Variable(NamedTuple):
    """One parameter's draws, with the labels of its dimensions."""

    draws: np.ndarray  # [chain, draw, *labels]
    labels: dict[str, list[Any]]  # by the name of the dimension


def labelled(structure: Structure, draws: Position) -> dict[str, Variable]:
    """Label every term's effects, unless a file withheld them, and then every hyperparameter."""
    variables, hypers = {}, {}
    terms, effects = list(structure.model.terms), _on_users_scale(structure, draws.effects)
    if structure.against_baselines and structure.baselines:
        terms, effects = _against_baselines(structure, effects)
    for term in terms:
        if term.name in structure.fields:
            variables[term.name] = _field(structure, term, effects[term.name])
        elif term.name in effects:
            variables |= _effects(structure, term, effects[term.name])
    for term in structure.model.terms:
        for name, value in _hyperparameters(structure.encoding, term, draws.hypers[term.name]):
            hypers[name] = _variable(structure, value, {})
    encoding, own = structure.encoding, likelihood_hyper(draws.hypers)
    for name in structure.likelihood.hyperpriors:
        hypers[name] = Variable(np.asarray(own[name]), {})
    if nuisance := encoding.nuisance:
        # A covariate may have the same short name.
        name = f"device_{nuisance}" if nuisance in encoding.covariates.names else nuisance
        hypers[name] = Variable(np.asarray(own["nuisance"]), {})
    return variables | hypers


def row_names(name: str, variable: Variable) -> list[str]:
    """Name each element as in a summary. A coefficient goes by its column's name alone."""
    names, texts = [], list(map(label_texts, variable.labels.values()))
    for place in np.ndindex(variable.draws.shape[2:]):
        parts = [labels[at] for labels, at in zip(texts, place, strict=True)]
        stem = parts.pop() if name == COEFFICIENTS else name
        names.append(f"{stem}[{', '.join(parts)}]" if parts else stem)
    return names


def label_texts(labels: Iterable[Any]) -> list[str]:
    """Write labels as text, and dates without a time if none has one."""
    return list(pd.Index(list(labels), tupleize_cols=False).astype(str))


def previous_labels(encoding: Encoding) -> list[str]:
    """List the label for no previous answer, and then the answers."""
    answers = list(map(str, encoding.categories.values))
    taken = encoding.categories.find(NO_PREVIOUS) >= 0
    return [f"({NO_PREVIOUS})" if taken else NO_PREVIOUS, *answers]


def _effects(structure: Structure, term: Term, draws: np.ndarray) -> dict[str, Variable]:
    """A variable for each slope, for each unit of the user's column."""
    effects, columns = effects_of(structure.encoding, term), _columns(structure, term)
    return {
        name: _variable(structure, part if scale == 1 else part / scale, columns)
        for (name, _, scale), part in zip(effects, np.split(draws, len(effects), 2), strict=True)
    }


def _field(structure: Structure, term: Term, draws: np.ndarray) -> Variable:
    if term.columns is not None:
        basis = np.asarray(structure.model.factors["area"].values, draws.dtype)
        draws = np.tensordot(draws, basis[:, term.columns], (-1, 1))
    return _variable(structure, draws, {"area": list(structure.encoding.groups["area"].labels)})


def _hyperparameters(
    encoding: Encoding, term: Term, hyper: dict
) -> Iterator[tuple[str, np.ndarray]]:
    effects = effects_of(encoding, term)
    if len(effects) == 1:
        for name, value in hyper.items():
            yield f"{term.name}_{name}", np.asarray(value) / effects[0].scale
        return
    # The sampler's own correlations are partial ones.
    roots = cast(Correlated, term.prior).roots(hyper)[:, :, None, :, None]
    sds = np.linalg.norm(roots, axis=-1)
    for at, effect in enumerate(effects):
        yield f"{effect.name}_sd", sds[..., at] / effect.scale
    rows = roots / sds[..., None]
    for name, (first, second) in correlations_of(encoding, term).items():
        yield name, (rows[..., first, :] * rows[..., second, :]).sum(axis=-1)


def _on_users_scale(structure: Structure, effects: dict) -> dict[str, np.ndarray]:
    covariates, firsts = structure.encoding.covariates, len(structure.baselines)
    own = slice(covariates.coefficient_columns)
    scale = np.pad(covariates.scale[own], (0, firsts), constant_values=1).astype(np.float32)
    centre = np.pad(covariates.centre[own] * structure.centred, (0, firsts))
    rescaled, at_zero = dict(effects), np.zeros(1)
    for term in structure.terms_in(*OF_FORMULA_COLUMNS):
        rescaled[term.name] = effects[term.name] / scale[list(term.columns or ())]
        at_zero = at_zero - (rescaled[term.name] @ centre[list(term.columns or ())])[..., None]
    for term in structure.terms_in(Role.DEPARTURES):
        rescaled |= _about_mean_step(structure, term, rescaled)
    if structure.about_mean_wave and structure.terms_in(Role.INTERCEPT, Role.CUTPOINTS):
        # Only the prior tells the waves' common part from the intercept.
        for name in sorted(effects.keys() & {WAVE_EFFECTS, WAVE_BY_STEP}):
            common = effects[name].mean(axis=-3, keepdims=True)
            rescaled[name], at_zero = effects[name] - common, at_zero + common
    for term in structure.terms_in(Role.INTERCEPT):
        rescaled[term.name] = rescaled[term.name] + at_zero
    for term in structure.terms_in(Role.CUTPOINTS):
        # The kernel's logit is that of passing a category; the paper's γ is that of stopping.
        rescaled[term.name] = -(rescaled[term.name] + at_zero)
    return rescaled


def _about_mean_step(structure: Structure, departures: Term, effects: dict) -> dict:
    """Make each coefficient the mean over the steps, which is what the data measure."""
    mean = effects[departures.name].mean(-2, keepdims=True)
    moved = {departures.name: effects[departures.name] - mean}
    for term in structure.terms_in(Role.COEFFICIENTS, Role.SHRUNK, Role.SMOOTH):
        shared = np.equal.outer(departures.columns or (), term.columns or ())
        moved[term.name] = effects[term.name] + mean @ shared
    return moved


def _against_baselines(structure: Structure, effects: dict) -> tuple[list[Term], dict]:
    """Give the terms and effects that code each shrunk factor as a small factor is coded.

    Its levels less the first join the coefficients, and the first joins the intercept or cutpoints.
    The levels' own effects, whose common part only the prior decides, are kept as well.
    """
    terms, effects = {term.name: term for term in structure.model.terms}, dict(effects)
    shrunk = structure.terms_in(Role.SHRUNK)
    coefficients: dict[int, np.ndarray] = {}
    for term in structure.terms_in(Role.COEFFICIENTS, Role.SHRUNK):
        coefficients |= _by_column(term, effects)
    baseline = _take_out_baselines(coefficients, shrunk)
    for term in structure.terms_in(Role.DEPARTURES):
        departures = _by_column(term, effects)
        baseline = baseline + _take_out_baselines(departures, shrunk)
        terms[term.name], effects[term.name] = _from_columns(term, departures)

    for term in structure.terms_in(Role.INTERCEPT):
        effects[term.name] = effects[term.name] + baseline[..., None]
    for term in structure.terms_in(Role.CUTPOINTS):
        effects[term.name] = effects[term.name] - baseline[..., None]
    if not structure.terms_in(Role.INTERCEPT, Role.CUTPOINTS):
        for column in structure.encoding.covariates.constant_columns:
            coefficients[column] = coefficients[column] + baseline
    joined, effects[COEFFICIENTS] = _from_columns(
        replace(shrunk[0], name=COEFFICIENTS), coefficients
    )
    reported = [term for term in terms.values() if term.name != COEFFICIENTS]
    reported.insert(reported.index(shrunk[0]), joined)
    return reported, effects


def _by_column(term: Term, effects: dict) -> dict[int, np.ndarray]:
    return {column: effects[term.name][..., at] for at, column in enumerate(term.columns or ())}


def _from_columns(term: Term, effects: dict[int, np.ndarray]) -> tuple[Term, np.ndarray]:
    columns = tuple(sorted(effects))
    return replace(term, columns=columns), np.stack([effects[at] for at in columns], axis=-1)


def _take_out_baselines(effects: dict[int, np.ndarray], shrunk: list[Term]) -> np.ndarray:
    """Subtract each factor's first level from its others and drop it. Return those levels' sum."""
    total = np.zeros(1, np.float32)
    for term in shrunk:
        first, *others = term.columns or ()
        baseline = effects.pop(first)
        effects |= {column: effects[column] - baseline for column in others}
        total = total + baseline
    return total


def _variable(structure: Structure, draws: np.ndarray, columns: dict[str, list[Any]]) -> Variable:
    waves, labels = structure.encoding.waves, {}
    if waves is not None and draws.shape[2] > 1:
        labels["wave"] = list(waves.labels)
    if draws.shape[3] > 1 or structure.model.family.separate:
        labels["step"] = step_labels(structure)
    labels |= columns
    return Variable(draws.reshape(*draws.shape[:2], *map(len, labels.values())), labels)


def step_labels(structure: Structure) -> list[str]:
    """Say what each step compares."""
    names = [str(structure.encoding.categories.values[at]) for at in structure.order]
    if structure.model.family.separate:
        return [f"{name} vs {' or '.join(names[k + 1 :])}" for k, name in enumerate(names[:-1])]
    return [f"{low}|{high}" for low, high in zip(names, names[1:], strict=False)]


def _columns(structure: Structure, term: Term) -> dict[str, list[Any]]:
    encoding, covariates = structure.encoding, structure.encoding.covariates
    match role := role_of(encoding, term):
        case Role.BASIS:
            return {f"{term.name}_column": encoding.bases[term.name]}
        case Role.SMOOTH | Role.PATTERNS:
            return {f"{term.name}_column": [at + 1 for at in range(len(term.columns or ()))]}
        case Role.SHRUNK:
            label = term.name.removesuffix("_effects")
            return {f"{label}_level": list(covariates.factors[label].values)}
        case Role.COEFFICIENTS | Role.DEPARTURES:
            firsts = [f"{one}[{covariates.factors[one].values[0]}]" for one in structure.baselines]
            known = dict(enumerate(covariates.names))
            known |= dict(enumerate(firsts, covariates.coefficient_columns))
            names = [known[at] for at in term.columns or ()]
            return {"coefficient" if role is Role.COEFFICIENTS else "covariate": names}
    return _levels(encoding, term)


def _levels(encoding: Encoding, term: Term) -> dict[str, list[Any]]:
    """The labels of the levels of the term's factor."""
    if term.factor == "constant":
        return {}
    if term.factor == "previous":
        return {"previous_answer": previous_labels(encoding)[1 if term.columns else 0 :]}
    grouping = encoding.groups[term.factor]
    return {"area" if term.factor == "area" else f"{grouping.name}_level": grouping.labels}
