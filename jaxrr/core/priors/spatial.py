"""The prior of a field that is smooth over a map."""

from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.graph import Graph
from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.priors.precisions import Field, Gaps, Hyper
from jaxrr.core.pytree import pytree


@pytree
class Icar(Prior):
    """An intrinsic conditional autoregression: each area's effect lies near its neighbours' mean.

    The effects sum to zero over each connected part of the map. An island's effect is independent,
    with the same SD. With an `Exchangeable` term for the same areas, this is the BYM2 model. A
    model may have one such term, which does not differ by wave or by step.

    Args:
        sd: the prior of the field's standard deviation in a typical area.
        graph: the map, from `Graph.of(areas, edges)`.
    """

    sd: Hyperprior
    graph: Graph

    def precision(self, hyper: Hyper, gaps: Gaps) -> Field:
        return Field(self.graph, hyper["sd"] ** 2)
