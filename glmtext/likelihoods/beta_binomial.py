"""The beta-binomial: chapter 15, "Binomial-beta".

Each row's probability is beta with mean m and gamma = rho / (1 - rho).
With R(z, c) = sum of log(1 + j c) over j < z, the log-likelihood is the
binomial's plus R(z, gamma / m) + R(n - z, gamma / (1 - m)) - R(n, gamma).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from glmtext.arrays import Array
from glmtext.distributions.conjugates import conjugate
from glmtext.distributions.special import log_rising, log_rising_derivatives
from glmtext.likelihoods.base import Derivatives, RowLikelihood
from glmtext.likelihoods.exponential import Exponential


@dataclass(frozen=True, eq=False)
class BetaBinomial(Exponential):
    """The binomial family, mixed over a beta law."""

    name, mixture, orthogonal = "beta-binomial", True, False
    deviances = RowLikelihood.deviances  # a row's best m is not y when gamma > 0

    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """In logit m and gamma."""
        n, m, q, gamma = self.precision, expit(x), expit(-x), others[0]
        z = n * self.y
        z = np.where(np.abs(z - np.rint(z)) < 1e-15 * n, np.rint(z), z)
        yes, no = _side(z, m, gamma), _side(n - z, q, gamma)
        loglik = n * self._binomial(x)[0] + yes[0] + no[0]
        score = q * yes[1] - m * no[1]
        weight = m * q * (yes[1] + no[1]) - q * q * yes[2] - m * m * no[2]
        if not full:
            return Derivatives(loglik, [score], {(0, 0): weight})
        first, second = log_rising_derivatives(n, gamma)
        weights = {
            (0, 0): weight,
            (0, 1): (q * yes[2] - m * no[2]) / (gamma + 1e-200),
            (1, 1): second - yes[4] - no[4],
        }
        scores = [score, yes[3] + no[3] - first]
        return Derivatives(loglik - log_rising(n, gamma), scores, weights)

    def variance(self, mu: Array, *others: Any) -> Array:
        """The binomial's, times 1 + (n - 1) rho."""
        n, gamma = self.precision, others[0]
        return mu * (1 - mu) / n * (1 + n * gamma) / (1 + gamma)

    def law(self, mu: Array, *others: Any) -> Any:
        """Polya's."""
        inside = np.clip(mu, 1e-100, 1 - 1e-16)
        return conjugate("binomial", inside, others[0]).marginal(self.precision)

    def guesses(self, mu: Array, count: Array) -> list[list[float]]:
        """From the moment equation Var Y = m (1 - m) (1 + (n - 1) rho) / n."""
        n, variance = self.precision, mu * (1 - mu)
        excess = count @ (n * (self.y - mu) ** 2 - variance)
        rho = np.clip(excess / (count @ (variance * (n - 1))), 0.05 / n.max(), 0.8)
        return [[rho / (1 - rho)], [1.0]]


def _side(z: Array, m: Array, gamma: Any) -> tuple[Array, ...]:
    """R(z, gamma / m), then derivatives of z log m + R(z, gamma / m).

    In order: by log m, by log m twice, by gamma, and by gamma twice.
    """
    c = gamma / m
    first, second = log_rising_derivatives(z, c)
    bend = c * (first + c * second)
    return log_rising(z, c), z - c * first, bend, first / m, second / m**2
