"""`python -m tests.models.test_storage` writes the stored fit and its predictions anew."""

import json
import shutil
from dataclasses import replace

import h5netcdf
import jax
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jaxrr
from jaxrr import InputError
from jaxrr.kernels import families, hyperpriors, priors
from jaxrr.models import storage
from tests.models.small_fits import AREAS, ORDER, STORED, cells, invented_fit, stored_fit, survey

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")
EXPECTED = STORED.with_suffix(".csv")
FIGURES = ["estimate", "sd", "lower", "upper", "sample_size"]


def predictions(fit):
    """From both posteriors, and with nothing drawn at random."""
    tables = cells(), cells().assign(previous=["low", "high", None] * 8)
    by = ["area", "date"]
    return pd.concat([fit.poststratify(one, by=by, finite=False) for one in tables])


def write_stored_fit():
    fit = jaxrr.fit(
        "y ~ sex + `âge/bin` + ns(log(income), 2) + (1 | school)",
        survey(),
        "ordinal",
        weights="weight",
        area="area",
        time="date",
        unit="id",
        adjacency=[AREAS[:2], AREAS[1:], ("unsampled", AREAS[2])],
        order=ORDER,
        missing={"income": -99},
        priors={"sex": "normal(0.5, 1)", "school_effects_sd": "inv_gamma(2, 1)"},
        chains=2,
        draws=25,
    )
    fit.save(STORED)
    predictions(fit).to_csv(EXPECTED, index=False, float_format="%.6f")


def test_the_stored_file_predicts_as_it_did_in_the_process_that_wrote_it():
    found, expected = predictions(stored_fit()), pd.read_csv(EXPECTED, dtype={"area": str})
    assert (
        found[["area", "category"]].values.tolist()
        == expected[["area", "category"]].values.tolist()
    )
    np.testing.assert_allclose(found[FIGURES].astype(float), expected[FIGURES], atol=2e-5)
    assert (stored_fit().rows, stored_fit().dropped) == (358, {"income": 2})


@pytest.mark.parametrize("preset", [None, "published"])
def test_a_fit_comes_back_whole(tmp_path, preset):
    roles = {"area": "area", "time": "date", "unit": "id", "preset": preset}
    fit = invented_fit("y ~ sex * income", survey(), family="nominal", **roles)
    fit.save(tmp_path / "fit.nc")
    loaded = jaxrr.load(tmp_path / "fit.nc")
    before, after = (
        jax.tree.flatten((one.structure.model, one.draws, one.statistics))
        for one in (fit.posterior, loaded.posterior)
    )
    assert before[1] == after[1]
    for first, second in zip(before[0], after[0], strict=True):
        np.testing.assert_array_equal(first, second, strict=True)
    assert_frame_equal(loaded.summary(), fit.summary())
    assert (repr(loaded), loaded.settings, loaded.survey) == (repr(fit), fit.settings, None)


@pytest.mark.parametrize("module", [families, hyperpriors, priors])
def test_every_family_and_prior_can_be_saved(module):
    kinds = {name for name, one in vars(module).items() if hasattr(one, "__dataclass_fields__")}
    assert kinds and kinds <= storage._CLASSES.keys()


def test_the_file_does_not_grow_with_the_rows_or_hold_them(tmp_path):
    sizes = []
    for people in (200, 4000):
        data = survey(people)
        roles = {"weights": "weight", "time": "date", "unit": "id", "family": "nominal"}
        invented_fit("y ~ sex + income", data, **roles).save(tmp_path / "fit.nc")
        content = (tmp_path / "fit.nc").read_bytes()
        sizes.append(len(content))
        assert b"person-" not in content
        for value in (data.weight[7], data.income[7]):
            assert value.tobytes() not in content and str(value).encode() not in content
    assert abs(sizes[1] - sizes[0]) < 500


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit, path = stored_fit(), tmp_path / "fit.nc"
    path.write_text("old")

    def full(*arguments, **options):
        raise OSError("No space left on device")

    monkeypatch.setattr(h5netcdf.File, "create_variable", full)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]
    with pytest.raises(TypeError, match="not among the classes"):
        replace(fit, settings={"code": print}).save(path)


def test_other_files_are_named_as_such(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n")
    (tmp_path / "empty.nc").touch()
    stored_fit().draws.to_netcdf(tmp_path / "draws.nc")
    for name in ("table.csv", "empty.nc", "draws.nc"):
        with pytest.raises(InputError, match="is not a saved fit"):
            jaxrr.load(tmp_path / name)
    with pytest.raises(InputError, match="There is no file"):
        jaxrr.load(tmp_path / "absent.nc")


def test_a_later_version_asks_for_an_upgrade(tmp_path):
    with h5netcdf.File(path := shutil.copy(STORED, tmp_path), "a") as file:
        file.attrs["format_version"] = storage.VERSION + 1
    with pytest.raises(InputError, match="Upgrade jaxrr"):
        jaxrr.load(path)


def test_damage_is_found(tmp_path):
    content = STORED.read_bytes()
    draw = stored_fit().posterior.draws.effects["cutpoints"].tobytes()[:16]
    changed = content.replace(draw, draw[::-1]), content.replace(b'"mid"', b'"mad"')
    for damaged in (content[:100], content[:-100], *changed):
        (tmp_path / "fit.nc").write_bytes(damaged)
        with pytest.raises(InputError, match="is damaged"):
            jaxrr.load(tmp_path / "fit.nc")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"HalfNormal"', '"os.system"', "no part of a fit"), ("log(income)", "eval(income)", "eval")],
)
def test_a_file_can_name_only_listed_classes_and_functions(
    tmp_path, monkeypatch, old, new, message
):
    fit, dumps = stored_fit(), json.dumps
    monkeypatch.setattr(json, "dumps", lambda value: dumps(value).replace(old, new))
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(InputError, match=message):
        jaxrr.load(tmp_path / "fit.nc")


if __name__ == "__main__":
    write_stored_fit()
