"""Rows whose means underflow or overflow, against direct likelihoods."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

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
