"""Data to work with: the US states, the Household Pulse Survey, and a synthetic likeness of it."""

from jaxrr.datasets.codebook import RESPONSES, Response
from jaxrr.datasets.geography import state_adjacency, states
from jaxrr.datasets.household_pulse import census_cells, pulse, pulse_sizes
from jaxrr.datasets.synthetic import synthetic_cells, synthetic_panel

__all__ = [
    "RESPONSES",
    "Response",
    "census_cells",
    "pulse",
    "pulse_sizes",
    "state_adjacency",
    "states",
    "synthetic_cells",
    "synthetic_panel",
]
