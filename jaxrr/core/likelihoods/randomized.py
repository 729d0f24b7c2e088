"""The likelihood of answers that came through a randomized-response design."""

import jax.numpy as jnp
from jaxtyping import Float

from jaxrr.core.factors import ARM, Cells
from jaxrr.core.likelihoods.base import Scalars, Steps
from jaxrr.core.likelihoods.categorical import Categorical, Categories, floored_log
from jaxrr.core.priors.hyperpriors import Hyperprior, Uniform
from jaxrr.core.pytree import Leaf, pytree, register_if_new


@pytree
class Randomized(Categorical):
    """P(answer | truth) is base + nuisance · slope, and the truth has a likelihood of its own.

    Its `probabilities` and `moments` are those of the truth, which is what estimates are of. With
    several arms, the cells' index has each one's "arm".

    Args:
        truth: the categorical likelihood of the true answers.
        base: [arm, answer, truth].
        slope: likewise, for a design with a second unknown. That `nuisance` is uniform on (0, 1).
    """

    truth: Categorical
    base: Float[Leaf, "arm answer truth"]
    slope: Float[Leaf, "arm answer truth"] | None = None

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

    def probabilities(self, logits: Steps) -> Categories:
        return self.truth.probabilities(logits)

    def log_answers(self, cells: Cells, logits: Steps, hyper: Scalars) -> Categories:
        matrix = jnp.asarray(self.base, logits.dtype)
        if self.slope is not None:
            matrix += hyper["nuisance"] * jnp.asarray(self.slope, logits.dtype)
        matrix = matrix.T[..., cells.index[ARM]] if len(matrix) > 1 else matrix.T
        parts = zip(matrix, self.probabilities(logits), strict=True)
        nothing = jnp.zeros((), logits.dtype)
        return floored_log(sum((given * truth[None] for given, truth in parts), nothing))
