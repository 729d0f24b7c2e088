"""Applying a statistic to any number of parameters in bounded memory."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from jaxrr.errors import InputError

BLOCK_VALUES = 2**17  # small enough for a block and its transforms to stay in cache


def by_blocks(
    statistic: Callable[[np.ndarray], ArrayLike], draws: ArrayLike, least_draws: int
) -> np.ndarray:
    """Apply `statistic`, from [parameter, chain, draw] to [..., parameter], to every parameter.

    A parameter with a draw that is not finite gets NaN.
    """
    draws = np.asarray(draws)
    if draws.ndim < 2 or draws.shape[0] < 1 or draws.shape[1] < least_draws:
        raise InputError(
            f"Draws must be shaped [chain, draw, ...], with at least {least_draws} draws a chain,"
            f" not {draws.shape}. For one chain pass draws[None]."
        )
    flat = draws.reshape(*draws.shape[:2], -1)
    width = max(1, BLOCK_VALUES // (flat.shape[0] * flat.shape[1]))
    dtype = np.result_type(draws.dtype, np.float32)
    parts = []
    for start in range(0, max(flat.shape[2], 1), width):
        block = np.ascontiguousarray(np.moveaxis(flat[..., start : start + width], 2, 0), dtype)
        with np.errstate(invalid="ignore", divide="ignore"):
            parts.append(np.where(np.isfinite(block).all((1, 2)), statistic(block), np.nan))
    result = np.concatenate(parts, axis=-1, dtype=float)
    return result.reshape(result.shape[:-1] + draws.shape[2:])[()]
