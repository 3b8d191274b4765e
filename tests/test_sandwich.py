"""Sandwich and cluster errors: their values, and their use in every interval."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from direct import BINOMIAL, POISSON, Response, gradient, gradient_and_hessian, study
from pytest import approx
from scipy import stats

import glmtext as gt
from glmtext.inference import sandwich

KINDS = [{"cov_type": kind} for kind in ("HC0", "HC1", "HC3")]
KINDS += [{"cluster": "b", "cov_type": "HC0"}]
each_kind = pytest.mark.parametrize("options", KINDS, ids=str)


def row_likelihoods(response, fit, data):
    """Of y ~ x, as a function of the free parameters; and their estimates."""
    own, skip = response.estimates(fit), int(response.family == "ordinal")

    def rows(t):
        t = np.r_[own[:skip], t]
        return response.log_rows(data, t[0] + t[1] * data.x.to_numpy(), t[2:])

    return rows, own[skip:]


@each_kind
def test_least_squares_agrees_with_statsmodels(options):
    data = study(Response("normal", "identity"))
    fit, model = (
        gt.glm("y ~ x + z", data, weights="n", **options),
        smf.wls("y ~ x + z", data, weights=data.n),
    )
    if "cluster" in options:
        settings = {"groups": data.b, "use_correction": False}
        theirs = model.fit(cov_type="cluster", cov_kwds=settings).cov_params() * 20 / 19
    else:
        theirs = model.fit(**options).cov_params()
    assert fit.cov_params().to_numpy() == approx(theirs.to_numpy())


@pytest.mark.parametrize(
    "response",
    [
        BINOMIAL,
        Response("beta_binomial", "logit"),
        Response("ordinal", "probit"),
        Response("poisson", "log", zeros="inflated"),
        Response("negative_binomial", "log", zeros="hurdle"),
    ],
    ids=str,
)
def test_scores_are_summed_by_cluster(response):
    data = study(response, (10, 2, 6))
    fit = response.fit("y ~ x", data, cluster="a")
    rows, own = row_likelihoods(response, fit, data)
    bread = np.linalg.inv(gradient_and_hessian(lambda t: rows(t).sum(), own)[1])
    pulls = bread @ gradient(rows, own) @ np.eye(10)[data.a]
    errors = np.sqrt(np.sum(pulls**2, axis=1) * 10 / 9)
    assert fit.bse.to_numpy() == approx(errors[: len(fit.bse)], rel=1e-3)
    if response.zeros:
        assert fit.coefficients("zero").se.iloc[0] == approx(errors[-1], rel=1e-3)


def test_the_log_gamma_model_agrees_with_gee():
    data = study(Response("gamma", "log"))
    fit = gt.glm("y ~ x + z", data, "gamma", cluster="a")
    family = sm.families.Gamma(sm.families.links.Log())
    theirs = smf.gee("y ~ x + z", "a", data, family=family).fit(ctol=1e-10)
    assert fit.bse.tolist() == approx((theirs.bse * np.sqrt(10 / 9)).tolist())


@pytest.mark.parametrize("options", [*KINDS, {"cluster": "b"}], ids=str)
def test_frequencies_equal_repeated_rows(options):
    data = study(POISSON)
    fit = POISSON.fit("y ~ x", data, frequency="n", **options)
    same = POISSON.fit("y ~ x", data.loc[data.index.repeat(data.n)], **options)
    assert fit.coefficients().to_numpy() == approx(same.coefficients().to_numpy())


@each_kind
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_every_interval_and_test_uses_them(family, options):
    data = pd.concat([study(POISSON).eval("y = y + 1")] * 5)  # enough for Wald's test
    fit = gt.glm("y ~ x + f", data, family, "log", **options)
    beta, covariance = fit.params, fit.cov_params()
    df = 19 if "cluster" in options else np.inf if family == "poisson" else 396
    limits = np.array(stats.t.interval(0.95, df, beta, fit.bse)).T
    for method in ("wald", "profile"):
        assert fit.conf_int(method=method).to_numpy() == approx(limits)
    sides, at = ["lower", "upper"], {"x": [0], "f": ["p"]}
    assert fit.contrast({"x": 1})[sides].to_numpy()[0] == approx(limits[1])
    assert fit.predict_interval(at)[sides].to_numpy()[0] == approx(np.exp(limits[0]))
    ratios = fit.compare("f", ratio=True)[sides].to_numpy()
    assert ratios[:2] == approx(np.exp(limits[2:]))
    assert fit.means("x", "f", [0])[sides].to_numpy()[0] == approx(np.exp(limits[0]))
    wald = beta[2:] @ np.linalg.solve(covariance.iloc[2:, 2:], beta[2:])
    pvalue = stats.f.sf(wald / 2, 2, min(df, 1e8))
    smaller = gt.glm("y ~ x", data, family, "log", **options)
    for table in (fit.drop1(), fit.anova()):
        assert table.pvalue["f"] == approx(pvalue, rel=1e-5)
    assert gt.lr_test(smaller, fit).pvalue == approx(pvalue, rel=1e-5)
    assert fit.drop1().pvalue["x"] == approx(fit.pvalues["x"])
    assert fit.profile("x", [0]).iloc[0] == approx(fit.tvalues["x"] ** 2)


@pytest.mark.parametrize("family", ["normal", "poisson", "gamma"])
def test_clustered_limits_agree_with_bias_reduced_gee(family):
    data = study(POISSON).eval("y = y + 1")
    fit = gt.glm("y ~ x + f", data, family, "log", cluster="a")
    law = {"normal": "Gaussian"}.get(family, family.title())
    law = getattr(sm.families, law)(sm.families.links.Log())
    theirs = smf.gee("y ~ x + f", "a", data, family=law)
    errors = theirs.fit(ctol=1e-10, cov_type="bias_reduced").bse[fit.params.index]
    limits = np.array(stats.t.interval(0.95, 9, fit.params, errors)).T
    assert fit.conf_int().to_numpy() == approx(limits, rel=1e-4)
    assert fit.drop1().pvalue["x"] == approx(fit.pvalues["x"])
    assert fit.profile("x", [0]).iloc[0] == approx(fit.tvalues["x"] ** 2)
    assert "jackknife" in str(fit)


@pytest.mark.filterwarnings("ignore:Some estimates rest on a single cluster")
@pytest.mark.parametrize("terms", ["x + f", "x + z + C(a)", "x + C(b)"])
def test_the_jackknife_refits_least_squares_without_each_cluster(terms):
    data = study(Response("normal", "identity"))
    fit = gt.glm(f"y ~ {terms}", data, cluster="a")
    others = [smf.ols(f"y ~ {terms}", data[data.a != g]).fit() for g in range(10)]
    error = np.linalg.norm([own.params["x"] - fit.params["x"] for own in others])
    assert fit.params["x"] / fit.tvalues["x"] == approx(error, rel=1e-4)


@pytest.mark.parametrize(
    "response",
    [Response("ordinal", "probit"), Response("poisson", "log", zeros="inflated")],
    ids=str,
)
def test_the_jackknife_is_one_newton_step_without_each_cluster(response):
    data = study(response, (10, 2, 6))
    fit = response.fit("y ~ x", data, cluster="a")

    def step(rest):
        rows, own = row_likelihoods(response, fit, rest)
        score, hessian = gradient_and_hessian(lambda t: rows(t).sum(), own)
        return np.linalg.solve(hessian, score)[fit.params.index.get_loc("x")]

    error = np.linalg.norm([step(data[data.a != g]) for g in range(10)])
    assert fit.params["x"] / fit.tvalues["x"] == approx(error, rel=1e-3)


@pytest.mark.parametrize(("clusters", "levels"), [(8, 2), (12, 6), (24, 6)])
def test_a_test_between_few_clusters_holds_its_size_and_has_power(clusters, levels):
    rng, g = np.random.default_rng(1), np.repeat(np.arange(clusters), 4)

    def rejects(effect):
        y = rng.normal(effect * (g % levels) + rng.normal(size=clusters)[g])
        fit = gt.glm("y ~ C(t)", {"y": y, "t": g % levels, "g": g}, cluster="g")
        return fit.drop1().pvalue.iloc[0] < 0.05

    assert np.mean([rejects(0) for _ in range(300)]) < 0.065
    assert np.mean([rejects(100 if clusters == 12 else 4) for _ in range(20)]) > 0.7


def test_a_large_factor_gives_the_sandwich_of_its_columns():
    rng, g = np.random.default_rng(2), np.repeat(np.arange(60), 5)
    data = pd.DataFrame({"g": g, "x": rng.normal(size=300), "y": rng.poisson(6, 300)})
    fit = gt.glm("y ~ x + C(g)", data, "poisson", cov_type="HC0")
    theirs = smf.poisson("y ~ x + C(g)", data).fit(cov_type="HC0", disp=0)
    assert fit.bse.to_numpy() == approx(
        theirs.bse.iloc[[0, 60, *range(1, 60)]].to_numpy()
    )


@pytest.mark.parametrize("part", ["dispersion", "zero_formula"])
def test_a_test_of_another_formula_uses_them(part):
    """Four copies of each row are no more evidence than one."""
    response = Response("negative_binomial", "log", zeros="hurdle")
    data = study(response, (20, 2, 4))
    copies = data.loc[data.index.repeat(4)]
    small, large = (
        response.fit("y ~ x", copies, cluster="b", **{part: f}) for f in ("~ 1", "~ x")
    )
    once = response.fit("y ~ x", data, cluster="b", **{part: "~ x"})
    tables = [fit.coefficients(part.partition("_")[0]) for fit in (once, large)]
    widths = [(table.upper - table.lower)["x"] for table in tables]
    assert widths[0] == approx(widths[1], rel=1e-3)
    with pytest.raises(gt.DataError, match="see coefficients"):
        gt.lr_test(small, large)


def clustered_noise(clusters, rows=12):
    rng, g = np.random.default_rng(3), np.repeat(np.arange(clusters), rows)
    x, y = rng.normal(size=len(g)), rng.poisson(rng.gamma(3, 1, clusters)[g]) + 1
    return pd.DataFrame({"g": g, "x": x, "z": rng.normal(size=len(g)), "y": y})


@pytest.mark.parametrize("family", ["normal", "poisson", "gamma", "negative_binomial"])
@pytest.mark.parametrize(
    ("terms", "known"),
    [
        ("x + I(g == 0)", ["Intercept", "x"]),
        ("x + I(g > 0)", ["x"]),
        ("x + I(z * (g == 4))", ["Intercept", "x"]),
        ("x + C(g)", ["x"]),
        ("x + C(g) * z", ["x"]),
    ],
)
@pytest.mark.filterwarnings("ignore:There are too few clusters")
def test_what_rests_on_one_cluster_has_no_limits(family, terms, known):
    fit = gt.glm(f"y ~ {terms}", clustered_noise(10), family, cluster="g")
    with pytest.warns(gt.DataWarning, match="rest on a single cluster"):
        limits, tests, pvalues = fit.conf_int(), fit.drop1(), fit.pvalues
    assert list(limits.dropna().index) == list(pvalues.dropna().index) == known
    assert list(tests.dropna().index) == ["x"]
    assert tests.pvalue["x"] == approx(pvalues["x"])


def test_a_rare_level_in_one_cluster_leaves_the_means_their_limits():
    data = clustered_noise(40).eval("t = g % 2")
    data["f"] = np.where(data.index < 2, "rare", "common")
    fit, plain = (gt.glm(f"y ~ t{f}", data, "poisson", cluster="g") for f in ("+f", ""))
    assert fit.means("t").to_numpy() == approx(plain.means("t").to_numpy(), rel=0.03)


def test_one_level_in_one_cluster_leaves_its_factor_untested():
    data = clustered_noise(117, 2).eval("f = (g + 3) // 4")
    fit = gt.glm("y ~ C(f)", data, cluster="g")
    with pytest.warns(gt.DataWarning, match="rest on a single cluster"):
        assert fit.drop1().pvalue.isna().all()


def test_a_cluster_that_bends_the_likelihood_the_wrong_way_leaves_the_limits():
    data = gt.datasets.load("salamanders")
    model = {
        "family": "negative_binomial",
        "zeros": "inflated",
        "zero_formula": "~ mined",
    }
    fit = gt.glm("count ~ mined + spp", data, cluster="site", **model)
    assert np.isfinite(fit.conf_int()).all(axis=None)


def test_many_levels_within_each_cluster_have_no_limits():
    data = clustered_noise(8, 90).eval("person = index // 3")
    fit = gt.glm("y ~ x + C(person)", data, "poisson", cluster="g")
    with pytest.warns(gt.DataWarning, match="rest on a single cluster"):
        assert list(fit.pvalues.dropna().index) == ["x"]


@pytest.mark.parametrize("clusters", [4, 60, 3000])
def test_two_treated_clusters_are_enough_for_limits(clusters):
    data = clustered_noise(clusters, 3).eval("year = 2000 + z")
    fit = gt.glm("y ~ year + I(year**2) + I(g < 2)", data, "poisson", cluster="g")
    assert np.isfinite(fit.conf_int()).all(axis=None)


@pytest.mark.parametrize(("clusters", "levels"), [(50, 20), (12, 4), (80, 5)])
def test_a_joint_test_holds_its_size_and_power_in_uneven_clusters(clusters, levels):
    rng = np.random.default_rng(4)
    g = np.repeat(np.arange(clusters), rng.integers(1, 12, clusters))

    def rejects(effect):
        y = rng.normal(effect * (g % levels % 2) + rng.normal(size=clusters)[g])
        fit = gt.glm("y ~ C(t)", {"y": y, "t": g % levels, "g": g}, cluster="g")
        row = fit.drop1().iloc[0]
        assert row.pvalue == approx(stats.f.sf(row.F, row.df, row.df_error))
        return row.pvalue < 0.05

    assert np.mean([rejects(0) for _ in range(200)]) < 0.065
    assert np.mean([rejects(3.5) for _ in range(30)]) > 0.7


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
def test_a_joint_test_holds_its_size_and_power_with_few_rows_in_each_level(kind):
    rng, f = np.random.default_rng(4), np.arange(240) % 30

    def rejects(effect):
        y = rng.normal(effect * (f % 2), np.exp(f / 30))
        fit = gt.glm("y ~ C(f)", {"y": y, "f": f}, cov_type=kind)
        return fit.drop1().pvalue.iloc[0] < 0.05

    assert np.mean([rejects(0) for _ in range(200)]) < 0.075
    assert np.mean([rejects(1.5) for _ in range(30)]) > 0.7


@pytest.mark.parametrize(("family", "kind"), [("normal", "HC3"), ("poisson", "HC1")])
def test_a_level_of_very_few_rows_has_limits_that_cover(family, kind):
    rng, f = np.random.default_rng(1), np.repeat([*"abcd"], [80, 3, 2, 1])
    rejections = []
    for _ in range(150):
        y = rng.poisson(rng.gamma(6, 3, len(f)))
        fit = gt.glm("y ~ f", {"y": y, "f": f}, family, cov_type=kind)
        rejections.append([*fit.pvalues.iloc[1:], fit.drop1().pvalue["f"]])
    assert np.mean(np.less(rejections, 0.05), axis=0).max() < 0.11
    assert fit.tvalues["Intercept"] == approx((fit.params / fit.bse)["Intercept"])


def test_a_multinomial_jackknife_is_one_newton_step_without_each_cluster():
    data = study(POISSON, (20, 2, 10)).eval("y = y % 3")
    fit = gt.glm("y ~ x", data, "multinomial", cluster="a")
    beta = fit.params.to_numpy()
    others = (smf.mnlogit("y ~ x", data[data.a != a]) for a in range(20))
    steps = [np.linalg.solve(x.hessian(beta), x.score(beta)) for x in others]
    errors = (fit.params / fit.tvalues).to_numpy()
    assert errors == approx(np.hypot.reduce(steps), rel=3e-5)  # of conjugate gradients


def test_a_multinomial_leverage_above_one_does_not_swamp_hc3():
    data = study(POISSON).eval("y = y % 3")
    data.loc[data.index[:5], ["f", "y"]] = [["rare", k] for k in (0, 1, 2, 0, 1)]
    data.loc[data.index[5:7], ["f", "y"]] = [["rarer", 0], ["rarer", 1]]
    with pytest.warns(gt.DataWarning, match="separated"):
        plain, raised = (
            gt.glm("y ~ x + f", data, "multinomial", cov_type=kind).bse[:, "x"]
            for kind in ("HC0", "HC3")
        )
    assert (raised / plain).between(1, 1.3).all()


@pytest.mark.parametrize("family", ["poisson", "ordinal", "multinomial"])
def test_a_joint_test_takes_frequencies_as_repeated_rows(family):
    data = study(POISSON).eval("y = y % 3").eval("k = 1 + n % 2")
    tables = (
        gt.glm("y ~ x + f", rows, family, cov_type="HC1", frequency=k).drop1().pvalue
        for rows, k in ((data, "k"), (data.loc[data.index.repeat(data.k)], None))
    )
    assert next(tables).to_numpy() == approx(next(tables).to_numpy(), rel=1e-5)


def test_with_many_clusters_a_joint_test_is_the_usual_wald_test():
    data = clustered_noise(4000, 6).eval("f = g % 3")
    data["y"] = (data.y - 4) * (1 + data.f) + 0.3 * data.f
    ours, usual = (
        gt.glm("y ~ C(f)", data, cluster="g", cov_type=kind).drop1().F.iloc[0]
        for kind in (None, "HC0")
    )
    assert ours == approx(usual, rel=0.03)


@pytest.mark.parametrize("family", ["normal", "poisson", "negative_binomial"])
@pytest.mark.parametrize("terms", ["x + C(g)", "x + C(h) + C(g) * z"])
def test_coefficients_of_single_clusters_are_absorbed(family, terms, monkeypatch):
    data = clustered_noise(70, 8).assign(h=np.arange(560) % 3)

    def results():
        fit = gt.glm(f"y ~ {terms}", data, family, cluster="g")
        with pytest.warns(gt.DataWarning, match="cluster"):
            tests = fit.drop1().pvalue
            return fit, np.r_[fit.bse, fit.conf_int().loc["x"], tests]

    fit, absorbed = results()
    assert len(fit.covariance.square) < 6 and np.isfinite(absorbed[:-1]).sum() > 70
    monkeypatch.setattr(sandwich, "within", lambda fit, x: (fit.model, x, None))
    assert absorbed == approx(results()[1], rel=1e-4, abs=1e-6, nan_ok=True)


def test_a_panel_may_have_more_clusters_than_a_square_matrix_could_hold():
    data = clustered_noise(12_000, 3)
    fit = gt.glm("y ~ x + C(g)", data, cluster="g")
    within = data - data.groupby("g").transform("mean")
    plain = gt.glm("y ~ x - 1", within.assign(g=data.g), cluster="g")
    with pytest.warns(gt.DataWarning, match="rest on a single cluster"):
        ours = fit.coefficients().loc["x"]
    assert ours.to_numpy() == approx(plain.coefficients().loc["x"])


def test_a_difference_has_limits_although_neither_mean_has():
    data = clustered_noise(30).assign(t=np.arange(360) % 2)
    fit = gt.glm("y ~ t + C(g)", data, "poisson", cluster="g")
    gap, ratio = (fit.compare("t", ratio=x).iloc[0] for x in (False, True))
    expected = (ratio[["lower", "upper"]] - 1) * data.y.mean()
    assert gap[["lower", "upper"]].to_numpy() == approx(expected, abs=0.05)


def test_too_few_clusters_for_a_joint_test_are_named():
    data = clustered_noise(4).assign(h=np.arange(48) % 6)
    with pytest.warns(gt.DataWarning, match="too few clusters to test 5"):
        assert gt.glm("y ~ C(h)", data, cluster="g").drop1().pvalue.isna().all()


def test_an_overdispersion_gains_no_precision_from_copies_in_a_cluster():
    y = np.random.default_rng(0).negative_binomial(5, 0.5, 80)
    data = pd.DataFrame({"y": y, "b": range(80)})
    few, many = (
        gt.glm("y ~ 1", pd.concat([data] * k), "negative_binomial", cluster="b")
        for k in (3, 12)
    )
    assert many.overdispersion_interval() == approx(few.overdispersion_interval(), 0.02)
    assert many.test().pvalue == approx(few.test().pvalue, rel=1e-3, abs=0)


def test_lr_test_never_drops_the_clusters():
    data = {"y": np.cos(np.arange(40)), "x": np.arange(40), "b": np.arange(40) % 8}
    known = gt.glm("y ~ 1", data, dispersion=1, cluster="b")
    with pytest.raises(gt.DataError, match="only terms of the mean"):
        gt.lr_test(known, gt.glm("y ~ 1", data, cluster="b"))
    with pytest.raises(gt.DataError, match="cluster too"):
        gt.lr_test(known, gt.glm("y ~ x", data, dispersion=1))
    with pytest.raises(gt.DataError, match="cluster too"):
        gt.lr_test(known, gt.glm("y ~ x", data, dispersion=1, cov_type="HC0"))


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"cluster": "g"}], ids=str)
def test_a_noisy_level_does_not_hide_a_difference_between_the_others(options):
    rng, f = np.random.default_rng(0), np.arange(90) % 3
    y = rng.normal(2 * (f == 1), np.where(f == 2, 20, 1))
    fit = gt.glm("y ~ C(f)", {"y": y, "f": f, "g": np.arange(90) % 45}, **options)
    assert fit.drop1().pvalue.iloc[0] < 1e-4


@pytest.mark.parametrize("empty", ["a", "z"])
@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"cluster": "g"}], ids=str)
def test_a_factor_with_an_empty_level_has_no_wald_test(empty, options):
    row = np.arange(83)
    f = np.repeat([empty, "b", "c"], [3, 40, 40])
    data = {"f": f, "x": np.cos(row), "y": 1 * (row % 5 == 4), "g": row % 20}
    with pytest.warns(gt.DataWarning, match="separated"):
        pvalues = gt.glm("y ~ f + x", data, "poisson", **options).drop1().pvalue
    assert pvalues.isna().tolist() == [True, False]


def test_an_ordinal_level_of_one_row_is_not_known_precisely():
    data = {"f": np.repeat([*"abc"], [100, 100, 1]), "y": [*range(5)] * 40 + [3]}
    assert gt.glm("y ~ f", data, "ordinal", cov_type="HC0").pvalues["f[T.c]"] > 0.3
