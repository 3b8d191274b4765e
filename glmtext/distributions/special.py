"""Log probabilities that keep their digits: chapters 14 and 15.

Differences of log-gamma functions cancel when a count is large or gamma is small.
Stirling's formula splits each of them into a deviance, which is computed from the
residual, and a small remainder, so that nothing large is ever subtracted.

A conjugate marginal is likelihood times prior over posterior, at any value of mu.
At the posterior mean it becomes a sum of such deviances and remainders. That gives
the negative binomial, and the other laws of counts are built from it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln, zeta

from glmtext.arrays import Array, quiet

#: B_2, B_4, ..., for asymptotic series that reach full accuracy at LARGE.
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
LARGE = 12
STIRLING = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]
SLOPE = [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)]  # of its derivatives
BEND = [2 * k * b for k, b in enumerate(SLOPE[1:], 1)]
ATANH = [1 / k for k in range(3, 21, 2)]
EXP = (0, 0, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040)
LOG = [0, 0, *(1 / k for k in range(2, 11))]  # of -log1p(-x) - x


def _floats(*values: Any) -> list[Array]:
    return [np.asarray(value, float) for value in values]


def _polynomial(x: Array, coefficients: Any) -> Array:
    """Horner's rule, with the constant term first."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


def either(
    case: Any, first: Callable[..., Any], second: Callable[..., Any], *values: Any
) -> Any:
    """`first` of the values where `case` holds, and `second` of the others."""
    count = np.count_nonzero(case)
    if count in (0, np.size(case)):
        return first(*values) if count else second(*values)
    case, *arrays = np.broadcast_arrays(case, *values)
    if 2 * count < np.size(case):
        case, first, second = ~case, second, first
    result = np.asarray(first(*arrays))
    rest = np.unravel_index(np.flatnonzero(~case), case.shape)
    index: Any = (..., *rest)
    result[index] = second(*(array[rest] for array in arrays))
    return result


def by_table(function: Callable[..., Any], z: Array, *values: Array) -> Any:
    """function(z, *values), from a table if z repeats a few whole numbers."""
    if z.ndim == 1 and z.size > 200 and all(x.shape[-1:] in ((), (1,)) for x in values):
        codes, top = z.astype(np.intp), z.max()
        if z.min() >= 0 and top < z.size / 2 and (codes == z).all():
            return np.take(function(np.arange(top + 1), *values), codes, axis=-1)
    return function(z, *values)


def log1p_remainder(x: Array, total: Array | None = None) -> tuple[Array, Array]:
    """g(x) = (x - log1p(x)) / x^2 and its derivative, accurate near zero.

    Near x = -1 it needs the `total` 1 + x to full accuracy. Both follow from
    (atanh r - r) / r^3 at r = x / (2 + x), where 2 atanh r = log1p(x).
    """
    t, total = 1 / (2 + x), 1 + x if total is None else total
    tail = either(
        np.abs(x) < 0.25,
        lambda total, r: _polynomial(r * r, ATANH),
        lambda total, r: (np.log(total) / (2 * r) - 1) / (r * r),
        total,
        x * t,
    )
    tail *= 2 * t * t
    return t * (1 - x * tail), t * (2 * tail - 1 / total)


def exp_remainder(v: Array) -> Array:
    """exp(v) - 1 - v, without cancellation near 0."""
    remainder, small = np.expm1(v) - v, np.abs(v) < 0.01
    remainder[small] = _polynomial(v[small], EXP)
    return remainder


@quiet
def stirling_error(x: Any) -> Array:
    """ln Gamma(x) - ((x - 1/2) ln x - x + ln(2 pi) / 2), for x > 0.

    Examples
    --------
    >>> print(f"{stirling_error(1e6):.6g}")
    8.33333e-08
    """
    x = np.asarray(x, float)
    return either(
        x >= LARGE,
        lambda x: _polynomial(1 / (x * x), STIRLING) / x,
        lambda x: gammaln(x) - (x - 0.5) * np.log(x) + x - np.log(2 * np.pi) / 2,
        x,
    )


def _stirling_series(c: Array) -> Array:
    """The two derivatives in `stirling_derivatives`, for a small c."""
    return np.array([_polynomial(c * c, SLOPE), c * _polynomial(c * c, BEND)])


@quiet
def stirling_derivatives(c: Any) -> Array:
    """`stirling_error` at 1 / c and its first two derivatives in c, down to c = 0.

    Examples
    --------
    >>> print((12 * stirling_derivatives(0)).round(12) + 0.0)
    [0. 1. 0.]
    """

    def by_digamma(c: Array) -> Array:
        a = 1 / c
        slope, bend = digamma(a) - np.log(a) + c / 2, zeta(2, a) - c - c * c / 2
        return np.array([-a * a * slope, a**3 * (2 * slope + a * bend)])

    c = np.asarray(c, float)
    first, second = either(c * LARGE <= 1, _stirling_series, by_digamma, c)
    return np.array([stirling_error(1 / c), first, second])


def _factorial_remainder(z: Array) -> Array:
    """ln z! - (z ln z - z)."""
    return np.where(z == 0, 0.0, stirling_error(z) + np.log(2 * np.pi * z) / 2)


def _rising_remainder(z: Array, c: Array) -> Array:
    """ln (a)_z - [(a + z) ln(a + z) - a ln a - z] with a = 1 / c; 0 at c = 0."""
    return stirling_error(1 / c + z) - stirling_error(1 / c) - np.log1p(z * c) / 2


def _at_mean(z: Array, alpha: Array) -> Array:
    """The negative binomial log probability of z, when its mean is z."""
    return by_table(_rising_remainder, z, alpha) - by_table(_factorial_remainder, z)


@quiet
def half_deviance(z: Any, mean: Any, residual: Any, unit: Any = 0) -> Array:
    """z ln(z / mean) - (z - mean), given the residual z - mean to full accuracy.

    The two terms cancel when z is near its mean, and a series is then used. It is
    not needed if their rounding error is negligible beside `unit`.

    Examples
    --------
    >>> print(f"{half_deviance(1e12, 1e12 - 1, 1):.6g}")
    5e-13
    """
    z, mean, residual = _floats(z, mean, residual)
    return either(
        np.abs(residual) < 0.02 * z * (z > 30 * unit),
        lambda z, mean, residual: z * _polynomial(residual / z, LOG),
        lambda z, mean, residual: z * np.log(np.where(z > 0, z / mean, 1)) - residual,
        z,
        mean,
        residual,
    )


def _over(deviance: Array, c: Array) -> Array:
    """deviance / c, for a deviance of order c^2: the limit at c = 0 is 0."""
    return deviance / np.where(c > 0, c, 1)


@quiet
def log_rising(z: Any, c: Any) -> Array:
    """ln[(a)_z / a^z] with a = 1 / c: the sum of log1p(j c) over j < z.

    Both z >= 0 and c >= 0 may be any real numbers.

    Examples
    --------
    >>> print(np.exp(log_rising(3, [0, 1])).round(12))
    [1. 6.]
    """

    def rising(z: Array, c: Array) -> Array:
        return _over(half_deviance(1 + z * c, 1, z * c, c), c) + _rising_remainder(z, c)

    return by_table(rising, *_floats(z, c))


def _trigamma(x: Array) -> Array:
    """By recurrence and series, which is several times quicker than scipy's."""
    near = sum(1 / np.square(x + j) for j in range(LARGE))
    u = 1 / (x + LARGE)
    return near + u * (1 + u * (0.5 + u * _polynomial(u * u, BERNOULLI)))


def _derivatives_by_digamma(z: Array, c: Array) -> Array:
    """Which is quick, but cancels if c is small."""
    a = 1 / c
    ones = a * (digamma(a + z) - digamma(a))  # the sum of 1 / (1 + j c)
    squares = a * a * (_trigamma(a) - _trigamma(a + z))  # and of its square
    return np.array([a * (z - ones), -a * a * (z - 2 * ones + squares)])


def _derivatives_by_series(z: Array, c: Array) -> Array:
    """Term by term, from the deviance and the remainders in `log_rising`."""
    u = 1 / (1 + z * c)
    g, dg = log1p_remainder(z * c)
    (slope, bend), start = _stirling_series(c * u), _stirling_series(c)
    first = z * (z * g - u / 2) + (slope * u * u - start[0])
    end = (bend * u - 2 * z * slope) * u * u * u
    return np.array([first, z * z * (z * dg + u * u / 2) + (end - start[1])])


@quiet
def log_rising_derivatives(z: Any, c: Any) -> Array:
    """The first and second derivatives of `log_rising` in c, down to c = 0.

    They are the sums over j < z of j / (1 + j c) and of minus its square.

    Examples
    --------
    >>> print(np.round(log_rising_derivatives(4, 0), 12))
    [  6. -14.]
    """

    def both(z: Array, c: Array) -> Array:
        small = c * LARGE <= 1
        return either(small, _derivatives_by_series, _derivatives_by_digamma, z, c)

    return by_table(both, *_floats(z, c))


@quiet
def poisson_logpmf(z: Any, mean: Any) -> Array:
    """The log probability of the Poisson count z >= 0.

    Examples
    --------
    >>> print(f"{poisson_logpmf(1e12, 1e12):.10f}")
    -14.7344490912
    """
    z, mean = _floats(z, mean)
    return -half_deviance(z, mean, z - mean, 1) - by_table(_factorial_remainder, z)


@quiet
def binomial_logpmf(z: Any, n: Any, p: Any) -> Array:
    """The log probability of 0 <= z <= n successes in n trials.

    It is that of two Poisson counts, given their sum.

    Examples
    --------
    >>> print(f"{np.exp(binomial_logpmf(1, 3, 0.5)):.3f}")
    0.375
    """
    z, n, p = _floats(z, n, p)
    both = poisson_logpmf(z, n * p) + poisson_logpmf(np.maximum(n - z, 0), n * (1 - p))
    return both + by_table(_factorial_remainder, n)


@quiet
def negative_binomial_logpmf(z: Any, mean: Any, alpha: Any) -> Array:
    """The log probability of z >= 0 when Var Z = mean + alpha mean^2, alpha >= 0.

    Examples
    --------
    >>> print(f"{np.exp(negative_binomial_logpmf(2, 1, 1)):.3f}")
    0.125
    """
    z, mean, alpha = _floats(z, mean, alpha)
    spread = 1 + alpha * mean
    effect = (1 + alpha * z) / spread  # the posterior mean, over `mean`
    residual = (z - mean) / spread
    data = half_deviance(z, mean * effect, residual, 1)
    prior = _over(half_deviance(1, effect, -alpha * residual, alpha), alpha)
    return _at_mean(z, alpha) - data - prior


def polya_logpmf(yes: Any, no: Any, n: Any, p: Any, q: Any, gamma: Any) -> Array:
    """The beta-binomial log probability, given n = yes + no and q = 1 - p.

    It is that of two negative binomial counts, given their sum.
    """
    successes = negative_binomial_logpmf(yes, n * p, gamma / p)
    failures = negative_binomial_logpmf(no, n * q, gamma / q)
    return successes + failures - _at_mean(*_floats(n, gamma))


@quiet
def beta_binomial_logpmf(z: Any, n: Any, m: Any, gamma: Any) -> Array:
    """The log probability of z successes when p ~ Beta(m / gamma, (1 - m) / gamma).

    It needs 0 <= z <= n, and gamma = 0 gives the binomial.

    Examples
    --------
    >>> print(np.exp(beta_binomial_logpmf([0, 1, 2, 3], 3, 0.5, 0.5)).round(12))
    [0.25 0.25 0.25 0.25]
    """
    z, n, m, gamma = _floats(z, n, m, gamma)
    value = polya_logpmf(z, np.maximum(n - z, 0), n, m, 1 - m, gamma)
    certain = np.where(z == n * m, 0.0, -np.inf)
    return np.where((m == 0) | (m == 1), certain, value)[()]
