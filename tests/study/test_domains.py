import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr.models.estimates import sampled
from jaxrr.study import domains
from tests.models.own_parts import Gaussian

MONTHS = pd.CategoricalDtype(["Mar", "Apr", "May"], ordered=True)
SETS = {
    "also_by": {"nation": ["month"], "groups": [["sex"], ["band"]]},
    "changes": {"nation_change": "nation", "area_change": "main"},
}


@pytest.fixture(scope="module")
def panel():
    """People mostly repeat their answers, so the waves' errors are strongly correlated."""
    rng, count = np.random.default_rng(0), 6000
    people = pd.DataFrame({"id": range(count), "area": rng.integers(0, 4, count)})
    people = people.assign(sex=rng.choice(["f", "m"], count), band=rng.integers(1, 4, count))
    people = people.assign(town=people["id"] % 60, trait=rng.normal(size=count))
    table = people.merge(pd.Series(MONTHS.categories, name="month", dtype=MONTHS), "cross")
    table = table[rng.random(len(table)) < 0.9].reset_index(drop=True)
    x = table["trait"] + 0.3 * rng.normal(size=len(table)) + 0.1 * table["month"].cat.codes
    return table.assign(x=x, y=(x > 0.3 * (table["sex"] == "m")).astype(int), size=table["band"])


def study_of(table, formula="y ~ sex", **settings):
    usual = {"area": "area", "time": "month", "unit": "id", "estimators": [], "replicates": 2}
    design = {"sampling": jaxrr.sampling.PPS("size", 0.08)}
    return jaxrr.simulate(formula, table, **usual | design | SETS | settings)


def test_the_truths_of_groups_and_changes_are_the_populations(panel, tmp_path):
    study = study_of(panel)
    groups, nation, areas = (
        study.domains_for(name).query("category == 1") for name in ["groups", *SETS["changes"]]
    )
    shares = pd.concat([panel.groupby(name)["y"].mean() for name in ("sex", "band")])
    np.testing.assert_allclose(groups["truth"], shares)
    assert groups["band"].dropna().astype(str).tolist() == ["1", "2", "3"]
    assert nation["month"].tolist() == ["Apr", "May"]
    np.testing.assert_allclose(nation["truth"], panel.groupby("month")["y"].mean().diff()[1:])
    steps = panel.groupby(["area", "month"])["y"].mean().groupby("area").diff().dropna()
    np.testing.assert_allclose(areas["truth"], steps)
    study.write(tmp_path)
    written = pd.read_csv(tmp_path / "other_domains.csv")
    assert list(written)[:7] == [
        "domain_set",
        "estimator",
        "month",
        "sex",
        "band",
        "area",
        "category",
    ]
    assert len(written) == 2 * (3 + 5 + 2 + 8)
    assert "8 changes since the wave before (area × month)" in repr(study)


@pytest.mark.parametrize("response", ["y", "x"])
def test_the_direct_change_has_the_linearised_variance_of_its_clusters(panel, response):
    sample = panel[panel["town"] < 30].assign(
        weight=lambda t: 1 + t["band"], strata=lambda t: t["town"] % 3, cluster=lambda t: t["town"]
    )
    family = {"y": "binary", "x": Gaussian()}[response]
    study = study_of(panel, f"{response} ~ 1", family=family, sampling=lambda table, rng: sample)
    ours = study.estimates(0, "area_change").query("area == 2 and month == 'May'").iloc[-1]

    scores, change = pd.Series(0.0, sample.index), 0.0
    for month, sign in ("May", 1), ("Apr", -1):
        rows = sample[(sample["area"] == 2) & (sample["month"] == month)]
        mean = np.average(rows[response], weights=rows["weight"])
        scores[rows.index] = sign * rows["weight"] * (rows[response] - mean) / rows["weight"].sum()
        change += sign * mean
    totals = scores.groupby([sample["strata"], sample["cluster"]]).sum().groupby("strata")
    sd = np.sqrt((totals.var() * totals.size()).sum())
    assert ours["estimate"] == pytest.approx(change, rel=1e-5)
    assert ours["upper"] - ours["lower"] == pytest.approx(2 * 1.959964 * sd, rel=1e-5)


@pytest.mark.parametrize("settings", [{}, {"design": "Warner(0.95)"}])
def test_direct_intervals_for_change_are_as_wide_as_its_errors_in_a_panel(panel, settings):
    row = study_of(panel, replicates=80, **settings).metrics_for("area_change").loc["direct"]
    assert row["coverage"] == pytest.approx(0.95, abs=0.03)


def test_a_change_has_no_direct_estimate_unless_both_waves_have_a_sample(panel):
    def without_april(table, rng):
        return table[table["month"] != "Apr"].iloc[::20].assign(weight=20)

    study = study_of(panel, sampling=without_april)
    assert study.sets.loc[("nation_change", "direct"), "scored"] == 0
    assert (study.estimates(0, "nation_change")["sample_size"] == 0).all()


def test_families_of_domains_give_the_figures_of_their_whole_cross(panel, monkeypatch):
    model = {
        "estimators": ["default_without_previous"],
        "draws": 400,
        "warmup": 50,
        "replicates": 1,
    }
    # Whether a sampled fraction is too small to count depends on how finely the domains are cut.
    monkeypatch.setattr(sampled, "LEAST_FRACTION", 0)
    whole, found, families_of = study_of(panel, **model), [], domains.families_of
    monkeypatch.setattr(domains, "FEW_DOMAINS", 6)
    monkeypatch.setattr(
        "jaxrr.study.population.families_of", lambda *a: found.extend(families_of(*a)) or found
    )
    apart = study_of(panel, **model)
    assert [family.average.shape for family in found] == [(12 + 3 + 2 + 8, 12), (5, 6)]
    for name in whole.levels:
        one, other = whole.estimates(0, name), apart.estimates(0, name)
        np.testing.assert_allclose(one["estimate"], other["estimate"], atol=1e-6)
        np.testing.assert_allclose(one[["lower", "upper"]], other[["lower", "upper"]], atol=0.025)
    levels, steps = (
        apart.estimates(0, name).query("estimator != 'direct' and category == 1")
        for name in ("nation", "nation_change")
    )
    np.testing.assert_allclose(steps["estimate"], levels["estimate"].diff()[1:], atol=1e-6)
    assert (steps["lower"] < steps["estimate"]).all() and (steps["estimate"] < steps["upper"]).all()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"changes": {"step": "nations"}}, "not 'nations'"),
        ({"changes": {"step": "groups"}}, "needs `time`"),
        ({"changes": {"nation": "nation"}}, "named 'nation'"),
        ({"changes": ["nation"]}, "by name"),
        ({"also_by": {"nation": ["month"], "groups": [["sex"], ["caste"]]}}, "caste"),
        ({"by": ["month", "when"]}, "two successive waves"),
    ],
)
def test_bad_sets_are_named(panel, settings, named):
    with pytest.raises(jaxrr.InputError, match=named):
        study_of(panel.assign(when=panel["month"].astype(str)), **settings)
