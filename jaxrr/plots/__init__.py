"""Pictures, as functions from a result to a matplotlib figure."""

from jaxrr._lazy import lazy_names

_HOMES = {
    "plot_mixing": "study",
    "plot_prevalence": "prevalence",
    "plot_study": "study",
    "save_figure": "style",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
