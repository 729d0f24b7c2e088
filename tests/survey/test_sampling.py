import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrr import InputError
from jaxrr.survey.sampling import PPS, Clustered, Custom, Stratified

DESIGNS = [
    PPS(fraction=0.2),
    PPS("size", 0.4),
    Stratified("region", 0.3),
    Stratified("region", 0.3, "size", "equal"),
    Clustered("village", 0.3),
    Clustered("village", 0.5, within=0.5, strata="region", size="size"),
]


@pytest.fixture(scope="module")
def population():
    """120 units, in regions of 80, 30 and 10, with their one to three rows shuffled."""
    rng = np.random.default_rng(0)
    units = pd.DataFrame(
        {
            "id": 7 * np.arange(120),
            "region": np.repeat(["north", "south", "west"], [80, 30, 10]),
            "village": rng.integers(0, 8, 120),
            "size": rng.lognormal(0, 1.2, 120),
        }
    )
    return units.loc[units.index.repeat(rng.integers(1, 4, 120))].sample(frac=1, random_state=0)


def prepared(design, population):
    return design.prepare(population, population["id"].to_numpy())


def drawn(design, population, seed=0):
    sample = prepared(design, population).draw(np.random.default_rng(seed))
    return sample, population.iloc[sample.rows]


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.describe())
def test_rows_are_drawn_as_often_as_their_weights_say(design, population):
    plan, rng, draws = prepared(design, population), np.random.default_rng(1), 2500
    hits = np.zeros(len(population))
    for _ in range(draws):
        sample = plan.draw(rng)
        hits[sample.rows] += 1
    np.testing.assert_allclose(sample.weights, 1 / plan.inclusion[sample.rows])
    error = np.sqrt(plan.inclusion * (1 - plan.inclusion) / draws)
    assert np.all(abs(hits / draws - plan.inclusion) <= 4.5 * error + 1e-12)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_unit_comes_with_all_its_rows_in_order(design, population):
    sample, rows = drawn(design, population)
    np.testing.assert_array_equal(sample.rows, np.flatnonzero(population["id"].isin(rows["id"])))
    np.testing.assert_array_equal(sample.rows, drawn(design, population)[0].rows)


@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=40), st.floats(0.01, 1))
def test_capping_keeps_the_expected_size_and_the_proportions(sizes, fraction):
    sizes = np.array(sizes)
    inclusion = PPS(sizes, fraction).prepare(pd.DataFrame({"x": sizes})).inclusion
    assert inclusion.sum() == pytest.approx(fraction * len(sizes))
    np.testing.assert_allclose(inclusion, np.minimum(1, sizes * (inclusion / sizes).max()))


@pytest.mark.parametrize(
    "fraction, allocation, expected",
    [
        (0.3, "proportional", [24, 9, 3]),
        (0.05, "proportional", [4, 2, 2]),
        (0.5, "equal", [25, 25, 10]),
    ],
)
def test_allocation(population, fraction, allocation, expected):
    sample, rows = drawn(Stratified("region", fraction, allocation=allocation), population)
    assert rows.groupby("region")["id"].nunique().tolist() == expected
    assert len(set(zip(sample.strata, rows["region"], strict=True))) == len(set(sample.strata)) == 3


def test_clusters_are_whole_and_nested_in_strata(population):
    sample, rows = drawn(Clustered("village", 0.25, strata="region"), population)
    assert rows.groupby("region")["village"].nunique().tolist() == [2, 2, 2]
    assert len(set(sample.clusters)) == 6
    assert len(rows) == len(population.merge(rows[["region", "village"]].drop_duplicates()))


def test_a_unit_that_moves_stays_in_its_first_stratum():
    moving = pd.DataFrame({"id": [0, 0, 1], "state": ["a", "b", "b"]})
    assert drawn(Stratified("state", 1), moving)[0].strata.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "design, message",
    [
        (lambda: PPS(fraction=2), "fraction must be above 0 and at most 1"),
        (lambda: Clustered("village", 0.5, within=0), "within must"),
        (lambda: Stratified("region", allocation="neyman"), "'neyman'"),
        (lambda: PPS("sise"), "no column 'sise'"),
        (lambda: PPS("village"), "'village' must be a positive number"),
        (lambda: PPS("region"), "'region' must be a positive number"),
        (lambda: PPS(np.ones(3)), "a value for each"),
        (lambda: Stratified("empty"), "'empty'"),
        (lambda: Custom("pps"), "takes a function"),
    ],
)
def test_bad_designs_are_named(population, design, message):
    with pytest.raises(InputError, match=message):
        prepared(design(), population.assign(empty=np.nan))


def test_a_custom_design_gives_positions_whatever_the_index(population):
    def southerners(population, rng):
        population["weight"] = population["size"]
        rows = population.query("region == 'south'").sample(frac=1, random_state=rng)
        return rows.assign(cluster=rows["village"])

    sample, rows = drawn(Custom(southerners), population)
    np.testing.assert_array_equal(sample.rows, np.flatnonzero(population["region"] == "south"))
    np.testing.assert_array_equal(sample.weights, rows["size"])
    np.testing.assert_array_equal(sample.clusters, pd.factorize(rows["village"])[0])
    assert sample.strata is None and "weight" not in population
    assert "southerners" in Custom(southerners).describe()


@pytest.mark.parametrize(
    "result, message",
    [
        (lambda rows: rows.index, "returned a RangeIndex"),
        (lambda rows: rows[:0], "no rows"),
        (lambda rows: rows.drop(columns="weight"), "no column 'weight'"),
        (lambda rows: rows, "own 'weight'"),
        (lambda rows: rows.assign(weight=0), "positive number"),
        (lambda rows: rows.assign(weight=2).reset_index(drop=True), "Keep the population's index"),
        (lambda rows: rows.assign(weight=2).set_index("region"), "keep the population's index"),
        (lambda rows: pd.concat([rows, rows]), "twice"),
    ],
)
def test_a_wrong_custom_result_is_named(population, result, message):
    design = Custom(lambda population, rng: result(population[50:90]))
    with pytest.raises(InputError, match=message):
        drawn(design, population.assign(weight=population["size"]))


def test_weights_that_the_population_holds_can_be_named(population):
    sample, rows = drawn(Custom(lambda rows, rng: rows[:9], weight="size"), population)
    np.testing.assert_array_equal(sample.weights, rows["size"])
