"""The conjugate laws and their marginals, against scipy, quadrature and mpmath."""

from itertools import product

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

import glmtext as gt

pytestmark = pytest.mark.filterwarnings("error")

M, G, L = 0.4, 0.15, 6
LAWS = {
    "normal": stats.norm(M, G**0.5),
    "poisson": stats.gamma(M / G, scale=G),
    "binomial": stats.beta(M / G, (1 - M) / G),
    "gamma": stats.invgamma(1 / G + 1, scale=M / G),
    "negative_binomial": stats.betaprime(M / G, 1 / G + 1),
}
MARGINALS = {
    "normal": stats.norm(M, (G + 1 / L) ** 0.5),
    "poisson": stats.nbinom(M / G, 1 / (1 + L * G)),
    "binomial": stats.betabinom(L, M / G, (1 - M) / G),
    "gamma": stats.f(2 * L, 2 / G + 2, scale=M / (1 + G)),
    "negative_binomial": stats.betanbinom(L, 1 / G + 1, M / G),
}
COUNTS = ["poisson", "binomial", "negative_binomial"]
Q = np.array([0.001, 0.3, 0.5, 0.975])


def close(got, wanted, tolerance=1e-10):
    np.testing.assert_allclose(got, wanted, rtol=tolerance)


def same(ours, theirs, x, methods):
    for name in methods.split():
        close(getattr(ours, name)(x), getattr(theirs, name)(x))
    close(ours.ppf(Q), theirs.ppf(Q))
    close(ours.interval(0.9), theirs.interval(0.9))
    close([ours.mean(), ours.var()], [theirs.mean(), theirs.var()])


@pytest.mark.parametrize("family", LAWS)
def test_law_is_scipys(family):
    x = [-1, 0.05, 0.4, 0.9, 2, np.nan]
    same(gt.conjugate(family, M, G), LAWS[family], x, "pdf logpdf cdf sf")


@pytest.mark.parametrize("family", LAWS)
def test_marginal_is_scipys(family):
    density = "pmf logpmf" if family in COUNTS else "pdf logpdf"
    x = [-1, 0, 1, 2.5, 5, 6, 7] if family in COUNTS else [-1, 0.05, 0.4, 3]
    ours = gt.conjugate(family, M, G).marginal(L)
    same(ours, MARGINALS[family], x, f"{density} cdf sf logcdf logsf")
    assert ours.cdf([-np.inf, np.inf]).tolist() == [0, 1]
    close(ours.ppf([0, 1, 2]), MARGINALS[family].ppf([0, 1, 2]))


@pytest.mark.parametrize("family", LAWS)
def test_no_variation_gives_the_family_itself(family):
    law = gt.conjugate(family, M, 0)
    assert law.interval() == (M, M)
    assert law.cdf([0.3, M]).tolist() == [0, 1]
    assert law.rvs(2, 0).tolist() == [M, M]
    assert law.posterior(0.5, 10).m == M
    same(law.marginal(L), law.family.distribution(M, L), [0.2, 1, 3], "cdf sf")


@pytest.mark.parametrize("family", LAWS)
def test_bayes_theorem(family):
    law, y, mu = gt.conjugate(family, M, G), 0.5, np.array([0.2, 0.7])
    marginal = law.marginal(L)
    evidence = marginal.logpmf(L * y) if family in COUNTS else marginal.logpdf(y)
    joint = law.logpdf(mu) + law.family.log_density(y, mu, L)
    close(law.posterior(y, L).logpdf(mu), joint - evidence)


@pytest.mark.parametrize("family", LAWS)
def test_density_is_the_kernel_of_the_cumulant_generator(family):
    law, mu = gt.conjugate(family, M, G), np.linspace(0.1, 0.9, 5)
    theta = law.family.theta(mu)
    kernel = (M * theta - law.family.kappa(theta)) / G
    assert np.ptp(law.logpdf(mu) + np.log(law.family.variance(mu)) - kernel) < 1e-12


@pytest.mark.parametrize("family", LAWS)
def test_draws_follow_the_law(family):
    law = gt.conjugate(family, M, G)
    for source in (law, law.marginal(L)):
        draws, cuts = source.rvs(20_000, random_state=1), source.ppf(Q)
        shares = np.mean(draws[:, None] <= cuts, axis=0)
        np.testing.assert_allclose(shares, source.cdf(cuts), atol=0.012)


def test_heavy_tails_keep_their_mean_and_lose_their_variance():
    law = gt.conjugate("gamma", 2, 1.5)
    close(integrate.quad(law.sf, 0, np.inf)[0], 2, 1e-6)
    assert law.var() == law.marginal(3).var() == np.inf


def exact_log_density(family, x, size, m, g):
    x, size, m, g = map(mp.mpf, (x, size, m, g))
    a, b, lg = m / g, 1 / g + 1, mp.loggamma
    if family == "gamma":
        ratio = x * size / a
        beta = lg(size) + lg(b) - lg(size + b)
        return size * mp.log(ratio) - (size + b) * mp.log1p(ratio) - mp.log(x) - beta
    rising = lg(a + x) - lg(a) - lg(x + 1)
    if family == "poisson":
        return rising + x * mp.log(size * g) - (a + x) * mp.log1p(size * g)
    rising += lg(size + x) - lg(size) + lg(b + size) - lg(b)
    return rising - lg(a + b + x + size) + lg(a + b)


@pytest.mark.parametrize("family", ["poisson", "gamma", "negative_binomial"])
def test_log_marginals_keep_their_digits(family):
    gammas = [1e-20, 1e-13, 1e-8, 1e-3, 0.5, 1e6]
    points = product([1, 7, 1e6, 1e12], [0.5, 3, 1e6, 1e12], [1e-6, 1, 1e6], gammas)
    x, size, m, g = np.array(list(points)).T
    marginal = gt.conjugate(family, m, g).marginal(size)
    with mp.workdps(90):
        rows = zip(x, size, m, g, strict=True)
        wanted = [float(exact_log_density(family, *row)) for row in rows]
    close(marginal.logpdf(x) if family == "gamma" else marginal.logpmf(x), wanted)


@pytest.mark.parametrize(
    ("family", "m", "g", "size"),
    [
        ("binomial", 0.05, 0.01, 100),
        ("binomial", 0.3, 1e-9, 20_000),
        ("binomial", 0.3, 50, 20_000),
        ("binomial", 1e-6, 1e3, 3000),
        ("poisson", 1, 0.5, 1),
        ("poisson", 5000, 1e-12, 1),
        ("poisson", 50, 60, 2),
        ("negative_binomial", 40, 0.02, 2.5),
    ],
)
def test_tails_are_sums_of_probabilities(family, m, g, size):
    marginal = gt.conjugate(family, m, g).marginal(size)
    terms = marginal.logpmf(np.arange(60_000))
    z = np.array([0, 3, 60, 99, 600, 2000, 4900, 5100, 6100, 9000])
    lower = np.logaddexp.accumulate(terms)[z]
    upper = np.logaddexp.accumulate(terms[::-1])[::-1][z + 1]
    np.testing.assert_allclose(marginal.logcdf(z), lower, 1e-11, 1e-10)
    np.testing.assert_allclose(marginal.logsf(z), upper, 1e-11, 1e-10)


def test_tails_of_huge_counts():
    z = np.array([1e3, 3e11, 1e12 - 1e3])
    uniform = gt.conjugate("binomial", 0.5, 0.5).marginal(1e12)
    close(uniform.cdf(z), (z + 1) / (1e12 + 1))
    close(uniform.sf(z), (1e12 - z) / (1e12 + 1))
    geometric = gt.conjugate("poisson", 1e9, 1e9).marginal(1)
    close(geometric.logsf(z), -(z + 1) * np.log1p(1e-9))
    waring = gt.conjugate("negative_binomial", 10, 10).marginal(1)  # a = 1, b = 1.1
    with mp.workdps(40):
        close(waring.sf(z), [float(1.1 * mp.beta(mp.mpf(x) + 2, 1.1)) for x in z])


@pytest.mark.parametrize("g", [0, 1e-12, 1e-3, 0.5])
def test_far_tails_of_a_gamma_mean(g):
    x = np.array([3.0, 1e3])
    one = gt.conjugate("gamma", 2, g).marginal(1)
    close(one.logsf(x), -(1 / g + 1) * np.log1p(g * x / 2) if g else -x / 2)
    with mp.workdps(60):
        shape = 1 / mp.mpf(g or 1e-30) + 1
        ratio = 1e-9 * 20 / (shape - 1)
        wanted = mp.log(mp.betainc(20, shape, 0, ratio / (1 + ratio), True))
    close(gt.conjugate("gamma", 1, g).marginal(20).logcdf(1e-9), float(wanted))
    assert one.sf(1e200) == 0
    with pytest.raises(ValueError, match="out of reach"):
        one.logsf(1e200)


def test_parameters_broadcast():
    m, n = np.array([0.1, 0.5, 0.8]), np.array([5, 40, 900])
    ours = gt.conjugate("binomial", m, G).marginal(n)
    theirs = stats.betabinom(n, m / G, (1 - m) / G)
    close(ours.cdf(n // 2), theirs.cdf(n // 2))
    close(ours.ppf(Q[:, None]), theirs.ppf(Q[:, None]))
    close(ours.ppf(ours.cdf(n // 2)), n // 2)
    assert ours.rvs(random_state=0).shape == (3,)
    assert np.all(ours.rvs((50, 3), 0) <= n)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gt.conjugate("inverse_gaussian", 1, 1), "cubic"),
        (lambda: gt.conjugate("poison", 1, 1), "Did you mean 'poisson'"),
        (lambda: gt.conjugate("binomial", 1.2, 1), r"m must lie in \(0, 1\), not 1.2"),
        (lambda: gt.conjugate("poisson", 1, -1), "gamma must"),
        (lambda: gt.conjugate("poisson", 1, 1).marginal(0), "size must"),
        (lambda: gt.conjugate("binomial", 0.5, 1).marginal(2.5), "whole"),
        (lambda: gt.conjugate("binomial", 0.5, 1).posterior(3, 5), "mean must"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("family", COUNTS)
def test_a_density_far_above_a_tiny_mean(family):
    a, mu = 1e-20 / G, 0.5
    theirs = {
        "poisson": stats.gamma(a, scale=G),
        "binomial": stats.beta(a, 1 / G),
        "negative_binomial": stats.betaprime(a, 1 / G + 1),
    }[family]
    close(gt.conjugate(family, 1e-20, G).logpdf(mu), theirs.logpdf(mu))
