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
from glmtext.algebra.gram import Gram
from glmtext.arrays import Array
from glmtext.fitting.model import Model
from glmtext.fitting.newton import Point, made_positive
from glmtext.hierarchical.equations import Effects, find_mode, is_linear
from glmtext.hierarchical.information import add_spreads, average_information, centred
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
        v, (eta, *log_phi) = mode.theta, model.predictors(theta)
        d = model.likelihood(eta + z.predictor(v), *log_phi, full=False)
        weight, penalty = model.counted(d.expected), pseudo_weights(prior, v)
        gram = mode.information if is_linear(model) else z.gram(weight).plus(penalty)
        weights = {(0, 0): weight, (0, 1): d.score[0], (1, 1): -d.loglik}
        information, pull = average_information(model, prior, gram, weights, v, penalty)
        loss = prior.each("loss", v)
        h = d.loglik.sum() + prior.constant - loss.sum()
        deviance = gram.logdet - len(v) * np.log(2 * np.pi) - 2 * h
        root = np.zeros((p, 0))  # of the covariance of beta, if that counts
        if self.free is not None:
            precision = made_positive(Gram(information[:p, :p]), ~self.free)
            root = np.linalg.inv(precision.eliminated.square)[:, self.free]
            deviance += np.log(precision.pivots[self.free] / (2 * np.pi)).sum()
        # The leverages of the pseudo-observations, and then of the rows.
        doubt = pull[:, :p] @ root
        shares = penalty * (gram.inverse.diag() + np.einsum("ij,ij->i", doubt, doubt))
        score = np.zeros(len(information))
        score[:p] = model.designs[0].transpose(d.score[0])
        if log_phi and isinstance(model.designs[1], Constant):  # their sum is enough
            leverage = len(v) + root.shape[1] - shares.sum()
            score[p] = -d.loglik.sum() - (self.nobs - leverage) / 2
            deviance += self.nobs * log_phi[0]
        elif log_phi:
            x = root.T @ centred(model.designs[0], z, pull[:, :p]).dense
            spare = 1 - weight * (z.leverage(gram) + np.sum(x**2, axis=0))
            score[model.places[1]] = model.designs[1].transpose(-d.loglik - spare / 2)
            deviance += log_phi[0].sum()
        deviance = deviance if is_linear(model) else np.nan
        point = Point(theta, deviance, score, Gram(information), exact=False)
        # EQL takes every law's mean square to be the normal's, which is 1.
        excess = prior.repeated(
            [x.centre[0, 0] - 1 for x in prior.spreads for _ in x.sd]
        )
        add_spreads(point, prior, gram, np.c_[v, doubt], 2 * loss + shares + excess)
        state = Effects(v, prior, theta, pull[:, : model.width])
        return point if is_linear(model) else point._replace(state=state)
