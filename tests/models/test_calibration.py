"""The sparse products behind the calibration, against a dense design and without a sampler."""

import tracemalloc
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sparse

from jaxrr.core.model import Position
from jaxrr.models.data.survey import read_survey
from jaxrr.models.inference import calibration
from jaxrr.models.inference.sparse_design import SparseDesign
from jaxrr.models.spec.settings import Options, Roles
from jaxrr.models.spec.structure import as_floats, build_structure


def prepared(formula, rows, **options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, [3, 11, 2, 4], (rows, 4)), columns=["y", "a", "t", "c"])
    table = table.assign(x=rng.normal(size=rows), z=rng.normal(size=rows), w=rng.random(rows))
    table["y"] = np.where(rng.random(rows) < 0.3, table["c"] % 3, table["y"])
    survey = read_survey(table, Roles(formula, "ordinal", "w", "a", "t", cluster="c"))
    structure = build_structure(survey, Options(**options))
    data = structure.collapse(survey.records, "effective")
    model = replace(structure.with_values(survey.values), cells=data.cells)
    return as_floats(model, np.float32), data


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + z", {}), ("y ~ 1", {}), ("y ~ x", {"preset": "published", "longitudinal": False})],
)
def test_squares_agree_with_a_dense_design(formula, options):
    (model, _), rng = prepared(formula, 60, **options), np.random.default_rng(1)
    cells = model.cells.counts.shape[1]
    roots, groups = np.tril(rng.uniform(0.5, 1, (cells, 2, 2))), rng.random((3, cells))
    extras, correlation = rng.normal(size=(cells, 2, 1)), np.array([[1, 0.4], [0.4, 0.7]])
    design = SparseDesign(model, roots, extras)
    effects = {term.name: np.zeros(model.shape(term), "f") for term in model.terms}
    dense = design.flatten(jax.jit(jax.jacfwd(model.predictor))(effects)).reshape(2, cells, -1)
    scores = np.einsum("gc,ckr,kce->gre", groups, roots, dense)
    scores = np.dstack([scores, np.einsum("gc,cre->gre", groups, extras)])
    expected = np.einsum("gre,rs,gsf->ef", scores, correlation, scores, optimize=True)
    given = sparse.csr_array(groups), correlation
    for found in (design.of_effects(design.square(*given)), design.square_of_effects(*given)):
        np.testing.assert_allclose(found.toarray(), expected, rtol=1e-5, atol=1e-4)


def test_large_clusters_give_the_same_draws_without_forming_their_pairs(monkeypatch):
    (model, data), rng = prepared("y ~ x + z", 1500), np.random.default_rng(2)
    effects = {t.name: rng.normal(0, 0.1, (1, 8, *model.shape(t))).astype("f") for t in model.terms}
    hypers = {
        t.name: dict.fromkeys(t.prior.hyperpriors, np.full((1, 8, 1, 1, 1), 0.3, "f"))
        for t in model.terms
    }

    def stretched():
        tracemalloc.start()
        draws = calibration.calibrated(Position(effects, hypers), model, data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.hstack([one.ravel() for one in draws.effects.values()]), peak

    calibration.calibrated(Position(effects, hypers), model, data)  # compiles
    found, peak = stretched()
    monkeypatch.setattr(calibration, "LARGE_GROUP", 10**9)
    expected, peak_with_pairs = stretched()
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert peak < peak_with_pairs / 4
