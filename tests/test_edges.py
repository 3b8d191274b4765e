"""Limits and tests when some fitted means lie at an end of their range."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special, stats

import glmtext as gt

pytestmark = pytest.mark.filterwarnings("ignore::glmtext.DataWarning")


def two_arms(events, trials, link=None):
    data = {"arm": ["a", "b"], "z": events, "n": trials}
    return gt.glm("z ~ arm", data, "binomial", link, trials="n")


@pytest.mark.parametrize("options", [{}, {"ratio": True}, {"adjust": "tukey"}])
def test_an_arm_without_events_is_compared_as_if_it_had_at_most_one(options):
    none, one = (two_arms([k, 50], [100, 100]) for k in (0, 1))
    ours, theirs = (fit.compare("arm", **options).iloc[0] for fit in (none, one))
    assert ours.lower == approx(theirs.lower) and ours.pvalue == approx(theirs.pvalue)
    assert ours.upper == approx(np.inf if "ratio" in options else theirs.upper + 0.01)
    assert none.means("arm").iloc[0, 2:].tolist() == approx(
        [0, one.means("arm").upper.iloc[0]]
    )


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (0.5, 0.5), (0.15, 0.5), (0.3, 0.4)])
def test_the_exact_coverage_of_a_difference_of_risks(a, b):
    covered, z = 0, np.arange(11)
    chances = np.outer(stats.binom.pmf(z, 10, a), stats.binom.pmf(z, 10, b))
    for events in np.argwhere(chances > 1e-4):
        row = two_arms(events, [10, 10]).compare("arm").iloc[0]
        covered += chances[*events] * (row.lower <= b - a <= row.upper)
    assert covered > 0.93


def test_limits_for_a_difference_are_its_extremes_on_the_ellipse_of_the_logits():
    events, trials = np.array([3, 14]), np.array([40, 25])
    fit, angle = two_arms(events, trials), np.linspace(0, 2 * np.pi, 10_000)
    errors = np.sqrt(1 / events + 1 / (trials - events))
    circle = 1.959964 * np.c_[np.cos(angle), np.sin(angle)]
    risks = special.expit(special.logit(events / trials) + errors * circle)
    row = fit.compare("arm").iloc[0]
    assert [row.lower, row.upper] == approx(np.quantile(np.diff(risks), [0, 1]), 1e-3)
    assert row.pvalue == approx(fit.pvalues.iloc[1])


def test_the_borrowed_event_is_no_evidence():
    row = two_arms([0, 1], [2, 1000]).compare("arm").iloc[0]
    assert row.lower < -0.8 and row.upper > row.estimate > 0 and row.pvalue == 1


@pytest.mark.parametrize("events", [(10, 10), (10, 7), (7, 10)])
def test_a_risk_of_one_is_not_taken_as_known_in_a_ratio(events):
    row = two_arms(events, [10, 10]).compare("arm", ratio=True).iloc[0]
    assert row.lower < 0.9 and row.upper > 1.1 and row.pvalue > 0.2


@pytest.mark.parametrize("options", [{"cov_type": "HC3"}, {"zeros": "inflated"}])
def test_some_fits_leave_an_empty_level_open(options):
    data = {"g": list("aaaabbbb"), "y": [0, 0, 0, 0, 3, 0, 5, 2]}
    with pytest.warns(gt.DataWarning):
        row = gt.glm("y ~ g", data, "poisson", **options).compare("g").iloc[0]
    assert (row.lower, row.upper) == (-np.inf, np.inf) and np.isnan(row.pvalue)


def test_an_empty_level_of_a_mixed_model_has_a_limit_near_the_exact_one():
    g = np.arange(120) % 12
    data = {"g": g, "a": g % 3, "y": (np.arange(120) % 7 + g % 2) * (g % 3 != 1)}
    with pytest.warns(gt.DataWarning):
        fit = gt.hglm("y ~ C(a) + (1|g)", data, "poisson")
    assert 1 < fit.means("a").upper[1] / (-np.log(0.025) / 40) < 2.2


def test_a_level_of_zeros_does_not_narrow_the_other_quasi_poisson_limits():
    data = pd.DataFrame(
        {"g": list("aaaabbbbcccc"), "y": [3, 0, 9, 2, 8, 4, 15, 6] + [0] * 4}
    )
    with pytest.warns(gt.DataWarning, match="separated"):
        fit = gt.glm("y ~ g", data, "poisson", dispersion="pearson")
    rest = gt.glm("y ~ g", data[:8], "poisson", dispersion="pearson")
    ours, theirs = (x.coefficients().iloc[:2, 2:].to_numpy() for x in (fit, rest))
    assert ours == approx(theirs) and "so few events" in fit.summary()
    assert "t on 6 df" in fit.summary() and fit.df_resid == 9
    mean, critical = rest.cautious_scale / 4, stats.t.ppf(0.975, 6)
    assert fit.means("g").upper["c"] == approx(mean * np.exp(critical))


@pytest.mark.parametrize(("link", "end", "near"), [("identity", 0, 1), ("log", 15, 14)])
def test_a_risk_on_the_boundary_is_not_taken_as_known(link, end, near):
    fit, other = (two_arms([k, 50], [15, 100], link) for k in (end, near))
    calls = [
        lambda f: f.coefficients(),
        lambda f: f.contrast([1, 0]),
        lambda f: f.means("arm"),
        lambda f: f.compare("arm"),
        lambda f: f.predict_interval(),
    ]
    for ours, theirs in ((call(fit), call(other)) for call in calls):
        assert (ours.lower <= np.minimum(theirs.lower, ours.estimate) + 1e-6).all()
        assert (ours.upper >= np.maximum(theirs.upper, ours.estimate) - 1e-6).all()
        assert (ours.upper - ours.lower < theirs.upper - theirs.lower + 0.07).all()
    assert fit.pvalues.iloc[1] == approx(other.pvalues.iloc[1], rel=1e-4)
    assert 2 * stats.norm.sf(abs(fit.tvalues)) == approx(fit.pvalues.to_numpy())
    assert "one event" in fit.summary() and "one event" not in other.summary()


def test_a_log_binomial_test_holds_its_size_although_many_fits_reach_a_risk_of_1():
    """If those risks are taken as known, 18% of these reject."""
    rejected, t = [], np.arange(80) % 2
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.random(80)
        data = {"x": x, "t": t, "y": rng.binomial(1, 0.3 * np.exp(1.15 * x))}
        rejected.append(
            gt.glm("y ~ x + t", data, "binomial", "log").pvalues["t"] < 0.05
        )
    assert np.mean(rejected) < 0.07


def test_a_log_binomial_difference_stays_clear_as_a_risk_nears_one():
    data = {"x": [0, 1, 0], "t": [0, 0, 1], "z": [60, 120, 120], "n": [200] * 3}
    fit = gt.glm("z ~ x + t", data, "binomial", "log", trials="n")
    gaps = fit.compare("x", values=[0, 1.3, 2]).iloc[:2]
    assert gaps.pvalue.tolist() == approx([fit.pvalues["x"]] * 2, rel=0.01)
    assert ((gaps.lower > 0.3) & (gaps.upper > gaps.estimate)).all()


def test_limits_on_the_boundary_reach_zero_at_the_level_of_their_p_value():
    data = {"g": list("abc") * 3, "x": [0.9, 0.6, 0.3, 0.5, 0.4, 0.4, 0.6, 0.2, 0.8]}
    data |= {"f": [1, 3, 1, 4, 2, 5, 4, 1, 2], "y": [5, 1, 0, 0, 0, 0, 1, 0, 4]}
    fit = gt.glm("y ~ g + x", data, "poisson", "identity", frequency="f")
    assert fit.on_boundary
    for name, pvalue in fit.pvalues[fit.pvalues > 1e-6].drop("g[T.c]").items():
        assert fit.conf_int(1 - pvalue).loc[name].abs().min() < 1e-5


def test_a_profile_leaves_a_corner_of_the_boundary():
    x, y = np.arange(4), np.array([4, 6, 5, 8])
    data = {"g": list("aaaabbbb"), "x": [*x, *x], "y": [*y, 0, 0, 0, 0]}
    fit = gt.glm("y ~ g + x", data, "poisson", "identity")

    def least(slope):  # the empty level's lowest mean is 0, so its means add up to this
        def deviance(a):
            return -2 * stats.poisson.logpmf(y, a + slope * x).sum() + 12 * abs(slope)

        return optimize.minimize_scalar(deviance, bounds=(3, 9)).fun

    limits = fit.conf_int(method="profile").loc["x"]
    assert [least(b) - least(0) for b in limits] == approx([3.8415] * 2, abs=1e-3)


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_level_of_zeros_does_not_change_the_quasi_poisson_test_of_another_term(link):
    rng, g = np.random.default_rng(1), np.arange(60) % 3
    y = rng.poisson(rng.gamma(9, 3, 60)) * (g > 0)
    data = pd.DataFrame({"g": g, "t": (np.arange(60) > 29) * (g > 0), "y": y})
    ours, theirs = (
        gt.glm("y ~ C(g) + t", d, "poisson", link, dispersion="pearson").drop1()
        for d in (data, data[g > 0])
    )
    assert ours.pvalue["t"] == approx(theirs.pvalue["t"], rel=1e-3)


def test_complete_separation_does_not_make_an_average_risk_certain():
    x, t = np.linspace(-2, 2, 20), np.arange(20) % 2
    fit = gt.glm("y ~ x + t", {"x": x, "t": t, "y": x > 0}, "binomial")
    means, gap = fit.means("t"), fit.compare("t").iloc[0]
    truth = special.expit(4 * x).mean()  # under which such data are common
    assert ((means.lower < truth - 0.1) & (means.upper > truth + 0.1)).all()
    assert gap.lower < -0.2 and gap.upper > 0.2 and gap.pvalue > 0.3
    assert np.isinf(fit.conf_int().loc["x"]).all()


def test_separated_categories_leave_their_averages_open():
    x = np.linspace(-2, 2, 24)
    data = {"x": x, "t": np.arange(24) % 2, "y": np.digitize(x, [-0.7, 0.7])}
    fit = gt.glm("y ~ x + t", data, "multinomial")
    assert (fit.means("t")[["lower", "upper"]] == [0, 1]).all(axis=None)
    assert (fit.compare("t")[["lower", "upper"]] == [-1, 1]).all(axis=None)


def test_a_prediction_for_an_empty_level_has_the_limits_of_its_mean():
    data = {"g": list("aaaabbbb"), "y": [0, 0, 0, 0, 3, 0, 5, 2]}
    fit, new = gt.glm("y ~ g", data, "poisson"), {"g": ["a", "b"]}
    sides = ["lower", "upper"]
    assert fit.predict_interval(new)[sides].to_numpy() == approx(fit.means("g")[sides])
    assert fit.predict_interval(new, "link").lower[0] == -np.inf
    lower, upper = fit.predict_interval(new, kind="observation")[sides].iloc[0]
    assert lower == 0 and upper in (2, 3, 4)


def events_above_zero():
    """Every row with a positive x is an event, and the others rarely are."""
    rng, t = np.random.default_rng(7), np.arange(600) % 2
    x = rng.lognormal(4, 1.5, 600) * (np.arange(600) > 150)
    data = pd.DataFrame(
        {"x": x, "t": t, "y": (x > 0) | (rng.random(600) < 0.1 + t / 20)}
    )
    rest = gt.glm("y ~ t", data[x == 0], "binomial")
    return gt.glm("y ~ x + t", data, "binomial"), rest


def test_rows_that_are_not_separated_keep_their_own_evidence():
    (fit, rest), new = events_above_zero(), {"x": [0, 0], "t": [0, 1]}
    assert fit.compare("t").pvalue.iloc[0] >= 0.9 * rest.pvalues["t"]
    ours, theirs = (x.predict_interval(new).to_numpy() for x in (fit, rest))
    assert ours == approx(theirs, rel=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC0"}, {"cluster": "g"}], ids=str
)
def test_a_sandwich_does_not_take_a_risk_of_one_as_known(options):
    data = {"x": [0, 1, 2, 3] * 2, "z": [3, 6, 9, 10, 4, 5, 8, 10], "g": np.arange(8)}
    fit = gt.glm(
        "z ~ x", data | {"n": [10] * 8}, "binomial", "log", trials="n", **options
    )
    for table in (fit.predict_interval({"x": [3]}), fit.means("x", values=[3])):
        assert table.lower.iloc[0] < 0.9 and table.upper.iloc[0] == approx(1)
    if options:
        assert fit.drop1().pvalue["x"] == approx(fit.pvalues["x"])


@pytest.mark.parametrize("last", [0, 0.4])
def test_limits_for_amounts_do_not_depend_on_their_unit(last):
    y = np.array([3.1, 0, 9.7, 0.2, 8.3, 0, 25.2, 6.6, 0, 0, 0, last])
    tables = []
    for unit in (1, 1e-3, np.pi):
        data = {"g": list("aaaabbbbcccc"), "y": y * unit}
        fit = gt.glm("y ~ g", data, "poisson", dispersion="pearson")
        tables.append([*fit.compare("g", ratio=True).upper, fit.drop1().pvalue["g"]])
    assert tables[1] == approx(tables[0], 1e-5) and tables[2] == approx(tables[0], 1e-5)


def sites(empty, family="poisson"):
    """Two arms in eight sites with events, and in some more without."""
    rng, site = np.random.default_rng(2), np.arange(8 * (8 + empty)) // 8
    data = pd.DataFrame({"site": site, "t": np.arange(len(site)) % 2})
    y = rng.binomial(1 if family == "binomial" else 4, 0.3 + 0.3 * data.t[:64])
    return data.assign(y=np.pad(y, (0, 8 * empty)))


@pytest.mark.parametrize("cluster", [None, "site"])
def test_empty_strata_do_not_weaken_a_ratio_of_another_variable(cluster):
    fit = gt.glm("y ~ t + C(site)", sites(40), "poisson", cluster=cluster)
    expected = fit.coefficients(exponentiate=True).loc["t"]
    ratio = fit.compare("t", scale="link" if cluster else "response", ratio=True)
    assert ratio.iloc[0].to_numpy() == approx(expected)


def test_empty_strata_only_dilute_the_means_of_another_variable():
    some, none = (gt.glm("y ~ t + C(site)", sites(k), "poisson") for k in (40, 0))
    assert 6 * some.means("t").to_numpy() == approx(none.means("t").to_numpy())
    assert some.means("site").upper.min() > 0.1


@pytest.mark.parametrize("backwards", [False, True])
def test_an_empty_level_cancels_from_an_odds_ratio(backwards):
    data = sites(1, "binomial").eval("arm = t + 2 * (site == 0)")
    data.loc[data.arm > 1, ["arm", "y"]] = 2, 0
    data.loc[0:7, "site"] = 1
    data["site"] *= -1 if backwards else 1
    fit = gt.glm("y ~ C(arm) + C(site)", data, "binomial")
    table = fit.compare("arm", scale="link")
    assert table.estimate.tolist() == approx([fit.params.iloc[1], -np.inf, -np.inf])
    assert table.se.iloc[0] == approx(fit.bse.iloc[1])


def test_a_separated_ordinal_fit_by_reml_has_a_likelihood():
    data = gt.datasets.load("judged_wine")
    data["top"] = 1.0 * ((data.rating == 5) & (data.index % 2 == 0))
    fits = [
        gt.hglm(f"rating ~ {terms} + (1|judge)", rows, "ordinal", method="reml")
        for terms, rows in [("temp + top", data), ("temp", data[data.top == 0])]
    ]
    assert fits[0].llf == approx(fits[1].llf, abs=1e-3)


def test_a_clustered_test_of_separated_strata_is_left_open():
    data = sites(6, "binomial").eval("x = (site % 3) / 7")
    data.loc[data.site < 3, "y"] = 1
    fit = gt.glm("y ~ x + C(site)", data, "binomial", cluster="site")
    assert fit.drop1().pvalue.isna().all()
