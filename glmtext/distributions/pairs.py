"""The five conjugate pairs, as records of what is particular to each: chapter 16.

    family              law of mu
    normal              N(m, gamma)
    poisson             Gamma(shape m / gamma, scale gamma)
    binomial            Beta(m / gamma, (1 - m) / gamma)
    gamma               InvGamma(shape 1 / gamma + 1, scale m / gamma)
    negative_binomial   BetaPrime(m / gamma, 1 / gamma + 1)

Here g is gamma. Whatever follows from the variance function alone, such as moments
and the posterior, is written once in `conjugates`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special as sf

from glmtext.arrays import Array
from glmtext.distributions import families, special
from glmtext.distributions.families import Family, get_family
from glmtext.distributions.links import Link, get_link
from glmtext.distributions.special import stirling_error

Rule = Callable[..., Array]


@dataclass(frozen=True)
class Pair:
    """A family with a quadratic variance function, and its conjugate law."""

    family: Family
    law: str
    cdf: Rule  # of (mu, m, g)
    sf: Rule
    ppf: Rule  # of (q, m, g)
    draw: Rule  # of (generator, m, g), in the shape of m and g
    stirling: Rule  # of (m, g): ln C(m, g), less its saddle-point approximation
    log_marginal: Rule  # of (x, size, m, g); x is a count, or else a group mean

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle by name, since there is only one of each pair."""
        return get_pair, (self.family.name,)

    @property
    def v2(self) -> float:
        """The coefficient of mu^2 in V(mu)."""
        return (self.family.quadratic or (0, 0, 0))[2]

    @property
    def link(self) -> Link:
        """The family's default link, which maps its means on to the whole line."""
        return get_link(self.family.link)

    def expected_variance(self, m: Any, g: Any) -> Array:
        """E V(mu) = V(m) / (1 - v2 g), which is infinite once v2 g reaches 1."""
        return self.family.variance(m) / np.maximum(1 - self.v2 * g, 0)

    def log_density(self, mu: Any, m: Any, g: Any) -> Array:
        """The density of mu: exp{-d(m; mu) / 2g} / V(mu), normalised."""
        variance, deviance = self.family.variance, self.family.unit_deviance
        constant = np.log(variance(m) / (2 * np.pi * g)) / 2 - self.stirling(m, g)
        return constant - deviance(m, mu) / (2 * g) - np.log(variance(mu))


def update(m: Any, g: Any, mean: Any, size: Any) -> tuple[Array, Array]:
    """The posterior m and g: precisions add, and means average."""
    spread = 1 + size * g
    return (m + size * g * mean) / spread, g / spread


def _normal_marginal(mean: Array, size: Array, m: Array, g: Array) -> Array:
    variance = g + 1 / size
    return -(np.log(2 * np.pi * variance) + (mean - m) ** 2 / variance) / 2


def _poisson_marginal(z: Array, size: Array, m: Array, g: Array) -> Array:
    return special.negative_binomial_logpmf(z, size * m, g / m)


def _gamma_marginal(mean: Array, size: Array, m: Array, g: Array) -> Array:
    """A scaled F density, which is a negative binomial one with `size` as the count."""
    expected, alpha = size * (mean * (1 + g) / m), g / (1 + g)
    return special.negative_binomial_logpmf(size, expected, alpha) + np.log(size / mean)


def _odds_marginal(z: Array, size: Array, m: Array, g: Array) -> Array:
    """The beta negative binomial: z successes and `size` failures, with a failure last.

    The chance of success, mu / (1 + mu), is Beta(m / g, (1 + g) / g).
    """
    n, total = z + size, 1 + m + g
    any_order = special.polya_logpmf(z, size, n, m / total, (1 + g) / total, g / total)
    return any_order + np.log(size / n)


def _beta_error(a: Array, b: Array) -> Array:
    """ln B(a, b), less what Stirling's formula makes of it."""
    return stirling_error(a) + stirling_error(b) - stirling_error(a + b)


def beta_prime_cdf(x: Any, a: Any, b: Any) -> Array:
    """P(X <= x) for X ~ BetaPrime(a, b); and P(X > x) is this at (1 / x, b, a)."""
    return special.either(
        x <= 1,
        lambda x, a, b: sf.betainc(a, b, x / (1 + x)),
        lambda x, a, b: sf.betaincc(b, a, 1 / (1 + x)),
        *np.broadcast_arrays(x, a, b),
    )


def beta_prime_ppf(q: Any, a: Any, b: Any) -> Array:
    """The quantile of BetaPrime(a, b): p over 1 - p, each to full accuracy."""
    return sf.betaincinv(a, b, q) / sf.betainccinv(b, a, q)


normal = Pair(
    families.normal,
    "normal",
    cdf=lambda mu, m, g: sf.ndtr((mu - m) / np.sqrt(g)),
    sf=lambda mu, m, g: sf.ndtr((m - mu) / np.sqrt(g)),
    ppf=lambda q, m, g: m + np.sqrt(g) * sf.ndtri(q),
    draw=lambda rng, m, g: rng.normal(m, np.sqrt(g)),
    stirling=lambda m, g: 0 * g,
    log_marginal=_normal_marginal,
)
poisson = Pair(
    families.poisson,
    "gamma",
    cdf=lambda mu, m, g: sf.gammainc(m / g, mu / g),
    sf=lambda mu, m, g: sf.gammaincc(m / g, mu / g),
    ppf=lambda q, m, g: g * sf.gammaincinv(m / g, q),
    draw=lambda rng, m, g: rng.gamma(m / g, g),
    stirling=lambda m, g: stirling_error(m / g),
    log_marginal=_poisson_marginal,
)
binomial = Pair(
    families.binomial,
    "beta",
    cdf=lambda mu, m, g: sf.betainc(m / g, (1 - m) / g, mu),
    sf=lambda mu, m, g: sf.betaincc(m / g, (1 - m) / g, mu),
    ppf=lambda q, m, g: sf.betaincinv(m / g, (1 - m) / g, q),
    draw=lambda rng, m, g: rng.beta(m / g, (1 - m) / g),
    stirling=lambda m, g: _beta_error(m / g, (1 - m) / g),
    log_marginal=special.beta_binomial_logpmf,
)
gamma = Pair(
    families.gamma,
    "inverse gamma",
    cdf=lambda mu, m, g: sf.gammaincc(1 / g + 1, m / g / mu),
    sf=lambda mu, m, g: sf.gammainc(1 / g + 1, m / g / mu),
    ppf=lambda q, m, g: m / g / sf.gammainccinv(1 / g + 1, q),
    draw=lambda rng, m, g: m / g / rng.gamma(1 / g + 1),
    stirling=lambda m, g: stirling_error(1 / g),
    log_marginal=_gamma_marginal,
)
negative_binomial = Pair(
    families.negative_binomial,
    "beta prime",
    cdf=lambda mu, m, g: beta_prime_cdf(mu, m / g, 1 / g + 1),
    sf=lambda mu, m, g: beta_prime_cdf(1 / mu, 1 / g + 1, m / g),
    ppf=lambda q, m, g: beta_prime_ppf(q, m / g, 1 / g + 1),
    draw=lambda rng, m, g: rng.gamma(m / g) / rng.gamma(1 / g + 1),
    stirling=lambda m, g: _beta_error(m / g, 1 / g),
    log_marginal=_odds_marginal,
)

PAIRS = (normal, poisson, binomial, gamma, negative_binomial)


def get_pair(family: str | Family) -> Pair:
    """The conjugate pair of a family, or the reason why it has none."""
    family = get_family(family)
    for pair in PAIRS:
        if pair.family is family:
            return pair
    reason = "only the built-in families with a quadratic variance function have one"
    if family is families.inverse_gaussian:
        reason = (
            "its variance function is cubic, so the conjugate law does not have "
            "mean m, and its variance is infinite"
        )
    raise ValueError(
        f"The {family.name} family has no conjugate law in (m, gamma): {reason}. "
        f"Choose one of {', '.join(pair.family.name for pair in PAIRS)}."
    )
