"""Derivatives of a likelihood whose effects have a normal posterior: chapter 25.

They are exact in the linear mixed model. EQL and expectation propagation use the
same formulas with weights of their own.
"""

from itertools import permutations
from typing import Any

import numpy as np

from glmtext.algebra.design import Design
from glmtext.algebra.gram import Gram, dense_array, joined
from glmtext.arrays import Array
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point
from glmtext.hierarchical.prior import Prior
from glmtext.likelihoods.base import Weights


def average_information(
    model: Model, prior: Prior, gram: Gram, weights: Weights, v: Array, penalty: Array
) -> tuple[Array, Any]:
    """X'V^-1 X for beta, and the mean of observed and expected for the dispersions.

    `gram` is the matrix H of the equations for v. Also returns its `edge`, the
    information between v and each parameter, which is sparse if X has a large factor.
    H^-1 edge is the pull: minus the derivative of their solution.
    """
    z, width, p, k = prior.design, model.width, model.location, model.places[0].stop
    complete = model.information(weights).toarray()
    slopes = prior.each("slope", v) * prior.repeated(prior.phi)
    later = np.zeros((width - k + len(prior.s), z.width))  # than the mean's
    for j, at in enumerate(model.places[1:], 1):
        weight = model.counted(weights[0, j])
        later[at.start - k : at.stop - k] += model.designs[j].cross(z, weight)
    for spread, _, at, own in prior.parts:
        later[own, at] = -spread.cross(slopes[at].reshape(len(spread.sd), -1))
    x, weight = model.designs[0], model.counted(weights[0, 0])
    edge = joined("vstack", [x.by_level(factor, weight) for factor in z.factors])
    edge = joined("hstack", [edge, later.T])
    information, spreads = -gram.quadratic(edge), later[width - k :]
    information[width:, width:] += spreads / penalty @ spreads.T
    information[p:, p:] /= 2
    information[:width, :width] += complete
    if np.any(information.diagonal()[:k] < 1e-6 * complete.diagonal()[:k]):  # cancelled
        pull = gram.solve(dense_array(edge[:, :k]))
        within = centred(x, z, pull).square(weight)
        information[:k, :k] = within + pull.T * penalty @ pull
    return information, edge


def centred(x: Design, z: Design, pull: Array) -> Design:
    """X - Z pull: what a change of beta does to the rows, once the effects respond."""
    dense = np.array(x.toarray().T, order="C")
    for factor, at in zip(z.factors, z.slices, strict=True):
        dense -= factor.times(pull[at].T.take(factor.codes, axis=1))
    return Design(dense)


def products(prior: Prior, v: Array) -> Array:
    """Of the effects in two layers of a term, summed over groups and v's columns."""
    total = np.zeros((len(prior.phi), len(prior.phi)))
    for spread, layers, at, _ in prior.parts:
        effects = v[at].reshape(len(spread.sd), -1)
        total[layers, layers] = effects @ effects.T
    return total


def add_spreads(
    point: Point, prior: Prior, gram: Gram, means: Array, own: Array
) -> None:
    """Complete the score and the information of each term's s.

    Both come from the posterior mean of its `squares`, whose diagonal is `own`.
    The rest is from H^-1 and the `products` of the posterior `means`.
    """
    for spread, layers, at, place in prior.parts:
        k, groups = len(spread.sd), spread.term.factor.size
        squares, slices = means[layers, layers], prior.design.slices[layers]
        for i, j in permutations(range(k), 2):
            squares[i, j] += gram.inverse.paired(slices[i], slices[j]).sum()
        squares /= np.outer(spread.sd, spread.sd)
        np.fill_diagonal(squares, own[at].reshape(k, -1).sum(axis=1))
        point.score[place] = spread.score(squares, groups)
        point.information.square[place, place] += spread.bend(squares, groups)
