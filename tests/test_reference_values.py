"""Fits to the bundled data against values from R, statsmodels or direct integration."""

import numpy as np
import pytest

import glmtext as gt
from glmtext.datasets import load

pytestmark = pytest.mark.filterwarnings("error")


def close(ours, theirs, rtol=0.0, atol=0.0):
    np.testing.assert_allclose(
        np.asarray(ours, float), theirs, rtol, atol + rtol / 1000
    )


def test_grouseticks_nested():
    """Source: direct integration on a grid."""
    data = load("grouseticks")
    fit = gt.hglm(
        "TICKS ~ C(YEAR) + cHEIGHT + (1|BROOD) + (1|LOCATION)",
        data,
        family="poisson",
        random="normal",
    )
    close(
        fit.params, [0.466419769, 1.16528374, -0.977134632, -0.0235283484], rtol=0.003
    )
    close(np.sort(fit.group_dispersion), [0.33974099, 0.593766671], rtol=0.003)
    close(fit.llf, -987.760511, atol=0.01)


def test_zero_variance_term():
    """Source: the smaller model."""
    data = load("biochemists")
    fit = [
        gt.hglm(
            "art ~ ment + (1|obs)" + more,
            data.assign(obs=data.index, junk=data.index % 5),
            "poisson",
            random="normal",
        )
        for more in ("", " + (1|junk)")
    ]
    close(fit[0].llf, -1568.37973, atol=0.001)
    assert gt.lr_test(*fit).statistic < 0.05


@pytest.mark.parametrize(
    ("family", "more"), [("poisson", " + (1|obs)"), ("negative_binomial", "")]
)
def test_gamma_effects_of_rows_within_sites(family, more):
    """Source: direct integration on a grid."""
    data = load("salamanders").assign(obs=lambda frame: frame.index)
    fit = gt.hglm("count ~ mined + spp + (1|site)" + more, data, family)
    close(fit.llf, -826.344004, atol=0.01)
    close(
        fit.params,
        [
            1.43609283,
            -2.08767413,
            -0.479460149,
            -0.422835987,
            -1.5016208,
            -0.221552837,
            -0.792200878,
            -2.11207231,
        ],
        rtol=0.002,
    )
    close(
        fit.bse,
        [
            0.220767355,
            0.275493989,
            0.21907237,
            0.213555092,
            0.244497067,
            0.209037244,
            0.216820922,
            0.279550794,
        ],
        rtol=0.002,
    )
    of_rows = fit.group_dispersion["obs"] if more else fit.overdispersion
    close(
        [fit.group_dispersion["site"], of_rows], [0.305182735, 1.06184763], rtol=0.002
    )


def test_ticks_nested_gamma_3():
    """Source: direct integration on a grid."""
    data = load("grouseticks")
    fit = gt.hglm(
        "TICKS ~ C(YEAR) + I(cHEIGHT / 100) + (1|BROOD) + (1|LOCATION) + (1|INDEX)",
        data.assign(INDEX=data.index),
        "poisson",
    )
    close(fit.llf, -889.666064, atol=0.01)
    close(fit.params, [0.965840738, 1.13918366, -1.05367223, -2.41608797], rtol=0.003)
    close(
        fit.group_dispersion[["BROOD", "LOCATION", "INDEX"]],
        [0.465430922, 0.352612805, 0.31126028],
        rtol=0.003,
    )


def test_mating_crossed():
    """Source: quadrature over females, importance sampling over males."""
    data = load("mating")
    fit = gt.hglm(
        "Mate ~ 0 + Cross + (1|Female) + (1|Male)", data, "binomial", random="normal"
    )
    close(fit.llf, -207.597, atol=0.1)
    close(fit.params, [1.018, 0.321, -1.941, 0.997], rtol=0.03)
    close(fit.group_dispersion[["Female", "Male"]], [1.385, 1.239], rtol=0.03)


def test_exact_f_test():
    """Source: statsmodels anova_lm."""
    data = load("poisons")
    fit = gt.lr_test(
        gt.glm("time ~ C(poison) + treat", data),
        gt.glm("time ~ C(poison) * treat", data),
    )
    close(fit.pvalue, 0.112250608, rtol=1e-06)


def test_skewed_costs_test():
    """Source: R anova of the two glm fits."""
    data = load("medexp")
    fit = gt.lr_test(
        gt.glm("med ~ lc + age", data, "gamma"),
        gt.glm("med ~ lc + age + sex", data, "gamma"),
    )
    close(fit.pvalue, 0.397, atol=0.005)


def test_skewed_costs_simulation():
    """Source: the observed median is 53, and R's simulate gives 93."""
    data = load("medexp")
    fit = gt.glm("med ~ lc + age + sex", data, "gamma")
    assert 40 < np.median(fit.simulate(1, 0)) < 130
    assert 0.85 < fit.residuals("quantile").std() < 1.15


def test_machines_exact_t():
    """Source: a balanced design: t on 10 df is exact."""
    data = load("machines")
    fit = gt.hglm("score ~ Machine + (1|Worker/Machine)", data, method="reml")
    close(fit.bse, [2.4858304, 2.17697538, 2.17697538], rtol=0.001)
    close(fit.pvalues.iloc[1], 0.00439263154, rtol=0.001)
    close(fit.conf_int().iloc[1], [3.11606323, 12.8172701], rtol=0.001)


def test_machines_by_ml():
    """Source: the exact p-value is 0.0044."""
    data = load("machines")
    fit = gt.hglm("score ~ Machine + (1|Worker/Machine)", data)
    assert 0.003 < fit.pvalues.iloc[1] < 0.007


def test_sleep_slopes_reml():
    """Source: lme4."""
    data = load("sleepstudy")
    fit = gt.hglm("Reaction ~ Days + (Days|Subject)", data, method="reml")
    close(fit.params, [251.405105, 10.467286], rtol=0.001)
    close(fit.bse, [6.82455578, 1.54578893], rtol=0.001)
    close(fit.llf, -871.814136, atol=0.0001)
    close(fit.scale, 654.941041, rtol=0.001)
    close(
        fit.group_covariance["Subject"],
        [[612.089748, 9.60433547], [9.60433547, 35.0716623]],
        rtol=0.001,
    )
    close(
        fit.predict_interval({"Days": [9]}).iloc[0][
            ["estimate", "se", "lower", "upper"]
        ],
        [345.610678, 14.6287859, 314.746638, 376.474719],
        rtol=0.001,
    )


def test_oxboys_three_effects():
    """Source: lme4."""
    data = load("oxboys")
    fit = gt.hglm("height ~ age + I(age**2) + (1 + age + I(age**2)|Subject)", data)
    close(fit.params, [149.061335, 6.51675121, 0.742792293], rtol=0.001)
    close(fit.bse, [1.53955651, 0.328683625, 0.177321303], rtol=0.001)
    close(fit.llf, -317.215113, atol=0.0001)
    close(fit.scale, 0.227495136, rtol=0.001)
    close(
        fit.group_covariance["Subject"],
        [
            [61.5684564, 7.99184639, 1.36435061],
            [7.99184639, 2.74836435, 0.878549547],
            [1.36435061, 0.878549547, 0.632764554],
        ],
        rtol=0.001,
    )


def test_factor_as_slope():
    """Source: lme4."""
    data = load("machines")
    fit = gt.hglm("score ~ Machine + (0 + Machine|Worker)", data, method="reml")
    close(fit.params, [52.3555556, 7.96666667, 13.9166667], rtol=0.001)
    close(fit.bse, [1.68071098, 2.42085017, 1.54009974], rtol=0.001)
    close(fit.llf, -104.155609, atol=0.0001)
    close(fit.scale, 0.924629713, rtol=0.001)
    close(
        fit.group_covariance["Worker"],
        [
            [16.6405264, 28.2447325, 11.1465129],
            [28.2447325, 74.395612, 29.1840566],
            [11.1465129, 29.1840566, 19.2675229],
        ],
        rtol=0.001,
    )


def test_poisson_slopes():
    """Source: direct integration on a grid."""
    data = load("epil_visits")
    fit = gt.hglm(
        "y ~ lbase * trt + lage + visit + (visit|subject)",
        data,
        "poisson",
        random="normal",
    )
    close(fit.llf, -655.681016, atol=0.01)
    close(
        fit.params,
        [1.77902594, 0.884976647, -0.331133123, 0.476718925, -0.266409818, 0.337975692],
        rtol=0.002,
    )
    close(
        fit.group_covariance["subject"],
        [[0.251493119, 0.00287152751], [0.00287152751, 0.531480556]],
        atol=0.002,
    )


def test_nb_normal_effects():
    """Source: direct integration on a grid."""
    data = load("salamanders")
    fit = gt.hglm(
        "count ~ mined + spp + (1|site)", data, "negative_binomial", random="normal"
    )
    close(fit.llf, -826.155395, atol=0.01)
    close(
        fit.params,
        [
            1.37292217,
            -2.26385477,
            -0.480822708,
            -0.424282774,
            -1.50267155,
            -0.221509241,
            -0.792846949,
            -2.1126577,
        ],
        rtol=0.002,
    )
    close(
        fit.bse,
        [
            0.21775734,
            0.284546048,
            0.219209258,
            0.213420002,
            0.2444204,
            0.208949838,
            0.216676548,
            0.27955692,
        ],
        rtol=0.002,
    )
    close(fit.group_dispersion, 0.296752029, rtol=0.002)
    close(fit.overdispersion, 1.06146565, rtol=0.002)


def test_beta_binomial_effects():
    """Source: direct integration on a grid."""
    data = load("verbagg_totals")
    fit = gt.hglm(
        "yes ~ btype + Gender + Anger + (1|id)",
        data,
        "beta_binomial",
        trials="n",
        random="normal",
    )
    close(fit.llf, -1876.32704, atol=0.01)
    close(
        fit.params,
        [-0.296482027, -0.938705214, -1.81467355, 0.259237935, 0.05069702],
        rtol=0.002,
    )
    close(
        fit.bse,
        [0.303751844, 0.0880969222, 0.0954226141, 0.164800234, 0.0144666936],
        rtol=0.002,
    )
    close(fit.group_dispersion, 1.10736554, rtol=0.002)
    close(fit.overdispersion, 0.126577188, rtol=0.002)


def test_ordinal_effects():
    """Source: clmm with 25 nodes, and a grid."""
    data = load("judged_wine")
    fit = gt.hglm("rating ~ temp + contact + (1|judge)", data, "ordinal")
    close(fit.llf, -81.5324607, atol=0.01)
    close(
        fit.params[["temp[T.warm]", "contact[T.yes]"]],
        [3.06189719, 1.83343124],
        rtol=0.001,
    )
    close(fit.group_dispersion, 1.2877423, rtol=0.001)


def test_dispersion_normal():
    """Source: glmmTMB."""
    data = load("auto_noise")
    fit = gt.glm("noise ~ size * type + side", data, dispersion="~ size")
    close(fit.llf, -117.63143, atol=0.0001)
    close(
        fit.params,
        [772.796709, 51.6666667, 52.5, 5.0, -5.59341799, 19.1666667, -1.66666667],
        rtol=0.001,
    )
    close(
        fit.coefficients("dispersion")["estimate"],
        [4.98429176, -2.13074637, -1.73052172],
        rtol=0.001,
    )


def test_dispersion_gamma():
    """Source: glmmTMB."""
    data = load("poisons")
    fit = gt.glm("time ~ C(poison) + treat", data, "gamma", dispersion="~ C(poison)")
    close(fit.llf, 53.4010976, atol=0.0001)
    close(
        fit.params,
        [-0.794606055, -0.155605368, -0.79436713, 0.53836316, 0.144049531, 0.448566431],
        rtol=0.001,
    )
    close(
        fit.coefficients("dispersion")["estimate"],
        [-3.07227032, 0.836284155, -1.72720462],
        rtol=0.001,
    )


def test_dispersion_beta_binomial():
    """Source: glmmTMB."""
    data = load("lirat")
    fit = gt.glm("R ~ hb", data, "beta_binomial", trials="N", dispersion="~ I(grp > 1)")
    close(fit.llf, -98.7201236, atol=0.0001)
    close(fit.params, [3.25262004, -0.499963732], rtol=0.001)
    close(
        fit.coefficients("dispersion")["estimate"],
        [-0.573973478, -0.839469916],
        rtol=0.001,
    )


def test_dispersion_mixed():
    """Source: glmmTMB."""
    data = load("ratpup")
    fit = gt.hglm(
        "weight ~ Treatment + sex + Lsize + (1|Litter)", data, dispersion="~ Treatment"
    )
    close(fit.llf, -168.316908, atol=0.0001)
    close(
        fit.params,
        [7.98055368, -0.864802127, -0.434291244, 0.341933128, -0.130290311],
        rtol=0.001,
    )
    close(
        fit.coefficients("dispersion")["estimate"],
        [-1.3321181, -0.907465581, -1.14742645],
        rtol=0.001,
    )


def test_inflated_poisson():
    """Source: glmmTMB."""
    data = load("biochemists")
    fit = gt.glm(
        "art ~ fem + mar + kid5 + phd + ment",
        data,
        "poisson",
        zeros="inflated",
        zero_formula="~ fem + mar + kid5 + phd + ment",
    )
    close(fit.llf, -1604.77285, atol=0.0001)
    close(
        fit.params,
        [
            0.744588971,
            -0.20914458,
            -0.103750938,
            -0.143319662,
            -0.00616605723,
            0.0180977234,
        ],
        rtol=0.001,
    )
    close(
        fit.coefficients("zero")["estimate"],
        [
            -0.931073764,
            0.109747186,
            0.354013458,
            0.217100604,
            0.00127226406,
            -0.13411353,
        ],
        rtol=0.001,
    )
    close(
        fit.coefficients("zero")["se"],
        [0.469707359, 0.280082544, 0.317611883, 0.196481852, 0.145264655, 0.0452473664],
        rtol=0.001,
    )
    close(
        fit.bse,
        [
            0.110281268,
            0.0634047016,
            0.0711109769,
            0.0474293059,
            0.0310086457,
            0.00229483171,
        ],
        rtol=0.001,
    )


def test_hurdle_nb():
    """Source: glmmTMB."""
    data = load("biochemists")
    fit = gt.glm(
        "art ~ fem + mar + kid5 + phd + ment",
        data,
        "negative_binomial",
        zeros="hurdle",
        zero_formula="~ fem + mar + kid5 + phd + ment",
    )
    close(fit.llf, -1552.59659, atol=0.0001)
    close(
        fit.params,
        [
            0.45854185,
            -0.244671238,
            -0.103417219,
            -0.153259353,
            -0.00293355623,
            0.0237382156,
        ],
        rtol=0.001,
    )
    close(
        fit.coefficients("zero")["estimate"],
        [
            -0.563029596,
            0.251151129,
            0.326233584,
            0.285248716,
            -0.0222193971,
            -0.0801213546,
        ],
        rtol=0.001,
    )
    close(
        fit.coefficients("zero")["se"],
        [
            0.274499091,
            0.159105214,
            0.180818241,
            0.111130417,
            0.0795571335,
            0.0130180641,
        ],
        rtol=0.001,
    )
    close(
        fit.bse,
        [
            0.179831104,
            0.0972181488,
            0.109429735,
            0.0722290792,
            0.0480673151,
            0.00428680308,
        ],
        rtol=0.001,
    )


def test_truncated_poisson():
    """Source: glmmTMB."""
    data = load("biochemists")
    fit = gt.glm(
        "art ~ fem + mar + kid5 + phd + ment",
        data[data.art > 0],
        "poisson",
        zeros="truncated",
    )
    close(fit.llf, -1080.03361, rtol=0.0001)
    close(
        fit.params,
        [
            0.767624311,
            -0.228582617,
            -0.0964849752,
            -0.142187245,
            -0.0127265656,
            0.0187455026,
        ],
        rtol=0.0001,
    )


def test_inflated_mixed():
    """Source: direct integration on a grid."""
    data = load("salamanders")
    fit = gt.hglm(
        "count ~ mined + spp + (1|site)",
        data,
        "poisson",
        random="normal",
        zeros="inflated",
        zero_formula="~ mined",
    )
    close(fit.llf, -886.752138, atol=0.003)
    close(
        fit.params,
        [
            1.53593567,
            -1.27452179,
            -0.51011696,
            -0.356141462,
            -1.19047652,
            0.0404900915,
            -0.625328353,
            -1.89499224,
        ],
        rtol=0.002,
    )
    close(fit.coefficients("zero")["estimate"], [-1.05486899, 1.84161193], rtol=0.002)
    close(fit.group_dispersion, 0.112514606, rtol=0.002)


def test_meta_regression_bcg_reml():
    """Source: the REML equation, solved directly."""
    data = load("bcg")
    fit = gt.hglm(
        "yi ~ Latitude + (1|Study)", data, weights="w", dispersion=1, method="reml"
    )
    close(fit.params, [0.25146821, -0.029101725], rtol=0.0001)
    close(fit.bse, [0.249095397, 0.00719532722], rtol=0.0001)
    close(fit.group_dispersion, 0.076347964, rtol=0.0001)


def test_warpbreaks_means():
    """Source: emmeans (the design is balanced)."""
    data = load("warpbreaks")
    fit = gt.glm("breaks ~ wool * tension", data)
    close(
        fit.means("tension")["estimate"],
        [21.6666667, 36.3888889, 26.3888889],
        rtol=0.0001,
    )
    close(
        fit.means("tension")["lower"], [16.481944, 31.2041662, 21.2041662], rtol=0.0001
    )
    close(
        fit.compare("tension")["estimate"], [14.7222222, 4.72222222, -10.0], rtol=0.0001
    )
    close(
        fit.compare("tension")["pvalue"],
        [0.000193845622, 0.201545987, 0.00855214214],
        rtol=0.0001,
    )
    close(
        fit.compare("tension", adjust="tukey")["pvalue"],
        [0.000559539222, 0.404944196, 0.0228553984],
        rtol=0.0001,
    )
    close(
        fit.compare("wool", by="tension")["estimate"],
        [-5.77777778, -16.3333333, 4.77777778],
        rtol=0.0001,
    )
    close(
        fit.contrast({"tension[T.L]": 1, "tension[T.M]": -1})["estimate"],
        20.5555556,
        rtol=0.0001,
    )


def test_odds_ratios():
    """Source: emmeans."""
    data = load("neuralgia")
    fit = gt.glm("Pain ~ Treatment + Sex + Age", data, "binomial")
    close(
        fit.compare("Treatment", scale="link", ratio=True)["estimate"],
        [0.578443282, 24.021873, 41.5284847],
        rtol=0.0001,
    )
    close(
        fit.compare("Treatment", scale="link", ratio=True)["lower"],
        [0.0932302535, 3.29514388, 4.49982768],
        rtol=0.0001,
    )
    close(
        fit.coefficients(exponentiate=True).loc[
            "Treatment[T.B]", ["estimate", "lower", "upper"]
        ],
        [0.578443282, 0.0932302535, 3.58892761],
        rtol=0.0001,
    )


def test_standardised_risk():
    """Source: R, by the delta method."""
    data = load("birthwt")
    fit = gt.glm("low ~ smoke + age + lwt + C(race)", data, "binomial")
    close(
        fit.means("smoke", values=[0, 1])["estimate"],
        [0.233606999, 0.443350484],
        rtol=0.0001,
    )
    close(
        fit.means("smoke", values=[0, 1])["se"],
        [0.038160505, 0.0585392724],
        rtol=0.0001,
    )
    close(
        fit.compare("smoke", values=[0, 1]).iloc[0][["estimate", "se"]],
        [0.209743485, 0.0725185278],
        rtol=0.0001,
    )


def test_sandwich():
    """Source: R sandwich."""
    data = load("biochemists")
    fit = [
        gt.glm("art ~ fem + mar + kid5 + phd + ment", data, "poisson", cov_type=kind)
        for kind in ("HC0", "HC1", "HC3")
    ]
    close(
        fit[0].bse,
        [
            0.148089693,
            0.0716622115,
            0.081929226,
            0.0559632984,
            0.0419641996,
            0.00381776179,
        ],
        rtol=1e-05,
    )
    close(
        fit[1].bse,
        [
            0.148577634,
            0.0718983315,
            0.0821991748,
            0.056147692,
            0.0421024675,
            0.00383034094,
        ],
        rtol=1e-05,
    )
    close(
        fit[2].bse,
        [
            0.151402879,
            0.0722671822,
            0.082672336,
            0.0566625113,
            0.0439347666,
            0.00425928817,
        ],
        rtol=1e-05,
    )


def test_clusters():
    """Source: statsmodels, times G/(G - 1) as in R vcovCL."""
    data = load("epil_visits")
    fit = gt.glm("y ~ trt + lbase", data, "poisson", cluster="subject")
    close(fit.bse, [0.147445976, 0.195599483, 0.149475686], rtol=1e-05)
