"""The standard conjugate law of a group's mean mu: chapter 16.

Its density in the canonical parameter is proportional to

    exp{(m theta - kappa(theta)) / gamma}.

When V(mu) = v0 + v1 mu + v2 mu^2, it has E mu = m and Var mu = gamma E V(mu),
where E V(mu) = V(m) / (1 - v2 gamma). At gamma = 0, mu is m.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmtext.arrays import Array, quiet
from glmtext.distributions import pairs
from glmtext.distributions.families import Family
from glmtext.distributions.marginals import Distribution, GroupMean, GroupTotal
from glmtext.distributions.pairs import Pair, get_pair
from glmtext.messages import shown


@dataclass(frozen=True, eq=False, repr=False)
class Conjugate(Distribution):
    """The law of mu, with the methods of a frozen scipy distribution.

    Made by `conjugate`, which has an example.
    """

    pair: Pair
    m: Any
    gamma: Any

    def __repr__(self) -> str:
        m, gamma = (x if np.ndim(x) else f"{x:.6g}" for x in (self.m, self.gamma))
        return f"conjugate({self.family.name!r}, m={m}, gamma={gamma})"

    @property
    def family(self) -> Family:
        """The family of the observations, given mu."""
        return self.pair.family

    def posterior(self, mean: Any, size: Any) -> "Conjugate":
        """The law of mu after a group of total precision `size` had this `mean`."""
        low, high = self.family.mean_space
        mean = _checked("mean", mean, low, high, closed=self.family.discrete)
        size = _checked("size", size, 0, np.inf, closed=True)
        return Conjugate(self.pair, *pairs.update(self.m, self.gamma, mean, size))

    def marginal(self, size: Any = 1) -> Any:
        """The law of a group's total count, or of its mean if it is continuous.

        `size` is the total precision n lam: the trials, the exposure, n times the
        shape of a gamma or the size of a negative binomial, or n / sigma^2.
        """
        size = _checked("size", size, 0, np.inf)
        if self.pair is pairs.binomial and np.any(size % 1):
            raise ValueError(f"size must be a whole number of trials, not {size}.")
        kind = GroupTotal if self.family.discrete else GroupMean
        return kind(self, size)

    def mean(self) -> Array:
        """E mu = m."""
        return self.m + 0 * self.gamma

    @quiet
    def var(self) -> Array:
        """Var mu = gamma E V(mu), which is infinite once v2 gamma reaches 1."""
        return self.gamma * self.pair.expected_variance(self.m, self.gamma)

    @quiet
    def _at(self, formula: pairs.Rule, x: Array, point_mass: Any) -> Array:
        """A formula's value, or the point mass's where gamma is 0."""
        value = formula(x, np.asarray(self.m), np.asarray(self.gamma))
        value = np.where(self.gamma == 0, point_mass, value)
        return np.where(np.isnan(x), np.nan, value)[()]

    def logpdf(self, mu: Any) -> Array:
        """The log density, on the open mean space."""
        mu, (low, high) = np.asarray(mu, float), self.family.mean_space
        spike = np.where(mu == self.m, np.inf, -np.inf)
        value = self._at(self.pair.log_density, mu, spike)
        return np.where((mu <= low) | (mu >= high), -np.inf, value)[()]

    @quiet
    def pdf(self, mu: Any) -> Array:
        """The density."""
        return np.exp(self.logpdf(mu))

    def cdf(self, mu: Any) -> Array:
        """The probability of a mean no greater than `mu`."""
        mu = np.clip(np.asarray(mu, float), *self.family.mean_space)
        return self._at(self.pair.cdf, mu, mu >= self.m)

    def sf(self, mu: Any) -> Array:
        """The probability of a mean greater than `mu`."""
        mu = np.clip(np.asarray(mu, float), *self.family.mean_space)
        return self._at(self.pair.sf, mu, mu < self.m)

    def ppf(self, q: Any) -> Array:
        """The quantile function."""
        q = np.asarray(q, float)
        return self._at(self.pair.ppf, np.where(abs(q - 0.5) > 0.5, np.nan, q), self.m)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Draw values of mu, in the shape `size`, from a seed or a generator."""
        shape = np.shape(self.mean()) if size is None else size
        m, gamma = (np.broadcast_to(x, shape) for x in (self.m, self.gamma))
        rng = np.random.default_rng(random_state)
        mu = self.pair.draw(rng, m, np.where(gamma == 0, 1, gamma))
        return np.where(gamma == 0, m, mu)[()]


def _checked(
    name: str, value: Any, low: float, high: float, closed: bool = False
) -> Any:
    """A copy of the value as floats, if it is finite and between the limits."""
    x = np.array(value, float)
    inside = (x >= low) & (x <= high) if closed else (x > low) & (x < high)
    bad = x[~inside | np.isinf(x)]
    if bad.size:
        left = "[" if closed else "("
        right = "]" if closed and high < np.inf else ")"
        limits = f"{left}{low:g}, {high:g}{right}"
        raise ValueError(f"{name} must lie in {limits}, not {shown(bad[0])}.")
    return x[()]


def conjugate(family: str | Family, m: Any, gamma: Any) -> Conjugate:
    """The conjugate law for the mean mu of a family.

    Parameters
    ----------
    family
        ``"normal"``, ``"poisson"``, ``"binomial"``, ``"gamma"`` or
        ``"negative_binomial"``. The law of mu is then normal, gamma, beta, inverse
        gamma or beta prime. A negative binomial count of size r has mean r mu.
    m
        The mean of mu.
    gamma
        Var mu / E V(mu), which may be 0. Both `m` and `gamma` may be arrays.

    Examples
    --------
    >>> import glmtext as gt
    >>> law = gt.conjugate("poisson", m=2, gamma=0.25)
    >>> law.posterior(mean=3.5, size=6)
    conjugate('poisson', m=2.9, gamma=0.1)
    >>> print(law.marginal(size=6).mean(), law.marginal(size=6).var().round(9))
    12.0 30.0
    """
    pair = get_pair(family)
    m = _checked("m", m, *pair.family.mean_space)
    return Conjugate(pair, m, _checked("gamma", gamma, 0, np.inf, closed=True))
