import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from jaxrr import InputError, designs, direct, prevalence
from jaxrr.tables import as_frame, empty_rows, read_table, require_columns

CLEAN = """state,day,answer,age,weight
01,2020-04-23,Sí,34,1234.5
02,2020-05-07,None,,0.75
10,2020-05-14,"No, never",-99,12.125
"""
EXPECTED = pd.DataFrame(
    {
        "state": ["01", "02", "10"],
        "day": pd.to_datetime(["2020-04-23", "2020-05-07", "2020-05-14"]),
        "answer": ["Sí", "None", "No, never"],
        "age": [34, np.nan, np.nan],
        "weight": [1234.5, 0.75, 12.125],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace("No; never", "No, never")
HEADER, BODY = CLEAN.split("\n", 1)
VARIANTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "decimal comma": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "title": "Survey, spring 2020\n\n" + CLEAN,
    "padded title": "Survey,,,,\nExported,today,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n02", "\n,,,,\n  \n02") + ",,,,\n\n",
    "header spelling": "STATE , Day,answer,AGE,Weight\n" + BODY,
    "trailing separator": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "row names": HEADER + "\n" + "".join(f"r,{line}\n" for line in BODY.splitlines()),
    "day first": CLEAN.replace("2020-04-23", "23/04/2020")
    .replace("2020-05-07", "07/05/2020")
    .replace("2020-05-14", "14/05/2020"),
    "NA and minus": CLEAN.replace(",,", ",NA,").replace("-99", "\u221299"),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "table.csv", **options)

    return read_text


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name):
    assert_frame_equal(read(VARIANTS[name], columns=list(EXPECTED), missing=-99), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a;b\n1.234;x\n2.500;y\n", "'1.234', which could be 1.234 or 1234"),
        ('a,b\n"52,000",x\n', "could be 52000 or 52.0"),
        (CLEAN + "Total,,,34,1247.375\n", "row of totals"),
        (CLEAN + "1,2\n" + BODY, "Row 5 .* 5 cells, but 2"),
        (CLEAN + "\nSource: our survey,,,,\n", "ends with a note"),
        (CLEAN + ",,,,\nPrepared by the field office,,,,\n", "ends with a note"),
        (CLEAN + CLEAN, "repeats its header"),
        ("a,a\n1,2\n", "2 columns"),
        (CLEAN.encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_an_unclear_file_gets_a_message(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_an_unclear_file(read):
    assert read("a;b\n1.234;x\n", decimal=",").a.tolist() == [1234]
    assert read("a;b\n1.234;x\n", decimal=".").a.tolist() == [1.234]
    assert read(CLEAN.encode("cp1252"), encoding="cp1252").answer[0] == "Sí"


def test_text_that_only_looks_like_a_number_or_a_gap_is_kept(read):
    frame = read("country,id,word,day\nNA,9007199254740993,NA,01/02/2020\nZA,,yes,01/03/2020\n")
    assert frame.country.tolist() == ["NA", "ZA"]
    assert frame.id[0] == "9007199254740993"
    assert frame.word.isna().tolist() == [True, False]
    assert frame.day[0] == "01/02/2020"


def test_a_code_that_a_number_would_spoil_depends_on_its_use(tmp_path):
    (path := tmp_path / "t.csv").write_text("both,one,e\n1.1,1.10,1E2\n1.10,1.2,10E1\n")
    assert read_table(path).to_dict("list") == {
        "both": ["1.1", "1.10"],
        "one": [1.1, 1.2],
        "e": [100, 100],
    }
    assert as_frame(path, numbers=["both"]).both.tolist() == [1.1, 1.1]
    labels = as_frame(path, labels=["one", "e"])
    assert (labels.one.tolist(), labels.e.tolist()) == (["1.10", "1.2"], ["1E2", "10E1"])


@pytest.mark.parametrize("separator, mark", [(",", "."), (";", ",")])
def test_dotted_codes_stay_apart_and_padded_weights_are_numbers(tmp_path, separator, mark):
    text = "district,y,w\n1.1,0,1:5\n1.10,1,1:50\n1.2,1,3\n1.2,0,01\n"
    (path := tmp_path / "t.csv").write_text(text.replace(",", separator).replace(":", mark))
    shares = direct(path, "y", weights="w", by="district").query("category == 1")
    assert dict(zip(shares.district, shares.estimate, strict=True)) == {
        "1.1": 0,
        "1.10": 1,
        "1.2": 0.75,
    }


def test_na_is_missing_beside_quoted_codes_and_is_no_answer_without_a_word(read):
    assert read('"id","y"\n1,"NO"\n2,NA\n3,"NA"\n').y.fillna("").tolist() == ["NO", "", "NA"]
    with pytest.raises(InputError, match=r"missing=\['NA'\]"):
        direct(read("id,y\n1,NO\n2,SI\n3,NA\n"), "y")


def test_one_column_and_no_rows(read):
    assert read("answer\nyes\nno\n").answer.tolist() == ["yes", "no"]
    assert read("a,b\n").shape == (0, 2)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_blank_answers_in_one_column_are_kept(read, end):
    lines = ["answer", "", "1", "", "0", '""', "", ""]
    assert read(end.join(lines)).answer.isna().tolist() == [True, False, True, False, True]


def test_rows_of_empty_cells_are_counted_and_rows_with_any_cell_are_kept(read):
    frame = read("id,answer\n1,yes\n,\n\n2,\n , \n3,no\n,\n,\n", columns=["answer"])
    assert frame.answer.isna().tolist() == [False, True, False]
    assert (empty_rows(frame), empty_rows(frame[:2])) == (2, 0)
    assert direct(frame, "answer").attrs["rows_left_out"] == 3
    assert prevalence(frame, "answer", design=designs.Direct()).missing == 3


def test_an_unknown_encoding_is_named(read):
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        read(CLEAN, encoding="klingon")


def test_columns_without_a_name_are_left_out(read):
    assert read("a,,,,b\n1,2,3,4,5\n").to_dict("list") == {"a": [1], "b": [5]}


def test_a_leading_zero_far_down_a_long_file_counts(read):
    frame = read("code,x\n" + "10,1\n" * 300_000 + "01,2.5\n")
    assert frame.iloc[-1].tolist() == ["01", 2.5]


def test_missing_codes_by_column(read):
    frame = read("age,y\n9,9\nRefused,1\n", missing={"AGE": "refused", "y": [9]})
    assert_frame_equal(frame, pd.DataFrame({"age": [9, np.nan], "y": [np.nan, 1]}))
    with pytest.raises(InputError, match="no column 'agee'"):
        read("age,y\n9,9\n", missing={"agee": 9})


def test_excel_finds_the_data_under_a_title_and_after_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("data")
    rows = EXPECTED.fillna({"age": -99}).to_numpy().tolist()
    for row in [["Survey"], [], list(EXPECTED), rows[0], [], *rows[1:]]:
        sheet.append(row)
    book.save(path := tmp_path / "table.xlsx")
    assert_frame_equal(read_table(path, missing=[-99]), EXPECTED)
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="same columns"):
        read_table(path)
    assert len(read_table(path, sheet="data")) == 3


def test_sas_transport(tmp_path):
    pyreadstat.write_xport(EXPECTED[["state", "weight"]], tmp_path / "t.xpt")
    assert_frame_equal(read_table(tmp_path / "t.xpt"), EXPECTED[["state", "weight"]])


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "dta", "sav", "sas7bdat", "docx"])
def test_a_wrong_or_absent_file_is_named(tmp_path, suffix):
    path = tmp_path / f"table.{suffix}"
    with pytest.raises(InputError, match="no file"):
        read_table(path)
    path.write_text(CLEAN)
    with pytest.raises(InputError, match=path.name):
        read_table(path)


@pytest.mark.parametrize("kind", ["pandas", "polars", "lazy", "arrow", "parquet"])
def test_every_kind_of_table_gives_the_same_frame(kind, tmp_path):
    y = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
    frame = pd.DataFrame({"Y": y, "x": [-99, 2], "unused": 0})
    before = frame.copy()
    polars = pl.from_pandas(frame).cast({"Y": pl.Enum(["low", "high"])})
    frame.to_parquet(path := tmp_path / "t.parquet")
    tables = {"pandas": frame, "polars": polars, "lazy": polars.lazy(), "arrow": pa.table(frame)}
    result = as_frame(tables.get(kind, path), columns=["y", "x"], missing=[-99])
    assert_frame_equal(result, pd.DataFrame({"y": y, "x": [np.nan, 2]}))
    result.loc[0, "y"] = "high"
    assert_frame_equal(frame, before)


def test_something_that_is_no_table():
    with pytest.raises(InputError, match="not a list"):
        as_frame([1, 2])


def test_columns_are_found_by_name():
    frame = pd.DataFrame({"Weight ": [1], "n": [2], "N": [3]})
    found = require_columns(frame, ["weight", "N"])
    assert found.iloc[0].to_dict() == {"weight": 1, "n": 2, "N": 3}
    assert "Weight " in frame
    with pytest.raises(InputError, match="'wieght' in the cells. Did you mean 'Weight '"):
        require_columns(frame, ["wieght"], "the cells")
    with pytest.raises(InputError, match="could be ' n'"):
        require_columns(frame, [" n"])


def test_weights_with_padded_decimal_commas_are_numbers_after_read_table(read):
    assert direct(read("y;w\n0;1,5\n1;1,50\n"), "y", weights="w").estimate.tolist() == [0.5, 0.5]


def test_a_hexadecimal_weight_is_no_number(tmp_path):
    (path := tmp_path / "t.csv").write_text("y,w\n0,0x10\n1,1\n")
    with pytest.raises(InputError, match="not a number"):
        direct(path, "y", weights="w")
