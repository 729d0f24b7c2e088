"""The order in which the solver eliminates a model's effects, from its sizes and nesting alone.

Effects are eliminated in stages, from the leaves up: people, then clusters, then areas. A stage has
one block for each level of its factor, which holds all the effects that are indexed by that level.
A model of few areas and many waves has one stage, whose blocks are the waves. A field over the
areas comes next, and what belongs to no stage is the border, which is solved densely.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxrr.core.factors import WAVE
from jaxrr.core.model import Model
from jaxrr.core.terms import Term
from jaxrr.linalg.systems import systems
from jaxrr.platforms import CPU

# Costs, in multiplications.
LAPACK_CALL = 2e4
BY_ELEMENTS = 6  # for each entry and step, where small blocks are factorized together
STAGE = 1e5  # of any stage, which lengthens the program
ENTRY = 20  # of reading one entry of the precision
ROW = 300  # of a pass over one row
MOST_OPERATIONS = 5e10  # in one factorization: a few seconds of a core
TURN_PENALTY = 10  # turns mix more slowly, so they must be this much cheaper
MOST_SHARED = 40  # effects that a crossed factor's turn draws with its own


class Stage(NamedTuple):
    """Blocks that are independent of each other, given the later stages and the border."""

    along: str  # the factor whose levels the blocks are, or "wave"
    blocks: int
    width: int
    terms: tuple[str, ...]


class Plan:
    """The cheapest stages for one system of a model. It costs nothing to work out.

    Attributes:
        shapes: each term's effects in one system.
        stages: in the order of their elimination. A field is the last, with blocks of width 1.
        field: the term that is a field over a map, or None.
        border: how many effects are in no stage.
        operations: roughly, the multiplications in one factorization.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.shapes: dict[str, tuple[int, int, int]] = {}
        for term in model.terms:
            waves, steps, columns = model.shape(term)
            self.shapes[term.name] = (waves, steps // systems(model), columns)
        fields = [term for term in model.terms if term.prior.graph is not None]
        if len(fields) > 1 or any(self.shapes[term.name][:2] != (1, 1) for term in fields):
            raise ValueError("A model may have one field, which has no waves, steps or slopes.")
        self.field = fields[0] if fields else None
        self.stages = min(self.candidates(), key=self._operations)
        self.border, self.operations = self._border(self.stages), self._operations(self.stages)

    @property
    def front(self) -> int:
        """How many effects are solved together, at most."""
        return self.border + sum(stage.width for stage in self.stages)

    @property
    def entries(self) -> int:
        """Roughly, how many entries of the precision the solver holds."""
        graph = self.field and self.field.prior.graph
        bands = graph.bands.size * graph.bands.shape[1] if graph else 0
        return (
            self.border + sum(one.blocks * one.width for one in self.stages)
        ) * self.front + bands

    def size(self, term: Term) -> int:
        """How many effects the term has in one system."""
        return math.prod(self.shapes[term.name])

    def slots(self, factor: str, along: str) -> int | None:
        """The most levels of a factor in one level of another, or None if they are not nested."""
        nesting = self.model.factors[factor].within.get(along)
        if factor == along or nesting is None or nesting.members is None:
            return 1 if factor == along else None
        return nesting.members.shape[1]

    def candidates(self) -> Iterator[list[Stage]]:
        """The waves, no stage, and each chain of nested factors."""
        model, last = self.model, []
        if self.field is not None:
            areas = model.factors[self.field.factor].levels
            last = [Stage(self.field.factor, areas, 1, (self.field.name,))]
        if not last and (by_wave := [term for term in model.terms if term.by_wave]):
            width = sum(map(self.size, by_wave)) // model.waves
            yield [Stage(WAVE, model.waves, width, tuple(term.name for term in by_wave))]
        grouped = [term for term in model.terms if term.columns is None and term is not self.field]
        factors = sorted({term.factor for term in grouped})
        for chain in ([], *self._chains([], factors)):
            # The areas' own effects go just before their field, and all else must lie within them.
            if last and last[0].along in factors and chain[-1:] != [last[0].along]:
                continue
            if not last or all(self._lies_in(one, last[0].along) for one in chain):
                yield from (stages + last for stages in self._fillings(chain, grouped))

    def _lies_in(self, factor: str, other: str) -> bool:
        return factor == other or other in self.model.factors[factor].within

    def _chains(self, chain: list[str], factors: list[str]) -> Iterator[list[str]]:
        for factor in factors:
            if factor not in chain and all(self._lies_in(one, factor) for one in chain):
                yield [*chain, factor]
                yield from self._chains([*chain, factor], factors)

    def _fillings(self, chain: list[str], grouped: list[Term]) -> Iterator[list[Stage]]:
        """Other factors join the finest stage that they are nested in, the largest first."""
        homes = {factor: factor for factor in chain}
        yield self._stages(chain, homes, grouped)
        for term in sorted(grouped, key=self.size, reverse=True):
            fitting = [along for along in chain if self.slots(term.factor, along)]
            if term.factor not in homes and fitting:
                homes[term.factor] = fitting[0]
                yield self._stages(chain, homes, grouped)

    def _stages(self, chain: list[str], homes: dict[str, str], grouped: list[Term]) -> list[Stage]:
        stages = []
        for along in chain:
            terms = [term for term in grouped if homes.get(term.factor) == along]
            width = sum(
                math.prod(self.shapes[term.name][:2]) * (self.slots(term.factor, along) or 0)
                for term in terms
            )
            names = tuple(term.name for term in terms)
            stages.append(Stage(along, self.model.factors[along].levels, width, names))
        return stages

    def _border(self, stages: Sequence[Stage]) -> int:
        staged = {name for stage in stages for name in stage.terms}
        return sum(self.size(term) for term in self.model.terms if term.name not in staged)

    def _operations(self, stages: Sequence[Stage]) -> float:
        above = self._border(stages)
        total = above**3 / 2 + ENTRY * above**2
        for along, count, width, _ in reversed(stages):
            inside = (2 if along == WAVE else 1 / 3) * width**3
            together = width <= CPU.widest_by_elements and along != WAVE
            inside += min(LAPACK_CALL, BY_ELEMENTS * width**3) if together else LAPACK_CALL
            total += STAGE + count * (inside + width * (width + above) * (above + ENTRY))
            above += width
        if self.field is not None and (graph := self.field.prior.graph) is not None:
            bands, width = graph.bands.shape
            total += bands * width**2 * (4 * width + 3 * self._border(stages))
        return total


def turns(model: Model) -> list[Model]:
    """The parts of a model whose effects are drawn in turn, each given the others'.

    Usually there is one. A large factor that crosses another, as people who move cross areas, gets
    a turn of its own, together with some of the border (Papaspiliopoulos, Roberts and Zanella,
    2020). The first part has all the other terms.
    """
    whole, rows = Plan(model), model.rows or model.steps * model.cells.counts.shape[1]
    options = []
    for factor in sorted({term.factor for term in model.terms}):
        own = [term for term in model.terms if term.factor == factor]
        plain = all(not (term.by_wave or term.columns or term.prior.graph) for term in own)
        if plain and sum(map(whole.size, own)) > MOST_SHARED and len(own) < len(model.terms):
            others = [term for term in model.terms if term.factor != factor]
            rest = model.with_terms([term.name for term in others])
            turn = model.with_terms([term.name for term in own] + _shared(whole, others))
            options.append((Plan(rest).operations + Plan(turn).operations + ROW * rows, rest, turn))
    cost, rest, turn = min(options, key=lambda option: option[0], default=(math.inf, model, model))
    if whole.operations <= max(min(TURN_PENALTY * cost, MOST_OPERATIONS), cost):
        return [model]
    return [*turns(rest), turn]


def _shared(plan: Plan, terms: list[Term]) -> list[str]:
    """The intercept and coefficients if they fit, and then other small terms."""
    shared, room = [], MOST_SHARED
    for term in sorted(terms, key=lambda term: (bool(term.prior.hyperpriors), plan.size(term))):
        if plan.size(term) <= room and term.prior.graph is None:
            shared.append(term.name)
            room -= plan.size(term)
    return shared
