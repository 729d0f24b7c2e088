"""What a user can say about a fit. `jaxrr.fit` documents each setting."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from numbers import Integral
from typing import Any

from jaxrr import designs
from jaxrr.designs.base import check_design
from jaxrr.errors import InputError, listed
from jaxrr.survey.scaling import SCALINGS
from jaxrr.tables import Missing

FAMILIES = ("binary", "binomial", "nominal", "ordinal", "cumulative")
METHODS = ("auto", "gibbs", "nuts", "variational")


@dataclass(frozen=True)
class Roles:
    """How to read the table."""

    formula: str
    family: str = "binary"
    weights: str | None = None
    area: str | None = None
    time: str | None = None
    unit: str | None = None
    strata: str | None = None
    cluster: str | None = None
    trials: str | None = None
    frequencies: str | None = None
    adjacency: Any = None
    order: Sequence[Any] | None = None
    missing: Missing = ()
    design: designs.Design | None = None
    coding: Mapping[Any, Any] | None = None

    def __post_init__(self) -> None:
        check_choice("family", self.family, FAMILIES)
        for role in (
            "weights",
            "area",
            "time",
            "unit",
            "strata",
            "cluster",
            "trials",
            "frequencies",
        ):
            if not isinstance(getattr(self, role), str | None):
                raise InputError(f"Give {role} as the name of one column.")
        if (self.family == "binomial") != (self.trials is not None):
            raise InputError("family='binomial' and trials go together. Give both or neither.")
        if self.frequencies is not None and (self.trials is not None or self.unit is not None):
            raise InputError(
                "`frequencies` is for rows that stand for several people's like answers. With "
                "`trials` a row has its count already, and with `unit` it is one person's: leave "
                "one of them out."
            )
        if self.adjacency is not None and self.area is None:
            raise InputError("An adjacency needs `area`, the column that holds its labels.")
        if isinstance(self.design, str):
            vars(self)["design"] = designs.parse(self.design)
        if self.design is not None:
            check_design(self.design)
        if self.coding is not None and (self.design is None or self.trials is not None):
            raise InputError(
                "`coding` translates the answers to a `design`, one in each row. For a direct "
                "question, give `order` and `missing`."
            )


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
        check_choice("method", self.method, METHODS)
        least = {"chains": 1, "warmup": 0, "draws": 10, "ess": 1, "max_draws": 10}
        for name, bound in least.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), bound)
        if not self.longitudinal and not self.published:
            raise InputError("longitudinal=False is the source's model: add preset='published'.")

    @property
    def published(self) -> bool:
        return self.preset == "published"

    @property
    def weight_scaling(self) -> str:
        return self.scaling or ("sample" if self.published else "effective")

    @property
    def calibrated(self) -> bool:
        return not self.published if self.calibrate is None else self.calibrate


def split_settings(settings: Mapping[str, Any]) -> tuple[Roles, Options]:
    names = [[field.name for field in fields(kind)] for kind in (Roles, Options)]
    for name in settings.keys() - {*names[0], *names[1]}:
        near = get_close_matches(name, names[0] + names[1]) or names[0] + names[1]
        raise InputError(f"There is no setting {name!r}. Did you mean {listed(near, 30)}?")
    roles, options = ({name: settings[name] for name in own if name in settings} for own in names)
    return Roles(**roles), Options(**options)


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in list(choices):
        raise InputError(f"{name} must be one of {listed(choices, 10)}, not {value!r}.")


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
