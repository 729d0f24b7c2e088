import functools
import importlib
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr import InputError
from jaxrr.study.dependencies import dependencies
from jaxrr.study.digests import values_digest
from jaxrr.tables.spelling import Labelled

ROWS = np.arange(600)
TABLE = pd.DataFrame(
    {
        "area": ROWS % 3,
        "y": ROWS % 7 // 4,
        "sex": np.where(ROWS % 2, "f", "m"),
        "income": np.sqrt(ROWS),
        "block": ROWS // 2,
    }
)


def shares(sample, cells, level=0.95):
    return jaxrr.direct(sample, "y", by="area", level=level)


def study(folder, function=shares, table=TABLE, **settings):
    usual = {"sampling": jaxrr.sampling.PPS(fraction=0.2), "estimators": {"own": function}}
    settings = usual | {"area": "area", "replicates": 2} | settings
    return jaxrr.simulate("y ~ 1", table, folder=folder, **settings)


def sample_rows(table, rng):
    return table.sample(100, random_state=rng).assign(weight=6)


@pytest.mark.parametrize("settings", [{}, {"sampling": sample_rows, "estimators": []}])
@pytest.mark.parametrize(
    "changed, named",
    [
        (TABLE.assign(income=TABLE["income"].mask(ROWS == 17, 0)), "income"),
        (TABLE.replace({"sex": {"f": "female"}}), "sex"),
        (TABLE.assign(area=TABLE["area"] + 1), "area"),
        (TABLE.assign(extra=1), "columns"),
    ],
)
def test_any_column_that_a_function_sees_counts(tmp_path, settings, changed, named):
    study(tmp_path, **settings)
    with pytest.raises(InputError, match=f"differs in its 'table' .*{named}"):
        study(tmp_path, table=changed, **settings)


def test_a_column_that_nothing_sees_may_change(tmp_path):
    first = study(tmp_path, estimators=[]).replicates
    again = study(tmp_path, table=TABLE.assign(income=0), estimators=[]).replicates
    pd.testing.assert_frame_equal(again, first)


def test_a_cluster_that_no_pilot_sample_reaches_counts(tmp_path):
    settings = {"sampling": jaxrr.sampling.Clustered("block", 0.01), "estimators": []}
    study(tmp_path, **settings)
    swapped = TABLE.assign(block=TABLE["block"].to_numpy()[[0, 2, 1, *ROWS[3:]]])
    with pytest.raises(InputError, match=r"'sampling' \(groups\)"):
        study(tmp_path, table=swapped, **settings)


def test_an_equal_table_resumes_in_any_dtype_or_file(tmp_path):
    folder, ordered = tmp_path / "study", pd.CategoricalDtype(["m", "f"])
    first = study(folder, table=TABLE.astype({"sex": ordered})).replicates
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    TABLE.to_parquet(tmp_path / "table.parquet")
    narrow = {"area": "int8", "y": bool, "sex": object, "income": "float32", "block": float}
    others = TABLE.astype(narrow), TABLE.convert_dtypes(), TABLE.set_axis(ROWS + 5)
    for table in (*others, *tmp_path.glob("table.*")):
        pd.testing.assert_frame_equal(study(folder, table=table).replicates, first)
    with pytest.raises(InputError, match="order of sex"):
        study(folder, table=TABLE.astype({"sex": "category"}))


@pytest.mark.parametrize(
    "one, other, same",
    [
        ([1, None], pd.array([1, None], "Int8"), True),
        ([1, 2], pd.Categorical([1, 2], [2, 1]), True),
        ([0.5, 2], np.array([0.5, 2], object), True),
        (np.array(["2020-01-01"], "M8[s]"), np.array(["2020-01-01"], "M8[ns]"), True),
        ([[1, 2], [3]], [[1, 2], [4]], False),
        ([1, 2], ["1", "2"], False),
        ([2**24, 0], [2**24 + 1, 0], False),
        ([2**60, 0], [2**60 + 1, 0], False),
        (["a", None], ["a", "None"], False),
    ],
)
def test_columns_are_compared_by_value(one, other, same):
    assert (values_digest(one) == values_digest(other)) == same


def defined(source, **names):
    exec(source, names := names | {"__name__": "__main__"})
    return names["f"]


def closing_over(value):
    return lambda: value


class Settings:
    __slots__ = ("level", "lock")

    def __init__(self, level):
        self.level, self.lock = level, threading.Lock()

    def __call__(self):
        return self.level


MAKERS = {
    "closure": closing_over,
    "array": lambda x: closing_over(np.array([0, x])),
    "table": lambda x: closing_over(TABLE.assign(income=x)),
    "table's index": lambda x: closing_over(TABLE.set_axis(ROWS + x)),
    "long list": lambda x: closing_over([0] * 500 + [x]),
    "set": lambda x: closing_over({"a", x}),
    "dictionary's key": lambda x: closing_over({(0, x): 1}),
    "nested": lambda x: closing_over({"a": [SimpleNamespace(b=x)]}),
    "generator": lambda x: closing_over(np.random.default_rng(x)),
    "design": lambda x: closing_over(jaxrr.designs.Warner(0.6 + x / 10)),
    "partial": lambda x: functools.partial(shares, level=[x]),
    "callable object": Settings,
    "bound method": lambda x: Settings(x).__call__,
    "built-in method": lambda x: closing_over({"a": x}.get),
    "decorated": lambda x: functools.cache(closing_over(x)),
    "vectorized": lambda x: np.vectorize(closing_over(x)),
    "code": lambda x: defined(f"def f(): return [{x} for _ in 'a']"),
    "default": lambda x: defined("def f(a=x): return a", x=x),
    "global": lambda x: defined("def f(): return [x for _ in 'a']", x=x),
    "undefined global": lambda x: defined("def f(): return x1", **{f"x{x}": 0}),
    "helper": lambda x: defined(f"def g(): return f() + {x}\ndef f(): return g()"),
    "base class": lambda x: defined(f"class A: b = property(lambda _: {x})\nclass f(A): pass")(),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_all_that_a_function_can_reach_counts(make):
    assert dependencies("f", make(1)) == dependencies("f", make(1)) != dependencies("f", make(2))


def test_comments_and_unused_globals_do_not_count():
    one = defined("def f(a): return a.size", size=1)
    other = defined("\n\ndef f(a):\n    # The same.\n    return a.size", size=2)
    assert dependencies("f", one) == dependencies("f", other)


@pytest.mark.parametrize(
    "source", ["import own_tools\ndef f(): own_tools.g()", "def f(): from own_tools import g"]
)
def test_what_is_used_of_a_users_module_counts(source, tmp_path, monkeypatch):
    (tmp_path / "own_tools.py").write_text("USED = UNUSED = 1\ndef g(): return USED")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_tools", raising=False)
    first, module = dependencies("f", defined(source)), importlib.import_module("own_tools")
    module.UNUSED = 2
    assert dependencies("f", defined(source)) == first
    module.USED = 2
    assert dependencies("f", defined(source)) != first


def test_files_and_variables_that_a_function_names_count(tmp_path, monkeypatch):
    path = tmp_path / "census.csv"
    function = defined(f"def f(): open({str(path)!r}), os.environ['OWN_LEVEL']", os=os)
    found = [dependencies("f", function)]
    for text in "12":
        path.write_text(text)
        found.append(dependencies("f", function))
    monkeypatch.setenv("OWN_LEVEL", "0.9")
    found.append(dependencies("f", function))
    assert len({str(one) for one in found}) == 4


def test_a_function_may_keep_logs_and_counters_beside_its_settings(tmp_path):
    log, state, count = [], {"calls": 0, "level": 0.95}, 0

    def own(sample, cells):
        nonlocal count
        log.append((sample, state))
        state["calls"], state[count], count = state["calls"] + 1, "cached", count + 1
        with (tmp_path / "log.txt").open("a") as file, logged.open("a") as other:
            print(count, file=file), print(count, file=other)
        if count == 4:
            raise KeyboardInterrupt
        return shares(sample, cells, state["level"])

    folder, logged = tmp_path / "study", tmp_path / "calls.txt"
    study(None, own)
    with pytest.raises(KeyboardInterrupt):
        study(folder, own, replicates=3)
    study(folder, own, replicates=3)
    study(None, own)
    log.clear()
    study(folder, own, replicates=4)
    assert len(log) == 1
    state["level"] = 0.5
    with pytest.raises(InputError, match=r"'functions' \(estimator own: state\['level'\]\)"):
        study(folder, own)


def test_what_a_sampling_function_closes_over_counts(tmp_path):
    def design(rare):
        return lambda table, rng: sample_rows(table[int(rng.random() < rare) :], rng)

    study(tmp_path, sampling=design(1e-9))
    with pytest.raises(InputError, match=r"'functions' \(sampling: rare\)"):
        study(tmp_path, sampling=design(1e-8))


SCRIPT = """
import dataclasses, logging, re, sys
import jax, numpy as np, scipy.stats
import jaxrr

NAMES, PATTERN, NORMAL = {"a", "b", "c"}, re.compile("a"), scipy.stats.norm(0, 2)
LOG, double, rng = logging.getLogger("own"), jax.jit(lambda x: 2 * x), np.random.default_rng(1)

@dataclasses.dataclass
class Own:
    level: float
    calls: int = 0

    def __call__(self, sample, cells):
        self.calls += 1
        NAMES, PATTERN, NORMAL.rvs(), LOG.info(""), double(1.0), rng.random(), sys.stdout
        assert "x" in {"x", "y", "z"}
        return jaxrr.direct(sample, "gad2", level=self.level)

own, table = Own(0.9), jaxrr.datasets.synthetic_panel("gad2", respondents=2000)
jaxrr.simulate("gad2 ~ 1", table, estimators=own, replicates=int(sys.argv[2]), folder=sys.argv[1])
print(own.calls)
"""


def test_a_study_resumes_in_a_new_process(tmp_path):
    for replicates, calls in ("2", "2"), ("3", "1"):
        command = [sys.executable, "-c", SCRIPT, str(tmp_path), replicates]
        environment = os.environ | {"PYTHONHASHSEED": replicates}
        run = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert run.stdout.strip() == calls, run.stderr


def test_a_labelled_values_code_counts_as_its_text_does():
    def column(code):
        return pd.Series(
            pd.Categorical.from_codes(
                [0, 1], pd.Index([Labelled("a", 1), Labelled("b", code)], dtype=object)
            )
        )

    assert values_digest(column(2)) == values_digest(column(2)) != values_digest(column(3))
