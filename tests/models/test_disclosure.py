from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import logit
from typer.testing import CliRunner

import jaxrr
from jaxrr import InputError
from jaxrr.cli import app
from jaxrr.errors import DataWarning
from tests.models.small_fits import invented_fit, stored_fit, survey

pytestmark = pytest.mark.filterwarnings(
    "ignore::jaxrr.errors.MixingWarning", "ignore::jaxrr.errors.DataWarning"
)
PANEL = {"family": "nominal", "time": "date", "unit": "id"}
ROWS = 600
INCOMES = [f"{31_000 + 37 * row}.25" for row in range(ROWS)]
NAMES = [f"person-{row}" for row in range(ROWS)]


def people(**columns):
    rng = np.random.default_rng(0)
    labels = {"y": [0, 1], "sex": ["f", "m"], "area": list("abc")}
    return pd.DataFrame({k: rng.choice(one, ROWS) for k, one in labels.items()} | columns)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def reloaded(fit, path, **options):
    fit.save(path, **options)
    return jaxrr.load(path)


def tabulated(fit):
    return [":".join(table.grouping.levels) for table in fit.sample_sizes.tables]


def test_the_file_does_not_grow_with_the_rows_or_hold_them(path):
    sizes = []
    for count in (200, 4000):
        data = survey(count)
        invented_fit("y ~ sex + income + (1 | id)", data, weights="weight", **PANEL).save(path)
        content = path.read_bytes()
        sizes.append(len(content))
        assert b"person-" not in content
        for value in (data.weight[7], data.income[7]):
            assert value.tobytes() not in content and str(value).encode() not in content
    assert abs(sizes[1] - sizes[0]) < 500


@pytest.mark.parametrize("group_effects", [False, True])
@pytest.mark.parametrize(
    ("term", "incomes"),
    [
        ("income", pd.Series(map(float, INCOMES), dtype=object)),
        ("income", list(map(Decimal, INCOMES))),
        ("as.numeric(income)", INCOMES),
        ("as.numeric(income)", pd.Categorical(INCOMES)),
        ("as.numeric(income)", INCOMES[:30] * 20),
    ],
)
def test_a_continuous_column_is_left_out_whatever_its_type(path, term, incomes, group_effects):
    fit = invented_fit(f"y ~ sex + {term}", people(income=incomes), area="area")
    assert tabulated(reloaded(fit, path, group_effects=group_effects)) == ["sex:area: wave"]
    assert not any(income.encode() in path.read_bytes() for income in INCOMES[1:29])


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("factor(x)", list(map(float, INCOMES[:300])) * 2),
        ("factor(x)", [*map(float, INCOMES[:40]), *[0] * 560]),
        ("factor(log(x))", list(map(float, INCOMES[:300])) * 2),
        ("sex + sex:x", NAMES[:150] * 4),
        ("I(x == 'person-1')", NAMES),
        ("ifelse(x %in% c('person-1', 'person-2'), 1, 0)", [*NAMES[:40], *["none"] * 560]),
        ("as.numeric(x)", pd.Categorical(NAMES, ordered=True)),
    ],
)
def test_a_covariate_that_keeps_personal_labels_is_refused_unless_asked(path, term, column):
    fit = invented_fit(f"y ~ {term}", people(x=column))
    with pytest.raises(InputError, match="labels of 'x'.*group_effects=True"):
        fit.save(path)
    assert not path.exists()
    assert_frame_equal(reloaded(fit, path, group_effects=True).summary(), fit.summary())


def test_large_levels_and_classes_of_a_continuous_column_are_saved(path):
    data = people(town=[f"town {row % 30}" for row in range(ROWS)], x=np.arange(ROWS) + 0.5)
    breaks = ", ".join(map(str, range(0, ROWS + 1, 50)))
    fit = invented_fit(f"y ~ town + cut(x, c({breaks}))", data)
    assert tabulated(reloaded(fit, path)) == ["town: wave"]


def test_columns_that_together_single_people_out_are_tabulated_apart(path):
    rng, names = np.random.default_rng(1), list("pqrstu")
    data = people(**{name: rng.choice(list("klm"), ROWS) for name in names})
    fit = invented_fit(f"y ~ {' + '.join(names)}", data, area="area")
    loaded = reloaded(fit, path)
    assert tabulated(loaded) == [f"{name}:area: wave" for name in names]

    def sizes(one, cells, by):
        return one.poststratify(cells.assign(count=1000), by=by)["sample_size"][::2].tolist()

    assert sizes(loaded, data, []) == [ROWS]
    assert sizes(loaded, data, ["area", "q"]) == data.groupby(["area", "q"]).size().tolist()
    some = data.query("p == 'k'")
    assert sizes(loaded, some, "area") == some.groupby("area").size().tolist()
    for cells, by in ((data, ["p", "q"]), (some, "q"), (some.query("q == 'k'"), "area")):
        assert pd.isna(sizes(loaded, cells, by)).all() and not pd.isna(sizes(fit, cells, by)).any()


@pytest.mark.parametrize(
    ("groups", "withheld"),
    [
        (NAMES[:150] * 4, True),
        (NAMES[:120] * 5, False),
        ([*NAMES[:20], *["large"] * 580], True),
        ([*NAMES[:2], *["large", "larger", "largest"] * 199, "large"], False),
    ],
)
def test_a_group_is_withheld_if_most_levels_have_under_five_answers(path, groups, withheld):
    loaded = reloaded(invented_fit("y ~ sex + (1 | g)", people(g=groups)), path)
    assert loaded.withheld == ["g"] * withheld
    assert (b"person-" in path.read_bytes()) != withheld


@pytest.mark.parametrize(("trials", "withheld"), [(4, ["g"]), (5, [])])
def test_trials_count_and_not_rows(path, trials, withheld):
    data = people(g=NAMES, n=trials)
    fit = invented_fit("y ~ (1 | g)", data, family="binomial", trials="n")
    assert reloaded(fit, path).withheld == withheld


@pytest.mark.parametrize(
    ("group", "unit", "withheld"),
    [
        ("id", "id", True),
        ("id", None, True),
        ("household", "id", True),
        ("id:sex", "id", True),
        ("town", "id", False),
        ("town", None, False),
    ],
)
def test_people_are_withheld_however_many_waves_they_answer(path, group, unit, withheld):
    names = np.array(NAMES)[np.arange(ROWS) % 60]
    data = people(id=names, week=np.arange(ROWS) // 60)
    data = data.assign(household=names[data.index % 30], town=names[data.index % 6])
    fit = invented_fit(f"y ~ (1 | {group})", data, time="week", unit=unit)
    everything = reloaded(fit, path, group_effects=True)
    assert_frame_equal(everything.summary(), fit.summary())
    for one in (fit, everything):
        assert reloaded(one, path).withheld == [group] * withheld
        assert (b"person-" in path.read_bytes()) != withheld


def test_an_interaction_with_a_personal_column_is_withheld_though_its_levels_are_large(path):
    data = people(g=[*NAMES[:10], *["large"] * 590], town=np.arange(ROWS) % 30)
    assert reloaded(invented_fit("y ~ (1 | g:town)", data), path).withheld == ["g:town"]
    assert b"person-" not in path.read_bytes()


@pytest.mark.parametrize(
    ("data", "roles"),
    [
        (survey(), PANEL | {"area": "id"}),
        (survey().assign(area=lambda frame: frame.id), PANEL | {"area": "area"}),
        (people(area=NAMES), {"area": "area"}),
        (people(at=np.arange(ROWS)).head(100), {"time": "at"}),
    ],
)
def test_areas_or_waves_that_are_people_are_refused_unless_asked(path, data, roles):
    fit = invented_fit("y ~ sex", data, **roles)
    with pytest.raises(InputError, match="are single respondents.*group_effects=True"):
        fit.save(path)
    with pytest.raises(InputError, match="are single respondents"):
        reloaded(fit, path, group_effects=True).save(path)


def test_ordinary_small_areas_are_kept_with_their_sample_sizes(path):
    data = people(area=np.random.default_rng(1).integers(400, size=ROWS))
    fit = invented_fit("y ~ sex", data, area="area")
    loaded, cells = reloaded(fit, path), data.assign(count=1000)
    assert_frame_equal(loaded.poststratify(cells, by="area"), fit.poststratify(cells, by="area"))
    assert tabulated(loaded) == ["sex: wave", "area: wave"]


def test_a_file_of_format_1_is_screened_when_it_is_saved_again(path):
    assert tabulated(stored_fit()) == ["sex:âge/bin:area:school: wave"]
    once = reloaded(stored_fit(), path)
    assert tabulated(once) == [
        f"{name}: wave" for name in ("sex:area", "âge/bin:area", "area:school")
    ]
    assert tabulated(reloaded(once, path)) == tabulated(once)


@pytest.mark.parametrize("preset", [None, "published"])
def test_a_fit_without_its_peoples_effects_still_does_everything(path, preset):
    data, settings = survey(), PANEL | {"area": "area", "preset": preset}
    fit, other = (
        invented_fit("y ~ sex + (1 | id) + (1 | school)", data, previous=previous, **settings)
        for previous in (True, False)
    )
    fit = replace(fit, without_previous=other.posterior)
    before = fit.summary()
    with pytest.warns(DataWarning, match="Only the SD of the effects of 'id'"):
        loaded = reloaded(fit, path)
    content = path.read_bytes()
    assert b"person-" not in content
    for posterior in (fit.posterior, fit.without_previous):
        assert posterior.draws.effects["id_effects"].tobytes()[:16] not in content
        assert posterior.draws.effects["school_effects"].tobytes()[:16] in content
    assert_frame_equal(fit.posterior.summary(), before)
    assert not fit.withheld and not fit.notes

    assert_frame_equal(loaded.summary(), before[~before.index.str.startswith("id_effects[")])
    assert "id (SD alone)" in repr(loaded) and "only the SD" in loaded._repr_html_()
    assert {"id_effects_sd", "id_effects"} & set(loaded.draws.posterior) == {"id_effects_sd"}
    shares = loaded.poststratify(data.assign(count=100), by="area")
    assert shares["sample_size"][::3].tolist() == data.groupby("area").size().tolist()
    np.testing.assert_allclose(loaded.predict(data).groupby("row")["estimate"].sum(), 1, atol=1e-5)
    np.testing.assert_allclose(loaded.check("sex", data)["observed"], fit.check("sex")["observed"])
    assert np.isfinite(loaded.predictive(data, draws=10).log_likelihood["y"]).all()
    assert repr(reloaded(loaded, path, group_effects=True)) == repr(loaded)


def test_withheld_effects_are_drawn_from_their_sd(path):
    loaded = reloaded(invented_fit("y ~ 0 + (1 | id)", people(id=NAMES)), path)
    cells = pd.DataFrame({"id": NAMES, "count": 1})
    effects = logit(loaded.domains(cells, by="id", finite=False).values[:, 1])
    standard = effects / loaded.draws.posterior["id_effects_sd"].values.ravel()
    assert (standard.mean(), standard.std()) == pytest.approx((0, 1), abs=0.01)


def test_the_shell_says_what_it_withholds_and_keeps_it_if_asked(path, tmp_path, monkeypatch):
    data, table = people(id=NAMES, count=10), str(tmp_path / "people.csv")
    data.to_csv(table, index=False)
    fit = invented_fit("y ~ (1 | id)", data)
    monkeypatch.setattr("jaxrr.models.fit.fit", lambda *args, **options: fit)
    command = ["fit", "y ~ (1 | id)", table, "--out", str(path)]
    assert "Note: Only the SD of the effects of 'id'" in CliRunner().invoke(app, command).stdout
    assert "only the SD" in CliRunner().invoke(app, ["predict", str(path), table]).stderr
    assert "Only the SD" not in CliRunner().invoke(app, [*command, "--group-effects"]).stdout
    assert len(jaxrr.load(path).encoding.groups["group id"]) == ROWS
