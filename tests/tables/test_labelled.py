import numpy as np
import pandas as pd
import pyreadstat
import pytest

from jaxrr import InputError, designs, direct, prevalence
from jaxrr.formulas import Covariates
from jaxrr.survey.responses import response_levels
from jaxrr.tables import as_frame, read_table
from jaxrr.tables.labels import Levels, Waves

ROOMS = {code: str(code - 1) for code in range(1, 11)}  # as Stata's encode numbers "0" to "9"


@pytest.fixture
def stata(tmp_path):
    def write(values, labels, **others):
        frame = pd.DataFrame({"x": values, **others})
        frame.to_stata(tmp_path / "t.dta", write_index=False, value_labels={"x": labels})
        return tmp_path / "t.dta"

    return write


def column_of(term, survey, cells=None):
    learnt = Covariates.from_json(Covariates.learn(f"y ~ {term}", survey).to_json())
    index, values = learnt.encode(survey if cells is None else cells)
    return (values[index] * learnt.scale + learnt.centre)[:, 0].round(3).tolist()


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    frame = pd.DataFrame({"y": [3, 1, -99, 2], "age": [30, 41, 99, 52], "state": ["01"] * 4})
    labels = {"y": {-99: "Refused", 1: "Never", 2: "Often", 3: "Always"}, "age": {99: "Refused"}}
    path = tmp_path / f"table.{request.param}"
    getattr(pyreadstat, f"write_{request.param}")(frame, path, variable_value_labels=labels)
    return path


@pytest.mark.parametrize("missing", [[-99, 99], "refused", {"y": -99, "age": "Refused"}])
def test_value_labels_are_ordered_by_code(labelled, missing):
    frame = read_table(labelled, missing=missing)
    assert frame.y.dtype == pd.CategoricalDtype(["Never", "Often", "Always"], ordered=True)
    assert frame.y.cat.codes.tolist() == [2, 0, -1, 1]
    assert frame.age.mean() == 41
    assert frame.state[0] == "01"


def test_codes_behind_labels_are_remembered(labelled):
    frame = read_table(labelled, columns=["Y"])
    with pytest.raises(InputError, match=r"Refused \(-99\)"):
        response_levels(frame.Y, "ordinal")
    column = as_frame(frame, missing=-99).Y
    assert response_levels(column, "ordinal").values == ("Never", "Often", "Always")
    assert response_levels(column, "ordinal", [3, 2, 1]).values == ("Always", "Often", "Never")


def test_a_scale_labelled_only_at_its_ends(tmp_path):
    labels = {"y": {1: "Low", 10: "High"}}
    frame = pd.DataFrame({"y": [10, 2, 1, 9]})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=labels)
    assert read_table(tmp_path / "t.sav").y.cat.categories.tolist() == ["Low", "2", "9", "High"]


def test_a_value_matches_by_label_or_by_code_even_after_renaming(stata):
    table = read_table(stata([6, 1, 48], {1: "Alabama", 6: "California", 48: "Texas"}))
    states = table.rename(columns={"x": "state"}).query("state != 'Texas'").state
    labelled = Levels.from_json(Levels.of(states).to_json())
    assert labelled.codes(["06", "alabama", 1.0, 48], unseen="mark").tolist() == [1, 0, 0, -2]
    assert Levels.of([6, 1]).codes(states).tolist() == [1, 0]
    assert Levels.of(["California", "Alabama"]).codes(states).tolist() == [1, 0]


def test_two_files_that_number_their_labels_differently_meet_by_label(stata):
    survey = Levels.of(read_table(stata([1, 2], {1: "White", 2: "Black"})).x)
    census = read_table(stata([1, 2], {1: "Black", 2: "Asian"})).x
    assert survey.codes(census, unseen="mark").tolist() == [1, -2]


def test_labels_that_are_other_values_codes_are_read_in_the_way_that_fits(stata):
    rooms = Levels.of(read_table(stata(range(1, 11), ROOMS)).x)
    assert rooms.codes([0, 5, 9]).tolist() == [0, 5, 9]
    assert rooms.codes([1, 5, 10]).tolist() == [0, 4, 9]
    assert rooms.codes(["1", "5"]).tolist() == [1, 5]
    with pytest.raises(InputError, match="the labels or the codes"):
        rooms.codes([1, 5])


def test_a_missing_code_that_is_one_label_and_anothers_code(stata):
    path = stata(range(1, 11), ROOMS)
    for table in (path, read_table(path)):
        with pytest.raises(InputError, match=r"'9 \(10\)' or as '8 \(9\)'"):
            direct(table, "x", missing=["9"])
        assert direct(table, "x", missing="9 (10)").category.tolist() == list("012345678")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("as.numeric(x)", [0, 6, 12, 16]),
        ("I(x / 2)", [0, 3, 6, 8]),
        ("I(x >= 10)", [0, 0, 1, 1]),
        ("I(x == 0)", [1, 0, 0, 0]),
        ("I(x == 'None')", [1, 0, 0, 0]),
        ("relevel(x, 16)", [1, 0, 0, 0]),
    ],
)
def test_a_labelled_value_counts_as_its_code(stata, term, expected):
    survey = read_table(stata([0, 6, 12, 16], {0: "None", 16: "Degree"}))
    assert column_of(term, survey) == expected
    assert column_of(term, survey, pd.DataFrame({"x": [0, 6, 12, 16]})) == expected


def test_as_numeric_takes_labels_as_text_and_labels_that_all_spell_numbers(stata):
    survey = read_table(stata([0, 6, 16], {0: "None", 16: "Degree"}))
    assert column_of("as.numeric(x)", survey, pd.DataFrame({"x": ["degree", "9"]})) == [16, 9]
    assert column_of("as.numeric(x)", read_table(stata([1, 4, 10], ROOMS))) == [0, 3, 9]


def test_labelled_weights_and_counts_are_their_codes(stata):
    path = stata([1, 3, 0], {0: "Out of sample"}, y=[0, 1, 0], n=[4, 4, 4])
    assert direct(path, "y", weights="x").estimate.tolist() == [0.25, 0.75]
    assert prevalence(path, yes="x", n="n", design=designs.Direct()).tally.counts.sum() == 12


@pytest.mark.parametrize("label", ["Missing", "Sans réponse"])
@pytest.mark.parametrize("rows", [5, 40])
def test_a_number_with_a_label_for_no_answer_is_refused_until_declared(stata, label, rows):
    table = read_table(stata([*range(rows), 9_999_999], {9_999_999: label}))
    with pytest.raises(InputError, match="9999999"):
        column_of("as.numeric(x)", table)
    assert column_of("as.numeric(x)", as_frame(table, missing=label).dropna()) == [*range(rows)]


def test_a_top_code_is_a_number(stata):
    table = read_table(stata(range(60, 100), {99: "99 or older"}))
    assert column_of("x", table)[-1] == 99


@pytest.mark.parametrize(
    ("labels", "success"),
    [
        ({1: "1. Yes", 2: "2. No"}, 1),
        ({1: "(1) No", 2: "(2) Yes, often"}, 2),
        ({1: "Voted", 2: "Did not vote"}, 1),
        ({0: "Stayed", 1: "Left"}, 1),
        ({1: "No", 2: "Sometimes"}, 2),
        ({3: "Low", 4: "High"}, 4),
    ],
)
def test_the_success_of_a_labelled_response(stata, labels, success):
    column = read_table(stata(list(labels), labels)).x
    assert response_levels(column, "binary").values[-1] == labels[success]


@pytest.mark.parametrize("names", [["Spring", "Summer", "Winter"], ["2020Q1", "2020Q2", "2020Q4"]])
def test_labelled_waves_keep_their_gaps_and_match_by_code(stata, names):
    column = read_table(stata([1, 2, 4], dict(zip([1, 2, 4], names, strict=True)))).x
    waves = Waves.from_json(Waves.of(column).to_json())
    assert waves.position(column).tolist() == [0, 1, 3]
    assert waves.codes([4, 1]).tolist() == waves.codes([names[2], names[0]]).tolist() == [2, 0]


@pytest.mark.parametrize("unit", ["td", "tw", "tm", "tq", "th"])
def test_stata_dates_are_dates(tmp_path, unit):
    dates = pd.DataFrame({"when": pd.to_datetime(["1959-07-02", None, "2021-01-01", "2020-12-31"])})
    dates.to_stata(path := tmp_path / "t.dta", write_index=False, convert_dates={"when": unit})
    np.testing.assert_array_equal(pd.to_datetime(read_table(path).when), pd.read_stata(path).when)


@pytest.mark.parametrize("encoding", ["cp1251", "windows-1251"])
def test_the_encoding_reaches_an_old_stata_file(tmp_path, encoding):
    pd.DataFrame({"city": ["XXXX"]}).to_stata(path := tmp_path / "t.dta", version=117)
    path.write_bytes(path.read_bytes().replace(b"XXXX", "Київ".encode("cp1251")))
    assert read_table(path, encoding=encoding).city[0] == "Київ"
    with pytest.raises(InputError, match="name its encoding"):
        read_table(path, encoding="utf-8")


def test_a_date_past_the_year_9999_is_refused_only_if_it_is_read(tmp_path):
    frame = pd.DataFrame({"y": [0.0, 1.0], "seen": [1.363e10, 6.3e12]})
    pyreadstat.write_sav(frame, path := tmp_path / "t.sav", variable_format={"seen": "DATETIME20"})
    assert direct(path, "y").estimate.tolist() == [0.5, 0.5]
    with pytest.raises(InputError, match="outside the years"):
        read_table(path)


def test_an_unused_label_for_no_answer_leaves_the_numbers_that_labels_spell(stata):
    survey = read_table(stata([1, 4, 10], ROOMS | {99: "Refused"}))
    assert column_of("as.numeric(x)", survey) == [0, 3, 9]


def test_a_labelled_code_after_a_gap_is_no_number(stata):
    survey = read_table(stata([1, 2, 3, 8], {1: "Nie", 3: "Oft", 8: "Keine Angabe"}))
    with pytest.raises(InputError, match=r"Keine Angabe \(8\)"):
        column_of("as.numeric(x)", survey)


def test_a_declared_code_in_stata_months_is_no_date(tmp_path):
    frame = pd.DataFrame({"when": [720, -99]})
    pyreadstat.write_dta(frame, path := tmp_path / "t.dta", variable_format={"when": "%tm"})
    assert read_table(path, missing=-99).when.tolist() == [pd.Timestamp("2020-01-01"), pd.NaT]


def test_spss_months_are_dates(tmp_path):
    months = pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01", "2020-05-01"])
    seconds = (months.as_unit("s") - np.datetime64("1582-10-14", "s")).total_seconds()
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(pd.DataFrame({"when": seconds}), path, variable_format={"when": "MOYR8"})
    column = read_table(path).when
    assert Waves.of(column).position(column).tolist() == [0, 1, 2, 4]
