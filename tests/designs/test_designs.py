import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrr import InputError
from jaxrr import designs as d

THREE = d.Matrix([[0.7, 0.1, 0.2], [0.2, 0.8, 0.1], [0.1, 0.1, 0.7]], ["a", "b", "c"])
MIXED = d.ByArm("arm", {0: d.Direct(), "low": d.LieDetector(0.2), "high": d.LieDetector(0.9)})
# P(yes) in each arm when π = 0.3 and the second unknown is 0.6, from each design's instructions.
STORIES = [
    (d.Direct(), [0.3]),
    (d.Warner(0.8), [0.8 * 0.3 + 0.2 * 0.7]),
    (d.Crosswise(0.25), [0.3 * 0.25 + 0.7 * 0.75]),
    (d.Disguised(0.7), [0.3 * 0.7 + 0.7 * 0.3]),
    (d.Forced(yes=0.2, no=0.1), [0.2 + 0.7 * 0.3]),
    (d.Unrelated(p=0.5, rate=1 / 12), [0.5 * 0.3 + 0.5 / 12]),
    (d.Kuk(0.9, 0.25), [0.3 * 0.9 + 0.7 * 0.25]),
    (d.Triangular(0.25), [1 - 0.7 * 0.75]),
    (d.Mangat(0.8), [0.3 + 0.7 * 0.2]),
    (d.MangatSingh(t=0.4, p=0.7), [0.4 * 0.3 + 0.6 * (0.7 * 0.3 + 0.3 * 0.7)]),
    (d.UnrelatedUnknown((0.8, 0.3)), [0.8 * 0.3 + 0.2 * 0.6, 0.3 * 0.3 + 0.7 * 0.6]),
    (d.LieDetector((0.2, 0.9)), [0.3 * 0.6 + 0.7 * 0.8, 0.3 * 0.6 + 0.7 * 0.1]),
    (d.CheaterDetection((0.25, 0.75)), [0.3 + 0.42 * 0.25, 0.3 + 0.42 * 0.75]),
    (MIXED, [0.3, 0.74, 0.25]),
]


@pytest.mark.parametrize(("design", "yes"), STORIES, ids=str)
def test_each_design_follows_its_instructions(design, yes):
    matrix = design.matrix(0.6)
    np.testing.assert_allclose(matrix[:, 1] @ [0.7, 0.3], yes)
    np.testing.assert_allclose(matrix.sum(1), 1)
    assert d.parse(repr(design)) == design


@pytest.mark.parametrize("design", [THREE, MIXED, d.Triangular(0.3)], ids=str)
def test_randomize_draws_from_the_device(design):
    matrix, size = design.matrix(0.6), 20_000
    arm, truth, _ = np.indices((len(matrix), matrix.shape[2], size))
    answers = jax.jit(lambda *rows: design.randomize(*rows, 0.6))(jax.random.key(0), truth, arm)
    shares = np.stack([np.mean(answers == one, -1) for one in range(matrix.shape[1])], axis=1)
    assert np.all(np.abs(shares - matrix) <= 4 * np.sqrt(matrix * (1 - matrix) / size) + 1e-6)


def test_answers_in_any_spelling():
    column = pd.Series([" Yes", "NO", 1.0, "0", True, None, "", "same"], name="q")
    assert list(d.Crosswise(0.2).answers(column)) == [1, 0, 1, 0, 1, -1, -1, 1]
    assert list(d.Warner(0.7).answers(pd.Series([1, 2, 9]), {1: "yes", 2: 0, 9: None})) == [
        1,
        0,
        -1,
    ]
    assert list(THREE.answers(pd.Series(["C", "a"], dtype="category"))) == [2, 0]


def test_arms_go_by_label():
    assert list(MIXED.arms(pd.DataFrame({"arm": ["HIGH", "0", None, "low"]}))[1]) == [2, 0, -1, 1]


@given(st.lists(st.sampled_from([0.1, 0.25, 0.4, np.nan]), max_size=8))
def test_each_row_gets_the_device_in_its_columns(chances):
    frame = pd.DataFrame({"chance": [*chances, 0.3]})
    design = d.parse(repr(d.ByRow(d.Forced, yes="chance", no=0.1)))
    device, arm = design.arms(frame)
    np.testing.assert_allclose(np.where(arm < 0, np.nan, device.base[arm, 1, 0]), frame.chance)


def test_parse():
    assert d.parse("Mangat-Singh", t=0.5, p=0.7) == d.MangatSingh(0.5, 0.7)
    assert d.parse("forced(yes=1/6, no=1/6)") == d.Forced(1 / 6, 1 / 6)
    assert d.parse(repr(THREE)) == THREE
    forced = d.parse("Matrix.forced([1/4, 1/8])")
    np.testing.assert_allclose(forced.matrix(), d.Forced(yes=1 / 8, no=1 / 4).matrix())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: d.Warner(0.5), "say nothing"),
        (lambda: d.Warner(80), "from 0 to 1"),
        (lambda: d.Warner(np.nan), "from 0 to 1"),
        (lambda: d.Forced(0.6, 0.5), "past 1"),
        (lambda: d.Kuk(0.3, 0.3), "say nothing"),
        (lambda: d.LieDetector((0.3, 0.3)), "different values of p"),
        (lambda: d.LieDetector(0.3, "g").arms(pd.DataFrame({"g": [1]})), "two groups"),
        (lambda: d.LieDetector((0.3, 0.6), "g").arms(pd.DataFrame({"g": [0, 1]})), "has 0"),
        (lambda: d.Matrix([[0.5, 0.5], [0.5, 0.5]]), "singular"),
        (lambda: d.Matrix([[0.9, 0.1], [0.3, 0.7]]), "transpose"),
        (lambda: d.Matrix(np.eye(3), ["a", "A", "b"]), "different labels"),
        (lambda: d.Matrix.forced([0.5, 0.3, 0.3]), "sum to 1.1"),
        (lambda: d.ByArm("g", {1: THREE, 2: d.Direct()}), "same categories"),
        (lambda: d.Warner(0.7).answers(pd.Series([1, 2], name="q")), "'q' has 2"),
        (lambda: d.Warner(0.7).randomize(jax.random.key(0), [1, 2]), "only 0, 1"),
        (lambda: MIXED.randomize(jax.random.key(0), [1], [0]), "depends on 't'"),
        (lambda: d.parse("werner"), "no design"),
        (lambda: d.parse("unrelated", p=0.5), "rate"),
        (lambda: d.parse("Warner(p=open('x'))"), "no design"),
        (lambda: d.parse("Warner(1/0)"), "Cannot read"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(InputError, match=message):
        make()
