"""A sweep over effects and hyperparameters, where the likelihood of the effects is Gaussian.

It is linear·x − x'·D'·diag(weights)·D·x/2. The weights are ω for the Gibbs sampler, and the rows'
curvatures for the variational fit.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxrr.core.model import Position
from jaxrr.core.priors.precisions import Effects, Field, Markov
from jaxrr.core.terms import Term
from jaxrr.kernels.gibbs.field_sd import own_effects, update_field_sd
from jaxrr.kernels.gibbs.hyperparameters import Evidence, update_covariance, update_hyper
from jaxrr.kernels.gibbs.jumps import (
    draw_indicators,
    evidence_of_shift,
    lasting_partners,
    redraw_jumps,
)
from jaxrr.kernels.gibbs.overlaps import integrate_out, overlapping
from jaxrr.kernels.gibbs.scales import Scales
from jaxrr.kernels.gibbs.slices import Candidates, propose
from jaxrr.linalg.cholesky import mean_plus
from jaxrr.linalg.design_matrix import DesignMatrix, Rows
from jaxrr.linalg.gram import Gram, gram
from jaxrr.linalg.layout import Layout
from jaxrr.linalg.solver import Eliminated, Parts, Precision, eliminate
from jaxrr.linalg.systems import by_system, each_system, joined, systems
from jaxrr.platforms import unbatched_on_cpu
from jaxrr.random.uniform import normal_page, seeds_from

_eliminate = unbatched_on_cpu(eliminate)
_without_field = unbatched_on_cpu(Eliminated.without_field)


class _Mixing(NamedTuple):
    """The latent variables given which every prior is Gaussian, by the name of the term."""

    factors: dict[str, Effects]  # what multiplies the variances of a scale mixture's effects
    added: dict[str, Effects]  # what jumps add to the variances


class GaussianSweep:
    """All of a model's effects jointly, and then each term's hyperparameters and jumps.

    Args:
        design: the model's design matrix.
        sizes: roughly, each row's weight. They only decide the axes in which some terms move.
        relaxation: Adler's α, between −1 and 0.
    """

    def __init__(self, design: DesignMatrix, sizes: Rows, relaxation: float) -> None:
        self.design, self.model, self.dtype = design, design.model, design.model.dtype
        self.layout = Layout(self.model)
        # A field's sd moves with effects integrated out, so those have no value to relax from.
        self.relaxation = 0.0 if self.layout.field else relaxation
        self._scales = Scales(self.layout)
        self._rotations = {
            term.name: None if term.columns is None else _rotation(design, sizes, term)
            for term in self.model.terms
            if term.prior.hyperpriors
            and term.name not in self._scales.priors
            and term is not self.layout.field
        }
        self._overlaps = {
            term.name: overlapping(self.layout, term)
            for term in self.model.terms
            if term.name in self._rotations and term.name not in self.model.scale_mixtures
        }
        self._partners = lasting_partners(self.model)
        # Columns share rows, so their jumps are not independent given the other terms.
        self._redrawn = {
            term.name
            for term in self.model.terms
            if term.name in self.model.jumps and term.columns is None
        } - {term.name for term in self._partners.values()}

    def gram(self, weights: Rows) -> Float[Array, "system entry"]:
        """D'·diag(weights)·D, in the form that a sweep takes."""
        return gram(self.layout, self.design, weights)

    def __call__(
        self, seed: Array, gram: Gram, linear: dict[str, Effects], position: Position
    ) -> Position:
        """The position after one sweep. Parameters that are not this model's stay as they are."""
        model = self.model
        own = Position(*({term.name: part[term.name] for term in model.terms} for part in position))
        seed = seeds_from(seed, systems(model), 3 + 2 * len(model.terms))
        moved = joined(each_system(self._in_system, seed, gram, *by_system(model, (linear, own))))
        return Position(position.effects | moved.effects, position.hypers | moved.hypers)

    def _in_system(
        self, seed: Array, gram: Gram, by_term: dict[str, Effects], now: Position
    ) -> Position:
        terms, (for_mixing, for_jumps) = self.model.terms, jnp.split(seed[3:], 2)
        mixing, layout = self._draw_mixing(for_mixing, now), self.layout
        likelihood, linear = layout.likelihood(gram), layout.pack(by_term)

        def evidence_of(term: Term, effects: dict[str, Effects]) -> Evidence:
            pull = layout.read(linear, term) - layout.from_others(likelihood, effects, term)
            return Evidence(pull, layout.own_part(likelihood, term))

        if layout.field is not None:
            now = self._update_field_sd(seed[0], evidence_of, now, mixing)
        sliced = {t.name: t.prior.hyperpriors for t in terms if t is not layout.field}
        candidates = propose(seed[1], sliced, now.hypers)
        now = self._draw_effects(seed[2], candidates, likelihood, linear, now, mixing)
        # A term that redraws its partner goes after it, since that outdates the partner's jumps.
        in_order = sorted(terms, key=lambda term: term.name in self._partners)
        for term, own in zip(in_order, for_jumps, strict=True):
            if term.name not in self._rotations and term.name not in self._redrawn:
                continue
            evidence = evidence_of(term, now.effects)
            if self._overlaps.get(term.name):
                now, evidence = self._with_overlaps(candidates, term, evidence, now, mixing)
            elif term.name in self._rotations:
                now = self._update_hypers(candidates[term.name], term, evidence, now, mixing)
            if term.name in self._redrawn:
                now = self._redraw(own, term, evidence, now, mixing)
        return now

    def _update_field_sd(
        self, seed: Array, evidence_of: Callable[..., Evidence], now: Position, mixing: _Mixing
    ) -> Position:
        field, own = cast(Term, self.layout.field), own_effects(self.layout)
        names = [field.name] if own is None else [field.name, own.name]
        if not any((hypers := {name: now.hypers[name] for name in names}).values()):
            return now
        evidence = evidence_of(field, now.effects | dict.fromkeys(names, jnp.zeros((), self.dtype)))
        model, added = self.model.with_terms(names), mixing.added.get(names[-1])
        moved = update_field_sd(seed, model, self.layout.tree.bands, evidence, hypers, added)
        return Position(now.effects, now.hypers | moved)

    def _with_overlaps(
        self, candidates: dict, term: Term, evidence: Evidence, now: Position, mixing: _Mixing
    ) -> tuple[Position, Evidence]:
        """Update a term along with those that overlap it, and give its evidence afterwards."""
        name, before = term.name, now.effects[term.name]
        marginal, follow = integrate_out(self.layout, self._overlaps[name], evidence, now)
        given = term.prior, self.model.gaps(term), before, marginal, mixing.added.get(name)
        hyper, after = update_hyper(candidates[name], *given)
        moved, shift = follow(after - before)
        now = Position(now.effects | moved | {name: after}, now.hypers | {name: hyper})
        return now, evidence._replace(linear=evidence.linear - evidence.precision * shift)

    def _redraw(
        self, seed: Array, term: Term, evidence: Evidence, now: Position, mixing: _Mixing
    ) -> Position:
        """A term's effects together with their jumps, and first those of its lasting partner."""
        model, effects, seed = self.model, dict(now.effects), seeds_from(seed, 2)

        def redraw(seed: Array, term: Term, evidence: Evidence) -> Effects:
            name = term.name
            given = model.gaps(term), now.hypers[name], mixing.added[name]
            return redraw_jumps(seed, model.jumps[name], *given, evidence)

        if partner := self._partners.get(term.name):
            before, (linear, precision, _) = effects[partner.name], evidence
            prior = cast(Markov, model.prior_precision(term, now.hypers[term.name]))
            without = linear + precision * before
            centred = Evidence(without - precision * term.prior.centre, precision)
            shift = evidence_of_shift(prior.widened(mixing.added[term.name]), centred)
            effects[partner.name] = after = redraw(seed[0], partner, shift)
            evidence = Evidence(without - precision * after, precision)
        return Position(effects | {term.name: redraw(seed[1], term, evidence)}, now.hypers)

    def _draw_mixing(self, seed: Array, now: Position) -> _Mixing:
        mixing = _Mixing({}, {})
        for term, own in zip(self.model.terms, seed, strict=True):
            effects, hyper = now.effects[term.name], now.hypers[term.name]
            if prior := self.model.jumps.get(term.name):
                jumped = draw_indicators(own, prior, self.model.gaps(term), hyper, effects)
                mixing.added[term.name] = prior.added(jumped)
            elif not term.prior.gaussian:
                mixing.factors[term.name] = term.prior.mixing(own, effects, hyper)
        return mixing

    def _posterior(
        self, likelihood: Precision, linear: Parts, position: Position, mixing: _Mixing
    ) -> tuple[Precision, Parts]:
        """Of the effects, with the priors of all terms but the field and the border's scales."""
        priors, pulls = {}, dict.fromkeys(self.layout.shapes, jnp.zeros((), self.dtype))
        for term in self.model.terms:
            prior = self.model.prior_precision(term, position.hypers[term.name])
            if term.name in mixing.factors:
                prior = Markov(cast(Markov, prior).variance * mixing.factors[term.name])
            if term.name in mixing.added:
                prior = cast(Markov, prior).widened(mixing.added[term.name])
            if term.name not in self._scales.priors:
                priors[term.name] = prior
            # Only a prior without hyperparameters may have a mean.
            if isinstance(prior, Markov) and not term.prior.hyperpriors:
                pulls[term.name] = jnp.divide(term.prior.centre, prior.variance)
        linear = [one + pull for one, pull in zip(linear, self.layout.pack(pulls), strict=True)]
        return self.layout.with_priors(likelihood, priors), linear

    def _draw_effects(
        self,
        seed: Array,
        candidates: dict[str, dict[str, Candidates]],
        likelihood: Precision,
        linear: Parts,
        position: Position,
        mixing: _Mixing,
    ) -> Position:
        """From the top down: the border and its scales, any field, and the blocks.

        Each is drawn with all that comes after it integrated out. A draw is mean + α·(present −
        mean) + √(1 − α²)·noise, the noise having the full covariance. The blocks relax about their
        mean given the border. Their distance from that mean is independent of the border, so it
        stays valid however that has moved.
        """
        layout, alpha, hypers = self.layout, self.relaxation, position.hypers
        margin = _eliminate(layout.tree, *self._posterior(likelihood, linear, position, mixing))
        present = layout.pack(position.effects)
        noise = [
            (1 - alpha**2) ** 0.5 * normal_page(own, 0, part.size, part.dtype).reshape(part.shape)
            for own, part in zip(seeds_from(seed, len(present)), present, strict=True)
        ]
        if (term := layout.field) is not None:
            variance = cast(Field, self.model.prior_precision(term, hypers[term.name])).variance
            margin, field = _without_field(margin, layout.tree, variance)
        added = None
        if mixing.added.keys() & self._scales.priors:
            none = dict.fromkeys(layout.shapes, jnp.zeros((), self.dtype))
            added = layout.pack(none | mixing.added)[-1]
        corner = self._scales.with_priors(margin.corner, hypers, added)
        border = alpha * present[-1] + mean_plus(corner, (1 - alpha) * margin.linear, noise[-1])
        border, scales = self._scales.update(candidates, margin, border, added)
        above = [border - alpha * present[-1]]
        if layout.tree.bands is not None:
            above.insert(0, field.given(layout.tree.bands, noise[-2][:, 0], border)[:, None])
        blocks = [(1 - alpha) * x + y for x, y in zip(margin.white_means, noise, strict=False)]
        changes = margin.given(layout.tree, blocks, above)[:-1]
        moved = [alpha * part + change for part, change in zip(present, changes, strict=False)]
        return Position(layout.unpack([*moved, border]), hypers | scales)

    def _update_hypers(
        self,
        candidates: dict[str, Candidates],
        term: Term,
        evidence: Evidence,
        position: Position,
        mixing: _Mixing,
    ) -> Position:
        """One term's hyperparameters and its effects with them, given the other terms' effects."""
        name, (effects, hypers), rotation = term.name, position, self._rotations[term.name]
        linear, own = evidence[:2]
        if len(term.slopes) > 1:
            hyper, moved = update_covariance(candidates, term.prior, effects[name], linear, own)
            return Position(effects | {name: moved}, hypers | {name: hyper})
        # In units of these, a mixture's effects are Gaussian with one variance.
        unit = jnp.sqrt(mixing.factors.get(name, jnp.ones((1, 1, 1), linear.dtype)))
        own *= unit**2 if rotation is None else unit[..., None] * unit[..., None, :]
        evidence = _evidence(linear * unit, own, rotation)
        rotated, gaps = _rotate(effects[name] / unit, rotation), self.model.gaps(term)
        added = mixing.added.get(name)
        hyper, moved = update_hyper(candidates, term.prior, gaps, rotated, evidence, added)
        moved = unit * (moved if rotation is None else _rotate(moved, rotation.T))
        return Position(effects | {name: moved}, hypers | {name: hyper})


def _rotation(design: DesignMatrix, trials: Rows, term: Term) -> Float[Array, "column column"]:
    """The axes in which a valued term's likelihood is nearest diagonal.

    A prior with hyperparameters is the same in any axes, unless it has jumps.
    """
    values = jnp.asarray(design.model.factors[term.factor].values)[:, term.columns]
    if term.name in design.model.jumps:
        return jnp.eye(values.shape[1], dtype=design.model.dtype)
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
