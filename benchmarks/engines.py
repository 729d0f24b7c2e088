"""NUTS against NumPyro's with its default settings, and the variational fit against Gibbs.

Each is timed from the table to the finished fit, with warm-up but without compiling, and NUTS has a
chain on each core. The variational fit's accuracy and a study of randomized answers are rows too,
with a limit in place of a peer.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import MCMC, NUTS

import jaxrr
from benchmarks import inputs
from benchmarks.measure import Comparison, quick, real_data, replicates, timed, wanted
from jaxrr import datasets, diagnostics
from jaxrr.models.spec.spatial import adjacency_basis
from jaxrr.runner.batches import cores, in_threads

FORCED = jaxrr.designs.Forced(yes=1 / 6, no=1 / 6)
NIGERIA = (
    "rr.q1 ~ cov.asset.index + cov.married + I(cov.age/10) + I((cov.age/10)^2) + cov.education"
    " + cov.female"
)
WIDE_PRIORS = {"Intercept": "normal(0, 10)", "coefficients": "normal(0, 10)"}
PEER_WARMUP = PEER_DRAWS = 1000
UNIT = "least effective size a second"
VARIATIONAL, STUDY = "Variational fit, all of Pulse", "Forced-response study of Pulse"
REFERENCE_DRAWS = 64_000  # that a chain may take to mix


def _fit(*arguments: Any, **settings: Any) -> tuple[Any, float, float]:
    """A fit, its seconds once compiled, and its seconds the first time."""
    with warnings.catch_warnings(action="ignore", category=jaxrr.errors.DataWarning):
        first = timed(lambda: jaxrr.fit(*arguments, **settings))[1]
        return *timed(lambda: jaxrr.fit(*arguments, **settings)), first


def _peer_rate(model: Callable[[], None]) -> float:
    """A chain on each core."""

    @jax.jit
    def chain(key: jax.Array) -> dict[str, jax.Array]:
        sampler = MCMC(
            NUTS(model), num_warmup=PEER_WARMUP, num_samples=PEER_DRAWS, progress_bar=False
        )
        sampler.run(key)
        return sampler.get_samples()

    keys = list(jax.random.split(jax.random.key(0), cores()))
    run = chain.lower(keys[0]).compile()
    chains, seconds = timed(
        lambda: list(in_threads(lambda k: jax.device_get(run(k)), keys, cores()))
    )
    draws = [np.hstack([x.reshape(PEER_DRAWS, -1) for x in one.values()]) for one in chains]
    return diagnostics.effective_size(np.stack(draws)).min() / seconds


def _against_numpyro(
    job: str, model: Callable[[], None], *arguments: Any, **settings: Any
) -> Comparison:
    fit, seconds, first = _fit(*arguments, draws=PEER_DRAWS, chains=cores(), **settings)
    note = f"{fit.posterior.divergences} divergences; {first:.0f} s the first time"
    rate = fit.posterior.mixing.ess / seconds
    return Comparison(job, UNIT, rate, "NumPyro NUTS", _peer_rate(model), 2, True, note)


def nigeria(folder: Path) -> Comparison:
    data = pd.read_csv(folder / "randomized" / "nigeria.csv")
    names = ["cov.asset.index", "cov.married", "cov.age", "cov.education", "cov.female"]
    data = data.dropna(subset=["rr.q1", *names])
    decades = data["cov.age"] / 10
    columns = data[names].assign(**{"cov.age": decades}, square=decades**2, one=1).to_numpy("f")

    def model() -> None:
        slopes = numpyro.sample("slopes", dist.Normal(0, 10).expand([columns.shape[1]]))
        yes = 2 / 3 * jax.nn.sigmoid(columns @ slopes) + 1 / 6
        numpyro.sample("answers", dist.Bernoulli(yes), obs=data["rr.q1"].to_numpy(int))

    job = "Nigeria regression"
    return _against_numpyro(job, model, NIGERIA, data, design=FORCED, priors=WIDE_PRIORS)


def _subsample(population: pd.DataFrame) -> pd.DataFrame:
    sizes = datasets.pulse_sizes(population, "anxiety", "published")
    chances = 0.02 * sizes / sizes.mean()
    uniforms = np.random.default_rng(0).random(population["id"].max() + 1)
    return population.assign(weight=1 / chances)[uniforms[population["id"]] < chances]


def cumulative(folder: Path) -> Comparison:
    """The published longitudinal model, less the previous answer, so that a fit is one run."""
    data = _subsample(datasets.pulse(folder / "pulse" / "phase1.parquet", "anxiety"))
    states, adjacency = np.unique(data["state"]), datasets.state_adjacency()
    basis = adjacency_basis(len(states), np.searchsorted(states, adjacency.to_numpy()))
    columns = pd.get_dummies(data[["sex", "race", "age"]], drop_first=True).to_numpy("f")
    week, state = data["week"].to_numpy() - 1, np.searchsorted(states, data["state"])
    weights = (data["weight"] / data.groupby("week")["weight"].transform("mean")).to_numpy("f")
    known, answers = dist.Normal(0, 3**0.5), data["anxiety"].cat.codes.to_numpy(int)

    def model() -> None:
        ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,))
        cutpoints = numpyro.sample("cutpoints", ordered)
        numpyro.factor("their prior", known.log_prob(cutpoints).sum())
        slopes = numpyro.sample("slopes", known.expand([columns.shape[1]]))
        first, later = numpyro.sample("variances", dist.InverseGamma(0.1, 0.1).expand([2])) ** 0.5
        phi = numpyro.sample("phi", dist.Uniform(-1, 1))
        white = numpyro.sample("white", dist.Normal().expand([week.max() + 1, basis.shape[1]]))
        steps = later * white[1:], first * white[0]
        path = jax.lax.scan(lambda before, new: (phi * before + new,) * 2, steps[1], steps[0])[1]
        effects = numpyro.deterministic("effects", jnp.vstack([steps[1], path]))
        logits = columns @ slopes + (effects @ basis.T)[week, state]
        likelihood = dist.OrderedLogistic(logits, cutpoints).log_prob(answers)
        numpyro.factor("answers", weights @ likelihood)

    roles = {"weights": "weight", "area": "state", "time": "week", "adjacency": adjacency}
    arguments = "anxiety ~ sex + race + age", data, "cumulative"
    return _against_numpyro(
        "Cumulative fit, 2% of Pulse", model, *arguments, preset="published", **roles
    )


def rare_outcome(rows: int = 200_000) -> Comparison:
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(rows, 5)).astype("f")
    chances = 1 / (1 + np.exp(6.4 - columns @ [0.5, -0.3, 0.2, 0, 0]))
    data = pd.DataFrame(columns, columns=list("abcde")).assign(y=rng.binomial(1, chances))

    def model() -> None:
        intercept = numpyro.sample("intercept", dist.Normal(0, 3))
        slopes = numpyro.sample("slopes", dist.Normal(0, 2.5).expand([5]))
        numpyro.sample(
            "y", dist.Bernoulli(logits=intercept + columns @ slopes), obs=data["y"].to_numpy()
        )

    return _against_numpyro(f"0.2% outcome, {rows:,} rows", model, "y ~ a + b + c + d + e", data)


def variational(folder: Path) -> Iterator[Comparison]:
    """Tenure, whose rarest category has 1.6% of the answers."""
    data = datasets.pulse(folder / "pulse" / "phase1.parquet", "tenure")
    data = data[(data["week"] <= 2) & (data["id"] % 8 == 0)] if quick() else data
    cells = datasets.census_cells(folder / "pulse" / "census_population_2020.csv")
    roles = {"weights": "weight", "area": "state", "time": "week"}
    arguments, roles["adjacency"] = (
        ("tenure ~ sex + race + age", data, "nominal"),
        datasets.state_adjacency(),
    )
    ours, seconds, cold = _fit(*arguments, method="variational", **roles)
    gibbs, peer, peer_cold = _fit(*arguments, method="gibbs", max_draws=REFERENCE_DRAWS, **roles)
    if gibbs.warning:
        raise SystemExit(f"Gibbs is no reference for the variational fit. {gibbs.warning}")
    found, exact = (
        f.poststratify(cells, by=["state", "week"], finite=False) for f in (ours, gibbs)
    )
    gaps, ratios = (found["estimate"] - exact["estimate"]) / exact["sd"], found["sd"] / exact["sd"]
    ess = gibbs.posterior.mixing.ess
    note = f"cold, {cold:.0f} s against {peer_cold:.0f}; Gibbs's least ESS {ess:,.0f}"
    yield Comparison(VARIATIONAL, "seconds", seconds, "Gibbs", peer, 10, note=note)
    note = f"of {len(gaps):,} shares by state and week"
    yield _limit(f"{VARIATIONAL}: worst estimate", "SDs from Gibbs", gaps.abs().max(), 0.2, note)
    note, worst = f"{ratios.min():.2f} to {ratios.max():.2f} of Gibbs's", (ratios - 1).abs().max()
    yield _limit(f"{VARIATIONAL}: worst SD", "% from Gibbs", 100 * worst, 15, note)


def variational_by_row(job: str) -> Comparison:
    given = inputs.continuous(2000 if quick() else 300_000)
    ours, peer = (
        _fit(given.formula, given.data, method=method, **given.roles)[1]
        for method in ("variational", "gibbs")
    )
    return Comparison(job, "seconds", ours, "Gibbs", peer, note=f"{len(given.data):,} rows")


def _limit(
    job: str, unit: str, ours: float, limit: float, note: str, least: bool = False
) -> Comparison:
    return Comparison(job, unit, ours, "the limit", limit, 1, least, note)


def randomized_study(folder: Path) -> Iterator[Comparison]:
    """States' shares of GAD-2 ≥ 3, from informative subsamples that answer by forced response."""
    population = datasets.pulse(folder / "pulse" / "phase1.parquet", "gad2")
    population["size"] = datasets.pulse_sizes(population, "gad2", "published")
    metrics = jaxrr.simulate(
        "gad2 ~ sex + race + age",
        population.drop_duplicates("id"),
        area="state",
        adjacency=datasets.state_adjacency(),
        design=FORCED,
        size="size",
        estimators=["default"],
        replicates=replicates(),
        **({"fraction": 0.002, "draws": 32} if quick() else {}),
    ).metrics
    ours, direct = metrics.loc["default"], metrics.loc["direct"]
    note = f"{replicates()} replicates, of which {ours['failures']:.0f} failed"
    yield Comparison(f"{STUDY}: error", "MSE", ours["mse"], "moments", direct["mse"], 1, note=note)
    coverage, note = 100 * ours["coverage"], f"± {100 * ours['coverage_mcse']:.1f}"
    yield _limit(f"{STUDY}: coverage, at least", "%", coverage, 93, note, least=True)
    yield _limit(f"{STUDY}: coverage, at most", "%", coverage, 97, note)


def compare() -> Iterator[Comparison]:
    if wanted("0.2% outcome"):
        yield rare_outcome()
    if wanted(job := "Variational fit, 50 continuous covariates"):
        yield variational_by_row(job)
    if not (folder := real_data()):
        return
    timings = {"Nigeria regression": nigeria, "Cumulative fit": cumulative}
    yield from (job(folder) for name, job in timings.items() if wanted(name) and not quick())
    for name, jobs in (STUDY, randomized_study), (VARIATIONAL, variational):
        if wanted(name):
            yield from jobs(folder)
