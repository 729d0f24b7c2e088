"""Replicate weights: their columns, and the scale of each in the variance."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.survey.weights import checked_weights

METHODS = ("brr", "fay", "jackknife", "sdr", "bootstrap")


def replicate_scales(
    count: int, method: str | None, fay: float | None, scale: float | Sequence[float] | None
) -> np.ndarray:
    """What multiplies each replicate's squared deviation: by the method, or as stated."""
    if count < 2:
        raise InputError("replicate_weights needs a list of two columns or more.")
    if (method is None) == (scale is None):
        raise InputError(
            f"Replicate weights need either replicate_method ({listed(METHODS)}) or "
            "replicate_scale, as the survey's documentation gives it, and not both."
        )
    if (method == "fay") != (fay is not None) or not 0 <= (fay or 0) < 1:
        raise InputError(
            "replicate_method='fay' and Fay's coefficient go together. Give the coefficient from "
            "the survey's documentation, at least 0 and below 1, as in fay=0.5."
        )
    if method is not None:
        return np.full(count, _method_scale(count, method, fay or 0))
    scales = np.asarray(scale, float)
    usable = np.isfinite(scales).all() and (scales >= 0).all() and scales.any()
    if scales.shape not in ((), (count,)) or not usable:
        raise InputError(
            f"replicate_scale must be one positive number, or one for each of {count} replicates."
        )
    return np.broadcast_to(scales, count)


def replicate_columns(
    frame: pd.DataFrame, names: Sequence[str], weights: np.ndarray
) -> Iterator[np.ndarray]:
    """One column at a time. Calibration can make a replicate weight negative."""
    total = weights.sum()
    for name in names:
        replicate = checked_weights(frame, name, allow_negative=True)
        if not 0.1 < (ratio := replicate.sum() / total) < 10:
            raise InputError(
                f"The replicate weights in {name!r} add up to {ratio:.3g} times the weights. Give "
                "whole weights on one scale: multiply replicate factors by the weight."
            )
        yield replicate


def _method_scale(count: int, method: str, fay: float) -> float:
    scales = {
        "brr": 1 / count,
        "fay": 1 / (count * (1 - fay) ** 2),
        "jackknife": (count - 1) / count,
        "sdr": 4 / count,
        "bootstrap": 1 / (count - 1),
    }
    if method not in scales:
        raise InputError(f"replicate_method must be one of {listed(METHODS)}, not {method!r}.")
    return scales[method]
