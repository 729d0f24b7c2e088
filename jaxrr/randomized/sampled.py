"""Posteriors by simulation: every chain of every group is one job for the runner."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrr import diagnostics
from jaxrr.errors import InputError
from jaxrr.kernels.chain import run_chain
from jaxrr.kernels.proportion.blocked import proportion_blocked
from jaxrr.kernels.proportion.grid import proportion_grid
from jaxrr.kernels.proportion.latent import proportion_gibbs
from jaxrr.kernels.proportion.shares import shares_slice
from jaxrr.randomized.misfit import likeliest_shares
from jaxrr.randomized.model import Model
from jaxrr.runner.batches import map_jobs

CPU_WIDTH = 2500
MOST_BLOCKED_ANSWERS = 20_000  # a blocked step costs in proportion to the latent counts' SD
MOST_VALUES = 2 * 10**8


class Sampler(NamedTuple):
    """A kernel with its default warm-up and thinning, and whether it draws latent counts."""

    kernel: Callable[..., Any]
    warmup: int
    thin: int
    latent: bool = False


SAMPLERS = {
    "grid": Sampler(proportion_grid, warmup=0, thin=1),
    "gibbs": Sampler(proportion_gibbs, warmup=5000, thin=10, latent=True),
    "blocked": Sampler(proportion_blocked, warmup=5000, thin=10, latent=True),
    "slice": Sampler(shares_slice, warmup=200, thin=2),
}


class Run(NamedTuple):
    """The seed, number and length of the chains. None takes the sampler's own default."""

    seed: int = 0
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    thin: int | None = None


@dataclass(frozen=True)
class SampledPosterior:
    """The posterior of each group, represented by draws.

    Its statistics are shaped [group, parameter, ...].
    """

    draws: np.ndarray  # [chain, draw, group, quantity]: the parameters, then any latent counts
    parameters: int

    def summary(self, level: float) -> dict[str, np.ndarray]:
        """Return summaries and diagnostics by name, of the parameters and any latent counts."""
        summary = diagnostics.summarise(self.draws, level)
        spectral = diagnostics.spectral_size(self.draws)
        geweke_z, geweke_p = diagnostics.geweke(self.draws)
        with np.errstate(invalid="ignore", divide="ignore"):
            summary["mc_error"] = summary["sd"] / np.sqrt(spectral)
        return summary | {"spectral_ess": spectral, "geweke_z": geweke_z, "geweke_p": geweke_p}

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return the quantiles at these probabilities, shaped [group, parameter, level]."""
        return np.moveaxis(np.quantile(self.draws[..., : self.parameters], levels, (0, 1)), 0, -1)

    def histogram(self, group: int, parameter: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges and densities of 40 bins of one parameter's draws in one group."""
        densities, edges = np.histogram(self.draws[:, :, group, parameter], 40, density=True)
        return edges, densities

    def difference(self, first: int, second: int, parameter: int, level: float) -> list[float]:
        """Summarise a parameter in the first group minus the same in the second.

        The result lists the mean, the SD, the ends of the HPD interval and P(difference > 0).
        """
        gap = self.draws[:, :, first, parameter] - self.draws[:, :, second, parameter]
        return [gap.mean(), gap.std(ddof=1), *diagnostics.hpd(gap, level), np.mean(gap > 0)]


def sample(method: str, counts: np.ndarray, model: Model, run: Run) -> SampledPosterior:
    """Sample each group's posterior, and refuse chains that have not mixed.

    Unless `run.thin` is given, groups that mix slowly are first run again for ten times as long.
    """
    _check(method, counts, model, run)
    parameters = len(model.names)
    draws = draw(method, counts, model, run)
    if method == "grid":
        return SampledPosterior(draws, parameters)
    thin = run.thin or SAMPLERS[method].thin
    size, r_hat = _mixing(draws[..., :parameters])
    slow = ~((size >= run.chains * run.draws / 10) & (r_hat <= 1.01))
    if run.thin is None and slow.any():
        thin *= 10
        warmup = max(run.warmup or 0, 10 * SAMPLERS[method].warmup)
        longer = run._replace(warmup=warmup, thin=thin)
        draws[:, :, slow] = draw(method, counts, model, longer, np.flatnonzero(slow))
        size, r_hat = _mixing(draws[..., :parameters])
    if not np.all((size >= 100) & (r_hat <= 1.05)):
        other = " Use method='exact', which needs no mixing, or raise" if model.unknowns < 3 else ""
        raise InputError(
            f"The {method} sampler has not mixed, so its draws are not the posterior: keeping one"
            f" step in {thin:,}, the effective size is {np.nan_to_num(size).min():.0f} (100 is"
            f" needed) and R-hat is {r_hat.max():.2f} (1.05 is allowed).{other or ' Raise'} `thin`"
            " or `draws`."
        )
    return SampledPosterior(draws, parameters)


def draw(
    method: str, counts: np.ndarray, model: Model, run: Run, groups: np.ndarray | None = None
) -> np.ndarray:
    """Run the chains of these groups, or of all, from dispersed starts and with no check of mixing.

    The draws are shaped [chain, draw, group, quantity].
    """
    sampler = SAMPLERS[method]
    groups = np.arange(len(counts)) if groups is None else groups
    group, chain = np.repeat(groups, run.chains), np.tile(np.arange(run.chains), len(groups))
    if method == "slice":
        centre, directions = (np.repeat(one, run.chains, 0) for one in _axes(counts[groups], model))
        start, prior = _dispersed(centre, directions, run.seed), model.prior
        options: tuple[np.ndarray, ...] = (directions,)
    else:
        start, prior, options = (chain + 0.5) / run.chains, model.prior[::-1].copy(), ()
    warmup = sampler.warmup if run.warmup is None else run.warmup
    with jax.enable_x64():
        kept = map_jobs(
            _chain_of(sampler.kernel, run.draws),
            (group * run.chains + chain, counts[group], start, options),
            *(run.seed, model.matrix, prior, warmup, run.thin or sampler.thin),
            job_bytes=32 * (run.draws * model.matrix.shape[2] + 1000),
            cpu_width=CPU_WIDTH,
        )
    if method == "slice" and len(model.names) == 1:
        kept = kept[..., 1:]
    return kept.reshape(len(groups), run.chains, run.draws, -1).transpose(1, 2, 0, 3)


@functools.lru_cache(maxsize=32)
def _chain_of(kernel: Callable[..., Any], draws: int) -> Callable[..., jax.Array]:
    """The same object each time, so that its compiled program is found again."""
    return functools.partial(_chain, kernel, draws)


def _chain(kernel: Callable[..., Any], draws: int, job: Any, *shared: Any) -> jax.Array:
    def keep(state: Any, latent: Any) -> jax.Array:
        return jax.numpy.hstack([state.position, *(latent or ())])

    (number, counts, start, options), (seed, matrix, prior, warmup, thin) = job, shared
    algorithm = kernel(counts, matrix, prior, *options)
    key = jax.random.fold_in(jax.random.key(seed), number)
    return run_chain(key, algorithm, algorithm.init(start), draws, warmup, thin, keep)[1]


def _axes(counts: np.ndarray, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Each group's centre, and directions [group, direction, truth] that whiten it."""
    centre, covariance = likeliest_shares(counts, model.matrix, np.maximum(model.prior, 1))
    # Smallest first, so that a share pressed against zero is moved by few directions.
    order = np.argsort(centre)
    rows = np.arange(len(order))[:, None, None]
    root = np.linalg.cholesky(covariance[rows, order[:, :-1, None], order[:, None, :-1]]).mT
    directions = np.concatenate([root, -root.sum(2, keepdims=True)], axis=2)
    return centre, np.take_along_axis(directions, np.argsort(order)[:, None], 2)


def _dispersed(centre: np.ndarray, directions: np.ndarray, seed: int) -> np.ndarray:
    noise = 3 * np.random.default_rng(seed).normal(size=directions.shape[:2])
    start = np.maximum(centre + np.einsum("jd,jdt->jt", noise, directions), centre / 10)
    return start / start.sum(1, keepdims=True)


def _mixing(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    summary = diagnostics.summarise(draws)
    return summary["ess"].min(1), summary["r_hat"].max(1)


def _check(method: str, counts: np.ndarray, model: Model, run: Run) -> None:
    for (name, value), least in zip(run._asdict().items(), (0, 1, 20, 0, 1), strict=True):
        if value is not None and not (
            isinstance(value, int | np.integer) and least <= value < 2**31
        ):
            raise InputError(f"{name} must be a whole number from {least} to 2^31, not {value!r}.")
    if run.chains * run.draws * len(counts) * (len(model.names) + 2) > MOST_VALUES:
        raise InputError(
            f"The draws would be over {MOST_VALUES:,} numbers. Ask for fewer chains or draws."
        )
    if model.square or (method != "slice" and len(model.names) > 1):
        raise InputError(f"The {method} sampler cannot fit this design. Leave `method` out.")
    if SAMPLERS[method].latent and np.any(counts % 1):
        raise InputError(
            "Latent counts need whole numbers of answers, and weights make them fractional."
            " Use method='exact' or 'grid'."
        )
    if method == "blocked" and counts.sum((1, 2)).max() > MOST_BLOCKED_ANSWERS:
        raise InputError(
            f"The blocked sampler slows as n grows, and takes up to {MOST_BLOCKED_ANSWERS:,}"
            " answers. Use method='exact', 'grid' or 'gibbs'."
        )
