"""Slopes, smooths, offsets, heavy tails and the field, against the same models in NumPyro."""

import functools

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS
from scipy.special import expit

import jaxrr
from jaxrr.formulas import Covariates
from jaxrr.linalg.plan import Plan
from jaxrr.models.data.survey import read_survey
from jaxrr.models.inference.preparation import prepare
from jaxrr.models.spec import structure
from jaxrr.models.spec.settings import split_settings
from tests.models.small_fits import invented_fit
from tests.models.test_against_numpyro import DRAWS, MOST_ERRORS, worst_gaps

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")

AREAS, GROUPS, ROWS = 9, 6, 300  # too few areas for profiles; the last is an island
EDGES = [(a, a + 1) for a in range(AREAS - 2)] + [(0, 2), (3, 7)]
FORMULA = "y ~ x + w + s(z, k = 5) + offset(o) + (1 + x + w | area) + (x || g)"
SETTINGS = {"area": "area", "adjacency": [*EDGES, (AREAS - 1, None)]}
SETTINGS["priors"] = {
    "Intercept": "student_t(4, 0.5, 1)",
    "x": "student_t(3, 0.02, 0.02)",
    "area_effects_sd": "half_normal(0.5)",
    "area_effects_x_sd": "half_student_t(5, 0.05)",
    "area_effects_cor": "lkj(1.5)",
    "g_effects": "student_t(4)",
    "g_effects_x_sd": "half_normal(0.03)",
    "spatial_effects_sd": "half_normal(0.7)",
}


@functools.cache
def table():
    rng = np.random.default_rng(0)
    area, g = rng.integers(AREAS, size=ROWS), rng.integers(GROUPS, size=ROWS)
    x, w, z, o = rng.normal([3, 0, 0, 0.5], [10, 2, 1, 1], (ROWS, 4)).T
    shared = rng.normal(size=AREAS)[area]
    logit = o + np.cos(2 * z) + shared * (0.5 + 0.06 * x + 0.3 * w) + (g == 0) + area / 5 - 1
    frame = pd.DataFrame({"area": area, "g": g, "x": x, "w": w, "z": z, "o": o, "n": 2})
    return frame.assign(y=rng.binomial(2, expit(logit)))


def model(data, spline, field_root):
    area, g, x, w, z, o = (data[name].to_numpy() for name in ("area", "g", "x", "w", "z", "o"))
    sample, report = numpyro.sample, numpyro.deterministic

    def scaled(name, sd, shape, white=None):
        white = sample(f"_{name}", (white or dist.Normal()).expand([shape]))
        return report(name, sample(f"{name}_sd", sd) * white)

    first = sample("_x", dist.StudentT(3, 0.02, 0.02))
    others = sample("_wz", dist.Normal(0, 2.5 / np.array([w.std(), z.std()])))
    report("coefficients", jax.numpy.append(first, others))
    logit = o + sample("Intercept", dist.StudentT(4, 0.5, 1)) + first * x
    logit += others[0] * w + others[1] * z
    logit += spline @ scaled("s(z)_effects", dist.HalfNormal(1), spline.shape[1])
    logit += scaled("g_effects", dist.HalfNormal(1), GROUPS, dist.StudentT(4))[g]
    logit += scaled("g_effects_x", dist.HalfNormal(0.03), GROUPS)[g] * x

    root = sample("_root", dist.LKJCholesky(3, 1.5))
    white = root @ sample("_white", dist.Normal().expand([3, AREAS]))
    for name, place in {"Intercept_x": (0, 1), "Intercept_w": (0, 2), "x_w": (1, 2)}.items():
        report(f"area_effects_cor_{name}", (root @ root.T)[place])
    sds = {
        "": dist.HalfNormal(0.5),
        "_x": dist.FoldedDistribution(dist.StudentT(5, 0, 0.05)),
        "_w": dist.HalfNormal(np.mean(w**2) ** -0.5),
    }
    for (name, sd), own, column in zip(sds.items(), white, (1, x, w), strict=True):
        name = f"area_effects{name}"
        logit += report(name, sample(f"{name}_sd", sd) * own)[area] * column

    white = sample("_field", dist.Normal().expand([AREAS]))
    field = jax.numpy.append(field_root @ white[:-1], white[-1])
    field = report("spatial_effects", sample("spatial_effects_sd", dist.HalfNormal(0.7)) * field)
    logit += field[area]
    sample("_y", dist.Binomial(2, logits=logit), obs=data["y"].to_numpy())


@functools.cache
def reference():
    data, neighbours = table(), np.zeros((AREAS - 1, AREAS - 1))
    neighbours[tuple(np.transpose(EDGES))] = 1
    neighbours += neighbours.T
    covariance = np.linalg.pinv(np.diag(neighbours.sum(axis=0)) - neighbours)
    left, values, _ = np.linalg.svd(covariance / np.exp(np.log(covariance.diagonal()).mean()))
    smooth = Covariates.learn("y ~ s(z, k = 5)", data)
    pattern, columns = smooth.encode(data)
    peer = functools.partial(model, data, columns[pattern, 1:], left * np.sqrt(values))
    kernel = NUTS(peer, target_accept_prob=0.9)
    sampler = MCMC(kernel, num_warmup=300, num_samples=DRAWS, progress_bar=False)
    sampler.run(jax.random.key(0))
    return {k: np.asarray(v) for k, v in sampler.get_samples().items() if not k.startswith("_")}


def fitted(data, **priors):
    settings = SETTINGS | {"priors": SETTINGS["priors"] | priors, "chains": 1, "draws": DRAWS}
    return jaxrr.fit(FORMULA, data, "binomial", trials="n", **settings)


def test_all_the_terms_agree_and_plausible_bugs_do_not():
    gaps = worst_gaps(fitted(table()).posterior, reference())
    assert max(gaps.values()) < MOST_ERRORS, gaps
    # A centred offset, a prior on the sampler's scale, and tails or correlations left as usual.
    for name, data, priors in [
        ("Intercept", table().assign(o=table()["o"] - 0.5), {}),
        ("g_effects_x_sd", table(), {"g_effects_x_sd": "half_normal(0.003)"}),
        ("g_effects_sd", table(), {"g_effects": "student_t(0.7)"}),
        ("area_effects_cor_x_w", table(), {"area_effects_cor": "lkj(5)"}),
    ]:
        assert worst_gaps(fitted(data, **priors).posterior, reference())[name] > MOST_ERRORS, name


def test_the_field_of_a_large_map_agrees(monkeypatch):
    monkeypatch.setattr(structure, "MOST_BASIS_AREAS", 0)
    posterior = fitted(table()).posterior
    assert Plan(posterior.structure.model).field is not None
    gaps = worst_gaps(posterior, reference())
    assert max(gaps.values()) < MOST_ERRORS, gaps


@pytest.mark.parametrize("most_basis_areas", [0, 64])
def test_a_loaded_fit_predicts_from_its_reported_draws(most_basis_areas, monkeypatch, tmp_path):
    monkeypatch.setattr(structure, "MOST_BASIS_AREAS", most_basis_areas)
    data = table().assign(f=pd.Categorical(np.arange(ROWS) % 5), y=table()["y"] > 0)
    fit = invented_fit(f"{FORMULA} + f", data, **SETTINGS | {"priors": {"w": "student_t(3, 0, 1)"}})
    fit.save(tmp_path / "fit.nc")
    loaded, rows = jaxrr.load(tmp_path / "fit.nc"), data.head(20)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    at = {k: np.concatenate(one.values) for k, one in loaded.draws["posterior"].data_vars.items()}
    area, g, x, w = (rows[name].to_numpy() for name in ("area", "g", "x", "w"))
    pattern, columns = fit.encoding.covariates.encode(rows)
    spline = columns[pattern][:, fit.encoding.covariates.smooths["s(z)"]]
    ordinary = pd.get_dummies(rows[["x", "w", "z", "f"]], drop_first=True).to_numpy(float)
    logit = at["Intercept"][:, None] + at["coefficients"] @ ordinary.T
    logit += rows["o"].to_numpy() + at["s(z)_effects"] @ spline.T
    logit += at["spatial_effects"][:, area]
    logit += at["area_effects"][:, area] + at["area_effects_x"][:, area] * x
    logit += at["area_effects_w"][:, area] * w + at["g_effects"][:, g] + at["g_effects_x"][:, g] * x
    np.testing.assert_allclose(loaded.predict(rows)["estimate"][1::2], expit(logit).mean(0), 1e-4)
    assert "area_effects_cor_x_w" in repr(loaded)
    assert len(loaded.check("g", data)) == 2 * GROUPS
    assert len(loaded.marginal_effects("x", data)) == 2
    assert "log_likelihood" in loaded.predictive(data, draws=4)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"priors": {"area_effects": "student_t(4)"}}, r"correlated.*write \|\|"),
        ({"priors": {"spatial_effects": "student_t(4)"}}, "'spatial_effects_sd' instead"),
        ({"priors": {"g_effects": "student_t(4, 0, 1)"}}, r"or 'student_t\(df\)'"),
        ({"priors": {"x": "student_t(0, 0, 1)"}}, "positive"),
        ({"priors": {"area_effects_cor_x_w": "uniform(0, 1)"}}, "lkj"),
        ({"priors": {"area_effects_cor_x_w": "lkj(1)", "area_effects_cor": "lkj(3)"}}, "Keep one"),
        ({"priors": {"g_effects_cor": "lkj(2)"}}, "no parameter 'g_effects_cor'"),
        ({"priors": {"g_effects_sd": jaxrr.kernels.HalfNormal(-1)}}, "positive scale, not -1"),
        ({"priors": {"area_effects_x_sd": jaxrr.kernels.HalfCauchy(0)}}, "positive scale, not 0"),
        ({"priors": {"g_effects_sd": jaxrr.kernels.Uniform(2, 1)}}, "low below high"),
        ({"method": "variational"}, "needs normal priors"),
        ({"preset": "published"}, "no varying slopes"),
    ],
)
def test_what_cannot_be_fitted_is_refused(settings, message):
    with pytest.raises(jaxrr.InputError, match=message):
        jaxrr.fit(FORMULA, table(), "binomial", trials="n", **SETTINGS | settings)


def test_a_variational_fit_refuses_large_crossed_groups():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers([2, 6000, 6000], size=(30_000, 3)), columns=["y", "a", "b"])
    with pytest.raises(jaxrr.InputError, match="takes them in turns"):
        jaxrr.fit("y ~ (1 | a) + (1 | b)", data, method="variational")


def test_the_solver_follows_clusters_in_areas():
    cluster = np.arange(30_000) % 6000
    data = pd.DataFrame({"y": cluster % 7 < 3, "cluster": cluster, "area": cluster // 2})
    roles, options = split_settings({"formula": "y ~ (1 | area/cluster)", "area": "area"})
    assert Plan(prepare(read_survey(data, roles), options).model).border < 5


def test_a_study_takes_slopes_in_nested_groups():
    data = table().assign(y=table()["y"] > 0, region=table()["area"] // 3)
    formula = "y ~ x + offset(o) + (1 + x | area) + (1 | region)"
    study = jaxrr.simulate(formula, data, area="area", fraction=0.5, replicates=2)
    assert list(study.metrics.index) == ["direct", "default"]
    assert study.metrics.loc["default", "mse"] < 0.03


def test_a_nominal_answer_takes_no_offset():
    with pytest.raises(jaxrr.InputError, match=r"offset\(o\)' has no meaning for a nominal"):
        jaxrr.fit("y ~ offset(o)", table(), "nominal")


def test_a_code_for_no_answer_in_an_offset_is_pointed_out():
    data = pd.DataFrame({"o": [1.0, 2, 3, -99]})
    for formula in ("y ~ offset(o)", "y ~ o + offset(o)"):
        assert sum("'o' has -99" in note for note in Covariates.learn(formula, data).notes) == 1
    assert Covariates.learn("y ~ offset(o)", data[:3]).notes == []


def test_slopes_by_wave_are_told_to_leave_out_their_intercept():
    with pytest.raises(jaxrr.InputError, match=r"Write \(0 \+ x \| wave\)"):
        jaxrr.fit(
            "y ~ x + (x | wave)",
            table().eval("wave = index % 3"),
            "binomial",
            trials="n",
            time="wave",
        )
