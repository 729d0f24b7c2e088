"""Pictures, as functions from a result to a matplotlib figure."""

from jaxrr._lazy import lazy_names

_HOMES = {
    "plot_prevalence": "prevalence",
    "save_figure": "style",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
