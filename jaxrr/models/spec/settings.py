"""What a user can say about a fit. `jaxrr.fit` documents each setting."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

from jaxrr.errors import InputError, check_choice, check_count, listed
from jaxrr.models.data.roles import Roles
from jaxrr.runner.engines import ENGINES
from jaxrr.survey.scaling import SCALINGS


@dataclass(frozen=True)
class Options:
    """Which model to fit, and how."""

    preset: str | None = None
    longitudinal: bool = True
    previous: bool = True
    scaling: str | None = None
    calibrate: bool | None = None
    priors: Mapping[str, Any] | None = None
    method: str = "auto"
    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    ess: int = 400
    max_draws: int = 16_000

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, (None, "published"))
        check_choice("scaling", self.scaling, (None, *SCALINGS))
        check_choice("method", self.method, ("auto", *ENGINES))
        if not isinstance(self.priors, Mapping | None):
            raise InputError("Give priors by parameter, as in {'age': 'normal(0, 0.1)'}.")
        least = {"chains": 1, "warmup": 0, "draws": 10, "ess": 1, "max_draws": 10}
        for name, bound in least.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), bound)
        if not self.longitudinal and not self.published:
            raise InputError("longitudinal=False is the source's model: add preset='published'.")

    @property
    def published(self) -> bool:
        """Whether the model is one of the source's."""
        return self.preset == "published"

    @property
    def weight_scaling(self) -> str:
        """The size that the weights sum to: "effective" or "sample"."""
        return self.scaling or ("sample" if self.published else "effective")

    @property
    def calibrated(self) -> bool:
        """Whether the draws are to get the design's covariance."""
        return not self.published if self.calibrate is None else self.calibrate


def split_settings(settings: Mapping[str, Any]) -> tuple[Roles, Options]:
    """Sort the arguments of `jaxrr.fit` into those of the table and those of the model."""
    names = [[field.name for field in fields(kind)] for kind in (Roles, Options)]
    for name in settings.keys() - {*names[0], *names[1]}:
        near = get_close_matches(name, names[0] + names[1]) or names[0] + names[1]
        raise InputError(f"There is no setting {name!r}. Did you mean {listed(near, 30)}?")
    roles, options = ({name: settings[name] for name in own if name in settings} for own in names)
    return Roles(**roles), Options(**options)
