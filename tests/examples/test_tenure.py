import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import jaxrr
from jaxrr import datasets

ROOT = Path(__file__).parents[2]


def test_the_analysis_writes_its_pictures_and_finds_the_gaps(tmp_path, monkeypatch):
    """Even shares stand in for the model, which takes long to compile and has its own tests."""
    answers, signature = datasets.synthetic_panel("tenure", 20_000), inspect.signature(jaxrr.fit)
    categories, asked = pd.Series(answers["tenure"].cat.categories, name="category"), []

    def poststratify(cells, by):
        asked.append(cells)
        domains = cells.merge(pd.Series([1, 2], name="week"), "cross")[by].drop_duplicates()
        return pd.DataFrame(domains).merge(categories, "cross").assign(estimate=0.25)

    def fit(*arguments, **settings):
        signature.bind(*arguments, **settings)
        return SimpleNamespace(poststratify=poststratify)

    monkeypatch.setattr(jaxrr, "fit", fit)
    analyse = runpy.run_path(ROOT / "examples/tenure.py")["analyse"]
    gaps = analyse(answers, datasets.synthetic_cells(), tmp_path)[1]

    ohio = answers.query("state == 39").eval("renters = weight * (tenure == 'Rented')")
    sums = ohio.groupby("week")[["renters", "weight"]].sum()
    assert gaps[39] == pytest.approx(0.25 - (sums["renters"] / sums["weight"]).mean())
    assert len(gaps) == len(asked[0]) == 49 and asked[0]["division"].nunique() == 9
    assert {path.name for path in tmp_path.glob("*.png")} == {"tenure.png", "renters.png"}
