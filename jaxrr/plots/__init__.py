"""Pictures, as functions from a result to a matplotlib figure."""

from jaxrr._lazy import lazy_names

_HOMES = {
    "plot_check": "checks",
    "plot_coefficients": "parameters",
    "plot_estimates": "estimates",
    "plot_map": "tile_map",
    "plot_mixing": "study",
    "plot_prevalence": "prevalence",
    "plot_study": "study",
    "plot_traces": "parameters",
    "save_figure": "style",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
