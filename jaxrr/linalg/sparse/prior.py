"""The prior precision of a model's effects in sparse form, and the constraints on a field."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.sparse as sparse

from jaxrr.core.model import Model
from jaxrr.core.priors.precisions import Field, Hyper
from jaxrr.core.pytree import Leaf
from jaxrr.core.terms import Term
from jaxrr.linalg.sparse.ordering import Ordering


class PriorEntries(NamedTuple):
    """The entries of one term's prior precision. A kind that it lacks is None."""

    diagonal: Leaf = None  # shaped like the effects
    over_waves: Leaf = None  # likewise, for each effect with its own value in the wave before
    across_slopes: Leaf = None  # [slope, slope, step, 1]
    neighbours: Leaf = None  # [1, step, edge]

    @classmethod
    def of(cls, model: Model, term: Term, hyper: Hyper) -> "PriorEntries":
        """Those of this term of the model, given its hyperparameters. It works under `jit`."""
        precision = model.prior_precision(term, hyper)
        if isinstance(precision, Field):
            graph, variance = precision.graph, precision.variance
            diagonal, weights = graph.degrees + graph.ridge, jnp.asarray(graph.weights)
            return cls(diagonal[None, None] / variance, neighbours=-weights[None, None] / variance)
        bands = precision.bands(model.shape(term)) or (None, None)
        return cls(bands[0], bands[1], precision.across_slopes())


def prior_precision(
    ordering: Ordering, priors: dict[str, PriorEntries], of_likelihood: np.ndarray
) -> sparse.csr_array:
    """The prior precision of all the parameters.

    Args:
        ordering: the model, and the places of its parameters.
        priors: each term's entries, by its name.
        of_likelihood: the prior precision of each of the likelihood's hyperparameters.
    """
    last = np.arange(ordering.effects, ordering.size)
    found = [(of_likelihood, last, last)]

    def add_pair(values: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
        found.extend([(values, first, second), (values, second, first)])

    for term in ordering.model.terms:
        entries, places = priors[term.name], ordering.places[term.name]
        if entries.diagonal is not None:
            found.append((entries.diagonal, places, places))
        if entries.over_waves is not None:
            add_pair(entries.over_waves[1:], places[1:], places[:-1])
        if entries.across_slopes is not None:
            found.append((entries.across_slopes, places[:, None], places[None]))
        if (graph := term.prior.graph) is not None:
            add_pair(entries.neighbours, *(places[..., end] for end in np.asarray(graph.edges).T))
    flat = ([one.ravel() for one in np.broadcast_arrays(*triple)] for triple in found)
    values, rows, columns = map(np.concatenate, zip(*flat, strict=True))
    return sparse.csr_array((values.astype(float), (rows, columns)), (ordering.size,) * 2)


def constraints(ordering: Ordering) -> sparse.csr_array:
    """[constraint, parameter]: the sums that are zero, one for each step and part of a map."""
    rows = [sparse.csr_array((0, ordering.size))]
    for term in ordering.model.terms:
        if (graph := term.prior.graph) is not None:
            linked = (part := np.asarray(graph.part)) < graph.parts
            for places in ordering.places[term.name][0]:
                entries = np.ones(linked.sum()), (part[linked], places[linked])
                rows.append(sparse.csr_array(entries, (graph.parts, ordering.size)))
    return sparse.vstack(rows, format="csr")
