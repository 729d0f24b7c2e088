"""A fit's parameters: their intervals, and the chains that drew them."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np
from matplotlib.figure import Figure

from jaxrr.errors import InputError, check_level, listed
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.inference.labelling import COEFFICIENTS, Variable, row_names
from jaxrr.plots.axes import add_heading, name_panel
from jaxrr.plots.intervals import MOST_ROWS, draw_intervals, ranking, row_panels
from jaxrr.plots.style import COLOURS, GREY, new_figure

USUAL_TRACES, MOST_TRACES = 5, 30


def plot_coefficients(
    fit: Fitted,
    parameters: str | Sequence[str] | None = None,
    *,
    level: float = 0.95,
    title: str | None = None,
) -> Figure:
    """Draw the posterior means and HPD intervals of parameters, as in `fit.summary()`.

    Args:
        fit: the result of `jaxrr.fit`.
        parameters: one or more variables of `fit.draws`, such as "area_effects". By default they
            are the effects of the formula's covariates.
        level: the probability that each interval holds.
        title: the heading, if one is wanted.

    Returns:
        A matplotlib figure, with a panel for each step if all the variables differ by step.
    """
    check_level(level)
    posterior = fit.posterior
    names = _covariate_effects(fit) if parameters is None else parameters
    chosen = {name: posterior.variables[name] for name in _known(names, posterior.variables)}
    summary = posterior.usual_summary if level == 0.95 else posterior.summary(level)
    sizes = [one.draws[0, 0].size for one in posterior.variables.values()]
    blocks = np.split(summary[["mean", "hpd_low", "hpd_high"]].to_numpy().T, np.cumsum(sizes), 1)
    figures_of = dict(zip(posterior.variables, blocks, strict=False))

    stepped = all("step" in one.labels for one in chosen.values())
    steps = next(iter(chosen.values())).labels["step"] if stepped else [""]
    labels, parts = [], []
    for name, (draws, dimensions) in chosen.items():
        figures = figures_of[name].reshape(3, *draws.shape[2:])
        if stepped:
            axis = list(dimensions).index("step")
            figures, draws = np.moveaxis(figures, 1 + axis, -1), draws[:, :1].take(0, 2 + axis)
            dimensions = {key: value for key, value in dimensions.items() if key != "step"}
        labels += row_names(name, Variable(draws, dimensions))
        parts.append(figures.reshape(3, -1, len(steps)))

    figure, panels = row_panels(labels, steps, what="parameters")
    for panel, figures in zip(panels, np.concatenate(parts, 1).transpose(2, 0, 1), strict=True):
        order = ranking(figures[0]) if len(labels) > MOST_ROWS else slice(None)
        panel.axvline(0, color=GREY, linewidth=0.8)
        draw_intervals(panel, figures[:, order], COLOURS[0])
    figure.supxlabel(f"Posterior mean and {100 * level:g}% HPD interval", fontsize=9)
    add_heading(figure, title, fit.warning)
    return figure


def plot_traces(
    fit: Fitted, parameters: str | Sequence[str] | None = None, *, title: str | None = None
) -> Figure:
    """Draw the trace and the histogram of each chain, for up to 30 parameters.

    Args:
        fit: the result of `jaxrr.fit`.
        parameters: one or more rows of `fit.summary()`, or whole variables such as "coefficients".
            By default they are the five with the least effective sample size.
        title: the heading, if one is wanted.

    Returns:
        A matplotlib figure with a row for each parameter.
    """
    summary, variables = fit.posterior.usual_summary, fit.posterior.variables
    owners = np.array([name for name, one in variables.items() for _ in one.draws[0, 0].flat])
    if parameters is None:
        rows = np.argsort(summary["ess"].fillna(0).to_numpy(), kind="stable")[:USUAL_TRACES]
    else:
        names = _known(parameters, [*variables, *summary.index])
        rows = np.concatenate([np.flatnonzero((owners == n) | (summary.index == n)) for n in names])
    if len(rows) > MOST_TRACES:
        raise InputError(
            f"A picture has up to {MOST_TRACES} traces, not {len(rows):,}. Name single "
            f"parameters, such as {listed(summary.index[rows[:2]])}."
        )
    size = 9, 0.5 + 1.4 * len(rows)
    figure, axes = new_figure(len(rows), 2, size, sharey="row", width_ratios=(6, 1))
    for (trace, histogram), row in zip(axes, rows, strict=True):
        draws = variables[owners[row]].draws
        draws = draws.reshape(*draws.shape[:2], -1)[:, :, (owners[:row] == owners[row]).sum()]
        trace.plot(draws.T, linewidth=0.6, alpha=0.8)
        trace.margins(x=0)
        edges = np.histogram_bin_edges(draws[np.isfinite(draws)].astype(float), 20)
        for chain in draws:
            histogram.stairs(np.histogram(chain, edges)[0], edges, orientation="horizontal")
        histogram.set_axis_off()
        name_panel(trace, summary.index[row], 8)
        ess, r_hat = summary[["ess", "r_hat"]].iloc[row]
        histogram.set_title(f"ESS {ess:,.0f}, R-hat {r_hat:.3f}", loc="right", y=1, fontsize=8)
    axes[-1, 0].set_xlabel("Kept draw of each chain", fontsize=9)
    add_heading(figure, title, fit.warning)
    return figure


def _covariate_effects(fit: Fitted) -> list[str]:
    """Or, for a formula that has no covariates, the first term."""
    variables = fit.posterior.variables
    return [COEFFICIENTS if COEFFICIENTS in variables else next(iter(variables))]


def _known(wanted: str | Sequence[str], known: Iterable[str]) -> list[str]:
    names, known = [wanted] if isinstance(wanted, str) else list(wanted), list(known)
    if not names:
        raise InputError(f"Name at least one of {listed(known, 15)}.")
    for name in names:
        if name not in known:
            near = get_close_matches(str(name), known) or known
            raise InputError(f"The fit has no {name!r} to draw. Did you mean {listed(near, 15)}?")
    return list(dict.fromkeys(names))
