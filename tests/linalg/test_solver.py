"""The Gram tables, the layout and the elimination, against a dense design matrix."""

import itertools

import jax
import numpy as np
import pytest
from scipy import linalg

from jaxrr import kernels, platforms
from jaxrr.core.priors import graph
from jaxrr.errors import InputError
from jaxrr.kernels import INTERCEPT, Cells, Factor, Model, Multiplier, Position, Term
from jaxrr.kernels.gibbs import pseudo_data
from jaxrr.kernels.quadratic import expand, solve
from jaxrr.linalg import design_matrix, gram
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.plan import Plan, turns
from jaxrr.linalg.systems import by_system, joined

CELLS, PADDING = 60, 5
TIMES = np.array([0.0, 1.0, 3.5])
SD = kernels.HalfNormal(1.0)
OWN, STATIONARY = kernels.Exchangeable(SD), kernels.Stationary(SD, kernels.Uniform(0.0, 1.0))
X, Z = Multiplier("pattern", 0), Multiplier("pattern", 1)
SLOPES = Term("slopes", "pattern", kernels.Normal(np.array([0.5, -1]), np.array([2, 0.7])), (2, 0))
PANEL = (
    SLOPES,
    Term("area by wave", "area", STATIONARY, by_wave=True),
    Term("cutpoints", "constant", kernels.Normal(0.2, 1.5), by_wave=True, by_step=True),
    Term("basis", "area", STATIONARY, (0, 1), by_wave=True),
    Term("area", "area", OWN, by_step=True),
    Term("pattern", "pattern", kernels.Exchangeable(SD, each_wave=True), by_wave=True),
    Term("more slopes", "pattern", OWN, (1,), by_step=True),
)
NESTED = (
    SLOPES,
    Term("person", "person", OWN),
    Term("cluster", "cluster", kernels.Correlated((SD, SD)), slopes=(INTERCEPT, Z)),
    Term("area by age", "area:age", STATIONARY, by_wave=True),
    Term("area", "area", kernels.Correlated((SD,) * 3), by_step=True, slopes=(X, INTERCEPT, Z)),
    Term("basis", "area", OWN, (1,)),
    Term("region", "region", OWN, slopes=(X,)),
)
# A ring of four areas, a pair and an island.
EDGES = np.array([[0, 3], [3, 5], [5, 6], [0, 6], [1, 4]])


def example(rng, terms, family, waves=True):
    """People in clusters in seven areas in two regions, with uneven numbers of each."""
    counts = rng.exponential(size=(3, CELLS)) * (rng.random((3, CELLS)) < 0.6)
    counts[:, -PADDING:] = 0
    person = rng.integers(20, size=CELLS)
    cluster = rng.integers(11, size=20)[person]
    area = rng.integers(7, size=11)[cluster]
    area_age = np.unique(3 * area + rng.integers(3, size=CELLS), return_inverse=True)[1]
    index = {"person": person, "cluster": cluster, "area": area, "area:age": area_age}
    index |= {"region": area % 2, "pattern": rng.integers(6, size=CELLS)}
    index |= {"wave": rng.integers(3, size=CELLS)} if waves else {}
    factors = {
        "constant": Factor(1),
        "person": Factor(20),
        "cluster": Factor(11),
        "area:age": Factor(int(area_age.max()) + 1),
        "area": Factor(7, rng.normal(size=(7, 2))),
        "region": Factor(2),
        "pattern": Factor(6, *(rng.normal(size=shape) for shape in [(6, 3), (6, 2), 6])),
    }
    cells = Cells(counts, {name: codes.astype(np.int32) for name, codes in index.items()})
    model = Model(cells, factors, terms, family, TIMES if waves else None, 2 * CELLS - PADDING)
    effects = {term.name: rng.normal(size=model.shape(term)) for term in terms}
    hypers = {
        term.name: {
            k: rng.uniform(0.3, 0.9, model.hyper_shape(term)) for k in term.prior.hyperpriors
        }
        for term in terms
    }
    return kernels.with_nesting(model), Position(effects, hypers)


def dense_design(model, term):
    """[step and cell, effect]."""
    matrix, factor = np.zeros((model.steps, CELLS, *model.shape(term))), model.factors[term.factor]
    values = np.eye(factor.levels) if term.columns is None else factor.values[:, term.columns]
    level, wave = (model.cells.index.get(name, [0] * CELLS) for name in (term.factor, "wave"))
    multipliers = model.factors["pattern"].multipliers[model.cells.index["pattern"]]
    for step, cell in itertools.product(range(model.steps), range(CELLS)):
        own_step = step if term.by_step or model.family.separate else 0
        for at, slope in enumerate(term.slopes):
            times = 1 if slope == INTERCEPT else multipliers[cell, slope.column]
            matrix[step, cell, at + wave[cell] * term.by_wave, own_step] = (
                times * values[level[cell]]
            )
    return matrix.reshape(model.steps * CELLS, -1)


def dense_covariance(model, term, hyper):
    lead, step, column = np.indices(model.shape(term)).reshape(3, -1)
    hyper = {name: np.broadcast_to(x, model.shape(term)).ravel() for name, x in hyper.items()}
    same_step = step[:, None] == step
    if isinstance(term.prior, kernels.Icar):
        return same_step * hyper["sd"] ** 2 * icar_covariance()[np.ix_(column, column)]
    same = same_step & (column[:, None] == column)
    if isinstance(term.prior, kernels.Correlated):
        a, b, partial = (hyper.get(f"cor_{pair}", 0 * step) for pair in ("0_1", "0_2", "1_2"))
        c = a * b + partial * np.sqrt((1 - a**2) * (1 - b**2))
        correlation = np.where(
            lead[:, None] == lead, 1, np.choose(lead[:, None] + lead, [1, a, b, c, 1])
        )
        sd = np.choose(lead, [hyper.get(name, 0) for name in ("sd", "sd_1", "sd_2")])
        return same * np.outer(sd, sd) * correlation
    sd = hyper["sd"] if hyper else np.broadcast_to(term.prior.sd, model.shape(term)).ravel()
    return same * sd**2 * hyper.get("phi", 0.0) ** np.abs(TIMES[lead][:, None] - TIMES[lead])


def icar_covariance():
    adjacent = np.zeros((7, 7))
    adjacent[tuple(EDGES.T)] = adjacent[tuple(EDGES.T[::-1])] = 1
    covariance = np.linalg.pinv(np.diag(adjacent.sum(axis=0)) - adjacent)
    for part in [0, 3, 5, 6], [1, 4]:
        covariance[np.ix_(part, part)] /= np.exp(np.log(covariance[part, part]).mean())
    covariance[2, 2] = 1
    return covariance


def structured(model, position):
    """With each row's trials as its weight, and its successes as its linear term."""
    design, trials, successes = pseudo_data.binomial_rows(model)
    layout, (effects, hypers) = Layout(model), position
    quadratic = expand(design, layout, jax.tree.map(lambda x: 0 * x, effects), successes, trials)

    def drawn(white):
        return solve(layout, quadratic, hypers, white).effects

    def products(likelihood, effects):
        others = {term.name: layout.from_others(likelihood, effects, term) for term in model.terms}
        parts = layout.pack(effects)
        rows = [
            likelihood.rows_times(layout.tree, at, slice(None), parts) for at in range(len(parts))
        ]
        return layout.unpack(rows), others

    mean, transposed = jax.vjp(drawn, quadratic.centre)
    product, others = joined(jax.vmap(products)(quadratic.curvature, by_system(model, effects)))
    return {
        "mean": mean,
        "covariance product": jax.tree.map(jax.numpy.subtract, drawn(*transposed(effects)), mean),
        "product": product,
        "others": others,
        "projected": quadratic.gradient,
        "product by rows": design.project(trials * design.times(effects)),
        "predictor": model.predictor(effects),
        "evidence": solve(layout, quadratic, hypers).log_evidence,
    }


def force(monkeypatch, along):
    """Take these stages, with as many other factors inside their blocks as can be."""

    def cost(plan, stages):
        return [stage.along for stage in stages] != along, plan._border(stages)

    monkeypatch.setattr(Plan, "_operations", cost)


def compare(model, position, dtype):
    arguments = jax.tree.map(
        lambda x: x.astype(dtype) if getattr(x, "dtype", "") == "f8" else x, (model, position)
    )
    with (
        jax.enable_x64(True),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        quickly = {"xla_backend_optimization_level": 0}
        # A new function, since the forced plan is not among JAX's keys for a trace.
        compiled = jax.jit(lambda *given: structured(*given), compiler_options=quickly)
        found = jax.device_get(compiled(*arguments))
    assert {leaf.dtype for leaf in jax.tree.leaves(found)} == {np.dtype(dtype)}

    def flat(effects):
        return np.concatenate([np.ravel(effects[term.name]) for term in model.terms])

    counts, terms, effects = model.cells.counts, model.terms, flat(position.effects)
    trials = np.stack([counts.sum(0), counts[1:].sum(0)]).ravel()
    successes = counts[:2] if model.family.separate else np.stack([counts[1:].sum(0), counts[2]])
    matrix = np.hstack([dense_design(model, term) for term in terms])
    squares, linear = matrix.T * trials @ matrix, matrix.T @ successes.ravel()
    prior = linalg.block_diag(*(dense_covariance(model, t, position.hypers[t.name]) for t in terms))
    centre = flat({t.name: np.broadcast_to(t.prior.centre, model.shape(t)) for t in terms})
    # In this form a prior covariance may be singular, as a field's is.
    spread = np.eye(len(prior)) + prior @ squares
    covariance, pull = np.linalg.solve(spread, prior), linear - squares @ centre
    owner = flat({term.name: np.full(model.shape(term), term.name) for term in terms})
    expected = {
        "others": (squares * (owner[:, None] != owner)) @ effects,
        "projected": linear,
        "product": squares @ effects,
        "product by rows": squares @ effects,
        "mean": centre + covariance @ pull,
        "covariance product": covariance @ effects,
    }
    has_field = any(term.prior.graph for term in terms)
    tolerance = 1e-3 if dtype == np.float32 else 1e-5 if has_field else 1e-10
    offset = np.tile(model.factors["pattern"].offset[model.cells.index["pattern"]], 2)
    np.testing.assert_allclose(
        found["predictor"].ravel(), matrix @ effects + offset, atol=tolerance
    )
    for name, values in expected.items():
        np.testing.assert_allclose(flat(found[name]), values, atol=tolerance, err_msg=name)
    if not has_field:  # whose evidence leaves out a constant
        at_centre = linear @ centre - centre @ squares @ centre / 2
        evidence = at_centre + (pull @ covariance @ pull - np.linalg.slogdet(spread)[1]) / 2
        assert found["evidence"] == pytest.approx(evidence, abs=10 * tolerance)


@pytest.mark.parametrize(
    ("family", "waves", "along", "tables", "dtype"),
    [
        (kernels.Sequential(), True, ["wave"], True, np.float32),
        (kernels.Sequential(), True, ["area"], False, np.float64),
        (kernels.StickBreaking(), True, ["wave"], False, np.float64),
        (kernels.StickBreaking(), True, ["pattern"], True, np.float32),
        (kernels.Sequential(), False, [], True, np.float64),
    ],
)
def test_a_panel_agrees_with_dense_algebra(monkeypatch, family, waves, along, tables, dtype):
    force(monkeypatch, along)
    monkeypatch.setattr(gram, "TABLE_CELLS_PER_ROW", 1000 if tables else 0)
    if not tables:  # take the paths of large models
        monkeypatch.setattr(design_matrix, "FEW_ROWS", -(10**6))
        monkeypatch.setattr(pseudo_data, "FEW_ROWS", 0)
        monkeypatch.setattr(
            platforms, "CPU", platforms.CPU._replace(gram_entries=24, edge_entries=100)
        )
    model, position = example(np.random.default_rng(0), PANEL, family, waves)
    assert [stage.along for stage in Plan(model).stages] == along
    compare(model, position, dtype)


@pytest.mark.parametrize(
    ("seed", "family", "along", "field", "dtype"),
    [
        (1, kernels.Sequential(), ["person", "cluster", "area", "region"], False, np.float64),
        (2, kernels.StickBreaking(), ["area:age", "region"], False, np.float64),
        (3, kernels.Sequential(), [], False, np.float32),
        (4, kernels.Sequential(), ["cluster", "area", "area"], True, np.float64),
        (5, kernels.StickBreaking(), ["person", "area", "area"], True, np.float32),
    ],
)
def test_random_nestings_agree_with_dense_algebra(monkeypatch, seed, family, along, field, dtype):
    force(monkeypatch, along)
    monkeypatch.setattr(graph, "LEAST_BAND", 1)
    terms = NESTED + (Term("field", "area", kernels.Icar(SD, kernels.Graph.of(7, EDGES))),) * field
    model, position = example(np.random.default_rng(seed), terms, family)
    assert [stage.along for stage in Plan(model).stages] == along
    compare(model, position, dtype)


def sized(terms, index, waves=1):
    factors = {name: Factor(int(codes.max()) + 1) for name, codes in index.items()}
    cells = Cells(np.ones((2, len(next(iter(index.values()))))), index)
    factors |= {"constant": Factor(1)}
    return kernels.with_nesting(
        Model(cells, factors, terms, kernels.Sequential(), np.arange(waves))
    )


@pytest.mark.parametrize(("areas", "waves", "along"), [(3000, 12, "area"), (10, 200, "wave")])
def test_blocks_follow_the_long_axis(areas, waves, along):
    [part] = turns(sized(PANEL[1:3], {"area": np.arange(areas)}, waves))
    assert [stage.along for stage in Plan(part).stages] == [along]


def test_nested_factors_are_eliminated_together_and_crossed_ones_take_turns():
    people, names = np.arange(60_000), ["person", "cluster", "area"]
    terms = (Term("mean", "constant", kernels.Normal(0, 1)), *(Term(n, n, OWN) for n in names))
    index = {"person": people, "cluster": people // 4, "area": people // 20}
    [nested] = turns(sized(terms, index))
    assert Plan(nested).border == 1
    rng = np.random.default_rng(0)
    crossed = turns(sized(terms, index | {"person": rng.integers(9000, size=len(people))}))
    parts = [{term.name for term in part.terms} for part in crossed]
    assert parts == [{"mean", "cluster", "area"}, {"mean", "person"}]


def test_a_map_too_large_to_factorize_is_refused_before_it_is_scaled():
    grid = np.arange(400 * 400).reshape(400, 400)
    pairs = [np.c_[side[:-1].ravel(), side[1:].ravel()] for side in (grid, grid.T)]
    with pytest.raises(InputError, match="160,000 areas, and is 400 areas across"):
        kernels.Graph.of(grid.size, np.concatenate(pairs))
