"""The update of a term's variances and correlations, in a partially non-centred parametrisation.

Given the Pólya-Gamma variables and the other terms, the likelihood of a term's effects is
Gaussian. Were its precision diagonal, a scalar filter over waves would integrate the effects out
exactly. So the effects are whitened by that filter, the hyperparameters are slice sampled with
the whitened effects held fixed, and the effects are rebuilt. The off-diagonal part enters the
slice's density, which keeps the step exact. Correlated slopes are integrated out level by level.
"""

from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.precisions import Dense, Effects, Gaps, Hyper, Markov, lagged
from jaxrr.kernels.gibbs.slices import CANDIDATES, Candidates, slice_each
from jaxrr.linalg.cholesky import small_inverse_roots, total
from jaxrr.platforms import short_scan

# A term's effects under every candidate at once. The last candidate is the present value.
Tried = Float[Array, "wave effect #candidate"]


class Evidence(NamedTuple):
    """The log likelihood linear·x − x'(diag(precision) + rest)x/2 of a term's effects x."""

    linear: Effects
    precision: Effects
    rest: Float[Array, "wave step column column"] | None = None

    @classmethod
    def of(cls, linear: Effects, precision: Float[Array, "wave step column column"]) -> "Evidence":
        """Split a dense precision into its diagonal and the rest."""
        size = linear.shape[2]
        diagonal = lax.collapse(precision, 2)[..., :: size + 1]
        return cls(linear, jnp.maximum(diagonal, 0), jnp.where(np.eye(size) > 0, 0, precision))


class _Filtered(NamedTuple):
    """effects[t] | effects[t − 1], data ~ N(offset + slope·effects[t − 1], sd²)."""

    offset: Tried
    slope: Tried | None
    sd: Tried
    log_evidence: Tried

    def whiten(self, effects: Tried) -> Tried:
        """Under the present hyperparameters."""
        mean = self.offset[..., -1:]
        if self.slope is not None:
            mean += self.slope[..., -1:] * lagged(effects)
        return (effects - mean) / self.sd[..., -1:]

    def rebuild(self, white: Tried) -> Tried:
        fresh = self.offset + self.sd * white
        if self.slope is None:
            return fresh

        def forward(before: Array, wave: tuple[Array, Array]) -> tuple[Array, Array]:
            now = wave[0] + wave[1] * before
            return now, now

        return short_scan(forward, jnp.zeros_like(fresh[0]), (fresh, self.slope))[1]


def with_later_waves(prior: Markov, linear: Array, precision: Array) -> tuple[Array, Array]:
    """The backward information filter: each wave's evidence, with that of the later ones."""
    if prior.slope is None:
        return linear, precision

    def backward(later: Array, wave: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        own, slopes, variance = wave
        both = own + later
        return both * slopes / (1 + variance * both[1])[None], both

    own, slopes = jnp.stack([linear, precision], 1), jnp.stack([prior.slope, prior.slope**2], 1)
    shape = jnp.broadcast_shapes(linear.shape, prior.slope.shape, prior.variance.shape)
    nothing = jnp.zeros((2, *shape[1:]), linear.dtype)
    both = short_scan(backward, nothing, (own, slopes, prior.variance), reverse=True)[1]
    return both[:, 0], both[:, 1]


def _filter(prior: Markov, linear: Tried, precision: Tried) -> _Filtered:
    variance, (linear, precision) = prior.variance, with_later_waves(prior, linear, precision)
    kept = 1 / (1 + variance * precision)
    offset = variance * kept * linear
    slope = None if prior.slope is None else prior.slope * kept
    return _Filtered(
        offset, slope, jnp.sqrt(variance * kept), (offset * linear + jnp.log(kept)) / 2
    )


def update_hyper(
    candidates: dict[str, Candidates],
    prior: Prior,
    gaps: Gaps,
    effects: Effects,
    evidence: Evidence,
    added: Effects | None = None,
) -> tuple[Hyper, Effects]:
    """Move each hyperparameter of a `Markov` prior in turn, and the term's effects with them.

    Args:
        candidates: of the hyperparameters, whose last are the present values.
        prior, gaps, effects: the term's.
        evidence: the likelihood of its effects.
        added: the variance that jumps add to each effect's.
    """
    groups = len(effects) if prior.each_wave else 1
    present, linear, precision = (
        part.reshape(len(effects), -1, 1) for part in (effects, *evidence[:2])
    )
    added = None if added is None else added.reshape(present.shape)

    def filtered(tried: Hyper) -> _Filtered:
        return _filter(cast(Markov, prior.precision(tried, gaps)).widened(added), linear, precision)

    def by_group(density: Tried) -> Array:
        return total(density.reshape(groups, -1, CANDIDATES), 1)

    if evidence.rest is None:
        # The effects are integrated out exactly, so only the chosen candidate's are rebuilt.
        # Differences from the present density keep a long float32 sum accurate.
        before = filtered({name: one.values[:, None, -1:] for name, one in candidates.items()})
        hyper, _ = slice_each(
            candidates,
            lambda tried, _: (by_group(filtered(tried).log_evidence - before.log_evidence), None),
        )
        return hyper, filtered(hyper).rebuild(before.whiten(present)).reshape(effects.shape)

    def evaluate(tried: Hyper, present: Tried) -> tuple[Array, Tried]:
        conditional = filtered(tried)
        moved = conditional.rebuild(conditional.whiten(present))
        columns = moved.reshape(*effects.shape, -1)
        pulled = jnp.matmul(cast(Array, evidence.rest), columns, precision="highest")
        return by_group(conditional.log_evidence - moved * pulled.reshape(moved.shape) / 2), moved

    hyper, present = slice_each(candidates, evaluate, present)
    return hyper, present.reshape(effects.shape)


def update_covariance(
    candidates: dict[str, Candidates],
    prior: Prior,
    effects: Effects,
    linear: Effects,
    precision: Float[Array, "slope slope step level"],
) -> tuple[Hyper, Effects]:
    """The same for a term with several slopes, whose likelihood is dense within each level."""
    size, gaps = len(effects), jnp.zeros((1, 1, 1), effects.dtype)
    linear, own = linear.reshape(size, -1, 1), precision.reshape(size, size, -1, 1)

    def times(matrix: Array, vector: Array) -> Array:
        return sum(
            (matrix[:, at] * vector[at][None] for at in range(1, size)), matrix[:, 0] * vector[:1]
        )

    def evaluate(tried: Hyper, present: Tried) -> tuple[Array, Tried]:
        posterior = own + cast(Array, (dense := prior.precision(tried, gaps)).across_slopes())
        inverse = small_inverse_roots(posterior)  # C⁻¹, where C·C' is the posterior precision
        white_mean = times(inverse, linear)
        white = times(inverse[..., -1:], times(posterior[..., -1:], present)) - white_mean[..., -1:]
        roots = sum(
            jnp.log(inverse[at, at] / cast(Dense, dense).root[at, at]) for at in range(size)
        )
        density = (roots + (white_mean**2).sum(axis=0) / 2).sum(axis=0, keepdims=True)
        return density, times(inverse.swapaxes(0, 1), white_mean + white)

    hyper, present = slice_each(candidates, evaluate, effects.reshape(size, -1, 1))
    return hyper, present.reshape(effects.shape)
