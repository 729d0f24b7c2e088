import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxrr import InputError, datasets, plots

STATES = datasets.states()


def tidy(categories=("no", "yes"), **columns):
    keys = pd.MultiIndex.from_product([*columns.values(), categories], names=[*columns, "category"])
    shares = np.random.default_rng(0).dirichlet([5] * len(categories), len(keys) // len(categories))
    table = keys.to_frame(index=False).assign(estimate=shares.ravel())
    return table.assign(lower=0.8 * table["estimate"], upper=table["estimate"] ** 0.8)


def drawn(figure):
    picture = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture, format="svg")
    return picture.getvalue()


def row_labels(panel):
    return [label.get_text() for label in panel.get_yticklabels()]


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_each_panel_has_its_groups_figures_whatever_the_order_of_rows(seed):
    table = tidy(("z", "a", "m"), area=[1, 2], week=[1, 2, 5])
    direct = table.assign(area="0" + table["area"].astype(str), estimate=table["estimate"] / 2)
    shuffled = [one.sample(frac=1, random_state=seed + k) for k, one in enumerate([table, direct])]
    figure = plots.plot_estimates(*shuffled, category="a")
    for area, panel in zip([1, 2], figure.axes, strict=True):
        rows, (line, points) = table.query("area == @area and category == 'a'"), panel.lines
        assert panel.get_title("left") == f"area {area}"
        np.testing.assert_allclose(line.get_xydata(), rows[["week", "estimate"]])
        np.testing.assert_allclose(points.get_ydata(), rows["estimate"] / 2)
        band = panel.collections[0].get_paths()[0].vertices[:, 1]
        assert set(band) == {*rows["lower"], *rows["upper"]}


def test_dates_keep_their_gaps_and_meet_dates_in_text():
    table = tidy(asked=pd.to_datetime(["2020-04-01", "2020-04-08", "2020-05-06"]))
    direct = table.assign(asked=table["asked"].dt.strftime("%d %B %Y")).iloc[2:]
    (panel,) = plots.plot_estimates(table, direct).axes
    assert panel.get_title("left") == "yes"
    assert list(np.diff(panel.lines[0].get_xdata())) == [7, 28]
    assert list(np.isnan(panel.lines[1].get_ydata())) == [True, False, False]


@pytest.mark.parametrize(
    "waves",
    [
        pd.period_range("2020Q4", periods=2, freq="Q"),
        pd.CategoricalIndex(["spring", "autumn"], ["spring", "autumn"], ordered=True),
    ],
)
def test_waves_that_are_only_labels_stay_in_order(waves):
    (panel,) = plots.plot_estimates(tidy(when=waves), time="When").axes
    assert [label.get_text() for label in panel.get_xticklabels()] == list(map(str, waves))


def test_without_time_the_domains_are_ranked():
    table = tidy(state=STATES["fips"], week=[3])
    figure = plots.plot_estimates(table)
    ranked = table.query("category == 'yes'").sort_values("estimate", ascending=False)
    assert row_labels(figure.axes[0]) == list(STATES.set_index("fips")["name"][ranked["state"]])
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xdata(), ranked["estimate"])
    assert figure.texts[0].get_text() == "week: 3"


def test_thousands_of_domains_are_drawn_without_labels():
    (panel,) = plots.plot_estimates(tidy(county=range(3000))).axes
    assert len(panel.lines[0].get_xdata()) == 3000 and not row_labels(panel)


def test_totals_are_not_shown_as_percentages():
    table = tidy(("a", "b", "c"))
    table[["estimate", "lower", "upper"]] *= 1e7
    text = drawn(plots.plot_estimates(table, category="a"))
    assert "M</text>" in text and "%</text>" not in text


@pytest.mark.parametrize("plot", [plots.plot_estimates, plots.plot_check, plots.plot_map])
def test_labels_stay_text_and_a_warning_is_shown(plot):
    table = tidy(("a", "$\\oops$"), state=["OH", "TX"]).assign(observed=0.5)
    table.attrs["warning"] = "Not mixed"
    text = drawn(plot(table, title="$\\bad$"))
    assert all(part in text for part in ("$\\oops$", "$\\bad$", "Not mixed"))


@pytest.mark.parametrize("labels", [[6, 11], ["06", "11"], ["ca", "District of Columbia "]])
def test_a_map_puts_each_value_on_its_state(labels):
    table = pd.DataFrame({"place": labels, "estimate": [0.25, 0.5]})
    tiles = plots.plot_map(table).axes[0].collections[0]
    centres = [tuple(path.vertices[:4].mean(axis=0).round()) for path in tiles.get_paths()]
    shown = {at: value for at, value in zip(centres, tiles.get_array(), strict=True) if value > 0}
    assert shown == {(0, 4): 0.25, (8, 5): 0.5}


def test_a_check_marks_the_shares_outside_their_intervals():
    table = tidy(sex=["f", "m", "x"]).assign(lower=0.3, upper=0.7)
    figure = plots.plot_check(table.assign(observed=[0.5, 0.5, 0.1, 0.9, 0.3, 0.7]))
    assert figure.axes[0].lines[-1].get_xydata().tolist() == [[0.9, 1]]
    assert [text.get_text()[-3:] for text in figure.legends[0].texts[1:]] == ["(2)", "(1)"]


WEEKLY = tidy(state=["OH", "TX"], week=[1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.plot_estimates(WEEKLY, category="maybe"), "'maybe'"),
        (lambda: plots.plot_estimates(WEEKLY, time="wek"), "Did you mean 'week'"),
        (lambda: plots.plot_estimates(WEEKLY.drop(columns="state")), "one row for each"),
        (lambda: plots.plot_estimates(WEEKLY.assign(estimate=np.nan)), "no estimate"),
        (lambda: plots.plot_estimates(WEEKLY.assign(lower="low")), "must have numbers"),
        (lambda: plots.plot_estimates(WEEKLY, tidy(week=[1, 2])), "no column 'state'"),
        (lambda: plots.plot_estimates(WEEKLY, tidy(state=[39], week=[1])), "None of the direct"),
        (lambda: plots.plot_estimates(tidy(week=[1, 2]), WEEKLY), "one row for each"),
        (lambda: plots.plot_estimates(tidy(year=[1, 2], month=[1, 2])), "could each be the time"),
        (lambda: plots.plot_estimates(tidy(area=range(61), week=[1, 2])), "up to 60 panels"),
        (lambda: plots.plot_map(WEEKLY), "one value for each state"),
        (lambda: plots.plot_map(tidy(state=["OH", "PR"])), "'PR'"),
        (lambda: plots.plot_map(tidy()), "column of states"),
        (lambda: plots.plot_check(WEEKLY), "no column 'observed'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
