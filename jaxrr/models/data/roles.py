"""What a user says about how to read a table. `jaxrr.fit` documents each setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrr import designs
from jaxrr.core.likelihoods.base import Likelihood
from jaxrr.designs.base import check_design
from jaxrr.errors import InputError
from jaxrr.models.data.families import Family, Response, family_of
from jaxrr.models.data.table_terms import TableTerm, checked_terms
from jaxrr.survey.hajek import check_single_cluster
from jaxrr.survey.replicates import Replication, stated_replication
from jaxrr.tables import Missing


@dataclass(frozen=True)
class Roles:
    """The roles of a table's columns, and the kind of answer that its response holds."""

    formula: str
    family: str | Likelihood = "binary"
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
    terms: Sequence[TableTerm] = ()
    single_cluster: str = "adjust"
    replicate_weights: Sequence[str] | None = None
    replicate_method: str | None = None
    replicate_scale: float | Sequence[float] | None = None
    fay: float | None = None

    def family_for(self, categories: int) -> Family:
        """Find the family of a response that has so many categories."""
        return family_of(self.family, categories, self.trials is not None)

    @property
    def numeric(self) -> bool:
        """Whether the answers are numbers, and not categories."""
        return self.family_for(2).numeric

    @property
    def replication(self) -> Replication | None:
        """The columns of replicate weights and their scales, if the design has any."""
        stated = self.replicate_weights, self.replicate_method, self.replicate_scale, self.fay
        return stated_replication(*stated, self.weights, self.strata, self.cluster)

    def __post_init__(self) -> None:
        family = self.family_for(2)
        vars(self)["terms"] = checked_terms(self.terms)
        for name in ("order", "design", "trials") if family.numeric else ():
            if getattr(self, name) is not None:
                raise InputError(
                    f"`{name}` is for categorical answers, and those of {family.name} are numbers. "
                    "Leave it out."
                )
        if self.design is not None and family.likelihood.hyperpriors:
            raise InputError(
                f"A `design` takes a family without hyperparameters, and {family.name} has some. "
                "Fix their values."
            )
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
        check_single_cluster(self.single_cluster)
        if (replication := self.replication) is not None:
            # Plain values can be saved, and read more than once.
            vars(self)["replicate_weights"] = replication.names
            for name in ("replicate_scale", "fay"):
                if (value := getattr(self, name)) is not None:
                    vars(self)[name] = np.asarray(value, float).tolist()
        if (family.response is Response.SUCCESSES) != (self.trials is not None):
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
