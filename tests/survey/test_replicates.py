import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

from jaxrr import InputError, direct
from jaxrr.survey.intervals import beta_interval

i = np.arange(360)
PSU = i // 24
STRATUM = np.array([0, 0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5, 5])[PSU]
AGE = (i + i // 5) % 3
SURVEY = pd.DataFrame({"psu": PSU, "part": PSU < 5, "w": 10 + i * 7 % 11})
SURVEY["y"] = (i * i + i // 3) % 17 < 3 + PSU * 5 % 7
PAIRED = SURVEY[PSU < 14]
W = SURVEY.w.to_numpy()


def delete_one(weights, psu, stratum):
    replicates = []
    for dropped in np.unique(psu):
        mates = stratum == stratum[psu == dropped][0]
        n = len(np.unique(psu[mates]))
        replicates.append(weights * (psu != dropped) * np.where(mates, n / (n - 1), 1))
    return np.array(replicates)


def raked(replicates, weights, *margins):
    for margin in margins:
        totals = np.array([np.bincount(margin, one) for one in replicates])
        replicates = replicates * (np.bincount(margin, weights) / totals)[:, margin]
    return replicates


def estimated(data, replicates, **options):
    columns = pd.DataFrame(replicates.T, index=data.index).add_prefix("r")
    options = (
        options if "replicate_scale" in options else {"replicate_method": "jackknife"} | options
    )
    result = direct(
        data.join(columns), "y", weights="w", replicate_weights=list(columns), **options
    )
    return result[result.category].iloc[-1]


JKN, JK1 = delete_one(W, PSU, STRATUM), delete_one(W, PSU, 0 * PSU)
BOTH_HALVES = delete_one(W[:336], PSU[:336], PSU[:336] // 2)
JK2 = BOTH_HALVES[::2]
BRR = W[:336] * (1 + hadamard(16)[:, PSU[:336] // 2 + 1] * (2 * (PSU[:336] % 2) - 1))
JKN_SCALES = [1 / 2] * 6 + [2 / 3] * 3 + [3 / 4] * 4 + [1 / 2] * 2

# From R's survey 4.5, with mse=TRUE: SE(svymean) and degf, of the design and of subset(, part).
R_FIGURES = {
    "JKn": (SURVEY, JKN, {}, (0.050941025, 9), (0.114231411, 3)),
    "JK1": (SURVEY, JK1, {}, (0.045017915, 14), (0.112885955, 4)),
    "JK2": (PAIRED, JK2, {}, (0.057502149, 6), (0.119846652, 3)),
    "BRR": (PAIRED, BRR, {"replicate_method": "brr"}, (0.057585104, 7), (0.103623624, 3)),
    "calibrated JK1": (SURVEY, raked(JK1, W, AGE), {}, (0.044878468, 14), (0.112813811, 7)),
    "calibrated JKn": (
        SURVEY,
        raked(JKN, W, AGE),
        {"replicate_scale": JKN_SCALES},
        (0.050752995, 14),
        (0.114165721, 8),
    ),
}


@pytest.mark.parametrize("kind", R_FIGURES)
def test_errors_and_degrees_of_freedom_agree_with_r(kind):
    data, replicates, options, whole, part = R_FIGURES[kind]
    for by, rows, (sd, degrees) in [(None, data, whole), ("part", data[data.part], part)]:
        result = estimated(data, replicates, by=by, **options)
        assert_allclose(result.sd, sd, atol=1e-9)
        interval = beta_interval(
            result.estimate, sd, rows.w.sum() ** 2 / (rows.w**2).sum(), degrees=degrees
        )
        assert_allclose([result.lower, result.upper], interval, atol=1e-7)


def test_scales_are_read_from_weights_that_a_file_rounded():
    data = SURVEY.assign(w=(W * np.pi).round(2))
    assert_allclose(estimated(data, (JKN * np.pi).round(2)).sd, 0.050941025, rtol=1e-3)
    assert_allclose(estimated(data, (JK1 * np.pi).round()).sd, 0.045017915, rtol=1e-2)


@pytest.mark.parametrize(
    ("data", "replicates", "scale"),
    [
        (PAIRED, BOTH_HALVES, 1 / 2),
        (SURVEY, JK1 * 14 / 15, 14 / 15),
        (SURVEY, JK1 * 0.98, 14 / 15),
        (SURVEY[PSU < 8], JKN[:, PSU < 8], JKN_SCALES),
        (SURVEY[PSU < 8], raked(JK1, W, AGE)[:, PSU < 8], 14 / 15),
        (SURVEY, np.where(PSU < 13, JKN[:13], W), JKN_SCALES[:13]),
        (SURVEY.assign(w=W * (i % 9 > 0)), JKN * (i % 9 > 0), JKN_SCALES),
    ],
    ids=["halves", "unraised", "rescaled", "part", "raked part", "certainty units", "no weight"],
)
def test_other_jackknives_get_their_scale(data, replicates, scale):
    stated = estimated(data, replicates, replicate_scale=scale)
    assert_allclose(estimated(data, replicates).sd, stated.sd)


@pytest.mark.parametrize(
    ("data", "replicates", "cause"),
    [
        (SURVEY, raked(JKN, W, AGE, i % 7), "stratified and then calibrated"),
        (PAIRED, raked(JK2, W[:336], AGE[:336]), "as with pairs"),
        (PAIRED, BRR, "drop the same row"),
        (PAIRED, (BRR + W[:336]) / 2, "no replicate drops 100%"),
        (SURVEY[PSU < 5], JK2[:, :120], "part of a survey"),
    ],
)
def test_a_jackknife_of_unknown_scale_is_refused(data, replicates, cause):
    with pytest.raises(InputError, match=f"{cause}.*Give replicate_scale"):
        estimated(data, replicates)


@pytest.mark.parametrize("per_stratum", [2, 3, 5, 10])
def test_raking_does_not_hide_whether_there_are_strata(per_stratum):
    rng = np.random.default_rng(per_stratum)
    psu, weights = rng.integers(30, size=1500), rng.lognormal(0, 0.5, 1500)
    data = pd.DataFrame({"w": weights, "y": rng.random(1500) < 0.3})
    margins = rng.integers(5, size=(3, 1500))
    plain = raked(delete_one(weights, psu, 0 * psu), weights, *margins)
    assert estimated(data, plain).sd == estimated(data, plain, replicate_scale=29 / 30).sd
    with pytest.raises(InputError, match="stratified"):
        estimated(data, raked(delete_one(weights, psu, psu // per_stratum), weights, *margins))


def test_a_domain_inside_one_cluster_claims_no_precision_after_calibration():
    result = estimated(SURVEY, raked(JK1, W, AGE), by="psu")
    assert (result.lower, result.upper) == (0, 1)
