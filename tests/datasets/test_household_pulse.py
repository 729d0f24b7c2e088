import numpy as np
import pandas as pd
import pytest

from jaxrr import InputError
from jaxrr.datasets import census_cells, pulse, pulse_sizes, synthetic_cells, synthetic_panel

HEADER = "SCRAM WEEK EST_ST PWEIGHT TBIRTH_YEAR EGENDER RRACE ANXIOUS WORRY TENURE EXPCTLOSS"
ROWS = [
    ("V2", 1, "01", 100.0, 1996, 1, 1, 1, 4, 3, 1),
    ("V1", 1, "06", 400.0, 1995, 2, 3, -99, 4, 1, 2),
    ("V3", 1, "02", 50.0, 1955, 2, 4, 2, 2, 2, 2),
    ("V1", 2, "06", 900.0, 1995, 2, 3, 4, -88, -88, -99),
    ("V2", 2, "01", 200.0, 1996, 1, 1, 2, 2, 4, 2),
    ("V4", 3, "56", 10.0, 1956, 1, 2, 3, 2, 2, 1),
]


@pytest.fixture
def raw():
    return pd.DataFrame(ROWS, columns=HEADER.split())


def weekly_files(raw, folder):
    for week, rows in raw.groupby("WEEK"):
        rows.to_csv(folder / f"pulse2020_puf_{week:02}.csv", index=False)
    (folder / "pulse2020_repwgt_puf_01.csv").write_text("SCRAM,WEEK,PWEIGHT1\nV1,1,3\n")
    return folder


def test_a_folder_gives_labelled_rows_with_valid_answers(raw, tmp_path):
    assert pulse(weekly_files(raw, tmp_path), "anxiety").values.tolist() == [
        [0, 2, 6, "Female", "Asian", "25-29", 900, "Nearly every day"],
        [1, 1, 1, "Male", "White", "18-24", 100, "Not at all"],
        [1, 2, 1, "Male", "White", "18-24", 200, "Several days"],
        [3, 3, 56, "Male", "Black", "60-64", 10, "More than half the days"],
    ]
    assert pulse(tmp_path, "gad2")["gad2"].tolist() == ["yes", "no", "yes"]
    assert pulse(tmp_path, "job-loss")["job_loss"].tolist() == ["no", "yes", "no", "yes"]
    assert pulse(tmp_path, "tenure", contiguous=False).query("state == 2")["age"].item() == "65+"


@pytest.mark.parametrize("response", ["anxiety", "tenure", "gad2", "job-loss"])
def test_one_file_in_any_order_equals_the_folder_and_is_typed_as_the_panel(raw, tmp_path, response):
    raw[::-1].astype({"EST_ST": "int8"}).to_parquet(tmp_path / "all.parquet")
    population = pulse(tmp_path / "all.parquet", response)
    pd.testing.assert_frame_equal(population, pulse(weekly_files(raw, tmp_path), response))
    pd.testing.assert_frame_equal(population[:0], synthetic_panel(response, 10)[:0])


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda raw: raw.drop(columns="ANXIOUS"), "not a whole Household Pulse file.*ANXIOUS"),
        (lambda raw: raw.query("WEEK != 2"), "lacks week 2"),
        (lambda raw: raw[:0], "holds no Household Pulse file"),
        (lambda raw: raw.assign(PWEIGHT=-raw["PWEIGHT"]), "PWEIGHT cannot take: -100"),
        (lambda raw: raw.assign(PWEIGHT=raw["PWEIGHT"][1:]), "PWEIGHT is missing in 1"),
        (lambda raw: raw.assign(RRACE=7), "RRACE cannot take: 7"),
        (lambda raw: raw.assign(ANXIOUS="often"), "ANXIOUS cannot take: 'often'"),
        (lambda raw: raw.assign(ANXIOUS=-88), "no row with a valid answer"),
        (lambda raw: pd.concat([raw, raw[-1:]]), "twice in week 3"),
    ],
)
def test_a_spoilt_folder_is_named(raw, tmp_path, spoil, message):
    with pytest.raises(InputError, match=message) as caught:
        pulse(weekly_files(spoil(raw), tmp_path), "anxiety")
    assert str(tmp_path) in str(caught.value)


def test_weeks_after_the_first_phase_are_refused(raw, tmp_path):
    raw.assign(WEEK=raw["WEEK"] + 9).to_parquet(tmp_path / "all.parquet")
    assert pulse(tmp_path / "all.parquet", "anxiety")["week"].max() == 12
    raw.assign(WEEK=raw["WEEK"] + 10).to_parquet(tmp_path / "all.parquet")
    with pytest.raises(InputError, match="has week 13, .* 1 to 12"):
        pulse(tmp_path / "all.parquet", "anxiety")
    later = weekly_files(raw, tmp_path) / "pulse2021_puf_34.csv"
    raw.assign(WEEK=34).drop(columns="EGENDER").to_csv(later)
    for path in (tmp_path, later):
        with pytest.raises(InputError, match="has week 34"):
            pulse(path, "anxiety")


def test_wrong_paths_and_names(tmp_path):
    (tmp_path / "notes.parquet").write_text("not Parquet")
    with pytest.raises(InputError, match="notes.parquet is not a whole Household Pulse file"):
        pulse(tmp_path / "notes.parquet", "anxiety")
    with pytest.raises(InputError, match="no file or folder"):
        pulse(tmp_path / "absent", "anxiety")
    with pytest.raises(InputError, match="'income'.*'job-loss'"):
        pulse(tmp_path, "income")
    with pytest.raises(InputError, match="'light'"):
        pulse_sizes(synthetic_panel(respondents=10), "anxiety", "light")


def test_sizes_use_the_first_weight_and_the_mean_answer():
    rows = synthetic_panel(respondents=300).sample(frac=1, random_state=0)
    units = rows.assign(code=rows["anxiety"].cat.codes).sort_values("week").groupby("id")
    weight, answer = units["weight"].first(), units["code"].mean()

    def z(x):
        return (x - x.mean()) / x.std(ddof=0)

    published = np.exp(0.1 * z(np.log(weight)) + 0.2 * z(answer))
    heavy = np.exp(0.2 * z(answer)) / weight
    np.testing.assert_allclose(pulse_sizes(rows, "anxiety", "published"), published[rows["id"]])
    np.testing.assert_allclose(pulse_sizes(rows, "anxiety", "heavy"), heavy[rows["id"]])


def test_the_real_populations_have_their_known_sizes(data_folder):
    path = data_folder / "pulse" / "phase1.parquet"
    assert len(pulse(path, "anxiety")) == 961_694
    assert len(pulse(path, "tenure")) == 946_738


def test_gad2_follows_the_published_national_series(data_folder):
    rows = pulse(data_folder / "pulse" / "phase1.parquet", "gad2", contiguous=False)
    totals = rows.groupby(["week", "gad2"])["weight"].sum().unstack()
    published = [30.8, 30.0, 28.2, 29.4, 30.6, 31.1, 31.7, 31.2, 33.0, 34.0, 35.6, 36.1]
    np.testing.assert_allclose(100 * totals["yes"] / totals.sum(axis=1), published, atol=0.051)


def test_census_cells_hold_the_adults(data_folder):
    path = data_folder / "pulse" / "census_population_2020.csv"
    assert round(census_cells(path, contiguous=False)["count"].sum() / 1e6, 1) == 257.3
    labels = ["state", "sex", "race", "age"]
    pd.testing.assert_frame_equal(census_cells(path)[labels], synthetic_cells()[labels])
