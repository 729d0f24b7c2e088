"""Pure samplers, and the parts of the models that they fit.

They take arrays and return arrays, and so work under `jit`, `vmap` and `scan`.
"""

from jaxrr.core.factors import Cells, Factor
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.core.likelihoods.categorical import Categorical, Cumulative, Sequential, StickBreaking
from jaxrr.core.likelihoods.randomized import Randomized
from jaxrr.core.model import Model, Position
from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.correlated import Correlated
from jaxrr.core.priors.graph import Graph
from jaxrr.core.priors.hyperpriors import (
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Hyperprior,
    InverseGammaVariance,
    StandardDeviation,
    Uniform,
)
from jaxrr.core.priors.independent import Exchangeable, Normal, StudentT
from jaxrr.core.priors.jumps import Jumps
from jaxrr.core.priors.over_waves import AutoRegressive, RandomWalk, Stationary
from jaxrr.core.priors.precisions import Dense, Field, Markov
from jaxrr.core.priors.spatial import Icar
from jaxrr.core.terms import INTERCEPT, Multiplier, Term
from jaxrr.kernels.chain import run_chain
from jaxrr.kernels.gibbs.sweep import polya_gamma_gibbs
from jaxrr.kernels.nuts.sampler import nuts
from jaxrr.kernels.proportion.blocked import warner_blocked
from jaxrr.kernels.proportion.grid import warner_grid
from jaxrr.kernels.proportion.latent import warner_gibbs
from jaxrr.kernels.proportion.shares import shares_slice
from jaxrr.kernels.variational import variational
from jaxrr.linalg.nesting import with_nesting

__all__ = [
    "AutoRegressive",
    "Categorical",
    "Cells",
    "Correlated",
    "Cumulative",
    "Dense",
    "Exchangeable",
    "Factor",
    "Field",
    "Graph",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Hyperprior",
    "INTERCEPT",
    "Icar",
    "InverseGammaVariance",
    "Jumps",
    "Likelihood",
    "Markov",
    "Model",
    "Multiplier",
    "Normal",
    "Position",
    "Prior",
    "RandomWalk",
    "Randomized",
    "Sequential",
    "StandardDeviation",
    "Stationary",
    "StickBreaking",
    "StudentT",
    "Term",
    "Uniform",
    "nuts",
    "polya_gamma_gibbs",
    "run_chain",
    "shares_slice",
    "variational",
    "warner_blocked",
    "warner_gibbs",
    "warner_grid",
    "with_nesting",
]
