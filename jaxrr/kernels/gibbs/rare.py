"""Metropolis steps on the binomial likelihood itself, for effects that decide a rare answer.

Where an answer is rare, ω holds far more information than the data do, so steps given ω are short.
These steps come before ω is drawn, and move terms whose prior is known. Effects that share no row
are proposed together and accepted apart: all those of an indicator term, or one column of a valued
term in each step and wave.
"""

import math
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxrr.core.priors.precisions import Effects, Markov
from jaxrr.core.terms import INTERCEPT, Term
from jaxrr.linalg.cholesky import product
from jaxrr.linalg.design_matrix import DesignMatrix, Rows
from jaxrr.random.uniform import seeds_from, uniform

# In standard deviations. Never proposing a short step nearly doubles a random walk's efficiency
# (Yang and Rodríguez, 2013).
SHORTEST_STEP, LONGEST_STEP = 1.2, 3.2
MOST_CHANGE = 15.0  # in a logit; past it a move's gain rounds or overflows in one direction only
# A sweep takes a step for each of these that the term's rarest answer is below.
RARE_SHARES = {"indicators": (0.1, 0.04), "values": (0.02, 0.005)}
MOST_LEVELS = 32  # of a valued term's factor; with more, moving one column at a time gains little

Move = Callable[[Array, Effects, Rows], tuple[Effects, Rows]]
Update = Callable[[Array, dict[str, Effects], Rows], tuple[dict[str, Effects], Rows]]


def rare_update(design: DesignMatrix, trials: Rows, successes: Rows) -> Update:
    """`update(seed, effects, logits)`, for the largest indicator term and every valued one."""
    model = design.model
    known = [term for term in model.terms if _known_variance(design, term) is not None]
    indicators = [term for term in known if term.columns is None]
    terms = sorted(indicators, key=lambda term: math.prod(model.shape(term)))[-1:]
    terms += [t for t in known if t.columns and model.factors[t.factor].levels <= MOST_LEVELS]
    moves = {term.name: _moves(design, trials, successes, term) for term in terms}

    def update(
        seed: Array, effects: dict[str, Effects], logits: Rows
    ) -> tuple[dict[str, Effects], Rows]:
        effects = dict(effects)
        for (name, move), own_seed in zip(moves.items(), seeds_from(seed, len(moves)), strict=True):
            effects[name], logits = move(own_seed, effects[name], logits)
        return effects, logits

    return update


def _known_variance(design: DesignMatrix, term: Term) -> Array | None:
    """That of a term whose effects are independent Gaussians with no hyperparameter."""
    if term.prior.hyperpriors or not term.prior.gaussian or term.slopes != (INTERCEPT,):
        return None
    prior = design.model.prior_precision(term, {})
    return prior.variance if isinstance(prior, Markov) and prior.slope is None else None


def _moves(design: DesignMatrix, trials: Rows, successes: Rows, term: Term) -> Move:
    model, factor = design.model, design.model.factors[term.factor]
    shape, variance = model.shape(term), cast(Array, _known_variance(design, term))
    values = None if term.columns is None else jnp.asarray(factor.values)[:, term.columns]

    def totals(rows: Rows) -> Array:
        return design.totals(rows, term.factor, (*shape[:2], factor.levels))

    def by_effect(table: Array) -> Effects:
        """A level counts towards a column by the square of its value, as in the curvature."""
        return table if values is None else product("wkl,lc->wkc", table, values**2)

    mean, prior = (jnp.broadcast_to(x, shape) for x in (term.prior.centre, 1 / variance))
    passed, reached = totals(successes), by_effect(totals(trials)) + 1
    share = (by_effect(passed) + 0.5) / reached
    rarity = jnp.minimum(share, 1 - share)
    sd = (reached * share * (1 - share) + prior) ** -0.5
    if values is not None:
        sd = jnp.minimum(sd, MOST_CHANGE / LONGEST_STEP / jnp.abs(values).max(axis=0)[None, None])
    limits = RARE_SHARES["indicators" if values is None else "values"]
    turns = jnp.sum(rarity.min() < jnp.array(limits, model.dtype))

    def move(seed: Array, turn: Array, present: Effects, logits: Rows) -> tuple[Effects, Rows]:
        signed, test, race = uniform(seed, turn, 3 * sd.size, model.dtype).reshape(3, *shape)
        length = SHORTEST_STEP + (LONGEST_STEP - SHORTEST_STEP) * jnp.abs(2 * signed - 1)
        shift = change = sd * jnp.where(signed < 0.5, -length, length)
        if values is not None:
            # The column that wins a race of exponentials, which the rarer is likelier to.
            winner = jnp.argmax(jnp.log(race) * rarity, axis=2, keepdims=True)
            shift = jnp.where(jnp.arange(shape[2])[None, None] == winner, shift, 0)
            change = product("wkc,lc->wkl", shift, values)
        # Each row's two parts nearly cancel, which keeps a long float32 sum accurate.
        rise = design.spread(jnp.expm1(change), term.factor)
        gain = totals(successes * rise - trials * jnp.log1p(jax.nn.sigmoid(logits) * rise))
        gain += passed * (change - jnp.expm1(change))
        loss = prior * shift * (present - mean + shift / 2)
        if values is not None:
            gain, test = (gain.sum(2) - loss.sum(2))[..., None], test[..., :1]
        else:
            gain -= loss
        accepted = jnp.log(test) < gain
        moved = logits + design.spread(jnp.where(accepted, change, 0), term.factor)
        return present + jnp.where(accepted, shift, 0), moved

    return lambda seed, effects, logits: lax.fori_loop(
        0, turns, lambda turn, now: move(seed, turn, *now), (effects, logits)
    )
