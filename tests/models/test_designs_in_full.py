"""Small surveys whose right estimate or standard error is known, under default settings."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxrr
from jaxrr import datasets

EVERYONE = pd.DataFrame({"count": [1e9]})
# The SD of 1,000 draws is off by about 3%, and the model is not the direct estimator exactly.
SD_TOLERANCE = 0.1


def successes(table):
    return table[table["category"] == 1].reset_index(drop=True)


def exactly(rng, size, share):
    return rng.permutation(np.arange(size) < round(size * share)) * 1


def heavy_stratum(rng):
    y = np.concatenate([exactly(rng, 100, 0.4), exactly(rng, 3000, 0.02)])
    heavy = np.arange(3100) < 100
    return pd.DataFrame({"y": y, "w": np.where(heavy, 10.0, 1), "stratum": heavy})


def heavy_yes(rng):
    y = exactly(rng, 2800, 100 / 2800)
    return pd.DataFrame({"y": y, "w": 1.0 + 2 * y})


def half_clustered(rng):
    cluster = np.concatenate([np.arange(1000) // 50, 20 + np.arange(1000)])
    logit = np.where(cluster < 20, rng.normal(0, 3, 1020)[cluster], -2)
    y = (rng.random(2000) < expit(logit)) * 1
    return pd.DataFrame({"y": y, "w": 1.0, "stratum": cluster < 20, "psu": cluster})


def with_replicates(table, rng, count=200):
    """A bootstrap of the clusters within the strata."""
    psus = table.groupby("psu")["stratum"].first()
    times = np.zeros((len(psus), count))
    for _, places in pd.Series(np.arange(len(psus))).groupby(psus.to_numpy()):
        size = len(places)
        draws = rng.multinomial(size - 1, np.ones(size) / size, count).T
        times[places] = draws * size / (size - 1)
    weights = times[psus.index.get_indexer(table["psu"])] * table[["w"]].to_numpy()
    columns = pd.DataFrame(weights, table.index).add_prefix("r")
    design = {"replicate_weights": list(columns), "replicate_method": "bootstrap"}
    return table.join(columns), design


@pytest.mark.parametrize(
    ("survey", "design"),
    [
        (heavy_stratum, {}),
        (heavy_stratum, {"strata": "stratum"}),
        (heavy_yes, {}),
        (half_clustered, {"strata": "stratum", "cluster": "psu"}),
        (half_clustered, "replicates"),
    ],
)
def test_the_nation_has_the_direct_estimate_and_its_standard_error(survey, design):
    table = survey(rng := np.random.default_rng(0))
    if design == "replicates":
        table, design = with_replicates(table, rng)
    direct = successes(jaxrr.direct(table, "y", weights="w", **design)).iloc[0]
    found = successes(jaxrr.fit("y ~ 1", table, weights="w", **design).poststratify(EVERYONE))
    assert found["sd"].item() == pytest.approx(direct["sd"], rel=SD_TOLERANCE)
    assert found["estimate"].item() == pytest.approx(direct["estimate"], abs=0.2 * direct["sd"])


def test_replicate_weights_give_each_contrast_its_own_design_effect():
    rng, psu = np.random.default_rng(1), np.arange(4000) // 50
    inside, between = rng.integers(2, size=4000), psu // 2 % 2
    y = (rng.random(4000) < expit(rng.normal(0, 1, 80)[psu] + 0.3 * inside)) * 1
    columns = {"y": y, "w": 1.0, "psu": psu, "stratum": psu // 2}
    table, design = with_replicates(pd.DataFrame(columns).assign(a=inside, b=between), rng)
    fit = jaxrr.fit("y ~ a + b", table, weights="w", **design)
    cells = table.groupby(["a", "b"]).size().mul(1e5).rename("count").reset_index()
    found = successes(fit.poststratify(cells, by="b"))["sd"]
    direct = successes(jaxrr.direct(table, "y", weights="w", by="b", **design))["sd"]
    assert found.tolist() == pytest.approx(direct.tolist(), rel=SD_TOLERANCE)
    # Within clusters, a contrast has no design effect: its SD is that of 4,000 independent answers.
    assert fit.summary()["sd"]["a"] == pytest.approx(4 / 4000**0.5, rel=0.25)


def test_people_who_move_between_areas_count_once():
    rng, person = np.random.default_rng(0), np.arange(4000) // 4
    area = np.where(rng.random(4000) < 0.3, rng.integers(5, size=4000), person % 5)
    y = (rng.random(4000) < expit(rng.normal(0, 6, 1000)[person])) * 1
    table = pd.DataFrame({"y": y, "id": person, "wave": np.arange(4000) % 4, "area": area})
    fit = jaxrr.fit("y ~ 1", table, area="area", time="wave", unit="id", previous=False)
    found = successes(fit.poststratify(pd.DataFrame({"area": range(5), "count": 1e8})))
    direct = successes(jaxrr.direct(table, "y", cluster="id"))
    assert found["sd"].item() == pytest.approx(direct["sd"].item(), rel=SD_TOLERANCE)


def test_a_real_change_between_two_waves_is_kept_and_found():
    before = np.arange(1000) < 400
    after = (np.arange(1000) >= 30) & (np.arange(1000) < 470)
    columns = {"wave": np.repeat([1, 2], 1000), "id": np.tile(np.arange(1000), 2)}
    table = pd.DataFrame({"y": np.concatenate([before, after]) * 1, **columns})
    fit = jaxrr.fit("y ~ 1", table, time="wave", unit="id")
    change = successes(fit.domains(EVERYONE, by="wave").change().summary()).iloc[0]
    # The paired standard error is 0.01.
    assert change["estimate"] == pytest.approx(0.04, abs=0.005)
    assert change["sd"] == pytest.approx(0.01, rel=0.2) and change["lower"] > 0


def test_one_wild_weight_leaves_the_other_areas_and_waves_alone():
    rng, (area, wave, _) = np.random.default_rng(0), np.indices((10, 4, 200)).reshape(3, -1)
    y = (rng.random(len(area)) < np.where(wave == 2, 0.45, 0.3)) * 1
    table = pd.DataFrame({"y": y, "area": area, "wave": wave, "w": 1.0})
    table.loc[(area == 0) & (wave == 2) & (_ == 0), "w"] = 1e6
    fit = jaxrr.fit("y ~ 1", table, weights="w", area="area", time="wave")
    cells = pd.DataFrame({"area": range(1, 10), "count": 1e7})
    found = successes(fit.poststratify(cells, by="wave")).iloc[2]
    assert found["estimate"] == pytest.approx(y[(area > 0) & (wave == 2)].mean(), abs=0.008)
    assert found["sd"] == pytest.approx((0.45 * 0.55 / 1800) ** 0.5, rel=0.2)


def test_groups_follow_the_large_areas_where_all_areas_have_the_same_sample():
    rng, area = np.random.default_rng(0), np.arange(40_000) // 2000
    young, large = rng.integers(2, size=len(area)), area < 4
    y = (rng.random(len(area)) < expit(young * np.where(large, 0.3, 0.9) - 0.5)) * 1
    table = pd.DataFrame({"y": y, "young": young, "area": area, "w": np.where(large, 4e3, 2e2)})
    cells = table.groupby(["area", "young"])["w"].sum().rename("count").reset_index()
    direct = successes(jaxrr.direct(table, "y", weights="w", by="young"))

    def errors(**settings):
        fit = jaxrr.fit("y ~ young", table, weights="w", area="area", **settings)
        found = successes(fit.poststratify(cells, by="young"))
        return (found["estimate"] - direct["estimate"]).abs() / direct["sd"], found["sd"]

    gaps, sds = errors()
    assert gaps.max() < 0.4 and errors(calibrate=False)[0].min() > 5
    assert sds.tolist() == pytest.approx(direct["sd"].tolist(), rel=SD_TOLERANCE)


@pytest.fixture(scope="module")
def counties():
    """Twelve counties of 4,000 schools, one of 11 and one of 3, which are both wholly sampled."""
    rng = np.random.default_rng(0)
    county = np.repeat(np.arange(14), [4000] * 12 + [11, 3])
    kind = rng.choice(["e", "m", "h"], len(county))
    y = (rng.random(len(county)) < expit(rng.normal(0, 0.3, 14)[county] + (kind == "h"))) * 1
    y[-14:] = [1] + [0] * 13
    schools = pd.DataFrame({"y": y, "county": county, "kind": kind})
    chance = np.where(county < 12, 0.0125, 1)
    sample = schools.assign(w=1 / chance)[rng.random(len(county)) < chance]
    cells = schools.groupby(["county", "kind"]).size().rename("count").reset_index()
    return jaxrr.fit("y ~ kind", sample, weights="w", area="county"), sample, cells


def test_a_wholly_sampled_county_is_known_exactly(counties):
    fit, _, cells = counties
    found = successes(fit.poststratify(cells, by="county"))[["estimate", "lower", "upper"]]
    assert found.iloc[12].tolist() == pytest.approx([1 / 11] * 3, abs=1e-5)
    assert found.iloc[13].tolist() == [0, 0, 0]
    alone = successes(fit.poststratify(cells[cells["county"] == 12]))
    assert alone["estimate"].item() == pytest.approx(1 / 11, abs=1e-5)
    predicted = successes(fit.poststratify(cells, by="county", finite=False))
    assert predicted["upper"][12] - predicted["lower"][12] > 0.1


def test_part_of_a_wholly_sampled_county_is_not_taken_as_known(counties):
    fit, _, cells = counties
    found = successes(fit.poststratify(cells[cells["county"] == 12], by="kind"))
    assert (found["upper"] > 0.2).all() and (found["lower"] == 0).all()


def test_a_saved_fit_keeps_the_totals_of_five_respondents_or_more(counties, tmp_path):
    fit, sample, cells = counties
    fit.save(tmp_path / "fit.nc")
    loaded, expected = jaxrr.load(tmp_path / "fit.nc"), fit.poststratify(cells, by="county")
    with pytest.warns(UserWarning, match="give the survey again"):
        found = loaded.poststratify(cells, by="county")
    pd.testing.assert_frame_equal(found[:26], expected[:26])
    assert found["sd"].iloc[-1] > 0.1
    pd.testing.assert_frame_equal(loaded.poststratify(cells, by="county", data=sample), expected)


def test_the_survey_may_be_given_again_in_another_order_but_not_changed(counties, tmp_path):
    fit, sample, cells = counties
    fit.save(tmp_path / "fit.nc")
    loaded, expected = jaxrr.load(tmp_path / "fit.nc"), fit.poststratify(cells, by="county")
    backwards = sample.assign(county=pd.Categorical(sample["county"], range(13, -1, -1)))
    found = loaded.poststratify(cells, by="county", data=backwards)
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    for other in (sample.assign(y=1 - sample["y"]), sample[1:]):
        with pytest.raises(jaxrr.InputError, match="not the survey that was fitted"):
            loaded.poststratify(cells, data=other)


def test_a_withheld_weight_cannot_be_worked_out_from_the_file(counties, tmp_path):
    fit, _, _ = counties
    fit.save(tmp_path / "fit.nc")
    totals = jaxrr.load(tmp_path / "fit.nc").totals
    others = totals.weights[:-1].sum() / totals.answers[:-1].sum()
    assert totals.weights[-1] == pytest.approx(3 * others)


def test_without_weights_the_sample_is_counted_only_where_that_is_sure(counties):
    _, sample, cells = counties
    fit = jaxrr.fit("y ~ kind", sample, area="county")
    assert successes(fit.poststratify(cells, by="county"))["sd"][12] < 1e-6
    per_cent = (100 * cells["count"] / cells.groupby("county")["count"].transform("sum")).round()
    small = cells.assign(count=per_cent)
    unsure, stated, model = (
        fit.poststratify(small, by="county", finite=one) for one in (None, True, False)
    )
    assert unsure["estimate"].tolist() == pytest.approx(model["estimate"].tolist(), abs=1e-6)
    assert stated["sd"][:24].mean() < 0.75 * unsure["sd"][:24].mean()


@pytest.mark.filterwarnings("ignore:The chains have not mixed")
def test_groups_within_clusters_leave_the_clusters_their_design_effect():
    table = half_clustered(np.random.default_rng(0)).assign(home=lambda t: t.index // 25)[:1000]
    fit = jaxrr.fit("y ~ 1 + (1 | home)", table, cluster="psu", draws=50, chains=1, ess=1)
    assert fit.posterior.clustering > 10


def test_counts_in_thousands_give_the_intervals_of_people(counties):
    fit, _, cells = counties
    people = fit.poststratify(cells, by="county")
    thousands = fit.poststratify(cells.assign(count=cells["count"] / 1000), by="county")
    pd.testing.assert_frame_equal(thousands, people, atol=1e-5)
    halves = pd.concat(cells.assign(half=at, count=cells["count"] / 2) for at in range(2))
    people, thousands = (
        fit.poststratify(halves.assign(count=halves["count"] / unit), by="half")
        for unit in (1, 1e3)
    )
    pd.testing.assert_frame_equal(thousands, people, atol=1e-5)


def test_cells_counted_from_the_survey_itself_are_not_taken_for_a_census(counties):
    _, sample, _ = counties
    cells = sample.groupby(["county", "kind"]).size().rename("count").reset_index()
    for weights in ("w", None):
        fit = jaxrr.fit("y ~ kind", sample, weights=weights, area="county")
        assert fit.poststratify(cells, by="county")["sd"][:24].min() > 0.04


def test_a_respondent_without_a_row_in_the_cells_counts_in_the_sample_size(counties):
    fit, sample, cells = counties
    lacking = cells[(cells["county"] != 0) | (cells["kind"] != "h")]
    sizes = successes(fit.poststratify(lacking, by="county"))["sample_size"]
    assert sizes.tolist() == sample.groupby("county").size().tolist()
    high = successes(fit.poststratify(cells[cells["kind"] == "h"], by="county"))["sample_size"]
    assert high.tolist() == sample[sample["kind"] == "h"].groupby("county").size().tolist()


@pytest.mark.filterwarnings("ignore:The chains have not mixed")
def test_young_renters_in_all_of_pulse_are_as_many_as_the_survey_says(data_folder):
    table = datasets.pulse(data_folder / "pulse" / "phase1.parquet", "tenure")
    table["y"] = (table["tenure"].cat.codes == 2) * 1
    design = {"weights": "weight", "area": "state", "time": "week", "unit": "id"}
    fit = jaxrr.fit("y ~ age", table, **design, previous=False, chains=2, draws=250, ess=1)
    cells = table.groupby(["state", "week", "age"])["weight"].sum().rename("count").reset_index()
    found = successes(fit.poststratify(cells, by="age")).iloc[0]
    direct = successes(jaxrr.direct(table, "y", weights="weight", cluster="id", by="age")).iloc[0]
    assert found["estimate"] == pytest.approx(direct["estimate"], abs=0.4 * direct["sd"])
    assert found["sd"] == pytest.approx(direct["sd"], rel=0.2)
