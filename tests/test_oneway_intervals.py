"""Group intervals: their coverage, their width, and the arithmetic behind them."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax

import glmtext as gt
from glmtext.arrays import quiet
from glmtext.distributions.pairs import PAIRS
from glmtext.one_way.mixtures import mixture_quantiles

pytestmark = pytest.mark.filterwarnings("error")

SIZES = np.array([2, 2, 3, 3, 5, 8, 20, 45])


def unpooled_width(family, mean, size):
    """Of the exact interval from a group's own data, when the precision is known."""
    z, ends = np.rint(mean * size), np.array([[0.025], [0.975]])
    lower, upper = {
        "normal": lambda: stats.norm.ppf(ends, mean, size**-0.5),
        "poisson": lambda: stats.gamma.ppf(ends, [z, z + 1]) / size,
        "binomial": lambda: stats.beta.ppf(ends, [z, z + 1], [size - z + 1, size - z]),
        "gamma": lambda: stats.invgamma.ppf(ends, size, scale=mean * size),
        "negative_binomial": lambda: stats.betaprime.ppf(ends, [z, z + 1], size),
    }[family]()
    return np.nan_to_num(upper, nan=1) - np.nan_to_num(lower)


@pytest.mark.parametrize("gamma", [0, 0.15, 0.8])
@pytest.mark.parametrize(
    ("family", "precision"),
    [
        ("normal", 1),
        ("normal", None),
        ("poisson", 1),
        ("binomial", 1),
        ("gamma", 1),
        ("gamma", None),
        ("negative_binomial", 1),
    ],
)
def test_intervals_cover_and_beat_unpooled_ones(family, precision, gamma):
    """Coverage is found from the true posterior, which is less noisy than a count."""
    rng, law = np.random.default_rng(0), gt.conjugate(family, 0.4, gamma)
    g, coverage, saving = np.repeat(np.arange(8), SIZES), [], []
    for _ in range(40):
        y = law.family.distribution(law.rvs(8, rng)[g], 1.0).rvs(random_state=rng)
        data = pd.DataFrame({"y": y, "g": g})
        fit = gt.oneway("y", data, group="g", family=family, precision=precision)
        _, mean, _, _, lower, upper = fit.groups.to_numpy().T
        truth = law.posterior(mean, SIZES)
        coverage.append(truth.cdf(upper) - truth.cdf(lower))
        saving.append(unpooled_width(family, mean, SIZES) - (upper - lower))
    assert np.mean(coverage) >= 0.92
    assert np.mean(saving) > 0


def test_normal_intervals_are_those_of_the_stated_prior():
    """With known precision the posterior can be summed on a fine grid."""
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    size = np.array([15.0, 10, 16, 11, 9, 11, 10, 10]) ** -2
    gamma = np.geomspace(1e-3, 1e6, 2000)[:, None]
    w = 1 / (gamma + 1 / size)
    m, doubt = w @ y / w.sum(axis=1), 1 / w.sum(axis=1)
    fit = np.log(doubt) + (np.log(w) - w * (y - m[:, None]) ** 2).sum(axis=1)
    prior = gamma / (5 + np.median(size) * gamma)
    weights = softmax(fit / 2 + np.log(prior[:, 0]))
    pull = 1 / (1 + size * gamma)
    sd = np.sqrt(gamma * pull + pull**2 * doubt[:, None])
    posterior = stats.norm(y + pull * (m[:, None] - y), sd)
    data = pd.DataFrame({"y": y, "size": size})
    table = gt.oneway("y", data, family="normal", precision="size").group_table(0.9)
    np.testing.assert_allclose(weights @ posterior.cdf(table.lower), 0.05, atol=2e-3)
    np.testing.assert_allclose(weights @ posterior.cdf(table.upper), 0.95, atol=2e-3)


def test_an_interval_reaches_zero_only_if_the_groups_allow_it():
    def lower_limit_of_a_zero(others):
        data = pd.DataFrame({"y": [0, *others], "t": [0.1] + [1] * len(others)})
        return gt.oneway("y", data, family="poisson", exposure="t").groups.lower[0]

    assert lower_limit_of_a_zero([0, 0, 1, 30, 0, 4, 0]) == 0
    assert lower_limit_of_a_zero([9, 11, 10, 8, 12, 10, 9]) > 0


def test_with_many_groups_the_plug_in_posterior_is_right():
    y = gt.conjugate("poisson", 20, 5).marginal(1).rvs(200_000, random_state=0)
    fit = gt.oneway("y", pd.DataFrame({"y": y}), family="poisson")
    table = fit.groups.head(100)
    plug_in = fit.law.posterior(table["mean"], 1).interval()
    np.testing.assert_allclose([table.lower, table.upper], plug_in, rtol=1e-4)
    np.testing.assert_allclose(fit.new_group()[1:], fit.law.interval(), rtol=1e-3)


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.law)
def test_mixture_quantiles_invert_the_distribution_function(pair):
    rng = np.random.default_rng(0)
    m, gamma = rng.uniform(0.2, 0.8, (200, 4)), 10 ** rng.uniform(-5, 0.3, (200, 4))
    q, weights = np.array([0.025, 0.975]), np.array([0.01, 0.5, 0.29, 0.2])
    limits = quiet(mixture_quantiles)(pair, q, weights, m, gamma)
    reached = pair.cdf(limits[..., None], m, gamma) @ weights
    np.testing.assert_allclose(reached - q[:, None], 0, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "m", "gamma"),
    [("normal", 0, 0.5), ("poisson", 5, 25), ("binomial", 0.3, 1), ("gamma", 2, 0.9)],
)
def test_the_interval_for_a_new_group_covers(family, m, gamma):
    rng, law, coverage = np.random.default_rng(0), gt.conjugate(family, m, gamma), []
    role = {"poisson": "exposure", "binomial": "trials"}.get(family, "precision")
    for y in law.marginal(2 * SIZES).rvs((150, 8), rng):
        fit = gt.oneway("y", {"y": y, "n": 2 * SIZES}, family, **{role: "n"})
        coverage.append(np.diff(law.cdf(fit.new_group()[1:])))
    assert 0.93 < np.mean(coverage) < 0.98


def test_a_new_group_is_refused_when_m_may_be_beyond_any_float():
    data = {"y": [2040.33209, 494.199944, 2.08893785, 1.16289164, 63.408465, 46.306734]}
    fit = gt.oneway("y", data | {"g": [0, 0, 1, 1, 2, 2]}, "gamma", group="g")
    with pytest.raises(gt.ConvergenceError, match="could not be found"):
        fit.new_group()


@pytest.mark.parametrize("method", ["ml", "moments"])
def test_negative_binomial_groups_are_in_counts(method):
    """With a precision as vague as this, only its product with mu is known."""
    rng, g, inside = np.random.default_rng(1), np.arange(280) // 20, []
    for _ in range(40):
        mu = rng.gamma(8, 0.7 / 8, 14)
        data = pd.DataFrame({"g": g, "y": rng.poisson(rng.gamma(8, mu[g] / 8))})
        with suppress(gt.DataError):  # if they are no more varied than Poisson counts
            fit = gt.oneway("y", data, "negative_binomial", group="g", method=method)
            table, new = fit.groups, fit.new_group()
            inside.append((table.lower < mu) & (mu < table.upper))
            np.testing.assert_allclose(table["mean"], data.groupby("g").y.mean())
            assert table.estimate.between(table.lower, table.upper).all()
            assert new.estimate == pytest.approx(fit.precision * fit.m)
            plain = gt.oneway("y", data, "poisson", group="g").new_group()
            assert 0.7 < new.upper / plain.upper < 1.3
    assert len(inside) > 25 and 0.93 < np.mean(inside) < 0.985


def test_a_mixture_of_rescaled_laws():
    pair, times = PAIRS[-1], np.array([0.2, 1, 6])
    m, gamma, weights = (
        np.array([[5, 1, 0.2]]),
        np.array([[0.3, 0.1, 0.02]]),
        [1 / 3] * 3,
    )
    q = np.array([0.025, 0.975])
    limits = quiet(mixture_quantiles)(pair, q, np.array(weights), m, gamma, times)
    laws = stats.betaprime(m / gamma, 1 / gamma + 1, scale=times)
    np.testing.assert_allclose(laws.cdf(limits) @ weights, q, atol=1e-5)
