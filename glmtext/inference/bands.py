"""Intervals for a mean and for a new observation: chapters 6 and 26.

An interval is formed for the link function of the mean, and mapped back. That is
the linear predictor itself, unless the mean is an average over groups, has a zero
part or is a category's probability.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from glmtext.algebra.gram import Gram
from glmtext.arrays import Array
from glmtext.data.rows import product
from glmtext.distributions import links
from glmtext.fitting.newton import made_positive
from glmtext.hierarchical.quadrature import normal_rule
from glmtext.inference.lopsided import variance_df
from glmtext.inference.reference import critical_value
from glmtext.inference.target import Target
from glmtext.likelihoods.student_t import StudentT
from glmtext.likelihoods.zeros import Zeros

SIDES = (-1, 1)
ANGLES = np.radians([25, 45, 65])


def _beyond_the_mean(fit: Any, slopes: Array) -> Array:
    """Derivatives in the other predictors' coefficients, as the mean's follow them.

    The groups' posterior holds those still, and has the rest of the error already.
    """
    p, matrix = fit.model.places[0].stop, fit.estimate.point.information.square
    inner = made_positive(Gram(matrix[:p, :p]), fit.estimate.still)
    drift = -inner.solve(matrix[:p, p : len(slopes)])
    return np.vstack([0 * slopes[:p], slopes[p:] + drift.T @ slopes[:p]])


class Band:
    """What is known of each row's mean, on the scale of a link.

    The `scale` "counts" is the link scale with the dispersions held, for use with a law
    that holds them too. Without zeros, only the product of mu and alpha may be known.
    A `single` observation also rests on the estimate of its own variance.
    """

    def __init__(self, target: Target, scale: str, level: float, single: bool) -> None:
        fit, model, rows = target.fit, target.model, target.model.likelihood
        self.rows, self.exposure = rows, product(rows.exposure)
        self.link = rows.interval_link if scale == "response" else rows.link
        self.population = target.only(absent=True)
        curved = self.population.averaged or rows.categories or isinstance(rows, Zeros)
        self.direct = scale != "response" or not curved
        self.eta = self.through_link(target.predictors[0])
        self.mu = self.exposure * self.link.inverse(self.eta)
        self.slope = self.exposure * self.link.derivative(self.eta)
        self.mixture, gradient = None, model.designs[0]
        if not all(target.absent):  # the groups' posterior covers the mean's predictor
            members = target.only(absent=False).members
            self.mixture = fit.posterior.mixture(model.designs[0], members)
        if not self.direct:
            own = model.scores(self.population.expected()[1])
            own = _beyond_the_mean(fit, own) if self.mixture else own
            slopes = np.vstack([own, self.population.by_dispersions()])
            gradient = np.nan_to_num(slopes / self.slope).T
        self.error, df = np.zeros(len(self.eta)), np.inf
        if not (self.mixture and self.direct):
            self.error, df = fit.calibration.errors(gradient)
        self.skew = np.ones((2, 1))  # of the error, below and above
        if self.population.averaged and self.link is links.log and not self.direct:
            self.skew = fit.calibration.skew(gradient, level)
        if scale == "counts" and not (self.mixture or fit.cluster):
            self.error = np.sqrt(fit.calibration.covariance.variances(gradient))
        most = variance_df(fit, model.designs) if single else np.inf
        self.critical = critical_value(
            level, most if self.mixture else np.fmin(df, most)
        )
        if self.mixture:  # `means` and `chance` are a discrete law for the mean
            (z, self.chance), law = normal_rule(7), self.mixture.merged()
            eta = np.array([self.through_link(law.quantile(x)) for x in z])
            self.means = self.exposure * self.link.inverse(eta)
            gaps = (x - self.chance @ x for x in (eta, self.means))
            sd, of_mean = (np.sqrt(self.chance @ gap**2) for gap in gaps)
            self.se = np.hypot(sd, self.error)
            of_mean = np.hypot(of_mean, self.error * self.slope)
        else:
            self.means, self.chance = self.mu[None], np.ones(1)
            self.se, sd = self.error, np.sqrt(fit.covariance.variances(gradient))
            of_mean = np.abs(self.slope) * sd
        self.infinite = np.isinf(target.drift) if self.direct else target.unbounded
        reported = of_mean if scale == "response" else sd
        self.reported_se = np.where(self.infinite, np.inf, reported)

    def through_link(self, eta: Array) -> Array:
        """The link function of the mean, if the linear predictor is eta."""
        if self.direct:
            return self.rows.shifted(eta)
        top = np.nextafter(self.rows.family.mean_space[1], 0)
        mean = np.clip(self.population.expected(eta)[0], 1e-300, top)
        return self.link.link(mean / self.exposure)

    def limit(self, z: Any) -> Array:
        """On the scale of the link, z standard normal units above the estimate."""
        margin = z * self.error * np.where(z < 0, *self.skew)
        if not self.mixture:
            eta = self.eta + margin
        elif self.direct:
            eta = self.through_link(self.mixture.quantile(z))
        else:  # the chance of a middle category is not monotone in the predictor
            ends = self.mixture.quantile(-z), self.mixture.quantile(z)
            path = np.linspace(*ends, 7 if self.rows.categories else 2)
            moves = [np.sign(z) * (self.through_link(x) - self.eta) for x in path]
            eta = self.eta + np.sign(z) * np.hypot(np.max(moves, axis=0), margin)
        return np.where(self.infinite, z * np.inf, eta)

    def mean_limit(self, z: Any) -> Array:
        """The mean z units above its estimate, or else the end of the mean space."""
        eta = self.limit(np.where(self.slope < 0, -z, z))
        mu = self.exposure * self.link.inverse(eta)
        lower, upper = self.rows.family.mean_space
        has_pole = np.isinf(self.link.inverse(np.zeros(1)))
        beyond = np.isnan(mu) | np.isinf(eta) | (has_pole & (eta * self.eta <= 0))
        mu = np.where(beyond, np.where(z > 0, upper, lower), np.clip(mu, lower, upper))
        return np.where(np.isnan(self.se), np.nan, mu)

    def observation_limit(self, side: int, noise: Array, law: Any) -> Array:
        """For Y, which has standard deviation `noise`, and this `law` given its mean.

        The critical distance is shared between the error in the mean and the
        noise about it, as the legs of a right triangle share its hypotenuse. The limit
        is the furthest that any such triangle reaches. A linear approximation gives
        the angle, but others are tried if the mean is so vague that it may fail.
        """
        error = np.where(self.infinite, np.inf, np.abs(self.slope) * self.se)
        angles, family = [np.arctan2(error, noise)], self.rows.family
        room = np.minimum(np.abs(self.mu), family.mean_space[1] - self.mu)
        vague = (error > 0.3 * room) & (self.link is not links.identity)
        if isinstance(self.rows, StudentT):  # a long tail reaches furthest on its own
            angles += [angles[0] / 2, angles[0] / 4, 0 * angles[0]]
        if vague.any():
            angles += [np.where(vague, angle, angles[0]) for angle in ANGLES]
        size = self.rows.precision if family.discrete else 1.0  # the law is of size Y
        limits = []
        for angle in angles:
            mu = self.mean_limit(side * self.critical * np.sin(angle))
            at_end = np.isin(mu, family.mean_space) | np.isnan(mu)
            z, own = self.critical * np.cos(angle), law(np.where(at_end, 0.5, mu))
            far = side > 0 and not family.discrete  # where the chance may round to 1
            y = (own.isf(ndtr(-z)) if far else own.ppf(ndtr(side * z))) / size
            limits.append(np.where(at_end, mu, y))
        return np.max(limits, axis=0) if side > 0 else np.min(limits, axis=0)
