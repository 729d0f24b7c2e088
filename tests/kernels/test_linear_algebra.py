"""The tables, the layout and the block factorization, against a dense design matrix."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from scipy import linalg

from jaxrr import kernels
from jaxrr.kernels import Cells
from jaxrr.kernels import Factor
from jaxrr.kernels import Model
from jaxrr.kernels import Term
from jaxrr.linalg import design_matrix as design
from jaxrr.linalg import solver as gaussian
from jaxrr.kernels import gibbs
from jaxrr.linalg.systems import by_system, joined
from jaxrr.kernels.gibbs.gaussian import posterior
from jaxrr.linalg.solver import factorize
from jaxrr.linalg.layout import Layout
from jaxrr.core.model import Position

CELLS, PADDING = 40, 5
TIMES = np.array([0.0, 1.0, 3.5])
LEVELS = {"wave": len(TIMES), "area": 4, "pattern": 6}
SD = kernels.HalfNormal(1.0)
STATIONARY = kernels.Stationary(SD, kernels.Uniform(0.0, 1.0))
TERMS = (
    Term("slopes", "pattern", kernels.Normal(np.array([0.5, -1]), np.array([2, 0.7])), (2, 0)),
    Term("area by wave", "area", STATIONARY, by_wave=True),
    Term("cutpoints", "constant", kernels.Normal(0.2, 1.5), by_wave=True, by_step=True),
    Term("basis", "area", STATIONARY, (0, 1), by_wave=True),
    Term("area", "area", kernels.Exchangeable(SD), by_step=True),
    Term("pattern", "pattern", kernels.Exchangeable(SD, each_wave=True), by_wave=True),
    Term("more slopes", "pattern", kernels.Exchangeable(SD), (1,), by_step=True),
)


def example(rng, family, longitudinal):
    counts = rng.exponential(size=(3, CELLS)) * (rng.random((3, CELLS)) < 0.6)
    counts[:, -PADDING:] = 0
    index = {name: rng.integers(size, size=CELLS, dtype=np.int32) for name, size in LEVELS.items()}
    factors = {
        "constant": Factor(1),
        "area": Factor(4, rng.normal(size=(4, 2))),
        "pattern": Factor(6, rng.normal(size=(6, 3))),
    }
    if not longitudinal:
        del index["wave"]
    model = Model(Cells(counts, index), factors, TERMS, family, TIMES if longitudinal else None)
    effects = {term.name: rng.normal(size=model.shape(term)) for term in TERMS}
    hypers = {
        term.name: {
            name: rng.uniform(0.3, 0.9, model.hyper_shape(term)) for name in term.prior.hyperpriors
        }
        for term in TERMS
    }
    return dataclasses.replace(model, rows=2 * CELLS - PADDING), Position(effects, hypers)


def dense_design(model, term):
    """[step, cell, effect]."""
    matrix, factor = np.zeros((model.steps, CELLS, *model.shape(term))), model.factors[term.factor]
    values = np.eye(factor.levels) if term.columns is None else factor.values[:, term.columns]
    level, wave = (model.cells.index.get(name, [0] * CELLS) for name in (term.factor, "wave"))
    for step, cell in itertools.product(range(model.steps), range(CELLS)):
        own_step = step if term.by_step or model.family.separate else 0
        matrix[step, cell, wave[cell] * term.by_wave, own_step] = values[level[cell]]
    return matrix.reshape(model.steps, CELLS, -1)


def dense_covariance(model, term, hyper):
    wave, step, column = np.indices(model.shape(term)).reshape(3, -1)
    sd = hyper["sd"] if hyper else term.prior.sd
    sd, phi = (np.broadcast_to(x, model.shape(term)).ravel() for x in (sd, hyper.get("phi", 0.0)))
    same = (step[:, None] == step) & (column[:, None] == column)
    return same * sd**2 * phi ** np.abs(TIMES[wave][:, None] - TIMES[wave])


def flat(effects):
    return np.concatenate([np.ravel(effects[term.name]) for term in TERMS])


def structured(model, position):
    """With each row's trials as its ω."""
    rows, trials, successes = gibbs.binomial_rows(model)
    layout, projected = Layout(model), rows.project(successes)

    def solve(gram, linear, position):
        likelihood, effects = layout.likelihood(gram), layout.pack(position.effects)
        factor, white = factorize(*posterior(layout, likelihood, layout.pack(linear), position))
        root = jax.vmap(factor.unwhiten, out_axes=1)(np.eye(len(white), dtype=white.dtype))
        vectors = {
            "product": likelihood.times(effects),
            "mean": factor.unwhiten(white),
            "covariance product": root @ (root.T @ effects),
        }
        others = {t.name: layout.from_others(likelihood, position.effects, t) for t in TERMS}
        return {name: layout.unpack(vector) for name, vector in vectors.items()} | {
            "others": others
        }

    solved = jax.vmap(solve)(rows.gram(trials), *by_system(model, (projected, position)))
    logits = rows.logits(position.effects)
    return joined(solved) | {
        "projected": projected,
        "logits": model.logits(position.effects),
        "logits projected": rows.project(trials * logits),
    }


@pytest.mark.parametrize(
    ("family", "longitudinal", "along", "tables", "dtype"),
    [
        (kernels.Sequential(), True, "wave", True, np.float32),
        (kernels.Sequential(), True, "area", False, np.float64),
        (kernels.StickBreaking(), True, "wave", False, np.float64),
        (kernels.StickBreaking(), True, "pattern", True, np.float32),
        (kernels.Sequential(), True, None, True, np.float64),
        (kernels.Sequential(), False, "area", True, np.float64),
    ],
)
def test_agrees_with_dense_algebra(monkeypatch, family, longitudinal, along, tables, dtype):
    monkeypatch.setattr(Layout, "operations", lambda self, choice: choice != along)
    monkeypatch.setattr(design, "TABLE_CELLS_PER_ROW", 1000 if tables else 0)
    if not tables:  # take the paths of large models
        monkeypatch.setattr(design, "FEW_ROWS", -(10**6))
        monkeypatch.setattr(gibbs, "FEW_ROWS", 0)
        monkeypatch.setattr(gaussian, "CACHED_ENTRIES", 100)
        monkeypatch.setattr(design, "CHUNK_ENTRIES", {"default": 24})
    model, position = example(np.random.default_rng(0), family, longitudinal)
    arguments = jax.tree.map(
        lambda x: x.astype(dtype) if getattr(x, "dtype", "") == "f8" else x, (model, position)
    )
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        quickly = {"xla_backend_optimization_level": 0}
        found = jax.device_get(jax.jit(structured, compiler_options=quickly)(*arguments))
    assert {leaf.dtype for leaf in jax.tree.leaves(found)} == {np.dtype(dtype)}

    counts = model.cells.counts
    trials = np.stack([counts.sum(0), counts[1:].sum(0)]).ravel()
    successes = counts[:2] if family.separate else np.stack([counts[1:].sum(0), counts[2]])
    matrix = np.concatenate([dense_design(model, term) for term in TERMS], axis=2)
    matrix, effects = matrix.reshape(len(trials), -1), flat(position.effects)
    gram, linear = matrix.T * trials @ matrix, matrix.T @ successes.ravel()
    covariances = [dense_covariance(model, term, position.hypers[term.name]) for term in TERMS]
    prior = np.linalg.inv(linalg.block_diag(*covariances))
    centre = flat({t.name: np.broadcast_to(t.prior.centre, model.shape(t)) for t in TERMS})
    factor = linalg.cho_factor(gram + prior)
    owner = flat({term.name: np.full(model.shape(term), term.name) for term in TERMS})
    expected = {
        "others": (gram * (owner[:, None] != owner)) @ effects,
        "projected": linear,
        "product": gram @ effects,
        "logits projected": gram @ effects,
        "mean": linalg.cho_solve(factor, linear + prior @ centre),
        "covariance product": linalg.cho_solve(factor, effects),
    }
    tolerance = 3e-4 if dtype == np.float32 else 1e-10
    np.testing.assert_allclose(found["logits"].ravel(), matrix @ effects, atol=tolerance)
    for name, values in expected.items():
        np.testing.assert_allclose(flat(found[name]), values, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("areas", "waves", "along"), [(3000, 12, "area"), (10, 200, "wave")])
def test_blocks_follow_the_long_axis(areas, waves, along):
    factors = {"constant": Factor(1), "area": Factor(areas)}
    cells = Cells(np.zeros((2, 1)), {})
    model = Model(cells, factors, TERMS[1:3], kernels.Sequential(), np.arange(waves))
    assert Layout(model).along == along
