"""The calibration against a dense sandwich, on models that are built by hand and not sampled."""

import functools
import tracemalloc
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import linalg, sparse
from scipy.special import expit

from jaxrr import kernels
from jaxrr.core.model import LIKELIHOOD, likelihood_hyper
from jaxrr.kernels import INTERCEPT, Cells, Factor, Model, Multiplier, Position, Term
from jaxrr.linalg import plan
from jaxrr.linalg.sparse import ordering, solver
from jaxrr.models.data.records import Records, combinations
from jaxrr.models.inference import calibration
from jaxrr.models.inference.calibration import calibrated
from jaxrr.models.inference.coordinates import Coordinate, on_grid
from jaxrr.models.inference.correlations import correlation_components
from jaxrr.models.inference.residuals import residuals_of
from jaxrr.models.spec.structure import Collapsed, as_floats, padded_cells

SD = kernels.HalfNormal(1.0)
OWN, STATIONARY = kernels.Exchangeable(SD), kernels.Stationary(SD, kernels.Uniform(0.0, 1.0))
X = Multiplier("pattern", 0)
MEAN = Term("mean", "constant", kernels.Normal(0.0, 2.0), by_step=True)
SLOPES = Term("slopes", "pattern", kernels.Normal(0.0, np.array([2, 0.7])), (2, 0))
AREA, CLUSTER, PERSON = (Term(name, name, OWN) for name in ("area", "cluster", "person"))
PANEL = (
    MEAN,
    SLOPES,
    AREA,
    Term("area by wave", "area", STATIONARY, by_wave=True),
    Term("basis", "area", STATIONARY, (1,), by_wave=True),
    Term("more slopes", "pattern", OWN, (1,), by_wave=True, by_step=True),
)
NESTED = (
    MEAN,
    SLOPES,
    Term("person", "person", kernels.StudentT(4.0, OWN)),
    Term("cluster", "cluster", kernels.Correlated((SD, SD)), slopes=(INTERCEPT, X)),
    Term("area", "area", OWN, slopes=(X,)),
)
# A ring of five areas, a pair and an island.
MAP = kernels.Graph.of(8, np.array([[0, 3], [3, 5], [5, 6], [6, 7], [0, 7], [1, 4]]))
FIELD = MEAN, SLOPES, CLUSTER, AREA, Term("field", "area", kernels.Icar(SD, MAP))
CROSSED = (*FIELD, PERSON)
TELLS = np.stack([share * np.eye(3) for share in (0.8, 0.6)])
RANDOMIZED = kernels.Randomized(
    kernels.Sequential(),
    TELLS + (1 - TELLS.sum(1, keepdims=True)) * np.array([0, 0.5, 0.5])[:, None],
    (1 - TELLS.sum(1, keepdims=True)) * np.array([1, -0.5, -0.5])[:, None],
)


class Gaussian(kernels.Likelihood):
    sd = kernels.HalfNormal(100.0)

    def log_probability(self, response, predictor, hyper):
        return -(((response - predictor) / hyper["sd"]) ** 2) / 2 - jnp.log(hyper["sd"])


class SummedGaussian(Gaussian):
    sufficient = True

    def collapse(self, response, weights, cell, shape):
        return np.stack([np.bincount(cell, weights * response**k, shape[1]) for k in range(3)])

    def log_density(self, cells, predictor, hyper):
        (total, first, second), mean = cells.counts, predictor[0]
        squares = second - 2 * first * mean + total * mean**2
        return (-squares / hyper["sd"] ** 2 / 2 - total * jnp.log(hyper["sd"]))[None]


class Cauchy(Gaussian):
    def log_probability(self, response, predictor, hyper):
        return -jnp.log1p(((response - predictor) / hyper["sd"]) ** 2) - jnp.log(hyper["sd"])


class Poisson(kernels.Likelihood):
    def log_probability(self, response, predictor, hyper):
        return response * predictor - jnp.exp(predictor)


GAUSSIAN, SUMMED, CAUCHY, POISSON = Gaussian(), SummedGaussian(), Cauchy(), Poisson()


def built(records, factors, terms, family, times=None):
    codes = list(records.index.values())
    if not family.sufficient:
        codes.append(np.unique(records.answers, return_inverse=True)[1])
    cell, first = combinations(codes)
    shape = (records.answers.max() + 1 if family.categorical else 0, len(first))
    counts = family.collapse(records.answers, records.weights * records.trials, cell, shape)
    cells = Cells(counts, {k: one[first].astype(np.int32) for k, one in records.index.items()})
    padded = padded_cells(cells, max(512, len(first) + 3))
    model = Model(padded, factors | {"constant": Factor(1)}, terms, family, times)
    return as_floats(kernels.with_nesting(model), np.float32), Collapsed(cells, records, cell)


def invented_draws(rng, model, count=6, spread=0.1):
    def drawn(shape, centre=0.0):
        return (centre + rng.normal(0, spread, (2, count // 2, *shape))).astype(np.float32)

    effects = {term.name: drawn(model.shape(term)) for term in model.terms}
    effects["mean"] -= np.arange(model.steps, dtype=np.float32)[:, None]
    if "field" in effects:
        same = MAP.part[:, None] == MAP.part
        effects["field"] -= effects["field"] @ (same / same.sum(axis=0)) * (MAP.part < MAP.parts)
    shapes = {term.name: model.hyper_shape(term) for term in model.terms}
    hypers = {
        owner: {name: drawn(shapes.get(owner, (1, 1, 1)), 0.6) for name in priors}
        for owner, priors in model.hyperpriors.items()
    }
    return Position(effects, hypers)


def example(terms, family, seed=0, rows=400):
    """People in clusters in areas, in sampling units that span the areas, in two strata."""
    rng = np.random.default_rng(seed)
    person = rng.integers(rows // 4, size=rows)
    cluster = person % 20
    # Crossed people answer in any cluster.
    index = {"person": rng.integers(45, size=rows) if terms is CROSSED else person}
    index |= {"cluster": cluster, "area": cluster % 8, "pattern": rng.integers(6, size=rows)}
    index |= {"wave": rng.integers(3, size=rows), "arm": rng.integers(2, size=rows)}
    # Some of the sampling units are large, and some small.
    psu = np.minimum(rng.integers(24, size=rows), 14)[person]
    latent = rng.normal(0, 0.7, 15)[psu] + rng.normal(0, 0.7, rows)[person]
    latent += 0.5 * rng.standard_t(3, rows) + 0.4 * (psu % 2)
    answers = np.digitize(latent, [-0.3, 0.8]) if family.categorical else latent
    answers = np.round(np.exp(answers.clip(max=2) / 2)) if family is POISSON else answers
    weights, trials = rng.lognormal(-0.5, 0.5, rows) * (np.arange(rows) > 3), 1 + (person % 9 == 0)
    records = Records(np.arange(rows), answers, weights, trials, index, person, psu, psu % 2)
    factors = {
        "person": Factor(45 if terms is CROSSED else 100),
        "cluster": Factor(20),
        "area": Factor(8, rng.normal(size=(8, 2))),
        "pattern": Factor(6, *(rng.normal(0, 0.5, shape) for shape in [(6, 3), (6, 2), 6])),
    }
    model, data = built(records, factors, terms, family, np.array([0, 1, 3.5]))
    return model, data, invented_draws(rng, model)


def mean_of(draws):
    return jax.tree.map(lambda leaf: leaf.mean((0, 1)), draws)


def flat(draws):
    """[draw, parameter], with an SD of the likelihood as its log."""
    own = [np.log(x) if k == "sd" else x for k, x in draws.hypers.get(LIKELIHOOD, {}).items()]
    return np.hstack([x.reshape(6, -1) for x in jax.tree.leaves(draws.effects) + own], dtype=float)


def dense_parts(model, centre):
    """D [step, cell, effect], P of the Gaussian terms, and each cell's information."""
    vector, shaped = ravel_pytree(centre.effects)
    gaussian = model.with_terms([term.name for term in model.terms if term.prior.gaussian])
    at = model.predictor(centre.effects), likelihood_hyper(centre.hypers)
    return (
        jax.jacfwd(lambda x: model.predictor(shaped(x)))(vector),
        -jax.hessian(lambda x: gaussian.log_prior(shaped(x), centre.hypers))(vector),
        model.family.information(model.typed_cells, *at).T,
    )


def dense_sandwich(model, data, draws):
    """The stretched draws, by way of H⁻¹(J + P)H⁻¹ with a covariance for every pair of records."""
    centre, records, own = mean_of(draws), data.records, model.family.hyperpriors
    quickly = jax.jit(dense_parts, compiler_options={"xla_backend_optimization_level": 0})
    design, prior, by_cell = (np.array(one, float) for one in quickly(model, centre))
    names = np.hstack([[k] * one.size for k, one in sorted(centre.effects.items())])
    for term in model.terms:
        if not term.prior.gaussian:
            squares = np.mean(draws.effects[term.name] ** 2, axis=(0, 1)).ravel()
            at = np.flatnonzero(names == term.name)
            prior[at, at] = 5 / (4 * centre.hypers[term.name]["sd"].item() ** 2 + squares)
    slope = centre.hypers[LIKELIHOOD]["sd"].item() if "sd" in own else 1
    design = np.array(
        [linalg.block_diag(x, slope * np.eye(len(own))) for x in design.swapaxes(0, 1)]
    )
    # The log of a half normal has the variance π²/8, and a uniform 1/12.
    prior = linalg.block_diag(prior, np.diag([8 / np.pi**2 if k == "sd" else 12 for k in own]))

    residuals, counted = residuals_of(model, data, centre, draws), records.weights * records.trials
    if not model.family.categorical:
        by_cell = residuals.information * np.bincount(data.cell, counted, 512)[:, None, None]
    information = np.einsum("cke,ckl,clf->ef", design, by_cell, design, optimize=True)
    nests = correlation_components(records, residuals.by_record)
    assert all(correlation.any() for _, correlation in nests)
    alone = np.diag(records.weights * counted)
    covariance = np.kron(alone, np.eye(residuals.roots.shape[2]))
    for members, correlation in nests:
        together = (members.T @ members).toarray()
        covariance += np.kron(together - alone * (together > 0), correlation)
    scores = np.einsum("cke,ckr->cre", design, residuals.roots)[data.cell].reshape(-1, len(prior))
    variance = scores.T @ covariance @ scores

    sums = np.zeros((3 * model.steps, len(prior)))
    for at, place in enumerate(np.flatnonzero(names == "field")):
        sums[3 * (at // 8) + MAP.part[at % 8], place] = MAP.part[at % 8] < MAP.parts
    free = linalg.null_space(sums)
    precision, meat = (free.T @ (one + prior) @ free for one in (information, variance))
    values, vectors = linalg.eigh(meat, precision)
    stretch, inverse = vectors * np.sqrt(values) @ vectors.T @ precision, np.linalg.inv(precision)
    np.testing.assert_allclose(stretch @ inverse @ stretch.T, inverse @ meat @ inverse, atol=1e-8)
    mean = flat(draws).mean(axis=0)
    return mean + (flat(draws) - mean) @ free @ stretch.T @ free.T


CASES = {
    "panel": (PANEL, kernels.Sequential()),
    "nominal field": (FIELD, kernels.StickBreaking()),
    "cumulative slopes": (NESTED, kernels.Cumulative()),
    "randomized": (PANEL, RANDOMIZED),
    "gaussian field": (FIELD, SUMMED),
    "cauchy slopes": (NESTED, CAUCHY),
    "crossed counts": (CROSSED, POISSON),
}


@functools.cache
def case(name):
    model, data, draws = example(*CASES[name])
    return model, data, draws, dense_sandwich(model, data, draws)


@pytest.mark.parametrize("path", ["as planned", "in stages", "iterating"])
@pytest.mark.parametrize("name", CASES)
def test_draws_are_stretched_to_the_dense_sandwich(monkeypatch, name, path):
    model, data, draws, expected = case(name)
    if path != "as planned":  # take the paths of large models, with a root that is all but exact
        monkeypatch.setattr(calibration, "LEAST_POLES", 15)
        for cost in "STAGE", "LAPACK_CALL", "ROW":
            monkeypatch.setattr(plan, cost, 0)
        monkeypatch.setattr(plan, "TURN_PENALTY", 1 if name == "crossed counts" else 1e9)
        monkeypatch.setattr(calibration, "VALUES_AT_ONCE", 300)
        order = ordering.Ordering(model)
        assert order.local and len(order.turns) == 1 + (name == "crossed counts")
    if path == "iterating":
        monkeypatch.setattr(ordering, "MOST_JOINED", 5)
        assert order.fills_in(sparse.csr_array(np.ones((2, 512)))).all()
    found = calibrated(draws, model, data)
    assert jax.tree.map(np.shape, found) == jax.tree.map(np.shape, draws)
    error, change = (np.abs(one - expected).max() for one in (flat(found), flat(draws)))
    assert change > 0.03 and error < (0.03 if path == "as planned" else 0.005) * change
    if "field" in found.effects:
        assert np.abs(found.effects["field"] @ np.eye(3, 2)[MAP.part]).max() < 1e-6


def regression(family, answer, rows=20_000, **design):
    """An equally weighted sample, with draws close to the true coefficients and an SD of 0.6."""
    rng = np.random.default_rng(0)
    pattern, values = rng.integers(6, size=rows), rng.normal(0, 0.5, (6, 3))
    predictor, ones = values[pattern, 2], np.ones(rows)
    records = Records(np.arange(rows), answer(rng, predictor), ones, ones, {"pattern": pattern})
    terms, factors = (MEAN, SLOPES), {"pattern": Factor(6, values)}
    model, data = built(replace(records, **design), factors, terms, family)
    draws = invented_draws(rng, model, 2000, 0.003)
    draws.effects["slopes"][..., 0] += 1
    return model, data, draws, predictor


def growth(model, data, draws):
    """Of the SDs of the mean, and of any hyperparameter."""
    sds = [
        [np.std(x) for x in (one.effects["mean"], *one.hypers.get(LIKELIHOOD, {}).values())]
        for one in (calibrated(draws, model, data), draws)
    ]
    return np.divide(*sds)


@pytest.mark.parametrize(
    ("family", "answer", "information", "expected"),
    [
        (GAUSSIAN, lambda rng, x: rng.normal(x, 0.6), lambda x: 1 / 0.36, [1, 1]),
        # The variance of a Laplace variable's square is 5, where a normal one's is 2.
        (GAUSSIAN, lambda rng, x: rng.laplace(x, 0.6 / 2**0.5), lambda x: 1 / 0.36, [1, 2.5**0.5]),
        # Half of these answers have a negative observed information.
        (
            CAUCHY,
            lambda rng, x: x + 0.6 * rng.standard_cauchy(len(x)),
            lambda x: 0.5 / 0.36,
            [1, 1],
        ),
        (POISSON, lambda rng, x: 1.0 * rng.poisson(np.exp(x)), np.exp, [1]),
        (POISSON, lambda rng, x: 4.0 * rng.poisson(np.exp(x) / 4), np.exp, [2]),
    ],
)
def test_numeric_answers_are_stretched_only_for_what_the_likelihood_misses(
    family, answer, information, expected
):
    model, data, draws, predictor = regression(family, answer)
    found = residuals_of(model, data, mean_of(draws), draws).information[data.cell, 0, 0]
    np.testing.assert_allclose(found, information(predictor), rtol=0.1)
    assert growth(model, data, draws) == pytest.approx(expected, rel=0.05)


def test_clustered_numbers_have_the_design_effect_of_their_correlation():
    clusters = np.arange(20_000) // 10

    def answer(rng, predictor):
        return rng.normal(predictor + rng.normal(0, 0.18**0.5, 2000)[clusters], 0.18**0.5)

    model, data, draws, _ = regression(SUMMED, answer, clusters=clusters)
    # Squared residuals have the square of the residuals' correlation.
    assert growth(model, data, draws)[1] == pytest.approx((1 + 9 * 0.25) ** 0.5, rel=0.07)
    model = model.with_terms(["mean"])
    records = replace(data.records, answers=answer(np.random.default_rng(1), 0 * clusters))
    draws = Position({"mean": draws.effects["mean"]}, draws.hypers)
    found = growth(model, data._replace(records=records), draws)[0]
    assert found == pytest.approx((1 + 9 * 0.5) ** 0.5, rel=0.05)


def test_a_right_model_is_left_alone_though_its_effects_absorb_the_residuals():
    rng, rows = np.random.default_rng(0), np.arange(6000)
    answers, ones = rng.normal(0, 2, 3000).repeat(2) + rng.normal(0, 0.6, 6000), np.ones(6000)
    records = Records(rows, answers, ones, ones, {"person": rows // 2}, units=rows // 2)
    person = Term("person", "person", kernels.Normal(0.0, 2.0))
    model, data = built(records, {"person": Factor(3000)}, (MEAN, person), GAUSSIAN)
    draws, variance = invented_draws(rng, model, 100, 0.003), 1 / (2 / 0.36 + 1 / 4)
    means = variance * answers.reshape(-1, 2).sum(axis=1) / 0.36
    draws.effects["person"][:] = rng.normal(means, variance**0.5, (2, 50, 1, 1, 3000))
    found = calibrated(draws, model, data).effects["person"]
    assert found.std(axis=(0, 1)).mean() == pytest.approx(variance**0.5, rel=0.04)
    assert growth(model, data, draws)[1] == pytest.approx(1, rel=0.06)


@pytest.mark.parametrize(
    ("prior", "value", "slope", "precision", "bounds"),
    [
        (kernels.Uniform(2.0, 6.0), 2.01, 4, 12, (2, 6)),
        (kernels.HalfNormal(3000.0), 5000, 5000, 8 / np.pi**2, (0, np.inf)),
    ],
)
def test_a_stretched_hyperparameter_stays_in_its_support(prior, value, slope, precision, bounds):
    coordinate = Coordinate(prior)
    values = coordinate.values(coordinate.of(value) + np.linspace(-7, 7, 100))
    assert bounds[0] < values.min() and values.max() < bounds[1]
    assert coordinate.values(coordinate.of(value)) == pytest.approx(value)
    assert coordinate.slope(value) == pytest.approx(slope, rel=1e-3)
    assert coordinate.prior_precision(on_grid(prior)) == pytest.approx(precision, rel=0.01)


@pytest.mark.parametrize("name", ["panel", "cauchy slopes"])
def test_another_sample_compiles_nothing(caplog, name):
    model, data, draws, _ = case(name)
    calibrated(draws, model, data)
    other, data, draws = example(*CASES[name], seed=1, rows=380)
    with jax.log_compiles():
        calibrated(draws, replace(model, cells=other.cells), data)
    assert "Compiling" not in caplog.text


def large(design, draws=8):
    """60,000 answers from 15,000 clusters in 3,000 areas."""
    rng, rows = np.random.default_rng(0), np.arange(60_000)
    index = {"cluster": rows // 4, "area": rows // 20, "person": rng.integers(9000, size=len(rows))}
    psu = {"nested": rows // 40, "wide": rows // 3000}.get(design, rng.integers(4000, size=60_000))
    answers = rng.random(len(rows)) < expit(rng.normal(0, 0.5, 4000)[psu])
    weights, ones = rng.lognormal(-0.3, 0.5, len(rows)), np.ones(len(rows))
    records = Records(rows, answers.astype(int), weights, ones, index, clusters=psu)
    terms = (MEAN, CLUSTER, AREA) + (PERSON,) * (design == "crossed")
    factors = {name: Factor(int(codes.max()) + 1) for name, codes in index.items()}
    model, data = built(records, factors, terms, kernels.Sequential())
    return model, data, invented_draws(rng, model, draws)


@pytest.mark.parametrize("design", ["nested", "wide", "scattered", "crossed"])
def test_thousands_of_areas_take_little_memory_and_iterate_only_if_they_must(monkeypatch, design):
    model, data, draws = large(design)
    calls, iterate = [], solver.conjugate_gradients
    monkeypatch.setattr(solver, "conjugate_gradients", lambda *x: calls.append(1) or iterate(*x))
    tracemalloc.start()
    found = calibrated(draws, model, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < calibration.calibration_bytes(model) < 250e6
    assert bool(calls) == (design != "nested")
    monkeypatch.setattr(solver, "TOLERANCE", 1e-7)
    for name, exact in calibrated(draws, model, data).effects.items():
        np.testing.assert_allclose(found.effects[name], exact, atol=2e-3)


def test_the_stretch_is_the_square_root_however_large_the_design_effect():
    effects = np.array([0.2, 1, 9, 50, 400])
    order = ordering.Ordering(
        Model(Cells(np.ones((2, 1)), {}), {"area": Factor(5)}, (AREA,), POISSON)
    )
    precision, excess = (
        solver.Symmetric.of(sparse.diags_array(one).tocsr(), order.local)
        for one in (np.ones(5), effects - 1)
    )
    stretched = 1 + calibration.sandwich_correction(precision, excess, order)(np.ones((5, 1)))
    assert stretched.ravel() == pytest.approx(np.sqrt(effects), rel=0.02)
