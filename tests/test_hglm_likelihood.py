"""hglm's likelihoods against slow, direct versions written with scipy.stats."""

import numpy as np
import pandas as pd
import pytest
from direct import CONJUGATE, gradient_and_hessian, log_prior
from scipy import optimize, special, stats

import glmtext as gt

PAIRS = [
    ("normal", "identity", "conjugate"),
    ("poisson", "log", "conjugate"),
    ("poisson", "log", "normal"),
    ("binomial", "logit", "conjugate"),
    ("binomial", "logit", "normal"),
    ("binomial", "probit", "normal"),
    ("binomial", "cloglog", "normal"),
    ("gamma", "log", "conjugate"),
    ("gamma", "log", "normal"),
    ("inverse_gaussian", "log", "normal"),
]


def sample(family, link, seed, groups=8, size=4, sd=0.8, centre=0.0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(groups), rng.integers(1, 2 * size, groups))
    h, x = rng.integers(4, size=len(g)), rng.normal(size=len(g))
    n, o = rng.integers(1, 5, len(g)), rng.normal(0, 0.2, len(g))
    effects = rng.normal(0, sd, groups)[g] + rng.normal(0, sd / 2, 4)[h]
    mu = gt.links.LINKS[link].inverse(centre + 0.4 * x + o + effects)
    y = law_of_y(family, mu, n, 0.3).rvs(random_state=rng)
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "n": n, "o": o})


def law_of_y(family, mu, n, scale):
    if family == "normal":
        return stats.norm(mu, np.sqrt(scale / n))
    if family == "poisson":
        return stats.poisson(n * mu)
    if family == "binomial":
        return stats.binom(n, mu)
    if family == "gamma":
        return stats.gamma(n / scale, scale=mu * scale / n)
    return stats.invgauss(mu * scale / n, scale=n / scale)


def fit_to(data, terms, family, link, random, **options):
    role = {"poisson": "exposure", "binomial": "trials"}.get(family, "weights")
    options |= {role: "n", "offset": "o", "random": random}
    return gt.hglm(f"y ~ x + {terms}", data, family, link, **options)


def log_rows(fit, data, beta, scale, effect):
    y, x, o, n = (data[name].to_numpy() for name in "yxon")
    mu = fit.link.inverse(beta[0] + beta[1] * x + o + effect)
    law = law_of_y(fit.family.name, mu, n, scale)
    return np.nan_to_num(
        (law.logpmf if fit.family.discrete else law.logpdf)(y), nan=-1e300
    )


@np.errstate(all="ignore")
def on_a_grid(fit, data, law, beta, phi, scale):
    """The marginal log-likelihood of one term, by the trapezium rule."""
    t, step = np.linspace(-6, 6, 801, retstep=True)
    v, width = np.sqrt(phi[0]) * np.sinh(t), np.sqrt(phi[0]) * np.cosh(t) * step
    z = data.x.to_numpy() if "x|g" in fit.group_dispersion else np.ones(len(data))
    rows = log_rows(fit, data, beta, scale, np.outer(v, z))
    groups = rows @ pd.get_dummies(data.g).to_numpy(float)
    prior = log_prior(law, v, phi[0]) + np.log(width)
    return special.logsumexp(groups + prior[:, None], axis=0).sum()


def as_function(fit, data, random):
    """A direct likelihood of (beta, log dispersions), and the fit's own values."""
    law = CONJUGATE.get(fit.family.name, "normal") if random == "conjugate" else random

    def function(t):
        return on_a_grid(fit, data, law, t[:2], np.exp(t[2:3]), np.exp(t[3:].sum()))

    spreads = [*fit.group_dispersion, fit.scale][: fit.n_parameters - 2]
    return function, np.concatenate([fit.params, np.log(spreads)])


def restricted(function, beta, logs):
    """Cox and Reid's criterion, and the coefficients at which it is taken."""
    for _ in range(3):
        score, hessian = gradient_and_hessian(lambda b: function(np.r_[b, logs]), beta)
        beta = beta - np.linalg.solve(hessian, score)
    volume = np.linalg.slogdet(hessian / 2 / np.pi)[1] / 2
    return function(np.r_[beta, logs]) - volume, beta


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_one_term_is_the_maximum_of_the_integral(pair):
    data = sample(*pair[:2], seed=1)
    fit = fit_to(data, "(1|g)", *pair)
    function, at = as_function(fit, data, pair[2])
    gradient, hessian = gradient_and_hessian(function, at)
    assert fit.llf == pytest.approx(function(at), abs=1e-6)
    assert np.abs(gradient).max() < 1e-4
    hessian = hessian[:2, :2] if pair[0] == "normal" else hessian
    assert fit.bse.to_numpy() == pytest.approx(
        np.diag(np.linalg.inv(-hessian))[:2] ** 0.5, 2e-3
    )


@pytest.mark.parametrize("pair", [PAIRS[0], PAIRS[1], PAIRS[3], PAIRS[7]], ids="-".join)
def test_one_random_slope(pair):
    data = sample(*pair[:2], seed=5, groups=12, sd=1.5).assign(x=lambda d: 1 + d.x / 3)
    fit = fit_to(data, "(0 + x|g)", *pair)
    function, at = as_function(fit, data, "normal")
    assert fit.llf == pytest.approx(function(at), abs=1e-4)
    assert np.abs(optimize.approx_fprime(at, function, 1e-7)).max() < 1e-3


@pytest.mark.parametrize("pair", PAIRS[:5] + PAIRS[7:9], ids="-".join)
def test_zero_is_an_ordinary_point(pair):
    """Value and score pass smoothly into a dispersion of 0, where it is the GLM."""
    data = sample(*pair[:2], seed=4)
    fit = fit_to(data, "(1|g)", *pair)
    objective, thetas = fit.objective, np.tile(fit.theta, (3, 1))
    thetas[:, -1] = 0, 1e-3, 2e-3
    top, zero, near, far = map(objective, [fit.theta, *thetas])
    plain = log_rows(fit, data, fit.params.to_numpy(), fit.scale, 0).sum()
    assert fit.llf + (top.deviance - zero.deviance) / 2 == pytest.approx(
        plain, abs=1e-6
    )
    assert zero.score[-1] == pytest.approx(2 * near.score[-1] - far.score[-1], abs=1e-3)
    rise = (near.score[-1] + far.score[-1]) * 1e-3
    assert near.deviance - far.deviance == pytest.approx(rise, rel=1e-2)


@pytest.mark.parametrize("random", ["normal", "conjugate"])
def test_skewed_and_long_tailed_integrands(random):
    y = [0] * 22 + [1] * 12 + [0, 1] * 3
    data = pd.DataFrame({"y": y, "g": np.arange(40) // 2, "n": 1, "o": 0.0})
    data["x"] = np.cos(np.arange(40))
    fit = fit_to(data, "(1|g)", "binomial", "logit", random)
    function, at = as_function(fit, data, random)
    assert fit.group_dispersion.iloc[0] > 2
    assert fit.llf == pytest.approx(function(at), abs=1e-6)
    assert np.abs(optimize.approx_fprime(at, function, 1e-6)).max() < 1e-4


@pytest.mark.parametrize("pair", [PAIRS[1], PAIRS[4], PAIRS[7]], ids="-".join)
def test_reml_maximises_the_adjusted_profile(pair):
    data = sample(*pair[:2], seed=1)
    fit = fit_to(data, "(1|g)", *pair, method="reml")
    function, at = as_function(fit, data, pair[2])

    def adjusted(logs):
        return restricted(function, at[:2], logs)[0]

    step = 0.02 * (np.arange(len(at) - 2) == 0)
    assert fit.llf == pytest.approx(adjusted(at[2:]), abs=1e-3)
    assert abs(adjusted(at[2:] + step) - adjusted(at[2:] - step)) < 4e-5


def test_profile_limits_are_where_the_restricted_likelihood_has_fallen():
    data = sample("gamma", "log", seed=1)
    reml = fit_to(data, "(1|g)", "gamma", "log", "conjugate", method="reml")
    fit = fit_to(data, "(1|g)", "gamma", "log", "conjugate")
    function, at = as_function(reml, data, "conjugate")
    spreads = np.log(fit.dispersion_interval())
    for k, value in enumerate([spreads.lower["g"], spreads.upper["scale"]]):
        best = optimize.minimize_scalar(
            lambda t, k=k, value=value: (
                -restricted(function, at[:2], np.insert([t], k, value))[0]
            ),
            bounds=at[3 - k] + np.array([-1, 1]),
            options={"xatol": 0.02},
        )
        rise = 2 * (reml.llf + best.fun)
        assert rise == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.1)
    upper = fit.conf_int(method="profile").upper["x"]
    best = optimize.minimize_scalar(
        lambda t: -function(np.r_[t, upper, at[2:]]), (at[0], at[0] + 0.1)
    )
    critical = stats.f.ppf(0.95, 1, fit.coefficients().df["x"])
    assert 2 * (function(at) + best.fun) == pytest.approx(critical, rel=0.01)


def test_a_maximum_that_only_laplaces_method_has_is_not_found():
    data = sample("binomial", "cloglog", 974, groups=10, size=2, sd=1.0, centre=3)
    fit = fit_to(data, "(x||g)", "binomial", "cloglog", "normal")
    assert fit.llf == pytest.approx(
        -3.524235, abs=1e-5
    )  # on a grid; Laplace's is -2.69
    assert not fit.group_dispersion.any()


def test_a_new_group_under_a_very_wide_inverse_gamma_law():
    data = sample("gamma", "log", 100, groups=25, size=2, sd=1.0, centre=-3)
    fit = fit_to(data, "(1|g)", "gamma", "log", "conjugate")
    limits = fit.predict_interval(data.assign(g=99).head(1)).iloc[0]
    assert 0 < limits["lower"] < limits["estimate"] < limits["upper"] < np.inf
