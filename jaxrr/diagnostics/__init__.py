"""Summaries and convergence checks of NumPy draws shaped [chain, draw, ...]."""

from jaxrr.diagnostics.coda import geweke, spectral_size
from jaxrr.diagnostics.ranks import effective_size, hpd, r_hat, summarise

__all__ = ["effective_size", "geweke", "hpd", "r_hat", "spectral_size", "summarise"]
