"""A row from an exponential dispersion family: chapters 3 to 5, and 28.

Its log-likelihood is -lam d(y; mu) / 2, plus a term that is free of mu. With a
second predictor, log phi, the precision lam is the row's own divided by phi.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import entr

from glmtext.arrays import Array
from glmtext.distributions import families, links
from glmtext.distributions.links import Curve
from glmtext.distributions.special import stirling_derivatives, stirling_error
from glmtext.likelihoods.base import Derivatives, RowLikelihood

#: At precision 1: -d / 2, the score, and the observed and expected weights.
Unit = tuple[Array, Array, Any, Any]
MANY = 1e4  # above this count, the quick forms of a deviance start to lose digits


@dataclass(frozen=True, eq=False)
class Exponential(RowLikelihood):
    """Any `Family`. The built-in ones have forms that save a logarithm or two."""

    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """The unit deviance and its derivatives, times the precision.

        They come from the family's own method, such as `_poisson`, where x is log mu.
        """
        own = families.FAMILIES.get(self.family.name) is self.family
        parts = getattr(self, f"_{self.family.name}" if own else "_general")(x)
        lam = self.precision * np.exp(-others[0]) if others else self.precision
        if np.ndim(lam) or lam != 1:
            parts = [lam * part for part in parts]
        loglik, score, weight, expected = parts
        if not (others and full):
            return Derivatives(loglik, [score], {(0, 0): weight}, expected)
        peak, rise, turn = self.saturated(others[0])
        weights = {(0, 0): weight, (0, 1): score, (1, 1): -loglik - turn}
        return Derivatives(loglik + peak, [score, rise - loglik], weights, expected)

    def _normal(self, mu: Array) -> Unit:
        residual = self.y - mu
        return residual * residual * -0.5, residual, 1.0, 1.0

    def _poisson(self, x: Array) -> Unit:
        mu = np.exp(x)
        if self.huge:
            return self.family.unit_deviance(self.y, mu) / -2, self.y - mu, mu, mu
        residual = self.y - mu
        return self.y * (x - self.log_y) + residual, residual, mu, mu

    def _gamma(self, x: Array) -> Unit:
        t = self.log_y - x
        ratio = np.exp(t)
        score = np.expm1(t) if np.abs(t).max() < 0.01 else ratio - 1
        return t - score, score, ratio, 1.0

    def _inverse_gaussian(self, x: Array) -> Unit:
        inverse = np.exp(-x)
        gap = self.y * inverse - 1
        return gap * gap / self.y / -2, gap * inverse, (2 * gap + 1) * inverse, inverse

    def _binomial(self, x: Array) -> Unit:
        """In terms of each row's rarer outcome, so that nothing cancels."""
        side, share, entropy = self._rarer
        logit = side * x
        odds = np.exp(logit)
        total = 1 + odds
        chance = odds / total
        weight = chance / total
        if entropy is None:
            return -np.log(total), -side * chance, weight, weight
        if self.huge:
            loglik = families.binomial_deviance(share, chance, 1 / total) / -2
        else:
            loglik = share * logit - np.log(total) + entropy
        return loglik, side * (share - chance), weight, weight

    def _general(self, x: Array) -> Unit:
        """From the variance function and the unit deviance alone."""
        family, scale, variance = self.family, self.scale, self.family.variance
        mu = np.minimum(scale.inverse(x), np.nextafter(family.mean_space[1], 0))
        ratio, step = scale.derivative(x) / variance(mu), 1e-5 * mu + 1e-300
        score, expected = ratio * (self.y - mu), ratio * scale.derivative(x)
        growth = (variance(mu + step) - variance(mu - step)) / (2 * step)
        weight = expected - score * (scale.bend(x) - ratio * growth)
        return family.unit_deviance(self.y, mu) / -2, score, weight, expected

    @cached_property
    def huge(self) -> bool:
        """Whether some count is large enough to need the careful deviance."""
        size = self.y if self.scale is links.log else 1
        return bool(np.max(size * self.precision) > MANY)

    @cached_property
    def log_y(self) -> Array:
        """log y, or 0 where y is 0."""
        return np.log(self.y + (self.y == 0))

    @cached_property
    def _rarer(self) -> tuple[Array, Any, Array | None]:
        """1 if it is success and -1 if failure; its share; the entropy, unless 0."""
        side, share = np.copysign(1, 0.5 - self.y), np.minimum(self.y, 1 - self.y)
        if not share.any():
            return side, 0.0, None
        return side, share, entr(share) + entr(1 - share)

    def saturated(self, log_phi: Any) -> Curve:
        """The log-likelihood at mu = y, less its value at phi = 1."""
        family, c = self.family, np.exp(log_phi) / self.precision
        if family is families.gamma:
            s, ds, dds = stirling_derivatives(c)
            value = stirling_error(self.precision) - s - log_phi / 2
            return value, -0.5 - c * ds, -c * (ds + c * dds)
        if family in families.FAMILIES.values() or not family.log_density:
            return -log_phi / 2, -0.5, 0.0
        peak, h = partial(family.log_density, self.y, self.y), 1e-4
        below, at, above = peak(np.exp(h) / c), peak(1 / c), peak(np.exp(-h) / c)
        rise, turn = (above - below) / (2 * h), (above - 2 * at + below) / h**2
        return at - self.constant, rise, turn

    def deviances(self, eta: Array, *others: Any) -> Array:
        """lam d(y; mu)."""
        return np.maximum(-2 * self(eta, *others, full=False).loglik, 0)

    def variance(self, mu: Array, *others: Any) -> Array:
        """V(mu) / lam."""
        return super().variance(mu) * np.exp(sum(others))

    def law(self, mu: Array, *others: Any) -> Any:
        """The family's own."""
        distribution: Any = self.family.distribution
        return distribution(mu, self.precision / np.exp(sum(others)))

    def guesses(self, mu: Array, count: Array) -> list[list[float]]:
        """The mean deviance."""
        deviance = count @ (self.precision * self.family.unit_deviance(self.y, mu))
        return [[np.log(deviance / count.sum())]]
