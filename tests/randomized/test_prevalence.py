import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars
import pytest
from scipy import stats

import jaxrr
from jaxrr import InputError
from jaxrr import designs as d
from jaxrr.errors import DesignWarning

WARNER = d.Warner(0.8)
TABLE = pd.DataFrame(
    {
        "said": ["yes", "No", "YES", None, "no", "no", "yes", "yes", "no"],
        "town": ["b", "b", "b", "b", "a", "a", "a", None, "a"],
        "weight": [1, 2, 3, np.nan, 1, 1, 4, 1, 0],
        "p": [0.8, 0.8, 0.3, 0.3, 0.8, 0.3, 0.3, 0.8, 0.8],
    }
)


def test_a_table_is_its_counts_and_the_missing_are_reported():
    result = jaxrr.prevalence(TABLE, "said", design=WARNER, by="town")
    counted = jaxrr.prevalence(
        yes=pd.Series({"a": 1, "b": 2}), n=pd.Series({"b": 3, "a": 4}), design=WARNER
    )
    np.testing.assert_allclose(result.summary(), counted.summary())
    assert (
        list(result.summary().index) == list(counted.summary().index) == [("a", "pi"), ("b", "pi")]
    )
    assert result.missing == 2 and list(result.sample.missing) == [0, 1]
    assert "2 missing" in repr(result)
    other = jaxrr.prevalence(polars.from_pandas(TABLE), "Said", design=WARNER, by=["town"])
    np.testing.assert_allclose(other.summary(), result.summary())


@pytest.mark.parametrize("scale", [1, 1e200])
def test_weights_count_as_their_effective_size_in_each_group(scale):
    table = TABLE.assign(weight=TABLE.weight * scale)
    result = jaxrr.prevalence(table, "said", design=d.Direct(), weights="weight", by="town")
    sizes, share = np.array([36 / 18, 36 / 14]), 4 / 6
    exact = stats.beta(1 + share * sizes, 1 + (1 - share) * sizes)
    np.testing.assert_allclose(result.sample.effective_n, sizes)
    np.testing.assert_allclose(
        result.summary()[["mean", "sd"]].T, [exact.mean(), exact.std()], 1e-7
    )


def test_a_design_may_differ_by_row():
    shares = (np.arange(10_000) + 0.5) / 10_000
    rows = TABLE.dropna(subset="said")
    yes = np.outer(shares, 2 * rows.p - 1) + 1 - rows.p.to_numpy()
    likelihood = np.where(rows.said.str.lower() == "yes", yes, 1 - yes).prod(1)
    for design in d.ByRow(d.Warner, p="p"), d.ByArm("p", {0.3: d.Warner(0.3), 0.8: WARNER}):
        found = jaxrr.prevalence(TABLE, "said", design=design).summary().loc["pi", "mean"]
        assert found == pytest.approx(np.average(shares, weights=likelihood), abs=1e-7)


def test_weights_hold_between_arms():
    generator = np.random.default_rng(0)
    said = np.arange(400) % 2
    p = np.where(said, 0.8, 0.8 + 1e-9) + 1e-12 * np.arange(400)
    table = pd.DataFrame({"said": said, "p": p, "weight": generator.uniform(1, 2, 400) + said})
    by_arm = d.ByArm("said", {0: WARNER, 1: WARNER})
    with warnings.catch_warnings(action="ignore"):  # these arms do depend on the answer
        plain, *others = (
            jaxrr.prevalence(table, "said", weights="weight", design=design).summary()
            for design in (WARNER, by_arm, d.ByRow(d.Warner, p="p"))
        )
    np.testing.assert_allclose(others, [plain, plain], atol=1e-6)


def test_the_arms_of_a_two_group_design_keep_their_own_effective_sizes():
    table = pd.DataFrame({"said": [0, 1] * 3, "arm": [1, 1, 2, 2, 2, 2], "w": [9, 9, 1, 1, 1, 1]})
    result = jaxrr.prevalence(table, "said", weights="w", design=d.LieDetector((0.2, 0.8), "arm"))
    np.testing.assert_allclose(result.tally.counts, [[[1, 1], [2, 2]]])


def test_labelled_counts_report_their_missing_answers():
    counts = TABLE.said.value_counts(dropna=False)
    result = jaxrr.prevalence(counts=counts, design=WARNER)
    assert result.tally.counts.tolist() == [[[4, 4]]] and result.missing == 1
    counts = pd.DataFrame({"yes": [2, 3], "no": [4, 5], "Refused": [1, 6]})
    result = jaxrr.prevalence(counts=counts, design=WARNER, missing=["refused"])
    assert result.tally.counts.tolist() == [[[4, 2]], [[5, 3]]]
    assert list(result.sample.missing) == [1, 6]


def test_a_row_of_totals_is_not_counted_twice():
    table = pd.DataFrame({"town": ["Total", "a", "b"], "y": [29, 20, 9], "m": [80, 50, 30]})
    arguments = {"yes": "y", "n": "m", "design": WARNER}
    with pytest.raises(InputError, match=r"Row 1 \('Total'\)"):
        jaxrr.prevalence(table, **arguments)
    assert list(jaxrr.prevalence(table, by="town", **arguments).sample.n) == [50, 30, 80]
    assert jaxrr.prevalence(table.assign(town=list("cab")), **arguments).sample.n.item() == 160


def test_many_small_arms_raise_no_false_alarm():
    generator = np.random.default_rng(0)
    p = np.linspace(0.6, 0.8, 400)
    table = pd.DataFrame({"p": p, "said": generator.random(400) < 0.3 * p + 0.7 * (1 - p)})
    assert (
        jaxrr.prevalence(table, "said", design=d.ByRow(d.Warner, p="p")).sample.fit_p.item() > 0.1
    )


def test_rows_of_counts_are_added_and_groups_may_have_two_labels():
    table = pd.DataFrame({"y": [5, 15, 9], "m": [20, 30, 20], "g": "a", "h": [1, 1, 2]})
    result = jaxrr.prevalence(table, yes="y", n="m", by=["g", "h"], design=WARNER)
    assert result.summary().loc[("a", 1, "pi"), "mean"] == pytest.approx(0.339904, abs=1e-6)
    gap = result.difference(("a", 2), ("A", "1")).loc["pi", "mean"]
    assert gap == pytest.approx(result.summary()["mean"].diff().iloc[1])


def test_a_missing_code_applies_only_to_the_answers():
    table = pd.DataFrame({"said": [1, 2, 9, 1], "area": 9})
    result = jaxrr.prevalence(
        table, "said", design=WARNER, by="area", missing=9, coding={1: 1, 2: 0}
    )
    assert result.tally.counts.tolist() == [[[1, 2]]] and result.missing == 1


def test_many_groups_are_each_what_they_are_alone():
    yes = np.arange(5100) + 2000
    together = jaxrr.prevalence(yes=yes, n=9000, design=WARNER).summary()
    alone = jaxrr.prevalence(yes=yes[-1], n=9000, design=WARNER).summary()
    np.testing.assert_allclose(together.iloc[-1:], alone, atol=2e-6)


def test_the_exact_method_does_not_import_jax():
    code = (
        "import jaxrr, sys; jaxrr.prevalence(yes=2, n=5, design=jaxrr.designs.Direct()).summary()"
    )
    subprocess.run([sys.executable, "-c", code + "; assert 'jax' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"yes": 51, "n": 50}, "more than n"),
        ({"yes": 0.4, "n": 50}, "whole numbers"),
        ({"yes": -1, "n": 50}, "whole numbers"),
        ({"yes": 1, "n": np.inf}, "whole numbers"),
        ({"yes": 1, "n": 10**11}, "at most"),
        ({"yes": [1, 2], "n": [5, 5, 5]}, "must match"),
        ({"yes": [], "n": []}, "shape"),
        ({"yes": 1}, "Give `yes` and `n`"),
        ({"yes": 1, "n": 5, "weights": "w"}, "'weights'"),
        ({"yes": 1, "n": 5, "prior": (0, 1)}, "Beta"),
        ({"yes": 1, "n": 5, "level": 95}, "level"),
        ({"yes": 1, "n": 5, "method": "nuts"}, "no method"),
        ({"yes": 1, "n": 5, "design": 0.8}, "must be like"),
        ({"yes": 1, "n": 5, "design": d.LieDetector((0.2, 0.8))}, "2 arms"),
        ({"yes": 1, "n": 5, "design": d.LieDetector(0.2)}, "two groups"),
        ({"yes": 1, "n": 5, "design": d.Matrix(np.eye(3))}, "`counts`"),
        ({"yes": 1, "n": 5, "design": d.Matrix(np.eye(2), ["yes", "no"])}, "`counts`"),
        ({"data": TABLE.assign(n=9), "yes": "weight", "n": "n"}, "row 4 of column 'weight'"),
        ({"counts": [1] * 4, "design": d.Matrix(np.eye(4)), "method": "exact"}, "three categories"),
        ({"data": TABLE, "answer": "town"}, "has 'b', 'a'"),
        ({"data": TABLE, "answer": "sayd"}, "Did you mean"),
        ({"data": TABLE[3:4], "answer": "said"}, "No row"),
        ({"data": TABLE[:0], "answer": "said"}, "no rows"),
        ({"data": TABLE.assign(town=None), "answer": "said", "by": "town"}, "label in 'town'"),
        ({"data": TABLE.assign(weight=-1), "answer": "said", "weights": "weight"}, "negative"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        jaxrr.prevalence(**{"design": WARNER} | arguments)


def test_a_group_with_answers_in_one_arm_of_two_is_pointed_out():
    with pytest.warns(DesignWarning, match="arms have answers in group '1' to tell"):
        jaxrr.prevalence(
            yes=[[70, 40], [70, 0]], n=[[100, 100], [100, 0]], design=d.LieDetector((0.2, 0.8))
        )
