import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrr import InputError
from jaxrr.formulas import Covariates, parse

RICH = (
    "y ~ sex * job + ns(age, 3) + poly(log(pay), 2) + I(grade >= 'mid' & pay > median(pay)) "
    "+ owner + relevel(factor(code), ref = 2)"
)


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 300
    grades = ["low", "mid", "top"]
    return pd.DataFrame(
        {
            "sex": rng.choice(["female", "male"], n),
            "job": rng.choice(["employé", "farmer", "none"], n),
            "grade": pd.Categorical(rng.choice(grades, n), grades, ordered=True),
            "age": rng.integers(18, 90, n).astype(np.int8),
            "pay": rng.lognormal(10, 1, n),
            "code": rng.integers(1, 5, n),
            "owner": rng.random(n) < 0.4,
        }
    )


def learnt(right, frame):
    return Covariates.learn(parse(f"y ~ {right}"), frame)


def matrix(covariates, frame):
    """By row and on the user's scale."""
    index, values = covariates.encode(frame)
    return pd.DataFrame(
        values[index] * covariates.scale + covariates.centre, columns=covariates.names
    )


def test_treatment_coding_on_distinct_patterns(people):
    covariates = learnt("sex * job + grade + owner", people)
    index, values = covariates.encode(people)
    assert (index.dtype, values.dtype) == (np.int32, np.float32)
    assert len(values) == len(people[["sex", "job", "grade", "owner"]].drop_duplicates())
    male, farmer, none = people.sex == "male", people.job == "farmer", people.job == "none"
    expected = {
        "sex[male]": male,
        "job[farmer]": farmer,
        "job[none]": none,
        "grade[mid]": people.grade == "mid",
        "grade[top]": people.grade == "top",
        "owner": people.owner,
        "sex[male]:job[farmer]": male & farmer,
        "sex[male]:job[none]": male & none,
    }
    assert covariates.names == list(expected)
    np.testing.assert_array_equal(values[index], pd.DataFrame(expected))
    assert covariates.terms == {
        "sex": [0],
        "job": [1, 2],
        "grade": [3, 4],
        "owner": [5],
        "sex:job": [6, 7],
    }
    assert list(covariates.factors) == ["sex", "job", "grade"]
    assert covariates.ordered == ("grade",)


def test_an_intercept_alone_is_one_pattern(people):
    index, values = learnt("1", people).encode(people)
    assert values.shape == (1, 0) and index.tolist() == [0] * len(people)


def test_no_rows_encode_to_nothing(people):
    assert matrix(learnt("sex + ns(age, 2)", people), people[:0]).shape == (0, 3)


@pytest.mark.parametrize("intercept", [1, 0])
def test_numbers_are_scaled_over_rows_and_centred_only_with_an_intercept(people, intercept):
    covariates = learnt(f"{intercept} + sex + I(age^2) + as.numeric(owner)", people)
    index, values = covariates.encode(people)
    squares = people.age.to_numpy(float) ** 2
    expected = (squares - intercept * squares.mean()) / squares.std()
    np.testing.assert_allclose(values[index, -2], expected, atol=1e-6)
    np.testing.assert_array_equal(values[index, -1], people.owner)
    assert len(covariates.terms["sex"]) == 2 - intercept


@pytest.mark.parametrize(
    "right, expected",
    [
        ("poly(x, 2)", [[-0.307794, 0.435602], [-0.102598, -0.148477], [0.974679, 1.410535]]),
        (
            "bs(x, df = 4)",
            [
                [-1.426759, 0.057222, -0.000833, 0],
                [0.7225, 0.255, 0.0225, 0],
                [-0.009412, 0.171073, -1.04666, 1.884999],
            ],
        ),
        (
            "ns(x, df = 3)",
            [
                [0.219336, -0.479797, 0.260461],
                [-0.121762, 0.688847, -0.369936],
                [-0.51683, 0.380565, 1.136265],
            ],
        ),
    ],
)
def test_bases_are_learnt_on_all_rows_and_equal_those_of_r_4_2(right, expected):
    covariates = learnt(right, pd.DataFrame({"x": [1, 1, 1, 2, 3, 5, 5, 8, 13, 21]}))
    found = matrix(covariates, pd.DataFrame({"x": [0, 4, 25]}))
    np.testing.assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize(
    "right, expected",
    [
        ("scale(age)", lambda d: (d.age - d.age.mean()) / d.age.std()),
        ("I((age - mean(age))/sd(age))", lambda d: (d.age - d.age.mean()) / d.age.std()),
        ("I(-code^2 + 2^-code)", lambda d: -(d.code**2) + 0.5**d.code),
        ("sqrt(abs(log(pay, 2) - exp(code)))", lambda d: abs(np.log2(d.pay) - np.e**d.code) ** 0.5),
        (
            "I(age > 40 & job != 'None' | !owner)",
            lambda d: (d.age > 40) & (d.job != "none") | ~d.owner,
        ),
        ("I(job %in% c('farmer', 'none'))", lambda d: d.job != "employé"),
        ("I('mid' < grade)", lambda d: d.grade == "top"),
        ("I(age >= quantile(age, 0.8))", lambda d: d.age >= d.age.quantile(0.8)),
        ("ifelse(code > 1, log(code - 1), 0)", lambda d: np.log(np.maximum(d.code - 1, 1))),
        ("pmin(age, 60)", lambda d: d.age.clip(upper=60)),
        ("cut(age, c(18, 40, Inf), include.lowest = T)", lambda d: d.age > 40),
        ("cut(age, c(18, 40, 90), right = FALSE)", lambda d: d.age >= 40),
        ("as.numeric(grade)", lambda d: d.grade.cat.codes + 1),
        ("relevel(sex, ref = 'male')", lambda d: d.sex == "female"),
        ("factor(sex, levels = c('male', 'other', 'female'))", lambda d: d.sex == "female"),
    ],
)
def test_functions_mean_what_they_do_in_r(people, right, expected):
    found = matrix(learnt(right, people), people[:7])
    np.testing.assert_allclose(found.squeeze(), expected(people)[:7], rtol=1e-5, atol=1e-5)


def test_the_nigeria_formula_works_as_written(data_folder):
    reference = json.loads((data_folder / "randomized/reference.json").read_text())["nigeria_logit"]
    formula = parse(reference["formula"])
    rows = pd.read_csv(data_folder / "randomized/nigeria.csv")
    rows = rows.dropna(subset=[formula.response, *formula.variables])
    covariates = Covariates.learn(formula, rows)
    assert ["(Intercept)", *covariates.names] == reference["terms"]
    estimates = reference["rrreg"]["est"]
    yes = 1 / 6 + 2 / 3 / (1 + np.exp(-estimates[0] - matrix(covariates, rows) @ estimates[1:]))
    log_likelihood = np.log(np.where(rows["rr.q1"] == 1, yes, 1 - yes)).sum()
    assert log_likelihood == pytest.approx(reference["rrreg"]["loglik"], abs=1e-3)


@given(st.lists(st.integers(0, 299), min_size=1, max_size=12))
def test_a_row_is_encoded_alike_among_any_others(people, rows):
    covariates = Covariates.learn(RICH, people)
    expected = matrix(covariates, people).iloc[rows]
    np.testing.assert_allclose(matrix(covariates, people.iloc[rows]), expected, atol=1e-6)


def test_levels_match_by_label(people):
    covariates = learnt("job + grade + factor(code) + owner", people)
    other = people.assign(
        job=pd.Categorical(people.job.str.upper(), ["NONE", "UNUSED", "FARMER", "EMPLOYÉ"]),
        grade=people.grade.astype(str),
        code="0" + people.code.astype(str),
        owner=people.owner.astype(int),
    ).rename(columns={"job": "Job"})
    pd.testing.assert_frame_equal(matrix(covariates, other), matrix(covariates, people))


def test_rows_that_hardly_repeat_are_encoded_one_by_one():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.choice(["p", "q"], 60_000), "x": rng.normal(size=60_000)})
    rows["z"] = rng.normal(size=60_000)
    covariates, index, values = Covariates.learn_and_encode("y ~ a + x + z", rows)
    expected = np.column_stack([rows.a == "q", rows.x, rows.z])
    np.testing.assert_allclose(
        values[index] * covariates.scale + covariates.centre, expected, atol=1e-6
    )


def test_saved_covariates_encode_alike_in_a_new_process(people, tmp_path):
    covariates = Covariates.learn(RICH, people)
    saved = json.dumps(covariates.to_json(), allow_nan=False, sort_keys=True)
    people.to_parquet(tmp_path / "people.parquet")
    script = """
import json, sys, numpy, pandas
from jaxrr.formulas import Covariates
covariates = Covariates.from_json(json.load(sys.stdin))
index, values = covariates.encode(pandas.read_parquet(sys.argv[1] + "/people.parquet"))
numpy.save(sys.argv[1] + "/values.npy", values[index])
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], input=saved.encode(), check=True)
    index, values = covariates.encode(people)
    np.testing.assert_array_equal(np.load(tmp_path / "values.npy"), values[index])
    assert not any(str(pay)[:9] in saved for pay in people.pay)


def test_loading_checks_the_formula_again(people):
    saved = learnt("log(pay)", people).to_json()
    with pytest.raises(InputError, match=r"print\(\) is not among"):
        Covariates.from_json(saved | {"formula": "y ~ print(pay)"})
    with pytest.raises(InputError, match="damaged"):
        Covariates.from_json(saved | {"inputs": {}})


def test_codes_that_enter_as_a_slope_are_pointed_out(people):
    assert learnt("age + pay + factor(code) + owner", people).notes == []
    assert "write factor(code)" in learnt("code", people).notes[0]
    assert (
        "'age' has -99"
        in learnt("age", people.assign(age=people.age.where(people.owner, -99))).notes[0]
    )


@pytest.mark.parametrize("sex, job", [("male", "none"), ("female", "employé")])
def test_an_empty_cell_keeps_its_own_prediction_and_is_noted(people, sex, job):
    covariates = learnt("sex * job", people.query("sex != @sex or job != @job"))
    assert f"sex[{sex}]:job[{job}]" in covariates.notes[0]
    assert np.linalg.matrix_rank(matrix(covariates, people).assign(intercept=1)) == 6


@pytest.mark.parametrize(
    "right, change, message",
    [
        ("age + pay + born", {"born": lambda d: 2020.0 - d.age}, "'born' is determined by 'age',"),
        ("job + works", {"works": lambda d: d.job != "none"}, r"'works' is .* 'job\[none\]',"),
        ("sex * twin", {"twin": lambda d: d.sex}, r"'twin\[male\]' is determined by 'sex\[male\]'"),
        ("age + year", {"year": 2020.1}, "year is the same in every row"),
        ("job", {"job": "farmer"}, "'farmer' in every row"),
        ("age", {"age": lambda d: d.age.astype(str)}, r"numbers as text.*factor\(age\)"),
        ("age", {"age": lambda d: d.age.astype(str).where(d.owner, "n/k")}, "because of 'n/k'"),
        ("log(job)", {}, "'job' must hold numbers"),
        ("name", {"name": lambda d: "p" + d.index.astype(str)}, "like an identifier"),
        ("day", {"day": pd.date_range("2020", periods=300)}, "dates"),
        ("log(code - 1)", {}, r"log\(code - 1\): it comes to -inf"),
        ("I(sqrt(code - 2) > 1)", {}, "nan"),
        ("exp(pay/10)", {}, "inf"),
        ("I(job == 'pilot')", {}, "'pilot' is not among"),
        ("I(job > 'farmer')", {}, "ordered categories"),
        ("poly(code, 4)", {}, "5 distinct values"),
        ("poly(age, pay)", {}, "degree must be"),
        ("ns(code, 9)", {}, "Lower df"),
        ("cut(age, c(20, 40, 60))", {}, "outside the breaks"),
        ("mean(age)", {}, "a value for each row"),
        ("factor(age) * factor(pay)", {}, "the limit is 2,000"),
        ("agee", {}, "Did you mean 'age'"),
    ],
)
def test_unusable_covariates_are_named(people, right, change, message):
    with pytest.raises(InputError, match=message):
        learnt(right, people.assign(**change))


def test_thousands_of_levels_are_refused():
    rows = pd.DataFrame({"household id": [f"h{at // 2}" for at in range(6000)]})
    with pytest.raises(InputError, match=r"\(1 \| `household id`\)"):
        learnt("`household id`", rows)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"job": "pilot"}, "'job' has 'pilot'"),
        ({"job": " "}, "'job' is blank"),
        ({"job": None}, "'job' is missing"),
        ({"code": 9}, "'code' has 9"),
        ({"owner": "maybe"}, "'owner' has 'maybe'"),
        ({"pay": 0}, r"log\(pay\): it comes to -inf"),
        ({"pay": np.inf}, "'pay' is infinite"),
        ({"age": "old"}, "'age' must hold numbers"),
        ({"age": 1e300}, "age is too large"),
    ],
)
def test_new_rows_that_cannot_be_encoded_are_named(people, change, message):
    covariates = learnt("job + factor(code) + owner + log(pay) + age", people)
    with pytest.raises(InputError, match=message):
        covariates.encode(people.assign(**change))
