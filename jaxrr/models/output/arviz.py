"""Draws as `xarray.DataTree`s in ArviZ's layout."""

from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any, cast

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
from jaxrr.errors import InputError
from jaxrr.models.data.records import bucket_size, combinations
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.checking import survey_of
from jaxrr.models.estimates.prediction import extended
from jaxrr.models.inference.labelling import label_texts
from jaxrr.models.spec.settings import check_count
from jaxrr.models.spec.structure import as_floats, likelihood_of, padded_cells
from jaxrr.runner.batches import compiled

if TYPE_CHECKING:
    from jaxrr.models.result import Fit

MOST_POINTS = 2 * 10**8  # rows × draws: a gigabyte or so
_SAMPLE = ("chain", "draw")


def posterior_tree(fit: "Fit") -> xarray.DataTree:
    return _tree(fit, _sampled(fit))


def predictive_tree(fit: "Fit", data: Any, draws: int, seed: int) -> xarray.DataTree:
    """The posterior, thinned to `draws` in all, and what each of those draws says of each row."""
    chains, kept = jax.tree.leaves(fit.posterior.draws)[0].shape[:2]
    check_count("draws", draws, chains)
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
    response += "_answer" * (response in (*_SAMPLE, row))
    where = {row: survey.frame.index.to_numpy()}
    sample = {"chain": range(chains), "draw": range(each)} | where
    for name, values in (("posterior_predictive", replicated), ("log_likelihood", log_likelihood)):
        values = values.reshape(chains, each, rows)
        groups[name] = xarray.Dataset({response: ((*_SAMPLE, row), values)}, sample)
    categories = {"categories": label_texts(fit.encoding.categories.values)}
    groups["observed_data"] = xarray.Dataset({response: (row, observed, categories)}, where)
    groups["constant_data"] = xarray.Dataset({"weight": (row, weights)}, where)
    return _tree(fit, groups)


def _tree(fit: "Fit", groups: dict[str, xarray.Dataset]) -> xarray.DataTree:
    attributes = {"inference_library": "jaxrr", "inference_library_version": __version__}
    attributes |= {"warning": fit.warning} if fit.warning else {}
    nodes = {"/": xarray.Dataset(), **groups}
    return xarray.DataTree.from_dict({k: one.assign_attrs(attributes) for k, one in nodes.items()})


def _sampled(fit: "Fit") -> dict[str, xarray.Dataset]:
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


def _pointwise(fit: "Fit", survey: Survey, draws: Position, seed: int) -> tuple[np.ndarray, ...]:
    """Each row's answer and weight, and in each draw its new answer and weighted log likelihood."""
    structure, records, rng = fit.posterior.structure, survey.records, np.random.default_rng(seed)
    rows, categories = len(survey.frame), len(structure.order)
    counts, weights = np.zeros((rows, categories)), np.zeros(rows)
    counts[records.rows, records.answers] = records.trials
    weights[records.rows] = structure.collapse(records, fit.settings["scaling"]).records.weights
    trials = counts.sum(axis=1).astype(int)
    orderings = gammaln(trials + 1) - gammaln(counts + 1).sum(axis=1)

    located = fit.encoding.locate(survey.frame, "the data")
    located.index["previous"] = np.zeros(rows, np.int32)
    located.index["previous"][records.rows] = records.index.get("previous", 0)
    structure, effects = extended(structure, draws, located, rng)
    index = {name: located.index[name] for name in structure.indexes}
    if "arm" in records.index:
        index["arm"] = np.zeros(rows, np.int32)
        index["arm"][records.rows] = records.index["arm"]
    cell, example = combinations(list(index.values()))
    index = {name: codes[example] for name, codes in index.items()}
    cells = Cells(np.zeros((categories, len(example))), index)  # type: ignore[arg-type]
    cells = padded_cells(cells, bucket_size(len(example)))
    model = replace(structure.with_values(located.values), cells=cells)
    model = replace(model, family=likelihood_of(model.family, survey.encoding, structure.order))
    model = jax.device_put(as_floats(model, np.float32))

    binomial, shape = fit.encoding.family == "binomial", (len(jax.tree.leaves(draws)[0]), rows)
    replicated = np.empty(shape, np.int64 if binomial else np.int8)
    log_likelihood = np.empty(shape, np.float32)
    for at in range(shape[0]):
        position = Position(*jax.tree.map(itemgetter(at), (effects, draws.hypers)))
        by_cell = compiled(_log_probabilities)(position, model)
        logs = np.asarray(by_cell)[:, np.argsort(structure.order)][cell]
        log_likelihood[at] = weights * (orderings + (counts * logs).sum(axis=1))
        if binomial:
            replicated[at] = rng.binomial(trials, np.exp(np.minimum(logs[:, 1], 0)))
        else:
            replicated[at] = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
    observed = counts[:, 1] if binomial else counts.argmax(axis=1)
    return observed.astype(replicated.dtype), weights, replicated, log_likelihood
