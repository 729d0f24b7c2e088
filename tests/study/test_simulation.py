import numpy as np
import pandas as pd
import pytest
from scipy import signal, sparse

import jaxrr
from jaxrr.models.inference import preparation
from jaxrr.report import page
from jaxrr.runner import batches, engines
from jaxrr.study import modelled, running
from jaxrr.study.domains import Family, Level
from jaxrr.study.mixing import mixing_of_estimates

ROLES = {"area": "area", "size": "size", "fraction": 0.05}
MODEL = {"estimators": ["default"], "draws": 200, "warmup": 50}


@pytest.fixture(scope="module")
def population():
    """Sampling is informative: those who say yes are thrice as likely to be drawn."""
    rng, rows = np.random.default_rng(0), 20_000
    table = pd.DataFrame({"area": rng.integers(0, 9, rows), "sex": rng.choice(["f", "m"], rows)})
    logit = rng.normal(-0.5, 0.12, 9)[table["area"]] + 0.5 * (table["sex"] == "m")
    table["y"] = (rng.logistic(size=rows) < logit).astype(int)
    return table.assign(size=1 + 2 * table["y"], half=table["area"] // 5)


def unweighted(sample, cells):
    return jaxrr.direct(sample, "y", by="area")


def study_of(population, **settings):
    return jaxrr.simulate("y ~ sex", population, **ROLES | {"estimators": []} | settings)


def figures(study, replicate):
    return study.estimates(replicate)[["estimate", "lower", "upper"]]


def test_the_model_beats_the_direct_estimate_and_needs_its_weights(population):
    estimators = {"default": {}, "naive": {"weights": None}}
    also = {"halves": ["half"]}
    study = study_of(population, **MODEL | {"estimators": estimators}, also_by=also, replicates=60)
    metrics = study.metrics
    assert metrics["mse_ratio"]["default"] < 0.85 and metrics["mse_ratio"]["naive"] > 5
    for table in (metrics, study.metrics_for("halves")):
        row = table.loc["default"]
        assert abs(row["coverage"] - 0.95) < 0.01 + 3 * row["coverage_mcse"]
    assert "default" in repr(study) and study.replicates["ess"].max() > 20


def test_metrics_agree_with_sums_over_each_replicates_estimates(population):
    study = study_of(population, estimators=[unweighted], replicates=8, fraction=0.001)
    rows = pd.concat([study.estimates(at).assign(replicate=at) for at in range(8)])
    assert (rows["sample_size"] == 0).any()
    rows = rows[rows["sample_size"] > 0].assign(error=lambda r: r["estimate"] - r["truth"])
    miss = (rows["lower"] - rows["truth"]).clip(0) + (rows["truth"] - rows["upper"]).clip(0)
    rows = rows.assign(
        mse=rows["error"] ** 2,
        coverage=miss == 0,
        interval_score=rows["upper"] - rows["lower"] + 40 * miss,
    )
    measures = ["mse", "coverage", "interval_score"]
    each = rows.groupby(["estimator", "replicate"])[measures].mean().groupby("estimator")
    np.testing.assert_allclose(study.metrics[measures], each.mean(), rtol=1e-5)
    np.testing.assert_allclose(
        study.metrics[[f"{m}_mcse" for m in measures]], each.sem(), rtol=1e-4
    )
    bias = rows.groupby(["estimator", "area", "category"])["error"].mean()
    np.testing.assert_allclose(
        study.metrics["abs_bias"], bias.abs().groupby("estimator").mean(), 1e-5
    )
    np.testing.assert_allclose(study.domains["bias"].dropna(), bias, atol=1e-6)
    truth = study.domains.query("estimator == 'direct' and category == 1")["truth"]
    np.testing.assert_allclose(truth, population.groupby("area")["y"].mean())


def half(sample, cells):
    """It ignores the sample."""
    keys = cells[["area"]].drop_duplicates().merge(pd.Series([0, 1], name="category"), "cross")
    return keys.assign(estimate=0.5, sd=0.03)


def test_an_estimator_that_ignores_the_sample_scores_alike_at_every_fraction(population):
    scenarios = {"fraction": [0.0005, 0.002, 0.05]}
    grid = study_of(population, estimators=[half], replicates=5, scenarios=scenarios)
    direct, own = (grid.metrics.xs(name, level="estimator") for name in ("direct", "half"))
    truth = population.groupby("area")["y"].mean()
    np.testing.assert_allclose(own["mse"], ((truth - 0.5) ** 2).mean(), rtol=1e-5)
    for name in ("abs_bias", "coverage", "interval_score", "scored"):
        np.testing.assert_allclose(own[name], own[name].iloc[-1], rtol=1e-6)
    assert direct["scored"].iloc[0] < 0.9 and direct["scored"].iloc[-1] == 1
    assert ["scored" in repr(study) for study in grid.studies.values()][::2] == [True, False]


def test_the_ratio_to_direct_uses_the_domains_that_both_estimated(population):
    study = study_of(population, estimators=[half], replicates=6, fraction=0.0005)
    rows = pd.concat([study.estimates(at).assign(replicate=at) for at in range(6)])
    rows = rows.assign(square=(rows["estimate"] - rows["truth"]) ** 2, seen=rows["sample_size"] > 0)
    mse = rows[rows["seen"]].groupby(["replicate", "estimator"])["square"].mean().unstack().mean()
    np.testing.assert_allclose(study.metrics["mse_ratio"], mse / mse["direct"], rtol=1e-5)
    np.testing.assert_allclose(study.metrics["scored"], [rows["seen"].mean(), 1])


@pytest.mark.parametrize(("gap", "coverage"), [(0, 1), (2e-7, 1), (1e-4, 0)])
def test_a_bound_of_0_or_1_covers_that_share_despite_rounding(population, gap, coverage):
    def nearly(sample, cells):
        return half(sample, cells).assign(lower=gap, upper=1 - gap)

    unanimous = population.assign(y=population["half"])
    study = study_of(unanimous, estimators=[nearly], also_by={"sexes": "sex"}, replicates=1)
    assert study.metrics["coverage"].tolist() == [1, coverage]


def test_monte_carlo_errors_match_the_spread_over_seeds(population):
    studies = [
        study_of(population, estimators=[unweighted], replicates=10, seed=s) for s in range(20)
    ]
    rows = pd.DataFrame([study.metrics.loc["unweighted"] for study in studies])
    for name in ("mse", "mse_ratio", "abs_bias"):
        assert rows[name].std() == pytest.approx(rows[f"{name}_mcse"].mean(), rel=0.5)


def test_failures_are_counted_and_never_averaged_in(population, monkeypatch):
    def fragile(sample, cells):
        if len(sample) % 2:
            raise ZeroDivisionError("odd")
        return jaxrr.direct(sample, "y", weights="weight", by="area")

    def lazy(sample, cells):
        return unweighted(sample, cells).query("area > 0")

    def broken(function, batch, *shared):
        (draws, statistics), seconds = batches.run_batch(function, batch, *shared)
        draws.effects["Intercept"] = draws.effects["Intercept"] * np.nan
        return (draws, statistics), seconds

    monkeypatch.setattr(modelled, "run_batch", broken)
    with pytest.warns(UserWarning, match="failed in"):
        study = study_of(
            population, **MODEL | {"estimators": [fragile, lazy, "default"]}, replicates=9
        )
    failures = study.metrics["failures"]
    assert 0 < failures["fragile"] < 9 and failures["lazy"] == failures["default"] == 9
    assert study.metrics["mse_ratio"]["fragile"] == pytest.approx(1)
    assert study.metrics["mse"][["lazy", "default"]].isna().all()
    assert {"ZeroDivisionError: odd", "the sampler failed numerically"} < {
        *study.replicates["error"]
    }


def test_a_model_of_other_areas_is_another_study(population, tmp_path, monkeypatch):
    def stop(*arguments):
        raise TimeoutError

    monkeypatch.setattr("jaxrr.study.resuming.run_replicates", stop)
    with pytest.raises(TimeoutError):
        study_of(population, estimators={"own": {"area": "area"}}, folder=tmp_path)
    with pytest.raises(jaxrr.InputError, match="estimators"):
        study_of(population, estimators={"own": {"area": "half"}}, folder=tmp_path)


def test_a_study_resumes_extends_and_refuses_another_studys_folder(population, tmp_path):
    whole = study_of(population, **MODEL, replicates=5)
    study_of(population, **MODEL, replicates=3, folder=tmp_path)
    (tmp_path / "replicate-00000.npz").unlink()
    (tmp_path / "replicate-00001.npz").write_bytes(b"PK cut short")
    kept = (tmp_path / "replicate-00002.npz").stat().st_mtime_ns
    resumed = study_of(population, **MODEL, replicates=5, folder=tmp_path)
    assert (tmp_path / "replicate-00002.npz").stat().st_mtime_ns == kept
    for number in range(5):
        pd.testing.assert_frame_equal(figures(resumed, number), figures(whole, number))
    others = {"seed": {"seed": 1}, "sampling": {"fraction": 0.1}, "estimators": {"draws": 100}}
    for cause, change in others.items():
        with pytest.raises(jaxrr.InputError, match=f"differs in its '{cause}'"):
            study_of(population, **MODEL | change, folder=tmp_path)
    with pytest.raises(jaxrr.InputError, match="differs in its 'data'"):
        study_of(population.assign(y=1 - population["y"]), **MODEL, folder=tmp_path)


@pytest.mark.parametrize(
    ("statistic", "column", "figure", "text"),
    [
        ("diverging", "divergences", 150, "divergences in 2 of the replicates (300 in all)"),
        ("converged", "unsettled", 1, "had not settled in 2 of the replicates"),
    ],
)
def test_an_engines_troubles_are_reported(population, monkeypatch, statistic, column, figure, text):
    run_batch = modelled.run_batch

    def troubled(*arguments):
        (draws, statistics), seconds = run_batch(*arguments)
        flags = np.tile(np.arange(200) >= 50, (len(draws.effects["Intercept"]), 1))
        return (draws, statistics | {statistic: flags}), seconds

    monkeypatch.setattr(modelled, "run_batch", troubled)
    study = study_of(population, **MODEL, replicates=2)
    np.testing.assert_array_equal(study.replicates[column], [np.nan, figure] * 2)
    assert text in " ".join(repr(study).split())
    assert page._mixing(study.replicates).iloc[0, 4:].tolist() == [str(2 * figure)]


def test_a_folder_without_the_engines_statistics_opens(population, tmp_path):
    first = study_of(population, replicates=2, folder=tmp_path).replicates
    for path in tmp_path.glob("*.npz"):
        with np.load(path) as stored:
            names = "sample_sizes", "figures", "seconds", "ess", "r_hat", "error"
            arrays = {name: stored[name] for name in names}
        np.savez(path, **arrays)
    pd.testing.assert_frame_equal(
        study_of(population, replicates=2, folder=tmp_path).replicates, first
    )


def test_a_wide_vmap_and_an_overfull_sample_give_the_same_posterior(population, monkeypatch):
    narrow = study_of(population, **MODEL, replicates=3)
    monkeypatch.setattr(running, "most_on_a_device", lambda job_bytes: 2)
    for module in running, engines:
        monkeypatch.setattr(module, "on_cpu", lambda: False)
    monkeypatch.setattr(preparation, "SPARE_SDS", -4)
    wide = study_of(population, **MODEL, replicates=3)
    for number in range(3):
        np.testing.assert_allclose(figures(wide, number), figures(narrow, number), atol=0.035)


def test_a_grid_runs_every_scenario_with_any_sampling(population):
    def every_tenth(table, rng):
        return table[rng.integers(10) :: 10].assign(weight=10)

    designs = {
        "own": every_tenth,
        "strata": jaxrr.sampling.Stratified("area", 0.02),
        "clusters": jaxrr.sampling.Clustered("block", 0.1, strata="area"),
    }
    grid = jaxrr.simulate(
        "y ~ sex",
        population.assign(block=population.index % 50),
        area="area",
        estimators=[],
        replicates=30,
        scenarios={"sampling": designs, "level": [0.5, 0.95]},
    )
    coverage = grid.metrics["coverage"].xs("direct", level="estimator").unstack()
    np.testing.assert_allclose(coverage, [[0.5, 0.93]] * 3, atol=0.12)
    mse = grid.metrics["mse"]
    assert mse["strata", 0.5, "direct"] > 3 * mse["own", 0.5, "direct"]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"estimators": ["defualt"]}, "no estimator 'defualt'"),
        ({"estimators": {"mine": {"prests": None}}}, "Did you mean 'preset'"),
        ({"weights": "size"}, "comes from `sampling`"),
        ({"size": "weight"}, "no column 'weight'"),
        ({"replicates": 0}, "replicates must be"),
        ({"fraction": 1e-9}, "no rows"),
        ({"estimators": [lambda sample, cells: sample]}, "no column 'category'"),
    ],
)
def test_bad_input_is_named(population, settings, named):
    with pytest.raises(jaxrr.InputError, match=named):
        study_of(population, **settings)


def test_mixing_is_that_of_the_slowest_set_of_domains():
    noise = np.random.default_rng(0).normal(size=(21, 2, 4000))
    # The domains share a slow part, which their mean keeps while it averages their own noise away.
    draws = noise[:20] + 0.1 * signal.lfilter([1], [1, -0.95], noise[20])
    family = Family(None, np.arange(21), sparse.csr_array(np.vstack([np.eye(20), [0.05] * 20])))
    each, whole = (Level(None, None, place) for place in (slice(0, 20), slice(20, 21)))
    alone, both = (
        mixing_of_estimates(levels, [family], [draws], 2).ess for levels in ([each], [each, whole])
    )
    variance = 0.01 / (1 - 0.95**2)
    for found, own in (alone, 1), (both, 0.05):
        assert 0.5 < found * (1 + 38 * variance / (variance + own)) / 4000 < 2
