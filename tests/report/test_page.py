import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import jaxrr
from jaxrr import InputError, plots
from jaxrr.report import page, write_report

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.DataWarning", "error::RuntimeWarning")
MARKUP = "<i>$\\oops$"


def study_of(areas=3, categories=("a", "b", MARKUP), **settings):
    rng, rows = np.random.default_rng(0), 6000
    population = pd.DataFrame(
        {
            "y": pd.Categorical(rng.choice(categories, rows), categories),
            "place": np.char.add(MARKUP, rng.integers(areas, size=rows).astype(str)),
            "day": pd.to_datetime(rng.choice([0, 7, 28], rows), unit="D"),
        }
    )
    by = settings.setdefault("by", ["place", "day"])

    def flat(sample, cells):
        keys = cells[by].drop_duplicates().merge(pd.Series(categories, name="category"), "cross")
        return keys.assign(estimate=0.25)

    def broken(sample, cells):
        raise ValueError(MARKUP)

    usual = {"replicates": 3, "estimators": {MARKUP: flat, "broken": broken}, "fraction": 0.1}
    return jaxrr.simulate("y ~ 1", population, "nominal", title=MARKUP, **usual | settings)


@pytest.fixture(scope="module")
def study():
    made = study_of(area="place", time="day", also_by={MARKUP: ["day"], "all": []})
    for number in range(3):
        stored = made.store.read(number)
        stored.outcomes[1] = stored.outcomes[1]._replace(ess=1230.0 + number, r_hat=1.25)
        made.store.write(number, stored)
    return replace(made, given_previous=(MARKUP,))


def written(study, folder):
    write_report(study, folder / "report.html")
    html = (folder / "report.html").read_text(encoding="utf-8")
    pictures = [base64.b64decode(one) for one in re.findall(r'base64,([^"]*)"', html)]
    return html, ["".join(ElementTree.fromstring(one).itertext()) for one in pictures]


def test_the_page_is_whole_and_users_text_stays_text(study, tmp_path):
    html, pictures = written(study, tmp_path)
    assert "<i>" not in html and "<h1>&lt;i&gt;$\\oops$</h1>" in html
    assert len(pictures) == 4 and all(MARKUP in picture for picture in pictures)
    assert not re.search(r'(src|href)="(?!data:)|url\(|<script', html)
    assert html.index("true previous answers") < html.index("<h2>Results")
    mse, error = study.metrics.loc["direct", ["mse", "mse_mcse"]]
    assert f"{mse:.2e} <small>± {error:.2e}" in html
    assert f"{study.metrics_for('all').loc['direct', 'mse']:.2e}" in html
    assert "<td>1,231</td>" in html and "ValueError: &lt;i&gt;$\\oops$</td><td>3</td>" in html


@pytest.mark.parametrize(
    ("settings", "headings"),
    [
        ({"by": [], "replicates": 1, "categories": ("no", "yes"), "estimators": []}, ["category"]),
        ({"by": ["place"], "areas": 3000, "categories": ("no", "yes")}, ["place"]),
    ],
)
def test_any_study_gets_a_page(settings, headings, tmp_path):
    html, pictures = written(study_of(**settings), tmp_path)
    assert re.findall("<h2>By (.*)</h2>", html) == headings and len(pictures) == 1
    assert "chains" not in html and ">nan" not in html and len(html) < 200_000


def test_the_plot_shows_the_domains_own_errors(study):
    rows = study.domains.query("estimator == 'direct'").groupby("day")
    panels = plots.plot_study(study, "day").axes
    np.testing.assert_allclose(panels[0].lines[0].get_ydata(), rows["mse"].mean() ** 0.5)
    np.testing.assert_allclose(panels[2].lines[0].get_ydata(), rows["coverage"].mean())
    with pytest.raises(InputError, match="'place'"):
        plots.plot_study(study, "county")


def test_a_failure_leaves_the_old_page(study, tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(page, "plot_study", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(study, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
