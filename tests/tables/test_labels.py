import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrr import InputError
from jaxrr.survey.responses import response_levels
from jaxrr.tables.labels import Levels, Waves, group_rows, identifier_codes


def ordered(values, categories):
    return pd.Series(pd.Categorical(values, categories, ordered=True), name="y")


def through_json(thing):
    return type(thing).from_json(json.loads(json.dumps(thing.to_json(), allow_nan=False)))


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ([10.0, 2.0, None], [2, 10]),
        (["10", "02", "b", "A", " "], ["02", "10", "A", "b"]),
        (["Yes", "yes ", "Yes", " No", "YES"], ["No", "Yes"]),
        (["é", "e\u0301", "z"], ["z", "é"]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (pd.Categorical(["a", "c", "C", "c"], ["c", "b", "a", "C"]), ["c", "a"]),
        (ordered(["a", "A"], ["a", "b", "A"]), ["a", "A"]),
    ],
)
def test_levels_of_a_column(column, labels):
    assert Levels.of(column).labels.tolist() == labels


def test_labels_meet_across_spellings():
    assert Levels.of(["01", "02"]).codes([2.0, 1, None]).tolist() == [1, 0, -1]
    assert Levels.of([1, 2.5]).codes(["01", "2.50", "1.0", ""]).tolist() == [0, 1, 0, -1]
    assert Levels.of([False, True]).codes(["TRUE", 0]).tolist() == [1, 0]
    assert Levels.of(["Été", "x"]).codes([" E\u0301TÉ"]).tolist() == [1]
    assert Levels.of(pd.to_datetime(["2020-01-02"])).codes(["2020-01-02"]).tolist() == [0]
    assert Levels.stated(["b", "a"]).codes(ordered(["a"], ["a", "z"])).tolist() == [1]


def test_distinct_levels_are_never_merged():
    levels = Levels.stated(["ab", "AB", "01", "001"])
    assert levels.codes(["AB ", "ab", "Ab", "001", 1], unseen="mark").tolist() == [1, 0, -2, 3, -2]


def test_errors_name_the_column_and_labels():
    with pytest.raises(InputError, match="'race' has 'c', not among the known labels .'a', 'b'"):
        Levels.of(["a", "b"]).codes(pd.Series(["a", "c"], name="race"))
    with pytest.raises(InputError, match="'a' twice"):
        Levels.stated(["a", "a "])


@given(st.lists(st.one_of(st.integers(-5, 20), st.text("aAb 01.", max_size=3)), min_size=1))
def test_every_label_finds_a_level_whatever_the_row_order(values):
    levels = Levels.of(values)
    assert set(Levels.of(values[::-1]).values) == set(levels.values)
    assert set(through_json(levels).codes(values)) - {-1} == set(range(len(levels)))


@pytest.mark.parametrize(
    "column",
    [
        np.float32([0.1, 2]),
        [True, False],
        pd.cut([1, 50], [0, 17.5, np.inf]),
        pd.date_range("2020-03-01", periods=3, freq="W", tz="America/New_York"),
        pd.period_range("2020Q1", periods=2, freq="Q"),
    ],
)
def test_levels_survive_json(column):
    levels = Levels.of(column)
    assert through_json(levels) == levels
    assert through_json(levels).labels.equals(levels.labels)
    assert sorted(through_json(levels).codes(column)) == list(range(len(column)))


@pytest.mark.parametrize(
    ("column", "unseen"),
    [
        ([2010, 2012, 2014, 2018], 2016),
        ([2020.25, 2020.5, 2020.75, 2021.25], 2021),
        ([202020, 202021, 202022, 202024], 202023),
        (["08", "09", "10", "12"], 11),
        ([202011, 202012, 202101, 202103], 202102),
        (["4/23/20", "4/30/20", "5/7/20", "5/21/20"], "2020-05-14"),
        (["23 April 2020", "Apr 30, 2020", "2020-05-07", "21.05.2020"], "14 May 2020"),
        (pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01", "2020-05-01"]), "2020-04-01"),
        (["2020-01-31", "2020-02-29", "2020-03-31", "2020-05-31"], "2020-04-30"),
        (["2020-01-30", "2020-02-29", "2020-03-30", "2020-05-30"], "2020-04-30"),
        (["Nov 2020", "Dec 2020", "Jan 2021", "Mar 2021"], "2021-02"),
        (["Q3 2020", "Q4 2020", "Q1 2021", "Q3 2021"], "2021Q2"),
        (pd.PeriodIndex(["2019", "2020", "2021", "2023"], freq="Y"), pd.Period("2022")),
        (
            pd.date_range("2020-03-01", periods=5, freq="7D", tz="US/Eastern").delete(3),
            "2020-03-22",
        ),
        (ordered(["pre", "mid", "post", "end"], ["pre", "mid", "post", "late", "end"]), "late"),
        (ordered([1, 2, 3, 5], [1, 2, 3, 5]), 4),
    ],
)
def test_waves_with_a_gap(column, unseen):
    column = pd.Series(column)
    waves = through_json(Waves.of(column[::-1]))
    assert waves.codes(column).tolist() == [0, 1, 2, 3]
    assert waves.position(waves.labels).tolist() == [0, 1, 2, 4]
    np.testing.assert_array_equal(waves.position([unseen, None]), [3, np.nan])
    assert waves.codes([unseen, None], unseen="mark").tolist() == [-2, -1]
    with pytest.raises(InputError, match="not among"):
        waves.codes([unseen])
    with pytest.raises(InputError, match="'soon'"):
        waves.position(["soon"])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["01/02/2020", "01/03/2020"], "could be 2020-02-01 or 2020-01-02"),
        (["spring", "autumn"], "ordered categorical"),
        (["1", "2", "last"], "has 'last', so"),
        ([None], "no waves"),
        ([202051, 202052, 202053, 202101], "a year and a period"),
        ([20203, 20204, 20211], "a year and a period"),
        ([2020.11, 2020.12, 2021.01], "a year and a period"),
        (["2020.1", "2020.2", "2020.10"], "a year and a period"),
    ],
)
def test_waves_without_a_clear_order(column, message):
    with pytest.raises(InputError, match=message):
        Waves.of(column)


@pytest.mark.parametrize(
    ("column", "family", "order", "labels"),
    [
        ([1, 0], "binary", None, (0, 1)),
        ([1, 2], "binary", None, (2, 1)),
        ([1, -1], "binary", None, (-1, 1)),
        (["2. No", "1. Yes"], "binary", None, ("2. No", "1. Yes")),
        (["1. Voted", "2. Stayed home"], "binary", None, ("2. Stayed home", "1. Voted")),
        ([1, 3, 5, 7, 9], "ordinal", None, (1, 3, 5, 7, 9)),
        ([1, 2, 7, 8, 10], "ordinal", None, (1, 2, 7, 8, 10)),
        (["b", "a"], "binary", None, ("a", "b")),
        (ordered(["Yes", "No"], ["Yes", "No"]), "binary", None, ("No", "Yes")),
        (["yes", "no"], "binary", ["yes", "no"], ("yes", "no")),
        ([2, -2, 0, -1, 1], "ordinal", None, (-2, -1, 0, 1, 2)),
        (pd.Categorical(["10", "2"]), "ordinal", None, ("2", "10")),
        (["High", "low"], "ordinal", ["low", "mid", "high"], ("low", "mid", "high")),
        ([-99, 1], "nominal", [1, -99], (1, -99)),
    ],
)
def test_response_levels(column, family, order, labels):
    assert response_levels(column, family, order).values == labels


@pytest.mark.parametrize(
    ("column", "family", "order", "message"),
    [
        (["low", "high"], "ordinal", None, "no stated order"),
        (pd.Categorical(["low", "high"]), "ordinal", None, "no stated order"),
        (["low", "high"], "ordinal", ["low", "mid"], "'high', which the order"),
        (["Yes", "yes "], "nominal", None, "single category"),
        ([1, 1], "ordinal", [1, 2], "single category"),
        ([1, 2, 3], "binary", None, "3 categories"),
        ([1, 2, -99, -88], "nominal", None, r"missing=\[-99, -88\]"),
        (["1", "-99"], "binary", None, r"missing=\[-99\]"),
        ([-9, -8, *range(1, 10)], "ordinal", None, r"missing=\[-9, -8\]"),
        ([1, 2, 3, 99], "ordinal", None, r"missing=\[99\]"),
        ([1, 2, 3, 4, 5, 9], "ordinal", None, r"missing=\[9\]"),
        ([1, 2, 7, 9], "nominal", None, r"missing=\[7, 9\]"),
        ([*range(1, 8), 9], "ordinal", None, r"missing=\[9\]"),
        (
            ordered(["1. Low", "9. Don't know"], ["1. Low", "9. Don't know"]),
            "ordinal",
            None,
            "know",
        ),
    ],
)
def test_unusable_responses(column, family, order, message):
    with pytest.raises(InputError, match=message):
        response_levels(column, family, order)


@given(st.lists(st.tuples(st.sampled_from([1, 2, 10, None]), st.sampled_from(["a", "b", None]))))
def test_groups_agree_with_pandas(rows):
    frame = pd.DataFrame(rows, columns=["x", "y"])
    codes, keys = group_rows(frame, ["x", "y"])
    assert codes.tolist() == frame.groupby(["x", "y"]).ngroup().fillna(-1).tolist()
    assert keys.to_numpy().tolist() == sorted(map(list, {r for r in rows if None not in r}))


def test_no_columns_make_one_group():
    codes, keys = group_rows(pd.DataFrame({"x": [1, 2]}), [])
    assert (codes.tolist(), keys.shape) == ([0, 0], (1, 0))


def test_identifiers_keep_their_letter_case():
    codes = identifier_codes(pd.Series(["aB", "Ab", "aB ", None, " "]))
    assert codes.tolist() == [0, 1, 0, -1, -1]


def test_a_full_stop_or_full_width_letters_make_no_new_label():
    assert Levels.of(["high", "high", "High.", "ｈｉｇｈ", "1.", "1.1"]).values == (
        "1.",
        "1.1",
        "high",
    )


def test_a_dotted_code_does_not_take_anothers_place():
    for survey in ([1.1, 1.2], ["1.1", "1.2"]):
        assert Levels.of(survey).codes(["1.10", "1.1"], unseen="mark").tolist() == [-2, 0]
    assert Levels.of([1.1, 1.2]).codes(["1.10", "1.20"]).tolist() == [0, 1]


def test_a_new_week_in_the_next_year_is_not_fifty_weeks_on():
    with pytest.raises(InputError, match="a year and a period"):
        Waves.of([202051, 202052]).position([202101])


def test_evenly_spaced_school_years_are_waves():
    years = [201920, 202021, 202122]
    assert Waves.of(years).position([*years, 202223]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("labels", [["Refuse outright", "Accept"], ["None", "Missing some teeth"]])
def test_an_answer_that_only_starts_like_no_answer(labels):
    assert response_levels(ordered(labels, labels), "ordinal").labels.tolist() == labels
