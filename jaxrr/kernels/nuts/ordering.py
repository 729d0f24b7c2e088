"""Cutpoints that stay in order, as a Gaussian location and the logs of the gaps between them.

The cumulative family has one term that differs by step. For the other families, which need no
order, everything here leaves the effects as they are.
"""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array

from jaxrr.core.factors import Cells
from jaxrr.core.model import Model
from jaxrr.core.priors.precisions import Effects


def located(model: Model) -> Model:
    """The model of one logit a cell, which the cutpoints' locations share with the other terms."""
    if not model.ordered:
        return model
    terms = tuple(replace(term, by_step=False) for term in model.terms)
    return replace(model, terms=terms, cells=Cells(model.cells.counts[:2], model.cells.index))


def split(model: Model, effects: dict[str, Effects]) -> tuple[dict[str, Effects], dict[str, Array]]:
    """The effects of `located(model)`, and the log gaps. Tied cutpoints are moved one apart."""
    locations, log_gaps = dict(effects), {}
    for name in model.ordered:
        locations[name] = (effects[name] * _shares(model)).sum(axis=1, keepdims=True)
        gaps = -jnp.diff(effects[name], axis=1)
        log_gaps[name] = jnp.log(jnp.where(gaps > 0, gaps, 1))
    return locations, log_gaps


def join(
    model: Model, locations: dict[str, Effects], log_gaps: dict[str, Array]
) -> tuple[dict[str, Effects], Array]:
    """The inverse of `split`, and the log of its Jacobian."""
    effects, log_jacobian = dict(locations), jnp.zeros((), model.dtype)
    for name in model.ordered:
        falls = jnp.pad(jnp.cumsum(jnp.exp(log_gaps[name]), axis=1), ((0, 0), (1, 0), (0, 0)))
        effects[name] += (falls * _shares(model)).sum(axis=1, keepdims=True) - falls
        log_jacobian += log_gaps[name].sum()
    return effects, log_jacobian


def _shares(model: Model) -> Array:
    """Each cutpoint's share of the information, which makes location and gaps uncorrelated."""
    counts = jnp.asarray(model.cells.counts, model.dtype).sum(axis=1) + 1
    below = jnp.cumsum(counts)[:-1] / counts.sum()
    information = below * (1 - below) * (counts[:-1] + counts[1:])
    return (information / information.sum())[None, :, None]
