"""Model formulas as R users write them, and the covariate columns that they stand for."""

from jaxrr.formulas.covariates import Covariates
from jaxrr.formulas.parsing import Formula, parse
from jaxrr.formulas.varying import Varying

__all__ = ["Covariates", "Formula", "Varying", "parse"]
