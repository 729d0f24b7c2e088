"""Pólya-Gamma draws against the faster of `polyagamma` and `augax`, which are both float64."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax

from benchmarks import inputs
from benchmarks.measure import Comparison, best_seconds, quick, real_data, wanted
from jaxrr.kernels import Model, polya_gamma_gibbs, run_chain
from jaxrr.kernels.gibbs.pseudo_data import binomial_rows
from jaxrr.random import polya_gamma, polya_gamma_sampler
from jaxrr.runner.programs import jitted

ROWS, SWEEPS = (2000, 5) if quick() else (200_000, 200)
IN_SWEEP = "the draw inside the sweep"


def compare() -> Iterator[Comparison]:
    rng = np.random.default_rng(0)
    z = rng.normal(0, 1.5, ROWS)
    label, weights = _survey_weights(rng)
    for name, h, target in [
        ("h = 1", np.ones(ROWS), 2.0),
        (f"{label} as h", weights, 7.0),
        ("h = 200", np.full(ROWS, 200.0), 1.3),
    ]:
        yield from _rows(f"polya_gamma, {name}", _any_shape_seconds, h, z, target)
    if _either_wanted(IN_SWEEP):
        model = inputs.prepare(inputs.subsample("ordinal"), preset="published").model
        yield from compare_fixed(*jax.jit(_trials_and_logits)(model))


def _either_wanted(job: str) -> bool:
    return wanted(f"{job}, float32") or wanted(f"{job}, float64")


def _trials_and_logits(model: Model) -> tuple[Array, Array]:
    """A sweep's rows, at a draw from the posterior."""
    gibbs, (design, trials, _) = polya_gamma_gibbs(model), binomial_rows(model)
    state, _ = run_chain(jax.random.key(0), gibbs, gibbs.init(), draws=1, warmup=50)
    return trials, design.predictor(state.position.effects)


def compare_fixed(h: np.ndarray, z: np.ndarray) -> Iterator[Comparison]:
    """The draw as a sweep makes it. Times are for each row of h > 0; only jaxrr draws padding."""
    h, z = np.asarray(h, float), np.asarray(z, float)
    yield from _rows(IN_SWEEP, _fixed_shape_seconds, h, z, 15.0)


def _rows(
    job: str, seconds: Callable[[Array, Array], float], h: np.ndarray, z: np.ndarray, target: float
) -> Iterator[Comparison]:
    if not _either_wanted(job):
        return
    used = h > 0
    peer_name, peer = _faster_peer(h[used], z[used])
    per_draw = 1e9 / used.sum()
    for dtype in ("float32", "float64"):
        with jax.enable_x64(dtype == "float64"):
            ours = seconds(jnp.asarray(h, dtype), jnp.asarray(z, dtype))
        yield Comparison(
            f"{job}, {dtype}",
            "ns a draw",
            ours * per_draw,
            peer_name,
            peer * per_draw,
            target if dtype == "float32" else None,
        )


def _any_shape_seconds(h: Array, z: Array) -> float:
    draw, key = jax.jit(polya_gamma), jax.random.key(0)
    return best_seconds(lambda: draw(key, h, z).block_until_ready())


def _fixed_shape_seconds(h: Array, z: Array) -> float:
    keys = jax.random.split(jax.random.key(0), SWEEPS)
    return best_seconds(lambda: jitted(_sweeps)(keys, h, z).block_until_ready(), 3) / SWEEPS


def _sweeps(keys: Array, h: Array, z: Array) -> Array:
    draw = polya_gamma_sampler(h)
    # Each tilt depends a little on the last draw, so that no work can leave the loop.
    return lax.scan(lambda last, key: (draw(key, z + 1e-9 * last), None), h, keys)[0]


def _faster_peer(h: np.ndarray, z: np.ndarray) -> tuple[str, float]:
    import augax
    from polyagamma import random_polyagamma

    # polyagamma refuses any smaller shape.
    h, rng = np.maximum(h, 1.01e-4), np.random.default_rng(0)
    seconds = {"polyagamma": best_seconds(lambda: random_polyagamma(h, z, random_state=rng), 3)}
    with jax.enable_x64():
        draw, arguments = jax.jit(augax.pg_sample), (*jax.device_put((h, z)), jax.random.key(0))
        seconds["augax"] = best_seconds(lambda: draw(*arguments).block_until_ready(), 3)
    return min(seconds.items(), key=lambda item: item[1])


def _survey_weights(rng: np.random.Generator) -> tuple[str, np.ndarray]:
    """Weights of mean 1. The stand-in has Pulse's coefficient of variation, 2.8."""
    if folder := real_data():
        column = pd.read_parquet(folder / "pulse" / "phase1.parquet", columns=["PWEIGHT"])
        label, weights = "Pulse weights", rng.choice(column["PWEIGHT"].to_numpy(float), ROWS)
    else:
        label, weights = "lognormal weights", rng.lognormal(0, 1.48, ROWS)
    return label, weights / weights.mean()
