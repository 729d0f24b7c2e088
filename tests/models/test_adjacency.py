import os
from pathlib import Path

import pandas as pd
import pytest

from jaxrr import InputError
from jaxrr.datasets import states
from jaxrr.models.data.adjacency import read_adjacency
from jaxrr.tables.spelling import Labelled

NAMES = {1001: "Ash County, ZZ", 1003: "Elm County, ZZ", 1005: "Oak County, ZZ"}
PAIRS = [(a, b) for a in NAMES for b in NAMES if abs(a - b) <= 2]
LAYOUTS = {
    "current": ["County Name|County GEOID|Neighbor Name|Neighbor GEOID|Length"]
    + [f"{NAMES[a]}|0{a}|{NAMES[b]}|0{b}|1.5" for a, b in PAIRS],
    "2010": [
        (f'"{NAMES[a]}"\t0{a}' if b == max(a - 2, 1001) else "\t") + f'\t"{NAMES[b]}"\t0{b}'
        for a, b in PAIRS
    ],
}


def neighbours(adjacency, labels):
    areas, edges = read_adjacency(adjacency, pd.Series(labels, name="area"))
    return len(areas), {frozenset(areas.values[at] for at in edge) for edge in edges}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("labels", [list(NAMES), list(NAMES.values())])
def test_the_census_bureaus_four_columns(tmp_path, layout, labels):
    (path := tmp_path / "adjacency.txt").write_text("\n".join(LAYOUTS[layout]))
    assert neighbours(path, labels) == (3, {frozenset(labels[:2]), frozenset(labels[1:])})


@pytest.mark.skipif("JAXRR_DATA" not in os.environ, reason="JAXRR_DATA is not set")
def test_the_real_county_file():
    path = Path(os.environ["JAXRR_DATA"]) / "geography" / "county_adjacency.tsv.gz"
    table = pd.read_csv(path, sep="\t")
    count, edges = neighbours(path, table["county_id"].unique())
    pairs = map(frozenset, table[["county_id", "adjacent_county_id"]].to_numpy().tolist())
    assert (count, edges) == (table["county_id"].nunique(), {p for p in pairs if len(p) == 2})


def test_the_first_pair_of_a_file_without_a_header_counts(tmp_path):
    (path := tmp_path / "adjacency.csv").write_text("a,b\nb,c\n")
    assert neighbours(path, list("abc"))[1] == {frozenset("ab"), frozenset("bc")}


def test_names_beside_codes_are_no_pairs():
    with pytest.raises(InputError, match="a name and a code"):
        neighbours(pd.DataFrame({"name": NAMES.values(), "code": NAMES.keys()}), list(NAMES))


@pytest.mark.parametrize("spelling", ["fips", "abbreviation", "name"])
def test_us_states_by_code_postal_code_or_name(spelling):
    table = states().set_index("abbreviation", drop=False)[spelling]
    count, edges = neighbours("us-states", table.tolist())
    assert (count, len(edges)) == (51, 109)
    assert [one for one in edges if table["ME"] in one] == [{table["ME"], table["NH"]}]


@pytest.mark.parametrize("codes", [(1, 2, 4), (4, 1, 2)], ids=["fips", "other"])
def test_unsampled_states_of_a_labelled_column_are_known_by_name(codes):
    labels = pd.Index(list(map(Labelled, ["Alabama", "Alaska", "Arizona"], codes)), dtype=object)
    column = pd.Series(pd.Categorical.from_codes([0, 1, 2], labels, True), name="state")
    areas, edges = read_adjacency("us-states", column)
    pair = areas.codes(pd.Series(["Alabama", "Georgia"]))
    assert len(areas) == 51 and sorted(pair) in edges.tolist()
    if codes == (1, 2, 4):
        assert list(areas.codes(pd.Series([1, 13]))) == list(pair)
