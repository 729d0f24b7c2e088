"""Simulation-based calibration: `python -m benchmarks.calibration [REPLICATES] [THIN]`.

Parameters are drawn from their priors and answers from the parameters, here and in NumPy. If the
kernel is right, the rank of every true value among its posterior draws is uniform (Talts et al.,
2018). So are the ranks of functions of several parameters, which test how they vary together.
Gibbs fits the families that it can, and NUTS the others.
"""

import dataclasses
import functools
import sys
from typing import NamedTuple

import jax
import numpy as np
from scipy import special, stats

from jaxrr import designs, kernels
from jaxrr.core.model import LIKELIHOOD, Position
from jaxrr.core.priors.hyperpriors import Correlation
from jaxrr.kernels import Cells, Factor, HalfNormal, Model, Term, Uniform
from jaxrr.runner.batches import map_jobs

FAMILIES = ("binary", "ordinal", "nominal", "slopes", "map")
NUTS_FAMILIES = ("cumulative", "lie detector", "forced nominal", "slopes by NUTS", "map by NUTS")
_BINARY = ("binary", "lie detector", "slopes", "map")
TIMES = np.array([0, 1, 3, 4], np.float32)
AREAS, PATTERNS = 4, 3
NEIGHBOURS = np.array([[0, 2], [2, 3]])  # and area 1 is an island
UNITS = 4  # in each cell, on average
DRAWS = 15


class Simulated(NamedTuple):
    model: Model
    truth: Position  # with a first axis of replicates, as the counts have
    counts: np.ndarray
    gibbs: bool  # or else NUTS


def example(family: str) -> Model:
    """Between them, the examples have every prior, on valued and on indicator terms."""
    sd, first_sd = HalfNormal(0.8), HalfNormal(1.5)
    normal, exchangeable = kernels.Normal(0.3, 0.7), kernels.Exchangeable(sd)
    stationary = kernels.Stationary(sd, Uniform(0.0, 0.99))
    autoregressive = kernels.AutoRegressive(sd, Uniform(-1.0, 1.0), first_sd)
    slopes = (kernels.INTERCEPT, kernels.Multiplier("pattern", 0), kernels.Multiplier("pattern", 1))
    terms = {
        "binary": (
            Term("slopes", "pattern", normal, (0, 1)),
            Term("basis", "area", autoregressive, (0, 1), by_wave=True),
        ),
        "ordinal": (
            Term("cutpoints", "constant", normal, by_step=True),
            Term("slopes", "pattern", exchangeable, (0, 1), by_step=True),
            Term("area", "area", exchangeable),
            Term("walk", "constant", kernels.RandomWalk(sd), by_wave=True, by_step=True),
            Term("trend", "constant", stationary, by_wave=True),
        ),
        "nominal": (
            Term("pattern", "pattern", normal),
            Term("area", "area", kernels.Exchangeable(sd, each_wave=True), by_wave=True),
        ),
        "slopes": (
            Term("heavy", "pattern", kernels.StudentT(4.0, normal), (0, 1)),
            Term("area", "area", kernels.Correlated((sd, sd, sd), 2.0), slopes=slopes),
            Term("wave slope", "week", exchangeable, slopes=slopes[1:2]),
        ),
        "map": (
            Term("Intercept", "constant", normal),
            Term("field", "area", kernels.Icar(first_sd, kernels.Graph.of(AREAS, NEIGHBOURS))),
            Term("cluster", "cluster", kernels.StudentT(4.0, exchangeable)),
            Term("area", "area", exchangeable),
        ),
        "cumulative": (
            Term("cutpoints", "pattern", kernels.Normal(0.3, 1.5), by_step=True),
            Term("trend", "constant", stationary, by_wave=True),
        ),
        "lie detector": (
            Term("slopes", "pattern", normal, (0, 1)),
            Term("area", "area", exchangeable),
        ),
        "forced nominal": (Term("area", "area", exchangeable),),
    }[family := family.removesuffix(" by NUTS")]
    rng = np.random.default_rng(0)
    factors = {
        "constant": Factor(1),
        "pattern": Factor(PATTERNS, rng.normal(0.5, 1, (PATTERNS, 2)).astype(np.float32)),
        "area": Factor(AREAS, rng.normal(0.5, 1, (AREAS, 2)).astype(np.float32)),
    }
    if family == "slopes":
        multipliers, offset = (
            np.float32(rng.normal(0.3, 0.8, n)) for n in [(PATTERNS, 2), PATTERNS]
        )
        factors["pattern"] = dataclasses.replace(
            factors["pattern"], multipliers=multipliers, offset=offset
        )
    factors |= {"week": Factor(len(TIMES)), "cluster": Factor(2 * AREAS)}
    grid = np.indices((len(TIMES), AREAS, PATTERNS), np.int32).reshape(3, -1)
    # Each wave misses an area, so that no rotation makes a term's likelihood diagonal.
    grid = grid[:, grid[0] != grid[1]]
    counts = np.zeros((2 if family in _BINARY else 3, grid.shape[1]), np.float32)
    index = dict(zip(("wave", "area", "pattern"), grid, strict=True)) | {"arm": grid[0] % 2}
    index |= {"week": grid[0], "cluster": 2 * grid[1] + grid[0] // 2}
    kind = kernels.StickBreaking() if "nominal" in family else kernels.Sequential()
    kind = kernels.Cumulative() if family == "cumulative" else kind
    model = Model(Cells(counts, index), factors, terms, _behind_design(kind, family), TIMES)
    return kernels.with_nesting(model, index)


def _behind_design(truth: kernels.Categorical, family: str) -> kernels.Categorical:
    if family == "lie detector":
        return kernels.Randomized(truth, *np.float32(designs.LieDetector((0.2, 0.8)).randomization))
    if family == "forced nominal":
        forced = designs.Matrix.forced([0.05, 0.1, 0.2])
        return kernels.Randomized(truth, np.float32(forced.randomization.base))
    return truth


def _draw_hyper(rng: np.random.Generator, prior: object, shape: tuple[int, ...]) -> np.ndarray:
    if isinstance(prior, HalfNormal):
        return np.abs(rng.normal(0, prior.scale, shape))
    if isinstance(prior, Correlation):
        return 2 * rng.beta(prior.shape, prior.shape, shape) - 1
    return rng.uniform(prior.low, prior.high, shape)


def _draw_effects(rng: np.random.Generator, prior: object, hyper: dict, shape: tuple) -> np.ndarray:
    """Autoregressions are run through every unit of time, and read at the waves."""
    if isinstance(prior, kernels.Normal):
        return rng.normal(prior.mean, prior.sd, shape)
    if isinstance(prior, kernels.Exchangeable):
        return rng.normal(0, hyper["sd"], shape)
    if isinstance(prior, kernels.StudentT):
        own = prior.scale
        return own.centre + (hyper["sd"] if hyper else own.sd) * rng.standard_t(prior.df, shape)
    if isinstance(prior, kernels.Correlated):
        first, second, third = rng.normal(size=(3, shape[0], 1, *shape[2:]))
        a, b, c = (hyper[f"cor_{pair}"] for pair in ("0_1", "0_2", "1_2"))
        third = b * first + np.sqrt(1 - b**2) * (c * second + np.sqrt(1 - c**2) * third)
        second = a * first + np.sqrt(1 - a**2) * second
        return np.hstack([hyper["sd"] * first, hyper["sd_1"] * second, hyper["sd_2"] * third])
    if isinstance(prior, kernels.Icar):
        # Along a path the differences are independent. Its variances are then 5/9, 2/9 and 5/9.
        path, field = rng.normal(size=(*shape[:3], 3)).cumsum(axis=3), np.zeros(shape)
        field[..., [0, 2, 3]] = path - path.mean(axis=3, keepdims=True)
        field[..., 1] = (typical := (50 / 729) ** (1 / 6)) * rng.normal(size=shape[:3])
        return hyper["sd"] * field / typical
    if isinstance(prior, kernels.RandomWalk):
        steps = rng.normal(0, hyper["sd"], (shape[0], int(TIMES[-1]) + 1, *shape[2:]))
        return steps.cumsum(axis=1)[:, TIMES.astype(int)]
    sd, phi, one_wave = hyper["sd"], hyper["phi"], (shape[0], 1, *shape[2:])
    path = [rng.normal(0, hyper.get("first_sd", sd), one_wave)]
    innovation = sd * np.sqrt(1 - phi**2) if isinstance(prior, kernels.Stationary) else sd
    for _ in range(int(TIMES[-1])):
        path.append(rng.normal(phi * path[-1], innovation))
    return np.concatenate(path, axis=1)[:, TIMES.astype(int)]


def _answer_probabilities(model: Model, position: Position) -> np.ndarray:
    truths = _probabilities(model, position.effects)
    if not isinstance(model.family, kernels.Randomized):
        return truths
    matrix = model.family.base
    if model.family.slope is not None:
        matrix = matrix + position.hypers[LIKELIHOOD]["nuisance"] * model.family.slope
    by_cell = matrix[..., model.cells.index["arm"] % len(model.family.base), :, :]
    said = (by_cell * truths[..., None, :]).sum(-1)
    return said / said.sum(-1, keepdims=True)


def _probabilities(model: Model, effects: dict[str, np.ndarray]) -> np.ndarray:
    """[..., cell, category], from effects with any leading axes."""
    index, pattern = model.cells.index, model.factors["pattern"]
    logits = 0.0 if pattern.offset is None else pattern.offset[index["pattern"], None]
    for term in model.terms:
        factor = model.factors[term.factor]
        values = np.eye(factor.levels) if term.columns is None else factor.values[:, term.columns]
        values = values[index.get(term.factor, 0 * index["wave"])]
        for at, slope in enumerate(term.slopes):
            by_cell = effects[term.name][..., at + index["wave"] * term.by_wave, :, :]
            part = (by_cell * values[:, None, :]).sum(-1)
            if slope != kernels.INTERCEPT:
                part *= pattern.multipliers[index["pattern"], slope.column, None]
            logits = logits + part
    passing = special.expit(-logits if model.family.separate else logits)
    one = np.ones_like(passing[..., :1])
    if model.ordered:
        return np.concatenate([one, passing], -1) - np.concatenate([passing, 0 * one], -1)
    reached = np.cumprod(np.concatenate([one, passing], axis=-1), axis=-1)
    return reached * np.concatenate([1 - passing, one], axis=-1)


def simulate(family: str, replicates: int, seed: int = 0) -> Simulated:
    model, rng, truth = example(family), np.random.default_rng(seed), Position({}, {})
    for term in model.terms:
        hyper = truth.hypers[term.name] = {
            name: _draw_hyper(rng, prior, (replicates, *model.hyper_shape(term)))
            for name, prior in term.prior.hyperpriors.items()
        }
        shape = (replicates, *model.shape(term))
        truth.effects[term.name] = _draw_effects(rng, term.prior, hyper, shape)
    truth.effects.update({k: np.sort(truth.effects[k], axis=2)[:, :, ::-1] for k in model.ordered})
    if LIKELIHOOD in model.hyperpriors:
        truth.hypers[LIKELIHOOD] = {"nuisance": rng.uniform(size=(replicates, 1, 1, 1))}
    shares = _answer_probabilities(model, truth)
    counts = rng.multinomial(rng.poisson(UNITS, shares.shape[:2]), shares)
    return Simulated(model, truth, counts.swapaxes(1, 2).astype(np.float32), family in FAMILIES)


def _fit(job: tuple, model: Model, thin: int, gibbs: bool) -> Position:
    seed, counts = job
    start_key, key = jax.random.split(jax.random.key(seed))
    model = dataclasses.replace(model, cells=Cells(counts, model.cells.index))
    algorithm = kernels.polya_gamma_gibbs(model) if gibbs else kernels.nuts(model, 50)
    warmup = 5 * thin if gibbs else 50
    state = algorithm.init(None, start_key)
    return kernels.run_chain(key, algorithm, state, DRAWS, warmup, thin)[1]


_FITS = {gibbs: functools.partial(_fit, gibbs=gibbs) for gibbs in (True, False)}


def _quantities(data: Simulated, position: Position) -> dict[str, np.ndarray]:
    """[replicate, draw, ...] of every parameter, the likelihood, and each term's spread."""
    shares = _answer_probabilities(data.model, position)
    counts = data.counts.swapaxes(1, 2)[:, None]
    found = {"log likelihood": special.xlogy(counts, shares + 1e-30).sum((2, 3))}
    found |= position.hypers.get(LIKELIHOOD, {})
    for name, effects in position.effects.items():
        hyper = position.hypers[name]
        found |= {name: effects} | {f"{name} {key}": value for key, value in hyper.items()}
        found[f"{name} spread"] = ((effects / hyper.get("sd", 1)) ** 2).sum((2, 3, 4))
    return found


def misfit(data: Simulated, thin: int, assumed: Model | None = None) -> dict[str, np.ndarray]:
    """By quantity, z-scores of the ranks' slope and curvature. `assumed` is the model to fit."""
    jobs = (np.arange(len(data.counts), dtype=np.int32), data.counts)
    width = 50 if data.gibbs else 1
    draws = map_jobs(
        _FITS[data.gibbs], jobs, assumed or data.model, thin, job_bytes=1e6, cpu_width=width
    )
    truth = _quantities(data, jax.tree.map(lambda leaf: leaf[:, None], data.truth))
    centred = np.arange(DRAWS + 1) - DRAWS / 2
    contrasts = stats.zscore(np.stack([centred, centred**2]), axis=1)
    return {
        name: contrasts[:, (values < truth[name]).sum(1)].sum(1).ravel() / len(values) ** 0.5
        for name, values in _quantities(data, draws).items()
    }


def p_value(scores: dict[str, np.ndarray]) -> float:
    """Of the largest z-score, by Bonferroni's bound."""
    flat = np.abs(functools.reduce(np.append, scores.values()))
    return min(1.0, 2 * flat.size * stats.norm.sf(flat.max()))


def main(replicates: int = 5000, thin: int = 10) -> int:
    least = 1.0
    for family in FAMILIES + NUTS_FAMILIES:
        scores = misfit(simulate(family, replicates, seed=1), thin)
        worst = max(scores, key=lambda name: np.abs(scores[name]).max())
        size, least = np.abs(scores[worst]).max(), min(least, p_value(scores))
        print(f"{family}: p = {p_value(scores):.3f}, largest |z| = {size:.1f} ({worst})")
    return int(least < 0.001)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
