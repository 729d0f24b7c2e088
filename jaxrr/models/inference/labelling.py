"""Draws under the names, labels and scales that a user knows."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from jaxrr.core.model import Position, likelihood_hyper
from jaxrr.core.priors.correlated import Correlated
from jaxrr.core.terms import Term
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.spec.recipes import BY_STEP
from jaxrr.models.spec.structure import Structure
from jaxrr.models.spec.varying import correlations_of, effects_of

NO_PREVIOUS = "none"


class Variable(NamedTuple):
    draws: np.ndarray  # [chain, draw, *labels]
    labels: dict[str, list[Any]]  # by the name of the dimension


def labelled(structure: Structure, draws: Position) -> dict[str, Variable]:
    """Every term's effects, unless a file withheld them, and then every hyperparameter."""
    variables, hypers, effects = {}, {}, _on_users_scale(structure, draws.effects)
    for term in structure.model.terms:
        if term.name in structure.fields:
            variables[term.name] = _field(structure, term, effects[term.name])
        elif term.name in effects:
            variables |= _effects(structure, term, effects[term.name])
        for name, value in _hyperparameters(structure.encoding, term, draws.hypers[term.name]):
            hypers[name] = _variable(structure, value, {})
    if (randomizer := structure.encoding.randomizer) and (extra := randomizer.extra):
        # A covariate may have the same short name.
        name = f"device_{extra}" if extra in structure.encoding.covariates.names else extra
        hypers[name] = Variable(np.asarray(likelihood_hyper(draws.hypers)["nuisance"]), {})
    return variables | hypers


def row_names(name: str, variable: Variable) -> list[str]:
    """A name for each element, as in a summary. A coefficient goes by its column's name alone."""
    names, texts = [], list(map(label_texts, variable.labels.values()))
    for place in np.ndindex(variable.draws.shape[2:]):
        parts = [labels[at] for labels, at in zip(texts, place, strict=True)]
        stem = parts.pop() if name == "coefficients" else name
        names.append(f"{stem}[{', '.join(parts)}]" if parts else stem)
    return names


def label_texts(labels: Iterable[Any]) -> list[str]:
    """Labels as text, and dates without a time if none has one."""
    return list(pd.Index(list(labels), tupleize_cols=False).astype(str))


def previous_labels(encoding: Encoding) -> list[str]:
    """The label for no previous answer, and then the answers."""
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
    """Islands are left out, since their effects are 0 and so have no R-hat."""
    areas, edges = structure.encoding.groups["area"].labels, structure.encoding.edges
    assert edges is not None
    linked = np.unique(edges)
    if term.columns is None:
        draws = draws[..., linked]
    else:
        basis = np.asarray(structure.model.factors["area"].values, draws.dtype)
        draws = np.tensordot(draws, basis[linked][:, term.columns], (-1, 1))
    axis = "area" if len(linked) == len(areas) else "area_with_neighbours"
    return _variable(structure, draws, {axis: [areas[at] for at in linked]})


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
    covariates, extra = structure.encoding.covariates, len(structure.baselines)
    own = slice(covariates.coefficient_columns)
    scale = np.pad(covariates.scale[own], (0, extra), constant_values=1).astype(np.float32)
    centre = np.pad(covariates.centre[own] * structure.centred, (0, extra))
    rescaled, at_zero = dict(effects), np.zeros(1)
    for term in structure.model.terms:
        if term.factor == "covariates":
            rescaled[term.name] = effects[term.name] / scale[list(term.columns or ())]
            at_zero = at_zero - (rescaled[term.name] @ centre[list(term.columns or ())])[..., None]
    if BY_STEP in rescaled:
        rescaled |= _about_mean_step(structure, rescaled)
    if "Intercept" in rescaled:
        rescaled["Intercept"] = rescaled["Intercept"] + at_zero
    if "cutpoints" in rescaled:
        # The kernel's logit is that of passing a category; the paper's γ is that of stopping.
        rescaled["cutpoints"] = -(rescaled["cutpoints"] + at_zero)
    return rescaled


def _about_mean_step(structure: Structure, effects: dict) -> dict[str, np.ndarray]:
    """Make each coefficient the mean over the steps, which is what the data measure."""
    terms = {term.name: term for term in structure.model.terms if term.factor == "covariates"}
    departing, mean = terms.pop(BY_STEP).columns or (), effects[BY_STEP].mean(-2, keepdims=True)
    moved = {BY_STEP: effects[BY_STEP] - mean}
    for name, term in terms.items():
        moved[name] = effects[name] + mean @ np.equal.outer(departing, term.columns or ())
    return moved


def _variable(structure: Structure, draws: np.ndarray, columns: dict[str, list[Any]]) -> Variable:
    waves, labels = structure.encoding.waves, {}
    if waves is not None and draws.shape[2] > 1:
        labels["wave"] = list(waves.labels)
    if draws.shape[3] > 1 or structure.model.family.separate:
        labels["step"] = step_labels(structure)
    labels |= columns
    return Variable(draws.reshape(*draws.shape[:2], *map(len, labels.values())), labels)


def step_labels(structure: Structure) -> list[str]:
    """What each step compares."""
    names = [str(structure.encoding.categories.values[at]) for at in structure.order]
    if structure.model.family.separate:
        return [f"{name} vs {' or '.join(names[k + 1 :])}" for k, name in enumerate(names[:-1])]
    return [f"{low}|{high}" for low, high in zip(names, names[1:], strict=False)]


def _columns(structure: Structure, term: Term) -> dict[str, list[Any]]:
    encoding, covariates = structure.encoding, structure.encoding.covariates
    if term.factor == "constant":
        return {}
    if term.factor == "previous":
        return {"previous_answer": previous_labels(encoding)[bool(term.columns) :]}
    if term.factor == "covariates" and term.columns not in covariates.smooths.values():
        if (label := term.name.removesuffix("_effects")) in structure.baselines:
            return {f"{label}_level": list(covariates.factors[label].values)}
        firsts = [f"{one}[{covariates.factors[one].values[0]}]" for one in structure.baselines]
        known = dict(enumerate(covariates.names))
        known |= dict(enumerate(firsts, covariates.coefficient_columns))
        names = [known[at] for at in term.columns or ()]
        return {"coefficient" if term.name == "coefficients" else "covariate": names}
    if term.columns is not None:
        return {f"{term.name}_column": [at + 1 for at in range(len(term.columns))]}
    grouping = encoding.groups[term.factor]
    return {"area" if term.factor == "area" else f"{grouping.name}_level": grouping.labels}
