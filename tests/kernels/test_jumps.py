"""The prior with jumps, against importance sampling from a NumPy copy of it."""

import functools

import jax
import numpy as np
import pytest
from scipy import special

from jaxrr import kernels
from jaxrr.diagnostics import effective_size
from jaxrr.runner.programs import compiled

TIMES, TRIALS, DRAWS = np.float32([0, 1, 3]), 14, 12_000
SUCCESSES = np.array([[7, 2], [13, 3], [9, 2]])  # [wave, area]
CHANCE, SIZE = 0.1, 1.5
LASTING = kernels.Jumps(kernels.Exchangeable(kernels.HalfNormal(0.4)), CHANCE, SIZE)
FADING = kernels.Jumps(
    kernels.Stationary(kernels.HalfNormal(0.3), kernels.Uniform(0.0, 0.9)), CHANCE, SIZE
)


def tiny_model():
    wave, area = np.indices(SUCCESSES.shape).reshape(2, -1)
    counts = np.float32([TRIALS - SUCCESSES.ravel(), SUCCESSES.ravel()])
    terms = (
        kernels.Term("mean", "constant", kernels.Normal(0.0, 0.5)),
        kernels.Term("lasting", "area", LASTING),
        kernels.Term("fading", "area", FADING, by_wave=True),
    )
    factors = {"constant": kernels.Factor(1), "area": kernels.Factor(2)}
    cells = kernels.Cells(counts, {"wave": wave, "area": area})
    return kernels.Model(cells, factors, terms, kernels.Sequential(), TIMES)


def innovations(rng, variance, shape, chance=CHANCE):
    return rng.normal(size=shape) * np.sqrt(variance + SIZE**2 * (rng.random(shape) < chance))


def chains_over_waves(rng, sd, phi, times, shape, chance=CHANCE):
    waves = [innovations(rng, sd**2, shape, chance)]
    for slope in (phi**gap for gap in np.diff(times)):
        waves.append(slope * waves[-1] + innovations(rng, sd**2 * (1 - slope**2), shape, chance))
    return np.stack(waves, 1)


def figures(*parameters):
    flat = np.hstack([one.reshape(len(one), -1) for one in parameters])
    return np.hstack([flat, np.abs(flat) > 0.5])


@functools.cache
def exact(chance=CHANCE, count=600_000):
    """The figures' posterior means, and the squares of their Monte Carlo errors."""
    rng = np.random.default_rng(0)
    mean, lasting_sd, sd = rng.normal(0, [0.5, 0.4, 0.3], (count, 1, 3)).transpose(2, 0, 1)
    phi = rng.uniform(0, 0.9, (count, 1))
    lasting = innovations(rng, lasting_sd**2, (count, 2), chance)
    fading = chains_over_waves(rng, sd, phi, TIMES, (count, 2), chance)
    logits = (mean + lasting)[:, None] + fading
    weights = special.softmax((SUCCESSES * logits - TRIALS * np.logaddexp(0, logits)).sum((1, 2)))
    values = figures(mean, lasting, fading, abs(lasting_sd), abs(sd), phi)
    return weights @ values, weights**2 @ (values - weights @ values) ** 2


@pytest.mark.parametrize(
    ("kernel", "bias"), [("polya_gamma_gibbs", 0), ("nuts", 0), ("variational", 0.25)]
)
def test_each_engine_finds_the_exact_posterior(kernel, bias):
    def chain(model, key):
        algorithm = getattr(kernels, kernel)(model)
        return kernels.run_chain(key, algorithm, algorithm.init(None, key), DRAWS, 100)[1]

    effects, hypers = jax.device_get(compiled(chain)(tiny_model(), jax.random.key(0)))
    assert hypers["fading"].keys() == {"sd", "phi"}
    values = figures(
        *(effects[name] for name in ("mean", "lasting", "fading")),
        *(hypers["lasting"]["sd"], hypers["fading"]["sd"], hypers["fading"]["phi"]),
    )
    sizes = effective_size(values[None])
    assert sizes.min() > DRAWS / 40

    def worst_gap(mean, error):
        gaps = np.abs(values.mean(0) - mean) - bias * values.std(0)
        return np.max(gaps / np.sqrt(error + values.var(0) / sizes))

    assert worst_gap(*exact()) < 4
    # As if the prior odds were counted twice, or in the proposal alone.
    assert worst_gap(*exact(CHANCE**2 if bias else CHANCE / 2)) > 4


def test_the_density_sums_over_the_indicators():
    effects = np.float32([0.1, 2.0, 0.4]).reshape(3, 1, 1)
    gaps = np.diff(TIMES, prepend=TIMES[:1]).reshape(3, 1, 1)
    hyper = {"sd": np.full((1, 1, 1), 0.3, "f"), "phi": np.full((1, 1, 1), 0.6, "f")}
    cases = np.indices((2, 2, 2), np.float32).reshape(3, 8, 1, 1).swapaxes(0, 1)
    each = jax.vmap(lambda one: FADING.log_density(effects, hyper | {"jumped": one}, gaps))(cases)
    assert FADING.log_density(effects, hyper, gaps) == pytest.approx(special.logsumexp(each), 1e-5)


@pytest.mark.parametrize("seen", [0, 2])
def test_new_waves_complete_a_draw_from_the_prior(seen):
    """Of the waves in the order 0, 3, 1 and 4, the third lies between the two that were seen."""
    rng, count, order = np.random.default_rng(0), 200_000, [0, 2, 1, 3]
    times = np.float32([0, 1, 3, 4])
    truth = chains_over_waves(rng, 0.2, 0.8, times, (count, 1))[:, order, None]
    effects = truth.copy()
    hyper = {"sd": np.full((count, 1, 1, 1), 0.2), "phi": np.full((count, 1, 1, 1), 0.8)}
    if not seen:
        order, truth = range(4), truth[:, order]
    FADING.extend(rng, effects, hyper, times[list(order)], seen)

    def large_steps(draws):
        return np.abs(draws - np.roll(draws, 2, axis=1)).reshape(count, -1, 1) > [0.2, 1]

    ours, theirs = large_steps(effects), large_steps(truth)
    error = np.sqrt((ours.var(0) + theirs.var(0)) / count)
    assert (np.abs(ours.mean(0) - theirs.mean(0)) < 4 * error).all()
