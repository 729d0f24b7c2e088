"""A quick, seeded part of the proving ground. `python -m benchmarks.ground` runs all of it."""

import pandas as pd

from benchmarks.ground.cases import CASES, shock
from benchmarks.ground.scoring import Ground, summary

SHORT = {"chains": 1, "draws": 250, "warmup": 100}


def table_of(name, rows, replicates, **settings):
    ground = Ground(CASES[name], rows)
    scores = [ground.scores(0, at, **SHORT, **settings) for at in range(replicates)]
    return summary(pd.concat(scores).assign(case=name)).loc[name]


def test_areas_that_jump_are_not_flattened():
    table = table_of("shock", shock(), 6)
    assert table["holds"].all(), table
    # Without jumps these are about 0.65 and 20.
    assert table["mse_ratio"]["areas"] < 0.3 and table["mse_ratio"]["watched"] < 3


def test_informative_weights_in_small_areas_neither_bias_the_nation_nor_narrow_areas(data_folder):
    table = table_of("grades", CASES["grades"].population(data_folder), 10)
    assert table["holds"].all(), table
    # With Kish's size alone the bias is −0.01, and the mean of ten is off by 0.002.
    assert abs(table["bias"]["nation"]) < 0.005
