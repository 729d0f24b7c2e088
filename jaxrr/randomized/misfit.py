"""Testing whether any shares of the true categories could explain the counts."""

import numpy as np
from scipy import special

BARRIER = 1e-3  # keeps shares off zero, at a cost in log likelihood of at most this for each
MISFIT = 1e-3  # a p-value below which the counts are pointed out
MISFIT_ANYWHERE = 0.05  # the chance of a false alarm in any of many tests


def misfit_level(tests: int) -> float:
    """Return the significance level of each of this many tests, with Bonferroni's correction."""
    return min(MISFIT, MISFIT_ANYWHERE / tests)


def misfit_text(counts: np.ndarray, matrix: np.ndarray, level: float, where: str) -> str:
    """Write the warning for the groups that failed the test, given their counts."""
    reach = ""
    if matrix.shape == (1, 2, 2) and len(counts) == 1:
        (no, yes), (low, high) = counts[0, 0], np.sort(matrix[0, 1])
        reach = f": {yes / (no + yes):.1%} said yes, and it can give only {low:.1%} to {high:.1%}"
    return (
        f"The design could hardly have produced these answers{where} (p < {level:.2g}){reach}."
        " People may not have followed it, or its probabilities or the answers' codes are not as"
        " given. The estimate assumes that they are."
    )


def fit_p_values(counts: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return each group's p-value for the design against unrestricted answer probabilities.

    The statistic is the deviance or, with several arms, the lesser of that and Pearson's. The
    degrees of freedom are all that the answers have, which is conservative.
    """
    sizes = counts.sum(2, keepdims=True)
    if matrix.shape == (1, 2, 2):
        yes = np.clip(counts[..., 1] / np.maximum(sizes[..., 0], 1e-300), *np.sort(matrix[0, 1]))
        fitted = np.stack([1 - yes, yes], -1)
    else:
        shares, _ = likeliest_shares(counts, matrix, np.full(matrix.shape[2], BARRIER))
        fitted = np.einsum("akt,gt->gak", matrix, shares)
    expected = sizes * fitted
    deviance = 2 * special.kl_div(counts, expected).sum((1, 2))
    if len(matrix) > 1:
        # The deviance runs high when there are many small arms, and Pearson's statistic does not.
        pearson = ((counts - expected) ** 2 / np.maximum(expected, 1e-200)).sum((1, 2))
        deviance = np.minimum(deviance, pearson)
    freedom = np.maximum((sizes > 0).sum((1, 2)), 1) * (counts.shape[2] - 1)
    return special.chdtrc(freedom, np.maximum(deviance, 0))


def likeliest_shares(
    counts: np.ndarray, matrix: np.ndarray, prior_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find the shares that maximise Σ counts·log P(answer) + Σ prior_counts·log share.

    Returns them as [group, corner], with the covariance that the curvature there implies. Newton's
    method follows the maximum as the counts are let in by stages, so that it never has far to go.
    """
    chances = matrix.reshape(-1, matrix.shape[2])
    counts = counts.reshape(len(counts), -1)
    shares = np.tile(prior_counts / prior_counts.sum(), (len(counts), 1))
    stages = int(np.log2(counts.sum(1).max() / prior_counts.min() + 1)) + 1
    for stage in [*range(stages, 0, -1), 0, 0, 0]:
        for _ in range(2):
            change, covariance = _newton(counts / 2**stage, chances, prior_counts, shares)
            shares *= 1 + change / np.maximum(-2 * change.min(1, keepdims=True), 1)
    return shares, covariance * shares[:, None] * shares[..., None]


def _newton(
    counts: np.ndarray, chances: np.ndarray, prior_counts: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The step and covariance in relative changes of the shares, keeping their sum at 1."""
    parts = chances * shares[:, None]
    parts /= np.maximum(parts.sum(2, keepdims=True), 1e-300)
    weighted = parts * counts[..., None]
    # Taking off the multiplier that the constraint has at the maximum avoids cancellation.
    total = counts.sum(1, keepdims=True) + prior_counts.sum()
    gradient = weighted.sum(1) + prior_counts - total * shares
    inverse = np.linalg.inv(weighted.mT @ parts + np.diag(prior_counts))
    pull = inverse @ shares[..., None]
    covariance = inverse - pull * pull.mT / (shares[:, None] @ pull)
    return (covariance @ gradient[..., None])[..., 0], covariance
