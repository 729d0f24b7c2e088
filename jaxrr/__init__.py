"""Bayesian survey inference in JAX: small-area estimates and randomized response."""

from jaxrr._lazy import lazy_names

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "datasets": "datasets",
    "designs": "designs",
    "diagnostics": "diagnostics",
    "direct": "survey.direct",
    "fit": "models.fitting",
    "kernels": "kernels",
    "load": "models.storage",
    "plots": "plots",
    "prevalence": "randomized.prevalence",
    "random": "random",
    "read_table": "tables",
    "sampling": "survey.sampling",
    "simulate": "study.simulation",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
