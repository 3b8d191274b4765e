"""What is seen of a group once its mean mu is integrated out: chapters 14 to 16.

A tail probability is summed or integrated on the log scale, from its own end. It is
never found as one minus a number close to one. Only that of a gamma mean can
underflow, as scipy's does, and its logarithm is then refused.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_ndtr, logsumexp

from glmtext.arrays import Array, quiet, runs
from glmtext.distributions import pairs
from glmtext.messages import check_level

if TYPE_CHECKING:
    from glmtext.distributions.conjugates import Conjugate

TERMS = 256  # how many probabilities are added one by one at each end of a sum
NODES, SHARES = np.polynomial.legendre.leggauss(14)
BLOCK = 256  # how many sums are done at once


class Distribution(ABC):
    """The methods of a frozen scipy distribution that follow from `ppf` and `var`."""

    @abstractmethod
    def ppf(self, q: Any) -> Array:
        """The quantile function."""

    @abstractmethod
    def var(self) -> Array:
        """The variance."""

    def std(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var())

    def median(self) -> Array:
        """The median."""
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """The central interval that has this probability."""
        check_level(confidence)
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)


@dataclass(frozen=True, eq=False)
class Marginal(Distribution):
    """The distribution of a group of total precision `size`, with scipy's methods.

    Made by `Conjugate.marginal`. Its parameters may be arrays, which broadcast.
    """

    law: "Conjugate"
    size: Any

    def _with(self, x: Any) -> Any:
        """x, size, m and gamma, in one shape."""
        x = np.asarray(x, float)
        return np.broadcast_arrays(x, self.size, self.law.m, self.law.gamma)

    def mean(self) -> Array:
        """The mean: m for a group mean, and size times m for a count."""
        _, size, m, _ = self._with(0)
        return m * (size if self.law.family.discrete else 1)

    @quiet
    def var(self) -> Array:
        """The variance: E V(mu) (gamma + 1 / size) for a group mean."""
        within = self.law.pair.expected_variance(self.law.m, self.law.gamma)
        variance = within * (self.law.gamma + 1 / self.size)
        return variance * self.size**2 if self.law.family.discrete else variance

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Draw mu, and then a group given mu. `size` is the shape of the result."""
        rng = np.random.default_rng(random_state)
        shape = np.shape(self.mean()) if size is None else size
        given: Any = self.law.family.distribution
        return given(self.law.rvs(shape, rng), self.size).rvs(size, random_state=rng)

    def _log_tails(self, x: Any) -> tuple[Array, Array]:
        """ln P(X <= x) and ln P(X > x)."""
        raise NotImplementedError

    def _checked(self, log_tail: Array, x: Any) -> Array:
        """The tail beyond x, unless it has underflowed."""
        lost = np.isinf(log_tail) & np.greater(x, 0) & np.isfinite(x)
        if lost.any() and not self.law.family.discrete:
            raise ValueError("This tail probability is below 1e-308, and out of reach.")
        return log_tail[()]

    def logcdf(self, x: Any) -> Array:
        """ln P(X <= x)."""
        return self._checked(self._log_tails(x)[0], x)

    def logsf(self, x: Any) -> Array:
        """ln P(X > x)."""
        return self._checked(self._log_tails(x)[1], x)

    @quiet
    def cdf(self, x: Any) -> Array:
        """P(X <= x)."""
        return np.exp(self._log_tails(x)[0])

    @quiet
    def sf(self, x: Any) -> Array:
        """P(X > x)."""
        return np.exp(self._log_tails(x)[1])


def _with_complement(tail: Array, is_lower: Array) -> tuple[Array, Array]:
    """Both log tails, given the one that is not close to zero."""
    other = np.log1p(-np.exp(tail))
    return np.where(is_lower, tail, other), np.where(is_lower, other, tail)


class GroupTotal(Marginal):
    """The negative binomial, Polya or beta negative binomial law of a count."""

    def _top(self, size: Array) -> Array:
        """The largest possible count."""
        return size * self.law.family.mean_space[1]

    @quiet
    def logpmf(self, z: Any) -> Array:
        """ln P(Z = z)."""
        z, law = np.asarray(z, float), self.law
        possible = (z >= 0) & (z <= self._top(self.size)) & (z % 1 == 0)
        value = law.pair.log_marginal(z, self.size, law.m, law.gamma)
        return np.where(possible | np.isnan(z), value, -np.inf)[()]

    @quiet
    def pmf(self, z: Any) -> Array:
        """P(Z = z)."""
        return np.exp(self.logpmf(z))

    def _short_sum(self, low: Array, high: Array, *law: Array) -> Array:
        """ln P(low <= Z <= high), term by term."""
        z = low + np.arange(np.max(high - low) + 1)
        terms = self.law.pair.log_marginal(np.minimum(z, high), *law)
        return logsumexp(np.where(z <= high, terms, -np.inf), axis=1)

    def _long_sum(self, low: Array, high: Array, *law: Array) -> Array:
        """Euler-Maclaurin from each end: some terms, and an integral to the middle.

        Its Gauss-Legendre panels double in width, to suit any scale of variation.
        """
        middle = (high - low) / 2
        doublings = np.arange(np.log2(middle.max() / (TERMS - 0.5)) + 1)
        edges = np.minimum((TERMS - 0.5) * 2**doublings, middle)[..., None]
        half = np.diff(edges, axis=1) / 2
        far = (edges[:, :-1] + half * (1 + NODES)).reshape(len(low), -1)
        near = np.arange(TERMS + 1), np.r_[np.ones(TERMS - 1), 23 / 24, 1 / 24]
        terms = [
            self.law.pair.log_marginal(z, *law) + np.log(weights)
            for steps, weights in (near, (far, (half * SHARES).reshape(far.shape)))
            for z in (low + steps, high - steps)
        ]
        return logsumexp(np.hstack(terms), axis=1)

    def _log_tail(self, z: Array, is_lower: Array, *law: Array) -> Array:
        """ln P(Z <= z) where `is_lower`, and ln P(Z > z) elsewhere."""
        size, m, gamma = law
        # No tail is heavier than 1 / z, so nothing is left this far out.
        beyond = 2.0**50 * (1 + z + size * (m + gamma))
        low = np.where(is_lower, 0, z + 1)
        high = np.where(is_lower, z, np.minimum(self._top(size), beyond))
        total, is_short = np.empty(len(z)), high - low <= 2 * TERMS
        for chosen, add in ((is_short, self._short_sum), (~is_short, self._long_sum)):
            rows = np.flatnonzero(chosen)
            for block in (rows[run] for run in runs(len(rows), BLOCK)):
                total[block] = add(*(x[block, None] for x in (low, high, *law)))
        return total

    @quiet
    def _log_tails(self, x: Any) -> tuple[Array, Array]:
        z, *law = self._with(np.floor(x))
        inside = (z >= 0) & (z < self._top(law[0]))
        is_lower = np.array(z < law[0] * law[1])
        tail = np.where(np.isnan(z), np.nan, -np.inf)
        for _ in range(2):  # a skewed law can have nearly all on one side of its mean
            tail[inside] = self._log_tail(*(x[inside] for x in (z, is_lower, *law)))
            inside = tail > np.log(0.99)
            is_lower ^= inside
        return _with_complement(tail, is_lower)

    @quiet
    def ppf(self, q: Any) -> Array:
        """The least z with P(Z <= z) >= q, by bisection."""
        q, size, m, _ = self._with(q)
        inside = (q > 0) & (q < 1)
        markov = np.minimum(np.ceil(size * m / (1 - q)), self._top(size))
        low, high = np.full(q.shape, -1.0), np.where(inside, markov, 0)
        middle = np.floor((low + high) / 2)
        while np.any((low < middle) & (middle < high)):
            enough = self.cdf(middle) >= q * (1 - 1e-14)
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
            middle = np.floor((low + high) / 2)
        ends: list[Any] = [high, -1.0, self._top(size)]
        return np.select([inside, q == 0, q == 1], ends, np.nan)[()]


class GroupMean(Marginal):
    """The marginal law of the mean of a group of continuous observations.

    A normal mean is N(m, gamma + 1 / size). A gamma mean is a scaled F: it is
    m / (gamma size) times BetaPrime(size, 1 / gamma + 1).
    """

    @quiet
    def logpdf(self, mean: Any) -> Array:
        """The log density."""
        mean, law = np.asarray(mean, float), self.law
        low, high = law.family.mean_space
        value = law.pair.log_marginal(mean, self.size, law.m, law.gamma)
        return np.where((mean <= low) | (mean >= high), -np.inf, value)[()]

    @quiet
    def pdf(self, mean: Any) -> Array:
        """The density."""
        return np.exp(self.logpdf(mean))

    def _beta_prime(self) -> tuple[Array, Array, Array]:
        """A gamma mean's scale, and the two shapes of its beta prime law."""
        gamma = np.maximum(self.law.gamma, 1e-24 / (1 + self.size))  # 0 to all digits
        return self.law.m / (gamma * self.size), self.size, 1 / gamma + 1

    @quiet
    def _log_tails(self, x: Any) -> tuple[Array, Array]:
        if self.law.pair is pairs.normal:
            score = (np.asarray(x, float) - self.law.m) / self.std()
            return log_ndtr(score), log_ndtr(-score)
        scale, a, b = self._beta_prime()
        lower = pairs.beta_prime_cdf(np.maximum(x, 0.0) / scale, a, b)
        upper = pairs.beta_prime_cdf(scale / np.maximum(x, 0.0), b, a)
        return _with_complement(np.log(np.minimum(lower, upper)), lower < upper)

    @quiet
    def ppf(self, q: Any) -> Array:
        """The quantile function."""
        if self.law.pair is pairs.normal:
            return pairs.normal.ppf(np.asarray(q, float), self.law.m, self.var())
        scale, a, b = self._beta_prime()
        return scale * pairs.beta_prime_ppf(q, a, b)
