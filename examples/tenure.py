"""Housing tenure by state, group and week, from the Household Pulse Survey and census counts."""

import argparse
from pathlib import Path

import jaxrr
from jaxrr import datasets, plots

GROUP = "race == 'Asian' and sex == 'Male' and age == '45-49'"


def analyse(answers, cells, out, **settings):
    """Write two pictures and their tables. Return the fit and each state's gap in renters."""
    fit = jaxrr.fit(
        "tenure ~ sex + race + age",
        answers,
        "nominal",
        weights="weight",
        area="state",
        time="week",
        unit="id",
        adjacency=datasets.state_adjacency(),
        **settings,
    )

    divisions = datasets.states().set_index("fips")["division"]
    men = cells.query(GROUP).join(divisions, on="state")
    tenure = fit.poststratify(men, by=["division", "week"])
    picture = plots.plot_estimates(tenure, title="Tenure of Asian men aged 45 to 49, by division")
    plots.save_figure(picture, out / "tenure.png")
    tenure.to_csv(out / "tenure.csv", index=False)

    renters = fit.poststratify(cells, by="state").query("category == 'Rented'")
    picture = plots.plot_map(renters, title="Adults who rent, averaged over the weeks")
    plots.save_figure(picture, out / "renters.png")
    renters.to_csv(out / "renters.csv", index=False)

    weekly = jaxrr.direct(answers, "tenure", weights="weight", by=["state", "week"])
    direct = weekly.query("category == 'Rented'").groupby("state")["estimate"].mean()
    return fit, renters.set_index("state")["estimate"] - direct


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pulse", help="a Parquet file, or a folder of the weekly CSV files")
    parser.add_argument("census", help="the population by state, sex, race and age")
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder to write to")
    paths = parser.parse_args()
    try:
        cells, answers = datasets.census_cells(paths.census), datasets.pulse(paths.pulse, "tenure")
        paths.out.mkdir(parents=True, exist_ok=True)
        fit, gaps = analyse(answers, cells, paths.out)
    except (jaxrr.InputError, OSError) as error:
        raise SystemExit(error) from None
    worst = gaps.abs().idxmax()
    name = datasets.states().set_index("fips")["name"][worst]
    print(f"{fit.rows:,} answers in {len(gaps)} areas. Pictures and tables are in {paths.out}.")
    print(f"Renters, model less direct: the worst gap is {100 * gaps[worst]:+.2f} points ({name}).")


if __name__ == "__main__":
    main()
