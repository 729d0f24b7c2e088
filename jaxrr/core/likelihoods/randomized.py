"""The likelihood of answers that came through a randomized-response design."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxrr.core.factors import ARM, Cells
from jaxrr.core.likelihoods.base import Augmenter, Scalars, Steps
from jaxrr.core.likelihoods.categorical import Categorical, Categories, floored_log
from jaxrr.core.priors.hyperpriors import Hyperprior, Uniform
from jaxrr.core.pytree import Leaf, pytree, register_if_new, static
from jaxrr.random import polya_gamma_sampler
from jaxrr.random.binomials import binomial
from jaxrr.random.rejection import page_like
from jaxrr.random.uniform import as_key, seeds


@pytree
class Randomized(Categorical):
    """P(answer | truth) is base + nuisance · slope, and the truth has a likelihood of its own.

    Its `probabilities` and `moments` are those of the truth, which is what estimates are of. With
    several arms, the cells' index has each one's "arm".

    Args:
        truth: the categorical likelihood of the true answers.
        base: [arm, answer, truth].
        slope: likewise, for a design with a second unknown. That `nuisance` is uniform on (0, 1).
        unweighted: whether every count is a whole number of answers. The Gibbs sampler can then
            fit a binary trait, by drawing the true answers. Weights allow no such augmentation.
    """

    truth: Categorical
    base: Float[Leaf, "arm answer truth"]
    slope: Float[Leaf, "arm answer truth"] | None = None
    unweighted: bool = static(default=False)
    least_effects_for_gibbs = 1000  # with fewer, NUTS's short paths beat drawing the true answers

    def __post_init__(self) -> None:
        if isinstance(self.truth, Categorical):
            register_if_new(self.truth)

    @property
    def separate(self) -> bool:  # type: ignore[override]
        return self.truth.separate

    @property
    def ordered(self) -> bool:  # type: ignore[override]
        return self.truth.ordered

    @property
    def hyperpriors(self) -> dict[str, Hyperprior]:
        return {} if self.slope is None else {"nuisance": Uniform(0.0, 1.0)}

    @property
    def augmented(self) -> bool:
        return self.unweighted and self.truth.binomial and self.base.shape[-1] == 2

    def for_counts(self, counts: np.ndarray) -> "Randomized":
        return replace(self, unweighted=np.array_equal(counts, counts.round()))

    def probabilities(self, logits: Steps) -> Categories:
        return self.truth.probabilities(logits)

    def log_answers(self, cells: Cells, logits: Steps, hyper: Scalars) -> Categories:
        return floored_log(jnp.stack(list(map(sum, self._joint(cells, logits, hyper)))))

    def augmenter(self, cells: Cells) -> Augmenter:
        """Each true answer is drawn, and Pólya-Gamma variables for the logistic model of those."""
        draw_omega = polya_gamma_sampler(cells.counts.sum(axis=0).astype(jnp.float32))
        single = cells.counts.max() <= 1

        def augment(key: Array, logits: Steps, hyper: Scalars) -> tuple[Steps, Steps]:
            for_truths, for_omega = seeds(key, (2,))
            no, yes = map(jnp.stack, zip(*self._joint(cells, logits, hyper), strict=True))
            chance = jnp.where(yes > 0, yes / (no + yes), 0)
            had = sum(lax.cond(single, _bernoulli, binomial, for_truths, cells.counts, chance))
            trials, successes = self.truth.binomials(
                jnp.stack([cells.counts.sum(axis=0) - had, had])
            )
            omega = draw_omega(as_key(for_omega), logits[0].astype(jnp.float32))
            return omega[None], successes - trials / 2

        return augment

    def _joint(self, cells: Cells, logits: Steps, hyper: Scalars) -> list[list[Array]]:
        """P(answer and truth) in each cell, as lists by answer and truth, which fuse on a CPU."""
        matrix = jnp.asarray(self.base, logits.dtype)
        if self.slope is not None:
            matrix += hyper["nuisance"] * jnp.asarray(self.slope, logits.dtype)
        arm, truths = cells.index[ARM] if len(matrix) > 1 else 0, self.probabilities(logits)
        return [
            [given[arm] * truth for given, truth in zip(row, truths, strict=True)]
            for row in matrix.transpose(1, 2, 0)
        ]


def _bernoulli(seed: Array, trials: Array, chance: Array) -> Array:
    """A binomial of one trial or none, which is many times quicker."""
    return jnp.where(page_like(seed, 0, chance) < chance, trials, 0)
