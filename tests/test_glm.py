"""Every family and link against statsmodels, and the formulas against formulaic."""

import warnings

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx

import glmtext as gt

L = sm.families.links
LINKS = {
    "identity": L.Identity,
    "log": L.Log,
    "logit": L.Logit,
    "probit": L.Probit,
    "cloglog": L.CLogLog,
    "inverse": L.InversePower,
    "inverse_squared": L.InverseSquared,
    "sqrt": L.Sqrt,
}
POWERS = ["identity", "log", "inverse", "inverse_squared", "sqrt"]
FAMILIES = {
    "normal": (sm.families.Gaussian, POWERS),
    "poisson": (sm.families.Poisson, POWERS),
    "binomial": (sm.families.Binomial, ["logit", "probit", "cloglog", *POWERS[:2]]),
    "gamma": (sm.families.Gamma, POWERS),
    "inverse_gaussian": (sm.families.InverseGaussian, POWERS),
    "negative_binomial": (sm.families.NegativeBinomial, POWERS),
}


def sample(family, n=200, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(n), "g": rng.choice(list("abc"), n)})
    mu = 6 + 3 * data.x.to_numpy() + (data.g == "b").to_numpy()
    data["n"] = rng.integers(5, 30, n)
    data["y"] = {
        "normal": rng.normal(mu),
        "poisson": rng.poisson(mu),
        "binomial": rng.binomial(data.n, mu / 20),
        "gamma": rng.gamma(8, mu / 8),
        "inverse_gaussian": rng.wald(mu, 60),
        "negative_binomial": rng.negative_binomial(4, 4 / (4 + mu)),
    }[family]
    return data


@pytest.mark.parametrize(
    ("family", "link"), [(f, link) for f in FAMILIES for link in FAMILIES[f][1]]
)
def test_against_statsmodels(family, link):
    data, binomial = sample(family), family == "binomial"
    fit = gt.glm("y ~ x + g", data, family, link, trials="n" if binomial else None)
    options = {"alpha": fit.overdispersion} if family == "negative_binomial" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = sm.GLM(
            data.y / data.n if binomial else data.y,
            np.asarray(formulaic.model_matrix("x + g", data)),
            FAMILIES[family][0](LINKS[link](), check_link=False, **options),
            var_weights=data.n if binomial else None,
        ).fit(tol=1e-13, tol_criterion="params")
        influence = theirs.get_influence(observed=False)
        predicted = theirs.get_prediction().se_mean
    assert fit.params.to_numpy() == approx(theirs.params.to_numpy())
    assert fit.bse.to_numpy() == approx(theirs.bse.to_numpy())
    assert fit.cov_params().to_numpy() == approx(theirs.cov_params().to_numpy())
    assert fit.deviance == approx(theirs.deviance)
    assert fit.null_deviance == approx(theirs.null_deviance)
    assert fit.scale == approx(theirs.scale)
    assert fit.residuals("pearson").to_numpy() == approx(theirs.resid_pearson, abs=1e-7)
    assert fit.residuals().to_numpy() == approx(theirs.resid_deviance, abs=1e-7)
    assert fit.predict_interval(data)["se"].to_numpy() == approx(predicted)
    assert fit.influence()["leverage"].to_numpy() == approx(influence.hat_matrix_diag)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "0 + x",
        "0 + g + x",
        "0 + x + h + g",
        "0 + h + np.log(x)",
        "h + x",
        "C(n) + h + g",
        "x * g",
        "h + g:x",
        "g * C(n > 15)",
        "poly(x, 2) + h",
        "bs(x, df=4) + center(n)",
        "C(g, contr.treatment('b')) + x",
        "C(g, contr.sum) * x",
        "`dose (mg)` + I(`dose (mg)` ** 2)",
    ],
)
def test_formulas_mean_what_formulaic_says(terms):
    data = sample("poisson", n=400)
    data = data.assign(h=[f"h{k % 12}" for k in range(400)], **{"dose (mg)": data.x})
    x = pd.DataFrame(formulaic.model_matrix(terms, data))
    fit = gt.glm(f"y ~ {terms}", data, "poisson")
    theirs = sm.GLM(data.y, x, sm.families.Poisson()).fit(tol=1e-13)
    assert fit.params.to_dict() == approx(theirs.params.to_dict(), abs=1e-8)
    assert list(fit.params.index) == list(x.columns)
    assert fit.bse.to_numpy() == approx(theirs.bse.to_numpy())
    assert fit.predict(data[5:8]).to_numpy() == approx(theirs.fittedvalues[5:8])


def test_a_dot_leaves_out_the_columns_with_a_role():
    fit = gt.glm("y ~ .", sample("binomial"), "binomial", trials="n")
    assert list(fit.params.index) == ["Intercept", "x", "g[T.b]", "g[T.c]"]


def test_a_model_with_no_coefficient_is_its_offset():
    fit = gt.glm("y ~ 0", {"y": [1, 4], "t": [2, 3]}, "poisson", exposure="t")
    assert fit.fittedvalues.tolist() == approx([2, 3])
    assert fit.df_resid == 2


def test_exposure_multiplies_the_mean_under_any_link():
    data = {"y": [3, 5, 20, 9], "t": [10, 30, 50, 8], "x": [0, 0, 1, 1]}
    fit = gt.glm("y ~ x", data, "poisson", "identity", exposure="t")
    assert fit.params.tolist() == approx([8 / 40, 29 / 58 - 8 / 40])


def test_precision_weights_match_weighted_least_squares():
    data = sample("normal")
    fit = gt.glm("y ~ x", data, weights="n")
    theirs = sm.WLS(data.y, sm.add_constant(data.x), data.n).fit()
    assert fit.llf == approx(theirs.llf)
    assert fit.pvalues.to_numpy() == approx(theirs.pvalues.to_numpy(), rel=1e-6, abs=0)
    for method in ("wald", "profile"):
        limits = fit.conf_int(method=method).to_numpy()
        assert limits == approx(theirs.conf_int().to_numpy())
    interval = theirs.get_prediction().summary_frame()
    ours = fit.predict_interval(data, kind="observation")
    assert ours["upper"].to_numpy() == approx(interval["obs_ci_upper"].to_numpy())


def test_a_readers_own_family_and_link():
    data = sample("gamma")
    family = gt.Family(
        "mine", lambda mu: mu**2, lambda y, mu: 2 * (y / mu - 1 - np.log(y / mu))
    )
    link = gt.Link("root", np.sqrt, np.square, lambda eta: 2 * eta)
    mine, ours = (
        gt.glm("y ~ x", data, family, link),
        gt.glm("y ~ x", data, "gamma", "sqrt"),
    )
    assert mine.params.to_numpy() == approx(ours.params.to_numpy())
    assert mine.bse.to_numpy() == approx(ours.bse.to_numpy())
    assert np.isnan(mine.llf)


def test_many_rows_start_from_a_sample_and_reach_the_maximum():
    data = sample("poisson", n=120_000)
    fit = gt.glm("y ~ x + g", data, "poisson")
    score = fit.residuals("response") @ np.asarray(
        formulaic.model_matrix("x + g", data)
    )
    assert score == approx(0, abs=1e-6)


def test_quantile_residuals_do_not_reuse_the_numbers_that_made_the_data():
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    fit = gt.glm("y ~ x", {"x": x, "y": rng.random(2000) < 0.3}, "binomial")
    assert abs(np.corrcoef(x, fit.residuals("quantile"))[0, 1]) < 0.07
