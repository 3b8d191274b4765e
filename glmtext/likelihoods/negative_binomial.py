"""The negative binomial, Var Y = mu + alpha mu^2: chapters 13 and 14.

The log-likelihood is its value at mu = y, less half the deviance. Neither part
suffers cancellation, whether alpha is tiny or the counts are huge.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from glmtext.arrays import Array
from glmtext.distributions import families, special
from glmtext.likelihoods.base import Derivatives
from glmtext.likelihoods.exponential import Exponential


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Exponential):
    """The Poisson family, mixed over a gamma law."""

    name, mixture = "negative binomial", True

    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """In log mu and alpha."""
        y, w, mu, alpha = self.y, self.precision, np.exp(x), others[0] + 1e-100
        weighted = partial(np.multiply, w) if np.ndim(w) or w != 1 else np.asarray
        top, damping, slight = 1 + alpha * y, 1 / (1 + alpha * mu), np.min(alpha) < 0.01
        ratio = top * damping
        if slight or np.min(mu, initial=1) < 0.01:  # the ratio would lose digits
            logs = np.log1p(alpha * y) - np.log1p(alpha * mu)
        else:
            logs = np.log(ratio)
        e, expected = (y - mu) * damping, weighted(mu * damping)
        if self.huge:
            loglik = families.mixed_poisson_deviance(y, mu, alpha) / -2
        else:
            loglik = y * (x - self.log_y) + (y + 1 / alpha) * logs
        loglik, score, weight = weighted(loglik), weighted(e), expected * ratio
        if not full:
            return Derivatives(loglik, [score], {(0, 0): weight}, expected)
        if slight:
            g, dg = special.log1p_remainder(alpha * e, ratio)
            rise, turn = e * e * g, e * e * damping * (e * dg - 2 * mu * g)
        else:
            rise = (e - logs / alpha) / alpha
            turn = (e * e / top - 2 * rise) / alpha
        peak = special.by_table(_saturated, y, np.asarray(alpha), np.asarray(w))
        weights = {
            (0, 0): weight,
            (0, 1): e * expected,
            (1, 1): -peak[2] - weighted(turn),
        }
        scores = [score, weighted(rise) + peak[1]]
        return Derivatives(loglik + peak[0], scores, weights, expected)

    def variance(self, mu: Array, *others: Any) -> Array:
        """mu + alpha mu^2, over the precision."""
        return mu * (1 + others[0] * mu) / self.precision

    def law(self, mu: Array, *others: Any) -> Any:
        """scipy's, which cannot take an alpha much nearer to 0 than this."""
        from scipy import stats

        alpha = np.maximum(others[0], 1e-8 / (1 + mu))
        return stats.nbinom(self.precision / alpha, 1 / (1 + alpha * mu))

    def guesses(self, mu: Array, count: Array) -> list[list[float]]:
        """From the moment equation E (Y - mu)^2 = mu + alpha mu^2."""
        excess = count @ (self.precision * (self.y - mu) ** 2 - mu)
        least = 0.05 / (1 + count @ mu / count.sum())
        return [[np.clip(excess / (count @ mu**2), least, 20)], [1.0]]


def _saturated(y: Array, alpha: Array, w: Array) -> Array:
    """The log-likelihood at mu = y less Poisson's, and two derivatives in alpha.

    It is s(alpha / (w (1 + alpha y))) - s(alpha / w) - log(1 + alpha y) / 2.
    """
    damping = 1 / (1 + alpha * y)
    s, ds, dds = special.stirling_derivatives(alpha * damping / w)
    s0, ds0, dds0 = special.stirling_derivatives(alpha / w)
    inner, yd = damping**2 / w, y * damping
    value = s - s0 - np.log1p(alpha * y) / 2
    first = ds * inner - ds0 / w - yd / 2
    second = dds * inner**2 - 2 * ds * inner * yd - dds0 / w**2 + yd**2 / 2
    return np.array([value, first, second])
