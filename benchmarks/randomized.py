"""A sensitive proportion: the latent Gibbs sampler, exact posteriors, and a cold command."""

import sys
from collections.abc import Iterator

import jax
import numpy as np
from scipy import optimize, special

import jaxrr
from benchmarks.measure import Comparison, best_seconds, quick, run_process, timed, wanted
from jaxrr.kernels import run_chain, warner_gibbs
from jaxrr.randomized.sampled import CPU_WIDTH
from jaxrr.runner.batches import cores, map_jobs

CHAINS, STEPS, P = 10_000, 300, 0.8
POSTERIORS = 100 if quick() else 10_000
EXACT = f"{POSTERIORS:,} exact posteriors with HPD intervals"
COLD = "jaxrr prevalence from the shell, cold"


def compare() -> Iterator[Comparison]:
    for yes, n, target in [(20, 50, 2), (800, 2000, None)]:
        if wanted(job := f"{CHAINS:,} latent Gibbs chains of {STEPS} steps, n = {n:,}"):
            yield _gibbs(job, yes, n, target)
    yield from (work() for job, work in [(EXACT, _exact), (COLD, _cold)] if wanted(job))


def _chain(number: jax.Array, yes: float, n: float) -> jax.Array:
    algorithm = warner_gibbs(yes, n, P)
    key = jax.random.fold_in(jax.random.key(0), number)
    return run_chain(key, algorithm, algorithm.init(0.5), STEPS)[1]


def _numpy_chains(yes: int, n: int) -> np.ndarray:
    generator = np.random.default_rng(0)
    draws, share = np.empty((STEPS, CHAINS)), np.full(CHAINS, 0.5)
    for step in range(STEPS):
        of_yes = P * share + (1 - P) * (1 - share)
        z = generator.binomial(yes, P * share / of_yes)
        w = generator.binomial(n - yes, P * (1 - share) / (1 - of_yes))
        draws[step] = share = generator.beta(z + n - yes - w + 1, yes - z + w + 1)
    return draws.T


def _gibbs(job: str, yes: int, n: int, target: float | None) -> Comparison:
    def ours() -> np.ndarray:
        jobs = np.arange(CHAINS)
        return map_jobs(
            _chain, jobs, float(yes), float(n), job_bytes=16 * STEPS, cpu_width=CPU_WIDTH
        )

    draws, first = timed(ours)
    np.testing.assert_allclose(np.mean(draws), _numpy_chains(yes, n).mean(), atol=1e-3)
    return Comparison(
        job,
        "s",
        best_seconds(ours, 3),
        "vectorised NumPy",
        best_seconds(lambda: _numpy_chains(yes, n), 3),
        target,
        note=f"on {cores()} cores against NumPy's one; the first call took {first:.1f} s",
    )


def _scipy_posterior(yes: int, n: int) -> list[float]:
    """The truncated Beta, through `scipy.special`, which is far quicker than `scipy.stats`."""
    a, b, slope, intercept = yes + 1, n - yes + 1, 2 * P - 1, 1 - P
    below, above = special.betainc(a + np.arange(3)[:, None], b, [intercept, P]).T
    mass = above - below
    first = a / (a + b) * mass[1] / mass[0]
    second = a * (a + 1) / (a + b) / (a + b + 1) * mass[2] / mass[0]

    def interval(tail: float) -> np.ndarray:
        return special.betaincinv(a, b, below[0] + mass[0] * np.array([tail, tail + 0.95]))

    best = optimize.minimize_scalar(
        lambda tail: np.ptp(interval(tail)), bounds=(0, 0.05), options={"xatol": 1e-7}
    )
    low, high = (interval(best.x) - intercept) / slope
    return [(first - intercept) / slope, (second - first**2) ** 0.5 / slope, low, high]


def _exact() -> Comparison:
    generator = np.random.default_rng(0)
    n = generator.integers(20, 2000, POSTERIORS)
    yes = generator.binomial(n, generator.uniform(1 - P, P, POSTERIORS))

    def ours() -> object:
        return jaxrr.prevalence(yes=yes, n=n, design=jaxrr.designs.Warner(P)).summary()

    theirs, seconds = timed(lambda: [_scipy_posterior(*one) for one in zip(yes, n, strict=True)])
    np.testing.assert_allclose(ours(), theirs, atol=2e-5)
    return Comparison(EXACT, "s", best_seconds(ours), "a loop over scipy.special", seconds, 20)


def _cold() -> Comparison:
    command = [
        "-m",
        "jaxrr",
        "prevalence",
        "--yes",
        "20",
        "--n",
        "50",
        "--design",
        "warner",
        "--p",
        "0.8",
    ]
    ours, peer = (
        min(run_process([sys.executable, *arguments])[0] for _ in range(3))
        for arguments in (command, ["-c", "import jax, pandas"])
    )
    return Comparison(COLD, "s", ours, "importing jax and pandas", peer, 1 / 1.5)
