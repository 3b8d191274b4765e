"""Errors with Student's t law: chapter 21, "Normal data with random variance".

Y = mu + sigma T, where T has 1 / a degrees of freedom. With Q = (y - mu)^2 /
sigma^2, the log density is

    log c(a) - log(2 pi sigma^2) / 2 - (1 + a) log(1 + a Q) / (2 a).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glmtext.arrays import Array
from glmtext.distributions import special
from glmtext.likelihoods.base import Derivatives
from glmtext.likelihoods.exponential import Exponential


@dataclass(frozen=True, eq=False)
class StudentT(Exponential):
    """The normal family, mixed over an inverse gamma law for its variance.

    Its `variance` is sigma^2, since that of the errors may be infinite.
    """

    name, mixture = "Student t", True

    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """In mu, log sigma^2 and a."""
        log_scale, a = others[0], others[1] + 1e-100
        lam, residual = self.precision / np.exp(log_scale), self.y - x
        q = lam * residual**2
        damping = 1 / (1 + a * q)
        trust = (1 + a) * damping  # the posterior mean of the precision
        loglik = -(1 + a) * np.log1p(a * q) / (2 * a)
        score, weight = trust * lam * residual, trust * lam * (2 * damping - 1)
        expected = lam * (1 + a) / (1 + 3 * a)
        if not full:
            return Derivatives(loglik, [score], {(0, 0): weight}, expected)
        first, second = special.log_rising_derivatives(0.5, 2 * a)
        g, dg = special.log1p_remainder(a * q)
        tilt = (1 - q) * damping**2  # d trust / da
        loglik += special.log_rising(0.5, 2 * a) - log_scale / 2
        if a > 4 or np.any(log_scale < self._least):  # on the way to a spike
            loglik += np.nan
        by_a = 2 * first - q * (damping + q * (g - damping)) / 2
        weights = {
            (0, 0): weight,
            (0, 1): score * damping,
            (0, 2): -tilt * lam * residual,
            (1, 1): trust * q * damping / 2,
            (1, 2): -tilt * q / 2,
            (2, 2): q**2 * (q * (dg + damping**2) - damping**2) / 2 - 4 * second,
        }
        scores = [score, (trust * q - 1) / 2, by_a]
        return Derivatives(loglik, scores, weights, expected)

    @cached_property
    def _least(self) -> float:
        squares = self.precision * self.y**2
        return float(np.log(1e-20 * np.median(squares[squares > 0])))

    def steady_weight(self, d: Derivatives, eta: Array) -> Array:
        """Fisher's weight, or far out the smaller one of the EM algorithm."""
        x, slope, _ = self.natural(eta)
        step = (self.y - x) / (1 if slope is None else slope)
        return np.fmin(d.expected, np.abs(d.score[0] / step))

    def variance(self, mu: Array, *others: Any) -> Array:
        """sigma^2, over the precision."""
        return super().variance(mu, others[0])

    def law(self, mu: Array, *others: Any) -> Any:
        """scipy's."""
        from scipy import stats

        return stats.t(1 / (others[1] + 1e-100), mu, self.variance(mu, *others) ** 0.5)

    def guesses(self, mu: Array, count: Array) -> list[list[float]]:
        """4 degrees of freedom and then 1, with a robust scale."""
        squares = self.precision * (self.y - mu) ** 2
        typical = np.log(max(2 * np.median(squares), 1e-6 * squares.mean()))
        return [[typical, 0.25], [typical - 2, 1.0]]
