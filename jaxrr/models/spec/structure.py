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
from jaxrr.core.priors.graph import Graph
from jaxrr.core.terms import Term
from jaxrr.errors import InputError
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.records import Records, bucket_size, collapse, padded, padded_index
from jaxrr.models.data.survey import Survey
from jaxrr.models.spec.profiles import LEAST_AREAS, area_profiles, profile_columns
from jaxrr.models.spec.recipes import (
    MOST_BASIS_AREAS,
    PATTERNS_BY_STEP,
    SPATIAL,
    Ingredients,
    default_terms,
    published_terms,
)
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.spatial import adjacency_basis, smooth_basis
from jaxrr.models.spec.user_priors import covariates_with_priors, hyperparameter_names, with_priors
from jaxrr.models.spec.varying import effect_sets, effects_of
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
    fields: tuple[str, ...]  # terms over the map, which are reported by area whatever their basis

    @property
    def has_previous(self) -> bool:
        return "previous" in self.model.factors

    @property
    def indexes(self) -> list[str]:
        return ["wave", *sorted(self.model.factors.keys() - {"constant"})]

    @property
    def coefficient_terms(self) -> list[Term]:
        """Those whose effects are the coefficients of the formula's ordinary columns."""
        smooths = self.encoding.covariates.smooths.values()
        own = [term for term in self.model.terms if term.factor == "covariates"]
        return [term for term in own if not term.by_step and term.columns not in smooths]

    def with_values(self, values: np.ndarray) -> Model:
        """The model for these covariate patterns, padded so that similar tables share a shape."""
        if "covariates" not in self.model.factors:
            return self.model
        covariates = self.encoding.covariates
        if not self.centred:
            values = values + covariates.centre / covariates.scale
        firsts = [1 - values[:, covariates.terms[label]].sum(axis=1) for label in self.baselines]
        size, width = _pattern_bucket(len(values)), covariates.coefficient_columns
        wide = np.zeros((size, width + len(firsts)), values.dtype)
        wide[: len(values), :width] = values[:, :width]
        wide[: len(values), width:] = np.transpose(firsts)
        factor = Factor(
            size,
            wide if wide.size else None,
            padded(values[:, covariates.slopes], size) if covariates.slopes else None,
            None if covariates.offset is None else padded(values[:, covariates.offset], size),
        )
        return replace(self.model, factors=self.model.factors | {"covariates": factor})

    def with_profiles(self, records: Records, values: np.ndarray) -> "Structure":
        """With the areas' profiles that these records show, if the model uses them."""
        if not (columns := profile_columns(self.model)):
            return self
        area = self.model.factors["area"]
        profiles = _profiles(self.encoding, records, values)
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


def _profiles(encoding: Encoding, records: Records, values: np.ndarray) -> np.ndarray:
    ordinary = values[:, : len(encoding.covariates.names)]
    return area_profiles(records, ordinary, len(encoding.groups["area"]))


def _spatial_parts(encoding: Encoding, published: bool) -> tuple[np.ndarray, Graph | None]:
    """The areas' basis, and their map if that basis does not span the whole field."""
    areas = len(encoding.groups.get("area", ()))
    if encoding.edges is None or not len(encoding.edges):
        return np.zeros((areas, 0)), None
    if published:
        return adjacency_basis(areas, encoding.edges), None
    graph = Graph.of(areas, encoding.edges)
    if areas <= MOST_BASIS_AREAS:
        return smooth_basis(graph, graph.rank), None
    return smooth_basis(graph, PATTERNS_BY_STEP), graph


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
    (basis, graph), profiles = _spatial_parts(encoding, options.published), np.zeros((areas, 0))
    if areas >= LEAST_AREAS and not options.published:
        profiles = _profiles(encoding, records, survey.values)
    has = Ingredients(
        categories=categories,
        ordinal=encoding.family in ("ordinal", "cumulative"),
        cumulative=encoding.family == "cumulative",
        intercept=covariates.intercept,
        waves=len(encoding.times) > 1,
        previous="previous" in records.index and options.previous and options.longitudinal,
        areas="area" in encoding.groups,
        basis=tuple(range(basis.shape[1])),
        graph=graph,
        profile=tuple(range(basis.shape[1], basis.shape[1] + profiles.shape[1])),
        fixed=tuple(i for label, at in covariates.terms.items() if label not in shrunk for i in at),
        stated={at for label in stated for at in covariates.terms[label]},
        shrunk=shrunk,
        smooths=covariates.smooths,
        varying=tuple(effect_sets(encoding)),
    )
    made = published_terms(has, options.longitudinal) if options.published else default_terms(has)
    defaults = tuple(made)
    _check_names(encoding, defaults)
    terms = with_priors(defaults, priors, encoding)
    factors = {name: Factor(len(grouping)) for name, grouping in encoding.groups.items()}
    factors |= {
        "constant": Factor(1),
        "covariates": Factor(0),
        "previous": Factor(categories + 1, np.eye(categories + 1)[:, 1:]),
    }
    if has.basis or has.profile:
        factors["area"] = Factor(areas, np.hstack([basis, profiles]))
    used = [term.factor for term in terms]
    if covariates.slopes or covariates.offset is not None:
        used.append("covariates")
    model = Model(
        Cells(np.zeros((categories, 0)), {}),
        {name: factors[name] for name in used},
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
    fields = (SPATIAL,) if has.basis and not options.published else ()
    return Structure(encoding, model, tuple(order.tolist()), tuple(shrunk), centred, fields)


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
            shrunk[label] = (covariates.coefficient_columns + len(shrunk), *columns)
    return shrunk


def _check_names(encoding: Encoding, terms: tuple[Term, ...]) -> None:
    names = [effect.name for term in terms for effect in effects_of(encoding, term)]
    names += [name for term in terms for name in hyperparameter_names(encoding, term)]
    if not names:
        raise InputError("The formula has no intercept and no covariate. Write 'y ~ 1'.")
    for name in (name for name in names if names.count(name) > 1):
        column = name.partition("_effects")[0]
        raise InputError(
            f"The model would have two sets of {name}. Leave {column!r} out of the formula, where "
            "it is not needed, or rename that column."
        )
