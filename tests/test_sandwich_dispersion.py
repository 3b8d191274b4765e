"""Limits and tests for a dispersion, in a fit with sandwich or cluster errors."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import glmtext as gt


def clustered(rng):
    g, x = np.arange(100) % 10, rng.normal(size=100)
    noise = np.sqrt(0.3) * rng.normal(size=10)[g] + np.sqrt(0.7) * rng.normal(size=100)
    return "y ~ x", {"g": g, "x": x, "y": noise}


def skewed(rng):
    return "y ~ x", {"x": rng.normal(size=100), "y": rng.gamma(2, 0.5**0.5, 100)}


def panel(rng):
    g, x = np.arange(120) % 30, rng.normal(size=120)
    return "y ~ C(g)", {"g": g, "x": x, "y": rng.normal(g)}


@pytest.mark.parametrize(
    ("draw", "options"),
    [
        (clustered, {"cluster": "g"}),
        (skewed, {"cov_type": "HC3"}),
        (panel, {"cluster": "g"}),
        (panel, {"cov_type": "HC0"}),
    ],
)
def test_limits_for_a_dispersion_formula_cover(draw, options):
    """Every variance is 1, so both coefficients are 0."""
    rng = np.random.default_rng(0)
    fits = (gt.glm(*draw(rng), dispersion="~ x", **options) for _ in range(200))
    tables = [fit.coefficients("dispersion") for fit in fits]
    covered = np.mean([(t.lower < 0) & (t.upper > 0) for t in tables], axis=0)
    assert covered.min() > 0.91


@pytest.mark.parametrize("family", ["normal", "gamma", "negative_binomial"])
def test_a_clusters_own_dispersion_gets_no_limits(family):
    rng = np.random.default_rng(1)
    y = 1 + rng.negative_binomial(2, 0.2, 360)
    data = {"g": np.arange(360) % 6, "x": rng.normal(size=360), "y": y}
    fit = gt.glm("y ~ x", data, family, dispersion="~ C(g) + x", cluster="g")
    with pytest.warns(gt.DataWarning, match="single cluster"):
        table = fit.coefficients("dispersion")
    assert table.pvalue.dropna().index.tolist() == ["x"]


def test_an_overdispersion_of_nil_gains_no_precision_from_copies():
    data = pd.DataFrame({"y": np.random.default_rng(0).binomial(40, 0.1, 60)})
    data = data.assign(y=data.y.clip(1, 7), b=range(60))
    once = gt.glm("y ~ 1", data, "negative_binomial")
    copies = gt.glm("y ~ 1", pd.concat([data] * 20), "negative_binomial", cluster="b")
    assert copies.overdispersion == 0
    upper = once.overdispersion_interval()[1]
    assert copies.overdispersion_interval() == approx((0, upper), rel=0.15)


def test_the_test_and_the_limits_agree_in_few_clusters():
    y = np.random.default_rng(2).negative_binomial(10, 2 / 3, 120)
    data = {"y": y, "g": np.arange(120) % 4}
    fit = gt.glm("y ~ 1", data, "negative_binomial", cluster="g")
    level = 1 - 2 * fit.test().pvalue
    assert fit.overdispersion_interval(level - 0.01)[0] > 0
    assert fit.overdispersion_interval((1 + level) / 2)[0] == 0


def test_an_outlier_does_not_throw_the_limits_wide_open():
    hills = gt.datasets.load("hills").assign(i=range(35))
    fit = gt.glm("time ~ dist + climb", hills, dispersion="~ np.log(dist)", cluster="i")
    table = fit.coefficients("dispersion")
    assert ((table.upper - table.lower) / table.se).between(4, 10).all()


def test_the_jackknife_is_no_narrower_than_the_sandwich():
    """The observed information without the eighth herd is not positive."""
    model = "incidence ~ C(period) + C(herd)", gt.datasets.load("cbpp"), "beta_binomial"
    options = {"trials": "size", "dispersion": "~ size", "cluster": "herd"}
    ours, plain = (
        gt.glm(*model, **options, cov_type=kind).coefficients("dispersion")
        for kind in (None, "HC0")
    )
    assert (ours.lower <= plain.lower).all() and (ours.upper >= plain.upper).all()


def test_a_t_scale_in_a_panel_allows_for_the_fitted_means():
    """They take a quarter of the variance, which is 1."""
    rng, g = np.random.default_rng(0), np.arange(800) % 200
    data = {"g": g, "x": rng.normal(size=800), "y": rng.normal(g)}
    fit = gt.glm("y ~ C(g)", data, "student_t", dispersion="~ x", cluster="g")
    row = fit.coefficients("dispersion").loc["Intercept"]
    assert row.estimate + 2 * row.se < 0 < row.upper
