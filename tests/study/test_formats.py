import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jaxrr import InputError, kernels
from jaxrr.errors import DataWarning
from jaxrr.models.spec import recipes, stand_ins, structure
from jaxrr.study import identity, resuming
from jaxrr.study.store import Store
from tests.study.stored_studies import POPULATION, STORED, among_the_young, run

EXPECTED = pd.read_csv(STORED / "expected.csv", index_col=0)
MANIFESTS = json.loads((STORED / "manifests.json").read_text())
as_released = pytest.mark.usefixtures("first_revision")


def released_terms(has):
    """The default model of jaxrr 0.2.0."""
    departure = kernels.HalfCauchy(0.015)
    priors = {
        "coefficients": kernels.Normal(0.0, 2.5),
        "wave_effects": kernels.RandomWalk(kernels.HalfCauchy(0.03)),
        "wave_by_step": kernels.RandomWalk(departure),
        "area_effects": kernels.Exchangeable(kernels.HalfCauchy(0.15)),
        "area_by_wave": kernels.Stationary(departure, kernels.Uniform(0.0, 0.9)),
    }
    for term in recipes.default_terms(has._replace(changes_by_step=False)):
        yield replace(term, prior=priors.get(term.name, term.prior))


@pytest.fixture
def first_revision(monkeypatch):
    """Put back the stored studies' terms and priors, so that their digests can be checked."""
    monkeypatch.setattr(identity, "REVISION", 1)
    monkeypatch.setattr(structure, "default_terms", released_terms)
    monkeypatch.setattr(stand_ins, "for_estimates", lambda survey, options: (survey, options))


def copy(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / name)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def change_the_default_model(monkeypatch):
    monkeypatch.setattr(structure, "default_terms", lambda has: recipes.published_terms(has, True))


@pytest.mark.filterwarnings("ignore:These are stored results")
@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_finished_folder_gives_its_results_whatever_the_classes_are_called(
    name, tmp_path, monkeypatch
):
    for kind in (kernels.Term, kernels.Normal, kernels.HalfCauchy, kernels.Sequential):
        monkeypatch.setattr(kind, "__repr__", lambda self: "Renamed()")
    study = run("model", folder := copy(name, tmp_path))
    pd.testing.assert_frame_equal(study.metrics, EXPECTED, rtol=1e-12, atol=0)
    assert contents(folder) == contents(STORED / name)
    assert (study.closed is None) == (identity.REVISION == 1)


def test_a_format_1_folder_opens_without_the_sets_that_were_added_after_its_own(tmp_path):
    with pytest.warns(DataWarning, match="no figures for 'groups'"):
        study = run("model", folder := copy("format-1", tmp_path), also_by={"groups": ["race"]})
    pd.testing.assert_frame_equal(study.metrics, EXPECTED, rtol=1e-12, atol=0)
    assert list(study.levels) == ["main"] and contents(folder) == contents(STORED / "format-1")
    with pytest.raises(InputError, match="differs in its 'domains'"):
        run("model", copy("format-2", tmp_path), also_by={"groups": ["race"]})


def test_the_revision_is_raised_whenever_results_change(tmp_path):
    """If this fails, raise `identity.REVISION`, and give the new figures under it."""
    by_revision = {
        1: [0.0043956, 0.38459],
        2: [0.0043956, 0.38459],
        3: [0.0058391, 0.33997],
        4: [0.0058982, 0.33076],
    }
    metrics = run("model", tmp_path).metrics.loc["default", ["mse", "interval_score"]]
    np.testing.assert_allclose(metrics, by_revision[identity.REVISION], rtol=1e-3)


@as_released
@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_the_model_that_began_a_folder_extends_it(name, tmp_path):
    whole = run("model", None, replicates=4)
    resumed = run("model", folder := copy(name, tmp_path), replicates=4)
    pd.testing.assert_frame_equal(resumed.estimates(3), whole.estimates(3))
    assert contents(STORED / "format-2").items() <= contents(folder).items()


@as_released
@pytest.mark.parametrize("name", MANIFESTS)
def test_every_kind_of_model_knows_its_format_1_folder(name, tmp_path, monkeypatch):
    def stop(*arguments):
        raise TimeoutError

    monkeypatch.setattr(resuming, "run_replicates", stop)
    (tmp_path / "study.json").write_text(json.dumps(MANIFESTS[name]))
    for _ in ("as format 1", "as format 2"):
        with pytest.raises(TimeoutError):
            run(name, tmp_path)


@as_released
@pytest.mark.parametrize(
    "name, revised, remodelled",
    [("format-1", 1, 1), ("format-1", 1, 0), ("format-2", 1, 0), ("format-2", 0, 1)],
)
def test_a_changed_model_reads_a_folder_and_never_extends_it(
    name, revised, remodelled, tmp_path, monkeypatch
):
    monkeypatch.setattr(identity, "REVISION", identity.REVISION + revised)
    if remodelled:
        change_the_default_model(monkeypatch)
    with pytest.warns(DataWarning, match="stored results"):
        study = run("model", folder := copy(name, tmp_path))
    pd.testing.assert_frame_equal(study.metrics, EXPECTED, rtol=1e-12, atol=0)
    assert "stored results" in repr(study)
    (folder / "replicate-00000.npz").write_bytes(b"")
    before = contents(folder)
    with pytest.raises(InputError, match="cannot be extended.*Give replicates=2"):
        run("model", folder)
    with pytest.warns(DataWarning, match="stored results"):
        rest = run("model", folder, replicates=2).replicates
    pd.testing.assert_frame_equal(rest, study.replicates[2:].reset_index(drop=True))
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["format-1", "format-2"])
@pytest.mark.parametrize(
    "part, change",
    [
        ("data", {"population": POPULATION.assign(gad2=np.roll(POPULATION["gad2"], 1))}),
        ("seed", {"seed": 1}),
        ("level", {"level": 0.9}),
        ("sampling", {"fraction": 0.4}),
        ("domains", {"by": "sex"}),
        ("estimators", {"estimators": {"other": {}}}),
    ],
)
def test_another_study_is_refused_after_the_models_change(
    name, part, change, tmp_path, monkeypatch
):
    monkeypatch.setattr(identity, "REVISION", identity.REVISION + 1)
    change_the_default_model(monkeypatch)
    with pytest.raises(InputError, match=f"differs in its '{part}'"):
        run("model", copy(name, tmp_path), **change)


@pytest.mark.parametrize("name", ["format-1", "format-2"])
@pytest.mark.parametrize(
    "setting",
    [
        {"draws": 100},
        {"warmup": 10},
        {"chains": 2},
        {"method": "nuts"},
        {"scaling": "sample"},
        {"calibrate": False},
        {"preset": "published"},
        {"priors": {"sex": "normal(0, 1)"}},
        {"weights": None},
        {"formula": "gad2 ~ race"},
    ],
)
@as_released
def test_a_model_with_another_setting_is_refused(name, setting, tmp_path):
    with pytest.raises(InputError, match="differs in its 'estimators'"):
        run("model", copy(name, tmp_path), estimators={"default": setting})


def test_a_function_in_format_1_must_give_its_stored_outcomes(tmp_path):
    folder = copy("format-1-function", tmp_path)
    assert "among_the_young" not in (run("function", folder).closed or "")
    with pytest.raises(InputError, match=r"'estimators' \(among_the_young\)"):
        run("function", folder, POPULATION.assign(age=np.roll(POPULATION["age"], 1)))


def test_a_random_function_in_format_1_is_only_read(tmp_path, monkeypatch):
    direct, rng = among_the_young.__globals__["jaxrr"].direct, np.random.default_rng(0)
    monkeypatch.setattr("jaxrr.direct", lambda *a: direct(*a).assign(estimate=rng.random()))
    with pytest.raises(InputError, match="cannot show that 'among_the_young'"):
        run("function", copy("format-1-function", tmp_path), replicates=4)


@pytest.mark.parametrize("text", ['{"format": 3}', '{"format": 2}', '{"format": 1}', "[1", "{}"])
def test_a_manifest_that_cannot_be_read_is_refused(text, tmp_path):
    (tmp_path / "study.json").write_text(text)
    with pytest.raises(InputError, match="folder"):
        run("function", tmp_path)


def flipped(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        yield at


def test_a_replicate_with_any_byte_changed_is_run_again(tmp_path):
    study = run("function", tmp_path)
    before = study.estimates(1)
    assert [at for at in flipped(tmp_path / "replicate-00001.npz") if study.store.has(1)] == []
    with pytest.raises(InputError, match="damaged. Run the study again"):
        study.estimates(1)
    pd.testing.assert_frame_equal(run("function", tmp_path).estimates(1), before)


def test_a_format_1_replicate_with_any_byte_changed_is_right_or_missing(tmp_path):
    store = Store(copy("format-1", tmp_path))
    before = store.read(0)
    for _ in flipped(store.folder / "replicate-00000.npz"):
        if store.has(0):
            np.testing.assert_equal(store.read(0), before)
