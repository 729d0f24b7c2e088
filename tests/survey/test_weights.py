import numpy as np
import pandas as pd
import pytest

from jaxrr import InputError
from jaxrr.survey.weights import checked_weights, effective_size


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2], r"row 2 of column 'w' is negative \(-2\)"),
        ([1, None], "row 2 of column 'w' is missing"),
        (pd.array([1, None], "Int64"), "row 2 of column 'w' is missing"),
        ([np.inf, 1], "row 1 of column 'w' is infinite"),
        (["1", "heavy"], r"row 2 of column 'w' is not a number \(heavy\)"),
        ([0, 0], "'w' is zero"),
        (pd.to_datetime(["2020-01-01"]), "not numbers"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(InputError, match=message):
        checked_weights(pd.DataFrame({"w": weights}), "w")


def test_good_weights():
    frame = pd.DataFrame({"w": np.int8([0, 100])})
    assert (checked_weights(frame, "w") ** 2).tolist() == [0, 10_000]
    assert checked_weights(frame, None).tolist() == [1, 1]


def test_effective_size():
    assert effective_size(np.array([1, 2]), np.zeros(2), 1, np.array([2, 1])) == [16 / 6]
    sizes = effective_size(np.array([1, 3, 5, 7]), np.array([0, 0, -1, 2]), 4)
    assert sizes.tolist() == [1.6, 0, 1, 0]
