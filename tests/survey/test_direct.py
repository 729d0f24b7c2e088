import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from jaxrr import InputError, direct
from jaxrr.survey.direct import hajek

REPLICATES = [f"r{r}" for r in range(8)]
JACKKNIFE = [f"j{psu}" for psu in range(15)]


@pytest.fixture(scope="module")
def case():
    i = np.arange(60)
    data = pd.DataFrame({"stratum": i // 12, "cluster": i // 4 % 3, "psu": i // 4})
    data["lonely"] = np.where(data.stratum == 4, 0, data.cluster)
    data["w"] = 1 + i * 7 % 11
    data["y"] = np.where(i % 13 == 3, -99, (i * i + i // 5) % 3)
    data["g"] = np.where(i % 17 == 5, -99, (i * 5 + i // 7) % 2)
    for r, name in enumerate(REPLICATES):
        data[name] = data.w * (0.25 + (i * (r + 2) + r * r + i // 3) % 7 / 4)
    for psu, name in enumerate(JACKKNIFE):
        data[name] = data.w * (data.psu != psu) * np.where(data.stratum == psu // 3, 1.5, 1)
    return data


def replicated(method=None, **more):
    return {"replicate_weights": REPLICATES, "replicate_method": method, **more}


# From R's survey 4.1.1: svyby(~y, ~g, design, svymean, na.rm=TRUE), with nest=TRUE and mse=TRUE.
R_SHARES = [0.3850574713, 0.3505747126, 0.2643678161, 0.3407407407, 0.4444444444, 0.2148148148]
R_ERRORS = [  # of categories 0 and 1 in domain 0, and category 2 in domain 1
    ({}, [0.1052314904, 0.0986146532, 0.0944152441]),
    ({"strata": "stratum"}, [0.1055813117, 0.0961111238, 0.0934048482]),
    ({"cluster": "psu"}, [0.1268580523, 0.1019627732, 0.0870373127]),
    ({"strata": "stratum", "cluster": "cluster"}, [0.1360378341, 0.0893519482, 0.0774354340]),
    ({"strata": "stratum", "cluster": "lonely"}, [0.1282877071, 0.0826657565, 0.0942724096]),
    (
        {"strata": "stratum", "cluster": "lonely", "single_cluster": "certainty"},
        [0.1260642285, 0.0800039442, 0.0584513849],
    ),
    (replicated("brr"), [0.0387399513, 0.0639327802, 0.0337738811]),
    (replicated("sdr"), [0.0774799025, 0.1278655603, 0.0675477622]),
    (replicated("bootstrap"), [0.0414147499, 0.0683470169, 0.0361057976]),
    (replicated("fay", fay=0.3), [0.0553427875, 0.0913325431, 0.0482484016]),
    (replicated(replicate_scale=7 / 8), [0.1024962768, 0.1691502369, 0.0893572902]),
    (
        {"replicate_weights": JACKKNIFE, "replicate_scale": [2 / 3] * 15},
        [0.1393504802, 0.0906274778, 0.0792456051],
    ),
]


@pytest.mark.parametrize(("design", "errors"), R_ERRORS)
def test_agrees_with_r(case, design, errors):
    result = direct(case, "y", weights="w", by="g", missing=[-99], **design)
    assert_allclose(result.estimate, R_SHARES, atol=1e-9)
    assert_allclose(result.sd[[0, 1, 5]], errors, atol=1e-9)


@given(st.integers(0, 10**6), st.booleans())
def test_agrees_with_the_dense_formula(seed, designed):
    rng = np.random.default_rng(seed)
    answers, domains = rng.integers(-1, 3, (2, 40))
    strata, clusters = rng.integers(3, size=(2, 40)) if designed else (np.zeros(40), np.arange(40))
    weights = rng.exponential(size=40) * (rng.random(40) < 0.9)
    design = (strata, clusters) if designed else ()
    estimate, sd, size = hajek(answers, weights, domains, 4, 3, *design)
    assert np.isnan([estimate[3], sd[3]]).all()
    for domain in np.flatnonzero(size):
        inside = weights * (domains == domain) * (answers >= 0)
        share = inside @ (answers == 1) / inside.sum()
        scores = pd.Series(inside * ((answers == 1) - share) / inside.sum())
        totals = scores.groupby([strata, clusters]).sum().groupby(level=0)
        variance = sum(len(t) * t.var() if len(t) > 1 else t.sum() ** 2 for _, t in totals)
        assert size[domain] == np.count_nonzero(inside)
        assert_allclose([estimate[domain, 1], sd[domain, 1] ** 2], [share, variance], atol=1e-12)


def test_the_tidy_result():
    data = pd.DataFrame({"area": ["02"] * 10 + ["01", "01", "03"], "y": [*"a" * 11, "b", None]})
    result = direct(data, "y", by=["area"], order=["b", "a"])
    assert list(result) == ["area", "category", "estimate", "sd", "lower", "upper", "sample_size"]
    assert result.area.tolist() == ["01", "01", "02", "02", "03", "03"]
    assert result.category.tolist() == ["b", "a"] * 3
    assert result.sample_size.tolist() == [2, 2, 10, 10, 0, 0]
    assert result.attrs["rows_left_out"] == 1
    # None of ten: Clopper and Pearson's bound is 1 - 0.025 ** (1 / 10).
    assert_allclose(result.loc[2, "estimate":"upper"].tolist(), [0, 0, 0, 0.30849711])
    assert_allclose(result.loc[3, "lower":"upper"].tolist(), [0.69150289, 1])
    assert result.loc[4:, "estimate":"upper"].isna().all(axis=None)


def test_wald_intervals(case):
    result = direct(case, "y", missing=-99, interval="wald", level=0.9)
    assert_allclose(result.upper - result.estimate, 1.6448536 * result.sd)
    assert_allclose(result.estimate - result.lower, 1.6448536 * result.sd)


@pytest.mark.parametrize(
    "design", [{"cluster": "psu"}, {"replicate_weights": JACKKNIFE, "replicate_scale": 2 / 3}]
)
def test_a_domain_inside_one_cluster_claims_no_precision(case, design):
    result = direct(case, "y", weights="w", by="psu", missing=-99, **design)
    assert (result.lower == 0).all() and (result.upper == 1).all()


def test_a_domain_that_no_row_answers_has_no_interval(case):
    data = case.assign(y=case.y.where(case.stratum > 0))
    result = direct(data, "y", by="stratum", cluster="psu", missing=-99)
    assert result[result.stratum == 0].loc[:, "estimate":"upper"].isna().all(axis=None)


def test_intervals_cover_a_rare_share_under_unequal_weights():
    rng = np.random.default_rng(0)
    domain = np.repeat(np.arange(2000), 40)
    data = pd.DataFrame({"d": domain, "y": rng.random(80_000) < 0.05})
    data["w"] = rng.lognormal(size=80_000)

    def coverage(interval):
        result = direct(data, "y", weights="w", by="d", interval=interval).query("category")
        return ((result.lower <= 0.05) & (result.upper >= 0.05)).mean()

    assert coverage("wald") < 0.9
    assert coverage("beta") > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 2000)


def test_a_file_gives_the_same_as_the_frame(case, tmp_path):
    case.rename(columns=str.upper).to_csv(tmp_path / "t.csv", sep=";", decimal=",")
    options = {"weights": "w", "by": "g", "missing": -99, **replicated("sdr")}
    assert_frame_equal(direct(tmp_path / "t.csv", "y", **options), direct(case, "y", **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": ()}, "-99"),
        ({"by": "gg"}, "Did you mean 'g'"),
        ({"by": ["estimate"]}, "Rename"),
        ({"strata": "g"}, "'g' is missing in row 6"),
        ({"weights": np.ones(60)}, "must name one column"),
        ({"level": 95}, "between 0 and 1"),
        (replicated(), "replicate_method"),
        (replicated("fay"), "coefficient"),
        (replicated("boot"), "must be one of"),
        (replicated(replicate_scale=[1, 2]), "each of 8"),
        (replicated("brr", cluster="psu"), "take the place"),
        (replicated("brr", weights="large"), "multiply replicate factors"),
        ({"replicate_method": "brr"}, "two columns or more"),
    ],
)
def test_bad_input(case, options, message):
    with pytest.raises(InputError, match=message):
        direct(case.assign(large=case.w * 100), "y", **{"weights": "w", "missing": -99} | options)


def test_pulse_follows_the_published_series(data_folder):
    data = pd.read_parquet(data_folder / "pulse/phase1.parquet").query("ANXIOUS > 0 and WORRY > 0")
    data["gad2"] = data.ANXIOUS + data.WORRY >= 5
    shares = direct(data, "gad2", weights="PWEIGHT", by="WEEK").query("category").estimate
    published = [30.8, 30.0, 28.2, 29.4, 30.6, 31.1, 31.7, 31.2, 33.0, 34.0, 35.6, 36.1]
    assert_allclose(100 * shares, published, atol=0.051)
