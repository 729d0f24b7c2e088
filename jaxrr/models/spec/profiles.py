"""Areas' profiles: who lives there, and how many, as the survey itself shows.

Areas that are alike in these ways tend to be alike in their answers, beyond what each person's own
covariates explain. As area-level covariates with shrunk effects, they cost little where they do not
help.
"""

import numpy as np
import scipy.sparse as sparse

from jaxrr.core.model import Model
from jaxrr.core.terms import INTERCEPT
from jaxrr.models.data.records import Records, combinations

PROFILE = "profile_effects"
COMPONENTS = 4
LEAST_AREAS = 10
HALF_TRUSTED_AREA = 30  # answers at which an area's composition is shrunk halfway to the mean
MOST_ERROR = 0.2  # relative, of a typical area's population, past which that is left out


def area_profiles(records: Records, values: np.ndarray, areas: int) -> np.ndarray:
    """Compute each area's log population and principal components of its covariates' means.

    Rows have a mean squared length of at most 1. An area with no sample has zeros.
    """
    area, trials = records.index["area"], records.trials * (records.weights > 0)
    sizes = np.bincount(area, trials, areas)
    seen = sizes > 0
    counts = (trials.astype(values.dtype), (area, records.index["covariates"]))
    table = sparse.csr_array(counts, shape=(areas, len(values)))[seen]
    sizes, shares = sizes[seen, None], table.sum(axis=0) / sizes.sum().astype(values.dtype)
    mean = shares @ values
    variance = np.einsum("p,pc,pc->c", shares, values, values) - mean**2
    gaps = (table @ values / sizes - mean) / np.sqrt(np.maximum(variance, 1e-12))
    # A covariate of whole areas is in the formula already.
    gaps *= (sizes * gaps**2).sum(axis=0) / sizes.sum() < 0.999
    gaps *= sizes / (sizes + HALF_TRUSTED_AREA)
    population = np.log(np.bincount(area, records.weights * trials, areas)[seen, None])
    # The clusters that make an area look large would also decide its answers, and bias the nation.
    population *= _population_error(records) <= MOST_ERROR
    columns = np.hstack([_components(population, 1), _components(gaps, COMPONENTS)])
    profiles = np.zeros((areas, 1 + min(COMPONENTS, values.shape[1])))
    profiles[seen, : columns.shape[1]] = columns / np.sqrt(profiles.shape[1])
    return profiles


def _population_error(records: Records) -> float:
    """The relative standard error that clusters of uneven weight give an area's population."""
    if records.clusters is None:
        return 0.0
    part, example = combinations([records.clusters, records.areas])
    area, sizes = records.areas[example], np.bincount(part, records.weights * records.trials)
    counts, totals = np.bincount(area).clip(1), np.bincount(area, sizes)
    squares = np.bincount(area, (sizes - (totals / counts)[area]) ** 2)
    variances = squares * counts / (counts - 1).clip(1)
    return float(np.sum(variances / totals.clip(1e-300)) / totals.sum()) ** 0.5


def _components(table: np.ndarray, most: int) -> np.ndarray:
    """Of variance 1, or zero where the table does not vary. Each rises with its main column."""
    scores, strengths, loadings = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    signs = np.sign([row[np.abs(row).argmax()] for row in loadings])
    return (scores * signs * (strengths > 1e-4) * np.sqrt(len(table)))[:, :most]


def profile_columns(model: Model) -> tuple[int, ...]:
    """Find the profiles among the columns of the areas' values, if the model has them."""
    return next((term.columns or () for term in model.terms if term.name == PROFILE), ())


def with_borrowed_profiles(
    model: Model, effects: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Lend each area that has no sample, in each draw, the profile of a sampled one."""
    if not (columns := profile_columns(model)):
        return effects
    values = np.array(model.factors["area"].values)
    values[:, : columns[0]] = 0
    unknown, effects = ~values.any(axis=1), dict(effects)
    if unknown.all() or not unknown.any():
        return effects
    lenders = rng.choice(np.flatnonzero(~unknown), (len(effects[PROFILE]), unknown.sum()))
    lasting = [term for term in model.terms if term.factor == "area" and not term.by_wave]
    own = {
        term.by_step: term.name
        for term in lasting
        if term.columns is None and term.slopes[0] == INTERCEPT and term.prior.graph is None
    }
    for term in lasting:
        if term.columns is not None:
            lent = np.einsum("dtkc,dac->dtka", effects[term.name], values[:, term.columns][lenders])
            effects[own[term.by_step]] = effects[own[term.by_step]].copy()
            effects[own[term.by_step]][:, :1, :, unknown] += lent
    return effects
