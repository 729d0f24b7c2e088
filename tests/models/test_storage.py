"""The files in `stored` were written once, from invented data, and are never written anew.

`format-2.nc` is `format-1.nc` saved again with its group effects, so the two share their
predictions. `format-2-screened.nc` has `(1 | id)` as its SD alone. `format-2-terms.nc` has slopes,
a smooth, an offset, heavy tails and a field.
"""

import dataclasses
import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import h5netcdf
import h5py
import jax
import numpy as np
import pandas as pd
import pytest
import xarray
from pandas.testing import assert_frame_equal

import jaxrr
from jaxrr import InputError
from jaxrr.core.likelihoods import categorical as families
from jaxrr.core.priors import correlated, hyperpriors, independent, spatial
from jaxrr.core.priors import over_waves as priors
from jaxrr.models.output import distributions, migration, netcdf, schema
from jaxrr.models.spec.scales import with_attributes
from tests.models.small_fits import AREAS, STORED, cells, invented_fit, stored_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
FOLDER = STORED.parent
FORMAT_2, SCREENED = FOLDER / "format-2.nc", FOLDER / "format-2-screened.nc"
FIGURES = ["estimate", "sd", "lower", "upper", "sample_size"]


def assert_same_draws(first, second):
    before, after = (
        jax.tree.flatten((one.structure.model, one.draws, one.statistics))
        for one in (first, second)
    )
    assert before[1] == after[1]
    for one, other in zip(before[0], after[0], strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def outline(description):
    """Without the parts that write their own JSON, which may gain optional keys."""
    if isinstance(description, list):
        return list(map(outline, description))
    if not isinstance(description, dict):
        return description
    return {
        key: "its own" if key in ("covariates", "categories", "waves", "levels") else outline(one)
        for key, one in description.items()
    }


@pytest.mark.parametrize("path", [STORED, FORMAT_2], ids=lambda path: path.name)
def test_a_stored_file_predicts_as_it_did_in_the_process_that_wrote_it(path):
    fit, expected = jaxrr.load(path), pd.read_csv(STORED.with_suffix(".csv"), dtype={"area": str})
    tables = cells(), cells().assign(previous=["low", "high", None] * 8)
    found = pd.concat([fit.poststratify(one, by=["area", "date"], finite=False) for one in tables])
    keys = ["area", "category"]
    assert found[keys].values.tolist() == expected[keys].values.tolist()
    np.testing.assert_allclose(found[FIGURES[:-1]], expected[FIGURES[:-1]], atol=2e-5)
    # That process left out the answers whose pair of a school and an age has no cell.
    counted = (
        survey().query("income > 0 and `âge/bin` in ['a', 'e']").value_counts(["area", "date"])
    )
    domains = pd.MultiIndex.from_frame(found[["area", "date"]])
    assert found["sample_size"].tolist() == counted[domains].tolist()
    assert (fit.rows, fit.dropped) == (358, {"income": 2})


@pytest.mark.parametrize("name", ["ordinal", "published", "randomized"])
def test_format_1_gives_its_tables_before_and_after_it_is_saved_again(name, tmp_path):
    fit = jaxrr.load(FOLDER / f"format-1-{name}.nc")
    fit.save(tmp_path / "fit.nc")
    again = jaxrr.load(tmp_path / "fit.nc")
    assert_same_draws(fit.posterior, again.posterior)
    expected = pd.read_csv(FOLDER / f"format-1-{name}-expected.csv")
    by = list(expected.columns[: expected.columns.get_loc("category")])
    for one in (fit, again):
        found = one.poststratify(FOLDER / f"format-1-{name}-cells.parquet", by=by)
        assert found[by].values.tolist() == expected[by].values.tolist()
        np.testing.assert_allclose(found[FIGURES].astype(float), expected[FIGURES], atol=2e-5)


@pytest.mark.parametrize("name", ["ordinal", "published", "randomized"])
def test_format_1_gives_its_draws_exactly(name):
    path = FOLDER / f"format-1-{name}.nc"
    with h5py.File(path) as file:
        saved = json.loads(file["description"][...].tobytes())["Fit"]["posterior"]["Posterior"]
        effects = jaxrr.load(path).posterior.draws.effects
        for term, one in saved["draws"]["Position"]["effects"]["mapping"].items():
            values = one["array"]["values"]
            values = file[values][...] if isinstance(values, str) else np.float32(values)
            assert effects[term].tobytes() == values.tobytes()


def test_the_migration_gives_the_stored_description_of_format_2():
    (old, first), (new, second) = netcdf.read(STORED), netcdf.read(FORMAT_2)
    assert (old, new) == (1, 2)
    np.testing.assert_equal(outline(migration.migrated(first)), outline(second))


@pytest.mark.parametrize(
    "path", [FORMAT_2, SCREENED, FOLDER / "format-2-terms.nc"], ids=lambda path: path.name
)
def test_the_names_that_are_written_are_those_of_the_stored_files(path):
    written, stored = schema.write_fit(jaxrr.load(path)), netcdf.read(path)[1]
    np.testing.assert_equal(outline(written), outline(stored))


def test_renaming_a_prior_and_its_field_changes_no_file(monkeypatch):
    renamed = dataclasses.make_dataclass("Independent", ["spread", "apart"])
    kind = distributions.Kind(renamed, {"sd": "spread", "each_wave": "apart"})
    monkeypatch.setitem(distributions.KINDS, "exchangeable", kind)
    fit = jaxrr.load(SCREENED)
    assert list(fit.posterior.draws.hypers["id_effects"]) == ["spread"]
    term = schema.write_fit(fit)["posterior"]["terms"][-1]
    sd = {"kind": "half_normal", "scale": 1.0}
    assert term["prior"] == {"kind": "exchangeable", "sd": sd, "each_wave": False}
    assert list(term["hyperparameters"]) == ["sd"]


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "nominal"},
        {"family": "nominal", "preset": "published"},
        {"family": "cumulative", "order": ["low", "mid", "high"]},
        {"family": "nominal", "adjacency": [(area, None) for area in AREAS]},
    ],
)
def test_a_fit_comes_back_whole(tmp_path, settings):
    roles = {"area": "area", "time": "date", "unit": "id"}
    fit = invented_fit("y ~ sex * income", survey(), **roles, **settings)
    fit.save(tmp_path / "fit.nc")
    loaded = jaxrr.load(tmp_path / "fit.nc")
    assert_same_draws(fit.posterior, loaded.posterior)
    np.testing.assert_equal(loaded.encoding.edges, fit.encoding.edges)
    assert_frame_equal(loaded.summary(), fit.summary())
    assert (repr(loaded), loaded.survey) == (repr(fit), None)
    np.testing.assert_equal(loaded.settings, fit.settings)


@pytest.mark.parametrize(
    "module", [families, hyperpriors, priors, independent, correlated, spatial]
)
def test_every_family_and_prior_is_saved_with_all_its_fields(module):
    saved = {kind.build: {*kind.attributes.values()} for kind in distributions.KINDS.values()}
    for kind in filter(dataclasses.is_dataclass, vars(module).values()):
        # A correlation's hyperprior is worked out from its LKJ prior, and so is never saved.
        if kind.__module__ == module.__name__ and kind is not hyperpriors.Correlation:
            assert saved[kind] == {field.name for field in dataclasses.fields(kind)}


def test_the_file_is_netcdf_and_ends_with_the_checksum_of_the_rest(tmp_path):
    stored_fit().save(tmp_path / "fit.nc")
    content = (tmp_path / "fit.nc").read_bytes()
    assert content[-73:].decode() == f"\nsha256 {hashlib.sha256(content[:-73]).hexdigest()}\n"
    with xarray.open_dataset(tmp_path / "fit.nc") as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("jaxrr fit", 2)
        cutpoints = json.loads(file["description"].values.tobytes())["posterior"]["terms"][0]
        draws = file[cutpoints["effects"]["$variable"]].values
    np.testing.assert_array_equal(draws, stored_fit().posterior.draws.effects["cutpoints"])


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_save_that_runs_out_of_space_gives_one_error_and_leaves_the_old_file(tmp_path):
    (path := tmp_path / "fit.nc").write_text("old")
    script = f"""
import resource, sys, jaxrr
fit = jaxrr.load({str(STORED)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    fit.save({str(path)!r})
except jaxrr.InputError as error:
    sys.exit(str(error))
"""
    result = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    message = f"Cannot write {path}: File too large. Free some space, or write to another disk.\n"
    assert result.returncode == 1 and result.stderr.endswith(message)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_other_files_are_named_as_such(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n")
    (tmp_path / "empty.nc").touch()
    stored_fit().draws.to_netcdf(tmp_path / "draws.nc")
    for name in ("table.csv", "empty.nc", "draws.nc"):
        with pytest.raises(InputError, match="is not a saved fit"):
            jaxrr.load(tmp_path / name)
    with pytest.raises(InputError, match="There is no file"):
        jaxrr.load(tmp_path / "absent.nc")


def test_a_later_version_asks_for_an_upgrade(tmp_path, monkeypatch):
    with h5netcdf.File(edited := shutil.copy(STORED, tmp_path), "a") as file:
        file.attrs["format_version"] = netcdf.VERSION + 1
    with monkeypatch.context() as later:
        later.setattr(netcdf, "VERSION", netcdf.VERSION + 1)
        stored_fit().save(tmp_path / "fit.nc")
    for path in (edited, tmp_path / "fit.nc"):
        with pytest.raises(InputError, match="has format 3.* Upgrade jaxrr"):
            jaxrr.load(path)


def damaged(content, places):
    """Copies with one byte changed at each place, and then copies that are cut short."""
    rng = np.random.default_rng(0)
    for place in places:
        copy = bytearray(content)
        copy[place] ^= rng.integers(1, 256)
        yield copy
    for size in (0, 100, 3000, len(content) // 2, -100, -73, -1):
        yield content[:size]


def test_any_damage_to_format_2_is_refused_before_hdf5_sees_it(tmp_path, monkeypatch):
    content, path = SCREENED.read_bytes(), tmp_path / "fit.nc"
    monkeypatch.delattr(h5py, "File")
    for copy in damaged(content, [*range(0, len(content), 41), *range(-80, 0)]):
        path.write_bytes(copy)
        with pytest.raises(InputError, match="is damaged (at its start|.its checksum)"):
            jaxrr.load(path)


def test_damage_to_format_1_is_refused_or_harmless(tmp_path):
    original, path = FOLDER / "format-1-randomized.nc", tmp_path / "fit.nc"
    content, expected, refused = original.read_bytes(), schema.write_fit(jaxrr.load(original)), 0
    heap = content.index(b"GCOL")  # where a wrong length makes HDF5 loop for ever
    places = [*range(0, 96, 3), *range(heap, heap + 480, 8), *range(96, len(content), 499)]
    for copy in damaged(content, places):
        path.write_bytes(copy)
        try:
            np.testing.assert_equal(schema.write_fit(jaxrr.load(path)), expected)
        except InputError as error:
            assert "is damaged" in str(error)
            refused += 1
    assert 50 < refused < len(places)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"half_normal"', '"os.system"', "does not know"), ("log(income)", "eval(income)", "eval")],
)
def test_a_file_can_name_only_listed_classes_and_functions(
    tmp_path, monkeypatch, old, new, message
):
    fit, dumps = stored_fit(), json.dumps
    monkeypatch.setattr(json, "dumps", lambda *args, **kw: dumps(*args, **kw).replace(old, new))
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(InputError, match=message):
        jaxrr.load(tmp_path / "fit.nc")


def test_what_is_not_plain_data_is_not_saved(tmp_path):
    with pytest.raises(TypeError, match="holds JSON and arrays"):
        replace(stored_fit(), settings={"code": print}).save(tmp_path / "fit.nc")
    with pytest.raises(InputError, match="Cannot save Prior.code"):
        distributions.write_distribution(with_attributes(priors.Prior(), {"code": print}))
    assert not list(tmp_path.iterdir())
