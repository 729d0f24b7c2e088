import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

from jaxrr import InputError
from jaxrr.cli import app


def run(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


def test_from_counts():
    output = run("prevalence --yes 20 --n 50 --design warner --p 4/5").stdout
    assert output.split()[-5:] == ["pi", "0.3399", "0.1121", "0.1228", "0.5601"]


def test_from_a_file_with_groups_a_plot_and_an_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["1;a"] * 20 + ["2;a"] * 30 + ["9;a", "1;b", "2;B"]
    (tmp_path / "in.csv").write_text("\n".join(["Said;Town", *rows]))
    command = "prevalence in.csv --answer said --design 'Warner(0.8)' --by town --missing 9"
    command += " --coding 1=yes --coding 2=no"
    output = run(f"{command} --difference a b --plot out.png --output out.csv").stdout
    assert "1 missing" in output and "-0.1601" in output
    assert list(pd.read_csv("out.csv")["mean"]) == pytest.approx([0.339904, 0.5], abs=1e-6)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="is an input"):
        run(f"{command} --output in.csv")


def test_two_groups_and_categories():
    arms = "--yes 373 --yes 398 --n 564 --n 692 --design lie-detector --p 2/12,10/12"
    assert "0.8692" in run(f"prevalence {arms}").stdout
    design = '\'Matrix([[1, 0], [0, 1]], ["a", "b"])\''
    assert "pi[a] 0.2000" in run(f"prevalence --counts b=7 --counts a=1 --design {design}").stdout


def test_unlikely_counts_are_pointed_out_with_enough_digits():
    result = run("prevalence --yes 0 --n 1e9 --design warner --p 0.8")
    assert "0.0000000013" in result.stdout and "hardly have produced" in result.stderr


def test_plan():
    design = "--design forced --forced-yes 1/6 --forced-no 1/6"
    output = run(f"plan {design} --prevalence 0.2 --n 200 --alpha 0.01 --one-sided").stdout
    assert "0.9831" in output and "1.6094" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--yes 20 --n 50 --design warner --p 0.5", "say nothing"),
        ("--yes 20 --n 50 --design warner", "takes 'p'"),
        ("--yes 20 --n 50 --design warner --p 0.8 --rate 0.1", "rate"),
        ("--yes 20 --n 50 --design warner --p 0,8", "probability"),
        ("--yes 20 --n 1,000 --design warner --p 0.8", "two ways"),
        ("--yes 1.000 --n 3.000 --design warner --p 0.8", "two ways"),
        ("--yes 20,31 --n 50,60 --design warner --p 0.8", "repeat the option"),
        ("--yes 20 --n 50 --design forced --p 0.8", "--forced-yes"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        run(f"prevalence {options}")
