"""The tables of Yun, Nandram and Kim (2019), "Bayesian analysis of a sensitive proportion"."""

import numpy as np
import pandas as pd

from jaxrr import diagnostics
from jaxrr.designs import Warner
from jaxrr.errors import InputError
from jaxrr.randomized.exact import ExactPosterior
from jaxrr.randomized.model import describe
from jaxrr.randomized.prevalence import prevalence
from jaxrr.randomized.sampled import Run, SampledPosterior, draw
from jaxrr.randomized.tally import yes_and_no

METHODS = "grid", "gibbs", "blocked"
SURVEYS_AT_ONCE, MOST_SURVEYS = 5000, 10**6

# (table, n, p, yes): the mean, SD and HPD ends that the paper prints for each method.
PUBLISHED = {
    ("4.1", 50, 0.8, 20): [
        (0.3303, 0.1137, 0.1074, 0.5441),
        (0.3410, 0.1131, 0.1151, 0.5474),
        (0.3417, 0.1111, 0.1420, 0.5606),
    ],
    ("4.1", 50, 0.6, 23): [
        (0.3921, 0.2447, 0.0003, 0.8335),
        (0.3807, 0.2363, 0.0004, 0.8262),
        (0.4086, 0.2399, 0.0024, 0.8171),
    ],
    ("4.1", 50, 0.3, 29): [
        (0.3406, 0.1869, 0.0003, 0.6635),
        (0.3757, 0.1898, 0.0241, 0.7335),
        (0.3450, 0.1807, 0.0233, 0.6837),
    ],
    ("5.1", 21, 15 / 21, 9): [
        (0.3747, 0.2155, 0.0008, 0.7685),
        (0.3809, 0.2124, 0.0051, 0.7546),
        (0.3754, 0.2073, 0.0117, 0.7914),
    ],
    ("5.2", 21, 13 / 21, 7): [
        (0.2876, 0.2304, 0.0008, 0.7635),
        (0.2967, 0.2286, 0.0, 0.7444),
        (0.2888, 0.2179, 0.0, 0.7358),
    ],
}
# (p, method): Table 4.2's Geweke statistic and effective size for π, z and w.
PUBLISHED_DIAGNOSTICS = {
    (0.8, "gibbs"): [(0.2716, 1000), (-0.1318, 902), (0.7099, 1224)],
    (0.8, "blocked"): [(-1.0862, 772), (-0.2127, 881), (1.4964, 875)],
    (0.6, "gibbs"): [(-1.1894, 302), (-0.9121, 336), (0.4816, 307)],
    (0.6, "blocked"): [(-1.0689, 781), (-0.7689, 1203), (0.7263, 873)],
    (0.3, "gibbs"): [(-0.3967, 458), (-0.104, 498), (0.6123, 512)],
    (0.3, "blocked"): [(0.5786, 1000), (0.135, 1000), (-0.9639, 833)],
}
COLUMNS = ["mean", "sd", "hpd_low", "hpd_high"]


def tables(seed: int = 0) -> dict[str, pd.DataFrame]:
    """Rerun the paper's Tables 4.1, 4.2, 5.1 and 5.2.

    Args:
        seed: the seed of the samplers.

    Returns:
        Each table under its number, with the printed figures in the columns that begin with
        `paper_`. All but 4.2, which holds diagnostics, also have rows for the exact posterior.
    """
    rows: dict[str, list[dict[str, object]]] = {name: [] for name in ("4.1", "4.2", "5.1", "5.2")}
    generator = np.random.default_rng(seed)
    for (table, n, p, yes), printed in PUBLISHED.items():
        exact = prevalence(yes=yes, n=n, design=Warner(p))
        rows[table].append({"p": p, "method": "exact", **exact.summary().loc["pi"]})
        for method, figures in zip(METHODS, printed, strict=True):
            run = Run(int(generator.integers(2**31)), chains=1)
            draws = draw(method, exact.tally.counts, exact.model, run)
            found = {name: one[0] for name, one in SampledPosterior(draws, 1).summary(0.95).items()}
            row = {name: found[name][0] for name in [*COLUMNS, "mc_error"]}
            row |= {f"paper_{name}": value for name, value in zip(COLUMNS, figures, strict=True)}
            rows[table].append({"p": p, "method": method, **row})
            for index, (z, size) in enumerate(PUBLISHED_DIAGNOSTICS.get((p, method), [])):
                row = {
                    name: found[name][index] for name in ("geweke_z", "geweke_p", "spectral_ess")
                }
                row |= {"paper_geweke_z": z, "paper_ess": size}
                rows["4.2"].append({"p": p, "method": method, "of": ("pi", "z", "w")[index], **row})
    return {name: pd.DataFrame(table) for name, table in rows.items()}


def compare_samplers(surveys: int = 1000, seed: int = 0) -> pd.DataFrame:
    """Compare the three samplers on simulated surveys of 50, with π drawn from its prior.

    Args:
        surveys: how many surveys to simulate for each of the paper's three values of p.
        seed: the seed of the surveys and the samplers.

    Returns:
        A row of means over surveys for each p and sampler. `sd_ratio` is the sampler's posterior SD
        over the exact one, `sd_ratio_se` its standard error, `hpd_ratio` the like ratio of HPD
        widths, and `mean_error` the sampler's mean minus the exact one. `coverage` is that of the
        95% HPD interval, `spectral_ess` is the effective sample size, and `least_sd` is the share
        of surveys in which that sampler had the smallest SD of the three.
    """
    if not 2 <= surveys <= MOST_SURVEYS:
        raise InputError(f"surveys must be from 2 to {MOST_SURVEYS:,}, not {surveys:,}.")
    generator = np.random.default_rng(seed)
    blocks = np.array_split(np.arange(surveys), -(-surveys // SURVEYS_AT_ONCE))
    results = pd.concat(
        _simulate(p, len(block), generator) for p in (0.8, 0.6, 0.3) for block in blocks
    )
    grouped = results.groupby(["p", "method"], sort=False)
    table = grouped.mean()
    table.insert(1, "sd_ratio_se", grouped.sd_ratio.sem())
    return table.reset_index()


def _simulate(p: float, surveys: int, generator: np.random.Generator) -> pd.DataFrame:
    truth = generator.random(surveys)
    yes = generator.binomial(50, p * truth + (1 - p) * (1 - truth))
    counts = yes_and_no(yes, 50)[:, None]
    model = describe(Warner(p), Warner(p).randomization, prior=1)
    exact = {name: one[:, 0] for name, one in ExactPosterior(counts, model).summary(0.95).items()}
    found = {}
    for method in METHODS:
        run = Run(int(generator.integers(2**31)), chains=1)
        draws = draw(method, counts, model, run)[..., 0]
        low, high = diagnostics.hpd(draws)
        found[method] = pd.DataFrame(
            {
                "p": p,
                "method": method,
                "sd_ratio": draws.std((0, 1), ddof=1) / exact["sd"],
                "hpd_ratio": (high - low) / (exact["hpd_high"] - exact["hpd_low"]),
                "mean_error": draws.mean((0, 1)) - exact["mean"],
                "coverage": (low <= truth) & (truth <= high),
                "spectral_ess": diagnostics.spectral_size(draws),
            }
        )
    least = np.min([one.sd_ratio for one in found.values()], axis=0)
    return pd.concat(one.assign(least_sd=one.sd_ratio == least) for one in found.values())
