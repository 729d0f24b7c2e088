"""Pure samplers: arrays in, arrays out, under `jit`, `vmap` and `scan`."""

from jaxrr._lazy import lazy_names

_HOMES = {
    "AutoRegressive": "priors",
    "Cells": "model",
    "Cumulative": "families",
    "Device": "model",
    "Exchangeable": "priors",
    "Factor": "model",
    "HalfCauchy": "hyperpriors",
    "HalfNormal": "hyperpriors",
    "InverseGammaVariance": "hyperpriors",
    "Model": "model",
    "Normal": "priors",
    "RandomWalk": "priors",
    "Sequential": "families",
    "Stationary": "priors",
    "StickBreaking": "families",
    "Term": "model",
    "Uniform": "hyperpriors",
    "nuts": "no_u_turn",
    "polya_gamma_gibbs": "gibbs",
    "run_chain": "chain",
    "shares_slice": "shares",
    "variational": "gaussian_bound",
    "warner_blocked": "warner_collapsed",
    "warner_gibbs": "warner_latent",
    "warner_grid": "warner_cells",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
