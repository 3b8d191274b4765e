"""lr_test: its agreement with drop1, its boundary laws and its refusals."""

import numpy as np
import pytest
from direct import NORMAL, POISSON, RESPONSES, Response, study
from pytest import approx
from scipy import stats

import glmtext as gt

COUNTS = Response("negative_binomial", "log")


@pytest.mark.parametrize(
    ("response", "terms", "options"),
    [
        *((r, "", {}) for r in RESPONSES if r.random == "normal"),
        *((r, " + (1|a)", {}) for r in RESPONSES[::5]),
        (Response("student_t", "identity"), "", {}),
        (Response("multinomial", "logit"), "", {}),
        (POISSON, "", {"dispersion": "pearson"}),
        (POISSON, "", {"cluster": "b"}),
        (POISSON, "", {"cov_type": "HC3"}),
        (NORMAL, "", {"dispersion": 2}),
        (NORMAL, "", {"dispersion": "~ z"}),
        (NORMAL, " + (x|a) + (1|h)", {"dispersion": "~ z"}),
        (NORMAL, " + (1|a)", {"dispersion": 0.3}),
    ],
    ids=str,
)
def test_a_test_of_terms_is_that_of_drop1(response, terms, options):
    data = study(response)
    small, large = (
        response.fit(f"y ~ {x}{terms}", data, **options) for x in ("x", "x + f")
    )
    test, row = gt.lr_test(small, large), large.drop1().loc["f"]
    assert (test.df, test.pvalue) == approx((row.df, row.pvalue), rel=1e-4)
    if np.isfinite(large.llf):
        assert test.statistic == approx(2 * (large.llf - small.llf))


@pytest.fixture(scope="module")
def data():
    counts = study(COUNTS, (12, 2, 4), sd=(0.4, 0.3), crossed=0.2, slope=0.3)
    noise = np.random.default_rng(0).standard_t(2, len(counts))
    return counts.assign(
        real=np.log1p(counts.y) + noise / 6 + counts.z * np.cos(counts.a) / 5,
        size=counts.y + 1.5,
    )


def fitted(data, formula, family="poisson", **options):
    if "~" not in formula:
        return gt.oneway(formula, data, family=family, **options)
    return (gt.hglm if "|" in formula else gt.glm)(formula, data, family, **options)


def pair(data, small, large):
    return [fitted(data, formula, **options) for formula, options in (small, large)]


NB, REAL = {"family": "negative_binomial"}, {"family": "normal"}
REML, INFLATED = REAL | {"method": "reml"}, {"zeros": "inflated"}


@pytest.mark.parametrize(
    ("small", "large", "mixture"),
    [
        (("y ~ x", {}), ("y ~ x", NB), {1: 0.5}),
        (("y ~ x", {}), ("y ~ x", INFLATED), {1: 0.5}),
        (("y ~ x", {}), ("y ~ x + (1|a)", {}), {1: 0.5}),
        (("y ~ 1", {}), ("y", {"group": "a"}), {1: 0.5}),
        (("y", {"group": "a"}), ("y ~ (1|a) + (1|h)", {}), {1: 0.5}),
        (("y ~ x + (1|a)", {}), ("y ~ x + (1|a)", NB), {1: 0.5}),
        (("y ~ x", NB), ("y ~ x + (1|a)", NB), {1: 0.5}),
        (("real ~ x + (1|a)", REML), ("real ~ x + (x||a)", REML), {1: 0.5}),
        (("real ~ x + (1|a)", REML), ("real ~ x + (x|a)", REML), {1: 0.5, 2: 0.5}),
        (("real ~ x + (x||a)", REAL), ("real ~ x + (x|a)", REAL), {1: 1}),
        (("real ~ (x|a)", REAL), ("real ~ (x + z|a)", REAL), {2: 0.5, 3: 0.5}),
        (("y ~ x", {}), ("y ~ x + (1|a/b)", {}), {1: 0.5, 2: 0.25}),
        (("y ~ x", {}), ("y ~ x + z", NB), {1: 0.5, 2: 0.5}),
    ],
    ids=str,
)
def test_boundary_laws(data, small, large, mixture):
    small, large = pair(data, small, large)
    test, statistic = gt.lr_test(small, large), 2 * (large.llf - small.llf)
    assert test.statistic == approx(statistic) and test.statistic > 0.01
    assert test.df == max(mixture)
    pvalue = sum(w * stats.chi2.sf(statistic, df) for df, w in mixture.items())
    assert np.log(test.pvalue) == approx(np.log(pvalue), rel=0.01)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (("y ~ x + z", {}), ("y ~ x", {})),
        (("y ~ x", {}), ("y ~ x", {})),
        (("y ~ x", {}), ("y ~ z + f", {})),
        (("y ~ x", {}), ("y ~ 0 + x + z + n", {})),
        (("y ~ x", {}), ("y ~ x + z", {"link": "sqrt"})),
        (("y ~ x", {}), ("y ~ x + z", {"exposure": "n"})),
        (("y ~ x", {"offset": "z"}), ("y ~ x + f", {})),
        (("y ~ x", {}), ("y ~ x + z", REAL)),
        (("size ~ x", REAL | {"link": "log"}), ("size ~ x + z", {"family": "gamma"})),
        (("y ~ x", NB), ("y ~ x + z + f", {})),
        (("y ~ x", INFLATED), ("y ~ x + z", NB)),
        (("y ~ x", INFLATED), ("y ~ x + z", {"zeros": "hurdle"})),
        (("y ~ x", {}), ("y ~ x", {"zeros": "hurdle"})),
        (
            ("y ~ x", INFLATED | {"zero_formula": "~ z"}),
            ("y ~ x", INFLATED | {"zero_formula": "~ f"}),
        ),
        (("real ~ x", REAL | {"dispersion": "~ z"}), ("real ~ x + f", REAL)),
        (
            ("real ~ 1", REAL | {"dispersion": 1}),
            ("real ~ x", REAL | {"dispersion": 3}),
        ),
        (("real ~ 1", REAL), ("real ~ x + z", REAL | {"dispersion": 3})),
        (("y ~ 1", {}), ("y", {"exposure": "n"})),
        (("real ~ 0 + n", REAL), ("real", REAL | {"group": "a"})),
        (("real", REAL | {"group": "h"}), ("real ~ x + (1|a)", REAL)),
        (("y ~ (1|a)", {}), ("y ~ x", NB)),
        (("real ~ (1|a)", REAL), ("real ~ x", {"family": "student_t"})),
        (("y ~ (1|a)", {}), ("y ~ x + (1|b)", {})),
        (("y ~ (1|a)", {}), ("y ~ x + (1|a)", {"random": "normal"})),
        (("y ~ (1|a)", {}), ("y ~ (x|a)", {})),
        (("real ~ (x|a)", REAL), ("real ~ f + (x||a)", REAL)),
        (("real ~ (0 + z|a)", REAL), ("real ~ (x|a)", REAL)),
        (("real ~ (1|a)", REAL), ("real ~ C(a)", REAL)),
        (("y ~ x", NB), ("y ~ x + z + (1|a)", {})),
    ],
    ids=str,
)
def test_models_that_are_not_nested_are_refused(data, small, large):
    fits = pair(data, small, large)
    with pytest.raises(gt.DataError, match="not nested"):
        gt.lr_test(*fits)


@pytest.mark.parametrize(
    ("small", "large", "message"),
    [
        (("real ~ (1|a)", REML), ("real ~ x + (1|a)", REML), "same fixed terms"),
        (("real ~ (1|a)", REAL), ("real ~ (1|a/b)", REML), "for both"),
        (("y ~ 1", {}), ("y ~ (1|a)", {"method": "eql"}), "for both"),
        (("y ~ 1", {}), ("y ~ x", {"dispersion": "pearson"}), "for both"),
        (("y ~ 1", {}), ("y", {"method": "moments"}), "for both"),
        (("y ~ 1", {}), ("n ~ x", {}), "different rows"),
        (("y ~ 1", {}), ("y ~ x", {"frequency": "n"}), "different rows"),
        (("real ~ 1", REAL), ("real ~ x", REAL | {"weights": "n"}), "different rows"),
        (("y ~ x", {}), ("y ~ x", NB | {"dispersion": "~ z"}), "no standard law"),
        (("y ~ x", {}), ("y ~ x", INFLATED | {"zero_formula": "~ z"}), "no standard"),
    ],
    ids=str,
)
def test_other_pairs_without_a_test_are_refused(data, small, large, message):
    fits = pair(data, small, large)
    with pytest.raises(gt.DataError, match=message):
        gt.lr_test(*fits)


def test_an_offset_is_a_coefficient_held_at_one(data):
    small, large = fitted(data, "y ~ 1", offset="x"), fitted(data, "y ~ x")
    rise = large.profile("x", [1]).iloc[0]
    assert gt.lr_test(small, large).pvalue == approx(stats.chi2.sf(rise, 1))


def test_a_dispersion_formula_for_samples_is_bartletts_test(data):
    """Before Bartlett's correction, which here is under 2%."""
    small, large = (gt.glm("real ~ f", data, dispersion=d) for d in (None, "~ f"))
    exact = stats.bartlett(*(d.real for _, d in data.groupby("f")))
    own = stats.chi2.isf(gt.lr_test(small, large).pvalue, 2)
    df = data.f.value_counts() - 1
    correction = 1 + (np.sum(1 / df) - 1 / df.sum()) / 6
    assert own == approx(exact.statistic * correction, rel=1e-3)


@pytest.mark.parametrize(("y", "family"), [("real", "normal"), ("y", "poisson")])
def test_no_comparison_of_reml_fits_depends_on_units(data, y, family):
    small, large, rescaled = (
        fitted(data, f"{y} ~ {terms}", family, method="reml")
        for terms in ("x + (1|a)", "x + (1|a/b)", "I(9 + x / 100) + (1|a/b)")
    )
    statistic = gt.lr_test(small, rescaled).statistic
    assert statistic == approx(2 * (large.llf - small.llf), abs=1e-3)
    assert (rescaled.aic, rescaled.bic) == approx((large.aic, large.bic))


def test_quasi_fits_with_the_same_terms_have_no_test():
    quine = gt.datasets.load("quine")
    fits = (
        gt.glm("Days ~ Eth", quine, "poisson", dispersion=d) for d in (2, "pearson")
    )
    with pytest.raises(gt.DataError, match="quasi-likelihood for both with different"):
        gt.lr_test(*fits)


def test_a_sole_random_term_by_reml():
    data = gt.datasets.load("dyestuff")
    mixed = gt.hglm("Yield ~ (1|Batch)", data, method="reml")
    y = data.Yield.to_numpy().reshape(6, 5)
    between, within = 5 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    ratio = 29 * np.log(y.var(ddof=1)) - 5 * np.log(between) - 24 * np.log(within)
    test = gt.lr_test(gt.glm("Yield ~ 1", data), mixed)
    assert [test.statistic, test.pvalue] == approx([ratio, stats.chi2.sf(ratio, 1) / 2])


def test_compound_symmetry_lies_inside_a_free_covariance():
    data = gt.datasets.load("machines")
    small, large, other = (
        gt.hglm(
            f"score ~ Machine + {terms}", data.assign(k=data.index % 3), method="reml"
        )
        for terms in ("(1|Worker/Machine)", "(0 + Machine|Worker)", "(1|Worker:k)")
    )
    test = gt.lr_test(small, large)  # as lme4's anova gives it
    assert [test.statistic, test.df, test.pvalue] == approx([7.376, 4, 0.117], abs=1e-3)
    with pytest.raises(gt.DataError, match="not nested"):
        gt.lr_test(other, large)


def test_a_t_fit_through_a_few_rows_is_not_evidence_of_heavy_tails():
    rng, tests = np.random.default_rng(0), []
    for x, y in rng.normal(size=(60, 2, 20)):
        data = {"x": x, "y": y, "h": np.arange(20) % 4}
        normal, t = (gt.glm("y ~ x + C(h)", data, f) for f in ("normal", "student_t"))
        tests.append(test := gt.lr_test(normal, t))
        assert test.statistic == approx(2 * (t.llf - normal.llf), abs=0.01)
        if test.statistic > 2.71 and len(tests) < 15:
            assert test.pvalue == approx(t.test().pvalue, abs=0.02)
            lower, upper = t.overdispersion_interval()
            assert lower <= t.overdispersion <= upper
    assert np.mean([test.statistic > 2.71 for test in tests]) > 0.1
    assert np.mean([test.pvalue < 0.05 for test in tests]) < 0.065


def test_heavy_tails_are_referred_to_the_boundary_mixture():
    data = {"y": np.random.default_rng(1).standard_t(3, 400)}
    test = gt.lr_test(*(gt.glm("y ~ 1", data, f) for f in ("normal", "student_t")))
    wanted = stats.chi2.logsf(test.statistic, 1) - np.log(2)
    assert np.log(test.pvalue) == approx(wanted, rel=0.02) and test.pvalue < 1e-4


def test_zeros_that_a_line_cuts_off_are_not_evidence_for_it():
    y = np.tile([2, 0, 1, 3, 0, 2, 4, 1, 2, 1], 5)
    data = {"y": np.append(y, [0] * 3), "x": np.arange(53)}
    small, large = (
        gt.glm("y ~ 1", data, "poisson", zeros="inflated", zero_formula=formula)
        for formula in ("~ 1", "~ x")
    )
    test = gt.lr_test(small, large)
    assert test.statistic > 6 and "all or nothing" in test.reference
    assert test.pvalue >= stats.chi2.sf(test.statistic, 3)


def test_a_steep_inflation_in_both_fits_costs_no_df():
    rng, z, b = np.random.default_rng(0), np.linspace(-4, 4, 600), np.arange(600) % 2
    data = {"z": z, "b": b, "y": rng.poisson(4, 600) * (rng.logistic(2 * z + b) < 0)}
    small, large = (
        fitted(data, "y ~ 1", **INFLATED, zero_formula=x) for x in ("~ z", "~ z + b")
    )
    test = gt.lr_test(small, large)
    assert test.pvalue == approx(stats.chi2.sf(test.statistic, 1), rel=0.2)


def test_a_dispersion_formula_is_corrected_beside_terms_of_the_mean():
    """The level with the small spread has the others' mean, so the terms add little."""
    y = np.outer([-2, -1, 0, 1, 2], [1, 1, 1, 0.2]).ravel()
    data = {"y": y, "h": np.arange(20) % 4}
    small = gt.glm("y ~ 1", data)
    middle, large = (gt.glm(f"y ~ {x}", data, dispersion="~ C(h)") for x in (1, "C(h)"))
    alone, joint = gt.lr_test(small, middle), gt.lr_test(small, large)
    assert stats.chi2.isf(joint.pvalue, 6) == approx(stats.chi2.isf(alone.pvalue, 3))
    assert joint.pvalue > 2 * stats.chi2.sf(joint.statistic, 6)


def test_a_zero_formula_gets_one_test_however_it_is_coded():
    rng, z = np.random.default_rng(0), np.linspace(60, 90, 600)
    kept = rng.logistic((z - 75) ** 2 / 200 - 1.5) < 0
    data = {"z": z, "y": rng.poisson(4, 600) * kept}
    small, raw, centred = (
        fitted(data, "y ~ 1", **INFLATED, zero_formula=x)
        for x in ("~ z", "~ z + I(z**2)", "~ poly(z, 2)")
    )
    assert gt.lr_test(small, raw).pvalue == approx(
        gt.lr_test(small, centred).pvalue, rel=1e-3
    )
    with pytest.raises(gt.DataError, match="smaller model first"):
        gt.lr_test(raw, small)


def test_a_new_slope_beside_gamma_effects_says_what_to_refit():
    data = study(POISSON)
    fits = (gt.hglm(f"y ~ x + ({z}|a)", data, "poisson") for z in ("1", "x"))
    with pytest.raises(gt.DataError, match='Refit the first with random="normal"'):
        gt.lr_test(*fits)
    for same in gt.glm("y ~ x", data), gt.hglm("y ~ x + (1|a)", data):
        with pytest.raises(gt.DataError, match="parameters. Compare their aic"):
            gt.lr_test(same, same)
