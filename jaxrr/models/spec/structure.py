"""A model's terms before it has data, and the model once it has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from numpy.typing import DTypeLike

from jaxrr.core.factors import Cells, Factor
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.likelihoods.randomized import Randomized
from jaxrr.core.model import Model
from jaxrr.core.priors.graph import Graph
from jaxrr.core.terms import Term
from jaxrr.errors import InputError, listed
from jaxrr.models.data.design_effects import DesignEffects, without_certain_clusters
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.families import Response
from jaxrr.models.data.groups import factor_name
from jaxrr.models.data.records import Records, bucket_size, collapse, padded, padded_index
from jaxrr.models.data.survey import Survey
from jaxrr.models.spec.checks import check_hyperpriors, check_likelihood, register_parts
from jaxrr.models.spec.profiles import LEAST_AREAS, area_profiles, profile_columns
from jaxrr.models.spec.recipes import (
    MOST_BASIS_AREAS,
    PATTERNS_BY_STEP,
    SPATIAL,
    Ingredients,
    default_terms,
    published_terms,
)
from jaxrr.models.spec.scales import on_scale, predictor_scale, within_reach
from jaxrr.models.spec.screening import LEAST_WAVES, kinds_of_change
from jaxrr.models.spec.settings import Options
from jaxrr.models.spec.spatial import adjacency_basis, smooth_basis
from jaxrr.models.spec.term_roles import Role, role_of
from jaxrr.models.spec.user_priors import (
    covariates_with_priors,
    hyperparameter_names,
    likelihood_with_priors,
    with_priors,
)
from jaxrr.models.spec.varying import effect_sets, effects_of
from jaxrr.models.spec.weighting import answers_as_numbers, model_weights

Tree = TypeVar("Tree")
SHRUNK_LEVELS = 5  # a factor with this many levels or more is shrunk by default
# Up to here, rounding the precision moves a mean by 0.02 posterior SDs if the terms' SDs are 0.25,
# and by 0.1 if all of them are 2. The error grows in proportion to the trials.
FLOAT32_TRIALS = 2.5e5


class Capacity(NamedTuple):
    """Numbers of cells, and of the steps that they reach."""

    cells: int
    rows: int


class Collapsed(NamedTuple):
    """A sample's cells, with the records that were summed into them."""

    cells: Cells
    records: Records  # with scaled weights, and answers in the order of the steps
    cell: np.ndarray  # of each record
    design_effects: DesignEffects | None = None
    # What turns each cell's weights back into the design's, where areas have scales of their own.
    expansion: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Structure:
    """A model's terms, likelihood and factors, apart from its cells."""

    encoding: Encoding
    model: Model  # with no cells, and no covariate patterns
    likelihood: Likelihood  # of the true answers, which the model's may randomize
    order: tuple[int, ...]  # the categories, in the order that the steps meet them
    baselines: tuple[str, ...]  # shrunk factors, whose first levels add columns to the values
    centred: bool
    fields: tuple[str, ...]  # terms over the map, which are reported by area whatever their basis
    # How effects are reported, which changes no prediction: a shrunk factor's levels against its
    # first, and the waves' about their mean.
    against_baselines: bool = False
    about_mean_wave: bool = False

    @property
    def has_previous(self) -> bool:
        """Whether the previous answer is a covariate."""
        return "previous" in self.model.factors

    @property
    def indexes(self) -> list[str]:
        """The names of the codes that set cells apart."""
        return ["wave", *sorted(self.model.factors.keys() - {"constant"})]

    @property
    def places(self) -> np.ndarray:
        """Where each of the user's categories stands among the steps, or the one mean does."""
        return np.argsort(self.order or (0,))

    def terms_in(self, *roles: Role) -> list[Term]:
        """List the terms that have one of these roles."""
        return [term for term in self.model.terms if role_of(self.encoding, term) in roles]

    def with_values(self, values: np.ndarray) -> Model:
        """Make the model for these covariate patterns, padded so that like tables share a shape."""
        if "covariates" not in self.model.factors:
            return self.model
        covariates = self.encoding.covariates
        own = sum(map(len, self.encoding.bases.values()))
        values, bases = np.hsplit(values, [values.shape[1] - own])
        if not self.centred:
            values = values + covariates.centre / covariates.scale
        firsts = [1 - values[:, covariates.terms[label]].sum(axis=1) for label in self.baselines]
        size, width = _pattern_bucket(len(values)), covariates.coefficient_columns
        wide = np.zeros((size, width + len(firsts) + own), values.dtype)
        wide[: len(values), :width] = values[:, :width]
        wide[: len(values), width : width + len(firsts)] = np.transpose(firsts)
        wide[: len(values), width + len(firsts) :] = bases
        factor = Factor(
            size,
            wide if wide.size else None,
            padded(values[:, covariates.slopes], size) if covariates.slopes else None,
            None if covariates.offset is None else padded(values[:, covariates.offset], size),
        )
        return replace(self.model, factors=self.model.factors | {"covariates": factor})

    def with_profiles(self, records: Records, values: np.ndarray) -> "Structure":
        """Put in the areas' profiles that these records show, if the model uses them."""
        if not (columns := profile_columns(self.model)):
            return self
        area = self.model.factors["area"]
        profiles = _profiles(self.encoding, records, values)
        area = replace(area, values=np.hstack([np.asarray(area.values)[:, : columns[0]], profiles]))
        return replace(self, model=replace(self.model, factors=self.model.factors | {"area": area}))

    def collapse(self, records: Records, values: np.ndarray, options: Options) -> Collapsed:
        """Scale the weights to the "effective" or "sample" size, and sum them into cells.

        Args:
            records: with the design's weights.
            values: [covariate pattern, column].
            options: which say how to scale, and whether the design will be needed again.
        """
        records = without_certain_clusters(records)
        if not self.has_previous:
            index = {name: codes for name, codes in records.index.items() if name != "previous"}
            records = replace(records, index=index)
        numbers = answers_as_numbers(self.encoding, records)
        weights, effects, expansion = model_weights(records, numbers, values, options)
        answers = self.places[records.answers] if self.order else records.answers
        records, names = replace(records, weights=weights, answers=answers), self.indexes
        if self.encoding.randomization is not None:
            names.append("arm")
        cells, cell = collapse(records, names, self.model.family, len(self.order))
        if expansion is not None:
            expansion = np.bincount(cell, expansion * weights) / np.bincount(cell, weights).clip(
                1e-300
            )
        return Collapsed(cells, records, cell, effects, expansion)

    def size(self, cells: Cells) -> Capacity:
        """Count the cells, and the steps that they reach."""
        counts = np.asarray(cells.counts)
        if not self.likelihood.categorical:
            return Capacity(counts.shape[1], counts.shape[1])
        reached = np.cumsum(counts[::-1], axis=0)[1:]
        return Capacity(counts.shape[1], int(np.count_nonzero(reached)))

    def needs_double(self, cells: Cells) -> bool:
        """Say whether rounding the precision matrix to float32 would show in the draws."""
        # Unlike a category, a number may hold any amount of information, in any units.
        if not self.centred or not self.likelihood.categorical:
            return True
        return cells.counts.sum() * self.model.steps**0.5 > FLOAT32_TRIALS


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
    """Add empty cells, up to `size` in all."""
    counts = padded(np.asarray(cells.counts), size, axis=1)
    return Cells(counts, padded_index(cells.index, size))


def as_floats(tree: Tree, dtype: DTypeLike) -> Tree:
    """Give every float in the tree this type, whatever JAX's default is."""

    def cast(leaf: object) -> np.ndarray:
        array = np.asarray(leaf)
        return array.astype(dtype, copy=False) if array.dtype.kind == "f" else array

    return jax.tree.map(cast, tree)


def build_structure(survey: Survey, options: Options, sample: Records | None = None) -> Structure:
    """Choose the terms and priors that the survey and the options call for.

    If the survey is a population, a `sample` of it decides which kinds of change get a term.
    """
    encoding, records, priors = survey.encoding, survey.records, options.priors or {}
    covariates, categories = encoding.covariates, len(encoding.categories)
    family = encoding.family
    if family.numeric and options.published:
        raise InputError("The published models are of categorical answers. Leave out `preset`.")
    likelihood = likelihood_with_priors(family.likelihood, priors)
    if not family.named:
        check_likelihood(likelihood, records.answers, categories)
    stated = covariates_with_priors(priors, covariates)
    shrunk = {} if options.published else _shrunk_factors(encoding, stated)
    areas = len(encoding.groups.get("area", ()))
    (basis, graph), profiles = _spatial_parts(encoding, options.published), np.zeros((areas, 0))
    if areas >= LEAST_AREAS and not options.published:
        profiles = _profiles(encoding, records, survey.values)
    persist, by_step = kinds_of_change(encoding, sample or records, options)
    has = Ingredients(
        categories=categories,
        ordinal=family.response is Response.ORDINAL,
        cumulative=likelihood.ordered,
        intercept=covariates.intercept,
        waves=len(encoding.times) > 1,
        few_waves=len(encoding.times) < LEAST_WAVES,
        previous="previous" in records.index and options.previous and options.longitudinal,
        areas="area" in encoding.groups,
        basis=tuple(range(basis.shape[1])),
        graph=graph,
        profile=tuple(range(basis.shape[1], basis.shape[1] + profiles.shape[1])),
        fixed=tuple(i for label, at in covariates.terms.items() if label not in shrunk for i in at),
        indicators=set(np.flatnonzero(covariates.scale == 1).tolist()),
        stated={at for label in stated for at in covariates.terms[label]},
        shrunk=shrunk,
        smooths=covariates.smooths,
        varying=tuple(effect_sets(encoding)),
        changes_persist=persist,
        changes_by_step=by_step,
    )
    made = published_terms(has, options.longitudinal) if options.published else default_terms(has)
    centre, scale = predictor_scale(survey, likelihood) if family.numeric else (0.0, 1.0)
    if family.numeric:
        made = _on_answers_scale(made, encoding, centre, scale)
    defaults = (*made, *_users_terms(encoding, has, covariates.coefficient_columns + len(shrunk)))
    _check_names(encoding, defaults)
    terms = with_priors(defaults, priors, encoding)
    for term in terms:
        check_hyperpriors(term.prior)
    terms = tuple(replace(term, prior=within_reach(term.prior, scale)) for term in terms)
    likelihood = within_reach(likelihood, scale)
    register_parts((terms, likelihood))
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
        likelihood,
        encoding.times,
    )
    order = np.arange(categories)
    if family.response is Response.NOMINAL and not options.published:
        # A rare category early in the stick mixes badly.
        order = np.argsort(-np.bincount(records.answers, records.trials, categories), kind="stable")
    model = replace(model, family=likelihood_of(likelihood, encoding, tuple(order)))
    # A prior on the intercept is on the user's scale only if the columns keep their own zero.
    pinned = bool(priors.keys() & {"Intercept", "cutpoints"})
    centred = not (pinned and covariates.centre.any())
    fields = (SPATIAL,) if has.basis and not options.published else ()
    return Structure(
        encoding,
        model,
        likelihood,
        tuple(order.tolist()),
        tuple(shrunk),
        centred,
        fields,
        against_baselines=True,
        about_mean_wave=not pinned,
    )


def _on_answers_scale(
    terms: Iterator[Term], encoding: Encoding, centre: float, scale: float
) -> Iterator[Term]:
    for term in terms:
        intercept = role_of(encoding, term) is Role.INTERCEPT
        yield on_scale(term, centre if intercept else 0.0, scale)


def _users_terms(encoding: Encoding, has: Ingredients, first_column: int) -> Iterator[Term]:
    for term in encoding.terms:
        if term.by_wave and not has.waves:
            raise InputError(f"The term {term.name!r} is by wave. Give `time`, with two or more.")
        if term.by_step and (not has.ordinal or has.cumulative):
            raise InputError(
                f"The term {term.name!r} is by step, which needs the sequential steps of "
                "family='ordinal'. Give it by_step=False."
            )
        factor, columns = factor_name(term.columns, encoding.area), None
        if term.has_basis:
            last = first_column + len(encoding.bases[term.name])
            factor, columns, first_column = "covariates", tuple(range(first_column, last)), last
        yield Term(term.name, factor, term.prior, columns, term.by_wave, term.by_step)


def likelihood_of(truth: Any, encoding: Encoding, order: tuple[int, ...]) -> Likelihood:
    """Put a likelihood behind any design, with answers and truths in the order of the steps."""
    if encoding.randomization is None:
        return truth
    base, slope = (one[:, order][:, :, order] for one in encoding.randomization)
    return Randomized(truth, base, slope if encoding.nuisance else None)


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
    covariates = encoding.covariates
    if taken := encoding.family.likelihood.hyperpriors.keys() & {*names, *covariates.names}:
        raise InputError(
            f"{listed(taken)} names both a hyperparameter of {encoding.family.name} and another "
            "parameter. Rename one of them."
        )
    for name in (name for name in names if names.count(name) > 1):
        if any(term.name == name for term in encoding.terms):
            raise InputError(f"The model has another parameter named {name!r}. Rename that term.")
        column = name.partition("_effects")[0]
        sets = [one for one in covariates.varying if one.group == (column,)]
        slopes = [slope for one in sets for slope in one.names if slope != "Intercept"]
        if slopes and column == encoding.time:
            raise InputError(
                f"The model has {name} already, as the waves' common trend. Write "
                f"(0 + {slopes[0]} | {column}) for slopes without a second intercept."
            )
        raise InputError(
            f"The model would have two sets of {name}. Leave {column!r} out of the formula, where "
            "it is not needed, or rename that column."
        )
