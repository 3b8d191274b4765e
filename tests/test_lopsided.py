"""Limits and tests where the likelihood is lopsided, as for a second formula."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special, stats

import glmtext as gt
from glmtext.datasets import load


def samples(*sizes):
    level = np.repeat(np.arange(len(sizes)), sizes)
    rng = np.random.default_rng(3)
    return pd.DataFrame({"g": pd.Categorical(level), "y": rng.normal(level, 1 + level)})


@pytest.mark.parametrize("sizes", [(5, 5), (4, 30), (30, 4), (12, 20), (300, 200)])
def test_limits_for_variances_cover_under_their_exact_laws(sizes):
    """The margins about the sample variances depend on the design alone."""
    data = samples(*sizes)
    table = gt.glm("y ~ g", data, dispersion="~ g").coefficients("dispersion")
    (first, second), (a, b) = data.groupby("g").y.var(), np.subtract(sizes, 1)
    laws = stats.chi2(a, scale=1 / a), stats.f(b, a)
    for law, estimate, row in zip(
        laws, [first, second / first], table.itertuples(), strict=True
    ):
        ends = law.cdf(estimate / np.exp([row.lower, row.upper]))
        assert 0.94 < ends[0] - ends[1] < 0.975


def test_dispersion_limits_count_frequencies_as_rows():
    data = samples(6, 9).assign(n=[1, 2, 3] * 5, x=np.cos(np.arange(15)))
    counted = gt.glm("y ~ g", data, dispersion="~ x", frequency="n")
    written = gt.glm("y ~ g", data.loc[data.index.repeat(data.n)], dispersion="~ x")
    ours, theirs = (fit.coefficients("dispersion") for fit in (counted, written))
    assert ours.to_numpy() == approx(theirs.to_numpy(), rel=1e-3)


def test_a_slope_covers_although_its_weights_are_estimated():
    """If the error that the weights pass on counts only once, 91% of these cover."""
    covered, h = [], np.arange(40) % 8
    for seed in range(300):
        x, y = np.random.default_rng(seed).normal(size=(2, 40))
        fit = gt.glm("y ~ x", {"x": x, "y": y, "h": h}, dispersion="~ C(h)")
        covered.append(fit.pvalues["x"] > 0.05)
    assert 0.92 < np.mean(covered) < 0.98


def test_an_overdispersion_that_may_be_nil_has_no_lower_limit():
    rats = load("lirat").eval("iron = grp > 1")
    options = {"family": "beta_binomial", "trials": "N"}
    assert gt.glm("R ~ 1", rats[rats.iron], **options).test().pvalue > 0.1
    fit = gt.glm("R ~ iron", rats, dispersion="~ iron", **options)
    untreated, change = fit.coefficients("dispersion").lower
    assert untreated > -2 and change == -np.inf


@pytest.mark.parametrize("option", [{"cov_type": "HC3"}, {"cluster": "c"}])
def test_with_much_data_a_sandwich_gives_a_dispersion_formula_wald_limits(option):
    data = samples(5000, 5000).assign(c=np.arange(10_000) % 1000)
    row = gt.glm("y ~ g", data, dispersion="~ g", **option).coefficients("dispersion")
    assert ((row.upper - row.lower) / row.se).tolist() == approx([3.92] * 2, rel=0.01)


def test_limits_for_a_t_scale_hold_its_estimates():
    fit = gt.glm("time ~ dist + climb", load("hills"), "student_t", dispersion="~ dist")
    table = fit.coefficients("dispersion")
    assert table.estimate.between(table.lower, table.upper).all()


def test_a_t_scale_allows_for_tails_that_the_sample_hides():
    """These samples from t on 4 df look normal, so their scale is overestimated."""
    covered = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=40), rng.standard_t(4, 40)
        if stats.kurtosis(y) < 0:
            fit = gt.glm("y ~ 1", {"x": x, "y": y}, "student_t", dispersion="~ x")
            covered.append(fit.coefficients("dispersion").pvalue.iloc[0] > 0.05)
    assert len(covered) > 15 and np.mean(covered) > 0.85


def test_the_lower_limit_of_an_inflation_is_near_its_profile():
    y = np.repeat(np.arange(7), [24, 18, 22, 17, 10, 6, 3])

    def profile(zeta):
        def deviance(mu):
            chance = stats.poisson.pmf(y, mu) + np.exp(zeta) * (y == 0)
            return -2 * np.log(chance * special.expit(-zeta)).sum()

        return optimize.minimize_scalar(deviance, bounds=(1, 4)).fun

    fit = gt.glm("y ~ 1", {"y": y}, "poisson", zeros="inflated")
    row = fit.coefficients("zero").iloc[0]
    lower = optimize.brentq(lambda z: profile(z) + 2 * fit.llf - 3.84, -9, row.estimate)
    wald = row.estimate - 1.96 * row.se
    assert abs(row.lower - lower) < abs(wald - lower) / 3
    assert row.upper == approx(row.estimate + 1.96 * row.se, abs=1e-3)


def test_an_inflation_that_may_be_absent_has_no_lower_limit():
    options = {"zeros": "inflated", "zero_formula": "~ mined"}
    fit = gt.glm(
        "count ~ mined + spp", load("salamanders"), "negative_binomial", **options
    )
    table = fit.coefficients("zero")
    assert (table.lower.iloc[0], table.upper.iloc[1]) == (-np.inf, np.inf)
    assert 0 < table.lower.iloc[1] < table.estimate.iloc[1]


@pytest.mark.parametrize("part", ["zero", "dispersion"])
def test_a_limit_reaches_zero_at_the_level_of_its_p_value(part):
    if part == "zero":
        options = {"zeros": "inflated", "zero_formula": "~ spp + mined"}
    else:
        options = {"dispersion": "~ spp"}
    data = load("salamanders")
    fit = gt.glm("count ~ mined + spp", data, "negative_binomial", **options)
    pvalues = fit.coefficients(part).pvalue[1:7]
    assert pvalues.between(1e-6, 0.99).all()
    for name, pvalue in pvalues.items():
        limits = fit.coefficients(part, level=1 - pvalue).loc[name]
        assert min(abs(limits.lower), abs(limits.upper)) < 1e-6


def test_equal_variances_are_tested_as_bartlett_does():
    data = samples(5, 5, 5, 5)
    small, large = (gt.glm("y ~ g", data, dispersion=f) for f in (None, "~ g"))
    classical = stats.bartlett(*(y for _, y in data.groupby("g").y))
    assert gt.lr_test(small, large).pvalue == approx(classical.pvalue, rel=1e-3)


def test_a_prediction_has_the_df_of_its_own_variance():
    """The mean has many df, since the other level shares it and is far more precise."""
    data = samples(200, 5).assign(y=lambda d: (d.y - d.g.cat.codes) * 9**d.g.cat.codes)
    fit, new = gt.glm("y ~ 1", data, dispersion="~ g"), data.tail(1)
    row = fit.predict_interval(new, kind="observation").iloc[0]
    sd = np.sqrt(np.mean((data.y.tail(5) - row.estimate) ** 2))
    assert row.upper - row.estimate == approx(stats.t.ppf(0.975, 5) * sd, rel=0.01)


@pytest.mark.parametrize(("family", "power"), [("gamma", 2), ("poisson", 1)])
def test_a_mean_under_the_identity_link_has_a_longer_upper_limit(family, power):
    """The third derivative over the second is -2 V' / V, or -2 power / mean."""
    y = np.array([1, 3, 2, 1, 5, 2])
    fit = gt.glm("y ~ 1", {"y": y}, family, "identity")
    (lower, upper), profile = fit.conf_int().iloc[0], fit.conf_int(method="profile")
    k, margin = -2 * power / (3 * y.mean()), y.mean() - lower
    assert upper == approx(y.mean() + np.expm1(-k * margin) / -k, rel=1e-3)
    assert upper == approx(profile.upper.iloc[0], rel=0.03)
    assert "lopsided" in str(fit.summary())
    assert "lopsided" not in str(gt.glm("y ~ 1", {"y": y}, family).summary())


def test_a_profile_is_found_where_a_limit_is_much_lengthened():
    fit = gt.glm("y ~ g", {"g": ["a", "b"], "y": [1, 9]}, "poisson", "identity")
    upper = optimize.brentq(lambda mu: 2 * (mu - 1 - np.log(mu)) - 3.8415, 1, 9)
    assert fit.conf_int(method="profile").upper.iloc[0] == approx(upper, rel=1e-4)
    assert np.isfinite(fit.conf_int(0.999).to_numpy()).all()


def test_a_normal_prediction_is_symmetric_however_few_its_df():
    x = np.arange(12.0)
    fit = gt.glm("y ~ x", {"x": x, "y": x + x * np.cos(3 * x) / 5}, dispersion="~ x")
    row = fit.predict_interval({"x": [25]}, kind="observation").iloc[0]
    assert row.upper - row.estimate == approx(row.estimate - row.lower)
    assert row.upper - row.estimate > 12 * row.se


def test_student_limits_cover_with_a_few_rows_of_high_leverage():
    """From the expected information alone they cover about 90%."""
    covered = []
    for seed in range(250):
        rng = np.random.default_rng(seed)
        x = rng.lognormal(0, 2, 150)
        fit = gt.glm("y ~ x", {"x": x, "y": x + rng.standard_t(2, 150)}, "student_t")
        lower, upper = fit.conf_int().loc["x"]
        assert upper - lower > 2 * 1.8 * fit.bse["x"]
        covered.append(lower < 1 < upper)
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize("seed", range(20, 30))
def test_student_limits_stay_near_their_profile_in_twenty_rows(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(20, 4)), columns=list("abcd"))
    data["y"] = data.a + rng.standard_t(3, 20)
    fit = gt.glm("y ~ a + b + c + d", data, "student_t")
    wald, profile = (np.diff(fit.conf_int(method=x)) for x in ("wald", "profile"))
    assert np.all(wald < 4 * profile)


def test_a_few_extreme_rows_do_not_make_an_overdispersion_significant():
    """With so few events, the likelihood often gives all of it to the last rows."""
    rng, tables = np.random.default_rng(0), []
    for x in rng.normal(size=(60, 40)):
        data = {"x": x, "y": rng.poisson(rng.gamma(2, np.exp(0.3 * x) / 4))}
        fit = gt.glm("y ~ x", data, "negative_binomial", dispersion="~ x")
        tables.append(fit.coefficients("dispersion").loc["x"])
    table = pd.DataFrame(tables)
    finite = table[np.isfinite(table.estimate)]
    assert np.sum(table.pvalue < 0.05) <= 3 and 20 < len(finite) < 55
    assert finite.se.max() < 1e4


def test_truncated_counts_on_the_ridge_of_a_large_overdispersion():
    rng, alpha = np.random.default_rng(800), 8
    x = rng.normal(size=800)
    law = stats.nbinom(1 / alpha, 1 / (1 + alpha * np.exp(0.3 * x - 2.5)))
    covered, widths = [], []
    for _ in range(80):
        y = np.maximum(law.isf(rng.random(800) * law.sf(0)), 1)
        fit = gt.glm("y ~ x", {"x": x, "y": y}, "negative_binomial", zeros="truncated")
        lower, upper = fit.conf_int().loc["Intercept"]
        covered.append(lower < -2.5 < upper)
        mean = fit.predict_interval({"x": [0]}).iloc[0]
        widths.append((mean.upper - mean.lower) / mean.se)
    assert np.mean(covered) > 0.93
    assert max(widths) < 1.2 * 2 * 1.96


def test_a_student_band_is_narrowest_near_the_data():
    x = np.linspace(-1, 1, 30)
    y = x + np.random.default_rng(1).standard_t(1.5, 30)
    fit = gt.glm("y ~ x", {"x": x, "y": y}, "student_t")
    band = fit.predict_interval({"x": [0, 1, 2, 20]}, kind="observation")
    assert np.diff(band.upper - band.lower).min() > -1e-9
