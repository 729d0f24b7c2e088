"""Pure samplers: arrays in, arrays out, under `jit`, `vmap` and `scan`."""

from jaxrr._lazy import lazy_names

_HOMES = {
    "run_chain": "chain",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
