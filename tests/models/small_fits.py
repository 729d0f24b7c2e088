"""A small survey and fits of it that cost no compiling, for the tests of what a fit can do."""

import functools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jaxrr
from jaxrr.core.model import Position
from jaxrr.models.data.sample_sizes import SampleSizes
from jaxrr.models.data.survey import read_survey
from jaxrr.models.fit import Fit
from jaxrr.models.inference.posterior import Posterior
from jaxrr.models.spec.settings import split_settings
from jaxrr.models.spec.structure import build_structure

STORED = Path(__file__).parent / "stored" / "format-1.nc"
AREAS = ["01", "Côte/Est", "<b>$x$</b>"]
DATES = pd.to_datetime(["2020-01-06", "2020-01-13", "2020-01-27"])
ORDER = ["low", "mid", "high"]


def survey(people=120):
    rng, rows = np.random.default_rng(0), people * len(DATES)
    fixed = {"area": AREAS, "sex": ["f", "m"], "âge/bin": list("abcde"), "school": [1, 2, 3, 4]}
    frame = pd.DataFrame({name: rng.choice(labels, people) for name, labels in fixed.items()})
    frame = frame.assign(id=[f"person-{at}" for at in range(people)])
    frame = pd.concat([frame.assign(date=date) for date in DATES], ignore_index=True)
    frame = frame.assign(income=rng.uniform(10, 90, rows), weight=rng.uniform(1, 4, rows))
    score = (frame.sex == "m") + frame.income / 50 + rng.logistic(size=rows)
    frame["y"] = np.array(ORDER)[np.digitize(score, [1, 2.5])]
    frame.loc[[5, 200], "income"] = -99
    return frame


def cells():
    levels = {"area": AREAS, "sex": ["f", "m"], "âge/bin": ["a", "e"], "income": [20.0, 75.0]}
    frame = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    return frame.assign(school=1 + frame.index % 4, count=1000 + 100 * frame.index)


@functools.cache
def stored_fit():
    return jaxrr.load(STORED)


def invented_fit(formula, data, **settings):
    """A fit whose draws are random numbers."""
    roles, options = split_settings({"formula": formula, **settings})
    with warnings.catch_warnings(action="ignore"):
        rows = read_survey(data, roles)
    posterior = invented_posterior(build_structure(rows, options))
    plain = {"formula": formula, "missing": [], **settings, "scaling": options.weight_scaling}
    return Fit(posterior, None, SampleSizes.of(rows), plain, len(rows.frame), rows.dropped, rows)


def invented_posterior(structure):
    model, rng = structure.model, np.random.default_rng(0)

    def draws(shape):
        return rng.uniform(0.1, 0.9, (2, 100, *shape)).astype(np.float32)

    position = Position(
        {
            term.name: 2 * draws(model.shape(term)) - draws(model.shape(term))[0, 0]
            for term in model.terms
        },
        {
            term.name: {name: draws(model.hyper_shape(term)) for name in term.prior.hyperpriors}
            for term in model.terms
        },
    )
    statistics = {"diverging": rng.random((2, 100)) < 0.1}
    return Posterior(structure, position, statistics, "gibbs", 100, 10)
