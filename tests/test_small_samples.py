"""Exact t and F in balanced designs, and Satterthwaite's df elsewhere."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from direct import BINOMIAL, Response, study
from pytest import approx
from scipy import optimize, special, stats
from statsmodels.stats.anova import anova_lm
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import glmtext as gt
from glmtext.datasets import load

each_method = pytest.mark.parametrize("method", ["ml", "reml"])


def exact_test(data, formula, term, error):
    """F, its second df and its p-value, from the mean squares of a fixed model."""
    table = anova_lm(smf.ols(formula, data).fit())
    ratio = table.mean_sq[term] / table.mean_sq[error]
    return [ratio, table.df[error], stats.f.sf(ratio, table.df[term], table.df[error])]


def own_test(table, term):
    return table.loc[term, ["F", "df_error", "pvalue"]].tolist()


@each_method
def test_a_split_plot(method):
    data = load("cake").astype({"temp": "category", "replicate": "category"})
    terms = "(1|replicate/recipe)"
    fit = gt.hglm(f"angle ~ recipe * temp + {terms}", data, method=method)
    fixed, table = "angle ~ recipe * temp + replicate * recipe", fit.anova()
    for term, error in [
        ("recipe", "replicate:recipe"),
        ("temp", "Residual"),
        ("recipe:temp", "Residual"),
    ]:
        exact = exact_test(data, fixed, term, error)
        assert own_test(table, term) == approx(exact, rel=2e-3)
    assert own_test(fit.drop1(), "recipe:temp") == approx(exact, rel=2e-3)
    assert fit.compare("recipe").df.tolist() == approx([28] * 3, rel=1e-3)
    assert fit.compare("temp").df.tolist() == approx([210] * 15, rel=1e-3)


@each_method
@pytest.mark.parametrize("groups", [4, 8])
def test_a_treatment_of_whole_groups_is_a_t_test_of_their_means(groups, method):
    rng, g = np.random.default_rng(1), np.arange(5 * groups) // 5
    y = 3 * rng.normal(size=groups)[g] + rng.normal(size=len(g))
    data, means = {"g": g, "t": g % 2, "y": y}, y.reshape(-1, 5).mean(axis=1)
    fit = gt.hglm("y ~ t + (1|g)", data, method=method)
    exact = stats.ttest_ind(means[1::2], means[::2])
    test = gt.lr_test(*(gt.hglm(f"y ~ {x} + (1|g)", data) for x in "1t"))
    for pvalue in (fit.pvalues["t"], fit.drop1().pvalue["t"], test.pvalue):
        assert pvalue == approx(exact.pvalue, rel=1e-3)
    for kind in ("wald", "profile"):
        limits = fit.conf_int(0.9, kind).loc["t"].tolist()
        assert limits == approx(exact.confidence_interval(0.9), rel=1e-3)
    population = fit.predict_interval({"t": [0]}).iloc[0]
    margin = np.ptp(exact.confidence_interval()) / 2 / np.sqrt(2)
    assert population.upper - population.estimate == approx(margin, rel=1e-3)


@each_method
def test_crossed_terms_and_a_treatment_of_one_of_them(method):
    data = load("penicillin").assign(t=lambda d: 1 * d["sample"].isin(list("ABC")))
    fit = gt.hglm("diameter ~ t + (1|plate) + (1|sample)", data, method=method)
    means = data.groupby("sample").diameter.mean().to_numpy()
    exact = stats.ttest_ind(means[:3], means[3:])
    assert own_test(fit.drop1(), "t") == approx(
        [exact.statistic**2, 4, exact.pvalue], rel=1e-3
    )
    limits = fit.conf_int().loc["t"].tolist()
    assert limits == approx(exact.confidence_interval(), rel=1e-3)


@each_method
def test_a_balanced_slope_is_a_t_test_of_each_groups_own(method):
    data = load("sleepstudy")
    fit = gt.hglm("Reaction ~ Days + (Days|Subject)", data, method=method)
    own = [np.polyfit(d.Days, d.Reaction, 1)[0] for _, d in data.groupby("Subject")]
    exact = stats.ttest_1samp(own, 0)
    assert fit.drop1().pvalue["Days"] == approx(exact.pvalue, rel=1e-2)
    for kind in ("wald", "profile"):
        limits = fit.conf_int(method=kind).loc["Days"].tolist()
        assert limits == approx(exact.confidence_interval(), rel=1e-4)


def test_a_variance_for_each_sample_is_welchs_test():
    rng, t = np.random.default_rng(0), np.repeat([0, 1], [6, 11])
    y = rng.normal(t, 3 - 2 * t)
    fit = gt.glm("y ~ t", {"y": y, "t": t}, dispersion="~ t")
    welch = stats.ttest_ind(y[6:], y[:6], equal_var=False)
    assert fit.coefficients().loc["t", ["lower", "upper", "df", "pvalue"]].tolist() == (
        approx([*welch.confidence_interval(), welch.df, welch.pvalue], rel=5e-3)
    )


def test_a_slope_allows_for_the_doubt_in_weighting_within_against_between():
    """Kenward and Roger count twice the variance that the dispersions pass on."""
    rng, g = np.random.default_rng(4), np.arange(24) % 8
    x = rng.normal(size=24) + 2 * rng.normal(size=8)[g]
    data = {"x": x, "g": g, "y": rng.normal(size=24) + rng.normal(size=8)[g]}
    fit = gt.hglm("y ~ x + (1|g)", data, method="reml")
    design, same = np.c_[np.ones(24), x], g == g[:, None]

    def gls(logs):
        inverse = np.linalg.inv(np.exp(logs[0]) * np.eye(24) + np.exp(logs[1]) * same)
        information = design.T @ inverse @ design
        beta = np.linalg.solve(information, design.T @ inverse @ data["y"])
        r, dets = data["y"] - design @ beta, map(np.linalg.det, (information, inverse))
        return beta[1], (r @ inverse @ r + np.log(np.divide(*dets))) / 2

    logs = np.log([fit.scale, fit.group_dispersion["g"]])
    drift = approx_fprime(logs, lambda s: gls(s)[0], centered=True)
    passed = drift @ np.linalg.solve(approx_hess(logs, lambda s: gls(s)[1]), drift)
    error = np.sqrt(fit.bse["x"] ** 2 + 2 * passed)
    assert error > 1.05 * fit.bse["x"]
    assert fit.tvalues["x"] == approx(fit.params["x"] / error, rel=1e-3)
    assert fit.drop1().F["x"] == approx(fit.tvalues["x"] ** 2, rel=1e-3)


# The numbers written out are from lmerTest 3.2.1 and emmeans 2.0.4.


def test_unequal_litters_agree_with_lmertest():
    formula = "weight ~ Treatment + sex + Lsize + (1|Litter)"
    fit = gt.hglm(formula, load("ratpup"), method="reml")
    df = [32.188714, 24.978543, 22.904259, 301.824837, 31.674097]
    assert fit.coefficients().df.tolist() == approx(df, rel=1e-3)
    assert fit.tvalues.tolist() == approx(
        [29.1715888, -4.7230253, -2.8491620, 7.5618534, -6.8641989], rel=1e-4
    )
    ratio, error_df, _ = own_test(fit.drop1(), "Treatment")
    assert ratio == approx(11.594565, rel=1e-4)
    assert error_df == approx(24.239583, rel=0.01)  # lmerTest averages in another way
    pairs = fit.compare("Treatment", adjust="tukey")
    assert pairs.df.tolist() == approx([24.98, 22.90, 25.38], abs=0.02)
    assert pairs.pvalue.tolist() == approx([0.0002, 0.0238, 0.0622], abs=1e-4)


def test_slopes_with_gaps_agree_with_lmertest():
    data = load("sleepstudy").query("index % 7 != 0 and not (index < 60 and Days > 4)")
    fit = gt.hglm("Reaction ~ Days + (Days|Subject)", data, method="reml")
    lmertest = [16.436697, 11.679446]
    _, df = replace(fit.calibration, borrowings=[]).errors(fit.basis.contrasts)
    assert df == approx(lmertest, rel=1e-3)
    lost = df - fit.coefficients().df  # for borrowing, across the gaps
    assert lost.between(0.01, 0.2).all()
    plain = fit.params / fit.bse
    assert plain.tolist() == approx([34.4217424, 5.8540888], rel=1e-4)
    kenward_roger = [34.346451, 5.803157]
    assert np.all(abs(fit.tvalues - kenward_roger) < abs(plain - kenward_roger) / 2)


def test_crossed_terms_with_gaps_agree_with_lmertest():
    data = load("penicillin").assign(x=np.cos(np.arange(144))).query("index % 5 != 0")
    fit = gt.hglm("diameter ~ x + (1|plate) + (1|sample)", data, method="reml")
    assert fit.coefficients().df.tolist() == approx([5.4883587, 86.2445051], rel=1e-3)
    assert fit.pvalues["x"] == approx(0.17187826, rel=1e-3)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@each_method
def test_huge_counts_are_a_t_test_of_their_logs(family, method):
    v, t = np.random.default_rng(0).normal(size=8), np.arange(8) % 2
    y = np.rint(1e6 * (np.exp(v) if family == "poisson" else 1 / (1 + np.exp(-v))))
    data = pd.DataFrame({"y": y, "t": t, "a": np.arange(8), "n": 10**6})
    response = BINOMIAL if family == "binomial" else Response(family, "log")
    fit = response.fit("y ~ t + (1|a)", data, method=method)
    exact = stats.ttest_ind(v[1::2], v[::2])
    assert fit.drop1().pvalue["t"] == approx(exact.pvalue, rel=0.01)
    limits = fit.conf_int().loc["t"].tolist()
    assert limits == approx(exact.confidence_interval(), rel=0.01)


def test_t_regression_on_twenty_rows_covers():
    covered = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=20)
        data = {"x": x, "f": list("abcd") * 5, "y": 0.4 * x + rng.standard_t(4, 20)}
        lower, upper = gt.glm("y ~ x + f", data, "student_t").conf_int().loc["x"]
        covered.append(lower < 0.4 < upper)
    assert sum(covered) >= 21  # if the chance is 95%, fewer come once in 140 times


@pytest.mark.parametrize("seed", range(2))
def test_reml_fits_eight_groups_of_four_binary_rows(seed):
    data = study(Response("normal", "identity"), (8, 4), sd=[1], seed=seed)
    data["y"] = data.y > np.random.default_rng(seed).logistic(1, size=32)
    ml, reml = (
        gt.hglm("y ~ x + (1|a)", data, "binomial", method=m) for m in ("ml", "reml")
    )
    assert reml.group_dispersion["a"] >= ml.group_dispersion["a"]
    assert reml.conf_int().to_numpy() == approx(ml.conf_int().to_numpy(), abs=1.5)


def test_only_unequal_groups_pay_for_estimating_a_correlation():
    sleep = gt.datasets.load("sleepstudy")
    widening = []
    for data in (sleep, sleep.sample(70, random_state=0)):
        fit = gt.hglm("Reaction ~ Days + (Days|Subject)", data, method="reml")
        row = fit.coefficients().loc["Days"]
        margin = stats.t.isf(0.025, row.df) * row.se
        widening.append((row.upper - row.estimate) / margin)
    assert widening[0] == approx(1, abs=1e-4) and 1.005 < widening[1] < 1.2


@each_method
def test_a_treatment_of_intercepts_alone_is_an_analysis_of_covariance(method):
    rng, g = np.random.default_rng(3), np.arange(48) // 6
    own = pd.DataFrame(rng.normal(size=(8, 2)), columns=["a", "b"])
    own = own.assign(t=np.arange(8) % 2, a=own.a + own.b)
    data = own.iloc[g].assign(g=g, x=np.arange(48) % 6 - 2.5)
    data["y"] = data.a + data.b * data.x + rng.normal(0, 1e-3, 48)
    fit = gt.hglm("y ~ x + t + (x|g)", data.reset_index(), method=method)
    exact = smf.ols("a ~ t + b", own).fit()
    row, test = fit.coefficients().loc["t"], fit.drop1().loc["t"]
    assert [row.df, test.df_error] == approx([exact.df_resid] * 2, abs=0.05)
    assert [row.lower, row.upper] == approx(
        exact.conf_int().loc["t"].tolist(), rel=0.01
    )
    assert test["F"] == approx(exact.tvalues["t"] ** 2, rel=0.01)


def test_a_t_fit_to_four_rows_resists_an_outlier():
    y = [1, 2, 3, 100]
    fit, cauchy = gt.glm("y ~ 1", {"y": y}, "student_t"), stats.cauchy.fit(y)
    assert fit.params.item() == approx(cauchy[0], rel=1e-3)
    assert fit.llf == approx(stats.cauchy.logpdf(y, *cauchy).sum())


def test_a_t_model_is_tested_though_a_smaller_one_has_no_maximum():
    rng = np.random.default_rng(127)
    x = rng.normal(size=20)
    data = {"x": x, "t": np.arange(20) % 4, "y": 0.4 * x + rng.standard_t(4, 20)}
    assert gt.glm("y ~ x + C(t)", data, "student_t").drop1().pvalue.between(0, 1).all()


def test_a_variance_of_zero_does_not_give_six_groups_the_df_of_their_rows():
    g, y = np.arange(180) // 30, np.random.default_rng(0).normal(size=180)
    y -= 0.9 * (np.bincount(g, y) / 30)[g]
    fit = gt.hglm("y ~ t + (1|g)", {"y": y, "g": g, "t": g > 2})
    df = fit.coefficients().df.iloc[1]
    assert fit.on_boundary and 4 < df < 20
    assert fit.drop1().df_error["t"] == approx(df)


@pytest.mark.parametrize(("family", "phi"), [("gamma", 3), ("inverse_gaussian", 2)])
def test_a_very_skewed_response_in_a_small_sample(family, phi):
    rng, t, found = np.random.default_rng(0), np.arange(30) % 2, []
    for _ in range(500):
        gamma = family == "gamma"
        y = rng.gamma(1 / phi, phi, 30) if gamma else rng.wald(1, 1 / phi, 30)
        fit = gt.glm("y ~ t", {"y": y, "t": t}, family)
        found.append([fit.pvalues.t, fit.drop1().pvalue.t])
        plain = gt.glm("y ~ t", {"y": y, "t": t}, family, dispersion="pearson")
        assert fit.bse.t == plain.bse.t and fit.pvalues.t >= plain.pvalues.t
    rates = np.mean(np.less(found, 0.05), axis=0)
    assert rates.min() > 0.02 and rates.max() < 0.07


def test_limits_for_a_truncated_mean_near_one():
    fit = gt.glm("y ~ 1", {"y": [1] * 97 + [2] * 3}, "poisson", zeros="truncated")
    mu = np.exp(fit.conf_int().iloc[0].to_numpy())
    limits = fit.predict_interval().iloc[0][["lower", "upper"]].to_numpy()
    assert limits - 1 == approx(mu / -np.expm1(-mu) - 1, rel=0.02)


def test_the_restricted_information_follows_a_curved_ridge():
    rng = np.random.default_rng(10)
    x = rng.normal(size=100)
    data = {"x": x, "y": rng.poisson(np.exp(1 + x / 2) * rng.gamma(0.25, 4, 100))}
    fit = gt.glm("y ~ x", data, "negative_binomial", zeros="hurdle")
    peak = fit.restricted_peak
    a, b, c = (fit.restricted(peak.theta + h, peak).deviance for h in (-0.1, 0, 0.1))
    assert peak.information.square.item() == approx((a - 2 * b + c) / 0.02, rel=0.05)


def test_a_level_of_ones_has_a_truncated_mean_of_one():
    data = {"f": list("aabb") * 3, "y": [2, 4, 1, 1] * 3}
    with pytest.warns(gt.DataWarning, match="separated"):
        fit = gt.glm("y ~ f", data, "poisson", zeros="truncated")
    assert fit.predict({"f": ["a", "b"]}).tolist() == approx([3, 1])


def test_a_singular_covariance_does_not_give_six_groups_the_df_of_their_rows():
    g, found = np.arange(180) // 30, []
    for rng in map(np.random.default_rng, range(12)):
        x, effect = rng.normal(size=180), rng.normal(size=6)[g]
        data = {"g": g, "t": g % 2, "x": x, "y": rng.normal(effect * (2 + x))}
        found.append(gt.hglm("y ~ x + t + (x|g)", data).coefficients().df["t"])
    assert max(found) < 6


def test_limits_do_not_depend_on_how_a_dispersion_formula_is_centred():
    trees = gt.datasets.load("trees").eval("c = Girth**2 * Height / 183")
    raw, centred = (
        gt.glm("Volume ~ c", trees.assign(L=L), dispersion="~ L + I(L**2)")
        for L in (np.log(trees.c), np.log(trees.c / 67))
    )
    for part in ("mean", "dispersion"):
        ours, theirs = (fit.coefficients(part).iloc[-1] for fit in (raw, centred))
        assert ours.to_numpy() == approx(theirs.to_numpy(), rel=1e-3)


def test_the_lower_limit_of_a_binary_variance_is_where_the_likelihood_has_fallen():
    """The restricted likelihood's would exceed the truth 15% of the time here."""
    rng, g = np.random.default_rng(5), np.repeat(np.arange(30), 4)
    x = np.c_[np.ones(120), rng.normal(size=(120, 6))]
    y = rng.binomial(1, special.expit(rng.normal(0, 2, 30)[g]))
    data = pd.DataFrame(x[:, 1:], columns=list("abcdef")).assign(g=g, y=y)
    formula = "y ~ a + b + c + d + e + f + (1|g)"
    fit = gt.hglm(formula, data, "binomial", random="normal")
    lower, (z, weight) = (
        fit.dispersion_interval().lower.item(),
        special.roots_hermitenorm(60),
    )

    def deviance(beta):
        eta = (x @ beta)[:, None] + lower**0.5 * z
        each = special.expit(eta * (2 * y[:, None] - 1)).reshape(30, 4, -1).prod(axis=1)
        return -2 * np.log(each @ weight / weight.sum()).sum()

    least = optimize.minimize(deviance, np.zeros(7)).fun
    assert lower > 0 and least + 2 * fit.llf == approx(3.8415, abs=0.005)


def test_limits_of_a_binomial_hierarchy_are_the_same_with_a_row_for_each_trial():
    data = pd.DataFrame({"g": np.arange(8) // 2, "t": np.arange(8) % 2, "n": 30})
    data["z"] = [5, 9, 14, 22, 3, 8, 20, 21]
    each = data.loc[data.index.repeat(30)]
    each = each.assign(z=each.groupby(level=0).cumcount() < each.z)
    merged = gt.hglm("z ~ t + (1|g)", data, "binomial", trials="n").coefficients()
    single = gt.hglm("z ~ t + (1|g)", each, "binomial").coefficients()
    assert merged.to_numpy() == approx(single.to_numpy(), rel=1e-3)


def test_gamma_limits_cover_in_many_small_blocks():
    """With Pearson's scale they cover 89%."""
    covered, g = [], np.arange(400) // 4
    for seed in range(150):
        rng = np.random.default_rng(seed)
        data = {"g": g, "t": np.arange(400) % 4, "y": rng.exponential(1 + g % 3)}
        limits = gt.glm("y ~ C(t) + C(g)", data, "gamma", "log").conf_int()[1:4]
        covered += [*(limits.lower * limits.upper < 0)]
    assert 0.93 < np.mean(covered) < 0.98


def test_a_wild_fitted_mean_does_not_inflate_the_scale_without_limit():
    x = np.arange(24) % 2
    data = {"g": np.arange(24) // 2, "x": x}
    data["y"] = np.random.default_rng(3).wald(np.exp(0.5 * x), 1)
    fit = gt.glm("y ~ x + C(g)", data, "inverse_gaussian")
    assert fit.cautious_scale == approx(2 * fit.deviance / fit.df_resid)


def test_very_overdispersed_counts_in_small_levels():
    """Large counts with alpha = 4 are as skewed as a gamma law of shape 1 / 4."""
    rng, misses = np.random.default_rng(0), []
    for x in rng.normal(size=(300, 24)):
        y = rng.poisson(np.exp(3 + 0.4 * x) * rng.gamma(0.25, 4, 24))
        data = {"x": x, "h": np.arange(24) % 4, "y": y}
        if np.bincount(data["h"], y).all():
            limits = gt.glm("y ~ x + C(h)", data, "negative_binomial").conf_int()
            misses.append(limits.sub([3, 0.4, 0, 0, 0], axis=0).prod(axis=1) > 0)
    assert 0.02 < np.mean(misses) < 0.07


def test_a_row_of_almost_no_weight_leaves_negative_binomial_limits_alone():
    y = np.random.default_rng(0).negative_binomial(1, 0.1, 40) * (np.arange(40) > 0)
    data = pd.DataFrame({"y": y, "w": np.where(np.arange(40), 1, 1e-8)})
    fit = gt.glm("y ~ 1", data, "negative_binomial", weights="w")
    rest = gt.glm("y ~ 1", data[1:], "negative_binomial")
    np.testing.assert_allclose(fit.conf_int(), rest.conf_int(), rtol=0.005)
