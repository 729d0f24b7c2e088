"""The prior of a group's intercepts and slopes, where they are correlated."""

from itertools import combinations

import numpy as np
from jaxtyping import ArrayLike

from jaxrr.core.priors.base import Prior
from jaxrr.core.priors.hyperpriors import Correlation, Hyperprior
from jaxrr.core.priors.precisions import Dense, Gaps, Hyper
from jaxrr.core.pytree import pytree


@pytree
class Correlated(Prior):
    """Each level's effects are jointly Gaussian, with unknown SDs and an LKJ correlation matrix.

    The hyperparameters are `sd`, `sd_1`, `sd_2` and so on for the slopes in order, and `cor_i_j`,
    the correlation of slopes i and j given those before i. These partial correlations are
    independent under the LKJ prior (Lewandowski, Kurowicka and Joe, 2009).

    Args:
        sds: the prior of each slope's standard deviation.
        concentration: that of the LKJ prior. At 1 all correlation matrices are equally likely.
    """

    sds: tuple[Hyperprior, ...]
    concentration: ArrayLike = 1.0

    @property
    def hyperpriors(self) -> dict[str, Hyperprior]:
        size = len(self.sds)
        return {_sd_name(at): prior for at, prior in enumerate(self.sds)} | {
            f"cor_{first}_{second}": Correlation(self.concentration + (size - 2 - first) / 2)
            for first, second in combinations(range(size), 2)
        }

    def precision(self, hyper: Hyper, gaps: Gaps) -> Dense:
        rows, numpy = [], hyper["sd"].__array_namespace__()  # draws on the host compile nothing
        for at in range(len(self.sds)):
            row, left = [], hyper[_sd_name(at)][0]
            for before in range(at):
                partial = hyper[f"cor_{before}_{at}"][0]
                row.append(left * partial)
                left = left * numpy.sqrt((1 - partial) * (1 + partial))
            rows.append(numpy.stack([*row, left, *[0 * left] * (len(self.sds) - 1 - at)]))
        return Dense(numpy.stack(rows))

    def roots(self, hyper: dict) -> np.ndarray:
        """The covariance's Cholesky factor [..., step, slope, slope], for draws of `hyper`."""
        by_step = {name: value[None, ..., 0, :, 0] for name, value in hyper.items()}
        return np.moveaxis(np.asarray(self.precision(by_step, None).root), (0, 1), (-2, -1))

    def extend(
        self,
        rng: np.random.Generator,
        effects: np.ndarray,
        hyper: dict,
        times: np.ndarray,
        seen: int,
    ) -> None:
        if not seen:
            noise = rng.standard_normal(effects.shape)
            effects[:] = np.einsum("dkab,dbkl->dakl", self.roots(hyper), noise)


def _sd_name(slope: int) -> str:
    return f"sd_{slope}" if slope else "sd"
