"""The first step from a survey to a posterior: the model, its cells, its engine and its floats."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxrr.core.model import Model
from jaxrr.errors import InputError
from jaxrr.linalg.nesting import with_nesting
from jaxrr.models.data.records import Records, bucket_size
from jaxrr.models.data.survey import Survey
from jaxrr.models.inference.calibration import calibration_bytes
from jaxrr.models.spec.checks import check_start
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.structure import (
    Capacity,
    Collapsed,
    Structure,
    as_floats,
    build_structure,
    padded_cells,
)
from jaxrr.runner.engines import ENGINES, Engine

BLOCK = 125  # draws that a chain makes at a time
SPARE_SDS = 5  # of padding, above the mean size of a sample


class Prepared(NamedTuple):
    """Everything that sampling and finishing need."""

    structure: Structure
    options: Options
    data: Collapsed
    model: Model  # padded, and in the float type that the engine needs
    engine: Engine

    @property
    def double(self) -> bool:
        """Whether the model is in float64."""
        return self.model.cells.counts.dtype == np.float64

    @property
    def capacity(self) -> Capacity:
        """The cells and steps that the model has room for."""
        return Capacity(self.model.cells.counts.shape[1], self.model.rows or 0)

    @property
    def calibrates(self) -> bool:
        """Whether finishing gives the draws the design's covariance."""
        return self.options.calibrated and self.data.design_effects is not None

    @property
    def finishing_bytes(self) -> float:
        """Roughly, the memory that finishing takes beside the draws."""
        return calibration_bytes(self.model) if self.calibrates else 0

    def with_data(self, data: Collapsed, capacity: Capacity) -> "Prepared":
        """Put another sample's cells, padded to this capacity, in the same model."""
        model = as_floats(_with_cells(self.model, data, capacity), self.model.cells.counts.dtype)
        return self._replace(data=data, model=model)


def prepare(
    survey: Survey, options: Options, block: int = BLOCK, pilots: Sequence[Records] = ()
) -> Prepared:
    """Build the model of a survey and choose how to sample it, refusing what cannot be fitted.

    Args:
        survey: the rows to fit or, with `pilots`, the population that samples will come from.
        options: which model to fit, and how.
        block: how many draws a chain makes at a time.
        pilots: some samples of the survey's records. The model then holds the first, and has room
            for nearly any other, so that all of them share one compiled program.
    """
    structure, encoding = build_structure(survey, options, *pilots[:1]), survey.encoding
    samples = [
        structure.collapse(one, survey.values, options) for one in pilots or [survey.records]
    ]
    data, sizes = samples[0], [structure.size(one.cells) for one in samples]
    model = structure.with_values(survey.values)
    if pilots:
        # Previous answers differ from sample to sample, so the population shows no nesting of them.
        index = {name: codes for name, codes in survey.records.index.items() if name != "previous"}
        model = _with_cells(with_nesting(model, index), data, _room_for(np.array(sizes)))
    else:
        model = with_nesting(_with_cells(model, data, Capacity(*map(bucket_size, sizes[0]))))
        model = replace(model, family=model.family.for_counts(np.asarray(model.cells.counts)))
    objects = not all(isinstance(prior, str) for prior in (options.priors or {}).values())
    if objects or encoding.terms or encoding.family.numeric or not encoding.family.named:
        check_start(as_floats(model, np.float64), encoding.response)
    answers = "randomized answers" if encoding.design else f"the {encoding.family.name} family"
    if encoding.design and not model.family.augmented:
        answers += " that are weighted, not binary or in a study"
    engine = _engine(options, model, answers, block)
    single = structure.centred and engine.tolerates_float32(model)
    double = structure.needs_double(data.cells) and not single
    model = as_floats(model, np.float64 if double else np.float32)
    return Prepared(structure, options, data, engine.with_hints(model), engine)


def _with_cells(model: Model, data: Collapsed, capacity: Capacity) -> Model:
    return replace(model, cells=padded_cells(data.cells, capacity.cells), rows=capacity.rows)


def _room_for(sizes: np.ndarray) -> Capacity:
    spread = np.maximum(sizes.std(axis=0, ddof=1), np.sqrt(sizes.mean(axis=0)))
    room = np.ceil((sizes.mean(axis=0) + SPARE_SDS * spread) / 64) * 64
    return Capacity(*map(int, np.maximum(room, sizes[0])))


def _engine(options: Options, model: Model, answers: str, block: int) -> Engine:
    if options.method == "auto":
        able = (kind for kind in ENGINES.values() if kind.refusal(model, answers) is None)
        # The published models keep their own sampler, however slowly it mixes.
        kind = next(kind for kind in able if options.published or kind.suits(model))
    elif refusal := (kind := ENGINES[options.method]).refusal(model, answers):
        raise InputError(f"method={options.method!r} {refusal}")
    usual = kind.published_warmup if options.published else kind.usual_warmup
    return kind(usual if options.warmup is None else options.warmup, block)
