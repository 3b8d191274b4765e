"""Estimates that do not exist, estimates on an edge, and fits that are only hard."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from random_models import outcome
from scipy import stats
from scipy.optimize import brentq

import glmtext as gt

pytestmark = pytest.mark.filterwarnings("error")


def separated(formula, data, family, names, **options):
    with pytest.warns(gt.DataWarning, match=f"{names}.*separated"):
        return gt.glm(formula, data, family, **options)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_level_of_zeros(family):
    data = {"g": list("aaaabbbb"), "y": [3, 5, 2, 6, 0, 0, 0, 0]}
    fit = separated("y ~ g", data, family, r"g\[T.b\]")
    assert fit.params.tolist() == approx([np.log(4), -np.inf])
    assert fit.bse.tolist() == approx([0.25, np.inf])
    assert fit.fittedvalues.tolist() == approx([4] * 4 + [0] * 4, rel=1e-9, abs=0)
    if family == "poisson":
        assert fit.anova().loc["g", "deviance"] == approx(32 * np.log(2))
        limits = fit.conf_int(method="profile").iloc[1]
        assert limits.tolist() == approx([-np.inf, -2.059260529173437])


def test_a_reference_level_of_zeros_takes_the_intercept_with_it():
    data = {"g": list("aaabbb"), "x": [1, 2, 3] * 2, "y": [0, 0, 0, 2, 5, 6]}
    fit = separated("y ~ g + x", data, "poisson", "Intercept")
    rest = gt.glm("y ~ x", pd.DataFrame(data)[3:], "poisson")
    assert fit.params.tolist() == approx([-np.inf, np.inf, rest.params["x"]])
    assert fit.bse["x"] == approx(rest.bse["x"])
    ours, theirs = (f.conf_int(method="profile").loc["x"] for f in (fit, rest))
    assert ours.tolist() == approx(theirs.tolist())


def test_zero_levels_among_very_many():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"g": np.repeat(np.arange(3000), 3), "x": rng.normal(size=9000)}
    )
    data["y"] = rng.poisson(0.5, 9000) + (data.g == 0)
    fit = separated("y ~ C(g) + x", data, "poisson", r"C\(g\)")
    alive = data.groupby("g").y.transform("sum") > 0
    rest = gt.glm("y ~ C(g) + x", data[alive], "poisson")
    finite = fit.params[np.isfinite(fit.params)]
    pd.testing.assert_series_equal(finite, rest.params, atol=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("x", [[1, 2, 3, 4, 5, 6, 7, 8], [1, 2, 3, 4, 4, 6, 7, 8]])
def test_complete_and_quasi_complete_separation(x, link):
    data = {"x": x, "y": [0, 0, 0, 0, 1, 1, 1, 1]}
    fit = separated("y ~ x", data, "binomial", "'x'", link=link)
    assert fit.params.tolist() == [-np.inf, np.inf]
    lower, upper = fit.conf_int(method="profile").loc["x"]
    held = gt.glm(
        "y ~ 1", {**data, "o": lower * np.array(x)}, "binomial", link, offset="o"
    )
    assert (2 * (fit.llf - held.llf), upper) == approx((3.8414588, np.inf))


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_separated_categories(family):
    data = pd.DataFrame({"g": list("aaaaaabbb"), "y": [1, 2, 3, 1, 2, 1, 3, 3, 3]})
    fit = separated("y ~ g", data, family, r"g\[T.b\]")
    rest = gt.glm("y ~ 1", data[:6], family)
    assert fit.llf == approx(rest.llf)
    assert fit.params[np.isfinite(fit.params)].tolist() == approx(rest.params.tolist())


def test_a_normal_mean_that_cannot_be_negative():
    data = {"g": list("aaabbb"), "y": [3.0, 4, 5, -1, 0.5, -0.2]}
    fit = separated("y ~ g", data, "normal", r"g\[T.b\]", link="log")
    assert fit.params.tolist() == approx([np.log(4), -np.inf])


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_extreme_rows_are_no_false_alarm(link):
    x, y = [-500, -1, -0.5, 0, 0.5, 1, 500], [0, 0, 1, 0, 1, 1, 1]
    fit = gt.glm("y ~ x", {"x": x, "y": y}, "binomial", link)
    rest = gt.glm("y ~ x", {"x": x[1:-1], "y": y[1:-1]}, "binomial", link)
    assert (*fit.params, *fit.bse) == approx((*rest.params, *rest.bse))
    assert np.isfinite(fit.influence().to_numpy()).all()


@pytest.mark.parametrize("family", ["poisson", "normal", "gamma"])
def test_saturated_models_are_no_false_alarm(family):
    table = {"a": list("uuvv"), "b": list("pqpq"), "y": [12, 7, 5, 16]}
    fit = gt.glm("y ~ a * b", table, family, "log")
    assert fit.params.iloc[-1] == approx(np.log(12 * 16 / 35))
    assert "0 on 0 df" in fit.summary()


def test_log_binomial_on_the_boundary():
    data = {"x": [0, 1, 2], "y": [2, 6, 8], "n": [8, 8, 8]}
    fit = gt.glm("y ~ x", data, "binomial", "log", trials="n")
    r = max(np.roots([24, 2, -10]))  # p = (r^2, r, 1)
    assert fit.on_boundary
    assert fit.fittedvalues.tolist() == approx([r**2, r, 1])


def test_gamma_with_the_inverse_link():
    data = {"x": range(1, 9), "y": [2.0, 3.7, 6.5, 3.7, 16.3, 14.8, 117.0, 9.5]}
    fit = gt.glm("y ~ x", data, "gamma", "inverse")
    assert fit.params.tolist() == approx([0.17926013866285279, -0.020831049646532877])
    assert fit.predict_interval()["upper"].iloc[-1] == np.inf


def test_timestamps():
    y = [2, 3, 3, 6, 5, 9, 11, 12, 19, 24]
    fit = gt.glm("y ~ s", {"s": 1.7e9 + 3600 * np.arange(10), "y": y}, "poisson")
    assert fit.params.tolist() == approx([-127105.18870198929, 7.476819746284947e-05])
    assert fit.bse["s"] == approx(11.773724524248362e-6)


def test_counts_of_very_different_sizes():
    data = {"g": list("aabb"), "y": [1e12, 1e12 + 2e6, 2, 3]}
    fit = gt.glm("y ~ 0 + g", data, "poisson")
    assert np.exp(fit.params).tolist() == approx([1e12 + 1e6, 2.5], rel=1e-9)


def test_a_t_likelihood_without_a_maximum_is_refused():
    with pytest.raises(gt.ConvergenceError, match="tied responses"):
        gt.glm("y ~ 1", {"y": [5.0] * 12 + [1, 2, 30, 7]}, "student_t")


@pytest.mark.parametrize(
    "seed",
    [
        *range(40),
        88,
        332,
        352,
        372,
        406,
        730,
        946,
        1500,
        1605,
        1624,
        2552,
        2744,
        3219,
        7903,
    ],
)
def test_no_direct_optimiser_does_better(seed):
    assert outcome(seed) in ("fitted", "separated")


def test_the_profile_of_an_exact_fit_with_a_known_dispersion():
    fit = gt.glm(
        "y ~ 1", {"y": [64.125], "w": [24]}, "gamma", weights="w", dispersion=1
    )
    limits = np.exp(fit.conf_int(method="profile").iloc[0])
    assert limits.tolist() == approx([44.069, 98.442], abs=1e-3)


def test_an_exact_fit_tests_nothing():
    fit = gt.glm("y ~ x", {"x": [0.1, 0.2, 0.7, 0.9], "y": [3.3] * 4})
    assert fit.scale == 0 and fit.pvalues.isna().all()


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_categories_on_a_huge_factor_are_refused(family):
    row = np.arange(100_000)
    with pytest.raises(gt.DataError, match="too large for memory"):
        gt.glm("y ~ C(g)", {"y": row % 3, "g": row // 5}, family)


def test_separation_leaves_the_finite_standard_errors_exact():
    data = {"g": list("aabbccdd"), "x": [0, 1] * 4, "y": [1, 0, 4, 9, 2, 0, 5, 3]}
    with pytest.warns(gt.DataWarning, match="No finite estimate"):
        fit = gt.glm("y ~ g * x", data, "poisson")
    variances = [1, 1 + 1 / 4, 1 + 1 / 2, 1 + 1 / 5]  # sums of 1 / count
    np.testing.assert_allclose(fit.bse[:4] ** 2, variances, rtol=1e-5)


def test_separated_levels_add_nothing_to_the_deviance():
    years = [25, 15, 12, 21, 21, 12, 5, 25, 38, 6, 16, 19, 22, 5, 10, 4, 0, 19]
    data = pd.DataFrame(
        {
            "h": list("bbcccfffffffffffffhhiiijjjjlll"),
            "x": 1985 + np.r_[years, 14, 15, 17, 13, 1, 11, 8, 9, 16, 26, 11, 6],
            "z": [int(z) for z in "123312333321311213233111231311"],
            "y": [int(y) for y in "110101110010111110001000011111"],
        }
    )
    alone = gt.glm("y ~ x + z", data[data.h == "f"], "binomial")
    for seed in range(20):
        rows = data.sample(frac=1, random_state=seed)
        with pytest.warns(gt.DataWarning):
            fit = gt.glm("y ~ h * (x + z)", rows, "binomial")
        assert fit.deviance == pytest.approx(alone.deviance, abs=1e-7)


@pytest.mark.parametrize("link", ["logit", "log"])
@pytest.mark.parametrize("dispersion", [None, 2])
def test_a_level_of_zeros_has_a_leverage_of_one_in_all(link, dispersion):
    data = pd.DataFrame({"a": list("abc") * 8, "x": np.cos(np.arange(24)), "n": 9})
    data["y"] = (data.a != "a") * (1 + np.arange(24) % 5)
    options = {"trials": "n", "link": link, "dispersion": dispersion}
    fit = separated("y ~ x + a", data, "binomial", "Intercept", **options)
    leverage = fit.influence().leverage
    assert [leverage[data.a == "a"].sum(), leverage.sum()] == approx([1, 4], abs=1e-5)


@pytest.mark.parametrize("zeros", ["truncated", "hurdle"])
def test_counts_with_a_longer_tail_than_any_negative_binomial(zeros):
    rng, x = np.random.default_rng(0), np.arange(4000) % 2
    y = rng.logseries(rng.beta(3 + 2 * x, 2))
    data = pd.DataFrame({"x": x, "y": y * (rng.random(4000) > 0.3)})
    data = data[data.y > 0] if zeros == "truncated" else data
    fit = gt.glm("y ~ x", data, "negative_binomial", zeros=zeros)
    logits = []  # of the logarithmic series, which matches each level's mean
    for mean in data[data.y > 0].groupby("x").y.mean():
        p = brentq(lambda p, m=mean: stats.logser.mean(p) - m, 0.1, 0.99)
        logits.append(np.log(p / (1 - p)))
    assert fit.params.x == approx(logits[1] - logits[0], abs=1e-5)
    assert fit.on_boundary and "logarithmic series" in " ".join(str(fit).split())
    assert fit.overdispersion_interval()[1] == np.inf
    assert fit.anova().pvalue.x < 0.001 and fit.conf_int(method="profile").lower.x > 0
    upper = fit.predict_interval(kind="observation").upper
    assert 0.01 < (data.y > upper).mean() < 0.04


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("seed", range(4))
def test_random_slopes_that_must_stand_in_for_a_strong_trend(seed, method):
    rng, g, x = np.random.default_rng(seed), np.arange(60) // 6, np.arange(60) % 6
    u = rng.normal(size=(2, 10))
    y = rng.normal(u[0, g] + (20 + 0.5 * u[0, g] + 0.2 * u[1, g]) * x, 0.3)
    data = {"y": y, "x": x, "g": g}
    fit = gt.hglm("y ~ 1 + (x|g)", data, method=method)
    assert fit.group_dispersion["x|g"] == approx(400, rel=0.1)
    assert gt.hglm("y ~ x + (x|g)", data, method=method).drop1().pvalue.x < 1e-9


@pytest.mark.parametrize("seed", [7, 11, 14, 32])
def test_inflated_counts_whose_effects_have_two_modes(seed):
    rng, g = np.random.default_rng(seed), np.arange(300) // 3
    u, x = rng.gamma(1, 1, 100), rng.normal(size=301)[1:]
    y = rng.poisson(20 * u[g] * np.exp(x)) * (rng.random(300) > 0.3)
    data = {"y": y, "g": g, "x": x}
    fit = gt.hglm("y ~ x + (1|g)", data, "poisson", zeros="inflated")
    assert fit.params.iloc[0] == approx(3, abs=0.4)
    assert np.isfinite(fit.random_effects["g"]).all(axis=None)


def test_student_errors_that_turn_out_normal_can_be_simulated():
    fit = gt.glm("y ~ 1", {"y": np.linspace(-1, 1, 50)}, "student_t")
    assert fit.overdispersion == 0
    assert fit.simulate(200, seed=1).to_numpy().var() == approx(fit.scale, rel=0.05)


def test_dropping_an_overwhelming_term_from_a_student_fit():
    rng = np.random.default_rng(2)
    data = {"x": (x := rng.normal(size=50)), "y": x + rng.standard_t(4, 50) / 1000}
    assert gt.glm("y ~ x", data, "student_t").drop1().pvalue.x < 1e-6


def test_a_student_fit_cannot_collapse_on_to_zeros():
    data = {"y": [0] * 80 + [*np.linspace(1, 3, 20)], "t": [0] * 70 + [1] * 30}
    with pytest.raises(gt.ConvergenceError, match="tied responses"):
        gt.glm("y ~ t", data, "student_t")


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("terms", ["(1|g)", "(1|g) + (1|h)"])
def test_effects_that_explain_every_zero_leave_no_inflation(terms, method):
    rng, g, h = np.random.default_rng(2), np.arange(200) // 10, np.arange(200) % 10
    data = {"g": g, "h": h, "y": rng.poisson(rng.gamma(1, 2, 20)[g])}
    without = gt.glm("y ~ 1", data, "poisson", zeros="inflated")
    fit = gt.hglm(f"y ~ {terms}", data, "poisson", zeros="inflated", method=method)
    plain = gt.hglm(f"y ~ {terms}", data, "poisson", method=method)
    assert not without.on_boundary and "zero formula is infinite" in fit.summary()
    assert fit.coefficients("zero").estimate.item() == -np.inf
    np.testing.assert_allclose(fit.conf_int(), plain.conf_int(), atol=0.005)


def test_two_ordered_categories_with_effects_are_a_logistic_model():
    rng, g = np.random.default_rng(0), np.arange(120) // 6
    x = rng.normal(size=120)
    data = {"g": g, "x": x, "y": 1 * (rng.logistic(x + rng.normal(size=20)[g]) > 0)}
    ordinal = gt.hglm("y ~ x + (1|g)", data, "ordinal")
    binary = gt.hglm("y ~ x + (1|g)", data, "binomial", random="normal")
    ours, theirs = ([f.llf, f.params["x"], f.bse["x"]] for f in (ordinal, binary))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def spread_out(seed):
    rng, g = np.random.default_rng(seed), np.arange(80) // 8
    y = rng.gamma(3, np.exp(rng.normal(0, 0.9, 10)[g] + 2 * (g % 2)))
    return gt.hglm("y ~ t + (1|g)", {"g": g, "t": g % 2, "y": y}, "gamma")


def test_heavy_effects_leave_a_comparison_within_groups_its_df():
    data = spread_out(5).data.assign(x=np.cos(np.arange(80)))
    fit = gt.hglm("y ~ t + x + (1|g)", data, "gamma")
    df = fit.coefficients().df
    assert fit.group_dispersion["g"] > 1 and df["t"] < 9 and df["x"] > 50
    both = gt.hglm("y ~ t + I(x + g / 2) + (1|g)", data, "gamma")
    assert both.coefficients().df.iloc[-1] > 40


def test_a_term_is_tested_though_the_groups_without_it_exceed_their_law():
    fit = spread_out(5)
    with pytest.raises(gt.DataError, match="finite mean"):
        gt.hglm("y ~ (1|g)", fit.data, "gamma")
    assert fit.coefficients().df["t"] <= 9 and "vary so much" in fit.summary()
    assert 0.2 < fit.drop1().pvalue["t"] / fit.pvalues["t"] < 5


def test_an_overdispersion_at_one_end_of_a_covariate_is_found():
    """Most rows vary less than Poisson counts, which hides it from a constant start."""
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 1500)
    y = np.where(
        x < 0.1, rng.negative_binomial(2, 0.4, 1500), rng.binomial(4, 0.75, 1500)
    )
    fit = gt.glm("y ~ 1", {"x": x, "y": y}, "negative_binomial", dispersion="~ x")
    size = np.exp(np.minimum(40 * x - 1, 15))
    assert fit.llf > stats.nbinom.logpmf(y, size, size / (size + 3)).sum()
    assert fit.coefficients("dispersion").upper["x"] < 0


def test_an_inflation_at_one_end_of_a_covariate_is_found():
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 1500)
    y = np.where(x < 0.05, rng.poisson(1.2, 1500) * (rng.random(1500) < 0.6), 0)
    y = np.where(x < 0.05, y, rng.binomial(2, 0.6, 1500))
    data, options = {"x": x, "y": y}, {"zeros": "inflated", "zero_formula": "~ x"}
    fit = gt.glm("y ~ 1", data, "poisson", **options)
    assert fit.llf > gt.glm("y ~ 1", data, "poisson").llf + 2


def test_a_row_with_its_own_mean_and_dispersion_is_named():
    data = {"y": [1, 2, 4, 3, 7, 5, 9], "g": list("aaabbbc")}
    with pytest.raises(gt.DataError, match=r"9.* in row 6: it is fitted exactly"):
        gt.glm("y ~ g", data, dispersion="~ g")


def test_correlated_effects_in_few_groups_reach_the_higher_peak():
    rng, g = np.random.default_rng(364), np.arange(120) % 8
    x = rng.normal(size=8)[g] * 3 + rng.normal(size=120) * rng.lognormal(-1, 1.5, 8)[g]
    x = x.round(1)
    y = rng.standard_t(1, 8)[g] * x + rng.normal(size=8)[g] + rng.normal(size=120)
    data = pd.DataFrame({"x": x, "y": y, "g": g})
    restricted = gt.hglm("y ~ x + (x|g)", data, method="reml")
    assert gt.hglm("y ~ x + (x|g)", data).llf >= restricted.marginal_llf > -205


def test_a_corner_of_zeros_among_many_covariates_is_passed_over():
    rng = np.random.default_rng(88)
    data = pd.DataFrame(rng.normal(size=(800, 8))).add_prefix("x")
    terms = "~" + "+".join(data)
    y = rng.poisson(np.exp(1 + 0.3 * data.x0) * rng.gamma(2, 0.5, 800))
    data["y"] = y * (rng.random(800) > 1 / (1 + np.exp(2.5 - data.x1)))
    options = {"zeros": "inflated", "zero_formula": terms}
    fit = gt.glm("y" + terms, data, "negative_binomial", **options)
    assert fit.coefficients("zero").estimate["x1"] == approx(1, abs=0.2)


def test_a_weak_inflation_of_overdispersed_counts_converges():
    rng = np.random.default_rng(24)
    x = rng.poisson(1.5, 3000)
    y = rng.poisson(rng.gamma(0.45, np.exp(0.2 * x - 1.5) / 0.45))
    data = {"x": x, "y": y * (rng.random(3000) > stats.logistic.cdf(-1 - 0.5 * x))}
    plain = gt.glm("y ~ x", data, "negative_binomial")
    fit = gt.glm(
        "y ~ x", data, "negative_binomial", zeros="inflated", zero_formula="~x"
    )
    assert fit.llf > plain.llf + 0.01
