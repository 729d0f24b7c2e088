"""Draws as `xarray.DataTree`s in ArviZ's layout."""

from dataclasses import replace
from operator import itemgetter
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import xarray
from jaxtyping import Array, Float
from scipy.special import gammaln

from jaxrr import __version__
from jaxrr.core.factors import Cells
from jaxrr.core.likelihoods.categorical import Categorical
from jaxrr.core.model import Model, Position, likelihood_hyper
from jaxrr.errors import InputError, check_count
from jaxrr.models.data.families import Response
from jaxrr.models.data.records import bucket_size, combinations
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.checking import survey_of
from jaxrr.models.estimates.prediction import extended
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.labelling import label_texts
from jaxrr.models.spec.checks import defines
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.structure import as_floats, likelihood_of, padded_cells
from jaxrr.random.uniform import as_key
from jaxrr.runner.engines import keys_from
from jaxrr.runner.programs import compiled

MOST_POINTS = 2 * 10**8  # rows × draws: a gigabyte or so
_SAMPLE = ("chain", "draw")


def posterior_tree(fit: Fitted) -> xarray.DataTree:
    """Lay out the posterior and the sampler's statistics for ArviZ."""
    return _tree(fit, _sampled(fit))


def predictive_tree(fit: Fitted, data: Any, draws: int, seed: int) -> xarray.DataTree:
    """Thin the posterior to `draws` in all, and add what each draw says of each row."""
    chains, kept = jax.tree.leaves(fit.posterior.draws)[0].shape[:2]
    check_count("draws", draws, chains)
    if not defines(fit.posterior.structure.likelihood, "sample"):
        raise InputError(
            f"Predictive draws need {fit.encoding.family.name} to define `sample`. Add it, or use "
            "fit.check."
        )
    survey, each = survey_of(fit, data), min(kept, draws // chains)
    merged = fit.settings.get("frequencies") is not None
    if (
        rows := int(survey.records.trials.sum()) if merged else len(survey.frame)
    ) * chains * each > MOST_POINTS:
        raise InputError(
            f"{rows:,} rows × {chains * each:,} draws pass the limit of {MOST_POINTS:,} values. "
            f"Ask for draws={MOST_POINTS // rows} or fewer, or use fit.check, which has no limit."
        )
    survey = survey.expanded() if merged else survey
    chosen = np.arange(each) * kept // each
    pooled = jax.tree.map(lambda leaf: np.concatenate(leaf[:, chosen]), fit.posterior.draws)
    observed, weights, replicated, log_likelihood = _pointwise(fit, survey, pooled, seed)

    groups = {
        name: group.isel(draw=chosen).assign_coords(draw=range(each))
        for name, group in _sampled(fit).items()
    }
    response, row = _safe(fit.encoding.response), "row"
    if response in (*_SAMPLE, row):
        response += "_answer"
    where = {row: survey.frame.index.to_numpy()}
    sample = {"chain": range(chains), "draw": range(each)} | where
    for name, values in (("posterior_predictive", replicated), ("log_likelihood", log_likelihood)):
        values = values.reshape(chains, each, rows)
        groups[name] = xarray.Dataset({response: ((*_SAMPLE, row), values)}, sample)
    labels = label_texts(fit.encoding.categories.values)
    categories = {"categories": labels} if labels else {}
    groups["observed_data"] = xarray.Dataset({response: (row, observed, categories)}, where)
    groups["constant_data"] = xarray.Dataset({"weight": (row, weights)}, where)
    return _tree(fit, groups)


def _tree(fit: Fitted, groups: dict[str, xarray.Dataset]) -> xarray.DataTree:
    attributes = {"inference_library": "jaxrr", "inference_library_version": __version__}
    attributes |= {"warning": fit.warning} if fit.warning else {}
    nodes = {"/": xarray.Dataset(), **groups}
    return xarray.DataTree.from_dict({k: one.assign_attrs(attributes) for k, one in nodes.items()})


def _sampled(fit: Fitted) -> dict[str, xarray.Dataset]:
    variables = {}
    labels: dict[str, np.ndarray] = {}
    # ArviZ 1's summary puts figures under the wrong labels unless axes first appear in the order
    # that each variable has them, which is wave, step, and then the rest.
    for name, variable in sorted(
        fit.posterior.variables.items(),
        key=lambda named: [axis not in named[1].labels for axis in ("wave", "step")],
    ):
        variables[_safe(name)] = ((*_SAMPLE, *map(_safe, variable.labels)), variable.draws)
        labels |= {_safe(axis): _coordinate(values) for axis, values in variable.labels.items()}
    sizes = jax.tree.leaves(fit.posterior.draws)[0].shape
    sample = {axis: range(size) for axis, size in zip(_SAMPLE, sizes, strict=False)}
    groups = {"posterior": xarray.Dataset(variables, sample | labels)}
    if statistics := {k: (_SAMPLE, values) for k, values in fit.posterior.statistics.items()}:
        groups["sample_stats"] = xarray.Dataset(statistics, sample)
    return groups


def _safe(name: str) -> str:
    """A slash would be a path in a tree."""
    return name.replace("/", "|")


def _coordinate(labels: list[Any]) -> np.ndarray:
    """Numbers, or else text, which is all that both netCDF and ArviZ's plots can take."""
    array = np.array(labels)
    return array if array.dtype.kind in "iuf" else np.array(label_texts(labels))


def _log_probabilities(position: Position, model: Model) -> Float[Array, "cell answer"]:
    at = model.predictor(position.effects), likelihood_hyper(position.hypers)
    return jnp.transpose(cast(Categorical, model.family).log_answers(model.cells, *at))


def _pointwise(fit: Fitted, survey: Survey, draws: Position, seed: int) -> tuple[np.ndarray, ...]:
    """Each row's answer and weight, and in each draw its new answer and weighted log likelihood."""
    structure, records, rng = fit.posterior.structure, survey.records, np.random.default_rng(seed)
    rows = len(survey.frame)
    weights = np.zeros(rows)
    scaled = structure.collapse(records, survey.values, Options(scaling=fit.settings["scaling"]))
    weights[records.rows] = scaled.records.weights
    located = fit.encoding.locate(survey.frame, "the data")
    for name in ("previous", "arm"):
        located.index[name] = np.zeros(rows, np.int32)
        located.index[name][records.rows] = records.index.get(name, 0)
    structure, effects = extended(structure, draws, located, rng)
    names = [*structure.indexes, "arm"] if "arm" in records.index else structure.indexes
    index = {name: located.index[name] for name in names}
    family = likelihood_of(structure.likelihood, survey.encoding, structure.order)
    model = replace(structure.with_values(located.values), family=family)
    count = len(jax.tree.leaves(draws)[0])
    positions = [
        Position(*jax.tree.map(itemgetter(at), (effects, draws.hypers))) for at in range(count)
    ]
    if family.categorical:
        observed, replicated, logs = _categories(
            model, index, survey, structure.places, positions, rng
        )
    else:
        observed, replicated, logs = _numbers(model, index, records.answers, positions, seed)
    logs *= weights
    return observed, weights, replicated, logs


def _on_device(model: Model, counts: np.ndarray, index: dict[str, np.ndarray]) -> Model:
    cells = padded_cells(Cells(counts, index), bucket_size(counts.shape[1]))
    return jax.device_put(as_floats(replace(model, cells=cells), np.float32))


def _categories(
    model: Model,
    index: dict[str, np.ndarray],
    survey: Survey,
    places: np.ndarray,
    positions: list[Position],
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    """Each row's category or successes, and in each draw a new one and the log likelihood."""
    records, shape = survey.records, (len(positions), len(survey.frame))
    counts = np.zeros((shape[1], len(places)))
    counts[records.rows, records.answers] = records.trials
    trials = counts.sum(axis=1).astype(int)
    orderings = gammaln(trials + 1) - gammaln(counts + 1).sum(axis=1)
    cell, example = combinations(list(index.values()))
    index = {name: codes[example] for name, codes in index.items()}
    model = _on_device(model, np.zeros((len(places), len(example))), index)
    binomial = survey.encoding.family.response is Response.SUCCESSES
    replicated = np.empty(shape, np.int64 if binomial else np.int8)
    log_likelihood = np.empty(shape, np.float32)
    for at, position in enumerate(positions):
        logs = np.asarray(compiled(_log_probabilities)(position, model))[:, places][cell]
        log_likelihood[at] = orderings + (counts * logs).sum(axis=1)
        if binomial:
            replicated[at] = rng.binomial(trials, np.exp(np.minimum(logs[:, 1], 0)))
        else:
            replicated[at] = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
    observed = counts[:, 1] if binomial else counts.argmax(axis=1)
    return observed.astype(replicated.dtype), replicated, log_likelihood


def _replicate(key: Array, position: Position, model: Model) -> tuple[Array, Array]:
    at = model.typed_cells, model.predictor(position.effects), likelihood_hyper(position.hypers)
    return model.family.sample(as_key(key), *at), model.family.log_density(*at).sum(axis=0)


def _numbers(
    model: Model,
    index: dict[str, np.ndarray],
    answers: np.ndarray,
    positions: list[Position],
    seed: int,
) -> tuple[np.ndarray, ...]:
    """Likewise for a numeric answer, where each row is a cell of its own."""
    rows = len(answers)
    counts = model.family.collapse(answers, np.ones(rows), np.arange(rows), (0, rows))
    model, figures = (
        _on_device(model, counts, index),
        np.empty((2, len(positions), rows), np.float32),
    )
    for at, key in enumerate(keys_from(seed, count=len(positions))):
        figures[:, at] = np.asarray(compiled(_replicate)(key, positions[at], model))[:, :rows]
    return answers, *figures
