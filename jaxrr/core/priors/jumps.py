"""A prior under which a few effects lie far from where the rest would put them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxrr.core.priors.base import Prior, Root
from jaxrr.core.priors.hyperpriors import Hyperprior
from jaxrr.core.priors.independent import Exchangeable
from jaxrr.core.priors.precisions import Effects, Gaps, Hyper, Markov
from jaxrr.core.pytree import pytree, register_if_new
from jaxrr.errors import InputError

# An engine conditions on the indicators by adding them to the hyperparameters under this key, as
# zeros and ones shaped like the effects. They never reach a position.
JUMPED = "jumped"
# Of an innovation, as a share of a jump's size. The precision of a jump is what remains after the
# next wave's far larger one cancels, and float32 keeps two digits of it at this ratio.
LEAST_SD = 0.003


@pytree
class Jumps(Prior):
    """A Gaussian prior with rare jumps, which keeps an effect that really differs from shrinking.

    Each effect has the variance that `base` gives it or, with a small chance, that plus `size`².
    Over waves this is the variance of the innovation, so a jump fades as any other departure does.
    The hyperparameters are those of `base`. An innovation's variance v is taken as √(v² + floor²),
    with a floor of (0.003·`size`)², which keeps the precision matrix well conditioned.

    Args:
        base: a Gaussian prior of effects that are independent, or Markov chains over the waves.
        chance: that of a jump, for each effect and wave. It lies strictly between 0 and 1.
        size: the standard deviation of a jump, on the scale of the linear predictor.
    """

    base: Prior
    chance: ArrayLike = 0.01
    size: ArrayLike = 1.0
    gaussian = False

    def __post_init__(self) -> None:
        if isinstance(self.base, Prior):  # JAX also builds priors from placeholders
            register_if_new(self.base)

    @property
    def each_wave(self) -> bool:  # type: ignore[override]
        return self.base.each_wave

    @property
    def centre(self) -> ArrayLike:
        return self.base.centre

    @property
    def hyperpriors(self) -> dict[str, Hyperprior]:
        return self.base.hyperpriors

    def precision(self, hyper: Hyper, gaps: Gaps) -> Markov:
        """That given the indicators in `hyper`, or with no jumps if it has none."""
        calm = self.base.precision({k: one for k, one in hyper.items() if k != JUMPED}, gaps)
        if not (self.base.gaussian and isinstance(calm, Markov)):
            raise InputError(
                f"Jumps cannot be added to {type(self.base).__name__}. Give it a Gaussian prior "
                "such as Exchangeable or Stationary."
            )
        if calm.slope is not None:
            floor = self.added(jnp.full((), LEAST_SD**2, calm.variance.dtype))
            calm = Markov(floor * jnp.sqrt(1 + (calm.variance / floor) ** 2), calm.slope)
        return calm.widened(self.added(hyper[JUMPED])) if JUMPED in hyper else calm

    def added(self, jumped: Effects) -> Effects:
        """The variance that these indicators add to each effect's."""
        return jnp.asarray(self.size, jumped.dtype) ** 2 * jumped

    def log_density(self, effects: Effects, hyper: Hyper, gaps: Gaps) -> Array:
        """Of the effects and the indicators in `hyper`, or with those summed out if it has none."""
        if JUMPED in hyper:
            odds = self._prior_log_odds(effects.dtype)
            return super().log_density(effects, hyper, gaps) + odds * hyper[JUMPED].sum()
        return jnp.logaddexp(*self._log_densities(effects, hyper, gaps)).sum()

    def chances(self, effects: Effects, hyper: Hyper, gaps: Gaps) -> Effects:
        """Each effect's chance of being a jump, given the effects."""
        calm, jumping = self._log_densities(effects, hyper, gaps)
        return jax.nn.sigmoid(jumping - calm)

    def log_odds(self, variance: Array, linear: Array, precision: Array) -> Array:
        """Those of a jump, with the effect integrated out.

        Args:
            variance: that of the innovation e if it is no jump.
            linear, precision: of its log likelihood, linear·e − precision·e²/2.
        """
        kept = 1 / (1 + variance * precision)
        added = self.added(kept)
        gain = added * kept * linear**2 / (1 + added * precision) - jnp.log1p(added * precision)
        return self._prior_log_odds(linear.dtype) + gain / 2

    def _prior_log_odds(self, dtype: jnp.dtype) -> Array:
        return jax.scipy.special.logit(jnp.asarray(self.chance, dtype))

    def _log_densities(self, effects: Effects, hyper: Hyper, gaps: Gaps) -> tuple[Array, Array]:
        """Of each innovation together with no jump, and together with one."""
        calm = self.precision(hyper, gaps)
        squares = calm.innovations(effects - self.centre) ** 2
        wide = calm.variance + self.added(jnp.ones((), effects.dtype))
        without, with_one = (-(squares / one + jnp.log(one)) / 2 for one in (calm.variance, wide))
        return without, with_one + self._prior_log_odds(effects.dtype)

    def root(self, gaps: Gaps) -> Root | None:
        # Jumps are independent of each other only in the effects' own axes.
        return self.base.root(gaps) if isinstance(self.base, Exchangeable) else None

    def _bridge_variances(
        self,
        rng: np.random.Generator,
        variance: np.ndarray,
        next_variance: np.ndarray,
        next_slope: np.ndarray,
        surprise: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        # Either innovation may jump, so the surprise chooses among four cases by Gumbel's trick.
        into, out = np.indices((2, 2)).reshape(2, 4, *(1,) * surprise.ndim)
        added, odds = np.square(self.size), np.log(self.chance) - np.log1p(np.negative(self.chance))
        spread = next_variance + added * out + next_slope**2 * (variance + added * into)
        logs = odds * (into + out) - (surprise**2 / spread + np.log(spread)) / 2
        into, out = np.divmod((logs + rng.gumbel(size=logs.shape)).argmax(axis=0), 2)
        return variance + added * into, next_variance + added * out
