"""A Metropolis step for intercepts and cutpoints, on the binomial likelihood itself.

Where an answer is rare, ω holds far more information than the data do, so steps given ω are short.
This step comes before ω is drawn. Every row has just one effect of an indicator term, so all of
them are proposed together and accepted apart.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxrr.kernels.design import Design, Rows
from jaxrr.kernels.priors import Effects, Normal
from jaxrr.random.uniform import uniform_page

# In standard deviations. Never proposing a short step nearly doubles a random walk's efficiency
# (Yang and Rodríguez, 2013).
SHORTEST_STEP, LONGEST_STEP = 1.2, 3.2
RARE_SHARES = (0.1, 0.04)  # a sweep takes a step for each of these that the rarest answer is below

Update = Callable[[Array, dict[str, Effects], Rows], tuple[dict[str, Effects], Rows]]


def intercepts_update(design: Design, trials: Rows, successes: Rows) -> Update:
    """`update(seed, effects, logits)`, for the largest indicator term whose prior is known."""
    model = design.model
    terms = [t for t in model.terms if t.columns is None and isinstance(t.prior, Normal)]
    if not terms:
        return lambda seed, effects, logits: (effects, logits)
    term = max(terms, key=lambda term: math.prod(model.shape(term)))
    shape, variance = model.shape(term), model.transition(term, {}).variance

    def totals(rows: Rows) -> Effects:
        return design.totals(rows, term.factor, shape)

    mean, prior = (jnp.broadcast_to(x, shape) for x in (term.prior.centre, 1 / variance))
    passed, reached = totals(successes), totals(trials)
    share = (passed + 0.5) / (reached + 1)
    sd = ((reached + 1) * share * (1 - share) + prior) ** -0.5
    turns = jnp.sum(jnp.minimum(share, 1 - share).min() < jnp.array(RARE_SHARES, model.dtype))

    def move(seed: Array, turn: Array, present: Effects, logits: Rows) -> tuple[Effects, Rows]:
        signed, test = uniform_page(seed, turn, 2 * sd.size, model.dtype).reshape(2, *shape)
        length = SHORTEST_STEP + (LONGEST_STEP - SHORTEST_STEP) * jnp.abs(2 * signed - 1)
        shift = sd * jnp.where(signed < 0.5, -length, length)
        # Each row's two parts nearly cancel, which keeps a long float32 sum accurate.
        rise = design.spread(jnp.expm1(shift), term.factor)
        gain = totals(successes * rise - trials * jnp.log1p(jax.nn.sigmoid(logits) * rise))
        gain += passed * (shift - jnp.expm1(shift)) - prior * shift * (present - mean + shift / 2)
        shift = jnp.where(jnp.log(test) < gain, shift, 0)
        return present + shift, logits + design.spread(shift, term.factor)

    def update(
        seed: Array, effects: dict[str, Effects], logits: Rows
    ) -> tuple[dict[str, Effects], Rows]:
        start = (effects[term.name], logits)
        moved, logits = lax.fori_loop(0, turns, lambda turn, now: move(seed, turn, *now), start)
        return effects | {term.name: moved}, logits

    return update
