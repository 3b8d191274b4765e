"""Rows whose means underflow or overflow, against direct likelihoods."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import glmtext as gt

LOG_P = {  # of a success and of a failure
    "logit": lambda e: (special.log_expit(e), special.log_expit(-e)),
    "probit": lambda e: (special.log_ndtr(e), special.log_ndtr(-e)),
    "cloglog": lambda e: (np.log(-np.expm1(-np.exp(np.maximum(e, -700)))), -np.exp(e)),
}


def best(loss):
    with np.errstate(all="ignore"):
        options = {"xatol": 1e-8, "fatol": 1e-8}
        return optimize.minimize(loss, [0, 1e-3], method="Nelder-Mead", options=options)


def binary(n, wild):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "g": np.arange(n) % 20})
    data["y"] = rng.binomial(1, special.expit(data.x - 1))
    data.loc[5, ["x", "y"]] = wild, 0
    return data


@pytest.mark.parametrize(
    ("link", "n", "wild"),
    [("logit", 30_000, 999), ("probit", 30_000, 99), ("cloglog", 2000, 99)],
)
def test_a_wild_binary_row_costs_what_it_should(link, n, wild):
    data = binary(n, wild)
    x, y = data.x.to_numpy(), data.y.to_numpy()
    direct = best(lambda b: -np.where(y, *LOG_P[link](b[0] + b[1] * x)).sum())
    fit = gt.glm("y ~ x", data, "binomial", link)
    assert fit.llf == pytest.approx(-direct.fun, abs=1e-5)
    np.testing.assert_allclose(fit.params, direct.x, rtol=1e-5)


def test_other_logistic_models_agree_about_a_wild_row():
    data = binary(30_000, 999)
    plain = gt.glm("y ~ x", data, "binomial")
    assert plain.predict(scale="link")[5] > 710  # so exp overflows
    assert gt.glm("y ~ x", data, "multinomial").llf == pytest.approx(plain.llf)
    mixed = gt.hglm("y ~ x + (1|g)", data, "binomial")
    assert 0 <= mixed.llf - plain.llf + 1e-6 < 3


LOSS = {  # half the deviance, less what does not involve eta
    "poisson": lambda y, e: np.exp(e) - y * e,
    "gamma": lambda y, e: y * np.exp(-e) + e,
    "inverse_gaussian": lambda y, e: y * np.exp(-2 * e) / 2 - np.exp(-e),
}


@pytest.mark.parametrize(
    ("family", "wild"), [("poisson", -999), ("gamma", 999), ("inverse_gaussian", 999)]
)
def test_the_log_link_follows_a_mean_beyond_the_range_of_floats(family, wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    y = np.ceil(rng.gamma(20, 2000 * np.exp(x) / 20))
    x[5], y[5] = wild, 5
    direct = best(lambda b: LOSS[family](y, 7.6 + b[0] + b[1] * x).sum() / len(y))
    fit = gt.glm("y ~ x", {"x": x, "y": y}, family)
    eta = fit.predict(scale="link").to_numpy()
    assert abs(eta[5]) > 750
    assert fit.params["x"] == pytest.approx(direct.x[1], rel=1e-3)
    saturated = LOSS[family](y, np.log(y)).sum()
    assert fit.deviance == pytest.approx(2 * (LOSS[family](y, eta).sum() - saturated))


def test_t_regression_sees_past_a_sentinel():
    rng = np.random.default_rng(0)
    x = rng.normal(50, 10, 2000)
    y = 0.1 * x + rng.standard_t(4, 2000)
    x[:20] = 999
    fit = gt.glm("y ~ x", {"x": x, "y": y}, "student_t")
    assert fit.llf > stats.t.logpdf(y - 0.1 * x, 4).sum()
    assert fit.params["x"] == pytest.approx(0.1, abs=0.01)


def assert_is_peak(fit, others, llf):
    """The fit's llf is that of a direct likelihood, which no nearby point beats."""
    theta = np.append(fit.params, others)
    assert fit.llf == pytest.approx(llf(theta), abs=1e-6)
    for step in 1e-4 * np.eye(len(theta)):
        assert max(llf(theta + step), llf(theta - step)) < fit.llf + 1e-6


@pytest.mark.parametrize("wild", [60, 999, -999])
def test_a_wild_row_in_negative_binomial_regression(wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + x)))
    x[0], y[0] = wild, 2
    fit = gt.glm("y ~ x", {"x": x, "y": y}, "negative_binomial")

    def llf(theta):
        r = 1 / theta[2]
        odds = theta[0] + theta[1] * x - np.log(r)
        ways = special.gammaln(y + r) - special.gammaln(r) - special.gammaln(y + 1)
        return np.sum(ways + y * special.log_expit(odds) + r * special.log_expit(-odds))

    assert fit.params["x"] > 0.75
    assert_is_peak(fit, fit.overdispersion, llf)


@pytest.mark.parametrize("wild", [60, 999, -999])
def test_a_wild_row_in_beta_binomial_regression(wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    y = rng.binomial(8, rng.beta(5 * special.expit(x), 5 * special.expit(-x)))
    x[0], y[0] = wild, 3
    data = {"x": x, "y": y, "n": np.full(6000, 8)}
    fit = gt.glm("y ~ x", data, "beta_binomial", trials="n")

    def llf(theta):
        eta, gamma = theta[0] + theta[1] * x, theta[2] / (1 - theta[2])
        total = np.log(special.comb(8, y)) - np.log1p(gamma * np.arange(8)).sum()
        for count, t in ((y, eta), (8 - y, -eta)):
            total += (count > 0) * special.log_expit(t)
            for j in range(1, 8):
                total += (count > j) * np.log(special.expit(t) + j * gamma)
        return total.sum()

    assert fit.params["x"] > 0.5 and fit.test().pvalue < 1e-9
    assert_is_peak(fit, fit.overdispersion, llf)


@pytest.mark.parametrize("category", [0, 1, 2])
@pytest.mark.parametrize(("link", "wild"), [("logit", 999), ("probit", 150)])
def test_a_wild_row_in_ordinal_regression(link, wild, category):
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    y = np.digitize(x + rng.logistic(size=30_000), [-0.7, 0.7])
    x[0], y[0] = wild * (1 if category < 2 else -1), category
    fit = gt.glm("y ~ x", {"x": x, "y": y}, "ordinal", link)

    def llf(theta):
        cuts = np.array([-np.inf, *theta[1:], np.inf])
        a, b = cuts[y + 1] - theta[0] * x, cuts[y] - theta[0] * x
        high, low = (
            LOG_P[link](np.where(b > 0, -u, v))[0] for u, v in ((b, a), (a, b))
        )
        return np.sum(high + np.log1p(-np.exp(low - high)))

    assert abs(fit.params["x"] * wild) > {"logit": 750, "probit": 39}[link]
    assert_is_peak(fit, [], llf)
