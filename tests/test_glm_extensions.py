"""Mixtures and categories: statsmodels, a direct optimiser and every method."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from direct import gradient_and_hessian
from pytest import approx
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import glmtext as gt

MODELS = [
    ("negative_binomial", "log"),
    ("negative_binomial", "sqrt"),
    ("beta_binomial", "logit"),
    ("beta_binomial", "cloglog"),
    ("student_t", "identity"),
    ("student_t", "log"),
    ("ordinal", "logit"),
    ("ordinal", "probit"),
    ("ordinal", "cloglog"),
    ("multinomial", "logit"),
]
each_model = pytest.mark.parametrize(("family", "link"), MODELS)


def sample(family, n=150, seed=3):
    rng = np.random.default_rng(seed)
    x, size = rng.normal(size=n), rng.integers(2, 20, n)
    y = {
        "negative_binomial": rng.poisson(np.exp(2 + 0.3 * x) * rng.gamma(3, 1 / 3, n)),
        "beta_binomial": rng.binomial(size, rng.beta(2 * np.exp(x / 2), 3)),
        "student_t": 20 + x + rng.standard_t(3, n),
    }.get(family, np.digitize(x + rng.logistic(size=n), [-1.5, -0.3, 0.5, 1.6]))
    return pd.DataFrame({"x": x, "z": rng.normal(size=n), "n": size, "y": y})


def fitted(family, link=None, formula="y ~ x + z", data=None, **options):
    data = sample(family) if data is None else data
    trials = "n" if family == "beta_binomial" else None
    return gt.glm(formula, data, family, link, trials=trials, **options)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_against_statsmodels(link):
    data = sample("ordinal")
    fit, model = (
        fitted("ordinal", link),
        OrderedModel(data.y, data[["x", "z"]], distr=link),
    )
    theirs = model.fit(method="newton", disp=False)
    cuts = model.transform_threshold_params(theirs.params)[1:-1]
    assert fit.params.tolist() == approx([*theirs.params[:2], *cuts], rel=1e-5)
    assert fit.bse[:3].tolist() == approx(theirs.bse[:3].tolist(), rel=1e-4)
    assert fit.predict(data).to_numpy() == approx(theirs.predict(), rel=1e-5)


def test_multinomial_against_statsmodels():
    data, fit = sample("multinomial"), fitted("multinomial")
    theirs = sm.MNLogit(data.y, sm.add_constant(data[["x", "z"]])).fit(disp=False)
    assert fit.params.to_numpy() == approx(theirs.params.to_numpy().T.ravel())
    assert fit.bse.to_numpy() == approx(theirs.bse.to_numpy().T.ravel())
    assert fit.predict(data).to_numpy() == approx(theirs.predict())


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_two_categories_are_logistic_regression(family):
    data = sample(family).assign(y=lambda d: 1 * (d.y > 2))
    fit, binary = fitted(family, data=data), fitted("binomial", data=data)
    assert fit.llf == approx(binary.llf)
    ours = fit.predict_interval(data).xs(1, level=1).to_numpy()
    assert ours == approx(binary.predict_interval(data).to_numpy())
    leverage = fit.influence()["leverage"].to_numpy()
    assert leverage == approx(binary.influence()["leverage"].to_numpy())


LOG_DENSITIES = {
    "negative_binomial": lambda d, eta, e: stats.nbinom.logpmf(
        d.y, e[0], e[0] / (e[0] + np.exp(eta))
    ),
    "beta_binomial": lambda d, eta, e: stats.betabinom.logpmf(
        d.y, d.n, e[0] / (1 + np.exp(-eta)), e[0] / (1 + np.exp(eta))
    ),
    "student_t": lambda d, eta, e: stats.t.logpdf(d.y, e[0], eta, e[1]),
}


@pytest.mark.parametrize("family", LOG_DENSITIES)
def test_a_direct_optimiser_finds_the_same_maximum_and_profile(family):
    data = sample(family)
    fit = fitted(family, formula="y ~ x", data=data)

    def best(slope=None, extra=None):
        def loss(v):
            eta = v[0] + (v[1] if slope is None else slope) * data.x
            own = np.exp(v[2:] if extra is None else extra)
            return -LOG_DENSITIES[family](data, eta, own).sum()

        return optimize.minimize(loss, [*(fit.params + 0.1), 1, 0])

    def restricted(extra):
        """Cox and Reid's criterion, with the expected information where it is known."""
        peak, own = best(extra=extra), np.exp(extra)
        x = np.c_[np.ones(len(data)), data.x]
        eta, density = x @ peak.x[:2], LOG_DENSITIES[family]
        weight = {
            "negative_binomial": 1 / (np.exp(-eta) + 1 / own[0]),
            "student_t": (own[0] + 1) / (own[0] + 3) / own[-1] ** 2,
            "beta_binomial": np.array([-1e6, 2e6, -1e6])
            @ [density(data, eta + h, own) for h in (-1e-3, 0, 1e-3)],
        }[family]
        return peak.fun + np.linalg.slogdet(x.T * weight @ x)[1] / 2

    peak = best()
    assert -peak.fun == approx(fit.llf, abs=1e-6)
    start = peak.x[2 : 3 + (family == "student_t")]
    score, hessian = gradient_and_hessian(restricted, start, 0.03)
    extra = start - np.linalg.solve(hessian, score)
    upper = fit.conf_int(method="profile").loc["x", "upper"]
    rise = 2 * (best(upper, extra).fun - best(extra=extra).fun)
    assert rise == approx(fit.profile("x", [upper]).iloc[0], rel=0.01)
    assert rise == approx(stats.f.ppf(0.95, 1, fit.coefficients().df["x"]), rel=0.01)


@each_model
def test_every_method_gives_a_coherent_answer(family, link):
    fit, smaller = fitted(family, link), fitted(family, link, "y ~ x")
    test = gt.lr_test(smaller, fit)
    for table in (fit.anova(), fit.drop1()):
        assert table.loc["z", "deviance"] == approx(test.statistic, abs=1e-7)
        assert table.loc["z", "pvalue"] == approx(test.pvalue)
    wald, profile = fit.conf_int(), fit.conf_int(method="profile")
    assert (abs(wald - profile).max(axis=1) < 0.6 * fit.bse).all()
    assert (fit.residuals() ** 2).sum() == approx(fit.deviance)
    assert fit.null_deviance > fit.deviance
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.01
    assert fit.influence()["leverage"].sum() == approx(len(fit.params))
    limits = fit.predict_interval()
    assert ((limits.lower < limits.estimate) & (limits.estimate < limits.upper)).all()
    again = fitted(family, link, data=fit.data.assign(y=fit.simulate(1, seed=1)[0]))
    assert (abs(again.params - fit.params) < 4 * fit.bse).all()
    assert "log-likelihood" in str(fit)


@pytest.mark.parametrize("family", LOG_DENSITIES)
def test_overdispersion_interval_and_new_observations(family):
    fit, fresh = fitted(family), sample(family, n=4000, seed=4)
    lower, upper = fit.overdispersion_interval()
    assert 0 < lower < fit.overdispersion < upper < 1
    limits = fit.predict_interval(fresh, kind="observation")
    y = fresh.y / fresh.n if family == "beta_binomial" else fresh.y
    closed, strict = (
        y.between(limits.lower, limits.upper, ends).mean()
        for ends in ("both", "neither")
    )
    assert closed > 0.93 and strict < 0.97  # counts can equal a limit


def test_underdispersed_counts_give_the_poisson_fit_quietly():
    data = {"x": range(10), "y": [4, 5, 4, 5, 6, 5, 6, 6, 7, 6]}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fit, plain = (
            gt.glm("y ~ x", data, f) for f in ("negative_binomial", "poisson")
        )
    assert fit.on_boundary and fit.overdispersion == 0
    assert (fit.llf, *fit.bse) == approx((plain.llf, *plain.bse))
    assert gt.lr_test(plain, fit).pvalue == 1
    assert fit.overdispersion_interval()[0] == 0 < fit.overdispersion_interval()[1]
    assert "boundary" in str(fit)


def test_huge_counts():
    y = np.array([21, 9, 54, 33, 120, 61, 290, 150, 710, 330]) * 1e7
    fit = gt.glm("y ~ x", {"x": range(10), "y": y}, "negative_binomial")
    assert (fit.llf, fit.overdispersion) == approx((-214.227490184365, 0.284504677355))


def test_light_tails_give_the_normal_fit():
    data = {"y": [9.1, 9.4, 9.6, 9.9, 10.0, 10.2, 10.5, 10.7, 10.8, 11.0]}
    fit = gt.glm("y ~ 1", data, "student_t")
    assert fit.on_boundary
    assert fit.llf == approx(gt.glm("y ~ 1", data).llf)


def test_a_negative_binomial_fit_has_its_own_variance_function():
    fit = gt.glm("Days ~ Eth", gt.datasets.load("quine"), "negative_binomial")
    assert np.isclose(fit.family.variance(2.0), 2 + 4 * fit.overdispersion)


@pytest.mark.parametrize("zeros", [0, 10, 300])
def test_simulated_hurdle_counts_have_the_fitted_law(zeros):
    """With none, fewer and more zeros than the plain Poisson law has."""
    y = np.repeat([0, 1, 2, 3, 4], [zeros, 50, 30, 15, 5])
    fit = gt.glm("y ~ 1", {"y": y}, "poisson", zeros="hurdle" if zeros else "truncated")
    plain = stats.poisson(np.exp(fit.params.iloc[0]))
    positive = plain.pmf([1, 2, 3]) / plain.sf(0) * np.mean(y > 0)
    draws = fit.simulate(1000, seed=0).to_numpy(int).ravel()
    shares = np.bincount(draws)[:4] / len(draws)
    assert shares == approx([np.mean(y == 0), *positive], abs=0.005)


def test_the_error_of_a_new_t_observation_is_its_standard_deviation():
    y = np.random.default_rng(0).standard_t(5, 3000)
    found = gt.glm("y ~ 1", {"y": y}, "student_t").predict_interval(kind="observation")
    np.testing.assert_allclose(found.se.iloc[0], y.std(), rtol=0.03)
