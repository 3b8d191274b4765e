"""One-way estimates, tests and profile limits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import betaln, expit, gammaln, logit
from statsmodels.stats.meta_analysis import combine_effects

import glmtext as gt
from glmtext.one_way import likelihood, maximum

pytestmark = pytest.mark.filterwarnings("error")

FAMILIES = ["normal", "poisson", "binomial", "gamma", "negative_binomial"]
WITH_PRECISION = ["normal", "gamma", "negative_binomial"]
CUT = stats.chi2.ppf(0.95, 1)


def sample(family, seed, k=12, m=0.4, gamma=0.25):
    """Rows in unequal groups, with precision 2 where the family has one."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(k), rng.integers(2, 12, k))
    law = gt.conjugate(family, 10 * m if family == "negative_binomial" else m, gamma)
    lam = np.full(len(g), 2 if family in WITH_PRECISION else 1)
    y = law.family.distribution(law.rvs(k, rng)[g], lam).rvs(random_state=rng)
    return pd.DataFrame({"y": y, "g": g})


def fit_to(data, family, **options):
    return gt.oneway("y", data, group="g", family=family, **options)


def estimates(fit):
    return [fit.m, fit.gamma, fit.precision, fit.llf]


def textbook_llf(data, family, m, gamma, lam):
    """The likelihood of the rows, as ratios of normalising constants."""
    y = data.y.to_numpy()
    n, z = np.bincount(data.g), np.bincount(data.g, y)
    a, b = m / gamma, 1 / gamma + 1
    if family == "normal":
        rows = stats.norm.logpdf(y, m, lam**-0.5)
        spread = 1 + n * lam * gamma
        groups = (gamma * (lam * (z - n * m)) ** 2 / spread - np.log(spread)) / 2
    elif family == "poisson":
        rows = -gammaln(y + 1)
        groups = gammaln(a + z) - gammaln(a) - a * np.log(gamma)
        groups -= (a + z) * np.log(n + 1 / gamma)
    elif family == "binomial":
        rows, b = 0 * y, (1 - m) / gamma
        groups = betaln(a + z, b + n - z) - betaln(a, b)
    elif family == "gamma":
        rows = lam * np.log(lam) + (lam - 1) * np.log(y) - gammaln(lam)
        groups = gammaln(b + n * lam) - gammaln(b) + b * np.log(a)
        groups -= (b + n * lam) * np.log(a + lam * z)
    else:
        rows = gammaln(lam + y) - gammaln(lam) - gammaln(y + 1)
        groups = betaln(a + z, b + n * lam) - betaln(a, b)
    return rows.sum() + groups.sum()


def direct_maximum(data, family, start, held=None):
    """By Nelder and Mead's method, with one of m and gamma held if asked."""

    def loss(x):
        m = {"normal": x[0], "binomial": expit(x[0])}.get(family, np.exp(x[0]))
        lam = np.exp(x[2]) if family in WITH_PRECISION else 1
        values = {"m": m, "gamma": 1e-6 + np.exp(x[1]), "lam": lam} | (held or {})
        return -textbook_llf(data, family, **values)

    options = {"fatol": 1e-9, "xatol": 1e-2}
    return -optimize.minimize(loss, start, method="Nelder-Mead", options=options).fun


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(4))
def test_no_direct_optimiser_does_better(family, seed):
    data = sample(family, seed, gamma=[0.01, 0.1, 0.3, 0.6][seed])
    fit = fit_to(data, family)
    best = max(direct_maximum(data, family, [0, start, 0]) for start in (-4, 0))
    assert fit.llf - 1e-3 < best < fit.llf + 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_profile_limits_are_where_the_likelihood_has_fallen(family):
    data = sample(family, 1, k=30)
    fit = fit_to(data, family)
    assert textbook_llf(data, family, *estimates(fit)[:3]) == pytest.approx(fit.llf)
    limits = fit.conf_int()
    assert fit.cutoff("m") > fit.cutoff("gamma") == pytest.approx(CUT)
    for name in ("m", "gamma"):
        for limit in limits.loc[name]:
            best = direct_maximum(data, family, [0.1, -1, 0.5], {name: limit})
            assert 2 * (fit.llf - best) == pytest.approx(fit.cutoff(name), abs=1e-3)
    np.testing.assert_allclose(fit.profile("icc", limits.loc["icc"]), CUT, rtol=1e-6)


def test_thunderstorms():
    storms = gt.datasets.load("thunderstorms")
    options = {"family": "poisson", "frequency": "days"}
    fit = gt.oneway("episodes", storms, **options)
    got = [fit.gamma, fit.llf, fit.test().pvalue, *fit.conf_int().loc["gamma"]]
    wanted = [0.193952804698, -407.458182033, 4.44411555e-4, 0.06224278, 0.39991079]
    np.testing.assert_allclose(got, wanted, rtol=1e-6)
    moments = gt.oneway("episodes", storms, method="moments", **options)
    assert moments.gamma == pytest.approx(0.188144841664)
    plain = gt.glm("episodes ~ 1", storms, **options)
    assert gt.lr_test(plain, fit).pvalue == pytest.approx(fit.test().pvalue)
    with pytest.raises(ValueError, match='method="ml"'):
        gt.lr_test(plain, moments)


def test_dyestuff():
    options = {"group": "Batch", "family": "normal"}
    dyestuff = gt.datasets.load("dyestuff")
    fit = gt.oneway("Yield", dyestuff, **options)
    wanted = [1527.5, 1388.333333, 1 / 2451.25, -163.66352994]
    np.testing.assert_allclose(estimates(fit), wanted, rtol=1e-7)
    moments = gt.oneway("Yield", dyestuff, method="moments", **options)
    assert moments.gamma == pytest.approx(1764.05)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["moments", "ml"])
def test_estimators_are_consistent(family, method):
    fit = fit_to(sample(family, 0, k=20_000, gamma=0.15), family, method=method)
    m = 4 if family == "negative_binomial" else 0.4
    lam = 2 if family in WITH_PRECISION else 1
    np.testing.assert_allclose(estimates(fit)[:3], [m, 0.15, lam], rtol=0.06)


def test_many_distinct_counts_with_an_unknown_precision():
    data = sample("negative_binomial", 0, k=600, m=50)
    fit = fit_to(data, "negative_binomial")
    wanted = textbook_llf(data, "negative_binomial", *estimates(fit)[:3])
    assert fit.llf == pytest.approx(wanted, abs=1e-6)
    assert direct_maximum(data, "negative_binomial", [6, -1, 1]) < fit.llf + 1e-6


@pytest.mark.parametrize("gamma", [0, 0.25])
@pytest.mark.parametrize("family", ["normal", "gamma", "poisson"])
def test_the_short_cuts_for_many_groups_change_nothing(family, gamma, monkeypatch):
    data = sample(family, 0, k=2500, gamma=gamma).eval("t = 1 + index / 1e6")
    options = {"exposure": "t"} if family == "poisson" else {}

    def results():
        fit = fit_to(data, family, **options)
        return fit, fit.conf_int(), fit.profile("gamma", [0, 0.8]), fit.groups

    quick, *tables = results()
    monkeypatch.setattr(likelihood, "MANY", np.inf)
    monkeypatch.setattr(maximum, "SAMPLE", 10**6)
    plain, *wanted = results()
    np.testing.assert_allclose(estimates(quick), estimates(plain), 1e-6, 1e-8)
    for got, want, tolerance in zip(tables, wanted, [1e-6, 1e-6, 2e-3], strict=True):
        np.testing.assert_allclose(got, want, tolerance, tolerance / 10)


@pytest.mark.parametrize("family", FAMILIES)
def test_order_labels_and_frequencies_change_nothing(family):
    data = sample(family, 2).assign(f=lambda d: 1 + d.index % 3)
    fit = fit_to(data, family, frequency="f")
    long = data.loc[data.index.repeat(data.f)].sample(frac=1, random_state=0)
    other = fit_to(long.assign(g=-long.g), family)
    np.testing.assert_allclose(estimates(other), estimates(fit), rtol=1e-6)
    np.testing.assert_allclose(other.groups[::-1], fit.groups, rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "role"), [("poisson", "exposure"), ("binomial", "trials")]
)
def test_totals_equal_rows(family, role):
    data = sample(family, 3)
    totals = data.groupby("g").y.agg(y="sum", n="size")
    fit = gt.oneway("y", totals, family=family, **{role: "n"})
    pd.testing.assert_frame_equal(fit.groups, fit_to(data, family).groups)


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_means_of_known_precision_equal_rows(family):
    data = sample(family, 3)
    means = data.groupby("g").y.agg(y="mean", n="size").eval("n = 2 * n")
    fit = gt.oneway("y", means, family=family, precision="n")
    rows = fit_to(data, family, precision=2)
    np.testing.assert_allclose(fit.groups.iloc[:, 1:], rows.groups.iloc[:, 1:], 1e-4)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize("family", ["normal", "gamma", "poisson"])
def test_units_change_nothing(family, unit):
    data = sample(family, 4).assign(t=1.0)
    options = {"exposure": "t"} if family == "poisson" else {}
    scaled = data.assign(t=1 / unit) if options else data.assign(y=data.y * unit)
    fit, other = fit_to(data, family, **options), fit_to(scaled, family, **options)
    assert other.test().statistic == pytest.approx(fit.test().statistic)
    np.testing.assert_allclose(
        other.conf_int().loc["m"] / unit, fit.conf_int().loc["m"], 1e-6
    )
    np.testing.assert_allclose(
        other.groups.iloc[:, 3:] / unit, fit.groups.iloc[:, 3:], 1e-4
    )


def test_a_distant_origin_changes_nothing():
    data = sample("normal", 5)
    fit, far = fit_to(data, "normal"), fit_to(data.assign(y=data.y + 1e9), "normal")
    np.testing.assert_allclose(estimates(far)[1:], estimates(fit)[1:], rtol=1e-6)


def test_huge_counts():
    scores = np.array([-3.0, -1, 1, 3])
    fit = gt.oneway("y", pd.DataFrame({"y": 1e12 + 1e6 * scores}), family="poisson")
    assert fit.gamma == pytest.approx(scores.var() - 1, rel=1e-4)


def test_the_higher_of_two_maxima_is_found():
    """Two large groups agree closely, and the small ones do not."""
    data = pd.DataFrame({"y": [0, 0, 4, -4, 4, -4, 4, -4], "w": [1e4] * 2 + [1] * 6})
    fit = gt.oneway("y", data, family="normal", precision="w")
    at_zero, nearby, between = fit.profile("gamma", [0, 1e-4, 0.1])
    assert 0 < at_zero < nearby < between
    assert fit.gamma > 5


def test_zero_is_an_ordinary_estimate():
    data = pd.DataFrame({"y": [4, 5, 4, 6, 5, 4, 5, 5], "n": 13})
    fit = gt.oneway("y", data, family="binomial", trials="n")
    assert (fit.gamma, fit.on_boundary, fit.test().pvalue) == (0, True, 1)
    assert fit.llf == pytest.approx(stats.binom.logpmf(data.y, 13, 38 / 104).sum())
    assert fit.conf_int().lower.gamma == 0 < fit.conf_int().upper.gamma
    assert "boundary" in fit.summary()
    moments = gt.oneway("y", data, family="binomial", trials="n", method="moments")
    assert moments.raw_gamma < moments.gamma == 0


@pytest.mark.parametrize("method", ["ml", "moments"])
def test_all_or_nothing_groups(method):
    data = pd.DataFrame({"y": [0, 5, 0, 0, 5, 0], "n": 5})
    fit = gt.oneway("y", data, family="binomial", trials="n", method=method)
    assert (fit.gamma, fit.icc, fit.on_boundary) == (np.inf, 1, True)
    assert fit.llf == pytest.approx(2 * np.log(1 / 3) + 4 * np.log(2 / 3))
    assert 0 < fit.conf_int().lower.icc < fit.conf_int().upper.icc == 1
    np.testing.assert_allclose(fit.groups.estimate, data.y / 5, atol=1e-12)


def test_gamma_means_too_spread_to_have_a_mean():
    data = pd.DataFrame({"y": 10.0 ** np.arange(6)})
    fit = gt.oneway("y", data, family="gamma", precision=5)
    assert fit.m == fit.gamma == np.inf
    assert np.isfinite(fit.groups).all(axis=None)
    assert np.isfinite(fit.conf_int().lower[:2]).all()


def test_nothing_but_zeros():
    with pytest.warns(gt.DataWarning, match="nothing of gamma"):
        fit = gt.oneway("y", pd.DataFrame({"y": [0] * 9}), family="poisson")
    assert (fit.m, fit.llf, fit.test().pvalue) == (0, 0, 1)
    assert np.isnan(fit.gamma)
    assert (fit.groups.upper > 0).all()
    assert "nothing of gamma" in str(fit).replace("\n", " ")


def test_results_keep_the_callers_labels_and_cannot_be_changed():
    data = pd.DataFrame({"y": [1, 9, None, 0, 4], "site": 1}, index=list("vwxyz"))
    with pytest.warns(gt.DataWarning, match="Dropped 1"):
        fit = gt.oneway("y", data, family="poisson")
    table = fit.groups
    table["mean"] = -1
    assert fit.groups["mean"].to_dict() == {"v": 1, "w": 9, "y": 0, "z": 4}
    assert logit(fit.icc) == pytest.approx(np.log(fit.gamma))
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2, 3, 4], {"family": "poisson", "group": "one"}, "only one group"),
        ([1, 0, 1, 0], {"family": "binomial"}, "single trial"),
        ([1, 2, 3, 4], {"family": "normal"}, "single row"),
        ([1, 1, 3, 3], {"family": "gamma", "group": "g"}, "does not vary"),
        ([4, 5, 9, 8], {"family": "negative_binomial", "group": "g"}, "Poisson"),
        ([1, -2, 3, 4], {"family": "poisson"}, "negative"),
        ([1, 2, 3, 4], {"family": "poisson", "precision": 2}, "precision 1"),
        ([1, 2, 3, 4], {"family": "gamma", "precision": 0}, "positive number"),
        ([1, 2, 3, 4], {"family": "gamma", "exposure": "g"}, "applies to counts"),
        ([1, 2, 3, 4], {"family": "inverse_gaussian"}, "cubic"),
        ([1, 2, 3, 4], {"family": "poisson", "method": "reml"}, "method must"),
    ],
)
def test_refusals(y, options, message):
    data = pd.DataFrame({"y": y, "g": [1, 1, 2, 2], "one": "a"})
    with pytest.raises(ValueError, match=message):
        gt.oneway("y", data, **options)


def test_the_better_of_two_boundary_maxima_is_taken():
    g = np.repeat(np.arange(10), 5)
    y = np.random.default_rng(0).gamma(3, 1 / 3, 50) * np.where(g == 0, np.exp(-7), 1)
    fit = gt.oneway("y", {"y": y, "g": g}, "gamma", group="g")
    assert fit.gamma == np.inf
    assert fit.llf > gt.glm("y ~ 1", {"y": y}, "gamma").llf + 0.2


@pytest.mark.parametrize("ratio", [0.8, 1.1, 5])
def test_a_balanced_normal_design_gives_students_interval(ratio):
    """`ratio` is F: below 1.2 the estimate of gamma is 0."""
    rng = np.random.default_rng(0)
    noise, means = rng.normal(size=(6, 4)), stats.zscore(rng.normal(size=6), ddof=1)
    noise -= noise.mean(axis=1, keepdims=True)
    means *= np.sqrt(ratio * noise.var(axis=1, ddof=1).mean() / 4)
    data = {"y": (3 + means[:, None] + noise).ravel(), "g": np.arange(24) // 4}
    fit = fit_to(data, "normal")
    assert fit.on_boundary == (ratio < 1.2)
    wanted = stats.t.interval(0.95, 5, 3, stats.sem(means))
    np.testing.assert_allclose(fit.conf_int().loc["m"], wanted, rtol=1e-6)


def test_a_meta_analysis_by_moments_is_dersimonian_and_lairds():
    bcg = gt.datasets.load("bcg")
    treated, control = bcg.BCGTB / bcg.BCGVacc, bcg.NoVaccTB / bcg.NoVacc
    variance = (1 - treated) / bcg.BCGTB + (1 - control) / bcg.NoVaccTB
    data = {"y": np.log(treated / control), "L": 1 / variance}
    fit = gt.oneway("y", data, "normal", precision="L", method="moments")
    peer = combine_effects(data["y"].to_numpy(), variance.to_numpy(), method_re="dl")
    assert [fit.m, fit.gamma] == pytest.approx([peer.mean_effect_re, peer.tau2])
    assert "lower" not in fit.summary()
    assert "by likelihood" in str(fit.conf_int())


@pytest.fixture(scope="module")
def counts():
    data = sample("negative_binomial", 1)
    return data.assign(x=np.cos(data.index), h=data.index % 5, t=1 + data.index % 3)


def test_nested_fits_are_compared(counts):
    poisson, nb = fit_to(counts, "poisson"), fit_to(counts, "negative_binomial")
    plain = gt.glm("y ~ 1", counts, "negative_binomial")
    assert gt.lr_test(plain, nb).pvalue == pytest.approx(nb.test().pvalue)
    assert gt.lr_test(gt.glm("y ~ 1", counts, "poisson"), nb).df == 2
    given = fit_to(counts, "negative_binomial", precision=1)
    assert gt.lr_test(given, nb).reference == "chi-squared"
    larger = gt.hglm("y ~ x + (1|g)", counts, "poisson")
    same = gt.lr_test(gt.hglm("y ~ (1|g)", counts, "poisson"), larger)
    assert gt.lr_test(poisson, larger).pvalue == pytest.approx(same.pvalue, rel=1e-5)


def test_fits_that_are_not_nested_are_refused(counts):
    def glm(formula, family, **options):
        return gt.glm(formula, counts, family, **options)

    nb, poisson = "negative_binomial", fit_to(counts, "poisson")
    for pair in [
        (glm("y ~ 1", "poisson"), fit_to(counts, nb, precision=1)),
        (glm("y ~ 1", "poisson"), fit_to(counts, "poisson", exposure="t")),
        (glm("y ~ x", "poisson"), fit_to(counts, nb)),
        (glm("y ~ 1", nb, exposure="t"), fit_to(counts, nb, exposure="t")),
        (glm("y ~ 1", "normal", dispersion=1), fit_to(counts, "normal", precision=2)),
        (poisson, glm("y ~ x", nb)),
        (poisson, gt.hglm("y ~ x + (1|h)", counts, "poisson")),
        (poisson, gt.hglm("y ~ x + (1|g)", counts, "poisson", random="normal")),
    ]:
        with pytest.raises(gt.DataError, match="not nested"):
            gt.lr_test(*pair)


@pytest.mark.parametrize("k", [4, 6, 9])
def test_limits_for_gamma_cover_with_few_groups(k):
    """Means far apart beside their noise have a scaled chi-squared sum of squares."""
    means = 100.0 * np.arange(k)
    data = {"y": np.repeat(means, 2) + np.tile([-1, 1], k), "g": np.arange(2 * k) // 2}
    limits = gt.oneway("y", data, "normal", group="g").conf_int().loc["gamma"]
    tails = stats.chi2.cdf(k * means.var() / limits, k - 1)
    assert 0.94 < tails[0] - tails[1] < 0.96


def test_limits_for_a_mean_count_are_those_of_its_profile():
    data = sample("negative_binomial", 0, k=40)
    fit = fit_to(data, "negative_binomial")

    def loss(x, mean):
        gamma, lam = np.exp(x)
        return -textbook_llf(data, "negative_binomial", mean / lam, gamma, lam)

    for limit in fit.mean_interval():
        least = optimize.minimize(loss, [-1, 1], (limit,), "Nelder-Mead").fun
        assert 2 * (fit.llf + least) == pytest.approx(fit.cutoff("m"), abs=0.01)
    assert "mean" in str(fit).split("groups ")[0].split("icc")[1]
    poisson = fit_to(data, "poisson")
    assert poisson.mean_interval() == pytest.approx(tuple(poisson.conf_int().loc["m"]))


def test_a_lopsided_profile_is_shown_at_its_estimate():
    data = {"g": np.arange(12) // 4, "y": [1, 0, 2, 1, 9, 12, 8, 7, 4, 2, 3, 5]}
    profile = gt.oneway("y", data, family="poisson", group="g").profile("gamma")
    assert profile.min() < 1e-6 and profile.index.is_monotonic_increasing
