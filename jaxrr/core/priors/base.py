"""The interface of a prior of effects."""

from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxrr.core.priors.graph import Graph
from jaxrr.core.priors.hyperpriors import Hyperprior, hyperpriors_of
from jaxrr.core.priors.precisions import Effects, Gaps, Hyper, Markov, PriorPrecision
from jaxrr.core.pytree import Leaf


class Root(NamedTuple):
    """effects = matrix·white, in which the likelihood of `white` is nearly diagonal."""

    matrix: Float[Leaf, "wave wave"]
    inverse: Float[Leaf, "wave wave"]


class Prior:
    """A Gaussian prior of a term's effects, given hyperparameters that have priors of their own.

    A new prior defines `precision`. Each of its attributes that is a `Hyperprior` declares a
    hyperparameter of that name.

    Attributes:
        each_wave: whether every wave has hyperparameters of its own.
        gaussian: False for a scale mixture of Gaussians, which also defines `mixing`.
        graph: the map, for a prior whose precision is a `Field`.
    """

    each_wave: bool = False
    gaussian: bool = True
    graph: Graph | None = None

    @property
    def centre(self) -> ArrayLike:
        """The mean of the effects. Only a prior of independent effects may have one but 0."""
        return 0.0

    @property
    def hyperpriors(self) -> dict[str, Hyperprior]:
        """The prior of each hyperparameter, by its name."""
        return hyperpriors_of(self)

    def precision(self, hyper: Hyper, gaps: Gaps) -> PriorPrecision:
        """The precision of the effects: a `Markov`, a `Dense` or a `Field`.

        Args:
            hyper: each hyperparameter's value. Work on them element by element, since a sampler
                tries many values at once.
            gaps: the time since the wave before, as [wave, 1, 1]. It is 0 for the first wave, and
                for a term that does not differ by wave.
        """
        raise NotImplementedError

    def log_density(self, effects: Effects, hyper: Hyper, gaps: Gaps) -> Array:
        """Of the effects given the hyperparameters, up to a constant."""
        return self.precision(hyper, gaps).log_density(effects - self.centre)

    def mixing(self, seed: Array, effects: Effects, hyper: Hyper) -> Effects:
        """For a scale mixture: what multiplies each effect's variance, drawn given the effects."""
        raise NotImplementedError

    def root(self, gaps: Gaps) -> Root | None:
        """Where the covariance over waves is known up to one "sd", its root at an sd of 1.

        It is optional, and lets the Gibbs sampler move a small term's sd further.
        """
        return None

    def extend(
        self,
        rng: np.random.Generator,
        effects: np.ndarray,
        hyper: dict,
        times: np.ndarray,
        seen: int,
    ) -> None:
        """Fill in the effects of waves or levels that a fit never saw, on the host.

        Each wave is drawn given its nearest drawn neighbours in time.

        Args:
            rng: the source of randomness.
            effects: [draw, wave, step, column], of which the waves from `seen` on are filled in.
            hyper: each hyperparameter's draws, as [draw, wave, step, 1].
            times: those of the waves, in any order.
            seen: how many of the waves are known. It is 0 for new levels.
        """

        def transition(wave: int, gap: float) -> tuple[np.ndarray, np.ndarray]:
            own = {name: value[:, min(wave, value.shape[1] - 1)] for name, value in hyper.items()}
            step = cast(Markov, self.precision(own, np.float32(gap)))
            return np.asarray(step.variance), np.asarray(0 if step.slope is None else step.slope)

        shape = effects[:, 0].shape
        for wave in range(seen, len(times)):
            gaps = times[:wave] - times[wave]
            if (gaps > 0).all():
                gaps = -gaps  # before the first wave, the process runs backwards
            before = np.where(gaps < 0, -gaps, np.inf)
            after = np.where(gaps > 0, gaps, np.inf)
            variance, slope = transition(wave, before.min() if wave else 0)
            mean = self.centre + (slope * effects[:, before.argmin()] if wave else 0)
            next_variance, next_slope, surprise = np.ones(()), np.zeros(()), np.zeros(shape)
            if (gaps > 0).any():
                next_variance, next_slope = transition(wave, after.min())
                surprise = effects[:, after.argmin()] - next_slope * mean
            variance, next_variance = self._bridge_variances(
                rng, variance, next_variance, next_slope, surprise
            )
            share = variance / (next_variance + next_slope**2 * variance)
            noise = np.sqrt(share * next_variance) * rng.standard_normal(shape)
            effects[:, wave] = mean + share * next_slope * surprise + noise

    def _bridge_variances(
        self,
        rng: np.random.Generator,
        variance: np.ndarray,
        next_variance: np.ndarray,
        next_slope: np.ndarray,
        surprise: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of the innovations into a new wave and out of it, which a mixture draws.

        `surprise` is how far the next wave lies from what the wave before the new one predicts.
        """
        return variance, next_variance
