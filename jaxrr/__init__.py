"""Bayesian survey inference in JAX: small-area estimates and randomized response."""

from jaxrr._lazy import lazy_names

__version__ = "0.3.0"

_HOMES = {
    "InputError": "errors",
    "TableTerm": "models.data.table_terms",
    "datasets": "datasets",
    "designs": "designs",
    "diagnostics": "diagnostics",
    "direct": "survey.direct",
    "embedding": "embedding",
    "fit": "models.fit",
    "kernels": "kernels",
    "load": "models.fit",
    "plots": "plots",
    "power": "randomized.planning",
    "prevalence": "randomized.prevalence",
    "privacy": "randomized.planning",
    "random": "random",
    "read_table": "tables",
    "sample_size": "randomized.planning",
    "sampling": "survey.sampling",
    "simulate": "study.simulation",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
