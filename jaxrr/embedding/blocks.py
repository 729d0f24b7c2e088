"""The Pólya-Gamma sweep as one block of NumPyro's `Gibbs`.

`observe` hands nothing back, so no other site can depend on the model's parameters. Their
conditional is then the model's own posterior, which the sweep leaves unchanged.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro.infer.gibbs import CustomGibbs, CustomGibbsState, conditioned, with_conditioning

from jaxrr.core.model import Model, Position
from jaxrr.core.priors import hyperpriors
from jaxrr.errors import InputError
from jaxrr.kernels.gibbs.sweep import GibbsState, polya_gamma_gibbs

MODEL = "jaxrr model"  # where the likelihood's site carries it


def observe(name: str, model: Model) -> None:
    """Add a model's parameters and likelihood to a NumPyro model, as sites named `name.term`.

    Args:
        name: what the names of its sites begin with.
        model: any of its arrays, its priors' too, may depend on your other sites.
    """
    if not model.family.binomial:
        raise InputError(
            "Gibbs needs a Sequential or StickBreaking family, and no randomized answers."
        )
    sites, start = _site_names(name, model), model.initial_position()
    # These sites only say where the parameters live and start. Their density comes after.
    effects = {
        term: numpyro.sample(site, dist.Normal(start.effects[term], 0.01).mask(False))
        for term, site in sites.effects.items()
    }
    hypers = {
        term: {
            key: _hyperparameter(sites.hypers[term][key], prior, start.hypers[term][key])
            for key, prior in priors.items()
        }
        for term, priors in model.hyperpriors.items()
    }
    density = model.log_prior(effects, hypers) + model.log_likelihood(Position(effects, hypers))
    _factor(name, density, {MODEL: model})


def _factor(site: str, density: Array, notes: dict[str, Any]) -> None:
    """`numpyro.factor`, which takes no notes, and fails after some orders of importing ArviZ 1."""
    numpyro.sample(site, dist.Unit(density), obs=jnp.zeros(0), infer={"is_auxiliary": True} | notes)


def gibbs_block(
    program: Callable[..., Any], name: str
) -> tuple[CustomGibbs, Callable[[dict[str, Any]], list[str]]]:
    """Make a block for NumPyro's `Gibbs`: a kernel, and the sites that it updates.

    Args:
        program: the NumPyro model.
        name: the one that it passes to `observe`.
    """
    return _Sweep(program, name), lambda trace: jax.tree.leaves(
        _site_names(name, _observed(trace, name))
    )


class _Sweep(CustomGibbs):
    def __init__(self, program: Callable[..., Any], name: str) -> None:
        self._program, self._name = conditioned(program), name

    def sample(
        self, state: CustomGibbsState, model_args: Any, model_kwargs: Any
    ) -> CustomGibbsState:
        given = with_conditioning(model_kwargs, state.z)
        trace = numpyro.handlers.trace(self._program).get_trace(*model_args, **given)
        model = _observed(trace, self._name)
        sites, (key, sweep_key) = _site_names(self._name, model), jax.random.split(state.rng_key)
        present = GibbsState(jax.tree.map(state.z.get, sites))
        moved = polya_gamma_gibbs(model).step(sweep_key, present)[0].position
        values = zip(jax.tree.leaves(sites), jax.tree.leaves(moved), strict=True)
        return CustomGibbsState(dict(values), key)


def _observed(trace: dict[str, Any], name: str) -> Model:
    if MODEL not in trace.get(name, {}).get("infer", {}):
        raise InputError(f"The NumPyro model never calls observe({name!r}, ...). Use one name.")
    return trace[name]["infer"][MODEL]


def _site_names(name: str, model: Model) -> Any:
    """Laid out as a position is."""
    effects: dict[str, Any] = {term.name: f"{name}.{term.name}" for term in model.terms}
    hypers: dict[str, Any] = {
        term: {key: f"{name}.{term}_{key}" for key in priors}
        for term, priors in model.hyperpriors.items()
    }
    return Position(effects, hypers)


def _hyperparameter(site: str, prior: hyperpriors.Hyperprior, start: Array) -> Array:
    """With its whole density, whose constant may depend on the user's sites."""
    match prior:
        case hyperpriors.Uniform(low, high):
            return jnp.asarray(numpyro.sample(site, dist.Uniform(low, high).expand(start.shape)))
        case hyperpriors.HalfNormal(scale):
            density: dist.Distribution = dist.HalfNormal(scale)
        case hyperpriors.HalfCauchy(scale):
            density = dist.HalfCauchy(scale)
        case hyperpriors.InverseGammaVariance(shape, rate):
            root = dist.transforms.PowerTransform(0.5)
            density = dist.TransformedDistribution(dist.InverseGamma(shape, rate), root)
        case _:
            raise InputError(f"NumPyro has no twin of {type(prior).__name__}, the prior of {site}.")
    value = jnp.asarray(numpyro.sample(site, dist.LogNormal(jnp.log(start), 0.1).mask(False)))
    _factor(f"{site} prior", jnp.sum(density.log_prob(value)), {})
    return value
