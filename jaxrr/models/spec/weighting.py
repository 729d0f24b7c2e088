"""The weights that a model's likelihood is raised to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxrr.models.data.design_effects import DesignEffects, design_effects
from jaxrr.models.data.encoding import Encoding
from jaxrr.models.data.families import Response
from jaxrr.models.data.records import Records
from jaxrr.models.spec.settings import Options
from jaxrr.survey.scaling import scaled_weights, tamed

# Clusters that stay over the waves make lasting effects noisier than changes, and one scale serves
# both. This is the share, on a log scale, of the difference that it takes in.
LASTING_SHARE = 0.5


class Weighting(NamedTuple):
    """Each record's scaled weight, and what the calibration needs to know about the scaling."""

    weights: np.ndarray
    design_effects: DesignEffects | None  # None if there is no design, or it is not wanted
    expansion: np.ndarray | None  # design weight over scaled weight; None if that is always 1


def answers_as_numbers(encoding: Encoding, records: Records) -> np.ndarray:
    """[record, column]: an indicator of each nominal category, and else the answer itself."""
    if encoding.family.response is Response.NOMINAL:
        return np.eye(len(encoding.categories))[records.answers]
    return records.answers[:, None].astype(float)


def model_weights(
    records: Records, numbers: np.ndarray, values: np.ndarray, options: Options
) -> Weighting:
    """Scale the weights to the sample size, or to Kish's size over the measured design effect.

    Args:
        records: with the design's weights.
        numbers, values: the `answers_as_numbers`, and [covariate pattern, column].
        options: which say how to scale, and whether the draws will be calibrated.
    """
    trials, waves, areas = records.trials, records.index["wave"], records.index.get("area")
    effective, effects = options.weight_scaling == "effective", None
    if effective or options.calibrated:
        designed = (
            records.weights if areas is None else tamed(records.weights, trials, waves, areas)
        )
        kish = scaled_weights(designed, trials, waves, areas, "effective")
        if records.has_design:
            effects = design_effects(replace(records, weights=kish), numbers, values)
    if not effective:
        weights = scaled_weights(records.weights, trials, waves, areas, "sample")
        return Weighting(weights, effects, None)
    weights = kish
    if effects is not None:
        # Were the noise of changes overstated, real ones would be taken for it and shrunk away.
        weights = kish / (effects.variance * effects.change * effects.spanning**LASTING_SHARE)
    # Each wave keeps its total, since waves' weights may be on different scales.
    scaled, whole = (np.bincount(waves, one * trials)[waves] for one in (weights, designed))
    ones = np.ones(len(weights))
    expansion = np.divide(designed * scaled, weights * whole, out=ones, where=weights > 0)
    return Weighting(weights, effects, None if np.allclose(expansion, 1, atol=1e-3) else expansion)
