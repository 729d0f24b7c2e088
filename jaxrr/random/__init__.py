"""Vectorised variates that are fast enough for the inner loop of a sampler."""

from jaxrr.random.pg_draws import jumps_bound, polya_gamma, polya_gamma_sampler

__all__ = ["jumps_bound", "polya_gamma", "polya_gamma_sampler"]
