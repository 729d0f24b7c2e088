"""Likelihoods, priors and terms as a user would write them, as plain classes and dataclasses."""

from __future__ import annotations

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy import stats

import jaxrr
from jaxrr import kernels


@dataclass
class Gaussian(kernels.Likelihood):
    sigma: kernels.Hyperprior = kernels.HalfNormal(5.0)

    def log_probability(self, response, predictor, hyper):
        return stats.norm.logpdf(response, predictor, hyper["sigma"])

    def moments(self, predictor, hyper):
        return predictor, hyper["sigma"] ** 2

    def sample(self, key, cells, predictor, hyper):
        return predictor[0] + hyper["sigma"] * jax.random.normal(key, predictor[0].shape)

    def augment(self, key, cells, predictor, hyper):
        weights, values = cells.counts / jnp.array([[hyper["sigma"] ** 2], [1]])
        return weights, weights * values


class Poisson(kernels.Likelihood):
    def log_probability(self, response, predictor, hyper):
        return stats.poisson.logpmf(response, jnp.exp(predictor))

    def moments(self, predictor, hyper):
        return jnp.exp(predictor), jnp.exp(predictor)


class Cloglog(kernels.Categorical):
    def probabilities(self, logits):
        none = jnp.exp(-jnp.exp(logits[0]))
        return jnp.stack([none, 1 - none])


class Floored(kernels.Prior):
    """Independent effects whose variance is never less than a floor."""

    def __init__(self, least_sd):
        self.floor, self.spread = np.array(least_sd**2), kernels.HalfNormal(2.0)

    def precision(self, hyper, gaps):
        return kernels.Markov(self.floor + hyper["spread"] ** 2)


@dataclass(frozen=True)
class Season(jaxrr.TableTerm):
    period: float = 12.0
    name = "season"
    columns = ("month",)
    prior = kernels.Normal(0.0, 2.0)

    def basis(self, table):
        angle = 2 * np.pi * table["month"] / self.period
        return pd.DataFrame({"sin": np.sin(angle), "cos": np.cos(angle)})


class Interviewers(jaxrr.TableTerm):
    name, columns, prior = "interviewers", ["interviewer"], Floored(0.1)


def people(rows=600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "area": rng.integers(6, size=rows),
            "interviewer": rng.choice(list("abcde"), rows),
            "month": rng.integers(12, size=rows),
            "x": rng.normal(size=rows),
            "weight": rng.uniform(1, 5, rows),
            "exposure": rng.uniform(1, 9, rows),
        }
    )
    mean = 0.5 * table.x + 0.3 * table.area + np.sin(np.pi * table.month / 6)
    return table.assign(
        y=50 + mean + rng.normal(0, 1.5, rows),
        events=rng.poisson(table.exposure * np.exp(0.5 * table.x - 1)),
        yes=rng.random(rows) < 1 - np.exp(-np.exp(0.5 * table.x - 1)),
    )
