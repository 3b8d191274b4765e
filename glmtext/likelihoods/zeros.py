"""Counts with too many zeros, or with none: chapter 22.

Each model wraps a Poisson or negative binomial likelihood f, and multiplies the
probability of every positive count by one factor:

    truncated   1 / (1 - f(0))
    inflated    1 - pi                  pi is the chance of a structural zero
    hurdle      (1 - pi) / (1 - f(0))   pi is the chance of any zero
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from glmtext.arrays import Array
from glmtext.distributions.links import Link
from glmtext.likelihoods.base import Derivatives, RowLikelihood
from glmtext.likelihoods.exponential import Exponential

#: log(mu - 1). It has the name of the log, which also maps on to the whole line.
ABOVE_ONE = Link(
    "log",
    link=lambda mu: np.log(np.maximum(mu - 1, 1e-300)),
    inverse=lambda eta: 1 + np.exp(eta),
    derivative=np.exp,
)


class Rescaled(NamedTuple):
    """A law of counts whose positive part is `factor` times that of `plain`."""

    plain: Any
    factor: Array

    def sf(self, z: Array | int) -> Array:
        """P(Z > z)."""
        return np.where(z < 0, 1, np.minimum(self.factor * self.plain.sf(z), 1))

    def cdf(self, z: Array) -> Array:
        """P(Z <= z)."""
        return 1 - self.sf(z)

    def pmf(self, z: Array) -> Array:
        """P(Z = z)."""
        return np.where(z == 0, self.cdf(z), self.factor * self.plain.pmf(z))

    def ppf(self, q: Array) -> Array:
        """The quantile function."""
        tail = np.clip((1 - q) / self.factor, 1e-15, 1 - 1e-15)
        return np.where(q <= self.cdf(0 * q), 0, np.maximum(self.plain.isf(tail), 1))

    def rvs(self, size: Any, random_state: np.random.Generator) -> Array:
        """The plain law's, with some put to 0 or else some zeros made positive."""
        u, plain = random_state.random(size), self.plain
        draws = plain.rvs(size=size, random_state=random_state) * (u < self.factor)
        lacking = (self.sf(0) - plain.sf(0)) / plain.cdf(0)  # as a share of the zeros
        raised = (draws == 0) & (u < lacking)
        tail = np.where(raised, plain.sf(0) * (1 - u / lacking) + 1e-15, np.nan)
        return np.where(raised, np.maximum(plain.isf(tail), 1), draws).astype(int)


@dataclass(frozen=True, eq=False)
class Zeros(RowLikelihood):
    """The predictors are log mu, logit pi unless truncated, and any dispersion."""

    counts: type[Exponential] = Exponential
    kind: str = "inflated"

    orthogonal = False

    @property
    def mixture(self) -> bool:  # type: ignore[override]
        """As for the counts."""
        return self.counts.mixture

    @property
    def name(self) -> str:  # type: ignore[override]
        """Such as "zero-inflated Poisson"."""
        prefix = "hurdle" if self.kind == "hurdle" else f"zero-{self.kind}"
        return f"{prefix} {self.counts.name or self.family.title}"

    @property
    def truncated(self) -> bool:
        """Whether there are no zeros, and so no predictor for them."""
        return self.kind == "truncated"

    @property
    def positive(self) -> bool:
        """In a hurdle or truncated model."""
        return self.kind != "inflated"

    @property
    def interval_link(self) -> Link:
        """A truncated mean is above 1."""
        return ABOVE_ONE if self.truncated else self.link

    @cached_property
    def _plain(self) -> Exponential:
        return self.counts(self.family, self.link, self.y)

    @cached_property
    def _none(self) -> Exponential:
        return replace(self._plain, y=np.zeros(len(self.y)))

    def _parted(self, others: Any) -> tuple[Any, Any]:
        """logit pi, and the parameters of the counts."""
        return (-np.inf, others) if self.truncated else (others[0], others[1:])

    def kernel(self, x: Array, *others: Any, full: bool) -> Derivatives:
        """`counted` is the posterior chance that a row came from f."""
        (zeta, rest), positive = self._parted(others), self.y > 0
        loglik, score, weight, _ = self._plain.kernel(x, *rest, full=full)
        if self.positive:
            none = self._none.kernel(x, *rest, full=full)
            odds, s = 1 / np.expm1(-none.loglik), none.score
            loglik = loglik + np.log1p(odds)
            score = [own + odds * s[j] for j, own in enumerate(score)]
            weight = {
                (j, k): w + odds * none.weight[j, k] - odds * s[j] * (1 + odds) * s[k]
                for (j, k), w in weight.items()
            }
        if self.truncated:
            return Derivatives(loglik, score, weight)
        odds = np.exp(np.clip(zeta, -600, 600))
        pi, counted = odds / (1 + odds), 1.0 * positive
        if self.kind == "inflated":
            own = np.exp(loglik)
            counted = np.where(positive, 1, own / (own + odds))
            zeta = np.log(own + odds)
        loglik = np.where(positive, loglik, zeta) - np.log1p(odds)
        doubt = counted * (1 - counted)
        weights = {
            (2 * j, 2 * k): counted * w - doubt * score[j] * score[k]
            for (j, k), w in weight.items()
        }
        scores = [counted * own for own in score]
        if full:
            scores.insert(1, 1 - counted - pi)
            weights[1, 1] = pi * (1 - pi) - doubt
            weights |= {(j, j + 1): doubt * own for j, own in enumerate(score)}
        return Derivatives(loglik, scores, weights)

    def _factor(self, mu: Array, *others: Any) -> Array:
        zeta, rest = self._parted(others)
        if self.kind == "inflated":
            return expit(-zeta) + 0 * mu
        none = self._none.kernel(np.log(np.maximum(mu, 1e-100)), *rest, full=False)
        return expit(-zeta) / -np.expm1(none.loglik)

    def expectation(self, eta: Array, *others: Any) -> tuple[Array, list[Any]]:
        """The overall mean: mu times the factor."""
        mu, (zeta, rest) = self.inverse(eta) + 1e-100, self._parted(others)
        mean, rates = mu * self._factor(mu, *self.parameters(*others)), [1.0, 0.0]
        if self.positive:
            counts = replace(self._none, predictors=self.predictors[-1:])
            none = counts(np.log(mu), *rest)
            for j, score in enumerate(none.score):
                rates[j] = rates[j] + score / np.expm1(-none.loglik)
        if not self.truncated:
            rates.insert(1, -expit(zeta))
        return mean, [mean * rate for rate in rates[: 1 + len(others)]]

    def variance(self, mu: Array, *others: Any) -> Array:
        """From the second moment, which has the same factor."""
        factor = self._factor(mu, *others)
        plain = self._plain.variance(mu, *self._parted(others)[1])
        return factor * (plain + mu * mu * (1 - factor))

    def law(self, mu: Array, *others: Any) -> Any:
        """The law of the counts, rescaled."""
        plain = self._plain.law(mu, *self._parted(others)[1])
        return Rescaled(plain, self._factor(mu, *others))

    def guesses(self, mu: Array, count: Array) -> list[list[float]]:
        """The share of zeros, or for inflation the share that Poisson counts lack."""
        zeros = count @ ((self.y == 0) - np.exp(-mu) * (self.kind == "inflated"))
        share = np.clip(zeros / count.sum(), 0.05, 0.95)
        zeta = [] if self.truncated else [logit(share)]
        return [[*zeta, 0.3], [*zeta, 2.0]] if self.mixture else [zeta]

    def runaway(self, eta: Array, *others: Any) -> dict[str, Array]:
        """Without its zeros, a level of ones has no finite mean."""
        signs, zeta = super().runaway(eta, *others), self._parted(others)[0] + 0 * eta
        if self.positive:
            signs["mean"] = -1.0 * ((self.y <= 1) & (self.inverse(eta) < 1e-4))
        if not self.truncated:
            signs["zero"] = np.sign(zeta) * (np.abs(zeta) > 11)
        return signs
