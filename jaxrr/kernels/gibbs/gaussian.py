"""A sweep over effects and hyperparameters, where the likelihood of the effects is Gaussian.

It is linear·x − x'·D'·diag(weights)·D·x/2. The weights are ω for the Gibbs sampler, and the rows'
curvatures for the variational fit.
"""

from collections.abc import Callable, Iterable

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrr.linalg.systems import by_system, each_system, joined
from jaxrr.linalg.design_matrix import DesignMatrix, Rows, systems
from jaxrr.linalg.solver import Precision, Vector, eliminate, mean_plus, split, unbatched_on_cpu
from jaxrr.kernels.gibbs.hyperparameters import Evidence, update_hyper
from jaxrr.linalg.layout import Gram, Layout
from jaxrr.core.model import Position, Term
from jaxrr.core.priors.over_waves import Effects, Transition
from jaxrr.kernels.gibbs.scales import Scales
from jaxrr.random.uniform import normal_page, seeds_from

Sweep = Callable[[Array, Gram, dict[str, Effects], Position], Position]


def gaussian_sweep(design: DesignMatrix, trials: Rows, relaxation: float) -> Sweep:
    """`sweep(seed, gram, linear, position)`. `relaxation` is Adler's α."""
    model = design.model
    layout, rows = Layout(model), design.rows // systems(model)
    scales = Scales(layout)
    rotations = {
        term.name: None if term.columns is None else _rotation(design, trials, term)
        for term in model.terms
        if term.prior.hyperpriors and term.name not in scales.priors
    }

    def in_system(seed: Array, gram: Gram, by_term: dict[str, Effects], now: Position) -> Position:
        likelihood, linear = layout.likelihood(gram), layout.pack(by_term)
        now = _draw_effects(seed[:2], layout, scales, likelihood, linear, now, relaxation)
        return _update_hypers(seed[2:], layout, gram, likelihood, linear, rotations, now, rows)

    def sweep(seed: Array, gram: Gram, linear: dict[str, Effects], position: Position) -> Position:
        seed = seeds_from(seed, systems(model), 2 + len(model.terms))
        return joined(each_system(in_system, seed, gram, *by_system(model, (linear, position))))

    return sweep


def posterior(
    layout: Layout,
    likelihood: Precision,
    linear: Vector,
    position: Position,
    flat: Iterable[str] = (),
) -> tuple[Precision, Vector]:
    """The precision and linear term of the effects, with the priors of all but the `flat` terms."""
    terms = layout.model.terms
    priors = {t.name: layout.model.transition(t, position.hypers[t.name]) for t in terms}
    priors |= {name: Transition(jnp.full((), jnp.inf, linear.dtype)) for name in flat}
    pull = layout.pack({t.name: jnp.divide(t.prior.centre, priors[t.name].variance) for t in terms})
    return layout.with_priors(likelihood, priors), linear + pull


def _draw_effects(
    seed: Array,
    layout: Layout,
    scales: Scales,
    likelihood: Precision,
    linear: Vector,
    position: Position,
    relaxation: float,
) -> Position:
    """The border and then its scales, with the blocks integrated out; and last the blocks.

    A draw is mean + α·(present − mean) + √(1 − α²)·noise, the noise having the full covariance.
    The blocks relax about their mean given the border. Their distance from that mean is independent
    of the border and of its scales, so it stays valid however those have moved.
    """
    margin = _eliminate(*posterior(layout, likelihood, linear, position, scales.priors))
    noise = (1 - relaxation**2) ** 0.5 * normal_page(seed[0], 0, linear.size, linear.dtype)
    (noise, border_noise), present = split(noise, margin.edge), layout.pack(position.effects)
    kept = relaxation * split(present, margin.edge)[1]
    corner = scales.with_priors(margin.corner, position.hypers)
    border = kept + mean_plus(corner, (1 - relaxation) * margin.linear, border_noise)
    border, hypers = scales.update(seed[1], margin, border, position.hypers)
    change = margin.with_border((1 - relaxation) * margin.white_mean + noise, border - kept)
    return Position(layout.unpack(relaxation * present + change), hypers)


_eliminate = unbatched_on_cpu(eliminate)


def _update_hypers(
    seed: Array,
    layout: Layout,
    gram: Gram,
    likelihood: Precision,
    linear: Vector,
    rotations: dict[str, Array | None],
    position: Position,
    rows: int,
) -> Position:
    """Those of each term in `rotations`, in turn, given the others' effects."""
    effects, hypers = dict(position.effects), dict(position.hypers)
    for term, own_seed in zip(layout.model.terms, seed, strict=True):
        if term.name not in rotations:
            continue
        name, rotation = term.name, rotations.get(term.name)
        own_linear = layout.read(linear, term) - layout.from_others(likelihood, effects, term)
        evidence = _evidence(own_linear, layout.own_likelihood(gram, term), rotation)
        gaps, rotated = layout.model.gaps(term), _rotate(effects[name], rotation)
        hypers[name], moved = update_hyper(
            own_seed, term.prior, gaps, hypers[name], rotated, evidence, rows
        )
        effects[name] = moved if rotation is None else _rotate(moved, rotation.T)
    return Position(effects, hypers)


def _rotation(design: DesignMatrix, trials: Rows, term: Term) -> Float[Array, "column column"]:
    """The axes in which a valued term's likelihood is nearest diagonal.

    A prior with hyperparameters is the same in any axes.
    """
    values = jnp.asarray(design.model.factors[term.factor].values)[:, term.columns]
    by_level = design.totals(trials, term.factor, (1, 1, len(values))).ravel()
    return _eigenvectors(jnp.einsum("l,la,lb->ab", by_level, values, values))


@unbatched_on_cpu
def _eigenvectors(matrix: Array) -> Array:
    return jnp.linalg.eigh(matrix)[1]


def _rotate(effects: Array, rotation: Array | None) -> Array:
    return effects if rotation is None else jnp.matmul(effects, rotation, precision="highest")


def _evidence(linear: Effects, own: Array, rotation: Array | None) -> Evidence:
    """The likelihood of one term's effects, given ω and the other terms, in its rotated axes."""
    if rotation is None:
        return Evidence(linear, own)
    own = _rotate(_rotate(own, rotation).swapaxes(2, 3), rotation)
    return Evidence.of(_rotate(linear, rotation), own)
