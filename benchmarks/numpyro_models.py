"""The published models and the default one, written apart from jaxrr's and tuned for NUTS.

They are the reference in the tests and the peer in the benchmarks. Equal rows are collapsed,
logits are looked up in small float32 tables, weakly informed effects are non-centred, well
informed ones are scaled and decorrelated, and the intercepts absorb the other terms' mean.
Waves are equally spaced, numeric covariates are taken as they are, and weights sum to each wave's
size unless they come scaled. Parameters have jaxrr's names, and the axes [wave, step, column].
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax import Array

# Given a name and a shape: each wave's SD given the wave before, and its slope on that wave.
Spread = Callable[[str, tuple[int, int, int]], tuple[Array, Array | None]]
DEPARTURE = 0.015  # the default model's scale for departures by step and by wave
LASTING = 0.15  # and for the lasting effects of the map's patterns and the areas' profiles


class Changes(NamedTuple):
    """The kinds of change in areas that the default model has a term for."""

    persist: bool
    by_step: bool


class Field(NamedTuple):
    """An intrinsic autoregression on a map, from the differences between neighbours."""

    edges: np.ndarray  # [edge, 2]
    weights: np.ndarray  # of each edge, which scale the field as BYM2 does
    ridge: np.ndarray  # what is added to the precision's diagonal
    part: np.ndarray  # the connected part that each area is in

    def sample(self, name: str) -> Array:
        """Non-centred, and summing to zero over each part. Islands are independent."""
        sizes = np.bincount(self.part).astype("f")
        raw = numpyro.sample(f"{name} (raw)", dist.Normal().expand(self.part.shape).mask(False))
        means = jax.ops.segment_sum(raw, self.part, len(sizes)) / sizes
        means *= np.isin(np.arange(len(sizes)), self.part[self.edges])
        field = raw - _look_up(means, self.part)
        steps = _look_up(raw, self.edges[:, 0]) - _look_up(raw, self.edges[:, 1])
        # The means do not reach the answers, so any proper prior will do for them.
        squares = steps**2 @ self.weights + field**2 @ self.ridge + means**2 @ sizes
        numpyro.factor(f"{name} (prior)", -squares / 2)
        value = _hyper(f"{name}_sd", dist.HalfCauchy(LASTING), (1, 1, 1)) * field
        numpyro.deterministic(name, value)
        return value


class Effect(NamedTuple):
    name: str
    factor: str
    prior: float | np.ndarray | Spread | Field  # numbers are known SDs
    columns: np.ndarray | None = None  # [level, column]; indicators if None
    by_wave: bool = False
    by_step: bool = False
    likely_sd: float = 0.2  # decides only whether the effects are centred


class Survey:
    """A table, as weighted counts of each answer in each distinct cell."""

    def __init__(
        self,
        data: pd.DataFrame,
        response: str,
        covariates: Sequence[str],
        family: str,
        *,
        weights: str | None = None,
        area: str | None = None,
        time: str | None = None,
        unit: str | None = None,
        trials: str | None = None,
        adjacency: pd.DataFrame | None = None,
        scale: bool = True,
    ) -> None:
        self.family, self.adjacency, self.has_areas = family, adjacency, area is not None
        data = (data.sort_values(time) if time else data).reset_index(drop=True)
        nowhere = pd.Series(0, data.index)
        wave, place = (data[name] if name else nowhere for name in (time, area))
        if trials:
            counts = np.column_stack([data[trials] - data[response], data[response]])
        else:
            answer = pd.Series(pd.Categorical(data[response]).codes)
            counts = np.eye(answer.max() + 1)[answer]
        weight = data[weights] if weights else nowhere + 1.0
        sizes = pd.Series(counts.sum(axis=1))
        total = (weight * sizes).groupby(wave).transform("sum")
        factor = sizes.groupby(wave).transform("sum") / total if scale else 1
        scaled = (weight * factor).to_numpy()
        self.areas = np.unique(place if adjacency is None else adjacency)
        pattern = data.groupby(list(covariates), sort=False).ngroup()
        self.patterns = data.loc[~pattern.duplicated(), list(covariates)]
        index = {
            "pattern": pattern,
            "wave": pd.factorize(wave, sort=True)[0],
            "area": np.searchsorted(self.areas, place),
            "previous": answer.groupby(data[unit]).shift(fill_value=-1) + 1 if unit else 0,
        }
        cells = pd.DataFrame(
            counts * scaled[:, None], pd.MultiIndex.from_frame(pd.DataFrame(index))
        )
        cells = cells.groupby(level=list(index)).sum()
        self.counts = cells.to_numpy()
        self.index = {name: cells.index.get_level_values(name).to_numpy(np.int32) for name in index}
        self.levels = {
            "pattern": len(self.patterns),
            "area": len(self.areas),
            "previous": counts.shape[1] + 1 if unit else 1,
        }
        self.waves, self.steps = self.index["wave"].max() + 1, counts.shape[1] - 1

    def columns(self, names: Sequence[str], first: bool = False) -> np.ndarray:
        """Of these covariates, by pattern. `first` keeps each one's first level."""
        return pd.get_dummies(self.patterns[list(names)], drop_first=not first).to_numpy("f")

    def eigenvectors(self) -> np.ndarray:
        """The adjacency matrix's, for its positive eigenvalues from the greatest down."""
        ends = np.searchsorted(self.areas, self.adjacency).T
        matrix = np.zeros((len(self.areas),) * 2)
        matrix[ends[0], ends[1]] = matrix[ends[1], ends[0]] = ends[0] != ends[1]
        values, vectors = np.linalg.eigh(matrix)
        return vectors[:, values > 1e-8][:, ::-1].astype("f")


@dataclass
class Peer:
    """A NumPyro model. Its first effect is the intercept, or the cutpoints."""

    survey: Survey
    effects: list[Effect]

    @cached_property
    def rows(self) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """For each step that a cell reaches: its indexes, its trials, and those that stop there."""
        counts = self.survey.counts
        reached = counts[:, ::-1].cumsum(axis=1)[:, :0:-1]
        cell, step = np.nonzero(reached)
        index = {name: codes[cell] for name, codes in self.survey.index.items()}
        index["step"] = step.astype(np.int32)
        return index, reached[cell, step].astype("f"), counts[cell, step].astype("f")

    def __call__(self) -> None:
        (index, trials, stops), (baseline, *others) = self.rows, self.effects
        values = {effect.name: self._sample(effect) for effect in others}
        values[baseline.name] = self._sample(baseline, self._baseline_start(values))
        logits = sum(
            _look_up(table, index["wave"], index["step"], index[factor])
            for factor, table in self._tables(values).items()
        )
        numpyro.factor("answers", jnp.sum(stops * logits - trials * jax.nn.softplus(logits)))

    def shares(self, values: dict[str, Array], people: dict[str, np.ndarray]) -> Array:
        """[wave, category, area], where each domain has these patterns and previous answers."""
        tables = self._tables(values)
        logits = tables.pop("area")[..., None]
        logits += sum(table[:, :, None, people[factor]] for factor, table in tables.items())
        stop = jax.nn.sigmoid(logits)
        left = jnp.cumprod(1 - stop, axis=1)
        return jnp.concatenate([stop[:, :1], stop[:, 1:] * left[:, :-1], left[:, -1:]], 1).mean(3)

    def shape(self, effect: Effect) -> tuple[int, ...]:
        return self._information(effect).shape

    def _sign(self, effect: Effect) -> int:
        """With which the effect enters the logit of stopping at a step."""
        return 1 if self.survey.family == "nominal" or effect.name == "cutpoints" else -1

    def _tables(self, values: dict[str, Array]) -> dict[str, Array]:
        tables: dict[str, Array] = {}
        for effect in self.effects:
            if effect.name in values:
                part = self._sign(effect) * values[effect.name]
                part = part if effect.columns is None else part @ effect.columns.T
                tables[effect.factor] = tables.get(effect.factor, 0) + part
        return tables

    def _totals(self, factor: str, weights: np.ndarray) -> np.ndarray:
        index, shape = self.rows[0], (self.survey.waves, self.survey.steps, -1)
        places = index["wave"] * self.survey.steps + index["step"]
        levels = self.survey.levels[factor]
        size = shape[0] * shape[1] * levels
        return np.bincount(places * levels + index[factor], weights, size).reshape(shape)

    @cached_property
    def _stopping_shares(self) -> np.ndarray:
        index, trials, stops = self.rows
        return (np.bincount(index["step"], stops) + 1) / (np.bincount(index["step"], trials) + 2)

    def _baseline_start(self, values: dict[str, Array]) -> Array:
        """The baseline at which the mean logit is the observed one."""
        share, baseline = self._stopping_shares[None, :, None], self.effects[0]
        start = jnp.asarray(np.log(share / (1 - share)))
        axes = (2,) if baseline.by_wave else (0, 2)
        for factor, table in self._tables(values).items():
            weights = self._totals(factor, self.rows[1])
            weights /= weights.sum(axes, keepdims=True) + 1e-9
            if len(table) == 1 and not baseline.by_wave:
                weights = weights.sum(0, keepdims=True)
            start -= (weights * table).sum(axes, keepdims=True)
        return self._sign(baseline) * start

    def _information(self, effect: Effect) -> np.ndarray:
        """Roughly, the likelihood's precision for each of the effects."""
        share = self._stopping_shares[self.rows[0]["step"]]
        table = self._totals(effect.factor, self.rows[1] * share * (1 - share))
        if effect.columns is not None:
            table = table @ _centred(effect.columns, table.sum((0, 1))) ** 2
        by_step = effect.by_step or self.survey.family == "nominal"
        return table.sum((0,) * (not effect.by_wave) + (1,) * (not by_step), keepdims=True)

    def _decorrelation(self, effect: Effect) -> np.ndarray:
        """Gives white noise the correlations that the coefficients' posterior is likely to have."""
        weights = self._totals(effect.factor, self.rows[1]).sum((0, 1)) / 5
        columns = _centred(effect.columns, weights)
        precision = columns.T * weights @ columns + np.eye(columns.shape[1]) / effect.prior**2
        scales = np.diag(precision) ** -0.5
        return np.linalg.inv(np.linalg.cholesky(precision * np.outer(scales, scales)))

    def _sample(self, effect: Effect, start: Array | float = 0.0) -> Array:
        if isinstance(effect.prior, Field):
            return effect.prior.sample(effect.name)
        information, site = self._information(effect), f"{effect.name} (raw)"
        shape = information.shape
        if not callable(effect.prior):
            raw = numpyro.sample(site, dist.Normal().expand(shape).mask(False))
            raw = raw if effect.columns is None else raw @ self._decorrelation(effect)
            value = start + raw * (information + effect.prior**-2) ** -0.5
            numpyro.factor(f"{effect.name} (prior)", dist.Normal(0, effect.prior).log_prob(value))
            return numpyro.deterministic(effect.name, value)
        steps = shape[1] if self.survey.family == "nominal" else 1
        sd, slope = effect.prior(effect.name, (shape[0], steps, 1))
        if np.median(information) * effect.likely_sd**2 > 2:
            scale = (information + effect.likely_sd**-2) ** -0.5
            value = scale * numpyro.sample(site, dist.Normal().expand(shape).mask(False))
            mean = 0 if slope is None else slope * jnp.pad(value[:-1], ((1, 0), (0, 0), (0, 0)))
            numpyro.factor(f"{effect.name} (prior)", dist.Normal(mean, sd).log_prob(value).sum())
        else:
            value = sd * numpyro.sample(site, dist.Normal().expand(shape))
            value = value if slope is None else _accumulate(value, slope)
        return numpyro.deterministic(effect.name, value)


def _centred(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A column of ones stays as it is."""
    return columns - weights @ columns / weights.sum() * (np.ptp(columns, axis=0) > 0)


def _look_up(table: Array, *indexes: np.ndarray) -> Array:
    used = [index * (size > 1) for index, size in zip(indexes, table.shape, strict=True)]
    places = np.ravel_multi_index(used, table.shape).astype(np.int32)
    if table.size == 1 or np.array_equal(places, np.arange(table.size)):
        return table.ravel()
    return table.ravel().at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _accumulate(fresh: Array, slope: Array) -> Array:
    """x[t] = slope·x[t − 1] + fresh[t], as one product, which is quicker than a scan."""
    lags = np.subtract.outer(*[np.arange(len(fresh))] * 2)
    powers = jnp.stack([slope[0, :, 0] ** lag for lag in range(len(fresh))])
    return jnp.einsum("tsk,skc->tkc", powers[abs(lags)] * (lags >= 0)[..., None], fresh)


def _hyper(name: str, prior: dist.Distribution, shape: tuple[int, ...]) -> Array:
    """A prior that is an inverse gamma is on the square."""
    raw = numpyro.sample(f"{name} (raw)", prior.expand(shape))
    return numpyro.deterministic(name, raw**0.5 if isinstance(prior, dist.InverseGamma) else raw)


def _independent(prior: dist.Distribution, each_wave: bool = False) -> Spread:
    def spread(name, shape):
        return _hyper(f"{name}_sd", prior, shape if each_wave else (1, *shape[1:])), None

    return spread


def _random_walk(prior: dist.Distribution) -> Spread:
    return lambda name, shape: (_hyper(f"{name}_sd", prior, (1, *shape[1:])), jnp.ones((1, 1, 1)))


def _autoregression(
    prior: dist.Distribution, of_phi: dist.Distribution, stationary: bool
) -> Spread:
    def spread(name, shape):
        one = (1, *shape[1:])
        sd, phi = _hyper(f"{name}_sd", prior, one), _hyper(f"{name}_phi", of_phi, one)
        first = sd if stationary else _hyper(f"{name}_first_sd", prior, one)
        later = sd * jnp.sqrt(1 - phi**2) if stationary else sd
        return jnp.where(np.arange(shape[0])[:, None, None] == 0, first, later), phi

    return spread


def published(survey: Survey, longitudinal: bool = True, likely_sd: float = 0.2) -> Peer:
    """Vedensky, Parker and Holan's model. For the cross-sectional one, give the survey no unit."""
    known, variance, apart = 3**0.5, dist.InverseGamma(0.1, 0.1), not longitudinal
    levels = survey.levels["previous"]
    if survey.family == "ordinal":
        effects = [Effect("cutpoints", "previous", known, by_wave=True, by_step=True)]
    else:
        effects = [Effect("Intercept", "previous", known, np.ones((levels, 1), "f"), apart)]
        if levels > 1:
            effects.append(Effect("previous", "previous", known, np.eye(levels, dtype="f")[:, 1:]))
    columns = survey.columns(survey.patterns.columns)
    effects.append(Effect("coefficients", "pattern", known, columns, apart))
    spread = _independent(variance, each_wave=True)
    if longitudinal:
        spread = _autoregression(variance, dist.Uniform(-1, 1), stationary=False)
    basis = None if survey.adjacency is None else survey.eigenvectors()
    return Peer(
        survey, [*effects, Effect("area_effects", "area", spread, basis, True, False, likely_sd)]
    )


def default(
    survey: Survey,
    basis: np.ndarray,
    profiles: np.ndarray,
    changes: Changes,
    field: Field | None = None,
) -> Peer:
    """jaxrr's default model, given its [area, column] spatial basis and profiles, and its changes.

    With a `field`, the basis holds only the smoothest patterns.
    Nominal categories must come in order of falling frequency. The areas' effects have no jumps,
    which gradients alone do not cross into, so this is the model with their priors set to "normal".
    """
    ordinal, patterns = survey.family == "ordinal", survey.patterns
    shrunk = [n for n in patterns if patterns[n].dtype == "category" and patterns[n].nunique() > 4]
    fixed = survey.columns([name for name in patterns if name not in shrunk])
    sds = np.where(np.isin(fixed, (0, 1)).all(axis=0), 5, 2.5).astype("f")  # wider for indicators
    levels = {name: survey.columns([name], first=True) for name in shrunk}
    effects = [
        Effect("cutpoints" if ordinal else "Intercept", "previous", 3.0, by_step=ordinal),
        Effect("coefficients", "pattern", sds, fixed),
        *(
            Effect(f"{name}_effects", "pattern", _independent(dist.HalfNormal(1.0)), columns)
            for name, columns in levels.items()
        ),
    ]
    if ordinal:
        columns = np.hstack([survey.columns(list(patterns)), *(x[:, :1] for x in levels.values())])
        spread = _independent(dist.HalfNormal(0.25))
        effects.append(
            Effect("coefficients_by_step", "pattern", spread, columns, False, True, 0.08)
        )
    if survey.waves > 1:
        ones = np.ones((survey.levels["previous"], 1), "f")
        for name, scale in [("wave_effects", 0.5), ("wave_by_step", 0.1)][: 1 + ordinal]:
            prior = dist.InverseGamma(2.0, scale) if survey.waves < 5 else dist.HalfNormal(scale)
            walk, by_step = _random_walk(prior), name != "wave_effects"
            likely_sd = DEPARTURE if by_step else 0.03
            effects.append(Effect(name, "previous", walk, ones, True, by_step, likely_sd))
    if survey.has_areas:
        effects += _area_effects(survey, basis.astype("f"), profiles.astype("f"), changes, field)
    return Peer(survey, effects)


def _area_effects(
    survey: Survey, basis: np.ndarray, profiles: np.ndarray, changes: Changes, field: Field | None
) -> Iterator[Effect]:
    def lasting(name, scale, columns=None, by_step=False):
        spread = _independent(dist.HalfCauchy(scale))
        return Effect(name, "area", spread, columns, False, by_step, scale / 2)

    yield Effect("area_effects", "area", _independent(dist.HalfNormal(1.0)), likely_sd=LASTING / 2)
    if field is not None:
        yield Effect("spatial_effects", "area", field)
    elif basis.size:
        yield lasting("spatial_effects", LASTING, basis)
    if profiles.size:
        yield lasting("profile_effects", LASTING, profiles)
    if survey.family == "ordinal":
        yield lasting("area_by_step", DEPARTURE, by_step=True)
        if (columns := np.hstack([basis[:, :8], profiles])).size:
            yield lasting("patterns_by_step", DEPARTURE, columns, by_step=True)
    if survey.waves > 1:
        sd = dist.HalfCauchy(DEPARTURE)
        lagged = _autoregression(sd, dist.Uniform(0, 0.9), stationary=True)
        spread = lagged if changes.persist else _independent(sd)
        yield Effect("area_by_wave", "area", spread, by_wave=True, likely_sd=DEPARTURE)
        if changes.by_step:
            spread = _independent(sd)
            yield Effect("area_by_wave_by_step", "area", spread, None, True, True, DEPARTURE)
    if survey.waves > 1 and basis.size:
        walk = _random_walk(dist.HalfCauchy(DEPARTURE))
        yield Effect("patterns_by_wave", "area", walk, basis[:, :3], True, False, DEPARTURE)
