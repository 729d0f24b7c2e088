"""Ways to draw from a model's posterior, behind one interface that the runner compiles."""

import math
from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxrr.core.model import Model, Position
from jaxrr.core.priors.precisions import Hyper, Markov
from jaxrr.core.pytree import pytree, static
from jaxrr.core.rarity import common_terms
from jaxrr.core.terms import Term
from jaxrr.errors import listed
from jaxrr.linalg.plan import MOST_OPERATIONS, Plan, turns
from jaxrr.random.pg_draws import jumps_bound
from jaxrr.runner.programs import on_cpu

FLOAT32_LIKELIHOOD = 2e4  # whose rounding is then about 0.01
# Gibbs crawls when the data hold less than this share of the information that ω does.
LEAST_SHARE, LEAST_SHARE_WITH_VARIANCES = 0.2, 0.05
CAREFUL_ACCEPTANCES = (0.95, 0.99)
SPARE_JUMPS = 1.1


class Engine:
    """A sampler as the runner sees it: a pytree with pure methods, which says what it needs.

    Attributes:
        name: its value of the argument `method`.
        warmup: how many iterations a chain drops.
        block: how many draws `advance` gives.
        usual_warmup, published_warmup: the defaults for our models and for the published ones.
        least_draws: those of a chain, before its mixing is first judged.
        independent: whether its draws are independent, so that one start serves every chain and
            the chains are shown as one.
    """

    name: ClassVar[str]
    usual_warmup: ClassVar[int] = 100
    published_warmup: ClassVar[int] = 100
    least_draws: ClassVar[int] = 250
    independent: ClassVar[bool] = False
    warmup: int
    block: int

    def __init__(self, warmup: int, block: int) -> None:
        raise NotImplementedError

    @classmethod
    def refusal(cls, model: Model, answers: str) -> str | None:
        """Say why it cannot fit this model, if so, calling the likelihood's side `answers`."""
        return None

    @classmethod
    def suits(cls, model: Model) -> bool:
        """Say whether it is likely to mix well on a model that it can fit."""
        return True

    def tolerates_float32(self, model: Model) -> bool:
        """Say whether float32 serves it, even if the model's precision matrix needs float64."""
        return False

    def with_hints(self, model: Model) -> Model:
        """Add what the host can see in the cells, and what makes the compiled program shorter."""
        return model

    def more_careful(self) -> "Engine | None":
        """Give the engine to start again with after divergences, if there is one."""
        return None

    def start(self, key: PRNGKeyArray, model: Model) -> PyTree:
        """Make a chain's first state."""
        raise NotImplementedError

    def advance(
        self, key: PRNGKeyArray, model: Model, state: PyTree, thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]:
        """Give the next state, `block` draws that are `thin` steps apart, and their statistics."""
        raise NotImplementedError


@pytree
class Gibbs(Engine):
    """The Gibbs sampler, for a likelihood that has Gaussian pseudo-data."""

    warmup: int
    block: int = static()
    name = "gibbs"
    usual_warmup = 150
    published_warmup = 500

    @classmethod
    def refusal(cls, model: Model, answers: str) -> str | None:
        if model.family.binomial or model.family.augmented:
            return _unlike_effects(model)
        return f"cannot fit {answers}. Use 'nuts', or leave it out."

    @classmethod
    def suits(cls, model: Model) -> bool:
        """Compare Σn·p(1 − p) with ΣE[ω] at the overall shares, over steps that share effects."""
        if not model.family.binomial:
            effects = sum(np.prod(model.shape(term)) for term in model.terms)
            return bool(effects >= model.family.least_effects_for_gibbs)
        reached = np.cumsum(np.asarray(model.cells.counts).sum(axis=1)[::-1])[::-1]
        share = (reached[1:] + 0.5) / (reached[:-1] + 1)
        logit = np.abs(np.log(share / (1 - share))) + 1e-6
        of_one = np.stack([share * (1 - share), np.tanh(logit / 2) / (2 * logit)])
        parts = (reached[:-1] + 1) * of_one
        information, assumed = parts if model.family.separate else parts.sum(axis=1)
        least = LEAST_SHARE_WITH_VARIANCES if any(model.hyperpriors.values()) else LEAST_SHARE
        return bool(np.min(information / assumed) >= least)

    def with_hints(self, model: Model) -> Model:
        if not model.family.binomial:
            return model
        model = replace(model, common=common_terms(model))
        # A CPU makes no use of the bound, and would compile again whenever it changed.
        return model if on_cpu() else with_jumps_bound(model)

    def start(self, key: PRNGKeyArray, model: Model) -> tuple[Position, Array]:
        # Warm-up is left to `advance`, so that the sweep is compiled only once.
        return model.initial_position(key), jnp.asarray(self.warmup, jnp.int32)

    def advance(
        self, key: PRNGKeyArray, model: Model, state: tuple[Position, Array], thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]:
        from jaxrr.kernels import polya_gamma_gibbs, run_chain

        (position, warmup), kernel = state, polya_gamma_gibbs(model)
        last, draws = run_chain(key, kernel, kernel.init(position), self.block, warmup, thin)
        return (last.position, jnp.zeros_like(warmup)), draws, {}


@pytree
class Nuts(Engine):
    """The No-U-Turn sampler, which fits any likelihood."""

    warmup: int
    block: int = static()
    acceptance: float = 0.8  # that the step size is tuned to
    name = "nuts"

    def tolerates_float32(self, model: Model) -> bool:
        """It loses digits to the size of the log likelihood, which rare answers keep small."""
        if not model.family.categorical:
            return False
        counts = np.asarray(model.cells.counts)
        totals = counts.sum(axis=1) + 0.5
        size = -totals @ np.log(totals / totals.sum())
        return bool(max(size, np.linalg.norm(counts)) < FLOAT32_LIKELIHOOD)

    def more_careful(self) -> "Nuts | None":
        higher = [one for one in CAREFUL_ACCEPTANCES if one > self.acceptance]
        return replace(self, acceptance=higher[0]) if higher else None

    def start(self, key: PRNGKeyArray, model: Model) -> PyTree:
        from jaxrr.kernels import nuts

        return nuts(model).init(None, key), jnp.asarray(self.warmup, jnp.int32)

    def advance(
        self, key: PRNGKeyArray, model: Model, state: PyTree, thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]:
        from jaxrr.kernels import nuts, run_chain

        (first, warmup), kernel = state, nuts(model, self.warmup, self.acceptance)
        last, kept = run_chain(key, kernel, first, self.block, warmup, thin, _with_statistics)
        return (last, jnp.zeros_like(warmup)), kept[0], kept[1]


@pytree
class Variational(Engine):
    """Independent draws from a variational fit, for a product of binomials."""

    warmup: int = static()
    block: int = static()
    name = "variational"
    least_draws = 500
    independent = True

    def __post_init__(self) -> None:
        vars(self)["warmup"] = 0  # whatever was asked for, there is no start to forget

    @classmethod
    def refusal(cls, model: Model, answers: str) -> str | None:
        if not model.family.binomial:
            return f"cannot fit {answers}. Use 'nuts', or leave it out."
        if heavy := model.scale_mixtures:
            return (
                f"needs normal priors, and that of {listed(heavy)} has heavy tails. Use 'gibbs', "
                "or leave the method out."
            )
        if (plan := Plan(model)).operations > MOST_OPERATIONS and len(turns(model)) > 1:
            return (
                f"solves for all effects at once, and crossed groups make that {plan.front:,} at a "
                "time, which is too many. Use 'gibbs', which takes them in turns."
            )
        return _unlike_effects(model)

    def start(self, key: PRNGKeyArray, model: Model) -> PyTree:
        from jaxrr.kernels import variational

        return variational(model).init(None, key)

    def advance(
        self, key: PRNGKeyArray, model: Model, state: PyTree, thin: int | Array
    ) -> tuple[PyTree, Position, dict[str, Array]]:
        from jaxrr.kernels import run_chain, variational

        last, kept = run_chain(key, variational(model), state, self.block, keep=_with_statistics)
        return last, kept[0], kept[1]


# In order of preference: "auto" takes the first that can fit a model and suits it.
ENGINES: dict[str, type[Engine]] = {kind.name: kind for kind in (Gibbs, Nuts, Variational)}


def one_chain(key: PRNGKeyArray, model: Model, engine: Engine) -> tuple[Position, dict[str, Array]]:
    """Run a chain from its start for one block, and give its draws and their statistics."""
    start_key, key = jax.random.split(key)
    return engine.advance(key, model, engine.start(start_key, model), 1)[1:]


def with_jumps_bound(model: Model) -> Model:
    """Give a product of binomials its `most_jumps`, rounded up so that similar samples agree."""
    trials = np.asarray(model.family.binomials(model.cells.counts)[0])
    rows = model.rows or trials.size
    return replace(model, most_jumps=rows * math.ceil(SPARE_JUMPS * jumps_bound(trials) / rows))


def _unlike_effects(model: Model) -> str | None:
    """Updates that integrate a term's effects out take them to be alike, and centred on 0."""

    def differs_by_column(term: Term) -> bool:
        def parts(hyper: Hyper) -> tuple:
            precision = term.prior.precision(hyper, model.gaps(term))
            return (precision.variance, precision.slope) if isinstance(precision, Markov) else ()

        hyper = dict.fromkeys(term.prior.hyperpriors, np.ones(model.hyper_shape(term)))
        shapes = jax.tree.leaves(jax.eval_shape(parts, hyper))
        return any(one.shape[-1:] not in ((), (1,)) for one in shapes)

    for term in model.terms:
        if term.prior.hyperpriors and (np.any(term.prior.centre) or differs_by_column(term)):
            return (
                f"cannot fit the prior of {term.name!r}, which has hyperparameters, and a mean "
                "that is not 0 or a variance for each effect. Use 'nuts', or leave it out."
            )
    return None


def _with_statistics(state: PyTree, info: PyTree) -> tuple[Position, dict[str, Array]]:
    return state.position, info._asdict()


def keys_from(seed: int, *path: int, count: int = 1) -> np.ndarray:
    """Make raw keys that depend only on the seed and the path, without compiling anything."""
    words = np.random.SeedSequence(seed, spawn_key=path).generate_state(2 * count)
    return words.reshape(count, 2)
