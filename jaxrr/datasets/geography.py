"""The 50 US states and the District of Columbia: codes, Census groupings, tiles and borders."""

import pandas as pd

ALASKA_AND_HAWAII = (2, 15)

_DIVISIONS = {
    ("Northeast", "New England"): (
        "9 CT Connecticut, 23 ME Maine, 25 MA Massachusetts, 33 NH New Hampshire, "
        "44 RI Rhode Island, 50 VT Vermont"
    ),
    ("Northeast", "Middle Atlantic"): "34 NJ New Jersey, 36 NY New York, 42 PA Pennsylvania",
    ("Midwest", "East North Central"): (
        "17 IL Illinois, 18 IN Indiana, 26 MI Michigan, 39 OH Ohio, 55 WI Wisconsin"
    ),
    ("Midwest", "West North Central"): (
        "19 IA Iowa, 20 KS Kansas, 27 MN Minnesota, 29 MO Missouri, 31 NE Nebraska, "
        "38 ND North Dakota, 46 SD South Dakota"
    ),
    ("South", "South Atlantic"): (
        "10 DE Delaware, 11 DC District of Columbia, 12 FL Florida, 13 GA Georgia, 24 MD Maryland, "
        "37 NC North Carolina, 45 SC South Carolina, 51 VA Virginia, 54 WV West Virginia"
    ),
    ("South", "East South Central"): (
        "1 AL Alabama, 21 KY Kentucky, 28 MS Mississippi, 47 TN Tennessee"
    ),
    ("South", "West South Central"): "5 AR Arkansas, 22 LA Louisiana, 40 OK Oklahoma, 48 TX Texas",
    ("West", "Mountain"): (
        "4 AZ Arizona, 8 CO Colorado, 16 ID Idaho, 30 MT Montana, 32 NV Nevada, "
        "35 NM New Mexico, 49 UT Utah, 56 WY Wyoming"
    ),
    (
        "West",
        "Pacific",
    ): "2 AK Alaska, 6 CA California, 15 HI Hawaii, 41 OR Oregon, 53 WA Washington",
}

_TILES = """
AK .. .. .. .. .. .. .. .. .. ME
.. .. .. .. .. WI .. .. .. VT NH
WA ID MT ND MN IL MI .. NY MA ..
OR NV WY SD IA IN OH PA NJ CT RI
CA UT CO NE MO KY WV VA MD DE ..
.. AZ NM KS AR TN NC SC DC .. ..
.. .. .. OK LA MS AL GA .. .. ..
HI .. .. TX .. .. .. .. FL .. ..
"""

# Each border once: a state, then those of its neighbours that have a higher FIPS code.
_BORDERS = """
AL FL GA MS TN, AZ CA CO NV NM UT, AR LA MS MO OK TN TX, CA NV OR, CO KS NE NM OK UT WY,
CT MA NY RI, DE MD NJ PA, DC MD VA, FL GA, GA NC SC TN, ID MT NV OR UT WA WY, IL IN IA KY MO WI,
IN KY MI OH, IA MN MO NE SD WI, KS MO NE OK, KY MO OH TN VA WV, LA MS TX, ME NH, MD PA VA WV,
MA NH NY RI VT, MI OH WI, MN ND SD WI, MS TN, MO NE OK TN, MT ND SD WY, NE SD WY, NV OR UT, NH VT,
NJ NY PA, NM OK TX UT, NY PA VT, NC SC TN VA, ND SD, OH PA WV, OK TX, OR WA, PA WV, SD WY, TN VA,
UT WY, VA WV
"""


def states() -> pd.DataFrame:
    """List the 50 US states and the District of Columbia.

    Returns:
        A row for each, in order of its code `fips`. The other columns are `name`, `abbreviation`,
        the Census `region` and `division`, and `tile_row` and `tile_column`, which place it on a
        tile map counting from the top left.
    """
    tiles = {
        abbreviation: (row, column)
        for row, line in enumerate(_TILES.strip().splitlines())
        for column, abbreviation in enumerate(line.split())
    }
    rows = [
        (int(fips), name, abbreviation, region, division, *tiles[abbreviation])
        for (region, division), members in _DIVISIONS.items()
        for fips, abbreviation, name in (one.split(maxsplit=2) for one in members.split(","))
    ]
    columns = ["fips", "name", "abbreviation", "region", "division", "tile_row", "tile_column"]
    return pd.DataFrame(sorted(rows), columns=columns)


def state_adjacency(*, contiguous: bool = True) -> pd.DataFrame:
    """List the 109 pairs of US states, with DC, that share a land border or a corner.

    Args:
        contiguous: whether to leave out Alaska and Hawaii. If False, each adds a row whose
            `neighbour` is missing.

    Returns:
        A row for each pair, with FIPS codes in the columns `state` and `neighbour`.
    """
    fips = states().set_index("abbreviation")["fips"]
    pairs: list[tuple[int, int | None]] = [
        (fips[state], fips[neighbour])
        for state, *neighbours in map(str.split, _BORDERS.split(","))
        for neighbour in neighbours
    ]
    if not contiguous:
        pairs += [(state, None) for state in ALASKA_AND_HAWAII]
    table = pd.DataFrame(pairs, columns=["state", "neighbour"])
    return table if contiguous else table.astype({"neighbour": "Int64"})
