import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrr
from jaxrr.models.data.records import bucket_size, combinations
from jaxrr.models.data.roles import Roles
from jaxrr.models.data.survey import read_survey
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.structure import build_structure

TABLE = pd.DataFrame(
    {
        "id": [7, 7, 7, 8, 8, 9, 9, 9],
        "week": [4, 1, 2, 1, 2, 1, 2, 4],
        "y": [1, 3, np.nan, 2, 2, 1, 3, 2],
        "x": [0.1, 0.5, 0.2, np.nan, 0.9, 0.3, 0.7, 0.4],
        "area": list("aaabbbbb"),
        "w": 1.0,
    }
)
ROLES = {"family": "ordinal", "weights": "w", "area": "area", "time": "week", "unit": "id"}


def test_previous_is_the_last_valid_answer_even_from_a_row_that_lacks_a_covariate():
    survey = read_survey(TABLE, Roles("y ~ x", **ROLES))
    assert survey.dropped == {"y": 1, "x": 1}
    assert survey.records.index["previous"].tolist() == [3, 0, 2, 0, 1, 3]
    assert survey.encoding.times.tolist() == [0, 1, 3]


@pytest.mark.parametrize("column", ["y", "area", "week"])
@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_blank_text_is_missing(column, dtype):
    table = TABLE.dropna().astype({column: str})
    blank, absent = (
        read_survey(
            table.assign(**{column: table[column].mask(table.index == 6, gap).astype(dtype)}),
            Roles("y ~ x", **ROLES),
        )
        for gap in (" ", None)
    )
    assert blank.dropped == absent.dropped == {column: 1}
    np.testing.assert_equal(vars(blank.records), vars(absent.records))


def test_nominal_steps_go_by_falling_frequency_except_in_the_published_preset():
    survey = read_survey(TABLE, Roles("y ~ 1", "nominal"))
    assert build_structure(survey, Options()).order == (1, 0, 2)
    assert build_structure(survey, Options(preset="published")).order == (0, 1, 2)


@pytest.mark.parametrize(
    ("changes", "settings", "named"),
    [
        ({}, {"area": "aera"}, "no column 'aera'"),
        ({"w": [1, -2, 1, 1, 1, 1, 1, 1]}, {}, "row 2 of column 'w' is negative"),
        ({"w": [np.nan, 1, 1, 1, 1, 1, 1, 1]}, {}, "row 1 of column 'w' is missing"),
        ({"week": [1, 1, 2, 1, 2, 1, 2, 4]}, {}, "id 7 answers twice in week 1"),
        ({}, {"adjacency": [("a", "c")]}, "does not list area 'b'"),
        ({"y": 2}, {}, "single category"),
        ({"y": list("lmhlmhlm")}, {}, "no stated order"),
        ({"x": np.nan}, {}, "No row can be used"),
        ({}, {"family": "poisson"}, "family must be one of"),
        ({}, {"family": "binomial"}, "trials"),
        ({"n": 2}, {"family": "binomial", "trials": "n"}, "Row 2 has 3.0 successes in 2 trials"),
        ({"psu": [None, *"aaabbbb"]}, {"cluster": "psu"}, "'psu' is missing in row 1"),
        ({}, {"priors": {"z": "normal(0, 1)"}}, "no parameter 'z'"),
        ({}, {"priors": {"x": "normal(0, -1)"}}, "positive scales"),
        ({}, {"priors": {"area_effects_sd": "normal(0, 1)"}}, "half_normal"),
        ({}, {"chains": 0}, "chains must be"),
        ({}, {"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_named(changes, settings, named):
    with pytest.raises(jaxrr.InputError, match=named):
        jaxrr.fit("y ~ x", TABLE.assign(**changes), **ROLES | settings)


@given(st.integers(0, 999), st.sampled_from([3, 2**30]))
def test_combinations_agree_with_numpy_even_past_int64(seed, spread):
    codes = np.random.default_rng(seed).integers(0, 3, (4, 50)) * (spread // 3)
    numbers, example = combinations(list(codes))
    rows, expected = np.unique(codes, axis=1, return_inverse=True)
    assert numbers.tolist() == expected.ravel().tolist()
    assert (codes[:, example] == rows).all()


@given(st.integers(4097, 10**8))
def test_padding_wastes_at_most_a_quarter(size):
    assert size <= bucket_size(size) <= 1.25 * size


def test_a_users_prior_holds_at_every_ordinal_step():
    survey = read_survey(TABLE, Roles("y ~ x + area", "ordinal"))
    terms = build_structure(survey, Options(priors={"x": "normal(0, 1)"})).model.terms
    assert {term.name: term.columns for term in terms}["coefficients_by_step"] == (1,)
