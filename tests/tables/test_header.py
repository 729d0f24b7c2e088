import csv

import numpy as np
import openpyxl
import pytest

from jaxrr import InputError, direct, read_table

NAMES, DATA = ["region", "age", "y"], [["N", 30, 1], ["S", 41, 0], ["S", 52, 1]]
EXPECTED = {"region": ["N", "S", "S"], "age": [30, 41, 52], "y": [1, 0, 1]}


@pytest.fixture(params=["csv", "xlsx"])
def save(request, tmp_path):
    def write(*rows):
        path = tmp_path / f"table.{request.param}"
        if request.param == "csv":
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        else:
            workbook(*rows).save(path)
        return path

    return write


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_notes_as_wide_as_the_header(save):
    path = save([], ["Spring survey"], ["Prepared by", "Field office", "Draft"], [], NAMES, *DATA)
    assert direct(path, "y").estimate[1] == pytest.approx(2 / 3)
    with pytest.raises(InputError, match=r"row 3 \('Prepared by'.* header=5 takes the names"):
        read_table(path)
    assert read_table(path, header=5).to_dict("list") == EXPECTED


@pytest.mark.parametrize("questions", [["Region", "Age", "Rents"], ["Where do you live?"]])
def test_a_row_of_questions_is_no_respondent(save, questions):
    width = len(questions)
    path = save(NAMES[:width], questions, *(row[:width] for row in DATA))
    with pytest.raises(InputError, match=r"header=\[1, 2\]\) or --header 1,2"):
        direct(path, "region")
    assert read_table(path, header=[1, 2]).region.tolist() == EXPECTED["region"]
    assert len(read_table(path, header=1)) == 4


def test_a_qualtrics_export(save):
    imports = [f'{{"ImportId":"QID{n}"}}' for n in range(3)]
    path = save(NAMES, ["Where?", "How old\nare you?", "Rent"], imports, *DATA)
    assert read_table(path).to_dict("list") == EXPECTED


def test_a_first_respondent_who_refused_is_no_header(save):
    path = save(NAMES, ["N", "Refused", "NA"], *DATA)
    assert read_table(path, missing="refused").age.isna().tolist() == [True, False, False, False]


def test_a_file_without_a_header(save):
    assert read_table(save(*DATA), header=[])["column 2"].tolist() == EXPECTED["age"]


@pytest.mark.parametrize(("header", "message"), [(0, "counted from 1"), (9, "no header in row 9")])
def test_a_header_that_cannot_be(save, header, message):
    with pytest.raises(InputError, match=message):
        read_table(save(NAMES, *DATA), header=header)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = workbook(NAMES, *DATA)
    draft = book.create_sheet("draft")
    for row in [[*NAMES, "remark"], *DATA, *DATA]:
        draft.append(row)
    draft.sheet_state = "hidden"
    book.save(path := tmp_path / "t.xlsx")
    assert read_table(path).to_dict("list") == EXPECTED
    assert len(read_table(path, sheet="draft")) == 6


def test_a_merged_cell_holds_for_all_its_rows_and_columns(tmp_path):
    rows = [["Survey"], NAMES, ["N", 30, 1], ["S", 41, 0], [None, 1, None]]
    book = workbook([], *([None, *row] for row in rows))
    for cells in ("B2:D2", "B5:B6", "C6:D6"):
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "t.xlsx")
    assert read_table(path).to_dict("list") == EXPECTED | {"age": [30, 41, 1]}


@pytest.mark.parametrize(
    "first", [["S", "none", None], ["S", None, "Why do you ask?"], ["E", "Don't know", None]]
)
def test_an_unusual_first_respondent_is_no_header(save, first):
    assert len(read_table(save(NAMES, first, *DATA))) == 4


def test_a_surveymonkey_export(save):
    path = save(["id", "Do you rent?"], [None, "Response"], [11, "yes"], [12, "no"])
    with pytest.raises(InputError, match=r"header=\[1, 2\]"):
        read_table(path)


def test_several_notes_after_a_gap(save):
    blank = [None, None]
    path = save(NAMES, *DATA, [None, *blank], ["Our survey", *blank], ["All rights kept", *blank])
    with pytest.raises(InputError, match="ends with a note"):
        read_table(path)


def test_a_stated_header_under_a_long_preamble(tmp_path):
    (path := tmp_path / "t.csv").write_text("Some words, here\n" * 250 + "a;b\n1;2\n")
    assert read_table(path, header=np.int64(251)).to_dict("list") == {"a": [1], "b": [2]}


def test_names_that_are_merged_downwards(tmp_path):
    book = workbook(NAMES, [], *DATA)
    for cells in ("A1:A2", "B1:B2", "C1:C2"):
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "t.xlsx")
    assert read_table(path).to_dict("list") == EXPECTED
