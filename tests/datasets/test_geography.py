import pandas as pd

from jaxrr.datasets import state_adjacency, states


def test_states_agree_with_the_census_bureau(data_folder):
    expected = pd.read_csv(data_folder / "geography" / "states.csv")
    expected = expected.rename(columns={"abbr": "abbreviation"})
    pd.testing.assert_frame_equal(states()[expected.columns], expected)


def test_borders_are_those_by_land_or_corner(data_folder):
    edges = pd.read_csv(data_folder / "geography" / "state_adjacency.csv").query("kind != 'water'")
    assert sorted(state_adjacency().values.tolist()) == sorted(edges.values[:, :2].tolist())


def test_alaska_and_hawaii_are_listed_without_neighbours():
    edges = state_adjacency(contiguous=False)
    assert edges["state"][edges["neighbour"].isna()].tolist() == [2, 15]
    assert len(edges.dropna()) == 109


def test_each_state_has_its_own_tile_near_its_neighbours():
    tiles = states().set_index("fips")[["tile_row", "tile_column"]]
    assert len(tiles.drop_duplicates()) == 51
    edges = state_adjacency()
    gaps = abs(tiles.loc[edges["state"]].values - tiles.loc[edges["neighbour"]].values).max(axis=1)
    assert gaps.max() <= 3
    assert (gaps == 1).mean() > 0.75
