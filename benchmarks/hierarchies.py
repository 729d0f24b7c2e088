"""Models with many groups: `jaxrr.fit` with its defaults, compiled, to its default effective size.

jaxrr fits twice in a fresh process on one core. Its time is the whole of the second call, compiling
is what the first took beyond that, and its peak is the process's. glmmTMB and gpboost are timed the
same way, and give a mode where jaxrr gives a posterior. glmmTMB has the faster of rows and
collapsed cells, and gpboost's best is the faster of its iterative and Cholesky solvers. A peer that
is not installed is skipped. NumPyro has the same posterior, non-centred and on collapsed cells,
with the field as differences between neighbours; it runs one chain for a bounded time, and is
judged as in `gibbs`. The clusters' and the counties' answers are invented. Each note gives two
estimates, jaxrr's and then the peer's, with their gap in posterior SDs.
"""

import gc
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import jaxrr
from benchmarks import gibbs, hierarchy_inputs, inputs, laplace_peers
from benchmarks import numpyro_models as peers
from benchmarks.hierarchy_inputs import AREAS, CLUSTERS, REAL_MAP, WAVES, Problem
from benchmarks.inputs import PANEL, Input
from benchmarks.measure import (
    Comparison,
    own_cache,
    peer_seconds,
    quick,
    real_data,
    run_process,
    timed,
    wanted,
)
from benchmarks.numpyro_runs import LONG_WARMUP, Sampler

CROSSED = {
    "crossed groups, 2,000 rows": 2000,
    f"crossed groups, 2% of {PANEL}": 20_000,
    f"crossed groups, all of {PANEL}": 3000 if quick() else None,
}
NEW_PROCESS = "crossed groups, 2,000 rows, in a new process once cached"
ONE_FIT = "import sys, jaxrr; print(jaxrr.fit(*sys.argv[1:]))"
REPEATS, MOST_ROWS_FOR_R = 3, 100_000
SLOPES = f"varying slopes by state, 2% of {PANEL}"
NESTED = f"{CLUSTERS:,} clusters in {AREAS:,} areas"
MAPPED = f"BYM2 on {'the counties' if REAL_MAP else 'a lattice'} by {WAVES} waves"
RANDOMIZED = f"randomized answers with (1 | id), {'misconduct' if real_data() else 'invented'}"
MOST_GB = 2
# Laplace's approximation shrinks an SD by some percent, which in a large survey is many of its SDs.
MOST_SDS, MOST_SHARE = 3, 0.15
SHORT_CHAIN = {"chains": 1, "warmup": 100, "draws": 100}


class Measured(NamedTuple):
    first: float
    seconds: float
    method: str
    ess: float
    mixed: bool
    estimates: dict[str, tuple[float, float]]  # the mean and SD of each slope and hyperparameter
    peak_gb: float

    @property
    def slope(self) -> str:
        """The first coefficient's name."""
        return next(iter(self.estimates))

    @property
    def note(self) -> str:
        reached = f"{self.method} reached {self.ess:.0f}" + " and had not mixed" * (not self.mixed)
        return f"{reached} in {self.seconds:.3g} s, and its first call took {self.first:.3g} s"

    def row(
        self, job: str, peer_name: str, peer: float, target: float | None, *notes: str, **rest: Any
    ) -> Comparison:
        """In seconds, unless another unit and figure are given."""
        own = {"unit": "s", "ours": self.seconds, "note": "; ".join([self.note, *notes])}
        own |= {"compile_seconds": max(self.first - self.seconds, 0), "peak_gb": self.peak_gb}
        return Comparison(job, peer_name=peer_name, peer=peer, target=target, **own | rest)

    def gaps(self, theirs: dict[str, float]) -> str:
        parts = []
        for name, peer in theirs.items():
            mean, sd = self.estimates[name]
            gap = abs(mean - peer)
            agree = gap <= max(MOST_SDS * sd, MOST_SHARE * abs(mean))
            verdict = "" if agree else ", so THE FITS DISAGREE"
            parts.append(f"{name} {mean:.3f} and {peer:.3f} ({gap / sd:.1f} SD{verdict})")
        return ", ".join(parts)


def compare() -> Iterator[Comparison]:
    for job in filter(wanted, [*CROSSED, SLOPES, NEW_PROCESS]):
        if not laplace_peers.has_glmmtmb():
            _skip(job, "PATH has no Rscript with glmmTMB")
        elif job == NEW_PROCESS:
            yield _new_process()
        elif job == SLOPES:
            yield _against_glmmtmb(job, hierarchy_inputs.slopes(), 1)
        else:
            yield _against_glmmtmb(job, hierarchy_inputs.crossed(CROSSED[job]), 3)
    yield from _clusters()
    if wanted(MAPPED):
        yield _counties()
    if wanted(RANDOMIZED):
        yield _misconduct()


def _skip(job: str, reason: str) -> None:
    print(f"hierarchies: {job}: skipped, since {reason}", file=sys.stderr)


def _against_glmmtmb(job: str, problem: Problem, target: float) -> Comparison:
    ours, (formula, data, _) = _measured(problem), problem
    ways = (True, False) if len(data) <= MOST_ROWS_FOR_R else (True,)
    fits = [laplace_peers.glmmtmb(formula, data, collapsed) for collapsed in ways]
    best = min(fits, key=lambda fit: fit.seconds)
    times = (
        f"{fit.seconds:.3g} s on {way}" for fit, way in zip(fits, ("cells", "rows"), strict=False)
    )
    gaps = ours.gaps({ours.slope: best.slope, "age_effects_sd": best.sd})
    notes = f"the peer took {' and '.join(times)}", gaps
    return ours.row(job, "glmmTMB", best.seconds, target, *notes, peer_peak_gb=best.peak_gb)


def _new_process() -> Comparison:
    formula, data, _ = hierarchy_inputs.crossed(2000)
    with tempfile.TemporaryDirectory() as name:
        data.to_csv(survey := Path(name, "a.csv"), index=False)
        command = [sys.executable, "-c", ONE_FIT, formula, survey]
        (first, _), *later = (run_process(command, **own_cache(name)) for _ in range(1 + REPEATS))
    peers = [laplace_peers.glmmtmb(formula, data, False, whole=True) for _ in range(REPEATS)]
    (seconds, peak), peer = min(later), min(peers)
    return Comparison(
        NEW_PROCESS,
        "s",
        seconds,
        "glmmTMB",
        peer.seconds,
        1 / 1.5,
        note=f"whole processes, the best of {REPEATS}",
        compile_seconds=first - seconds,
        peak_gb=peak,
        peer_peak_gb=peer.peak_gb,
    )


def _clusters() -> Iterator[Comparison]:
    usual, best, memory = (f"{NESTED}: {one}" for one in ("default peer", "best peer", "memory"))
    races = wanted(usual) or wanted(best)
    if races and not (races := laplace_peers.has_gpboost()):
        _skip(f"{NESTED}: time", "gpboost cannot be imported")
    if not (races or wanted(memory)):
        return
    ours = _measured(hierarchy_inputs.clusters())
    yield ours.row(memory, "the limit", MOST_GB, 1, unit="GB", ours=ours.peak_gb)
    if not races:
        return
    data = hierarchy_inputs.clusters().data
    fits = {method: laplace_peers.gpboost(data, method) for method in laplace_peers.GPBOOST_METHODS}
    for job, method in (usual, "default"), (best, min(fits, key=lambda one: fits[one].seconds)):
        fit = fits[method]
        gaps = ours.gaps({ours.slope: fit.slope, "area_effects_sd": fit.sd})
        yield ours.row(job, f"gpboost, {method}", fit.seconds, 1, gaps, peer_peak_gb=fit.peak_gb)


def spatial_peer(problem: Problem) -> peers.Peer:
    """The default model of `y ~ sex` on a map of more than 64 areas."""
    model = inputs.prepare(Input(problem.data, "y", ["sex"], "binary", problem.settings)).model
    survey = peers.Survey(problem.data, "y", ["sex"], "binary", **problem.settings)
    patterns, profiles, graph = inputs.sparse_area_values(model)
    field = peers.Field(graph.edges, graph.weights, graph.ridge, graph.part)
    changes = peers.Changes(*inputs.changes(model))
    effects = peers.default(survey, patterns, profiles, changes, field).effects
    # The waves do not differ, and so their effects too are best non-centred.
    return peers.Peer(survey, [effect._replace(likely_sd=0.0) for effect in effects])


def _counties() -> Comparison:
    problem = hierarchy_inputs.counties()
    ours, peer = _measured(problem), spatial_peer(problem)
    sampler = Sampler(peer, LONG_WARMUP)
    run = sampler.run(0, gibbs.DRAWS, peer_seconds())
    rate, note = gibbs.effective_rate([run], peer, gibbs.ALL)
    gaps = "it has no draws to compare"
    if run.count:
        names = {ours.slope: "coefficients", "spatial_effects_sd": "spatial_effects_sd"}
        gaps = ours.gaps({name: run.draws[site].mean() for name, site in names.items()})
    figures = {"unit": "least ESS/s", "ours": ours.ess / ours.seconds, "higher_is_better": True}
    figures["peer_compile_seconds"] = sampler.compile_seconds
    return ours.row(MAPPED, "tuned NumPyro NUTS", rate, 10, f"peer {note}", gaps, **figures)


def _misconduct() -> Comparison:
    problem = hierarchy_inputs.misconduct()
    ours, name = _measured(problem), 'method="nuts"'
    if ours.method == "nuts":
        return ours.row(RANDOMIZED, name, ours.seconds, None, "the default is its own peer")
    nuts = _measured(problem, "nuts")
    compared = "id_effects_sd", "Question_effects_sd"
    gaps = ours.gaps({one: nuts.estimates[one][0] for one in compared})
    figures = {"peer_compile_seconds": max(nuts.first - nuts.seconds, 0)}
    figures["peer_peak_gb"] = nuts.peak_gb
    return ours.row(RANDOMIZED, name, nuts.seconds, None, nuts.note, gaps, **figures)


def _measured(problem: Problem, method: str = "auto") -> Measured:
    with tempfile.TemporaryDirectory() as name:
        survey, result = Path(name, "a.pickle"), Path(name, "b.json")
        # Made here, so that the whole of Pulse is no part of the peak.
        pd.to_pickle(problem, survey)
        peak = run_process([sys.executable, "-m", __name__, survey, method, result])[1]
        return Measured(*json.loads(result.read_text()), peak)


def _fit_twice(problem: Problem, method: str) -> list[object]:
    settings = problem.settings | {"method": method} | (SHORT_CHAIN if quick() else {})

    def work() -> object:
        return jaxrr.fit(problem.formula, problem.data, **settings)

    first = timed(work)[1]
    gc.collect()
    fit, seconds = timed(work)
    table, variables = fit.summary(), fit.posterior.variables
    slopes = variables["coefficients"].labels["coefficient"] if "coefficients" in variables else []
    names = [*slopes, *(name for name in variables if name.endswith("_sd"))]
    estimates = {name: table.loc[name, ["mean", "sd"]].tolist() for name in names}
    reached = float(table["ess"].min())
    return [first, seconds, fit.posterior.method, reached, fit.warning is None, estimates]


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxrr.errors.MixingWarning)
    Path(sys.argv[3]).write_text(json.dumps(_fit_twice(pd.read_pickle(sys.argv[1]), sys.argv[2])))
