"""The linear mixed model, and its extension by EQL: chapters 23 and 25.

With H the matrix of the equations for v, the log-likelihood is exactly

    h - log det(H / 2 pi) / 2

at the mode of h. The score of each dispersion sets its rows' deviance against the
sum of their 1 - leverage, and REML counts the coefficients in those leverages. For
other families the same equations, with expected weights, are Lee and Nelder's EQL.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmtext.algebra.design import Constant
from glmtext.algebra.gram import Gram, dense_array
from glmtext.arrays import ROWS, Array, runs
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point, made_positive
from glmtext.hierarchical.equations import Effects, find_mode, is_linear
from glmtext.hierarchical.information import add_spreads, average_information, products
from glmtext.hierarchical.prior import Prior


def pseudo_weights(prior: Prior, v: Array) -> Array:
    """Sigma_1^-1. A gamma pseudo-observation has expected weight 1 / phi."""
    flat = prior.repeated([law.name == "inverse gamma" for law in prior.laws])
    return prior.each("curvature", v * ~flat)


@dataclass(frozen=True, eq=False)
class Augmented:
    """The augmented GLM. Outside the linear model it has a score but no deviance."""

    nobs: int  # which may be more than the rows, if those were compressed
    free: Array | None = None  # for REML and EQL, the coefficients that are finite
    name = "closed form"

    def __call__(self, model: Model, prior: Prior, theta: Array, last: Any) -> Point:
        """The criterion, with its exact score and its average information."""
        mode, z, p = find_mode(model, prior, theta, last), prior.design, model.location
        v, x, (eta, *log_phi) = mode.theta, model.designs[0], model.predictors(theta)
        d = model.likelihood(eta + z.predictor(v), *log_phi, full=False)
        del eta  # since the peak of memory lies ahead
        weight, penalty = model.counted(d.expected), pseudo_weights(prior, v)
        gram = mode.information if is_linear(model) else z.gram(weight).plus(penalty)
        weights = {(0, 0): weight, (0, 1): d.score[0], (1, 1): -d.loglik}
        information, edge = average_information(model, prior, gram, weights, v, penalty)
        loss = prior.each("loss", v)
        h = d.loglik.sum() + prior.constant - loss.sum()
        deviance = gram.logdet - len(v) * np.log(2 * np.pi) - 2 * h
        root = information[:, :0]  # of the covariance of beta, if that counts
        if self.free is not None:
            precision = made_positive(Gram(information[:p, :p]), ~self.free)
            root = np.linalg.inv(precision.eliminated.square)[:, self.free]
            root = np.pad(root, [(0, len(information) - p), (0, 0)])
            deviance += np.log(precision.pivots[self.free] / (2 * np.pi)).sum()
        # The leverages of the pseudo-observations, and then of the rows.
        formula = log_phi and not isinstance(model.designs[1], Constant)
        variances, means = gram.inverse.diag(), products(prior, v)
        of_rows = z.leverage(gram) if formula else 0
        for at in runs(root.shape[1], 1 + 16 * ROWS // len(v)):
            doubt = gram.solve(edge @ root[:, at])  # v's error, from beta's
            variances += np.einsum("ij,ij->i", doubt, doubt)
            means += products(prior, doubt)
            if formula:
                moves = map(x.predictor, root.T[at]), map(z.predictor, doubt.T)
                of_rows += sum((a - b) ** 2 for a, b in zip(*moves, strict=True))
        shares = penalty * variances
        score = np.zeros(len(information))
        score[:p] = x.transpose(d.score[0])
        if formula:
            spare = 1 - weight * of_rows
            score[model.places[1]] = model.designs[1].transpose(-d.loglik - spare / 2)
            deviance += log_phi[0].sum()
        elif log_phi:  # the sum of the rows' leverages is enough
            leverage = len(v) + root.shape[1] - shares.sum()
            score[p] = -d.loglik.sum() - (self.nobs - leverage) / 2
            deviance += self.nobs * log_phi[0]
        deviance = deviance if is_linear(model) else np.nan
        point = Point(theta, deviance, score, Gram(information), exact=False)
        # EQL takes every law's mean square to be the normal's, which is 1.
        excess = prior.repeated(
            [x.centre[0, 0] - 1 for x in prior.spreads for _ in x.sd]
        )
        add_spreads(point, prior, gram, means, 2 * loss + shares + excess)
        if is_linear(model):
            return point
        pull = gram.solve(dense_array(edge[:, : model.width]))
        return point._replace(state=Effects(v, prior, theta, pull))
