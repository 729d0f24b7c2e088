"""jaxrr inside other JAX code: models from arrays, a NumPyro distribution and a Gibbs block."""

from jaxrr._lazy import lazy_names

_HOMES = {
    "PolyaGamma": "distribution",
    "gibbs_block": "blocks",
    "model_from_arrays": "arrays",
    "observe": "blocks",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
