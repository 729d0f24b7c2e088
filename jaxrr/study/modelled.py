"""A model as an estimator: the fits of many samples, padded to one shape and run side by side."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PyTree

from jaxrr.core.factors import Cells, Factor
from jaxrr.core.model import Model, Position
from jaxrr.models.data.encoding import Located
from jaxrr.models.data.records import Records, bucket_size, previous_answers, previous_records
from jaxrr.models.data.sample_totals import SampleTotals
from jaxrr.models.data.survey import Survey
from jaxrr.models.estimates.prediction import (
    Part,
    Shares,
    central_interval,
    lay_out,
    predict,
    with_own_noise,
)
from jaxrr.models.estimates.sampled import counts_own_answers, given_sample, mean_residuals
from jaxrr.models.inference.posterior import Posterior, thinned
from jaxrr.models.inference.preparation import Prepared, prepare
from jaxrr.models.inference.sampling import finish
from jaxrr.models.spec import stand_ins
from jaxrr.models.spec.profiles import with_borrowed_profiles
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.structure import (
    Capacity,
    Collapsed,
    as_floats,
)
from jaxrr.random.uniform import as_key
from jaxrr.runner.batches import in_threads, run_batch, workers
from jaxrr.runner.chains import Mixing, chain_bytes, check_fits
from jaxrr.runner.engines import Engine, one_chain, with_jumps_bound
from jaxrr.runner.limits import check_memory, cores
from jaxrr.study.mixing import mixing_of_estimates
from jaxrr.study.outcomes import Outcome, Replicate
from jaxrr.study.pieces import Pieces
from jaxrr.study.population import Population, positions, sampled
from jaxrr.survey.sampling import Sample

WARMUP, DRAWS = 128, 384  # of each fit: the average over replicates needs no long chains
PREDICTED_DRAWS = 512
LARGE_FRACTION, RESIDUAL_THINNING = 0.25, 8  # below that, few draws settle the sample's residuals
PILOT_KEY = np.zeros(2, int)
BYTES_A_SHARE = 33  # at the peak of a prediction, for each domain, category and draw


class _Job(NamedTuple):
    """What differs between the fits of one program."""

    key: Array
    cells: Cells
    areas: dict[str, Factor]


class _Sampled(NamedTuple):
    records: Records  # with the design's weights
    data: Collapsed
    areas: dict[str, Factor]  # with this sample's own profiles; empty if the model has no areas


def _with_areas(model: Model, areas: dict[str, Factor]) -> Model:
    """The factors keep their nesting, and take only the sample's values."""
    own = {name: replace(model.factors[name], values=one.values) for name, one in areas.items()}
    return replace(model, factors=model.factors | own)


def _fit(job: _Job, model: Model, engine: Engine) -> PyTree:
    model = replace(_with_areas(model, job.areas), cells=job.cells)
    draws, statistics = one_chain(as_key(job.key), model, engine)
    return jax.tree.map(lambda leaf: leaf.astype(np.float32), draws), statistics


def _check_domains(population: Population, draws: int) -> None:
    domains = max(max(family.average.shape) for family in population.families)
    categories = population.truth.shape[1]
    check_memory(
        cores() * BYTES_A_SHARE * domains * categories * draws,
        f"Estimating {domains:,} domains",
        "Use coarser `by` and `also_by`, or fewer draws.",
    )


class Modelled:
    """An estimator that fits a model to each sample, by the same steps as `jaxrr.fit`.

    Args:
        population: what the samples are drawn from.
        survey: the population as this model reads it.
        options: which model to fit, and how.
        ignored: what it is not told of the design: "weights", "strata" or "cluster".
        pilots: some samples, which decide the padding and the engine.
        level: that of its intervals.
    """

    def __init__(
        self,
        population: Population,
        survey: Survey,
        options: Options,
        ignored: set[str],
        pilots: Sequence[Sample],
        level: float,
    ) -> None:
        self.asked = options
        options = replace(options, warmup=WARMUP) if options.warmup is None else options
        self.population, self.survey, self.options = population, survey, options
        self.ignored, self.level = ignored, level
        draws, trials = options.draws or DRAWS, [self._records(one, PILOT_KEY) for one in pilots]
        estimating = stand_ins.for_estimates(survey, options)
        self.prepared = prepared = prepare(*estimating, draws, trials)
        self.structure, self.model, self.engine = (
            prepared.structure,
            prepared.model,
            prepared.engine,
        )
        finishing = workers() * prepared.finishing_bytes
        check_fits(self.model, workers() * options.chains, draws, finishing)
        _check_domains(population, min(options.chains * draws, PREDICTED_DRAWS))
        self.job_bytes = options.chains * chain_bytes(self.model, draws)
        records = survey.records
        cells = Located(records.index, survey.values, survey.encoding.times)
        self.parts = [
            list(lay_out(self.structure, cells, records.trials, family.finest, PREDICTED_DRAWS))
            for family in population.families
        ]
        self.pieces = [Pieces.of(records, family.finest) for family in population.families]

    @property
    def description(self) -> str:
        """Its line in a report."""
        options, terms = self.options, ", ".join(term.name for term in self.model.terms)
        calibrated = ", draws calibrated to the design" if options.calibrated else ""
        return (
            f"{self.engine.name}, {options.chains} × {self.engine.block:,} draws after "
            f"{self.engine.warmup:,}; weights scaled to the {options.weight_scaling} size"
            f"{calibrated}; terms: {terms}"
        )

    def _records(self, sample: Sample, key: np.ndarray) -> Records:
        unsaid = {"weights": np.ones(len(sample.rows)), "strata": None, "cluster": None}
        hidden: dict[str, Any] = {
            name.replace("cluster", "clusters"): unsaid[name] for name in self.ignored
        }
        records = sampled(self.survey.records, sample._replace(**hidden))
        records = self.population.randomize_answers(records, key)
        if "previous" in records.index and records.units is not None:
            # A design may take only some of a unit's answers, and then the others are unknown.
            before = previous_records(records.units, records.index["wave"])
            records.index["previous"] = previous_answers(records.answers, before)
        return records

    def _collapse(self, sample: Sample, key: np.ndarray) -> _Sampled:
        records = self._records(sample, key)
        factors = self.structure.with_profiles(records, self.survey.values).model.factors
        areas = {"area": factors["area"]} if "area" in factors else {}
        data = self.structure.collapse(records, self.survey.values, self.options)
        return _Sampled(records, data, areas)

    def _prepared(self, one: _Sampled, capacity: Capacity) -> Prepared:
        own = self.prepared._replace(model=_with_areas(self.model, one.areas))
        return own.with_data(one.data, capacity)

    def __call__(self, replicates: Sequence[Replicate], width: int) -> list[Outcome]:
        threads, chains = cores() // workers(), self.options.chains
        data = list(
            in_threads(lambda one: self._collapse(one.sample, one.key), replicates, threads)
        )
        capacity, dtype = self.prepared.capacity, self.model.cells.counts.dtype
        largest = np.max([self.structure.size(one.data.cells) for one in data], axis=0)
        if (largest > capacity).any():  # a freak sample costs a compilation, and loses no row
            capacity = Capacity(*(bucket_size(int(size)) for size in np.maximum(largest, capacity)))
        fits = [self._prepared(one, capacity) for one in data]
        jobs = [
            _Job(replicate.key + np.uint32(chain), fit.model.cells, as_floats(one.areas, dtype))
            for replicate, fit, one in zip(replicates, fits, data, strict=True)
            for chain in range(chains)
        ]
        jobs = [jobs[at % len(jobs)] for at in range(width * chains)]
        batch = jax.tree.map(lambda *leaves: np.stack(leaves), *jobs)
        with jax.enable_x64(self.prepared.double):
            shared = replace(self.model, rows=capacity.rows, most_jumps=self._most_jumps(fits))
            runs, seconds = run_batch(_fit, batch, shared, self.engine)

            def outcome(at: int) -> Outcome:
                own = jax.tree.map(lambda leaf: leaf[at * chains : (at + 1) * chains], runs)
                return self._outcome(replicates[at], fits[at], data[at], own, seconds / width)

            return list(in_threads(outcome, range(len(replicates)), threads))

    def _most_jumps(self, fits: Sequence[Prepared]) -> int | None:
        """The pilot's bound, if it has one, unless a sample needs more."""
        if self.model.most_jumps is None:
            return None
        models = self.model, *(with_jumps_bound(fit.model) for fit in fits)
        return max(model.most_jumps or 0 for model in models)

    def _outcome(
        self, replicate: Replicate, fit: Prepared, one: _Sampled, run: PyTree, seconds: float
    ) -> Outcome:
        start, (draws, statistics) = time.perf_counter(), run
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(draws)):
            return Outcome.failed(self.population, seconds, "the sampler failed numerically")
        kept = jax.tree.map(lambda leaf: leaf[None], thinned(draws, PREDICTED_DRAWS))
        figures, mixing = self._figures(replicate, fit, one, finish(fit, kept))
        seconds += time.perf_counter() - start
        return Outcome(
            figures,
            seconds,
            *mixing,
            divergences=np.sum(statistics.get("diverging", np.nan)),
            unsettled=1.0 - np.min(statistics.get("converged", np.nan)),
        )

    def _figures(
        self, replicate: Replicate, fit: Prepared, one: _Sampled, posterior: Posterior
    ) -> tuple[np.ndarray, Mixing]:
        """Predict each family's finest domains, and add them up into estimates and intervals."""
        kept, population = thinned(posterior.draws, PREDICTED_DRAWS), self.population
        rng, areas = np.random.default_rng(replicate.key), as_floats(one.areas, np.float32)
        kept = kept._replace(effects=with_borrowed_profiles(fit.model, kept.effects, rng))
        totals = SampleTotals.of(one.records)[0]
        places = positions(self.survey.records, replicate.sample)[0]
        known = [pieces.sampled(places, one.records, totals) for pieces in self.pieces]
        most, residuals = max(part.fraction.max() for part in known), None
        if most > 0 and counts_own_answers(self.survey.encoding, self.options.published):
            step = 1 if most > LARGE_FRACTION else RESIDUAL_THINNING
            some = jax.tree.map(lambda leaf: leaf[::step], kept)
            residuals = self._residuals(one.records, areas, some)
        figures, expected = np.empty((3, *population.truth.shape)), []
        spanning = [pieces.span_waves for pieces in self.pieces]
        each = zip(population.families, self.parts, known, spanning, strict=True)
        for family, parts, pieces, spans_waves in each:
            shares = _predicted(parts, areas, kept)
            expected.append(shares.expected)
            shares = shares if residuals is None else given_sample(shares, pieces, residuals)
            finest = with_own_noise(shares, rng, posterior.noise_effect(spans_waves))
            drawn = family.average.astype(np.float32) @ finest.reshape(len(finest), -1)
            interval = central_interval(drawn.reshape(-1, *finest.shape[1:]), self.level)
            estimates = family.average @ shares.expected.mean(axis=2, dtype=float)
            figures[:, family.places] = estimates, *interval
        sets = population.levels.values(), population.families
        return figures, mixing_of_estimates(*sets, expected, self.options.chains)

    def _residuals(self, records: Records, areas: dict[str, Factor], draws: Position) -> np.ndarray:
        encoding = self.survey.encoding
        cells = Located(records.index, self.survey.values, encoding.times)

        def predicted(counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
            parts = lay_out(self.structure, cells, counts, rows, PREDICTED_DRAWS)
            return _predicted(parts, areas, draws).expected.mean(axis=2, dtype=float)

        return mean_residuals(records, len(encoding.categories), predicted)


def _predicted(parts: Iterable[Part], areas: dict[str, Factor], draws: Position) -> Shares:
    own = (part._replace(model=_with_areas(part.model, areas)) for part in parts)
    return Shares(*map(np.concatenate, zip(*(predict(part, *draws) for part in own), strict=True)))
