"""The marginal likelihood of nested terms, with its derivatives: chapter 26.

Its score is the posterior mean of the score of h, and its information is the
posterior mean of the information of h less the posterior variance of that score.
In a large group those two nearly cancel, unless the effects are first made to
follow their mode as beta changes, which centres the covariates.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from glmtext.algebra.design import Design
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point
from glmtext.hierarchical.equations import ROUGHLY, Effects, find_mode
from glmtext.hierarchical.information import centred
from glmtext.hierarchical.prior import Prior
from glmtext.hierarchical.quadrature import CACHE, SIZES, Integrand, branches, pruned
from glmtext.likelihoods.base import Weights


class Nested:
    """Integrates effects whose factors form one chain."""

    name = "adaptive quadrature"

    def __init__(self, z: Design, nobs: int, slack: float) -> None:
        self.branches, layers = list(branches(z)), len(z.factors)
        least = 1e-8 if layers == 1 else max(2e-4, slack)  # their nodes multiply
        error = max(min(3e-13 * nobs**2, 2e-3), least)
        self.tolerance = error / layers / len(z)  # in the log-likelihood, for each row

    def __call__(self, model: Model, prior: Prior, theta: Array, last: Any) -> Point:
        """The rules are refined afresh whenever the dispersions have moved much."""
        mode, z = find_mode(model, prior, theta, last, ROUGHLY), prior.design
        pull = _pull(model, z, theta, mode)
        s, first = np.abs(prior.s), [[SIZES[0]] * len(prior.laws)] * len(self.branches)
        checked, old = last.extra if last else (s + 1, first)
        stale, rules = np.abs(s - checked).max() > 0.1, list(old)
        state = Effects(
            mode.theta, prior, theta, pull, (s if stale else checked, rules)
        )
        size, value = model.width + len(s), prior.constant
        total = Point(theta, 0.0, np.zeros(size), Gram(np.zeros((size, size))))
        total = total._replace(state=state, row_scores=np.empty(len(model)))
        for k, branch in enumerate(self.branches):
            h = Integrand(branch, model, theta, prior, mode)
            if stale:
                rules[k] = h.refined(rules[k], self.tolerance * len(branch.rows))
            pieces: Any = [h]
            length = 1 + 2 * CACHE // np.prod(rules[k])
            if length < len(branch.rows) / 2:  # the rules have outgrown the cache
                twigs = pruned(z, branch.rows, length)
                pieces = (Integrand(twig, model, theta, prior, mode) for twig in twigs)
            value += sum(_add_branch(piece, rules[k], total) for piece in pieces)
        return total._replace(deviance=-2 * value)


def _pull(model: Model, z: Design, theta: Array, mode: Point) -> Array:
    """Minus the derivative of the effects' mode in beta."""
    blocks = model.given(z, *model.predictors(theta)).blocks
    weights = (x.counted(x.derivatives(mode.theta).weight[0, 0]) for x in blocks)
    return mode.information.solve(model.designs[0].cross(z, np.hstack([*weights])).T)


def _mean(chance: Array, values: Array) -> Array:
    """Over the nodes, of which those far out may have overflowed."""
    values = np.broadcast_to(values, np.shape(values)[:-2] + chance.shape)
    mean = np.einsum("kg,...kg->...g", chance, values)
    if np.isfinite(mean.sum()):
        return mean
    return _mean(chance, np.nan_to_num(values, posinf=0, neginf=0))


def _centre_factors(
    h: Integrand, model: Model, weights: Weights, u: Array, scores: Array, point: Point
) -> None:
    """Change X to X - Z pull in the groups' sums, so that no factor is written out."""
    branch, at = h.branch, slice(len(model.designs[0].dense), model.places[0].stop)
    layers, first = zip(h.z.factors, h.z.slices, strict=True), branch.starts[0]
    pulls = [(z, point.state.pull[own][z.codes[first], at].T) for z, own in layers]
    for z, pull in pulls:
        scores[at] -= pull[:, None] * branch.total(0, z.times(u))
        edge = np.zeros((len(scores), pull.shape[1]))
        for j, (x, own) in enumerate(zip(model.designs, model.places, strict=True)):
            edge[own] += branch.products(x, z.times(weights[0, j])[None])[:, 0]
        for other, its in pulls:
            edge[at] -= its * branch.total(0, other.times(z.times(weights[0, 0]))) / 2
        point.information.square[:, at] -= (change := edge @ pull.T)
        point.information.square[at] -= change.T


def _add_branch(h: Integrand, sizes: list[int], point: Point) -> float:
    """Add one branch's derivatives to the point's, and return its log-likelihood."""
    branch, prior, model = h.branch, h.prior, h.model
    effects, score, information = point.state, point.score, point.information.square
    posterior = h(sizes, full=len(model.designs) > 1)
    marginal, rows, p = posterior.marginal(branch), posterior.rows, model.places[0].stop
    # The rows' own share. `scores` are those of h, by node and innermost group.
    x = model.designs[0]
    dense = centred(Design(x.dense), h.z, effects.pull[:, : len(x.dense)]).dense
    model = replace(model, designs=(replace(x, dense=dense), *model.designs[1:]))
    chance = marginal[0].take(branch.up[0], axis=1)
    weights = {at: _mean(chance, weight) for at, weight in rows.weight.items()}
    information[: model.width, : model.width] += model.information(weights).toarray()
    point.row_scores[branch.rows] = _mean(chance, rows.score[0])
    scores = np.zeros((len(score), *marginal[0].shape))
    for design, at, own in zip(model.designs, model.places, rows.score, strict=False):
        scores[at] += branch.products(design, np.atleast_2d(own))
    if x.factors:
        _centre_factors(h, model, weights, rows.score[0], scores, point)
    first = {layers.start: (spread, own) for spread, layers, _, own in prior.parts}
    for k, index in enumerate(h.order):
        # Add the share of this layer's prior, and of its term's s if it is the first.
        scores = branch.total(k, scores) if k else scores
        v, law, phi = posterior.nodes[k], prior.laws[index], prior.phi[index]
        pull, chance = effects.pull[branch.levels[k]].T, marginal[k]
        scores[:p] += pull[:, None] * (law.slope(v[0]) / phi - law.tilt)
        information[:p, :p] += pull * _mean(chance, law.curvature(v[0]) / phi) @ pull.T
        if index in first:
            spread, own = first[index]
            v, groups = v[: len(spread.sd)], pull.shape[1]
            squares = spread.squares(v)
            scores[own] += spread.score(squares, 1).mT
            total = _mean(chance, squares).sum(axis=-1)
            information[own, own] += spread.information(total, groups)
            pulls = effects.pull[np.concatenate(branch.levels[k : k + len(v)])]
            edge = spread.cross(_mean(chance, law.slope(np.array(v)))) @ pulls
            information[own, :p] += edge
            information[:p, own] += edge.T
        if not np.isfinite(scores.sum()):
            scores = np.nan_to_num(scores, posinf=0, neginf=0) * (chance > 1e-200)
        # Average over this layer's nodes, and subtract the variance that they make.
        given = posterior.chances[k]
        split = scores.reshape(len(score), *given.shape)
        scores = np.einsum("kmg,pkmg->pmg", given, split)
        split -= scores[:, None]
        deviations = split.reshape(len(score), -1)
        deviations *= np.sqrt(chance).ravel()
        information -= deviations @ deviations.T
    score += scores.sum(axis=(1, 2))
    return float(posterior.logs.sum())
