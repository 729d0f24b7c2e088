"""A model's terms before it has data, and the model once it has."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxrr.core.factors import Cells, Factor
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.likelihoods.categorical import Cumulative, Sequential, StickBreaking
from jaxrr.core.likelihoods.randomized import Randomized
from jaxrr.core.model import Model
from jaxrr.errors import InputError
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.records import Records, bucket_size, collapse, padded, padded_index
from jaxrr.models.data.survey import Survey
from jaxrr.models.spec.profiles import LEAST_AREAS, area_profiles, profile_columns
from jaxrr.models.spec.recipes import Ingredients, default_terms, published_terms
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.spatial import adjacency_basis, smooth_basis
from jaxrr.models.spec.user_priors import covariates_with_priors, with_priors
from jaxrr.survey.scaling import scaled_weights

Tree = TypeVar("Tree")
SHRUNK_LEVELS = 5  # a factor with this many levels or more is shrunk by default
FLOAT32_TRIALS = 1e5  # past this, rounding in the precision shows in the draws
_FAMILIES: dict[str, Likelihood] = {"nominal": StickBreaking(), "cumulative": Cumulative()}


class Capacity(NamedTuple):
    cells: int
    rows: int


class Collapsed(NamedTuple):
    cells: Cells
    records: Records  # with scaled weights, and answers in the order of the steps
    cell: np.ndarray  # of each record

    @property
    def size(self) -> Capacity:
        reached = np.cumsum(np.asarray(self.cells.counts)[::-1], axis=0)[1:]
        return Capacity(reached.shape[1], int(np.count_nonzero(reached)))


@dataclass(frozen=True, eq=False)
class Structure:
    encoding: Encoding
    model: Model  # with no cells, and no covariate patterns
    order: tuple[int, ...]  # the categories, in the order that the steps meet them
    baselines: tuple[str, ...]  # shrunk factors, whose first levels add columns to the values
    centred: bool

    @property
    def has_previous(self) -> bool:
        return "previous" in self.model.factors

    @property
    def indexes(self) -> list[str]:
        return ["wave", *sorted(self.model.factors.keys() - {"constant"})]

    def with_values(self, values: np.ndarray) -> Model:
        """The model for these covariate patterns, padded so that similar tables share a shape."""
        if "covariates" not in self.model.factors:
            return self.model
        covariates = self.encoding.covariates
        if not self.centred:
            values = values + covariates.centre / covariates.scale
        firsts = [1 - values[:, covariates.terms[label]].sum(axis=1) for label in self.baselines]
        wide = np.zeros((_pattern_bucket(len(values)), values.shape[1] + len(firsts)), values.dtype)
        wide[: len(values), : values.shape[1]] = values
        wide[: len(values), values.shape[1] :] = np.transpose(firsts)
        factors = self.model.factors | {"covariates": Factor(len(wide), wide)}
        return replace(self.model, factors=factors)

    def with_profiles(self, records: Records, values: np.ndarray) -> "Structure":
        """With the areas' profiles that these records show, if the model uses them."""
        if not (columns := profile_columns(self.model)):
            return self
        area = self.model.factors["area"]
        profiles = area_profiles(records, values, area.levels)
        area = replace(area, values=np.hstack([np.asarray(area.values)[:, : columns[0]], profiles]))
        return replace(self, model=replace(self.model, factors=self.model.factors | {"area": area}))

    def collapse(self, records: Records, scaling: str) -> Collapsed:
        waves, areas = records.index["wave"], records.index.get("area")
        weights = scaled_weights(records.weights, records.trials, waves, areas, scaling)
        records = replace(records, weights=weights, answers=np.argsort(self.order)[records.answers])
        arm = ["arm"] * (self.encoding.randomizer is not None)
        cells, cell = collapse(records, self.indexes + arm, len(self.order))
        return Collapsed(cells, records, cell)

    def needs_double(self, cells: Cells) -> bool:
        return not self.centred or cells.counts.sum() * self.model.steps**0.5 > FLOAT32_TRIALS


def _pattern_bucket(count: int) -> int:
    return count + -count % 16 if count <= 256 else bucket_size(count)


def padded_cells(cells: Cells, size: int) -> Cells:
    counts = padded(np.asarray(cells.counts), size, axis=1)
    return Cells(counts, padded_index(cells.index, size))


def as_floats(tree: Tree, dtype: type) -> Tree:
    """One float type throughout, whatever JAX's default is."""

    def cast(leaf: object) -> np.ndarray:
        array = np.asarray(leaf)
        return array.astype(dtype, copy=False) if array.dtype.kind == "f" else array

    return jax.tree.map(cast, tree)


def build_structure(survey: Survey, options: Options) -> Structure:
    encoding, records, priors = survey.encoding, survey.records, options.priors or {}
    covariates, categories = encoding.covariates, len(encoding.categories)
    stated = covariates_with_priors(priors, covariates)
    shrunk = {} if options.published else _shrunk_factors(encoding, stated)
    areas = len(encoding.groups.get("area", ()))
    basis = profiles = np.zeros((areas, 0))
    if encoding.edges is not None and len(encoding.edges):
        make_basis = adjacency_basis if options.published else smooth_basis
        basis = make_basis(areas, encoding.edges)
    if areas >= LEAST_AREAS and not options.published:
        profiles = area_profiles(records, survey.values, areas)
    has = Ingredients(
        categories=categories,
        ordinal=encoding.family in ("ordinal", "cumulative"),
        cumulative=encoding.family == "cumulative",
        intercept=covariates.intercept,
        waves=len(encoding.times) > 1,
        previous="previous" in records.index and options.previous and options.longitudinal,
        areas="area" in encoding.groups,
        basis=tuple(range(basis.shape[1])),
        profile=tuple(range(basis.shape[1], basis.shape[1] + profiles.shape[1])),
        fixed=tuple(i for label, at in covariates.terms.items() if label not in shrunk for i in at),
        stated={at for label in stated for at in covariates.terms[label]},
        shrunk=shrunk,
        groups={one.name: factor for factor, one in encoding.groups.items() if factor != "area"},
    )
    made = published_terms(has, options.longitudinal) if options.published else default_terms(has)
    terms = with_priors(tuple(made), priors, covariates)
    _check_names([term.name for term in terms])
    factors = {name: Factor(len(grouping)) for name, grouping in encoding.groups.items()}
    factors |= {
        "constant": Factor(1),
        "covariates": Factor(0),
        "previous": Factor(categories + 1, np.eye(categories + 1)[:, 1:]),
    }
    if has.basis or has.profile:
        factors["area"] = Factor(areas, np.hstack([basis, profiles]))
    model = Model(
        Cells(np.zeros((categories, 0)), {}),
        {term.factor: factors[term.factor] for term in terms},
        terms,
        _FAMILIES.get(encoding.family, Sequential()),
        encoding.times,
    )
    order = np.arange(categories)
    if encoding.family == "nominal" and not options.published:
        # A rare category early in the stick mixes badly.
        order = np.argsort(-np.bincount(records.answers, records.trials, categories), kind="stable")
    model = replace(model, family=likelihood_of(model.family, encoding, tuple(order)))
    # A prior on the intercept is on the user's scale only if the columns keep their own zero.
    centred = not (priors.keys() & {"Intercept", "cutpoints"} and covariates.centre.any())
    return Structure(encoding, model, tuple(order.tolist()), tuple(shrunk), centred)


def likelihood_of(family: Any, encoding: Encoding, order: tuple[int, ...]) -> Likelihood:
    """The family, behind any design, whose answers and truths are in the order of the steps."""
    truth = getattr(family, "truth", family)
    if (randomizer := encoding.randomizer) is None:
        return truth
    base, slope = (one[:, order][:, :, order] for one in (randomizer.base, randomizer.slope))
    return Randomized(truth, base, slope if randomizer.extra else None)


def _shrunk_factors(encoding: Encoding, exempt: set[str]) -> dict[str, tuple[int, ...]]:
    covariates = encoding.covariates
    shrunk: dict[str, tuple[int, ...]] = {}
    for label, levels in covariates.factors.items():
        columns = covariates.terms[label]
        if len(levels) >= SHRUNK_LEVELS and len(columns) < len(levels) and label not in exempt:
            shrunk[label] = (len(covariates.names) + len(shrunk), *columns)
    return shrunk


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("The formula has no intercept and no covariate. Write 'y ~ 1'.")
    for name in {name for name in names if names.count(name) > 1}:
        column = name.removesuffix("_effects")
        raise InputError(
            f"The model would have two sets of {name}. Leave {column!r} out of the formula, where "
            "it is not needed, or rename that column."
        )
