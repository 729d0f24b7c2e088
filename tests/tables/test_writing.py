import csv

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from jaxrr import InputError
from jaxrr.tables import read_table, write_table

FRAME = pd.DataFrame(
    {
        "=area": ["01", "02", "10", None],
        "label": ["=1+1", "@home", "- né", "a;=b"],
        "estimate": [-0.1, 1 / 3, 1e-20, None],
    }
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_a_written_table_reads_back(tmp_path, suffix):
    write_table(FRAME, tmp_path / f"t.{suffix}")
    assert_frame_equal(read_table(tmp_path / f"t.{suffix}"), FRAME, check_exact=True)


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_text_never_becomes_a_formula(tmp_path, dtype):
    write_table(FRAME.astype({"label": dtype}), tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text("utf-8").splitlines()))
    assert rows[:2] == [["'=area", "label", "estimate"], ["01", "'=1+1", "-0.1"]]
    assert [row[1] for row in rows[2:4]] == ["'@home", "'- né"]


def test_parquet_takes_intervals_mixed_labels_and_a_named_index(tmp_path):
    frame = pd.DataFrame({"age": pd.cut([20, 3], [0, 5, 30]), "y": [1, "a"]}).rename_axis("row")
    write_table(frame, tmp_path / "t.parquet")
    back = read_table(tmp_path / "t.parquet")
    assert back.iloc[0].tolist() == [0, "(5, 30]", "1"]
    assert back.age.cat.categories.tolist() == ["(0, 5]", "(5, 30]"]


def test_an_unknown_suffix_writes_nothing(tmp_path):
    with pytest.raises(InputError, match=".csv, .tsv or .parquet"):
        write_table(FRAME, tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())
