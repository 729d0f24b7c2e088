import inspect
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxrr
from jaxrr import InputError
from jaxrr.cli import app, compare, direct, fit, options, predict
from jaxrr.models.fit import Fit
from tests.models.small_fits import STORED, cells, stored_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")


def run(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED, "fit.nc")
    cells().to_csv("cells.csv", index=False)
    survey().to_csv("survey.csv", index=False)


def assert_written(expected):
    found, figures = pd.read_csv("out.csv"), ["estimate", "sd", "lower", "upper"]
    assert list(found) == list(expected)
    np.testing.assert_allclose(found[figures], expected[figures], rtol=1e-6)


@pytest.mark.parametrize(
    ("command", "function"),
    [
        (fit.fit, jaxrr.fit),
        (predict.predict, Fit.poststratify),
        (direct.direct, jaxrr.direct),
        (compare.compare, Fit.compare),
    ],
)
def test_the_shell_has_the_librarys_options_and_defaults(command, function):
    ours, theirs = (inspect.signature(one).parameters for one in (command, function))
    for name in theirs.keys() - {"self", "progress", "terms", "data"}:
        if theirs[name].default not in ((), inspect.Parameter.empty):
            assert ours[name].default == theirs[name].default, name
        assert name in ours


def test_compare_prints_the_verdict_and_writes_the_table():
    result = run("compare fit.nc survey.csv --cells cells.csv --least-size 10 --out out.csv")
    expected, found = stored_fit().compare(cells(), survey(), least_size=10), pd.read_csv("out.csv")
    assert str(expected) in result.stdout and list(found) == list(expected)
    np.testing.assert_allclose(found["z"], expected["z"], atol=1e-4)


def test_from_a_windows_file_to_estimates():
    data = survey().assign(y=lambda frame: np.where(frame.y == "low", "não", "oui, très"))
    data.to_csv("survey.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    with pytest.raises(InputError, match="--encoding cp1252"):
        run("fit 'y ~ sex' survey.csv")
    result = run(
        "fit 'y ~ sex + income' survey.csv --encoding cp1252 --decimal , --missing -99,-88"
        " --order não --order 'oui, très' --prior 'income=normal(0.3, 0.00001)'"
        " --chains 2 --draws 50 --out new.nc --summary summary.csv"
    )
    assert "oui, très against não" in result.stdout and "2 lack income" in result.stdout
    assert "have not mixed" in result.stdout and "have not mixed" in result.stderr
    means = pd.read_csv("summary.csv", index_col="parameter")["mean"]
    assert means["income"] == pytest.approx(0.3, abs=1e-4)
    np.testing.assert_allclose(jaxrr.load("new.nc").summary()["mean"], means, rtol=1e-6)


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--by area,date --cv", {"by": ["area", "date"], "cv": True}),
        (
            "--by area --by date --waves 2020-01-20,2020-02-03 --categories any=mid,high --totals",
            {
                "by": ["area", "date"],
                "waves": pd.to_datetime(["2020-01-20", "2020-02-03"]),
                "categories": {"any": ["mid", "high"]},
                "totals": True,
            },
        ),
        (
            "--by area --rake low=0.5,mid=0.3 --no-finite --level 0.8",
            {"by": "area", "rake": {"low": 0.5, "mid": 0.3}, "finite": False, "level": 0.8},
        ),
        ("--by area --rake shares.csv", {"by": "area", "rake": {"low": 0.5}}),
    ],
)
def test_predict_is_poststratify(flags, settings):
    pd.DataFrame({"category": ["low"], "estimate": [0.5]}).to_csv("shares.csv", index=False)
    run(f"predict fit.nc cells.csv {flags} --out out.csv")
    assert_written(stored_fit().poststratify(cells(), **settings))


def test_differences_changes_and_rows():
    domains = stored_fit().domains(cells(), by=["sex", "date"])
    run("predict fit.nc cells.csv --by sex,date --difference sex=f --out out.csv")
    assert_written(domains.difference("sex", "f").summary())
    run("predict fit.nc cells.csv --by sex,date --lag 2 --categories top=high --out out.csv")
    assert_written(domains.combine({"top": ["high"]}).change(2).summary())
    printed = run("predict fit.nc cells.csv --rows").stdout.splitlines()
    assert printed[0].split()[:3] == ["row", "date", "category"] and len(printed) == 1 + 24 * 3 * 3


def test_each_replicate_may_have_its_own_scale(tmp_path):
    data = survey().assign(
        a=lambda t: t.weight * (t.school > 1), b=lambda t: t.weight * (t.school < 4)
    )
    data.to_csv(tmp_path / "copies.csv", index=False)
    given = "--weights weight --replicate-weights a,b --replicate-scale 0.5,0.25"
    run(f"direct copies.csv y {given} --out out.csv")
    replicates = {"replicate_weights": ["a", "b"], "replicate_scale": [0.5, 0.25]}
    assert_written(jaxrr.direct(data, "y", weights="weight", **replicates))


def test_direct():
    result = run("direct survey.csv y --weights weight --by sex --missing y=mid --out out.csv")
    assert_written(jaxrr.direct(survey(), "y", weights="weight", by="sex", missing={"y": "mid"}))
    assert f"{(survey().y == 'mid').sum()} rows lack" in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit 'y ~ sex' survey.csv --out survey.csv", "is an input"),
        ("fit 'y ~ sex' survey.csv --adjacency cells.csv --summary cells.csv", "is an input"),
        ("fit 'y ~ sex' absent.csv --out nowhere/fit.nc", "does not exist"),
        ("fit 'y ~ sex' survey.csv --out cells.csv", "no table"),
        ("fit survey.csv", "formula in quotes"),
        ("fit --formula 'y ~ absent' --data survey.csv", "no column 'absent'"),
        ("fit survey.csv --formula 'y ~ sex' --family ordinal", "no stated order"),
        ("fit 'y ~ sex' --data survey.csv --prior normal", "LABEL=VALUE"),
        ("fit 'y ~ sex' survey.csv --missing 9 --missing y=8", "COLUMN=CODES"),
        ("fit 'y ~ sex' survey.csv --p 0.8", "need a --design"),
        ("fit 'y ~ sex' survey.csv --design warner --p 0.8", "'low'"),
        ("predict fit.nc cells.csv --out cells.csv", "is an input"),
        ("predict fit.nc cells.csv --out fit.nc", "is an input"),
        ("predict fit.nc cells.csv --rake survey.csv --out survey.csv", "is an input"),
        ("predict absent.nc cells.csv --out out.txt", "should end in"),
        ("predict cells.csv fit.nc", "not a saved fit"),
        ("predict fit.nc cells.csv --rows --by sex", "single rows"),
        ("predict fit.nc survey.csv --rows", "'income' is missing"),
        ("predict fit.nc cells.csv --categories none=", "one or more"),
        ("predict fit.nc cells.csv --rake low=half", "CATEGORY=SHARE"),
        ("direct survey.csv y --out ./survey.csv", "is an input"),
    ],
)
def test_bad_input_gets_a_message_and_changes_no_file(tmp_path, command, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        run(command)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_labels_keep_commas_and_leading_zeros():
    assert options.labels(['01, 2,"a, b",-1']) == ["01", 2, "a, b", -1]
    assert options.labels(["no, never", "yes"]) == ["no, never", "yes"]
