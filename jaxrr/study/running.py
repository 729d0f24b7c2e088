"""Running a study's replicates: batches on every core or device, and a share on each host."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from jaxrr.runner.batches import (
    in_batches,
    in_threads,
    most_on_a_device,
    single_threaded_algebra,
    workers,
)
from jaxrr.runner.engines import keys_from
from jaxrr.runner.limits import cores
from jaxrr.runner.programs import on_cpu
from jaxrr.runner.progress import progress_bar
from jaxrr.study.domains import MAIN
from jaxrr.study.outcomes import Estimator, Outcome, Replicate
from jaxrr.study.population import Population
from jaxrr.study.store import Store, Stored
from jaxrr.survey.sampling import Plan, Sample, SamplingDesign

MOST_AT_ONCE = 100  # replicates on one device, which are stored together


@dataclass(frozen=True, eq=False)
class Setup:
    """All that decides a study's replicates."""

    population: Population
    design: SamplingDesign
    plan: Plan
    pilots: Sequence[Sample]
    estimators: Mapping[str, Estimator]
    seed: int
    level: float

    def replicate(self, number: int) -> Replicate:
        """Draw the sample of this number, which depends only on it and the seed."""
        sample_key, fit_key = keys_from(self.seed, number, count=2)
        return Replicate(number, self.plan.draw(np.random.default_rng(sample_key)), fit_key)


def run_one(setup: Setup, name: str, number: int) -> Outcome:
    """Compute one estimator's outcome in one replicate, as it would be stored."""
    drawn = setup.replicate(number)
    [outcome] = setup.estimators[name]([drawn], 1)
    return _checked(setup.population, outcome, setup.population.sample_sizes(drawn.sample))


def run_replicates(setup: Setup, store: Store, replicates: int, progress: bool | None) -> None:
    """Run and store this host's share of the missing replicates, and wait for the rest."""
    population, estimators = setup.population, setup.estimators
    own = range(jax.process_index(), replicates, jax.process_count())
    pending, names = [number for number in own if not store.has(number)], list(estimators)
    # The width does not follow the number of replicates, so that changing it compiles nothing.
    most = most_on_a_device(max(one.job_bytes for one in estimators.values()))
    width = jax.local_device_count() * min(most, MOST_AT_ONCE)
    # Beside an accelerator, the estimators compile together and finish while another samples.
    together = 1 if on_cpu() else min(len(names), cores())

    def run(batch: tuple[int, np.ndarray]) -> int:
        drawn = [setup.replicate(int(number)) for number in batch[1]]
        # Batches start at different estimators, so that the first ones compile different programs.
        shift = batch[0] % workers() * len(names) // workers()
        order = names[shift:] + names[:shift]
        found = in_threads(lambda name: estimators[name](drawn, width), order, together)
        outcomes = dict(zip(order, found, strict=True))
        for at, one in enumerate(drawn):
            sizes = population.sample_sizes(one.sample)
            checked = [_checked(population, outcomes[name][at], sizes) for name in names]
            store.write(one.number, Stored(sizes, checked))
        return len(drawn)

    with single_threaded_algebra(), progress_bar("Replicates", progress) as report:
        report(done := len(own) - len(pending), len(own))
        for count in in_threads(run, enumerate(in_batches(pending, width)), workers()):
            report(done := done + count, len(own))
    for number in range(replicates):
        # If another host dies, `jax.distributed` ends this one too.
        while jax.process_count() > 1 and not store.has(number):
            time.sleep(0.5)


def _checked(population: Population, outcome: Outcome, sizes: np.ndarray) -> Outcome:
    """An estimator may not improve its score by passing over a domain that has a sample."""
    main = population.levels[MAIN].place
    lacking = ~np.isfinite(outcome.figures[0, main]).all(axis=1) & (sizes[main] > 0)
    if outcome.error or not lacking.any():
        return outcome
    error = f"no estimate for {lacking.sum():,} of the domains that have a sample"
    return Outcome.failed(population, outcome.seconds, error)
