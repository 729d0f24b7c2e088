"""A row with a frequency gives what that many like rows give."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jaxrr
from jaxrr import InputError

rng = np.random.default_rng(0)
MERGED = pd.DataFrame(
    {
        "y": rng.choice([0, 1, 2, -9], 90, p=[0.3, 0.3, 0.3, 0.1]),
        "x": rng.uniform(size=90),
        "town": rng.choice(list("abc"), 90),
        "stratum": np.arange(90) % 4,
        "village": 10 + np.arange(90) % 12,
        "w": rng.uniform(1, 5, 90),
        "n": rng.integers(10, size=90),
    }
)
REPLICATES = {f"w{r}": MERGED.w * (MERGED.village != r) * 12 / 11 for r in range(10, 22)}
MERGED = MERGED.assign(**REPLICATES)
SINGLE = MERGED.loc[MERGED.index.repeat(MERGED.n)]


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"strata": "stratum"},
        {"strata": "stratum", "cluster": "village"},
        {"cluster": "x"},
        {"replicate_weights": list(REPLICATES), "replicate_method": "jackknife"},
    ],
)
def test_direct_estimates(design):
    options = {"weights": "w", "by": "town", "missing": [-9, 9], **design}
    merged = jaxrr.direct(MERGED, "y", frequencies="n", **options)
    assert_frame_equal(merged, single := jaxrr.direct(SINGLE, "y", **options))
    assert merged.attrs == single.attrs


def test_prevalence():
    options = {"design": jaxrr.designs.Warner(0.8), "weights": "w", "missing": [2, -9]}
    merged = jaxrr.prevalence(MERGED, "y", frequencies="n", **options)
    single = jaxrr.prevalence(SINGLE, "y", **options)
    assert_frame_equal(merged.summary(), single.summary())
    assert merged.missing == single.missing


@pytest.mark.filterwarnings("ignore::jaxrr.errors.DataWarning")
def test_fits():
    options = {"weights": "w", "area": "town", "strata": "stratum", "missing": [-9, 9]}
    merged = jaxrr.fit("y ~ scale(x)", MERGED, "nominal", frequencies="n", **options)
    single = jaxrr.fit("y ~ scale(x)", SINGLE, "nominal", **options)
    ours, theirs = merged.summary(), single.summary()
    error = theirs["sd"] * np.sqrt(1 / ours["ess"] + 1 / theirs["ess"])
    assert ((ours["mean"] - theirs["mean"]).abs() < 4 * error).all()
    np.testing.assert_allclose(ours["sd"][:4], theirs["sd"][:4], rtol=0.2)
    ours, theirs = (one.predictive(draws=8)["observed_data"]["y"] for one in (merged, single))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("count", [1.5, -1, np.nan, "many"])
def test_a_frequency_is_a_whole_number(count):
    table = pd.DataFrame({"y": [0, 1], "n": [3, count]})
    with pytest.raises(InputError, match="Row 2 of column 'n'"):
        jaxrr.direct(table, "y", frequencies="n")
    with pytest.raises(InputError, match="Row 2 of column 'n'"):
        jaxrr.fit("y ~ 1", table, frequencies="n")


def test_a_persons_row_or_a_studys_has_no_frequency():
    with pytest.raises(InputError, match="with `unit` it is one person's"):
        jaxrr.fit("y ~ 1", MERGED, frequencies="n", unit="village")
    with pytest.raises(InputError, match="each must be one answer"):
        jaxrr.simulate("y ~ 1", MERGED, frequencies="n")
