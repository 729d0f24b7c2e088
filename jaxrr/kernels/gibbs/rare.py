"""Metropolis steps on the binomial likelihood itself, for effects that decide a rare answer.

Where an answer is rare, ω holds far more information than the data do, so steps given ω are short.
These steps come before ω is drawn, and move terms whose prior is known. Effects that share no row
are proposed together and accepted apart: all those of an indicator term, or one column of a valued
term in each step and wave.
"""

import functools
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxrr.core.priors.precisions import Effects, Markov
from jaxrr.core.rarity import MOST_STEPS, by_effect, known_terms, share_of, steps_for, values_of
from jaxrr.core.terms import Term
from jaxrr.linalg.cholesky import product
from jaxrr.linalg.design_matrix import DesignMatrix, Rows
from jaxrr.platforms import Tuning, tuned
from jaxrr.random.uniform import seeds_from, uniform

# In standard deviations. Never proposing a short step nearly doubles a random walk's efficiency
# (Yang and Rodríguez, 2013).
SHORTEST_STEP, LONGEST_STEP = 1.2, 3.2
MOST_CHANGE = 15.0  # in a logit; past it a move's gain rounds or overflows in one direction only

Move = Callable[[Array, Effects, Rows], tuple[Effects, Rows]]
Update = Callable[[Array, dict[str, Effects], Rows], tuple[dict[str, Effects], Rows]]


def rare_update(design: DesignMatrix, trials: Rows, successes: Rows) -> Update:
    """`update(seed, effects, logits)`, for the largest indicator term and every valued one."""
    terms = (term for term in known_terms(design.model) if term.name not in design.model.common)
    moves = {term.name: _moves(design, trials, successes, term) for term in terms}

    def update(
        seed: Array, effects: dict[str, Effects], logits: Rows
    ) -> tuple[dict[str, Effects], Rows]:
        effects = dict(effects)
        for (name, move), own_seed in zip(moves.items(), seeds_from(seed, len(moves)), strict=True):
            effects[name], logits = move(own_seed, effects[name], logits)
        return effects, logits

    return update


def _moves(design: DesignMatrix, trials: Rows, successes: Rows, term: Term) -> Move:
    model, factor = design.model, design.model.factors[term.factor]
    shape, values = model.shape(term), values_of(model, term)
    variance = cast(Markov, model.prior_precision(term, {})).variance

    def totals(rows: Rows) -> Array:
        return design.totals(rows, term.factor, (*shape[:2], factor.levels))

    mean, prior = (jnp.broadcast_to(x, shape) for x in (term.prior.centre, 1 / variance))
    passed, reached = totals(successes), by_effect(totals(trials), values)
    share = share_of(by_effect(passed, values), reached)
    rarity = jnp.minimum(share, 1 - share)
    sd = ((reached + 1) * share * (1 - share) + prior) ** -0.5
    if values is not None:
        sd = jnp.minimum(sd, MOST_CHANGE / LONGEST_STEP / jnp.abs(values).max(axis=0)[None, None])
    turns = steps_for(term, share)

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

    traced_once = jax.jit(move)

    def moves(tuning: Tuning, seed: Array, *now: Array) -> tuple[Effects, Rows]:
        def step(turn: Array, now: tuple) -> tuple:
            return traced_once(seed, turn, *now)

        if tuning.fixed_loops:
            return lax.fori_loop(0, MOST_STEPS, step, now, unroll=True)
        return lax.fori_loop(0, turns, step, now)

    return functools.partial(tuned, moves)
