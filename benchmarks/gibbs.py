"""Effective draws a second against tuned NumPyro NUTS: both compiled, warm-up counted.

Both sides fit the same posterior, in single chains of 1,000 draws. The effective size is the least
over parameters of the lesser of bulk and tail. It varies by a fifth or more from chain to chain, so
each side's is a mean over up to six chains; the note gives their number and seconds. The peer has
collapsed rows, float32, a parametrisation chosen for each term and a short warm-up. The small panel
(15 areas, 5 waves, 2,000 answers) and the long one (25, 24, 12,000) are invented. The posteriors
differ in one way: jaxrr's default model allows for jumps in areas, and its peer does not.
"""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from benchmarks import inputs
from benchmarks import numpyro_models as peers
from benchmarks.inputs import PANEL, Input
from benchmarks.measure import Comparison, peer_seconds, quick, timed, wanted
from benchmarks.numpyro_runs import (
    JUDGED_DRAWS,
    LONG_WARMUP,
    WARMUP,
    Draws,
    Run,
    Sampler,
    least_size,
)
from jaxrr.models.inference.labelling import labelled
from jaxrr.models.inference.preparation import Prepared
from jaxrr.runner.engines import one_chain
from jaxrr.runner.programs import jitted

DRAWS = 100 if quick() else 1000
GIBBS_WARMUP = 50
RUNS, RUNS_SECONDS = 1 if quick() else 6, 32
PEOPLE = 32  # in each domain, drawn from the survey's cells
GAUSSIAN, ALL, DOMAINS = "Gaussian terms", "all parameters", "domain estimates"
USUAL = {ALL: 10.0, DOMAINS: 10.0}
PUBLISHED = {"preset": "published", "method": "gibbs", "warmup": GIBBS_WARMUP}
DEFAULT = {"scaling": "sample", "calibrate": False}
UNLIKE_PULSE = {
    "small panel": {"areas": 15, "waves": 5, "answers": 2000, "stay": 0.8, "area_sd": 0.6},
    "long panel": {"areas": 25, "waves": 24, "answers": 12_000, "stay": 0.2, "area_sd": 0.3},
}


def compare() -> Iterator[Comparison]:
    for family in inputs.RESPONSES:
        targets = ({GAUSSIAN: 2.0} if family == "ordinal" else {}) | USUAL
        make = functools.partial(inputs.subsample, family)
        yield from _job(f"published {family}, 2% of {PANEL}", make, PUBLISHED, targets)
        for (name, sizes), phi in zip(UNLIKE_PULSE.items(), (0.2, 0.9), strict=True):
            make = functools.partial(inputs.invented, family, phi=phi, **sizes)
            yield from _job(f"published {family}, {name}", make, PUBLISHED, USUAL)
    make = functools.partial(inputs.subsample, "ordinal")
    settings = DEFAULT | {"warmup": GIBBS_WARMUP}
    yield from _job(f"default ordinal, 2% of {PANEL}", make, settings, USUAL)
    rows, areas = (20_000, 300) if quick() else (200_000, 3000)
    yield from _job(f"rare outcome, 0.2% of {rows:,}", lambda: inputs.rare(rows), {}, {ALL: 2.0})
    sizes = {"areas": areas, "waves": 12, "answers": 200_000, "stay": 0.1, "area_sd": 0.3}
    yield from _job(
        f"{areas:,} areas by 12 waves",
        lambda: inputs.invented("binary", phi=0.8, **sizes).without("unit"),
        DEFAULT,
        {ALL: 2.0},
    )


def _job(
    job: str, make: Callable[[], Input], settings: dict[str, Any], targets: dict[str, float]
) -> Iterator[Comparison]:
    if not any(wanted(f"{job}: {over}") for over in targets):
        return
    given = make()
    prepared = inputs.prepare(given, DRAWS, **settings)
    survey = peers.Survey(given.data, given.response, given.covariates, given.family, **given.roles)
    if published := "preset" in settings:
        peer = peers.published(survey, likely_sd=given.likely_sd)
    else:
        changes = peers.Changes(*inputs.changes(prepared.model))
        peer = peers.default(survey, *inputs.area_values(prepared.model), changes)
    sampler = Sampler(peer, WARMUP if published or not survey.has_areas else LONG_WARMUP)
    chain, compiling = _compiled_chain(prepared)
    ours = [run._replace(draws=_as_the_peers(run.draws, peer)) for run in _repeated(chain)]
    theirs = _repeated(lambda seed: sampler.run(seed, DRAWS, peer_seconds()))
    for over, target in targets.items():
        rate, note = effective_rate(ours, peer, over)
        peer_rate, peer_note = effective_rate(theirs, peer, over)
        yield Comparison(
            f"{job}: {over}",
            "least ESS/s",
            rate,
            "tuned NumPyro NUTS",
            peer_rate,
            target,
            higher_is_better=True,
            note=f"{prepared.engine.name} {note}; peer {peer_note}",
            compile_seconds=compiling,
            peer_compile_seconds=sampler.compile_seconds,
        )


def _repeated(run: Callable[[int], Run]) -> list[Run]:
    runs, start = [run(0)], time.perf_counter()
    while len(runs) < RUNS and time.perf_counter() - start + 2 * _seconds(runs[0]) < RUNS_SECONDS:
        runs.append(run(len(runs)))
    return runs


def _chain(key: jax.Array, model: Any, engine: Any) -> Any:
    return one_chain(key, model, engine)[0]


def _compiled_chain(prepared: Prepared) -> tuple[Callable[[int], Run], float]:
    """A function of the seed, and the seconds of compiling it."""
    with jax.enable_x64(prepared.double):
        fixed = jax.device_put((prepared.model, prepared.engine))
        chain, compiling = timed(lambda: jitted(_chain).lower(jax.random.key(0), *fixed).compile())

    def run(seed: int) -> Run:
        key = jax.random.key(seed)
        with jax.enable_x64(prepared.double):
            draws, seconds = timed(lambda: jax.device_get(chain(key, *fixed)))
        draws = jax.tree.map(lambda leaf: leaf[None], draws)
        own = replace(prepared.structure, against_baselines=False, about_mean_wave=False)
        variables = labelled(own, draws)
        return Run(
            {name: one.draws for name, one in variables.items()}, DRAWS, 0, seconds / DRAWS, 0
        )

    return run, compiling


def _as_the_peers(draws: Draws, peer: peers.Peer) -> Draws:
    """In the peer's shapes, and with its eigenvectors' signs."""
    shapes = {effect.name: peer.shape(effect) for effect in peer.effects}
    for effect in peer.effects:
        if effect.name == "spatial_effects":  # jaxrr gives it by area
            draws = draws | {effect.name: draws[effect.name] @ np.linalg.pinv(effect.columns).T}
    draws = {name: one.reshape(1, DRAWS, *shapes.get(name, [-1])) for name, one in draws.items()}
    for effect in peer.effects:
        if effect.name == "area_effects" and effect.columns is not None:
            signs = np.sign([column[abs(column).argmax()] for column in effect.columns.T])
            draws[effect.name] = draws[effect.name] * signs
    return draws


def _over(over: str, draws: Draws, peer: peers.Peer) -> Draws:
    effects = {effect.name: draws[effect.name] for effect in peer.effects}
    if over != DOMAINS:
        return draws if over == ALL else effects
    sizes = peer.survey.counts.sum(axis=1)
    cells = np.random.default_rng(0).choice(len(sizes), PEOPLE, p=sizes / sizes.sum())
    people = {name: codes[cells] for name, codes in peer.survey.index.items()}
    # Nobody has a previous answer in the first wave, so domains are of those who have none.
    people["previous"] = np.zeros_like(cells)
    one_chain = {name: one[0].astype(np.float32) for name, one in effects.items()}
    return {over: np.asarray(jax.lax.map(lambda one: peer.shares(one, people), one_chain))[None]}


def _seconds(run: Run) -> float:
    return run.warmup_seconds + DRAWS * run.draw_seconds


def effective_rate(runs: list[Run], peer: peers.Peer, over: str) -> tuple[float, str]:
    """The least effective draws a second in a chain of `DRAWS`, and how that was found."""
    seconds, count = np.mean([_seconds(run) for run in runs]), min(run.count for run in runs)
    note = f"{len(runs)} × {seconds:.3g} s"
    if divergences := sum(run.divergences for run in runs):
        note += f", {divergences} divergences"
    if count < JUDGED_DRAWS:
        return DRAWS / seconds, f"{note}, extrapolated as if every draw were effective"
    sizes = [least_size(_over(over, run.draws, peer)) * DRAWS / run.count for run in runs]
    return np.mean(sizes) / seconds, note + f", extrapolated from {count} draws" * (count < DRAWS)
