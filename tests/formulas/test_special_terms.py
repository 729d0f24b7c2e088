import json

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import make_smoothing_spline

from jaxrr import InputError
from jaxrr.formulas import Covariates, Varying

EVERYTHING = (
    "y ~ s(x, k = 5) + f + offset(log(n)) + (z * f || a/b) + s(log(pay)) + (1 | g) + offset(z)"
)


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 400
    return pd.DataFrame(
        {
            "x": rng.integers(18, 90, n),
            "z": rng.normal(2, 1, n),
            "pay": rng.lognormal(10, 2, n),
            "n": rng.integers(1, 50, n),
            "code": rng.integers(1, 6, n),
            "f": rng.choice(["p", "q", "r"], n),
            "owner": rng.random(n) < 0.4,
            "year": 2020,
        }
    )


def encoded(covariates, frame):
    """By row and on the user's scale."""
    index, values = covariates.encode(frame)
    return values[index] * covariates.scale + covariates.centre


def penalised(covariates, x):
    (columns,) = covariates.smooths.values()
    return encoded(covariates, pd.DataFrame({"x": x}))[:, columns]


def penalty(covariates, low, high):
    """The integrals of the products of second derivatives, from second differences."""
    grid, step = np.linspace(low, high, 401, retstep=True)
    curvature = np.diff(penalised(covariates, grid), 2, axis=0) / step**2
    return curvature.T @ curvature * step


@pytest.mark.parametrize(
    "right, sets",
    [
        ("(1 | g)", ["g: Intercept"]),
        ("(x | g)", ["g: Intercept x"]),
        ("(x + 1 | g)", ["g: Intercept x"]),
        ("(x - 1 | g)", ["g: x"]),
        ("(x || g)", ["g: Intercept", "g: x"]),
        ("(1 | g) + (0 + x | g)", ["g: Intercept", "g: x"]),
        ("(f | g)", ["g: Intercept f[q] f[r]"]),
        ("(0 + f || g)", ["g: f[p]", "g: f[q]", "g: f[r]"]),
        ("(x * log(n) | a:b)", ["a:b: Intercept x log(n) x:log(n)"]),
        ("(0 + x | a/b)", ["a: x", "a:b: x"]),
        ("(1 | a/b) + (1 | a/c)", ["a: Intercept", "a:b: Intercept", "a:c: Intercept"]),
        ("(1 | b:a) + (0 + x | a:b)", ["a:b: Intercept", "a:b: x"]),
        ("(0 + I(owner || x > 50) | g)", ["g: !I(owner | x > 50) I(owner | x > 50)"]),
    ],
)
def test_group_terms_give_sets_of_correlated_effects(rows, right, sets):
    covariates = Covariates.learn(f"y ~ {right}", rows)
    assert [f"{':'.join(v.group)}: {' '.join(v.names)}" for v in covariates.varying] == sets
    assert set(covariates.formula.groups) == {one.group for one in covariates.varying}
    assert covariates.names == [] and covariates.offset is None


def test_slopes_are_scaled_and_never_centred(rows):
    covariates = Covariates.learn("y ~ x + (x + owner + x:owner | g) + (0 + x | h)", rows)
    assert covariates.varying == (
        Varying(("g",), ("Intercept", "x", "owner", "x:owner"), (None, 1, 2, 3)),
        Varying(("h",), ("x",), (1,)),
    )
    expected = np.column_stack([rows.x, rows.owner, rows.x * rows.owner])
    np.testing.assert_allclose(encoded(covariates, rows)[:, 1:], expected, rtol=1e-6)
    first, _, last = np.sqrt(np.mean(expected**2, axis=0))
    np.testing.assert_allclose(covariates.scale[1:], [first, 1, last])
    assert not covariates.centre[1:].any()


def test_further_columns_follow_the_unchanged_ordinary_ones(rows):
    covariates, index, values = Covariates.learn_and_encode(EVERYTHING, rows)
    plain = Covariates.learn("y ~ x + f + log(pay)", rows)
    assert (covariates.names, covariates.terms) == (plain.names, plain.terms)
    np.testing.assert_allclose(encoded(covariates, rows)[:, :4], encoded(plain, rows), rtol=1e-6)
    assert covariates.smooths == {"s(x)": (4, 5, 6), "s(log(pay))": tuple(range(7, 15))}
    assert {at for one in covariates.varying for at in one.columns} == {None, *range(15, 20)}
    assert covariates.offset == 20 == values.shape[1] - 1
    np.testing.assert_allclose(values[index, -1], np.log(rows.n) + rows.z, rtol=1e-6)
    np.testing.assert_array_equal(values, covariates.encode(rows)[1])
    assert covariates.encode(rows[:0])[1].shape == (0, 21)


def test_the_new_terms_columns_have_roles_but_an_offsets_has_no_range(rows):
    covariates = Covariates.learn("y ~ s(x) + (f + z | g) + offset(n) + offset(log(z^2))", rows)
    assert covariates.formula.variables == ("x", "f", "z", "n")
    assert set(covariates.formula.used_as("number")) == {"x", "z", "n"}
    assert set(covariates.roles["number"]) == {"x", "z", "n"}
    assert covariates.roles["label"] == ["f"] and covariates.classed == {"f"}
    assert ("f", "f", 3) in covariates.kept_labels and not covariates.factors
    assert set(covariates.ranges) == {"x", "z"}


@pytest.mark.parametrize("k", [3, 6, 10])
def test_a_smooths_penalty_is_a_multiple_of_the_identity(rows, k):
    found = penalty(Covariates.learn(f"y ~ s(x, k = {k})", rows), 15, 95)
    np.testing.assert_allclose(found / found[-1, -1], np.eye(k - 2), atol=3e-3)


@pytest.mark.parametrize("x", ["x", "pay", "pay^2", "code", "z + 1e9", "z/1e9"])
def test_a_smooth_is_orthogonal_to_a_line_and_has_unit_length_over_the_rows(rows, x):
    frequencies = rows.n.to_numpy()
    covariates, index, values = Covariates.learn_and_encode(f"y ~ s({x})", rows, frequencies)
    values = np.repeat(values[index].astype(float), frequencies, axis=0)
    moments = values.T @ values / len(values)
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(moments, np.diag(np.diag(moments)), atol=1e-5)
    assert np.trace(moments[1:, 1:]) == pytest.approx(1)


def test_ridge_regression_on_a_smooth_is_the_smoothing_spline():
    rng = np.random.default_rng(1)
    knots, counts = np.array([0, 1, 2.5, 3, 5, 8, 9, 12]), rng.integers(1, 9, 8)
    x, means = np.repeat(knots, counts), np.sin(knots) + rng.normal(size=8)
    covariates = Covariates.learn("y ~ s(x)", pd.DataFrame({"x": x}))
    ridge = 0.7 * np.diag([0, 0, *[penalty(covariates, 0, 12)[-1, -1]] * 6])

    def design(at):
        return np.column_stack([np.ones(len(at)), at, penalised(covariates, at)])

    effects = np.linalg.solve(
        design(x).T @ design(x) + ridge, design(x).T @ np.repeat(means, counts)
    )
    expected, new = make_smoothing_spline(knots, means, counts, lam=0.7), np.linspace(-5, 20, 60)
    inside = new.clip(0, 12)
    straight = expected(inside) + (new - inside) * expected(inside, 1)
    np.testing.assert_allclose(design(new) @ effects, straight, atol=5e-3)


def test_few_values_lower_k_and_are_not_taken_for_codes(rows):
    covariates = Covariates.learn("y ~ s(code)", rows)
    assert len(covariates.smooths["s(code)"]) == 3 and covariates.notes == []
    nearly = Covariates.learn("y ~ s(x)", pd.DataFrame({"x": [0.1, 0.3, 0.1 + 0.2, 0.5, 0.9]}))
    assert len(nearly.smooths["s(x)"]) == 2


def test_knots_are_near_the_quantiles_and_are_no_respondents_values(rows):
    pay = rows.pay[:397]  # Each quantile of so many values is one of them.
    knots = Covariates.learn("y ~ s(pay)", pay.to_frame()).to_json()["smooths"]["s(pay)"]["knots"]
    np.testing.assert_allclose(knots[1:], np.quantile(pay, np.linspace(0, 1, 10))[1:], rtol=0.05)
    assert knots[0] < pay.min() and knots[-1] > pay.max()
    assert not np.isclose(pay.to_numpy()[:, None], knots, rtol=1e-7).any()


def test_saved_terms_encode_new_rows_alike(rows):
    covariates = Covariates.learn(EVERYTHING, rows[:200])
    saved = json.loads(json.dumps(covariates.to_json(), allow_nan=False, sort_keys=True))
    loaded = Covariates.from_json(saved)
    for name in ("names", "smooths", "varying", "offset", "ranges"):
        assert getattr(loaded, name) == getattr(covariates, name)
    np.testing.assert_array_equal(encoded(loaded, rows[300:]), encoded(covariates, rows)[300:])
    for damage in ({"smooths": {}}, {"slopes": []}, {"varying": [{}]}):
        with pytest.raises(InputError, match="damaged"):
            Covariates.from_json(saved | damage)


def test_covariates_saved_without_the_keys_of_these_terms_are_read(rows):
    saved = Covariates.learn("y ~ x + I(owner || x > 50) + (1 | a/b)", rows).to_json()
    assert list(saved["inputs"]) == ["x", "I(owner | x > 50)"]
    keys = ("formula", "inputs", "columns", "centre", "scale", "notes", "ranges")
    loaded = Covariates.from_json({key: saved[key] for key in keys})
    assert loaded.varying == tuple(
        Varying(g, ("Intercept",), (None,)) for g in [("a",), ("a", "b")]
    )
    assert loaded.smooths == {} and loaded.offset is None


@pytest.mark.parametrize(
    "right, message",
    [
        ("(1 | g) + (x | g)", "Intercept varies by g twice"),
        ("(0 + x:z | a:b) + (0 + z:x || b:a)", "twice"),
        ("(f | g) + (0 + f | g)", r"f\[q\] varies by g twice"),
        ("(f * x + z + n + pay | g)", r"9 correlated effects.*\|\|"),
        ("(year | g)", "year is the same in every row"),
        ("s(f)", "holds categories"),
        ("s(owner)", "holds categories"),
        ("s(poly(x, 2))", "one number for each row"),
        ("s(as.numeric(owner))", "3 distinct values"),
        ("s(code, k = 6)", "Lower k"),
        ("s(x) + I(2 * x)", "Collinear"),
        ("offset(f)", "must hold numbers"),
        ("offset(poly(x, 2))", "one number for each row"),
        ("offset(log(n - 1))", r"offset\(log\(n - 1\)\): it comes to -inf"),
    ],
)
def test_unusable_terms_are_named(rows, right, message):
    with pytest.raises(InputError, match=message):
        Covariates.learn(f"y ~ {right}", rows)
