"""The other two steps from a survey to a posterior: sampling, and finishing the draws."""

from dataclasses import replace

import jax
from jaxtyping import PyTree

from jaxrr.core.model import Position
from jaxrr.models.inference.calibration import calibrated
from jaxrr.models.inference.posterior import Posterior, has_diverged, in_order
from jaxrr.models.inference.preparation import Prepared
from jaxrr.runner.chains import Chains, Mixing, Stopping, run_chains
from jaxrr.runner.engines import Engine
from jaxrr.runner.progress import progress_bar


def sample(prepared: Prepared, seed: int, label: str, progress: bool | None) -> Posterior:
    """Run chains until their finished draws have mixed, or for a fixed number of draws.

    Args:
        prepared: the model, its engine and the options.
        seed: which decides the draws.
        label, progress: the text of the progress bar, and whether to show it.
    """
    options, engine = prepared.options, prepared.engine
    finished: list[Posterior] = []

    def shown(tree: PyTree) -> PyTree:
        if not engine.independent:
            return tree
        return jax.tree.map(lambda leaf: leaf.reshape(1, -1, *leaf.shape[2:]), tree)

    def mixing(draws: Position) -> Mixing:
        """Judged on the draws that a user will see, which are worth making only near the end."""
        finished.clear()
        # The variances are few, and nearly always the slowest.
        if not (first := Mixing.of(draws.hypers)).is_good(options.ess):
            return first
        finished.append(finish(prepared, shown(draws)))
        return finished[0].first_unmixed() or finished[0].mixing

    count, fixed = options.chains, options.draws
    least, most = fixed or engine.least_draws, fixed or options.max_draws
    stopping = Stopping(None if fixed else mixing, options.ess, least, most)
    with jax.enable_x64(prepared.double), progress_bar(label, progress) as report:

        def run(engine: Engine) -> Chains:
            finishing = prepared.finishing_bytes
            return run_chains(prepared.model, engine, count, seed, stopping, report, finishing)

        chains = run(engine)
        while has_diverged(chains.statistics) and (careful := engine.more_careful()):
            chains = run(engine := careful)
        last = finished[0] if finished else finish(prepared, shown(chains.draws))
    iterations = chains.iterations * (count if engine.independent else 1)
    posterior = replace(last, statistics=shown(chains.statistics), iterations=iterations)
    vars(posterior)["usual_summary"] = last.usual_summary  # of the same draws
    return posterior


def finish(prepared: Prepared, draws: Position) -> Posterior:
    """Make a posterior of draws [chain, draw], calibrated to the design where that is wanted."""
    if prepared.calibrates:
        draws = calibrated(draws, prepared.model, prepared.data)
        draws = draws._replace(effects=in_order(prepared.model, draws.effects))
    engine, ess, effects = prepared.engine.name, prepared.options.ess, prepared.data.design_effects
    own = (effects.clustering, effects.persistence) if effects and prepared.calibrates else ()
    return Posterior(prepared.structure, draws, {}, engine, 0, ess, *own)
