"""Pure samplers, and the parts of the models that they fit.

They take arrays and return arrays, and so work under `jit`, `vmap` and `scan`.
"""

from jaxrr.core.likelihoods.categorical import Cumulative, Sequential, StickBreaking
from jaxrr.core.model import Cells, Device, Factor, Model, Term
from jaxrr.core.priors.hyperpriors import HalfCauchy, HalfNormal, InverseGammaVariance, Uniform
from jaxrr.core.priors.over_waves import AutoRegressive, Exchangeable, Normal, RandomWalk, Stationary
from jaxrr.kernels.chain import run_chain
from jaxrr.kernels.gibbs.sweep import polya_gamma_gibbs
from jaxrr.kernels.nuts.sampler import nuts
from jaxrr.kernels.proportion.blocked import warner_blocked
from jaxrr.kernels.proportion.grid import warner_grid
from jaxrr.kernels.proportion.latent import warner_gibbs
from jaxrr.kernels.proportion.shares import shares_slice
from jaxrr.kernels.variational import variational
